"""The models that a visitor may hold theirs to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import panel as pn

from supersim import scenarios
from supersim.core.model._model import Model
from supersim.scenarios._catalogue import built_in, choices
from supersim.viz._dashboard.controls._session import Session
from supersim.viz._dashboard.controls._widgets import WIDE


def references(session: Session) -> dict[str, Callable[[], Model]]:
    found: dict[str, Callable[[], Model]] = {
        name: partial(session.references.__getitem__, name) for name in session.references
    }
    name, options = session.original._derived.get("scenario", (None, {}))
    for key, values in choices(name).items() if name else ():
        own = (scenarios.options(name) | options)[key]
        for value in sorted(values, key=lambda value: value == own):  # so another is offered first
            found[f"{key}={value}"] = partial(built_in, name, options | {key: value})
    return {"this model, before your changes": lambda: session.original} | found


def reference_chooser(names: Iterable[str], css_class: str, first: int = 0) -> Any:
    names = list(names)
    value = names[min(first, len(names) - 1)]
    return pn.widgets.Select(
        label="Reference", options=names, value=value, css_classes=[css_class], **WIDE
    )

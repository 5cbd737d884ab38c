"""The models that a visitor may compare theirs with."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from supersim import Model, scenarios
from supersim.scenarios import built_in, choices
from supersim.viz._dashboard.controls import ui
from supersim.viz._dashboard.controls._session import Session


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
    return ui.select("Reference", names, css_class, value=value)

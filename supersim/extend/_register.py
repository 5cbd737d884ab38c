"""Give a user's process a type name, by which files can hold it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

from supersim._registry import add_registered, built_in_names
from supersim.core import ModelError
from supersim.core.model import Parameter, Process

ProcessClass = TypeVar("ProcessClass", bound=type)


def register(name: str) -> Callable[[ProcessClass], ProcessClass]:
    """Let descriptions, scenario files, results and checkpoints hold a class as they do a built-in.

    They store the name and the arguments, and never the code, so the class must be registered
    before such a file is loaded. A class that is registered later under the same name takes over.

    Args:
        name: Its type name, with a prefix of your own, such as "mylab.Ricker".
    """
    if not (isinstance(name, str) and re.fullmatch(r"\w+(\.\w+)+", name)):
        raise ModelError(
            f"register needs a name with a prefix, as in @register('mylab.Ricker'), not {name!r}."
        )
    prefix = name.partition(".")[0]
    if prefix == "supersim" or any(taken.startswith(f"{prefix}.") for taken in built_in_names()):
        raise ModelError(
            f"Names such as {name!r} are kept for built-ins. Use a prefix of your own."
        )

    def add(cls: ProcessClass) -> ProcessClass:
        is_process = isinstance(cls, type) and issubclass(cls, Process)
        if not is_process or cls.__module__.startswith("supersim."):
            raise ModelError(
                f"{name} must be your own subclass of Process, Rule or Rates, but is {cls!r}."
            )
        arguments = inspect.signature(cls.__init__).parameters  # type: ignore[misc]
        _, *taken = arguments.values()
        is_unnamed = any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in taken)
        if is_unnamed or "type" in arguments or isinstance(getattr(cls, "type", None), Parameter):
            raise ModelError(
                f"Files hold the arguments of {name} by name, beside its `type`. Give each "
                "argument and parameter a name other than that, and take no *args."
            )
        add_registered(name, cls)
        return cls

    return add

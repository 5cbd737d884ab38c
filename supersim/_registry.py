"""The type names under which processes are stored, and what higher packages provide to lower ones.

`supersim/__init__.py` fills it with text alone, so nothing is imported until it is needed. A name
from a file is only ever looked up here, and so cannot choose what is imported.
"""

import importlib
import warnings
from typing import Any

#: Where each provided thing is found, as "module:name".
_PLACES: dict[str, str] = {}
#: The type name of each built-in process, by the name of its class.
_BUILT_IN: dict[str, str] = {}
#: The user's classes, by type name.
_REGISTERED: dict[str, type] = {}


def provide(key: str, place: str) -> None:
    """Let `provided(key)` give what stands at `place`, which is written "module:name"."""
    _PLACES[key] = place


def provided(key: str) -> Any:
    module, _, name = _PLACES[key].partition(":")
    return getattr(importlib.import_module(module), name)


def add_built_ins(module: str, classes: str) -> None:
    """These classes of a module such as "supersim.fields" get names such as "fields.Logistic"."""
    for name in classes.split():
        _BUILT_IN[name] = f"{module.rpartition('.')[2]}.{name}"
        provide(_BUILT_IN[name], f"{module}:{name}")


def add_registered(name: str, cls: type) -> None:
    if (old := _REGISTERED.get(name, cls)).__name__ != cls.__name__:
        old._registered_as = None  # type: ignore[attr-defined]
        warnings.warn(
            f"{name!r} stood for {old.__name__}, and files that hold it will now give "
            f"{cls.__name__}. To keep both, register each under a name of its own.",
            stacklevel=3,
        )
    # The class carries its name, so it keeps it on a worker, and when its cell is run again.
    _REGISTERED[name], cls._registered_as = cls, name  # type: ignore[attr-defined]


def built_in_names() -> list[str]:
    return list(_BUILT_IN.values())


def type_names() -> list[str]:
    return [*_BUILT_IN.values(), *_REGISTERED]


def class_named(name: str) -> type:
    """For one of `type_names()`."""
    return _REGISTERED.get(name) or provided(name)


def type_name(cls: type) -> str | None:
    """That of a built-in or registered class. A subclass or a copy of one has none."""
    if cls.__module__.startswith("supersim.") and (name := _BUILT_IN.get(cls.__name__)):
        return name if provided(name) is cls else None
    return vars(cls).get("_registered_as")

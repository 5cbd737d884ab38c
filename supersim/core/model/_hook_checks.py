"""Catch the slips in a user's process class that would otherwise leave its code unused."""

import difflib
import inspect
import warnings
from typing import Any, TypeVar

from supersim.core._errors import ModelError
from supersim.core._functions import code_objects, package_of
from supersim.core.model._parameter import Parameter

Returned = TypeVar("Returned")
_BASES = {"advance": "ss.Process", "rule": "ss.extend.Rule", "law": "ss.extend.Rates"}


def check_members(cls: type) -> None:
    """What only looks like a slip gets a warning, since the name may have a use of its own."""
    bases = cls.__mro__[-2:0:-1]
    inherited = {key: item for base in bases for key, item in vars(base).items()}
    ours = {key for base in bases if package_of(base) == "supersim" for key in vars(base)}
    hooks = {key for key in ours if key[0] != "_" and not isinstance(inherited[key], Parameter)}
    bodies = [item for item in vars(cls).values() if inspect.isfunction(item)]
    named = {name for f in bodies for code in code_objects(f.__code__) for name in code.co_names}
    main = next((key for key in ("rule", "law", "_act") if key in ours), "advance")
    for key, item in vars(cls).items():
        member = f"{cls.__name__}.{key}"
        if isinstance(item, Parameter):
            if key in hooks - {"reads", "writes", "doc", "advance"}:
                raise ModelError(
                    f"{cls.__name__} cannot have a parameter {key!r}, which is a hook of its base "
                    "class. Choose another name."
                )
        elif isinstance(old := inherited.get(key), Parameter):
            raise ModelError(
                f"{member} hides a parameter, and does not set it. For a new default, write "
                f"{key} = ss.Parameter({old.unit!r}, value=...)."
            )
        elif key in _BASES and main not in (key, "advance") and callable(item):
            raise ModelError(f"{member} would never be called. For that, subclass {_BASES[key]}.")
        elif key[0] != "_" and key not in inherited.keys() | named:
            unset = hooks - vars(cls).keys()
            close = difflib.get_close_matches(key, unset, 1, 0.75)
            for hook in ["default_when"] if key == "when" else close:
                warnings.warn(f"{member} is not a hook. Did you mean {hook!r}?", stacklevel=3)


def call_hook(process: Any, hook: str, kind: type[Returned], *arguments: Any) -> Returned:
    if not isinstance(value := getattr(process, hook)(*arguments), kind):
        raise ModelError(
            f"{type(process).__name__}.{hook} must return an ss.extend.{kind.__name__}, but "
            f"returned {value!r:.60}."
        )
    return value

"""Run a rate law as plain Python: on floats, on numbers that keep their signs, or on symbols."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from types import CellType, FunctionType
from typing import Any

from supersim.compiler import is_users
from supersim.core import MISSING, code_objects, is_library, look_up


@lru_cache(maxsize=1024)
def in_python(function: Any, fingerprint: str) -> Any:
    """A user's law that prints nothing, and calls its helpers as Python even if they are jitted.

    It is made anew when the fingerprint tells that a constant or a helper has been changed.
    """
    return _on_floats(function, {})


def _on_floats(value: Any, copies: dict[Any, Any]) -> Any:
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType) and is_users(value.__globals__) and not is_library(value):
        return substituted(value, _on_floats, copies)
    return value


def substituted(function: Any, replace: Callable[..., Any], copies: dict[Any, Any]) -> Any:
    """A silent copy of a function, in which `replace(x, copies)` stands for each outer name x."""

    def replaced(value: Any) -> Any:
        is_output = value is print or value is breakpoint
        return (lambda *_: None) if is_output else replace(value, copies)

    if function not in copies:
        code, scope = function.__code__, dict(function.__globals__)
        cells = tuple(CellType() for _ in code.co_freevars)
        copies[function] = FunctionType(code, scope, None, function.__defaults__, cells)
        copies[function].__kwdefaults__ = function.__kwdefaults__
        for name, cell in zip(code.co_freevars, cells, strict=True):
            cell.cell_contents = replaced(look_up(function, name, True))
        for name in {name for inner in code_objects(code) for name in inner.co_names}:
            if (found := look_up(function, name, False)) is not MISSING:
                scope[name] = replaced(found)
    return copies[function]

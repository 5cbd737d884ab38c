"""Look into a Python function: its code, what its names stand for, and whose it is."""

import os
import sys
import types
from collections.abc import Iterator
from typing import Any

#: What a name stands for if it is not defined.
MISSING = object()
_STANDARD_FOLDERS = os.path.dirname(os.__file__), "<frozen "


def is_library(value: Any) -> bool:
    """Whether a module, function or class is of Python or of a library that Numba or torch knows.

    A user's own module may have a name of the standard library, such as `profile`.
    """
    package = package_of(value)
    if package in sys.stdlib_module_names and package != "__main__":
        file = getattr(sys.modules.get(package), "__file__", None)
        file = value.__code__.co_filename if isinstance(value, types.FunctionType) else file
        return file is None or file.startswith(_STANDARD_FOLDERS)
    return package in ("numpy", "numba", "scipy", "torch")


def package_of(value: Any) -> str:
    attribute = "__name__" if isinstance(value, types.ModuleType) else "__module__"
    return str(getattr(value, attribute, "")).partition(".")[0]


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def look_up(function: Any, name: str, is_free: bool) -> Any:
    if is_free:
        return _contents(function.__closure__[function.__code__.co_freevars.index(name)])
    return function.__globals__.get(name, function.__builtins__.get(name, MISSING))

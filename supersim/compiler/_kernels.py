"""Compile a function of a view, through a cache on disk, and bind it to its arrays."""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
import pint

from supersim.compiler._lowering import LIBRARY, jitable
from supersim.compiler._numba_internals import OPTIONS, compiling, native_address, use_kernel_cache
from supersim.compiler._view_type import view_of_frame
from supersim.compiler._views import Layout, View, digest
from supersim.core import version

Body = Callable[[Any, int, int], int]

_SIGNATURE = numba.int64(numba.int64[::1], numba.int64, numba.int64)
_lock = threading.RLock()
#: Every kernel that this process has used, by its key.
compiled: dict[str, Any] = {}


class Kernel:
    """`body(view, first, last)`, ready to call on a range of rows."""

    def __init__(self, function: Callable[..., int], view: View, argument: Any = None) -> None:
        """`argument` is the view's frame, unless it is given. Plain Python takes a `Proxy`."""
        self.function = function
        self.view = view  # keeps alive the arrays that the frame points to
        self._argument = view.frame() if argument is None else argument

    def __call__(self, first: int = 0, last: int = 0) -> int:
        return self.function(self._argument, first, last)

    @cached_property
    def addresses(self) -> tuple[int, int] | None:
        """Of its machine code and its frame, for `call_kernel`. Plain Python has none."""
        is_compiled = isinstance(self._argument, np.ndarray)
        return (_address(self.function), self._argument.ctypes.data) if is_compiled else None


@cache
def _address(function: Any) -> int:
    with compiling():
        return native_address(function)


def bind(body: Body, **members: Any) -> Kernel:
    """One of the engine's own kernels, over these arrays and numbers."""
    view = View(body.__name__, members)
    return Kernel(engine_kernel(body, view.layout()), view)


@cache
def engine_kernel(body: Body, layout: Layout) -> Callable[..., int]:
    return machine_code(identity(body), lambda: body, layout)


def machine_code(name: str, make_body: Callable[[], Body], layout: Layout) -> Callable[..., int]:
    """Compile, or load from disk. `name` must identify the body and all that it depends on."""
    text = f"{_environment()}|{name}|{digest(layout, identity)}"
    key = hashlib.sha256(text.encode()).hexdigest()[:32]
    with _lock:
        if key not in compiled:
            body, as_view = jitable(make_body()), view_of_frame(layout)

            def kernel(frame: np.ndarray, first: int, last: int) -> int:
                return body(as_view(frame), first, last)

            kernel.__qualname__ = f"kernel_{key}"  # Numba names symbols after functions
            function = numba.njit(nogil=True, **OPTIONS)(kernel)
            use_kernel_cache(function, key)
            with compiling():
                function.compile(_SIGNATURE)
            function.disable_compile()
            compiled[key] = function
        return compiled[key]


def cached(function: Any) -> Any:
    """Keep one of SuperSim's own `numba.njit` functions in the cache of kernels."""
    use_kernel_cache(function, f"{_environment()}|{identity(function.py_func)}")
    return function


def as_python(body: Body) -> Body:
    """The same body for the debug switch, with the compiled rules for overflow and 1 / 0."""

    def run(view: Any, first: int, last: int) -> int:
        with np.errstate(all="ignore"):
            return body(view, first, last)

    return run


def identity(function: Callable[..., Any]) -> str:
    """Names a function of SuperSim's by the source of its module and of all that it may call."""
    return f"{function.__qualname__}|{_sources(function.__module__)}"


@cache
def _sources(module: str) -> str:
    hasher, reached = hashlib.sha256(), [module]
    for name in reached:
        members = vars(sys.modules[name]).values()
        helpers = (f for f in members if isinstance(f, FunctionType) and f in LIBRARY)
        reached += sorted({helper.__module__ for helper in helpers}.difference(reached))
        hasher.update(_source(name))
    return hasher.hexdigest()


@cache
def _source(name: str) -> bytes:
    """A hash of a module's text, and of its numbers, which it may have imported."""
    module = sys.modules[name]
    numbers = [value for value in vars(module).values() if isinstance(value, int | float)]
    return hashlib.sha256(Path(str(module.__file__)).read_bytes() + repr(numbers).encode()).digest()


@cache
def _environment() -> str:
    """The versions and the source that any kernel may depend on."""
    versions = version(), sys.version, numba.__version__, llvmlite.__version__, np.__version__
    hasher = hashlib.sha256(repr(versions).encode())
    hasher.update(pint.__version__.encode())  # for the constants of `ss.unit`
    for folder in ("compiler", "compiler/verbs", "core/units"):
        for path in sorted(Path(__file__).parents[1].glob(f"{folder}/_[!_]*.py")):
            hasher.update(path.read_bytes())
    return hasher.hexdigest()

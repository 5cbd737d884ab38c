"""Compile a function of a view, through a cache on disk, and bind it to its arrays."""

from __future__ import annotations

import hashlib
import pickle
import sys
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import pint
from numba.core.serialize import dumps

from supersim.compiler import _llvm, _numba_internals as internals
from supersim.compiler._addresses import call_kernel
from supersim.compiler._cache import kernel_path, read_kernel, write_kernel
from supersim.compiler._lowering import LIBRARY, jitable
from supersim.compiler._numba_internals import OPTIONS, use_kernel_cache
from supersim.compiler._numba_pipeline import HelperPipeline, plain_name
from supersim.compiler._view_type import ViewType, view_of_frame
from supersim.compiler._views import Layout, View, digest
from supersim.core import version

Body = Callable[[Any, int, int], int]

_lock = threading.RLock()
#: Every kernel that this process has used, by its key.
compiled: dict[str, MachineCode] = {}


class Kernel:
    """`body(view, first, last)`, ready to call on a range of rows."""

    def __init__(self, function: Any, view: View, argument: Any = None) -> None:
        """`argument` is the view's frame, unless it is given. Plain Python takes a `Proxy`."""
        self.function = function
        self.view = view  # keeps alive the arrays that the frame points to
        self._argument = view.frame() if argument is None else argument

    def __call__(self, first: int = 0, last: int = 0) -> int:
        return self.function(self._argument, first, last)

    @cached_property
    def frame_address(self) -> int:
        """For `call_kernel`. Plain Python has none, and gives 0."""
        return self._argument.ctypes.data if isinstance(self._argument, np.ndarray) else 0


def bind(body: Body, **members: Any) -> Kernel:
    """One of the engine's own kernels, over these arrays and numbers."""
    view = View(body.__name__, members)
    return Kernel(engine_kernel(body, view.layout()), view)


@cache
def engine_kernel(body: Body, layout: Layout) -> MachineCode:
    return machine_code(identity(body), lambda: body, layout)


def machine_code(name: str, make_body: Callable[[], Body], layout: Layout) -> MachineCode:
    """Compile, or load from disk. `name` must identify the body and all that it depends on."""
    text = f"{_environment()}|{name}|{digest(layout, identity)}"
    key = hashlib.sha256(text.encode()).hexdigest()[:32]
    with _lock:
        if key not in compiled:
            compiled[key] = MachineCode(key, make_body(), layout)
        return compiled[key]


class MachineCode:
    """A compiled function of (frame, first, last).

    Numba's part, which finds any mistake in the function, is done at once. LLVM's part goes on
    beside the caller, who waits for it only when it needs the address.
    """

    def __init__(self, key: str, body: Body, layout: Layout) -> None:
        self._key, self._body, self._layout = key, body, layout
        path = kernel_path(f"{key}|{internals.processor()}")
        stored = read_kernel(path)
        self.was_cached = stored is not None
        self._parts: Callable[[], Any] = partial(pickle.loads, stored or b"")
        if stored is None:
            self._parts = _llvm.in_background(_build, path, *internals.llvm_texts(self.py_func))

    def __call__(self, frame: np.ndarray, first: int, last: int) -> int:
        return _caller()(self.address, frame, first, last)

    @cached_property
    def address(self) -> int:
        """For `call_kernel`."""
        self._loaded = self._parts()  # keeps alive the environments that the code points to
        return internals.load_object(*self._loaded)

    @cached_property
    def py_func(self) -> Callable[..., int]:
        """The function as Numba is given it, for a CPU or for CUDA."""
        body, as_view = jitable(self._body), view_of_frame(self._layout)

        def kernel(frame: np.ndarray, first: int, last: int) -> int:
            return body(as_view(frame), first, last)

        kernel.__qualname__ = f"kernel_{self._key}"  # Numba names symbols after functions
        return kernel

    def inspect_llvm(self) -> str:
        return str(self._optimised())

    def inspect_asm(self) -> str:
        return internals.target_machine().emit_assembly(self._optimised())

    def _optimised(self) -> Any:
        return _llvm.optimised(*internals.llvm_texts(self.py_func), internals.target_machine())


def _build(path: Path, symbol: str, texts: list[str]) -> tuple[Any, ...]:
    """The arguments of `load_object`, which are also kept on disk."""
    made = _llvm.object_file(symbol, texts, internals.target_machine())
    parts = made.code, symbol, made.imports, internals.environments(made.environments)
    if not _llvm.has_addresses(texts):
        write_kernel(path, dumps(parts))
    return parts


def _helper_path(state: Any) -> Path | None:
    """A helper is kept too, so that a rule which is edited pays only for itself."""
    function = state.func_id.func
    names = [
        digest(kind.layout, identity) if isinstance(kind, ViewType) else plain_name(kind)
        for kind in state.args
    ]
    is_named = function.__globals__.get(function.__qualname__) is function  # so it is no closure
    if not is_named or None in names:
        return None
    options = state.flags.get_mangle_string(), internals.processor()
    return kernel_path(f"{_environment()}|{identity(function)}|{names}|{options}", "helper")


HelperPipeline.path_of = _helper_path


@cache
def _caller() -> Any:
    """Python calls every kernel through this, so that none needs a wrapper of its own."""

    def call(address: int, frame: np.ndarray, first: int, last: int) -> int:
        return call_kernel(address, frame.ctypes.data, first, last)

    function = cached(numba.njit(nogil=True, **OPTIONS)(call))
    function.compile((numba.int64, *internals.SIGNATURE.args))
    function.disable_compile()
    return function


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
        homes = {f.__module__ for f in members if isinstance(f, FunctionType) and f in LIBRARY}
        modules = {own.__name__ for own in members if isinstance(own, ModuleType)}
        homes |= {own for own in modules if own.startswith("supersim.") and "._" in own}
        reached += sorted(homes.difference(reached))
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

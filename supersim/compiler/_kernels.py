"""Compile a function of a view, through a cache on disk, and bind it to its arrays."""

from __future__ import annotations

import gc
import hashlib
import importlib.util
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core.caching import FunctionCache

from supersim.compiler import _pruning  # noqa: F401 (it registers itself with Numba)
from supersim.compiler._lowering import LIBRARY, OPTIONS, entrance, jitable
from supersim.compiler._views import Layout, View, digest

Body = Callable[[Any, int, int], int]

# Numba's cache needs a file of its own for each kernel: it never finds a closure again.
_MODULE = "def kernel(frame, first, last):\n    return body(enter(frame), first, last)\n"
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


def bind(body: Body, **members: Any) -> Kernel:
    """One of the engine's own kernels, over these arrays and numbers."""
    view = View(body.__name__, members)
    return Kernel(engine_kernel(body, view.layout()), view)


@cache
def engine_kernel(body: Body, layout: Layout) -> Callable[..., int]:
    helpers = (f for f in body.__globals__.values() if isinstance(f, FunctionType) and f in LIBRARY)
    name = "|".join([identity(body), *sorted(map(identity, helpers))])
    return machine_code(name, lambda: body, layout)


def machine_code(name: str, make_body: Callable[[], Body], layout: Layout) -> Callable[..., int]:
    """Compile, or load from disk. `name` must identify the body and all that it depends on."""
    key = hashlib.sha256(f"{_environment()}|{name}|{digest(layout)}".encode()).hexdigest()[:32]
    with _lock:
        if key not in compiled:
            module, on_disk = _module(f"ss_{key}")
            module.body, module.enter = jitable(make_body()), entrance(layout)
            build = numba.njit(_SIGNATURE, cache=on_disk, nogil=True, **OPTIONS)
            with _without_collection():
                try:
                    compiled[key] = build(module.kernel)
                except (pickle.UnpicklingError, EOFError):  # a file was cut short
                    FunctionCache(module.kernel).flush()
                    compiled[key] = build(module.kernel)
        return compiled[key]


@contextmanager
def _without_collection() -> Iterator[None]:
    """Numba makes so many objects that Python would look for garbage a hundred times a kernel."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def as_python(body: Body) -> Body:
    """The same body for the debug switch, with the compiled rules for overflow and 1 / 0."""

    def run(view: Any, first: int, last: int) -> int:
        with np.errstate(all="ignore"):
            return body(view, first, last)

    return run


def cache_directory() -> Path:
    return Path(os.environ.get("SUPERSIM_CACHE") or platformdirs.user_cache_path("supersim"))


def _module(name: str) -> tuple[Any, bool]:
    path = cache_directory() / f"{name}.py"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                draft.write(_MODULE)
            os.replace(draft.name, path)
        on_disk = os.access(path.parent, os.W_OK)
    except OSError:  # a read-only home costs compile time, and nothing else
        on_disk = False
    spec = importlib.util.spec_from_loader(name, loader=None)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(_MODULE, str(path), "exec"), vars(module))
    return module, on_disk


@cache
def identity(function: Callable[..., Any]) -> str:
    """Names a function of SuperSim's by the whole source of its module."""
    source = Path(function.__code__.co_filename).read_bytes()
    return f"{function.__qualname__}|{hashlib.sha256(source).hexdigest()}"


@cache
def _environment() -> str:
    """The versions and the source that any kernel may depend on.

    A kernel may therefore call the functions of these two packages, and those that its own module
    defines or imports.
    """
    hasher = hashlib.sha256(f"{sys.version}|{numba.__version__}|{np.__version__}".encode())
    for package in ("compiler", "verbs"):
        for path in sorted((Path(__file__).parents[1] / package).glob("*.py")):
            hasher.update(path.read_bytes())
    return hasher.hexdigest()

"""Read a function's bytecode: what it names, what it depends on, and a fingerprint of both.

The fingerprint covers the values of the globals that the function uses and the helpers that it
calls, because Numba freezes those into the machine code. It needs no source file.
"""

from __future__ import annotations

import dis
import enum
import hashlib
import types
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from supersim.compiler import _numba_internals as internals
from supersim.compiler._kernels import identity
from supersim.compiler._lowering import LIBRARY
from supersim.core import MISSING, ModelError, code_objects, is_library, look_up, package_of

_THIS_PROCESS = uuid.uuid4().hex


@dataclass
class Analysis:
    """What a function and its helpers refer to."""

    #: Attributes read or written straight on each argument, by the argument's position.
    direct: dict[int, set[str]] = field(default_factory=dict)
    #: Attributes of anything else, and all those in helpers.
    indirect: set[str] = field(default_factory=set)
    #: Attributes that are assigned to.
    stored: set[str] = field(default_factory=set)
    #: Whether anything is assigned to by index.
    sets_items: bool = False
    #: Whether it uses an array, whose indexes must then be checked.
    has_arrays: bool = False
    #: Whether it uses a function under `numba.vectorize`.
    has_ufuncs: bool = False
    #: Each library function called, with the attribute that is its second argument, if plain.
    calls: set[tuple[Callable[..., Any], str | None]] = field(default_factory=set)
    #: The code of the function and of its helpers.
    codes: list[types.CodeType] = field(default_factory=list)
    fingerprint: str = ""
    #: The function and then its helpers, each with a copy whose globals stay as they were analysed.
    copies: dict[Any, Any] = field(default_factory=dict)
    #: What `_checks` made of those, once they are to be compiled.
    checks: Any = None

    def names(self, *arguments: int) -> set[str]:
        """The attributes that may be used on the arguments at these positions."""
        return self.indirect.union(*(self.direct.get(k, ()) for k in arguments))


def analyse(function: Callable[..., Any]) -> Analysis:
    found, hasher = Analysis(), hashlib.sha256()
    reader = _Analyser(found, hasher)
    reader.copy(function, is_entry=True)
    reader.read_passed_modules()
    found.fingerprint = hasher.hexdigest()
    for copy in found.copies.values():
        # Numba names symbols after functions, and cached code from two runs may meet in a third.
        copy.__qualname__ += f"_{found.fingerprint[:12]}"
    return found


@dataclass
class _Analyser:
    found: Analysis
    hasher: Any
    copied: dict[types.ModuleType, _ModuleCopy] = field(default_factory=dict)
    #: Modules that are used as values, each with the attributes already read from it.
    passed: dict[types.ModuleType, set[str]] = field(default_factory=dict)

    def copy(self, function: Any, is_entry: bool = False) -> Any:
        function = getattr(function, "py_func", function)
        if function in self.found.copies:
            self._hash(list(self.found.copies).index(function))
            return self.found.copies[function]
        code = function.__code__
        # Loading cached code imports the module named here, so it must be one that is always there.
        scope = {"__name__": "__main__", "__builtins__": function.__builtins__}
        cells = tuple(types.CellType() for _ in code.co_freevars)
        copy = types.FunctionType(code, scope, None, None, cells)
        self.found.copies[function] = copy
        copy.__defaults__ = self._resolve(function.__defaults__)
        keywords = function.__kwdefaults__ or {}
        copy.__kwdefaults__ = dict(self._resolve(tuple(keywords.items())))
        arguments = code.co_varnames[: code.co_argcount] if is_entry else ()
        for inner in code_objects(code):
            self._read(inner, function, arguments if inner is code else ())
        return copy

    def read_passed_modules(self) -> None:
        """A module in a variable or an argument may be asked for any name in the code."""
        while self.passed:
            names = self.found.indirect
            unread = [(m, name) for m, read in self.passed.items() for name in sorted(names - read)]
            if not unread:
                return
            for module, name in unread:
                self.passed[module].add(name)
                if (value := getattr(module, name, MISSING)) is not MISSING:
                    self._hash((module, name))
                    self._with_attribute(module, name, self._resolve(value))

    def _read(self, code: types.CodeType, function: Any, arguments: tuple[str, ...]) -> None:
        """`code` is the function's own, or of one within it. Its globals go to the copy."""
        copy = self.found.copies[function]
        cells = dict(zip(function.__code__.co_freevars, copy.__closure__ or (), strict=True))
        self.found.codes.append(code)
        constants = tuple(c for c in code.co_consts if not isinstance(c, types.CodeType))
        self._hash((code.co_code, code.co_names, code.co_varnames, code.co_argcount, constants))
        self._hash((code.co_cellvars, code.co_freevars, code.co_kwonlyargcount))
        steps = _steps(code, code.co_linetable)
        self.found.sets_items |= any(step.opname == "STORE_SUBSCR" for step in steps)
        k = 0
        while k < len(steps):
            step, k = steps[k], k + 1
            is_free = step.opname == "LOAD_DEREF" and step.argval in cells
            if step.opname == "LOAD_GLOBAL" or is_free:
                name, path, modules = step.argval, [], []
                value = look_up(function, name, is_free)
                while isinstance(value, types.ModuleType) and _is_attribute(steps, k):
                    path.append(steps[k].argval)
                    modules.append(value)
                    value, k = getattr(value, path[-1], MISSING), k + 1
                _refuse_foreign_randomness(value, [name, *path], function, step)
                kept = self._resolve(value, _target(steps, k))
                for module, attribute in zip(modules[::-1], path[::-1], strict=True):
                    kept = self._with_attribute(module, attribute, kept)
                if kept is not MISSING:
                    copy.__globals__[name] = kept
                    if is_free:
                        cells[name].cell_contents = kept
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
                self._note_attribute(step, steps[k - 2], arguments)

    def _note_attribute(self, step: Any, before: Any, arguments: tuple[str, ...]) -> None:
        if step.opname == "STORE_ATTR":
            self.found.stored.add(step.argval)
            if before.opname == "SWAP":  # `me.x += 1`, whose load was noted
                return
        owner = None
        if "LOAD_FAST" in before.opname:  # which may load two variables
            owner = before.argval[-1] if isinstance(before.argval, tuple) else before.argval
        if owner in arguments:
            self.found.direct.setdefault(arguments.index(owner), set()).add(step.argval)
        else:
            self.found.indirect.add(step.argval)

    def _resolve(self, value: Any, target: str | None = None) -> Any:
        """Hash a global, and return what compiled code should see in its place."""
        if isinstance(value, tuple):
            self._hash(type(value))
            self._hash(len(value))
            return tuple.__new__(type(value), map(self._resolve_item, value))
        if isinstance(value, types.ModuleType):
            self._hash(value)
            self.passed.setdefault(value, set())
            return self._module_copy(value)
        function = internals.python_function(value)
        if (signatures := internals.ufunc_signatures(value)) is not None:
            self.found.has_ufuncs = True
            self._hash(("vectorize", str(signatures)))
            return internals.LazyUfunc(self.copy(function), signatures)
        if isinstance(function, types.FunctionType):
            if function in LIBRARY:
                self.found.calls.add((function, target))
                self._hash(identity(function))
            elif not is_library(function):
                return self.copy(function)
        self._hash(value)
        return value.copy() if isinstance(value, np.ndarray) else value

    def _resolve_item(self, item: Any) -> Any:
        """Only jitted functions can stand in a tuple. One with a signature is already compiled."""
        if not is_jitted(item):
            return self._resolve(item)
        if not internals.has_fixed_signatures(item):
            return numba.njit(self.copy(item))
        self._hash((_THIS_PROCESS, id(item)))
        return item

    def _module_copy(self, module: types.ModuleType) -> types.ModuleType:
        return module if is_library(module) else self.copied.setdefault(module, _ModuleCopy(module))

    def _with_attribute(self, module: types.ModuleType, name: str, value: Any) -> types.ModuleType:
        """What compiled code sees for a module, with this value under that name."""
        if (copy := self._module_copy(module)) is not module and value is not MISSING:
            setattr(copy, name, value)
        return copy

    def _hash(self, value: Any) -> None:
        self.hasher.update(type(value).__qualname__.encode())
        if isinstance(value, np.ndarray | np.generic):
            self.found.has_arrays |= isinstance(value, np.ndarray)
            self.hasher.update(repr((value.dtype, value.shape)).encode() + value.tobytes())
        elif isinstance(value, tuple):
            self.hasher.update(repr(len(value)).encode())
            for item in value:
                self._hash(item)
        elif isinstance(value, enum.Enum):
            self._hash((value.name, type(value)))
        elif isinstance(value, enum.EnumMeta):
            self._hash(tuple((name, m.value) for name, m in value.__members__.items()))  # type: ignore[var-annotated]
        elif isinstance(value, frozenset):
            self._hash(tuple(sorted(map(repr, value))))
        elif callable(value) or isinstance(value, types.ModuleType):
            parts = ("__module__", "__name__", "_fields", "_field_defaults")
            self.hasher.update(repr([getattr(value, part, None) for part in parts]).encode())
            is_numbas = package_of(type(value)) == "numba" and package_of(value) != "supersim"
            if is_numbas and not isinstance(value, numba.types.Type):
                # A cfunc or an intrinsic, which cannot be read. No other may stand for it.
                self._hash((_THIS_PROCESS, id(value)))
        elif value is not MISSING:
            self.hasher.update(repr(value).encode())


_NOISE = {"EXTENDED_ARG", "PUSH_NULL", "COPY", "NOP", "RESUME"}


@lru_cache(maxsize=1024)
def _steps(code: types.CodeType, lines: bytes) -> list[dis.Instruction]:
    """Kept, since every run analyses its rules again. Equal code may lie on other `lines`."""
    return [step for step in dis.get_instructions(code) if step.opname not in _NOISE]


def _is_attribute(steps: list[dis.Instruction], k: int) -> bool:
    return k < len(steps) and steps[k].opname in ("LOAD_ATTR", "LOAD_METHOD")


def _target(steps: list[dis.Instruction], k: int) -> str | None:
    """'grass' in `eat(me, world.grass, ...)`, where `k` is just after `eat`."""
    loaded = 0
    while k < len(steps) and "LOAD_FAST" in steps[k].opname:
        loaded += len(steps[k].argval) if isinstance(steps[k].argval, tuple) else 1
        k += 1
    return steps[k].argval if loaded == 2 and _is_attribute(steps, k) else None


class _ModuleCopy(types.ModuleType):
    """A module in which the attributes that were analysed are replaced by their copies."""

    def __init__(self, module: types.ModuleType) -> None:
        super().__init__(module.__name__)
        self.__dict__["_module"] = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _refuse_foreign_randomness(value: Any, path: list[str], function: Any, step: Any) -> None:
    owners = (value, type(value), type(getattr(value, "__self__", None)))
    homes = {str(getattr(owner, "__module__", "")) for owner in owners}
    if isinstance(value, types.ModuleType):
        homes = {value.__name__}
    if any(home == "random" or home.startswith("numpy.random") for home in homes):
        raise ModelError(
            f"{function.__name__}, line {step.positions.lineno}, uses {'.'.join(path)}, which "
            "would not follow the run's seed. Use ss.uniform(me), ss.normal(me), "
            "ss.integer(me, n), ss.choice(me, weights), or one of ss.exponential, ss.gamma, "
            "ss.beta, ss.von_mises, ss.poisson, ss.binomial and ss.negative_binomial."
        )

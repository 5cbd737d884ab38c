"""Fingerprints of the processes that a user wrote, by which a stored run notices an edit.

They cover the code, the helpers that it calls and the values that it reads, but no line numbers,
comments, docstrings or paths. Bytecode differs between versions of Python, so each process has two:
one of every instruction, which holds for that version alone, and one of the names, constants,
operators and values, which holds for all. Files keep them, so what they cover cannot change unless
their keys do.
"""

import datetime
import enum
import functools
import hashlib
import inspect
import math
import os
import platform
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from supersim._registry import type_name
from supersim.core._bytecode import summary
from supersim.core._functions import MISSING, is_library, look_up, package_of
from supersim.core.model._plain_data import built_in_name
from supersim.core.model._process import Process

#: Members that the engine, Python or torch calls without the user's code naming them.
_HOOKS = {"advance", "forward", "_modules", "__call__", "__getitem__"}
_DECLARING = {"declare_state", "declare_use", "declare_time_scales", "needs_own_substeps"}
_MOST_LOADED = 1_000_000  # values of an array that may be lazy


def fingerprints(processes: Iterable[Process]) -> dict[str, str]:
    """By keys such as "the code of hare.forage|any Python". Compare the keys that both have."""
    found = {}
    for process in processes:
        if not built_in_name(process):
            portable, exact = _fingerprint(process)
            # Under the plain keys, older files cover a built-in's subclass without its hooks.
            # One with its own rule or law has those keys too, since it cannot be what they cover.
            ours = (cls for cls in type(process).__mro__ if package_of(cls) == "supersim")
            key = f"the code of {process.name}|" + "hooks, " * any(map(type_name, ours))
            for start in key, key.removesuffix("hooks, " * process._is_users):
                found[f"{start}any Python"] = portable
                found[f"{start}Python {platform.python_version()}"] = exact
    return found


def edited(saved: Mapping[str, str], processes: Iterable[Process]) -> str | None:
    """Such as "the code of hare.forage", if that is no longer what was saved."""
    keys = (key for key, now in fingerprints(processes).items() if saved.get(key, now) != now)
    return next((key.partition("|")[0] for key in keys), None)


def _fingerprint(process: Process) -> tuple[str, str]:
    function = getattr(process, "_function", None)
    if process._origin:  # it is SuperSim's own, which the version identifies
        return "built in", "built in"
    settings = [process.when, process.where, sorted(process.reads), sorted(process.writes)]
    settings += [getattr(process, name, None) for name in ("_over", "_turns", "_then")]
    # A counter, a log or a memo is no part of the code. It may be read before it is known as one.
    written = {".was_loaded"}
    classes = _classes_with_hooks(process)
    package = package_of(type(process) if classes else function or type(process))
    while True:
        reader = _Hasher(package, written)
        reader.read([settings, function, process])
        if classes:
            reader.read_classes(classes, process._roles)
        reader.read_members()
        if not reader.used & written:
            return reader.portable.hexdigest()[:16], reader.exact.hexdigest()[:16]


def _classes_with_hooks(process: Process) -> list[type]:
    """The user's classes of a process, unless `advance` is all that SuperSim calls of them."""
    own = [cls for cls in type(process).__mro__[:-1] if package_of(cls) != "supersim"]
    has_hooks = any(_DECLARING.intersection(vars(cls)) for cls in own)
    return own if has_hooks or type(process).advance is Process.advance else []


class _Hasher:
    """Hashes a value and all of the user's that it leads to."""

    def __init__(self, package: str, written: set[str]) -> None:
        self.portable, self.exact = hashlib.sha256(), hashlib.sha256()
        self.used: set[str] = set()
        self._package, self._written = package, written
        self._members = {f".{name}" for name in _HOOKS}
        self._seen: dict[int, tuple[int, Any]] = {}
        #: The attributes of each object, class and module, and those of them already read.
        self._scopes: list[tuple[Mapping[str, Any], set[str]]] = []

    def read(self, value: Any) -> None:
        if value is None or isinstance(value, bool | bytes | complex | range | slice):
            self._note(value)
        elif isinstance(value, enum.Enum):
            self.read([value.name, value.value])
        elif isinstance(value, int | float):
            self._note(float(value) if isinstance(value, float) else hex(value))
        elif isinstance(value, str):
            self._note("a path" if os.path.isabs(value) and os.path.exists(value) else str(value))
        elif isinstance(value, datetime.date | datetime.timedelta):
            self._note(str(value))
        elif isinstance(value, set | frozenset):
            self._note(sorted(repr(v) for v in value if isinstance(v, str | int | float | tuple)))
        elif isinstance(value, tuple):
            self._note((len(value), getattr(value, "_fields", ())))
            for item in value:
                self.read(item)
        elif id(value) in self._seen:
            self._note(("again", self._seen[id(value)][0]))
        else:
            self._seen[id(value)] = len(self._seen), value
            self._read_object(value)

    def read_classes(self, classes: list[type], roles: Mapping[str, str]) -> None:
        """Every member, since the engine calls the hooks."""
        members = {name for cls in classes for name in vars(cls) if not name.startswith("__")}
        self._members |= {f".{name}" for name in members - {"_written_doc", "_registered_as"}}
        self.read(sorted(roles.items()))
        # It is read apart, or the attributes that it sets would count as memos.
        setting_up = _Hasher(self._package, set())
        setting_up.read([vars(cls).get("__init__") for cls in classes])
        self.portable.update(setting_up.portable.digest())
        self.exact.update(setting_up.exact.digest())

    def read_members(self) -> None:
        """An object may be asked for any attribute that the code names."""
        while unread := [
            (number, name)
            for number, (scope, done) in enumerate(self._scopes)
            for name in sorted(self._members - done - self._written)
            if name[1:] in scope
        ]:
            for number, name in unread:
                scope, done = self._scopes[number]
                done.add(name)
                self.used.add(name)
                self._note(name)
                self.read(scope[name[1:]])

    def _read_object(self, value: Any) -> None:
        if isinstance(value, types.ModuleType | type):
            owners = value.__mro__ if isinstance(value, type) else [value]
            if own := [(vars(owner), set[str]()) for owner in owners if self._is_own(owner)]:
                self._scopes += own
            else:
                self._note(value.__name__)
        elif isinstance(value, list | dict):
            self.read(tuple(value.items() if isinstance(value, dict) else value))
        elif isinstance(value, types.FunctionType) and self._is_own(value):
            self._read_function(value)
        elif isinstance(value, functools.partial):
            self.read((value.func, value.args, value.keywords))
        elif isinstance(value, types.MethodType):
            self.read((value.__func__, value.__self__))
        elif isinstance(value, property | functools.cached_property):
            self.read(value.fget if isinstance(value, property) else value.func)
        elif callable(value) and (inner := getattr(value, "__wrapped__", None)):
            self.read(inner)  # under a decorator, such as Numba's
        elif isinstance(value, classmethod):
            self.read(value.__func__)
        elif inspect.isroutine(value) or isinstance(value, np.ufunc):
            self._note(getattr(value, "__name__", None))
        else:
            self._read_instance(value)

    def _read_instance(self, value: Any) -> None:
        kind = type(value)
        if hasattr(kind, "magnitude") and hasattr(kind, "units"):
            self.read((value.magnitude, str(value.units)))
        elif hasattr(kind, "data_vars"):
            self.read(dict(value.data_vars))
        elif hasattr(kind, "__array__"):
            self._read_array(value)
        else:
            if hasattr(kind, "state_dict"):
                self.read(value.state_dict())
            if self._is_own(kind):
                self.read(kind)
            elif isinstance(value, Process):
                return
            members = {
                name: getattr(value, name, None)
                for name in (*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ()))
                if not isinstance(getattr(kind, name, None), functools.cached_property)
            }
            self._scopes.append((members, set()))

    def _read_array(self, value: Any) -> None:
        self._note(shape := tuple(map(int, np.shape(value))))
        if hasattr(value, "detach"):
            value = value.detach().cpu().to_dense().double().numpy()
        may_be_lazy = hasattr(type(value), "chunks") or isinstance(value, np.memmap)
        if not may_be_lazy or math.prod(shape) <= _MOST_LOADED:
            array = np.asarray(value)
            if array.dtype.hasobject:
                self.read(tuple(array.flat))
            else:
                checksum = hashlib.sha256(array.ravel().view(np.uint8).data).hexdigest()
                self._note((array.dtype.str, checksum))

    def _read_function(self, function: types.FunctionType) -> None:
        code = summary(function.__code__)
        self._note(sorted(code.terms))
        self.exact.update(repr(code.steps).encode())
        self._members |= code.members
        self._written |= code.written
        self.read((function.__defaults__, function.__kwdefaults__))
        values = {}
        for name, *attributes in code.paths:
            value = look_up(function, name, name in function.__code__.co_freevars)
            while isinstance(value, types.ModuleType) and self._is_own(value) and attributes:
                name, value = f"{name}.{attributes[0]}", getattr(value, attributes.pop(0), MISSING)
            values[name] = value
        for name, value in sorted(values.items()):
            last = name[max(name.rfind("."), 0) :]
            if isinstance(value, types.ModuleType) or last not in self._written:
                self.used |= set() if isinstance(value, types.ModuleType) else {last}
                self._note(name)
                self.read(None if name in ("__file__", "__name__") else value)

    def _is_own(self, value: Any) -> bool:
        """Installed packages are not looked into, but for the one that defines the process."""
        package = package_of(value)
        if package == "supersim" or is_library(value):
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in (self._package, "__main__") or "-packages" not in file

    def _note(self, plain: Any) -> None:
        for hasher in self.portable, self.exact:
            hasher.update(f"{plain!r};".encode())

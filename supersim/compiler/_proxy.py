"""Views as plain Python objects, and the operations on views as the debug switch runs them.

`_view_type` gives each function here its compiled form.
"""

from __future__ import annotations

import operator
import sys
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from supersim.compiler._views import Alias, Computed, Constant, Local, Value, View


class MemberError(AttributeError):
    """A kernel used a member that its view lacks, or may not change. See `marker`."""


def marker(problem: str, role: str, name: str) -> str:
    """Text that `_diagnose` finds again in Numba's messages."""
    return f"<<{problem}|{role}|{name}>>"


class Proxy:
    """A view at one row of one world."""

    __slots__ = ("_locals", "_parts", "_row", "_slots", "_view", "_world")
    _view: View
    _world: int
    _row: int
    _slots: dict[str, np.ndarray]
    _parts: dict[str, Proxy]
    _locals: np.ndarray

    def __init__(self, view: View, world: int = 0, row: int = 0) -> None:
        place = {"_view": view, "_world": world, "_row": row, "_slots": {}, "_parts": {}}
        for name, value in place.items():
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name in self._slots:
            return self._slots[name][0]
        if name not in self._view.members:
            raise MemberError(marker("missing", self._view.role, name))
        member = self._view.members[name]
        if isinstance(member, View):
            return self._parts[name] if name in self._parts else self._of(member)
        if isinstance(member, Value):
            return member.array[_position(member, self._world, self._row, 0)]
        if isinstance(member, Computed):
            return member.function(self)
        if isinstance(member, Alias):
            return getattr(self, member.name).astype(member.dtype)
        return member.value if isinstance(member, Constant) else member

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._view.members:
            raise MemberError(marker("missing", self._view.role, name))
        if not getattr(self._view.members[name], "writable", False):
            raise MemberError(marker("read-only", self._view.role, name))
        self._check_fit(self._slots[name], name, value)
        self._slots[name][0] = value

    def __getitem__(self, index: Any) -> Any:
        return self._method("get")(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        method = self._method("set")
        self._check_fit(self._data, "", value)
        method(self, index, value)

    def __len__(self) -> int:
        return int(self._method("length")(self))

    def __repr__(self) -> str:
        shown = (
            f"{name}={getattr(self, name)}" if not isinstance(member, View) else name
            for name, member in self._view.members.items()
            if not name.startswith("_")
        )
        return f"{self._view.role}({', '.join(shown)})"

    def _of(self, part: View) -> Proxy:
        return type(self)(part, self._world, self._row)

    def _check_fit(self, array: np.ndarray, name: str, value: Any) -> None:
        if array.dtype.kind != "f" and isinstance(value, float | np.floating):
            raise MemberError(marker("fraction", self._view.role, name))
        if array.dtype.kind == "i" and not -(2**63) <= int(value) < 2**63:
            raise Fault(OVERFLOW)

    def _method(self, name: str) -> Any:
        if (method := getattr(self._view, name)) is None:
            raise MemberError(marker(f"no-{name}", self._view.role, ""))
        return method


class RuleProxy(Proxy):
    """Gives a user's code Python's own numbers, since NumPy's overflow, and take 1 // 0 for 0."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return _for_caller(super().__getattr__(name))

    def __getitem__(self, index: Any) -> Any:
        return _for_caller(super().__getitem__(index))


def _for_caller(value: Any) -> Any:
    is_plain = isinstance(value, np.generic) and is_users(sys._getframe(2).f_globals)
    return value.item() if is_plain else value


def is_users(scope: Mapping[str, Any]) -> bool:
    """Whether the functions with these globals are a user's. The scenarios are written as one."""
    package, _, rest = str(scope.get("__name__")).partition(".")
    return package != "supersim" or rest.startswith("scenarios")


def _position(member: Value, world: int, row: int, cell: int) -> int:
    return {"row": row, "world": world, "cell": cell, "all": 0}[member.by]


def cell_index(where: Any) -> int:
    """The cell of an individual or of a cell's `me`. A cell's number stands for itself."""
    return where.cell if isinstance(where, Proxy) else operator.index(where)


def with_own_frame(view: Any) -> Any:
    """The view with a frame of its own, which the optimiser knows that no write can change."""
    return view


def interleave(vectors: int) -> None:
    """As a loop's last statement, asks for so many vectors of it at a time, if it vectorises.

    One call of a rule is a long chain of dependent steps, which alone leaves a core half idle. But
    what is left over is done one at a time, so a short loop does best with a single vector.
    """


def unchanging(array: Any, index: Any) -> Any:
    """An item of an array that the kernel does not write, so that no store stands in its way."""
    return array[index]


def at(view: Any, world: int, row: int) -> Any:
    """The view at another row."""
    return type(view)(view._view, world, row)


def load(view: Any, world: int, row: int, cell: int) -> Any:
    """The view at a row, with copies of its values that the compiler keeps in registers."""
    proxy = at(view, world, row)
    members = proxy._view.members.items()
    held = [(n, m) for kind in (Local, Value) for n, m in members if isinstance(m, kind)]
    words = np.zeros(len(held))
    object.__setattr__(proxy, "_locals", words)
    for k, (name, member) in enumerate(held):
        dtype = member.dtype if isinstance(member, Local) else member.array.dtype
        slot = proxy._slots[name] = words[k : k + 1].view(dtype)
        if isinstance(member, Local):
            slot[0] = member.start
        elif not member.is_blank:
            slot[0] = member.array[_position(member, world, row, cell)]
    for name, member in members:
        if isinstance(member, View) and member.loaded:
            proxy._parts[name] = load(proxy._of(member), world, row, cell)
    return proxy


def reload(view: Any, row: int, cell: int) -> Any:
    """A loaded view at another row of its world. What is the same in every row is not read again,
    which lets the compiler keep it out of a loop."""
    return load(view, view._world, row, cell)


def store(view: Any) -> bool:
    """Write a loaded view's writable values back to its row. False if one is out of bounds."""
    are_within = [store(part) for part in view._parts.values()]
    for name, member in view._view.members.items():
        if isinstance(member, Value) and member.writable:
            member.array[view._row] = value = view._slots[name][0]
            are_within.append(not member.bounds or member.bounds[0] <= value <= member.bounds[1])
    return all(are_within)


#: The messages behind the codes that `require` leaves in `me._fault`.
FAULTS: dict[int, str] = {}
#: A code may have added to it a number below this, of its place: see `_checks.places`.
PLACES = 2**31


def fault_code(message: str) -> int:
    code = zlib.crc32(message.encode()) * PLACES
    FAULTS[code] = message
    return code


OVERFLOW = fault_code(
    "A whole number is too large for its type: an int holds up to 9.2e18. Work in floats, as in "
    "10.0 ** n."
)
BY_ZERO = fault_code("Division by zero. Test the divisor first, as in `a / b if b else 0.0`.")
#: Of floats. It fails only its own world, as NaN does, and so is the least of the codes.
FLOAT_BY_ZERO = 0
FAULTS[FLOAT_BY_ZERO] = FAULTS[BY_ZERO]


class Fault(ValueError):
    """Made from a code."""

    def __str__(self) -> str:
        return FAULTS[self.args[0] // PLACES * PLACES]


def require(me: Any, holds: bool, code: int) -> None:
    """Raise a `Fault` unless something holds.

    Compiled code only notes the code and goes on, so the caller must stay safe either way. A loop
    that can raise is never vectorised, and a GPU cannot raise at all.
    """
    if not holds:
        raise Fault(code)


def checked_law(function: Any) -> Any:
    """A rate law for the debug switch. As when compiled, 0 / 0 anywhere makes its rates NaN."""
    function = getattr(function, "py_func", function)

    def law(du: Any, u: Any, p: Any) -> None:
        invalid = []
        with np.errstate(invalid="call", call=lambda *what: invalid.append(what)):
            function(du, u, p)
        if invalid:
            numbers(du)[:] = np.nan

    return law if is_users(function.__globals__) else function


def stack_array(view: Any) -> Any:
    """As many floats as the view's constant `stack_size`, on the stack, with any values."""
    return np.zeros(view.stack_size)


def numbers(view: Any) -> Any:
    """The locals of a loaded view and then its values, as floats that can be indexed."""
    return view._locals

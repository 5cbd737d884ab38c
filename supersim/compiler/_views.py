"""Views: named members over NumPy arrays, which kernels read as attributes.

`me`, `p` and `world` are views, and so are the arguments of the engine's own kernels. A view
yields a layout, which is its compile-time type, and a frame, which is a flat array of addresses
and numbers. So every kernel has the same cheap signature, and one compiled kernel serves every
model with the same layout. The same view also backs the plain-Python proxy used to debug.
"""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

Address = Callable[[np.ndarray], int]


class Value(NamedTuple):
    """One element of an array: the current row's, world's or cell's, or the first.

    A loaded view (see `load`) keeps a private copy, and `store` writes it back if it is writable.
    No two writable values may share an array. Items are 8 bytes apart, bools included, but for
    those of an int32 array, which are read as int64.
    """

    array: np.ndarray
    by: Literal["row", "world", "cell", "all"] = "row"
    writable: bool = False
    #: Whether it starts at zero, whatever the array holds.
    is_blank: bool = False
    #: What `store` checks it against.
    bounds: tuple[float, float] | None = None
    #: Whether its array may also be that of a writable value.
    may_overlap: bool = False


@dataclass(frozen=True)
class Local:
    """A variable of a loaded view. Locals come first in `numbers`."""

    dtype: str = "float64"
    writable: bool = True
    #: What it starts at. Only a whole number may start at other than zero.
    start: int = 0


@dataclass(frozen=True)
class Constant:
    """A value that is compiled in, so that the branches it rules out cost nothing."""

    value: bool | int | float


@dataclass(frozen=True)
class Computed:
    """The result of a function of the view."""

    function: Callable[[Any], Any]
    dtype: str = "float64"


@dataclass(frozen=True)
class Alias:
    """Another member under a name that cannot be set. An int64 may be read as a uint64."""

    name: str
    dtype: str = "float64"


@dataclass(eq=False)
class View:
    """Members by name. An array stands for a pointer to it, and a number for itself.

    Args:
        role: What error messages call it.
        loaded: Whether kernels `load` it, or the view that holds it, before use.
        get, set, length: Functions behind `view[i]`, `view[i] = x` and `len(view)`.
    """

    role: str
    members: dict[str, Any]
    _: KW_ONLY
    loaded: bool = False
    get: Callable[..., Any] | None = None
    set: Callable[..., Any] | None = None
    length: Callable[..., Any] | None = None

    def frame(self, address: Address = lambda array: array.ctypes.data) -> np.ndarray:
        """One word for each array and number. It is valid while this view is alive."""
        return np.array([*self._add_words([], address), 0], np.int64)

    def layout(self) -> Layout:
        entries, slot, variable = [], 0, 0
        held = sum(isinstance(m, Local) for m in self.members.values())
        for name, member in self.members.items():
            if isinstance(member, View):
                child = member.layout()
                entries.append(Entry(name, "view", "", slot, held, detail=child))
                slot, held = slot + child.slots, held + child.locals * self.loaded
            elif isinstance(member, Local):
                about = member.writable, member.start
                entries.append(Entry(name, "local", member.dtype, 0, variable, *about))
                variable += 1
            elif isinstance(member, Constant):
                entries.append(Entry(name, "constant", _dtype(member.value), detail=member.value))
            elif isinstance(member, Computed):
                entries.append(Entry(name, "computed", member.dtype, detail=member.function))
            elif isinstance(member, Alias):
                entries.append(Entry(name, "alias", member.dtype, detail=member.name))
            elif isinstance(member, Value):
                is_bounded = member.bounds is not None
                flags = member.writable, member.by, member.is_blank, is_bounded, member.may_overlap
                entries.append(Entry(name, "value", _dtype(member.array), slot, held, *flags))
                slot, held = slot + 1 + len(member.bounds or ()), held + self.loaded
            else:
                kind: Any = "array" if isinstance(member, np.ndarray) else "number"
                entries.append(Entry(name, kind, _dtype(member), slot))
                slot += 1
        methods = self.get, self.set, self.length
        return Layout(self.role, self.loaded, tuple(entries), slot, held, *methods)

    def _add_words(self, words: list[int], address: Address) -> list[int]:
        for member in self.members.values():
            if isinstance(member, View):
                member._add_words(words, address)
            elif isinstance(member, Value):
                words += [address(member.array), *map(_as_word, member.bounds or ())]
            elif isinstance(member, np.ndarray):
                words.append(address(member))
            elif isinstance(member, float | int | np.integer):
                words.append(_as_word(member) if isinstance(member, float) else int(member))
        return words


def _as_word(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


def _dtype(member: Any) -> str:
    return _dtype_name(member.dtype if hasattr(member, "dtype") else member.__class__)


@cache
def _dtype_name(dtype: Any) -> str:
    return np.dtype(dtype).name


class Entry(NamedTuple):
    name: str
    kind: Literal["value", "local", "constant", "computed", "alias", "array", "number", "view"]
    dtype: str = ""
    #: Where it stands in the frame, and among the words that `load` sets aside.
    slot: int = 0
    local: int = 0
    writable: bool = False
    detail: Any = None
    is_blank: bool = False
    is_bounded: bool = False
    may_overlap: bool = False


class Layout(NamedTuple):
    role: str
    loaded: bool
    entries: tuple[Entry, ...]
    slots: int
    locals: int
    get: Callable[..., Any] | None
    set: Callable[..., Any] | None
    length: Callable[..., Any] | None


def _qualified(function: Any) -> str:
    return f"{function.__module__}.{function.__qualname__}"


@cache
def digest(layout: Layout, name_of: Callable[[Any], str] = _qualified) -> str:
    """A name for a layout that is the same in every process. `name_of` names its functions."""

    def text(part: Any) -> str:
        if isinstance(part, tuple):
            return f"({','.join(map(text, part))})"
        return name_of(part) if callable(part) else repr(part)

    return hashlib.sha256(text(layout).encode()).hexdigest()[:20]

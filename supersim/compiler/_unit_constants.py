"""Compile `ss.unit` and `ss.magnitude`, whose text is read once, when the kernel is made."""

from __future__ import annotations

from typing import Any

from numba.core import types
from numba.extending import overload

from supersim.compiler._lowering import INLINE, LIBRARY
from supersim.core.units._quantity import magnitude, unit
from supersim.core.units._units import parse_unit


@overload(unit, jit_options=INLINE, prefer_literal=True, strict=False)
def _unit(text: Any) -> Any:
    if isinstance(text, types.StringLiteral):
        value = float(unit(text.literal_value))
        return lambda text: value


@overload(magnitude, jit_options=INLINE, prefer_literal=True, strict=False)
def _magnitude(value: Any, unit: Any) -> Any:
    if isinstance(unit, types.StringLiteral):
        named = parse_unit(unit.literal_value)
        offset, scale = named.offset, named.scale
        return lambda value, unit: (value - offset) / scale


LIBRARY.update((unit, magnitude))

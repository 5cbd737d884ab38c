"""A test of several distances at once, as vector lanes, whose outcome is a bit for each.

The optimiser does not find this form in a plain loop.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from supersim.compiler._lowering import WORD, in_place
from supersim.compiler._vectors import vector_at, vector_of

#: The arrays must reach this many items beyond the first that is tested.
LANES = 16
_INT32, _FLOAT32 = ir.IntType(32), ir.FloatType()
_INTS, _FLOATS = ir.VectorType(_INT32, LANES), ir.VectorType(_FLOAT32, LANES)
_FUSED = ["contract"]


def lanes_nearer(axes: Any, first: int, limits: Any, names: Any) -> tuple[int, bool]:
    """The lanes whose squared distance from a point is under a limit, in single precision.

    Args:
        axes: Each is an int32 array, the point's coordinate, and the weight of a squared gap. Gaps
            are taken modulo 2³², so an axis that fills that range is periodic.
        first: The first lane's place in the arrays.
        limits: The limit, and the width of a band above it. It also returns whether any is in that.
        names: Two arrays and three numbers, (source, target, place, less, but). The lanes of the
            source, less a number, are copied to a place. One whose copy is `but` is left out.
    """
    source, target, place, less, but = names
    target[place : place + LANES] = copies = source[first : first + LANES] - less
    excess = np.full(LANES, -limits[0], np.float32)
    for column, centre, weight in axes:
        gaps = (np.int64(centre) - column[first : first + LANES]).astype(np.int32)
        excess += gaps.astype(np.float32) ** 2 * np.float32(weight)
    bits = np.packbits((excess < 0) & (copies != but), bitorder="little").tobytes()
    in_band = (excess >= 0) & (excess <= np.float32(limits[1]))
    return int.from_bytes(bits, "little"), bool(in_band.any())


@in_place(lambda *given: types.Tuple((types.int64, types.boolean)), lanes_nearer)
def _lanes_nearer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    def lanes_of(items: Any) -> Any:
        return builder.load(vector_at(builder, items, args[1], LANES), align=4)

    def spread(number: Any) -> Any:
        is_whole = isinstance(number.type, ir.IntType)
        number = builder.trunc(number, _INT32) if is_whole else builder.fptrunc(number, _FLOAT32)
        return vector_of(builder, [number] * LANES)

    def as_bits(lanes: Any) -> Any:
        return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), WORD)

    limit, band = cgutils.unpack_tuple(builder, args[2])
    source, target, place, less, but = cgutils.unpack_tuple(builder, args[3])
    copies = builder.sub(lanes_of(source), spread(less))
    builder.store(copies, vector_at(builder, target, place, LANES), align=4)
    excess = spread(builder.fsub(limit.type(-0.0), limit))
    for axis in cgutils.unpack_tuple(builder, args[0]):
        column, centre, weight = cgutils.unpack_tuple(builder, axis)
        gaps = builder.sitofp(builder.sub(spread(centre), lanes_of(column)), _FLOATS)
        term = builder.fmul(gaps, builder.fmul(gaps, spread(weight)), flags=_FUSED)
        excess = builder.fadd(excess, term, flags=_FUSED)
    # As unsigned integers, floats from 0 up keep their order, and come before all negative ones.
    excess = builder.bitcast(excess, _INTS)
    in_band = builder.icmp_unsigned("<=", excess, builder.bitcast(spread(band), _INTS))
    is_other = builder.icmp_signed("!=", copies, spread(but))
    nearer = builder.and_(builder.icmp_signed("<", excess, _INTS(None)), is_other)
    results = as_bits(nearer), cgutils.is_not_null(builder, as_bits(in_band))
    return context.make_tuple(builder, signature.return_type, results)

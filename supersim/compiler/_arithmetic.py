"""When machine arithmetic would not give Python's answer, as conditions in LLVM's terms."""

import math
import operator as op
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numba.core import cgutils, types

from supersim.compiler._proxy import BY_ZERO, FLOAT_BY_ZERO, OVERFLOW, fault_code

NEGATIVE_POWER = fault_code(
    "A whole number was raised to a negative power. Make the base a float, as in 2.0 ** n."
)
NEGATIVE_SHIFT = fault_code("A whole number was shifted by a negative count.")
INVERTED = fault_code("In Python, ~True is -2 and ~False is -1, and both are true. Use `not`.")
NOT_WHOLE = fault_code(
    "A float that is NaN, infinite or too large was made a whole number. Test it first, or keep "
    "it a float, as np.floor does."
)

_WHOLE_TYPES = (getattr(np, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
#: The operation that each function stands for.
OPERATIONS: dict[Any, Any] = {
    function: same[0]
    for same in [
        (op.add, op.iadd, np.add),
        (op.sub, op.isub, np.subtract),
        (op.mul, op.imul, np.multiply),
        (op.truediv, op.itruediv, np.divide),
        (op.floordiv, op.ifloordiv, np.floor_divide, divmod, np.divmod),
        (op.mod, op.imod, np.mod, np.fmod, math.fmod),
        (op.pow, op.ipow, pow, np.power),
        (op.lshift, op.ilshift, np.left_shift),
        (op.rshift, op.irshift),
        (op.neg, np.negative),
        (op.invert,),
        (abs, np.abs),
        (np.square,),
        (sum,),
        (int, round, math.floor, math.ceil, math.trunc, *_WHOLE_TYPES),
    ]
    for function in same
}


class Operation:
    """One operation that has just been lowered, with its result and operands as (type, value)."""

    def __init__(self, context: Any, builder: Any, result: Any, operands: list[Any]) -> None:
        self._context, self._builder, self._operands = context, builder, operands
        self._kind, self.result = result
        if isinstance(self._kind, types.UniTuple):  # of divmod
            self._kind = self._kind.dtype
        self.has_floats = any(isinstance(kind, types.Float) for kind, _ in operands)

    def faults(self, operation: Any, is_law: bool) -> Iterator[tuple[Any, int]]:
        """Each condition under which `result` is wrong, with its fault's code.

        A rate law also runs on tensors, so its floats are NumPy's: 1 / 0 is infinite.
        """
        builder, kinds = self._builder, [kind for kind, _ in self._operands]
        if operation is op.invert and kinds[0] == types.boolean and not is_law:
            yield cgutils.true_bit, INVERTED
        if operation is sum and isinstance(self._kind, types.Integer):
            yield from self._of_sum()
        if not all(isinstance(kind, types.Integer | types.Float | types.Boolean) for kind in kinds):
            return
        by_zero = FLOAT_BY_ZERO if self.has_floats else BY_ZERO
        if operation in (op.truediv, op.floordiv, op.mod):
            is_zero = self._is(1, "==", 0)
            if is_law and self.has_floats and operation is op.truediv:
                is_zero = builder.and_(is_zero, self._is(0, "==", 0))
            yield is_zero, by_zero
        if operation is op.pow and not (is_law and self.has_floats):
            yield builder.and_(self._is(0, "==", 0), self._is(1, "<", 0)), by_zero
        if isinstance(self._kind, types.Integer):
            yield from self._of_conversion() if operation is int else self._of_whole(operation)

    def _of_conversion(self) -> Iterator[tuple[Any, int]]:
        builder, kind = self._builder, self._kind
        if self.has_floats or kind.bitwidth < 64:
            fits = builder.and_(
                self._is(0, ">", kind.minval - 1), self._is(0, "<", kind.maxval + 1)
            )
            yield builder.not_(fits), NOT_WHOLE if self.has_floats else OVERFLOW

    def _of_sum(self) -> Iterator[tuple[Any, int]]:
        (kind, items), *start = self._operands
        if isinstance(kind, types.BaseTuple):
            parts = [*zip(kind, cgutils.unpack_tuple(self._builder, items), strict=True), *start]
            total = self.result.type(0)
            for own, x in parts:
                total, is_wrapped = self._added(
                    total, self._context.cast(self._builder, x, own, self._kind), is_plus=True
                )
                yield is_wrapped, OVERFLOW

    def _added(self, a: Any, b: Any, *, is_plus: bool) -> tuple[Any, Any]:
        """a ± b, and whether it wrapped. LLVM's own test of that is never vectorised."""
        builder = self._builder
        compare = builder.icmp_signed if self._kind.signed else builder.icmp_unsigned
        total = (builder.add if is_plus else builder.sub)(a, b)
        is_backward = compare("<" if is_plus else ">", total, a)
        return total, builder.xor(is_backward, compare("<", b, b.type(0)))

    def _of_whole(self, operation: Any) -> Iterator[tuple[Any, int]]:
        builder, kind = self._builder, self._kind
        unsigned = [x for own, x in self._operands if own == types.uint64]
        if len(unsigned) == 2 and operation in (op.add, op.mul, op.lshift):
            return  # NumPy's uint64 wraps, and hashes rely on it
        for x in unsigned if kind.signed else ():
            yield cgutils.is_neg_int(builder, x), OVERFLOW
        a, b = self._as(0, kind), self._as(-1, kind)
        if operation in (op.add, op.sub, op.neg):
            a = a.type(0) if operation is op.neg else a
            self.result, is_wrapped = self._added(a, b, is_plus=operation is op.add)
            yield is_wrapped, OVERFLOW
        elif operation in (op.mul, np.square):
            self.result, real = builder.mul(a, b), types.float64
            estimate = builder.fmul(self._as(0, real), self._as(-1, real))
            gap = builder.fsub(estimate, self._context.cast(builder, self.result, kind, real))
            square = builder.fmul(gap, gap)  # of a multiple of 2 ** bitwidth, but for rounding
            yield builder.fcmp_ordered(">", square, gap.type(4.0 ** (kind.bitwidth - 1))), OVERFLOW
        elif operation in (abs, op.floordiv) and kind.signed:
            is_least = builder.icmp_signed("==", a, a.type(kind.minval))
            flips = self._is(1, "==", -1) if operation is op.floordiv else cgutils.true_bit
            yield builder.and_(is_least, flips), OVERFLOW
        elif operation is op.pow:
            is_not_one = builder.or_(self._is(0, "<", -1), self._is(0, ">", 1))
            yield builder.and_(is_not_one, self._is(1, "<", 0)), NEGATIVE_POWER
            real = types.float64
            power = self._context.get_function(math.pow, real(real, real))
            size = power(builder, [self._as(k, real) for k in (0, 1)])
            for comparison, limit in (">=", kind.maxval + 1), ("<", kind.minval):
                yield builder.fcmp_ordered(comparison, size, size.type(float(limit))), OVERFLOW
        elif operation in (op.lshift, op.rshift):
            yield self._is(1, "<", 0), NEGATIVE_SHIFT
            yield from self._of_shift(a, b, operation is op.lshift)

    def _of_shift(self, a: Any, count: Any, is_left: bool) -> Iterator[tuple[Any, int]]:
        """A processor shifts by the count's lowest bits alone, so a long shift is made of two."""
        builder, last = self._builder, a.type(self._kind.bitwidth - 1)
        right = builder.ashr if self._kind.signed else builder.lshr
        is_long = builder.icmp_unsigned(">", count, last)
        counts = builder.select(is_long, last, count), builder.zext(is_long, a.type)
        self.result = reduce(builder.shl if is_left else right, counts, a)
        if is_left:
            yield builder.icmp_signed("!=", reduce(right, counts, self.result), a), OVERFLOW

    def _as(self, place: int, kind: Any) -> Any:
        own, value = self._operands[place]
        return self._context.cast(self._builder, value, own, kind)

    def _is(self, place: int, comparison: str, number: float) -> Any:
        value = self._as(place, types.float64)
        return self._builder.fcmp_ordered(comparison, value, value.type(float(number)))

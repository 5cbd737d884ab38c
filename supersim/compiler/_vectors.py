"""Operations on several adjacent items at once, which the optimiser does not find by itself.

They are plain LLVM vectors, so they also compile for a processor that has none, and for CUDA.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from supersim.compiler._lowering import WORD, in_place, is_cuda, jitable

#: The number of items that are taken at once, and of those whose bits fill a word.
VECTOR, BITS = 8, 64
_HALF = ir.IntType(32)


def vector_at(builder: Any, items: Any, index: Any, length: int) -> Any:
    item = builder.gep(items, [index])
    return builder.bitcast(item, ir.VectorType(items.type.pointee, length).as_pointer())


def vector_of(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _HALF(lane))
    return vector


@in_place(lambda bits: types.int64)
def count_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`count_bits(bits)` is how many of an int64's are set."""
    return builder.ctpop(args[0])


@jitable
def positive_bits(items: Any, begin: int, end: int) -> int:
    """Bit n is whether `items[begin + n] > 0`, up to `end`. It may read a vector beyond that."""
    bits, size = 0, min(BITS, end - begin)
    for n in range(0, size, VECTOR):
        bits |= _positive_lanes(items, begin + n) << n
    return bits & ~(-2 << size - 1)


@in_place(lambda items, index: types.int64)
def _positive_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = builder.load(vector_at(builder, args[0], args[1], VECTOR), align=1)
    is_float = signature.args[0].dtype == types.float64
    compare = builder.fcmp_ordered if is_float else builder.icmp_signed
    are_positive = compare(">", vector, vector.type(None))
    return builder.zext(builder.bitcast(are_positive, ir.IntType(VECTOR)), WORD)


@in_place(lambda to, index, source, place, number: types.none)
def copy_plus(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`copy_plus(to, i, source, j, number)` sets `to[i + n] = source[j + n] + number`, in int32."""
    vector = builder.load(vector_at(builder, args[2], args[3], VECTOR), align=4)
    numbers = vector_of(builder, [builder.trunc(args[4], _HALF)] * VECTOR)
    builder.store(
        builder.add(vector, numbers), vector_at(builder, args[0], args[1], VECTOR), align=4
    )
    return context.get_dummy_value()


@in_place(lambda items, index, values: types.none)
def store_together(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_together(items, i, values)` sets 8-byte items from the i-th on, to a tuple's."""
    values = [builder.extract_value(args[2], n) for n in range(len(signature.args[2]))]
    vector = vector_of(builder, values)
    builder.store(vector, vector_at(builder, args[0], args[1], len(values)), align=8)
    return context.get_dummy_value()


@in_place(lambda items, index: types.none)
def prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`prefetch(items, i)` starts an item on its way into a CPU's cache. Any index is safe."""
    if not is_cuda(builder):
        index = context.cast(builder, args[1], signature.args[1], types.int64)
        address = builder.bitcast(builder.gep(args[0], [index]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _HALF, _HALF, _HALF])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _HALF(0), _HALF(3), _HALF(1)])  # to read, keep, data
    return context.get_dummy_value()

"""Memory and kernels that compiled code reaches by their addresses, on a CPU."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from supersim.compiler._lowering import WORD, in_place
from supersim.compiler._numba_internals import SIGNATURE


@in_place(lambda address: types.CPointer(types.int64))
def words_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`words_at(address)` is an array of int64."""
    return builder.inttoptr(args[0], WORD.as_pointer())


@in_place(lambda function, frame, first, last: types.int64)
def call_kernel(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`call_kernel(function, frame, first, last)` takes two addresses. It raises what that does."""
    convention, kinds = context.call_conv, (SIGNATURE.return_type, SIGNATURE.args)
    frame = context.make_array(SIGNATURE.args[0])(context, builder)
    frame.data = builder.inttoptr(args[1], WORD.as_pointer())
    function = builder.inttoptr(args[0], convention.get_function_type(*kinds).as_pointer())
    values = frame._getvalue(), *args[2:]
    status, result = convention.call_function(builder, function, *kinds, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


@in_place(lambda words, index, value: types.none)
def release(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`release(words, i, value)` sets a word. Whoever reads it sees all written before."""
    builder.store_atomic(args[2], builder.gep(args[0], [args[1]]), "release", 8)
    return context.get_dummy_value()


@in_place(lambda words, index: types.int64)
def acquire(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`acquire(words, i)` reads a word, in a loop that waits for another thread to `release` it."""
    if builder.module.triple.startswith("x86"):  # which leaves the core to its other thread
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.module.declare_intrinsic("llvm.x86.sse2.pause", fnty=kind), [])
    return builder.load_atomic(builder.gep(args[0], [args[1]]), "acquire", 8)


@in_place(lambda words, index, value: types.boolean)
def take(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`take(words, i, value)` sets a word if it is -1, and returns whether it did."""
    swapped = builder.cmpxchg(builder.gep(args[0], [args[1]]), WORD(-1), args[2], "acquire")
    return builder.extract_value(swapped, 1)

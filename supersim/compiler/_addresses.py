"""Memory and kernels that compiled code reaches by their addresses."""

from typing import Any

from numba.core import cgutils, types

from supersim.compiler._lowering import WORD, in_place

_KERNEL_ARGUMENTS = types.int64[::1], types.int64, types.int64


@in_place(lambda address: types.CPointer(types.int64))
def words_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`words_at(address)` is an array of int64."""
    return builder.inttoptr(args[0], WORD.as_pointer())


@in_place(lambda function, frame, rows: types.int64)
def call_kernel(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`call_kernel(*kernel.addresses, rows)` is `kernel(0, rows)`, and raises what that does."""
    convention, frame = (
        context.call_conv,
        context.make_array(_KERNEL_ARGUMENTS[0])(context, builder),
    )
    frame.data = builder.inttoptr(args[1], WORD.as_pointer())
    kind = convention.get_function_type(types.int64, _KERNEL_ARGUMENTS)
    function = builder.inttoptr(args[0], kind.as_pointer())
    values = frame._getvalue(), WORD(0), args[2]
    status, result = convention.call_function(
        builder, function, types.int64, _KERNEL_ARGUMENTS, values
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result

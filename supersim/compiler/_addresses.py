"""Memory and kernels that compiled code reaches by their addresses."""

from typing import Any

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

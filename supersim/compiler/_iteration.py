"""Searches that a compiled `for` loop can run through, on a CPU and on CUDA."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from supersim.compiler._lowering import WORD, call, in_place


class _RowsType(types.SimpleIteratorType):
    def __init__(self, step: Callable[..., Any], given: types.Type, room: int) -> None:
        state = types.Tuple((types.CPointer(types.uint32), given)) if room else given
        self.step, self.given, self.room = step, given, room
        self.state, self.held = state, types.EphemeralPointer(state)
        super().__init__(f"Rows[{step.__qualname__}|{state}]", types.int64)


class _SearchType(types.SimpleIterableType):
    def __init__(self, rows: _RowsType) -> None:
        self.held = rows.given
        super().__init__(f"Search[{rows}]", rows)


@register_model(_RowsType)
@register_model(_SearchType)
class _StateModel(models.StructModel):
    def __init__(self, manager: Any, kind: _RowsType | _SearchType) -> None:
        super().__init__(manager, kind, [("state", kind.held)])


def iteration(
    step: Callable[[Any], tuple[int, Any]], room: int = 0
) -> Callable[[Any], Iterator[int]]:
    """`for row in iteration(step)(state)` calls `row, state = step(state)` until row is negative.

    CUDA has no generators, so the state is a plain tuple. With `room`, the step takes and returns
    (work space of so many uint32 on the loop's own stack, the state).
    """

    def iterate(state: Any) -> Iterator[int]:
        row, state = step((np.zeros(room, np.uint32), state) if room else state)
        while row >= 0:
            yield row
            row, state = step(state)

    @in_place(lambda state: _SearchType(_RowsType(step, state, room)), iterate)
    def _begin(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_struct(builder, args)

    return iterate


@lower_builtin("getiter", _SearchType)
def _get_rows(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    rows_type, state = signature.return_type, builder.extract_value(args[0], 0)
    if rows_type.room:
        work = cgutils.alloca_once(builder, context.get_value_type(types.uint32), rows_type.room)
        state = context.make_tuple(builder, rows_type.state, [work, state])
    return cgutils.pack_struct(builder, [cgutils.alloca_once_value(builder, state)])


@iternext_impl(RefType.UNTRACKED)
def _next_row(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    rows_type, state = signature.args[0], builder.extract_value(args[0], 0)
    pair, _ = call(context, builder, rows_type.step, rows_type.state, builder.load(state))
    row = builder.extract_value(pair, 0)
    builder.store(builder.extract_value(pair, 1), state)
    result.set_valid(builder.icmp_signed(">=", row, WORD(0)))
    result.yield_(row)


# The CUDA target takes over only those implementations that are defined outside Numba.
lower_builtin("iternext", _RowsType)(lambda *arguments: _next_row(*arguments))

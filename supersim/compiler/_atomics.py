"""Changes to one item of an array that many threads may make at once, on a CPU or a GPU.

Each returns the item as it was. A thread that is `alone` spares itself the lock.
"""

from __future__ import annotations

from typing import Any

from numba.core import types

from supersim.compiler._lowering import in_place, jitable


def _locked(operation: str) -> Any:
    @in_place(lambda items, index, value: items.dtype)
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index = context.cast(builder, args[1], signature.args[1], types.int64)
        item = builder.gep(args[0], [index])
        value = context.cast(builder, args[2], signature.args[2], signature.return_type)
        if operation != "claim":
            return builder.atomic_rmw(operation, item, value, "monotonic")
        return builder.extract_value(builder.cmpxchg(item, value.type(-1), value, "monotonic"), 0)

    return write


_exchange, _add, _claim = map(_locked, ("xchg", "add", "claim"))


@jitable
def exchange(items: Any, index: int, value: int, alone: bool) -> int:
    if not alone:
        return _exchange(items, index, value)
    was = items[index]
    items[index] = value
    return was


@jitable
def add(items: Any, index: int, value: int, alone: bool) -> int:
    if not alone:
        return _add(items, index, value)
    was = items[index]
    items[index] = was + value
    return was


@jitable
def claim(items: Any, index: int, value: int, alone: bool) -> int:
    """Set the item only if it is -1."""
    if not alone:
        return _claim(items, index, value)
    was = items[index]
    if was == -1:
        items[index] = value
    return was

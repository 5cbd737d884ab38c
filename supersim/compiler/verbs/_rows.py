"""Which worlds a range of rows lies in. World w has the rows `starts[w]` to `starts[w + 1]`."""

from typing import Any

from supersim.compiler._lowering import jitable


@jitable
def world_at(starts: Any, worlds: int, row: int) -> int:
    low, span = 0, worlds
    while span > 1:
        half = span >> 1
        low += half * (starts[low + half] <= row)
        span -= half
    return low


@jitable
def worlds_of(k: Any, first: int, last: int) -> Any:
    return range(world_at(k.starts, k.worlds, first), world_at(k.starts, k.worlds, last - 1) + 1)


@jitable
def rows_of(k: Any, w: int, first: int, last: int) -> Any:
    return range(max(first, k.starts[w]), min(last, k.starts[w + 1]))


@jitable
def is_alone(k: Any, first: int, last: int) -> bool:
    """Whether this call has every row, so that no other thread is at work."""
    return first == 0 and last == k.starts[k.worlds]

"""Who stands in each cell, as linked lists, and the order in which they are served, as heaps.

Threads join rows to a list in any order. A heap then hands them out by their own keys, so that
order leaves no trace. The heaps are pairing heaps (Fredman, Sedgewick, Sleator and Tarjan 1986),
which live in the links of the list, and so need no room that grows with the number in a cell.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from supersim.compiler import Constant, View, exchange, jitable, prefetch
from supersim.compiler.verbs import fraction, mix
from supersim.engine.state._batch import Batch


def queues_view(
    batch: Batch,
    owner: Hashable,
    rows: int,
    cells: int,
    at: np.ndarray | None = None,
    *,
    are_prey: bool = False,
) -> View:
    """Work space for `rows` records in `cells` cells. Those with an earlier `at` go first."""
    keys = batch.scratch((owner, "spare"), rows, is_zero=False)
    members = {
        "cells": cells,
        "heads": batch.scratch(("heads", are_prey), cells, np.int32),
        # A head holds its row plus the first of these, and is less than the second.
        "floor": batch.scratch(("floor", are_prey, cells), 2, np.int64),
        "next": batch.scratch((owner, "next"), rows, np.int32, is_zero=False),
        "child": batch.scratch((owner, "child"), rows, np.int32, is_zero=False),
        "keys": keys,
        "has_times": Constant(at is not None),
        "at": keys if at is None else at,
    }
    return View("queues", members)


@jitable
def empty(queues: Any, rows: int) -> None:
    """Before the first `rows` records may join. Raising the floor empties every list at once."""
    floor = queues.floor[1] + 1
    if floor + rows >= 2**31:
        for cell in range(queues.cells):
            queues.heads[cell] = 0
        floor = 1
    queues.floor[0], queues.floor[1] = floor, floor + rows


@jitable
def head(queues: Any, cell: int) -> int:
    """The last row to join a cell, or a negative number. `next` leads to the others."""
    return queues.heads[cell] - queues.floor[0]


@jitable
def prefetch_head(queues: Any, cell: int) -> None:
    prefetch(queues.heads, cell)


@jitable
def join(queues: Any, cell: int, row: int, floor: int, alone: bool) -> bool:
    """Whether it is the first. `floor` is the queues' own, read once by the caller."""
    before = exchange(queues.heads, cell, floor + row, alone) - floor
    queues.next[row] = before
    return before < 0


@jitable
def in_order(queues: Any, cell: int) -> int:
    """The head of a cell's list once its rows descend, as they do if one thread joined them."""
    first = row = head(queues, cell)
    while 0 <= queues.next[row] < row:
        row = queues.next[row]
    if queues.next[row] < 0:
        return first
    top, first = by_row(queues, cell), -1
    while top >= 0:
        row, top = top, pop(queues, top)
        queues.next[row], first = first, row
    return first


@jitable
def random_key(ids: Any, row: int, salt: Any) -> float:
    return float(fraction(mix(np.uint64(ids[row]) + salt)))


@jitable
def at_random(queues: Any, cell: int, ids: Any, salt: Any) -> int:
    """Make a cell's list a heap, by time in the step and then at random, and return its top."""
    row, top = head(queues, cell), -1
    while row >= 0:
        following = queues.next[row]
        top, row = push(queues, top, row, random_key(ids, row, salt)), following
    return top


@jitable
def first_at_random(queues: Any, cell: int, ids: Any, salt: Any) -> int:
    """The row that `at_random` would return, without making the heap."""
    first = head(queues, cell)
    least, row = random_key(ids, first, salt), queues.next[first]
    while row >= 0:
        key = random_key(ids, row, salt)
        is_first = _precedes(queues, row, first, key < least)
        first, least = row if is_first else first, key if is_first else least
        row = queues.next[row]
    return first


@jitable
def by_row(queues: Any, cell: int) -> int:
    """Turn a cell's list into a heap with its lowest row on top, and return that."""
    row, top = head(queues, cell), -1
    while row >= 0:
        following = queues.next[row]
        top, row = push(queues, top, row, float(row)), following
    return top


@jitable
def push(queues: Any, top: int, row: int, key: float) -> int:
    """Add a row to a heap, which is empty if `top` is negative, and return the new top."""
    queues.keys[row], queues.child[row] = key, -1
    return row if top < 0 else _meld(queues, top, row)


@jitable
def pop(queues: Any, top: int) -> int:
    """The top of what is left without this one."""
    row, paired = np.int64(queues.child[top]), np.int64(-1)
    while row >= 0:
        other, rest = np.int64(queues.next[row]), np.int64(-1)
        if other >= 0:
            rest = np.int64(queues.next[other])
            row = _meld(queues, row, other)
        queues.next[row] = paired
        paired, row = row, rest
    while paired >= 0:
        rest = np.int64(queues.next[paired])
        row = paired if row < 0 else _meld(queues, row, paired)
        paired = rest
    return int(row)


@jitable
def _precedes(queues: Any, one: Any, other: Any, by_key: bool) -> bool:
    if queues.has_times and queues.at[one] != queues.at[other]:
        return bool(queues.at[one] < queues.at[other])
    return by_key


@jitable
def _meld(queues: Any, one: Any, other: Any) -> Any:
    is_first = _precedes(queues, one, other, queues.keys[one] < queues.keys[other])
    top = one if is_first else other
    below = one + other - top
    queues.next[below] = queues.child[top]
    queues.child[top] = below
    return top

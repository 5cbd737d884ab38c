"""A crowded bin of the index by place, as a k-d tree (Bentley 1975), of which a search skips most.

The tree is the order of the bin's rows: a node is a range of places, and its children are its two
halves. Each node that is no leaf has a box round its rows, kept under its middle place. A walk
needs no stack: from any place, the halving is simply done again from the root.

These functions take plain pointers and numbers, so that they stay out of a rule's own loop. A crowd
is `(order, boxes, places, (x, y, z), periods, begin, end)`, and a query is `(x, y, z, radius²)`.
"""

import math
from typing import Any

from supersim.compiler._lowering import jitable, outlined
from supersim.compiler.verbs._random import GOLDEN, fraction, mix

#: A bin with more rows is a tree.
MOST_IN_BIN = 64
_LEAF = 16
#: The middles of two nodes are at least this far apart.
PER_NODE = _LEAF // 2
# Rounding must never put a box farther away than a point in it, nor its far corner nearer.
_SLACK = 1e-12


@jitable
def _node(low: int, high: int) -> int:
    return (low + high) // 2 // PER_NODE


@jitable
def _half(low: int, high: int, place: int) -> tuple[int, int]:
    middle = (low + high) // 2
    return (low, middle) if place < middle else (middle, high)


@outlined
def build_tree(crowd: Any) -> None:
    order, boxes, places, columns, _, begin, end = crowd
    place = begin
    while place < end:
        low, high = begin, end
        while high - low > _LEAF:
            if low == place:
                box, widest, width = 6 * _node(low, high), 0, -1.0
                for axis in range(3):
                    values, least, most = columns[axis], math.inf, -math.inf
                    for n in range(low, high):
                        least, most = min(least, values[order[n]]), max(most, values[order[n]])
                    boxes[box + axis], boxes[box + 3 + axis] = least, most
                    if most - least > width:
                        widest, width = axis, most - least
                _halve(order, columns[widest], low, high)
            low, high = _half(low, high, place)
        place = high
    for n in range(begin, end):
        places[order[n]] = n


@jitable
def _halve(order: Any, values: Any, low: int, high: int) -> None:
    """Put the rows with the smaller values in the first half (Hoare 1961)."""
    middle, last = (low + high) // 2, high - 1
    while low < last:
        pivot, i, j = values[order[middle]], low, last
        while i <= j:
            while values[order[i]] < pivot:
                i += 1
            while values[order[j]] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        low, last = i if j < middle else low, j if middle < i else last


@jitable
def _apart(gap: float, period: float) -> float:
    """An axis that does not wrap has an infinite period, and one that is not there has 0."""
    return min(abs(gap), period - abs(gap)) if period else 0.0


@jitable
def _to_row(crowd: Any, query: Any, row: int) -> float:
    columns, periods, squared = crowd[3], crowd[4], 0.0
    for axis in range(3):
        squared += _apart(columns[axis][row] - query[axis], periods[axis]) ** 2
    return squared


@jitable
def _to_box(crowd: Any, query: Any, low: int, high: int) -> tuple[float, float]:
    """Squared distances that no row of a node is nearer, or farther, than. Equal for one spot."""
    boxes, periods, box, near, far = crowd[1], crowd[4], 6 * _node(low, high), 0.0, 0.0
    for axis in range(3):
        least, most = boxes[box + axis], boxes[box + 3 + axis]
        gap = _apart((least + most) / 2 - query[axis], periods[axis])
        reach = (most - least) / 2 + _SLACK * (most + gap) if most > least else 0.0
        near, far = near + max(gap - reach, 0.0) ** 2, far + (gap + reach) ** 2
    return near, far


@jitable
def _next_node(crowd: Any, query: Any, place: int, whole: float) -> tuple[int, int]:
    """The next leaf from a place on that may be in reach, or else (end, end).

    A node that lies wholly within the squared distance `whole` is given in one piece, and so is one
    whose rows are all on one spot.
    """
    begin, end = crowd[5], crowd[6]
    low, high = begin, end
    while place < end and high - low > _LEAF:
        if low == place:
            near, far = _to_box(crowd, query, low, high)
            if near > query[3]:
                place, low, high = high, begin, end
                continue
            if far <= whole or far == near:
                break
        low, high = _half(low, high, place)
    return (low, high) if place < end else (end, end)


@outlined
def next_in_reach(crowd: Any, query: Any, place: int) -> tuple[int, int]:
    return _next_node(crowd, query, place, query[3])


@outlined
def next_nearer(crowd: Any, query: Any, place: int, most: int) -> tuple[int, int, int]:
    """For a search whose reach shrinks: places to try, of which `most` are enough on one spot, and
    the place to go on from."""
    low, high = _next_node(crowd, query, place, -1.0)
    return low, min(high, low + most) if high - low > _LEAF else high, high


@outlined
def nearest_of(crowd: Any, query: Any, own: int, state: Any) -> tuple[int, float, int]:
    """One of the nearest rows in reach, at random; its squared distance; and how many tie."""
    order, places, begin, end = crowd[0], crowd[2], crowd[5], crowd[6]
    x, y, z, closest = query
    low, high = begin, end
    while (high - low) // 2 > _LEAF:  # a good first guess lets the walk skip nearly all
        middle = (low + high) // 2
        is_left = _to_box(crowd, query, low, middle)[0] <= _to_box(crowd, query, middle, high)[0]
        low, high = (low, middle) if is_left else (middle, high)
    for place in range(low, high):
        if order[place] != own:
            closest = min(closest, _to_row(crowd, query, order[place]))
    found, ties, high = -1, 0, begin
    while high < end:
        low, high = _next_node(crowd, (x, y, z, closest), high, -1.0)
        size = high - low if high - low > _LEAF else 1
        for place in range(low, high, size):
            squared = _to_row(crowd, query, order[place])
            has_own = own >= 0 and place <= places[own] < place + size and order[places[own]] == own
            if squared <= closest and size > has_own:
                ties, closest = (ties if squared == closest else 0) + size - has_own, squared
                state += GOLDEN
                pick = int(fraction(mix(state)) * ties)
                if pick < size - has_own:
                    found = order[place + pick + (has_own and place + pick >= places[own])]
    return found, closest, ties


@outlined
def count_alive(crowd: Any, count: Any, alive: Any) -> None:
    """Note the animals under each node, if the bin is a tree."""
    begin, end = crowd[5], crowd[6]
    place = begin if end - begin > MOST_IN_BIN else end
    while place < end:
        low, high = begin, end
        while high - low > _LEAF:
            if low == place:
                alive[_node(low, high)] = _sum(crowd[0], count, low, high)
            low, high = _half(low, high, place)
        place = high


@jitable
def _sum(order: Any, count: Any, low: int, high: int) -> int:
    animals = 0
    for place in range(low, high):
        animals += count[order[place]]
    return animals


@outlined
def note_death(crowd: Any, row: int, alive: Any) -> None:
    low, high = crowd[5], crowd[6]
    if high - low > MOST_IN_BIN:
        while high - low > _LEAF:
            alive[_node(low, high)] -= 1
            low, high = _half(low, high, crowd[2][row])


@jitable
def _others(crowd: Any, count: Any, alive: Any, own: int, low: int, high: int) -> int:
    order, places = crowd[0], crowd[2]
    animals = alive[_node(low, high)] if high - low > _LEAF else _sum(order, count, low, high)
    has_own = own >= 0 and low <= places[own] < high and order[places[own]] == own
    return animals - count[own] if has_own else animals


@outlined
def draw_within(
    crowd: Any, query: Any, count: Any, alive: Any, own: int, state: Any
) -> tuple[int, int]:
    """The row of one of the animals in reach, at random, and how many there are."""
    order, end = crowd[0], crowd[6]
    seen, high, chosen = 0, crowd[5], (end, end)
    while high < end:
        low, high = _next_node(crowd, query, high, query[3])
        size = high - low if high - low > _LEAF else 1
        for place in range(low, high, size):
            if size > 1 or _to_row(crowd, query, order[place]) <= query[3]:
                animals = _others(crowd, count, alive, own, place, place + size)
                seen, state = seen + animals, state + GOLDEN
                if fraction(mix(state)) * seen < animals:
                    chosen = place, place + size
    if not seen:
        return -1, 0
    low, high = chosen
    pick = int(fraction(mix(state + GOLDEN)) * _others(crowd, count, alive, own, low, high))
    while high - low > 1:
        middle = (low + high) // 2
        before = _others(crowd, count, alive, own, low, middle)
        low, high, pick = (low, middle, pick) if pick < before else (middle, high, pick - before)
    return int(order[low]), seen

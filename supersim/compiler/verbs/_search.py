"""Finding others. Each is known by its row in `world.NAME`, for this call of the rule only."""

import math
from typing import Any

import numpy as np

from supersim.compiler._lowering import jitable, rarely
from supersim.compiler.verbs._bins import (
    CROWD,
    bin_at,
    crowd_of,
    first_bin,
    next_run,
    runs_near,
    squared_gap,
    within,
    within_or_crowds,
)
from supersim.compiler.verbs._kd_tree import MOST_IN_BIN, nearest_of
from supersim.compiler.verbs._random import draw, fraction, mix


@jitable
def neighbours(me: Any, species: Any, radius: float) -> Any:
    """The rows of everyone else of a species within a radius, in metres.

    Loop over them: `for row in ss.neighbours(me, world.deer, p.sight)`, and read `world.deer[row]`.
    A row means the same individual only until the rule ends. To remember one, keep its `id`.
    """
    return within(species._near, me.x, me.y, me._z, float(radius), _own_row(me, species))


@jitable
def nearest(me: Any, species: Any, radius: float = math.inf) -> int:
    """The row of the nearest other of a species within `radius` metres, or -1. A tie is random."""
    if not radius >= 0:
        raise ValueError("A search radius was negative or NaN.")
    bins, grid, bits = species._near, me._grid, draw(me)
    first, own = bins.first, _own_row(me, species)
    widest = min(float(radius), grid.x.length + grid.y.length + grid.z.length)
    usual = max(2 * grid.x.length / bins.nx, grid.y.length / (2 * bins.ny))  # holds about three
    reach = min(widest, usual / _crowding(bins, me) if rarely(bins.crowded[0] != 0) else usual)
    found, closest, as_close = -1, math.inf, 0
    while True:  # widen the search until it finds someone, so that a far sight costs little
        for item in within_or_crowds(bins, me.x, me.y, me._z, reach, own):
            if rarely(item >= CROWD):
                query = me.x, me.y, me._z, min(closest, reach * reach)
                crowd, me_there = crowd_of(bins, item - CROWD), first + own if own >= 0 else -1
                row, squared, ties = nearest_of(crowd, query, me_there, bits)
                if not ties:
                    continue
            else:
                row, ties = first + item, 1
                squared = squared_gap(bins, row, me.x, me.y, me._z)
            is_chosen = squared < closest
            if rarely(squared == closest):
                held = _highest(bits, bins.id[first + found], as_close)
                is_chosen = _highest(bits, bins.id[row], ties) > held
            found += (row - first - found) * is_chosen  # a branch would be mispredicted
            as_close, closest = as_close + (ties - as_close) * is_chosen, min(closest, squared)
        if found >= 0 or reach >= widest:
            return int(found)
        reach = min(widest, max(usual, 2 * reach))


@jitable
def _crowding(bins: Any, me: Any) -> float:
    """How many times closer than usual they stand, if I am in a crowded bin, and otherwise 1."""
    b = bin_at(bins.grid, (bins.nx, bins.ny, bins.nz), me.x, me.y, me._z) + first_bin(bins)
    size = bins.edges[b + 1] - bins.edges[b]
    return (size / 2) ** (1 / (2 + bins.grid.deep)) if size > MOST_IN_BIN else 1.0


@jitable
def _highest(bits: Any, id: int, draws: int) -> float:
    """Of so many uniforms."""
    drawn = fraction(mix(bits + np.uint64(id)))
    return drawn if draws == 1 else drawn ** (1 / draws)


@jitable
def candidate(me: Any, species: Any, radius: float, number: int) -> tuple[int, int]:
    """One of the records that `neighbours` would look through, so that they can be sampled.

    Gives the row of the one with this number, or -1 if it is no neighbour. For a negative number
    it gives -1, and how many candidates there are.
    """
    bins, seen = species._near, 0
    plan, cursor = runs_near(bins, me.x, me.y, me._z, float(radius))
    while cursor[0]:
        b, last, cursor = next_run(bins, plan, cursor)
        size = int(bins.edges[last] - bins.edges[b])
        if seen <= number < seen + size:
            row, first = bins.order[bins.edges[b] + number - seen], bins.first
            is_near = squared_gap(bins, row, me.x, me.y, me._z) <= radius * radius
            return row - first if is_near and row - first != _own_row(me, species) else -1, 0
        seen += size
    return -1, seen


@jitable
def _own_row(me: Any, species: Any) -> int:
    return me._row - species._first if species._is_mine else -1


@jitable
def count(me: Any, source: Any) -> Any:
    """The number of a species in my cell, myself included, or the amount of a field in it."""
    return source._in_cell[me]


@jitable
def find(species: Any, id: int) -> int:
    """The row of the individual with this id, or -1 if it is dead or the id is 0.

    This follows a link that is kept in a whole-numbered trait: `ss.find(world.deer, me.mate)`.
    """
    first, size = species._first, 2 * len(species)
    if size == 0 or id <= 0:
        return -1
    links, slot = species._links, (id >> 1) % size
    while links.rows[2 * first + slot] >= 0:
        row = links.rows[2 * first + slot]
        if links.id[first + row] == id:
            return int(row)
        slot = slot + 1 if slot + 1 < size else 0
    return -1

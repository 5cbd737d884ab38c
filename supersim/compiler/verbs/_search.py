"""Finding others. Each is known by its row in `world.NAME`, for this call of the rule only."""

import math
from typing import Any

import numpy as np

from supersim.compiler._iteration import iteration
from supersim.compiler._lowering import floor, jitable
from supersim.compiler.verbs._kd_tree import MOST_IN_BIN, nearest_of, next_in_reach
from supersim.compiler.verbs._random import draw, fraction, mix
from supersim.compiler.verbs._space import PERIODIC, shortest

#: More than any row: see `within_or_crowds`.
CROWD = 2**32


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
    first, own = bins.starts[bins._world], _own_row(me, species)
    widest = min(float(radius), grid.x.length + grid.y.length + grid.z.length)
    reach = min(widest, grid.x.length / bins.shape[4 * bins._world])
    found, closest, highest = -1, math.inf, -1.0
    while True:  # widen the search until it finds someone, so that a far sight costs little
        for item in within_or_crowds(bins, me.x, me.y, me._z, reach, own):
            if item < CROWD:
                row, ties = first + item, 1
                squared = squared_gap(bins, first + item, me.x, me.y, me._z)
            else:
                query = me.x, me.y, me._z, min(closest, reach * reach)
                crowd, me_there = crowd_of(bins, item - CROWD), first + own if own >= 0 else -1
                row, squared, ties = nearest_of(crowd, query, me_there, bits)
            if squared <= closest and ties:
                drawn = fraction(mix(bits + np.uint64(bins.id[row])))
                drawn = drawn if ties == 1 else drawn ** (1 / ties)  # the highest of so many
                if squared < closest or drawn > highest:
                    found, closest, highest = row - first, squared, drawn
        if found >= 0 or reach >= widest:
            return int(found)
        reach = min(widest, 2 * reach)


@jitable
def candidate(me: Any, species: Any, radius: float, number: int) -> tuple[int, int]:
    """One of the records that `neighbours` would look through, so that they can be sampled.

    Gives the row of the one with this number, or -1 if it is no neighbour. For a negative number
    it gives -1, and how many candidates there are.
    """
    if not radius >= 0:
        raise ValueError("A search radius was negative or NaN.")
    bins, grid = species._near, me._grid
    shape, first, seen = 4 * bins._world, bins.starts[bins._world], 0
    nx, ny, nz = bins.shape[shape], bins.shape[shape + 1], bins.shape[shape + 2]
    i, ni = _span(grid.x, nx, me.x, radius)
    j, nj = _span(grid.y, ny, me.y, radius)
    k, nk = _span(grid.z, nz, me._z, radius) if grid.deep else (0, 1)
    for layer in range(k, k + nk):
        for north in range(j, j + nj):
            line = (layer - nz * (layer >= nz)) * ny + north - ny * (north >= ny)
            start = bins.shape[shape + 3] + line * nx
            at, wraps_at = np.int64(bins.edges[start + i]), np.int64(bins.edges[start])
            ahead = bins.edges[start + min(i + ni, nx)] - at
            size = ahead + bins.edges[start + max(i + ni - nx, 0)] - wraps_at
            place = number - seen
            if 0 <= place < size:
                row = bins.order[at + place if place < ahead else wraps_at + place - ahead]
                is_near = squared_gap(bins, row, me.x, me.y, me._z) <= radius * radius
                return row - first if is_near and row - first != _own_row(me, species) else -1, 0
            seen += size
    return -1, seen


@jitable
def _own_row(me: Any, species: Any) -> int:
    return me._row - species._starts[me._world] if species._is_mine else -1


@jitable
def count(me: Any, source: Any) -> Any:
    """The number of a species in my cell, myself included, or the amount of a field in it."""
    return source._in_cell[me]


@jitable
def find(species: Any, id: int) -> int:
    """The row of the individual with this id, or -1 if it is dead or the id is 0.

    This follows a link that is kept in a whole-numbered trait: `ss.find(world.deer, me.mate)`.
    """
    first = species._starts[species._world]
    size = 2 * (species._starts[species._world + 1] - first)
    if size == 0 or id <= 0:
        return -1
    links, slot = species._links, (id >> 1) % size
    while links.rows[2 * first + slot] >= 0:
        row = links.rows[2 * first + slot]
        if links.id[first + row] == id:
            return int(row)
        slot = slot + 1 if slot + 1 < size else 0
    return -1


@jitable
def bin_along(axis: Any, bins: int, position: float) -> int:
    return min(int(position / axis.length * bins), bins - 1)


@jitable
def _span(axis: Any, bins: int, position: float, radius: float) -> tuple[int, int]:
    """The first of the bins that an interval touches, and how many it does, each at most once."""
    reach = min(radius, axis.length) + 1e-12 * axis.length
    first = int(floor((position - reach) / axis.length * bins))
    last = int(floor((position + reach) / axis.length * bins))
    if axis.edge == PERIODIC:
        return first % bins, min(last - first + 1, bins)
    return max(first, 0), min(last, bins - 1) - max(first, 0) + 1


@jitable
def squared_gap(bins: Any, row: int, x: float, y: float, z: float) -> float:
    grid = bins.grid
    dx, dy = shortest(grid.x, bins.x[row] - x), shortest(grid.y, bins.y[row] - y)
    dz = shortest(grid.z, bins.z[row] - z) if grid.deep else 0.0
    return dx * dx + dy * dy + dz * dz


@jitable
def _period(axis: Any) -> float:
    return axis.length if axis.edge == PERIODIC else math.inf


@jitable
def crowd_of(bins: Any, b: int) -> Any:
    """A bin, as `_kd_tree` takes it."""
    grid = bins.grid
    periods = _period(grid.x), _period(grid.y), _period(grid.z) if grid.deep else 0.0
    begin, end = np.int64(bins.edges[b]), np.int64(bins.edges[b + 1])
    return bins.order, bins.boxes, bins.places, (bins.x, bins.y, bins.z), periods, begin, end


@jitable
def _next_within(state: Any) -> Any:
    """Bins along x are contiguous, so each line of them is one run of rows, or two if it wraps.

    The places from `at` to `end` are tried next. A run that may hold a crowd goes bin by bin.
    """
    bins, query, own, opens, spans, run, b, last, at, end = state
    (x, y, z, squared), (i, ni, j, nj, k, nk), shape = query, spans, 4 * bins._world
    nx, ny, nz = bins.shape[shape], bins.shape[shape + 1], bins.shape[shape + 2]
    base = bins.shape[shape + 3]
    first, found = bins.starts[bins._world], -1
    while found < 0:
        if at < end:
            row: Any = np.int64(bins.order[at])
            at += 1
            if squared_gap(bins, row, x, y, z) <= squared and row - first != own:
                found = row - first
        elif b < last:
            begin, stop = bins.edges[b] + 0, bins.edges[b + 1] + 0  # widened to 64 bits
            if stop - begin <= MOST_IN_BIN:
                at, end, b = begin, stop, b + 1
            elif opens:
                at, end = next_in_reach(crowd_of(bins, b), query, max(at, begin))
                b += end == stop
            else:
                found, b = CROWD + b, b + 1
        elif run < 2 * nj * nk:
            line = run >> 1
            layer, north = (
                ((k + line // nj) % nz, j + line % nj) if bins.grid.deep else (0, j + line)
            )
            start = base + (layer * ny + (north - ny if north >= ny else north)) * nx
            west, east = (0, i + ni - nx) if run & 1 else (i, min(i + ni, nx))
            at, end = np.int64(bins.edges[start + west]), np.int64(bins.edges[start + east])
            run += 1 if i + ni > nx else 2
            if bins.crowded[0] and end - at > MOST_IN_BIN:
                b, last, end = start + west, start + east, at
        else:
            break
    return found, (bins, query, own, opens, spans, run, b, last, at, end)


_rows = iteration(_next_within)


@jitable
def _search(bins: Any, x: float, y: float, z: float, radius: float, own: int, opens: int) -> Any:
    if not radius >= 0:
        raise ValueError("A search radius was negative or NaN.")
    grid, shape, zero = bins.grid, 4 * bins._world, np.int64(0)
    i, ni = _span(grid.x, bins.shape[shape], x, radius)
    j, nj = _span(grid.y, bins.shape[shape + 1], y, radius)
    k, nk = _span(grid.z, bins.shape[shape + 2], z, radius) if grid.deep else (0, 1)
    query, spans = (x, y, z, radius * radius), (i, ni, j, nj, k, nk)
    return _rows((bins, query, np.int64(own), np.int64(opens), spans, zero, zero, zero, zero, zero))


@jitable
def within(bins: Any, x: float, y: float, z: float, radius: float, own: int) -> Any:
    """The rows, counted from the world's first, within a radius of a point, except `own`."""
    return _search(bins, x, y, z, radius, own, 1)


@jitable
def within_or_crowds(bins: Any, x: float, y: float, z: float, radius: float, own: int) -> Any:
    """As `within`, but in place of the rows of a crowded bin it gives `CROWD` plus that bin."""
    return _search(bins, x, y, z, radius, own, 0)

"""Walk the index by place, for those within a radius of a point.

Its bins are narrow along x, and the records of a line of bins are adjacent *places*. So a search
reads a short *run* of places for each line. It tests them in vector lanes, on a rough copy of their
positions, and looks at a true position only where rounding could matter.
"""

import math
from typing import Any

import numpy as np

from supersim.compiler._iteration import iteration
from supersim.compiler._lanes import LANES, lanes_nearer
from supersim.compiler._lowering import jitable, lowest_bit, rarely, seldom
from supersim.compiler.verbs._kd_tree import MOST_IN_BIN, next_in_reach
from supersim.compiler.verbs._space import PERIODIC, shortest

#: More than any row: see `within_or_crowds`.
CROWD = 2**31
_BITS = 31  # of a rough position
_UNITS = 2.0**_BITS
_ROUNDING = 4e-6  # several times what single precision can make of a squared distance
_ROOM = 63  # candidates that are tested before any is given, each a bit of an int64


@jitable
def _bin_along(axis: Any, bins: int, position: float) -> int:
    place, last = position * (bins / axis.length), bins - 1.0
    return int(np.int32(place if place < last else last))  # AVX2 converts to int32 only


@jitable
def bin_at(grid: Any, shape: Any, x: float, y: float, z: float) -> int:
    """Counted from the world's first. `shape` is its number of bins along x, y and z."""
    layer = _bin_along(grid.z, shape[2], z) if grid.deep else 0
    line = layer * shape[1] + _bin_along(grid.y, shape[1], y)
    return line * shape[0] + _bin_along(grid.x, shape[0], x)


@jitable
def _in_units(axis: Any, length: float) -> int:
    units = length * (_UNITS / axis.length)
    return int(np.int32(units if units < _UNITS - 1 else _UNITS - 1))


@jitable
def rough(axis: Any, position: float) -> int:
    """A position in 32 bits. A periodic axis fills them, so that differences wrap round with it."""
    return _in_units(axis, position) << int(axis.edge == PERIODIC)


@jitable
def _rough_unit(axis: Any) -> float:
    return axis.length / (2 * _UNITS if axis.edge == PERIODIC else _UNITS)


@jitable
def _span(axis: Any, bins: int, position: float, radius: float) -> tuple[int, int]:
    """The first of the bins that an interval touches, and how many it does, each at most once."""
    centre, reach = _in_units(axis, position) * bins, min(_in_units(axis, radius) + 3, 1 << _BITS)
    first, last = (centre - reach * bins) >> _BITS, (centre + reach * bins) >> _BITS
    if axis.edge == PERIODIC:
        return first + bins * (first < 0), min(last - first + 1, bins)
    return max(first, 0), min(last, bins - 1) - max(first, 0) + 1


@jitable
def first_bin(bins: Any) -> int:
    """Of the world. Each has room for a bin more than it has rows."""
    return bins.first + bins._world


@jitable
def runs_near(bins: Any, x: float, y: float, z: float, radius: float) -> Any:
    """A plan, and a cursor for `next_run`. Runs remain for as long as `cursor[0]` is not 0.

    The end of one line adjoins the start of the next. So where the search wraps round along x, each
    run simply goes on into the next line, and there is one run more.
    """
    if not radius >= 0:
        raise ValueError("A search radius was negative or NaN.")
    grid, area = bins.grid, bins.nx * bins.ny
    i, width = _span(grid.x, bins.nx, x, radius)
    j, lines = _span(grid.y, bins.ny, y, radius)
    layer, layers = _span(grid.z, bins.nz, z, radius) if bins.grid.deep else (0, 1)
    start = j * bins.nx + i
    if grid.x.edge == PERIODIC and rarely(i + width > bins.nx):
        start, lines = start - bins.nx + area * (j == 0), min(lines + 1, bins.ny)
    limit, zero = first_bin(bins) + (layer + 1) * area, np.int64(0)
    return (width, lines, start - area), (lines, limit - area + start, limit, layers, zero)


@jitable
def next_run(bins: Any, plan: Any, cursor: Any) -> Any:
    """Its first bin, the one after its last, and the cursor that follows.

    A cursor holds the lines left in this layer, the next one's first bin, the layer's end, the
    layers left, and whether the first part of a run that passes that end is done.
    """
    (width, all_lines, offset), (lines, start, limit, layers, done) = plan, cursor
    area = bins.nx * bins.ny
    begin, end = start, start + width
    if rarely(end > limit):  # the rest is at the start of the layer
        if not done:
            return begin, limit, (lines, start, limit, layers, done + 1)
        begin, end, done = limit - area, end - area, 0
    lines, start = lines - 1, start + bins.nx
    start -= area if start >= limit else 0
    if bins.grid.deep and lines == 0 and layers > 1:
        is_top = limit == first_bin(bins) + area * bins.nz
        limit = first_bin(bins) + area if is_top else limit + area
        lines, start, layers = all_lines, limit + offset, layers - 1
    return begin, end, (lines, start, limit, layers, done)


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
def _roughly_within(bins: Any, place: int, query: Any, names: Any) -> tuple[int, bool]:
    """From a place on, the lanes that are surely within the radius, and whether others may be."""
    grid, (x, y, z, radius) = bins.grid, query
    unit, size = _rough_unit(grid.x), grid.x.length + grid.y.length + grid.deep * grid.z.length
    reach, error = min(radius, 2 * size) * (1 / unit), size * (2 / _UNITS) / unit
    inner = max(reach - error, 0.0) ** 2 * (1 - _ROUNDING)
    band = (reach + error) ** 2 * (1 + _ROUNDING) - inner
    east = bins.rough_x, rough(grid.x, x), 1.0
    north = bins.rough_y, rough(grid.y, y), (_rough_unit(grid.y) / unit) ** 2
    if bins.grid.deep:
        up = bins.rough_z, rough(grid.z, z), (_rough_unit(grid.z) / unit) ** 2
        return lanes_nearer((east, north, up), place, (inner, band), names)
    return lanes_nearer((east, north), place, (inner, band), names)


@jitable
def _part_of_run(bins: Any, query: Any, opens: int, b: int, last: int, at: Any) -> Any:
    """In a run that may hold crowds, from a bin and a place on: the next places to test, the bin
    to go on from, and a crowded bin that was passed over, or else -1."""
    stop = b
    while stop < last and bins.edges[stop + 1] - bins.edges[stop] <= MOST_IN_BIN:
        stop += 1
    if stop > b:
        return at, np.int64(bins.edges[stop]), stop, -1
    end = np.int64(bins.edges[b + 1])
    if not opens:
        return end, end, b + 1, b
    x, y, z, radius = query
    low, high = next_in_reach(crowd_of(bins, b), (x, y, z, radius * radius), at)
    return low, high, b + (high == end), -1


@jitable
def _next_within(state: Any) -> Any:
    """The bits of `found` mark the `rows` that are still to be given.

    The places from `at` to `end` are tested next. A run that may hold crowds is taken in parts, and
    the cursor stays on it meanwhile, with `resume` one more than the bin to go on from.
    """
    rows, (search, found, cursor, resume, at, end) = state
    bins, query, own, opens, plan = search
    while seldom(found == 0) and (cursor[0] or at < end):
        lane = 0
        while True:
            if at == end:
                b, last, following = next_run(bins, plan, cursor)
                begin, end = np.int64(bins.edges[b]), np.int64(bins.edges[last])
                if rarely(end - begin > MOST_IN_BIN and bins.crowded[0] != 0):
                    b, at = (resume - 1, at) if resume else (b, begin)
                    begin, end, b, crowd = _part_of_run(bins, query, opens, b, last, at)
                    if crowd >= 0:
                        rows[lane], found, lane = CROWD + crowd, found | 1 << lane, lane + 1
                    resume, following = (b + 1, cursor) if b < last else (0, following)
                at, cursor = begin, following
            size = int(min(end - at, LANES))
            names = bins.order, rows, lane, bins.first, own
            near, is_doubtful = _roughly_within(bins, at, query, names)
            if rarely(is_doubtful):
                near = _truly_within(bins, at, size, query, own)
            found |= (near & ((1 << size) - 1)) << lane
            lane, at = lane + size, at + size
            if not (cursor[0] or at < end) or lane + LANES >= _ROOM:
                break
    row = int(rows[lowest_bit(found)]) if found else -1
    return row, (rows, (search, found & (found - 1), cursor, resume, at, end))


@jitable
def _truly_within(bins: Any, first: int, size: int, query: Any, own: int) -> int:
    (x, y, z, radius), lanes = query, 0
    while size:
        size -= 1
        row = bins.order[first + size]
        is_near = squared_gap(bins, row, x, y, z) <= radius * radius and row - bins.first != own
        lanes = 2 * lanes + int(is_near)
    return lanes


_rows = iteration(_next_within, room=_ROOM)


@jitable
def _search(bins: Any, x: float, y: float, z: float, radius: float, own: int, opens: int) -> Any:
    plan, cursor = runs_near(bins, x, y, z, radius)
    search, zero = (bins, (x, y, z, radius), np.int64(own), np.int64(opens), plan), np.int64(0)
    return _rows((search, zero, cursor, zero, zero, zero))


@jitable
def within(bins: Any, x: float, y: float, z: float, radius: float, own: int) -> Any:
    """The rows, counted from the world's first, within a radius of a point, except `own`."""
    return _search(bins, x, y, z, radius, own, 1)


@jitable
def within_or_crowds(bins: Any, x: float, y: float, z: float, radius: float, own: int) -> Any:
    """As `within`, but in place of the rows of a crowded bin it gives `CROWD` plus that bin."""
    return _search(bins, x, y, z, radius, own, 0)

"""The kernels behind the senses. Each fills its own columns of `seen`, one row for each animal.

Directions are the animal's own: ahead is along its heading, and angles run to its left. On a
3-D grid both are level, however steeply it is headed, and up is always up.
"""

import math
from typing import Any

from supersim.compiler import at, floor, jitable
from supersim.compiler.verbs import (
    CROWD,
    along,
    cell_at,
    cell_number,
    crowd_of,
    is_inside,
    next_nearer,
    rows_of,
    shifted,
    shortest,
    within,
    within_or_crowds,
    worlds_of,
)
from supersim.learned.brains._choosing import slot_of


@jitable
def _out(k: Any, row: int) -> int:
    """Where this sense's numbers begin."""
    return slot_of(k, row) * k.width + k.column


@jitable
def _cleared(k: Any, row: int) -> bool:
    """Set this sense to zero, and say whether the animal goes without it."""
    out = _out(k, row)
    for n in range(k.size):
        k.seen[out + n] = 0
    return k.may_be_blind and k.blind[row] != 0


@jitable
def _z(k: Any, row: int) -> float:
    return k.z[row] if k.grid.deep else 0.0


@jitable
def _facing(k: Any, row: int) -> tuple[float, float]:
    """East and north, of the level unit vector that is ahead."""
    east, north = k.east[row], k.north[row]
    if k.grid.deep:
        level = math.sqrt(east * east + north * north)
        return east / level, north / level
    return east, north


@jitable
def _layer(k: Any, row: int, rise: float) -> int:
    """The layer of cells so far above the animal, or -1 if there is none."""
    axis = k.grid.z
    if rise == 0:
        return along(axis, k.z[row])
    return shifted(axis, int(floor((k.z[row] + rise) / axis.side)))


@jitable
def _turned(k: Any, row: int, n: int) -> tuple[float, float]:
    """East and north, of the n-th of the sense's own (ahead, left) pairs."""
    ahead, left = k.pattern[2 * n], k.pattern[2 * n + 1]
    east, north = _facing(k, row)
    return ahead * east - left * north, ahead * north + left * east


@jitable
def _is_central(grid: Any, x: float, y: float, reach: float) -> bool:
    """Whether no edge is within reach. Then the loops need no branch, and their loads overlap."""
    return min(min(x, grid.x.length - x), min(y, grid.y.length - y)) > reach * 1.000001


@jitable
def _amount(k: Any, place: int) -> float:
    if k.is_field:
        return k.values[place] - k.zero
    return k.values[k.edges[place + 1]] - k.values[k.edges[place]]


def around(k: Any, first: int, last: int) -> int:
    grid = k.grid
    across, up = 1 / grid.x.side, 1 / grid.y.side
    for w in worlds_of(k, first, last):
        for row in rows_of(k, w, first, last):
            if _cleared(k, row):
                continue
            x, y = k.x[row], k.y[row]
            east, north = _facing(k, row)
            out, is_central = _out(k, row), _is_central(grid, x, y, k.reach)
            for n in range(k.size):
                ahead, left = k.pattern[2 * n], k.pattern[2 * n + 1]
                i = (x + (ahead * east - left * north)) * across
                j = (y + (ahead * north + left * east)) * up
                layer = _layer(k, row, k.rises[n]) if grid.deep else 0
                if layer < 0:
                    continue
                cell = cell_number(grid, int(i), int(j), layer)
                if not is_central:
                    column, line = shifted(grid.x, int(floor(i))), shifted(grid.y, int(floor(j)))
                    if min(column, line) < 0:
                        continue
                    cell = cell_number(grid, column, line, layer)
                if k.skips_masked and not is_inside(grid, cell):
                    continue
                k.seen[out + n] = _amount(k, w * grid.cells + cell)
    return 0


def here(k: Any, first: int, last: int) -> int:
    """A trait, or a field or a head count in the animal's own cell."""
    for w in worlds_of(k, first, last):
        for row in rows_of(k, w, first, last):
            if _cleared(k, row):
                continue
            cell = cell_at(k.grid, k.x[row], k.y[row], _z(k, row)) if k.cells > 1 else 0
            k.seen[_out(k, row)] = _amount(k, row if k.is_own else w * k.cells + cell)
    return 0


def place(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        if not _cleared(k, row):
            out = _out(k, row)
            k.seen[out], k.seen[out + 1] = k.x[row], k.y[row]
            k.seen[out + 2], k.seen[out + 3] = _facing(k, row)
            if k.size > 4:
                k.seen[out + 4] = k.z[row]
    return 0


@jitable
def _way_to(k: Any, row: int, other: int) -> tuple[float, float, float]:
    return (
        shortest(k.grid.x, k.bins.x[other] - k.x[row]),
        shortest(k.grid.y, k.bins.y[other] - k.y[row]),
        shortest(k.grid.z, k.bins.z[other] - k.z[row]) if k.grid.deep else 0.0,
    )


@jitable
def _others(k: Any, w: int, row: int, radius: float) -> Any:
    own = row - k.starts[w] if k.is_own else -1
    return within(at(k.bins, w, 0), k.x[row], k.y[row], _z(k, row), radius, own)


@jitable
def _rank(k: Any, row: int, other: int) -> None:
    """One step of an insertion sort."""
    dx, dy, dz = _way_to(k, row, other)
    out, gap = _out(k, row), math.sqrt(dx * dx + dy * dy + dz * dz)
    nearness, slot = 1 - gap / k.reach, out + k.size
    while slot > out and nearness > k.seen[slot - k.parts]:
        slot -= k.parts
        if slot + k.parts < out + k.size:
            for n in range(k.parts):
                k.seen[slot + k.parts + n] = k.seen[slot + n]
    if slot < out + k.size:
        gap = max(gap, 1e-300)
        east, north = _facing(k, row)
        k.seen[slot] = nearness
        k.seen[slot + 1] = (dx * east + dy * north) / gap
        k.seen[slot + 2] = (dy * east - dx * north) / gap
        if k.parts > 3:
            k.seen[slot + 3] = dz / gap


@jitable
def _rank_crowd(k: Any, row: int, crowd: Any, own: int) -> None:
    """Look no farther than the last of those ranked so far, which is kept in 32 bits."""
    place, end, lowest = crowd[5], crowd[6], _out(k, row) + k.size - k.parts
    while place < end:
        query = k.x[row], k.y[row], _z(k, row), ((1 + 1e-6 - k.seen[lowest]) * k.reach) ** 2
        low, high, place = next_nearer(crowd, query, place, k.size // k.parts + 1)
        for n in range(low, high):
            if k.bins.order[n] != own:
                _rank(k, row, k.bins.order[n])


def nearest(k: Any, first: int, last: int) -> int:
    """For each of the nearest few: its nearness, and the unit vector toward it."""
    bins = k.bins
    for w in worlds_of(k, first, last):
        for row in rows_of(k, w, first, last):
            if _cleared(k, row):
                continue
            x, y, z, own = k.x[row], k.y[row], _z(k, row), row if k.is_own else -1
            for item in within_or_crowds(at(bins, w, 0), x, y, z, k.reach, own - bins.starts[w]):
                if item < CROWD:
                    _rank(k, row, bins.starts[w] + item)
                else:
                    _rank_crowd(k, row, crowd_of(bins, item - CROWD), own)
    return 0


@jitable
def _to_face(axis: Any, index: int, position: float, way: float) -> float:
    return ((index + (way > 0)) * axis.side - position) / way if way != 0 else math.inf


def rays_to_ground(k: Any, first: int, last: int) -> int:
    """Follow each ray from face to face (Amanatides and Woo 1987), so that it misses no cell."""
    grid = k.grid
    for w in worlds_of(k, first, last):
        for row in rows_of(k, w, first, last):
            if _cleared(k, row):
                continue
            x, y, z = k.x[row], k.y[row], _z(k, row)
            eye = k.eye + (
                k.heights[w * grid.cells + cell_at(grid, x, y, 0.0)] if k.has_heights else 0.0
            )
            for n in range(k.rays):
                dx, dy = _turned(k, row, n)
                i, j, m = along(grid.x, x), along(grid.y, y), along(grid.z, z)
                while True:
                    tx, ty = _to_face(grid.x, i, x, dx), _to_face(grid.y, j, y, dy)
                    tz = _to_face(grid.z, m, z, k.rise) if grid.deep else math.inf
                    gap = min(tx, ty, tz)
                    if gap >= k.reach:
                        break
                    if tx == gap:
                        i += 1 if dx > 0 else -1
                    elif ty == gap:
                        j += 1 if dy > 0 else -1
                    else:
                        m += 1 if k.rise > 0 else -1
                    column, line = shifted(grid.x, i), shifted(grid.y, j)
                    layer = shifted(grid.z, m) if grid.deep else 0
                    cell = cell_number(grid, column, line, layer)
                    if (
                        min(column, line, layer) < 0
                        or not is_inside(grid, cell)
                        or (k.has_heights and k.heights[w * grid.cells + cell] > eye)
                    ):
                        k.seen[_out(k, row) + n] = 1 - gap / k.reach
                        break
    return 0


def rays_to_animals(k: Any, first: int, last: int) -> int:
    """A ray that meets one of this species sooner ends there. Each species has a line of flags."""
    for w in worlds_of(k, first, last):
        for row in rows_of(k, w, first, last):
            if k.may_be_blind and k.blind[row] != 0:
                continue
            out = _out(k, row)
            for other in _others(k, w, row, k.reach + k.girth):
                ox, oy, oz = _way_to(k, row, k.bins.starts[w] + other)
                for n in range(k.rays):
                    dx, dy = _turned(k, row, n)
                    ahead, room = ox * dx + oy * dy, k.girth**2 - (ox * dy - oy * dx) ** 2
                    if k.grid.deep:  # the rest of the dot and cross products
                        ahead += oz * k.rise
                        room -= (oy * k.rise - oz * dy) ** 2 + (oz * dx - ox * k.rise) ** 2
                    if ahead < 0 or room < 0:
                        continue
                    nearness = 1 - max(ahead - math.sqrt(room), 0.0) / k.reach
                    if nearness > k.seen[out + n]:
                        k.seen[out + n] = nearness
                        for line in range(1, k.line + 1):
                            k.seen[out + line * k.rays + n] = line == k.line
    return 0

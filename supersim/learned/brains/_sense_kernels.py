"""The kernels behind the senses. Each fills its own columns of `seen`, one row for each animal.

Directions are the animal's own: ahead is along its heading, and angles run to its left.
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
def _turned(k: Any, row: int, n: int) -> tuple[float, float]:
    """East and north, of the n-th of the sense's own (ahead, left) pairs."""
    ahead, left = k.pattern[2 * n], k.pattern[2 * n + 1]
    return ahead * k.east[row] - left * k.north[row], ahead * k.north[row] + left * k.east[row]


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
            x, y, east, north = k.x[row], k.y[row], k.east[row], k.north[row]
            out, is_central = _out(k, row), _is_central(grid, x, y, k.reach)
            for n in range(k.size):
                ahead, left = k.pattern[2 * n], k.pattern[2 * n + 1]
                i = (x + (ahead * east - left * north)) * across
                j = (y + (ahead * north + left * east)) * up
                cell = cell_number(grid, int(i), int(j), 0)
                if not is_central:
                    column, line = shifted(grid.x, int(floor(i))), shifted(grid.y, int(floor(j)))
                    if min(column, line) < 0:
                        continue
                    cell = cell_number(grid, column, line, 0)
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
            place = w * k.cells + (cell_at(k.grid, k.x[row], k.y[row], 0.0) if k.cells > 1 else 0)
            k.seen[_out(k, row)] = _amount(k, row if k.is_own else place)
    return 0


def place(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        if not _cleared(k, row):
            out = _out(k, row)
            k.seen[out], k.seen[out + 1] = k.x[row], k.y[row]
            k.seen[out + 2], k.seen[out + 3] = k.east[row], k.north[row]
    return 0


@jitable
def _way_to(k: Any, row: int, other: int) -> tuple[float, float]:
    return (
        shortest(k.grid.x, k.bins.x[other] - k.x[row]),
        shortest(k.grid.y, k.bins.y[other] - k.y[row]),
    )


@jitable
def _others(k: Any, w: int, row: int, radius: float) -> Any:
    own = row - k.starts[w] if k.is_own else -1
    return within(at(k.bins, w, 0), k.x[row], k.y[row], 0.0, radius, own)


@jitable
def _rank(k: Any, row: int, dx: float, dy: float) -> None:
    """One step of an insertion sort."""
    out, gap = _out(k, row), math.sqrt(dx * dx + dy * dy)
    nearness, slot = 1 - gap / k.reach, out + k.size
    while slot > out and nearness > k.seen[slot - 3]:
        slot -= 3
        if slot + 3 < out + k.size:
            for n in range(3):
                k.seen[slot + 3 + n] = k.seen[slot + n]
    if slot < out + k.size:
        gap = max(gap, 1e-300)
        k.seen[slot] = nearness
        k.seen[slot + 1] = (dx * k.east[row] + dy * k.north[row]) / gap
        k.seen[slot + 2] = (dy * k.east[row] - dx * k.north[row]) / gap


@jitable
def _rank_crowd(k: Any, row: int, crowd: Any, own: int) -> None:
    """Look no farther than the last of those ranked so far, which is kept in 32 bits."""
    place, end, lowest = crowd[5], crowd[6], _out(k, row) + k.size - 3
    while place < end:
        query = k.x[row], k.y[row], 0.0, ((1 + 1e-6 - k.seen[lowest]) * k.reach) ** 2
        low, high, place = next_nearer(crowd, query, place, k.size // 3 + 1)
        for n in range(low, high):
            if k.bins.order[n] != own:
                dx, dy = _way_to(k, row, k.bins.order[n])
                _rank(k, row, dx, dy)


def nearest(k: Any, first: int, last: int) -> int:
    """For each of the nearest few: its nearness, and the cosine and sine of its bearing."""
    bins = k.bins
    for w in worlds_of(k, first, last):
        for row in rows_of(k, w, first, last):
            if _cleared(k, row):
                continue
            x, y, own = k.x[row], k.y[row], row if k.is_own else -1
            for item in within_or_crowds(at(bins, w, 0), x, y, 0.0, k.reach, own - bins.starts[w]):
                if item < CROWD:
                    dx, dy = _way_to(k, row, bins.starts[w] + item)
                    _rank(k, row, dx, dy)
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
            x, y = k.x[row], k.y[row]
            eye = k.eye + (
                k.heights[w * grid.cells + cell_at(grid, x, y, 0.0)] if k.has_heights else 0.0
            )
            for n in range(k.rays):
                dx, dy = _turned(k, row, n)
                i, j = along(grid.x, x), along(grid.y, y)
                while True:
                    tx, ty = _to_face(grid.x, i, x, dx), _to_face(grid.y, j, y, dy)
                    gap = min(tx, ty)
                    if gap >= k.reach:
                        break
                    if tx <= ty:
                        i += 1 if dx > 0 else -1
                    else:
                        j += 1 if dy > 0 else -1
                    column, line = shifted(grid.x, i), shifted(grid.y, j)
                    cell = cell_number(grid, column, line, 0)
                    if (
                        min(column, line) < 0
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
                ox, oy = _way_to(k, row, k.bins.starts[w] + other)
                for n in range(k.rays):
                    dx, dy = _turned(k, row, n)
                    ahead, room = ox * dx + oy * dy, k.girth**2 - (ox * dy - oy * dx) ** 2
                    if ahead < 0 or room < 0:
                        continue
                    nearness = 1 - max(ahead - math.sqrt(room), 0.0) / k.reach
                    if nearness > k.seen[out + n]:
                        k.seen[out + n] = nearness
                        for line in range(1, k.line + 1):
                            k.seen[out + line * k.rays + n] = line == k.line
    return 0

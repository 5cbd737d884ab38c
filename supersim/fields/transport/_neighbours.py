"""The habitable cells of a grid and their neighbours, for finite volumes."""

from functools import lru_cache
from typing import Any

import numpy as np

from supersim import Grid
from supersim.compiler import Constant, View, jitable

_SHORTEST_RUN = 8  # cells, on average, for vector instructions to repay their setting up


@lru_cache(maxsize=8)
def habitable_cells(grid: Grid, wants_runs: bool) -> View:
    """The n habitable cells. Number i is cell `place[i]` of the grid.

    Across its side s lies number `beside[i * sides + s]`, which is i at a wall, and n beyond an
    absorbing edge. Even sides face backward along `axis[s]`, where x is 0, and odd ones forward.

    With `has_runs`, they are cut into *runs*, along which all of those rise by one from cell to
    cell. Beyond a wall a run may see any cell, so nothing must cross there.
    """
    inside = grid._inside
    edges = grid.boundary[::-1]
    axes = [a for a, n in enumerate(grid.shape[::-1]) if n > 1 or edges[a] == "absorbing"] or [0]
    axis_of, place = np.repeat(axes, 2).astype(np.int64), np.flatnonzero(inside).astype(np.int32)
    n, number = len(place), np.full(grid.shape, -1, np.int32)
    number[inside] = np.arange(n, dtype=np.int32)
    beside = np.empty((n, len(axis_of)), np.int32)
    for side, axis in enumerate(axis_of):
        is_forward = side % 2
        other = np.roll(number, -1 if is_forward else 1, -1 - axis)
        if edges[axis] != "periodic":
            np.moveaxis(other, -1 - axis, 0)[-is_forward] = n if edges[axis] == "absorbing" else -1
        np.copyto(other, number, where=other < 0)
        beside[:, side] = other[inside]
    members = {"n": n, "sides": Constant(len(axis_of)), "place": place, "beside": beside.ravel()}
    members |= {"axis": axis_of, "per_metre": 1 / np.array(grid.cell[::-1])[axis_of]}
    return View("cells", members | _runs(place, beside, wants_runs))


def _runs(place: np.ndarray, beside: np.ndarray, is_wanted: bool) -> dict[str, Any]:
    n, sides = beside.shape
    number, is_first = np.arange(n, dtype=np.int32), np.diff(place, prepend=np.int32(-2)) != 1

    def gaps(side: int) -> np.ndarray:
        """At a wall, that of the last cell that has none, if it leads to a cell."""
        found = beside[:, side] - number
        found = found[np.maximum.accumulate(number * (found != 0))]
        return found * (number + found <= n)

    for side in range(sides if is_wanted else 0):
        is_first[1:] |= np.diff(gaps(side)) != 0
    has_runs = is_wanted and n >= _SHORTEST_RUN * int(is_first.sum())
    starts = np.flatnonzero(is_first) if has_runs else np.zeros(1, np.int64)
    shifts = np.zeros((len(starts), 7), np.int64)
    shifts[:, 6] = place[starts] - starts
    for side in range(sides if has_runs else 0):
        shifts[:, side] = gaps(side)[starts]
    runs = {"runs": len(starts), "starts": np.append(starts, n), "shifts": shifts}
    return runs | {"has_runs": Constant(has_runs)}


@jitable
def run_of(cells: Any, i: int) -> int:
    low, high = 0, cells.runs
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if cells.starts[middle] <= i else (low, middle)
    return low


@jitable
def shifts_of(cells: Any, run: int) -> tuple[int, ...]:
    """For `neighbour` and `place_of`. As a tuple, no store can change them within a loop."""
    s, at = cells.shifts, 7 * run
    return s[at], s[at + 1], s[at + 2], s[at + 3], s[at + 4], s[at + 5], s[at + 6]


@jitable
def neighbour(cells: Any, shifts: Any, i: int, side: int) -> int:
    return i + shifts[side] if cells.has_runs else cells.beside[i * cells.sides + side]


@jitable
def place_of(cells: Any, shifts: Any, i: int) -> int:
    return i + shifts[6] if cells.has_runs else cells.place[i]

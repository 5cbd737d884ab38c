"""Cells, distances and edges, as kernels see them. Positions are metres from the grid's corner."""

import math
from typing import Any

import numpy as np

from supersim.compiler._lowering import either, jitable, outlined, rarely
from supersim.compiler._proxy import unchanging
from supersim.compiler._views import Constant, View
from supersim.core.space import BOUNDARIES, Grid

PERIODIC, ABSORBING = map(BOUNDARIES.index, ("periodic", "absorbing"))
#: The width of a halo, in cells: see `_halo`.
HALO_Y, HALO_Z = 3, 1
#: A place in a map with a halo, and the one across the edge of x; whether to take the second;
#: whether either is on the map; and whether it is beyond the halo's width along the first axis.
Place = tuple[int, int, bool, bool, bool]


def grid_view(grid: Grid) -> View:
    """A 2-D grid is one layer deep, so that kernels are written once for both."""
    flat = 3 - len(grid.shape)
    axes = zip(
        "zyx",
        (1,) * flat + grid.shape,
        (1.0,) * flat + grid.cell,
        ("reflecting",) * flat + grid.boundary,
        strict=True,
    )
    members: dict[str, Any] = {
        name: View(
            "axis",
            {"n": n, "side": side, "length": n * side, "edge": Constant(BOUNDARIES.index(edge))},
        )
        for name, n, side, edge in axes
    }
    inside = np.ones(1, np.uint8) if grid.mask is None else grid.mask.ravel().view(np.uint8)
    flags = {"deep": Constant(not flat), "masked": Constant(grid.mask is not None)}
    flags["has_halo"] = Constant(False)
    return View("grid", members | flags | {"cells": grid.size, "inside": inside})


@jitable
def along(axis: Any, position: float) -> int:
    cells, last = position / axis.side, axis.n - 1.0
    return int(np.int32(cells if cells < last else last))  # AVX2 converts to int32 only


@jitable
def cell_number(grid: Any, i: int, j: int, k: int) -> int:
    return (k * grid.y.n + j) * grid.x.n + i


@jitable
def cell_at(grid: Any, x: float, y: float, z: float) -> int:
    layer = along(grid.z, z) if grid.deep else 0
    cell = cell_number(grid, along(grid.x, x), along(grid.y, y), layer)
    return int(np.int32(cell))  # which lets the products be of 32 bits too


@jitable
def is_inside(grid: Any, cell: int) -> bool:
    return unchanging(grid.inside, cell) != 0 if grid.masked else True


@jitable
def shortest(axis: Any, gap: float) -> float:
    if axis.edge == PERIODIC:
        return gap - (math.copysign(axis.length, gap) if abs(gap) > axis.length / 2 else 0.0)
    return gap


@jitable
def offset(me: Any, other: Any) -> tuple[float, float, float]:
    """The shortest way from me to another, such as `world.deer[row]`, as (dx, dy, dz) in metres.

    It crosses periodic edges, and takes no account of barriers. In 2-D, dz is 0.
    """
    grid = me._grid
    return (
        shortest(grid.x, other.x - me.x),
        shortest(grid.y, other.y - me.y),
        shortest(grid.z, other._z - me._z),
    )


@jitable
def distance(me: Any, other: Any) -> float:
    """The length of `offset(me, other)`, in metres."""
    dx, dy, dz = offset(me, other)
    return math.sqrt(dx * dx + dy * dy + dz * dz)


@jitable
def shifted(axis: Any, index: int) -> int:
    """A cell's index along an axis once wrapped, or -1 if it lies beyond the edge."""
    if axis.edge != PERIODIC:
        return index if 0 <= index < axis.n else -1
    index += axis.n if index < 0 else -axis.n if index >= axis.n else 0
    return _remainder(index, axis.n) if rarely((index < 0) | (index >= axis.n)) else index


@outlined
def _remainder(index: int, n: int) -> int:
    """Apart, since vectors cannot divide whole numbers."""
    return index % n


@jitable
def place_in_halo(grid: Any, cell: int, layer: int) -> int:
    lines = layer * 2 * HALO_Y + HALO_Z * (grid.y.n + 2 * HALO_Y) if grid.deep else 0
    return cell + (lines + HALO_Y) * grid.x.n


@jitable
def place_beside(me: Any, east: int, north: int, up: int = 0) -> Place:
    """Where a cell's neighbour is in a map with a halo. Nothing here branches if it is near."""
    grid, i, j, k = me._grid, int(east), int(north), int(up)
    is_past = ((i > 0) & (me._i >= grid.x.n - i)) | ((i < 0) & (me._i < -i))
    if not -grid.reach <= i <= grid.reach:
        column = shifted(grid.x, me._i + i)
        i, is_past = column - me._i, column < 0
    is_far_y, is_far_z = not -HALO_Y <= j <= HALO_Y, not -HALO_Z <= k <= HALO_Z
    lines = shifted(grid.y, me._j + j) - me._j if is_far_y else j
    if grid.deep:
        layers = shifted(grid.z, me._k + k) - me._k if is_far_z else k
        lines, is_far, exists = lines + layers * (grid.y.n + 2 * HALO_Y), is_far_z, True
    else:
        is_far, exists = is_far_y, k == 0
    place, wraps = (
        place_in_halo(grid, me._cell, me._k) + lines * grid.x.n + i,
        grid.x.edge == PERIODIC,
    )
    other = place - grid.x.n if i > 0 else place + grid.x.n
    return place, other, is_past & wraps, exists & (wraps | (not is_past)), is_far


@jitable
def item_at(padded: Any, origin: int, where: Place, missing: Any) -> Any:
    place, other, is_wrapped, exists, _ = where
    item = either(
        is_wrapped, unchanging(padded, origin + other), unchanging(padded, origin + place)
    )
    return either(exists, item, missing)


@jitable
def beside(me: Any, east: int, north: int, up: int = 0) -> int:
    """The cell that many cells from mine, or -1 if it is masked or off the map.

    Use it as `world.grass[ss.beside(me, 1, 0)]`. A field's value at -1 is NaN.
    """
    grid = me._grid
    if grid.has_halo:
        place = place_beside(me, east, north, up)
        return int(np.int64(item_at(grid.numbers, 0, place, np.int32(-1))))
    i = shifted(grid.x, along(grid.x, me.x) + int(east))
    j = shifted(grid.y, along(grid.y, me.y) + int(north))
    k = shifted(grid.z, along(grid.z, me._z) + int(up))
    exists = i | j | k >= 0
    cell = cell_number(grid, i, j, k) if exists else 0
    return cell if exists & is_inside(grid, cell) else -1

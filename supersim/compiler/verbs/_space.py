"""Cells, distances and edges, as kernels see them. Positions are metres from the grid's corner."""

import math
from typing import Any

import numpy as np

from supersim.compiler._lowering import jitable
from supersim.compiler._views import Constant, View
from supersim.core.space import BOUNDARIES, Grid

PERIODIC, ABSORBING = map(BOUNDARIES.index, ("periodic", "absorbing"))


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
    return grid.inside[cell] != 0 if grid.masked else True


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
    if 0 <= index < axis.n:
        return index
    return index % axis.n if axis.edge == PERIODIC else -1


@jitable
def beside(me: Any, east: int, north: int, up: int = 0) -> int:
    """The cell that many cells from mine, or -1 if it is masked or off the map.

    Use it as `world.grass[ss.beside(me, 1, 0)]`. A field's value at -1 is NaN.
    """
    grid = me._grid
    i = shifted(grid.x, along(grid.x, me.x) + int(east))
    j = shifted(grid.y, along(grid.y, me.y) + int(north))
    k = shifted(grid.z, along(grid.z, me._z) + int(up))
    if min(i, j, k) < 0:
        return -1
    cell = cell_number(grid, i, j, k)
    return cell if is_inside(grid, cell) else -1

"""What a map shows of a world at one moment."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from supersim import Field, Grid, Model
from supersim.core.model import IS_NEW
from supersim.core.units import parse_unit
from supersim.drawing import species_in
from supersim.engine.state import Batch, measure

MOST_DOTS = 6000
_MOST_PIXELS = 400  # along a side. A larger grid shows every second cell, or third, and so on.


@dataclass
class DisplaySettings:
    """What the visitor has chosen to see."""

    background: str
    species: list[str]
    series: list[str]
    depth: int = 0
    followed: tuple[str, int] | None = None


@dataclass
class MapLayers:
    image: np.ndarray
    #: For each species, x and y of each record, from the grid's corner.
    dots: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    #: For each species that is too many for dots, its density from 0 to 1.
    densities: dict[str, np.ndarray] = field(default_factory=dict)
    #: The position and traits of the animal that is followed, while it lives.
    followed: dict[str, Any] | None = None


def backgrounds(model: Model) -> list[str]:
    """Fields in cells, and then the densities of species."""
    fields = [f for f in model.state.values() if isinstance(f, Field) and f.per == "cell"]
    names = [f.name for f in sorted(fields, key=lambda f: bool(f.size))]
    return names + [f"{name}.density" for name in species_in(model)]


def scene(batch: Batch, display: DisplaySettings) -> MapLayers:
    grid, recordable = batch.grid, batch.model._recordable

    def layer(name: str) -> np.ndarray:
        values = measure(batch, recordable[name])[0]
        values = np.linalg.norm(values, axis=1) if values.ndim > 1 else values
        return _slice(values, grid, display.depth)

    blank = np.zeros(grid.size) if grid.mask is None else np.where(grid.mask, 0, np.nan)
    found = MapLayers(
        layer(display.background) if display.background else _slice(blank, grid, display.depth)
    )
    for name in display.species:
        table, rows = batch.tables[name], _rows(batch, name, display.depth)
        if len(rows) <= MOST_DOTS:
            found.dots[name] = table["x"][rows], table["y"][rows]
        else:
            shape = tuple(min(n, 120) for n in grid.shape[-2:])
            places = [
                (table[a][rows] / length(grid, a) * n).astype(int).clip(0, n - 1)
                for a, n in zip("yx", shape, strict=True)
            ]
            cells = np.ravel_multi_index(places, shape)
            counts = np.bincount(cells, table["count"][rows], math.prod(shape))
            found.densities[name] = (counts / (counts.max() or 1)).reshape(shape)
    if display.followed:
        found.followed = _about(batch, *display.followed)
    return found


def nearest(batch: Batch, display: DisplaySettings, x: float, y: float) -> tuple[str, int] | None:
    """The animal that a click means, if one is within a twentieth of the map."""
    grid, best, found = batch.grid, 0.05, None
    for name in display.species:
        table, rows = batch.tables[name], _rows(batch, name, display.depth)
        axes = zip("xy", (x, y), grid.origin, strict=False)
        gaps = np.hypot(*((table[a][rows] + start - at) / length(grid, a) for a, at, start in axes))
        if gaps.size and gaps.min() < best:
            best, found = gaps.min(), (name, int(table["id"][rows[gaps.argmin()]]))
    return found


def length(grid: Grid, axis: str) -> float:
    k = grid.dims.index(axis)
    return grid.shape[k] * grid.cell[k]


def _rows(batch: Batch, name: str, depth: int) -> np.ndarray:
    table, grid = batch.tables[name], batch.grid
    if "z" not in grid.dims:
        return np.arange(table.size)
    return np.flatnonzero(np.minimum(table["z"] // grid.cell[0], grid.shape[0] - 1) == depth)


def _slice(values: np.ndarray, grid: Grid, depth: int) -> np.ndarray:
    plane = values.reshape(-1, *grid.shape[-2:])[depth]
    dy, dx = (-(-n // _MOST_PIXELS) for n in plane.shape)
    return plane[::dy, ::dx]


def _about(batch: Batch, species: str, wanted: int) -> dict[str, Any] | None:
    table = batch.tables[species]
    for row in np.flatnonzero(table["id"] == wanted):
        origin = zip(table.axes, batch.grid.origin, strict=True)
        found = {axis: table[axis][row] + start for axis, start in origin}
        if table.species.per_record > 1:
            found["count"] = table["count"][row]
        for name, trait in table.species.traits.items():
            value = table[name][row].copy()
            found[name] = parse_unit(trait.unit).from_si(value) if trait.kind is float else value
        return {name: value for name, value in found.items() if name != IS_NEW}
    return None

"""Fields and species as stacks of maps, of shape (worlds, y, x, channels), and back."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from supersim import Field, Grid, ModelError, Species
from supersim.core import suggest
from supersim.core.model import bounds
from supersim.core.units import DAY, Unit, data_unit
from supersim.engine.stages import keyed_uniforms
from supersim.engine.state import Batch, apply_births_and_deaths, cells_under, release


@dataclass(frozen=True)
class Layer:
    """A field in its unit, heads in each cell, or the time of year as a point on a circle.

    It has a channel for each depth and component. What has one value in a world is an even map.
    """

    name: str
    kind: Literal["field", "species", "season"]
    unit: str = "1"
    low: float | None = None
    high: float | None = None
    is_mapped: bool = True
    depth: int = 1
    size: int = 1

    @classmethod
    def of(cls, item: Field | Species, grid: Grid | None) -> Layer:
        depth = grid.shape[0] if grid and len(grid.shape) > 2 else 1
        if isinstance(item, Species):
            return cls(item.name, "species", low=0, is_mapped=grid is not None, depth=depth)
        is_mapped = grid is not None and item.per == "cell"
        low, high = (None if bound is None else float(bound) for bound in (item.low, item.high))
        depth = depth if is_mapped else 1
        return cls(item.name, "field", item.unit, low, high, is_mapped, depth, item.size or 1)

    @property
    def channels(self) -> int:
        return self.depth * self.size

    @cached_property
    def scale(self) -> Unit:
        return data_unit(self.unit, self.name)

    def read(self, batch: Batch) -> np.ndarray:
        """Masked cells are zero."""
        grid, inside = batch.grid, self.inside(batch.grid)
        if self.kind == "season":
            turn = 2 * math.pi * batch.model._calendar.locate(batch.clock[0])[1]
            turn *= DAY / batch.model._calendar.year_length
            return np.tile([math.cos(turn), math.sin(turn)], (batch.size, 1, 1, 1)) * inside
        if self.name in batch.tables:
            table = batch.tables[self.name]
            values = np.bincount(cells_under(batch, table), table["count"], batch.size * grid.size)
        else:
            values = self.scale.from_si(batch.fields[self.name])
        plane = grid.shape[-2:] if self.is_mapped else (1, 1)
        stacked = np.moveaxis(values.reshape(batch.size, self.depth, *plane, self.size), 1, 3)
        return stacked.reshape(batch.size, *plane, self.channels) * inside.astype(float)

    def write(self, batch: Batch, maps: np.ndarray, worlds: np.ndarray, salt: int) -> None:
        """Change some worlds. A cell loses animals at random, and those that it gains are new."""
        if not self.is_mapped:
            maps = maps.mean((1, 2), where=self.inside(batch.grid), keepdims=True)
        values = np.moveaxis(maps.reshape(*maps.shape[:3], self.depth, self.size), 3, 1)
        if self.name in batch.tables:
            _recount(batch, self.name, values.reshape(len(worlds), -1), worlds, salt)
            return
        field, mask = batch.fields[self.name], batch.grid.mask
        item = batch.model.state[self.name]
        assert isinstance(item, Field)
        values = self.scale.to_si(values).clip(*bounds(item))
        if self.is_mapped and mask is not None:
            values = values * mask.reshape(*values.shape[1:4], 1)
        field[worlds] = values.reshape(len(worlds), *field.shape[1:])

    def inside(self, grid: Grid) -> np.ndarray:
        """Which of (y, x, channels) are part of the world."""
        if grid.mask is None or self.depth == 1:
            return np.repeat(footprint(grid)[..., None], self.channels, 2)
        return np.repeat(np.moveaxis(grid.mask, 0, 2), self.size, 2)


SEASON = Layer("time_of_year", "season", is_mapped=False, size=2)


def footprint(grid: Grid) -> np.ndarray:
    """The places that are part of the world at any depth."""
    if grid.mask is None:
        return np.ones(grid.shape[-2:], bool)
    return np.array(grid.mask.reshape(-1, *grid.shape[-2:]).any(0))


def stack(layers: Sequence[Layer], batch: Batch) -> np.ndarray:
    nothing = np.zeros((batch.size, *batch.grid.shape[-2:], 0))
    return np.concatenate([nothing, *(layer.read(batch) for layer in layers)], 3)


def spans(layers: Sequence[Layer]) -> dict[str, slice]:
    """Where each layer lies in their stack."""
    ends = np.cumsum([layer.channels for layer in layers]).tolist()
    return {a.name: slice(end - a.channels, end) for a, end in zip(layers, ends, strict=True)}


def of_each_channel(layers: Sequence[Layer]) -> list[Layer]:
    return [layer for layer in layers for _ in range(layer.channels)]


def layers_in(about: Mapping[str, Any], role: Literal["drawn", "given"]) -> list[Layer]:
    """Those that a card, or a store of rollouts, lists."""
    return [Layer(**layer) for layer in about[role]]


def chosen_layers(layers: Sequence[Layer], choice: Any, refusal: str) -> list[Layer]:
    """All, none, or those that are named. An unknown name takes the place of {} in `refusal`."""
    if isinstance(choice, bool | None):
        return list(layers) if choice else []
    known = {layer.name: layer for layer in layers}
    is_several = isinstance(choice, Iterable) and not isinstance(choice, str)
    for name in (names := list(choice) if is_several else [choice]):
        if name not in known:
            raise ModelError(f"{refusal.format(repr(name))} {suggest(name, known)}")
    return [known[name] for name in dict.fromkeys(names)]


def _recount(batch: Batch, name: str, heads: np.ndarray, worlds: np.ndarray, salt: int) -> None:
    table, grid = batch.tables[name], batch.grid
    cells, counts = cells_under(batch, table), table["count"]
    held = np.bincount(cells, counts, batch.size * grid.size).astype(np.int64)
    wanted = held.copy()
    wanted.reshape(batch.size, -1)[worlds] = heads.round()
    rows = np.flatnonzero((wanted < held)[cells])
    uniforms = keyed_uniforms(table["id"][rows].view(np.uint64), salt, 1)[:, 0]
    rows = rows[np.argsort(cells[rows] + uniforms / 2)]
    before = counts[rows].cumsum() - counts[rows]
    before -= before[np.searchsorted(cells[rows], cells[rows])]
    counts[rows] = (wanted[cells[rows]] - before).clip(0, counts[rows])
    apply_births_and_deaths(batch, name)

    per_record, places = table.species.per_record, np.flatnonzero(wanted > held)
    gains = (wanted - held)[places]
    records = -(-gains // per_record)
    homes = np.repeat(places, records)
    added = np.bincount(homes // grid.size, minlength=batch.size)
    release(batch, name, added * float(per_record), f"drawn {salt}", {})
    nth = np.arange(len(homes))
    rows = nth + np.repeat(table.starts[1:] - added.cumsum(), added)
    left = np.repeat(gains + (records.cumsum() - records) * per_record, records) - nth * per_record
    table["count"][rows] = np.minimum(left, per_record)
    indices = np.unravel_index(homes % grid.size, grid.shape)
    for axis, index, side in zip(grid.dims, indices, grid.cell, strict=True):
        table[axis][rows] = (index + (table[axis][rows] / side % 1).clip(1e-9, 1 - 1e-9)) * side
    table.stale[:] = 1

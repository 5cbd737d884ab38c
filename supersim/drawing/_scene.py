"""What there is to draw of some worlds at one moment.

Lengths are in *scene units*, of which one is the shorter side of a cell. So bushes and animals
are drawn to the scale of the grid, whatever the size of a cell.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from supersim import Grid, Model, Species
from supersim.core import COLOURS, rgb
from supersim.core.model import FEEDING
from supersim.core.units import DAY, parse_unit
from supersim.drawing._scenery import Scenery
from supersim.engine.state import Batch

#: The channels of the ground.
HEIGHT, GREEN, WATER, LIGHT, ROCK = range(5)
#: The columns of the animals.
X, Y, ANGLE, SIZE, STOOP, COLOUR = range(6)
SUN = (-0.45, 0.45, 0.77)  # from the north-west, as on a shaded map
_PLOT = Grid((12, 12), boundary="periodic")  # on which a model without a grid is shown
_DOWNPOUR = 0.010 / DAY  # m/s of rain that looks as wet as can be. Chosen.


@dataclass(frozen=True)
class Geometry:
    """The size of a world: cells along x and y, a cell's sides, and whether each wraps."""

    cells: tuple[int, int]
    sides: tuple[float, float]
    wraps: tuple[bool, bool]
    #: The metres in a scene unit.
    unit_length: float
    stretch: tuple[float, float] = (1.0, 1.0)
    is_deep: bool = False

    @classmethod
    def of(cls, grid: Grid | None) -> Geometry:
        grid = grid or _PLOT
        (ny, nx), (dy, dx), (north, east) = grid.shape[-2:], grid.cell[-2:], grid.boundary[-2:]
        side, wraps = min(dx, dy), (east == "periodic", north == "periodic")
        # A transect of one cell's width is drawn as a band, and not as a hairline.
        width = max(nx * dx, ny * dy) / 8
        wide, tall = (max(d, width) if n == 1 else d for n, d in ((nx, dx), (ny, dy)))
        stretch = wide / dx, tall / dy
        sides, is_deep = (wide / side, tall / side), len(grid.shape) == 3
        return cls((nx, ny), sides, wraps, side, stretch, is_deep)

    def scaled(self, x: Any, y: Any) -> np.ndarray:
        """From metres east and north of the corner to scene units, along a last axis."""
        return np.stack([x, y], -1) / self.unit_length * self.stretch

    @property
    def lengths(self) -> np.ndarray:
        return np.multiply(self.cells, self.sides)

    @property
    def middle_pose(self) -> list[float]:
        """The pose of a camera that follows no animal: central, facing along the longer side."""
        width, height = self.lengths
        return [width / 2, height / 2, math.pi if width > height else math.pi / 2]

    def shortest(self, gaps: np.ndarray) -> np.ndarray:
        """Offsets (x, y) along the last axis, across the edge of a torus if that is shorter."""
        return gaps - np.round(gaps / self.lengths) * self.lengths * self.wraps


@dataclass(frozen=True)
class Scene:
    geometry: Geometry
    #: (worlds, y, x, channels), and for each world its rain and its snow, from 0 to 1.
    ground: np.ndarray
    weather: np.ndarray
    #: Each world's random key, from which the look of its ground comes.
    keys: np.ndarray
    #: Rows `starts[w]` to `starts[w + 1]` are the animals of world w. `kinds` numbers the species.
    animals: np.ndarray
    ids: np.ndarray
    kinds: np.ndarray
    starts: np.ndarray
    #: In steps. Clouds and rain move with it.
    time: float
    #: (worlds, y, x, fields), for a renderer that learned from pairs of maps and images.
    maps: np.ndarray | None = None

    @property
    def worlds(self) -> np.ndarray:
        """That of each animal."""
        return np.repeat(np.arange(len(self.keys)), np.diff(self.starts))

    def following(self, before: Scene) -> Scene:
        """Those with no heading of their own face along their last move."""
        if not np.isnan(self.animals[:, ANGLE]).any():
            return self
        rows, old = self._matches(before)
        animals = self.animals.copy()
        way = self.geometry.shortest(animals[rows, :2] - before.animals[old, :2])
        came = np.where(way.any(1), np.arctan2(way[:, 1], way[:, 0]), before.animals[old, ANGLE])
        animals[rows, ANGLE] = np.where(np.isnan(animals[rows, ANGLE]), came, animals[rows, ANGLE])
        return replace(self, animals=animals)

    def facing(self) -> np.ndarray:
        """Angles. That of an animal which has never moved comes from its id."""
        angles = self.animals[:, ANGLE]
        return np.where(np.isnan(angles), self.ids % 360 * (math.pi / 180), angles)

    def since(self, before: Scene, share: float) -> Scene:
        """Interpolated from the step before, with the animals of this one."""
        (rows, old), animals, rest = self._matches(before), self.animals.copy(), 1 - share
        animals[:, ANGLE] = self.facing()
        gaps = animals[rows, :COLOUR] - before.animals[old, :COLOUR]
        turns = animals[rows, ANGLE] - before.facing()[old]
        gaps[:, :2] = self.geometry.shortest(gaps[:, :2])
        gaps[:, ANGLE] = (turns + math.pi) % (2 * math.pi) - math.pi
        animals[rows, :COLOUR] -= rest * gaps
        return replace(
            self,
            ground=self.ground + np.float32(rest) * (before.ground - self.ground),
            weather=self.weather + rest * (before.weather - self.weather),
            animals=animals,
            time=self.time + rest * (before.time - self.time),
        )

    def _matches(self, before: Scene) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the same animals, here and there. Paired worlds share their ids."""
        keys = (scene.ids + scene.worlds for scene in (self, before))
        return np.intersect1d(*keys, return_indices=True)[1:]


def species_in(model: Model) -> list[str]:
    return [name for name, item in model.state.items() if isinstance(item, Species)]


def resolved(scenery: Scenery, batches: Sequence[Batch]) -> Scenery:
    """The scenery of these worlds' model, with nothing left to guess."""
    model = batches[0].model
    scenery = scenery._in(model)
    if scenery.vegetation and scenery.lush is None:
        unit = parse_unit(model.state[scenery.vegetation].unit)  # type: ignore[union-attr]
        most = max(float(batch.fields[scenery.vegetation].max()) for batch in batches)
        return replace(scenery, lush=most / unit.scale if most > 0 else 1.0)
    return scenery


def scene_of(
    batches: Sequence[Batch],
    scenery: Scenery,
    time: float,
    maps: Mapping[str, str | None] | None = None,
) -> Scene:
    geometry, first = Geometry.of(batches[0].model.grid), np.cumsum([0, *(b.size for b in batches)])
    animals_by_species = [
        (*_animals_of(batch, name, kind, geometry), batch.tables[name].worlds() + offset)
        for batch, offset in zip(batches, first, strict=False)
        for kind, name in enumerate(species_in(batch.model))
    ]
    empty = np.zeros((0, COLOUR + 3)), *[np.zeros(0, np.int64)] * 3
    animals, ids, kinds, worlds = map(np.concatenate, zip(empty, *animals_by_species, strict=True))
    order = np.argsort(worlds, kind="stable")
    return Scene(
        geometry,
        np.concatenate([_ground(batch, scenery, geometry) for batch in batches]),
        np.concatenate([_weather(batch, scenery) for batch in batches]),
        np.concatenate([batch.keys for batch in batches]),
        animals[order],
        ids[order],
        kinds[order],
        np.searchsorted(worlds[order], np.arange(first[-1] + 1)),
        time,
        np.concatenate([_maps(batch, maps, geometry) for batch in batches]) if maps else None,
    )


def lushness(model: Model, scenery: Scenery) -> float:
    """The amount of vegetation that looks fully grown, in SI."""
    unit = parse_unit(model.state[scenery.vegetation].unit)  # type: ignore[index, union-attr]
    return float(scenery.lush or 1) * unit.scale


def flat(batch: Batch, name: str) -> np.ndarray:
    """A field as (worlds, y, x). Of a 3-D one, the most in each column."""
    values = np.nan_to_num(batch.fields[name])
    if values.shape[1] == 1:
        return values[:, :, None]
    return values.reshape(batch.size, -1, *batch.grid.shape[-2:]).max(axis=1)


def _ground(batch: Batch, scenery: Scenery, geometry: Geometry) -> np.ndarray:
    grid, ground = batch.grid, np.zeros((batch.size, *geometry.cells[::-1], 5), np.float32)
    ground[..., LIGHT] = 1
    if scenery.vegetation:
        green = flat(batch, scenery.vegetation) / lushness(batch.model, scenery)
        ground[..., GREEN] = green.clip(0, 1)
    if scenery.water:
        ground[..., WATER] = flat(batch, scenery.water) > 0
    if len(grid.shape) == 3 and grid.origin[2] + grid.shape[0] * grid.cell[0] <= 0:
        ground[..., WATER] = 1  # a grid that lies below zero is a body of water
    if grid.mask is not None:
        ground[..., ROCK] = ~grid.mask.reshape(-1, *grid.shape[-2:]).any(axis=0)
    if scenery.terrain:
        heights = np.broadcast_to(flat(batch, scenery.terrain), ground.shape[:3])
        # A masked cell holds no height, so it takes the lowest of the others.
        lowest = heights[:, ground[0, ..., ROCK] == 0].min(axis=1)[:, None, None]
        ground[..., HEIGHT] = (heights - lowest).clip(0) * (scenery.relief / geometry.unit_length)
        ground[..., LIGHT] = _sunlight(ground[..., HEIGHT], geometry)
    return ground


def _maps(batch: Batch, names: Mapping[str, str | None], geometry: Geometry) -> np.ndarray:
    """Each in the unit that `names` gives, or else in its field's."""
    maps = np.empty((batch.size, *geometry.cells[::-1], len(names)), np.float32)
    for n, name in enumerate(names):
        unit = parse_unit(names[name] or batch.model.state[name].unit)  # type: ignore[union-attr]
        maps[..., n] = unit.from_si(flat(batch, name))
    return maps


def _sunlight(heights: np.ndarray, geometry: Geometry) -> np.ndarray:
    """1 on level ground."""
    east, north = (
        np.gradient(heights, side, axis=axis) if heights.shape[axis] > 1 else 0 * heights
        for axis, side in zip((2, 1), geometry.sides, strict=True)
    )
    facing = (SUN[2] - SUN[0] * east - SUN[1] * north) / np.sqrt(1 + east**2 + north**2)
    return (1 + 1.1 * (facing - SUN[2])).clip(0.45, 1.2)


def _weather(batch: Batch, scenery: Scenery) -> np.ndarray:
    weather, mask = np.zeros((batch.size, 2)), batch.grid.mask

    def mean(name: str) -> np.ndarray:
        values = batch.fields[name]
        if mask is not None and values.shape[1] > 1:
            values = values[:, mask.ravel()]
        return np.nan_to_num(values.mean(axis=1))

    if scenery.rain:
        is_depth = parse_unit(batch.model.state[scenery.rain].unit).fits(parse_unit("m/s"))  # type: ignore[union-attr]
        weather[:, 0] = mean(scenery.rain) / (_DOWNPOUR if is_depth else 1000 * _DOWNPOUR)
    if scenery.temperature:
        weather[:, 1] = (273.15 - mean(scenery.temperature)) / 4
    return weather.clip(0, 1)


def _animals_of(batch: Batch, name: str, kind: int, geometry: Geometry) -> tuple[np.ndarray, ...]:
    table = batch.tables[name]
    ids, animals = table["id"].copy(), np.zeros((table.size, COLOUR + 3))
    if batch.model.grid is None:
        animals[:, :2] = np.stack([ids >> 8, ids >> 32], 1) % 4096 / 4096 * geometry.lengths
    else:
        animals[:, :2] = geometry.scaled(table["x"], table["y"])
    animals[:, ANGLE] = np.nan
    if table.columns.get("heading", (0, 0, 0))[2] in (2, 3):
        east, north = table["heading"].T[:2]
        animals[:, ANGLE] = np.where((east != 0) | (north != 0), np.arctan2(north, east), np.nan)
    for trait in FEEDING:
        if table.columns.get(trait, (0, 0))[1] is bool:
            animals[:, STOOP] = table[trait]
    # In a crowd each is smaller, so that the ground still shows.
    crowding = np.diff(table.starts)[table.worlds()] / geometry.lengths.prod()
    animals[:, SIZE] = np.minimum(1, 0.55 / np.sqrt(crowding))
    animals[:, COLOUR:] = rgb(COLOURS[kind % len(COLOURS)]) / 255
    return animals, ids, np.full(table.size, kind)

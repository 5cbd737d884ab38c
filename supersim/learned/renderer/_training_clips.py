"""What a renderer learns from: clips drawn by the classical renderer, or a user's images."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from supersim import Model, ModelError, Simulation
from supersim.core.units import data_unit, parse_unit
from supersim.drawing import Geometry, Scene, Scenery, Shots, land, parts_shown, resolved, scene_of
from supersim.engine.loop import usual_steps, with_a_step
from supersim.learned.renderer._layout import aligned

#: A scene, some shots of it, and their true land, as (shots, rows, columns, colours).
TrueFrames = tuple[Scene, Shots, np.ndarray]
_PIXEL = 1 / 8  # scene units, from above
_LATEST_START, _MOST_WORLDS, _MOST_CELLS = 120, 8, 300_000


class ModelClips:
    """Views of a model's own animals as they live. With none, the viewers walk at random."""

    def __init__(self, model: Model, view: str, size: int, scenery: Scenery | None) -> None:
        model = with_a_step(model)
        self._model, self.name, self.identity = model, model.name, model.to_dict()
        batches = Simulation(model, seed=2**62)._batches
        self._scenery = resolved(scenery or Scenery(), batches)
        self.about = {"view": view, "size": size, "pixel": _PIXEL, "maps": {}}
        self.about |= {"scenery": asdict(self._scenery)}
        parts = {"terrain": "hills", "temperature": "snow", "rain": "rain", "water": "water"}
        parts["vegetation"] = "vegetation"
        #: The parts of a scene that are there at the start, or that its fields can bring.
        self.shown = parts_shown(scene_of(batches, self._scenery, 0))
        self.shown |= {name for part, name in parts.items() if getattr(self._scenery, part)}

    def clip(self, seed: int, viewers: int, length: int, is_smooth: bool) -> Iterator[TrueFrames]:
        """Pairs of viewers share a world. Unless it is smooth, each frame has new viewers."""
        model, rng = self._model, np.random.default_rng(seed)
        cells = model.grid.size if model.grid else 1
        count = max(1, min(viewers // 2, _MOST_WORLDS, _MOST_CELLS // cells))
        live = Simulation(model, replicates=count, seed=seed, threads=1)
        usual = usual_steps(model)
        live.step(int(rng.integers(np.clip(usual - 2 * length, 0, _LATEST_START) + 1)))
        worlds, per_step = np.arange(viewers) % count, rng.choice([1, 2, 4]) if is_smooth else 1
        before = now = scene_of(live._batches, self._scenery, live._steps)
        ids, poses = np.zeros(viewers, np.int64), _random_poses(rng, now.geometry.lengths, viewers)
        for number in range(length):
            if number % per_step == 0:
                live.step(min(1 if is_smooth else 2, usual - live._steps))
                scene = scene_of(live._batches, self._scenery, live._steps)
                before, now = now, scene.following(now)
            scene = now.since(before, (number % per_step + 1) / per_step)
            poses = _walked(rng, poses, 1 / per_step, 0, now.geometry.lengths)
            if not is_smooth:
                poses = _random_poses(rng, now.geometry.lengths, viewers)
            for n, world in enumerate(worlds):
                rows = np.arange(*scene.starts[world : world + 2])
                own = rows[scene.ids[rows] == ids[n]] if is_smooth else rows[:0]
                if len(rows) and n % 8 != 7:  # an eighth walk freely, as a player may
                    row = own[0] if len(own) else rng.choice(rows)
                    ids[n], poses[n] = scene.ids[row], scene.animals[row, :3]
            shots = _shots(self.about, worlds, poses)
            yield scene, shots, land(scene, shots)[..., :3]


class ImageClips:
    """A window that moves at random over each image, and over the maps of the same ground."""

    name, shown = "maps and images", frozenset[str]()

    def __init__(self, maps: xr.Dataset, images: Any, size: int) -> None:
        names = [str(n) for n, v in maps.items() if {"y", "x"} <= set(v.dims)]
        if not names:
            raise ModelError(f"The maps need dimensions y and x, but have {tuple(maps.dims)}.")
        stack = _south_first(maps[names].to_dataarray("field")).transpose(..., "y", "x", "field")
        self._maps = np.array(stack, np.float32).reshape(-1, *stack.shape[-3:])
        self._images = _colours(images, stack.dims[:-3])
        (count, ny, nx, _), (given, rows, columns, _) = self._maps.shape, self._images.shape
        if count != given:
            raise ModelError(f"There are {count} sets of maps, but {given} images. Pair them up.")
        if rows * nx != columns * ny or rows < max(ny, 16) or columns < 16:
            raise ModelError(
                f"An image must cover just the ground of its maps, no more coarsely, and have 16 "
                f"pixels or more a side. These have {rows} x {columns}, for {ny} x {nx} cells."
            )
        for name in (n for k, n in enumerate(names) if not np.isfinite(self._maps[..., k]).all()):
            raise ModelError(f"The map {name} has gaps. Fill them, or crop them away.")
        units = {n: maps[n].attrs.get("units") for n in names}
        self.about = {
            "view": "top",
            "size": min(size, rows // 4 * 4, columns // 4 * 4),
            "pixel": nx / columns,
            "maps": {n: unit and _unit(unit, n) for n, unit in units.items()},
            "scenery": asdict(Scenery()),
        }
        arrays = self._maps, self._images
        self.identity = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]

    def clip(self, seed: int, viewers: int, length: int, is_smooth: bool) -> Iterator[TrueFrames]:
        rng, (count, ny, nx, _) = np.random.default_rng(seed), self._maps.shape
        geometry, size = Geometry((nx, ny), (1.0, 1.0), (False, False), 1.0), self.about["size"]
        pixel: Any = self.about["pixel"]
        chosen, none = rng.integers(count, size=viewers), np.zeros(0, np.int64)
        ground, weather = np.zeros((viewers, ny, nx, 1), np.float32), np.zeros((viewers, 2))
        keys = rng.integers(2**63, size=viewers, dtype=np.uint64)
        scene = Scene(
            geometry, ground, weather, keys, none, none, none, none, 0, self._maps[chosen]
        )
        margin, poses = size * pixel / 2, _random_poses(rng, geometry.lengths, viewers)
        for _ in range(length):
            poses = poses if is_smooth else _random_poses(rng, geometry.lengths, viewers)
            poses = _walked(rng, poses, 6 * pixel, margin, geometry.lengths)
            shots = _shots(self.about, np.arange(viewers), poses)
            corners = np.round(([0, ny] + shots.poses[:, :2] * [1, -1] - margin) / pixel)
            crops = [
                self._images[n, top : top + size, left : left + size]
                for n, (left, top) in zip(chosen, corners.astype(int), strict=True)
            ]
            yield scene, shots, np.stack(crops)


def _unit(text: str, name: str) -> str:
    unit = data_unit(text, f"The map {name}")
    if not math.isclose(unit.scale, parse_unit(unit.text).scale):
        raise ModelError(f"The map {name} is in {text!r}. Convert it to a unit without a factor.")
    return unit.text


def _shots(about: dict[str, Any], worlds: np.ndarray, poses: np.ndarray) -> Shots:
    size, pixel = about["size"], about["pixel"]
    shots = Shots(about["view"], size, size, pixel, worlds, poses.copy(), np.arange(len(worlds)))
    return aligned(shots) if shots.is_above else shots


def _random_poses(rng: np.random.Generator, lengths: np.ndarray, count: int) -> np.ndarray:
    return rng.random((count, 3)) * [*lengths, 2 * np.pi]


def _walked(
    rng: np.random.Generator, poses: np.ndarray, stride: float, margin: float, lengths: np.ndarray
) -> np.ndarray:
    angles = poses[:, 2] + stride**0.5 * rng.normal(0, 0.7, len(poses))
    speeds = rng.uniform(-0.5, 1, (len(poses), 1)).clip(0)
    moves = np.stack([np.cos(angles), np.sin(angles)], 1) * speeds
    return np.column_stack([(poses[:, :2] + stride * moves).clip(margin, lengths - margin), angles])


def _south_first(values: xr.DataArray) -> xr.DataArray:
    return values.sortby([dim for dim in "yx" if dim in values.coords])


def _colours(images: Any, pairing: tuple[Any, ...]) -> np.ndarray:
    """As (images, rows, columns, 3) from 0 to 1, with the northern row first."""
    if isinstance(images, xr.DataArray) and {"y", "x"} <= set(images.dims):
        shared = [dim for dim in pairing if dim in images.dims]
        others = [dim for dim in images.dims if dim not in (*shared, "y", "x")]
        bands = [dim for dim in others if images.sizes[dim] in (3, 4)]
        images = _south_first(images).transpose(*shared, ..., "y", "x", *bands[-1:])
        images = images.isel(y=slice(None, None, -1))
    try:
        values = np.asarray(images)
        is_whole = values.dtype.kind in "iu"
        values = values.astype(np.float32)
    except (TypeError, ValueError):
        raise ModelError("The images must be arrays of numbers, all of one size.") from None
    if values.ndim < 3 or values.shape[-1] not in (3, 4) or not values.size:
        raise ModelError(
            f"Images are (..., rows, columns, 3), in red, green and blue, but got {values.shape}."
        )
    values = values[..., :3].reshape(-1, *values.shape[-3:-1], 3)
    values = values / np.float32(255) if is_whole or values.max() > 2 else values
    if not ((values >= 0) & (values <= 1)).all():
        raise ModelError("The images must have no gaps, and colours from 0 to 1 or from 0 to 255.")
    return values

"""The classical renderer: a scene and some shots of it in, and pixels out."""

from __future__ import annotations

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from supersim.compiler import Constant, Kernel, View, bind
from supersim.drawing import _bodies, _land
from supersim.drawing._scene import ANGLE, HEIGHT, ROCK, WATER, Geometry, Scene

VIEWS = ("top", "first-person")
#: In scene units: the furthest that animals are drawn, and the ground if it is level or hilly.
SIGHT, _FAR = 10.0, (26.0, 70.0)
_PIXELS_TO_SPLIT = 20_000
_BUSHY = 0.4  # scene units in a pixel, beyond which bushes are too small to draw


@dataclass(frozen=True)
class Shots:
    """Pictures to take. `poses` are (x, y, angle), and `viewers` the ids of those who look."""

    view: str
    rows: int
    columns: int
    #: Scene units in a pixel, from above.
    pixel: float
    worlds: np.ndarray
    poses: np.ndarray
    viewers: np.ndarray
    threads: int = 1

    @property
    def is_above(self) -> bool:
        return self.view == "top"

    def __len__(self) -> int:
        return len(self.worlds)

    def shrunk(self, times: int) -> Shots:
        rows, columns = self.rows // times, self.columns // times
        return replace(self, rows=rows, columns=columns, pixel=self.pixel * times)


def land(scene: Scene, shots: Shots, *, is_plain: bool = False) -> np.ndarray:
    """Ground, sky and bushes, as (shots, rows, columns, channels). Plain is without detail."""
    members = _members(scene, shots, None)
    _draw(_land_kernels(shots, members, is_plain), shots)
    return members["image"]


def picture(scene: Scene, shots: Shots, image: np.ndarray | None = None) -> np.ndarray:
    """Colours as bytes, with the animals and the rain. It draws over any `image` of the land."""
    members, animals = _members(scene, shots, image), scene.animals.copy()
    kernels = _land_kernels(shots, members, False) if image is None else []
    animals[:, ANGLE] = scene.facing()
    parts = _bodies.SWIMMER if scene.geometry.is_deep else _bodies.WALKER
    bodies = {
        "animals": animals,
        "ids": scene.ids,
        "starts": scene.starts,
        "viewers": shots.viewers,
    }
    style = {"parts": parts, "numbers": parts.size, "sight": SIGHT, "is_plain": False}
    kernels.append(bind(_bodies.animals, is_bush=Constant(False), **bodies, **style, **members))
    if scene.weather[:, 0].any():
        kernels.append(bind(_bodies.rainfall, **members))
    colours = np.empty((len(shots), shots.rows, shots.columns, 3), np.uint8)
    frame = {name: members[name] for name in ("image", "shots", "rows", "columns")}
    _draw([*kernels, bind(_bodies.to_bytes, colours=colours, **frame)], shots)
    return colours


def _land_kernels(shots: Shots, members: dict[str, Any], is_plain: bool) -> list[Kernel]:
    bodies: list[Any] = [_land.from_above if shots.is_above else _land.from_the_eye]
    bodies += [_bodies.bushes] * (not shots.is_above or shots.pixel < _BUSHY)
    return [bind(body, is_plain=is_plain, is_bush=Constant(True), **members) for body in bodies]


def _draw(kernels: list[Kernel], shots: Shots) -> None:
    """Threads take strips of columns in turn. No pixel depends on another."""
    threads = min(shots.threads, 1 + len(shots) * shots.rows * shots.columns // _PIXELS_TO_SPLIT)
    count = 2 * threads if threads > 1 else 1
    strips = deque(pairwise(shots.columns * n // count for n in range(count + 1)))

    def work() -> None:
        with suppress(IndexError):
            while strip := strips.popleft():
                for kernel in kernels:
                    kernel(*strip)

    with ThreadPoolExecutor(threads, "supersim") as pool:
        others = [pool.submit(work) for _ in range(1, threads)]
        work()
        for other in others:
            other.result()


@cache
def table() -> np.ndarray:
    """From a bit generator's raw stream, which NumPy keeps the same in every version."""
    bits = np.random.PCG64(9).random_raw(_land.TABLE**2) >> np.uint64(40)
    return (bits / 2**23 - 1).astype(np.float32).reshape(_land.TABLE, -1)


def shifts(keys: np.ndarray) -> np.ndarray:
    """Where along x and y each world begins in the table."""
    return np.stack([keys >> np.uint64(n) for n in (16, 40)], 1).astype(np.int64) % _land.TABLE


def _members(scene: Scene, shots: Shots, image: np.ndarray | None) -> dict[str, Any]:
    if image is None:
        image = np.empty((len(shots), shots.rows, shots.columns, _land.CHANNELS), np.float32)
    is_hilly = bool(scene.ground[..., HEIGHT].any())
    return {
        "image": image,
        "shots": len(shots),
        "rows": shots.rows,
        "columns": shots.columns,
        "pixel": float(shots.pixel),
        "is_above": Constant(shots.is_above),
        "worlds": np.ascontiguousarray(shots.worlds, np.int64),
        "poses": np.ascontiguousarray(shots.poses, float),
        "x": _axis(scene.geometry, 0),
        "y": _axis(scene.geometry, 1),
        "ground": scene.ground,
        "is_hilly": is_hilly,
        "is_meadow": not (is_hilly or scene.ground[..., [WATER, ROCK]].any()),
        "far": _FAR[is_hilly],
        "weather": scene.weather,
        "time": float(scene.time),
        "table": table(),
        "shifts": shifts(scene.keys),
    }


def _axis(geometry: Geometry, axis: int) -> View:
    n, side = geometry.cells[axis], geometry.sides[axis]
    sizes = {"n": n, "length": n * side, "inverse": 1 / (n * side), "density": 1 / side}
    return View("axis", sizes | {"wraps": geometry.wraps[axis]})

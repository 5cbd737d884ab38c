"""The coarse layout that conditions a diffusion renderer: one value in 16 pixels, and no detail."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from supersim.drawing import (
    BUSH,
    GREEN,
    JITTER,
    ROCK,
    STRAY,
    TABLE,
    WATER,
    Geometry,
    Scene,
    Shots,
    land,
    shifts,
    table,
)
from supersim.learned.renderer._network import COARSE


def layouts(scene: Scene, shots: Shots) -> Tensor:
    """As (shots, channels, rows, columns).

    Through an eye: a plain picture, its nearness, its bushes, and each line of sight's slope. From
    above: vegetation, water, light, rock, bushes, the world's extent, rain and snow.
    """
    if not shots.is_above:
        plain = torch.from_numpy(land(scene, shots.shrunk(COARSE // 2), is_plain=True))
        coarse = functional.avg_pool2d(plain.permute(0, 3, 1, 2), 2)
        slopes = torch.linspace(1, -1, coarse.shape[2])[:, None].expand_as(coarse[:, :1])
        return torch.cat([coarse, slopes], 1)
    worlds = torch.from_numpy(shots.worlds)[:, None, None]
    x, y = places(torch.tensor(shots.poses[:, :2]).float().T[..., None, None], shots.shrunk(COARSE))
    if scene.maps is not None:
        return sampled(torch.from_numpy(scene.maps), scene.geometry, worlds, x, y).permute(
            0, 3, 1, 2
        )
    return from_above(torch.from_numpy(scene.ground), scene, worlds, x, y)


def aligned(shots: Shots) -> Shots:
    """Views from above, moved south-west until their layouts lie on the world's own lattice.

    A place then has the same sketch from wherever it is seen.
    """
    half, poses = np.array([shots.columns, shots.rows]) / 2, shots.poses.copy()
    corners = np.round(poses[:, :2] / shots.pixel - half) // COARSE * COARSE
    poses[:, :2] = (corners + half) * shots.pixel
    return replace(shots, poses=poses)


def places(centre: Tensor, shots: Shots) -> tuple[Tensor, Tensor]:
    """x and y of each pixel of a view from above, as a row and a column."""
    east, south = (
        (torch.arange(n) + 0.5 - n / 2) * shots.pixel for n in (shots.columns, shots.rows)
    )
    return centre[0] + east[None], centre[1] - south[:, None]


def from_above(ground: Tensor, scene: Scene, worlds: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """In plain tensor operations, so that an exported page computes it too."""
    # The four bushes around each place, along two new axes.
    geometry, steps = scene.geometry, torch.arange(2.0).reshape(2, 1, 1, 1)
    east, north = (x - 0.5).floor() + 0.5 + steps, (y - 0.5).floor() + 0.5 + steps[:, None]
    column, line = _wrapped(east, geometry, 0), _wrapped(north, geometry, 1)
    soil = sampled(ground, geometry, worlds, column, line)
    is_fertile = torch.maximum(soil[..., WATER], soil[..., ROCK]) <= 0.5
    radius = BUSH * (soil[..., GREEN] * _is_within(geometry, column, line) * is_fertile).sqrt()
    starts, values = (
        torch.from_numpy(shifts(scene.keys))[worlds],
        torch.from_numpy(table()).flatten(),
    )
    column, line = (column.long() + starts[..., 0]) % TABLE, line.long() + starts[..., 1]
    dx, dy = (STRAY * values[(line + n) % TABLE * TABLE + column] for n in (0, JITTER))
    gap = ((east + dx - x) ** 2 + (north + dy - y) ** 2).sqrt()
    # A tent about a unit wide, so that a few samples of it give a bush's size and place.
    bushes = (radius * (1 - gap / 0.65).clamp(min=0)).sum((0, 1))
    within = _is_within(geometry, _wrapped(x, geometry, 0), _wrapped(y, geometry, 1))
    weather = torch.from_numpy(scene.weather).float()[worlds].expand(*bushes.shape, 2)
    own = sampled(ground, geometry, worlds, x, y)[..., GREEN:]
    return torch.cat([own, bushes[..., None], within[..., None], weather], 3).permute(0, 3, 1, 2)


def sampled(maps: Tensor, geometry: Geometry, worlds: Tensor | int, x: Tensor, y: Tensor) -> Tensor:
    """Maps of (worlds, y, x, channels) between their cells' centres, and level beyond an edge."""
    (west, east, u), (south, north, v) = (_neighbours(p, geometry, a) for a, p in enumerate((x, y)))
    cells, (nx, ny) = maps.flatten(0, 2), geometry.cells
    low, high = (
        functional.embedding(first + west, cells).lerp(functional.embedding(first + east, cells), u)
        for first in ((worlds * ny + line) * nx for line in (south, north))
    )
    return low.lerp(high, v)


def _neighbours(place: Tensor, geometry: Geometry, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    cells, n = place / geometry.sides[axis] - 0.5, geometry.cells[axis]
    low = cells.floor()
    both = [(c % n if geometry.wraps[axis] else c.clamp(0, n - 1)).long() for c in (low, low + 1)]
    return both[0], both[1], (cells - low)[..., None]


def _wrapped(place: Tensor, geometry: Geometry, axis: int) -> Tensor:
    return place % float(geometry.lengths[axis]) if geometry.wraps[axis] else place


def _is_within(geometry: Geometry, x: Tensor, y: Tensor) -> Tensor:
    width, height = map(float, geometry.lengths)
    return ((x >= 0) & (x <= width) & (y >= 0) & (y <= height)).float()

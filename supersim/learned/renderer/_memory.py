"""What a diffusion renderer remembers of one world, moved into the view that it draws next.

There are two sources. One is the viewer's last frame, moved by the viewer's action. The other
takes each pixel from the atlas or from a bank of earlier frames, whichever shows it best.

The atlas is a texture of the ground. Each texel keeps its best view until its sketch changes, so it
cannot drift while it is watched, and every viewer sees the same detail.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from supersim.drawing import EYE, HEIGHT, HORIZON, Geometry, Scene, Shots
from supersim.learned.renderer._layout import places, sampled

_BANK, _RETRIEVED = 400, 2  # frames
_AGE = 0.2  # the penalty on the overlap of the oldest frame, as in WorldMem
_TEXEL, _REACH = 1 / 8, 28  # of the atlas under an eye: its side in units, and how many it writes
_SKY = 1e-3  # the nearness that stands for none
#: A texel, or a remembered pixel, holds its detail, its sketch, and how well it was seen.
DETAIL, SKETCH, QUALITY, KEPT = slice(0, 3), slice(3, 6), slice(6, 7), 7
_MOST_TEXELS = 1024  # along a side. A larger world shares texels among places that far apart.
_CHANGED, _BETTER = 0.02, 0.15


@dataclass(frozen=True)
class SketchedShot:
    """One shot, once it is sketched. `nearness` is that of each pixel, through an eye."""

    viewer: int
    pose: np.ndarray
    sketch: Tensor
    nearness: Tensor


@dataclass(frozen=True)
class _Frame:
    #: Detail and sketch, then its clarity from above or its nearness through an eye.
    kept: Tensor
    #: x, y, angle, and the height of the eye.
    pose: np.ndarray
    time: int


class SpatialMemory:
    """Without `has_atlas`, it has no bank of frames either, but only each viewer's last."""

    def __init__(self, geometry: Geometry, shots: Shots, has_atlas: bool) -> None:
        self._geometry, self._shots, self._has_atlas = geometry, shots, has_atlas
        self._texel = shots.pixel if shots.is_above else _TEXEL
        margin = max(shots.rows, shots.columns, 2 * _REACH)
        self._atlas = empty_atlas(geometry, self._texel, margin) if has_atlas else torch.zeros(0)
        self._last: dict[int, _Frame] = {}
        self._bank: deque[_Frame] = deque(maxlen=_BANK)
        self._time = 0

    def read(self, shot: SketchedShot, scene: Scene, world: int) -> Tensor:
        """As (SOURCES, 5, rows, columns)."""
        pose, last = self._with_eye_height(shot.pose, scene, world), self._last.get(shot.viewer)
        best = recent = torch.zeros(KEPT, *shot.sketch.shape[1:])
        if self._shots.is_above:
            if last is not None:
                gap = self._geometry.shortest(pose[:2] - last.pose[:2]) / self._shots.pixel
                recent = shifted(last.kept, torch.tensor(gap).float())
            if self._has_atlas:
                best = self._atlas[self._under(pose)].permute(2, 0, 1)
        else:
            nearness = shot.nearness.clamp(min=_SKY)
            offsets = _rays(pose, self._shots) / nearness
            if last is not None:
                recent = self._reprojected(last, pose, offsets, nearness)
            if self._has_atlas:
                best = self._from_atlas(pose, offsets, nearness)
                for frame in self._retrieved(pose, last):
                    other = self._reprojected(frame, pose, offsets, nearness)
                    best = torch.where(other[QUALITY] > best[QUALITY], other, best)
        return torch.stack([as_source(kept, shot.sketch) for kept in (recent, best)])

    def write(self, shot: SketchedShot, detail: Tensor, scene: Scene, world: int) -> None:
        shots, self._time = self._shots, self._time + 1
        kept = torch.cat([detail, shot.sketch, clarity(shots) if shots.is_above else shot.nearness])
        frame = _Frame(kept, self._with_eye_height(shot.pose, scene, world), self._time)
        self._last.pop(shot.viewer, None)
        self._last[shot.viewer] = frame
        if len(self._last) > _BANK:
            del self._last[next(iter(self._last))]
        if self._has_atlas and shots.is_above:
            index = self._under(frame.pose)
            self._atlas[index] = merged(self._atlas[index], kept.permute(1, 2, 0))
        elif self._has_atlas and not self._is_known(frame):
            self._bank.append(frame)
            self._to_atlas(frame, scene, world)

    def _with_eye_height(self, pose: np.ndarray, scene: Scene, world: int) -> np.ndarray:
        x, y = torch.from_numpy(pose[:2]).float()
        height = 0.0 if self._shots.is_above else float(_heights(scene, world, x, y))
        return np.append(pose, height + EYE)

    def _under(self, pose: np.ndarray) -> tuple[Tensor, Tensor]:
        x, y = places(torch.tensor(pose[:2]).float(), self._shots)
        return texels(self._atlas, self._texel, x, y)

    def _overlaps(self, pose: np.ndarray, others: np.ndarray) -> np.ndarray:
        """1 for the same view, and less as either turns or walks away."""
        gaps = np.hypot(*self._geometry.shortest(others[..., :2] - pose[:2]).T)
        turns = np.abs((others[..., 2] - pose[2] + math.pi) % (2 * math.pi) - math.pi)
        return (1 - turns / (math.pi / 2)).clip(0) / (1 + 2 * gaps)

    def _retrieved(self, pose: np.ndarray, last: _Frame | None) -> list[_Frame]:
        """The stored frames that best overlap this view, with a penalty for old ones."""
        frames = [frame for frame in self._bank if frame is not last]
        if not frames:
            return []
        overlaps = self._overlaps(pose, np.array([frame.pose for frame in frames]))
        ages = np.array([self._time - frame.time for frame in frames])
        order = np.argsort(_AGE * ages / max(ages.max(), _BANK) - overlaps)[:_RETRIEVED]
        return [frames[n] for n in order if overlaps[n] > 0.05]

    def _is_known(self, frame: _Frame) -> bool:
        """A view that has not changed keeps its first frame, so that it cannot drift."""
        return any(
            self._overlaps(frame.pose, other.pose) > 0.99
            and float((other.kept[SKETCH] - frame.kept[SKETCH]).abs().mean()) < 0.002
            for other in self._retrieved(frame.pose, None)
        )

    def _reprojected(
        self, frame: _Frame, pose: np.ndarray, offsets: Tensor, nearness: Tensor
    ) -> Tensor:
        """An earlier frame as it would look from here. `offsets` go from the eye to each pixel."""
        offset = [*self._geometry.shortest(pose[:2] - frame.pose[:2]), pose[3] - frame.pose[3]]
        kept, then = _sampled_at(frame, offsets + torch.tensor(offset).float()[:, None, None])
        sharpness = (then / nearness).clamp(max=1) * (0.6 + 0.4 * self._overlaps(pose, frame.pose))
        return torch.cat([kept[: QUALITY.start], kept[QUALITY] * sharpness])

    def _from_atlas(self, pose: np.ndarray, offsets: Tensor, nearness: Tensor) -> Tensor:
        ny, nx = self._atlas.shape[:2]
        geometry = Geometry((nx, ny), (_TEXEL, _TEXEL), (True, True), 1.0)
        kept = sampled(self._atlas[None], geometry, 0, pose[0] + offsets[0], pose[1] + offsets[1])
        kept = kept.permute(2, 0, 1)
        is_near = nearness * (_REACH * _TEXEL) > 1
        return torch.cat([kept[: QUALITY.start], kept[QUALITY] * is_near])

    def _to_atlas(self, frame: _Frame, scene: Scene, world: int) -> None:
        ny, nx = self._atlas.shape[:2]
        x, y = (
            (torch.arange(-min(_REACH, n // 2), min(_REACH, n // 2)) + place // _TEXEL + 0.5)
            * _TEXEL
            for n, place in ((nx, frame.pose[0]), (ny, frame.pose[1]))
        )
        x, y = torch.broadcast_tensors(x[None], y[:, None])
        east, north, _, up = frame.pose
        offsets = torch.stack([x - east, y - north, _heights(scene, world, x, y) - up])
        kept, nearness = _sampled_at(frame, offsets)
        new = torch.cat([kept[: QUALITY.start], kept[QUALITY] * 0.45 * nearness.clamp(max=1)])
        index = texels(self._atlas, _TEXEL, x, y)
        self._atlas[index] = merged(self._atlas[index], new.permute(1, 2, 0))


def shifted(kept: Tensor, gap: Tensor) -> Tensor:
    """A view from above, after its middle has moved by whole pixels east and north."""
    rows, columns = (torch.arange(n) for n in kept.shape[1:])
    row, column = rows - gap[1].round().long(), columns + gap[0].round().long()
    is_in = ((row >= 0) & (row < len(rows)))[:, None] & ((column >= 0) & (column < len(columns)))
    return kept[:, row.clamp(0, len(rows) - 1)][:, :, column.clamp(0, len(columns) - 1)] * is_in


def _heights(scene: Scene, world: int, x: Tensor, y: Tensor) -> Tensor:
    if not scene.ground[world, ..., HEIGHT].any():
        return torch.zeros_like(x)
    return sampled(torch.from_numpy(scene.ground), scene.geometry, world, x, y)[..., HEIGHT]


def _rays(pose: np.ndarray, shots: Shots) -> Tensor:
    """Each pixel's direction (east, north, up), scaled to reach one unit ahead."""
    focus, east, north = shots.columns / 2, math.cos(pose[2]), math.sin(pose[2])
    right = (torch.arange(shots.columns)[None] + 0.5 - focus) / focus
    up = (HORIZON * shots.rows - torch.arange(shots.rows)[:, None] - 0.5) / focus
    return torch.stack(torch.broadcast_tensors(east + right * north, north - right * east, up))


def _sampled_at(frame: _Frame, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """What a frame shows at these offsets from its eye, and their nearness to it.

    Its quality is 1 where it shows them, and 0 where it shows something else or nothing.
    """
    east, north = math.cos(frame.pose[2]), math.sin(frame.pose[2])
    nearness = 1 / (offsets[0] * east + offsets[1] * north).clamp(min=1e-3)
    rows, columns = frame.kept.shape[1:]
    across = (offsets[0] * north - offsets[1] * east) * nearness
    down = 2 * HORIZON - 1 - offsets[2] * nearness * (columns / rows)
    grid = torch.stack([across, down], 2)[None]
    kept = functional.grid_sample(frame.kept[None], grid, "bilinear", "border", False)[0]
    agrees = 1.5 - (kept[QUALITY] - nearness).abs() / (0.15 * nearness + 0.02)
    kept[QUALITY] = agrees.clamp(0, 1) * (torch.maximum(across.abs(), down.abs()) < 1)
    return kept, nearness


def empty_atlas(geometry: Geometry, texel: float, margin: int) -> Tensor:
    """An atlas of (y, x, KEPT). It wraps, so one that should not has a margin, in texels."""
    nx, ny = (
        min(round(length / texel) + margin * (not wraps), _MOST_TEXELS)
        for length, wraps in zip(geometry.lengths, geometry.wraps, strict=True)
    )
    return torch.zeros(max(ny, 1), max(nx, 1), KEPT)


def texels(atlas: Tensor, texel: float, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The indexes of the texels at some places."""
    ny, nx = atlas.shape[:2]
    return ((y / texel).floor() % ny).long(), ((x / texel).floor() % nx).long()


def merged(old: Tensor, new: Tensor) -> Tensor:
    """What some texels hold after a new look at them, along the last axis."""
    has_changed = (new[..., SKETCH] - old[..., SKETCH]).abs().mean(-1, keepdim=True) > _CHANGED
    least = torch.where(has_changed, 0.6, 1 + _BETTER) * old[..., QUALITY]
    return torch.where(new[..., QUALITY] > least, new, old)


def clarity(shots: Shots) -> Tensor:
    """Of each pixel, as (1, rows, columns). At the rim a network sees less of what is around."""
    sides = shots.rows, shots.columns
    down, across = (torch.sin((torch.arange(n) + 0.5) * (math.pi / n)) for n in sides)
    return (0.4 + 3 * torch.minimum(down[:, None], across[None]))[None].clamp(max=1)


def as_source(kept: Tensor, sketch: Tensor) -> Tensor:
    """The network's input from (KEPT, rows, columns), given the present sketch."""
    is_seen = (kept[QUALITY] > 0).float()
    change = (kept[SKETCH] - sketch).abs().mean(0, keepdim=True)
    return torch.cat([kept[DETAIL] * is_seen, change * is_seen, kept[QUALITY]])

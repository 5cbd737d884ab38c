"""A texture atlas of a world's detail: read before a frame is drawn, and written after it.

Each place keeps its best view until its sketch changes. So it cannot drift while it is watched,
and every viewer sees the same detail.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from supersim.drawing._scene import Geometry

#: A texel, or a remembered pixel, holds its detail, its sketch, and how well it was seen.
DETAIL, SKETCH, QUALITY, KEPT = slice(0, 3), slice(3, 6), slice(6, 7), 7
_MOST_TEXELS = 1024  # along a side. A larger world shares texels among places that far apart.
_CHANGED, _BETTER = 0.02, 0.15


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


def clarity(rows: int, columns: int) -> Tensor:
    """Of each pixel, as (rows, columns, 1). At the rim a network sees less of what is around."""
    down, across = (torch.sin((torch.arange(n) + 0.5) * (math.pi / n)) for n in (rows, columns))
    return (0.4 + 3 * torch.minimum(down[:, None], across[None]))[..., None].clamp(max=1)


def as_source(kept: Tensor, sketch: Tensor) -> Tensor:
    """The network's input from (KEPT, rows, columns), given the present sketch."""
    is_seen = (kept[QUALITY] > 0).float()
    change = (kept[SKETCH] - sketch).abs().mean(0, keepdim=True)
    return torch.cat([kept[DETAIL] * is_seen, change * is_seen, kept[QUALITY]])

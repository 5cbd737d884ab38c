"""What lets one pass of a network draw cells that depend on each other.

Cells that are drawn apart gain and lose animals by chance, where real ones only move, and that
noise piles up into clumps. So the cells are drawn in rows, and each one's odds lean against, or
with, the surprises of the cells just before it. Maps of odds are (worlds, levels, cells).
"""

from __future__ import annotations

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from supersim.compiler._kernels import cached

REACH = 3
#: The cells within reach that come before a cell.
EARLIER = (2 * REACH + 1) ** 2 // 2
_FLOOR, _LEAST = 0.1, 0.1  # added to a cell's variance, and the least factor. Both chosen.


def leaned(odds: Tensor, levels: Tensor, is_known: Tensor, weights: Tensor, width: int) -> Tensor:
    """The log odds of each cell, given the `levels` of those before it. Each world has weights."""
    steps, chances = torch.arange(odds.shape[1])[:, None], odds.softmax(1)
    mean = (chances * steps).sum(1)
    scale = ((chances * steps**2).sum(1) - mean**2 + _FLOOR).rsqrt()
    surprises = ((levels - mean) * scale * is_known).reshape(1, len(odds), -1, width)
    kernels = functional.pad(weights, (0, EARLIER + 1)).reshape(len(odds), 1, 2 * REACH + 1, -1)
    pull = functional.conv2d(surprises, kernels, padding=REACH, groups=len(odds))
    # Linear in the surprises, which average zero, so that a count's mean stays what it was.
    factor = (1 + pull.reshape(len(odds), -1) * scale).clamp(min=_LEAST)
    return odds + factor.log()[:, None] * steps


def lean(chances: Tensor, lots: Tensor, is_free: Tensor, weights: Tensor, width: int) -> None:
    """Make relative chances those of `leaned`, for the levels that these lots then draw."""
    given = (t.detach().contiguous().numpy() for t in (lots, is_free, weights))
    _lean(chances.numpy(), *given, width)


@cached
@numba.njit(nogil=True, error_model="numpy", fastmath=True)
def _lean(
    chances: np.ndarray, lots: np.ndarray, is_free: np.ndarray, weights: np.ndarray, width: int
) -> None:
    worlds, count, cells = chances.shape
    side, own = 2 * REACH + 1, np.empty(count)
    for w in range(worlds):
        surprises = np.zeros((cells // width + REACH, width + 2 * REACH), np.float32)
        for n in np.flatnonzero(is_free[w]):
            y, x = divmod(n, width)
            total = mean = square = pull = 0.0
            for k in range(count):
                own[k] = chances[w, k, n]
                total, mean, square = total + own[k], mean + k * own[k], square + k * k * own[k]
            for e in range(EARLIER):
                pull += weights[e] * surprises[y + e // side, x + e % side]
            mean /= total
            scale = 1 / np.sqrt(square / total - mean * mean + _FLOOR)
            factor, power, total = max(1 + pull * scale, _LEAST), 1.0, 0.0
            for k in range(count):
                own[k] *= power
                power, total = power * factor, total + own[k]
            level, below, share = 0, 0.0, 1 / total
            for k in range(count):
                level += (k > 0) & (lots[w, n] >= below)
                chances[w, k, n] = max(own[k] * share, 1e-20)
                below += own[k] * share
            surprises[y + REACH, x + REACH] = (level - mean) * scale

"""Sequential sampling, by which one pass of a network draws cells that depend on each other.

Cells that are drawn independently gain and lose animals by chance, where real ones only move, and
that noise piles up into clumps. So cells are sampled in a sweep along the rows, and each one's odds
are corrected by a weighted sum of the standardised residuals of the cells just before it.
Maps of odds or chances are (worlds, levels, cells).
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from supersim.compiler import cached
from supersim.learned.networks._maps import is_traced
from supersim.learned.world_model._match_total import drawn_levels

REACH = 3
#: The cells within reach that come before a cell.
EARLIER = (2 * REACH + 1) ** 2 // 2
FLOOR, LEAST = 0.1, 0.1  # added to a cell's variance, and the least factor. Both chosen.
#: Of the ONNX operator that stands for `sample_levels` in a traced graph.
DOMAIN = "supersim"


def moments(chances: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each cell's level."""
    steps = torch.arange(chances.shape[1])[:, None]
    mean = (chances * steps).sum(1)
    return mean, (chances * steps**2).sum(1) - mean**2


def corrected_odds(
    odds: Tensor, levels: Tensor, is_known: Tensor, weights: Tensor, width: int
) -> Tensor:
    """The log odds of each cell, given the `levels` of those before it. Each world has weights."""
    mean, variance = moments(odds.softmax(1))
    scale = (variance + FLOOR).rsqrt()
    residuals = ((levels - mean) * scale * is_known).reshape(1, len(odds), -1, width)
    kernels = functional.pad(weights, (0, EARLIER + 1)).reshape(len(odds), 1, 2 * REACH + 1, -1)
    pull = functional.conv2d(residuals, kernels, padding=REACH, groups=len(odds))
    # Linear in the residuals, which average zero, so that a count's mean stays what it was.
    factor = (1 + pull.reshape(len(odds), -1) * scale).clamp(min=LEAST)
    return odds + factor.log()[:, None] * torch.arange(odds.shape[1])[:, None]


def sample_levels(
    chances: Tensor,
    uniforms: Tensor,
    is_free: Tensor,
    weights: Tensor,
    width: int,
    total: Tensor | None,
    most: float,
) -> Tensor:
    """As `drawn_levels`, by the sweep. It leaves in `chances` those of `corrected_odds`.

    The compiled loops are the fastest, but cannot be exported. So they are written a second time,
    in `export/_level_loops.py`, and tests/web/test_world_graph.py compares the two.
    """
    if is_traced(chances):
        kernel = functional.pad(weights, (0, REACH + 1)).reshape(1, 1, REACH + 1, -1)
        inputs = [chances[0], uniforms, is_free, kernel, *([] if total is None else [total[0]])]
        count, cells = chances.shape[1:]
        sizes: Any = {"count": count, "most": float(most), "plane": [cells // width, width]}
        name, inputs = f"{DOMAIN}::levels", [own.float() for own in inputs]
        return torch.onnx.ops.symbolic(
            name, inputs, sizes, dtype=torch.float32, shape=uniforms.shape, version=1
        )
    given = (t.detach().contiguous().numpy() for t in (uniforms, is_free, weights))
    _sweep(chances.numpy(), *given, width)
    return drawn_levels(chances, uniforms, total, is_free, most)


@cached
@numba.njit(nogil=True, error_model="numpy", fastmath=True)
def _sweep(
    chances: np.ndarray, uniforms: np.ndarray, is_free: np.ndarray, weights: np.ndarray, width: int
) -> None:
    worlds, count, cells = chances.shape
    side, own = 2 * REACH + 1, np.empty(count)
    for w in range(worlds):
        residuals = np.zeros((cells // width + REACH, width + 2 * REACH), np.float32)
        for n in np.flatnonzero(is_free[w]):
            y, x = divmod(n, width)
            total = mean = square = pull = 0.0
            for k in range(count):
                own[k] = chances[w, k, n]
                total, mean, square = total + own[k], mean + k * own[k], square + k * k * own[k]
            for e in range(EARLIER):
                pull += weights[e] * residuals[y + e // side, x + e % side]
            mean /= total
            scale = 1 / np.sqrt(square / total - mean * mean + FLOOR)
            factor, power, total = max(1 + pull * scale, LEAST), 1.0, 0.0
            for k in range(count):
                own[k] *= power
                power, total = power * factor, total + own[k]
            level, below, share = 0, 0.0, 1 / total
            for k in range(count):
                level += (k > 0) & (uniforms[w, n] >= below)
                chances[w, k, n] = max(own[k] * share, 1e-20)
                below += own[k] * share
            residuals[y + REACH, x + REACH] = (level - mean) * scale

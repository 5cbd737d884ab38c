"""Make a drawn map agree with its total, by the changes that are least unlikely under its odds.

Maps are flat here: (worlds, cells).
"""

import numba
import numpy as np
import torch
from torch import Tensor

from supersim.compiler import cached

TINY, _ROUNDS = 1e-7, 40


def drawn_levels(
    chances: Tensor, uniforms: Tensor, total: Tensor | None, is_free: Tensor, most: float
) -> Tensor:
    """Whole numbers from 0 to `most`, by the relative chances of (worlds, levels, cells).

    A cell's level is where its uniform falls among those. To reach the total, the cells whose
    uniforms fell nearest to the next level go first, by one each.
    """
    totals = torch.full((len(uniforms),), torch.nan) if total is None else total
    arrays = (t.contiguous().numpy() for t in (chances, uniforms, totals.double(), is_free))
    return torch.from_numpy(_drawn_levels(*arrays, float(most)))


@cached
@numba.njit(nogil=True, error_model="numpy")
def _drawn_levels(
    chances: np.ndarray, uniforms: np.ndarray, totals: np.ndarray, is_free: np.ndarray, most: float
) -> np.ndarray:
    worlds, count, cells = chances.shape
    found, ease = np.zeros((worlds, cells), np.float32), np.empty(cells)
    below = np.zeros((count + 1, cells), np.float32)
    for w in range(worlds):
        levels, u, free = found[w], uniforms[w], is_free[w]
        for k in range(count):
            for n in range(cells):
                below[k + 1, n] = below[k, n] + chances[w, k, n]
        for k in range(1, count):
            for n in range(cells):
                levels[n] += np.float32((u[n] * below[count, n] >= below[k, n]) & free[n])
        short = totals[w] - levels.astype(np.float64).sum()
        while abs(short) >= 1:
            way = 1 if short > 0 else -1
            for n in range(cells):
                edge = int(levels[n]) + (way > 0)
                under = below[min(edge, count), n] / below[count, n]
                odds = (u[n] + TINY) * (1 - under + TINY) / (1 - u[n]) / (under + TINY)
                odds = odds if way > 0 else 1 / odds
                # Past the last level, the fullest cells are the last to gain and the first to lose.
                odds *= 1.0 if edge < count else (TINY / (edge - count + 1)) ** (4 * way)
                ease[n] = odds if free[n] and 0 <= levels[n] + way <= most else -1.0
            number = min(int(abs(short)), cells)
            least, before = max(np.partition(ease, cells - number)[cells - number], 0.0), short
            for n in range(cells):
                if ease[n] >= least and abs(short) >= 1:
                    levels[n] += way
                    short -= way
            if short == before:
                break
    return found


def matched_amounts(
    values: Tensor, slack: Tensor, total: Tensor, is_free: Tensor, low: float, high: float
) -> Tensor:
    """Each cell takes a share of the difference in proportion to its `slack`, within the bounds."""
    values, slack = values.double(), slack.double().clamp(min=1e-30) * is_free
    for _ in range(_ROUNDS):
        short = (total - values.sum(1))[:, None]
        short = short * (short.abs() > 1e-14 * values.abs().sum(1, keepdim=True))
        if not short.any():
            break
        shares = slack * torch.where(short > 0, values < high, values > low)
        moved = values + short * shares / shares.sum(1, keepdim=True).clamp(min=1e-300)
        values = torch.where(is_free, moved.clamp(low, high), values)
    return values


def made_whole(values: Tensor, uniforms: Tensor, total: Tensor | None) -> Tensor:
    """Rounded up with the chance of its fraction, in just so many cells as the total needs."""
    floor = values.floor()
    if total is None:
        return floor + (uniforms < values - floor)
    ease = (values - floor).logit(1e-9) - uniforms.logit(1e-7)
    return floor + _best(ease, values > floor, (total - floor.sum(1)).round().clamp(min=0))


def _best(scores: Tensor, is_open: Tensor, number: Tensor) -> Tensor:
    """1 for the best `number` of each world's open cells."""
    most = min(int(number.max()), scores.shape[1])
    best = scores.masked_fill(~is_open, -torch.inf).topk(most)
    chosen = (torch.arange(most) < number[:, None]) & (best.values > -torch.inf)
    return torch.zeros_like(scores).scatter_(1, best.indices, chosen.to(scores.dtype))

"""Log weights: their effective sample size, and resampling. Each works along the last axis."""

import math
from typing import NamedTuple

import numba
import numpy as np

from supersim.compiler import cached

_NEGLIGIBLE = -50.0  # a log weight this far below the greatest adds nothing to their sum


def shares(logs: np.ndarray) -> np.ndarray:
    """They sum to 1. Where all are -inf, they are equal."""
    best = logs.max(axis=-1, keepdims=True)
    is_impossible = np.isinf(best)
    weights = np.exp(np.where(is_impossible, 0, logs - np.where(is_impossible, 0, best)))
    return weights / weights.sum(axis=-1, keepdims=True)


def log_mean(logs: np.ndarray) -> np.ndarray:
    return logs.max(axis=-1) - np.log(shares(logs).max(axis=-1) * logs.shape[-1])


def effective_size(logs: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(logs.max(axis=-1)), 0, 1 / (shares(logs) ** 2).sum(axis=-1))


class Resampled(NamedTuple):
    #: Places in the flattened array, in rising order.
    parents: np.ndarray
    #: For each row, as from `log_mean` and `effective_size`.
    log_means: np.ndarray
    effective_sizes: np.ndarray


def resampled(logs: np.ndarray, rng: np.random.Generator) -> Resampled:
    """Systematic resampling within each row."""
    rows = np.ascontiguousarray(logs, float).reshape(-1, logs.shape[-1])
    return Resampled(*_systematic(rows, rng.uniform(0, 1 - 1e-9, len(rows))))


@cached
@numba.njit(nogil=True, error_model="numpy")
def _systematic(logs: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, size = logs.shape
    parents, edges = np.empty(rows * size + 1, np.int64), np.empty(size)
    log_means, sizes = np.empty(rows), np.empty(rows)
    for row in range(rows):
        best, total, squares, first = -math.inf, 0.0, 0.0, row * size
        for k in range(size):
            best = max(best, logs[row, k])
        for k in range(size):
            gap = logs[row, k] - best if math.isfinite(best) else 0.0
            weight = math.exp(gap) if gap > _NEGLIGIBLE else 0.0
            total, squares = total + weight, squares + weight * weight
            edges[k], parents[first + k] = total, first
        log_means[row] = best + math.log(total / size)
        sizes[row] = total * total / squares if math.isfinite(best) else 0.0
        # Mark where each world's copies begin, and fill in: a loop for each would be mispredicted.
        for k in range(1, size):
            parents[first + min(int(size * (edges[k - 1] / total) + offsets[row]), size)] = (
                first + k
            )
        for k in range(first + 1, first + size):
            parents[k] = max(parents[k], parents[k - 1])
    return parents[:-1], log_means, sizes

"""Log weights: their effective sample size, and resampling. Each works along the last axis."""

import numpy as np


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


def resampled(logs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling within each row: places in the flattened array, in rising order."""
    rows = np.atleast_2d(logs)
    size = rows.shape[1]
    edges = shares(rows).cumsum(axis=1)
    reached = np.floor(size * (edges / edges[:, -1:]) + rng.uniform(0, 1 - 1e-9, (len(rows), 1)))
    return np.repeat(np.arange(rows.size), np.diff(reached, prepend=0).astype(int).ravel())

"""Conditional logistic regression: which of each set of candidates was chosen."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

_BLOCK = 2**18  # numbers of a design at a time, so that they stay in the cache
_MOST_ITERATIONS, _RIDGE = 60, 1e-6


class Estimate(NamedTuple):
    coefficients: np.ndarray
    covariance: np.ndarray
    log_likelihood: float


def maximise(design: np.ndarray, offset: np.ndarray, start: np.ndarray | None = None) -> Estimate:
    """By Newton's method. `design` is (sets, candidates, terms), and the first of a set was chosen.

    Its terms should be of about unit size. A slight ridge keeps finite a coefficient that the data
    do not bound, whose variance is then huge. `offset` is -inf for what is no candidate.
    """
    found = np.zeros(design.shape[-1]) if start is None else start
    value, slope, information = _derivatives(design, offset, found)
    for _ in range(_MOST_ITERATIONS):
        change = np.linalg.solve(information, slope)
        if slope @ change < 1e-7:
            break
        while (trial := _derivatives(design, offset, found + change))[0] < value - 1e-6:
            change /= 2
        found, (value, slope, information) = found + change, trial
    return Estimate(found, np.linalg.inv(information), value)


def _derivatives(
    design: np.ndarray, offset: np.ndarray, at: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    value, slope, information = -_RIDGE * at @ at / 2, -_RIDGE * at, _RIDGE * np.eye(len(at))
    size = max(1, _BLOCK // max(design[0].size, 1))
    for first in range(0, len(design), size):
        terms = design[first : first + size].astype(float)
        scores = terms @ at + offset[first : first + size]
        scores -= logsumexp(scores, axis=1, keepdims=True)
        chances = np.exp(scores)
        terms -= chances[:, None] @ terms
        weighed = (terms * np.sqrt(chances)[..., None]).reshape(chances.size, len(at))
        value, slope = value + scores[:, 0].sum(), slope + terms[:, 0].sum(axis=0)
        information += weighed.T @ weighed
    return float(value), slope, information


def between_variance(estimates: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Of the true coefficients among groups, along the first axis (DerSimonian and Laird 1986)."""
    if len(estimates) < 2:
        return np.zeros(estimates.shape[1:])
    weights = 1 / variances
    total = weights.sum(axis=0)
    scatter = (weights * (estimates - (weights * estimates).sum(axis=0) / total) ** 2).sum(axis=0)
    room = np.maximum(total - (weights**2).sum(axis=0) / total, 1e-300)
    return np.maximum(scatter - (len(estimates) - 1), 0) / room

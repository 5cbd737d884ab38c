"""The highest point of the posterior, by gradients from several starts.

A gradient is one batch of worlds, by central differences through the compiled solver. So it serves
every model without chance, with transport, forcing and pulses, and not only what `ss.solve` takes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

_SCREENED = 250  # draws from the prior for each start, of which the best are climbed from
_NUDGE, _STRIDE = 1e-5, 1e-3  # for slopes and for curvature, in standard deviations of the prior
_REACH = 8.0

LogDensity = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Optima:
    """Where each maximise ended, and how high, from the highest down."""

    points: np.ndarray
    heights: np.ndarray


def maximise(
    height: LogDensity,
    shape: tuple[int, int],
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
) -> Optima | None:
    """None if no draw from the prior has any height."""
    starts, d = shape
    screened = rng.standard_normal((_SCREENED * starts, d))
    heights, ends = height(screened), []
    for k in (k for k in np.argsort(-heights)[:starts] if np.isfinite(heights[k])):
        ends.append(_local_maximum(height, screened[k]))
        on_progress(1 / starts)
    if not ends:
        return None
    ends.sort(key=lambda end: end.fun)
    return Optima(np.array([e.x for e in ends]), -np.array([e.fun for e in ends]))


def laplace(height: LogDensity, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the normal distribution that curves as the nearest summit does."""
    top = _local_maximum(height, start).x
    slopes = [
        _descent(top + stride, height, 0)[1] - _descent(top - stride, height, 0)[1]
        for stride in _STRIDE * np.eye(len(top))
    ]
    curvature = np.array(slopes) / (2 * _STRIDE)
    steepness, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return top, axes / np.maximum(steepness, 1) @ axes.T  # never wider than the prior


def _local_maximum(height: LogDensity, start: np.ndarray) -> Any:
    worst, bounds = abs(height(start[None])[0]) * 2 + 100, [(-_REACH, _REACH)] * len(start)
    return minimize(_descent, start, (height, worst), "L-BFGS-B", True, bounds=bounds)


def _descent(point: np.ndarray, height: LogDensity, worst: float) -> tuple[float, np.ndarray]:
    d = len(point)
    found = height(point + _NUDGE * np.vstack([np.zeros(d), np.eye(d), -np.eye(d)]))
    if not np.isfinite(found).all():  # a finite loss, from which the line search backs away
        return worst, np.zeros(d)
    return -found[0], (found[d + 1 :] - found[1 : d + 1]) / (2 * _NUDGE)

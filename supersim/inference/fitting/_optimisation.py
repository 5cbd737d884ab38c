"""The mode of the posterior, by gradients from several starts.

A gradient is one batch of worlds, by central differences through the compiled solver. So it serves
every model without chance, with transport, forcing and pulses, and not only what `ss.solve` takes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

_SCREENED = 250  # draws from the prior for each start, of which the best become the starts
_SLOPE_STEP, _CURVATURE_STEP = 1e-5, 1e-3  # in standard deviations of the prior
_BOUND = 8.0

LogDensity = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Optima:
    """Where each optimisation ended, and its log density, from the highest down."""

    points: np.ndarray
    log_densities: np.ndarray


def maximise(
    log_density: LogDensity,
    shape: tuple[int, int],
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
) -> Optima | None:
    """None if no draw from the prior has a finite log density."""
    starts, d = shape
    screened = rng.standard_normal((_SCREENED * starts, d))
    log_densities, ends = log_density(screened), []
    for k in (k for k in np.argsort(-log_densities)[:starts] if np.isfinite(log_densities[k])):
        ends.append(_local_maximum(log_density, screened[k]))
        on_progress(1 / starts)
    if not ends:
        return None
    ends.sort(key=lambda end: end.fun)
    return Optima(np.array([e.x for e in ends]), -np.array([e.fun for e in ends]))


def laplace(log_density: LogDensity, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of Laplace's normal approximation at the nearest mode."""
    top = _local_maximum(log_density, start).x
    slopes = [
        _loss(top + step, log_density, 0)[1] - _loss(top - step, log_density, 0)[1]
        for step in _CURVATURE_STEP * np.eye(len(top))
    ]
    curvature = np.array(slopes) / (2 * _CURVATURE_STEP)
    steepness, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return top, axes / np.maximum(steepness, 1) @ axes.T  # never wider than the prior


def _local_maximum(log_density: LogDensity, start: np.ndarray) -> Any:
    worst, bounds = abs(log_density(start[None])[0]) * 2 + 100, [(-_BOUND, _BOUND)] * len(start)
    return minimize(_loss, start, (log_density, worst), "L-BFGS-B", True, bounds=bounds)


def _loss(point: np.ndarray, log_density: LogDensity, worst: float) -> tuple[float, np.ndarray]:
    """The negative log density, and its gradient."""
    d = len(point)
    found = log_density(point + _SLOPE_STEP * np.vstack([np.zeros(d), np.eye(d), -np.eye(d)]))
    if not np.isfinite(found).all():  # a finite loss, from which the line search backs away
        return worst, np.zeros(d)
    return -found[0], (found[d + 1 :] - found[1 : d + 1]) / (2 * _SLOPE_STEP)

"""The forecasts that a model must beat.

Each takes the logs of earlier counts on an even grid of times, with NaN in the gaps and the present
last, and gives an ensemble for a time `ahead` places on. Each is a distribution, which scores
better than a single number would.
"""

import numpy as np
from scipy.special import ndtri

_SCORES = ndtri((np.arange(500) + 0.5) / 500)


def persistence(past: np.ndarray, ahead: int) -> np.ndarray:
    """The last count, plus or minus each change that has been seen over as long."""
    last = np.flatnonzero(~np.isnan(past))[-1]
    apart = ahead + len(past) - 1 - last
    changes = _known(past[apart:] - past[:-apart]) if apart < len(past) else np.zeros(0)
    return past[last] + (np.concatenate([changes, -changes]) if len(changes) else np.zeros(1))


def climatology(past: np.ndarray, ahead: int) -> np.ndarray:
    """Any of the earlier counts."""
    return _known(past)


def autoregression(past: np.ndarray, ahead: int) -> np.ndarray:
    """AR(2) by least squares, with normal errors. NaN if there are too few runs of three counts."""
    rows = np.column_stack([np.ones(len(past))[2:], past[1:-1], past[:-2], past[2:]])
    if len(rows := rows[~np.isnan(rows).any(axis=1)]) < 5:
        return np.full(1, np.nan)
    constant, *slopes = fitted = np.linalg.lstsq(rows[:, :3], rows[:, 3])[0]
    noise = ((rows[:, 3] - rows[:, :3] @ fitted) ** 2).sum() / (len(rows) - 3)
    # A Kalman filter from the last two counts in a row, so that a count after a gap is used.
    begin = np.flatnonzero(~np.isnan(past[1:] + past[:-1]))[-1] + 1
    mean, spread, step = past[[begin, begin - 1]], np.zeros((2, 2)), np.array([slopes, [1, 0]])
    for value in [*past[begin + 1 :], *[np.nan] * ahead]:
        mean, spread = step @ mean + [constant, 0], step @ spread @ step.T + np.diag([noise, 0])
        if not np.isnan(value):
            gain = spread[:, 0] / max(spread[0, 0], 1e-300)
            mean, spread = mean + gain * (value - mean[0]), spread - np.outer(gain, spread[0])
    return mean[0] + np.sqrt(spread[0, 0]) * _SCORES


BASELINES = {"persistence": persistence, "climatology": climatology, "AR(2)": autoregression}


def _known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]

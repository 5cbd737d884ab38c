"""Scores of forecasts against what was observed."""

from typing import Any

import numpy as np


def crps(ensemble: np.ndarray, observed: np.ndarray | float) -> Any:
    """The fair continuous ranked probability score, which does not penalise a small ensemble.

    It is E|X - y| - E|X - X'| / 2, where X and X' are distinct members and y is the observation.
    The members lie along the first axis, and each place on the other axes gets its own score.
    """
    n = len(members := np.sort(ensemble, axis=0))
    # The sum of |X - X'| over all pairs is a weighted sum of the sorted members.
    between = np.moveaxis(members, 0, -1) @ (2 * np.arange(n) - n + 1) / max(n * (n - 1), 1)
    return abs(members - observed).mean(axis=0) - between

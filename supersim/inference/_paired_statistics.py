"""The statistics of a fidelity report, and the verdict on each from its pairs of worlds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from supersim.core._model import Model
from supersim.core._state import Species
from supersim.inference import _cycles
from supersim.inference._shaken_runs import Runs

_RELATIVE = ("abundance", "variability", "period")
_FEWEST_CYCLES, _LEVEL = 3, 0.95


def statistics(
    first: Runs, second: Runs, model: Model, times: np.ndarray
) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """Each kind and name, with its value in each world of the two models."""
    for name in first.series:
        both = first.series[name], second.series[name]
        # A mean over no animals is NaN, which counts as nothing.
        one, other = (np.nan_to_num(values) for values in both)
        size = abs(one).mean() or abs(other).mean() or 1.0
        if not np.allclose([one, other], one[:, :1], rtol=0, atol=1e-9 * size):
            yield "abundance", name, one.mean(axis=1), other.mean(axis=1)
            if max(one.std(axis=1).mean(), other.std(axis=1).mean()) > 1e-9 * size:
                yield "variability", name, one.std(axis=1), other.std(axis=1)
            if _has_cycle(one, times):
                yield "period", name, cycle_period(one, times), cycle_period(other, times)
            if isinstance(model.state.get(name.removesuffix(".total")), Species):
                yield "extinction", name, (one[:, -1] == 0) * 1.0, (other[:, -1] == 0) * 1.0
            after = slice(-first.shaken[name].shape[1], None)
            moved = [
                (np.nan_to_num(runs.shaken[name]) - values[:, after]).mean(axis=1) / size
                for runs, values in ((first, one), (second, other))
            ]
            yield "response", name, moved[0], moved[1]
        if name in first.patterns and name in second.patterns:
            maps = first.patterns[name], second.patterns[name]
            if not all((values == maps[0][:, :1]).all() for values in maps):
                yield "pattern", name, maps[0].mean(axis=1), maps[1].mean(axis=1)


def cycle_period(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """One that never changes has a period as long as the run."""
    scaled = (values - values.mean(axis=1)[:, None]) / (values.std(axis=1)[:, None] + 1e-300)
    return np.nan_to_num(_cycles.period(np.exp(scaled), times), nan=np.ptp(times))


def _has_cycle(values: np.ndarray, times: np.ndarray) -> bool:
    """Whether most worlds agree on a period, to within a quarter, and it recurs within the run."""
    low, middle, high = np.quantile(cycle_period(values, times), [0.25, 0.5, 0.75])
    return bool(middle * _FEWEST_CYCLES <= np.ptp(times) and high - low < middle / 4)


def judged(kind: str, one: np.ndarray, other: np.ndarray, margin: float) -> tuple[Any, ...]:
    gaps = other - one
    if kind in _RELATIVE:
        gaps = gaps / (abs(one.mean()) or abs(other.mean()) or 1.0)
    # Agresti and Min's (2005) added pairs, or worlds that all agree would give no interval at all.
    spread = np.sqrt(((gaps - gaps.mean()) ** 2).sum() + (kind == "extinction")) / math.sqrt(
        len(gaps) * (len(gaps) - 1)
    )
    half = stats.t.ppf((1 + _LEVEL) / 2, len(gaps) - 1) * spread
    low, high = gaps.mean() - half, gaps.mean() + half
    is_beyond = low > margin or high < -margin
    is_within = -margin <= low and high <= margin
    verdict = "passed" if is_within else "failed" if is_beyond else "unclear"
    return one.mean(), other.mean(), gaps.mean(), low, high, margin, verdict

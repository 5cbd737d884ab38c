"""A test that needs no chosen statistic: can a classifier tell whose worlds are whose?

It is a decision stump, cross-validated in two folds. Both worlds of a pair are in one fold, since
they share random numbers. A world counts as told apart only if it clears the stump's threshold by
half a margin. So models that agree within their margins cannot be separated, even with no noise.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from supersim.inference._space_statistics import correlation
from supersim.inference.comparison._paired_statistics import MARGINS, Phrase, Statistic, mean_of
from supersim.inference.comparison._perturbed_runs import Runs
from supersim.inference.comparison._series_statistics import PairedSeries
from supersim.inference.comparison._summary_statistics import thirds

# All chosen.
_QUANTILES, _LAGS, _MOST_SERIES = (0, 0.05, 0.25, 0.75, 0.95, 1), (1, 2, 4, 8, 16), 12
_LEVEL_MARGIN, _CORRELATION_MARGIN, _DETAIL_MARGIN = 2.0, 0.2, 0.4
_THRESHOLDS, _SLIGHT = np.linspace(0.1, 0.9, 9), 0.02

#: What it is, and its values of shape (worlds, parts) in each model, in margins.
Feature = tuple[str, np.ndarray, np.ndarray]


def classified(
    statistics: list[Statistic],
    series: list[PairedSeries],
    runs: tuple[Runs, Runs],
    margins: Mapping[str, float],
) -> Statistic:
    """Whether each world is taken for the candidate's, by a stump that never saw it."""
    features = [*_features(statistics, series, runs, margins)]
    names = [name for name, one, _ in features for _ in range(one.shape[1])]
    one, other = (np.concatenate([feature[k] for feature in features], axis=1) for k in (1, 2))
    middle = mean_of(np.concatenate([one, other]))
    # The distance from the usual value shows a difference of variance.
    one, other = (np.concatenate([v, abs(v - middle)], axis=1) for v in (one, other))
    taken, is_odd, used = np.zeros((2, len(one))), np.arange(len(one)) % 2 == 1, []
    for is_held in (is_odd, ~is_odd):
        k, sign, threshold = _stump(one[~is_held], other[~is_held])
        taken[:, is_held] = _taken(one[is_held, k], other[is_held, k], sign, threshold)
        used.append(names[k % len(names)])
    taken[1] = taken[1] if taken[1].mean() > taken[0].mean() else taken[0]
    by = " and ".join(dict.fromkeys(used))
    text = f"a classifier that goes by {by} tells the worlds apart {{}} than chance would"
    words = Phrase(text, "less often", "more often", "percentage points", 50, 50)
    return Statistic("classifier", "", taken[0], taken[1], [words], is_one_sided=True)


def _stump(one: np.ndarray, other: np.ndarray) -> tuple[int, int, float]:
    """The feature, the side and the threshold that tell the most worlds apart."""
    pooled = np.sort(np.nan_to_num(np.concatenate([one, other])), axis=0)
    at = (_THRESHOLDS * (len(pooled) - 1)).astype(int)
    thresholds = np.vstack([(pooled[at] + pooled[at + 1]) / 2, pooled.mean(axis=0)])
    gains = [
        [-np.subtract(*_taken(one, other, sign, t).mean(axis=1)) for t in thresholds]
        for sign in (1, -1)
    ]
    side, t, k = np.unravel_index(np.argmax(gains), np.shape(gains))
    return int(k), 1 - 2 * int(side), thresholds[t, k]


def _taken(
    one: np.ndarray, other: np.ndarray, sign: int, threshold: np.ndarray | float
) -> np.ndarray:
    """A world within half a margin of the threshold is counted as a mistake."""
    return np.array([~(sign * (one - threshold) < -0.5), sign * (other - threshold) > 0.5], float)


def _features(
    statistics: list[Statistic],
    every: list[PairedSeries],
    runs: tuple[Runs, Runs],
    margins: Mapping[str, float],
) -> Iterator[Feature]:
    """Margins that the user has widened widen those of what no statistic sees."""
    slack = max([1, *(s.margin(margins) / MARGINS[s.kind] for s in statistics)])
    for statistic in statistics:
        if statistic.kind not in ("scatter", "failure"):  # which are not of one world
            unit = statistic.scale * statistic.margin(margins)
            yield statistic.row, statistic.one / unit, statistic.other / unit
    for series in every:
        one, other = (np.quantile(v, _QUANTILES, axis=1).T for v in (series.one, series.other))
        level = np.maximum(mean_of(abs(one)), series.size)
        unit = level * MARGINS["course"] * _LEVEL_MARGIN * slack
        yield f"the range of {series.name}", one / unit, other / unit
    # About one curve for both. Each model's own would mark its worlds with its own noise.
    noisy = [
        (series.name, (both := np.array([series.one, series.other])) - both.mean(axis=(0, 1)))
        for series in every[:_MOST_SERIES]
        if series.one.std(axis=0).mean() > _SLIGHT * series.size
    ]
    for (name, own), (partner, theirs) in itertools.product(noisy, repeat=2):
        times = own[0].shape[1]
        lags = [lag for lag in (0, *_LAGS) if 4 * lag < times]
        one, other = (
            np.transpose([correlation(a[:, lag:], b[:, : times - lag]) for lag in lags])
            / (_CORRELATION_MARGIN * slack)
            for a, b in zip(own, theirs, strict=True)
        )
        about = f"{name} with {'its own past' if name == partner else partner}"
        yield f"the correlation of {about}", one, other
    for kind, name in (key for key in runs[0].summaries if key[0] == "detail"):
        one, other = (thirds(r.summaries[kind, name]) for r in runs)
        unit = np.fmax(abs(mean_of(one)), 1 / one.shape[2]) * _DETAIL_MARGIN * slack
        yield f"the map of {name}", *((v / unit).reshape(len(v), -1) for v in (one, other))  # type: ignore[misc]

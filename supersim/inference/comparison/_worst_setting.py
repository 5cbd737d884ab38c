"""The search for the values of some parameters at which a candidate is furthest off."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from supersim import Model
from supersim.inference.comparison._paired_statistics import Statistic
from supersim.inference.comparison._perturbed_runs import Runs, fresh_seed
from supersim.learned.training import latin_hypercube

# All chosen.
ROUNDS = 3
_NEIGHBOURS = (1, 3, 8)  # over which differences are averaged, to see narrow faults and faint ones
_NOISE = 3.0  # standard errors that count as much as a margin
_OF_MANY = ("scatter", "association")  # of which one pair of worlds says too little

Setting = dict[str, float]


@dataclass(frozen=True)
class SettingSearch:
    """Each setting was tried in one pair of worlds, so this is a guide and no verdict."""

    worst: Setting
    #: For each parameter, its value in each setting.
    settings: dict[str, np.ndarray]
    #: Whether the candidate seems to be beyond a margin there.
    is_suspect: np.ndarray


def searched(
    model: Model,
    ranges: Mapping[str, list[float]],
    pairs: int,
    seed: int,
    run: Callable[[Mapping[str, np.ndarray], int], tuple[Runs, Runs]],
    compare: Callable[[Runs, Runs], list[Statistic]],
    margins: Mapping[str, float],
) -> SettingSearch:
    """A Latin hypercube of `pairs` settings, and then more of them in each further round.

    Half of those lie near the largest differences. The others lie where the reference changes most
    from one setting to the next, since that is where a tipping point is.
    """
    low, high = np.transpose(list(ranges.values()))
    rng = np.random.default_rng(fresh_seed(seed, "settings"))
    draws, rounds, points = latin_hypercube(model, ranges, pairs, seed), [], np.empty((0, len(low)))
    for k in range(ROUNDS):
        rounds.append(run(draws, fresh_seed(seed, f"round {k}")))
        points = np.vstack([points, (np.transpose([*draws.values()]) - low) / (high - low)])
        statistics = compare(*(Runs.joined([sides[k] for sides in rounds]) for k in (0, 1)))
        nearest = np.argsort(cdist(points, points), axis=1, kind="stable")
        scores = _scores(statistics, nearest, margins)
        new = _refined(points, nearest, scores.mean(axis=0), statistics, pairs, rng)
        draws = _named(model, ranges, low + new * (high - low))
    settings = _named(model, ranges, low + points * (high - low))
    worst = scores.mean(axis=0).argmax()
    values = {name: float(tried[worst]) for name, tried in settings.items()}
    return SettingSearch(values, settings, scores.max(axis=0) > 1)


def _named(
    model: Model, ranges: Mapping[str, list[float]], points: np.ndarray
) -> dict[str, np.ndarray]:
    return {
        name: (values.round() if model.parameters[name].whole else values).clip(*ranges[name])
        for name, values in zip(ranges, points.T, strict=True)
    }


def _scores(
    statistics: list[Statistic], nearest: np.ndarray, margins: Mapping[str, float]
) -> np.ndarray:
    """For each number of neighbours and each setting, the largest difference in margins."""
    scores = np.zeros((len(_NEIGHBOURS), len(nearest)))
    for statistic in (s for s in statistics if s.kind not in _OF_MANY):
        gaps = np.nan_to_num(statistic.gaps)
        if statistic.kind == "abundance":  # of the level at that setting, and not over the range
            level = abs(statistic.one)[nearest[:, : _NEIGHBOURS[-1]]].mean(axis=1)
            gaps = gaps / np.clip(level / statistic.scale, 0.1, None)
        noise = np.median(abs(gaps - gaps[nearest[:, 1]]), axis=0)
        margin = max(statistic.margin(margins), 0.01)
        for row, count in zip(scores, _NEIGHBOURS, strict=True):
            means = abs(gaps[nearest[:, :count]].mean(axis=1))
            np.maximum(row, (means / (margin + _NOISE * noise / count**0.5)).max(axis=1), out=row)
    return scores


def _refined(
    points: np.ndarray,
    nearest: np.ndarray,
    scores: np.ndarray,
    statistics: list[Statistic],
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """New points, each on the line from an old one to one of its neighbours."""
    around = nearest[:, 1 : 1 + 2 * points.shape[1]]
    levels = [s.one / s.scale for s in statistics if s.kind in ("abundance", "course")]
    outcomes = np.nan_to_num(np.hstack([np.zeros((len(points), 1)), *levels]))
    jumps = abs(outcomes[around] - outcomes[:, None]).max(axis=2)
    found = []
    for weights in (jumps, scores[:, None] + scores[around]):
        chances = (weights.ravel() / (weights.max() or 1)) ** 4 + 1e-9
        lines = rng.choice(len(chances), count // 2, p=chances / chances.sum())
        begin, end = points[lines // around.shape[1]], points[around.ravel()[lines]]
        found.append(begin + rng.random((len(lines), 1)) * (end - begin))
    return np.vstack(found)

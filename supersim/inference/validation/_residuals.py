"""Statistics that compare each survey with all the others, and so need no chosen pattern.

Surveys come in blocks, so each is first cut down to a few arrays by `condensed`. The rest works on
those of all the surveys, with the data's among them, and treats every row alike.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.fft import dct
from scipy.sparse import csr_array
from scipy.special import ndtri

from supersim.inference._sentences import LATER, Wording
from supersim.inference._space_statistics import average, correlation, lengths
from supersim.inference.patterns._patterns import kinds_of
from supersim.inference.patterns._sample import Sample, extent
from supersim.inference.patterns._spatial_measures import turns, usual_lengths
from supersim.inference.validation import _ranking

_MOST_COUNTS = 2000  # of a series that are judged one by one
_MOST_BINS = 32  # along each side of a map that is judged cell by cell
_WAVES = 5  # along each side, of the cosines that give a map's broad layout
_BROADEST = 12  # features of each kind that enter the test of the whole survey
_OTHER_PERIOD = 0.4  # a cycle that is longer or shorter by this share has no phase to compare
_FEWEST_TIMES, _FEWEST_STEPS = 6, 10
_residual = partial(Wording, is_residual=True)
_COVERAGE = _residual("single counts", "share of the counts of {} within the model's intervals")
_SCATTER = _residual("single counts", "size of the standardised residuals of {}")
_RUNS = _residual("course", "number of runs of {} above or below the model's median")
_AGREEMENT = _residual("position", "correlation of {} with the model's mean map")
_OUTLINES = {
    "course": ("course", "the course of {} through time"),
    "layout": ("position", "the layout of {} on the map"),
    "steps": ("steps", "the distribution of steps of {}"),
    "turns": ("turns", "the distribution of turns of {}"),
    "directions": ("direction", "the distribution of directions of {}"),
}


@dataclass(frozen=True)
class SurveyStatistic:
    """One row of a validation's table."""

    name: str
    wording: Wording
    #: For each survey, with the data's last.
    values: np.ndarray
    unit: str = ""
    #: For each survey, whether it means anything there.
    is_shown: np.ndarray | bool = True
    #: Whether only too much of it in the data counts against the model, as of a distance.
    is_upper: bool = False
    is_fitted: bool = False


def condensed(sample: Sample, *, has_level: bool, is_timed: bool) -> dict[str, np.ndarray]:
    """Without `has_level`, the scale of the counts is left out. Without `is_timed`, their order."""
    found = _of_tracks(sample) if sample.series.is_tracks else _of_counts(sample, has_level)
    return found if is_timed else {k: v for k, v in found.items() if k not in ("counts", "course")}


def _of_counts(sample: Sample, has_level: bool) -> dict[str, np.ndarray]:
    rows, places = np.nonzero(sample.is_counted)
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_COUNTS])
    scale = 1 if has_level else np.exp(sample.logs.mean(axis=1, keepdims=True))
    found = {"counts": sample.values[:, rows[chosen], places[chosen]] / scale}
    if len(sample.times) > 2:
        found["course"] = (sample.means / scale)[..., None]
    if len(sample.times) >= 8:
        found |= {"logs": np.log(sample.positive), "period": sample.period}
        found["has_cycle"] = sample.has_cycle
    if "places" in kinds_of(sample):
        halves = np.nan_to_num(sample.halves)
        cells = (halves.reshape(-1, halves.shape[2]) @ _bins(sample)).reshape(len(halves), 2, -1)
        level = cells.mean(axis=2, keepdims=True)
        found["cells"] = cells - level if sample.is_signed else cells / level
    return found


def _bins(sample: Sample) -> csr_array:
    """It takes the mean of the counted places in each bin. Few places have a bin each."""
    assert sample.series.places is not None
    counted = np.flatnonzero(sample.is_counted.any(axis=0))
    places, bins = sample.series.places[counted], np.arange(len(counted))
    if len(counted) > _MOST_BINS**2:
        steps = np.minimum(_shares(places) * _MOST_BINS, _MOST_BINS - 1).astype(int)
        bins = np.unique(steps @ [1, _MOST_BINS], return_inverse=True)[1]
    shape = len(sample.series.places), bins.max() + 1
    return csr_array((1 / np.bincount(bins)[bins], (counted, bins)), shape)


def _shares(places: np.ndarray) -> np.ndarray:
    """Of the way across them all, along x and y."""
    return (places[:, :2] - places[:, :2].min(axis=0)) / (np.ptp(places[:, :2], axis=0) + 1e-300)


def _of_tracks(sample: Sample) -> dict[str, np.ndarray]:
    steps, found = sample.steps, {}
    if steps.shape[1] >= _FEWEST_STEPS:
        sizes = np.sort(usual_lengths(sample))
        at = (~np.isnan(sizes)).sum(axis=1, keepdims=True) * [0.5, 0.9, 0.1, 0.75, 0.25, 0.98]
        found["steps"] = np.take_along_axis(sizes, at.astype(int), axis=1)
        found["turns"] = _harmonics(turns(sample))
        headings = np.arctan2(steps[..., 1], steps[..., 0])
        found["directions"] = _harmonics(np.where(lengths(steps) > 0, headings, np.nan))
        ends = np.unique(sample.successive[2], return_inverse=True)[1]
        summed = csr_array((np.ones(len(ends)), (np.arange(len(ends)), ends)))
        alive = ~np.isnan(steps[..., 0]) @ summed
        parts = np.sqrt(lengths(steps)), steps[..., 0], steps[..., 1]
        found["course"] = np.stack([np.nan_to_num(part) @ summed / alive for part in parts], -1)
    if sample.is_on_grid:
        assert sample.grid is not None
        shares = sample.located[1] / extent(sample.grid)
        x, y = np.moveaxis(np.nan_to_num(_cosines(shares)), 2, 0)
        sums = x.mT @ y
        found["layout"] = _broadest_first(sums / sums[:, :1, :1])
    return found


def _harmonics(angles: np.ndarray) -> np.ndarray:
    """The first three trigonometric moments."""
    once = np.cos(angles) + 1j * np.sin(angles)
    twice = once * once
    moments = np.column_stack([average(ways) for ways in (once, twice, twice * once)])
    return moments.view(float)


def _cosines(shares: np.ndarray) -> np.ndarray:
    """Of 0, 1, 2 and more half-turns across the map, along a new last axis."""
    return np.polynomial.chebyshev.chebvander(np.cos(np.pi * shares), _WAVES - 1)


def _broadest_first(waves: np.ndarray) -> np.ndarray:
    """From two last axes of waves along x and y, without the constant."""
    order = np.argsort(np.hypot(*np.indices((_WAVES, _WAVES))), axis=None, kind="stable")
    return waves.reshape(*waves.shape[:-2], -1)[..., order[1:]]


def compared(
    name: str, data: Sample, parts: Mapping[str, np.ndarray], level: float, time_unit: str
) -> tuple[list[SurveyStatistic], list[np.ndarray]]:
    """The statistics of one series, and its features for the test of the whole survey."""
    features = {k: _ranking.scores(parts[k]) for k in _OUTLINES if k in parts and k != "course"}
    found = list(_one_by_one(parts["counts"], level)) if "counts" in parts else []
    if "course" in parts:
        course = parts["course"]
        residuals = ndtri(_ranking.ranked(course.reshape(len(course), -1))).reshape(course.shape)
        features["course"] = dct(residuals, axis=1, norm="ortho").reshape(len(course), -1)
        if len(data.times) >= _FEWEST_TIMES and not data.series.is_tracks:
            runs = 1.0 + (np.diff(np.sign(residuals[..., 0])) != 0).sum(axis=1)
            found.append(SurveyStatistic("runs", _RUNS, runs))
            found += _phase(parts, data.times, time_unit) if "logs" in parts else []
    if "survival" in parts:  # real collars also fail, so the data's may be lower than the truth
        alive, wording = parts["survival"], Wording("survival", "share of {} that last to the end")
        found.append(SurveyStatistic("survival", wording, alive, is_shown=alive < 1, is_upper=True))
    if "cells" in parts:
        assert data.series.places is not None
        maps = np.nan_to_num(parts["cells"]).mean(axis=1)
        agreement = correlation(maps, maps.sum(axis=0) - maps)
        found.append(SurveyStatistic("agreement", _AGREEMENT, agreement))
        features["layout"] = _layout(parts["cells"], (data.series.places.T @ _bins(data)).T)
    for kind, own in features.items():
        distances = _ranking.smooth_distance(own)
        found.append(SurveyStatistic(kind, _residual(*_OUTLINES[kind]), distances, is_upper=True))
    named = [
        replace(
            one,
            name=f"{one.name}({name})",
            wording=one.wording.of(name),
            is_shown=one.is_shown & np.isfinite(one.values),
        )
        for one in found
    ]
    return named, [own[:, :_BROADEST] for own in features.values()]


def _one_by_one(counts: np.ndarray, level: float) -> Iterator[SurveyStatistic]:
    if counts.shape[1] >= _FEWEST_TIMES:
        shares = _ranking.ranked(counts)
        yield SurveyStatistic("coverage", _COVERAGE, (abs(shares - 0.5) <= level / 2).mean(axis=1))
        yield SurveyStatistic("scatter", _SCATTER, np.sqrt((ndtri(shares) ** 2).mean(axis=1)))


def _phase(parts: Mapping[str, np.ndarray], times: np.ndarray, unit: str) -> list[SurveyStatistic]:
    """The time of a crest of the wave at the surveys' usual period, if they keep in step."""
    has_cycle = parts["has_cycle"]
    if has_cycle.mean() < 0.5:
        return []
    periods, logs = parts["period"][has_cycle], parts["logs"]
    period = np.median(periods)
    waves = (logs - logs.mean(axis=1, keepdims=True)) @ np.exp(2j * np.pi * times / period)
    usual = np.exp(1j * np.angle(waves[has_cycle])).mean()
    if abs(usual) < 0.5 or (abs(periods / period - 1) > _OTHER_PERIOD).any():
        return []
    crests = (np.angle(usual) % (2 * np.pi) + np.angle(waves / usual)) * period / (2 * np.pi)
    return [SurveyStatistic("phase", Wording("timing", "cycle of {}", LATER), crests, unit)]


def _layout(cells: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Broad waves of the residual map and of its change, and then what they leave in each cell."""
    residuals = ndtri(_ranking.ranked(np.hstack([cells.sum(axis=1), np.diff(cells, axis=1)[:, 0]])))
    residuals = residuals.reshape(cells.shape)
    x, y = _cosines(_shares(places)).swapaxes(0, 1)
    waves = _broadest_first(x[:, :, None] * y[:, None])
    basis = np.linalg.qr(waves - waves.mean(axis=0))[0]
    broad = residuals @ basis
    left = residuals[:, 0] - broad[:, 0] @ basis.T
    return np.hstack([broad.mT.reshape(len(cells), -1), left])


def whole_survey(
    statistics: list[SurveyStatistic], features: list[np.ndarray], size: int
) -> SurveyStatistic:
    """It sees a survey whose parts are each common, but do not go together in the model."""
    usual = [one.values for one in statistics if np.mean(one.is_shown) >= 0.5 and not one.is_upper]
    values = np.column_stack([np.zeros((size, 0)), *usual])
    return SurveyStatistic(
        "whole survey",
        _residual("the whole survey", "all their features taken together"),
        _ranking.mahalanobis(np.hstack([*features, _ranking.scores(values)])),
        is_upper=True,
        is_fitted=any(one.is_fitted for one in statistics),
    )

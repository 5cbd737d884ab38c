"""Patterns: numbers that are measured by the same code in the data and in simulated surveys."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from supersim.core._errors import ModelError, suggest
from supersim.core._units import convert, parse_unit, seconds
from supersim.inference._cycles import pairs_apart
from supersim.inference._design import Design
from supersim.inference._measures import MEASURES, Sample, neighbours

_BLOCKS = 24  # the most means through time, or over places, that stand for a series


class Pattern:
    """One number that sums up some of the data, such as `Pattern("lag", "hare", "lynx")`.

    Args:
        measure: "mean", "period", "lag", "amplitude", "variability", "autocorrelation",
            "spatial_correlation", "step_length" or "home_range". Or your own function, which takes
            each series as a DataArray along `time` and returns a number.
        series: The model's names for what it measures. For tracks, the species.
        over: For an autocorrelation its lag, such as "5 year"; for an amplitude, a window; for a
            spatial correlation, the distance within which places are neighbours.
        name: What tables call it.
        fitted: Marks one that the model was tuned to by hand. Those of a fit are marked anyway.

    Attributes:
        name: Its row in a validation's table, such as "lag(hare, lynx)".
    """

    def __init__(
        self,
        measure: str | Callable[..., float],
        *series: str,
        over: str | None = None,
        name: str | None = None,
        fitted: bool = False,
    ) -> None:
        own = None
        if not callable(measure):
            measure = str(measure).replace(" ", "_")
            if (own := MEASURES.get(measure)) is None:
                raise ModelError(f"There is no pattern {measure!r}. {suggest(measure, MEASURES)}")
        label = measure if isinstance(measure, str) else getattr(measure, "__name__", "pattern")
        wanted = own.series if own else max(len(series), 1)
        if len(series) != wanted or not all(isinstance(one, str) for one in series):
            example = ", ".join(["'hare'", "'lynx'"][:wanted])
            raise ModelError(f"{label} measures {wanted} series: Pattern({label!r}, {example}).")
        if over is not None and not (own and own.over):
            raise ModelError(f"{label} takes no `over`. Leave it out.")
        self._measure, self._series, self._own = measure, series, own
        self._given_over, self._is_fitted = over, fitted
        usual = f"{label}({', '.join([*series, *([str(over)] if over else [])])})"
        self.name = name or usual
        #: What a fitted model remembers it as. A built-in one is the same under any name.
        self._identity = usual if own else self.name

    def __repr__(self) -> str:
        return f"<Pattern {self.name}>"

    def _names(self, design: Design) -> list[str]:
        """Of its series in the design."""
        is_tracks, found = self._own and self._own.needs == "tracks", []
        for given in self._series:
            name = given.removesuffix(".total")
            if f"{name}.tracks" in design.series and (is_tracks or name not in design.series):
                name += ".tracks"
            if name not in design.series:
                raise ModelError(
                    f"The pattern {self.name} needs {given}, which is not among the data's series. "
                    f"{suggest(name, design.series)}"
                )
            found.append(name)
        return found

    def _unit(self, design: Design) -> str:
        unit = self._own.unit if self._own else ""
        return design.clock.unit if unit == "time" else unit

    def _over(self, design: Design) -> list[float]:
        if self._given_over is None or self._own is None:
            return []
        if self._own.over == "distance":
            return [convert(self._given_over, parse_unit("m"), self.name, 100)]
        return [seconds(self._given_over, self.name) / design.clock.scale]

    def _obstacle(self, design: Design) -> str:
        """Why these data cannot show it, if they cannot."""
        samples = [_sample(design, name, design.observed[None]) for name in self._names(design)]
        if (own := self._own) is None:
            return ""
        series, times = samples[0].series, reduce(np.intersect1d, (s.times for s in samples))
        if any(s.series.is_tracks != (own.needs == "tracks") for s in samples):
            return "it is measured on " + ("tracks" if own.needs == "tracks" else "counts")
        if len(times) < own.fewest_times:
            return f"too few points: it needs {own.fewest_times} times, and they have {len(times)}"
        if own.needs == "places":
            if series.places is None or len(series.places) < 4:
                return "it needs a map, or four or more sites with coordinates"
            if not len(neighbours(series, (self._over(design) or [0])[0])):
                return f"no two places lie within {self._given_over}"
        if self._measure == "autocorrelation" and self._given_over:
            first, second = pairs_apart(times, *self._over(design))
            if (first != second).sum() < 3:
                return f"too few points: fewer than 3 pairs of them are {self._given_over} apart"
        return ""

    def _values(self, design: Design, counts: np.ndarray) -> np.ndarray:
        names = self._names(design)
        if self._own:
            samples = [_sample(design, name, counts) for name in names]
            return self._own.function(*samples, *self._over(design))
        assert callable(self._measure)
        worlds, arrays = design.dataset(counts, "replicate").drop_vars("replicate"), []
        for name in names:
            arrays.append(worlds[name].isel(time=~np.isnan(design.series[name].values).all(axis=1)))
        found = [self._measure(*(array[k] for array in arrays)) for k in range(len(counts))]
        if np.ndim(found[0]) or found[0] is None or isinstance(found[0], str):
            raise ModelError(
                f"The pattern {self.name} must return one number, not {found[0]!r:.60}."
            )
        return np.array([float(value) for value in found])


def checked_patterns(patterns: Any, design: Design) -> list[Pattern]:
    found = list(patterns) if isinstance(patterns, list | tuple) else [patterns]
    if not found or not all(isinstance(pattern, Pattern) for pattern in found):
        raise ModelError("patterns is a list such as [ss.inference.Pattern('period', 'hare')].")
    for k, pattern in enumerate(found):
        if why := pattern._obstacle(design):
            raise ModelError(f"The data cannot show {pattern.name}: {why}. Choose another pattern.")
        if pattern.name in [earlier.name for earlier in found[:k]]:
            raise ModelError(f"Two patterns are called {pattern.name}. Give one of them name=.")
    return found


def usual_patterns(design: Design, levels: Iterable[str]) -> list[Pattern]:
    """Each built-in one that the data can show. Only the series in `levels` have a mean."""
    first, *others = design.series
    found = [
        Pattern(measure, name.removesuffix(".tracks"))
        for name, series in design.series.items()
        for measure, own in MEASURES.items()
        if own.series == 1 and series.is_tracks == (own.needs == "tracks")
        if measure != "mean" or name in levels
    ]
    found += [Pattern("lag", first, other) for other in others]
    return [pattern for pattern in found if not pattern._obstacle(design)]


def measured(patterns: Iterable[Pattern], design: Design, counts: np.ndarray) -> np.ndarray:
    """Of shape (worlds, patterns)."""
    return np.column_stack([pattern._values(design, counts) for pattern in patterns])


def outline(design: Design, counts: np.ndarray) -> np.ndarray:
    """The counts themselves in a few numbers: their course, their roughness and their scatter."""
    found = [np.zeros((len(counts), 0))]
    for name in (name for name, series in design.series.items() if not series.is_tracks):
        sample, sizes = _sample(design, name, counts), abs(design.series[name].values)
        small = sizes[sizes > 0].min(initial=np.inf if (sizes > 0).any() else 1)
        course = np.arcsinh(sample.means / small)
        found += _block_means(course)
        found += [np.diff(course, k).std(axis=1) for k in (1, 2) if course.shape[1] > k + 1]
        found += _dynamics(course) if course.shape[1] > _BLOCKS else []
        if sample.values.shape[2] > 1:
            gaps = np.arcsinh(sample.values / small) - course[..., None]
            gaps = np.where(sample.is_counted, gaps, 0)
            found += [*_block_means(gaps.mean(axis=1)), gaps.std(axis=(1, 2))]
            squares = np.where(sample.is_counted, sample.values - sample.means[..., None], 0) ** 2
            found.append(squares.sum(axis=(1, 2)) / (abs(sample.means).sum(axis=1) + small))
    return np.column_stack(found)


def _dynamics(course: np.ndarray) -> list[np.ndarray]:
    """Of a long series, whose ups and downs fall at other times in each world: how they go."""
    centred = course - course.mean(axis=1, keepdims=True)
    scores = centred / (centred.std(axis=1, keepdims=True) + 1e-300)
    steps, lags = (
        np.diff(scores),
        np.unique(np.linspace(2, min(20, len(scores.T) / 3), 12).astype(int)),
    )
    found = [(scores[:, k:] * scores[:, :-k]).mean(axis=1) for k in lags]
    found += [
        *np.quantile(scores, [0.1, 0.5, 0.9], axis=1),
        *np.quantile(steps, [0.1, 0.5, 0.9], axis=1),
    ]
    # A curved autoregression, and what it leaves.
    last, before = scores[:, 1:-1], scores[:, :-2]
    terms = np.stack([np.ones_like(last), last, before, last**2, before**2, last * before], axis=1)
    slopes = np.linalg.solve(terms @ terms.mT + 1e-3 * np.eye(6), terms @ scores[:, 2:, None])
    left = scores[:, 2:] - (slopes * terms).sum(axis=1)
    return [*found, *slopes[..., 0].T, left.std(axis=1) * centred.std(axis=1)]


def _block_means(values: np.ndarray) -> list[np.ndarray]:
    blocks = np.array_split(values, min(_BLOCKS, values.shape[1]), axis=1)
    return [block.mean(axis=1) for block in blocks]


def _sample(design: Design, name: str, counts: np.ndarray) -> Sample:
    series = design.series[name]
    is_counted = ~np.isnan(series.values)
    rows = is_counted.any(axis=1)
    values, times = counts[:, rows, design.columns[name]], design.times[rows] / design.clock.scale
    return Sample(series, times, values, is_counted[rows], bool((series.values < 0).any()))

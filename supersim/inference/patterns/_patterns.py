"""Patterns: numbers that are measured by the same code in the data and in simulated surveys."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from supersim import ModelError
from supersim.core import suggest
from supersim.core.units import convert, parse_unit, seconds
from supersim.inference._cycles import pairs_apart
from supersim.inference._sentences import Wording
from supersim.inference.patterns._catalogue import MEASURES
from supersim.inference.patterns._field_maps import field_maps
from supersim.inference.patterns._sample import Sample, Surveys
from supersim.inference.patterns._spatial_measures import neighbours
from supersim.surveys import Design

_BLOCKS = 24  # the most means through time, or over places, that stand for a series
#: What a fit by simulation uses, beside the outline of the counts.
_FITTED = (
    *("mean", "period", "amplitude", "variability", "autocorrelation", "spatial_correlation"),
    *("step_length", "home_range", "lag"),
)
_NEEDS = {
    "counts": "counts",
    "repeats": "counts at several sites",
    "places": "a map, or four or more sites with coordinates",
    "tracks": "tracks",
    "fixes": "tracks in the grid's coordinates",
}


class Pattern:
    """One number that sums up some of the data, such as `Pattern("lag", "hare", "lynx")`.

    Args:
        measure: The name of a built-in one, such as "mean", "trend", "peak_time", "period",
            "spread", "use" or "step_length". Or your own function, which returns one number. It is
            called for the data and for each simulated survey, with a DataArray for each series.
            That has the dimension `time`, at the times when the series was counted, and then:
            nothing for a total; `site` for sites, with the coordinates `x` and `y` if the model
            has a grid; `y` and `x` for maps; and for tracks `SPECIES.tracks.id` and `axis`, which
            is "x" and "y" in metres. What was not counted is NaN, as is an animal that has died.
        series: The model's names for what it measures. For tracks that is the species, or
            SPECIES.tracks if the data also hold its counts. "use" takes a field second.
        over: For an autocorrelation or a displacement its lag, such as "5 year"; for an amplitude,
            a window; for a spatial correlation, the distance within which places are neighbours.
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
        wanted = 1 + bool(own.second) if own else max(len(series), 1)
        if len(series) != wanted or not all(isinstance(one, str) for one in series):
            second = "'forest'" if own and own.second == "field" else "'lynx'"
            example = ", ".join(["'hare'", second][:wanted])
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
        own, found = self._own, []
        is_tracks = own and own.needs in ("tracks", "fixes")
        for given in self._series[: 1 if own and own.second == "field" else None]:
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

    def _field(self, surveys: Surveys) -> Sample | None:
        """The surveys' own, if it was measured wherever the first series was; else the model's."""
        design, name = surveys.design, self._series[1]
        user, field = design.series[self._names(design)[0]], design.series.get(name)
        if field is not None and field.cells is not None:
            is_map = "site" not in field.axes
            if is_map or (user.cells is not None and np.isin(user.cells, field.cells).all()):
                return surveys[name]
        return field_maps(design).get(name)

    def _unit(self, design: Design) -> str:
        return self._own.unit.format(time=design.clock.unit) if self._own else ""

    @property
    def _wording(self) -> Wording:
        if self._own is None:
            return Wording(f"'{self.name}'", f"'{self.name}'")
        return self._own.wording.of(*self._series, over=self._given_over)

    def _over(self, design: Design) -> list[float]:
        if self._given_over is None or self._own is None:
            return []
        if self._own.over == "distance":
            return [convert(self._given_over, parse_unit("m"), self.name, 100)]
        return [seconds(self._given_over, self.name) / design.clock.scale]

    def _obstacle(self, data: Surveys) -> str:
        """Why these data cannot show it, if they cannot."""
        design = data.design
        samples = [data[name] for name in self._names(design)]
        if (own := self._own) is None:
            return ""
        series, times = samples[0].series, reduce(np.intersect1d, (s.times for s in samples))
        if not all(kinds_of(sample).intersection(own.needs.split()) for sample in samples):
            return "it needs " + ", or ".join(_NEEDS[kind] for kind in own.needs.split())
        if len(times) < own.fewest_times:
            return f"too few points: it needs {own.fewest_times} times, and they have {len(times)}"
        within = self._over(design) if own.over == "distance" else []
        if within and not len(neighbours(series, *within)):
            return f"no two places lie within {self._given_over}"
        if self._measure == "separation" and series.values.shape[1] < 4:
            return "it needs the tracks of two animals"
        if own.second == "field" and self._field(data) is None:
            return (
                f"it needs a map of {self._series[1]} among the data, or a field of that name "
                "that varies over the grid in the same way in every world"
            )
        if self._measure == "autocorrelation" and self._given_over:
            first, second = pairs_apart(times, *self._over(design))
            if (first != second).sum() < 3:
                return f"too few points: fewer than 3 pairs of them are {self._given_over} apart"
        return ""

    def _values(self, surveys: Surveys) -> np.ndarray:
        design, counts = surveys.design, surveys.counts
        names = self._names(design)
        if self._own:
            field = [self._field(surveys)] if self._own.second == "field" else []
            with np.errstate(all="ignore"):  # a world that lacks the pattern gives NaN
                return self._own.function(*(surveys[n] for n in names), *field, *self._over(design))
        assert callable(self._measure)
        worlds, arrays = design.dataset(counts, "replicate").drop_vars("replicate"), []
        for series in (design.series[name] for name in names):
            array = worlds[series.name].isel(time=~np.isnan(series.values).all(axis=1))
            if "site" in array.dims and series.places is not None:
                x, y = series.places.T
                array = array.assign_coords(x=("site", x), y=("site", y))
            arrays.append(array)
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
    data = Surveys(design, design.observed[None])
    for k, pattern in enumerate(found):
        if why := pattern._obstacle(data):
            raise ModelError(f"The data cannot show {pattern.name}: {why}. Choose another pattern.")
        if pattern.name in [earlier.name for earlier in found[:k]]:
            raise ModelError(f"Two patterns are called {pattern.name}. Give one of them name=.")
    return found


def kinds_of(sample: Sample) -> set[str]:
    """Those of `Measure.needs` that it meets."""
    if sample.series.is_tracks:
        return {"tracks", "fixes"} if sample.is_on_grid else {"tracks"}
    places = sample.values.shape[2]
    kinds = {"counts": True, "repeats": places > 1, "places": places > 3 and sample.is_on_grid}
    return {kind for kind, is_met in kinds.items() if is_met}


def usual_patterns(
    design: Design, levels: Iterable[str], measures: Iterable[str] = _FITTED
) -> list[Pattern]:
    """Each of these that the data can show. Only the series in `levels` have a level."""
    data, (first, *others) = Surveys(design, design.observed[None]), design.series
    kinds, found = {measure: MEASURES[measure] for measure in measures}, []
    for name in design.series:
        short = name.removesuffix(".tracks")
        for measure, own in kinds.items():
            if own.second == "series" or not kinds_of(data[name]).intersection(own.needs.split()):
                continue
            label = name if short in design.series and "places" in own.needs else short
            if own.second:
                found += [Pattern(measure, label, field) for field in _fields(data, name, measure)]
            elif own.wording.aspect != "level" or name in levels:
                found.append(Pattern(measure, label))
    pairs = [measure for measure, own in kinds.items() if own.second == "series"]
    found += [Pattern(measure, first, other) for measure in pairs for other in others]
    return [pattern for pattern in found if not pattern._obstacle(data)]


def _fields(data: Surveys, user: str, measure: str) -> list[str]:
    """What a series may be using. Animals use fields; two of a kind are paired only one way."""
    design = data.design
    order = sorted(design.series, key=lambda name: design.series[name].record in design.model.state)
    later = order[order.index(user) + 1 :]
    maps = {name: data[name] for name in later if design.series[name].cells is not None}
    maps = {name: one for name, one in field_maps(design).items() if name not in order} | maps
    maps.pop(design.series[user].record, None)
    if measure == "breadth":  # the use of a field that has two values says it all
        return [name for name, one in maps.items() if len(np.unique(one.values)) > 2]
    return list(maps)


def measured(patterns: Iterable[Pattern], design: Design, counts: np.ndarray) -> np.ndarray:
    """Of shape (worlds, patterns)."""
    surveys = Surveys(design, counts)
    return np.column_stack([pattern._values(surveys) for pattern in patterns])


def outline(design: Design, counts: np.ndarray) -> np.ndarray:
    """The counts themselves in a few numbers: their time course, roughness and scatter."""
    found, surveys = [np.zeros((len(counts), 0))], Surveys(design, counts)
    for name in (name for name, series in design.series.items() if not series.is_tracks):
        sample, sizes = surveys[name], abs(design.series[name].values)
        small = sizes[sizes > 0].min(initial=np.inf if (sizes > 0).any() else 1)
        course = np.arcsinh(sample.means / small)
        found += _block_means(course)
        found += [np.diff(course, k).std(axis=1) for k in (1, 2) if course.shape[1] > k + 1]
        found += _dynamics(course) if course.shape[1] > _BLOCKS else []
        if sample.values.shape[2] > 1:
            gaps = np.arcsinh(sample.values / small) - course[..., None]
            gaps = np.where(sample.is_counted, gaps, 0)
            found += [*_block_means(gaps.mean(axis=1)), gaps.std(axis=(1, 2))]
            squares = (sample.gaps**2).sum(axis=(1, 2))
            found.append(squares / (abs(sample.means).sum(axis=1) + small))
    return np.column_stack(found)


def _dynamics(course: np.ndarray) -> list[np.ndarray]:
    """Summaries of a long series that do not depend on its phase, which differs among worlds."""
    centred = course - course.mean(axis=1, keepdims=True)
    scores = centred / (centred.std(axis=1, keepdims=True) + 1e-300)
    lags = np.unique(np.linspace(2, min(20, len(scores.T) / 3), 12).astype(int))
    found = [(scores[:, k:] * scores[:, :-k]).mean(axis=1) for k in lags]
    for values in (scores, np.diff(scores)):
        found += [*np.quantile(values, [0.1, 0.5, 0.9], axis=1)]
    # A quadratic autoregression, and its residuals.
    last, before = scores[:, 1:-1], scores[:, :-2]
    terms = np.stack([np.ones_like(last), last, before, last**2, before**2, last * before], axis=1)
    slopes = np.linalg.solve(terms @ terms.mT + 1e-3 * np.eye(6), terms @ scores[:, 2:, None])
    left = scores[:, 2:] - (slopes * terms).sum(axis=1)
    return [*found, *slopes[..., 0].T, left.std(axis=1) * centred.std(axis=1)]


def _block_means(values: np.ndarray) -> list[np.ndarray]:
    blocks = np.array_split(values, min(_BLOCKS, values.shape[1]), axis=1)
    return [block.mean(axis=1) for block in blocks]

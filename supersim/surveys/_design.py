"""What was looked at and when, so that any world can be sampled exactly as the data were."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from supersim import Model, ModelError
from supersim.core.units import parse_unit
from supersim.engine import BatchRunner, Readout
from supersim.engine.state import Batch, measure
from supersim.surveys._clock import DataClock, nearest
from supersim.surveys._collars import Collars
from supersim.surveys._intervals import UNEQUAL_MONTHS, check_steps
from supersim.surveys._noise import counted, log_likelihood

Draws = Mapping[str, np.ndarray]
OnProgress = Callable[[float], None]
_MOST_NUMBERS = 1e7  # that are held at once, over worlds, times and places


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    #: The name under which a run would record it.
    record: str
    #: Of shape (times, places), with NaN where nothing was counted.
    values: np.ndarray
    #: The dimensions that the places unfold into, with their labels.
    axes: Mapping[str, Any] = field(default_factory=dict)
    #: The cell of each place, its map coordinates (x, y), and what turns its value into the data's.
    cells: np.ndarray | None = None
    places: np.ndarray | None = None
    factor: float = 1.0
    #: For events, when the interval that ends at each time began, or NaN if none ends then.
    begins: np.ndarray | None = None
    #: When its intervals begin and end, also in rows that were cut off. A filter needs the next.
    edges: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def rows(self, chosen: Any) -> Series:
        begins = None if self.begins is None else self.begins[chosen]
        return replace(self, values=self.values[chosen], begins=begins)

    @property
    def is_tracks(self) -> bool:
        """Its places are then the x and y of each animal in turn."""
        return self.record.endswith(".tracks")

    def picked(self, recorded: np.ndarray) -> np.ndarray:
        """From a last axis of one total, or of every cell."""
        if self.cells is None:
            places = self.values.shape[1]
            return recorded if places == 1 else np.repeat(recorded, places, axis=-1)
        return recorded[..., self.cells] * self.factor


@dataclass(frozen=True, eq=False)
class Design:
    """Its arrays have the shape (worlds, times, places), with the places of all series in a row."""

    model: Model
    clock: DataClock
    #: Seconds since the start of the run.
    times: np.ndarray
    series: Mapping[str, Series]
    #: What had to be assumed, in words.
    notes: tuple[str, ...] = ()

    @cached_property
    def observed(self) -> np.ndarray:
        return np.concatenate([series.values for series in self.series.values()], axis=1)

    @cached_property
    def columns(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(series.values.shape[1] for series in self.series.values())])
        return {name: slice(*ends[k : k + 2]) for k, name in enumerate(self.series)}

    @property
    def has_tracks(self) -> bool:
        return any(series.is_tracks for series in self.series.values())

    def rows(self, chosen: Any) -> Design:
        series = {name: s.rows(chosen) for name, s in self.series.items()}
        return replace(self, times=self.times[chosen], series=series)

    def at(self, times: np.ndarray) -> Design:
        """The same series and places at other times, with nothing counted yet.

        Events are counted from each time to the next.
        """
        blank = self.rows(np.zeros(len(times), int))
        series = {name: replace(s, values=s.values * np.nan) for name, s in blank.series.items()}
        for name, one in series.items():
            if one.begins is not None:
                begins = np.r_[np.nan, times[:-1]]
                check_steps(self.model, self.clock, begins, times, name)
                series[name] = replace(one, begins=begins, edges=times)
        return replace(blank, times=times, series=series)

    def span(self, name: str) -> tuple[float, float]:
        """The first and last times at which a series was counted."""
        times = self.times[~np.isnan(self.series[name].values).all(axis=1)]
        return (float(times[0]), float(times[-1])) if len(times) else (0.0, -1.0)

    def has_lasted(self, states: np.ndarray) -> np.ndarray:
        """For each world, whether it did not fail."""
        return ~np.isnan(states[:, -1]).all(axis=1)

    def reader(self, on_progress: OnProgress | None = None) -> Readout:
        collars = {s.name: Collars(s.record, s.values) for s in self.series.values() if s.is_tracks}

        def one(series: Series, batch: Batch, k: int) -> np.ndarray:
            if series.is_tracks:
                return collars[series.name].read(batch, k)
            if series.begins is not None and batch.mass_balance:
                is_due = not np.isnan(series.begins[k])
                recorded = np.where(is_due, batch.mass_balance.entries[series.name], np.nan)
            else:
                recorded = measure(batch, self.model._recordable[series.record])
            return series.picked(recorded.reshape(batch.size, -1))

        def read(batch: Batch, k: int) -> np.ndarray:
            """What a living world lacks, as a mean over nobody, is inf: NaN is for failure."""
            found = np.concatenate(
                [one(s, batch, k) for s in self.series.values()], axis=1, dtype=float
            )
            if on_progress:
                on_progress(batch.size)
            return np.fmin(found, np.inf, out=found)

        events = {name: s for name, s in self.series.items() if s.begins is not None}
        outputs = {name: self.model._recordable[s.record] for name, s in events.items()}
        return Readout(read, outputs, {name: s.edges for name, s in events.items()})

    def states(
        self,
        runner: BatchRunner,
        draws: Draws,
        worlds: int,
        rng: np.random.Generator,
        on_progress: OnProgress | None = None,
    ) -> Iterator[tuple[np.ndarray, Draws]]:
        """The truth in one world for each draw, a few thousand at a time, with their draws.

        `on_progress` is told the number of worlds whenever some have reached one of the times.
        """
        size = max(1, int(_MOST_NUMBERS / self.observed.size))
        for first in range(0, worlds, size):
            part = {name: values[first : first + size] for name, values in draws.items()}
            copies = 1 if draws else min(size, worlds - first)
            ensemble = runner.ensemble(part, copies, int(rng.integers(2**48)))
            yield runner.trace(ensemble, self.times, partial(self.reader, on_progress)), part

    def from_records(
        self, arrays: Sequence[np.ndarray], recorded: np.ndarray, rows: np.ndarray, shift: float
    ) -> np.ndarray:
        """The truth in these `rows` of each series' records, at times later by `shift`."""
        found = []
        for series, array in zip(self.series.values(), arrays, strict=True):
            found.append(array[:, rows])
            if series.begins is not None:  # a run records the events so far
                begins = np.nan_to_num(series.begins) + shift
                first = nearest(recorded, begins)
                lengths = (recorded[rows] - recorded[first]) / (self.times - series.begins)
                if (abs(lengths - 1) > UNEQUAL_MONTHS).any():
                    raise ModelError(
                        f"The runs have no records at the ends of the intervals of {series.name}. "
                        "Record them more often."
                    )
                found[-1] = found[-1] - array[:, first]
        return np.concatenate(found, axis=2)

    def log_likelihoods(self, states: np.ndarray, draws: Draws) -> np.ndarray:
        """Of each count in each world, and 0 where nothing was counted."""
        found = np.zeros(states.shape)
        for name, error, numbers in self._errors(draws):
            y, own = self.series[name].values, self.columns[name]
            found[..., own] = log_likelihood(error, y, states[..., own], numbers)
        return found

    def row_likelihood(self, draws: Draws) -> Callable[[np.ndarray, int], np.ndarray]:
        """Given the states at row k, and k: the sum of each world's `log_likelihoods` there."""
        errors = list(self._errors(draws))

        def of_row(states: np.ndarray, k: int) -> np.ndarray:
            found = np.zeros(len(states))
            for name, error, numbers in errors:
                y, x = self.series[name].values[k], states[:, 0, self.columns[name]]
                found += log_likelihood(error, y, x, numbers).sum(axis=1)
            return found

        return of_row

    def counts(
        self, states: np.ndarray, draws: Draws, rng: np.random.Generator, *, gaps: bool = True
    ) -> np.ndarray:
        """What observers would have written down, with the data's own gaps."""
        found = np.where(np.isinf(states), np.nan, states)
        for name, error, numbers in self._errors(draws):
            own = self.columns[name]
            found[..., own] = counted(error, found[..., own], numbers, rng)
        return np.where(np.isnan(self.observed), np.nan, found) if gaps else found

    def dataset(self, values: np.ndarray, *dims: str) -> xr.Dataset:
        """An array with these dimensions, then times and places, as one variable a series."""
        about = {} if self.clock.has_dates else {"units": self.clock.unit}
        coords: dict[str, Any] = {"time": ("time", self.clock.labels(self.times), about)}
        coords |= {dim: np.arange(size) for dim, size in zip(dims, values.shape, strict=False)}
        variables = {}
        for name, series in self.series.items():
            shape = (*values.shape[:-1], *map(len, series.axes.values()))
            own = values[..., self.columns[name]].reshape(shape)
            variables[name] = (*dims, "time", *series.axes), own
            coords |= series.axes
        return xr.Dataset(variables, coords)

    def _errors(self, draws: Draws) -> Iterator[tuple[str, str, dict[str, Any]]]:
        for name in self.series:
            if about := self.model.observations.get(name):
                names = {key: f"{name}.{key}" for key in about._keywords}
                yield name, about.error, {k: self._number(n, draws) for k, n in names.items()}

    def _number(self, name: str, draws: Draws) -> Any:
        parameter = self.model.parameters[name]
        value = draws[name][:, None, None] if name in draws else parameter.value
        return parse_unit(parameter.unit).to_si(value)


def over_places(values: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """The mean over the places that were counted at each time, or NaN if none was."""
    places = is_counted.sum(axis=-1)
    return np.where(is_counted, values, 0).sum(axis=-1) / np.where(places, places, np.nan)

"""A field that follows recorded data."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim import Field, Grid, Model, ModelError
from supersim.core import suggest
from supersim.core.model import Declaration, Levels, SeriesProcess, State, TimeScales, bounds
from supersim.core.time import Calendar, Tick
from supersim.core.units import DAY
from supersim.engine.stages import KernelProcess
from supersim.engine.state import MIDDLE, Batch
from supersim.fields.weather._record import Record
from supersim.io.rasters import ACCUMULATED, METHODS, holds_classes
from supersim.io.tables import refuse_mixed

_ROUNDING = 1.0  # seconds


class Forcing(SeriesProcess, KernelProcess):
    """Set a field to the mean, over each step, of a series or a series of maps.

    A value holds from its own time until the next, and the last for as long as the one before.
    Maps are read a few at a time, and projected onto the grid. Data in another calendar keep their
    place in the year. For a field that is a rate, an amount such as mm is spread over its period,
    and a mass of water per area becomes a depth. Classes are not averaged: the field gets those
    that hold in the middle of the step.

    Args:
        data: A pandas.Series indexed by date, or an xarray.DataArray along `time`, which holds
            dates, or elapsed times with their `units`.
        unit: That of the data, such as "0.1 mm". By default their own, or else the field's.
        repeat: Whether the data start again at their end. If not, a longer run is refused.
        hold: Whether a value also holds through rows that a regular series lacks. If not, a run
            that meets such a gap is refused.
        resample: How maps are brought onto the grid: see `ss.io.resample`. "mode" says that the
            data are classes. It is the default for maps that are marked so, and else "mean" is.
    """

    acts_as, _is_forcing = "rate", True

    def __init__(
        self,
        field: str,
        data: xr.DataArray | pd.Series,
        *,
        unit: str | None = None,
        repeat: bool = False,
        hold: bool = False,
        resample: str | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(field, **keywords)
        if resample is not None and resample not in METHODS:
            raise ModelError(
                f"{self.name} cannot resample by {resample!r}. {suggest(resample, METHODS)}"
            )
        arguments, named = self._arguments  # which hold a copy of the data
        data = named.pop("data") if "data" in named else arguments[1]
        refuse_mixed(data)
        if isinstance(data, pd.Series) and isinstance(data.index, pd.DatetimeIndex):
            data = _labelled(data)
        if not (isinstance(data, xr.DataArray) and len(data.indexes.get("time", ())) > 1):
            raise ModelError(
                f"{self.name} needs a pandas.Series indexed by date, or an xarray.DataArray, with "
                "two or more values of `time`."
            )
        if resample is None and holds_classes(data):
            resample = named["resample"] = "mode"  # since a stored map loses its mark
        self._arguments = (field, data), {k: v for k, v in named.items() if k != "field"}
        data = data if data.indexes["time"].is_monotonic_increasing else data.sortby("time")
        data = data.transpose("time", ...)
        self._data = data.assign_attrs(units=unit) if unit else data
        self._sets_classes = resample == "mode"
        self._repeats, self._holds, self._resample = repeat, hold, resample or "mean"

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        names = [self._scalar(state, self.subject).name]
        return self._declaration(state, grid, (), names, means=names, acts_at_start=True)

    def check_in_model(self, model: Model, end: float) -> None:
        is_opening = model._is_stored and not hasattr(model, "_is_built")
        if is_opening and ACCUMULATED in self._data.coords:
            return  # its file may have been saved with another reading of these periods
        record = _record(self, model._calendar, model.grid, model.state[self.subject])
        edges = record.edges
        if record.fault:
            raise ModelError(record.fault)
        if not self._repeats and not (edges[0] <= _ROUNDING and end <= edges[-1] + _ROUNDING):
            first, last = (str(time).partition("T")[0] for time in self._data.time.values[[0, -1]])
            raise ModelError(
                f"{self.name}'s data run from {first} to {last}, which is days "
                f"{edges[0] / DAY:g} to {edges[-1] / DAY:g} of the model, but the run needs days "
                f"0 to {end / DAY:g}. Change its start or length, or pass repeat=True."
            )
        record.check(*((edges[0], edges[-1]) if self._repeats else (0, min(end, edges[-1]))))

    def _act(self, batch: Batch) -> None:
        model = batch.model
        record = _record(self, model._calendar, model.grid, model.state[self.subject])
        batch.hold(self, 1.125 * record.excess, f"{self.name}'s data")
        with batch.borrowing(3.5 * record.excess, f"Reading {self.name}'s data"):
            self._follow(batch, record)

    def _follow(self, batch: Batch, record: Record) -> None:
        model, edges = batch.model, record.edges
        length, (time, dt) = edges[-1] - edges[0], batch.clock[:2]
        if self._sets_classes:
            time, dt = time + MIDDLE * dt, 0
        pace = length / _period(length, model._calendar) if self._repeats else 1.0
        begin, left = (time - edges[0]) * pace, max(dt, 1e-3) * pace
        begin = edges[0] + (begin % length if self._repeats else np.clip(begin, 0, length - 1e-3))
        total, covered = np.zeros(1), 0.0
        if self._sets_classes:
            row = int(np.searchsorted(edges, begin, "right")) - 1
            total, covered, left = record.weighted(row, np.ones(1)), 1.0, 0
        while left > 0:
            end = min(begin + left, edges[-1])
            first, last = np.searchsorted(edges, begin, "right") - 1, np.searchsorted(edges, end)
            overlaps = np.diff(edges[first : last + 1].clip(begin, end))
            total, covered = total + record.weighted(first, overlaps), covered + overlaps.sum()
            left = left - (end - begin) if self._repeats and end == edges[-1] else 0
            begin = edges[0]
        low, high = bounds(self._scalar(model.state, self.subject))
        batch.fields[self.subject][...] = (total / covered).clip(low, high)

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        model = levels.model
        record = _record(self, model._calendar, model.grid, model.state[self.subject])
        return TimeScales(interval=float(np.median(np.diff(record.edges))))

    def _breaks(self, model: Model, tick: Tick) -> list[float]:
        edges = _record(self, model._calendar, model.grid, model.state[self.subject]).edges
        begin, end, length = tick.time + _ROUNDING, tick.time + tick.dt - _ROUNDING, np.ptp(edges)
        if self._repeats:
            period = _period(length, model._calendar)
            first, last = ((time - edges[0]) // period for time in (begin, end))
            rounds = np.arange(first, last + 1)[:, None] + (edges[:-1] - edges[0]) / length
            edges = edges[0] + period * rounds.ravel()
        return edges[slice(*np.searchsorted(edges, [begin, end]))].tolist()


def _labelled(series: pd.Series) -> xr.DataArray:
    """With the unit that `ss.io.read_table` found for its column."""
    unit = series.attrs.get("units")
    unit = unit.get(series.name) if isinstance(unit, dict) else unit
    if series.dtype.kind not in "biuf" or series.index.hasnans:
        raise ModelError(f"The series {series.name!r} must hold numbers, each with a date.")
    times = series.index
    if times.tz:  # on the clock of the first value, since summer time repeats an hour
        times = times.tz_convert(None) + times.min().utcoffset()
    return xr.DataArray(
        series.to_numpy(float), {"time": times.to_numpy()}, attrs={"units": unit} if unit else {}
    )


def _period(length: float, calendar: Calendar) -> float:
    """A record of whole years repeats by the calendar, so that its seasons never slip."""
    year = calendar.mean_year
    years = round(length / year)
    return years * year if years and abs(length - years * year) < 1.3 * DAY else length


@lru_cache(maxsize=16)
def _record(process: Forcing, calendar: Calendar, grid: Grid | None, field: Field) -> Record:
    what = f"{process.name}'s data"
    return Record(process._data, field, grid, calendar, process._resample, process._holds, what)

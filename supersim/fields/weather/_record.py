"""Recorded data, put into a model's time, cells and units a block at a time."""

import dataclasses
import datetime
import re
import threading
from functools import lru_cache
from typing import Any

import cftime
import numpy as np
import xarray as xr

from supersim import Field, Grid, ModelError
from supersim.core.model import bounds, gaps_in_words
from supersim.core.space import on_grid
from supersim.core.time import Calendar, parse_date
from supersim.core.units import DAY, YEAR, Unit, data_unit, parse_unit, seconds
from supersim.io.rasters import ACCUMULATED, DAYS, PERIOD, months_on, resample, runs_on, window

_BLOCK_VALUES = 500_000
_BLOCKS_KEPT = 6
_NOISE = 1e-5  # of the largest value. Packed rain is often a little below zero.
_WATER = 1000.0  # kg/m^3
_EVEN_YEARS = ("noleap", "all_leap", "360_day")


class Record:
    """`edges` are the times between which each value holds."""

    def __init__(
        self,
        data: xr.DataArray,
        field: Field,
        grid: Grid | None,
        calendar: Calendar,
        how: str,
        hold: bool,
        what: str,
    ) -> None:
        self._field, self._grid, self._how, self._what = field, grid, how, what
        own = ("time", *(grid.dims if grid and field.per == "cell" else ()))
        data = data.squeeze([d for d, n in data.sizes.items() if n == 1 and d not in own])
        self._is_placed = {"y", "x"} <= data.indexes.keys()
        cells = 1
        for dim in [d for d in data.dims if d not in (*own, "y", "x")]:
            raise ModelError(
                f"{what} have {data.sizes[dim]} values of {dim!r} at each time. Choose one, as "
                f"with .isel({dim}=0), or take their mean."
            )
        if data.ndim > 1:
            if grid is None or field.per != "cell":
                raise ModelError(
                    f"{what} are maps, but {field.name!r} has one value in each world."
                )
            data, cells = window(data, grid) if self._is_placed else data, grid.size
        self._data, self._lock = data, threading.Lock()
        #: The row of the data from which each value comes.
        self._source, starts, ends = _in_order(data, *_periods(data.time, calendar, what))
        self._times, text = data.time.values[self._source], data.attrs.get("units", field.unit)
        self._unit, self._is_amount = reconciled(text, field, ends - starts, what)
        goes_on = np.r_[False, (np.diff(starts) == 0) & (np.diff(ends) > 0)]
        goes_on &= self._is_amount or ACCUMULATED in data.coords
        is_running = goes_on.any() and runs_on(data, self._source, starts) is not False
        #: Which values are totals that include the one before. A user may have differenced them.
        self._runs_on = goes_on & is_running
        starts = np.where(goes_on, np.roll(ends, 1), starts)
        if (np.diff(starts) <= 0).any():
            raise ModelError(
                f"{what} hold {self._times[np.diff(starts).argmin()]} twice. Keep one."
            )
        self.edges, self._lengths = np.r_[starts, ends[-1]], ends - starts
        #: When each value stops holding, which is before the next begins if rows are missing.
        self._ends = self.edges[1:] if hold else ends
        if ACCUMULATED in data.coords and not goes_on.any() and "month" not in str(text):
            self._lengths = data[ACCUMULATED].values[self._source]
        #: Why no run can use the data. A stored model that has them still opens.
        self.fault = ""
        if self._is_amount and np.isnan(self._lengths).any():
            self.fault = (
                f"{what} are amounts in {text}, but their file does not say what period each "
                f"covers. Give Forcing or read_raster unit='{text}/day' for daily sums, and for "
                f"ERA5's monthly means, which are per day; unit='{text}/hour' for ERA5's hourly "
                f"values and their means; or one such as '{text}/3hour' or '{text}/month'. "
                "For ERA5-Land at 00 UTC, which is of the day before, also read with stamps='end'."
            )
        size = max(cells, data[0].size)
        self._rows = max(1, _BLOCK_VALUES // size)
        #: The values of one map, if that is more than a block should hold. Then only one is kept.
        self.excess = size if size > _BLOCK_VALUES else 0
        self._block = lru_cache(1 if self.excess else _BLOCKS_KEPT)(self._read)
        self._checked = np.zeros(len(starts), bool)

    def check(self, begin: float, end: float) -> None:
        """Refuse gaps between these times, before a run comes to them."""
        first = max(int(np.searchsorted(self.edges, begin, "right")) - 1, 0)
        last = max(int(np.searchsorted(self.edges, end - 1)), first + 1)
        lapses = np.minimum(self.edges[first + 1 : last + 1], end) - self._ends[first:last]
        for k in np.flatnonzero(lapses > 1):
            before, after = self._times[first + k : first + k + 2]
            raise ModelError(
                f"{self._what} have nothing between {before} and {after}. Fill that gap, or pass "
                "hold=True to keep each value until the next."
            )
        todo = first + np.flatnonzero(~self._checked[first:last])
        for number in np.unique(todo // self._rows):
            with self._lock:
                wrong = self._block(number)[1]
            rows = todo[todo // self._rows == number]
            if len(bad := rows[wrong[rows % self._rows].any(axis=1)]):
                time, cells = self._times[bad[0]], wrong[bad[0] % self._rows]
                if self._grid is None or self._data.ndim == 1:
                    raise ModelError(
                        f"{self._what} are NaN or outside the field's bounds at {len(bad)} times, "
                        f"the first at {time}. Fill them, as with `interpolate_na`."
                    )
                about = gaps_in_words(self._field, cells, self._grid)
                raise ModelError(f"The map in {self._what} at {time} {about}")
            self._checked[rows] = True

    def weighted(self, first: int, weights: np.ndarray) -> np.ndarray:
        """The sum of the values from `first` on, in SI, each times its weight."""
        total, last = np.zeros(1), first + len(weights)
        for number in range(first // self._rows, -(-last // self._rows)):
            with self._lock:
                values = self._block(number)[0]
            start = number * self._rows
            low, high = max(first, start), min(last, start + self._rows)
            shares = weights[low - first : high - first, None]
            total = total + (shares * values[low - start : high - start]).sum(axis=0)
        return total

    def _read(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Values of shape (times, cells), with 0 for those that are wrong, and which those are."""
        rows, grid = slice(number * self._rows, (number + 1) * self._rows), self._grid
        source, runs_on = self._source[rows], np.flatnonzero(self._runs_on[rows])
        earlier = self._source[rows.start + runs_on - 1]
        needed, places = np.unique(np.r_[source, earlier], return_inverse=True)
        is_span = len(needed) > np.ptp(needed)
        piece = self._data[slice(needed[0], needed[-1] + 1) if is_span else needed]
        inside = np.ones(1, bool)
        if grid is not None and piece.ndim > 1:
            piece = resample(piece, grid, self._how) if self._is_placed else piece
            maps = on_grid(piece, grid, self._what, (len(piece),))
            values = maps.reshape(grid.size, -1).T
            inside = inside if grid.mask is None else grid.mask.ravel()
        else:
            values = piece.values.astype(float)[:, None]
        values = np.ascontiguousarray(self._unit.to_si(values))
        noise: Any = 0.0  # `Forcing` clips it
        if len(runs_on) or not np.array_equal(needed, source):
            before, values = values[places[len(source) :]], values[places[: len(source)]]
            # A total of rain, packed anew each hour, may fall a little. It cannot fall below zero.
            noise = np.zeros_like(values)
            noise[runs_on] = before.clip(0)
            values[runs_on] -= before
        if self._is_amount:
            values /= self._lengths[rows, None]
            noise = noise / self._lengths[rows, None]
        low, high = bounds(self._field)
        noise += _NOISE * abs(values).max(initial=0, where=np.isfinite(values))
        is_fine = (values + noise >= low) & (values - noise <= high)
        np.copyto(values, 0, where=~(is_fine & inside))
        return values, ~is_fine & inside


def reconciled(text: str, field: Field, lengths: np.ndarray, what: str) -> tuple[Unit, bool]:
    """The data's unit, and whether each value is an amount over its period."""
    stated = data_unit(re.sub(r"/ ?(pentad|dekad)$", "", str(text)), what)  # which vary in length
    wanted = parse_unit(field.unit)
    if stated.fits(wanted):
        is_monthly = lengths.min() > 27 * DAY and lengths.max() < 32 * DAY
        if is_monthly and re.search(r"/ ?month$|month\^-1$", stated.text):
            return dataclasses.replace(stated, scale=stated.scale * YEAR / 12), True
        return wanted.reading(stated), False
    if wanted.fits(parse_unit("m")) and stated.fits(parse_unit("kg/m^2")):
        return dataclasses.replace(stated, scale=stated.scale / _WATER), False
    if wanted.fits(parse_unit("m/s")):
        for text, density in (("m", 1), ("kg/m^2", _WATER), ("kg/m^2/s", _WATER)):
            if stated.fits(parse_unit(text)):
                return dataclasses.replace(stated, scale=stated.scale / density), "/s" not in text
    if not wanted.offset and stated.dimension and stated.fits(parse_unit(f"({field.unit})*s")):
        return stated, True
    raise ModelError(f"{what} are in {stated.text}, but {field.name!r} is in {field.unit}.")


def _periods(time: xr.DataArray, calendar: Calendar, what: str) -> tuple[np.ndarray, np.ndarray]:
    """When each value begins and ends, in seconds from the model's start."""
    if time.dtype.kind in "iuf":
        if "units" not in time.attrs:
            raise ModelError(
                f"{what} need dates, or a unit for their time: data.time.attrs['units'] = 'day'."
            )
        starts = time.values * seconds(f"1 {time.attrs['units']}", f"The time of {what}")
        ends = np.r_[starts[1:], 2 * starts[-1] - starts[-2]]
    else:
        is_numpy = time.dtype.kind == "M"
        texts = np.datetime_as_string(time.values, "s") if is_numpy else time.values
        name = getattr(time.values[0], "calendar", "standard" if is_numpy else calendar.name)
        own = name if name in _EVEN_YEARS else "proleptic_gregorian"
        dates = [parse_date(text, own, f"A time of {what}") for text in texts]
        if set(PERIOD) <= set(time.coords):
            pairs = (zip(dates, time[key].values, strict=True) for key in PERIOD)
            sides = [[date + datetime.timedelta(seconds=s) for date, s in side] for side in pairs]
        else:
            sides = [dates, _ends(dates)]
        starts, ends = (np.array([_seconds_to(d, calendar, what) for d in side]) for side in sides)
    return starts, ends


def _in_order(data: xr.DataArray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rows, and their periods. A month's mean for an hour of the day recurs on each of its days."""
    days = data[DAYS].values.astype(int) if DAYS in data.coords else 1
    rows = np.repeat(np.arange(len(data)), days)
    later = (np.arange(len(rows)) - np.searchsorted(rows, rows)) * DAY
    starts, ends = starts[rows] + later, ends[rows] + later
    order = np.lexsort((ends, starts))
    return rows[order], starts[order], ends[order]


def _ends(dates: list[cftime.datetime]) -> list[cftime.datetime]:
    """In a series that is otherwise regular, a longer interval is a gap."""
    gaps = np.diff(np.array(dates))
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    if not usual or np.mean(abs(gaps - usual) < 0.15 * usual) < 0.75:
        return [*dates[1:], _next(dates)]
    months = round(usual.days / 30.4) if len({date.day for date in dates}) == 1 else 0
    own = [months_on(date, months) if months else date + usual for date in dates]
    following = zip(own, dates[1:], gaps, strict=False)
    return [*(end if gap > 1.5 * usual else then for end, then, gap in following), own[-1]]


def _next(dates: list[cftime.datetime]) -> cftime.datetime:
    """Months and years differ in length."""
    if len({(date.day, date.hour, date.minute) for date in dates}) > 1 or dates[-1].day > 28:
        return dates[-1] + (dates[-1] - dates[-2])
    before, latest = (date.year * 12 + date.month for date in dates[-2:])
    return months_on(dates[-1], latest - before)


def _seconds_to(date: cftime.datetime, calendar: Calendar, what: str) -> float:
    if calendar.start is None:
        raise ModelError(f"{what} have dates, so the model needs start='YYYY-MM-DD'.")
    if date.calendar == calendar.start.calendar:
        return float((date - calendar.start).total_seconds())
    new_year = cftime.datetime(date.year, 1, 1, calendar=date.calendar)
    share = (date - new_year) / (new_year.replace(year=date.year + 1) - new_year)
    begin, end = calendar.instant(date.year), calendar.instant(date.year + 1)
    return begin + share * (end - begin)

"""The time over which each amount in a climate file was accumulated.

ERA5's files do not state it. It follows from the product, as in ECMWF's "Conversion table for
accumulated variables", and the product is known by its times, its grid and its values.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError
from supersim.core.units import DAY, data_unit, parse_unit
from supersim.io._guesses import Guesses
from supersim.io.rasters._cf_times import PERIOD

#: A coordinate along time, in seconds, if that is not simply the period. NaN is "not stated".
ACCUMULATED = "accumulated_over"
#: A coordinate along time: on how many days in a row each value recurs.
DAYS = "period_days"
_HOUR = 3600.0
_RATES = {_HOUR: "{} hour-1", 3 * _HOUR: "{}/3hour", DAY: "{} day-1"}
_UNITS = ("m", "m of water equivalent", "J m-2")
_NAMES = re.compile(
    r"(?i)tp|cp|lsp|(c|l)?sf|smlt|s{0,2}ro|e|es|pev|eva(bs|ow|tc|vt)|s[st]rd?|s[sl]hf"
    r"|total_precipitation|var228"
)
_LONG_NAMES = re.compile(
    r"Total precipitation|^(Surface|Top|TOA|Total sky|Clear-sky|Downward) .*(radiation|heat flux)"
)
_STATISTIC = re.compile(r"(how\W{1,4}|daily[-_]|\b(?:day|mon|year|timsel))(sum|mean|avg|max|min)")
_SPANS = {"timsel": 1, "mon": 2, "year": 3}  # in order of length, after a day
# Chosen: how much of a series is read to tell whether its totals run on.
_SAMPLED_TIMES, _SAMPLED_CELLS = 1000, 16


@dataclass(frozen=True)
class Accumulation:
    """What a file's times and amounts mean. Where a field is None, the usual rules apply."""

    reason: str = ""
    over: Any = None
    stamps: str | None = None
    #: The start and the end of each period, in seconds from its time.
    period: tuple[Any, Any] | None = None
    days: np.ndarray | None = None
    is_running: bool = False

    def applied(self, layer: xr.DataArray, guesses: Guesses, unit: str | None) -> xr.DataArray:
        """`layer` with this as coordinates and in its unit. A `unit` from the user is kept."""
        found = dict(zip(PERIOD, self.period or (), strict=False)) | {DAYS: self.days}
        own = layer.attrs.get("units")
        if self.is_running:
            found[ACCUMULATED] = self.over
        elif self.over is not None and not unit:
            # If "per day" is taken off the unit, the days of the month may have been multiplied in.
            found[ACCUMULATED] = np.nan if self.over == DAY else self.over
            if self.over in _RATES:
                layer.attrs["units"] = _RATES[self.over].format(own)
            stated = layer.attrs["units"] + ("/?" if np.isnan(self.over) else "")
            guesses.add("unit", stated, self.reason)
        ones = np.ones(layer.sizes["time"])
        coords = {name: ("time", v * ones) for name, v in found.items() if v is not None}
        return layer.assign_coords(coords)


_UNKNOWN = Accumulation("the file does not say what period each amount covers", np.nan)
_PER_DAY = Accumulation("it is a mean of daily accumulations", DAY)
_AT_END = Accumulation(stamps="end")


def accumulation_of(layer: xr.DataArray, attrs: dict[Any, Any], history: str) -> Accumulation:
    """`attrs` are the variable's, with `time_units`, and `history` is the file's, with its name."""
    step, methods = attrs.get("GRIB_stepType", ""), str(attrs.get("cell_methods", ""))
    units, times = str(attrs.get("units", "")).replace("**", ""), layer.time.values
    is_download = bool(step) or "grib_to_netcdf" in history
    is_named, has_unit = _NAMES.fullmatch(str(layer.name)), units in _UNITS
    is_era5 = _is_amount(units) and bool(
        (step in ("accum", "avgad", "avgas") and has_unit)
        or (is_named and (has_unit or is_download))
        or (has_unit and _LONG_NAMES.search(str(attrs.get("long_name"))))
    )
    # Programs add to a history at either end, but the step over the longest span came last.
    steps = [(_SPANS.get(span, 0), name) for span, name in _STATISTIC.findall(history)]
    steps.sort(key=lambda step: step[0])
    stated = re.findall(r"time: (\w+)\b(?! over years)", methods)
    done = [*(name for _, name in steps), *stated]
    statistic = next((name for name in done[::-1] if name != "point"), None)
    if len(times) < 2:
        return _PER_DAY if is_era5 and step == "avgad" else Accumulation()
    spacing = np.median(abs(np.diff(times)).astype("m8[s]").astype(float))
    if _is_amount(units) and spacing > DAY and steps:
        if steps[0] == (0, "sum") and statistic in ("mean", "avg"):
            return _PER_DAY
        # Daily sums were somehow made into months, or ERA5's means were summed.
        is_unrecorded = steps[-1][0] == 0 and not stated
        if is_unrecorded or (is_era5 and statistic == "sum" and steps[0][1] != "sum"):
            return _UNKNOWN
    if times.dtype.kind == "M":
        if is_download and step not in ("accum", "instant") and _is_by_hour(times):
            return _by_hour(layer, attrs, is_era5)
        if is_era5:
            find = _within_days if spacing < DAY else _by_days
            return find(layer, attrs, spacing, statistic, is_download)
    if statistic not in (None, "sum") and _is_amount(units) and spacing > DAY:
        return _PER_DAY if re.search("sum within days|interval: 1 day", methods) else _UNKNOWN
    is_at_end = step == "accum" and not (statistic and spacing >= DAY)
    return _AT_END if is_at_end or (step == "avg" and spacing < DAY) else Accumulation()


def _within_days(
    layer: xr.DataArray, attrs: dict[Any, Any], spacing: float, statistic: Any, is_download: bool
) -> Accumulation:
    """Hourly values, perhaps taken every few hours."""
    hours = _since_midnight(times := layer.time.values)
    if _is_running(layer, times - hours.astype("m8[s]"), hours):
        return _running(hours)
    if spacing == _HOUR or statistic == "sum":
        return _AT_END
    found = _one_value(layer, attrs) if is_download else _UNKNOWN
    return _AT_END if found.over == spacing else replace(found, stamps="end")


def _by_days(
    layer: xr.DataArray, attrs: dict[Any, Any], spacing: float, statistic: Any, is_download: bool
) -> Accumulation:
    """Daily or monthly values."""
    step, times = attrs.get("GRIB_stepType", ""), layer.time.values
    hours, is_land = _since_midnight(times), _has_cells_of(layer, 0.1)
    if statistic == "sum":
        return _UNKNOWN if step == "avgad" else Accumulation()
    if spacing > DAY and (layer.time.dt.day == 1).all() and not statistic:
        # The Climate Data Store stamps some monthly means at 06:00.
        months = times.astype("M8[M]")
        period = ((months - times).astype(float), (months + 1 - times).astype(float))
        is_daily = (hours == DAY).all() and (not step or (is_land and step != "accum"))
        found = _PER_DAY if (is_download and is_daily) or step == "avgad" else _UNKNOWN
        return replace(found, stamps="start", period=period)
    if step == "avgad":
        return _PER_DAY
    if spacing == DAY and statistic and not is_land:
        return _one_value(layer, attrs)
    # A download counts hours or seconds. A file that counts days may hold anyone's daily sums.
    is_hourly = spacing == DAY and not statistic and not attrs["time_units"].startswith("day")
    return _running(hours) if is_hourly and is_land and is_download else _UNKNOWN


def _by_hour(layer: xr.DataArray, attrs: dict[Any, Any], is_accumulated: bool) -> Accumulation:
    """Monthly means by hour of day. Each is stamped on the first day, and serves on every day."""
    times = layer.time.values
    hours, months = _since_midnight(times), times.astype("M8[M]")
    hours = hours if is_accumulated else hours % DAY
    each, place = np.unique(hours, return_inverse=True)
    if not is_accumulated:
        found, sides = Accumulation(), (hours, np.r_[each[1:], each[0] + DAY][place])
    elif _is_running(layer, months, hours):
        found, sides = _running(hours), (0, hours)
    else:
        found, sides = _one_value(layer, attrs), (np.r_[each[-1] - DAY, each][place], hours)
    start, end = ((months - times).astype(float) + side for side in sides)
    return replace(found, stamps=None, period=(start, end), days=layer.time.dt.days_in_month.values)


def _running(hours: np.ndarray) -> Accumulation:
    return Accumulation(over=hours, stamps="end", period=(-hours, 0), is_running=True)


def _one_value(layer: xr.DataArray, attrs: dict[Any, Any]) -> Accumulation:
    """ERA5 has a value for each hour on cells of 0.25°, and its ensemble one for three hours."""
    if layer.sizes.get("number", 1) > 1 or attrs.get("GRIB_totalNumber"):
        return Accumulation("each value of ERA5's ensemble covers three hours", 3 * _HOUR)
    if _has_cells_of(layer, 0.25) or (layer.time.dt.hour % 3).any():
        return Accumulation("each value of ERA5 covers one hour", _HOUR)
    return _UNKNOWN


def _is_running(layer: xr.DataArray, days: np.ndarray, hours: np.ndarray) -> bool:
    order = np.lexsort((hours, days))
    verdict = runs_on(layer, order, days[order])
    return _has_cells_of(layer, 0.1) if verdict is None else verdict


def runs_on(layer: xr.DataArray, rows: np.ndarray, days: np.ndarray) -> bool | None:
    """Whether the values at these rows of `time` are totals that start again with each day.

    None if the values cannot tell, as in a drought or at sea.
    """
    rows, days = rows[:_SAMPLED_TIMES], days[:_SAMPLED_TIMES]
    middle = {d: slice(max(n - _SAMPLED_CELLS, 0) // 2, None) for d, n in layer.sizes.items()}
    part = layer.isel(middle | {"time": slice(rows.min(), rows.max() + 1)}).transpose("time", ...)
    values = part[(slice(None), *[slice(_SAMPLED_CELLS)] * (part.ndim - 1))].values
    values = values[rows - rows.min()].reshape(len(rows), -1)
    values = values[:, np.isfinite(values).all(axis=0)].astype(float)
    goes_on, most = days[1:] == days[:-1], abs(values).max(initial=0)
    if most < 1e-5 or not goes_on.any():  # in metres, that is the noise of packing
        return None
    changes = np.diff(abs(values), axis=0)
    rises, falls = changes[goes_on].clip(0).sum(), -changes[goes_on].clip(None, 0).sum()
    each_day = np.unique(days, return_counts=True)[1].max()
    if not changes.any() or (rises and changes.min() >= 0 and not goes_on.all()):
        return False
    if falls <= 0.01 * rises:
        # Sunshine that is sampled a few times a day may rise as well, but is zero half the time.
        places = np.arange(len(days)) - np.searchsorted(days, days)
        lit = np.unique(places[(abs(values) > 1e-4 * most).any(axis=1)])
        is_clear = len(lit) > min(each_day / 2, 2) and (changes[goes_on] > 0).any(axis=1).sum() > 7
        return True if is_clear and not goes_on.all() else None
    if values.min() > -1e-3 * most:
        return False if falls > 0.25 * rises else None
    # A flux of either sign is smooth from hour to hour, but its total jumps as it starts again.
    steps, starts = abs(np.diff(values, axis=0)), 1 + np.flatnonzero(~goes_on[1:-1])
    if each_day < 12 or not len(starts):
        return None
    return bool(steps[starts].sum() > steps[starts - 1].sum() + steps[starts + 1].sum())


def _since_midnight(times: np.ndarray) -> np.ndarray:
    """In seconds. Midnight ends a day."""
    return (times.astype("M8[s]").astype(float) - 1) % DAY + 1


def _is_by_hour(times: np.ndarray) -> bool:
    months = times.astype("M8[M]")
    return 1 < len(np.unique(months)) < len(times) and (times - months).astype(float).max() <= DAY


def _has_cells_of(layer: xr.DataArray, degrees: float) -> bool:
    sides = abs(np.r_[np.diff(layer.y), np.diff(layer.x)])
    return bool(len(sides) and np.isclose(np.median(sides), degrees, rtol=0.01))


def _is_amount(units: str) -> bool:
    with suppress(ModelError):
        return any(data_unit(units, "").fits(parse_unit(u)) for u in ("m", "kg/m^2", "J/m^2"))
    return False

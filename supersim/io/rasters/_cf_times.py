"""The dates of a CF time axis, and the period that each of them labels."""

import datetime
import warnings
from typing import Any

import cftime
import numpy as np
import xarray as xr

from supersim.io._guesses import Guesses

#: Seconds from each time to the start and to the end of its period. They follow an edit of `time`.
PERIOD = ("period_start", "period_end")
_DAY = datetime.timedelta(days=1)


def period_coords(
    dates: np.ndarray, ends: list[np.ndarray] | None, stamps: str | None, guesses: Guesses
) -> dict[str, Any]:
    """The PERIOD coordinates, from `stamps`, or else from the file's bounds `ends`, or guessed."""
    if stamps or not ends:
        if len(dates) > 1 and stamps is None:
            stamps, reason = _guessed_stamps(dates)
            guesses.add("stamps", stamps, reason)
        if len(dates) < 2 or not stamps or stamps == "start":
            return {}
        ends = list(_periods(dates, stamps))
    seconds = [("time", (side - dates).astype("m8[s]").astype(float)) for side in ends]
    return dict(zip(PERIOD, seconds, strict=True))


def months_on(date: cftime.datetime, months: int) -> cftime.datetime:
    year, month = divmod(date.year * 12 + date.month - 1 + months, 12)
    return date.replace(year=year, month=month + 1, day=min(date.day, 28))


def _guessed_stamps(dates: np.ndarray) -> tuple[str, str]:
    months, days = _months_apart(dates), {date.day for date in dates}
    are_last_days = all((date + _DAY).day == 1 for date in dates)
    if months and are_last_days and (months == 1 or {date.month for date in dates} == {12}):
        return "end", "the times are the last days of months"
    if months == 1 and days <= {14, 15, 16, 17}:
        return "middle", "the times are in mid-month"
    if months == 12 and {date.month for date in dates} == {7} and days <= {1, 2, 3}:
        return "middle", "the times are in mid-year"
    if np.diff(dates).min() == _DAY and {date.hour for date in dates} == {12}:
        return "middle", "the times are at noon"
    return "start", "the file gives no bounds for its times"


def _months_apart(dates: np.ndarray) -> int:
    """1 for monthly values, 12 for yearly ones, and otherwise 0."""
    usual = np.median(np.diff(dates) / _DAY)
    return 1 if 28 <= usual <= 31 else 12 if 360 <= usual <= 366 else 0


def _periods(dates: np.ndarray, stamps: str) -> tuple[np.ndarray, np.ndarray]:
    if not (months := _months_apart(dates)):
        length = np.sort(np.diff(dates))[(len(dates) - 1) // 2]
        starts = dates - (length if stamps == "end" else length / 2)
        return starts, starts + length
    firsts = [date.replace(day=1, hour=0, minute=0, second=0, microsecond=0) for date in dates]
    backs = [
        months // 2 if stamps == "middle" else months - (date != first)
        for date, first in zip(dates, firsts, strict=True)
    ]
    starts = np.array([months_on(first, -back) for first, back in zip(firsts, backs, strict=True)])
    return starts, np.array([months_on(start, months) for start in starts])


def decode_times(numbers: np.ndarray, attrs: dict[Any, Any]) -> np.ndarray:
    units, calendar = str(attrs["units"]), str(attrs.get("calendar", "standard")).lower()
    step, _, origin = units.partition(" since ")
    months = {"month": 1, "year": 12}.get(step.strip().lower().rstrip("s"))
    with warnings.catch_warnings(action="ignore"):
        if not months:  # which cftime knows only where they are all alike
            coder = xr.coders.CFDatetimeCoder(use_cftime=True)
            coded = xr.Variable("time", numbers, {"units": units, "calendar": calendar})
            return xr.CFTimeIndex(coder.decode(coded).values).round("s").values
        first = cftime.num2date(0, f"days since {origin}", calendar)
    counts = numbers.astype(float) * months
    return np.array([months_on(first, int(n // 1)) + round(30 * (n % 1)) * _DAY for n in counts])


def as_time_coordinate(dates: np.ndarray) -> np.ndarray:
    if dates[0].calendar in ("standard", "proleptic_gregorian") and dates.min().year > 1582:
        return np.array([date.isoformat() for date in dates], "datetime64[s]")
    return dates

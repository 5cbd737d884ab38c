"""Dates. A run counts seconds from its start; the calendar says what day that is."""

import datetime
import math
import re
from functools import lru_cache
from typing import Any

import cftime
import numpy as np

from supersim.core._errors import ModelError, suggest
from supersim.core.units._units import DAY, YEAR

_CALENDARS = {"standard": "proleptic_gregorian", "noleap": "noleap", "360_day": "360_day"}
DATE = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?")


class Calendar:
    """Without a start date, time 0 is 1 January of year 0 and every year has 365.25 days."""

    def __init__(self, start: Any, name: str) -> None:
        if name not in _CALENDARS:
            raise ModelError(f"There is no calendar {name!r}. {suggest(name, _CALENDARS)}")
        if start is None and name != "standard":
            raise ModelError(f"The {name} calendar needs a date to start on: start='2001-01-01'.")
        self.name = name
        self.start = None if start is None else self._parse(start, "start")
        self.year_length = {"standard": YEAR, "noleap": 365 * DAY, "360_day": 360 * DAY}[name]
        #: Over 400 years, after which the leap years repeat.
        self.mean_year = 365.2425 * DAY if self.start and name == "standard" else self.year_length

    def seconds_to(self, date: str, what: str) -> float:
        if self.start is None:
            raise ModelError(f"{what} is the date {date}, so the model needs start='YYYY-MM-DD'.")
        return float((self._parse(date, what) - self.start).total_seconds())

    def instant(self, year: int, month: int = 1, day: int = 1) -> float:
        """When a day begins. A day that its month lacks in that year falls on the month's last."""
        return _instant(self, year, month, day)

    def months_on(self, months: int) -> float:
        """The start's day and hour, so many months later. A shorter month gives its last day."""
        cycles, rest = divmod(months, 4800)
        return cycles * round(400 * self.mean_year) + _months_on(self, rest)

    def locate(self, time: float) -> tuple[int, float]:
        """The year, and the day of that year, which is 1.0 as 1 January begins."""
        year = math.floor(time / self.year_length) + (0 if self.start is None else self.start.year)
        while self.instant(year) > time:
            year -= 1
        while self.instant(year + 1) <= time:
            year += 1
        return year, 1 + (time - self.instant(year)) / DAY

    def dates(self, times: np.ndarray) -> np.ndarray:
        assert self.start is not None
        if self.name == "standard":
            micros = np.round(times * 1e6).astype("timedelta64[us]")
            return np.datetime64(self.start.isoformat(), "us") + micros
        return np.array([self.start + datetime.timedelta(seconds=float(t)) for t in times])

    def _parse(self, date: Any, what: str) -> cftime.datetime:
        return parse_date(date, _CALENDARS[self.name], what)


def parse_date(date: Any, calendar: str, what: str) -> cftime.datetime:
    """`calendar` is a name that cftime knows."""
    match = DATE.fullmatch(str(date).strip())
    try:
        if match:
            return cftime.datetime(*map(int, match.groups("0")), calendar=calendar)
    except ValueError:
        pass
    name = calendar.replace(_CALENDARS["standard"], "standard")
    raise ModelError(
        f"{what} is {date!r}, which is no date of the {name} calendar. Write YYYY-MM-DD."
    )


@lru_cache(maxsize=65_536)
def _months_on(calendar: Calendar, months: int) -> float:
    start = calendar.start
    assert start is not None
    years, month = divmod(start.month - 1 + months, 12)
    first = start.replace(year=start.year + years, month=month + 1, day=1)
    return float((first - start).total_seconds() + (min(start.day, first.daysinmonth) - 1) * DAY)


@lru_cache(maxsize=65_536)
def _instant(calendar: Calendar, year: int, month: int, day: int) -> float:
    name, start = calendar.name, calendar.start
    first = cftime.datetime(
        1 if start is None else max(year, 1),
        month,
        1,
        calendar="noleap" if start is None else _CALENDARS[name],
    )
    days_on = min(day, first.daysinmonth) - 1
    if start is None:
        return float(year * YEAR + (first.dayofyr - 1 + days_on) * DAY)
    before_year_one = min(year - 1, 0) * YEAR  # cftime has no year 0 in every calendar
    return float((first - start).total_seconds() + days_on * DAY + before_year_one)

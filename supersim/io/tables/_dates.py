"""Dates and times in the usual forms."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from supersim.io.tables._cells import BLOCK, Cells, CodedText, StrayCell
from supersim.io.tables._names import key
from supersim.io.tables._source import Source

_MONTH_NAMES = (
    "jan january januar januari janv janvier ene enero",
    "feb february februar februari fevr fevrier febrero",
    "mar march marz mrz maart mrt mars marzo",
    "apr april avr avril abr abril",
    "may mai mei mayo",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august augustus aout ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember decembre dic diciembre",
)
MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
#: Hours east of Greenwich. Abbreviations with two meanings, such as CST and BST, are left out.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "SAST": 2}
ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AEST": 10}

_CLOCK = (
    r"(?P<H>99?)(?:[:h](?P<M>99)(?::(?P<S>99)(?:[.,](?P<f>9{1,9}))?)?|(?= ?[ap]\.?m))"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = rf" ?(?P<zone>{'|'.join(ZONES)})? ?(?:(?P<sign>[-+])(?P<zH>99?):?(?P<zM>99)?)?"
_NAME, _YEAR = r"(?P<name>[^\W\d]{3,10})\.?", r"(?P<Y>9999|99)"
_DAY = r"(?P<d>99?)(?:st|nd|rd|th|\.)?"
_DAYS = (
    r"(?P<Y>9999)(?P<mark>[-/. ])(?P<m>99?)(?P=mark)(?P<d>99?)",
    rf"(?P<a>99?)(?P<mark>[-/.]) ?(?P<b>99?)(?P=mark) ?{_YEAR}",
    rf"{_DAY}[-/ ]?{_NAME}[-/, ]{{0,2}}{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY}[-/, ]{{1,2}}{_YEAR}",
    rf"(?P<Y>9999)[-/ ]{_NAME}[-/ ](?P<d>99?)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_PERIOD = r"(?:(?P<period>[wqhm])|(?P<word>week|quarter))[- ]?(?P<nth>99?)"
#: The parts into which a year is cut, with the letter of each in a label such as 2019-Q3.
LETTERS = {"w": "week", "q": "quarter", "h": "half", "m": "month"}
_PER_YEAR = {"half": 2, "quarter": 4, "month": 12, "dekad": 36, "biweek": 26, "pentad": 73}
_SEASON = re.compile(r"[^\W\d]*\W?([12]\d{3}) ?[-–/_] ?(\d\d|\d{4})(?: ?[^\W\d]+)?")
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<Y>9999)[-_/ ]?{_PERIOD}(?:(?<=w99)-(?P<weekday>9))?",
        rf"{_PERIOD}[-/ ,]{{1,2}}(?P<Y>9999)",
        *(rf"{_WEEKDAY}{day}(?:(?:[T_:]|,? {{1,3}}){_CLOCK}{_ZONE})?" for day in _DAYS),
        rf"(?P<Y>9999)(?P<m>99)(?P<d>99)[T ](?P<H>99):?(?P<M>99):?(?P<S>99)?{_ZONE}",
        r"(?P<Y>9999)-(?P<m>99)",
        r"(?P<m>99?)/(?P<Y>9999)",
        rf"{_NAME}[- ](?P<Y>9999)",
    )
]
_TIME_OF_DAY = re.compile(_CLOCK + _ZONE, re.IGNORECASE)
_ORDERS = {"dmy": "Yba", "mdy": "Yab", "ymd": "abY"}


@lru_cache(maxsize=4096)
def _match(shape: str) -> re.Match[str] | None:
    match = next(filter(None, (pattern.fullmatch(shape) for pattern in _PATTERNS)), None)
    name = match and match.groupdict().get("name")
    return None if name and key(name) not in MONTHS else match


def looks_like_date(text: str) -> bool:
    return 5 < len(text) < 60 and _match(re.sub("[0-9]", "9", text)) is not None


def looks_like_clock(text: str) -> bool:
    return len(text) < 40 and _TIME_OF_DAY.fullmatch(re.sub("[0-9]", "9", text)) is not None


def order_in_name(name: str) -> str | None:
    """The order that a header such as 'Date (dd/mm/yyyy)' states."""
    return next((o for o in _ORDERS if re.search("".join(f"{c}{c}+" for c in o), key(name))), None)


def from_parts(year: Any, month: Any, day: Any) -> np.ndarray:
    """Dates, with NaT where there is no such day."""
    is_valid = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1)
    is_valid &= day <= 31
    months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    low = months.min(initial=0)
    firsts = np.arange(low, months.max(initial=0) + 2).astype("M8[M]").astype("M8[D]")
    dates = firsts[months - low] + np.where(is_valid, day - 1, 0).astype("m8[D]")
    is_valid &= dates < firsts[months - low + 1]
    return np.where(is_valid, dates.astype("M8[us]"), np.datetime64("NaT", "us"))


def period_start(year: np.ndarray, period: str, number: np.ndarray, name: str = "") -> np.ndarray:
    """The first day of a year's week, quarter or the like, or NaT if it has none of that number.

    Weeks are those of ISO 8601, from Monday, or if the column's `name` or a week 53 says so, those
    of the MMWR, from Sunday. If a week 53 fits neither, they are counted from 1 January.
    """
    count = _PER_YEAR.get(period, 53)
    is_valid = np.isin(number, np.arange(1, count + 1))
    before, year = np.where(is_valid, number - 1, 0).astype(np.int64), year * is_valid
    if period == "dekad":
        return from_parts(year, before // 3 + 1, before % 3 * 10 + 1)
    if count <= 12:
        return from_parts(year, before * 12 // count + 1, 1)
    starts = from_parts(year, 1, 1) + (before * (371 // count)).astype("m8[D]")
    if period != "week":
        return starts
    for weekday in ("Sun",) if "mmwr" in key(name) else ("Mon", "Sun"):
        firsts = np.busday_offset(starts.astype("M8[D]") + 3, 0, "backward", weekmask=weekday)
        if not (firsts + 3 > from_parts(year, 12, 31)).any():
            return firsts.astype("M8[us]")
    return starts


def season_year(text: str) -> int | None:
    """2018 for 2017/18 or 'winter 2017-2018': its New Year is the one moment sure to lie within."""
    if not (match := _SEASON.fullmatch(text)):
        return None
    return year if str(year := int(match[1]) + 1).endswith(match[2]) else None


def from_numbers(values: np.ndarray, *, counted: bool) -> tuple[Any, str] | None:
    """Numbers such as 20140101 as dates. If `counted`, also days or seconds since an epoch."""
    is_known = np.isfinite(values)
    if not is_known.any():
        return None
    known = values[is_known]
    low, high = known.min(), known.max()
    for scale in (1, 100, 10**4, 10**6):  # then hours, minutes and seconds
        if 1600_00_00 * scale < low and high < 2200_00_00 * scale and not (known % 1).any():
            day, rest = np.divmod(np.where(is_known, values, 0).astype(np.int64), scale)
            rest *= 10**6 // scale
            hour, minute, second = rest // 10**4, rest // 100 % 100, rest % 100
            dates = from_parts(day // 10**4, day // 100 % 100, day % 100)
            dates[(hour > 24) | (minute > 59) | (second > 59)] = np.datetime64("NaT")
            if scale == 1 or (np.isnat(dates) != is_known).all():
                clock = (hour * 3600 + minute * 60 + second).astype("m8[s]")
                return dates + clock, "year, month, day"
    for least, most, epoch, scale, meaning in (
        (15_000, 60_000, "1899-12-30", 86_400_000, "a spreadsheet's count of days"),
        (3e8, 4e9, "1970-01-01", 1000, "seconds since 1970"),
        (3e11, 4e12, "1970-01-01", 1, "milliseconds since 1970"),
    ):
        if counted and least < low and high < most:
            elapsed = np.round(np.where(is_known, values, 0) * scale).astype("m8[ms]")
            dates = np.datetime64(epoch, "us") + elapsed
            return np.where(is_known, dates, np.datetime64("NaT", "us")), meaning
    return None


class Dates:
    """The texts of a column that are dates or, if `clock`, times of day."""

    def __init__(self, cells: Cells, is_gap: np.ndarray, *, clock: bool = False) -> None:
        self.cells, self.is_gap = cells, is_gap
        size = len(cells.texts)
        self._parts = {part: np.zeros(size, np.int32) for part in "Ymdab"}
        #: Microseconds since midnight, in UTC if there is a zone.
        self.clock = np.zeros(size, np.int64)
        self.is_match, self.has_zone, self._is_open, self._is_short = np.zeros((4, size), bool)
        self._marks: set[str] = set()
        self._has_days = False
        for shape, members in cells.shapes():
            if match := _TIME_OF_DAY.fullmatch(shape) if clock else _match(shape):
                self._take(match, members[~is_gap[members]])
        # The dates under each order of day, month and year, or under "" if none could differ.
        orders = _ORDERS if self._is_open.any() else [""]
        self._readings = {order: self._in_order(order or "dmy") for order in orders}

    @classmethod
    def of(cls, name: str, texts: Any, lines: Any, source: Source, *, clock: bool = False) -> Dates:
        """From a sequence of texts, in which an empty one is a gap."""
        cells = Cells(name, CodedText.of(np.asarray(texts, object)), lines, source)
        return cls(cells, cells.texts == "", clock=clock)

    def _take(self, match: re.Match[str], members: np.ndarray) -> None:
        if not len(members):
            return
        letters, found = self.cells.letters(members), match.groupdict()

        def number(part: str) -> np.ndarray:
            total = np.zeros(len(members), np.int32)
            for place in range(*match.span(part)) if found.get(part) else ():
                total = total * 10 + (letters[:, place] - ord("0"))
            return total

        for part in "Ymdab":
            self._parts[part][members] = number(part)
        if found.get("name"):
            self._parts["m"][members] = MONTHS[key(found["name"])]
        if found.get("a"):
            self._is_open[members] = True
            self._marks.add(found["mark"])
        elif found.get("nth"):
            period = LETTERS[(found["period"] or found["word"])[0].lower()]
            is_year = abs(number("Y") - 1900) < 300  # 4711M2 is a code
            days = period_start(number("Y") * is_year, period, number("nth"))
            days = pd.DatetimeIndex(days + (number("weekday").clip(1) - 1).astype("m8[D]"))
            for part, values in zip("Ymd", (days.year, days.month, days.day), strict=True):
                self._parts[part][members] = values.fillna(0)
        elif not found.get("d"):
            self._parts["d"][members] = 1
        self._has_days |= any(map(found.get, ("a", "d", "name", "nth")))
        self._is_short[members] = found.get("Y") == "99"
        hour, minute, second = number("H"), number("M"), number("S")
        is_valid = (minute < 60) & (second <= 60) & (hour * 60 + minute <= 24 * 60)
        if half := found.get("half"):
            is_valid &= hour <= 12
            hour = hour % 12 + 12 * (half in "pP")
        east = (number("zH") * 60 + number("zM")) * (-1 if found.get("sign") == "-" else 1)
        east += 60 * ZONES[(found.get("zone") or "Z").upper()]
        seconds = ((hour * 60 + minute - east) * 60 + second).astype(np.int64)
        fraction = number("f").astype(np.int64) * 10**6 // 10 ** len(found.get("f") or "")
        self.clock[members] = seconds * 10**6 + fraction
        self.has_zone[members] = bool(found.get("zone") or found.get("sign"))
        self.is_match[members] = is_valid

    def _in_order(self, order: str) -> np.ndarray:
        parts, first = self._parts, self.cells.source.options.first_year
        dates = self.clock.astype("M8[us]")
        for start in range(0, len(dates), BLOCK):
            some = slice(start, start + BLOCK)
            year, month, day = (
                np.where(self._is_open[some], parts[open_][some], parts[fixed][some])
                for open_, fixed in zip(_ORDERS[order], "Ymd", strict=True)
            )
            year = np.where(self._is_short[some], first + (year - first) % 100, year)
            days = from_parts(year * self.is_match[some], month, day)
            dates[some] = days + self.clock[some].astype("m8[us]")
        return dates

    @property
    def orders(self) -> list[str]:
        """The orders of day, month and year under which the most cells are dates."""
        if "" in self._readings:
            return []
        # 20/01/13 is seldom year first, but 20-01-13 often is.
        orders = [order for order in _ORDERS if order != "ymd" or self._marks == {"-"}]
        failures = {order: np.isnat(self._readings[order]).sum() for order in orders}
        return [order for order in orders if failures[order] == min(failures.values())]

    @property
    def is_dates(self) -> bool:
        """Not so if most are impossible, or are seasons such as 2011-12."""
        is_valid = ~np.isnat(self._readings[next(iter(self.orders), "")])
        is_season = ((self._parts["Y"] + 1) % 100 == self._parts["m"])[self.is_match].all()
        is_most = 2 * self.cells.count(is_valid) >= self.cells.count(~self.is_gap)
        return is_most and (self._has_days or not is_season)

    def read(self, elsewhere: set[str]) -> pd.Series:
        """The column. `elsewhere` holds the orders that other columns prove."""
        cells, source = self.cells, self.cells.source
        is_never = np.all([np.isnat(dates) for dates in self._readings.values()], axis=0)
        if (is_stray := is_never & ~self.is_gap).any():
            raise cells.stray(is_stray, "a date")
        dates = self._readings[self._order(elsewhere)]
        if (is_stray := np.isnat(dates) & ~self.is_gap).any():
            message = "has day and month in another order than the rest. Correct it, or check"
            raise StrayCell(cells.error(is_stray, f"{message} date_order=."))
        if self._is_short.any():
            reason = "years of two digits lie in the century that starts then"
            source.guesses.add("first_year", source.options.first_year, reason)
        column = pd.Series(dates[cells.codes])
        return column.dt.tz_localize("UTC") if self.is_zoned() else column

    def is_zoned(self) -> bool:
        if self.has_zone.any() and (is_local := ~self.has_zone & ~self.is_gap).any():
            raise self.cells.stray(is_local, "a time with a zone, as other cells are")
        return bool(self.has_zone.any())

    def _order(self, elsewhere: set[str]) -> str:
        source, orders = self.cells.source, self.orders
        if not orders:
            return ""
        if source.options.date_order:
            return source.options.date_order
        first = self._readings[orders[0]].view(np.int64)
        differs = np.any([self._readings[o].view(np.int64) != first for o in orders], axis=0)
        differs &= ~np.any([np.isnat(self._readings[o]) for o in orders], axis=0)
        if len(orders) == 1:
            order, reason = orders[0], f"no other order fits {self.cells.name!r}"
        elif not differs.any():
            return orders[0]
        elif len(shown := elsewhere.intersection(orders)) == 1:
            order, reason = shown.pop(), "a header or another column shows it"
        elif self._marks == {"."} and not shown:
            order, reason = "dmy", "dates with points put the day first"
        else:
            code = self.cells.codes[np.argmax(differs[self.cells.codes])]
            days = (self._readings[order][code].astype("M8[D]") for order in orders)
            raise self.cells.error(
                differs,
                f"could be {' or '.join(map(str, days))}. "
                f"Pass {' or '.join(f'date_order={order!r}' for order in orders)}.",
            )
        source.guesses.add("date_order", order, reason)
        return order

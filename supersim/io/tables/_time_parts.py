"""One time from several columns: a date and a clock, or a year and its month, week or day."""

import re

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._dates import (
    LETTERS,
    MONTHS,
    ZONES,
    Dates,
    from_parts,
    looks_like_clock,
    period_start,
)
from supersim.io.tables._names import BRACKETS, TIME_PARTS, bare, key, part_of, words
from supersim.io.tables._table import ParsedTable

_PERIODS = ("week", "pentad", "dekad", "biweek", "month", "quarter", "half")
#: What may stand before the number of a week, a quarter or the like.
_LETTER = r"(?:[wqhmts]|kw|wk|week) ?"
_NUMBERED = rf"(?i)^([12]\d{{3}})(?:[-_/. ]?{_LETTER}|[-_/ ]|\.(?=\d$)|(?=\d\d$))(\d\d?)$"
_SECONDS = {"hour": (3600, 24), "minute": (60, 59), "second": (1, 60)}
#: Names that show that a time is in some zone, but not for certain in which.
UNCLEAR_ZONES = set(
    "CST CDT BST IST AST ADT AKST AKDT HST NST NDT NZST NZDT AEDT ACST ACDT AWST JST KST MSK MEZ "
    "MESZ WET WEST EAT CAT WAT BRT LST ET CT MT PT EASTERN CENTRAL MOUNTAIN PACIFIC".split()
)
_ZONE_WORDS = {word.lower() for word in (*ZONES, *UNCLEAR_ZONES, "local", "lmt")}
_CLOCK_NAME = re.compile(
    r"(?:utc|gmt|local|gps)?time(?:utc|gmt|local|ofday)?(?:hhmm(?:ss)?)?|hhmm(?:ss)?|clock(?:time)?"
    r"|hourmin(?:ute)?|hrmin|zeit|uhrzeit|heure|hora|tijd|hour"
)


def period_in(name: str) -> str | None:
    """The part of a year that a name speaks of, as 'survey week' and 'yearmonth' do."""
    said = (TIME_PARTS.get(word.removeprefix("year")) for word in words(name))
    return next((part for part in (part_of(name), *said) if part in _PERIODS), None)


def numbered_periods(table: ParsedTable, name: str) -> pd.Series | None:
    """The first days of such as 201951, 2019-51 or 2019-T3, whose heading says what they number."""
    if not (period := period_in(name)):
        return None
    texts = table.texts(name).astype("string").str.removesuffix(".0")
    year, number = texts.str.extract(_NUMBERED).astype(float).to_numpy().T
    if texts.count() != np.isfinite(year).sum() or ("." in texts.str.cat() and period != "quarter"):
        return None
    starts = pd.Series(period_start(year, period, number, name))
    return starts if starts.count() == texts.count() else None


def is_clock(column: pd.Series) -> bool:
    if column.dtype.kind not in "OUT":
        return False
    known = column[:500].dropna()
    sample = (known if len(known) else column.dropna())[:20]
    return 2 * sum(looks_like_clock(str(text)) for text in sample) > len(sample)


def compact_clock(column: pd.Series, name: str) -> np.ndarray | None:
    """Seconds since midnight for times written 0630 or 063000, with NaN for impossible ones.

    None if the column is not of that form, as when its numbers may just as well be hours.
    """
    if column.dtype.kind not in "ifOUT" or not column.count():
        return None
    codes, distinct = pd.factorize(column)
    values = _numbers(pd.Series(distinct))
    if column.dtype.kind in "OUT":  # leading zeros kept it as text, so its width tells the form
        widths = np.array([len(text) if text.isdecimal() else 0 for text in map(str, distinct)])
        if not (widths > 2).any():
            return None
        values, is_long = np.where((widths > 2) & (widths < 7), values, np.nan), widths > 4
    elif "hhmm" in key(name) or values.max() >= 100:
        is_most = 2 * (values >= 1e4).sum() >= max((values > 0).sum(), 1)
        is_long = np.full(len(values), "hhmmss" in key(name) or is_most)
    else:
        return None
    values = np.where(np.isfinite(values), values, np.nan)
    is_valid = (values >= 0) & (is_long | (values % 1 == 0))
    values = np.where(is_long, values, np.minimum(values, 1e4) * 100)
    hour, minute, second = values // 1e4, values // 100 % 100, values % 100
    is_valid &= (minute < 60) & (second < 60) & (values <= 24_00_00)
    return np.append(np.where(is_valid, hour * 3600 + minute * 60 + second, np.nan), np.nan)[codes]


def _holds_clock(table: ParsedTable, name: str) -> bool:
    """For a column that is named as a time of day. Numbers must give better proof than 0630."""
    column = table.frame[name]
    if is_clock(column):
        return True
    if name in table.units or (seconds := compact_clock(column, name)) is None:
        return False
    share = np.isfinite(seconds).sum() / column.count()
    return bool(share > (0.5 if column.dtype.kind in "OUT" or "hhmm" in key(name) else 0.9))


def _is_clock_name(name: str) -> bool:
    plain = "".join(word for word in words(BRACKETS.sub("", name)) if word not in _ZONE_WORDS)
    return bare(name) == "utc" or bool(_CLOCK_NAME.fullmatch(plain))


def clock_names(table: ParsedTable, date: str) -> list[str]:
    """The columns that are named as the times of day for a column of dates, the best first."""
    frame, stem = table.frame, key(date).replace("date", "")
    others = list(frame.columns.drop(table.date_columns()))
    paired = [n for n in others if "time" in key(n) and key(n).replace("time", "") == stem]
    is_alone = len(others) == frame.shape[1] - 1 - bool(table.time_parts)
    found = paired + (list(filter(_is_clock_name, others)) if is_alone else [])
    days = frame[date]
    return found if found and (days.dropna() == days.dropna().dt.normalize()).all() else []


def clock_for(table: ParsedTable, date: str) -> str | None:
    """The column with the times of day for a column of dates: UTC_Time for UTC_Date."""
    return next((name for name in clock_names(table, date) if _holds_clock(table, name)), None)


def find_parts(table: ParsedTable) -> list[str]:
    """The columns that together give a time, if there are such."""
    frame = table.frame
    parts = {part: n for n in list(frame)[::-1] if (part := part_of(n)) and frame[n].count()}
    if "month" not in parts and parts.get("minute") == "mm":
        parts["month"] = parts.pop("minute")
    numeric = {part for part, name in parts.items() if frame[name].dtype.kind in "if"}
    clock = []
    for part, (_, most) in _SECONDS.items():
        if part not in numeric or not frame[parts[part]].dropna().between(0, most).all():
            break
        clock.append(parts[part])
    if dates := table.date_columns():
        paired = ([date, found] for date in dates if (found := clock_for(table, date)))
        is_daily = len(dates) == 1 and clock and (frame[dates[0]].dt.hour.fillna(0) == 0).all()
        return next(paired, [dates[0], *clock] if is_daily else [])
    has_days = "doy" in parts or {"month", "day"} <= parts.keys()
    if "year" not in numeric or ((frame[parts["year"]] < 100).all() and not has_days):
        return []
    year = parts["year"]
    if {"week", "month"} <= parts.keys() and not (_numbers(frame[parts["week"]]) > 6).any():
        del parts["week"]  # of the month
    last = frame[parts["day"]].max() if "day" in numeric else 0
    days = [["month", "day"], ["doy"], *[["week", "day"]] * int(last <= 7)]
    for day in days + [["day"]] * int(last > 31 or not parts.keys() & _PERIODS):
        if all(part in (parts if part in _PERIODS else numeric) for part in day):
            clock = clock or [n for n in frame if _is_clock_name(n) and _holds_clock(table, n)][:1]
            return [year, *map(parts.__getitem__, day), *clock]
    for period in filter(parts.__contains__, _PERIODS):
        names = [year, parts[period]]
        # Weeks that run on past the year are counted from some other start.
        if period == "month" or combine_times(table, names)[1].mean() < 0.5:
            return names
    return []


def combine_times(table: ParsedTable, names: list[str]) -> tuple[pd.Series, np.ndarray]:
    """The times from columns in order, largest part first, and which rows give no real time."""
    columns = [table[name] for name in names]
    clock = columns.pop() if len(names) > 1 and is_clock(columns[-1]) else None
    if columns[0].dtype.kind == "M":
        times, rest = columns[0], columns[1:]
    elif len(columns) > 1:
        year = _numbers(columns[0])
        if (year < 100).any():
            first = table.source.options.first_year
            year = np.where(year < 100, first + (year - first) % 100, year)
            reason = "years of two digits lie in the century that starts then"
            table.guesses.add("first_year", first, reason)
        period = _period(table, names, len(columns))
        if period == "month" and len(columns) > 2:
            times, rest = pd.Series(from_parts(year, *map(_numbers, columns[1:3]))), columns[3:]
        elif period in _PERIODS:
            starts = period_start(year, period, _numbers(columns[1]), names[1])
            times, rest = pd.Series(starts), columns[3:]
            if len(columns) > 2:
                day, most = _numbers(columns[2]), 7 if period == "week" else 92
                times += _duration(np.where((day >= 1) & (day <= most), day - 1, np.nan) * 86_400)
        else:
            day = _numbers(columns[1])
            elapsed = _duration(np.where((day >= 1) & (day < 367), day - 1, np.nan) * 86_400)
            times, rest = pd.Series(from_parts(year, 1, 1) + elapsed), columns[2:]
            times = times.where(times.dt.year == year)
    else:
        raise ModelError(
            f"{table.name}: {names} do not give a time. Name a date and a time of day, a year and "
            "a part of it, or a year, month and day, which hour, minute and second may follow."
        )
    is_last = clock is None and len(rest) == 1
    if is_last and (seconds := compact_clock(rest[0], names[-1])) is not None:
        times, rest = times + _duration(seconds), []
        reason = f"{names[-1]!r} holds times of day written as HHMM or HHMMSS"
        table.guesses.add("datetime", names, reason)
    for column, (size, most) in zip(rest, _SECONDS.values(), strict=False):
        values = _numbers(column)
        times = times + _duration(np.where((values >= 0) & (values <= most), values, np.nan) * size)
    if clock is not None:
        texts = clock.fillna("").astype(str)
        found = Dates.of(names[-1], texts, table.lines, table.source, clock=True)
        seconds = np.where(found.is_match, found.clock / 1e6, np.nan)
        times = times + _duration(seconds[found.cells.codes])
        if found.is_zoned():
            times = times.dt.tz_localize(None).dt.tz_localize("UTC")
    is_whole = np.all([table[name].notna() for name in names], axis=0)
    return times, is_whole & times.isna().to_numpy()


def _period(table: ParsedTable, names: list[str], count: int) -> str:
    """What the column after the year holds, by its name or else by its cells."""
    name, column = names[1], table[names[1]]
    first = key(next(iter(column.dropna()), ""))
    if name == "mm" or first in MONTHS:
        return "month"
    lettered = re.fullmatch(r"(\D)\d*", first) or re.fullmatch(r"(\D)", key(name))
    if period := part_of(name) or period_in(name) or (lettered and LETTERS.get(lettered[1])):
        return period
    if count > 2 or (_numbers(column) > 73).any():
        return "month" if count > 2 else "doy"
    raise ModelError(
        f"{table.name}: {name!r} could be a day of the year or some other part of it. Name the "
        f"column doy, {', '.join(_PERIODS[:-1])} or semester, or give dates."
    )


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "OUT":
        texts = column.dropna().unique()
        plain = {t: MONTHS.get(key(t)) or re.sub(f"(?i)^{_LETTER}", "", str(t)) for t in texts}
        column = column.astype(object).map(plain)
    return np.array(pd.to_numeric(column, errors="coerce"), float)


def _duration(seconds: np.ndarray) -> np.ndarray:
    micro = np.round(np.nan_to_num(seconds) * 1e6).astype("m8[us]")
    return np.where(np.isnan(seconds), np.timedelta64("NaT", "us"), micro)

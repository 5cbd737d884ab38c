"""Counts through time, in one form whichever way the file lays them out."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.core.units import data_unit, parse_unit
from supersim.io.counts._columns import (
    SIGHTINGS_HINT,
    check_sightings,
    is_calendar,
    name_columns,
    row_times,
    site_columns,
    time_column,
    value_columns,
)
from supersim.io.counts._headings import times_in_header
from supersim.io.tables._dates import season_year
from supersim.io.tables._gaps import Gaps
from supersim.io.tables._names import first_known, key, part_of, words
from supersim.io.tables._options import TableOptions, as_list, check_choice
from supersim.io.tables._read import add_datetime, load_table
from supersim.io.tables._table import ParsedTable
from supersim.io.tables._unit_names import looks_like_unit, unit_in_name, unit_of, unknown_unit

#: Headings of what may be below zero.
_SIGNED = re.compile(
    r"temp(?:eratur[ea]?)?\b|anomal|\b(?:t ?(?:min|max|mean|avg)?|celsius|change|growth|trend|"
    r"residual|balance|diff(?:erence)?|score|level|sst|nao|enso|soi|pdo|spei?|pdsi|ndvi|log|ln)s?\b"
)
_TIME_UNITS = {
    word: unit
    for unit, spellings in {
        "century": "century centuries",
        "decade": "decade decades",
        "year": "year years yr yrs jahr jaar annee année ano año",
        "month": "month months mo",
        "fortnight": "fortnight fortnights",
        "week": "week weeks wk",
        "day": "day days doy",
        "hour": "hour hours hr hrs h",
        "minute": "minute minutes min mins",
        "second": "second seconds sec",
    }.items()
    for word in spellings.split()
}

_STATUS = "occurrencestatus presence present detected detection seen observed occupied"
_ABSENT = ("absent", "no", "n", "false", "notdetected")

Name = str | bool | None


def read_counts(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    time: str | list[str] | None = None,
    name: Name = None,
    value: Name | list[str] = None,
    site: Name | list[str] = None,
    combine: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Counts that are long, wide or have years as columns, as one float column for each series.

    The index is `time` (numbers or datetimes), or (`time`, `site`), sorted. What was not counted is
    NaN, not zero, and so are codes such as -1 and -9. `attrs` has the series' `units` and
    `unknown_units`, the reader's `guesses`, a long table's `heading` of counts, and for times that
    are numbers their `time_unit`, if the heading names one. `stamp` says whether times are the
    start, middle or end of their periods, where the table shows that.

    Args:
        path: A file, or a DataFrame.
        time: The column of times, or several such as ["year", "month"].
        name: The column that names each row's series, or False if each series has its own column.
        value: The column of counts, or the columns to keep from a wide table or one of years.
            False counts the rows, as for sightings.
        site: The column or columns of places, or False for none.
        combine: 'sum' or 'mean', for rows with the same time, name and site.
        **options: Arguments of `read_table`. A DataFrame takes only `units` and `not_missing`.
    """
    counts, problems, _ = load_counts(path, time, name, value, site, combine, **options)
    for problem in problems.values():
        raise ModelError(f"{problem} To leave the column out, name the others with value=.")
    return counts


def load_counts(
    path: str | os.PathLike[str] | pd.DataFrame,
    time: Any = None,
    name: Name = None,
    value: Any = None,
    site: Any = None,
    combine: str | None = None,
    **options: Any,
) -> tuple[pd.DataFrame, dict[str, str], dict[str, list[float]]]:
    """The counts, the error of each series that could not be read, and the codes taken as gaps."""
    check_choice("combine", combine, ("sum", "mean", None))
    if not isinstance(path, pd.DataFrame):
        table = load_table(path, options, coordinates=lambda name: False)  # x and y may be counts
    elif others := sorted(options.keys() - {"units", "not_missing"}):
        raise ModelError(f"{others[0]}= is for reading a file, but a DataFrame was given.")
    else:
        table = ParsedTable.of(path, TableOptions.of(options))
        add_datetime(table)
    if table.frame.empty:
        raise ModelError(f"{table.name} has no rows of counts. Check the file, or pass header=.")
    asked = [table.find(v) for v in as_list(value)] if value not in (None, False) else []
    frame = table.frame
    has_times = time_column(table) is not None
    headings = times_in_header(table, asked, has_times=has_times) if time is None else {}
    times, timed = (None, list(headings)) if headings else row_times(table, time)
    about_time = [*table.date_columns(), *filter(is_calendar, frame), *table.time_parts]
    used = timed if headings else timed + about_time
    named = [table.find(name)] if name not in (None, False) else []
    taken = {*used, *asked, *named}
    free = [column for column in table.frame if column not in taken]
    sites = site_columns(table, site, [column for column in free if table.frame[column].count()])
    free = [column for column in free if column not in sites]
    if name is None and (headings or len(asked) < 2):
        named = name_columns(table, free, times, sites)
    free = [column for column in free if column not in named]
    keys = {"site": _labels(table, sites)} if sites else {}
    keys |= {"name": _labels(table, named)} if named else {}
    values = list(headings) or asked
    if not values and value is not False:
        repeats = bool(named) and pd.DataFrame({"time": times, **keys}).duplicated().any()
        are_sightings = repeats and combine != "mean"
        values = value_columns(table, free, is_long=bool(named), repeats=are_sightings)
        if not (values or repeats):
            check_sightings(table, free, times)
    if named and not headings and len(values) > 1:
        raise ModelError(f"With name={named[0]!r}, value= takes one column, but got {values}.")
    kept = {*timed, *sites, *named, *values, *(["datetime"] if table.time_parts else [])}
    if others := [column for column in frame if column not in kept]:
        chosen = values[0] if len(values) == 1 else values or False
        table.guesses.add("value", chosen, f"{others} are left out")
    for argument, labels in keys.items():
        _report_similar_labels(table, argument, labels)
    is_long, problems = bool(named or headings), {}
    numbers = {} if values else {"count": _sightings(table)}
    for column in values:
        try:
            numbers[column] = table.numbers(column)
        except ModelError as error:
            if is_long or asked:
                raise
            numbers[column], problems[column] = np.nan, str(error)
    pieces = []
    for column, cells in numbers.items():
        when, series = (headings[column], "count") if headings else (times, column)
        pieces.append({"time": when, "name": series, **keys, "value": cells, "line": table.lines})
    rows = pd.concat(map(pd.DataFrame, pieces), ignore_index=True)
    codes = _blank_codes(rows, table, values[0] if values and is_long else None)
    counts = _wide_table(rows, table, combine if values else "sum")
    counts = counts if values else counts.fillna(0.0)
    if not (problems or counts.count().any()):
        raise ModelError(
            f"{table.name} has no counts: {list(numbers)[:20]} or their times are empty. Name "
            f"other columns with value= and time=. {SIGHTINGS_HINT}"
        )
    counts.attrs = {"units": {}, "unknown_units": {}, "guesses": str(table.guesses)}
    if is_long and values:
        counts.attrs["heading"] = values[0]
    for series in counts if values else ():
        labels = keys["name"].astype(str) == series if named else None
        unit, unknown = _unit(table, values[0] if is_long else series, labels, series * bool(named))
        if unit or unknown:
            counts.attrs["units" if unit else "unknown_units"][series] = unit or unknown
    earlier = path.attrs if isinstance(path, pd.DataFrame) else {}
    if times is not None and times.dtype.kind != "M":
        counts.attrs |= {k: earlier[k] for k in ("time_unit", "is_day_of_year") if k in earlier}
        counts.attrs |= _time_attributes(table, timed[0])
        counts.attrs |= {"time_unit": "year"} if times.name == "season year" else {}
    if stamp := earlier.get("stamp") or _stamp(table, times, timed):
        counts.attrs["stamp"] = stamp
    return counts, problems, codes


def _stamp(table: ParsedTable, times: pd.Series | None, timed: list[str]) -> str | None:
    """Where in its period each time lies, if the table's labels or heading show that."""
    if times is None or times.dtype.kind != "M":
        is_season = season_year(timed[0]) if times is None else times.name == "season year"
        return "middle" if is_season else None
    heading = " ".join(words(timed[0]))
    if said := re.search(r"\b(?:start|begin|commenc|(end)(?:ing|ed)?\b)", heading):
        return "end" if said[1] else "start"
    parts = set(map(part_of, timed))
    if times.name == "numbered period":
        return "start"
    if "year" in parts:
        return None if parts & {"day", "doy"} else "start"
    are_mondays = (times.dropna().dt.day_of_week == 0).all()
    are_weeks = are_mondays and table.texts(timed[0]).str.contains(r"(?i)w(?:eek)?.?\d").any()
    return "start" if are_weeks else None


def _sightings(table: ParsedTable) -> pd.Series:
    """1 for each row, but 0 where a status, such as Darwin Core's, says that none was seen."""
    status = first_known(_STATUS, table.frame)
    is_absent = table.frame[status].map(key).isin(_ABSENT) if status else False
    return pd.Series(1.0, table.frame.index) - is_absent


def _blank_codes(
    rows: pd.DataFrame, table: ParsedTable, heading: str | None
) -> dict[str, list[float]]:
    """Make gaps of the codes for 'not counted', in each series that cannot be negative."""
    found, gaps = {}, Gaps(table.source)
    for series, own in rows[rows["value"] < 0].groupby("name")["value"]:
        unit = table.units.get(heading or series) or unit_in_name(str(series))
        said = " ".join(words(f"{series} {heading}"))
        is_signed = unit in ("degC", "degF") or _SIGNED.search(said)
        if not is_signed and (codes := gaps.codes(own.to_numpy())):
            found[str(series)] = codes
            rows.loc[own.index[own.isin(codes)], "value"] = np.nan
            for code in codes:
                gaps.note(f"{code:g}", str(series))
    gaps.report()
    return found


def _unit(
    table: ParsedTable, column: str, rows: pd.Series | None, label: str
) -> tuple[str | None, str | None]:
    """The unit of a series, or else the text of a stated unit that cannot be read.

    It is taken from the heading, or a column `unit` in the series' `rows`, or the series' `label`.
    """
    is_given = any(table.find(name) == column for name in table.source.options.units)
    if is_given or column in table.units or column in table.unknown_units:
        return table.units.get(column), table.unknown_units.get(column)
    if beside := first_known("unit units", table.frame):
        cells = table.frame[beside] if rows is None else table.frame[beside][rows]
        texts = [t for t in map(str, cells.dropna().unique()) if unit_of(t) or looks_like_unit(t)]
        if len(units := set(map(unit_of, texts))) == 1 and None not in units:
            return units.pop(), None
        if texts:
            return None, " and ".join(texts[:3])
    return unit_in_name(label), unknown_unit(label)


def _time_attributes(table: ParsedTable, heading: str) -> dict[str, Any]:
    """What the heading of times that are numbers says of them."""
    if part_of(heading) == "doy":
        return {"time_unit": "day", "is_day_of_year": True}
    unit = table.units.get(heading) or unit_in_name(heading)
    if not (unit and data_unit(unit, heading).fits(parse_unit("s"))):
        unit = next((word for word in words(heading) if word in _TIME_UNITS), None)
    return {"time_unit": _TIME_UNITS.get(unit, unit)} if unit else {}


def _labels(table: ParsedTable, names: list[str]) -> pd.Series:
    columns = [table.labels(name) for name in names]
    if len(columns) == 1:
        return _as_integers(columns[0])
    texts = [_as_integers(column).astype(str) for column in columns]
    joined = texts[0].str.cat(texts[1:], sep=" ")
    return joined.where(np.all([column.notna() for column in columns], axis=0))


def _report_similar_labels(table: ParsedTable, argument: str, labels: pd.Series) -> None:
    """'Hare' beside 'hare' is likely a slip, but 'Aa' beside 'AA' is not, so neither is merged."""
    seen: dict[str, str] = {}
    for label in labels.dropna().unique():
        if isinstance(label, str) and (other := seen.setdefault(key(label), label)) != label:
            table.guesses.add(argument, labels.name, f"{other!r} and {label!r} are kept apart")


def _as_integers(column: pd.Series) -> pd.Series:
    """Years and numbered sites as integers, even if a gap or a '.0' made them floats."""
    if column.dtype.kind == "f" and column.abs().lt(2**53).all() and (column % 1 == 0).all():
        return column.astype(np.int64)
    return column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column


def _wide_table(rows: pd.DataFrame, table: ParsedTable, combine: str | None) -> pd.DataFrame:
    levels = [level for level in ("time", "site", "name") if level in rows]
    for level in levels:
        if (is_lost := rows[level].isna() & rows["value"].notna()).any():
            raise table.source.error(
                rows["line"][is_lost].iloc[0],
                f"this count has no {level}. Correct it, choose another column with {level}=, "
                "or if a code such as NA was taken for a gap, pass not_missing=['NA'].",
            )
    rows = rows.dropna(subset=levels)
    rows = rows.assign(**{level: _as_integers(rows[level]) for level in levels})
    if not combine and (is_repeat := rows.duplicated(levels)).any():
        repeat = rows[is_repeat].iloc[0]
        first = rows["line"][(rows[levels] == repeat[levels]).all(axis=1)].iloc[0]
        raise table.source.error(
            repeat["line"],
            f"{', '.join(map(str, repeat[levels]))} is also in {table.source.line(first)}. "
            "Pass combine='sum' or combine='mean', or name what tells them apart with site=, or "
            f"with such as time=['year', 'week']. {SIGHTINGS_HINT}",
        )
    groups = rows.groupby(levels)["value"]
    values = groups.mean() if combine == "mean" else groups.sum(min_count=1)
    moments = len(rows.drop_duplicates(levels[:-1]))
    table.source.limit(moments * rows["name"].nunique(), 250_000, "cells as a wide table")
    counts = values.unstack("name").reindex(columns=rows["name"].unique()).sort_index()
    return counts.rename(columns=str).rename_axis(columns=None).astype(float)

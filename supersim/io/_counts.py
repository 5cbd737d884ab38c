"""Counts through time, in one form whichever way the file lays them out."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pandas as pd

from supersim.core._errors import ModelError
from supersim.core._units import data_unit, parse_unit
from supersim.io._tables._cells import Cells
from supersim.io._tables._dates import Dates, looks_like_date
from supersim.io._tables._headings import times_in_header
from supersim.io._tables._names import bare, first_known, is_label, key, words
from supersim.io._tables._options import check_choice, listed
from supersim.io._tables._read import add_datetime, load_table
from supersim.io._tables._table import Table
from supersim.io._tables._time_parts import combined, is_datetime, part_of
from supersim.io._tables._unit_names import looks_like_unit, unit_in_name, unit_of, unknown_unit

_TIMES = (
    "date time year yr jahr jaar annee ano years t day days week month season generation step "
    "census period timestep doy"
)
_NAMES = (
    "species speciesname scientificname commonname taxon taxa speciescode speciesid spp sp art "
    "soort espece especie variable series name population"
)
_VALUES = (
    "count counts n abundance value number individuals individualcount total density pelts "
    "anzahl aantal population index biomass cases catch"
)
_SITES = "site siteid sitename sitecode location locality station plot plotid transect route colony"
_NOT_COUNTS = set("lat lon long latitude longitude x y easting northing id row no".split())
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

Name = str | bool | None


def read_counts(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    time: str | list[str] | None = None,
    name: Name = None,
    value: str | list[str] | None = None,
    site: Name | list[str] = None,
    combine: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Counts that are long, wide or have years as columns, as one float column for each series.

    The index is `time` (numbers or datetimes), or (`time`, `site`), sorted. What was not counted is
    NaN, not zero. `attrs` has the series' `units` and `unknown_units`, the reader's `guesses`, a
    long table's `heading` of counts, and for times that are numbers their `time_unit`, if the
    heading names one.

    Args:
        path: A file, or a DataFrame.
        time: The column of times, or several such as ["year", "month"].
        name: The column that names each row's series, or False if each series has its own column.
        value: The column of counts, or the columns to keep from a wide table or one of years.
        site: The column or columns of places, or False for none.
        combine: 'sum' or 'mean', for rows with the same time, name and site.
        **options: Arguments of `read_table`. A DataFrame takes only `units`.
    """
    check_choice("combine", combine, ("sum", "mean", None))
    if not isinstance(path, pd.DataFrame):
        table = load_table(path, options, coordinates=lambda name: False)  # x and y may be counts
    elif others := sorted(options.keys() - {"units"}):
        raise ModelError(f"{others[0]}= is for reading a file, but a DataFrame was given.")
    else:
        table = Table.of(path, options.get("units"))
        add_datetime(table)
    if table.frame.empty:
        raise ModelError(f"{table.name} has no rows of counts. Check the file, or pass header=.")
    asked = [table.find(v) for v in listed(value)] if value is not None else []
    frame = table.frame
    has_times = _time_column(table.frame) is not None
    headings = times_in_header(table, asked, has_times=has_times) if time is None else {}
    times, timed = (None, list(headings)) if headings else _times(table, time)
    about_time = [n for n in frame if is_datetime(frame[n]) or _is_calendar(n)]
    used = timed if headings else [*timed, *about_time, *table.time_parts]
    named = [table.find(name)] if name not in (None, False) else []
    taken = {*used, *asked, *named}
    free = [column for column in table.frame if column not in taken]
    sites = _sites(table, site, [column for column in free if table.frame[column].count()])
    free = [column for column in free if column not in sites]
    if name is None and (headings or len(asked) < 2):
        named = _name(table, free, times, sites)
    free = [column for column in free if column not in named]
    values = list(headings) or asked or _values(table, free, is_long=bool(named))
    if named and not headings and len(values) > 1:
        raise ModelError(f"With name={named[0]!r}, value= takes one column, but got {values}.")
    kept = {*timed, *sites, *named, *values, *(["datetime"] if table.time_parts else [])}
    if others := [column for column in frame if column not in kept]:
        table.guesses.add(
            "value", values[0] if len(values) == 1 else values, f"{others} are left out"
        )

    keys = {"site": _labels(table, sites)} if sites else {}
    keys |= {"name": _labels(table, named)} if named else {}
    for argument, labels in keys.items():
        _report_lookalikes(table, argument, labels)
    pieces = [
        pd.DataFrame(
            {
                "time": headings[column] if headings else times,
                "name": "count" if headings else column,
                **keys,
                "value": table.numbers(column),
                "line": table.lines,
            }
        )
        for column in values
    ]
    counts = _spread(pd.concat(pieces, ignore_index=True), table, combine)
    counts.attrs = {"units": {}, "unknown_units": {}, "guesses": str(table.guesses)}
    if is_long := bool(named or headings):
        counts.attrs["heading"] = values[0]
    for series in counts:
        labels = keys["name"].astype(str) == series if named else None
        unit, unknown = _unit(table, values[0] if is_long else series, labels, series * bool(named))
        if unit or unknown:
            counts.attrs["units" if unit else "unknown_units"][series] = unit or unknown
    if times is not None and times.dtype.kind != "M":
        earlier = path.attrs if isinstance(path, pd.DataFrame) else {}
        counts.attrs |= {k: earlier[k] for k in ("time_unit", "is_day_of_year") if k in earlier}
        counts.attrs |= _about_time(timed[0], table.units.get(timed[0]) or unit_in_name(timed[0]))
    return counts


def _unit(
    table: Table, column: str, rows: pd.Series | None, label: str
) -> tuple[str | None, str | None]:
    """That of a series, and else what is stated of it that cannot be read.

    Its heading says, or in a long table its own name, or a column `unit` in its `rows`.
    """
    is_told = any(table.find(name) == column for name in table.source.options.units)
    if is_told or column in table.units or column in table.unknown_units:
        return table.units.get(column), table.unknown_units.get(column)
    if beside := first_known("unit units", table.frame):
        cells = table.frame[beside] if rows is None else table.frame[beside][rows]
        texts = [t for t in map(str, cells.dropna().unique()) if unit_of(t) or looks_like_unit(t)]
        if len(units := set(map(unit_of, texts))) == 1 and None not in units:
            return units.pop(), None
        if texts:
            return None, " and ".join(texts[:3])
    return unit_in_name(label), unknown_unit(label)


def _about_time(heading: str, unit: str | None) -> dict[str, Any]:
    """What the heading of times that are numbers says of them."""
    if part_of(heading) == "doy":
        return {"time_unit": "day", "is_day_of_year": True}
    if not (unit and data_unit(unit, heading).fits(parse_unit("s"))):
        unit = next((word for word in words(heading) if word in _TIME_UNITS), None)
    return {"time_unit": _TIME_UNITS.get(unit, unit)} if unit else {}


def _time_column(frame: pd.DataFrame) -> str | None:
    dates = [name for name, column in frame.items() if is_datetime(column)]
    ending = [name for name in frame if words(name)[-1:] in (["year"], ["date"])]
    ending = [name for name in ending if not name[-1].isdigit()]
    name = "datetime" if "datetime" in dates else first_known("date datum", frame)
    name = name or next(iter(dates), None) or first_known(_TIMES, frame)
    name = name or next(iter(ending), None)
    first = frame.iloc[:, 0]
    if not name and first.dtype.kind in "if" and first.between(1600, 2200).all():
        name = frame.columns[0]
    return name


def _times(table: Table, given: Any) -> tuple[pd.Series, list[str]]:
    """The time of each row, and the columns that it is from."""
    frame = table.frame
    if given is not None:
        names = [table.find(name) for name in listed(given)]
    else:
        name = _time_column(frame)
        if not name:
            raise ModelError(
                f"{table.name} has no column of times that can be recognised, among "
                f"{list(frame)[:20]}. Name it with time=."
            )
        table.guesses.add("time", name, "it holds the times")
        names = [name]
    times = combined(table, names)[0] if len(names) > 1 else table[names[0]]
    if times.dtype.kind not in "ifM":
        texts = times.astype(object).fillna("").astype(str).to_numpy(object)
        if any(map(looks_like_date, texts[:20])):
            cells = Cells(names[0], texts, table.lines, table.source)
            found = Dates(cells, cells.texts == "")
            times = found.read(set()) if found.is_dates else table.numbers(names[0])
        else:
            times = table.numbers(names[0])
    return times, [*names, *(table.time_parts if "datetime" in names else [])]


def _is_calendar(name: str) -> bool:
    return part_of(name) in ("year", "month", "day", "doy") or bare(name) in ("week", "time")


def _sites(table: Table, given: Any, free: list[str]) -> list[str]:
    if given is not None:
        return [] if given is False else [table.find(name) for name in listed(given)]
    if found := first_known(_SITES, free):
        table.guesses.add("site", found, "it holds the places. False leaves them out")
    return [found] if found else []


def _name(table: Table, free: list[str], times: pd.Series | None, sites: list[str]) -> list[str]:
    texts = [name for name in free if table.frame[name].dtype.kind in "OUT"]
    found = first_known(_NAMES, texts) or first_known("speciesid speciescode taxonid", free)
    if times is None:
        found = found or next(iter(texts), None)
    elif not found and len(texts) == 1 and table.frame[texts[0]].notna().all():
        repeats = table.frame[sites].assign(_time=times).duplicated().any()
        found = texts[0] if repeats else None
    if found:
        table.guesses.add("name", found, "it names the series of each row")
    return [found] if found else []


def _values(table: Table, free: list[str], *, is_long: bool) -> list[str]:
    frame = table.frame
    numeric = [
        name
        for name in free
        if name in table.problems or (frame[name].dtype.kind in "if" and frame[name].notna().any())
    ]
    numeric = [name for name in numeric if bare(name) not in _NOT_COUNTS] or [
        name for name in numeric if bare(name) in ("x", "y")
    ]
    if not is_long:  # a column of counts with many odd cells is text, and must not just vanish
        numeric = [name for name in free if name in numeric or _is_spoilt(frame[name], name)]
    if is_long and (found := first_known(_VALUES, free)):
        numeric = [found]
    if not numeric or (is_long and len(numeric) > 1):
        raise ModelError(
            f"{table.name}: which of {(numeric or list(frame))[:20]} holds the counts? Name it "
            "with value=, or pass name=False if each series has a column of its own."
        )
    table.guesses.add("value", numeric[0] if is_long else numeric, "the counts")
    return numeric


def _is_spoilt(column: pd.Series, name: str) -> bool:
    if column.dtype.kind not in "OUT" or is_label(name):
        return False
    return bool(3 * pd.to_numeric(column, errors="coerce").count() >= max(column.count(), 1))


def _labels(table: Table, names: list[str]) -> pd.Series:
    columns = [table.labels(name) for name in names]
    if len(columns) == 1:
        return _whole(columns[0])
    texts = [_whole(column).astype(str) for column in columns]
    joined = texts[0].str.cat(texts[1:], sep=" ")
    return joined.where(np.all([column.notna() for column in columns], axis=0))


def _report_lookalikes(table: Table, argument: str, labels: pd.Series) -> None:
    """'Hare' beside 'hare' is likely a slip, but 'Aa' beside 'AA' is not, so neither is merged."""
    seen: dict[str, str] = {}
    for label in labels.dropna().unique():
        if isinstance(label, str) and (other := seen.setdefault(key(label), label)) != label:
            table.guesses.add(argument, labels.name, f"{other!r} and {label!r} are kept apart")


def _whole(column: pd.Series) -> pd.Series:
    """Years and numbered sites as integers, even if a gap or a '.0' made them floats."""
    if column.dtype.kind == "f" and column.abs().lt(2**53).all() and (column % 1 == 0).all():
        return column.astype(np.int64)
    return column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column


def _spread(rows: pd.DataFrame, table: Table, combine: str | None) -> pd.DataFrame:
    levels = [level for level in ("time", "site", "name") if level in rows]
    for level in levels:
        if (is_lost := rows[level].isna() & rows["value"].notna()).any():
            raise table.source.error(
                rows["line"][is_lost].iloc[0],
                f"this count has no {level}. Fill it in, choose another column with {level}=, "
                "or if a code such as NA was taken for a gap, pass not_missing=['NA'].",
            )
    rows = rows.dropna(subset=levels)
    rows = rows.assign(**{level: _whole(rows[level]) for level in levels})
    if not combine and (is_repeat := rows.duplicated(levels)).any():
        repeat = rows[is_repeat].iloc[0]
        first = rows["line"][(rows[levels] == repeat[levels]).all(axis=1)].iloc[0]
        raise table.source.error(
            repeat["line"],
            f"{', '.join(map(str, repeat[levels]))} is also in {table.source.line(first)}. "
            "Pass combine='sum' or combine='mean', or name what tells them apart with site=.",
        )
    groups = rows.groupby(levels)["value"]
    values = groups.mean() if combine == "mean" else groups.sum(min_count=1)
    moments = len(rows.drop_duplicates(levels[:-1]))
    table.source.limit(moments * rows["name"].nunique(), 250_000, "cells as a wide table")
    counts = values.unstack("name").reindex(columns=rows["name"].unique()).sort_index()
    return counts.rename(columns=str).rename_axis(columns=None).astype(float)

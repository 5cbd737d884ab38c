"""Read a table."""

import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._body import find_body
from supersim.io.tables._cells import StrayCell
from supersim.io.tables._columns import Columns
from supersim.io.tables._dates import from_numbers
from supersim.io.tables._gaps import Gaps
from supersim.io.tables._names import (
    bare,
    degrees_axis,
    find_column,
    is_coordinate,
    is_label,
    key,
    names_things,
    part_of,
    words,
)
from supersim.io.tables._options import TableOptions, as_list
from supersim.io.tables._separator import split
from supersim.io.tables._source import Source, load
from supersim.io.tables._table import ParsedTable
from supersim.io.tables._time_parts import combine_times, find_parts
from supersim.io.tables._unit_names import stated_unit, unit_in_name, unit_in_row, unknown_unit

_DATE_WORDS = {"date", "datum", "fecha", "timestamp", "datetime"}


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    header: int | bool | None = None,
    footer: int | None = None,
    comment: str | None = None,
    units_row: bool | None = None,
    row_names: bool | None = None,
    multiline: bool = False,
    ragged: str | None = None,
    decimal: str | None = None,
    missing: list[str | float] | str | float | None = None,
    not_missing: list[str | float] | str | float | None = None,
    date_order: str | None = None,
    first_year: int = 1950,
    datetime: list[str] | bool | None = None,
    types: dict[str, str] | None = None,
    units: dict[str, str] | None = None,
    max_megabytes: int = 1000,
) -> pd.DataFrame:
    """A CSV, TSV, aligned, gzip or xlsx file: numbers as numbers, dates as datetimes, gaps as NaN.

    Columns keep the file's names. `attrs["units"]` maps them to units, `attrs["unknown_units"]` to
    stated units that could not be read, and `attrs["guesses"]` has a line for each guess, led by
    the argument that overrides it. What is truly ambiguous raises. A column with a stray cell,
    such as a word among numbers, is text, and `attrs["mixed"]` names the cell.

    Args:
        sheet: A workbook's sheet, by name or by number from 1.
        encoding: That of a text file, such as 'cp1250'.
        sep: One character; ' ' for any whitespace, 'aligned' for fixed columns, '' for one column.
        header: The number of the line with the names, from 1, or False if there are none.
        footer: How many rows at the end are not data.
        comment: What a comment line begins with, or '' if there are none.
        units_row: Whether the row below the names holds units.
        row_names: Whether each row begins with a name or number that has no header, as R writes.
        multiline: Whether a quoted cell may hold lines that look like rows of the table.
        ragged: 'pad' short rows with gaps, 'skip' short and long ones, or 'refuse' them.
        decimal: '.' or ','. The other may mark thousands.
        missing, not_missing: Further spellings of a gap, and usual ones that are values here.
        date_order: 'dmy', 'mdy' or 'ymd', for dates such as 03/04/20.
        first_year: The earliest year that two digits can mean.
        datetime: The columns to join as a column 'datetime', largest part first, or False.
        types: 'number', 'date' or 'text' for some columns.
        units: The units of some columns, or '' for none. Cells in other units are converted.
        max_megabytes: The largest file, once unpacked. The limits on lines and cells scale with it.
    """
    options = {name: value for name, value in locals().items() if name != "path"}
    table = load_table(path, options)
    for name in table.frame.columns.intersection(list(table.problems)):
        table.or_text(name)
    table.frame.attrs = {
        "units": table.units,
        "unknown_units": table.unknown_units,
        "mixed": {name: str(error) for name, error in table.mixed.items()},
        "guesses": str(table.guesses),
    }
    return table.frame


def load_table(
    path: str | os.PathLike[str],
    given: dict[str, Any],
    coordinates: Callable[[str], object] = is_coordinate,
) -> ParsedTable:
    """Like `read_table`, but a stray or ambiguous cell raises when its column is used.

    coordinates: tells from a column's name whether it is a coordinate, where -99 is no gap.
    """
    return parse_table(*load(path, TableOptions.of(given)), coordinates)


def parse_table(
    source: Source, data: bytes, coordinates: Callable[[str], object] = is_coordinate
) -> ParsedTable:
    """Parse a table from UTF-8 text whose lines all end in a newline."""
    gaps = Gaps(source)
    records, sep = split(data, source)
    body = find_body(records, sep, source, gaps)
    names = _distinct_names(body.names)
    types = {find_column(n, names, source.name): t for n, t in source.options.types.items()}
    stated = {find_column(n, names, source.name): u for n, u in source.options.units.items()}
    types = {name: "number" for name, unit in stated.items() if unit} | types
    unit_row = dict(zip(names, body.units, strict=True))
    implied = {
        name: unit
        for name, below in unit_row.items()
        if (unit := unit_in_name(name) or (not part_of(name) and unit_in_row(below)))
        and name not in stated
    }
    units = implied | {name: stated_unit(unit, name) for name, unit in stated.items() if unit}
    empty_frame = pd.DataFrame(columns=names, dtype=float)
    table = ParsedTable(source, empty_frame, records.lines[body.kept], units, unit_row=unit_row)
    if len(body.kept):
        table.reader = columns = Columns(body, names, sep, source, gaps, types, units)
        table.problems, table.mixed = columns.problems, columns.mixed
        empty = np.full(len(body.kept), np.nan)
        values = {name: columns.values.get(name, empty) for name in names}
        for name, column in values.items():
            if isinstance(column, np.ndarray) and column.dtype.kind in "if":
                is_place = bool(coordinates(name)) and degrees_axis(name) != "y"  # never -99° north
                column = gaps.blank_sentinels(column, name, is_place)
                values[name] = _dated(column, name, types, table)
        table.frame = pd.DataFrame(values, copy=len(names) > 100)  # which joins them in blocks
        for name in filter(names_things, names):
            if name not in table.problems and name not in units:
                table.labels(name)
    _drop_unnamed(table, [name for name, own in zip(names, body.names, strict=True) if not own])
    gaps.report()
    frame = table.frame
    table.units = {
        name: units[name]
        for name in frame
        if name in units and frame[name].dtype.kind in "if" and stated.get(name) != ""
    }
    table.unknown_units = {
        name: text
        for name in frame
        if name not in units | stated and (text := unknown_unit(name, unit_row[name]))
    }
    for name, unit in table.units.items():
        if name in implied:
            source.guesses.add("units", {name: unit}, "the header says so")
    add_datetime(table)
    return table


def _distinct_names(given: list[str]) -> list[str]:
    names: dict[str, None] = {}
    repeats, taken = dict.fromkeys(given, 1), set(given)
    for number, name in enumerate(given, 1):
        new = name or f"column {number}"
        while new in names or (new != name and new in taken):
            repeats[name] += 1
            new = f"{name or 'column'}_{repeats[name]}"
        names[new] = None
    return list(names)


def _dated(values: np.ndarray, name: str, types: dict[str, str], table: ParsedTable) -> np.ndarray:
    """Dates in place of numbers such as 20140101, if the column's name calls for them."""
    kind, parts = types.get(name), words(name)
    is_named = bool(_DATE_WORDS.intersection(parts) or re.search("yyyymmdd|^date", key(name)))
    is_named = is_named and not is_label(" ".join(parts[-1:]))
    may_be = is_named or bare(name) in ("time", "day") or re.fullmatch(r"column \d+", name)
    if kind == "number" or not (kind or may_be):
        return values
    found = from_numbers(values.astype(float), counted=bool(kind) or is_named)
    is_stray = ~np.isnan(values) & (np.isnat(found[0]) if found else True)
    if found and not is_stray.any():
        if not kind:
            table.guesses.add("types", {name: "date"}, f"its numbers are {found[1]}")
        return found[0]
    is_compact = (values > 1600_00_00) & (values < 2200_00_00)
    if not found and is_named and 2 * is_compact.sum() > is_stray.sum():
        is_stray &= ~is_compact
    elif not kind and not (found and is_named):
        return values
    if is_stray.any():
        text = f"{values[is_stray][0]:.15g}"
        message = f"{text} is not a date. Correct it, or pass missing={[text]} to make it a gap, or"
        error = table.error(is_stray, name, f"{message} types={ {name: 'number'} }.")
        table.problems[name] = StrayCell(error)
    return values


def _drop_unnamed(table: ParsedTable, unnamed: list[str]) -> None:
    """Drop the unnamed columns that are empty, and a first one that only counts the rows."""
    frame, source, names = table.frame, table.source, list(table.frame)
    has_names = len(unnamed) < len(names)
    unnamed = [name for name in unnamed if name not in table.problems]
    dropped = [name for name in unnamed if frame[name].isna().all()]
    if names[0] in unnamed and has_names and source.options.row_names is not False:
        first = frame[names[0]].to_numpy()
        if first.dtype.kind == "i" and first[0] in (0, 1) and (np.diff(first) == 1).all():
            dropped.append(names[0])
            source.guesses.add("row_names", True, "a first column only counts rows, and is dropped")
    if dropped and len(dropped) < len(names):
        table.frame = frame.drop(columns=dropped)


def add_datetime(table: ParsedTable) -> None:
    given = table.source.options.datetime
    is_taken, is_guess = "datetime" in table.frame, given in (None, True)
    if given is False or (is_taken and is_guess):
        return
    parts = find_parts(table) if is_guess else [table.find(name) for name in as_list(given)]
    if not parts:
        return
    if is_taken:
        raise ModelError(f"{table.name} has a column 'datetime' already. Leave out datetime=.")
    times, is_impossible = combine_times(table, parts)
    reason = "joined as the column 'datetime'"
    if is_impossible.any():
        if not is_guess:
            raise table.error(is_impossible, parts[-1], f"{parts} give no real time. Correct it.")
        first = table.source.line(table.lines[np.argmax(is_impossible)])
        reason += f", with a gap in {is_impossible.sum()} rows that give no real time, from {first}"
    if times.notna().any():
        table.frame = pd.concat([table.frame, times.rename("datetime")], axis=1)
        table.time_parts = parts
        if is_guess:
            table.guesses.add("datetime", parts, reason)

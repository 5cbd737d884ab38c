"""When each fix of a track was taken."""

import re
from typing import Any

import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._dates import from_numbers
from supersim.io.tables._names import first_known, key
from supersim.io.tables._options import as_list
from supersim.io.tables._table import ParsedTable
from supersim.io.tables._time_parts import clock_for, clock_names, combine_times
from supersim.io.tracks._time_zones import is_local, is_utc

_TIMES = "timestamp gpsfixtime fixtime acquisitiontime acqtime datetime time date t"


def fix_times(table: ParsedTable, given: Any) -> tuple[pd.Series, Any]:
    """The times as written, and the column or columns that they are from."""
    frame = table.frame
    if given is not None:
        names = [table.find(name) for name in as_list(given)]
    else:
        dates = table.date_columns()
        dates += [name for name in table.problems if re.search("date|time", key(name))]
        if table.time_parts and table.time_parts[0] in dates:
            dates.remove("datetime")
        usual = first_known(_TIMES, dates)
        name = min(
            dates,
            key=lambda name: (
                bool(re.search("scts|upload|receiv|transm|deploy|capture|birth", key(name))),
                is_local(name),
                key(name) != "timestamp",
                not is_utc(name),
                name != usual,
            ),
            default=first_known(_TIMES, frame),
        )
        if name is None:
            raise ModelError(
                f"{table.name} has no times that can be recognised, among {list(frame)[:30]}. "
                "Name their column, or those of the date and the time of day, with time=."
            )
        names = [name]
        if table.time_parts and name in ("datetime", table.time_parts[0]):
            names = table.time_parts
        elif table[name].dtype.kind == "M":
            names += _clock_column(table, name)
        table.guesses.add("time", names if len(names) > 1 else name, "the time of each fix")
    if len(names) > 1:
        times, is_impossible = combine_times(table, names)
        if is_impossible.any():
            raise table.error(is_impossible, names[-1], f"{names} give no real time. Correct it.")
        return times, names
    times = table[names[0]]
    if times.dtype.kind in "if" and (found := from_numbers(times.to_numpy(float), counted=True)):
        table.guesses.add("types", {names[0]: "date"}, f"its numbers are {found[1]}")
        times = pd.Series(found[0])
    if times.dtype.kind != "M":
        first = str(times.dropna().head(1).tolist())[1:-1] or "nothing"
        message = f"{first} is not a date and time. Name the right columns with time=."
        raise table.error(times.notna(), names[0], message)
    return times, names[0]


def _clock_column(table: ParsedTable, date: str) -> list[str]:
    """The times of day for `date`, if any. Unclear ones are refused, or fixes would be at 00:00."""
    if clock := clock_for(table, date):
        return [clock]
    for name in clock_names(table, date):
        if (column := table[name]).count():
            raise table.error(
                column.notna(),
                name,
                f"{table.texts(name).dropna().iloc[0]!r} and the cells below it are not clearly "
                f"times of day. Pass time={[date, name]} if they are hours or HHMM, or "
                f"time={date!r} to leave them out.",
            )
    return []

"""Which columns of a table hold the times, sites, names and counts."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._dates import Dates, season_year
from supersim.io.tables._names import bare, degrees_axis, first_known, is_label, part_of, words
from supersim.io.tables._numbers import marks_of
from supersim.io.tables._options import as_list
from supersim.io.tables._table import ParsedTable
from supersim.io.tables._time_parts import combine_times, numbered_periods

_TIMES = (
    "date time year yr jahr jaar annee ano years t day days week month season generation step "
    "winter census period quarter timestep doy"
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
_NOT_COUNTS = set("lat lon long latitude longitude x y easting northing id row".split())
#: What is noted of a sighting, besides how many were seen.
_DETAILS = re.compile(
    r"\b(?:secs?|seconds|mins?|minutes|hours|days|dist(?:ance)?|elevation|altitude|depth|length|"
    r"age|temp(?:erature)?|angle|bearing|effort|duration|observer|uncertainty)\b"
)
_AMOUNTS = re.compile(r"\b(?:per|count|individuals|(?:animal|bird|goose|duck) (?:days|hours))\b")
_RANGE = re.compile(r"(?:[<>~≤≥] ?\d+|\d+\+|\d+ ?[-–] ?\d+)$")
SIGHTINGS_HINT = "If each row is one sighting, pass value=False to count the rows."


def check_sightings(table: ParsedTable, free: list[str], times: pd.Series | None) -> None:
    """Refuse to count rows as sightings if another column may hold blank or unreadable counts."""
    others = [name for name in free if not (is_label(name) or _is_about_row(table, name))]
    blank = [name for name in others if not table.frame[name].count()]
    if others and (others == blank or times is None or times.dtype.kind != "M"):
        raise ModelError(
            f"{table.name} has no counts: none of {others[:20]} holds numbers. Name a column "
            f"with value=. {SIGHTINGS_HINT}"
        )


def time_column(table: ParsedTable) -> str | None:
    frame = table.frame[list(filter(table.is_filled, table.frame))]
    if frame.empty:
        return None
    dates = table.date_columns()
    # An unreadable column of dates still comes before a later one, such as the date of upload.
    dates = [n for n in frame if n in dates or (n in table.problems and "date" in words(n))]
    ending = [name for name in frame if words(name)[-1:] in (["year"], ["date"])]
    ending = [name for name in ending if not name[-1].isdigit()]
    name = "datetime" if "datetime" in dates else first_known("date datum eventdate", frame)
    name = name or next(iter(dates), None) or first_known(_TIMES, frame)
    name = name or next(iter(ending), None)
    name = name or next((n for n in frame if numbered_periods(table, n) is not None), None)
    first = frame.iloc[:, 0]
    if not name and first.dtype.kind in "if" and first.between(1600, 2200).all():
        name = frame.columns[0]
    return name or (frame.columns[0] if season_year(str(first.iloc[0])) else None)


def row_times(table: ParsedTable, given: Any) -> tuple[pd.Series, list[str]]:
    """The time of each row, and the columns that it is from."""
    frame = table.frame
    if given is not None:
        names = [table.find(name) for name in as_list(given)]
    else:
        name = time_column(table)
        if not name:
            raise ModelError(
                f"{table.name} has no column of times that can be recognised, among "
                f"{list(frame)[:20]}. Name it with time=."
            )
        parts = {part_of(column): column for column in frame}
        is_replaced = name in table.problems and parts.keys() >= {"year", "month", "day"}
        names = [parts["year"], parts["month"], parts["day"]] if is_replaced else [name]
        table.guesses.add("time", names if is_replaced else name, "it holds the times")
        for period in filter(part_of, table.problems) if part_of(name) == "year" else ():
            raise table.problems[period]
    if len(names) == 1 and (starts := numbered_periods(table, names[0])) is not None:
        return starts.rename("numbered period"), names
    times = combine_times(table, names)[0] if len(names) > 1 else table[names[0]]
    if times.dtype.kind not in "ifM":
        texts = times.astype(object).fillna("").astype(str)
        years = {text: season_year(text) for text in texts.unique() if text}
        if years and all(years.values()):
            table.guesses.add("time", names[0], "a season such as 2017/18 is put at New Year 2018")
            times = texts.map(years).astype(float).rename("season year")
        elif names[0] in table.mixed:
            raise table.mixed[names[0]]
        elif (found := Dates.of(names[0], texts, table.lines, table.source)).is_dates:
            times = found.read(set())
        elif (is_odd := (texts != "") & pd.to_numeric(times, errors="coerce").isna()).any():
            is_odd &= texts.map(years).isna()
            forms = "2019, 2019-12-16, 2019-W51, 2019-Q3 or 2017/18"
            problem = f"{texts[is_odd.idxmax()]!r} is not a time such as {forms}."
            remedy = "Correct it, or name another column with time=."
            raise table.error(is_odd, names[0], f"{problem} {remedy}")
        else:
            times = table.numbers(names[0])
    return times, [*names, *(table.time_parts if "datetime" in names else [])]


def is_calendar(name: str) -> bool:
    return part_of(name) not in (None, "hour", "minute", "second") or bare(name) == "time"


def site_columns(table: ParsedTable, given: Any, free: list[str]) -> list[str]:
    if given is not None:
        return [] if given is False else [table.find(name) for name in as_list(given)]
    if found := first_known(_SITES, free):
        table.guesses.add("site", found, "it holds the places. False leaves them out")
    return [found] if found else []


def name_columns(
    table: ParsedTable, free: list[str], times: pd.Series | None, sites: list[str]
) -> list[str]:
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


def value_columns(
    table: ParsedTable, free: list[str], *, is_long: bool, repeats: bool
) -> list[str]:
    """The columns of counts, or none if each row is one sighting.

    repeats: whether rows of a long table share a time, name and site, and are not to be averaged.
    """
    numeric = [name for name in free if _holds_numbers(table, name)]
    if is_long:  # classes such as 10-20 are refused as counts, and not taken for sightings
        numeric = numeric or [name for name in free if _holds_numbers(table, name, _RANGE.match)]
    places = [name for name in numeric if bare(name) in ("x", "y")]
    places *= not is_long or len(places) == 1
    numeric = [name for name in numeric if not _is_about_row(table, name)] or places
    if is_long and (found := first_known(_VALUES, free)):
        numeric = [found]
    elif repeats:
        said = {name: " ".join(words(name)) for name in numeric}
        numeric = [n for n in numeric if _AMOUNTS.search(said[n]) or not _DETAILS.search(said[n])]
    if not (numeric or is_long):
        raise ModelError(
            f"{table.name} has no counts: its other columns are empty, text or places. Name one "
            f"with value=. {SIGHTINGS_HINT}"
        )
    if is_long and len(numeric) > 1:
        raise ModelError(
            f"{table.name}: which of {numeric[:20]} holds the counts? Name it with value=, "
            f"or pass name=False if each series has a column of its own. {SIGHTINGS_HINT}"
        )
    chosen = numeric[0] if is_long and numeric else numeric or False
    table.guesses.add("value", chosen, "the counts" if numeric else "each row is one sighting")
    return numeric


def _is_about_row(table: ParsedTable, name: str) -> bool:
    if bare(name) == "no":  # the number of a row, or the number that were seen
        return table.frame[name].is_monotonic_increasing and table.frame[name].is_unique
    is_id = words(name)[-1:] in (["id"], ["key"], ["code"])
    return is_id or bare(name) in _NOT_COUNTS or bool(degrees_axis(name))


def _holds_numbers(
    table: ParsedTable, name: str, is_number: Callable[[str], Any] = marks_of
) -> bool:
    """Whether a column is numeric, or is text with enough numbers that it must not be ignored."""
    column, is_odd = table.frame[name], name in table.problems
    if not is_odd and column.dtype.kind not in "OUT":
        return column.dtype.kind in "if" and bool(column.count())
    if is_label(name) or "date" in words(name):
        return False
    texts = table.texts(name).dropna()
    sample = [bool(is_number(text)) for text in texts.iloc[:: len(texts) // 300 + 1]]
    return 3 * sum(sample) >= max(len(sample), 1)

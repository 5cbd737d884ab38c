"""Years and dates that head the columns of a table of counts."""

import re
from typing import Any

from supersim.io.tables._dates import Dates, looks_like_date, season_year
from supersim.io.tables._names import first_known, key, unmarked
from supersim.io.tables._table import ParsedTable

_PLAIN = re.compile(r"(?i)(?:x|y|yr|year)?[ _]?([12]\d{3})(?:\.0)?")
#: `_2` is what a second column of one name gets.
_LOOSE = re.compile(r"(\D*)(1[6-9]\d\d|2[01]\d\d)(?:\.0)?(\D*|_\d)")
_PREFIX = re.compile(r"[a-z]?|yr|year|jahr|jaar|count|ca")


def times_in_header(table: ParsedTable, asked: list[str], *, has_times: bool) -> dict[str, Any]:
    """The time of each column that is named after one. `asked` are the columns of value=.

    has_times: whether some column looks as if it held the times.
    """
    # Beside a column of times, names like 1990 are those of sites or tags.
    if first_known("year date time", table.frame) or (asked and has_times):
        return {}
    names = asked or list(table.frame)
    texts = {name: unmarked(name).removeprefix("X") for name in names}
    seasons = {name: year for name in names if (year := season_year(texts[name]))}
    dated = [name for name in names if looks_like_date(texts[name])]
    if seasons.keys() >= set(dated):  # 2011-12 is a month only among other months
        dated = []
    years = _years([name for name in names if name not in dated], is_asked=bool(asked)) | seasons
    years = {} if dated and years == seasons else years
    if has_times and not any(map(_PLAIN.fullmatch, years)):
        years = {}
    if max(len(years), len(dated)) < max(len(asked), 1):
        return {}
    table.guesses.add("time", None, "the names of the columns are the times")
    line = max(table.lines[0] - 1, 1)
    times: dict[str, Any] = years
    if len(dated) > len(years):
        found = Dates.of("header", [texts[n] for n in dated], [line] * len(dated), table.source)
        times = dict(zip(dated, found.read(set()), strict=True))
    elif odd := {name: year for name, year in years.items() if not _PLAIN.fullmatch(name)}:
        table.guesses.add("value", list(years), f"these are read as years: {odd}")
        if not asked:
            _refuse_repeated_years(table, years, line)
    if len(units := {table.units[n]: n for n in times if n in table.units}) > 1:
        first, second = list(units)[:2]
        message = f"it is in {second}, but {units[first]!r} is in {first}. Convert it, or name"
        raise table.source.error(line, f"{message} the columns to keep with value=.", units[second])
    return times


def _years(names: list[str], *, is_asked: bool) -> dict[str, int]:
    """T1990 among years is one too, and so is pop1990 beside pop1991, but area1990 is not."""
    found = {name: match for name in names if (match := _LOOSE.fullmatch(name))}
    is_alike = len(found) > 1 and len({key(match[1]) for match in found.values()}) == 1
    years = {}
    for name in names:
        if plain := _PLAIN.fullmatch(name):
            years[name] = int(plain[1])
        elif name in found and (is_asked or is_alike or _PREFIX.fullmatch(key(found[name][1]))):
            years[name] = int(found[name][2])
    return years


def _refuse_repeated_years(table: ParsedTable, years: dict[str, int], line: int) -> None:
    """'1990 (SE)' beside '1990' is no second count, so combine= must not add them."""
    seen: dict[int, str] = {}
    for name, year in years.items():
        if (other := seen.setdefault(year, name)) != name:
            message = f"{other!r} also stands for {year}. Name the columns of counts with value=."
            raise table.source.error(line, message, name)

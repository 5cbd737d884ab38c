"""The time zone of a track's times: from an argument, a header or a column."""

import datetime
import re
import zoneinfo
from typing import Any

import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._dates import ZONES
from supersim.io.tables._names import key
from supersim.io.tables._options import as_list
from supersim.io.tables._table import ParsedTable
from supersim.io.tables._time_parts import UNCLEAR_ZONES

_OFFSET = re.compile(r"(?i)(?:utc|gmt)? ?([-+])(1[0-4]|0?\d)(?::?([0-5]\d))?(?![\d:])")
_REGIONS = "Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific|US|Etc"
_IN_HEADER = re.compile(
    rf"(?:{_REGIONS}|Canada)/[\w/+-]+|(?i:utc|gmt) ?[-+] ?\d[\d:.]*|(?<=[(\[ ])[-+]\d[\d:.]*"
)
_ZONE_COLUMN = re.compile(
    r".*timezone(?:name|id|offset)?|tz(?:one|name|id|offset)?|(?:utc|gmt)offset.*|offset(?:utc|gmt)"
)
_EXAMPLE = "as in timezone='Europe/Oslo' or timezone='-05:00'."


def is_utc(name: str) -> bool:
    return bool(re.search("utc|gmt", key(name)))


def is_local(name: str) -> bool:
    return bool(re.search("local|lmt", key(name)))


def in_utc(table: ParsedTable, times: pd.Series, columns: Any, timezone: str | None) -> pd.Series:
    if times.dt.tz is not None:
        return times.dt.tz_convert("UTC")
    names = as_list(columns)
    stated = {zone: name for name in names for zone in _in_header(table.heading(name))}
    if list(stated) == ["UTC"]:
        if timezone not in (None, "UTC"):
            table.guesses.add("time", columns, "its name says UTC, so timezone= is not applied")
        timezone = "UTC"
    elif timezone is None and stated:
        timezone = _header_zone(table, stated)
    elif timezone is None and (column := _zone_column(table, names)):
        return _by_row(table, times, names[0], column)
    elif timezone is None:
        if is_local(" ".join(names)):
            raise ModelError(
                f"{table.name}, column {names[0]!r}: these are local times. Name their zone, "
                + _EXAMPLE
            )
        timezone = "UTC"
        table.guesses.add("timezone", "UTC", "the times state no zone")
    return _to_utc(table, times, names[0], timezone)


def _in_header(heading: str) -> list[str]:
    """The parts of a heading that look like a time zone, whether or not it is a known one."""
    heading = re.sub("[−–]", "-", heading)
    if found := _IN_HEADER.findall(heading):
        return found
    parts = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))
    found = [p for p in parts if p.upper() in {*ZONES, *UNCLEAR_ZONES} - {"UTC", "GMT", "Z"}]
    found += [p for p in re.findall(r"[(\[]([A-Z]{2,4}T)[)\]]", heading) if p not in ("GMT", "LMT")]
    return [*found, "UTC"] if is_utc(heading) else found


def _header_zone(table: ParsedTable, stated: dict[str, str]) -> str:
    # In small letters, 'est' is as likely to mean estimated.
    zones = {None if text in ("est", "Est") else _zone_name(text) for text in stated}
    name = next(reversed(stated.values()))
    if len(zones) > 1 or not (zone := zones.pop()):
        raise ModelError(
            f"{table.name}, column {name!r}: {' with '.join(map(repr, stated))} in the header does "
            f"not settle the time zone. Name it, {_EXAMPLE}"
        )
    table.guesses.add("timezone", zone, f"the header {name!r} says so")
    return zone


def _zone_name(text: str) -> str | None:
    """A zone in a file as timezone= would name it, or None if it is unknown or has two meanings."""
    compact = text.replace(" ", "")
    hours = re.fullmatch(r"(?i)(?:utc|gmt)?([-+]?\d\d?(?:\.(?:0+|50?|[27]5))?)", compact)
    if hours or text.upper() in ZONES:
        minutes = round(60 * (float(hours[1]) if hours else ZONES[text.upper()]))
        text = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    elif "/" not in text:
        text = compact
        if not re.fullmatch(r"(?i)(?:utc|gmt)[-+][\d:]+|[-+](?:\d{4}|\d\d?:\d\d)", text):
            return None  # -420 may count minutes
    try:
        _zone(text)
    except ModelError:
        return None
    return text


def _zone_column(table: ParsedTable, names: list[str]) -> str | None:
    frame, are_local = table.frame, is_local(" ".join(names))
    # As in Movebank, a zone beside a column of local times is the zone of that column alone.
    if not are_local and any(map(is_local, table.date_columns())):
        return None
    for name in filter(table.is_filled, frame):
        if key(name) == "studytimezone" and not are_local:
            continue
        if _ZONE_COLUMN.fullmatch(key(name)):
            return str(name)
        if key(name) == "zone" and frame[name].dtype.kind in "OUT":
            first = frame[name].dropna().iloc[0]
            if str(first)[0].isalpha() and len(first) > 2 and _in_header(first):
                return str(name)
    return None


def _by_row(table: ParsedTable, times: pd.Series, name: str, column: str) -> pd.Series:
    result, known, zones = times.dt.tz_localize("UTC"), times.dropna(), set()
    for text, part in known.groupby(table.texts(column).fillna("")[known.index], sort=False):
        if not (zone := _zone_name(re.sub("[−–]", "-", text))):
            problem = f"{text!r} does not settle the time zone."
            remedy = f"Correct it, or name one for the whole file, {_EXAMPLE}"
            raise table.source.error(table.lines[part.index[0]], f"{problem} {remedy}", column)
        result.loc[part.index] = _to_utc(table, part, name, zone)
        zones.add(zone)
    value = zones.pop() if len(zones) == 1 else None
    table.guesses.add("timezone", value, f"the column {column!r} gives the zone of each time")
    return result


def _to_utc(table: ParsedTable, times: pd.Series, name: str, timezone: str) -> pd.Series:
    local = times.dt.tz_localize(_zone(timezone), ambiguous="NaT", nonexistent="NaT")
    if (is_unclear := local.isna() & times.notna()).any():
        raise table.error(
            is_unclear,
            name,
            f"{times[is_unclear].iloc[0]} came twice or never in {timezone}, as the clocks "
            "changed. If the collar kept one offset all year, pass it, as in timezone='+01:00'. "
            "Otherwise write the offset after each time.",
        )
    return local.dt.tz_convert("UTC")


def _zone(name: str) -> datetime.tzinfo:
    if match := _OFFSET.fullmatch(str(name)):
        east = datetime.timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return datetime.timezone(-east if match[1] == "-" else east)
    try:
        return datetime.UTC if str(name).upper() == "UTC" else zoneinfo.ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise ModelError(
            f"There is no time zone {name!r}. Pass one like timezone='Europe/Oslo' or '-05:00'."
        ) from None

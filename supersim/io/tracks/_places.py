"""Where each fix of a track was taken: its hemisphere, and its UTM zone."""

import re
from itertools import pairwise
from typing import Any

import pandas as pd

from supersim.io.tables._names import bare, first_known, hemisphere_in_name, key
from supersim.io.tables._table import ParsedTable

_LETTERS = {
    "x": {"e": 1, "east": 1, "w": -1, "west": -1},
    "y": {"n": 1, "north": 1, "s": -1, "south": -1},
}
_SUFFIX = "(?:hem[a-z]*|dir|direction|ref|sign|ind|indicator)"
_COLUMNS = {
    axis: re.compile(rf"(?:gps)?(?:{stem}?(?:{pair}){_SUFFIX}?|{stem}{_SUFFIX}|hem[a-z]*{stem})")
    for axis, stem, pair in (
        ("x", "(?:lon|long|longitude|lng)", "ew|we|eorw|eastwest"),
        ("y", "(?:lat|latitude)", "ns|sn|nors|northsouth"),
    )
}
_VAGUE = re.compile(rf"(?:{_SUFFIX}|column)\d*")
_ZONE_COLUMNS = "utmzone gpsutmzone zoneutm utmzonenumber zonenumber zone"
_UTM_ZONE = re.compile(r"(?:UTM)? ?(?:ZONE)? ?(\d\d?)(?:\.0)? ?([A-Z]*)")
_AS_WRITTEN = "or pass hemispheres=False to take the numbers as they are written."


def signed(table: ParsedTable, fixes: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """Degrees with south and west negative, where a header or a column of letters says so."""
    columns, names = list(table.frame), {"x": x, "y": y}
    after = dict(pairwise(columns))
    follows = {axis: _has_letters(table, after.get(names[axis]), axis) for axis in names}
    for axis, name in names.items():
        found = [n for n in columns if _COLUMNS[axis].fullmatch(key(n)) and n not in (x, y)]
        found = [n for n in found if n in table.problems or _is_text(table.frame[n])]
        if follows[axis] and (all(follows.values()) or _VAGUE.fullmatch(key(after[name]))):
            found.append(after[name])
        found += [n for n in columns if bare(n).startswith("hemi") and _has_letters(table, n, axis)]
        if found:
            fixes = fixes.assign(**{axis: _by_letters(table, fixes[axis], name, found[0], axis)})
        elif hemisphere_in_name(table.heading(name)) in ("S", "W") or table.units.get(name) == "W":
            fixes = fixes.assign(**{axis: _by_header(table, fixes[axis], name)})
    return fixes


def _is_text(column: pd.Series) -> bool:
    return bool(column.dtype.kind in "OUT" and column.count())


def _has_letters(table: ParsedTable, name: str | None, axis: str) -> bool:
    if name is None or not _is_text(table.frame[name]):
        return False
    return all(key(text) in _LETTERS[axis] for text in table.frame[name].dropna().unique())


def _by_letters(
    table: ParsedTable, values: pd.Series, name: str, letters: str, axis: str
) -> pd.Series:
    texts = table[letters][values.index].astype(object).fillna("")
    signs = texts.map({text: _LETTERS[axis].get(key(text), 0) for text in texts.unique()})
    for is_odd, problem in (
        ((signs == 0) & (values != 0), f"is not {'E or W' if axis == 'x' else 'N or S'}"),
        ((signs > 0) & (values < 0), f"contradicts the minus sign in {name!r}"),
    ):
        if is_odd.any():
            message = f"{texts[is_odd.idxmax()]!r} {problem}. Correct it, {_AS_WRITTEN}"
            raise table.error(is_odd, letters, message)
    table.guesses.add("hemispheres", True, f"{letters!r} gives the sign of {name!r}")
    return values.abs() * signs.astype(float)


def _by_header(table: ParsedTable, values: pd.Series, name: str) -> pd.Series:
    if len(negative := values[values < 0]) and (values > 0).any():
        problem = "the header says south or west, but the numbers have both signs"
        problem += f", so {negative.iloc[0]:g} could lie on either side."
        raise table.error(values < 0, name, f"{problem} Correct them, {_AS_WRITTEN}")
    table.guesses.add("hemispheres", True, f"{name!r} is south or west, and so negative")
    return 0 - values.abs()


def utm_crs(table: ParsedTable, fixes: pd.DataFrame, given: Any) -> tuple[str, str] | None:
    """The CRS that a column of UTM zones gives, and that column. Several zones are refused."""
    name = first_known(_ZONE_COLUMNS, table.frame) if given is None else given and table.find(given)
    # A plain 'zone' may be one of management, beside coordinates of any kind.
    is_vague = given is None and name and "utm" not in key(name)
    if not name or (is_vague and not fixes["x"].between(1e5, 9e5).any()):
        return None
    texts = table.texts(name)[fixes.index].dropna()
    matches = {text: _UTM_ZONE.fullmatch(text.upper()) for text in texts.unique()}
    zones = {t: (int(m[1]), m[2]) for t, m in matches.items() if m and 1 <= int(m[1]) <= 60}
    bands = {band for _, band in zones.values()}
    # After a zone, S is either the south or a band of latitude in the north, between R and T.
    north = {*"NPQRTUVWX", "NORTH", *("S" if bands & {"R", "T"} else "")}
    sides = {band in north for band in bands if band}
    first = next(iter(zones), "")
    for text, (number, band) in zones.items():
        is_across = len(sides) > 1 and (band in north) != (zones[first][1] in north)
        if number != zones[first][0] or is_across:
            raise table.error(
                texts == text,
                name,
                f"the fixes lie in the zones {sorted(zones)}, so they share no CRS. Name columns "
                "of degrees with x= and y=, or split the file, or pass zone=False if x and y are "
                "all in one CRS.",
            )
    is_known = all(band in north or band in {*"CDEFGHJKLM", "SOUTH"} for band in bands)
    if not zones or len(zones) < len(matches) or not is_known:
        return None
    return f"EPSG:{(32600 if all(sides) else 32700) + zones[first][0]}", name

"""What a column's name says, whatever its case, spaces and punctuation."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from supersim.core import ModelError, suggest

BRACKETS = re.compile(r"[(\[]([^()\[\]]{1,40})[)\]]\s*$")
_LABELS = set(
    "id ids identifier code tag plot site station name label ring band collar serial transect "
    "quadrat trap stake nest sample note notes comment comments remarks flag status version "
    "animal individual zone class treatment block species sex siteid plotid tagid catalog "
    "catalogue voucher".split()
)
_MEASURES = set(
    "count counts area mass weight length size density height depth n richness width "
    "temp temperature voltage elevation abundance total".split()
)
_NAMING = re.compile(
    rf"(?:sub)?(?:{'|'.join(sorted(_LABELS))}|route|colony|location|locality)"
    r"(?:id|code|name|no|nr|num|number)?"
)
_DEGREES = {"x": {"lon", "long", "lng", "longitude"}, "y": {"lat", "latitude"}}
_AROUND_DEGREES = set(
    "gps location decimal dec dd deg degree degrees wgs site start end n s e w north south east "
    "west".split()
)
_PROJECTED = re.compile(
    r".*(?:easting|northing)|(?:utm|location|coords?)?[xy](?:utm|coord|m|km|[12])?|utm[en]|east|north"
)
_TIME_SPELLINGS = {
    "year": "year yr yyyy yy jahr jaar annee ano",
    "month": "month mo mon mm monat maand mois mes",
    "week": "week wk woche kw semaine semana",
    "quarter": "quarter qtr quartal kwartaal trimestre",
    "half": "halfyear semester",
    "biweek": "biweek fortnight",
    "dekad": "dekad",
    "pentad": "pentad",
    "day": "day dy dd dayofmonth jour dag dia",
    "doy": "doy yday dayofyear julianday julian jday jd ordinalday yearday juliandate",
    "hour": "hour hr hh",
    "minute": "minute min mn",
    "second": "second sec ss",
}
TIME_PARTS = {word: part for part, known in _TIME_SPELLINGS.items() for word in known.split()}
_MARKS = re.compile(r" ?(?:[*†‡?]+|[(\[][^()\[\]]{1,40}[)\]])$")


def key(name: Any) -> str:
    """'hareno' for 'Hare_No.'."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name)).casefold()))


def bare(name: Any) -> str:
    """The key of a name without the brackets at its end: 'mass' for 'Mass (g)'."""
    return key(BRACKETS.sub("", str(name))) or key(name)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_label(name: str) -> bool:
    """Whether a column names things, so that '3m' in it is no quantity."""
    parts = words(name)
    return bool(_LABELS.intersection(parts)) and not _MEASURES.intersection(parts)


def names_things(name: str) -> bool:
    """Stricter than `is_label`: 'Plot no.' names things, but 'plot cover' may measure them."""
    parts = words(BRACKETS.sub("", name))
    if "per" in parts or _MEASURES.intersection(parts):
        return False
    return any(_NAMING.fullmatch("".join(parts[-count:])) for count in (1, 2))


def degrees_axis(name: str) -> str | None:
    """'x' for a column of longitudes and 'y' for one of latitudes, but not for 'long-eared owl'."""
    parts = set(words(BRACKETS.sub("", name)))
    for axis, known in _DEGREES.items():
        is_short = parts & known and (parts - known <= _AROUND_DEGREES or parts & {"lon", "lat"})
        if is_short or ("longitude" if axis == "x" else "latitude") in key(name):
            return axis
    return None


def is_coordinate(name: str) -> bool:
    return bool(degrees_axis(name) or _PROJECTED.fullmatch(bare(name)))


def hemisphere_in_name(name: str) -> str | None:
    """'W' for 'Longitude (°W)', 'lon_w' or 'degrees west', but None for 'Longitude (E/W)'."""
    sides = {"n", "s", "e", "w", "north", "south", "east", "west"}
    found = {word[0].upper() for word in words(name.replace("º", "°")) if word in sides}
    is_signed = re.search(
        r"(?i)negative|minus|(?<![a-z])neg\b|[(\[ =][-−–] ?(?:[=)\]]|for|is)", name
    )
    return found.pop() if len(found) == 1 and not is_signed else None


def part_of(name: Any) -> str | None:
    """Which part of a time a column's name says that it holds."""
    around = "^(?:utc|gmt|iso|epi|mmwr|calendar)|(?:utc|gmt|ofyear|no|nr|num|number)$"
    spelling = bare(name) if bare(name) in TIME_PARTS else re.sub(around, "", bare(name))
    return "minute" if name == "mm" else TIME_PARTS.get(spelling)


def unmarked(name: str) -> str:
    """'1993' for '1993*' or '1993 (est)'."""
    return _MARKS.sub("", name)


def find_column(wanted: Any, columns: Iterable[Any], where: str = "The table") -> Any:
    """The one column that `wanted` names, regardless of case, punctuation and a unit."""
    columns = list(columns)
    for spelling in (str, key, bare):
        target = str(wanted) if spelling is str else key(wanted)
        found = [name for name in columns if target and spelling(name) == target]
        if len(found) == 1:
            return found[0]
        if found:
            raise ModelError(
                f"{where} has {len(found)} columns like {wanted!r}: {found}. Spell one exactly."
            )
    raise ModelError(f"{where} has no column {wanted!r}. {suggest(wanted, map(str, columns))}")


def first_known(known: str, columns: Iterable[Any]) -> Any:
    """The column that bears the earliest of the keys in `known`, or None."""
    columns = list(columns)[::-1]
    spellings = {bare(name): name for name in columns} | {key(name): name for name in columns}
    return next((spellings[k] for k in known.split() if k in spellings), None)

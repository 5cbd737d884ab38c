"""Which animal each fix of a track belongs to."""

import re
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._names import bare, first_known, key, words
from supersim.io.tables._table import ParsedTable
from supersim.io.tracks._jumps import Evidence, Jumps

_ANIMALS = (
    "individuallocalidentifier animalid individualid animal individual animalname birdid indid"
)
_DEVICES = (
    "taglocalidentifier collarid deviceid tagid collarserialnumber collar tag devicename "
    "serialnumber ctn ptt"
)
_VAGUE = "trackid id name"
# These two patterns decide only if the fixes themselves do not show which column it is.
_OF_ANIMALS = re.compile(
    r"(?:id|gps)*(?:collar|animal|individual|indiv|ind|tag|device|transmitter|logger|ring|serial)s?"
    r"(?:id|no|nr|num|number|code|name|serial)*"
)
_OF_FIXES = re.compile(
    r"burst|bout|segment|session|period|phase|stage|trip|season|year|month|week|day|night|hour|"
    r"date|time|habitat|cover|landuse|veg|patch|site|cluster|zone|region|area|study|behav|state|"
    r"status|activ|sats?$|satel|dop$|fix|quality|class|error|outlier|sensor|event|temp|volt|batt"
)


def named_column(table: ParsedTable, given: Any) -> Any:
    """The column that `given` names, or whose name is a usual one. None if the fixes must tell."""
    if given is not None:
        return given is not False and table.find(given)
    if name := first_known(f"{_ANIMALS} {_DEVICES}", filter(table.is_filled, table.frame)):
        table.guesses.add("id", name, "it names the animals")
    return name


def undeployed(table: ParsedTable, name: Any) -> np.ndarray:
    """The fixes of a tag while it was on no animal."""
    frame = table.frame
    tag = first_known(_DEVICES, frame)
    if not (name and tag and first_known(_ANIMALS, [name]) and table[name].hasnans):
        return np.zeros(len(frame), bool)
    is_blank = frame[name].isna()
    if "localidentifier" not in key(name) and frame[name].value_counts().max() == 1:
        return np.zeros(len(frame), bool)  # each name may stand for the rows below it
    # NA may be an animal's name, unless its tag has also been on another.
    is_empty = frame[tag].isin(frame[tag][~is_blank])
    if table.reader:
        cells = table.reader.spelling(name)
        is_empty |= cells.texts[cells.codes] == ""
    return (is_blank & is_empty & frame[tag].notna()).to_numpy()


def inferred_id(table: ParsedTable, fixes: pd.DataFrame, is_angle: bool, used: list[str]) -> Any:
    """The column that explains the jumps among the fixes, or False if they are of one animal."""
    frame = table.frame
    years = fixes["time"].dt.year
    others = [n for n in frame.columns.drop(table.date_columns()) if n not in used]
    others = [n for n in others if frame[n].dtype != int or (frame[n][years.index] != years).any()]
    filled = list(filter(table.is_filled, others))
    vague = first_known(_VAGUE, filled)
    if vague and 1 < frame[vague].nunique() < len(frame):
        table.guesses.add("id", vague, "it names the animals")
        return vague
    named = [name for name in filled if _OF_ANIMALS.fullmatch(bare(name))]
    ids = [n for n in filled if "id" in (*words(n)[:1], *words(n)[-1:]) and not _describes_fixes(n)]
    likely = [n for n in filled if (n in named or n in ids) and frame[n].duplicated().any()]
    jumps = Jumps(fixes, is_angle, {name: frame[name] for name in filled})
    likely = [n for n in likely if n in named or not jumps.is_one_track(n)]
    name = _column_explaining_jumps(table, jumps, likely)
    reason = "the fixes jump between its animals"
    if not name:
        name, reason = vague or next(iter(likely), False), "it names the animals"
        if (not name or frame[name].nunique() == 1) and name not in table.problems:
            several = (other for other in likely if frame[other].nunique() > 1)
            name = next(several, name)
        if not name:
            _refuse_ambiguous_columns(table, jumps, None)
    if name and key(name) == "id" and frame[name].is_unique and len(frame) > 20:
        raise ModelError(
            f"{table.name}: column {name!r} differs in every row. Pass id={name!r} if each "
            "is another animal, or name the right column, or pass id=False for one animal."
        )
    table.guesses.add("id", name, reason if name else "no column tells animals apart")
    return name


def _describes_fixes(name: str) -> bool:
    """Whether a column is about single fixes, as 'tag voltage' is and 'satellite tag' is not."""
    ends = ("".join(words(name)[-count:]) for count in (1, 2))
    return bool(_OF_FIXES.search(bare(name))) and not any(map(_OF_ANIMALS.fullmatch, ends))


def _column_explaining_jumps(table: ParsedTable, jumps: Jumps, likely: list[str]) -> Any:
    """The column with the fewest values that leaves no jumps. Sex has too few, bursts too many."""
    names = [name for name in jumps.columns if not _describes_fixes(name)]
    found = [name for name in names if jumps.evidence(name) >= Evidence.JUMPS]
    found = [name for name in found if name in likely or not jumps.cuts_tracks(name)]
    for name in sorted(found, key=lambda name: name not in likely):
        if all(jumps.evidence(other, name) < Evidence.JUMPS for other in names if other != name):
            if name not in likely:
                if finer := [n for n in likely if n in names and jumps.is_nested(n, name)]:
                    return finer[0]
                _refuse_ambiguous_columns(table, jumps, name)
            return name
    if found:
        raise ModelError(
            f"{table.name} holds several animals, and none of {found} alone tells them apart. "
            "Give each its own name in a column, and pass that as id=."
        )
    return None


def _refuse_ambiguous_columns(table: ParsedTable, jumps: Jumps, within: str | None) -> None:
    for name in jumps.columns:
        needed = Evidence.TWO_PLACES if _describes_fixes(name) else Evidence.BREAKS
        is_break = name != within and jumps.evidence(name, within) >= needed
        if is_break and not jumps.is_one_track(name):
            raise ModelError(
                f"{table.name}: the track breaks where column {name!r} changes, so its values may "
                f"be different animals. Pass id={name!r} if they are, or else "
                + (f"id={within!r}." if within else "id=False for one animal.")
            )


def animal_ids(table: ParsedTable, name: str, is_kept: np.ndarray) -> pd.Series:
    column = table.labels(name)
    if (is_lost := column.isna() & is_kept).any():
        raise table.error(
            is_lost,
            name,
            "this fix has no animal. Fill it in, name another column with id=, or if a name such "
            "as NA was taken for a gap, pass not_missing=['NA'].",
        )
    return column.map({value: _as_id(value) for value in column.dropna().unique()})


def _as_id(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

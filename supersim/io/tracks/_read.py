"""The fixes of tracked animals, from Movebank and from collars."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.core.space import parse_crs
from supersim.io._guesses import Guesses
from supersim.io.tables._names import bare, degrees_axis, first_known, is_coordinate, key
from supersim.io.tables._options import TableOptions, as_list, check_choice
from supersim.io.tables._read import load_table, parse_table
from supersim.io.tables._source import Source
from supersim.io.tables._table import ParsedTable
from supersim.io.tracks._animals import animal_ids, inferred_id, named_column, undeployed
from supersim.io.tracks._places import signed, utm_crs
from supersim.io.tracks._time_zones import in_utc
from supersim.io.tracks._times import fix_times

#: Names of x, names of y, and whether they are in degrees.
_AXES = (
    (
        "locationlong longitude gpslongitude decimallongitude longitudedeg lon long lng",
        "locationlat latitude gpslatitude decimallatitude latitudedeg lat",
        True,
    ),
    (
        "easting utmeasting gpsutmeasting utmx utme xutm east x xcoord coordsx1 locationx",
        "northing utmnorthing gpsutmnorthing utmy utmn yutm north y ycoord coordsx2 locationy",
        False,
    ),
)
_STATUS = {"fixtype", "fixstatus", "gpsfixattempt", "fix", "nav", "status", "gpsstatus", "2d3d"}
_FAILED = re.compile(r"no(?:fix|sat|gps|pos|$)|fail|invalid|timeout|timedout|notenough|unresolved")
_OUTLIERS = re.compile(r"(?:manually|algorithm|import)markedoutlier|(?:is)?outlier")
_TRUE, _FALSE = {"true", "t", "yes", "y", "1", "10"}, {"false", "f", "no", "n", "0", "00"}
#: Beyond this share, fixes at one time in different places point to a misread id or time.
_MOST_MOVED = 0.1


def read_tracks(
    path: str | os.PathLike[str],
    *,
    id: str | bool | None = None,
    time: str | list[str] | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: str | int | None = None,
    timezone: str | None = None,
    keep_flagged: bool = False,
    hemispheres: bool = True,
    zone: str | bool | None = None,
    duplicates: str | None = None,
    species: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The columns id (text), time (UTC), x and y of a file of fixes, sorted.

    It is a table from Movebank or a collar, a GeoPackage of points, CF trajectories or a result.
    x and y stay in the file's own CRS, which is `attrs["crs"]`, or None if it is not known.
    `attrs["dropped"]` counts the rows left out: failed, flagged, untimed and duplicate, and if
    there are any, undeployed.

    Args:
        id, time, x, y: Their columns. `time` may be several, such as a date and a time of day. With
            id=False the file is of one animal, named after it.
        crs: Such as 'EPSG:32633'. It labels the coordinates and does not change them.
        timezone: Such as 'Europe/Oslo' or '-05:00', unless the cells state one or the header says
            UTC.
        keep_flagged: Keep the fixes that are marked as outliers or as not visible.
        hemispheres: False ignores an N, S, E or W in a header or in a column of its own.
        zone: The column of UTM zones, or False for none.
        duplicates: 'first' keeps the first fix of an animal at a time, however many lie elsewhere.
        species: Which to read, of a result's tracks or of a GeoPackage's layers.
        **options: Arguments of `read_table`.
    """
    check_choice("hemispheres", hemispheres, (True, False))
    check_choice("duplicates", duplicates, ("first", None))
    is_plain = False
    if stored := _read_binary_format(path, species, options):
        table, own_crs, is_plain = stored
        if not (x or y):
            x, y, crs, hemispheres, zone = "x", "y", own_crs if crs is None else crs, False, False
        id = "id" if is_plain and id is None else id
    else:
        xy = {key(name) for name in (x, y) if name is not None}
        table = load_table(path, options, lambda n: is_coordinate(n) or xy & {key(n), bare(n)})
    x, y, is_degrees = _axes(table, x, y)
    if table.frame.empty:
        raise ModelError(f"{table.name} has no fixes below its header. Export it again.")
    fixes = pd.DataFrame({"x": table.numbers(x), "y": table.numbers(y)})
    times, column = fix_times(table, time)
    is_zero = (fixes == 0).all(axis=1) & (not is_plain)
    reasons = {
        "failed": ~np.isfinite(fixes).all(axis=1) | is_zero | _failed(table),
        "flagged": _flagged(table) & (not keep_flagged),
        "untimed": times.isna(),
    }
    animals = named_column(table, id)
    if (is_undeployed := undeployed(table, animals)).any():
        reasons["undeployed"] = is_undeployed
    dropped, is_kept = {}, np.ones(len(fixes), bool)
    for reason, chosen in reasons.items():
        dropped[reason] = int((is_kept & chosen).sum())
        is_kept &= ~np.asarray(chosen)
    if not is_kept.any():
        counts = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
        raise ModelError(
            f"{table.name} has no fix left: {counts}. Check {x!r}, {y!r} and {column!r}, or name "
            "other columns with x=, y= and time=."
        )
    if dropped["flagged"]:
        table.guesses.add("keep_flagged", False, f"{dropped['flagged']} flagged fixes are dropped")
    if count := dropped.get("undeployed"):
        table.guesses.add("id", animals, f"{count} fixes of a tag on no animal are dropped")
    fixes.insert(0, "time", in_utc(table, times.where(is_kept), column, timezone))
    fixes = fixes[is_kept]
    stated = None if crs is None else parse_crs(crs)
    is_angle = is_degrees or bool(degrees_axis(x)) if stated is None else stated.is_geographic
    if hemispheres and is_angle:
        fixes = signed(table, fixes, x, y)
    may_be_utm = not is_angle and (stated is None or stated.utm_zone)
    utm = utm_crs(table, fixes, zone) if may_be_utm else None
    crs = stated.srs if stated is not None else _guessed_crs(table, fixes, x, y, is_degrees, utm)
    if animals is None:
        animals = inferred_id(table, fixes, is_angle, [x, y, *as_list(column)])
    file = Path(path).name.partition(".")[0]
    fixes.insert(0, "id", animal_ids(table, animals, is_kept)[is_kept] if animals else file)
    is_repeat = _repeats(table, fixes, column, duplicates)
    dropped["duplicate"] = int(is_repeat.sum())
    fixes = fixes[~is_repeat].sort_values(["id", "time"]).reset_index(drop=True)
    fixes.attrs = {"crs": crs, "dropped": dropped, "guesses": str(table.guesses)}
    return fixes


def _read_binary_format(
    path: Any, species: str | None, options: dict[str, Any]
) -> tuple[ParsedTable, str | None, bool] | None:
    """For a file that is no table: its fixes, its CRS, and whether their columns are known."""
    path = Path(path).expanduser() if isinstance(path, str | os.PathLike) else Path()
    if (ending := path.suffix.lower()) in (".shp", ".geojson"):
        raise ModelError(f"{path} cannot be read as tracks. Export it as a GeoPackage or as CSV.")
    if ending not in (".gpkg", ".nc", ".zarr"):
        return None
    if ending == ".gpkg":
        from supersim.io.results._geopackage import read_points

        frame, crs, is_plain = read_points(path, species)
    else:
        from supersim.io.tracks._trajectories import read_trajectories

        (frame, crs), is_plain = read_trajectories(path, species), True
    if not is_plain:  # a GIS often keeps times as the text that it imported
        given = TableOptions.of({"sep": ",", "decimal": ".", "header": 1} | options)
        text = frame.to_csv(index=False, lineterminator="\n").encode()
        return parse_table(Source(f"{path} as a table", given, Guesses()), text), crs, False
    if options:
        raise ModelError(f"{path} is not text or a workbook. Leave out {next(iter(options))}=.")
    table = ParsedTable.of(frame, TableOptions())
    for name in table.date_columns():
        table.frame[name] = table.frame[name].dt.as_unit("us")
    table.source.name = str(path)
    return table, crs, is_plain


def _repeats(
    table: ParsedTable, fixes: pd.DataFrame, column: Any, duplicates: str | None
) -> pd.Series:
    is_repeat, is_copy = fixes.duplicated(["id", "time"]), fixes.duplicated()
    if not (moved := int((is_moved := is_repeat & ~is_copy).sum())):
        return is_repeat
    reason = f"{moved} fixes share an animal and a time but not a place"
    if not duplicates and moved > _MOST_MOVED * (~is_copy).sum():
        animal, time = fixes.loc[is_moved.idxmax(), ["id", "time"]]
        first = ((fixes["id"] == animal) & (fixes["time"] == time)).idxmax()
        raise table.error(
            is_moved,
            as_list(column)[-1],
            f"{animal!r} is elsewhere at {time} in {table.source.line(table.lines[first])}. Of "
            f"{len(fixes)}, {reason} with an earlier one. Name the date and the time of day with "
            "time=[...] or the animals with id=, or pass duplicates='first' to drop these.",
        )
    table.guesses.add("time", column, f"{reason}. The first is kept")
    return is_repeat


def _axes(table: ParsedTable, x: str | None, y: str | None) -> tuple[str, str, bool]:
    frame = table.frame
    x, y = (None if name is None else table.find(name) for name in (x, y))
    pairs = [(first_known(xs, frame), first_known(ys, frame), flag) for xs, ys, flag in _AXES]
    pairs = [p for p in pairs if x in p[:1] or y in p[1:2]] if (x or y) and not (x and y) else pairs
    whole = [(x or a, y or b) for a, b, _ in pairs if (x or a) and (y or b)]
    if not whole:
        raise ModelError(
            f"{table.name} has no coordinates that can be recognised, among {list(frame)[:30]}. "
            "Name their columns with x= and y=."
        )
    found = next((p for p in whole if table.is_filled(p[0])), whole[0])
    for argument, given, name in zip("xy", (x, y), found, strict=True):
        if not given:
            table.guesses.add(argument, name, "its name says so")
    return *found, first_known(_AXES[0][0], found[:1]) is not None


def _cells_where(column: pd.Series, test: Any) -> np.ndarray:
    return column.isin([value for value in column.dropna().unique() if test(key(value))]).to_numpy()


def _failed(table: ParsedTable) -> np.ndarray:
    found = [_cells_where(table.frame[n], _FAILED.match) for n in table.frame if key(n) in _STATUS]
    return np.any([np.zeros(len(table.frame), bool), *found], axis=0)


def _flagged(table: ParsedTable) -> np.ndarray:
    found = np.zeros(len(table.frame), bool)
    for name in table.frame:
        if _OUTLIERS.fullmatch(key(name)):
            found |= _cells_where(table[name], _TRUE.__contains__)
    # In Movebank, a person's word overrules a filter's, and `visible` overrules both.
    if name := first_known("manuallymarkedvalid", table.frame):
        found &= ~_cells_where(table[name], _TRUE.__contains__)
    if name := first_known("visible", table.frame):
        found |= _cells_where(table[name], _FALSE.__contains__)
    return found


def _guessed_crs(
    table: ParsedTable, fixes: pd.DataFrame, x: str, y: str, is_degrees: bool, utm: Any
) -> str | None:
    """`utm` is what `utm_crs` found."""
    if is_degrees:
        remedy = "Correct it, name other columns with x= and y=, or state the file's crs=."
        for name, values, low, high in ((x, fixes["x"], -180, 360), (y, fixes["y"], -90, 90)):
            if (is_outside := ~values.between(low, high)).any():
                first = values[is_outside].iloc[0]
                raise table.error(is_outside, name, f"{first:g} is not in degrees. {remedy}")
        table.guesses.add("crs", "EPSG:4326", "GPS gives longitude and latitude in WGS84")
        return "EPSG:4326"
    if utm:
        table.guesses.add("crs", utm[0], f"from {utm[1]!r}, taken as WGS84")
        return utm[0]
    table.guesses.add("crs", None, "the file does not say what x and y are in")
    return None

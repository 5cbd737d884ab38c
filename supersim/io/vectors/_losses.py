"""Which features hold more than GDAL read of them.

It gives a geometry that it cannot parse as a null one, and in GeoJSON leaves out a part or a ring
that it cannot parse, mostly without a word. So what it read is compared with the file.
"""

from __future__ import annotations

import json
import sqlite3
import struct
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from supersim.io.vectors._files import GEOJSON, SHAPEFILE

#: Where a .shp record has its number of points, by the last digit of its type.
_COUNT_AT = {3: 48, 5: 48, 8: 44}


def is_unread(frame: Any, copy: str, kind: str, layer: str | None) -> np.ndarray:
    """For each feature that was read from a `checked_copy`, with GDAL's ids as the index."""
    import shapely

    shapes = frame.geometry.to_numpy()
    if kind == GEOJSON:
        stated = _geojson_points(Path(copy.removeprefix("GeoJSON:")))
        if len(stated) != len(shapes):
            raise ValueError(f"only {len(shapes):,} of its {len(stated):,} features can be parsed")
        return shapely.get_num_coordinates(shapes) < stated
    found = shapely.is_missing(shapes)
    if found.any() and kind == SHAPEFILE:
        shp, shx = Path(copy).read_bytes(), Path(copy).with_suffix(".shx").read_bytes()
        starts = 2 * np.frombuffer(shx, ">u4", offset=100)[::2].astype(int)
        found[found] = [_holds_points(shp[k : k + 52]) for k in starts[frame.index[found]]]
    elif found.any():
        with closing(sqlite3.connect(copy)) as database:
            named = "SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ?"
            names = *database.execute(named, [layer]).fetchone(), layer
            column, table = ('"' + str(name).replace('"', '""') + '"' for name in names)
            sizes = database.execute(f"SELECT coalesce(length({column}), 0) FROM {table}")
            found &= np.ravel(sizes.fetchall()) > 0
    return found


def _holds_points(record: bytes) -> bool:
    """A record that was wiped has no number, and counts as one that held some."""
    record = record.ljust(52, b"\0")
    number, kind = struct.unpack_from("<I4xI", record)
    at = _COUNT_AT.get(kind % 10)
    return not number or (any(record[at : at + 4]) if at else kind != 0)


def _geojson_points(path: Path) -> list[int]:
    def counted(item: dict[str, Any]) -> dict[str, Any]:
        item = {key.lower(): value for key, value in item.items()}
        if "coordinates" in item:
            item["coordinates"] = _positions(item["coordinates"])
        return item

    whole = json.loads(path.read_bytes(), object_hook=counted, parse_float=len, strict=False)
    features = whole["features"] if isinstance(whole.get("features"), list) else [whole]
    found = (feature for feature in features if isinstance(feature, dict))
    return [_points(f.get("geometry", f if f is whole else None)) for f in found]


def _points(geometry: Any) -> int:
    if not isinstance(geometry, dict):
        return int(bool(geometry))
    if isinstance(members := geometry.get("geometries"), list):
        return sum(map(_points, members))
    return geometry.get("coordinates", int(bool(geometry.keys() - {"type", "properties"})))


def _positions(nested: Any) -> int:
    if not (isinstance(nested, list) and nested and isinstance(nested[0], list)):
        return int(bool(nested))
    is_line = nested[0] and not isinstance(nested[0][0], list)
    return len(nested) if is_line else sum(map(_positions, nested))

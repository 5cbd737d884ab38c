"""`read_vector`: points, lines and polygons from a shapefile, a GeoPackage or GeoJSON."""

from __future__ import annotations

import os
import re
import sqlite3
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from supersim.core import ModelError, suggest
from supersim.core.space import LOCAL, as_shapes, is_shapes, parse_crs, repaired
from supersim.io._damaged import reading
from supersim.io._guesses import Guesses
from supersim.io.vectors._files import (
    GEOPACKAGE,
    SHAPEFILE,
    checked_copy,
    datasets_in,
    parts_of,
    vector_kind,
)
from supersim.io.vectors._losses import is_unread

if TYPE_CHECKING:
    import geopandas

_PLAIN_METRES = 'LOCAL_CS["plain metres",UNIT["metre",1],AXIS["x",EAST],AXIS["y",NORTH]]'
_MOST_SUGGESTED = 30


def read_vector(
    path: str | Path,
    layer: str | None = None,
    *,
    select: Mapping[str, Any] | None = None,
    crs: str | None = None,
    encoding: str | None = None,
    repair: bool = False,
) -> geopandas.GeoDataFrame:
    """Read points, lines or polygons from a shapefile, a GeoPackage or GeoJSON, zipped or not.

    They stay in the file's own CRS. Features without a geometry are left out, with a warning.

    Args:
        layer: Its name, if a GeoPackage or a zip holds several.
        select: For some attributes, the value or values to keep: `{"traffic": "high"}`.
        crs: In place of the file's own, such as "EPSG:32611", or "local" for plain metres.
        encoding: That of a shapefile's attributes, in place of what its .cpg says.
        repair: Whether a polygon that crosses itself stands for all that its outline encloses,
            and geometry that cannot be parsed is left out. Otherwise both are refused.
    """
    path, guesses = Path(path).expanduser(), Guesses()
    if not path.exists():
        raise ModelError(f"There is no file {path}.")
    if path.is_dir() or path.suffix.lower() in (".dbf", ".prj", ".cpg"):
        raise ModelError(f"{path} is not a vector file. Of a shapefile, name the .shp.")
    with _reading(path):
        if (kind := vector_kind(path)) is None:
            raise ModelError(
                f"{path} is not a shapefile (.shp), a GeoPackage or GeoJSON, nor a zip of one. Or "
                "it is damaged or cut short. Export it again, in one of those formats."
            )
        frame, name, unread = _read_layer(path, kind, layer, encoding, guesses)
    if crs is not None:
        system = parse_crs(_PLAIN_METRES if crs == LOCAL else crs)
        frame = frame.set_crs(system, allow_override=True)
    elif frame.crs is None or frame.crs.name.lower().startswith("undefined"):
        why = ", which a shapefile keeps in its .prj" * (kind == SHAPEFILE)
        raise ModelError(
            f"{path} names no CRS{why}. Pass the one that its coordinates are in, such as "
            "crs='EPSG:4326' for degrees, or crs='local' for plain metres."
        )
    frame = _selected(frame, select, path)
    if len(rows := frame.index[unread[frame.index]]):
        fault = (
            f"{path} has {len(rows):,} feature{'s' * (len(rows) > 1)} whose geometry cannot be "
            f"parsed, in whole or in part, the first in row {rows[0]}."
        )
        if not repair:
            raise ModelError(
                f"{fault} Correct or export it again in a GIS, or pass repair=True to go on with "
                "what can be read."
            )
        warnings.warn(f"{fault} That much is left out.", stacklevel=2)
    if repair:
        frame = frame.set_geometry(repaired(frame.geometry.to_numpy()), crs=frame.crs)
    frame.attrs = {"name": name, "guesses": str(guesses)}
    return frame.iloc[np.unique(as_shapes(frame).rows)]


def holds_shapes(given: Any) -> bool:
    """As `is_shapes`, but a file is judged by what it holds, since a zip may be a table."""
    if not isinstance(given, str | os.PathLike):
        return is_shapes(given)
    with _reading(path := Path(given).expanduser()):
        return bool(vector_kind(path)) or path.suffix.lower() in (".shp", ".gpkg", ".geojson")


def layers_of(path: Path) -> list[str]:
    with _reading(path), _layers(path, vector_kind(path) or "") as layers:
        return list(layers)


def attribute(frame: Any, column: Any, what: object) -> Any:
    """A column of a GeoDataFrame."""
    known = [name for name in getattr(frame, "columns", ()) if frame[name].dtype.name != "geometry"]
    if column not in known:
        raise ModelError(f"{what}: no attribute is {column!r}. {suggest(column, map(str, known))}")
    return frame[column]


@contextmanager
def _layers(path: Path, kind: str) -> Iterator[dict[str, tuple[Any, str, str | None]]]:
    """By its name, the file of each layer, a checked copy if one was made, and its name there."""
    import pyogrio

    with datasets_in(path, kind) as files, tempfile.TemporaryDirectory() as folder:
        found: dict[str, tuple[Any, str, str | None]] = {}
        for name, file in files.items():
            if vector_kind(file) != GEOPACKAGE:
                found[name] = file, "", None
                continue
            copy = checked_copy(file, GEOPACKAGE, Path(tempfile.mkdtemp(dir=folder)))
            for own, geometry in pyogrio.list_layers(copy):
                if geometry:  # and not a plain table, such as a GIS's styles
                    found[own if len(files) == 1 else f"{name}/{own}"] = file, copy, own
        yield found


def _read_layer(
    path: Path, kind: str, layer: Any, encoding: str | None, guesses: Guesses
) -> tuple[Any, str, np.ndarray]:
    """A layer, its name, and for each feature whether some of its geometry was lost."""
    import pyogrio

    with _layers(path, kind) as layers, tempfile.TemporaryDirectory() as folder:
        names = list(layers)
        if not names:
            raise ModelError(f"{path} has no layer of points, lines or polygons.")
        if layer is None and len(names) > 1:
            raise ModelError(f"{path} has several layers. Pass layer=. {suggest('', names)}")
        if layer in range(len(names)) or layer is None:
            layer = names[layer or 0]
        if layer not in names:
            raise ModelError(f"{path} has no layer {layer!r}. {suggest(layer, names)}")
        file, copy, own = layers[layer]
        if (kind_of_file := vector_kind(file)) is None:
            raise ValueError(f"{file.name} does not begin as such a file does")
        copy = copy or checked_copy(file, kind_of_file, Path(folder))
        if kind_of_file == SHAPEFILE:
            parts = parts_of(file, SHAPEFILE)
            if ".dbf" not in parts:
                lack = f"The shapefile {file} lacks its .dbf"
                warnings.warn(f"{lack}, so its vector shapes have no attributes.", stacklevel=3)
            elif not encoding and ".cpg" not in parts:
                guess = pyogrio.read_info(copy)["encoding"]
                guesses.add("encoding", guess, "the shapefile has no .cpg")
        with warnings.catch_warnings(action="ignore"):  # of rings, ids and types that GDAL mends
            try:
                frame = pyogrio.read_dataframe(
                    copy, layer=own, encoding=encoding, on_invalid="fix", fid_as_index=True
                )
            except (LookupError, UnicodeError) as error:
                raise ModelError(
                    f"The text in {path} cannot be read ({error}). Pass its encoding=, such as "
                    "'cp1252'."
                ) from None
        if not hasattr(frame, "crs"):
            raise ModelError(f"{path} has no points, lines or polygons.")
        return frame.reset_index(drop=True), layer, is_unread(frame, copy, kind_of_file, own)


def _selected(frame: Any, select: Any, path: Path) -> Any:
    if not isinstance(select, Mapping | None):
        raise ModelError(f"select is a dict, such as {{'traffic': 'high'}}, but got {select!r}.")
    is_kept = np.ones(len(frame), bool)
    for column, given in (select or {}).items():
        values = attribute(frame, column, path)
        wanted = list(given) if isinstance(given, list | tuple | set) else [given]
        for value in (value for value in wanted if not values.isin([value]).any()):
            known = ", ".join(map(repr, values.dropna().unique()[:_MOST_SUGGESTED].tolist()))
            raise ModelError(f"{path} has no feature whose {column} is {value!r}. It has {known}.")
        is_kept &= values.isin(wanted).to_numpy()
    if select and not is_kept.any():
        raise ModelError(f"{path} has no feature with all of {dict(select)}. Select by fewer.")
    return frame[is_kept]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with reading(path):
        try:
            yield
        except (RuntimeError, sqlite3.Error, zipfile.BadZipFile) as error:  # pyogrio's, first
            # GDAL's advice, and the name of the copy that it read, would mislead.
            raise ValueError(re.sub(r"'\S*shapes\.\w+' |;.*", "", str(error))) from None

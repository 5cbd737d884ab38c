"""Fixes as points in a GeoPackage, in and out, and tables beside them."""

from __future__ import annotations

import errno
import sqlite3
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.core.space import crs_text, parse_crs
from supersim.io.results._fixes import chosen_species, real_dates

#: The attribute by which a file of tracks is known to be from `write_tracks`.
TRACKS_MARK = {"written_by": "supersim.io.write_tracks"}


def write_points(pieces: Iterable[pd.DataFrame], path: Path, layer: str, crs: Any) -> None:
    import geopandas
    import shapely

    def as_points(fixes: pd.DataFrame) -> pd.DataFrame:
        axes = [axis for axis in "xyz" if axis in fixes and fixes[axis].dtype.kind in "if"]
        places, times = fixes[axes].to_numpy(float, na_value=np.nan), fixes["time"]
        points = np.where(np.isfinite(places[:, :2]).all(axis=1), shapely.points(places), None)
        if times.dtype.kind == "M":  # a GeoPackage's dates end with the year 9999
            times = times.where(times.dt.year <= 9999).dt.round("ms").dt.tz_localize("UTC")
        else:  # such as 30 February, which a column of dates cannot hold
            times = times.map(str)
        system = None if crs is None else parse_crs(crs)
        return geopandas.GeoDataFrame(fixes.assign(time=times), geometry=points, crs=system)

    write_layer(map(as_points, pieces), path, layer, TRACKS_MARK)


def write_layer(
    pieces: Iterable[pd.DataFrame], path: Path, layer: str, about: dict[str, str]
) -> None:
    """Add a layer from its pieces, with `about` as its metadata."""
    import pyogrio

    for number, piece in enumerate(pieces):
        taken = {str(name).lower() for name in piece}
        key = next(name for k in range(len(taken) + 1) if (name := "fid" + "_" * k) not in taken)
        how: Any = {"layer_metadata": about, "layer_options": {"FID": key}}
        if hasattr(piece, "has_z"):  # stated, because GDAL cannot tell it from an empty layer
            how["geometry_type"] = "Point Z" if piece.has_z.any() else "Point"
        how = {"append": True} if number else how
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'crs' was not provided")
                pyogrio.write_dataframe(piece, path, layer, "GPKG", **how)
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            if "disk" in str(error):  # SQLite's "disk is full" and "disk I/O error"
                raise OSError(errno.ENOSPC, str(error)) from None
            raise ModelError(f"Cannot write {path.name}: {error}") from None


def read_points(path: Path, species: str | None) -> tuple[pd.DataFrame, str | None, bool]:
    """A layer's columns with x and y, its CRS, and whether `write_points` wrote it."""
    import pyogrio

    from supersim.io.vectors._files import GEOPACKAGE, checked_copy

    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Non-conformant content.*successfully parsed")
            copy = checked_copy(path, GEOPACKAGE, Path(folder))
            layers = [name for name, kind in pyogrio.list_layers(copy) if "Point" in (kind or "")]
            if not layers:
                raise ModelError(f"{path} has no layer of points. Export the fixes, and not lines.")
            layer = chosen_species(species, layers, path)
            is_own = pyogrio.read_info(copy, layer)["layer_metadata"] == TRACKS_MARK
            points = pyogrio.read_dataframe(copy, layer, columns=["id", "time"] if is_own else None)
    except (FileNotFoundError, RuntimeError, sqlite3.Error):  # pyogrio's are RuntimeErrors
        raise ModelError(f"{path} is missing or damaged, or is not a GeoPackage.") from None
    places = points.get_coordinates().groupby(level=0).mean().reindex(points.index)
    frame = pd.DataFrame(points.drop(columns=points.geometry.name)).assign(**places)
    if is_own and frame["time"].dtype.kind != "M":
        frame["time"] = real_dates(frame["time"])
    return frame, points.crs and crs_text(points.crs), is_own

"""Write tracks in the columns that Movebank, move and ctmm read."""

from __future__ import annotations

import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim.core._crs import parse_crs
from supersim.core._errors import ModelError, suggest
from supersim.core._overwriting import FileKind, writing
from supersim.core._units import parse_unit
from supersim.io._csv import note_written, write_csv, written_as

_NOT_OF_WORLDS = {"id", "parent", "count", "time", "x", "y", "z"}
_TRACKS = FileKind(
    "just as write_tracks wrote it", (".csv",), lambda path: written_as(path) == "tracks"
)


def write_tracks(
    tracks: pd.DataFrame | xr.Dataset,
    path: str | Path,
    *,
    species: str | None = None,
    crs: str | int | None = None,
    start: str | datetime.date | None = None,
    overwrite: bool = False,
) -> None:
    """Write a Movebank CSV, in WGS84 and UTC, from `read_tracks` or a run that recorded tracks.

    Args:
        tracks: A table with the columns id, time, x and y, or the result of a run.
        path: A name that ends in .csv.
        species: Which of a result's tracks to write, if it has several, and the taxon in the file.
        crs: That of x and y, in place of `attrs["crs"]`.
        start: The date at time zero, for a run without dates.
        overwrite: Whether to replace a file that this function did not write.
    """
    if isinstance(tracks, xr.Dataset):
        species, fixes = _from_result(tracks, species, start)
    elif isinstance(tracks, pd.DataFrame) and {"id", "time", "x", "y"} <= set(tracks.columns):
        fixes = tracks[["id", "time", "x", "y"]].reset_index(drop=True)
    else:
        raise ModelError(
            "Expected a DataFrame with the columns id, time, x and y, or the result of a run with "
            f"record='SPECIES.tracks', but got a {type(tracks).__name__} without them."
        )
    if fixes["time"].dtype.kind != "M":
        raise ModelError("The column 'time' must hold datetimes. Convert it with pd.to_datetime.")
    if fixes[["id", "time"]].isna().any(axis=None):
        raise ModelError("Some fixes have no id or no time. Drop them with .dropna().")
    fixes = fixes.sort_values(["id", "time"])
    longitude, latitude = _in_degrees(fixes, tracks.attrs.get("crs") if crs is None else crs)
    times = pd.to_datetime(fixes["time"], utc=True).dt.round("ms").dt.tz_localize(None)
    table = {
        "event-id": np.arange(1, len(fixes) + 1),
        "visible": "true",
        "timestamp": [t.replace("T", " ") for t in np.datetime_as_string(times.to_numpy(), "ms")],
        "location-long": longitude,
        "location-lat": latitude,
        "sensor-type": "gps",
        "individual-taxon-canonical-name": species or "",
        "tag-local-identifier": fixes["id"].to_numpy(),
        "individual-local-identifier": fixes["id"].to_numpy(),
        "study-name": tracks.attrs.get("title") or "SuperSim",
    }
    with writing(path, _TRACKS, overwrite) as draft:
        write_csv([pd.DataFrame(table)], draft)
    note_written(path, "tracks")


def _in_degrees(fixes: pd.DataFrame, crs: Any) -> tuple[np.ndarray, np.ndarray]:
    import pyproj

    if crs is None:
        raise ModelError(
            "Movebank holds longitude and latitude, and these tracks have no CRS to convert from. "
            "Pass one, such as crs='EPSG:32633'."
        )
    x, y = (fixes[axis].to_numpy(float) for axis in "xy")
    try:
        transformer = pyproj.Transformer.from_crs(parse_crs(crs), 4326, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise ModelError(f"{crs!r} is not tied to the Earth. Pass another crs=.") from None
    longitude, latitude = transformer.transform(x, y)
    is_lost = np.isfinite(x + y) & ~((np.abs(latitude) <= 90) & (np.abs(longitude) <= 360))
    if is_lost.any():
        raise ModelError(
            f"x={x[is_lost][0]:g}, y={y[is_lost][0]:g} is nowhere on Earth in {crs}. Check crs=."
        )
    longitude = np.where(longitude > 180, longitude - 360, longitude)
    is_known = np.isfinite(x + y)
    return np.where(is_known, longitude, np.nan), np.where(is_known, latitude, np.nan)


def _from_result(result: xr.Dataset, species: str | None, start: Any) -> tuple[str, pd.DataFrame]:
    names = list(map(str, result.variables))
    tracked = [name.removesuffix(".tracks.id") for name in names if name.endswith(".tracks.id")]
    if not tracked:
        raise ModelError("This result has no tracks. Run with record='SPECIES.tracks'.")
    if species is None and len(tracked) > 1:
        raise ModelError(f"This result has tracks of {tracked}. Choose one with species=.")
    if species is not None and species not in tracked:
        raise ModelError(f"This result has no tracks of {species!r}. {suggest(species, tracked)}")
    species = species or tracked[0]
    prefix = f"{species}.tracks."
    columns = {name.removeprefix(prefix): result[name] for name in names if name.startswith(prefix)}
    if "x" not in columns:
        raise ModelError(f"{species} has no positions, because the model has no grid.")
    # Every world numbers its animals from the start, so the world is part of the name.
    ids = f"{species}-" + pd.Series(columns["id"].values).astype(str)
    for name, column in columns.items():
        if name not in _NOT_OF_WORLDS and len(pd.unique(column.values)) > 1:
            ids += f" {name}=" + pd.Series(column.values).astype(str)
    places = {axis: columns[axis].values for axis in "xy"}
    return species, pd.DataFrame({"id": ids, "time": _dates(columns["time"], start), **places})


def _dates(time: xr.DataArray, start: Any) -> Any:
    if time.dtype.kind in "MO":
        if start is not None:
            raise ModelError("This result has dates of its own. Leave out start=.")
        try:
            is_real = time.dtype.kind == "M"
            return (
                time.values if is_real else np.array([t.isoformat() for t in time.values], "M8[us]")
            )
        except ValueError as error:
            raise ModelError(
                f"Movebank holds only real dates ({error}). Run with the standard calendar."
            ) from None
    try:
        is_plain = isinstance(start, datetime.date | np.datetime64)
        zero = pd.Timestamp(start if is_plain else datetime.datetime.fromisoformat(start))
    except (TypeError, ValueError):
        raise ModelError(
            "Movebank holds dates, and this run has none. Pass the date at which it starts, as in "
            "start='2020-01-01'."
        ) from None
    seconds = time.values * parse_unit(time.attrs["units"]).scale
    return zero.as_unit("us").to_datetime64() + np.round(seconds * 1e3).astype("m8[ms]")

"""Write tracks for Movebank, for a GIS, or for the tools that follow the CF conventions."""

import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim.core import ModelError
from supersim.core.files import FileKind, writing
from supersim.io.results._fixes import chosen_species, fixes_of, in_degrees, real_dates, tracked
from supersim.io.results._geopackage import write_points
from supersim.io.tables._csv import note_written, write_csv, written_as
from supersim.io.tracks._trajectories import is_as_written, write_trajectories

TRACKS = FileKind(
    "just as write_tracks wrote it",
    (".csv", ".gpkg", ".nc"),
    lambda p: is_as_written(p) if p.suffix.lower() == ".nc" else written_as(p) == "tracks",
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
    """Write the tracks from `read_tracks`, or from a run that recorded them. Times are in UTC.

    Args:
        tracks: A table with the columns id, time, x and y, or the result of a run.
        path: A .csv has Movebank's columns, in WGS84. A .gpkg has a layer of points for each
            species, and a .nc has CF trajectories. Those two keep the CRS and all other columns.
        species: Which of a result's tracks to write, if it has several, and the taxon in the file.
        crs: That of x and y, in place of `attrs["crs"]`.
        start: The date at time zero, for a run without dates. In a .gpkg or a .nc it is by default
            1970-01-01.
        overwrite: Whether to replace a file that this function did not write.
    """
    with writing(path, TRACKS, overwrite) as draft:
        ending = Path(path).suffix.lower()
        layers = _layers(tracks, species, start, ending)
        crs = tracks.attrs.get("crs") if crs is None else crs
        title = tracks.attrs.get("title") or "SuperSim"
        for name, pieces in layers.items():
            if ending == ".gpkg":
                write_points(pieces, draft, name or "tracks", crs)
            elif ending == ".nc":
                write_trajectories(pd.concat(pieces, ignore_index=True), draft, crs, title, name)
            else:
                write_csv([_for_movebank(pd.concat(pieces), crs, title, name)], draft)
    if ending != ".nc":
        note_written(path, "tracks")


def _layers(tracks: Any, species: str | None, start: Any, ending: str) -> dict[str, Any]:
    """The pieces of each species' fixes."""
    if isinstance(tracks, xr.Dataset):
        names = tracked(tracks)
        if species or ending != ".gpkg" or not names:
            names = [chosen_species(species, names, "This result")]
        has_dates = start is not None or "units" not in tracks[f"{names[0]}.tracks.time"].attrs
        if ending == ".csv" and not has_dates:
            raise ModelError(
                "Movebank holds dates, and this run has none. Pass the date at which it starts, as "
                "in start='2020-01-01'."
            )
        return {name: fixes_of(tracks, name, start) for name in names}
    if not (isinstance(tracks, pd.DataFrame) and {"id", "time", "x", "y"} <= set(tracks.columns)):
        raise ModelError(
            "Expected a DataFrame with the columns id, time, x and y, or the result of a run with "
            f"record='SPECIES.tracks', but got a {type(tracks).__name__} without them."
        )
    if tracks["time"].dtype.kind != "M":
        raise ModelError("The column 'time' must hold datetimes. Convert it with pd.to_datetime.")
    if tracks[["id", "time"]].isna().any(axis=None):
        raise ModelError("Some fixes have no id or no time. Drop them with .dropna().")
    fixes = pd.DataFrame(tracks).drop(columns="geometry", errors="ignore").reset_index(drop=True)
    fixes["time"] = pd.to_datetime(fixes["time"], utc=True).dt.tz_localize(None)
    return {species or "": [fixes.sort_values(["id", "time"]).rename(columns=str)]}


def _for_movebank(fixes: pd.DataFrame, crs: Any, title: str, species: str) -> pd.DataFrame:
    """The columns that Movebank, move and ctmm read."""
    if crs is None:
        raise ModelError(
            "Movebank holds longitude and latitude, and these tracks have no CRS to convert from. "
            "Pass one, such as crs='EPSG:32633'."
        )
    fixes = fixes.sort_values(["id", "time"], ignore_index=True)
    longitude, latitude = in_degrees(fixes, crs)
    times = real_dates(fixes["time"]).dt.round("ms").to_numpy()
    table = {
        "event-id": np.arange(1, len(fixes) + 1),
        "visible": "true",
        "timestamp": [text.replace("T", " ") for text in np.datetime_as_string(times, "ms")],
        "location-long": longitude,
        "location-lat": latitude,
        "sensor-type": "gps",
        "individual-taxon-canonical-name": species,
        "tag-local-identifier": fixes["id"].to_numpy(),
        "individual-local-identifier": fixes["id"].to_numpy(),
        "study-name": title,
    }
    return pd.DataFrame(table)

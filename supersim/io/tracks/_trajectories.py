"""Fixes as CF trajectories in NetCDF, in and out: CF 1.10, chapter 9 and appendix H.4."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim.core import ModelError, version
from supersim.core.space import MAPPING, axis_attrs, crs_text, grid_mapping, parse_crs
from supersim.io.results._fixes import chosen_species, fixes_of, in_degrees, real_dates, tracked
from supersim.io.results._geopackage import TRACKS_MARK
from supersim.io.results._seal import has_seal
from supersim.io.results._store import open_result, stored_attributes, write_netcdf


def write_trajectories(fixes: pd.DataFrame, path: Path, crs: Any, title: str, species: str) -> None:
    """As a contiguous ragged array. Each animal's fixes must follow one another in time."""
    crs = None if crs is None else crs_text(parse_crs(crs))
    track, ids = pd.factorize(fixes["id"].astype(str))
    counted = {"long_name": "number of fixes in each track", "sample_dimension": "obs"}
    named = {"long_name": "animal", "cf_role": "trajectory_id"}
    coords: dict[str, Any] = {
        "id": ("trajectory", ids.to_numpy(str), named),
        "time": ("obs", fixes["time"].to_numpy(), {"standard_name": "time", "axis": "T"}),
    }
    for axis in fixes.columns.intersection(["x", "y", "z"]):
        coords[axis] = "obs", fixes[axis].to_numpy(float), axis_attrs(axis, crs)
    if crs and parse_crs(crs).is_projected:
        for name, axis, values in zip(("lon", "lat"), "xy", in_degrees(fixes, crs), strict=True):
            about = {k: v for k, v in axis_attrs(axis, "EPSG:4326").items() if k != "axis"}
            coords |= {} if name in fixes else {name: ("obs", values, about)}
    sizes = np.bincount(track).astype("i4")
    variables: dict[str, Any] = {"row_size": ("trajectory", sizes, counted)}
    # Only a variable along the fixes can say what their coordinates and CRS are.
    others = fixes.drop(columns=list(coords), errors="ignore")
    others = others.assign(fix_number=fixes.groupby(track).cumcount().astype("i4") + 1)
    for name, column in others.items():
        about = {"long_name": str(name)} | ({"grid_mapping": MAPPING} if crs else {})
        variables[str(name).replace("/", " per ")] = "obs", _storable(column), about
    if crs:
        variables[MAPPING] = (), np.int32(0), dict(grid_mapping(crs))
    attrs = {"Conventions": "CF-1.10", "featureType": "trajectory", "title": title}
    attrs |= {"history": f"Written by SuperSim {version()}"} | TRACKS_MARK
    attrs |= {"species": species} if species else {}
    write_netcdf(xr.Dataset(variables, coords, attrs), path)


def _storable(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy()
    if column.dtype.kind in "biufm":
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    return column.astype(str).where(column.notna(), "").to_numpy(str)


def is_as_written(path: Path) -> bool:
    return TRACKS_MARK.items() <= stored_attributes(path).items() and has_seal(path)


def read_trajectories(path: Path, species: str | None) -> tuple[pd.DataFrame, str | None]:
    """The id, time, x and y of trajectories in any of CF's layouts, or of a result, and the CRS."""
    with open_result(path) as data:
        if names := tracked(data):
            fixes = pd.concat(fixes_of(data, chosen_species(species, names, path)))
            fixes, crs = fixes[["id", "time", "x", "y"]], data.attrs.get("crs")
        else:
            fixes, crs = _flattened(data, path)
    fixes = fixes.reset_index(drop=True)
    return fixes.assign(time=real_dates(fixes["time"])), crs


def _flattened(data: xr.Dataset, path: Path) -> tuple[pd.DataFrame, str | None]:
    def having(attribute: str, *values: str) -> Any:
        found = (n for n, v in data.variables.items() if attribute in v.attrs)
        return next((n for n in found if not values or data[n].attrs[attribute] in values), None)

    crs, mapping = "EPSG:4326", having("crs_wkt")
    east, north = (having("units", f"degrees_{way}") for way in ("east", "north"))
    if mapping:
        crs = crs_text(parse_crs(data[mapping].attrs["crs_wkt"]))
    if TRACKS_MARK.items() <= data.attrs.items():
        x, y, crs = "x", "y", mapping and crs
    elif east and north:
        x, y, crs = east, north, crs if parse_crs(crs).is_geographic else "EPSG:4326"
    else:  # projected coordinates may be in another unit than that of the CRS
        x = y = ""
    time = having("standard_name", "time") or having("axis", "T") or ("time" in data and "time")
    if not ((animal := having("cf_role", "trajectory_id")) and time and x and y):
        raise ModelError(
            f"{path} holds no tracks. It needs CF trajectories, with cf_role='trajectory_id', "
            "time, longitude and latitude, or the result of a run with record='SPECIES.tracks'."
        )
    ids = data[animal].variable
    if ids.dtype.kind == "S":
        ids = ids.copy(data=np.char.decode(ids.values))
    if count := having("sample_dimension"):
        ids = xr.Variable(data[count].attrs["sample_dimension"], ids.values.repeat(data[count]))
    elif index := having("instance_dimension"):
        ids = ids[data[index].variable]
    parts = ids, *(data[name].variable for name in (time, x, y))
    columns = (column.values.ravel() for column in xr.broadcast(*map(xr.DataArray, parts)))
    return pd.DataFrame(dict(zip(("id", "time", "x", "y"), columns, strict=True))), crs

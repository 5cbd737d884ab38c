"""Find the map in a CF NetCDF file or Zarr store: its variable, axes, CRS and dates."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from supersim.core import ModelError, suggest
from supersim.core.space import parse_crs
from supersim.core.units import data_unit, parse_unit
from supersim.io._guesses import Guesses
from supersim.io.rasters._accumulations import accumulation_of
from supersim.io.rasters._cf_times import as_time_coordinate, decode_times, period_coords

_NAMES = {
    "x": "x lon long longitude rlon easting east xc projection_x_coordinate grid_longitude".split(),
    "y": "y lat latitude rlat northing north yc projection_y_coordinate grid_latitude".split(),
}
_KEPT = ("units", "long_name", "standard_name", "flag_values", "flag_meanings")
_FARTHEST_ORIGIN = 1e8  # metres. A false origin beyond it cannot be in the unit of the axes.
_DEGREES = {"x": re.compile(r"degrees?_?(east|E)$"), "y": re.compile(r"degrees?_?(north|N)$")}


def open_netcdf(
    path: Path, engine: str, variable: Any, stamps: str | None, unit: str | None, guesses: Guesses
) -> tuple[xr.DataArray, str | None]:
    """The lazy map, and its CRS."""
    with warnings.catch_warnings(action="ignore"):  # of several fill values, which are all masked
        file = xr.open_dataset(
            path, engine=engine, cache=False, decode_times=False, decode_timedelta=False
        )
    if "date" in file.indexes and all(re.fullmatch(r"\d{8}", str(d)) for d in file.date.values):
        days = [f"{d[:4]}-{d[4:6]}-{d[6:]}" for d in file.date.values.astype(str)]
        file["date"] = (
            "date",
            np.array(days, "M8[D]").astype(int),
            {"units": "days since 1970-01-01"},
        )
    layer = file[_variable_name(file, path, variable, guesses)]
    axes = _axes(layer)
    crs = _crs(file, layer, axes, path, guesses)
    others = {d: "time" for d in layer.dims if " since " in str(layer[d].attrs.get("units", ""))}
    names = dict([*axes.items(), *list(others.items())[:1]])
    attrs, encoding = layer.attrs, layer.encoding
    layer = layer.reset_coords(drop=True).rename({k: v for k, v in names.items() if k != v})
    if "expver" in layer.dims:
        versions = layer.sortby("expver").transpose(..., "expver").variable
        layer = layer.isel(expver=0, drop=True)
        layer = layer.copy(data=indexing.LazilyIndexedArray(_FirstVersion(versions)))
    layer.attrs = {key: attrs[key] for key in _KEPT if key in attrs}
    layer.encoding = {"valid": _valid_range(layer, attrs, encoding, guesses)}
    places = {a: (a, _positions(layer[a], crs, path), layer[a].attrs) for a in "yx"}
    layer = layer.assign_coords(places)
    if others:
        bounds = file.get(layer.time.attrs.get("bounds", ""))
        history = f"{file.attrs.get('history', '')} {path.name}"
        layer = _with_dates(layer, bounds, attrs, history, stamps, unit, guesses)
    return layer, crs


def _with_dates(
    layer: xr.DataArray,
    bounds: xr.DataArray | None,
    attrs: dict[Any, Any],
    history: str,
    stamps: str | None,
    unit: str | None,
    guesses: Guesses,
) -> xr.DataArray:
    """With dates, and the period of each value: by `stamps`, the bounds, or the product."""
    about, ends = layer.time.attrs, None
    dates = decode_times(layer.time.values, about)
    layer = layer.assign_coords(time=as_time_coordinate(dates))
    found = accumulation_of(layer, attrs | {"time_units": about["units"]}, history)
    if bounds is not None and bounds.shape == (len(dates), 2):
        ends = [decode_times(side, about) for side in np.sort(bounds.values, axis=1).T]
    if stamps not in (None, found.stamps) or (ends and not found.is_running):
        found = replace(found, period=None, days=None)
    elif found.stamps and not stamps:
        reason = (
            "totals run on from 00 UTC" if found.is_running else "that is usual for its product"
        )
        guesses.add("stamps", stamps := found.stamps, reason)
    if found.period is None:
        layer = layer.assign_coords(period_coords(dates, ends, stamps, guesses))
    return found.applied(layer, guesses, unit)


class _FirstVersion(xr.backends.BackendArray):
    """ERA5's final data, with gaps filled from its preliminary data. The last axis is `expver`."""

    def __init__(self, versions: xr.Variable) -> None:
        self.shape, self.dtype, self._versions = versions.shape[:-1], versions.dtype, versions

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        values = self._versions[key].values
        return np.take_along_axis(values, np.isnan(values).argmin(-1)[..., None], -1)[..., 0]


def _variable_name(file: xr.Dataset, path: Path, variable: Any, guesses: Guesses) -> str:
    maps = [str(n) for n, v in file.items() if len(_axes(v)) == 2 and v.dtype.kind in "biuf"]
    if not maps:
        raise ModelError(
            f"{path} holds no map: no variable lies along one-dimensional coordinates such as x "
            "and y, or lon and lat. Open it with xarray, and regrid it first."
        )
    if variable is not None:
        close = [name for name in maps if name.lower() == str(variable).lower()]
        if variable not in maps and len(close) != 1:
            raise ModelError(f"{path} has no map {variable!r}. {suggest(variable, maps)}")
        return variable if variable in maps else close[0]
    likely = [name for name in maps if "units" in file[name].attrs] or maps
    if len(likely) > 1:
        raise ModelError(f"{path} holds several maps. Pass variable= one of: {', '.join(maps)}.")
    if len(maps) > 1:
        guesses.add("variable", likely[0], f"of {', '.join(maps)}, only this has a unit")
    return likely[0]


def _axes(layer: xr.DataArray) -> dict[Any, str]:
    """Which of its dimensions are x and y."""
    found = {}
    for axis, names in _NAMES.items():
        for dim in layer.indexes:
            attrs = layer[dim].attrs
            if (
                str(dim).lower() in names
                or attrs.get("standard_name") in names
                or str(attrs.get("axis", "")).lower() == axis
                or _DEGREES[axis].match(str(attrs.get("units", "")))
            ):
                found[dim] = axis
                break
    return found


def _crs(
    file: xr.Dataset, layer: xr.DataArray, axes: dict[Any, str], path: Path, guesses: Guesses
) -> str | None:
    import pyproj

    named = re.split(r"[:\s]", str(layer.attrs.get("grid_mapping", "")))[0]
    x = layer[next(dim for dim, axis in axes.items() if axis == "x")]
    for name in (named, "spatial_ref", "crs"):
        attrs = file[name].attrs if name in file.variables else {}
        try:
            return pyproj.CRS.from_cf(attrs | _false_origin(attrs, x, path)).to_wkt()
        except (pyproj.exceptions.CRSError, KeyError, ValueError):
            if text := attrs.get("proj4") or attrs.get("epsg_code"):
                return parse_crs(text, f"The CRS of {path}").to_wkt()
    says = f"{x.name} {x.attrs.get('standard_name', '')}".lower()
    if "rlon" in says or "grid_longitude" in says:
        raise ModelError(f"{path} is on a rotated pole, but does not say which. Regrid it first.")
    if "lon" in says or str(x.attrs.get("units", "")).startswith("degree"):
        guesses.add("crs", "EPSG:4326", "the axes are longitude and latitude, with no datum")
        return "EPSG:4326"
    return None


def _false_origin(mapping: dict[Any, Any], x: xr.DataArray, path: Path) -> dict[str, float]:
    """The false origin in metres. CF gives it in the unit of the axes, but some files do not."""
    origin = {k: float(mapping[k]) for k in ("false_easting", "false_northing") if k in mapping}
    scale = (_metres(x, path) or 1) if origin else 1
    is_metres = any(abs(value) * scale >= _FARTHEST_ORIGIN for value in origin.values())
    return {} if is_metres else {key: value * scale for key, value in origin.items()}


def _metres(axis: xr.DataArray, path: Path) -> float | None:
    """The metres in one unit of an axis, or None if that is no length."""
    if not (text := str(axis.attrs.get("units", ""))) or text.startswith("degree"):
        return None
    unit = data_unit(text, f"{axis.name} in {path}")
    return unit.scale if unit.fits(parse_unit("m")) else None


def _positions(axis: xr.DataArray, crs: str | None, path: Path) -> np.ndarray:
    """The coordinates of an axis in the unit of the CRS, or in metres if there is none."""
    values = axis.values.astype(str if axis.dtype == "float32" else float).astype(float)
    text, system = str(axis.attrs.get("units", "")), parse_crs(crs) if crs else None
    if text.startswith("degree") and system and not system.is_geographic:
        raise ModelError(f"{path} has {axis.name} in degrees, but a projected CRS. Correct it.")
    if (system and system.is_geographic) or not (scale := _metres(axis, path)):
        return values
    return values * (scale / (system.axis_info[0].unit_conversion_factor if system else 1.0))


def _valid_range(
    layer: xr.DataArray, attrs: dict[Any, Any], encoding: dict[Any, Any], guesses: Guesses
) -> tuple[float, float] | None:
    """CF states the valid range of packed data in packed numbers."""
    limits: Any = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
    found = []
    for limit, side in zip(limits if np.size(limits) == 2 else (None, None), (-1, 1), strict=True):
        kind = np.asarray(limit).dtype.kind
        if kind == "i" and encoding.get("_Unsigned") == "true":
            limit = int(np.asarray(limit)) % 256 ** np.dtype(encoding["dtype"]).itemsize
        value = float(np.asarray(limit)) if kind in "iuf" else side * np.inf
        found.append((value + side / 2) * scale + offset if kind in "iu" else value)
    low, high = sorted(found)
    if not np.isfinite(found).any():
        return None
    every_few = {d: slice(None, None, max(1, layer.sizes[d] // 30)) for d in "yx"}
    sample = layer.isel(dict.fromkeys(layer.dims, 0) | every_few).values
    if np.isfinite(sample).any() and not ((sample >= low) & (sample <= high)).any():
        guesses.add("nodata", None, "the file's valid range is ignored, since it fits no value")
        return None
    return low, high

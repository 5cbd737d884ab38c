"""`read_raster`: one form for maps from GeoTIFF, ESRI ASCII and CF NetCDF."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from supersim.core import ModelError
from supersim.core.space import LOCAL, MAPPING, axis_attrs, crs_text, grid_mapping, parse_crs
from supersim.io._damaged import reading
from supersim.io._guesses import Guesses
from supersim.io.rasters._axes import could_be_degrees
from supersim.io.rasters._esri import KEYS, open_esri
from supersim.io.rasters._geotiff import open_geotiff
from supersim.io.rasters._netcdf import open_netcdf

_MOST_LOADED = 20_000_000
_FILLS = (-9999.0, -32768.0, -99999.0)
_HUGE = 9e19  # CMIP fills with 1e20, netCDF with 9.97e36, and a GIS with -3.4e38
_SIGNATURES = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "geotiff",
    (b"\x89HDF",): "h5netcdf",
    (b"CDF",): "scipy",
}


def read_raster(
    path: str | Path,
    variable: str | int | None = None,
    *,
    crs: str | None = None,
    nodata: float | Sequence[float] | None = None,
    unit: str | None = None,
    stamps: str | None = None,
    decimal: str | None = None,
) -> xr.DataArray:
    """Read a map, or a series of maps, from GeoTIFF, ESRI ASCII, or CF NetCDF or Zarr.

    The last dimensions are `y` and `x`, at the cells' centres, both ascending as in a `Grid`.
    No-data is NaN. A series, or a map of over 20 million cells, is read only as it is used.
    `attrs["guesses"]` lists what the file left open.

    Args:
        variable: A NetCDF variable, or a band's name or number, from 1.
        crs: In place of the file's own, such as "EPSG:32611", or "local" for plain metres.
        nodata: Values that mean no-data, besides those that the file declares. By default, -9999,
            -32768, -99999, and any of 1e20 or more in size.
        unit: In place of the file's own, such as "degC", "0.1 mm" or "m/hour".
        stamps: Whether each time is the "start", "middle" or "end" of its period.
        decimal: In an ASCII grid, "," or ".". The other then marks thousands.
    """
    given = {
        name: value for name, value in locals().items() if name != "path" and value is not None
    }
    path, guesses = Path(path).expanduser(), Guesses()
    if stamps not in (None, "start", "middle", "end"):
        raise ModelError(f"stamps is 'start', 'middle' or 'end', but got {stamps!r}.")
    if decimal not in (None, ",", "."):
        raise ModelError(f"decimal is ',' or '.', but got {decimal!r}.")
    if nodata is not None and np.asarray(nodata).dtype.kind not in "iuf":
        raise ModelError(f"nodata is a number, or a list of numbers, but got {nodata!r}.")
    if (kind := raster_kind(path)) is None:
        raise ModelError(
            f"{path} is not a GeoTIFF, an ESRI ASCII grid, NetCDF or Zarr. For a vector map, see "
            "ss.io.read_vector and ss.io.rasterize."
        )
    with reading(path):
        if kind == "geotiff":
            source, own = open_geotiff(path, variable)
        elif kind == "esri":
            source, own = open_esri(path, decimal, guesses)
        else:
            source, own = open_netcdf(path, kind, variable, stamps, unit, guesses)
    system = own if crs is None else crs
    if system not in (None, LOCAL):
        system = crs_text(parse_crs(system, "crs" if crs else f"The CRS of {path}, unless crs="))
    layer = _with_axes(source, system, path)
    if system is None and not could_be_degrees(layer):
        guesses.add("crs", LOCAL, "the file names none, and its coordinates cannot be degrees")

    values = _Cleaned(layer.variable, source.encoding, nodata, path)
    lazy: Any = indexing.LazilyIndexedArray(values)
    lazy = indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))
    name = source.name or path.name.partition(".")[0]
    layer = xr.DataArray(xr.Variable(layer.dims, lazy, layer.attrs), layer.coords, name=name)
    if "time" not in layer.dims and layer.size <= _MOST_LOADED:
        layer.load()
        if values.fills and nodata is None:
            guesses.add("nodata", sorted(values.fills), "usual fill values, though not declared")
    elif nodata is None:
        guesses.add("nodata", list(_FILLS), "usual fill values, should any turn up undeclared")
    layer.attrs |= {"guesses": str(guesses)} | ({"units": unit} if unit else {})
    if nodata is not None:
        given["nodata"] = np.asarray(nodata).tolist()
    layer.encoding["read_as"] = {"file": str(path.resolve())} | given
    return layer


def raster_kind(path: Path) -> str | None:
    """The format of a map, or xarray's engine for it, from its contents. None if it is no map."""
    if path.is_dir():
        return "zarr" if (path / ".zgroup").exists() or (path / "zarr.json").exists() else None
    if not path.is_file():
        raise ModelError(f"There is no file {path}.")
    with reading(path), (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        head = file.read(100)
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(tuple(k.encode() for k in KEYS[:7])):
        return "esri"
    return next((kind for starts, kind in _SIGNATURES.items() if head.startswith(starts)), None)


def _with_axes(layer: xr.DataArray, crs: str | None, path: Path) -> xr.DataArray:
    """With ascending axes, longitudes from -180, and CF's description of where it lies."""
    if not layer.size or not all(np.isfinite(layer[axis]).all() for axis in "yx"):
        raise ModelError(f"{path} has no cells, or gaps in its coordinates.")
    sides, real = layer.encoding.get("cell"), None if crs == LOCAL else crs
    if real and parse_crs(real).is_geographic:
        if abs(layer.y).max() > 91 or abs(layer.x).max() > 361:
            raise ModelError(f"The coordinates of {path} cannot be degrees. Pass the right crs=.")
        layer = _wrap_longitudes(layer)
    for axis in "yx":
        order = np.argsort(layer[axis].values)
        if (steps := set(np.diff(order))) - {1}:
            layer = layer.isel({axis: slice(None, None, -1) if steps == {-1} else order})
    coords: dict[str, Any] = {}
    for k, axis in enumerate("yx"):
        about: dict[str, Any] = axis_attrs(axis, real) if crs else {"axis": axis.upper()}
        side = sides[k] if sides else layer[axis].attrs.get("cell_size")
        coords[axis] = axis, layer[axis].values, about | ({"cell_size": side} if side else {})
    if real:
        coords[MAPPING] = (), 0, grid_mapping(real)
        layer = layer.assign_attrs(grid_mapping=MAPPING)
    return layer.assign_coords(coords).transpose(..., "y", "x")


def _wrap_longitudes(layer: xr.DataArray) -> xr.DataArray:
    """A region that spans the 180th meridian keeps its longitudes, so as to stay in one piece."""
    x = layer.x.values
    turned = np.where(x >= 180, x - 360, x), np.where(x < 0, x + 360, x), x
    forms = [np.unique(one, return_index=True) for one in turned]
    steps = [np.diff(values) if len(values) > 1 else np.ones(1) for values, _ in forms]
    spreads = np.array([step.max() / step.min() for step in steps])
    values, first = forms[np.argmax(spreads < 1.1 * spreads.min())]
    return layer if np.array_equal(values, x) else layer.isel(x=first).assign_coords(x=values)


class _Cleaned(xr.backends.BackendArray):
    """Reads a piece as float64, with no-data as NaN."""

    def __init__(self, source: xr.Variable, about: dict[Any, Any], nodata: Any, path: Path) -> None:
        self.shape, self.dtype = source.shape, np.dtype(float)
        self._source, self._nodata, self._path = source, nodata, path
        self._scaled, self._valid = about.get("scaled"), about.get("valid")
        #: The undeclared fill values that have been read so far.
        self.fills: set[float] = set()

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        with reading(self._path):
            raw = self._source[key].values
        fills = np.asarray(_FILLS if self._nodata is None else self._nodata)
        gaps = np.isin(raw, fills.astype(raw.dtype) if raw.dtype.kind == "f" else fills)
        values = raw.astype(float)
        if self._nodata is None:
            gaps |= abs(values) >= _HUGE
            self.fills.update(np.unique(values[gaps])[:5].tolist())
        if self._valid:
            gaps |= (values < self._valid[0]) | (values > self._valid[1])
        if self._scaled:
            values = values * self._scaled[0] + self._scaled[1]
        return np.where(gaps, np.nan, values)

"""GeoTIFF, in and out."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError, suggest
from supersim.core.files import FileKind, writing
from supersim.core.space import crs_of
from supersim.core.units import label_for_file
from supersim.io.rasters._axes import CLASSES, cell_sides, north_up


def open_geotiff(path: Path, variable: Any) -> tuple[xr.DataArray, str | None]:
    """The lazy map, and its CRS. `variable` is a band's number, from 1, or its name."""
    import rasterio
    import rioxarray

    with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as file:
        affine, names, units = file.transform, list(file.descriptions), file.units
        if affine.is_identity:
            raise ModelError(
                f"{path} is a picture with no place on a map. Georeference it in a GIS."
            )
        if affine.b or affine.d:
            raise ModelError(f"{path} is rotated. Turn it north up first, as gdalwarp does.")
        scaled = np.array([file.scales, file.offsets])
        crs = file.crs.to_wkt() if file.crs else None
        has_palette = rasterio.enums.ColorInterp.palette in file.colorinterp
        layer: Any = rioxarray.open_rasterio(path, driver="GTiff", masked=True, cache=False)
    bands = list(range(len(names)))
    if variable is not None:
        known = [str(k + 1) for k in bands] + [name for name in names if name]
        if str(variable) not in known:
            raise ModelError(f"{path} has no band {variable!r}. {suggest(variable, known)}")
        bands = [names.index(variable) if variable in names else int(variable) - 1]
    if len({(*scaled[:, k], units[k]) for k in bands}) > 1:
        raise ModelError(f"The bands of {path} differ in unit or scale. Choose one with variable=.")
    layer = layer.drop_vars(set(layer.coords) - set(layer.dims))
    layer.attrs = {"units": unit} if (unit := units[bands[0]] or layer.attrs.get("units")) else {}
    layer.attrs |= CLASSES if has_palette else {}
    if len(bands) == 1:
        layer = layer.isel(band=bands[0], drop=True).rename(names[bands[0]])
    elif all(names) and len(set(names)) == len(names):
        layer = layer.assign_coords(band=names)
    layer.encoding = {"cell": (abs(affine.e), abs(affine.a)), "scaled": tuple(scaled[:, bands[0]])}
    return layer, crs


def _is_written_before(path: Path) -> bool:
    import rasterio

    with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as file:
        return file.tags().get("TIFFTAG_SOFTWARE") == "SuperSim"


_MAP = FileKind("from an earlier write_raster", (".tif", ".tiff"), _is_written_before)


def write_raster(layer: xr.DataArray, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a map as a GeoTIFF for a GIS: north up, with its CRS and unit, and NaN as no-data.

    Args:
        layer: A map. One dimension besides `y` and `x`, such as `time`, becomes the bands.
        path: A name that ends in .tif.
        overwrite: Whether to replace a file that this function did not write.
    """
    import rasterio

    path = Path(path).expanduser()
    if not (isinstance(layer, xr.DataArray) and {"y", "x"} <= layer.indexes.keys()):
        raise ModelError(
            "write_raster takes one map with the coordinates y and x, such as "
            "result['hare.density'].mean('replicate')."
        )
    layer = layer.squeeze([d for d, n in layer.sizes.items() if n == 1 and d not in ("y", "x")])
    if len(others := [dim for dim in layer.dims if dim not in ("y", "x")]) > 1:
        raise ModelError(
            f"A GeoTIFF has room for one dimension besides y and x, but the map has {others}. "
            "Select or average over the rest."
        )
    layer = layer.transpose(..., "y", "x").sortby("x").sortby("y", ascending=False)
    bands = {str(band[others[0]].values): band for band in layer} if others else {layer.name: layer}
    label_for_file(about := dict(layer.attrs))
    profile = {
        "driver": "GTiff",
        "height": layer.sizes["y"],
        "width": layer.sizes["x"],
        "count": len(bands),
        "dtype": "float32" if layer.dtype in ("float32", bool) else "float64",
        "crs": crs_of(layer),
        "transform": north_up(layer.y.values, layer.x.values, cell_sides(layer, "The map")),
        "nodata": np.nan,
        "compress": "deflate",
        "interleave": "band",
        "bigtiff": "if_safer",
    }
    # Through memory, because GDAL does not report every write that fails.
    with rasterio.MemoryFile() as memory, writing(path, _MAP, overwrite) as draft:
        with memory.open(**profile) as file:
            file.update_tags(TIFFTAG_SOFTWARE="SuperSim")
            for number, (name, band) in enumerate(bands.items(), 1):
                file.write(band.values.astype(profile["dtype"]), number)
                file.set_band_description(number, str(name or ""))
                file.set_band_unit(number, about.get("units", ""))
        draft.write_bytes(memory.getbuffer())
    # A GIS keeps statistics and georeferencing there, and would lay them over the new map.
    path.with_name(f"{path.name}.aux.xml").unlink(missing_ok=True)

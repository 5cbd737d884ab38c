"""The Grid that covers a map or an outline."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError
from supersim.core.space import (
    POLYGON,
    Grid,
    Shapes,
    as_shapes,
    crs_of,
    crs_text,
    is_in_metres,
    is_same_crs,
    parse_crs,
    transformer,
)
from supersim.core.units import convert, parse_unit
from supersim.io.rasters._axes import MOST_CELLS, cell_sides
from supersim.io.rasters._regrid import MOSTLY, as_map, covered_share, refuse_degrees
from supersim.io.vectors._read import holds_shapes

_MOST_STRETCH = 0.1  # the Albers maps of whole continents stay within it, and Web Mercator does not


def grid_from(
    layer: Any,
    *,
    cell: Any = None,
    crs: str | None = None,
    boundary: str | tuple[str, ...] = "reflecting",
    mask: bool = True,
) -> Grid:
    """The Grid that covers a map, with its no-data masked, or an outline, with all else masked.

    A map in true metres keeps its cells. Any other is projected: to its UTM zone, or if it is over
    six degrees wide, to an equal-area projection about its centre. One that goes round the globe
    is centred on its pole, or if it crosses the equator, put on an equal-area cylinder.

    Args:
        layer: A map or shapes, or the file of either.
        cell: The side of a cell, such as "100 m". By default, that of the map. Shapes need one.
        crs: The projected system of the grid, in place of the choice above.
        boundary: As in `ss.Grid`.
        mask: Whether cells that are mostly no-data become barriers.
    """
    if holds_shapes(layer):
        return _grid_around(as_shapes(layer), cell, crs, boundary, mask)
    layer, what = as_map(layer)
    layer = layer.isel(dict.fromkeys(layer.dims[:-2], 0))
    own, sides = crs_of(layer), cell_sides(layer, what)
    if own is None:
        refuse_degrees(layer, what)
    elif crs is None:
        crs = _true_to_scale(layer, own)
    y, x = layer.y.values, layer.x.values
    box = (x[0] - sides[1] / 2, y[0] - sides[0] / 2, x[-1] + sides[1] / 2, y[-1] + sides[0] / 2)
    if own and not is_same_crs(own, crs):
        Grid((1, 1), crs=crs)  # refuses a CRS that no grid can have
        if parse_crs(own).is_geographic:  # rows may be centred on the poles
            west = x.mean() - min(box[2] - box[0], 360 - 1e-6) / 2
            box = (west, max(box[1], -90), 2 * x.mean() - west, min(box[3], 90))
        lattice = np.meshgrid(np.linspace(*box[::2], 52), np.linspace(*box[1::2], 52))
        places = np.reshape(transformer(own, crs).transform(*lattice), (2, -1))
        if not np.isfinite(places).all():
            raise ModelError(f"{what} is too large for that projection. Crop it, or choose crs=.")
        box = (*places.min(axis=1), *places.max(axis=1))
        side = math.sqrt((box[2] - box[0]) * (box[3] - box[1]) / layer.size)
        sides = (float(f"{side:.2g}"),) * 2
        box = (math.floor(box[0]), math.floor(box[1]), *box[2:])
    if cell is not None:
        sides = (convert(cell, parse_unit("m"), "cell", 100),) * 2
        if sides[0] <= 0:
            raise ModelError(f"cell must be longer than zero, but got {cell!r}.")
    shape = tuple(math.ceil((box[3 - k] - box[1 - k]) / sides[k] - 1e-3) or 1 for k in (0, 1))
    if math.prod(shape) > MOST_CELLS:
        raise ModelError(
            f"The grid would have {math.prod(shape):,} cells, and may have {MOST_CELLS:,}. "
            "Pass a larger cell=, or select a region of the map."
        )
    origin = tuple(round(float(corner), 6) for corner in box[:2])
    grid = Grid(shape, cell=sides, boundary=boundary, origin=origin, crs=crs)
    if not mask:
        return grid
    inside = covered_share(layer, layer.notnull().values, grid) > MOSTLY
    return grid if inside.all() else replace(grid, mask=inside)


def _grid_around(shapes: Shapes, cell: Any, crs: str | None, boundary: Any, mask: bool) -> Grid:
    """Points and open lines outline nothing, so they get the whole box around them."""
    import shapely

    def corners(box: np.ndarray, system: str | None) -> xr.DataArray:
        """A map of two by two cells that fill the box."""
        x, y = (np.linspace(box[k], box[k + 2], 5)[1::2] for k in (0, 1))
        layer = xr.DataArray(np.ones((2, 2)), {"y": y, "x": ("x", x, {"units": "m"})}, ("y", "x"))
        return layer.assign_attrs({"crs": system} if system else {})

    if cell is None:
        raise ModelError(f"{shapes.what} have no cells. Give their size, such as cell='100 m'.")
    shapes, box = shapes.enclosed() or shapes, shapely.total_bounds(shapes.parts)
    if not shapes.crs and (shapes.crs is None or (abs(box) <= (360, 90) * 2).all()) and not crs:
        raise ModelError(
            f"{shapes.what} have no CRS, so their unit is not known. Say which they are in, as "
            "with geopandas.GeoSeries(shapes, crs='EPSG:4326'), or use ss.Grid(mask=shapes)."
        )
    if shapes.crs and crs is None and not parse_crs(shapes.crs).is_engineering:
        if parse_crs(shapes.crs).is_geographic:  # islands on both sides of the 180th meridian
            east = shapely.get_coordinates(shapes.parts)[:, 0] % 360
            if np.ptp(east) < box[2] - box[0] - 1:
                box[::2] = east.min(), east.max()
        crs = _true_to_scale(corners(box, shapes.crs), shapes.crs)
    Grid((1, 1), crs=crs)  # refuses a CRS that no grid can have
    margin = convert(cell, parse_unit("m"), "cell", 100) / 2 * (shapes.kinds != {POLYGON})
    box = shapely.total_bounds(shapes.projected(crs)[0]).round(3) + margin * np.repeat([-1, 1], 2)
    grid = grid_from(corners(box, crs), cell=cell, crs=crs, boundary=boundary, mask=False)
    if not mask or POLYGON not in shapes.kinds or (inside := shapes.cells(grid)).all():
        return grid
    return replace(grid, mask=inside)


def _true_to_scale(layer: xr.DataArray, own: str) -> str:
    import pyproj

    system, x, y = parse_crs(own), layer.x.values, layer.y.values
    if system.is_engineering:
        return own
    to_degrees = transformer(own, "EPSG:4326")
    lon, lat = to_degrees.transform(x.mean(), y.mean())
    if is_in_metres(system):
        factors = pyproj.Proj(system).get_factors(lon, lat)
        scales = factors.tissot_semimajor, factors.tissot_semiminor
        if all(abs(scale - 1) < _MOST_STRETCH for scale in scales):
            return crs_text(system)
    west, south, east, north = to_degrees.transform_bounds(x[0], y[0], x[-1], y[-1])
    width = east - west + 360 * (east < west)
    if width <= 6 and abs(lat) < 80:
        return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) % 360 // 6)}"
    if width > 270 and south * north >= 0:  # round a pole
        lat = math.copysign(90, south + north)
    elif width > 200 and south * north < 0:  # the far side of the globe would be a ring
        return f"+proj=cea +lat_ts=30 +lon_0={lon:.6f} +datum=WGS84 +units=m"
    return f"+proj=laea +lat_0={lat:.2f} +lon_0={lon:.2f} +datum=WGS84 +units=m"

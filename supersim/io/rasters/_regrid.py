"""Bring maps onto a Grid."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError, suggest
from supersim.core.space import (
    Grid,
    cf_coords,
    crs_of,
    is_in_metres,
    is_same_crs,
    parse_crs,
    transformer,
)
from supersim.io.rasters._axes import CLASSES, cell_side, cell_sides, could_be_degrees, north_up
from supersim.io.rasters._read import read_raster
from supersim.io.vectors._read import holds_shapes

#: rasterio's name for each way to resample. A mean is one sum over another, since GDAL's own
#: average takes a turned cell for its bounding box.
METHODS = {"mean": "sum", "sum": "sum", "mode": "mode", "linear": "bilinear"}
_WIDEST_CROPPED = 1e7  # metres. The corners of a wider grid may lie off the globe, or go round it.
MOSTLY = 0.5 - 1e-9
_PLANE = "EPSG:3857"  # stands in for both sides, when neither has a place on the globe


def covered_share(layer: xr.DataArray, present: np.ndarray, grid: Grid) -> np.ndarray:
    """The share of each of the grid's cells in which the map's cells are `present`.

    Beyond its border they are not, so a cell that barely touches the map has little cover.
    """
    shares = layer.copy(data=present.astype(float))
    if not lies_on(layer, grid):
        reach = 1 + math.ceil(math.sqrt(layer.sizes["y"] * layer.sizes["x"] / grid.size))
        for axis, side in zip("yx", cell_sides(layer, "The map"), strict=True):
            first, count, pads = layer[axis].values[0], layer.sizes[axis], np.array([reach] * 2)
            if _is_in_degrees(layer):  # up to the poles, or once round the globe
                room = 90 + np.array([first, side - first - count * side]) - side / 2
                room = room if axis == "y" else np.full(2, 360 - count * side) / 2
                pads = (room / side + 1e-3).clip(0, reach).astype(int)
            centres = first + side * np.arange(-pads[0], count + pads[1])
            shares = shares.pad({axis: tuple(pads)}, constant_values=0)
            shares = shares.assign_coords({axis: (axis, centres, layer[axis].attrs)})
    return np.nan_to_num(resample(shares, grid, "mean").values)


def resample(layer: xr.DataArray | str | Path, grid: Grid, how: str) -> xr.DataArray:
    """A map, or a series of them, reprojected onto a grid. Cells that it does not reach are NaN.

    Args:
        layer: A map, or its file. Only the part that covers the grid is read.
        how: "mode" for classes. "sum" for an amount in each cell, whose total is kept, also at a
            masked shore. "mean" for a density or a level, weighted by area. "linear" for a smooth
            surface on finer cells.
    """
    if how not in METHODS:
        raise ModelError(f"There is no way to resample called {how!r}. {suggest(how, METHODS)}")
    if not isinstance(grid, Grid):
        raise ModelError(f"Expected an ss.Grid, but got {grid!r:.60}. See ss.io.grid_from.")
    layer = window(layer, grid)
    if lies_on(layer, grid):
        values = layer.values.astype(float)
    else:
        maps = layer.values.astype(float).reshape(-1, *layer.shape[-2:])
        if how == "mean":
            present = np.isfinite(maps)
            present = present[:1] if (present == present[0]).all() else present
            stacked = np.concatenate([np.nan_to_num(maps, posinf=0, neginf=0), present])
            sums = _warped(stacked, layer, grid, how)
            weights = sums[len(maps) :]
            values = sums[: len(maps)] / np.where(weights > 0, weights, np.nan)
        elif how == "sum":
            values = _warped(*_within_the_poles(maps, layer), grid, how)
        else:
            values = _warped(maps, layer, grid, how)
        if how == "mode" and (is_seam := _on_the_seam(layer, grid)).any():
            values = np.where(is_seam, _warped(maps, layer, grid, "nearest"), values)
        loaded = layer.copy(data=maps.reshape(layer.shape))
        if how == "sum" and grid.mask is not None:
            _move_off_the_mask(values, loaded, grid)
        elif how in ("mode", "linear") and (grid.mask is not None or _is_wide(layer)):
            _fill_the_edge(values, loaded, grid)
    kept = {name: c for name, c in layer.coords.items() if c.ndim and not {"y", "x"} & set(c.dims)}
    return xr.DataArray(
        values.reshape(layer.shape[:-2] + grid.shape[-2:]),
        kept | {name: coord for name, coord in cf_coords(grid).items() if name != "z"},
        layer.dims,
        layer.name,
        {key: value for key, value in layer.attrs.items() if key in ("units", "long_name")}
        | (CLASSES if how == "mode" else {}),
    )


def _within_the_poles(sums: np.ndarray, layer: xr.DataArray) -> tuple[np.ndarray, xr.DataArray]:
    """GDAL drops a row that is centred on a pole. So rows are halved, and it keeps one half."""
    y = layer.y.values
    if not (_is_in_degrees(layer) and np.isclose(abs(y), 90).any()):
        return sums, layer
    rows = np.repeat(np.arange(len(y)), 2)
    centres = y[rows] + cell_side(layer, "y", "The map") * np.tile([-0.25, 0.25], len(y))
    rows, centres = rows[abs(centres) < 90], centres[abs(centres) < 90]
    halved = layer.isel(y=rows).assign_coords(y=("y", centres, layer.y.attrs))
    return sums[:, rows] / np.bincount(rows)[rows, None], halved


def _is_in_degrees(layer: xr.DataArray) -> bool:
    return bool((own := crs_of(layer)) and parse_crs(own).is_geographic)


def _is_wide(layer: xr.DataArray) -> bool:
    return _is_in_degrees(layer) and bool(np.ptp(layer.x.values) > 180)


def _open_cells(grid: Grid) -> np.ndarray:
    mask = np.ones(grid.shape[-2:], bool) if grid.mask is None else grid.mask
    return mask.reshape(-1, *grid.shape[-2:]).max(axis=0)


def _nearest(cells: np.ndarray, grid: Grid) -> np.ndarray:
    """For each cell, the row and the column of the nearest of these."""
    from scipy import ndimage

    return ndimage.distance_transform_edt(~cells, grid.cell[-2:], False, True)


def _fill_the_edge(values: np.ndarray, layer: xr.DataArray, grid: Grid) -> None:
    """GDAL skips a cell whose centre or corner is off the map, even if most of it is covered."""
    missed = np.isnan(values) & _open_cells(grid)
    if missed.any():
        shares = covered_share(layer, np.isfinite(layer.values), grid)
        missed &= shares.reshape(values.shape) > MOSTLY
    for band in np.flatnonzero(missed.any(axis=(1, 2)) & np.isfinite(values).any(axis=(1, 2))):
        one, cells = values[band], missed[band]
        one[cells] = one[*_nearest(np.isfinite(one), grid)[:, cells]]


def _on_the_seam(layer: xr.DataArray, grid: Grid) -> np.ndarray:
    """The cells that touch both ends of a map of the globe. GDAL takes them for all between."""
    own, x = crs_of(layer), layer.x.values
    if not (grid.crs and _is_wide(layer)):
        return np.zeros(1, bool)
    sides = zip(grid.origin, grid.cell[::-1], grid.shape[:-3:-1], strict=False)
    corners = np.meshgrid(*(start + side * np.arange(n + 1) for start, side, n in sides))
    lon = np.nan_to_num(transformer(grid.crs, own).transform(*corners)[0], posinf=0)
    east = np.lib.stride_tricks.sliding_window_view((lon - x.mean() + 180) % 360, (2, 2))
    return np.ptp(east, axis=(2, 3)) > 180


def _move_off_the_mask(sums: np.ndarray, layer: xr.DataArray, grid: Grid) -> None:
    """Move what a ragged edge left in masked cells to the nearest open ones.

    If a map goes on under the mask, those amounts lie outside the habitat, and stay there.
    """
    from scipy import ndimage

    is_open = _open_cells(grid)
    hidden = (np.nan_to_num(sums) != 0) & ~is_open
    if not hidden.any():
        return
    is_shore, maps = ndimage.binary_dilation(is_open, np.ones((3, 3))), layer.values
    has_data = covered_share(layer, np.isfinite(maps), grid).reshape(sums.shape) > MOSTLY
    is_full = covered_share(layer, np.nan_to_num(maps) != 0, grid).reshape(sums.shape) > 0.999
    # No-data marks the sea if the habitat has data. In a map of scattered nests it does not.
    is_sea = ~has_data & (has_data[:, is_open].mean(axis=1) > MOSTLY)[:, None, None]
    goes_on = (hidden & (is_full | ~(is_shore | is_sea))).any(axis=(1, 2), keepdims=True)
    band, y, x = moved = np.nonzero(hidden & (~goes_on | (is_shore & is_sea)))
    target, amounts = (band, *_nearest(is_open, grid)[:, y, x]), sums[moved]
    sums[moved], sums[target] = 0, np.nan_to_num(sums[target])
    np.add.at(sums, target, amounts)


def _warped(maps: np.ndarray, layer: xr.DataArray, grid: Grid, how: str) -> np.ndarray:
    import rioxarray  # noqa: F401  (adds `.rio`)
    from rasterio.enums import Resampling

    own, centres = crs_of(layer) or grid.crs or _PLANE, grid.coords
    transform = north_up(layer.y.values, layer.x.values, cell_sides(layer, "The map"))
    source = xr.DataArray(maps[:, ::-1], dims=("band", "y", "x"))
    source = source.rio.write_crs(own).rio.write_transform(transform).rio.write_nodata(np.nan)
    return source.rio.reproject(
        grid.crs or own,
        shape=grid.shape[-2:],
        transform=north_up(centres["y"], centres["x"], grid.cell[-2:]),
        resampling=Resampling[METHODS.get(how, how)],
        UNIFIED_SRC_NODATA="NO",
        # In one piece, because GDAL's sums lose a little at the seams.
        SRC_FILL_RATIO_HEURISTICS="NO",
        warp_mem_limit=2**20,
    ).values[:, ::-1]


def window(layer: xr.DataArray | str | Path, grid: Grid) -> xr.DataArray:
    """The part of a map that covers a grid, with a margin. It stays lazy."""
    layer, what = as_map(layer)
    own = crs_of(layer)
    if lies_on(layer, grid):
        return layer
    if own is None:
        refuse_degrees(layer, what)
    elif grid.crs is None and not is_in_metres(parse_crs(own)):
        raise ModelError(
            f"{what} is not in metres, and the grid has no CRS to project it to. Give the grid "
            "crs= and origin=, or make it with ss.io.grid_from."
        )
    box = grid._box
    if own and grid.crs:
        if np.multiply(grid.shape[-2:], grid.cell[-2:]).max() > _WIDEST_CROPPED:
            return layer
        box = transformer(grid.crs, own).transform_bounds(*box, densify_pts=50)
    for axis, low, high in zip("yx", box[1::-1], box[:1:-1], strict=True):
        # Only the part that is used need be even. Some climate models have half cells at the poles.
        centres = layer[axis].values
        side = np.median(np.diff(centres)) if len(centres) > 1 else cell_side(layer, axis, what)
        if axis == "x" and _is_in_degrees(layer):
            high += 360 * (high < low)
            centres = centres - 360 * np.round((centres - (low + high) / 2) / 360)
        if not ((centres > low - side / 2) & (centres < high + side / 2)).any():
            raise ModelError(
                f"{what} does not reach the grid: its {axis} runs from {layer[axis].values[0]:.8g} "
                f"to {layer[axis].values[-1]:.8g}, and the grid's from {low:.8g} to {high:.8g}. "
                "Check the CRS of each."
            )
        near = np.flatnonzero((centres > low - 2.5 * side) & (centres < high + 2.5 * side))
        near = near[np.argsort(centres[near])]  # across the 180th meridian, the two ends are joined
        if np.diff(centres[near]).max(initial=0) > 1.05 * side:  # unless they do not meet
            near, centres = np.arange(near.min(), near.max() + 1), layer[axis].values
        is_one_piece = (np.diff(near) == 1).all()
        layer = layer.isel({axis: slice(near[0], near[-1] + 1) if is_one_piece else near})
        layer = layer.assign_coords({axis: (axis, centres[near], layer[axis].attrs)})
    cell_sides(layer, what)
    return layer


def lies_on(layer: xr.DataArray, grid: Grid) -> bool:
    """Whether its cells are the grid's."""
    own = crs_of(layer)
    if own and not (is_same_crs(own, grid.crs) if grid.crs else is_in_metres(parse_crs(own))):
        return False
    return all(
        layer.sizes[axis] == len(centres := grid.coords[axis])
        and np.allclose(np.sort(layer[axis]), centres, rtol=0, atol=1e-3 * side)
        for axis, side in zip("yx", grid.cell[-2:], strict=True)
    )


def as_map(layer: Any) -> tuple[xr.DataArray, str]:
    if holds_shapes(layer):
        raise ModelError("Vector shapes have no cells to resample. Use ss.io.rasterize.")
    layer = read_raster(layer) if isinstance(layer, str | Path) else layer
    if not (isinstance(layer, xr.DataArray) and {"y", "x"} <= layer.indexes.keys()):
        raise ModelError("Expected a map with the coordinates y and x, as ss.io.read_raster gives.")
    for axis in "yx":
        if not layer.indexes[axis].is_monotonic_increasing:
            layer = layer.sortby(axis)
    return layer.transpose(..., "y", "x"), f"The map {layer.name!r}" if layer.name else "The map"


def refuse_degrees(layer: xr.DataArray, what: str) -> None:
    if layer.x.attrs.get("units") != "m" and could_be_degrees(layer):
        raise ModelError(
            f"{what} has no CRS, and its coordinates could be degrees or metres. Read it with "
            "crs='EPSG:4326' if they are degrees, or crs='local' if they are metres."
        )

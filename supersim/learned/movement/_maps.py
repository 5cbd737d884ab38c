"""Maps of where tracked or simulated animals were, and of where they crossed lines."""

from typing import Any

import numpy as np
import shapely
import xarray as xr

from supersim import Grid, ModelError
from supersim.core.space import as_shapes, cf_coords
from supersim.core.units import DAY
from supersim.learned.movement._fit import checked_fixes
from supersim.learned.training._track_steps import TrackSteps, steps_of


def use_map(tracks: Any, grid: Grid) -> xr.DataArray:
    """The share of all regular steps that end in each cell.

    Args:
        tracks: Real ones, or those of `simulate`.
        grid: Such as `ss.io.grid_from(a_map, cell="200 m")`.
    """
    steps = _steps_on(tracks, grid)
    shares = _counts(steps.places + steps.moves, grid) / len(steps.moves)
    return _as_map(shares, grid, "use", "share of time")


def crossing_map(tracks: Any, lines: Any, grid: Grid) -> xr.DataArray:
    """The crossings of some lines in each cell, for each animal and day that was tracked.

    A step is taken to be straight. Its sum is the rate at which an animal crosses the lines.

    Args:
        lines: Shapes or their file, in any CRS. Polygons stand for their outlines.
        tracks, grid: As in `use_map`.
    """
    steps, parts = _steps_on(tracks, grid), as_shapes(lines).projected(grid.crs)[0]
    parts = np.where(shapely.get_dimensions(parts) == 2, shapely.boundary(parts), parts)
    ends = np.stack([steps.places, steps.places + steps.moves], 1)[steps.moves != 0]
    paths = shapely.linestrings(ends.real, ends.imag)
    pieces = shapely.get_parts(shapely.union_all(parts))  # so that a shared stretch counts once
    path, piece = shapely.STRtree(pieces).query(paths, "intersects")
    points = shapely.get_coordinates(shapely.intersection(paths[path], pieces[piece]))
    days = len(steps.moves) * steps.seconds / DAY
    rates = _counts(points @ [1, 1j], grid) / days
    return _as_map(rates, grid, "crossings", "crossings by one animal").assign_attrs(units="1/day")


def _steps_on(tracks: Any, grid: Grid) -> TrackSteps:
    if not isinstance(grid, Grid) or len(grid.shape) > 2:
        raise ModelError(f"Expected a 2-D ss.Grid, but got {grid!r:.60}. See ss.io.grid_from.")
    steps = steps_of(checked_fixes(tracks), None, grid.crs, fewest=1)
    if not _counts(steps.places, grid).any():
        raise ModelError("No fix lies on the grid. Check the CRS of each.")
    return steps


def _counts(places: np.ndarray, grid: Grid) -> np.ndarray:
    west, south, east, north = grid._box
    return np.histogram2d(places.imag, places.real, grid.shape, [(south, north), (west, east)])[0]


def _as_map(values: np.ndarray, grid: Grid, name: str, meaning: str) -> xr.DataArray:
    return xr.DataArray(values, cf_coords(grid), grid.dims, name, {"long_name": meaning})

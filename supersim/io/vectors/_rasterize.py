"""`rasterize`: points, lines and polygons as a map on a grid."""

from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError, listed, suggest
from supersim.core.space import (
    KINDS,
    LINE,
    POINT,
    POLYGON,
    Grid,
    Shapes,
    as_frame,
    as_shapes,
    cf_coords,
)
from supersim.io.vectors._read import attribute

#: The unit of each way that needs no attribute, and the kinds of shape that it takes.
_MEASURES = {
    "cover": ("1", {POLYGON}),
    "length": ("m", {LINE, POLYGON}),
    "distance": ("m", set(KINDS)),
    "count": ("1", {POINT}),
}
_OF_ATTRIBUTES = ("mean", "sum", "mode")
_AMOUNTS = ("length", "count", "sum")
_ROUNDING = 1e-9  # of a cell
_FARTHEST = 1e6  # m. Chosen: if nothing is nearer to a small grid, a CRS is likely to be wrong.


def rasterize(
    shapes: Any, grid: Grid, how: str, *, column: str | None = None, fill: float = np.nan
) -> xr.DataArray:
    """Points, lines or polygons as a map on a grid, reprojected to it.

    Args:
        shapes: A vector file, a GeoDataFrame or a GeoSeries. Or shapely geometry, which is in the
            grid's coordinates.
        how: One of
            "cover": the share of each cell that lies within any polygon.
            "length": the metres of lines, and of polygons' outlines, in each cell.
            "distance": metres from the cell's centre to the nearest shape, and 0 within a polygon.
            "count": the number of points in each cell.
            "mean": of `column`, weighted by each feature's area or length in the cell.
            "sum": of `column`, with each feature's amount spread evenly over it.
            "mode": the class in `column` that takes most of the cell. Text is numbered from 1 in
                alphabetical order, as `attrs["classes"]` lists it.
        column: The attribute, for the last three.
        fill: The mean or mode of a cell that no shape reaches.
    """
    known = (*_MEASURES, *_OF_ATTRIBUTES)
    if not isinstance(how, str) or how not in known:
        raise ModelError(f"There is no way to rasterize called {how!r}. {suggest(how, known)}")
    if not isinstance(grid, Grid):
        raise ModelError(f"Expected an ss.Grid, but got {grid!r:.60}. See ss.io.grid_from.")
    if (column is None) == (how in _OF_ATTRIBUTES):
        raise ModelError("column= goes with 'mean', 'sum' or 'mode', and each of those needs it.")
    frame = as_frame(shapes)
    shapes = as_shapes(frame)
    attrs: dict[str, Any] = {}
    if column is not None:
        values = _of_attribute(shapes, attribute(frame, column, shapes.what), grid, how, attrs)
        values[np.isnan(values)] = fill
    else:
        attrs["units"], kinds = _MEASURES[how]
        if not shapes.kinds & kinds:
            ways = [repr(way) for way, about in _MEASURES.items() if shapes.kinds & about[1]]
            hint = " To give them a width, use shapes.buffer." if how == "cover" else ""
            problem = f"{shapes.what} are {_kinds_text(shapes)}, which have no {how}."
            raise ModelError(f"{problem} Use {' or '.join(ways)}.{hint}")
        parts = _of_kinds(shapes.placed(grid)[0], kinds)
        if how in ("length", "count"):
            values = _measured(parts, grid, LINE if how == "length" else POINT)
        else:
            values = (_cover if how == "cover" else _distance)(parts, grid)
        far = max(_FARTHEST, 10 * np.ptp(np.reshape(grid._box, (2, 2)), axis=0).max())
        _check_reach(shapes, grid, values.min() < far if how == "distance" else values.any())
    dims = ("y", "x") if how in _AMOUNTS else grid.dims
    coords = {name: c for name, c in cf_coords(grid).items() if name != "z" or name in dims}
    if "z" in dims:
        values = np.tile(values, (grid.shape[0], 1, 1))
    return xr.DataArray(values, coords, dims, column or how, attrs)


def occupied(shapes: Shapes, grid: Grid) -> np.ndarray:
    """See `Shapes.on`."""
    parts, values = shapes.placed(grid)[0], np.zeros(grid.shape[-2:])
    if POLYGON in shapes.kinds:
        values = _cover(_of_kinds(parts, {POLYGON}), grid)
    for kind in shapes.kinds - {POLYGON}:
        values[_measured(_of_kinds(parts, {kind}), grid, kind) > 0] = 1
    _check_reach(shapes, grid, values.any())
    return values


def _kinds_text(shapes: Shapes) -> str:
    return listed(sorted(f"{kind}s" for kind in shapes.kinds))


def _check_reach(shapes: Shapes, grid: Grid, is_reached: Any) -> None:
    import shapely

    if not is_reached:
        spans = "x from {0:.8g} to {2:.8g} and y from {1:.8g} to {3:.8g}"
        raise ModelError(
            f"{shapes.what} do not reach the grid: they have "
            f"{spans.format(*shapely.total_bounds(shapes.placed(grid)[0]))}, and the grid has "
            f"{spans.format(*grid._box)}. Check the CRS of each."
        )


def _of_kinds(parts: np.ndarray, kinds: set[str]) -> np.ndarray:
    import shapely

    return parts[np.isin(shapely.get_dimensions(parts), [KINDS.index(kind) for kind in kinds])]


def _segments(parts: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The segments of the parts, in cells from the grid's corner, and the part that each is of.

    A polygon lies to the left of its segments. A point is a segment of no length.
    """
    import shapely

    found = []
    for dimension in range(3):
        owners = np.flatnonzero(shapely.get_dimensions(parts) == dimension)
        lines = parts[owners]
        if dimension == 2:
            lines, sources = shapely.get_rings(shapely.orient_polygons(lines), return_index=True)
            owners = owners[sources]
        points, index = shapely.get_coordinates(lines, return_index=True)
        first = np.flatnonzero(np.diff(index) == 0) if dimension else np.arange(len(index))
        ends = np.hstack([points[first], points[first + bool(dimension)]])
        found.append((ends, owners[index[first]]))
    ends, owners = (np.concatenate(column) for column in zip(*found, strict=True))
    cells = (ends - grid.origin[:2] * 2) / (grid.cell[:-3:-1] * 2)
    # So that rounding cannot move a line off the edge along which it runs.
    return np.where(abs(cells - cells.round()) < 100 * _ROUNDING, cells.round(), cells), owners


def _sizes(segments: np.ndarray, grid: Grid, kind: str) -> np.ndarray:
    """The weights that make `_summed` give shares of a cell, metres, or numbers of points."""
    if kind == POLYGON:
        return segments[:, 1] - segments[:, 3]
    steps = (segments[:, 2:] - segments[:, :2]) * grid.cell[:-3:-1]
    return np.hypot(*steps.T) if kind == LINE else np.ones(len(steps))


def _summed(
    segments: np.ndarray, weights: np.ndarray, shape: tuple[int, ...], kind: str
) -> np.ndarray:
    from supersim.io.vectors._segments import share_out

    out, edges = np.zeros(shape[-2:]), shape[:-3:-1] * 2
    if kind != POLYGON:  # what lies on the upper or right border belongs to the cells within it
        segments = np.where(segments == edges, np.nextafter(segments, 0), segments)
    share_out(segments, weights, kind == POLYGON, out)
    return out.cumsum(axis=1, out=out) if kind == POLYGON else out


def _measured(parts: np.ndarray, grid: Grid, kind: str) -> np.ndarray:
    segments = _segments(parts, grid)[0]
    values = _summed(segments, _sizes(segments, grid, kind), grid.shape, kind)
    values[values < _ROUNDING] = 0
    return values


def _cover(parts: np.ndarray, grid: Grid) -> np.ndarray:
    """A union is slow, so only polygons that overlap another are joined."""
    import shapely

    parts = parts[shapely.intersects(shapely.box(*grid._box), shapely.envelope(parts))]
    one, other = shapely.STRtree(parts).query(parts)
    one, other, boxes = one[one < other], other[one < other], shapely.bounds(parts)
    may_overlap = ((boxes[one, :2] < boxes[other, 2:]) & (boxes[other, :2] < boxes[one, 2:])).all(1)
    one, other, overlaps = one[may_overlap], other[may_overlap], np.zeros(len(parts), bool)
    for first in range(0, len(one), 1000):
        a, b = one[first : first + 1000], other[first : first + 1000]
        a, b = (side[~(overlaps[a] & overlaps[b])] for side in (a, b))
        is_shared = shapely.relate_pattern(parts[a], parts[b], "T********")
        overlaps[a[is_shared]] = overlaps[b[is_shared]] = True
    joined = shapely.get_parts(shapely.disjoint_subset_union_all(parts[overlaps]))
    values = _measured(np.concatenate([parts[~overlaps], joined]), grid, POLYGON)
    values[values > 1 - _ROUNDING] = 1
    return values


def _distance(parts: np.ndarray, grid: Grid) -> np.ndarray:
    import shapely

    from supersim.io.vectors._segments import nearest, winding_steps

    (segments, owners), (dy, dx) = _segments(parts, grid), grid.cell[-2:]
    values, rings = np.empty(grid.shape[-2:]), np.zeros(grid.shape[-2:], np.int32)
    nearest(segments * (dx, dy, dx, dy), dy, dx, values)
    winding_steps(segments[shapely.get_dimensions(parts)[owners] == 2], rings)
    values[rings.cumsum(axis=1, out=rings) > 0] = 0
    return values


def _of_attribute(
    shapes: Shapes, column: Any, grid: Grid, how: str, attrs: dict[str, Any]
) -> np.ndarray:
    """Features that have no value count as absent."""
    import pandas as pd
    import shapely

    if len(shapes.kinds) > 1:
        raise ModelError(
            f"{shapes.what} mix {_kinds_text(shapes)}, whose values cannot be weighed against "
            "each other. Select one kind by its geom_type."
        )
    if not pd.api.types.is_numeric_dtype(column):
        if how != "mode":
            raise ModelError(
                f"{shapes.what} have text in {column.name!r}, which has no {how}. Use 'mode' for "
                "classes, or map the text to numbers first."
            )
        codes, classes = pd.factorize(column.dropna().astype(str), sort=True)
        attrs["classes"] = classes.tolist()
        numbers = np.full(len(column), np.nan)
        numbers[column.notna().to_numpy()] = codes + 1
    else:
        numbers = column.to_numpy(float, na_value=np.nan)
    if not np.isfinite(numbers[shapes.rows]).any():
        raise ModelError(f"{shapes.what} have no values in {column.name!r}.")
    (kind,) = shapes.kinds
    parts, rows = shapes.projected(grid.crs) if how == "sum" else shapes.placed(grid)
    parts, rows = (a[np.isfinite(numbers[rows])] for a in (parts, rows))
    segments, owners = _segments(parts, grid)
    sizes, values = _sizes(segments, grid, kind), numbers[rows[owners]]
    present = _summed(segments, sizes, grid.shape, kind)
    present[present < _ROUNDING] = np.nan
    _check_reach(shapes, grid, not np.isnan(present).all())
    if how == "mode":
        return _mode(segments, sizes, values, grid, kind)
    if how == "mean":
        means = _summed(segments, sizes * values, grid.shape, kind) / present
        return means.clip(values.min(), values.max())
    whole = shapely.area(parts) / np.prod(grid.cell[-2:]) if kind == POLYGON else None
    whole = np.bincount(rows, np.bincount(owners, sizes) if whole is None else whole)
    shares = np.divide(sizes, whole[rows[owners]], out=np.zeros_like(sizes), where=sizes != 0)
    sums = _summed(segments, shares * values, grid.shape, kind)
    return np.where(np.isnan(present), 0, sums.clip(0 if values.min() >= 0 else -np.inf))


def _mode(
    segments: np.ndarray, sizes: np.ndarray, classes: np.ndarray, grid: Grid, kind: str
) -> np.ndarray:
    """The class that covers most of each cell. In a tie the rarer wins, as a pond in a forest."""
    modes, most = np.full(grid.shape[-2:], np.nan), np.zeros(grid.shape[-2:])
    extents = most.copy()
    order = np.argsort(classes, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        ends = segments[own].reshape(-1, 2)
        west, south = np.clip(ends.min(axis=0) - 1, 0, modes.shape[::-1]).astype(int)
        east, north = np.clip(ends.max(axis=0) + 2, 0, modes.shape[::-1]).astype(int)
        box = np.s_[south:north, west:east]
        if modes[box].size:
            taken = _summed(segments[own] - (west, south) * 2, sizes[own], modes[box].shape, kind)
            lead, extent = taken - most[box], taken.sum()
            wins = (lead > _ROUNDING) | ((lead > -_ROUNDING) & (extent < extents[box]))
            modes[box][wins], most[box][wins] = classes[own[0]], taken[wins]
            extents[box][wins] = extent
    return modes

"""The space that a model lives in."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from supersim.core._errors import ModelError, suggest, whole_number
from supersim.core.space._crs import (
    MAPPING,
    axis_attrs,
    crs_of,
    crs_text,
    grid_mapping,
    is_in_metres,
    is_same_crs,
    parse_crs,
)
from supersim.core.space._shapes import as_shapes, is_shapes
from supersim.core.units._units import convert, parse_unit

BOUNDARIES = ("periodic", "reflecting", "absorbing")
_RESAMPLE = "Bring it onto the grid with ss.io.resample, or `resample` in a scenario file."


@dataclass(frozen=True, init=False, eq=False)
class Grid:
    """Rectangular cells in two or three dimensions. `ss.io.grid_from` makes one from a map.

    Its arguments are also attributes.

    Args:
        shape: Cells along (y, x) or (z, y, x), as for an array. Row 0 is the southernmost.
        cell: The side of a cell, such as "3 km", or one for each axis of `shape`.
        boundary: "periodic", "reflecting" or "absorbing", or one for each axis of `shape`.
        origin: Map coordinates (x, y) or (x, y, z) of the lower-left corner, in metres.
        mask: True for the cells that are part of the world, or the shapes that they lie in. The
            others are barriers.
        crs: The projected reference system of `origin`, such as "EPSG:32611", kept in results.

    Attributes:
        cell: The sides of a cell in metres, one for each axis of `shape`.
        boundary: One for each axis of `shape`.
    """

    shape: tuple[int, ...]
    cell: tuple[float, ...]
    boundary: tuple[str, ...]
    origin: tuple[float, ...]
    mask: np.ndarray | None
    crs: str | None

    def __init__(
        self,
        shape: tuple[int, ...],
        *,
        cell: Any = "1 m",
        boundary: str | tuple[str, ...] = "reflecting",
        origin: tuple[Any, ...] = (0, 0),
        mask: Any = None,
        crs: str | None = None,
    ) -> None:
        if np.ndim(shape) != 1 or len(shape) not in (2, 3):
            raise ModelError(f"A Grid's shape is (ny, nx) or (nz, ny, nx), but got {shape!r}.")
        rank, metre = len(shape), parse_unit("m")
        sides = tuple(convert(s, metre, "Grid cell", 100) for s in _per_axis(cell, rank, "cell"))
        if min(sides) <= 0:
            raise ModelError(f"Grid cell must be longer than zero, but got {cell!r}.")
        edges = _per_axis(boundary, rank, "boundary")
        for edge in edges:
            if edge not in BOUNDARIES:
                raise ModelError(f"Grid has no boundary {edge!r}. {suggest(edge, BOUNDARIES)}")
        if not isinstance(origin, tuple | list) or not 2 <= len(origin) <= rank:
            raise ModelError(f"Grid origin is (x, y), or (x, y, z) in 3-D, but got {origin!r}.")
        corner = [convert(v, metre, "Grid origin") for v in origin] + [0.0] * (rank - len(origin))
        vars(self).update(
            shape=tuple(whole_number(n, "Each size of a Grid", 1) for n in shape),
            cell=sides,
            boundary=edges,
            origin=tuple(corner),
            crs=None if crs is None else _checked_crs(crs),
        )
        vars(self)["mask"] = None
        if mask is not None:
            vars(self)["mask"] = self._checked_mask(mask)

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the axes of `shape`."""
        return ("z", "y", "x")[-len(self.shape) :]

    @property
    def size(self) -> int:
        """The number of cells, masked ones included."""
        return math.prod(self.shape)

    @property
    def _inside(self) -> np.ndarray:
        """True for each cell that is not masked."""
        return np.ones(self.shape, bool) if self.mask is None else self.mask

    @property
    def coords(self) -> dict[str, np.ndarray]:
        """Map coordinates of the cells' centres, in metres."""
        axes = zip(self.dims, self.shape, self.cell, self.origin[::-1], strict=True)
        return {dim: start + (np.arange(n) + 0.5) * side for dim, n, side, start in axes}

    def __repr__(self) -> str:
        sides = " x ".join(
            f"{s:g}" for s in (self.cell if len(set(self.cell)) > 1 else self.cell[:1])
        )
        edges = "/".join(self.boundary if len(set(self.boundary)) > 1 else self.boundary[:1])
        masked = "" if self.mask is None else f", {np.count_nonzero(~self.mask)} masked"
        return f"{' x '.join(map(str, self.shape))} cells of {sides} m, {edges}{masked}"

    @property
    def _box(self) -> tuple[float, float, float, float]:
        """The map coordinates of its west, south, east and north sides."""
        (west, south), (ny, nx), (dy, dx) = self.origin[:2], self.shape[-2:], self.cell[-2:]
        return west, south, west + nx * dx, south + ny * dy

    def _cells_at(self, positions: Any) -> np.ndarray:
        """The numbers of the cells at `positions[axis]`, in metres from the corner."""
        axes = zip(self.dims, self.shape, self.cell, strict=True)
        places = [np.minimum(positions[dim] / side, n - 1).astype(int) for dim, n, side in axes]
        return np.ravel_multi_index(places, self.shape)

    def _checked_mask(self, mask: Any) -> np.ndarray:
        if is_shapes(mask):
            shapes = as_shapes(mask)
            mask = (shapes.enclosed() or shapes).cells(self)
        values = on_grid(mask, self, "Grid mask")
        if not np.isin(values, (0, 1)).all():
            raise ModelError("Grid mask must hold only True and False. Try `mask=values > 0`.")
        if not values.any():
            raise ModelError("Grid mask leaves no cell. True marks the cells that are habitable.")
        inside = values.astype(bool)
        inside.flags.writeable = False
        return inside


def cf_coords(grid: Grid) -> dict[str, Any]:
    """The coordinates of a map on the grid, as xarray takes them and CF describes them."""
    coords: dict[str, Any] = {
        dim: (dim, centres, axis_attrs(dim, None) | {"cell_size": side})
        for (dim, centres), side in zip(grid.coords.items(), grid.cell, strict=True)
    }
    return coords | ({MAPPING: ((), 0, dict(grid_mapping(grid.crs)))} if grid.crs else {})


def on_grid(values: Any, grid: Grid, what: str, trailing: tuple[int, ...] = ()) -> np.ndarray:
    """A copy of a map in the grid's order. An xarray map is placed by its coordinates."""
    if hasattr(values, "dims"):
        if not set(grid.dims) <= set(values.dims):
            raise ModelError(f"{what} has dimensions {values.dims}. Name them {grid.dims}.")
        own = crs_of(values)
        if own and not (is_same_crs(own, grid.crs) if grid.crs else is_in_metres(parse_crs(own))):
            raise ModelError(
                f"{what} is in {parse_crs(own).name}, but the grid is in "
                f"{parse_crs(grid.crs).name if grid.crs else 'metres'}. {_RESAMPLE}"
            )
        others = [dim for dim in values.dims if dim not in grid.dims]
        for dim in sorted(others, key=values.sizes.get)[: max(len(others) - len(trailing), 0)]:
            if values.sizes[dim] > 1:
                raise ModelError(
                    f"{what} has {values.sizes[dim]} values of {dim!r} in each cell. Choose one, "
                    f"as with .isel({dim}=0), or take their mean."
                )
            values = values.squeeze(dim)
        values = values.transpose(*grid.dims, ...)
        for (dim, centres), side in zip(grid.coords.items(), grid.cell, strict=True):
            if dim in values.coords and values.sizes[dim] == len(centres):
                values = values.sortby(dim)
                if not np.allclose(values[dim], centres, rtol=0, atol=0.01 * side):
                    raise ModelError(
                        f"{what} has {dim} from {float(values[dim][0]):.10g}, but the grid's cell "
                        f"centres start at {centres[0]:.10g} m, {side:g} m apart. {_RESAMPLE}"
                    )
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise ModelError(f"{what} must be an array of numbers.") from None
    if array.shape != grid.shape + trailing:
        raise ModelError(
            f"{what} has shape {array.shape}, but needs {grid.shape + trailing}."
            + f" {_RESAMPLE}" * hasattr(values, "dims")
        )
    return array


def _checked_crs(crs: Any) -> str:
    system = parse_crs(crs, "Grid crs")
    if not is_in_metres(system):
        raise ModelError(
            f"A Grid is in metres, but {system.name} is in {system.axis_info[0].unit_name}. Name "
            "a projected system, such as a UTM zone, or let ss.io.grid_from choose one."
        )
    return crs if isinstance(crs, str) else crs_text(system)


def _per_axis(value: Any, rank: int, what: str) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list):
        return (value,) * rank
    if len(value) != rank:
        raise ModelError(f"Grid {what} needs one value, or {rank}, but got {value!r}.")
    return tuple(value)

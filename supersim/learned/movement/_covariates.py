"""The maps that may guide animals, on one grid in metres. Places are complex: x plus i times y."""

from __future__ import annotations

import math
import warnings
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim import Field, Grid, ModelError
from supersim.core import suggest
from supersim.core.model import check_name
from supersim.core.space import as_shapes, cf_coords, is_in_metres, parse_crs
from supersim.core.units import data_unit
from supersim.io import grid_from, rasterize, read_raster, resample
from supersim.io.vectors import holds_shapes
from supersim.learned.training._track_steps import TrackSteps

_MOST_CELLS = 4_000_000  # beyond which a map is cut to the tracks' surroundings
_CELLS_FOR_SHAPES = 1_000_000
_CELLS_IN_A_STEP = 4  # so that a distance changes within the mean step, if there is room for them
#: An unused class counts as within reach if so many turned steps end in it.
_MOST_CLASSES, _FEWEST_REACHES = 30, 3


@dataclass(frozen=True)
class Covariate:
    """One map, without its values."""

    name: str
    unit: str = "1"
    #: Whether it is the distance to some shapes.
    is_distance: bool = False
    #: If it holds classes, the codes of those within reach, with the most used first.
    classes: tuple[float, ...] = ()

    def values_between(self, low: float, high: float) -> np.ndarray:
        """At which to draw a curve."""
        return np.sort(self.classes) if self.classes else np.linspace(low, high, 41)


@dataclass(frozen=True)
class Covariates:
    """`values` has a map of float32 for each of `about`. No-data is NaN."""

    about: tuple[Covariate, ...]
    grid: Grid
    values: np.ndarray

    @classmethod
    def of(
        cls, given: Any, steps: TrackSteps, crs: str | None, classes: Iterable[str] | None = ()
    ) -> Covariates:
        """`crs` is that of the steps. With `classes=None`, a map that may hold some is refused."""
        layers = named(given)
        grid = _common_grid(layers, steps, crs)
        listed = [classes] if isinstance(classes, str) else [*(classes or ())]
        for name in sorted({*listed} - layers.keys()):
            raise ModelError(
                f"classes names {name!r}, which is no covariate. {suggest(name, layers)}"
            )
        maps = [_on_grid(name, layer, grid, name in listed) for name, layer in layers.items()]
        about = tuple(
            Covariate(name, _unit_of(own), not isinstance(layer, xr.DataArray))
            for (name, layer), own in zip(layers.items(), maps, strict=True)
        )
        values = np.array([own.values for own in maps], np.float32).reshape(-1, *grid.shape)
        values[~np.isfinite(values)] = np.nan
        made = cls(about, grid, values)
        pairs = zip(about, made.around(steps), strict=True)
        checked = (_with_classes(*pair, listed, classes is None) for pair in pairs)
        return replace(made, about=tuple(checked))

    @property
    def names(self) -> list[str]:
        return [covariate.name for covariate in self.about]

    def at(self, places: np.ndarray) -> np.ndarray:
        """Their values along a last axis. They are NaN off the map."""
        (ny, nx), (dy, dx), (west, south) = self.grid.shape, self.grid.cell, self.grid.origin[:2]
        i, j = (places.real - west) / dx, (places.imag - south) / dy
        is_on = (i >= 0) & (i < nx) & (j >= 0) & (j < ny)
        cells = np.where(is_on, j, 0).astype(np.int64) * nx + np.where(is_on, i, 0).astype(np.int64)
        found = self.values.reshape(len(self.values), nx * ny)[:, cells]
        return np.moveaxis(np.where(is_on, found, np.nan), 0, -1).astype(float)

    def around(self, steps: TrackSteps) -> np.ndarray:
        """For each, rows for the steps' starts, their ends, and their ends if turned 3 ways."""
        return np.moveaxis(self.at(steps.places + np.c_[[0, 1, 1j, -1, -1j]] * steps.moves), -1, 0)

    def habitable(self) -> Grid:
        """Its grid, with the cells masked in which any has no data."""
        has_data = ~np.isnan(self.values).any(axis=0)
        return self.grid if has_data.all() else replace(self.grid, mask=has_data)

    def fields(
        self, grid: Grid, wanted: Container[str], changed: Any, names: Mapping[str, str] = {}
    ) -> list[Field]:
        """For a model on any grid: those that are wanted, and the maps or shapes in `changed`.

        `names` has the names of their fields, where those differ.
        """
        others = named(changed)
        for name in sorted(others.keys() - {*self.names}):
            raise ModelError(f"The fit has no covariate {name!r}. {suggest(name, self.names)}")
        coords = {name: coord for name, coord in cf_coords(self.grid).items() if name != "z"}
        fields = []
        for about, values in zip(self.about, self.values, strict=True):
            if about.name not in wanted and about.name not in others:
                continue
            own = others.get(about.name, xr.DataArray(values, coords, ("y", "x"), about.name))
            found = _on_grid(about.name, own, grid, bool(about.classes))
            if about.name in others:
                found = _as_fitted(found, about, values, not isinstance(own, xr.DataArray))
            cells = np.broadcast_to(found.values, grid.shape)
            if lacking := int((np.isnan(cells) & grid._inside.reshape(grid.shape)).sum()):
                raise ModelError(
                    f"The covariate {about.name} has no data in {lacking:,} cells of the grid. "
                    "Mask those, or give a map that covers them in covariates=."
                )
            fields.append(
                Field(names.get(about.name, about.name), unit=about.unit, initial=cells, low=None)
            )
        return fields


def named(given: Any) -> dict[str, Any]:
    """By name, each covariate as a map or as shapes."""
    if given is None:
        return {}
    if isinstance(given, xr.Dataset):
        given = {name: own for name, own in given.items() if own.ndim}
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, list | tuple) else [given]
        given = {_name_of(own): own for own in listed}
        if len(given) < len(listed):
            raise ModelError("Two covariates have one name. Give a dict of them by name.")
    for name in given:
        check_name(name, "covariate")
    return {name: _layer(name, own) for name, own in given.items()}


def working_crs(fixes: pd.DataFrame, covariates: Any = None) -> str | None:
    """A system in true metres: that of the finest map if it is one, and else of the fixes."""
    import geopandas

    if (finest := _finest(named(covariates), None)) is not None and finest.crs:
        return finest.crs
    if not (own := fixes.attrs.get("crs")):
        return None
    if finest is not None and not is_in_metres(parse_crs(own)):
        raise ModelError(
            f"The tracks are in {parse_crs(own).name}, but the maps have no CRS. Read those with "
            "ss.io.read_raster(path, crs=...)."
        )
    x, y = (pd.to_numeric(fixes[axis], errors="coerce").median() for axis in "xy")
    if finest is not None or not np.isfinite([x, y]).all():
        return own if finest is not None else None
    middle = geopandas.GeoSeries(geopandas.points_from_xy([x], [y]), crs=own)
    return grid_from(middle, cell="1 m", mask=False).crs


def _name_of(layer: Any) -> str:
    name = Path(layer).stem if isinstance(layer, str | Path) else getattr(layer, "name", None)
    if not isinstance(name, str):
        raise ModelError("Give the covariates as a dict by name, such as {'forest': 'forest.tif'}.")
    return name


def _layer(name: str, given: Any) -> Any:
    if holds_shapes(given) or type(given).__name__ == "Shapes":
        return as_shapes(given)
    layer = read_raster(given) if isinstance(given, str | Path) else given
    if not (isinstance(layer, xr.DataArray) and {"y", "x"} <= layer.indexes.keys()):
        raise ModelError(
            f"The covariate {name} must be a map with the coordinates y and x, shapes, or the "
            f"file of either, but is {given!r:.60}."
        )
    for dim in (dim for dim, size in layer.sizes.items() if dim not in ("y", "x") and size > 1):
        raise ModelError(
            f"The covariate {name} has {layer.sizes[dim]} values of {dim!r} in each cell. Choose "
            f"one, as with .isel({dim}=0), or take their mean."
        )
    return layer.isel({dim: 0 for dim in layer.dims if dim not in ("y", "x")}).rename(name)


def _finest(layers: Mapping[str, Any], crs: str | None) -> Grid | None:
    maps = (own for own in layers.values() if isinstance(own, xr.DataArray))
    grids = (grid_from(own, crs=crs, mask=False) for own in maps)
    return min(grids, key=lambda grid: math.prod(grid.cell), default=None)


def _common_grid(layers: Mapping[str, Any], steps: TrackSteps, crs: str | None) -> Grid:
    places = np.r_[steps.places, steps.places + steps.moves]
    corners = np.array([[f(places.imag), f(places.real)] for f in (np.min, np.max)])
    margin = max(np.ptp(corners, axis=0).max(), 10 * abs(steps.moves).max())
    low, high, stride = corners[0] - margin, corners[1] + margin, abs(steps.moves).mean()
    has_shapes = not all(isinstance(own, xr.DataArray) for own in layers.values())
    wanted = stride / _CELLS_IN_A_STEP if has_shapes and stride else math.inf
    if (grid := _finest(layers, crs)) is None:
        area = np.prod(high - low)
        side = min(math.sqrt(area / (_CELLS_FOR_SHAPES if layers else 10_000)), wanted)
        side = float(f"{max(side, math.sqrt(area / _MOST_CELLS)):.2g}")
        shape, origin = np.ceil((high - low) / side).astype(int), np.floor(low / side) * side
        grid = Grid(tuple(shape.tolist()), cell=side, origin=tuple(origin[::-1]), crs=crs)
    else:
        _check_overlap(grid, places)
        grid = _refined(grid, low, high, math.ceil(max(grid.cell) / wanted))
    if min(grid.cell) > _CELLS_IN_A_STEP * wanted:
        warnings.warn(
            f"The tracks are so far apart that distances to shapes are kept in cells of "
            f"{min(grid.cell):.3g} m, but the mean step is {stride:.3g} m. That hides selection. "
            "Drop any wild fixes, fit each area by itself, or use a longer step=.",
            stacklevel=4,
        )
    return grid


def _check_overlap(grid: Grid, places: np.ndarray) -> None:
    west, south, east, north = grid._box
    is_on = (west <= places.real) & (places.real < east)
    if (is_on & (south <= places.imag) & (places.imag < north)).mean() < 0.5:
        raise ModelError(
            f"Most fixes lie off the maps, which run from ({west:.8g}, {south:.8g}) to "
            f"({east:.8g}, {north:.8g}). The fixes are round ({np.median(places.real):.8g}, "
            f"{np.median(places.imag):.8g}). Check the CRS of each: ss.io.read_tracks and "
            "ss.io.read_raster take crs=."
        )


def _refined(grid: Grid, low: np.ndarray, high: np.ndarray, parts: int) -> Grid:
    """With each side of a cell in up to so many parts. If that is too large, it is cut to a box."""
    origin, cell, shape = np.array(grid.origin[1::-1]), np.array(grid.cell), np.array(grid.shape)
    if grid.size * max(parts, 1) ** 2 > _MOST_CELLS:
        first = np.floor((low - origin) / cell).clip(0).astype(int)
        shape = np.ceil((high - origin) / cell).clip(max=shape).astype(int) - first
        origin = origin + first * cell
    parts = max(min(parts, math.isqrt(_MOST_CELLS // shape.prod())), 1)
    sizes, sides = tuple((parts * shape).tolist()), tuple((cell / parts).tolist())
    return Grid(sizes, cell=sides, origin=tuple(origin[::-1].tolist()), crs=grid.crs)


def _on_grid(name: str, layer: Any, grid: Grid, has_classes: bool) -> xr.DataArray:
    try:
        if isinstance(layer, xr.DataArray):
            return resample(layer, grid, "mode" if has_classes else "mean")
        return rasterize(layer, grid, "distance")
    except ModelError as error:
        raise ModelError(f"The covariate {name}: {error}") from None


def _unit_of(layer: xr.DataArray) -> str:
    try:
        unit = data_unit(layer.attrs.get("units") or "1", "A map")
    except ModelError:
        return "1"
    return unit.text


def _as_fitted(
    layer: xr.DataArray, about: Covariate, fitted: np.ndarray, is_distance: bool
) -> xr.DataArray:
    """A new map for a covariate, in the unit of the fit."""
    if is_distance and about.unit == "1":
        raise ModelError(
            f"{about.name} was fitted as a map, and shapes stand for the distance to them. Make "
            "a map of them with ss.io.rasterize."
        )
    if about.classes and len(new := np.setdiff1d(layer.values[layer.notnull().values], fitted)):
        raise ModelError(
            f"The new map of {about.name} has the class {new[0]:g}, which the fit's map lacks. "
            f"Use the most alike of {sorted(map(int, about.classes))}."
        )
    if "1" in (unit := _unit_of(layer), about.unit):
        return layer
    given, wanted = data_unit(unit, about.name), data_unit(about.unit, about.name)
    if not given.fits(wanted):
        raise ModelError(f"{about.name} was fitted in {about.unit}, but the new map is in {unit}.")
    return layer.copy(data=wanted.from_si(given.to_si(layer.values)))


def _with_classes(about: Covariate, met: np.ndarray, listed: list[str], doubts: bool) -> Covariate:
    """`met` is as `around` gives it. A class that was shunned must not pass for the commonest."""
    if np.isnan(met[:2]).mean() > 0.5:
        raise ModelError(f"{about.name} has no data under most of the fixes. Check its CRS.")
    codes, counts = np.unique(met[~np.isnan(met)], return_counts=True)
    codes = codes[(counts >= _FEWEST_REACHES) | np.isin(codes, met[:2])]
    may_be = len(codes) <= _MOST_CLASSES and not (codes % 1).any()
    if about.name in listed:
        if not may_be:
            raise ModelError(
                f"{about.name} has {len(codes):,} values round the fixes. Classes are whole "
                f"numbers, and at most {_MOST_CLASSES}."
            )
        used = sorted(codes.tolist(), key=lambda code: -(met[:2] == code).sum())
        return replace(about, classes=tuple(used))
    if doubts and may_be and len(codes) > 2 and about.unit == "1":
        raise ModelError(
            f"{about.name} holds only {len(codes)} whole numbers round the fixes. If they stand "
            f"for classes, pass classes=[{about.name!r}]. If they are amounts, pass classes=[]."
        )
    return about

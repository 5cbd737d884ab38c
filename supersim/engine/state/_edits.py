"""Changes made to live worlds from outside. Each is checked whole before anything changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from supersim.core import MemoryLimitError, ModelError, suggest, whole_number
from supersim.core.model import (
    Field,
    Parameter,
    Species,
    checked,
    field_values,
    initial_parameters,
    is_map,
)
from supersim.core.space import Grid
from supersim.core.units import parse_unit
from supersim.engine.state._batch import Batch
from supersim.engine.state._births_and_deaths import apply_births_and_deaths
from supersim.engine.state._initialisation import clear_masked, release
from supersim.io.tables import refuse_mixed


class Patch:
    """Whatever lies within a radius of a point, and always the point's own cell."""

    def __init__(self, grid: Grid | None, near: Any, radius: Any) -> None:
        if grid is None or np.shape(near) != (len(grid.shape),):
            wanted = f"({', '.join(grid.dims[::-1])})" if grid else "for a model with a grid"
            raise ModelError(f"near is {wanted}, but got {near!r}.")
        metres = Parameter("m")
        point = {a: _in_si(metres, a, [v]) for a, v in zip(grid.dims[::-1], near, strict=True)}
        self._grid, self._centre = grid, _placed(grid, point)
        self._radius = _in_si(Parameter("m", low=0), "radius", radius)

    def holds(self, positions: Any) -> np.ndarray:
        """`positions[axis]` are in metres from the grid's corner."""
        grid, squares = self._grid, 0.0
        lengths = np.multiply(grid.shape, grid.cell)
        for axis, length, edge in zip(grid.dims, lengths, grid.boundary, strict=True):
            gap = abs(positions[axis] - self._centre[axis])
            squares = squares + (np.minimum(gap, length - gap) if edge == "periodic" else gap) ** 2
        return np.asarray(squares <= self._radius**2)

    def cells(self) -> np.ndarray:
        grid = self._grid
        lines = zip(grid.dims, np.indices(grid.shape, sparse=True), grid.cell, strict=True)
        inside = self.holds({axis: (index + 0.5) * side for axis, index, side in lines}).ravel()
        inside[grid._cells_at(self._centre)] = True
        return inside


def set_field(batches: Sequence[Batch], field: Field, value: Any, patch: Patch | None) -> None:
    if patch and field.per == "world":
        raise ModelError(f"{field.name} has one value in each world, so it takes no `near`.")
    if is_map(value):
        values = field_values(field, value, batches[0].model.grid, f"The map for {field.name}")
        values = values.reshape(batches[0].fields[field.name].shape[1:])
    else:
        declared = Parameter(field.unit, f"value of {field.name}", low=field.low, high=field.high)
        values = _in_si(declared, field.name, value)
    for batch in batches:
        held = batch.fields[field.name]
        chosen = (batch.failed == 0)[:, None] & (patch.cells() if patch else True)
        np.copyto(held, values, where=chosen[..., None] if field.size else chosen)
        clear_masked(batch, field.name)


def add(
    batches: Sequence[Batch], species: Species, number: Any, occasion: str, given: Mapping[str, Any]
) -> None:
    number = whole_number(number, "The number to release", 0)
    records = -(-number // species.per_record)
    columns = release_columns(species, batches[0].model.grid, records, given)
    try:
        for batch in batches:
            living = int(np.count_nonzero(batch.failed == 0))
            batch.make_room(species.name, batch.tables[species.name].size + records * living)
        for batch in batches:
            release(batch, species.name, np.full(batch.size, float(number)), occasion, columns)
    except MemoryLimitError as error:
        raise MemoryLimitError(
            f"{error}. Release fewer, use more animals per_record, or raise the limit with the "
            "`memory` option."
        ) from None


def release_columns(
    species: Species, grid: Grid | None, records: int, given: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """Traits and map coordinates, checked and in SI, with one row, or one for each record."""
    initial = initial_parameters(species)
    declared = {name: initial[f"{species.name}.{name}.initial"] for name in species.traits}
    declared |= {axis: Parameter("m") for axis in (grid.dims if grid else ())}
    columns = {}
    for name, value in given.items():
        if name not in declared:
            raise ModelError(f"{species.name} has no trait {name!r}. {suggest(name, declared)}")
        refuse_mixed(value)
        size = species.traits[name].size if name in species.traits else None
        try:
            values = _in_si(declared[name], f"{species.name}.{name}", value)
            rows = records if values.ndim > bool(size) and len(values) != 1 else 1
            columns[name] = np.broadcast_to(values, (rows, size) if size else (rows,))
        except ValueError as error:
            if isinstance(error, ModelError):
                raise
            raise ModelError(
                f"{name} needs one value, or one for each of {records} records."
            ) from None
    if grid is not None and columns.keys() & set(grid.dims):
        columns |= _placed(grid, columns)
    return columns


def remove(batches: Sequence[Batch], species: Species, ids: Any, patch: Patch | None) -> None:
    if ids is not None:
        ids = np.ravel(ids)
        if ids.size and ids.dtype.kind not in "iu":
            raise ModelError("ids must be whole numbers, as `individuals(...).id` gives them.")
        present = np.concatenate([batch.tables[species.name]["id"] for batch in batches])
        for missing in np.setdiff1d(ids, present):
            raise ModelError(f"No living {species.name} has the id {missing}.")
    for batch in batches:
        table = batch.tables[species.name]
        chosen = np.ones(table.size, bool) if ids is None else np.isin(table["id"], ids)
        table["count"][chosen & (patch.holds(table) if patch else True)] = 0
        apply_births_and_deaths(batch, species.name)


def _in_si(declared: Parameter, name: str, value: Any) -> np.ndarray:
    declared, unit = replace(declared, name=name), parse_unit(declared.unit)
    if declared.whole and declared.high is None and np.asarray(value).dtype.kind == "i":
        checked(declared, np.min(value), {})
        return np.asarray(value)  # an id would lose digits as a float
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size:
        for item in value.min(), value.max(), value.flat[np.argmax(value != value.round())]:
            checked(declared, float(item), {})
        return unit.to_si(value.astype(float, copy=False))
    items = np.asarray(value, dtype=object)
    numbers = [checked(declared, item, {}).value for item in items.ravel()]
    return unit.to_si(np.reshape(numbers, items.shape))


def _placed(grid: Grid, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Map coordinates as positions from the grid's corner."""
    if not columns.keys() >= set(grid.dims):
        raise ModelError(f"Give all of {', '.join(grid.dims[::-1])}, or none for random places.")
    places, axes = {}, np.broadcast_arrays(*(columns[axis] for axis in grid.dims))
    columns = dict(zip(grid.dims, axes, strict=True))
    lengths = np.multiply(grid.shape, grid.cell)
    for axis, length, start in zip(grid.dims, lengths, grid.origin[::-1], strict=True):
        places[axis] = columns[axis] - start
        for outside in columns[axis][(places[axis] < 0) | (places[axis] >= length)]:
            raise ModelError(
                f"{axis} = {outside:.10g} is off the map, which runs from {start:.10g} up to "
                f"{start + length:.10g} m."
            )
    if grid.mask is not None and not (inside := grid.mask.ravel()[grid._cells_at(places)]).all():
        where = ", ".join(f"{a} = {columns[a][inside.argmin()]:.10g}" for a in grid.dims[::-1])
        raise ModelError(f"{where} lies in a masked cell. Choose a place within the mask.")
    return places

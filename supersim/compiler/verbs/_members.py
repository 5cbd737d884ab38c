"""The computed members and the indexing of `me`, `world.NAME` and vector traits."""

import math
from typing import Any

import numpy as np

from supersim.compiler._lowering import either, jitable
from supersim.compiler._proxy import at, cell_index, unchanging
from supersim.compiler.verbs._random import GOLDEN, mix
from supersim.compiler.verbs._space import cell_at, is_inside

# Individuals.


@jitable
def is_alive(me: Any) -> bool:
    return me._count > 0


@jitable
def cell_under(me: Any) -> int:
    return cell_at(me._grid, me.x, me.y, me._z)


@jitable
def map_x(me: Any) -> float:
    return me._corner.x + me.x


@jitable
def map_y(me: Any) -> float:
    return me._corner.y + me.y


@jitable
def map_z(me: Any) -> float:
    return me._corner.z + me.z


# Cells, whose row counts through the cells of every world.


@jitable
def own_cell(me: Any) -> int:
    return me._row - me._world * me._grid.cells


@jitable
def centre_x(me: Any) -> float:
    return (np.int32(me._i) + 0.5) * me._grid.x.side  # AVX2 converts from int32 only


@jitable
def centre_y(me: Any) -> float:
    return (me._j + 0.5) * me._grid.y.side


@jitable
def centre_z(me: Any) -> float:
    grid = me._grid
    return (me._k + 0.5) * grid.z.side if grid.deep else 0.0


@jitable
def key_of_cell(world_key: Any, cell: Any) -> Any:
    return mix(world_key + np.uint64(cell) * GOLDEN)


@jitable
def is_habitable(me: Any) -> bool:
    return is_inside(me._grid, me._cell)


# Species.


@jitable
def head_rows(species: Any) -> int:
    return species._end - species._first


@jitable
def individual(species: Any, row: int) -> Any:
    if not 0 <= row < head_rows(species):
        raise IndexError("There is no such row of that species. Test `row >= 0` after a search.")
    return at(species._one, species._world, species._first + row)


@jitable
def animals_in_cell(census: Any, where: Any) -> int:
    cell = census._world * census.cells + cell_index(where)
    return int(census.before[census.edges[cell + 1]] - census.before[census.edges[cell]])


# Fields.


@jitable
def value_in_cell(field: Any, where: Any) -> float:
    cell = cell_index(where)
    exists = (cell >= 0) & (cell < field._cells)  # a load behind a branch would not vectorise
    value = unchanging(field._data, field._world * field._cells + either(exists, cell, 0 * cell))
    return either(exists, value, math.nan)


@jitable
def value_in_world(field: Any, where: Any) -> float:
    return unchanging(field._data, field._world)


@jitable
def amount_in_cell(census: Any, where: Any) -> float:
    return float(census.field[where] * census.measure)


@jitable
def vector_in_cell(field: Any, where: Any) -> Any:
    cell = cell_index(where)
    if not 0 <= cell < field._cells:
        raise IndexError("There is no such cell. Test `cell >= 0` before reading a vector field.")
    return at(field._vector, field._world, field._world * field._cells + cell)


@jitable
def vector_in_world(field: Any, where: Any) -> Any:
    return at(field._vector, field._world, field._world)


# Vectors.


@jitable
def _place(vector: Any, k: int) -> int:
    if not 0 <= k < vector._size:
        raise IndexError("A vector's index is out of range.")
    return vector._row * vector._row_stride + k * vector._stride


@jitable
def component(vector: Any, k: int) -> Any:
    return vector._data[_place(vector, k)]


@jitable
def set_component(vector: Any, k: int, value: Any) -> None:
    vector._data[_place(vector, k)] = value


@jitable
def components(vector: Any) -> int:
    return vector._size


# Parameters, as the kernels of built-in processes read them.


@jitable
def value_at(parameter: Any, world: int, cell: int) -> float:
    return parameter.values[world * parameter.per_world + cell * parameter.per_cell]

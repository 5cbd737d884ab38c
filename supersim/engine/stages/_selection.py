"""The rows for which a process's `where=` holds."""

from typing import Any

import numpy as np

from supersim.compiler.verbs import birthday_age
from supersim.core.model import Coupling, Model, Output
from supersim.core.space import Shapes
from supersim.engine.state._batch import Batch
from supersim.engine.state._measure import measure
from supersim.engine.state._subjects import Rows
from supersim.engine.state._table import Table

# Ages are sums of steps, so one that should equal a limit may miss it in the last digits.
_ROUNDING = 1e-9


def chosen(batch: Batch, process: str, subject: str) -> np.ndarray:
    """True or False for each record of a species, or for each of "cells" or "worlds"."""
    return batch.backend.to_numpy(chosen_on_backend(batch, process, subject))


def chosen_on_backend(batch: Batch, process: str, subject: str) -> Any:
    """As `chosen`, as an array of the back end's."""
    words = 4.5 if process in batch.model._conditions else 2.5
    with batch.borrowing(words * Rows(batch, subject).starts[-1], f"The work space of {process}"):
        return _chosen(batch, process, subject)


def age_slack(model: Model, process: str, species: str) -> float:
    """By how much an age may be off as a process acts: a step, unless it has run up to the date."""
    coupling = Coupling.of(model)
    nodes = (coupling.nodes[k] for k in max(coupling.sections, key=len, default=()))
    is_aged = any(node.species == species and node.declared.counts_age for node in nodes)
    return 0.0 if is_aged and model._schedules[process].is_dated else model._dt or 0.0


def _chosen(batch: Batch, process: str, subject: str) -> Any:
    table, model, worlds = batch.tables.get(subject), batch.model, Rows(batch, subject).worlds()
    condition = model._conditions.get(process)
    found = worlds >= 0 if condition is None else worlds < 0
    for clauses in condition.alternatives if condition else ():
        holds = worlds >= 0
        for clause in clauses:
            values, limit = _values(batch, clause.source, subject, worlds), clause.limit
            if clause.source == "age" and table and model._schedules[process].is_pulse:
                slack = age_slack(model, process, subject)
                values = birthday_age(values, slack, model._steps.year_of_age)
            is_true = clause.compare(values, limit)
            if "float" in str(values.dtype):
                is_equal = abs(values - limit) <= _ROUNDING * abs(limit)
                is_true[is_equal] = clause.compare(limit, limit)
            holds &= is_true != clause.is_negated
        found |= holds
    if subject == "cells" and batch.grid.mask is not None:
        found = (found.reshape(batch.size, -1) & batch.inside).reshape(-1)
    return found & (batch.backend.asarray(batch.failed)[worlds] == 0)


def _values(batch: Batch, source: str | Output | Shapes, subject: str, worlds: Any) -> Any:
    table, grid, asarray = batch.tables.get(subject), batch.grid, batch.backend.asarray
    if isinstance(source, Output):
        return asarray(measure(batch, source))[worlds]
    if isinstance(source, Shapes):
        area = batch.bound(source, _map_of, source)
        return area[_cells(batch, table, worlds)] if table else area
    if source == "time":
        return asarray(np.full(batch.size, batch.clock[0]))[worlds]
    if table and source in table.columns:
        return asarray(table[source])
    if source in grid.dims:
        return batch.bound(("map", source), _map_of, source)
    values = asarray(batch.fields[source])
    if values.shape[1] == 1:
        return values[:, 0][worlds]
    return values.reshape(-1)[_cells(batch, table, worlds)] if table else values.reshape(-1)


def _map_of(batch: Batch, source: str | Shapes) -> Any:
    """For the cells of every world: their centres along an axis, or whether shapes cover them."""
    grid, values = batch.grid, batch.scratch(("map", source), batch.size * batch.grid.size)[:-1]
    if isinstance(source, Shapes):
        values.reshape(-1, *grid.shape)[...] = source.cells(grid)
    else:
        along = np.indices(grid.shape, sparse=True)[axis := grid.dims.index(source)]
        values.reshape(-1, *grid.shape)[...] = (along + 0.5) * grid.cell[axis]
    return batch.backend.asarray(values)


def _cells(batch: Batch, table: Table, worlds: Any) -> Any:
    grid, cells, xp = batch.grid, worlds, batch.backend.xp
    for dim, n, side in zip(grid.dims, grid.shape, grid.cell, strict=True):
        along = (batch.backend.asarray(table[dim]) / side).clip(0, n - 1)
        cells = cells * n + xp.asarray(along, dtype=xp.int64)
    return cells

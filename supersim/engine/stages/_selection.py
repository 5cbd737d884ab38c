"""The rows for which a process's `where=` holds."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from supersim.compiler import bind, jitable
from supersim.compiler.verbs import birthday_age, cell_at, rows_of, worlds_of
from supersim.core.model import Comparison, Coupling, Model, Output
from supersim.core.space import Shapes
from supersim.engine.backends._operations import Launch, Operation
from supersim.engine.state._batch import Batch
from supersim.engine.state._measure import statistic
from supersim.engine.state._subjects import Rows
from supersim.engine.state._words import as_numbers

# Ages are sums of steps, so one that should equal a limit may miss it in the last digits.
_ROUNDING = 1e-9
_BY_ROW, _BY_CELL, _BY_WORLD, _FOR_ALL = range(4)
_INSIDE = Comparison("_inside", operator.ne, 0.0, False)
_ALWAYS = Comparison("time", operator.ne, math.inf, False)


def chosen(batch: Batch, process: str, subject: str) -> np.ndarray:
    """True or False for each record of a species, or for each of "cells" or "worlds"."""
    batch.run(_selection, process, subject)
    rows = Rows(batch, subject)
    return batch.scratch("chosen", rows.capacity, np.uint8)[: rows.starts[-1]] != 0


def _selection(batch: Batch, process: str, subject: str) -> Operation:
    into = batch.scratch("chosen", Rows(batch, subject).capacity, np.uint8)
    return selection(batch, process, subject, into)


def age_slack(model: Model, process: str, species: str) -> float:
    """By how much an age may be off as a process acts: a step, unless it has run up to the date."""
    coupling = Coupling.of(model)
    nodes = (coupling.nodes[k] for k in max(coupling.sections, key=len, default=()))
    is_aged = any(node.species == species and node.declared.counts_age for node in nodes)
    return 0.0 if is_aged and model._schedules[process].is_dated else model._dt or 0.0


def selection(batch: Batch, process: str, subject: str, into: np.ndarray) -> Iterator[Operation]:
    """Set a byte for each row, with one pass for each comparison. Stopped worlds have none."""
    model, rows = batch.model, Rows(batch, subject)
    condition, is_masked = model._conditions.get(process), batch.grid.mask is not None
    places = rows.table.members("x", "y", "z") if rows.table else dict.fromkeys("xyz", batch.clock)
    for option, own in enumerate(condition.alternatives if condition else [(_ALWAYS,)]):
        clauses = [*own, *[_INSIDE] * (is_masked and subject == "cells")]
        for number, clause in enumerate(clauses):
            values, by, before = _values(batch, clause.source, rows)
            is_age = clause.source == "age" and rows.table and model._schedules[process].is_pulse
            outcomes = (clause.compare(gap, 0) != clause.is_negated for gap in (-1, 0, 1, math.nan))
            kernel = bind(
                _compare,
                worlds=batch.size,
                starts=rows.starts,
                failed=batch.failed,
                grid=batch.any_grid_view,
                **{axis: places[axis] for axis in "xyz"},
                words=as_numbers(values).view(np.int64),
                is_float=int(values.dtype == float),
                by=by,
                limit=float(clause.limit),
                rounding=_ROUNDING * abs(clause.limit)
                if values.dtype == float and clause is not _ALWAYS
                else 0.0,
                is_age=int(bool(is_age)),
                slack=age_slack(model, process, subject) if is_age else 0.0,
                year=float(model._steps.year_of_age),
                outcomes=sum(holds << place for place, holds in enumerate(outcomes)),
                kept=(option > 0) | (number > 0) << 1,
                is_last=int(number == len(clauses) - 1),
                chosen=into,
            )
            yield [before, Launch(kernel, rows.starts)]


def _values(batch: Batch, source: str | Output | Shapes, rows: Rows) -> tuple[Any, int, Operation]:
    """An array, how a row finds its item, and what brings it up to date."""
    by_cell = _BY_CELL if rows.table else _BY_ROW
    if isinstance(source, Output):
        values, summing = statistic(batch, source)
        return values, _BY_WORLD, summing
    if source == "time":
        return batch.clock, _FOR_ALL, []
    if isinstance(source, str) and rows.table and source in rows.table.columns:
        return rows.table.storage(source), _BY_ROW, []
    if isinstance(source, Shapes) or source in (*batch.grid.dims, _INSIDE.source):
        return batch.bound(("map", source), _map_of, source), by_cell, []
    return batch.fields[source], by_cell if batch.fields[source].shape[1] > 1 else _BY_WORLD, []


def _map_of(batch: Batch, source: str | Shapes) -> np.ndarray:
    """For the cells of every world: their centres along an axis, or whether an area has them."""
    grid, values = batch.grid, batch.scratch(("map", source), batch.size * batch.grid.size)[:-1]
    if isinstance(source, Shapes):
        one = source.cells(grid)
    elif source == _INSIDE.source:
        one = np.asarray(grid.mask)
    else:
        along = np.indices(grid.shape, sparse=True)[axis := grid.dims.index(source)]
        one = (along + 0.5) * grid.cell[axis]
    batch.backend.fill(
        values.reshape(-1, *grid.shape), batch.backend.asarray(np.asarray(one, float))
    )
    return values


def _compare(k: Any, first: int, last: int) -> int:
    """Bit 0 of `chosen` is whether an alternative has held, and bit 1 whether this one may."""
    for w in worlds_of(k, first, last):
        is_live = int(k.failed[w] == 0)
        if k.by == _BY_ROW and not k.is_age:  # a loop of its own, which vectorises
            for row in rows_of(k, w, first, last):
                _choose(k, row, _number(k, row), is_live)
            continue
        for row in rows_of(k, w, first, last):
            item = row if k.by == _BY_ROW else w if k.by == _BY_WORLD else 0
            if k.by == _BY_CELL:
                item = w * k.grid.cells + cell_at(k.grid, k.x[row], k.y[row], k.z[row])
            value = _number(k, item)
            _choose(k, row, birthday_age(value, k.slack, k.year) if k.is_age else value, is_live)
    return 0


@jitable
def _number(k: Any, item: int) -> Any:
    return np.int64(k.words[item]).view(np.float64) if k.is_float else float(k.words[item])


@jitable
def _choose(k: Any, row: int, value: float, is_live: int) -> None:
    gap = value - k.limit
    case = int(gap >= -k.rounding) + int(gap > k.rounding) + 3 * int(gap != gap)
    before = k.chosen[row] & k.kept | 2 & ~k.kept
    holds = k.outcomes >> case & before >> 1 & is_live
    k.chosen[row] = before & 1 | holds << 1 - k.is_last

"""The value of an output in each world of a batch, in its declared unit."""

from __future__ import annotations

import math

import numpy as np

from supersim.core.model._outputs import Output
from supersim.engine.state._batch import Batch
from supersim.engine.state._subjects import Rows
from supersim.engine.state._table import Table
from supersim.engine.state._totals import field_sums


def measure(batch: Batch, output: Output) -> np.ndarray:
    if output.source in batch.fields:
        return _of_field(batch, output)
    table, unit, grid = batch.tables[output.source], output.unit, batch.grid
    if output.statistic == "density":
        animals = np.bincount(cells_under(batch, table), table["count"], batch.size * grid.size)
        density = unit.from_si(animals.reshape(batch.size, -1) / math.prod(grid.cell))
        return density if grid.mask is None else np.where(grid.mask.ravel(), density, np.nan)
    if output.trait is None:
        return table.head_counts(batch.backend)
    totals = table.sums((unit.from_si(table[output.trait]).T * table["count"]).T)
    if output.statistic == "total":
        return totals
    with np.errstate(invalid="ignore"):  # the mean over nobody is NaN
        return (totals.T / table.head_counts()).T


def _of_field(batch: Batch, output: Output) -> np.ndarray:
    values, unit, mask = batch.fields[output.source], output.unit, batch.grid.mask
    inside = mask.ravel() if mask is not None and values.shape[1] == mask.size else None
    if output.statistic == "values":
        values = unit.from_si(values)
        if inside is not None:
            values[:, ~inside] = np.nan
        return values
    cells = values.shape[1] if inside is None else int(inside.sum())
    if output.statistic == "mean":
        return unit.from_si(field_sums(batch, output.source) / cells)
    sums = field_sums(batch, output.source)
    if (output.measure, unit.offset, unit.scale) == (1, 0, 1):
        return sums
    return (sums * output.measure - unit.offset * cells) / unit.scale


def cells_under(batch: Batch, table: Table) -> np.ndarray:
    """For each record, its cell's number among the cells of all the worlds."""
    return table.worlds() * batch.grid.size + batch.grid._cells_at(table)


def at_rows(batch: Batch, values: np.ndarray, subject: str) -> np.ndarray:
    """Values by world or by cell, for each record of a species or each of "cells" or "worlds"."""
    if (table := batch.tables.get(subject)) is not None:
        return values.ravel()[cells_under(batch, table) if values.shape[1] > 1 else table.worlds()]
    return np.broadcast_to(values, (batch.size, Rows(batch, subject).per_world)).ravel()


def note_births(batch: Batch, name: str, is_new: np.ndarray, time: float) -> None:
    """Keep some records' lines of a pedigree until the next record. An unknown parent is 0."""
    table, rows = batch.tables[name], np.flatnonzero(is_new)
    batch.charge(5 * rows.nbytes, f"The pedigree of {name}")
    columns = {
        "world": np.searchsorted(table.starts, rows, "right") - 1,
        "id": table["id"][rows],
        "mother": table["parent"][rows],
        "father": table["father"][rows] if "father" in table.columns else np.zeros_like(rows),
        "time": np.full(len(rows), time),
    }
    batch.births[name].append(columns)

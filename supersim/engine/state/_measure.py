"""The value of an output in each world of a batch, in its declared unit."""

import math
from typing import Any

import numpy as np

from supersim.compiler import jitable
from supersim.core.model import Output
from supersim.engine.state._batch import Batch
from supersim.engine.state._passes import Passes
from supersim.engine.state._subjects import Rows
from supersim.engine.state._table import Table

_BLOCK = 1024
_CHEAP = 8  # cells that are summed in the time that a rule takes over one row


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
    values, unit = batch.fields[output.source], output.unit
    mask = batch.grid.mask if batch.is_masked(values) else None
    if output.statistic == "values":
        values = unit.from_si(values)
        if mask is not None:
            values[:, ~mask.ravel()] = np.nan
        return values
    cells = values.shape[1] if mask is None else int(mask.sum())
    sums = field_sums(batch, output.source)
    if output.statistic == "mean":
        return unit.from_si(sums / cells)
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


def field_sums(batch: Batch, name: str) -> np.ndarray:
    """For each world. They are taken in blocks, so that threads do not change their bits."""
    values = batch.fields[name]
    if values.ndim > 2 or values.shape[1] < _BLOCK:
        return batch.backend.to_numpy(batch.backend.asarray(values).sum(1))
    passes, sums = batch.bound(("sums", name), _bind, name)
    if batch.backend.threads_for(values.size // _CHEAP) > 1:
        blocks = batch.size * -(-values.shape[1] // _BLOCK)
        passes.launch(_add_blocks, blocks, cost=_BLOCK // _CHEAP)
        passes.launch(_add_worlds, batch.size)
    else:
        passes[_add_up](0, batch.size)
    return sums.copy()


def _bind(batch: Batch, name: str) -> tuple[Passes, np.ndarray]:
    values, sums = batch.fields[name], batch.scratch("sums", batch.size)[:-1]
    blocks = -(-values.shape[1] // _BLOCK)
    shape = {"cells": values.shape[1], "blocks": blocks}
    parts = batch.scratch("parts of sums", batch.size * blocks)
    return Passes(batch, "sums", values=values, parts=parts, sums=sums, **shape), sums


def _add_up(k: Any, first: int, last: int) -> int:
    _add_blocks(k, first * k.blocks, last * k.blocks)
    return _add_worlds(k, first, last)


@jitable
def _add_worlds(k: Any, first: int, last: int) -> int:
    for w in range(first, last):
        total = 0.0
        for item in range(w * k.blocks, (w + 1) * k.blocks):
            total += k.parts[item]
        k.sums[w] = total
    return 0


@jitable
def _add_blocks(k: Any, first: int, last: int) -> int:
    values = k.values
    for item in range(first, last):
        w, block = item // k.blocks, item % k.blocks
        begin, n = w * k.cells + block * _BLOCK, min(_BLOCK, k.cells - block * _BLOCK)
        a = b = c = d = e = f = g = h = 0.0  # so that no sum waits for the one before
        for eighth in range(n // 8):
            i = begin + 8 * eighth
            a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
            e, f, g, h = e + values[i + 4], f + values[i + 5], g + values[i + 6], h + values[i + 7]
        for i in range(begin + n // 8 * 8, begin + n):
            a += values[i]
        k.parts[item] = ((a + e) + (c + g)) + ((b + f) + (d + h))
    return 0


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

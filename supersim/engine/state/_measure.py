"""The value of an output in each world of a batch, in its declared unit."""

import math
from typing import Any

import numpy as np

from supersim.compiler import bind, jitable
from supersim.core.model import Output
from supersim.engine.backends._operations import Launch, Operation
from supersim.engine.state._batch import Batch
from supersim.engine.state._passes import Passes
from supersim.engine.state._subjects import Rows
from supersim.engine.state._table import Table
from supersim.engine.state._words import as_numbers

_BLOCK = 1024
_FEW_CELLS = 64  # are simply added in order
_CHEAP = 8  # cells that are summed in the time that a rule takes over one row


def measure(batch: Batch, output: Output) -> np.ndarray:
    grid = batch.grid
    if output.statistic == "values":
        return as_map(batch, output, batch.fields[output.source])
    if output.statistic == "density":
        table = batch.tables[output.source]
        animals = np.bincount(cells_under(batch, table), table["count"], batch.size * grid.size)
        density = output.unit.from_si(animals.reshape(batch.size, -1) / math.prod(grid.cell))
        return density if grid.mask is None else np.where(grid.mask.ravel(), density, np.nan)
    batch.run(_summing, key := _key(output))
    return batch.bound(key, _sums, *key)[0].copy()


def as_map(batch: Batch, output: Output, values: np.ndarray) -> np.ndarray:
    """A field's values, for any number of worlds, in its unit and with NaN in masked cells."""
    values = output.unit.from_si(values)
    if batch.grid.mask is not None and batch.is_masked(values):
        values[:, ~batch.grid.mask.ravel()] = np.nan
    return values


def statistic(batch: Batch, output: Output) -> tuple[np.ndarray, Operation]:
    """A total or a mean: where it will stand for each world, and what puts it there."""
    return batch.bound(key := _key(output), _sums, *key)


def totals_in_si(batch: Batch, name: str, measure: float) -> tuple[np.ndarray, Operation]:
    """As `statistic`, for a rule. The dead may still have their rows."""
    key = name, "count" if name in batch.tables else None, False, measure, 0.0, 1.0, False
    return batch.bound(key, _sums, *key)


def _key(output: Output) -> tuple[Any, ...]:
    is_mean, unit = output.statistic == "mean", output.unit
    measure = 1.0 if is_mean else output.measure
    return output.source, output.trait, is_mean, measure, unit.offset, unit.scale, True


def _summing(batch: Batch, key: tuple[Any, ...]) -> Operation:
    return batch.bound(key, _sums, *key)[1]


def _sums(
    batch: Batch,
    name: str,
    trait: str | None,
    is_mean: bool,
    measure: float,
    offset: float,
    scale: float,
    is_weighed: bool,
) -> tuple[np.ndarray, Operation]:
    """With `is_weighed`, a record counts as many times as it has animals."""
    unit = {"measure": float(measure), "offset": float(offset), "scale": float(scale)}
    if table := batch.tables.get(name):
        is_grouped = table.species.per_record > 1
        values, starts = as_numbers(table.storage(trait or "count")), table.starts
        counts, cells = table.storage("count") if is_grouped and is_weighed and trait else None, 0
        is_ones = not (trait or is_grouped)
    else:
        values, counts, is_ones = batch.fields[name], None, False
        starts, mask = np.arange(batch.size + 1) * values.shape[1], batch.grid.mask
        cells = int(mask.sum()) if mask is not None and batch.is_masked(values) else values.shape[1]
        values = values.reshape(-1, *values.shape[2:])
    found = batch.zeros((batch.size, *values.shape[1:]))
    shared = unit | {"is_mean": int(is_mean), "found": found, "n": cells}
    if not table and values.ndim == 1 and (size := starts.item(1)) > _FEW_CELLS:
        blocks = -(-size // _BLOCK)
        parts = batch.scratch("parts of sums", batch.size * blocks)
        passes = Passes(
            batch, "sums", values=values, parts=parts, cells=size, blocks=blocks, **shared
        )

        def in_passes() -> None:
            passes.launch(_add_blocks, batch.size * blocks, cost=_BLOCK // _CHEAP)
            passes.launch(_add_worlds, batch.size)

        return found, passes.fused(_add_up, batch.size, in_passes, cost=size // _CHEAP)
    kernel = bind(
        _add_rows,
        starts=starts,
        words=values.view(np.int64),
        is_float=int(values.dtype == float),
        is_ones=int(is_ones),
        is_count=int(table is not None and trait in (None, "count") and counts is None),
        row_stride=values.strides[0] // 8,
        stride=values.strides[-1] // 8,
        components=found[0].size,
        has_counts=int(counts is not None),
        counts=starts if counts is None else counts,
        **shared,
    )
    return found, Launch(kernel, batch.size, cost=0)


def cells_under(batch: Batch, table: Table) -> np.ndarray:
    """For each record, its cell's number among the cells of all the worlds."""
    return table.worlds() * batch.grid.size + batch.grid._cells_at(table)


def at_rows(batch: Batch, values: np.ndarray, subject: str) -> np.ndarray:
    """Values by world or by cell, for each record of a species or each of "cells" or "worlds"."""
    if (table := batch.tables.get(subject)) is not None:
        return values.ravel()[cells_under(batch, table) if values.shape[1] > 1 else table.worlds()]
    return np.broadcast_to(values, (batch.size, Rows(batch, subject).per_world)).ravel()


@jitable
def _in_unit(k: Any, total: float, n: float) -> float:
    """Of the sum of n values in SI. The mean of none is NaN."""
    if k.is_mean:
        return (total / n - k.offset) / k.scale
    return (total * k.measure - k.offset * n) / k.scale


def _add_rows(k: Any, first: int, last: int) -> int:
    """Over worlds."""
    for w in range(first, last):
        begin, end = k.starts[w], k.starts[w + 1]
        for part in range(k.components):
            total, n = k.is_ones * float(end - begin), 0 if k.has_counts else k.n or end - begin
            if k.is_count and not k.is_ones:  # whole numbers add up in vectors
                total = float(_whole_sum(k.words, begin, end))
            for row in range(begin, begin if k.is_count else end):
                word = k.words[row * k.row_stride + part * k.stride]
                value = np.int64(word).view(np.float64) if k.is_float else float(word)
                if k.has_counts:
                    value, n = value * k.counts[row], n + k.counts[row]
                total += value
            k.found[w * k.components + part] = _in_unit(k, total, n * 1.0)
    return 0


@jitable
def _whole_sum(words: Any, begin: int, end: int) -> int:
    total = 0
    for row in range(begin, end):
        total += words[row]
    return total


def _add_up(k: Any, first: int, last: int) -> int:
    """Over worlds. Cells are added in blocks, so that threads do not change the bits."""
    _add_blocks(k, first * k.blocks, last * k.blocks)
    return _add_worlds(k, first, last)


@jitable
def _add_worlds(k: Any, first: int, last: int) -> int:
    for w in range(first, last):
        total = 0.0
        for item in range(w * k.blocks, (w + 1) * k.blocks):
            total += k.parts[item]
        k.found[w] = _in_unit(k, total, k.n * 1.0)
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

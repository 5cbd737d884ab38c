"""How worlds begin, and how individuals are added from outside."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from supersim.compiler import bind
from supersim.compiler.verbs import GOLDEN, fraction, mix, name_key, new_id
from supersim.core.model import IS_NEW
from supersim.engine.backends._operations import Launch, Operation
from supersim.engine.state._batch import Batch
from supersim.engine.state._memory import blocks
from supersim.engine.state._table import Table


def initialise(batch: Batch) -> None:
    """Give fields their initial values, and place the first individuals at random."""
    for name, values in batch.fields.items():
        if name in batch.model._maps:
            values[...] = batch.model._maps[name].reshape(values.shape[1:])
        else:
            values.T[...] = batch.values[f"{name}.initial"]
        clear_masked(batch, name)
    for name in batch.tables:
        release(batch, name, batch.values[f"{name}.initial"], "founders", {})


def clearing_masked(batch: Batch, name: str) -> Operation:
    if not batch.is_masked(values := batch.fields[name]):
        return []
    assert batch.grid.mask is not None
    outside = np.flatnonzero(~batch.grid.mask.ravel().repeat(values[0, :1].size))
    sizes = {"n": len(outside), "per_world": values[0].size}
    kernel = bind(_clear, values=values, outside=outside, **sizes)
    return Launch(kernel, batch.size * len(outside), cost=0)


def clear_masked(batch: Batch, name: str) -> None:
    if batch.is_masked(batch.fields[name]):
        batch.run(clearing_masked, name)


def _clear(k: Any, first: int, last: int) -> int:
    for w in range(first // max(k.n, 1), (last + k.n - 1) // max(k.n, 1)):
        for i in range(max(first - w * k.n, 0), min(last - w * k.n, k.n)):
            k.values[w * k.per_world + k.outside[i]] = 0.0
    return 0


def release(
    batch: Batch,
    name: str,
    numbers: np.ndarray,
    occasion: str,
    given: Mapping[str, Any],
    places: np.ndarray | None = None,
) -> None:
    """Add `numbers[w]` animals to each world w, at random places unless `given` has x and y.

    The n-th record's id and place depend on the world, the species, the occasion and n alone.
    Each array in `given` has one row for all, or one for each record of a world.
    `places`, of shape (worlds, cells), is True for the cells that random places may lie in.
    """
    table = batch.tables[name]
    wanted = np.ceil(numbers / table.species.per_record) * (batch.failed == 0)
    batch.make_room(name, table.size + wanted.sum())
    records = wanted.astype(np.int64)
    if not records.any():
        return
    stated = given.keys() & table.species.traits if IS_NEW in table.columns else set()
    kept: dict[str, list[np.ndarray]] = {key: [] for key in ("id", *stated) if stated}

    def pieces() -> Iterator[Mapping[str, np.ndarray]]:
        for nth, columns in _new_records(batch, name, numbers, records, occasion, places):
            columns |= {key: value[nth % len(value)] for key, value in given.items()}
            for key, parts in kept.items():
                parts.append(columns[key])
            yield columns

    words = 2 * records.sum() * sum(table.columns[key][2] or 1 for key in kept)
    if batch.size > 1 and table.size:  # they must be sorted in among the others
        words += 2 * table.size + 6 * records.sum()
    words += batch.grid.size * (batch.grid.mask is not None) if places is None else places.size
    with batch.borrowing(words, f"Adding {records.sum():,} records to {name}"):
        table.append(records, pieces())
        if kept:
            batch.given[name] = {key: np.concatenate(parts) for key, parts in kept.items()}


def _new_records(
    batch: Batch, name: str, numbers: np.ndarray, records: np.ndarray, occasion: str, places: Any
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """A block of records at a time: the number of each within its world, and their columns."""
    species, grid, ends = batch.tables[name].species, batch.grid, records.cumsum()
    streams = mix(batch.keys ^ np.uint64(name_key(f"{name}/{occasion}")))
    allowed = grid.mask if places is None else places
    open_cells = None if allowed is None else np.flatnonzero(allowed)
    if places is None:
        options = np.full(batch.size, grid.size if open_cells is None else len(open_cells))
        firsts = np.zeros_like(options)
    else:
        options = np.count_nonzero(places, axis=1)
        firsts = options.cumsum() - options

    def uniform(keys: np.ndarray, purpose: str) -> np.ndarray:
        return fraction(mix(keys ^ np.uint64(name_key(purpose))))

    for block in blocks(int(ends[-1]), 4 + len(species.traits) // 4):
        rows = np.arange(block.start, block.stop)
        low, high = np.searchsorted(ends, rows[[0, -1]], "right")
        worlds = np.array([low]) if low == high else np.searchsorted(ends, rows, "right")
        nth = rows - (ends - records)[worlds]
        keys = mix(streams[worlds] + nth.astype(np.uint64) * GOLDEN)
        picks = firsts[worlds] + (uniform(keys, "cell") * options[worlds]).astype(np.int64)
        cells = picks if open_cells is None else open_cells[picks] % grid.size
        columns = {
            "id": new_id(keys),
            "count": np.minimum(species.per_record, numbers[worlds] - nth * species.per_record),
        }
        for axis, n, side in zip(grid.dims[::-1], grid.shape[::-1], grid.cell[::-1], strict=True):
            index = cells - n * (cells := cells // n)  # NumPy's `%` is far slower than its `//`
            columns[axis] = (index + np.clip(uniform(keys, axis), 1e-9, 1 - 1e-9)) * side
        for trait, about in species.traits.items():
            initial = batch.values[f"{name}.{trait}.initial"][worlds]
            initial = np.broadcast_to(initial, len(rows))
            columns[trait] = initial[:, None] if about.size else initial
        yield nth, columns


def restore_given(table: Table, given: Mapping[str, np.ndarray]) -> None:
    """Put back the traits that a release stated. A world's variants share both ids and those."""
    rows, order = np.flatnonzero(np.isin(table["id"], given["id"])), np.argsort(given["id"])
    places = order[np.searchsorted(given["id"], table["id"][rows], sorter=order)]
    for name, values in given.items():
        table[name][rows] = values[places]

"""Copy whole worlds between batches, so that each copy goes its own way."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from supersim.compiler.verbs import GOLDEN, mix
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import track_mass_balance

# Changing only these bits keeps an id positive and odd, as `new_id` makes it.
_ID_BITS = np.uint64(2**63 - 2)


def copy_worlds(old: Sequence[Batch], new: Sequence[Batch], parents: np.ndarray, seed: int) -> None:
    """World w of `new` becomes world `parents[w]` of `old`. They may be the same batches.

    Random numbers follow the keys of worlds and the ids of individuals. A parent's first copy keeps
    those, and every other gets new ones.
    """
    edges = np.cumsum([0, *(batch.size for batch in new)])
    is_repeat = np.ones(len(parents), bool)
    is_repeat[np.unique(parents, return_index=True)[1]] = False
    root = mix(np.array([seed], np.uint64))
    salts = mix(root + np.arange(len(parents), dtype=np.uint64) * GOLDEN) * is_repeat

    def carry(array_of: Callable[..., np.ndarray], *names: str) -> None:
        joined = np.concatenate([array_of(batch, *names) for batch in old])
        for batch, first in zip(new, edges, strict=False):
            array_of(batch, *names)[...] = joined[parents[first : first + batch.size]]

    for name in old[0].fields:
        carry(lambda batch, name: batch.fields[name], name)
    for name in old[0].memories:
        carry(lambda batch, name: batch.memories[name], name)
    if balance := old[0].mass_balance:
        for batch in new:
            track_mass_balance(batch, balance.outputs)
        for name in balance.entries:
            carry(lambda batch, name: batch.mass_balance.entries[name], name)
    for name in (n for n, values in old[0].values.items() if not isinstance(values, str)):
        carry(lambda batch, name: batch.values[name], name)
    carry(lambda batch: batch.keys)
    carry(lambda batch: batch.failed)
    for name in old[0].tables:
        _copy_rows(old, new, name, parents)
    for batch, first in zip(new, edges, strict=False):
        batch.reasons = {int(w): "it had failed before" for w in np.flatnonzero(batch.failed)}
        batch.steps_taken, batch.time = old[0].steps_taken, old[0].time
        batch.keys ^= salts[first : first + batch.size]
        _give_new_ids(batch, (salts[first : first + batch.size] & _ID_BITS).astype(np.int64))


def drop_rows(batch: Batch, worlds: np.ndarray) -> None:
    """Empty these worlds of their individuals."""
    for table in batch.tables.values():
        sizes, kept = np.diff(table.starts), np.flatnonzero(~np.isin(table.worlds(), worlds))
        sizes[worlds] = 0
        table.words[:, : len(kept)] = table.words[:, kept]
        table.starts[1:] = sizes.cumsum()
        table.changes += 1


def _copy_rows(old: Sequence[Batch], new: Sequence[Batch], name: str, parents: np.ndarray) -> None:
    tables = [batch.tables[name] for batch in old]
    words = np.concatenate([table.words[:, : table.size] for table in tables], axis=1)
    sizes = np.concatenate([np.diff(table.starts) for table in tables])
    starts, first = sizes.cumsum() - sizes, 0
    for batch in new:
        own, first = parents[first : first + batch.size], first + batch.size
        ends = sizes[own].cumsum()
        rows = np.repeat(starts[own] - (ends - sizes[own]), sizes[own]) + np.arange(ends[-1])
        batch.make_room(name, len(rows))
        table = batch.tables[name]
        table.words[:, : len(rows)], table.starts[1:] = words.take(rows, axis=1), ends
        table.changes += 1


def _give_new_ids(batch: Batch, salts: np.ndarray) -> None:
    """New ids, also in every trait that holds the id of someone alive, such as a mate's."""
    ids = [table["id"].copy() for table in batch.tables.values()]
    for table in batch.tables.values():
        salt = salts[table.worlds()]
        for name in (n for n, trait in table.species.traits.items() if trait.kind is int):
            links = table[name].T
            links ^= salt * np.isin(links, np.concatenate(ids))
        for name in ("id", "parent"):
            table[name][:] ^= salt * (table[name] != 0)

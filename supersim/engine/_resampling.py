"""Copy whole worlds between batches, so that each copy goes its own way."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numba
import numpy as np

from supersim.compiler import cached
from supersim.compiler.verbs import GOLDEN, mix
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import track_mass_balance

# Changing only these bits keeps an id positive and odd, as `new_id` makes it.
_ID_BITS = np.uint64(2**63 - 2)


def copy_worlds(
    old: Sequence[Batch],
    new: Sequence[Batch],
    parents: np.ndarray,
    seed: int,
    varied: Collection[str],
) -> None:
    """The worlds of `new` become copies of the `parents`: worlds of `old`, in rising order.

    If they are the same batches, a parent stays where it is, and its further copies take the places
    of the childless, in order. Random numbers follow the keys of worlds and the ids of individuals.
    A parent's first copy keeps those, and every other gets new ones.

    Args:
        varied: The parameters that differ among the worlds.
    """
    edges = np.cumsum([0, *(batch.size for batch in old)])
    sources, salts, copies, runs = _plan(parents, edges, new is old, np.uint64(seed))
    if balance := old[0].mass_balance:
        for batch in new:
            track_mass_balance(batch, balance.outputs)
    arrays = [_arrays(batch, varied) for batch in old]
    targets = arrays if new is old else [_arrays(batch, varied) for batch in new]
    for first, last, source, target in runs.tolist():
        for pair in zip(arrays[source], targets[target], strict=True):
            _copy(*pair, copies[first:last])
    for name in old[0].tables:
        _copy_table(old, new, name, sources)
    has_failed = any(batch.reasons for batch in old)
    for batch, first in zip(new, edges.tolist(), strict=False):
        if has_failed:
            batch.reasons = {int(w): "it had failed before" for w in np.flatnonzero(batch.failed)}
        batch.steps_taken, batch.time = old[0].steps_taken, old[0].time
        batch.keys ^= salts[first : first + batch.size]
        if batch.tables:
            _give_new_ids(batch, (salts[first : first + batch.size] & _ID_BITS).view(np.int64))


def drop_rows(batch: Batch, worlds: np.ndarray) -> None:
    """Empty these worlds of their individuals."""
    for table in batch.tables.values():
        sizes, kept = np.diff(table.starts), np.flatnonzero(~np.isin(table.worlds(), worlds))
        sizes[worlds] = 0
        table.words[:, : len(kept)] = table.words[:, kept]
        table.starts[1:] = sizes.cumsum()
        table.stale[:] = 1


@cached
@numba.njit(nogil=True, error_model="numpy")
def _plan(
    parents: np.ndarray, edges: np.ndarray, is_in_place: bool, seed: np.uint64
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each world's source and salt; the copies to make, as pairs of places within batches; and the
    runs of those between the same two batches, as (first, last, source batch, target batch)."""
    size, root = len(parents), mix(seed)
    sources, salts = np.empty(size, np.int64), np.empty(size, np.uint64)
    copies, runs = np.empty((size, 2), np.int64), np.empty((2 * len(edges), 4), np.int64)
    for w in range(size):
        sources[w], salts[w] = -1, 0
    for k in range(size * is_in_place):
        sources[parents[k]] = parents[k]
    wanted = free = 0
    for k in range(size):  # two lists of equal length, made without a branch to mispredict
        copies[wanted, 0], copies[free, 1] = k, k
        wanted += (not is_in_place) | ((k > 0) & (parents[k] == parents[k - 1]))
        free += sources[k] < 0
    run, source, target = -1, 0, 0
    for made in range(wanted):
        k, w = copies[made, 0], copies[made, 1]
        sources[w] = parent = parents[k]
        if k > 0 and parent == parents[k - 1]:
            salts[w] = mix(root + np.uint64(w) * GOLDEN)
        if run < 0 or parent >= edges[source + 1] or w >= edges[target + 1]:
            while parent >= edges[source + 1]:
                source += 1
            while w >= edges[target + 1]:
                target += 1
            run += 1
            runs[run, 0], runs[run, 2], runs[run, 3] = made, source, target
        copies[made, 0], copies[made, 1] = parent - edges[source], w - edges[target]
        runs[run, 1] = made + 1
    return sources, salts, copies, runs[: run + 1]


def _arrays(batch: Batch, varied: Collection[str]) -> list[np.ndarray]:
    """All that a world holds but for its individuals, each with a row of words or bytes for it."""
    entries = batch.mass_balance.entries if batch.mass_balance else {}
    arrays = [batch.keys, batch.failed, *batch.fields.values(), *batch.memories.values()]
    arrays += [*(batch.values[name] for name in varied), *(entries[n] for n in sorted(entries))]
    return [a.reshape(len(a), -1).view(np.int64 if a.itemsize == 8 else np.uint8) for a in arrays]


@cached
@numba.njit(nogil=True)
def _copy(source: np.ndarray, target: np.ndarray, copies: np.ndarray) -> None:
    for k in range(len(copies)):
        old, new = np.uint64(copies[k, 0]), np.uint64(copies[k, 1])
        for item in range(source.shape[1]):
            target[new, item] = source[old, item]


def _copy_table(old: Sequence[Batch], new: Sequence[Batch], name: str, sources: np.ndarray) -> None:
    tables = [batch.tables[name] for batch in old]
    words = np.concatenate([table.words[:, : table.size] for table in tables], axis=1)
    sizes = np.concatenate([table.starts[1:] - table.starts[:-1] for table in tables])
    starts, first = sizes.cumsum() - sizes, 0
    for batch in new:
        own, first = sources[first : first + batch.size], first + batch.size
        ends = sizes[own].cumsum()
        batch.make_room(name, ends[-1])
        table = batch.tables[name]
        table.starts[1:] = ends
        _gather(words, starts[own], table.words, table.starts)
        table.stale[:] = 1


@cached
@numba.njit(nogil=True)
def _gather(source: np.ndarray, firsts: np.ndarray, target: np.ndarray, starts: np.ndarray) -> None:
    for line in range(len(source)):
        for w in range(len(firsts)):
            old, new = np.uint64(firsts[w]), np.uint64(starts[w])  # unsigned, so never wrapped
            for row in range(np.uint64(starts[w + 1]) - new):
                target[line, new + row] = source[line, old + row]


def _give_new_ids(batch: Batch, salts: np.ndarray) -> None:
    """New ids, also in every trait that holds the id of someone alive, such as a mate's."""
    tables = batch.tables.values()
    for table in tables:
        for name in (n for n, trait in table.species.traits.items() if trait.kind is int):
            links = table[name].T
            least = min(other["id"].min(initial=2**63 - 1) for other in tables)
            if links.max(initial=0) >= least:  # unlike a stage or a count
                ids = np.concatenate([other["id"] for other in tables])
                links ^= salts[table.worlds()] * np.isin(links, ids)
    for table in tables:
        for name in ("id", "parent"):
            _salt_ids(table[name], table.starts, salts)


@cached
@numba.njit(nogil=True)
def _salt_ids(ids: np.ndarray, starts: np.ndarray, salts: np.ndarray) -> None:
    for w in range(len(salts)):
        for row in range(
            np.uint64(starts[w]), np.uint64(starts[w + 1]) if salts[w] else np.uint64(0)
        ):
            ids[row] ^= salts[w] * (ids[row] != 0)

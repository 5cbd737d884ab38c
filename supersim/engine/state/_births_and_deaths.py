"""Births and deaths. The living keep their order, and the young follow their mothers.

So rows that were sorted by place stay so, and each block of rows can be planned by itself once it
is known how many come before it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from supersim.compiler import Constant, jitable, lowest_bit
from supersim.compiler.verbs import GOLDEN, mix, new_id, world_at, worlds_of
from supersim.engine.backends._operations import Operation, Store, When
from supersim.engine.state._batch import Batch
from supersim.engine.state._passes import Passes

_BIRTH = np.uint64(0xD1B54A32D192ED03)  # sets children's ids apart from their parent's draws
_BORN, _DIED = 0, 1
_BITS = 64  # rows whose fates are the bits of one word


def births_and_deaths(batch: Batch, name: str) -> Operation:
    """Carry out the deaths and births that stand in a table's `count` and `_young` columns."""
    return batch.bound(("births and deaths", name), _BirthsAndDeaths, name).operations()


def apply_births_and_deaths(batch: Batch, name: str) -> None:
    batch.run(births_and_deaths, name)


def reorder(batch: Batch, name: str, source: np.ndarray) -> None:
    """Row r becomes a copy of row `source[r]`."""
    backend = batch.backend
    rows = backend.xp.asarray(backend.asarray(source), dtype=backend.xp.int64)
    lines = backend.asarray(batch.tables[name].words)[:-1]

    def move(first: int, last: int) -> int:
        for line in lines[first:last]:
            line[: len(rows)] = line.take(rows)
        return 0

    backend.launch(move, len(lines), cost=len(rows))
    backend.wait()


class _BirthsAndDeaths:
    def __init__(self, batch: Batch, name: str) -> None:
        table = batch.tables[name]
        self._batch, self._name, self._table = batch, name, table
        self._block = 32 if batch.backend.is_fine_grained else 4096
        # For each line that newborns do not inherit: its number, then its value in each world.
        resets = []
        for trait, about in table.species.traits.items():
            if not about.inherit:
                initial = batch.values[f"{name}.{trait}.initial"]
                words = initial.view(np.int64) if about.kind is float else initial.astype(np.int64)
                first = table.columns[trait][0]
                resets += [np.r_[line, words] for line in range(first, first + (about.size or 1))]
        # For the part of a step before its birth, a newborn has its mother's rates, but no counts.
        rates = (n for n in table.step_sums if table.species.traits[n[1:]].unit != "1")
        resets += [np.r_[table.columns[n][0], np.zeros(batch.size, int)] for n in rates]
        is_grouped = table.species.per_record > 1
        # Where a record is one animal, every count ends as 1, and so need not be moved.
        kept = None if is_grouped else table.columns["count"][0]
        lines = [line for line in range(len(table.words) - 1) if line != kept]
        self._lines = len(lines)
        #: The new rows that come before each block of old ones.
        self._before = batch.scratch("before", table.capacity // self._block + 2, np.int64)
        self._new_starts = batch.scratch("new_starts", batch.size, np.int64)
        self._source = batch.scratch("rows", table.capacity, np.int32)
        self._happened = batch.scratch("happened", 2, np.int64)
        #: Whether the table is too small, and how many rows it must hold.
        self._needed = batch.zeros(2, np.int64)
        self._passes = Passes(
            batch,
            "births and deaths",
            worlds=batch.size,
            new_starts=self._new_starts,
            block=self._block,
            before=self._before,
            happened=self._happened,
            needed=self._needed,
            most_rows=table.most_rows,
            words=table.words,
            moved=np.array(lines, np.int64) * table.capacity,
            lines=len(lines),
            capacity=table.capacity,
            **table.members("id", "parent", "count"),
            young=table.storage("_young"),
            per_record=table.species.per_record,
            is_grouped=Constant(is_grouped),
            # The animals in each new row of young.
            group_size=batch.scratch("group_size", table.capacity * is_grouped, np.int64),
            resets=np.array(resets, np.int64),
            n_resets=len(resets),
            salt=batch.salt,
            source=self._source,
            # 0 for a survivor, and from 1 up for the young of one mother.
            sibling=batch.scratch("targets", table.capacity, np.int32),
        )

    def operations(self) -> Operation:
        table = self._table
        return [
            self._passes.fused(_all_at_once, table.starts, self._in_passes),
            When(self._needed[:1], self._grow),
            Store(table.stale, 1),
        ]

    def _grow(self) -> None:
        self._batch.make_room(self._name, self._needed.item(1))
        apply_births_and_deaths(self._batch, self._name)

    def _in_passes(self) -> None:
        batch, table, passes, size = self._batch, self._table, self._passes, self._table.size
        table.most_rows[0] = max(size, table.most_rows.item())
        self._happened[:] = 0
        passes.launch(_count_changes, size, self._block)
        if not (self._happened[_BORN] or self._happened[_DIED]):
            return
        before = batch.backend.asarray(self._before)[: -(-size // self._block) + 1]
        before[:] = before.cumsum(0)
        new_size = int(before[-1])
        if new_size >= table.capacity:
            self._needed[:] = 1, new_size
            return
        passes.launch(_plan, size, self._block)
        batch.backend.asarray(table.starts)[:] = batch.backend.asarray(self._new_starts)
        if batch.backend.is_fine_grained:
            reorder(batch, self._name, self._source[:new_size])
        else:
            passes.launch(_move_rows, self._lines, cost=size)
        passes.launch(_make_young, new_size)


def _all_at_once(k: Any, first: int, last: int) -> int:
    k.happened[_BORN] = k.happened[_DIED] = 0
    k.most_rows[0] = max(k.most_rows[0], last)
    _count_changes(k, 0, last)
    if not (k.happened[_BORN] or k.happened[_DIED]):
        return 0
    size = 0
    for block in range(1, (last + k.block - 1) // k.block + 1):
        size += k.before[block]
        k.before[block] = size
    if size >= k.capacity:
        k.needed[0], k.needed[1] = 1, size
        return 0
    _plan(k, 0, last)
    for w in range(k.worlds):
        k.starts[w + 1] = k.new_starts[w + 1]
    _move_rows(k, 0, k.lines)
    return _make_young(k, 0, size)


@jitable
def _records(k: Any, young: int) -> int:
    return (young - 1) // k.per_record + 1 if k.is_grouped and young else young


@jitable
def _count_changes(k: Any, first: int, last: int) -> int:
    born = dead = 0
    for begin in range(first, last, k.block):
        end, births, deaths = min(begin + k.block, last), 0, 0
        for row in range(begin, end):
            births += _records(k, k.young[row])
            deaths += k.count[row] <= 0
        k.before[begin // k.block + 1] = end - begin + births - deaths
        born, dead = born + births, dead + deaths
    if born:
        k.happened[_BORN] = 1
    if dead:
        k.happened[_DIED] = 1
    return 0


@jitable
def _plan(k: Any, first: int, last: int) -> int:
    """List the old row that each new one is a copy of."""
    new, limit = k.before[first // k.block], k.before[(last + k.block - 1) // k.block]
    w = world_at(k.starts, k.worlds, first) if first else 0
    while w < k.worlds and k.starts[w] <= last:
        end = min(last, k.starts[w + 1])
        for begin in range(max(first, k.starts[w]), end, _BITS):
            new = _plan_word(k, begin, min(_BITS, end - begin), new, limit)
        if k.starts[w + 1] <= last:
            k.new_starts[w + 1] = new
        w += 1
    return 0


@jitable
def _plan_word(k: Any, begin: int, size: int, new: int, limit: int) -> int:
    """Writing every candidate, and moving on only past the true ones, avoids unsure branches."""
    count, young, source, sibling = k.count, k.young, k.source, k.sibling
    alive = mothers = litters = 0
    for n in range(size):
        alive |= int(count[begin + n] > 0) << n
        mothers |= young[begin + n] << n
        litters |= young[begin + n]
    is_near_end = new + 2 * size >= limit  # beyond the limit, the rows are another thread's
    if litters > (0 if k.is_grouped else 1) or is_near_end:
        for row in range(begin, begin + size):
            records = _records(k, young[row])
            for n in range(int(count[row] <= 0), records + 1):
                if k.is_grouped and n:
                    k.group_size[new] = (young[row] + n - 1) // records
                source[new], sibling[new], new = row, n, new + 1
    elif k.happened[_BORN]:
        for row in range(begin, begin + size):
            source[new], sibling[new], new = row, 0, new + (alive & 1)
            source[new], sibling[new], new = row, 1, new + (mothers & 1)
            alive, mothers = alive >> 1, mothers >> 1
    else:
        for row in range(begin, begin + size):
            source[new], new, alive = row, new + (alive & 1), alive >> 1
    for row in range(begin, begin + size if litters else begin):
        young[row] = 0
    return new


@jitable
def _move_rows(k: Any, first: int, last: int) -> int:
    """Over lines, in place: rows that move down go lowest first, and the others highest first."""
    source, size, begin = k.source, k.starts[k.worlds], 0
    while begin < size:
        # Sources never decrease, so the farther a row moves, the longer its run is sure to last.
        end, moves_down = begin, source[begin] >= begin
        while end < size and (source[end] >= end) == moves_down:
            ahead = min(size - 1, end + abs(source[end] - end) // 2)
            end = ahead + 1 if moves_down or source[ahead] < end else end + 1
        for n in range(first, last - 1, 2):
            _move(k, k.moved[n], k.moved[n + 1], begin, end, moves_down)
        if (last - first) % 2:
            _move(k, k.moved[last - 1], k.moved[last - 1], begin, end, moves_down)
        begin = end
    return 0


@jitable
def _move(k: Any, one: int, other: int, begin: int, end: int, moves_down: bool) -> None:
    words, source = k.words, k.source
    if moves_down:
        for row in range(begin, end):
            old = source[row]
            words[one + row], words[other + row] = words[one + old], words[other + old]
    else:
        for row in range(end - 1, begin - 1, -1):
            old = source[row]
            words[one + row], words[other + row] = words[one + old], words[other + old]


@jitable
def _make_young(k: Any, first: int, last: int) -> int:
    """Turn the copies of mothers into newborns."""
    salt = mix(k.salt[0] ^ _BIRTH)
    for row in range(first, first if k.is_grouped else last):
        k.count[row] = 1
    for w in worlds_of(k, first, last) if k.happened[_BORN] else range(0):
        end = min(last, k.starts[w + 1])
        for begin in range(max(first, k.starts[w]), end, _BITS):
            newborn = 0
            for n in range(min(_BITS, end - begin)):
                newborn |= int(k.sibling[begin + n] > 0) << n
            while newborn:
                row, newborn = begin + lowest_bit(newborn), newborn & (newborn - 1)
                parent, sibling = k.id[row], np.uint64(k.sibling[row] - 1)
                k.id[row] = new_id(mix(np.uint64(parent) + salt + sibling * GOLDEN))
                k.parent[row], k.count[row] = parent, k.group_size[row] if k.is_grouped else 1
                for reset in range(k.n_resets):
                    entry = reset * (k.worlds + 1)
                    k.words[k.resets[entry] * k.capacity + row] = k.resets[entry + 1 + w]
    return 0

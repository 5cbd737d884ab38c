"""Births and deaths. The living keep their order, and the young follow their mothers.

So rows that were sorted by place stay so. The fates of 64 rows are the bits of two words, and they
can be carried out by themselves once it is known how many new rows come before them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from supersim.compiler import (
    BITS,
    VECTOR,
    Constant,
    bind,
    copy_plus,
    count_bits,
    jitable,
    lowest_bit,
    positive_bits,
    prefetch,
    store_together,
)
from supersim.compiler.verbs import GOLDEN, mix, new_id, world_at
from supersim.engine.backends._operations import Operation, Store, When
from supersim.engine.state._batch import Batch
from supersim.engine.state._passes import Passes
from supersim.engine.state._words import copy_words

_BIRTH = np.uint64(0xD1B54A32D192ED03)  # sets children's ids apart from their parent's draws
_AHEAD = 256  # rows, which are asked of the memory before they are moved
_LINES_AT_ONCE = 8  # more would be more streams of addresses than a processor follows
#: For the fates of four rows (who lives, plus 16 times who has one young), the new rows' sources.
_SOURCES = np.array(
    [
        ([n for n in range(4) for bit in (n, n + 4) if fates >> bit & 1] + [0] * VECTOR)[:VECTOR]
        for fates in range(256)
    ],
    np.int32,
)


def births_and_deaths(batch: Batch, name: str) -> Operation:
    """Carry out the deaths and births that stand in a table's `count` and `_young` columns."""
    return batch.bound(("births and deaths", name), _BirthsAndDeaths, name).operations()


def apply_births_and_deaths(batch: Batch, name: str) -> None:
    batch.run(births_and_deaths, name)


def reorder(batch: Batch, name: str, source: np.ndarray) -> None:
    """Row r becomes a copy of row `source[r]`, which is an int32."""
    table = batch.tables[name]
    spare = batch.scratch((name, "spare"), table.capacity, is_zero=False).view(np.int64)
    for line in table.words[: table.moved_lines]:
        batch.backend.launch(bind(_gather, to=spare, words=line, source=source), len(source))
        batch.backend.launch(copy_words(line, spare).kernel, len(source))


def _gather(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        k.to[row] = k.words[k.source[row]]
    return 0


class _BirthsAndDeaths:
    def __init__(self, batch: Batch, name: str) -> None:
        table = batch.tables[name]
        self._batch, self._name, self._table = batch, name, table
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
        length = table.capacity // BITS + 2
        #: The new rows that come before each word of old ones.
        self._before = batch.scratch("before", length, np.int64)
        self._source = batch.scratch("rows", table.capacity, np.int32, is_zero=False)
        self._has_changed = batch.zeros(1, np.int64)
        #: Whether the table is too small, and how many rows it must hold.
        self._needed = batch.zeros(2, np.int64)
        self._passes = Passes(
            batch,
            "births and deaths",
            worlds=batch.size,
            alive=batch.scratch("survivors", length, np.int64),
            mothers=batch.scratch("mothers", length, np.int64),
            before=self._before,
            has_changed=self._has_changed,
            needed=self._needed,
            most_rows=table.most_rows,
            words=table.words,
            lines=table.moved_lines,
            capacity=table.capacity,
            **table.members("id", "count"),
            parent=table.storage("id" if "parent" in table.unread else "parent"),
            young=table.storage("_young"),
            per_record=table.species.per_record,
            is_grouped=Constant(table.species.per_record > 1),
            resets=np.array(resets, np.int64),
            n_resets=len(resets),
            salt=batch.salt,
            source=self._source,
            sources=_SOURCES,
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
        self._has_changed[0] = 0
        passes.launch(_count_changes, size, BITS)
        if not self._has_changed[0]:
            return
        before = batch.backend.asarray(self._before)[: -(-size // BITS) + 1]
        before[:] = before.cumsum(0)
        new_size = int(before[-1])
        if new_size >= table.capacity:
            self._needed[:] = 1, new_size
            return
        passes.launch(_plan, size, BITS)
        passes.launch(_shift_starts, batch.size)
        if batch.backend.is_fine_grained:
            reorder(batch, self._name, self._source[:new_size])
        else:
            passes.launch(_move_rows, table.moved_lines, cost=size)
        passes.launch(_make_young, size, BITS)


def _all_at_once(k: Any, first: int, last: int) -> int:
    k.has_changed[0], k.most_rows[0] = 0, max(k.most_rows[0], last)
    _count_changes(k, 0, last)
    if not k.has_changed[0]:
        return 0
    size = 0
    for word in range(1, (last + BITS - 1) // BITS + 1):
        size += k.before[word]
        k.before[word] = size
    if size >= k.capacity:
        k.needed[0], k.needed[1] = 1, size
        return 0
    _plan(k, 0, last)
    _shift_starts(k, 0, k.worlds)
    _move_rows(k, 0, k.lines)
    return _make_young(k, 0, last)


@jitable
def _records(k: Any, young: int) -> int:
    return (young - 1) // k.per_record + 1 if k.is_grouped and young else young


@jitable
def _count_changes(k: Any, first: int, last: int) -> int:
    changes = 0
    for begin in range(first, last, BITS):
        word, size = begin // BITS, min(BITS, last - begin)
        alive, mothers = positive_bits(k.count, begin, last), positive_bits(k.young, begin, last)
        everyone, births = ~(-2 << size - 1), 0
        for row in range(begin, begin + size if mothers else begin):
            births += _records(k, k.young[row])
        k.alive[word], k.mothers[word] = alive, mothers
        k.before[word + 1] = count_bits(alive) + births
        changes |= mothers | alive ^ everyone
    if changes:
        k.has_changed[0] = 1
    return 0


@jitable
def _has_litters(k: Any, word: int) -> bool:
    """Whether some mother's young take more than one row."""
    rows = k.before[word + 1] - k.before[word]
    return rows > count_bits(k.alive[word]) + count_bits(k.mothers[word])


@jitable
def _plan(k: Any, first: int, last: int) -> int:
    """List the old row that each new one is a copy of."""
    # Four rows at a time are listed with some to spare, which must not be another thread's.
    limit = k.before[(last + BITS - 1) // BITS] if last < k.starts[k.worlds] else k.capacity
    for begin in range(first, last, BITS):
        word, end = begin // BITS, min(begin + BITS, last)
        new, alive, mothers = k.before[word], k.alive[word], k.mothers[word]
        if _has_litters(k, word) or k.before[word + 1] + VECTOR > limit:
            for row in range(begin, end):
                for _ in range((alive >> row - begin & 1) + _records(k, k.young[row])):
                    k.source[new], new = row, new + 1
        else:
            for row in range(begin, end, 4):
                fates = alive & 15 | (mothers & 15) << 4
                copy_plus(k.source, new, k.sources, fates * VECTOR, row)
                new, alive, mothers = new + count_bits(fates), alive >> 4, mothers >> 4
        if end == k.starts[k.worlds]:  # rows are moved in whole blocks
            for row in range(new, (new + VECTOR - 1) // VECTOR * VECTOR):
                k.source[row] = end - 1
    return 0


@jitable
def _shift_starts(k: Any, first: int, last: int) -> int:
    """Over worlds."""
    for w in range(first, last):
        word, place = divmod(k.starts[w + 1], BITS)
        earlier, new = ~(-1 << place), k.before[word]
        mothers = k.mothers[word] & earlier
        while mothers:
            new += _records(k, k.young[word * BITS + lowest_bit(mothers)])
            mothers &= mothers - 1
        k.starts[w + 1] = new + count_bits(k.alive[word] & earlier)
    return 0


@jitable
def _move_rows(k: Any, first: int, last: int) -> int:
    """Over lines, in place. A block that draws on the one before it is moved before that one."""
    size = k.starts[k.worlds]
    for line in range(first, last, _LINES_AT_ONCE):
        begin = 0
        while begin < size:
            end = begin + VECTOR
            while end < size and k.source[end] < end:
                end += VECTOR
            ahead = _AHEAD if end - begin < _AHEAD else -_AHEAD
            for row in range(end - VECTOR, begin - 1, -VECTOR):
                _move_block(k, row, line, min(line + _LINES_AT_ONCE, last), ahead)
            begin = end
    return 0


@jitable
def _move_block(k: Any, row: int, first: int, last: int, ahead: int) -> None:
    source, words = k.source, k.words
    a, b, c, d = source[row], source[row + 1], source[row + 2], source[row + 3]
    e, f, g, h = source[row + 4], source[row + 5], source[row + 6], source[row + 7]
    line = first * k.capacity
    while line < last * k.capacity:  # a `for` would be unrolled, at a loss
        prefetch(words, line + h + ahead)
        prefetch(words, line + row + ahead)
        lower = words[line + a], words[line + b], words[line + c], words[line + d]
        upper = words[line + e], words[line + f], words[line + g], words[line + h]
        store_together(words, line + row, lower + upper)
        line += k.capacity


@jitable
def _make_young(k: Any, first: int, last: int) -> int:
    """Over the old rows: turn the copies of mothers into newborns, and list them in `source`."""
    salt = mix(k.salt[0] ^ _BIRTH)
    listed = earliest = k.before[first // BITS]
    for row in range(earliest, 0 if k.is_grouped else k.before[(last + BITS - 1) // BITS]):
        k.count[row] = 1
    for begin in range(first, last, BITS):
        word = begin // BITS
        shift, alive, mothers = k.before[word] - listed, k.alive[word], k.mothers[word]
        if _has_litters(k, word):
            while mothers:
                young = k.young[begin + lowest_bit(mothers)]
                records = _records(k, young)
                for n in range(records):
                    _newborn(k, listed, shift, alive, mothers, salt, n, (young + n) // records)
                    listed += 1
                k.young[begin + lowest_bit(mothers)], mothers = 0, mothers & mothers - 1
        while mothers:  # a loop of its own, whose variables all fit in registers
            _newborn(
                k, listed, shift, alive, mothers, salt, 0, k.young[begin + lowest_bit(mothers)]
            )
            k.young[begin + lowest_bit(mothers)], mothers = 0, mothers & mothers - 1
            listed += 1
    _reset_traits(k, earliest, listed)
    return 0


@jitable
def _newborn(
    k: Any, listed: int, shift: int, alive: int, mothers: int, salt: Any, sibling: int, animals: int
) -> None:
    """One of the young of the first of these mothers."""
    row = k.source[listed] = listed + shift + count_bits(alive & (mothers ^ mothers - 1))
    parent = k.parent[row] = k.id[row]
    k.id[row] = new_id(mix(np.uint64(parent) + salt + np.uint64(sibling) * GOLDEN))
    if k.is_grouped:
        k.count[row] = animals


@jitable
def _reset_traits(k: Any, first: int, last: int) -> None:
    """Over the list of newborns."""
    for reset in range(k.n_resets if first < last else 0):
        entry, n = reset * (k.worlds + 1), first
        line, w = k.resets[entry] * k.capacity, world_at(k.starts, k.worlds, k.source[first])
        while n < last:
            value, end = k.resets[entry + 1 + w], k.starts[w + 1]
            while n < last and k.source[n] < end:
                k.words[line + k.source[n]], n = value, n + 1
            w += 1

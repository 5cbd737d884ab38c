"""The sub-steps that each world of a batch needs now, worked out again only when it has changed."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np

from supersim.compiler import Constant, Kernel, bind, jitable
from supersim.compiler.verbs import GOLDEN, mix
from supersim.core import ModelError
from supersim.core.model import (
    MOST_SUBSTEPS,
    Coupling,
    Group,
    Levels,
    Need,
    digits_of,
    names_of,
    need_of,
    rounding_bits,
)
from supersim.core.space import FEATURES, Grid
from supersim.core.time import Tick
from supersim.engine.backends._operations import Launch, Operation, When
from supersim.engine.state._batch import Batch
from supersim.engine.state._bounds import is_constant

#: The counts that worlds take, so that few differ in a batch. Seven gives a week its days. For
#: more, the span is halved, and each half is judged anew.
HALVED = 15
_COUNTS = np.array([0, 1, 2, 3, 5, 7, 10, 14, HALVED])
_STATISTICS = ("mean", "most", "least", "total")
#: Levels are read from an even sample of cells or rows: this many, or this share if that is more.
_SAMPLE, _SHARE = 256, 16
_MOST_KNOWN, _SEEN = 10_000, 4096


class SubstepCounts:
    """A world's need follows from its *key*, which is a hash of its parameters and rounded levels.

    A kernel remembers which keys have given which counts, so Python is needed only for a new one.
    """

    def __init__(self, batch: Batch, coupling: Coupling, group: Group) -> None:
        self._batch, self._coupling, self._group = batch, coupling, group
        #: Each statistic that its time scales depend on, with its row of `_found`.
        self._rows: dict[tuple[str, str], int] = {}
        self._found = np.empty((0, batch.size))
        #: Those that were last read without a row: at first all, and then any that are seldom read.
        self._others: dict[tuple[str, str], np.ndarray] = {}
        self._need = self._needed()
        used, self._others = self._others, {}
        names = dict.fromkeys(name for name, statistic in used if statistic not in FEATURES)
        rows = [*product(names, _STATISTICS), *(key for key in used if key[1] in FEATURES)]
        self._rows = {key: rows.index(key) for key in used}
        self._found = batch.zeros((len(rows), batch.size))
        for key, values in used.items():
            self._found[self._rows[key]] = values
        places = self._found[: len(names) * 4].reshape(len(names), 4, batch.size)
        self._kernels = {n: _summary(batch, n, to) for n, to in zip(names, places, strict=True)}
        self._is_new = batch.zeros(1, np.int64)
        #: The keys, what is added to them for the present counts, and the last sums that were seen.
        self._keys, self._present, self._last = batch.zeros((3, batch.size), np.uint64)
        self._seen = batch.zeros(_SEEN, np.uint64)
        salts = GOLDEN * np.arange(len(batch.parameters), dtype=np.uint64)[:, None]
        parameters = batch.parameters.reshape(-1, batch.size).view(np.uint64)
        digits = np.array([*(digits_of(batch.model, *key) for key in used), 1], np.int64)
        halves, kept = (bits.view(np.uint64) for bits in rounding_bits(digits))
        self._looking_up = bind(
            _look_up,
            worlds=batch.size,
            parameters=mix(parameters + salts).sum(axis=0),
            n=len(used),
            rows=np.array([*self._rows.values(), 0]),
            halves=halves,
            kept=kept,
            found=self._found.view(np.uint64),
            keys=self._keys,
            present=self._present,
            last=self._last,
            seen=self._seen,
            is_new=self._is_new,
        )
        self._noting = bind(_note_seen, last=self._last, seen=self._seen)
        batch.backend.launch(self._looking_up, batch.size)
        #: Needs by key, and for the keys of `_need` the counts by the length of the span.
        self._known = dict(zip(self._keys.tolist(), self._need.T.copy(), strict=True))
        self._counts: dict[float, np.ndarray] = {}
        self._need_keys = self._keys.copy()
        self.doubt()

    def summaries(self, batch: Batch) -> Iterator[Operation]:
        """These must come before a call."""
        found: list[tuple[str, Operation]]
        found = [(name, Launch(kernel, batch.size)) for name, kernel in self._kernels.items()]
        found += [
            (key[0], partial(self._measure, *key)) for key in self._rows if key[1] in FEATURES
        ]
        for place, (name, finding) in enumerate(found):
            is_kept = is_constant(batch.model, name)
            yield batch.driver.once((self._group, place), finding) if is_kept else finding
        yield [Launch(self._looking_up, batch.size)] * bool(found)

    def check(self, if_changed: Callable[[], None]) -> Operation:
        """Summarise, and call this unless the counts are sure to be the last that were given."""
        return [self.summaries(self._batch), When(self._is_new, if_changed)]

    def doubt(self) -> None:
        """Have the next `check` call its function."""
        self._is_new[0] = 1

    def __call__(self, tick: Tick) -> np.ndarray | None:
        """For each world, one of `_COUNTS`. None if no world needs sub-steps."""
        self._refresh()
        if tick.dt not in self._counts:
            self._counts[tick.dt] = Need(*self._need).within(tick.dt)
        is_absurd = (needed := self._counts[tick.dt]) > MOST_SUBSTEPS
        if is_absurd.any():
            self._refuse(tick, np.flatnonzero(is_absurd & (self._batch.failed == 0)))
        places = np.searchsorted(_COUNTS[:-1], needed)
        span = np.float64(tick.dt).view(np.uint64)
        self._present[:] = mix(span + GOLDEN * (places + is_absurd).astype(np.uint64))
        self._last[:], self._is_new[0] = self._keys + self._present, bool(self._others)
        if not self._others:
            self._batch.backend.launch(self._noting, self._batch.size)
        return _COUNTS[places] if places.any() else None

    def _refresh(self) -> None:
        worlds = np.flatnonzero(self._keys != self._need_keys)
        keys = self._keys[worlds].tolist()
        if self._others or not all(key in self._known for key in keys):
            self._others.clear()
            self._need = self._needed()
            if len(self._known) < _MOST_KNOWN and not self._others:
                self._known.update(zip(keys, self._need.T[worlds], strict=True))
        elif keys:
            self._need.T[worlds] = [self._known[key] for key in keys]
        else:
            return
        self._need_keys = self._keys.copy()
        self._counts.clear()

    def _needed(self) -> np.ndarray:
        batch = self._batch
        need = need_of(self._coupling, self._group, Levels(batch.model, batch.values, self._read))
        return np.array([np.broadcast_to(each, batch.size) for each in (need.split, need.plain)])

    def _read(self, name: str, statistic: str) -> np.ndarray:
        batch = self._batch
        if (row := self._rows.get((name, statistic))) is not None:
            return self._found[row]
        if (key := (name, statistic)) in self._others:
            return self._others[key]
        if statistic in FEATURES:
            return self._others.setdefault(key, FEATURES[statistic](batch.grid, batch.fields[name]))
        found = batch.zeros((len(_STATISTICS), batch.size))
        batch.backend.launch(_summary(batch, name, found), batch.size)
        return self._others.setdefault(key, found[_STATISTICS.index(statistic)])

    def _measure(self, name: str, feature: str) -> None:
        batch = self._batch
        self._found[self._rows[name, feature]] = FEATURES[feature](batch.grid, batch.fields[name])

    def _refuse(self, tick: Tick, worlds: np.ndarray) -> None:
        cause = (
            f"{names_of(self._coupling, self._group)} would need more than {MOST_SUBSTEPS:,} "
            "sub-steps in a step to be right"
        )
        if self._batch.driver.time + tick.time == 0 and len(worlds):
            raise ModelError(
                f"{cause}. Check their rates and units. Larger cells, a shorter step or fields in "
                "place of individuals need fewer. For a model in discrete time, which takes none, "
                "say ss.Model(..., discrete=True)."
            )
        self._batch.fail(worlds, cause)


def _summary(batch: Batch, name: str, found: np.ndarray) -> Kernel:
    owner, _, trait = name.partition(".")
    cells = np.zeros(1, np.int64)
    if table := batch.tables.get(owner):
        values, starts = table.storage(trait or "count"), table.starts
    else:
        values, size = batch.fields[name].reshape(-1), batch.fields[name].shape[1]
        starts = np.arange(batch.size + 1) * size
        cells = _sample(batch.grid) if size > 1 else cells
    members = {"starts": starts, "values": values, "cells": cells, "n_cells": len(cells)}
    is_field = Constant(table is None)
    return bind(_summarise, worlds=batch.size, is_field=is_field, found=found, **members)


@lru_cache(maxsize=8)
def _sample(grid: Grid) -> np.ndarray:
    """By the golden ratio, so that it does not fall in with rows or stripes."""
    cells = np.flatnonzero(grid._inside)
    if len(cells) > (sample := max(_SAMPLE, len(cells) // _SHARE)):
        cells = cells[np.sort((np.arange(sample) * 0.6180339887 % 1 * len(cells)).astype(int))]
    return cells


def _summarise(k: Any, first: int, last: int) -> int:
    for w in range(first, last):
        begin, size = k.starts[w], k.starts[w + 1] - k.starts[w]
        stride = min(max(size // _SAMPLE, 1), _SHARE)
        n = k.n_cells if k.is_field else size // stride
        total, most, least = 0.0, -np.inf, np.inf
        for i in range(0, n - 3, 4):  # in fours, which need not wait for the sum so far
            a, b = _value(k, begin, stride, i), _value(k, begin, stride, i + 1)
            c, d = _value(k, begin, stride, i + 2), _value(k, begin, stride, i + 3)
            total += (a + b) + (c + d)
            most, least = (
                max(most, max(max(a, b), max(c, d))),
                min(least, min(min(a, b), min(c, d))),
            )
        for i in range(n - n % 4, n):
            a = _value(k, begin, stride, i)
            total, most, least = total + a, max(most, a), min(least, a)
        mean = total / n if n else 0.0
        k.found[w], k.found[3 * k.worlds + w] = mean, mean * size
        k.found[k.worlds + w], k.found[2 * k.worlds + w] = (most, least) if n else (0.0, 0.0)
    return 0


@jitable
def _value(k: Any, begin: int, stride: int, i: int) -> float:
    return k.values[begin + (k.cells[i] if k.is_field else i * stride)] * 1.0


def _look_up(k: Any, first: int, last: int) -> int:
    """Levels are rounded as by `rounded`, in their bits."""
    for w in range(first, last):
        key = k.parameters[w]
        for i in range(k.n):
            level = k.found[k.rows[i] * k.worlds + w] + k.halves[i]
            key = mix(key + GOLDEN + (level & k.kept[i]))
        entry = key + k.present[w]
        if entry != k.last[w] and entry != k.seen[entry % np.uint64(_SEEN)]:
            k.is_new[0] = 1
        k.keys[w], k.last[w] = key, entry
    return 0


def _note_seen(k: Any, first: int, last: int) -> int:
    for w in range(first, last):
        k.seen[k.last[w] % np.uint64(_SEEN)] = k.last[w]
    return 0

"""The sub-steps that each world of a batch needs now, worked out again only when it has changed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from supersim.compiler import Constant, Kernel, bind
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
    rounded_from,
    rounding,
)
from supersim.core.space import FEATURES
from supersim.core.time import Tick
from supersim.engine.backends._operations import Launch, Operation, When
from supersim.engine.state._batch import Batch

#: The counts that worlds take, so that few differ in a batch. Seven gives a week its days. For
#: more, the span is halved, and each half is judged anew.
HALVED = 15
_COUNTS = np.array([0, 1, 2, 3, 5, 7, 10, 14, HALVED])
_STATISTICS = ("mean", "most", "least", "total")
#: Levels are read from an even sample of cells or rows: this many, or this share if that is more.
_SAMPLE, _SHARE = 256, 16
_MOST_KNOWN = 10_000


class SubstepCounts:
    def __init__(self, batch: Batch, coupling: Coupling, group: Group) -> None:
        self._batch, self._coupling, self._group = batch, coupling, group
        #: For each field, species or trait that its time scales depend on, what summarises it.
        self._kernels: dict[str, Kernel] = {}
        #: The statistics that are used: each as a row of numbers, and the digits that count.
        self._used: dict[tuple[str, str], tuple[np.ndarray, int]] = {}
        #: Set by the kernels when a level has left the span that rounds as it last did.
        self._has_moved = batch.zeros(1, np.int64)
        #: Needs by a world's parameters and levels, and counts by the length of the span.
        self._known: dict[bytes, np.ndarray] = {}
        self._counts: dict[float, np.ndarray | None] = {}
        self._need = self._needed()  # which finds out which levels are used
        self._round = rounding(np.array([[n] for _, n in self._used.values()], np.int64))
        self._features = [key for key in self._used if key[1] in FEATURES]
        self._keep(self._now() if self._used else np.zeros((0, batch.size)))
        self.doubt()

    def summaries(self, batch: Batch) -> Operation:
        """These must come before a call."""
        return [Launch(kernel, batch.size) for kernel in self._kernels.values()]

    def check(self, if_changed: Callable[[], None]) -> Operation:
        """Summarise, and call this unless the counts are sure to be the last that were given."""
        call = if_changed if self._features else When(self._has_moved, if_changed)
        return [self.summaries(self._batch), call]

    def doubt(self) -> None:
        """Have the next `check` call its function."""
        self._has_moved[0] = 1

    def __call__(self, tick: Tick) -> np.ndarray | None:
        """For each world, one of `_COUNTS`. None if no world needs sub-steps."""
        if self._used:
            self._refresh()
        if tick.dt not in self._counts:
            needed = Need(*self._need).within(tick.dt)
            counts = _COUNTS[np.searchsorted(_COUNTS[:-1], needed)]
            if (is_absurd := needed > MOST_SUBSTEPS).any():
                self._refuse(tick, np.flatnonzero(is_absurd & (self._batch.failed == 0)))
                return counts
            self._counts[tick.dt] = counts if counts.any() else None
        return self._counts[tick.dt]

    def _refresh(self) -> None:
        batch = self._batch
        for name, statistic in self._features:
            self._used[name, statistic][0][:] = FEATURES[statistic](batch.grid, batch.fields[name])
        if (levels := self._now()).tobytes() == self._levels.tobytes():
            return
        worlds = np.flatnonzero((levels != self._levels).any(axis=0))
        keys = [row.tobytes() for row in np.r_[levels[:, worlds], batch.parameters[:, worlds]].T]
        if all(key in self._known for key in keys):
            self._need[:, worlds] = np.transpose([self._known[key] for key in keys])
        else:
            self._need = self._needed()
            if len(self._known) < _MOST_KNOWN:
                self._known.update(zip(keys, self._need[:, worlds].T, strict=True))
        self._keep(levels)
        self._counts.clear()

    def _keep(self, levels: np.ndarray) -> None:
        self._levels, self._has_moved[0] = levels, 0
        for ((name, statistic), (_, digits)), level in zip(self._used.items(), levels, strict=True):
            if statistic not in FEATURES:
                spans = self._kernels[name].view.members["spans"]
                spans[_STATISTICS.index(statistic)] = rounded_from(level, digits)

    def _now(self) -> np.ndarray:
        return self._round([row for row, _ in self._used.values()])

    def _needed(self) -> np.ndarray:
        batch = self._batch
        need = need_of(self._coupling, self._group, Levels(batch.model, batch.values, self._read))
        return np.array([np.broadcast_to(each, batch.size) for each in (need.split, need.plain)])

    def _read(self, name: str, statistic: str) -> np.ndarray:
        batch = self._batch
        if statistic in FEATURES:
            if (name, statistic) not in self._used:
                row = FEATURES[statistic](batch.grid, batch.fields[name]).copy()
                self._used[name, statistic] = row, digits_of(batch.model, name, statistic)
        elif name not in self._kernels:
            self._kernels[name] = _summary(batch, name, self._has_moved)
            batch.backend.launch(self._kernels[name], batch.size)
        if (name, statistic) not in self._used:
            row = self._kernels[name].view.members["found"][_STATISTICS.index(statistic)]
            self._used[name, statistic] = row, digits_of(batch.model, name)
        return self._used[name, statistic][0]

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


def _summary(batch: Batch, name: str, has_moved: np.ndarray) -> Kernel:
    owner, _, trait = name.partition(".")
    cells = np.zeros(1, np.int64)
    if table := batch.tables.get(owner):
        values, starts = table.storage(trait or "count"), table.starts
    else:
        values, size = batch.fields[name].reshape(-1), batch.fields[name].shape[1]
        starts, mask = np.arange(batch.size + 1) * size, batch.grid.mask
        cells = np.arange(size) if mask is None or size == 1 else np.flatnonzero(mask)
        # By the golden ratio, so that the sample does not fall in with rows or stripes.
        if len(cells) > (sample := max(_SAMPLE, len(cells) // _SHARE)):
            cells = cells[np.sort((np.arange(sample) * 0.6180339887 % 1 * len(cells)).astype(int))]
    spans = batch.zeros((len(_STATISTICS), batch.size, 2))
    spans[:] = -np.inf, np.inf
    return bind(
        _summarise,
        worlds=batch.size,
        starts=starts,
        values=values,
        is_field=Constant(table is None),
        cells=cells,
        n_cells=len(cells),
        found=batch.zeros((len(_STATISTICS), batch.size)),
        spans=spans,
        has_moved=has_moved,
    )


def _summarise(k: Any, first: int, last: int) -> int:
    for w in range(first, last):
        begin, size = k.starts[w], k.starts[w + 1] - k.starts[w]
        stride = min(max(size // _SAMPLE, 1), _SHARE)
        n = k.n_cells if k.is_field else size // stride
        total, most, least = 0.0, -np.inf, np.inf
        for i in range(n):
            value = k.values[begin + (k.cells[i] if k.is_field else i * stride)] * 1.0
            total, most, least = total + value, max(most, value), min(least, value)
        mean = total / n if n else 0.0
        k.found[w], k.found[3 * k.worlds + w] = mean, mean * size
        k.found[k.worlds + w], k.found[2 * k.worlds + w] = (most, least) if n else (0.0, 0.0)
        for row in range(w, 4 * k.worlds, k.worlds):
            if not k.spans[2 * row] <= k.found[row] <= k.spans[2 * row + 1]:
                k.has_moved[0] = 1
    return 0

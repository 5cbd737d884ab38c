"""Worlds that each have their own parameters, read at irregular times, and copied over each other.

This is what fits and filters need of the engine. It records nothing and warns of nothing.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from supersim.compiler import bind
from supersim.core import MemoryLimitError, ModelError
from supersim.core.model import Model, Output
from supersim.core.time import ROUNDING
from supersim.engine._resampling import copy_worlds, drop_rows
from supersim.engine.backends._dask import Cluster, connected
from supersim.engine.backends._devices import CHUNK_BYTES
from supersim.engine.backends._operations import Operation, When
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._observer import NowAndThen, Observer
from supersim.engine.loop._program import Program
from supersim.engine.loop._timeline import check_span
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import track_mass_balance
from supersim.engine.state._memory import MemoryLimit

_FEWEST, _SHARES = 500, 4  # worlds that outweigh the Python around a chunk; chunks for the threads
_MOST_ROWS = 4e6  # in a chunk whose worlds have all reached the ceiling
# If so many worlds raise an error before any has lasted, the fault is the model's own.
_MOST_FAULTS = 200
_SUPERVISION: ContextVar[tuple[Callable[[], object] | None, str | None]] = ContextVar(
    "supervision", default=(None, None)
)
_CLUSTER: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
_TASKS = 256  # at most, in one call to a cluster
T = TypeVar("T")


class Readout(NamedTuple):
    #: Gives some numbers for each world of a batch, at the k-th of the times asked for.
    read: Callable[[Batch, int], np.ndarray]
    #: The events that the batch is to count, by name.
    events: Mapping[str, Output]
    #: For each, the times at which its count starts again from zero, after any reading then.
    resets: Mapping[str, np.ndarray]


@contextmanager
def spread_over(scheduler: Any) -> Iterator[None]:
    """Runners that are made within run on this scheduler's workers, if it is not None."""
    with connected(scheduler) as cluster:
        token = _CLUSTER.set(cluster)
        try:
            yield
        finally:
            _CLUSTER.reset(token)


@contextmanager
def supervised(check: Callable[[], object], memory: str) -> Iterator[None]:
    """Runners that are made within keep to `memory`, and call `check` ten times a second.

    To stop them it raises anything but a ModelError, which would be taken for one world's failure.
    """
    token = _SUPERVISION.set((check, memory))
    try:
        yield
    finally:
        _SUPERVISION.reset(token)


def reason_of(error: Exception) -> str:
    """On one line, so that like errors can be counted together."""
    return " ".join(str(error).split())


class BatchRunner:
    """Runs one model for any draws, and keeps count of the worlds that failed.

    Args:
        ceiling: The records of one species at which a world is stopped, as having failed.
    """

    def __init__(self, model: Model, threads: int | None, ceiling: int | None = None) -> None:
        self.model, self._ceiling = model, ceiling
        check, self._memory = _SUPERVISION.get()
        self._observers: list[Observer] = [NowAndThen(lambda _: check())] if check else []
        if ceiling and model._dt:
            self._observers.append(_Ceiling(ceiling))
        self._program = Program(model, threads, keeps_solver_state=False)
        self._limit = MemoryLimit(self._memory)
        self._cluster = _CLUSTER.get()
        self.worlds_run, self.failures = 0, Counter[str]()
        # What is wrong whatever the draw is raised here.
        self._program.try_one_world(Ensemble(model, 1, 0, None), self._limit)

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchRunner, (self.model, 1, self._ceiling)

    def each(
        self, work: Callable[[BatchRunner, T], Any], items: Sequence[T], *, are_small: bool = False
    ) -> list[Any]:
        """`work(runner, item)` for each item, here or on the cluster's workers.

        Items that `are_small` fit in memory together, so each thread may take whole ones.
        """
        found: dict[int, Any] = {}

        def alone(number: int) -> None:
            runner = object.__new__(BatchRunner)  # a copy would go by `__reduce__`
            vars(runner).update(vars(self), worlds_run=0, failures=Counter())
            found[number] = _counted(runner, work, items[number])

        if self._cluster:
            found.update(self._cluster.each(partial(_counted, self, work), items))
        elif are_small and len(items) > 1:
            self._program.workers.each(alone, range(len(items)))
        else:
            return [work(self, item) for item in items]
        for _, (_, worlds, failures) in sorted(found.items()):
            self.worlds_run += worlds
            self.failures.update(failures)
        return [found[number][0] for number in range(len(items))]

    def ensemble(self, draws: Mapping[str, np.ndarray], replicates: int, seed: int) -> Ensemble:
        return Ensemble(self.model, replicates, seed, None, draws or None)

    def trace(
        self, ensemble: Ensemble, times: np.ndarray, reader: Callable[[], Readout]
    ) -> np.ndarray:
        """Of shape (worlds, times, numbers), and NaN from when a world failed.

        `reader` makes a readout for each chunk, so that one may remember what it has seen.
        """
        check_span(self.model, float(times[-1]))
        chunks = self._chunks(ensemble)
        size = -(-len(chunks) // _TASKS) if self._cluster else len(chunks)
        shares = [chunks[first : first + size] for first in range(0, len(chunks), size)]
        work = partial(BatchRunner._trace, ensemble=ensemble, times=times, reader=reader)
        parts = self.each(work, shares)
        found = [values for part in parts for values in part[0]]
        whole = [values for values in found if values is not None]
        if not whole:
            raise parts[0][2][0]
        self._count(ensemble.size, [reason for part in parts for reason in part[1]])
        lost = np.full_like(whole[0][:1], np.nan)
        return np.concatenate([lost if values is None else values for values in found])

    def _trace(
        self,
        chunks: list[range],
        ensemble: Ensemble,
        times: np.ndarray,
        reader: Callable[[], Readout],
    ) -> tuple[list[np.ndarray | None], list[str], list[Exception]]:
        """In pieces, with None for a world that raised; why worlds failed; and what was raised."""
        found: dict[int, np.ndarray | None] = {}
        reasons: list[str] = []
        faults: list[Exception] = []

        def run(worlds: range) -> None:
            batch = self._program.new_batch(ensemble, worlds, self._limit)
            try:
                self._program.begin(batch)
                found[worlds.start] = self._follow(batch, 0.0, times, reader())
                reasons.extend(batch.reasons.values())
                return
            except (MemoryLimitError, ModelError) as error:
                if len(faults) >= _MOST_FAULTS and len(found) <= len(faults):
                    raise
                if len(worlds) == 1:
                    faults.append(error.with_traceback(None))
                    reasons.append(reason_of(error))
                    found[worlds.start] = None
                    return
            finally:
                batch.close()
            del batch
            for half in (worlds[: len(worlds) // 2], worlds[len(worlds) // 2 :]):
                run(half)  # one world's fault stops its whole batch, so find that world

        self._program.workers.each(run, chunks)
        return [found[first] for first in sorted(found)], reasons, faults

    def _count(self, worlds: int, reasons: Sequence[str]) -> None:
        self.worlds_run += worlds
        self.failures.update(sorted(reasons))

    def _chunks(self, ensemble: Ensemble, *, are_live: bool = False) -> list[range]:
        """Live worlds meet Python at each time, so they take as few chunks as the threads allow."""
        size = min(ensemble.chunk_size(), max(_FEWEST, math.ceil(ensemble.size / _SHARES)))
        workers = self._program.workers
        if are_live and not workers.uses_torch:  # whose last bits depend on the chunks
            each = math.ceil(ensemble.size * ensemble.world_bytes / CHUNK_BYTES / workers.free)
            size = max(size, math.ceil(ensemble.size / each / workers.free))
        if self._ceiling:
            size = min(size, math.ceil(_MOST_ROWS / self._ceiling))
        return ensemble.chunks(size)

    def _follow(
        self, batch: Batch, begin: float, times: np.ndarray, readout: Readout, first: int = 0
    ) -> np.ndarray:
        """`first` is the readout's number for the first of the times."""
        track_mass_balance(batch, readout.events)
        resets = [(float(time), name) for name, own in readout.resets.items() for time in own]
        resets, rows = sorted((r for r in resets if r[0] >= begin - ROUNDING), reverse=True), []
        for k, end in enumerate(times.tolist(), first):
            while batch.mass_balance and resets and resets[-1][0] < end - ROUNDING:
                time, name = resets.pop()
                self._program.advance(batch, time, self._observers)
                batch.mass_balance.entries[name][:] = 0
            self._program.advance(batch, end, self._observers)
            values = readout.read(batch, k)
            rows.append(
                np.where(batch.failed[:, None], np.nan, values) if batch.reasons else values
            )
        return np.stack(rows, axis=1) if len(rows) > 1 else rows[0][:, None]


class _Ceiling(Observer):
    """Stops the worlds in which a species has more records than this."""

    due = math.inf

    def __init__(self, records: int) -> None:
        self._records = records

    def operations(self, batch: Batch) -> Iterator[Operation]:
        sizes, is_full = {"worlds": batch.size, "most": self._records}, np.zeros(1, np.int64)
        for name, table in batch.tables.items():
            yield bind(_flag_full, starts=table.starts, is_full=is_full, **sizes)
            yield When(is_full, partial(self._fail, batch, name))

    def _fail(self, batch: Batch, name: str) -> None:
        full = np.flatnonzero(np.diff(batch.tables[name].starts) > self._records)
        batch.fail(full, f"{name} grew past the ceiling of {self._records:,} records")
        drop_rows(batch, full)


def _flag_full(k: Any, first: int, last: int) -> int:
    for w in range(k.worlds if k.starts[k.worlds] > k.most else 0):
        k.is_full[0] |= k.starts[w + 1] - k.starts[w] > k.most
    return 0


def _counted(
    runner: BatchRunner, work: Callable[[BatchRunner, T], Any], item: T
) -> tuple[Any, int, Any]:
    return work(runner, item), runner.worlds_run, runner.failures


class Particles:
    """Live worlds of a runner, any of which can be overwritten by a copy of another."""

    def __init__(self, runner: BatchRunner, ensemble: Ensemble) -> None:
        self._runner, self._ensemble, self.time = runner, ensemble, 0.0
        self._limit = MemoryLimit(runner._memory)
        self._limit.require(
            2 * ensemble.size * ensemble.world_bytes,
            f"for {ensemble.size:,} worlds at once",
            "Use fewer worlds",
        )
        self._batches = self._empty()
        program = runner._program
        runner._count(ensemble.size, program.each_batch(program.begin, self._batches))

    def follow(
        self, times: np.ndarray, readout: Readout, rows: Sequence[int]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Go on to each of these rows of `times`. Gives it, and what `BatchRunner.trace` would."""
        check_span(self._runner.model, float(times[-1]))
        for k in rows:
            found = self._advance(self._batches, times[k : k + 1], readout, k)
            self.time = float(times[k])
            yield k, found

    def look_ahead(
        self, parents: np.ndarray, seed: int, times: np.ndarray, readout: Readout
    ) -> np.ndarray:
        """As `BatchRunner.trace`, from the present, on copies of the `parents`."""
        check_span(self._runner.model, float(times[-1]))
        with ExitStack() as held:
            copies = [held.enter_context(closing(batch)) for batch in self._empty()]
            copy_worlds(self._batches, copies, parents, seed, self._ensemble.draws)
            return self._advance(copies, times, readout, 0)

    def resample(self, parents: np.ndarray, seed: int) -> None:
        """The worlds become copies of the `parents`, as in `copy_worlds`. Each copy stays among the
        worlds of its own draw, which must have as many copies as worlds."""
        copy_worlds(self._batches, self._batches, parents, seed, ())

    def _empty(self) -> list[Batch]:
        chunks = self._runner._chunks(self._ensemble, are_live=True)
        return [self._ensemble.batch(worlds, self._limit) for worlds in chunks]

    def _advance(
        self, batches: list[Batch], times: np.ndarray, readout: Readout, first: int
    ) -> np.ndarray:
        found = {}

        def run(batch: Batch) -> None:
            found[id(batch)] = self._runner._follow(batch, self.time, times, readout, first)

        self._runner._count(0, self._runner._program.each_batch(run, batches))
        return np.concatenate([found[id(batch)] for batch in batches])

"""One model's run: its chunks of worlds advanced on threads, recorded, and saved at intervals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from supersim.core import MemoryLimitError
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._observer import Observer
from supersim.engine.loop._program import Program
from supersim.engine.loop._progress import Progress, ShowProgress
from supersim.engine.loop._timeline import Timeline
from supersim.engine.output._batch_arrays import fill
from supersim.engine.output._checkpoint import Checkpoint, SaveObserver
from supersim.engine.output._identity import identity
from supersim.engine.output._record_observer import record_observer
from supersim.engine.output._recorder import Recorder, chosen_outputs, layout_of
from supersim.engine.output._row_files import as_records
from supersim.engine.output._stores import Chunk, DiskStore, MemoryStore, record_bytes
from supersim.engine.output._tracks import LISTED
from supersim.engine.state._batch import Batch
from supersim.engine.state._memory import MemoryLimit, in_words

_MOST_KEPT = 2e9  # bytes of finished worlds that a checkpoint keeps, so that a run can be extended
_PER_TIME, _PER_WORLD = 64, 32  # bytes for the coordinates of a result on disk


class Recording:
    """Checked, and given the room for its result: in `folder`, or without one in memory.

    Given `chunks`, it is of those consecutive worlds alone, and has `values` but no result.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        program: Program,
        timeline: Timeline,
        record: str | Iterable[str] | None,
        limit: MemoryLimit,
        *,
        live: Mapping[range, Batch] | None = None,
        folder: Path | None = None,
        chunks: Sequence[range] | None = None,
        variant_bytes: int = 0,
    ) -> None:
        self._ensemble, self._program, self._timeline = ensemble, program, timeline
        self._limit, self._live = limit, live
        self._outputs = chosen_outputs(ensemble.model, record)
        self._layout = layout = layout_of(ensemble.model, self._outputs)
        part = range(chunks[0].start, chunks[-1].stop) if chunks else None
        per_chunk = len(chunks[0]) if chunks else ensemble.chunk_size(program.device)
        size = len(part) if part else ensemble.size
        #: Of the result, tracks aside.
        self.bytes = size * timeline.records * record_bytes(layout)
        kept = _PER_TIME * timeline.records + _PER_WORLD * size if folder else self.bytes
        at_once = 0 if live else min(size, program.workers.threads * per_chunk)
        working = at_once * ensemble.world_bytes
        limit.require(
            kept + working,
            f"{in_words(kept)} to record {size:,} worlds {timeline.records:,} times, and "
            f"{in_words(working)} for the worlds in progress",
            "Use fewer cells or founders, or more animals per_record"
            if kept < working
            else "Record less, or less often, or run fewer worlds"
            + ", or stream to a file with out=" * (not folder and not live),
        )
        self.times = timeline.times()
        self._store = (
            DiskStore(ensemble, layout, len(self.times), folder)
            if folder
            else MemoryStore(ensemble, layout, len(self.times), limit, part, variant_bytes)
        )
        self._chunks = [Chunk(worlds) for worlds in chunks or live or ensemble.chunks(per_chunk)]
        self._recorder = Recorder(ensemble, self._outputs, self.times, self._store)
        self._checkpoint: Checkpoint | None = None

    def resume_from(self, checkpoint: Checkpoint, name: str) -> None:
        """Take up what the checkpoint holds of this run, and save to it from now on."""
        assert isinstance(self._store, DiskStore)
        about = identity(self._ensemble, self._outputs)
        self._chunks = checkpoint.join(name, about, self.times, self._store, self._chunks)
        self._checkpoint = checkpoint

    def try_one_world(self) -> None:
        self._program.try_one_world(self._ensemble, self._limit)

    def run(self, progress: ShowProgress) -> xr.Dataset:
        ensemble, unit, begin = self._ensemble, self._timeline.unit, self.times[0]
        done = sum(len(chunk.worlds) * (self._reached(chunk) - begin) for chunk in self._chunks)
        total = ensemble.size * float(np.ptp(self.times))
        with Progress(ensemble.model.name, total, progress, done) as bar:
            while todo := [chunk for chunk in self._chunks if chunk.records < len(self.times)]:
                try:
                    self._program.workers.each(partial(self._run_chunk, bar=bar), todo)
                except MemoryLimitError as error:
                    cut_short = self._recorder.dataset(unit, self._chunks)
                    error.result = cut_short.assign_attrs(stopped=str(error))
                    error.add_note(
                        "What was recorded until then is in this error's `result`. The rest is "
                        "NaN, as are worlds that had not begun."
                    )
                    raise
                if self._checkpoint:
                    self._checkpoint.commit(ensemble.seed)
        # A live world that had failed before has been warned of, and has no reason.
        ensemble.warn_of_failures(why for c in self._chunks for _, why in c.failures if why)
        return self._recorder.dataset(unit, self._chunks)

    def values(
        self, at_each_step: ShowProgress
    ) -> tuple[dict[str, np.ndarray], list[tuple[int, str]]]:
        """Run. Returns each array or table, and the failures, counted from the first world."""
        with Progress("", 1, at_each_step) as bar:
            self._program.workers.each(partial(self._run_chunk, bar=bar), self._chunks)
        store, chunks, first = self._store, self._chunks, self._chunks[0].worlds.start
        found = {
            name: store.array(name, chunks)
            if isinstance(own, tuple)
            else as_records(store.table(name, chunks), own)
            for name, own in self._layout.items()
        }
        return found, [(c.worlds[k] - first, why) for c in chunks for k, why in c.failures]

    def _run_chunk(self, chunk: Chunk, bar: Progress) -> None:
        worlds, checkpoint = chunk.worlds, self._checkpoint
        if checkpoint and checkpoint.is_due.is_set():
            return
        if self._live:
            batch = self._live[worlds]
            batch.backend = self._program.workers.backend
        else:
            batch = self._program.new_batch(self._ensemble, worlds, self._limit)
            if not (checkpoint or any(o.statistic in LISTED for o in self._outputs.values())):
                for table in batch.tables.values():
                    table.lay_out(self._program.unread_columns(batch.model))
        known = set(batch.reasons)
        try:
            self._open(batch, chunk)
            records = record_observer(self._recorder, batch, chunk)
            observers: list[Observer] = [records]
            observers += (
                [_ProgressObserver(bar, batch, float(np.ptp(self.times)))] if bar.is_read else []
            )
            observers += [SaveObserver(checkpoint)] if checkpoint else []
            try:
                self._program.advance(batch, self.times.item(-1), observers)
            finally:
                chunk.steps = batch.steps_taken
                records.flush(batch)
            if checkpoint:
                self._save(checkpoint, batch, chunk)
        except MemoryError as error:
            is_ours, unit = isinstance(error, MemoryLimitError), self._timeline.unit
            raise MemoryLimitError(
                f"{error if is_ours else 'The machine ran out of memory'} at {unit.text} "
                f"{self._reached(chunk) / unit.scale:.4g}, so the run stopped. Check what limits "
                "the population, use more animals per_record, or raise the limit with the "
                "`memory` option."
            ) from None
        finally:
            chunk.failures = [(w, "" if w in known else why) for w, why in batch.reasons.items()]
            batch.mass_balance, batch.births = None, {}
            if self._live:
                batch.unbind()
            else:
                self._program.finish(batch)

    def _open(self, batch: Batch, chunk: Chunk) -> None:
        if not chunk.records:
            if not self._live:
                self._program.begin(batch)
            self._recorder.start(batch, with_founders=True)
            return
        assert self._checkpoint and isinstance(self._store, DiskStore)
        self._recorder.start(batch, with_founders=False)
        fill(batch, self._checkpoint.arrays_of(self._store, chunk))
        steps, batch.reasons = batch.model._steps, dict(chunk.failures)
        batch.steps_taken = chunk.steps
        batch.time = steps.time(chunk.steps) if steps.dt else self.times.item(chunk.steps)

    def _save(self, checkpoint: Checkpoint, batch: Batch, chunk: Chunk) -> None:
        assert isinstance(self._store, DiskStore)
        self._recorder.take_births(batch, chunk)
        chunk.state = None
        all_worlds = self._ensemble.size * self._ensemble.world_bytes
        if chunk.records < len(self.times) or all_worlds <= _MOST_KEPT:
            checkpoint.keep(self._store, chunk, batch)

    def _reached(self, chunk: Chunk) -> float:
        recorded = float(self.times[max(chunk.records - 1, 0)])
        return max(recorded, self._ensemble.model._steps.time(chunk.steps))


class _ProgressObserver(Observer):
    """A function hears of every hundredth of a chunk's run."""

    is_polled = True

    def __init__(self, bar: Progress, batch: Batch, length: float) -> None:
        self._bar, self._counted = bar, batch.time
        self._every = length / 100 if bar.is_reported and batch.model._dt else math.inf
        self.due = batch.time + self._every

    def look(self, batch: Batch) -> bool:
        self._bar.add(batch.size * (batch.time - self._counted))
        self._counted, self.due = batch.time, batch.time + self._every
        return False

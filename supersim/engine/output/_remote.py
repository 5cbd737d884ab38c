"""One model's run on a cluster. Its chunks are those of a local run, so its bits are too."""

from __future__ import annotations

import hashlib
import shutil
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError
from supersim.core.files import check_folder, explaining_no_room, held_by_one_run
from supersim.engine.backends._dask import Cluster
from supersim.engine.backends._devices import checked_device
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._program import Program
from supersim.engine.loop._progress import Progress, ShowProgress
from supersim.engine.loop._timeline import Timeline
from supersim.engine.output._cluster_store import ClusterStore, Share
from supersim.engine.output._identity import identity
from supersim.engine.output._recorder import Recorder, chosen_outputs, layout_of
from supersim.engine.output._recording import Recording
from supersim.engine.output._stores import Chunk, MemoryStore, record_bytes
from supersim.engine.state._memory import MemoryLimit, worker_memory_limit

# A share is a worker's task. There are enough to keep many busy, and few enough to keep track of.
_SHARES, _SHARE_BYTES = 1024, 64e6
_SECONDS_TO_CHECK = 5


@dataclass(frozen=True)
class _Job:
    ensemble: Ensemble
    timeline: Timeline
    record: Sequence[str]
    threads: int
    device: str
    memory: str | None
    chunk: int = 0
    store: ClusterStore | None = None

    def __call__(self, worlds: range) -> Share:
        whole = worker_memory_limit() if self.memory is None else MemoryLimit(self.memory)
        with whole.part() as limit:
            return self._run(worlds, limit)

    def _run(self, worlds: range, limit: MemoryLimit) -> Share:
        program = Program(self.ensemble.model, self.threads, self.device)
        chunks = [worlds[k : k + self.chunk] for k in range(0, len(worlds), self.chunk)]
        recording = Recording(
            self.ensemble, program, self.timeline, self.record, limit, chunks=chunks
        )
        due = 0.0

        def give_up_if_abandoned(_: float) -> None:
            nonlocal due
            if self.store and time.monotonic() > due:
                self.store.check()
                due = time.monotonic() + _SECONDS_TO_CHECK

        share = Share(*recording.values(give_up_if_abandoned))
        if self.store is None:
            return share
        self.store.put(worlds, share)
        return Share({}, share.failures)


class RemoteRecording:
    """As `Recording`. Workers write to a store at `path`, or else send their results back."""

    def __init__(
        self,
        cluster: Cluster,
        ensemble: Ensemble,
        timeline: Timeline,
        record: Sequence[str],
        limit: MemoryLimit,
        path: Path | None,
        *,
        threads: Any,
        device: Any,
        memory: str | None,
        variant_bytes: int,
    ) -> None:
        self._variant_bytes = variant_bytes
        self._cluster, self._ensemble, self._timeline = cluster, ensemble, timeline
        self._outputs, self._limit = chosen_outputs(ensemble.model, record), limit
        self._layout, self._path = layout_of(ensemble.model, self._outputs), path
        threads = Program(ensemble.model, 1 if threads is None else threads).workers.threads
        self._job = _Job(ensemble, timeline, record, threads, checked_device(device), memory)
        self.bytes = ensemble.size * timeline.records * record_bytes(self._layout)
        if path is None:
            limit.require(self.bytes, "for its result", "Stream it to a file with out=")

    def try_one_world(self) -> None:
        """Left to the workers, since this machine may be too small for even one world."""

    def run(self, progress: ShowProgress) -> xr.Dataset:
        ensemble, times, cut = self._ensemble, self._timeline.times(), self._cut()
        store: Any = None
        if self._path:
            store = ClusterStore(self._path, ensemble, self._layout, len(times))
            about = {"the times that it records": f"#{hashlib.sha256(times.data).hexdigest()}"}
            about["its device"] = self._job.device
            cut = store.open(identity(ensemble, self._outputs) | about, ensemble.seed, cut)
        job, shares = replace(self._job, chunk=cut[0], store=store), ensemble.chunks(cut[1])
        chunks: dict[range, Any] = {worlds: store and store.finished(worlds) for worlds in shares}
        store = store or MemoryStore(
            ensemble, self._layout, len(times), self._limit, None, self._variant_bytes
        )
        todo = [worlds for worlds in shares if chunks[worlds] is None]
        done = ensemble.size - sum(map(len, todo))
        if done and self._path:
            taken = f"{done:,} of {ensemble.size:,} worlds were done before, in {self._path.parent}"
            warnings.warn(f"{taken}. To start afresh, remove it.", stacklevel=1)
        with Progress(ensemble.model.name, ensemble.size, progress, done) as bar:
            for number, share in self._cluster.each(job, todo):
                worlds = todo[number]
                chunks[worlds] = Chunk(worlds, records=len(times), failures=share.failures)
                for name, values in share.values.items():
                    store.put_whole(name, worlds, values)
                bar.add(len(worlds))
        finished = list(chunks.values())
        ensemble.warn_of_failures(why for chunk in finished for _, why in chunk.failures)
        recorder = Recorder(ensemble, self._outputs, times, store)
        return recorder.dataset(self._timeline.unit, finished)

    def _cut(self) -> tuple[int, int]:
        ensemble = self._ensemble
        chunk = ensemble.chunk_size(self._job.device)
        fitting = _SHARE_BYTES / max(chunk * self.bytes / ensemble.size, 1)
        return chunk, chunk * int(np.clip(ensemble.size / chunk / _SHARES, 1, max(fitting, 1)))


@contextmanager
def holding_stores(folder: Path, *, is_temporary: bool) -> Iterator[None]:
    """Keep other runs out of the folder of a run's stores.

    A temporary folder goes once the run has succeeded, or if it has nothing finished to keep.
    """
    check_folder(folder)
    if is_temporary and any(
        p.name != "checkpoint.lock" and not p.match("worlds-*.zarr") for p in folder.glob("*")
    ):
        raise ModelError(f"{folder} is in the way of this run's parts. Choose another name.")
    is_kept = True  # another run's is never removed
    try:
        with held_by_one_run(folder), explaining_no_room(folder):
            is_kept = not is_temporary
            yield
    except BaseException as error:
        if any(folder.glob("worlds-*.zarr/done/*.json")):
            is_kept = True
            error.add_note(f"{folder} keeps its finished worlds, from which their run can go on.")
        raise
    finally:
        if not is_kept:
            shutil.rmtree(folder, ignore_errors=True)

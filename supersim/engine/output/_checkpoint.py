"""A folder from which a run goes on after it was stopped or killed.

`checkpoint.json` is the only file that is ever replaced, and says how much of the others is valid.
"""

from __future__ import annotations

import math
import signal
import threading
import time
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from supersim.compiler import stopped_by
from supersim.core import version
from supersim.core.files import flush
from supersim.engine.loop._observer import Observer
from supersim.engine.output._batch_arrays import arrays_of
from supersim.engine.output._run_state import RunState, SavedRun, StateFile, write_arrays
from supersim.engine.output._stores import Chunk, DiskStore
from supersim.engine.state._batch import Batch

INDEX = "checkpoint.json"
# After a signal, a rule's loop may go on for these seconds, and this many of the longest step yet.
_GRACE, _GRACE_STEPS = 2.0, 3


class Checkpoint:
    """Of a folder that this run alone holds."""

    def __init__(self, folder: Path, every: float, variants: list[str]) -> None:
        self._folder, self._every = folder, every
        self._file = StateFile(
            folder / INDEX,
            f"The checkpoint {folder}",
            "Run the same as before, or choose another folder.",
            "Restore it from a copy, or start again in another folder.",
        )
        is_begun = self._file.path.exists() or any(folder.glob("worlds-*/*.bin"))
        self.saved = self._file.read() if is_begun else None
        if self.saved and self.saved.version != version():
            warnings.warn(
                f"{folder} was saved by SuperSim {self.saved.version}, so the result may differ "
                "from that of a run by one version alone.",
                stacklevel=2,
            )
        if self.saved and list(self.saved.runs) != variants:
            raise self._file.different("its variants")
        #: Set when every thread should save its chunk and return.
        self.is_due = threading.Event()
        self._runs: dict[str, SavedRun] = {}
        self._stores: dict[str, DiskStore] = {}
        self._signal, self._deadline, self._signal_time, self._longest_step = 0, 0.0, 0.0, 0.0

    def join(
        self,
        name: str,
        identity: dict[str, str],
        times: np.ndarray,
        store: DiskStore,
        chunks: list[Chunk],
    ) -> list[Chunk]:
        """The chunks as far as they had come. A run may be longer than the one that was saved."""
        if self.saved:
            self._file.check(saved := self.saved.runs[name], identity)
            (records, checksum), chunks = saved.details["times"], saved.chunks
            if _checksum(times[:records]) != checksum:
                raise self._file.different(
                    "the times that it records (a run may only be made longer, at the same "
                    "`every`, and from an end that falls on it)"
                )
            for chunk in chunks:
                if damaged := store.damaged(chunk):
                    raise self._file.damaged(damaged)
                if 0 < chunk.records < len(times):
                    self.arrays_of(store, chunk)
        self._runs[name] = SavedRun(identity, chunks, {"times": [len(times), _checksum(times)]})
        self._stores[name] = store
        return chunks

    def arrays_of(self, store: DiskStore, chunk: Chunk) -> Mapping[str, np.ndarray]:
        if chunk.state is None:
            raise self._file.different("its duration (its worlds were too large to keep)")
        return self._file.read_arrays(store.folder / chunk.state)

    def keep(self, store: DiskStore, chunk: Chunk, batch: Batch) -> None:
        """Write a chunk's state under a new name. It counts once `commit` has named it."""
        chunk.state = f"state-{chunk.worlds.start}-{chunk.steps}-{chunk.records}.npz"
        write_arrays(store.folder / chunk.state, arrays_of(batch))

    def commit(self, seed: int) -> None:
        for store in self._stores.values():
            if store.folder.exists():
                store.flush()
        flush(self._folder)
        self._file.write(RunState(seed, self._runs))
        for name, store in self._stores.items():
            named = {chunk.state for chunk in self._runs[name].chunks}
            for path in store.folder.glob("state-*.npz"):
                if path.name not in named:
                    path.unlink()
        self._deadline = time.monotonic() + self._every
        self.is_due.clear()
        if self._signal:
            raise self._stop()

    def should_pause(self, seconds: float) -> bool:
        """Asked only after a step, which took so long, so that every round makes progress."""
        self._longest_step = max(self._longest_step, seconds)
        if self._signal or time.monotonic() > self._deadline:
            self.is_due.set()
        return self.is_due.is_set()

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM wait for the next save, unless a rule's loop goes on and on.

        A second Ctrl-C does not wait. Neither way saves a step that has not ended.
        """

        def stop_if_overdue() -> None:
            waited = time.monotonic() - self._signal_time
            if self._signal and waited > _GRACE + _GRACE_STEPS * self._longest_step:
                raise self._stop(is_saved=False)

        def note(number: int, frame: Any) -> None:
            if self._signal == number == signal.SIGINT:
                raise self._stop(is_saved=False)
            stop_if_overdue()
            self._signal_time, self._signal = self._signal_time or time.monotonic(), number

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        before = {number: signal.signal(number, note) for number in numbers}
        try:
            with stopped_by(stop_if_overdue):
                yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self._signal:
            raise self._stop()

    def _stop(self, is_saved: bool = True) -> BaseException:
        stop = (
            KeyboardInterrupt() if self._signal == signal.SIGINT else SystemExit(128 + self._signal)
        )
        how = ", and saved" if is_saved else " within a step. The last save is"
        stop.add_note(f"Stopped{how} in {self._folder}. Run the same again to go on.")
        return stop


class SaveObserver(Observer):
    """Pauses a chunk when a save is due. It first looks after one step."""

    is_polled = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._looked = checkpoint, time.monotonic()

    def look(self, batch: Batch) -> bool:
        began, self._looked = self._looked, time.monotonic()
        self.due = math.inf
        return self._checkpoint.should_pause(self._looked - began)


def _checksum(times: np.ndarray) -> int:
    return zlib.crc32(times.astype("<f8").tobytes())

"""A folder from which a run goes on after it was stopped or killed.

`checkpoint.json` is the only file that is ever replaced, and says how much of the others is valid.
"""

from __future__ import annotations

import dataclasses
import json
import os
import signal
import threading
import time
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from supersim.compiler._interrupts import stopped_by
from supersim.core._errors import ModelError, check_format
from supersim.core._version import version
from supersim.core.files._atomic import flush, held_by_one_run, replacing
from supersim.engine.loop._observer import Observer
from supersim.engine.output import _checkpoint
from supersim.engine.output._identity import difference
from supersim.engine.output._stores import Chunk, DiskStore
from supersim.engine.state._batch import Batch

FORMAT_VERSION = 1
_INDEX = "checkpoint.json"
# After a signal, a rule's loop may go on for these seconds, and this many of the longest step yet.
_GRACE, _GRACE_STEPS = 2.0, 3


class Checkpoint:
    """Use it in a `with`, which keeps other runs out of the folder."""

    def __init__(self, folder: Path, every: float) -> None:
        self.folder, self._every = folder, every
        #: Set when every thread should save its chunk and return.
        self.is_due = threading.Event()
        self._runs: dict[str, tuple[dict[str, Any], DiskStore, dict[range, Chunk]]] = {}
        self._saved: dict[str, Any] = {}
        self._signal, self._deadline, self._held = 0, 0.0, ExitStack()
        self._signal_time = self._longest_step = 0.0

    def __enter__(self) -> Checkpoint:
        with ExitStack() as held:
            held.enter_context(held_by_one_run(self.folder))
            self._saved, self._held = self._read(), held.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    @property
    def seed(self) -> int | None:
        return self._saved.get("seed")

    def identity_of(self, name: str) -> dict[str, str]:
        """That of a variant, or nothing if none has been saved."""
        return self._saved["runs"][name]["identity"] if self._saved else {}

    def check_variants(self, names: list[str]) -> None:
        if self._saved and list(self._saved["runs"]) != names:
            raise self._refusal("its variants")

    def join(
        self,
        name: str,
        identity: dict[str, str],
        times: np.ndarray,
        store: DiskStore,
        chunks: dict[range, Chunk],
    ) -> dict[range, Chunk]:
        """The chunks as far as they had come. A run may be longer than the one that was saved."""
        if self._saved:
            saved = self._saved["runs"][name]
            if found := difference(saved["identity"], identity):
                raise self._refusal(found)
            if _sum(times[: saved["times"][0]]) != saved["times"][1]:
                raise self._refusal(
                    "the times that it records (a run may only be made longer, at the same "
                    "`every`, and from an end that falls on it)"
                )
            chunks = {range(*c.pop("worlds")): Chunk(**c) for c in saved["chunks"]}
            for worlds, chunk in chunks.items():
                if damaged := store.damaged(worlds, chunk):
                    raise self._damaged(damaged)
                if 0 < chunk.records < len(times):
                    if chunk.state is None:
                        raise self._refusal("its duration (its worlds were too large to keep)")
                    self.state_of(store, chunk)
        about = {"identity": identity, "times": [len(times), _sum(times)]}
        self._runs[name] = about, store, chunks
        return chunks

    def state_of(self, store: DiskStore, chunk: Chunk) -> Mapping[str, np.ndarray]:
        path = store.folder / str(chunk.state)
        try:
            return _checkpoint.read_arrays(path)
        except (ModelError, FileNotFoundError):
            raise self._damaged(path) from None

    def keep(self, store: DiskStore, worlds: range, chunk: Chunk, batch: Batch) -> None:
        """Write a chunk's state under a new name. It counts once `commit` has named it."""
        chunk.state = f"state-{worlds.start}-{chunk.steps}-{chunk.records}.npz"
        arrays = _checkpoint.arrays_of(batch)
        entries = batch.mass_balance.entries if batch.mass_balance else {}
        arrays |= {f"ledger/{name}": values for name, values in entries.items()}
        with (store.folder / chunk.state).open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())

    def commit(self, seed: int) -> None:
        runs = {}
        for name, (about, store, chunks) in self._runs.items():
            if store.folder.exists():
                store.flush()
            listed = [
                {"worlds": [w.start, w.stop]} | dataclasses.asdict(c) for w, c in chunks.items()
            ]
            runs[name] = about | {"chunks": listed}
        body = {"version": version(), "seed": seed, "runs": runs}
        flush(self.folder)
        with replacing(self.folder / _INDEX) as draft:
            head = {"format_version": FORMAT_VERSION, "crc32": _sum(body)}
            draft.write_text(json.dumps(head | body), encoding="utf-8")
        for _, store, chunks in self._runs.values():
            named = {chunk.state for chunk in chunks.values()}
            for path in store.folder.glob("state-*.npz"):
                if path.name not in named:
                    path.unlink()
        self._deadline = time.monotonic() + self._every
        self.is_due.clear()
        if self._signal:
            raise self._stop()

    def should_pause(self, began: float) -> bool:
        """Asked after a step that `began` then, so that every round makes progress."""
        now = time.monotonic()
        self._longest_step = max(self._longest_step, now - began)
        if self._signal or now > self._deadline:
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
        stop.add_note(f"Stopped{how} in {self.folder}. Run the same again to go on.")
        return stop

    def _read(self) -> dict[str, Any]:
        path = self.folder / _INDEX
        if not path.exists():
            if any(self.folder.glob("worlds-*/*.bin")):
                raise self._damaged(path)
            return {}
        try:
            saved = json.loads(path.read_text(encoding="utf-8"))
            form, expected = saved.pop("format_version"), saved.pop("crc32")
        except (AttributeError, KeyError, TypeError, ValueError):
            raise self._damaged(path) from None
        check_format(form, FORMAT_VERSION, path)
        if _sum(saved) != expected:
            raise self._damaged(path)
        if saved["version"] != version():
            warnings.warn(
                f"{self.folder} was saved by SuperSim {saved['version']}, so the result may differ "
                "from that of a run by one version alone.",
                stacklevel=2,
            )
        return saved

    def _refusal(self, found: str) -> ModelError:
        return ModelError(
            f"The checkpoint {self.folder} is of another model or run, which differs in {found}. "
            "It is left as it was. Run the same as before, or choose another folder."
        )

    def _damaged(self, path: Path) -> ModelError:
        return ModelError(
            f"The checkpoint {self.folder} is damaged: {path} is missing, cut short or changed. "
            "It is left as it was. Restore it from a copy, or start again in another folder."
        )


class SaveObserver(Observer):
    """Pauses a chunk when a save is due."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._looked = checkpoint, time.monotonic()

    def look(self, batch: Batch) -> bool:
        began, self._looked = self._looked, time.monotonic()
        return self._checkpoint.should_pause(began)


def _sum(data: Any) -> int:
    is_array = isinstance(data, np.ndarray)
    return zlib.crc32(data.astype("<f8").tobytes() if is_array else json.dumps(data).encode())

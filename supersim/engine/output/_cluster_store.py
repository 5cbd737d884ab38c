"""The Zarr store that the workers of a cluster write a run to, each its own share of the worlds.

A variable is an array of (worlds, times, ...), cut where the shares are, so no two workers touch
one file. A share counts once its note under `done/` is there, and its checksum still holds.
"""

import json
import math
import os
import secrets
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from supersim.core import ModelError
from supersim.engine.backends._dask import check_visible
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.output._run_state import RunState, SavedRun, StateFile
from supersim.engine.output._stores import Chunk, Layout

_BLOCK_VALUES = 1_000_000


@dataclass
class Share:
    """What some consecutive worlds recorded: arrays, or sorted rows, and which failed and why."""

    values: dict[str, np.ndarray]
    failures: list[tuple[int, str]]

    @property
    def checksum(self) -> int:
        found = 0
        for name in sorted(self.values):
            found = zlib.crc32(self.values[name].tobytes(), found)
        return found


def saved_state(path: Path) -> RunState | None:
    """What the store at `path` says of its run, if there is one yet."""
    if (file := _header(path)).path.exists():
        return file.read()
    if path.is_file() or (any(path.glob("[!.]*")) and not (path / ".zgroup").exists()):
        raise ModelError(f"{path} is in the way of this run's parts. Choose another name.")
    return None


def _header(path: Path) -> StateFile:
    return StateFile(
        path / ".zattrs",
        f"The store {path}",
        "Run the same as before, remove it, or write elsewhere.",
        "Remove it, to start the run again.",
    )


class ClusterStore:
    """Light enough to send to a worker, which opens the store by its path."""

    def __init__(self, path: Path, ensemble: Ensemble, layout: Layout, times: int) -> None:
        self.path, self._layout, self._times = path.absolute(), layout, times
        self._shape, self._size = ensemble.shape, ensemble.size
        self._token = secrets.token_hex(8)

    def open(self, identity: dict[str, str], seed: int, cut: tuple[int, int]) -> tuple[int, int]:
        """Create the store or take it up. Returns its `cut`: the worlds in a chunk and a share."""
        if state := saved_state(self.path):
            _header(self.path).check(saved := state.runs[""], identity)
            self._token = saved.details["token"]
            return tuple(saved.details["cut"])
        group = zarr.open_group(str(self.path), mode="w", zarr_format=2)
        for name, own in self._layout.items():
            if isinstance(own, tuple):
                times = max(1, min(self._times, _BLOCK_VALUES // max(1, cut[1] * math.prod(own))))
                group.create_array(
                    name,
                    shape=(self._size, self._times, *own),
                    chunks=(cut[1], times, *(max(1, n) for n in own)),
                    dtype="<f8",
                    fill_value=math.nan,
                )
        for name in ("done", "rows"):
            group.create_group(name)
        run = SavedRun(identity, [], {"cut": cut, "token": self._token})
        _header(self.path).write(RunState(seed, {"": run}))
        return cut

    def check(self) -> None:
        """A cancelled task runs on, and must not write to a later run's store of the same name."""
        check_visible(self.path)
        state = saved_state(self.path)
        if not state or state.runs[""].details["token"] != self._token:
            raise ModelError(f"{self.path} was replaced while this run was writing to it.")

    def put(self, worlds: range, share: Share) -> None:
        for name, values in share.values.items():
            self.check()
            if values.dtype.names:
                words = values.view("<i8").reshape(len(values), len(values.dtype.names))
                place = str(self._rows_path(name, worlds))
                zarr.create_array(place, data=words, zarr_format=2, overwrite=True)
            elif values.size:
                self._array(name)[worlds.start : worlds.stop] = values
        note = self._note(worlds)
        draft = note.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps([share.checksum, share.failures]), encoding="utf-8")
        os.replace(draft, note)

    def finished(self, worlds: range) -> Chunk | None:
        """None if the share is missing or damaged."""
        try:
            checksum, failures = json.loads(self._note(worlds).read_text(encoding="utf-8"))
            values = {
                name: self._array(name)[worlds.start : worlds.stop]
                if isinstance(own, tuple)
                else self._rows(name, worlds)
                for name, own in self._layout.items()
            }
        except Exception:  # each codec has errors of its own
            return None
        is_whole = Share(values, failures).checksum == checksum
        return Chunk(worlds, records=self._times, failures=failures) if is_whole else None

    def array(self, name: str, chunks: Sequence[Chunk]) -> Any:
        import dask.array

        stored = self._array(name)
        shape = (*self._shape, *stored.shape[1:])
        return dask.array.from_zarr(stored).reshape(shape) if stored.size else np.empty(shape)

    def table(self, name: str, chunks: Sequence[Chunk]) -> Any:
        import dask
        import dask.array

        dtype, read = self._layout[name], dask.delayed(self._rows)
        pieces = [
            dask.array.from_delayed(read(name, chunk.worlds), (size,), dtype)
            for chunk in chunks
            if (size := zarr.open_array(str(self._rows_path(name, chunk.worlds))).shape[0])
        ]
        return dask.array.concatenate(pieces) if pieces else np.empty(0, dtype)

    def _array(self, name: str) -> Any:
        return zarr.open_array(str(self.path / name), mode="r+", zarr_format=2)

    def _rows(self, name: str, worlds: range) -> np.ndarray:
        words = zarr.open_array(str(self._rows_path(name, worlds)), mode="r")[...]
        return np.ascontiguousarray(words).reshape(-1).view(self._layout[name])

    def _rows_path(self, name: str, worlds: range) -> Path:
        return self.path / "rows" / f"{name}-{worlds.start}"

    def _note(self, worlds: range) -> Path:
        return self.path / "done" / f"{worlds.start}.json"

"""Where a run keeps what it has recorded: in memory, or in files that grow as it goes."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from supersim.core.files import flush
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.output._row_columns import RowColumns
from supersim.engine.output._row_files import RowFile, as_records, sort_into
from supersim.engine.state._memory import MemoryLimit

_BLOCK_VALUES = 250_000
#: For each variable, the shape of one world's values at one time, or the type of its rows.
Layout = Mapping[str, Any]


@dataclass
class Chunk:
    """How far one chunk of worlds has come."""

    worlds: range
    steps: int = 0
    records: int = 0
    #: For each variable on disk, the CRC-32 of what the chunk has written, and its number of rows.
    sums: dict[str, int] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    #: The worlds that have failed, counted within the chunk, and why each did.
    failures: list[tuple[int, str]] = field(default_factory=list)
    #: The checkpoint's file of its state.
    state: str | None = None


class MemoryStore:
    """Threads write to separate worlds of an array, so that needs no lock."""

    def __init__(
        self,
        ensemble: Ensemble,
        layout: Layout,
        times: int,
        limit: MemoryLimit,
        part: range | None = None,
        variant_bytes: int = 0,
    ) -> None:
        """With `part`, it holds only those worlds, along one dimension. See `RowColumns` too."""
        size, self._first = (len(part), part.start) if part else (ensemble.size, 0)
        limit.charge(size * times * record_bytes(layout), "The result")
        self._shape = (size,) if part else ensemble.shape
        self._arrays = {
            name: np.full((size, times, *shape), np.nan)
            for name, shape in layout.items()
            if isinstance(shape, tuple)
        }
        self._rows = {
            name: RowColumns(name, kind, len(ensemble.dims), variant_bytes, limit)
            for name, kind in layout.items()
            if isinstance(kind, np.dtype)
        }

    def put(self, name: str, chunk: Chunk, values: np.ndarray) -> None:
        """The chunk's next records, by time and then by world."""
        first, times = (
            chunk.worlds.start - self._first,
            slice(chunk.records, chunk.records + len(values)),
        )
        into = self._arrays[name][first : first + len(chunk.worlds), times].swapaxes(0, 1)
        into[...] = values.reshape(into.shape)

    def put_whole(self, name: str, worlds: range, values: np.ndarray) -> None:
        """All the times, or all the rows, of some worlds."""
        if name in self._rows:
            self._rows[name].append({key: values[key] for key in values.dtype.names or ()})
        else:
            self._arrays[name][worlds.start : worlds.stop] = values

    def append(self, name: str, chunk: Chunk, columns: Mapping[str, Any]) -> None:
        self._rows[name].append(columns)

    def array(self, name: str, chunks: Sequence[Chunk]) -> Any:
        return self._arrays[name].reshape(self._shape + self._arrays[name].shape[1:])

    def table(self, name: str, chunks: Sequence[Chunk]) -> Any:
        """The sorted columns, of which the store keeps nothing."""
        return self._rows[name].take_sorted()


class DiskStore:
    """A file of little-endian float64 for each variable, by time and then by world.

    Tracks and pedigrees have a file for each chunk. Only what a `Chunk` counts is valid: a resumed
    run writes over whatever lies beyond. `array` and `table` give lazy Dask arrays.
    """

    def __init__(self, ensemble: Ensemble, layout: Layout, times: int, folder: Path) -> None:
        self._ensemble, self._layout, self._times, self.folder = ensemble, layout, times, folder
        self._paths = {name: folder / f"{k}.bin" for k, name in enumerate(sorted(layout))}
        self._unflushed: set[Path] = set()

    def put(self, name: str, chunk: Chunk, values: np.ndarray) -> None:
        size, width = self._ensemble.size, self._width(name)
        pieces = [values] if len(chunk.worlds) == size else values
        for time, piece in enumerate(pieces, chunk.records):
            data = np.ascontiguousarray(piece, "<f8").tobytes()
            self._write(self._paths[name], (time * size + chunk.worlds.start) * width, data)
            chunk.sums[name] = zlib.crc32(data, chunk.sums.get(name, 0))

    def append(self, name: str, chunk: Chunk, columns: Mapping[str, Any]) -> None:
        rows = as_records(columns, self._layout[name])
        data, before = rows.tobytes(), chunk.rows.get(name, 0)
        self._write(self._row_file(name, chunk).path, before * rows.itemsize, data)
        chunk.sums[name] = zlib.crc32(data, chunk.sums.get(name, 0))
        chunk.rows[name] = before + len(rows)

    def flush(self) -> None:
        for path in (*self._unflushed, self.folder):
            flush(path)
        self._unflushed.clear()

    def damaged(self, chunk: Chunk) -> Path | None:
        """The first file that does not hold what the chunk wrote."""
        for name, expected in chunk.sums.items():
            pieces: Iterator[np.ndarray]
            if isinstance(self._layout[name], np.dtype):
                file = self._row_file(name, chunk)
                path, pieces = file.path, file.blocks()
            else:
                path, worlds, times = self._paths[name], chunk.worlds, range(chunk.records)
                step = max(1, 8 * _BLOCK_VALUES // max(len(worlds) * self._width(name), 1))
                pieces = (self._read(name, worlds, times[k : k + step]) for k in times[::step])
            found = 0
            try:
                for piece in pieces:
                    found = zlib.crc32(piece.tobytes(), found)
            except FileNotFoundError:
                return path
            if found != expected:
                return path
        return None

    def array(self, name: str, chunks: Sequence[Chunk]) -> Any:
        import dask.array

        sizes, own = self._ensemble.shape, self._layout[name]
        if not math.prod(own):
            return np.empty((*sizes, self._times, *own))
        reached = np.repeat([c.records for c in chunks], [len(c.worlds) for c in chunks])

        def block(block_info: Any) -> np.ndarray:
            *corners, (begin, end) = block_info[None]["array-location"][: len(sizes) + 1]
            first, last = np.ravel_multi_index([(a, b - 1) for a, b in corners], sizes)
            values = self._read(name, range(first, last + 1), range(begin, end))
            values[np.arange(begin, end)[:, None] >= reached[first : last + 1]] = np.nan
            return values.swapaxes(0, 1).reshape(block_info[None]["chunk-shape"])

        # A block holds worlds that follow one another: as many as fit beside all the times, yet
        # enough that the file is not read a few bytes at a time.
        room = max(1, _BLOCK_VALUES // math.prod(own))
        worlds = min(self._ensemble.size, max(room // self._times, 512 // math.prod(own), 1))
        lengths = [max(1, worlds // math.prod(sizes[k + 1 :])) for k in range(len(sizes))]
        cuts = dask.array.core.normalize_chunks(
            (*lengths, max(1, room // worlds), *own), (*sizes, self._times, *own)
        )
        empty = np.empty((0,) * len(cuts))
        return dask.array.map_blocks(block, chunks=cuts, meta=empty, name=self._key(name))

    def table(self, name: str, chunks: Sequence[Chunk]) -> Any:
        import dask.array

        files = [self._row_file(name, chunk) for chunk in chunks]
        whole = sort_into(self._paths[name].with_suffix(".sorted"), files)
        if not whole.shape[0]:
            return np.empty(0, whole.dtype)
        empty = np.empty(0, whole.dtype)
        return dask.array.from_array(whole, whole.block, name=self._key(name), meta=empty)

    def _key(self, name: str) -> str:
        return f"{self._paths[name]}-{id(self)}"

    def _width(self, name: str) -> int:
        return int(record_bytes({name: self._layout[name]}))

    def _row_file(self, name: str, chunk: Chunk) -> RowFile:
        path = self._paths[name].with_suffix(f".{chunk.worlds.start}.bin")
        return RowFile(path, self._layout[name], chunk.rows.get(name, 0))

    def _write(self, path: Path, place: int, data: bytes) -> None:
        if path not in self._unflushed:
            self.folder.mkdir(exist_ok=True)
            path.touch()
            self._unflushed.add(path)
        with open(path, "r+b") as file:
            file.seek(place)
            file.write(data)

    def _read(self, name: str, worlds: range, times: range) -> np.ndarray:
        """Of shape (times, worlds, values). What the file lacks is NaN."""
        width, size = self._width(name), self._ensemble.size
        values = np.full((len(times), len(worlds), width // 8), np.nan, "<f8")
        if values.size and self._paths[name].exists():
            with open(self._paths[name], "rb") as file:
                for time, row in zip(
                    times, [values] if len(worlds) == size else values, strict=False
                ):
                    file.seek((time * size + worlds.start) * width)
                    file.readinto(row.data.cast("B"))
        return values


def record_bytes(layout: Layout) -> float:
    """For one world at one time, rows aside."""
    return 8.0 * sum(math.prod(shape) for shape in layout.values() if isinstance(shape, tuple))

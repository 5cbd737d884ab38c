"""Rows of tracks and pedigrees in files, and how they are sorted in little memory."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_ORDER = ["world", "id", "time"]
_SAMPLES = 32  # for each part, so that the parts come out about equal


class RowFile:
    """The first rows of a file, as much of an array as Dask asks for."""

    ndim, block = 1, 50_000

    def __init__(self, path: Path, dtype: np.dtype, rows: int) -> None:
        self.path, self.dtype, self.shape = path, dtype, (rows,)

    def __getitem__(self, key: slice | tuple[slice]) -> np.ndarray:
        first, last, _ = (key[0] if isinstance(key, tuple) else key).indices(self.shape[0])
        return np.fromfile(self.path, self.dtype, last - first, offset=first * self.dtype.itemsize)

    def blocks(self) -> Iterator[np.ndarray]:
        return (self[k : k + self.block] for k in range(0, self.shape[0], self.block))


def as_records(columns: Mapping[str, Any], dtype: np.dtype) -> np.ndarray:
    rows: Any = np.empty(len(columns["id"]), dtype)
    for key, values in columns.items():
        rows[key] = values
    return rows


def sorted_rows(rows: np.ndarray) -> np.ndarray:
    return rows[np.lexsort([rows[key] for key in reversed(_ORDER)])]


def sort_into(path: Path, files: Sequence[RowFile]) -> RowFile:
    """The files hold worlds that follow one another, so each is sorted alone."""
    with path.open("wb") as whole:
        for file in files:
            for part in _parts(file, path.with_suffix(".parts")):
                whole.write(sorted_rows(part).tobytes())
    return RowFile(path, files[0].dtype, sum(file.shape[0] for file in files))


def _parts(file: RowFile, folder: Path) -> Iterator[np.ndarray]:
    """Pieces of about a block, each of whose rows all come before those of the next."""
    if file.shape[0] <= file.block:
        yield from file.blocks()
        return
    chance = np.random.default_rng(0)  # the order does not depend on it
    sample = np.concatenate([chance.choice(rows, _SAMPLES) for rows in file.blocks()])
    edges = sorted_rows(sample)[_ORDER][_SAMPLES::_SAMPLES]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for rows in map(sorted_rows, file.blocks()):
        for number, piece in enumerate(np.split(rows, np.searchsorted(rows[_ORDER], edges))):
            with (folder / str(number)).open("ab") as part:
                part.write(piece.tobytes())
    for number in range(len(edges) + 1):
        yield np.fromfile(folder / str(number), file.dtype)
        (folder / str(number)).unlink()
    folder.rmdir()

"""Rows of tracks and pedigrees in memory, by column, and how they are sorted in little more."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from supersim.engine.state._memory import MemoryLimit, blocks

_TO_SORT = 12  # bytes for each row: its place in the order, and one column twice


class RowColumns:
    """Each column grows in one piece, and is a single number for as long as all rows agree in it.

    Args:
        labels: The number of columns that the result has in place of `world`.
        variant: The bytes of a variant's name, if these rows will be joined to other variants'.
    """

    def __init__(
        self, name: str, dtype: np.dtype, labels: int, variant: int, limit: MemoryLimit
    ) -> None:
        self._name, self._limit, self._lock = name, limit, threading.Lock()
        self._types = {key: dtype[key] for key in dtype.names or ()} | {"world": np.dtype(np.int32)}
        joined = 2 * variant + dtype.itemsize + 8 * labels if variant else 0
        self._spare, self._size = max(_TO_SORT, 8 * labels) + joined, 0
        self._shared: dict[str, Any] = {}
        self._varying: dict[str, bytearray] = {}

    def append(self, rows: Mapping[str, Any]) -> None:
        """A world's rows must come in order of time. A column may be one number."""
        if not (count := len(rows["id"])):
            return
        with self._lock:
            shared = self._shared if self._size else {k: np.ravel(rows[k])[0] for k in self._types}
            parting = [key for key, value in shared.items() if np.any(rows[key] != value)]
            self._limit.charge(
                count * (self._spare + sum(self._types[key].itemsize for key in self._varying))
                + (self._size + count) * sum(self._types[key].itemsize for key in parting),
                f"The record of {self._name}",
            )
            for key in parting:
                self._varying[key] = bytearray(self._types[key].type(shared.pop(key)).tobytes())
                self._varying[key] *= self._size
            for key, column in self._varying.items():
                values = np.broadcast_to(rows[key], count)
                column += np.ascontiguousarray(values, self._types[key]).data
            self._shared, self._size = shared, self._size + count

    def take_sorted(self) -> dict[str, np.ndarray]:
        """Give up the columns, in order of world, id and time. A shared number is not repeated."""
        varying, size = self._varying, self._size
        columns = {
            key: np.frombuffer(varying.pop(key), kind)
            if key in varying
            else np.broadcast_to(kind.type(self._shared.get(key, 0)), size)
            for key, kind in self._types.items()
        }
        order = _order([columns[key] for key in ("id", "world") if key not in self._shared], size)
        for key in columns.keys() - self._shared.keys():
            columns[key] = columns[key][order]
        self._shared, self._size = {}, 0
        return columns


def _order(keys: list[np.ndarray], size: int) -> np.ndarray:
    """As `np.lexsort`, for whole numbers from 0 up, and several times faster.

    It is a radix sort. Each digit shares a word with its row's place, so that a plain sort of the
    words is stable and leaves the order in them.
    """
    order, low = np.arange(size, dtype=np.min_scalar_type(size)), np.uint64(size.bit_length())
    for key in keys:
        for shift in range(0, int(key.max(initial=0)).bit_length(), 64 - int(low)):
            words = np.arange(size, dtype=np.uint64)
            for part in blocks(size):
                words[part] |= (key[order[part]] >> shift).astype(np.uint64) << low
            words.sort()
            for part in blocks(size):
                words[part] = order[words[part] & (np.uint64(1) << low) - np.uint64(1)]
            order[:] = words
            del words
    return order

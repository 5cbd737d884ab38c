"""A file for HDF5, which may crash the process if a write fails or if it reads back other bytes."""

import io
import os
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class DeferredErrorFile(io.FileIO):
    """From the first write that fails, it keeps what is written in memory. Closing raises that."""

    def __init__(self, path: Path) -> None:
        self._failure: tuple[int | None, str | None] | None = None
        self._kept: list[tuple[int, bytes]] = []
        self._size = 0
        super().__init__(path, "w+")

    def __exit__(self, *details: Any) -> None:
        self.close()
        self._kept.clear()
        self.checked(None)

    def checked(self, block: T) -> T:
        """Pass lazy data through this, so that no more of it is read after a failure."""
        if self._failure:
            raise OSError(*self._failure)
        return block

    def write(self, data: Any) -> int:
        start, whole = self.tell(), memoryview(data).cast("B")
        self._size = max(self._size, end := start + len(whole))
        try:
            while not self._failure and (done := self.tell() - start) < len(whole):
                super().write(whole[done:])
        except OSError as error:  # not kept itself, since its frames hold HDF5's buffers
            self._failure = error.errno, error.strerror
        if self._failure:
            self._kept.append((start, bytes(whole)))
            self.seek(end)
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        start, whole = self.tell(), memoryview(buffer).cast("B")
        found, end = super().readinto(whole) or 0, start + len(whole)
        whole[found:] = bytes(len(whole) - found)
        for at, data in self._kept:
            if (first := max(at, start)) < (last := min(at + len(data), end)):
                whole[first - start : last - start] = data[first - at : last - at]
        self.seek(end)
        return len(whole)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            return super().seek(self._size + offset)
        return super().seek(offset, whence)

    def truncate(self, size: int | None = None) -> int:
        self._size = self.tell() if size is None else size
        try:
            super().truncate(self._size)
        except OSError as error:
            self._failure = self._failure or (error.errno, error.strerror)
        return self._size

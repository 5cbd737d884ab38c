"""How much memory a run may use, and how much it does use."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import psutil

from supersim.core import MemoryLimitError, ModelError
from supersim.core.units import parse_unit, registry, split

# Python, the compiler and other programs need room too.
_SHARE_OF_FREE = 0.5
#: Items that NumPy works on at a time, so that its temporary arrays stay small.
BLOCK = 2**16
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_UNLIMITED = 2**62  # version 1 of cgroups writes a larger number for no limit


class MemoryLimit:
    """Bytes in use across all threads, against a limit."""

    def __init__(self, limit: Any) -> None:
        self.limit = _SHARE_OF_FREE * _free() if limit is None else in_bytes(limit)
        self._used = 0.0
        self._lock = threading.Lock()
        self._whole: MemoryLimit | None = None

    def require(self, size: float, detail: str, remedy: str) -> None:
        """Refuse a run that is too large before it begins."""
        if self._whole:
            self._whole.require(size, detail, remedy)
        elif self._used + size > self.limit:
            raise MemoryLimitError(
                f"This run needs about {in_words(size)} of memory ({detail}), but may use "
                f"{in_words(self.limit)}. {remedy}, or raise the limit with the `memory` option."
            )

    def charge(self, size: float, what: str) -> None:
        with self._lock:
            if size > 0 and self._used + size > self.limit:
                raise MemoryLimitError(f"{what} passed the memory limit of {in_words(self.limit)}")
            if self._whole:
                self._whole.charge(size, what)
            self._used += size

    @contextmanager
    def part(self) -> Iterator[MemoryLimit]:
        """A limit within this one. Whatever it is charged is given back at the end."""
        part = MemoryLimit(self.limit)
        part._whole = self
        try:
            yield part
        finally:
            self.charge(-part._used, "")


@cache
def worker_memory_limit() -> MemoryLimit:
    """The default limit of a Dask worker, which the tasks on its threads share."""
    return MemoryLimit(None)


def blocks(length: int, width: int = 1) -> list[slice]:
    """Cut so many items, each of `width` numbers, into pieces of about `BLOCK` numbers."""
    step = max(1, BLOCK // max(width, 1))
    return [slice(first, min(first + step, length)) for first in range(0, length, step)]


def in_words(size: float) -> str:
    size = min(size, sys.float_info.max)  # a whole number may be too large for a float
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB" if size < 1e6 else f"{size:.1e} TB"


def in_bytes(limit: Any) -> float:
    number, unit = split(limit, "memory")
    is_size = unit is None or "bit" in str(registry().get_root_units(unit.text)[1])
    if not is_size or number <= 0:
        raise ModelError(f"memory is an amount such as '4 GB', but got {limit!r}.")
    return number if unit is None else number * unit.scale / parse_unit("byte").scale


def _free() -> float:
    """Free memory, within what cgroups, a Dask worker and `ulimit -v` allow."""
    process = psutil.Process()
    own = process.memory_info()
    room = [psutil.virtual_memory().available, *_room_in_cgroups(own.rss)]
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # this is no worker
            if allowed := distributed.get_worker().memory_manager.memory_limit:
                room.append(allowed - own.rss)
    if hasattr(psutil, "RLIMIT_AS") and (allowed := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(allowed - own.vms)
    return float(max(min(room), 2))


def _room_in_cgroups(own: int) -> Iterator[int]:
    """What is left under each limit of this process's cgroup, and of every group above it."""
    for line in _read(_OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):  # version 2 names none
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (_GROUPS / controllers / name for name in (group, *group.parents)):
            names = ("memory.limit_in_bytes",) if controllers else ("memory.max", "memory.high")
            texts = (_read(folder / name).strip() for name in names)
            limit = min((int(text) for text in texts if text.isdigit()), default=_UNLIMITED)
            if limit < _UNLIMITED:
                # Cached files also count toward a limit, but they give way.
                counts = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
                held = ("total_rss", "total_shmem") if controllers else ("anon", "shmem")
                yield limit - max(own, sum(int(counts.get(name, 0)) for name in held))


def _read(path: Path) -> str:
    """Nothing, on a system that lacks the file."""
    try:
        return path.read_text()
    except OSError:
        return ""

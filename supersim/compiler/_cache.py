"""Machine code on disk: one checksummed file for each kernel, in a folder of bounded size.

A file is put in place whole and is never changed, so processes share the folder without a lock.
One that is missing, damaged or cannot be written costs a compilation, and nothing else.
"""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs

#: Bytes. Beyond this, the kernels that were used longest ago are deleted.
SIZE_LIMIT = 500_000_000
#: Bytes put in each folder since its size was checked, which takes long if it is full.
_written: dict[Path, int] = {}


def read_kernel(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, code = stored[:32], stored[32:]
    if checksum != _checksum(path, code):
        return None
    with suppress(OSError):
        os.utime(path)
    return code


def write_kernel(path: Path, code: bytes) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}.nbc")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(path, code) + code)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        _written[path.parent] = _written.get(path.parent, SIZE_LIMIT) + len(code)
        if _written[path.parent] > SIZE_LIMIT / 100:
            _written[path.parent] = 0
            _evict(path.parent)


def cache_folder() -> Path:
    return Path(os.environ.get("SUPERSIM_CACHE") or platformdirs.user_cache_path("supersim"))


def kernel_path(key: str, kind: str = "kernel") -> Path:
    name = hashlib.sha256(key.encode()).hexdigest()[:32]
    return cache_folder() / "kernels" / f"ss_{name}.{kind}.nbc"


def _checksum(path: Path, code: bytes) -> bytes:
    """It covers the name, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _evict(folder: Path) -> None:
    entries = []
    for path in folder.glob("ss_*.nbc"):
        with suppress(OSError):  # another process may have deleted it
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > SIZE_LIMIT:
            with suppress(OSError):
                path.unlink()

"""Machine code on disk: one checksummed file for each kernel, in a folder of bounded size.

A file is put in place whole and is never changed, so processes share the folder without a lock.
One that is missing, damaged or cannot be written costs a compilation, and nothing else.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

#: Bytes. Beyond this, the kernels that were used longest ago are deleted.
SIZE_LIMIT = 500_000_000


class KernelCache(NullCache):
    """Takes the place of a Numba function's own cache, which has no checksum and no limit."""

    def __init__(self, key: str) -> None:
        """`key` must identify the function and all that it depends on."""
        self._key = key

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        path = self._path(signature, context)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, code = stored[:32], stored[32:]
        if checksum != _checksum(path, code):
            return None
        with suppress(OSError):
            os.utime(path)
        context.refresh()
        return CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses, as of a large array
            return
        path, code = self._path(signature, result.target_context), dumps(result._reduce())
        draft = path.with_suffix(f".{uuid.uuid4().hex}.nbc")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(path, code) + code)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)
            _evict(path.parent)

    def _path(self, signature: Any, context: Any) -> Path:
        processor = context.codegen().magic_tuple()
        name = hashlib.sha256(f"{self._key}|{signature}|{processor}".encode()).hexdigest()[:32]
        folder = os.environ.get("SUPERSIM_CACHE") or platformdirs.user_cache_path("supersim")
        return Path(folder, "kernels", f"ss_{name}.nbc")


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

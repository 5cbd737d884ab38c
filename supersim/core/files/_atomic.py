"""Write a file so that a failure, a kill or a power cut never damages what was there."""

import ctypes
import errno
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from supersim.core._errors import ModelError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_HERE, _EXCHANGE = -100, 2  # AT_FDCWD and RENAME_EXCHANGE, for Linux's renameat2


@contextmanager
def replacing(path: str | Path, check: Callable[[], None] | None = None) -> Iterator[Path]:
    """A draft path, which takes the place of `path` once the block ends without an error.

    A user's output comes with a `check` that the place is still free. If that or the move fails,
    the draft is kept under a name that the error gives.
    """
    path = Path(os.path.realpath(path))  # a link stays a link
    with workspace(path) as folder, explaining_no_room(path):
        draft = folder / "draft" / path.name
        draft.parent.mkdir()
        yield draft
        for part in (*draft.rglob("*"), draft):
            flush(part)
        try:
            if check:
                check()
            if path.is_file():
                shutil.copymode(path, draft)
            if not (draft.is_dir() and path.is_dir()):
                os.replace(draft, path)
            elif not _exchanged(draft, path):  # a rename cannot replace a folder that holds files
                os.replace(path, folder / "previous")
                os.replace(draft, path)
        except (ModelError, OSError) as error:
            if not check:
                raise
            shutil.move(draft, kept := unused_name(path, "new"))
            why = getattr(error, "strerror", None) or "something else is now there"
            raise OSError(
                f"Could not put {path} in place: {why}. It is left as it was, and the new one is "
                f"kept as {kept}. Close any program that has the old one open, and rename the new."
            ) from error
        flush(path.parent)


def unused_name(path: Path, word: str) -> Path:
    """NAME.WORD.nc for NAME.nc, or if that is taken NAME.WORD-2.nc, and so on."""
    words = itertools.chain([word], (f"{word}-{number}" for number in itertools.count(2)))
    return next(p for w in words if not os.path.lexists(p := path.with_stem(f"{path.stem}.{w}")))


@contextmanager
def workspace(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`. Those that a killed process left there are cleared first."""
    prefix = f".{path.name}.supersim-"
    with explaining_no_room(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for old in path.parent.iterdir():
            if old.name.startswith(prefix) and (old / "begun").exists():
                with suppress(OSError), FileLock(old / "lock", timeout=0):
                    _clear(old, path)
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=path.parent))
    try:
        with FileLock(folder / "lock"):
            (folder / "begun").touch()
            yield folder
    finally:
        _clear(folder, path)


@contextmanager
def held_by_one_run(folder: Path) -> Iterator[None]:
    """Make a checkpoint's folder, and keep other runs out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "checkpoint.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ModelError(
            f"Another run is using {folder}. Wait for it, or write elsewhere."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def explaining_no_room(path: Path, sequel: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM or isinstance(error, _NoRoomError):
            raise
        raise _NoRoomError(
            error.errno,
            f"There is no room to write {path}: the disk is full, or a limit on its use is "
            f"reached. What was there before is unharmed. Make room, and try again.{sequel}",
        ) from None


class _NoRoomError(OSError):
    def __str__(self) -> str:
        return str(self.strerror)


def flush(path: Path) -> None:
    """Return once a file, or a folder's list of names, is on the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot flush a folder
            raise
    finally:
        os.close(descriptor)


def _clear(folder: Path, path: Path) -> None:
    if (folder / "previous").exists() and not path.exists():
        os.replace(folder / "previous", path)
    shutil.rmtree(folder, ignore_errors=True)


def _exchanged(one: Path, other: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    return rename is not None and rename(_HERE, bytes(one), _HERE, bytes(other), _EXCHANGE) == 0

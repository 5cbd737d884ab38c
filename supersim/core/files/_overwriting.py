"""The one rule of every writer: it replaces its own earlier output, and otherwise only if told."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import MappingProxyType

from filelock import FileLock, Timeout

from supersim.core._errors import ModelError
from supersim.core.files._atomic import explaining_no_room, replacing

#: The paths that this thread has reserved, and whether it may overwrite each.
_RESERVED: ContextVar[Mapping[Path, bool]] = ContextVar("reserved", default=MappingProxyType({}))


@dataclass(frozen=True)
class FileKind:
    """What a writer makes.

    Attributes:
        name: It completes "it is not", as in "an earlier fit".
        endings: Those that a file's name may have. With none, any will do.
        recognises: Whether a file is an earlier one. If it raises, the file is not.
    """

    name: str
    endings: tuple[str, ...]
    recognises: Callable[[Path], object]


def marked_by(*marks: bytes, first: int = -1) -> Callable[[Path], bool]:
    """Recognises a file that holds all these, within its `first` bytes or anywhere."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            data = file.read(first)
        return all(mark in data for mark in marks)

    return recognises


@contextmanager
def writing(
    path: str | Path, kind: FileKind, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """A draft, as from `replacing`. The path is reserved meanwhile, unless the caller did that."""
    path = _as_path(path)
    granted = _RESERVED.get().get(_real(path))
    with (
        reserved(path, kind, overwrite, inputs) if granted is None else nullcontext(),
        replacing(path, partial(check_writable, path, kind, granted or overwrite)) as draft,
    ):
        yield draft


@contextmanager
def reserved(
    path: str | Path, kind: FileKind, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Before long work, check the path of its output, and keep other runs from that path."""
    check_writable(path := _as_path(path), kind, overwrite, inputs)
    real = _real(path)
    with _locked(real):
        token = _RESERVED.set({**_RESERVED.get(), real: overwrite})
        try:
            yield path
        finally:
            _RESERVED.reset(token)


def check_writable(
    path: Path, kind: FileKind, overwrite: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """`overwrite` extends neither to `inputs`, which the work reads, nor to a folder of files."""
    if kind.endings and path.suffix.lower() not in kind.endings:
        raise ModelError(f"Cannot write {path}. Its name must end in {' or '.join(kind.endings)}.")
    check_folder(path.parent)
    real = _real(path)
    for source in map(_real, inputs):
        is_same = real.exists() and source.exists() and real.samefile(source)
        if is_same or source.is_relative_to(real) or real.is_relative_to(source):
            raise ModelError(
                f"{path} holds data that this command reads, so it is left alone. Choose another "
                "name."
            )
    if not path.exists():
        return
    is_store = path.suffix == ".zarr" and path.is_dir()
    if is_store and not any(path.iterdir()):
        return
    if not (any((path / n).exists() for n in (".zgroup", "zarr.json")) or path.is_file()) or (
        path.is_dir() != (path.suffix == ".zarr")
    ):
        what = "a folder" if path.is_dir() else "not a folder" if path.is_file() else "a device"
        raise ModelError(
            f"Cannot write {path}, which is {what}. It is left alone. Choose another name."
        )
    if overwrite or not (is_store or path.stat().st_size):
        return
    with suppress(Exception):  # each format's parser has errors of its own
        if kind.recognises(path):
            return
    raise ModelError(
        f"{path} exists and holds data that would be lost: it is not {kind.name}. It is left "
        "alone. Choose another name, or to replace it pass overwrite=True, or --overwrite on the "
        "command line."
    )


def check_folder(folder: Path) -> Path:
    """The folder, or the nearest above it that exists."""
    nearest = next(p for p in (folder, *folder.absolute().parents) if p.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ModelError(
            f"Cannot write in {folder}: {nearest} is not a folder that can be written to."
        )
    return nearest


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system frees the lock of a killed process. Nothing is left behind otherwise."""
    made = [folder for folder in path.parents if not folder.exists()]
    marker = path.with_name(f".{path.name}.supersim-lock")
    lock = FileLock(marker, timeout=0)
    with explaining_no_room(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise ModelError(
                f"Another run is writing {path}. Wait for it, or write elsewhere."
            ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows, where releasing it removes it
            marker.unlink()
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"Cannot write {path!r:.60}. Give the path of a file.")
    return Path(path).expanduser()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))

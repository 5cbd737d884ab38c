"""Write CSV in which no text runs as a formula, and recognise such a file until it is edited."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

#: A spreadsheet would run a cell that begins so as a formula. An apostrophe before it stops that.
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_ATTRIBUTE = "user.supersim"


def write_csv(pieces: Iterable[pd.DataFrame], path: Path) -> None:
    """One table from its pieces, without their index. Gaps are empty."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, piece in enumerate(pieces):
            texts = {
                name: column.map({value: _escaped(value) for value in column.dropna().unique()})
                for name, column in piece.items()
                if column.dtype.kind in "OUT"
            }
            table = piece.assign(**texts).rename(columns=_escaped)
            table.to_csv(file, index=False, header=number == 0, lineterminator="\n")


def note_written(path: str | Path, holds: str) -> None:
    """A CSV has no room for a mark, so its checksum goes in an extended attribute.

    On a system without those, it goes in a hidden file beside it.
    """
    path = Path(path).expanduser().resolve()
    note = f"{holds} {_checksum(path)}".encode()
    try:
        os.setxattr(path, _ATTRIBUTE, note)
    except (AttributeError, OSError):
        with suppress(OSError):  # the table is safe, and only replacing it will be refused
            _sidecar(path).write_bytes(note)


def written_as(path: Path) -> str:
    """What `note_written` was told that it holds, if it has not changed since."""
    try:
        note = os.getxattr(path, _ATTRIBUTE)
    except (AttributeError, OSError):
        note = _sidecar(path.resolve()).read_bytes()
    holds, _, checksum = note.decode().rpartition(" ")
    return holds if checksum == _checksum(path) else ""


def _sidecar(path: Path) -> Path:
    return path.with_name(f".{path.name}.supersim")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _escaped(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value

"""Any file as UTF-8 text with plain line ends."""

import gzip
import io
import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from supersim.core import ModelError
from supersim.io._guesses import Guesses
from supersim.io._text import as_utf8
from supersim.io.tables._options import TableOptions
from supersim.io.tables._workbook import sheet_as_text

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19]")


@dataclass
class Source:
    """A file's name for messages, with what is asked of its reader and what that has guessed."""

    name: str
    options: TableOptions
    guesses: Guesses
    is_workbook: bool = False

    def line(self, number: int) -> str:
        return f"{'row' if self.is_workbook else 'line'} {number}"

    def error(self, line: int, message: str, column: str | None = None) -> ModelError:
        place = "" if column is None else f", column {column!r}"
        return ModelError(f"{self.name}, {self.line(line)}{place}: {message}")

    def limit(self, amount: int, per_megabyte: int, what: str) -> None:
        allowed = self.options.max_megabytes * per_megabyte
        if amount > allowed:
            raise ModelError(
                f"{self.name} has more than the limit of {allowed:,} {what}. Split it, or pass a "
                f"larger max_megabytes= than {self.options.max_megabytes} if memory allows."
            )


def load(path: str | os.PathLike[str], options: TableOptions) -> tuple[Source, bytes]:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"Expected the path of a file, but got a {type(path).__name__}.")
    if re.match(r"\w{2,}://", str(path)):
        raise ModelError(f"{path} is a URL. Download the file, and give its path.")
    path = Path(os.path.expanduser(path))
    source = Source(path.name, options, Guesses())
    try:
        if not path.is_file():
            problem = "is a folder or a device" if path.exists() else "does not exist"
            raise ModelError(f"{path} {problem}. Give the path of a file.")
        source.limit(path.stat().st_size, 10**6, "bytes")
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    if data.startswith(b"\x1f\x8b"):
        data = _unpacked(data, source)
    if data.startswith(_WORKBOOKS):
        source.is_workbook = True
        data = sheet_as_text(data, source)
    elif options.sheet is not None:
        raise ModelError(f"{source.name} is not a workbook, so it has no sheets. Leave out sheet=.")
    else:
        data = as_utf8(data, source.name, source.guesses, options.encoding)
        head = data[:4096]
        if not options.encoding and len(_CONTROLS.findall(head)) > 1 + len(head) / 50:
            raise ModelError(
                f"{source.name} is not text or a workbook. Save the table as CSV or xlsx, or if it "
                "is text, name its encoding, as in encoding='utf-16-le' or 'utf-32'."
            )
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.replace(b"\0", b" ").removesuffix(b"\x1a")
    return source, data if data.endswith(b"\n") else data + b"\n"


def _unpacked(data: bytes, source: Source) -> bytes:
    pieces, size, packed = [], 0, io.BytesIO(data)
    try:
        with gzip.open(packed) as file:
            while piece := file.read(2**22):
                size += len(piece)
                source.limit(size, 10**6, "bytes once unpacked")
                if size > 50e6:  # enough to foresee a file that is far too large
                    foreseen = size * len(data) // packed.tell()
                    source.limit(foreseen * 2 // 3, 10**6, "bytes once unpacked, by its start")
                pieces.append(piece)
    except (OSError, EOFError, zlib.error):
        raise ModelError(
            f"{source.name} is a gzip file that is damaged or cut short. Copy it again."
        ) from None
    return b"".join(pieces)

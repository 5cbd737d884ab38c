"""A column of text, held so that each distinct form in it is looked at only once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._source import Source

_NINES = bytes.maketrans(b"012345678", b"9" * 9)
_WIDE = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")
_LONGEST = 400
#: How many texts are processed at a time, so that they fit in the CPU's cache.
BLOCK = 2**17


class StrayCell(ModelError):
    """A cell of another kind than the rest of its column, which can still serve as text."""


class CodedText(NamedTuple):
    """A column of text, as `texts[codes]`."""

    codes: np.ndarray
    texts: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray) -> CodedText:
        if len(column) > 5000 and len(set(column[:5000])) > 4950:  # hashing would gain nothing
            return cls(np.arange(len(column), dtype=np.int32), column)
        codes, texts = pd.factorize(column)
        return cls(codes.astype(np.int32), texts)

    @classmethod
    def joined(cls, pieces: Sequence[CodedText]) -> CodedText:
        whole = cls.of(np.concatenate([piece.texts for piece in pieces]))
        shares = np.split(whole.codes, np.cumsum([len(piece.texts) for piece in pieces])[:-1])
        codes = [share.take(piece.codes) for share, piece in zip(shares, pieces, strict=True)]
        return cls(np.concatenate(codes), whole.texts)


class Cells:
    """`texts[codes]` is the column. `texts` are stripped, and mostly distinct."""

    def __init__(self, name: str, column: CodedText, lines: np.ndarray, source: Source) -> None:
        self.name, self.codes, self.lines, self.source = name, column.codes, lines, source
        self.texts = np.fromiter(map(str.strip, column.texts), object, len(column.texts))

    def sample(self) -> list[str]:
        """Cells that are not empty, from the whole length of the column."""
        is_filled = self.texts != ""
        codes = self.codes if is_filled.all() else self.codes[is_filled[self.codes]]
        return self.texts[codes[:: len(codes) // 300 | 1]].tolist()

    def shapes(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each form, such as '99.9 kg', with the numbers of the texts that have it.

        A pattern need only be matched to the form. Its digits are then at known places. A form
        comes once for each block of texts.
        """
        for start in range(0, len(self.texts), BLOCK):
            for shape, members in _shapes(self.texts[start : start + BLOCK]):
                yield shape, start + members

    def letters(self, members: np.ndarray) -> np.ndarray:
        """Texts of one form as a matrix of bytes, with '?' for what is not ASCII."""
        joined = "".join(self.texts[members]).encode("ascii", "replace")
        return np.frombuffer(joined, np.uint8).reshape(len(members), -1)

    def count(self, chosen: np.ndarray) -> int:
        return int(chosen[self.codes].sum())

    def first(self, chosen: np.ndarray) -> tuple[int, str]:
        """The line and the text of the first cell among the `chosen` texts."""
        row = int(np.argmax(chosen[self.codes]))
        return int(self.lines[row]), self.texts[self.codes[row]][:80]

    def error(self, chosen: np.ndarray, message: str) -> ModelError:
        line, text = self.first(chosen)
        return self.source.error(line, f"{text!r} {message}", self.name)

    def stray(self, chosen: np.ndarray, kind: str) -> StrayCell:
        remedy = f"Correct it, or pass missing={[self.first(chosen)[1]]} to make it a gap."
        return StrayCell(self.error(chosen, f"is not {kind}. {remedy}"))


def _shapes(texts: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Group texts by their form. Full-width digits in `texts` are replaced by ASCII ones."""
    joined = "\0".join(texts)
    if not joined.isascii() and any(chr(wide) in joined for wide in _WIDE):
        joined = joined.translate(_WIDE)
        texts[:] = np.array(joined.split("\0"), object)
    shaped = joined.encode().translate(_NINES) + b"\0"
    first = shaped[: shaped.index(b"\0") + 1]
    if len(shaped) == len(first) * len(texts) and shaped == first * len(texts):
        yield first[:-1].decode()[:_LONGEST], np.arange(len(texts))
        return
    codes, shapes = pd.factorize(np.array(shaped.decode().split("\0")[:-1], object))
    order = np.argsort(codes.astype(np.min_scalar_type(len(shapes))), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    yield from zip((shape[:_LONGEST] for shape in shapes), groups, strict=False)

"""Where each record and cell of a text lies, found without a Python loop over its lines."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from supersim.io.tables._source import Source

NEWLINE, QUOTE, SPACE, TAB = b'\n" \t'
MAX_LINE = 1_000_000
MAX_COLUMNS = 20_000
_BLOCK = 2**20


def on_threads(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map `work` over `items` on a few threads. NumPy and pandas' parser release the GIL."""
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(work, items))


def is_one_of(values: np.ndarray, wanted: bytes) -> np.ndarray:
    table = np.zeros(256, bool)
    table[list(wanted)] = True
    return table.take(values)


def positions(raw: np.ndarray, byte: int) -> np.ndarray:
    """Where `byte` occurs. It searches in cache-sized blocks, and gives int32 if that suffices."""
    kind = np.int32 if len(raw) < 2**31 - 99 else np.int64

    def find(start: int) -> np.ndarray:
        return np.flatnonzero(raw[start : start + _BLOCK] == byte).astype(kind) + start

    return np.concatenate(on_threads(find, range(0, len(raw), _BLOCK)))


def count_byte(data: bytes, byte: int) -> int:
    """Like `bytes.count`, but several times as fast."""
    raw = np.frombuffer(data, np.uint8)
    blocks = range(0, len(raw), _BLOCK)
    return sum(int(np.count_nonzero(raw[start : start + _BLOCK] == byte)) for start in blocks)


def quote_marks(data: bytes, seps: bytes, source: Source | None) -> np.ndarray:
    """The positions of the quotes that open and close cells. Without `source`, no errors."""
    if b'"' not in data:
        return np.zeros(0, np.int32)
    raw = np.frombuffer(data, np.uint8)
    marks = positions(raw, QUOTE)
    opens, closes, ends, edges = marks[::2], marks[1::2], seps + b"\n", seps + b'\n"'
    if len(opens) == len(closes):
        before = raw[opens - 1]
        spaced = (before == SPACE) & is_one_of(raw[opens - 2], seps)
        is_ditto = is_one_of(raw[opens + 1], ends) & is_one_of(raw[closes - 1], ends)
        is_regular = (is_one_of(before, edges) | spaced) & is_one_of(raw[closes + 1], edges)
        if (is_regular & ~is_ditto).all():
            return marks
    # Some quote is an inch mark, lies in a comment, or is never closed.
    edge = re.escape(seps) + rb"\n"
    cell = rb'(?m)^#(?: [^\n]*+|[^\n%b]*+$)|(?<![^%b]) {0,99}+(")(?:[^"]++|"")*+(")?' % (edge, edge)
    found: list[int] = []
    for match in re.finditer(cell, data):
        start, stop = match.start(1), match.start(2)
        if start < 0:
            continue
        ends_cell = data[stop + 1 : stop + 99].lstrip(b" ")[:1] in ends or SPACE in seps
        is_empty = data[start + 1] in ends and data[stop - 1] in ends
        if stop >= 0 and (data.find(b"\n", start, stop) < 0 or (ends_cell and not is_empty)):
            found += start, stop
        elif source:
            raise source.error(
                data.count(b"\n", 0, start) + 1,
                "a quote opens here and is not closed. Close it or remove it.",
            )
    return np.array(found, marks.dtype)


def _outside_quotes(places: np.ndarray, quotes: np.ndarray) -> np.ndarray:
    if not len(quotes):
        return places
    at = np.searchsorted(places, quotes)
    if (at[::2] == at[1::2]).all():
        return places
    return places[np.cumsum(np.bincount(at, minlength=len(places) + 1)[:-1]) % 2 == 0]


class Records:
    """A record is a line, or several if a quoted cell runs across them."""

    def __init__(self, data: bytes, sep: str, source: Source | None = None) -> None:
        self.data, self.sep = data, sep
        self.raw = np.frombuffer(data, np.uint8)
        quotes = quote_marks(data, sep.encode(), source)
        newlines = positions(self.raw, NEWLINE)
        self.ends = _outside_quotes(newlines, quotes)
        self.starts = np.insert(self.ends[:-1] + 1, 0, 0)
        by_record = len(newlines) == len(self.ends) or (source and source.is_workbook)
        self.lines = 1 + (
            np.arange(len(self.ends), dtype=np.int32)
            if by_record
            else np.searchsorted(newlines, self.starts)
        )
        self._seps = _outside_quotes(positions(self.raw, ord(sep)), quotes)
        self._first = self._separators_before()
        self.widths = np.diff(self._first) + 1
        for sizes, limit, what in (
            (self.ends - self.starts, MAX_LINE, "bytes"),
            (self.widths, MAX_COLUMNS, "columns"),
        ):
            if source and sizes.max() > limit:
                message = f"it has more than the limit of {limit:,} {what}. Is this a table?"
                raise source.error(self.lines[np.argmax(sizes > limit)], message)
        if source and not by_record and not source.options.multiline:
            self._refuse_swallowed_rows(source)
        self._initials = self.raw.take(self.starts)
        self.is_blank = self._blank_records()

    def __len__(self) -> int:
        return len(self.ends)

    def text(self, record: int) -> bytes:
        return self.data[self.starts[record] : self.ends[record]]

    def cells(self, record: int) -> list[str]:
        seps = self._seps[self._first[record] : self._first[record + 1]].tolist()
        cuts = [int(self.starts[record]) - 1, *seps, int(self.ends[record])]
        cells = (self.data[a + 1 : b].decode().strip() for a, b in pairwise(cuts))
        return [
            c[1:-1].replace('""', '"').strip() if c.startswith('"') and c.endswith('"') else c
            for c in cells
        ]

    def starting(self, prefix: bytes) -> np.ndarray:
        """The numbers of the records that begin with `prefix`."""
        found = np.flatnonzero(self._initials == prefix[0])
        for place, byte in enumerate(prefix[1:200], 1):
            found = found[self.raw.take(self.starts[found] + place, mode="clip") == byte]
        return found

    def joined(self, kept: np.ndarray) -> bytes:
        """The text of the records with these numbers, which are in order."""
        breaks = np.flatnonzero(np.diff(kept) > 1)
        firsts, lasts = kept[np.append(0, breaks + 1)], kept[np.append(breaks, -1)]
        spans = zip(self.starts[firsts].tolist(), self.ends[lasts].tolist(), strict=True)
        return b"".join(self.data[start : end + 1] for start, end in spans)

    def zero_led(self, kept: np.ndarray) -> set[int]:
        """The columns in which a cell may begin like 007, which pandas would read as 7."""
        edges = self.sep.encode() + b'\n" '
        is_kept = np.zeros(len(self), bool)
        is_kept[kept] = True

        def find(start: int) -> list[int]:
            part = self.raw[start : start + _BLOCK + 2]
            is_digit = part - ord("0") < 10
            is_lead = ~is_digit[:-2] & (part[1:-1] == ord("0")) & is_digit[2:]
            zeros = start + 1 + np.flatnonzero(is_lead)
            zeros = zeros[is_one_of(self.raw[zeros - 1], edges)].astype(self.ends.dtype)
            records = np.searchsorted(self.ends, zeros)
            found = np.searchsorted(self._seps, zeros) - self._first[records]
            return np.unique(found[is_kept[records]]).tolist()

        at_start = {0} if is_kept[0] and re.match(rb"0\d", self.data) else set()
        return at_start.union(*on_threads(find, range(0, len(self.raw), _BLOCK)))

    def _refuse_swallowed_rows(self, source: Source) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        for record in np.flatnonzero(np.diff(self.lines, append=self.lines[-1] + 2) > 1):
            counts = [line.count(self.sep.encode()) for line in self.text(int(record)).split(b"\n")]
            if len(counts) > 1 and sum(counts) > 2 and set(counts) == {self.widths[record] - 1}:
                raise source.error(
                    self.lines[record],
                    f"a quote opens here and takes in {len(counts) - 1} more lines that look like "
                    "rows. Remove it, or pass multiline=True if they are one cell.",
                )

    def _separators_before(self) -> np.ndarray:
        """How many separators come before each record, and before the end."""
        seps, (each, rest) = self._seps, divmod(len(self._seps), len(self))
        is_even = each and not rest and (seps[each - 1 :: each] < self.ends).all()
        if is_even and (seps[::each] >= self.starts).all():
            return np.arange(0, len(seps) + 1, each, dtype=seps.dtype)
        return np.insert(np.searchsorted(seps, self.ends), 0, 0)

    def _blank_records(self) -> np.ndarray:
        filler = self.sep.encode() + b' \t"'
        is_blank = self.starts == self.ends
        open_ = np.flatnonzero(is_one_of(self._initials, filler))
        for place in range(1, 40):
            byte = self.raw[self.starts[open_] + place]
            is_blank[open_[self.starts[open_] + place == self.ends[open_]]] = True
            open_ = open_[is_one_of(byte, filler)]
        is_blank[open_] = [not self.text(int(record)).strip(filler) for record in open_]
        return is_blank

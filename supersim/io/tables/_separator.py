"""What separates the cells."""

import re
from collections import Counter
from itertools import islice

import numpy as np

from supersim.io.tables._numbers import SIGNS, THOUSANDS
from supersim.io.tables._records import (
    MAX_LINE,
    NEWLINE,
    SPACE,
    TAB,
    Records,
    count_byte,
    quote_marks,
)
from supersim.io.tables._source import Source

_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_NO_SEPARATOR = "\x1f"
_NUMBER = re.compile(
    rf"[{SIGNS}]?[\d.][\d.{THOUSANDS}]{{0,29}}"
    r"(?:,\d{1,30}|(?:,\d{3}){1,9}(?:\.\d{1,30})?)?(?:[eE][-+]?\d{1,3})?"
)


def split(data: bytes, source: Source) -> tuple[Records, str]:
    """The records, and the separator as the argument `sep` spells it."""
    sep, header = source.options.sep, source.options.header
    source.limit(count_byte(data, NEWLINE), 50_000, "lines")
    if source.is_workbook:
        return Records(data, ",", source), ","
    if header and header > 1:  # the lines above the header must not affect any guess
        *above, rest = data.split(b"\n", header - 1)
        data = b"\n" * len(above) + rest
    if stated := re.match(rb'"?sep=([\t -~])"?[,;\t]*\n', data[:999]):
        data, sep = data[stated.end() - 1 :], stated[1].decode() if sep is None else sep
    if sep is None:
        sep = _guessed_separator(data)
        reason = "the columns line up" if sep else "there is one column"
        reason = f"{_NAMES[sep]} give rows of one length" if sep in _NAMES else reason
        source.guesses.add("sep", sep, reason)
    mark = sep or _NO_SEPARATOR
    if sep in (" ", "aligned"):
        data, mark = _tabs_for_spaces(data) if sep == " " else _tabs_for_gutters(data), "\t"
    if len(data) > source.options.max_megabytes * 250_000:
        source.limit(count_byte(data, ord(mark)), 250_000, "cells")
    data = _quoted_once(data, mark)
    return Records(_without_quoting(data) if sep == "\t" else data, mark, source), sep


def _quoted_once(data: bytes, sep: str) -> bytes:
    """Undo an exporter's second quoting, which shows where it has caught a number or a date."""
    edge = re.escape(sep).encode() + rb"\n"
    twice = rb'""(?<![^%b]"")("?)(%%b[^"\n]*+)\1""(?=[%b])' % (edge, edge)
    if not re.search(twice % rb"-?\d", data[:50_000]):
        return data
    return re.sub(twice % rb'[^"%b]' % edge, rb'"\2"', data)


def _without_quoting(data: bytes) -> bytes:
    """Tabs are mostly written with no quoting, as by GBIF. Then a cell's quotes are its own.

    That shows in a cell that opens with a quote and does not close with it, among lines of one
    length. Such cells are given the quoting that the parser needs.
    """
    opening = rb'"(?<![^\t\n]")'
    if data.startswith(b'"') or b'"' not in data:
        return data
    if not (odd := re.search(opening + rb'(?![\t\n]|(?:[^"\n]++|"")*+" *[\t\n])', data)):
        return data
    above = data.rfind(b"\n", 0, max(data.rfind(b"\n", 0, odd.start()), 0)) + 1
    lines = Records(data[above : above + MAX_LINE].replace(b'"', b"'") + b"\n", "\t")
    if len(set(lines.widths[:-1][~lines.is_blank[:-1]][:4])) > 1:
        return data
    return re.sub(opening + rb"[^\t\n]*", lambda cell: b'"%b"' % cell[0].replace(b'"', b'""'), data)


def _guessed_separator(data: bytes) -> str:
    lines = re.finditer(rb"(?m)^(?!#\D|[ \t]*+$).*+\n", data[: 2 * MAX_LINE])
    head = b"".join(line[0] for line in islice(lines, 300)) or b"\n"
    fits = {sep: _score(head, sep) for sep in _NAMES if sep.encode() in head}
    sep = max(fits, key=lambda sep: fits[sep][0], default="")
    if not sep or not fits[sep][0]:
        return ""
    rows = fits[sep][1]
    widths = Counter(map(len, rows))
    if len(rows[0]) == 1 and sep in ", " and len(rows) > 1 and _is_one_column(rows, sep):
        return ""
    if widths[1] > 2 * (len(rows) - widths[1]) and len(rows[0]) == len(rows[-1]) == 1:
        return ""
    if sep == " " and len(widths) > 1 and _score(_tabs_for_gutters(head), "\t")[0] > fits[sep][0]:
        return "aligned"
    return sep


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_one_column(rows: list[list[str]], sep: str) -> bool:
    """Whether the rows are one name above values such as 1,5 or '33 g' or 'Lepus americanus'."""
    if sep == ",":
        return all(len(row) == 1 or _NUMBER.fullmatch(",".join(row)) for row in rows)
    if any(sum(map(_is_number, row)) > (1 if len(row) == 2 else 2) for row in rows):
        return False
    has_numbers = [any(map(_is_number, row)) for row in rows[1:] if len(row) == len(rows[-1])]
    return all(has_numbers) or not has_numbers[-1]  # otherwise, names stand above numbers


def _score(head: bytes, sep: str) -> tuple[float, list[list[str]]]:
    """Count the rows of the commonest length. One that holds another separator counts half."""
    records = Records(_tabs_for_spaces(head), "\t") if sep == " " else Records(head, sep)
    rows = [records.cells(record) for record in range(len(records))]
    scores: dict[int, float] = {}
    for row in rows:
        if len(row) > 1 and not (sep == " " and {":", "="} & {cell[-1:] for cell in row}):
            is_mixed = any(re.search(r"[,;\t|]", cell) and not _is_number(cell) for cell in row)
            # Any prose has spaces, so they count for less where a row has no number or date.
            is_prose = sep == " " and not any(_is_number(c) or c[:1].isdigit() for c in row)
            scores[len(row)] = scores.get(len(row), 0) + (0.5 if is_mixed else 1) - 0.2 * is_prose
    return max(scores.values(), default=0), rows


def _tabs_for_spaces(data: bytes) -> bytes:
    """One tab for each run of spaces between cells, and nothing for one at the end of a line."""
    raw = np.frombuffer(data, np.uint8).copy()
    is_gap = (raw == SPACE) | (raw == TAB)
    if len(quotes := quote_marks(data, b" \t", None)):
        toggles = np.zeros(len(raw), bool)
        toggles[quotes] = True
        is_gap &= ~np.logical_xor.accumulate(toggles)
    np.putmask(raw, is_gap, TAB)
    is_gap[:-1] &= is_gap[1:] | (raw[1:] == NEWLINE)
    return raw[~is_gap].tobytes().replace(b"\n\t", b"\n").removeprefix(b"\t")


def _tabs_for_gutters(data: bytes) -> bytes:
    """Split aligned columns at the positions that are blank in every line."""
    lines = data.decode().expandtabs().split("\n")
    wide = [line for line in lines if "  " in line and line.strip() and line[0] != "#"][:1000]
    if len(wide) < 2:
        return data
    width = min(max(map(len, wide)), 10_000)
    letters = [np.frombuffer(s[:width].ljust(width).encode("utf-32-le"), "u4") for s in wide]
    is_written = np.array(letters) != SPACE
    edges = np.flatnonzero(np.diff(is_written.any(axis=0), prepend=False, append=False))
    spans: list[tuple[int, int]] = []
    for start, stop in edges.reshape(-1, 2).tolist():
        if spans and start - spans[-1][1] == 1:
            # Two words of one cell: the header, or the rest, has nothing on one side.
            sides = is_written[:, slice(*spans[-1])], is_written[:, start:stop]
            if not all(side[0].any() and side[1:].any() for side in sides):
                start = spans.pop()[0]
        spans.append((start, stop))
    cuts = [0, *(start for start, _ in spans[1:])]
    cells = [slice(a, b) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
    return "\n".join(
        "\t".join(line[cell].strip() for cell in cells)
        if all(line[cut - 1 : cut] in " " for cut in cuts[1:])
        else line
        for line in lines
    ).encode()

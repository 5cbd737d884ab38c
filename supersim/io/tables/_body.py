"""The rows below the header that hold data, and the names of their columns."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from supersim.io.tables._csv import FORMULA
from supersim.io.tables._dates import looks_like_date
from supersim.io.tables._gaps import Gaps
from supersim.io.tables._header import SPREADSHEET_ERROR, Header, LeadingRows, is_value
from supersim.io.tables._records import Records
from supersim.io.tables._source import Source

_TOTAL = re.compile(r"(?i)(?:grand |sub)?(?:totals?|totaal|sum|summe|gesamt)[:.]?")
_SUMMARY = re.compile(r"(?i)(?:mean|average|median|min|max|sd)[:.]?")
_NOTE = re.compile(r"(?i)(?:notes?|sources?|citation|generated|exported|downloaded|end)\b|[*†©`]")


@dataclass
class Body:
    records: Records
    #: The numbers of the records that hold data.
    kept: np.ndarray
    #: For each column. A name is '' if the file gives none.
    names: list[str]
    units: list[str]
    #: The most cells in any row, which may end in empty ones.
    width: int


def plain_text(text: str) -> str:
    """Text without the apostrophe that escapes a formula, and in Unicode's composed form."""
    if text.startswith("'") and FORMULA.match(text, 1):
        text = text[1:]
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def find_body(records: Records, sep: str, source: Source, gaps: Gaps) -> Body:
    header = LeadingRows(records, source, gaps).header()
    is_data = ~records.is_blank
    if not sep:  # how a gap is written in a table of one column
        is_data[records.starting(b'""\n')] = True
    is_data[: header.start] = False
    for record in header.records:  # concatenated files repeat their header
        is_data[records.starting(records.text(record) + b"\n")] = False
    is_data[_comments(records, header, is_data, source)] = False
    kept = np.flatnonzero(is_data)
    kept = kept[: max(len(kept) - _footer_length(records, header, kept, source), 0)]
    names = [" ".join(plain_text(name).split()) for name in header.names] or [""] * header.width
    units = header.units
    if header.names and len(kept) and _has_row_names(records, header, kept, source):
        names, units = ["", *names], ["", *units]
    while len(names) > max(header.width, 1) and not names[-1]:
        names.pop()
    kept = _checked_row_lengths(records, header, names, kept, sep, source)
    width = max(len(names), int(records.widths[kept].max(initial=0)))
    source.limit(width * len(kept), 250_000, "cells")
    return Body(records, kept, names, (units + [""] * len(names))[: len(names)], width)


def _comments(records: Records, header: Header, is_data: np.ndarray, source: Source) -> list[int]:
    if not header.comment:
        return []
    found = records.starting(header.comment.encode())
    found = found[is_data[found]].tolist()
    if source.options.comment is not None:
        return found

    def is_row(cells: list[str]) -> bool:
        is_tag = 0 not in header.value_columns and cells[0][1:2].strip()
        return len(cells) == header.width > 1 and bool(is_tag or SPREADSHEET_ERROR.match(cells[0]))

    comments = [r for r in found if not is_row(records.cells(r)) and records.text(r) != b"#N/A"]
    if comments:
        first = source.line(records.lines[comments[0]])
        reason = f"{len(comments)} comments among the data are skipped, from {first}"
        source.guesses.add("comment", header.comment, reason)
    elif found:
        reason = f"{source.line(records.lines[found[0]])} begins like a comment, but is a row"
        source.guesses.add("comment", "", reason)
    return comments


def _footer_length(records: Records, header: Header, kept: np.ndarray, source: Source) -> int:
    """The number of rows at the end that are notes or totals."""
    if source.options.footer is not None:
        return source.options.footer
    last = kept[1:][-50:].tolist()
    after_blank = [r for r in last if records.is_blank[r - 1] and not records.is_blank[r - 3]]
    count = 0
    for record in reversed(last):
        cells = records.cells(record)
        first = next(filter(None, cells), "")
        is_apart = bool(after_blank) and record >= after_blank[-1]
        has_other_width = len(cells) != header.width
        has_values = any(is_value(cells[c]) for c in header.value_columns if c < len(cells))
        is_prose = not is_value(first) and (len(first.split()) > 2 or bool(_NOTE.match(first)))
        is_word = first == cells[0] and not is_value(first) and len(first) > 4
        is_word = is_word and 0 in header.value_columns and header.width > 1
        if header.width == 1 or not header.value_columns:
            is_note = is_prose and (is_apart or has_other_width) and not any(cells[1:])
        elif has_values:
            is_note = (is_word or is_prose) and (is_apart or _NOTE.match(first) is not None)
            is_note = is_note and (has_other_width or 2 * cells.count("") >= len(cells))
        else:
            is_loose = (is_prose or has_other_width) if is_apart else len(cells) == 1
            is_note = not is_value(first) and (is_word or is_loose or bool(_NOTE.match(first)))
        is_summary = 0 in header.value_columns and _SUMMARY.fullmatch(cells[0])
        is_total = _TOTAL.fullmatch(first) or is_summary
        if not (is_note or (is_total and _is_only_total(records, kept, first))):
            break
        count += 1
    if count:
        reason = f"notes or totals are skipped, from {source.line(records.lines[kept[-count]])}"
        source.guesses.add("footer", count, reason)
    return count


def _is_only_total(records: Records, kept: np.ndarray, word: str) -> bool:
    """If 'total' also leads earlier rows, it is a category like any other."""
    return sum(word in records.cells(record) for record in kept[-200:]) == 1


def _has_row_names(records: Records, header: Header, kept: np.ndarray, source: Source) -> bool:
    """R's write.table gives each row one more cell than the header."""
    if header.width != len(header.names) + 1 or source.options.row_names is False:
        return False
    if source.options.row_names:
        return True
    rows = [records.cells(record) for record in kept[:200]]
    firsts = [row[0] for row in rows]
    if not any(row[-1] for row in rows) or len(set(firsts)) < len(firsts):
        return False
    is_quoted = all(records.text(record).startswith(b'"') for record in kept[:200])
    is_counted = firsts == [str(number + 1) for number in range(len(firsts))]
    if any(map(looks_like_date, firsts)) or not (is_counted or is_quoted):
        return False
    source.guesses.add("row_names", True, "each row has one more cell than the header")
    return True


def _checked_row_lengths(
    records: Records, header: Header, names: list[str], kept: np.ndarray, sep: str, source: Source
) -> np.ndarray:
    """Refuse, skip or accept the rows that have too many or too few cells."""
    ragged, width, widths = source.options.ragged, len(names), records.widths[kept]
    named = max((number + 1 for number, name in enumerate(names) if name), default=width)
    long = kept[widths > width]
    if len(long) and header.width == width + 1:  # every row may end in a separator
        ends_in_separator = records.raw[records.ends[long] - 1] == ord(records.sep)
        long = long[~(ends_in_separator & (records.widths[long] == width + 1))]
    overfull = (record for record in long if any(records.cells(record)[width:]))
    short = kept[widths < named]
    if ragged == "skip":
        return kept[~np.isin(kept, [*overfull, *short])]
    # Only words can be left off the end: among numbers, any cell might be the lost one.
    needed = named if sep == " " or ragged else max(header.value_columns, default=0) + 1
    lacking = [] if ragged == "pad" else short[records.widths[short] < needed][:1].tolist()
    if (record := next(overfull, lacking[0] if lacking else None)) is not None:
        remedy = "ragged='pad' to fill it with gaps"
        if records.widths[record] > width:
            remedy = "row_names=True if each row begins with its name"
        raise source.error(
            records.lines[record],
            f"it has {records.widths[record]} cells, but the table has {width} columns. Correct "
            f"it, check sep= and header=, or pass {remedy}, or ragged='skip' to leave it out.",
        )
    if len(short) and not ragged:
        reason = f"{len(short)} short rows end in gaps, from {source.line(records.lines[short[0]])}"
        source.guesses.add("ragged", "pad", reason)
    return kept

"""Which of the first rows holds the names of the columns."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from supersim.core import ModelError
from supersim.io.tables._dates import looks_like_date
from supersim.io.tables._gaps import Gaps
from supersim.io.tables._names import is_label, unmarked
from supersim.io.tables._numbers import SIGNS
from supersim.io.tables._records import MAX_LINE, Records
from supersim.io.tables._source import Source
from supersim.io.tables._unit_names import unit_in_row, unit_of

_VALUE = re.compile(rf"[{SIGNS}<>(]? ?[.,]?\d[\d.,:'’\s]*+(?:[eE][-+]?\d+)?(?:\D{{1,8}}\d?)?")
_YEAR = re.compile(r"(?:1[6-9]|2[01])\d\d(?:\.0)?(\D*)")
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]{3,5}[!?])")


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a quantity or a date, and not like a name."""
    return len(cell) < 60 and bool(_VALUE.fullmatch(cell) or looks_like_date(cell))


def _is_year(cell: str) -> bool:
    """'1993e' is one, but '1993 g' is not."""
    return bool((match := _YEAR.fullmatch(cell)) and not unit_of(match[1]))


@dataclass
class Header:
    #: The numbers of the records that hold the names and, below them, units.
    records: list[int]
    names: list[str]
    units: list[str]
    #: The first record that may hold data, and the usual number of cells there.
    start: int
    width: int
    value_columns: set[int]
    comment: str


class LeadingRows:
    """The first rows that are not blank, by the numbers of their records."""

    def __init__(self, records: Records, source: Source, gaps: Gaps) -> None:
        self._records, self._source, self._gaps = records, source, gaps
        used = np.flatnonzero(~records.is_blank)[:20_000]
        if not len(used):
            raise ModelError(f"{source.name} is empty. Save or export the table again.")
        used = used[records.starts[used] <= records.starts[used[0]] + 2 * MAX_LINE]
        opening = re.match(rb"%(?=[ \t%])|//|!", records.text(used[0]))
        given = source.options.comment
        self.comment = given if given is not None else opening[0].decode() if opening else "#"
        self.rows: dict[int, list[str]] = {}
        self.comments: dict[int, list[str]] = {}
        for record in used.tolist():
            cells = records.cells(record)
            is_comment = self.comment and cells[0].startswith(self.comment)
            if is_comment and (given or not re.match(r"#(?:\d|N/A)", cells[0])):
                self.comments[record] = self._uncommented(cells)
            else:
                self.rows[record] = cells
            if len(self.rows) == 300:
                break
        self.width = self._usual_width()
        full = [row for row in self.rows.values() if len(row) == self.width]
        self._most = max(map(self._filled, full), default=0)
        if len(dense := [row for row in full if 2 * self._filled(row) > self._most]) > 2:
            full = dense
        self.value_columns = set()
        for number, column in enumerate(zip(*full[len(full) // 3 :][-60:], strict=True)):
            values = [is_value(cell) for cell in column if not self._is_gap(cell)]
            if any(values) and 2 * sum(values) >= len(values):
                self.value_columns.add(number)

    def header(self) -> Header:
        given, lines = self._source.options.header, self._records.lines
        every = dict(sorted((self.rows | self.comments).items()))
        if given is None:
            record = self._best_row()
            if record is None and self.value_columns:
                record = self._commented_header()
        elif given is False:
            record = None
        elif given is True:
            record = next(iter(self.rows or every))
        else:
            record = int(np.searchsorted(lines, given))
            if record == len(lines) or self._records.is_blank[record]:
                raise self._source.error(given, "there is no header here. Pass another header=.")
            every.setdefault(record, self._records.cells(record))
        if record is None:
            if not self.rows:
                raise ModelError(f"{self._source.name} has only comments. Try comment=''.")
            start = next(r for r, row in self.rows.items() if not self._is_title(row))
            if given is None or start != next(iter(self.rows)):
                reason = f"no row looks like names. The data start at {self._line(start)}"
                self._source.guesses.add("header", False, reason)
            return Header([], [], [], start, self.width, self.value_columns, self.comment)
        if given is None:
            above = "; what lies above is skipped" if record != next(iter(every)) else ""
            reason = f"the names are in {self._line(record)}{above}"
            self._source.guesses.add("header", int(lines[record]), reason)
        taken = [record, *self._units_rows(record, every)]
        units = every[taken[1]] if len(taken) > 1 else []
        names, start = every[record], taken[-1] + 1
        return Header(taken, names, units, start, self.width, self.value_columns, self.comment)

    def _usual_width(self) -> int:
        rows = list(self.rows.values())
        weights: Counter[int] = Counter()
        for row in rows:  # a wide row says more than a title does
            weights[len(row)] += 10 * min(len(row), 1 + 3 * self._filled(row)) - 9
        width = max(reversed(weights), key=weights.__getitem__, default=0)
        # A long preamble of names and values may outweigh a short table below it.
        below = list(takewhile(lambda row: len(row) > width, reversed(rows)))
        is_table = len(below) > 1 and not any(map(is_value, below[-1]))
        return len(below[-1]) if width <= 2 and is_table else width

    def _line(self, record: int) -> str:
        return self._source.line(self._records.lines[record])

    def _uncommented(self, cells: list[str]) -> list[str]:
        first = cells[0].lstrip(self.comment).strip().strip('"')
        if not first and self._records.sep == "\t":
            return cells[1:]
        return [first if first and not first.startswith("of ") else cells[0], *cells[1:]]

    def _is_gap(self, cell: str) -> bool:
        return cell.lower() in self._gaps.in_values

    def _filled(self, row: list[str]) -> int:
        return len(row) - row.count("")

    def _is_title(self, row: list[str]) -> bool:
        if len(row) == self.width and self._filled(row) == self._most:
            return False
        return self._filled(row) == 1 and bool(row[0]) and not is_value(row[0])

    def _words(self, row: list[str]) -> list[str]:
        """The words that stand where the rows below have values."""
        shift = int(len(row) == self.width - 1)  # R gives its row names no header
        cells = (cell for number, cell in enumerate(row, shift) if number in self.value_columns)
        return [cell for cell in cells if not self._is_gap(cell) and not is_value(cell)]

    def _is_axis(self, row: list[str]) -> bool:
        """Whether the values in a row are years, dates or depths that head their columns."""
        values = [cell for cell in row if is_value(cell)]
        if len(values) < 2 or len(set(values)) < len(values):
            return False
        last_row = next(reversed(self.rows.values()))
        last = list(filter(is_value, last_row))
        for test in (_is_year, looks_like_date):
            if all(map(test, map(unmarked, values))):
                return not last or not all(map(test, map(unmarked, last))) or last == values
        has_label = is_label(row[0]) and row[0].isalpha() and row[0] != last_row[0]
        return has_label and all(map(str.isdecimal, values))

    def _is_units(self, row: list[str], share: float = 0.5) -> bool:
        if len(row) > 1 and not "".join(row).strip("-=_"):  # no units at all, or a rule
            return True
        if any(is_value(cell) and not unit_in_row(cell) and cell != "1" for cell in row):
            return False
        words = self._words(row + [""] * (self.width - len(row)))
        known = [w for w in words if unit_in_row(w) is not None or w[0] + w[-1] in ("()", "[]")]
        return bool(known) and len(known) >= share * len(words)

    def _best_row(self) -> int | None:
        """The row that looks most like names, among those above the first two rows of data."""
        rows, best, top, run = self.rows, None, (False, 0), 0
        for record, row in rows.items():
            filled, is_axis = self._filled(row), self._is_axis(row)
            is_full = 2 * filled > self._most or (not row[0] and filled == self.width - 1)
            fits = len(row) in (self.width, self.width - 1) or not any(row[self.width :])
            words = self._words(row) or self._words([*row, ""])
            values = sum(is_value(row[c]) for c in self.value_columns if c < len(row))
            is_data = is_full and fits and not is_axis and 2 * values > len(self.value_columns)
            run = run + 1 if is_data and not words else 0
            if run == 2:
                break
            # Half of the names or more may be blank, in a row that has no values.
            is_named = len(row) == self.width and len(words) > 1 and not any(map(is_value, row))
            is_full = is_full or (is_named and (filled > 2 or 2 * filled == self._most))
            if not is_full or (self.value_columns and not words and not is_axis):
                continue
            is_after_blank = record > 0 and self._records.is_blank[record - 1]
            is_below = best is not None and record <= best + 2 and len(rows[best]) >= len(row)
            # Below a half-blank row, which may only group the names, 'year' is no unit.
            is_sure = best is not None and 2 * self._filled(rows[best]) > self._most
            if is_below and not is_after_blank and self._is_units(row, 0.5 if is_sure else 1):
                continue
            if row[0].endswith(":") or (len(row) == 1 < self.width and not row[0].isidentifier()):
                continue
            names = {c for c in row if not self._is_gap(c) and (is_axis or not is_value(c))}
            score = (self.width - 1 <= len(row) and fits, len(names))
            # Of two rows alike the first is the header, unless the second cannot be data.
            is_second = (
                best is not None
                and row != rows[best]
                and len(words) == len(self.value_columns) > (0 if is_after_blank else 1)
                and not words[0][-1].isdigit()
            )
            if best is None or score > top or (score == top and is_second):
                best, top = record, score
            if not self.value_columns and filled == self._most:
                break
        if best is None and len(rows) == 1 and not self.value_columns:
            return next(iter(rows))
        return best

    def _commented_header(self) -> int | None:
        first = next(iter(self.rows))
        above = {r: row for r, row in self.comments.items() if r < first and len(row) == self.width}
        fitting = [r for r, row in above.items() if self._words(row) or self._is_axis(row)]
        if not fitting:
            return None
        has_units = fitting[-1] - 1 in fitting and self._is_units(self.comments[fitting[-1]])
        return fitting[-1] - has_units

    def _units_rows(self, header: int, every: dict[int, list[str]]) -> list[int]:
        """A logger may add a second such row, which says how each value was sampled."""
        given = self._source.options.units_row
        below = [record for record in every if record > header][:2]
        if given is not None:
            return below[:1] if given else []
        found = []
        for record in below:
            is_prose = record in self.comments and len(every[record]) != self.width
            if is_prose or every[record] == every[header] or not self._is_units(every[record]):
                break
            found.append(record)
            self._source.guesses.add("units_row", True, f"{self._line(record)} holds no data")
        return found

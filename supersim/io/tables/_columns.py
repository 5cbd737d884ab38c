"""Give each column its type. pandas parses plain numbers, and the rest are read as text first."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.io.tables._body import Body, plain_text
from supersim.io.tables._bulk import parse
from supersim.io.tables._cells import Cells, CodedText
from supersim.io.tables._dates import Dates, looks_like_date, order_in_name
from supersim.io.tables._gaps import CERTAIN, Gaps
from supersim.io.tables._names import degrees_axis, is_label, part_of
from supersim.io.tables._numbers import Numbers, marks_of
from supersim.io.tables._source import Source

_PLAIN = {mark: re.compile(rf"[-+]?(?:\d*+[{mark}])?\d++(?:[eE][-+]?\d+)?") for mark in ".,"}
_CODE = re.compile(r"[^\W_]++(?:[-_/][^\W_]++)*")
_HEMISPHERE = re.compile(r"(?<=\d) ?(?=[NSEW](?:\0|$))")


class Columns:
    """`values` holds each column that could be read, and `problems` the error of each other."""

    def __init__(
        self,
        body: Body,
        names: list[str],
        sep: str,
        source: Source,
        gaps: Gaps,
        types: dict[str, str],
        units: dict[str, str],
    ) -> None:
        self._body, self._names, self._sep = body, names, sep
        self._source, self._gaps = source, gaps
        self._types, self.units = types, units
        self._lines = body.records.lines[body.kept]
        self.values: dict[str, Any] = {}
        self.problems: dict[str, ModelError] = {}
        #: For columns of text in which many cells are numbers or dates, the first that is not.
        self.mixed: dict[str, ModelError] = {}
        self._numbers: dict[str, Numbers] = {}
        self._dates: dict[str, Dates] = {}
        self._evidence: set[str] = set()
        self._read_bulk()
        self._read_numbers()
        self._read_dates()
        self._dates.clear()

    def spelling(self, name: str) -> Cells:
        """A column as it is written."""
        if name in self._numbers:
            return self._numbers[name].cells
        return Cells(name, self._parse([name], {}, ".")[name], self._lines, self._source)

    def as_text(self, name: str) -> Any:
        """Keep as text a column that could not be read because of a stray cell."""
        self.mixed[name] = self.problems.pop(name)
        self._keep_text(self.spelling(name), str(self.mixed[name]).partition(". Correct")[0])
        return self.values[name]

    def may_merge(self, name: str) -> bool:
        """Whether two spellings may have become one number. Plain integers differ only by a +."""
        if name in self._types:
            return False
        if name in self._numbers or self.values[name].dtype.kind != "i":
            return True
        data, edges = self._body.records.data, self._body.records.sep + '\n" '
        return b"+" in data and any(f"{edge}+".encode() in data for edge in edges)

    def _read_bulk(self) -> None:
        body, given = self._body, self._source.options.decimal
        rows = [body.records.cells(record) for record in body.kept[: 20 + 1000 // body.width]]
        heads = {
            name: {row[number] for row in rows if number < len(row)}
            for number, name in enumerate(self._names)
        }
        spellings = {t for t in CERTAIN if t.lower() in self._gaps.in_values}
        proofs = {}
        for name, head in heads.items():
            found = {text for text in head if text.lower() in self._gaps.in_values}
            heads[name] = head - found
            marks = set(map(marks_of, heads[name]))
            if "" not in marks and self._types.get(name) != "text":
                proofs[name] = (marks - {".,"}, found - spellings)
        proved = set().union(*(marks for marks, _ in proofs.values()))
        mark = "." if self._source.is_workbook else given or ("," if proved == {","} else ".")
        zero_led = {self._names[n] for n in body.records.zero_led(body.kept) if n < len(heads)}
        plain = {
            name: [*spellings, *found]
            for name, (_, found) in proofs.items()
            if name not in zero_led
            and all(map(_PLAIN[mark].fullmatch, heads[name]))
            and not (is_label(name) and any("e" in text.lower() for text in heads[name]))
        }
        columns = self._parse(self._names, plain, mark)
        floats = []
        for name, column in columns.items():
            if isinstance(column, CodedText):
                self._classify(Cells(name, column, self._lines, self._source))
            elif column.dtype.kind == "f":
                floats.append(name)
        # pandas has read 1.250 as 1.25. It is read again as text if the point may mark thousands.
        shown = any(proofs[name][0] for name in floats)
        is_ambiguous = self._sep == ";" or any(n.ambiguous_marks for n in self._numbers.values())
        shows_other_mark = any(n.evidence - {mark} for n in self._numbers.values())
        if not given and (shows_other_mark or (is_ambiguous and not shown)):
            for name, column in self._parse(floats, {}, mark).items():
                columns[name] = column
                self._classify(Cells(name, column, self._lines, self._source))
        elif shown:
            self._evidence.add(mark)
        if not given and floats and (mark == "," or (not shown and self._sep not in ",;")):
            self._source.guesses.add("decimal", mark, "numbers are written so")
        for name, column in columns.items():
            if not isinstance(column, CodedText):
                self.values[name] = column
                for text in plain[name]:
                    self._gaps.note(text, name)

    def _parse(self, names: list[str], plain: dict[str, list[str]], mark: str) -> dict[str, Any]:
        number = {name: n for n, name in enumerate(self._names)}
        gaps = {number[name]: spellings for name, spellings in plain.items()}
        columns = parse(self._body, [number[n] for n in names], gaps, mark, self._source.name)
        return {name: columns[number[name]] for name in names}

    def _classify(self, cells: Cells) -> None:
        name, kind = cells.name, self._types.get(cells.name)
        if kind != "text" and degrees_axis(name):  # 70.5W is 70.5°W, and not in watts
            texts = _HEMISPHERE.sub("°", "\0".join(cells.texts))
            cells.texts = np.array(texts.split("\0"), object)
        sample = [text for text in cells.sample() if text.lower() not in self._gaps.in_values]
        dates = sum(map(looks_like_date, sample))
        numbers = sum(bool(marks_of(unicodedata.normalize("NFKC", text))) for text in sample)
        if kind == "text" or (not kind and 3 * max(dates, numbers) < len(sample)):
            return self._keep_text(cells)
        is_gap = np.zeros(len(cells.texts), bool)
        if min(map(len, cells.texts)) <= max(map(len, self._gaps.in_values)):
            is_gap = np.array([text.lower() in self._gaps.in_values for text in cells.texts])
        are_dates = dates > numbers or (kind == "date" and not numbers and sample)
        try:
            if kind != "number" and are_dates:
                sentinels = self._gaps.in_text & {"-9999", "-999"}
                is_gap |= pd.Index(cells.texts, dtype=object).isin(sentinels)
                found = Dates(cells, is_gap)
                is_code = is_label(name) and not re.search("(?i)date|time", name)
                if kind or (found.is_dates and not is_code):
                    self._dates[name] = found
                else:
                    self._keep_text(cells, "its cells are codes, or not all dates")
            else:
                self._consider_numbers(Numbers(cells, is_gap), is_forced=bool(kind))
        except ModelError as error:
            self.problems[name] = error

    def _consider_numbers(self, numbers: Numbers, *, is_forced: bool) -> None:
        cells, is_stray = numbers.cells, ~numbers.is_number & ~numbers.is_gap
        if is_stray.any():
            share = cells.count(numbers.is_number) / cells.count(~numbers.is_gap)
            are_codes = share < 0.95 and all(
                _CODE.fullmatch(text) and not text.isalpha() for text in cells.texts[is_stray]
            )
            if is_forced or not (share < 0.5 or are_codes or is_label(cells.name)):
                raise cells.stray(is_stray, "a number")
            line, text = cells.first(is_stray)
            self.mixed[cells.name] = cells.stray(is_stray, "a number")
            return self._keep_text(cells, f"{text!r} in {self._source.line(line)} is no number")
        is_count = part_of(cells.name) or numbers.evidence or cells.name in self.units
        if not is_forced and numbers.is_zero_led.any() and not is_count:
            _, text = cells.first(numbers.is_zero_led)
            return self._keep_text(cells, f"{text!r} has a leading zero")
        if not is_forced and numbers.has_letters and is_label(cells.name):
            return self._keep_text(cells, "its name says that its cells are labels")
        self._numbers[cells.name] = numbers

    def _keep_text(self, cells: Cells, reason: str = "") -> None:
        if reason:
            self._source.guesses.add("types", {cells.name: "text"}, reason)
        texts, joined = cells.texts, "\0" + "\0".join(cells.texts)
        lowered = joined.lower().split("\0")[1:]
        is_gap = np.fromiter(map(self._gaps.in_text.__contains__, lowered), bool, len(texts))
        for text in set(texts[is_gap]):
            self._gaps.note(text, cells.name, among_words=True)
        if "\0'" in joined or not joined.isascii():
            texts = np.array(list(map(plain_text, texts)), object)
        is_logical = len(texts) < 20 and set(lowered) - self._gaps.in_text <= {"true", "false"}
        if is_logical and cells.name not in self._types:
            truth = np.array([text == "true" for text in lowered])[cells.codes]
            gaps = is_gap[cells.codes]
            self.values[cells.name] = pd.arrays.BooleanArray(truth, gaps) if gaps.any() else truth
        else:
            distinct = pd.Series(np.where(is_gap, np.nan, texts)).array
            self.values[cells.name] = distinct.take(cells.codes)

    def _read_numbers(self) -> None:
        given, guesses = self._source.options.decimal, self._source.guesses
        evidence = self._evidence.union(*(numbers.evidence for numbers in self._numbers.values()))
        # A semicolon is where a point may well mark thousands. Elsewhere it hardly ever does.
        is_usual = self._sep != ";" and not evidence
        if self._sep == "," and any("." in n.ambiguous_marks for n in self._numbers.values()):
            evidence = evidence or {"."}
        for name, numbers in self._numbers.items():
            marks = numbers.evidence or evidence
            if not marks and is_usual and numbers.ambiguous_marks == {"."}:
                marks = {"."}
            mark = given or (min(marks) if len(marks) == 1 else None)
            if not given and len(numbers.evidence) > 1:
                reason = f"but {name!r} has both marks, and each is read as it fits"
                guesses.add("decimal", ".", reason)
            elif not given and mark and (numbers.is_ambiguous.any() or "," in numbers.evidence):
                guesses.add("decimal", mark, "numbers are written so")
            try:
                self.values[name], unit = numbers.read(mark, self.units.get(name))
            except ModelError as error:
                self.problems[name] = error
            else:
                self.units |= {name: unit} if unit else {}
                self._note_gaps(numbers)

    def _read_dates(self) -> None:
        proved = {dates.orders[0] for dates in self._dates.values() if len(dates.orders) == 1}
        for name, dates in self._dates.items():
            stated = order_in_name(f"{name} {self._body.units[self._names.index(name)]}")
            try:
                self.values[name] = dates.read({stated} if stated else proved)
            except ModelError as error:
                self.problems[name] = error
            self._note_gaps(dates)

    def _note_gaps(self, column: Numbers | Dates) -> None:
        for text in set(column.cells.texts[column.is_gap]):
            self._gaps.note(text, column.cells.name)

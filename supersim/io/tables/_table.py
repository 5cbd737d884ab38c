"""A table that knows where its rows came from, for the readers that build on it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from supersim.core import ModelError
from supersim.io._guesses import Guesses
from supersim.io.tables._cells import StrayCell
from supersim.io.tables._columns import Columns
from supersim.io.tables._names import find_column
from supersim.io.tables._options import TableOptions
from supersim.io.tables._source import Source
from supersim.io.tables._unit_names import stated_unit, unit_in_name, unknown_unit


@dataclass
class ParsedTable:
    """A column that could not be read is all gaps in `frame`, and raises when it is asked for."""

    source: Source
    frame: pd.DataFrame
    lines: np.ndarray
    units: dict[str, str] = field(default_factory=dict)
    #: What looks like a column's unit but cannot be read, such as 'g/quadrat'.
    unknown_units: dict[str, str] = field(default_factory=dict)
    problems: dict[str, ModelError] = field(default_factory=dict)
    #: The errors of columns that are text because of a stray cell, for when numbers are needed.
    mixed: dict[str, ModelError] = field(default_factory=dict)
    #: The columns from which the column 'datetime' was made.
    time_parts: list[str] = field(default_factory=list)
    #: What a row of units says below each name.
    unit_row: dict[str, str] = field(default_factory=dict)
    #: The parser of the columns, which keeps their text. None if the table is not from a file.
    reader: Columns | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, options: TableOptions) -> ParsedTable:
        """A named index counts as columns. Rows are numbered from 1."""
        source = Source("The table", options, Guesses(), is_workbook=True)
        named = {name: unit for name in map(str, frame) if (unit := unit_in_name(name))}
        units = dict(frame.attrs.get("units", named))
        unknown = {name: text for name in map(str, frame) if (text := unknown_unit(name))}
        unknown = dict(frame.attrs.get("unknown_units", unknown))
        is_named = any(frame.index.names) or frame.index.dtype.kind == "M"
        frame = frame.reset_index(drop=not is_named, allow_duplicates=True).rename(columns=str)
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise ModelError(f"The table has two columns named {twice!r}. Rename one.")
        mixed = {name: ModelError(text) for name, text in frame.attrs.get("mixed", {}).items()}
        frame.attrs = {}
        for column, text in source.options.units.items():
            name = find_column(column, frame.columns, source.name)
            units[name] = stated_unit(text, name)
        unknown = {name: text for name, text in unknown.items() if name not in units}
        units = {name: unit for name, unit in units.items() if unit}
        mixed = {n: e for n, e in mixed.items() if n in frame and frame[n].dtype.kind in "OUT"}
        return cls(source, frame, np.arange(1, len(frame) + 1), units, unknown, mixed=mixed)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def guesses(self) -> Guesses:
        return self.source.guesses

    def __getitem__(self, name: str) -> pd.Series:
        if name in self.problems:
            raise self.problems[name]
        return self.frame[name]

    def find(self, wanted: Any) -> str:
        return find_column(wanted, self.frame.columns, self.name)

    def date_columns(self) -> list[str]:
        return [name for name, dtype in self.frame.dtypes.items() if dtype.kind == "M"]

    def is_filled(self, name: str) -> bool:
        """Whether a column has a cell that is no gap, even if the column could not be read."""
        return name in self.problems or bool(self.frame[name].count())

    def heading(self, name: str) -> str:
        return f"{name} {self.unit_row.get(name, '')}".strip()

    def texts(self, name: str) -> pd.Series:
        """A column as the file spells it, even if it was read as numbers."""
        column = self.frame[name]
        if self.reader is None or column.dtype.kind in "OUT":
            return column.map(str, na_action="ignore")
        cells = self.reader.spelling(name)
        texts = pd.Series(cells.texts[cells.codes])
        return texts.where(texts != "" if name in self.problems else column.notna())

    def or_text(self, name: str) -> pd.Series:
        """A column, as text if it has a stray cell and no type or unit was given for it."""
        asked = map(self.find, self.source.options.types | self.source.options.units)
        if self.reader and isinstance(self.problems.get(name), StrayCell) and name not in asked:
            self.frame[name] = self.reader.as_text(name)
            self.units.pop(name, None)
        return self[name]

    def labels(self, name: str) -> pd.Series:
        """A column that names things. It becomes text if, like 1.1 and 1.10, two are one number."""
        column = self.or_text(name)
        if column.dtype.kind not in "if" or not self.reader or not self.reader.may_merge(name):
            return column
        texts = self.texts(name)
        distinct = texts.dropna().drop_duplicates()
        numbers = column[distinct.index]
        if not (is_merged := numbers.duplicated()).any():
            return column
        first, second = distinct[numbers == numbers[is_merged].iloc[0]].iloc[:2]
        self.guesses.add("types", {name: "text"}, f"{first!r} and {second!r} are different labels")
        self.frame[name] = texts
        return texts

    def error(self, chosen: Any, column: str, message: str) -> ModelError:
        """An error about the first row that is True in `chosen`. A Series may lack some rows."""
        return self.source.error(self.lines[pd.Series(chosen).idxmax()], message, column)

    def numbers(self, name: str) -> pd.Series:
        """A column as floats, even if it was kept as text."""
        column = self[name]
        if name in self.mixed:
            raise self.mixed[name]
        values = pd.to_numeric(column, errors="coerce").astype(float)
        is_stray = column.notna() & (values.isna() | (column.dtype.kind in "Mm"))
        if is_stray.any():
            text = str(column[is_stray].iloc[0])
            message = f"{text!r} is not a number. Correct it, or pass missing={[text]}."
            raise self.error(is_stray, name, message)
        return values

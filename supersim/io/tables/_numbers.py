"""Numbers with decimal commas, thousands marks and units."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from supersim.core.units import data_unit
from supersim.io.tables._cells import Cells
from supersim.io.tables._unit_names import unit_of

SIGNS = "-+−–"
# Marks that only ever group thousands. A plain space does too, but may also separate cells.
THOUSANDS = "'’\xa0\u202f\u2009"
_SHAPE = re.compile(
    rf"(?P<sign>[{SIGNS}]?)(?P<digits>[.,]?9(?:[., {THOUSANDS}]?9)*+(?:\.(?!9))?)"
    r"(?P<exponent>(?:[eE][-+]?9{1,3})?)\s*+(?P<unit>.{0,40})"
)
_READINGS = {
    mark: re.compile(rf"(?:9*+|9{{1,3}}([{group} {THOUSANDS}])999(?:\1(?:999))*+)(?:[{mark}]9*+)?")
    for mark, group in (".,", ",.")
}
_HEMISPHERE = re.compile(r"[°º] ?([NSEW])")
_INFINITIES = {"inf": np.inf, "+inf": np.inf, "infinity": np.inf}
_INFINITIES |= {"-inf": -np.inf, "-infinity": -np.inf}


@dataclass(frozen=True)
class NumberFormat:
    start: int
    digits: str
    exponent: str
    is_negative: bool
    unit: str
    #: The decimal marks under which it is a number.
    marks: str


@lru_cache(maxsize=4096)
def form_of(shape: str) -> NumberFormat | None:
    """How to read numbers of a shape such as '-9.999,9 kg'."""
    if len(shape) >= 400 or not (match := _SHAPE.fullmatch(shape)):
        return None
    marks = "".join(mark for mark, rule in _READINGS.items() if rule.fullmatch(match["digits"]))
    is_negative, unit = match["sign"] not in "+", match["unit"]
    if hemisphere := _HEMISPHERE.fullmatch(unit):
        is_negative, unit = is_negative or hemisphere[1] in "SW", "°"
    if not marks or (unit and not unit_of(re.sub("(?<=[m^-])9", "2", unit))):
        return None
    start = match.start("digits")
    return NumberFormat(start, match["digits"], match["exponent"], is_negative, unit, marks)


def marks_of(text: str) -> str:
    """The decimal marks under which a text is a number: '.,' for '12' and for '1,250'."""
    form = form_of(re.sub("[0-9]", "9", text[:400]))
    if form and form.marks == ".," and text[form.start] == "0" and form.digits[1:2] in (".", ","):
        return form.digits[1]
    return form.marks if form else ""


class Numbers:
    """The texts of a column that are numbers, and what they show of the decimal mark."""

    def __init__(self, cells: Cells, is_gap: np.ndarray) -> None:
        self.cells, self.is_gap = cells, is_gap
        self._groups: list[tuple[NumberFormat, np.ndarray, np.ndarray, str]] = []
        self._values = np.full(len(cells.texts), np.nan)
        flags = np.zeros((4, len(cells.texts)), bool)
        self.is_number, self.is_ambiguous, self.is_zero_led, self.has_unit = flags
        self.evidence: set[str] = set()
        given = None if cells.source.is_workbook else cells.source.options.decimal
        for shape, members in cells.shapes():
            members = members[~is_gap[members]]
            if shape.lower() in _INFINITIES:
                self._values[members], self.is_number[members] = _INFINITIES[shape.lower()], True
            form = form_of(shape)
            if not len(members) or not form or (given and given not in form.marks):
                continue
            letters = cells.letters(members)
            is_zero = letters[:, form.start] == ord("0")
            self.is_number[members], self.has_unit[members] = True, bool(form.unit)
            own = "".join(set(form.digits) & {".", ","})
            if own and form.marks == ".,":  # but no thousands begin with a zero
                self._add(form, members[is_zero], letters[is_zero], own)
                self._add(form, members[~is_zero], letters[~is_zero], "")
            else:
                self._add(form, members, letters, form.marks[0])
            if len(shape) > 1 and not shape.strip("9"):
                self.is_zero_led[members] = is_zero

    def _add(self, form: NumberFormat, members: np.ndarray, letters: np.ndarray, mark: str) -> None:
        """Note texts of one form, and their decimal mark, which is '' if it could be either."""
        if len(members):
            self._groups.append((form, members, letters, mark))
            self.is_ambiguous[members] = not mark
            self.evidence.update(mark if set(form.digits) & {".", ","} else "")

    @property
    def ambiguous_marks(self) -> set[str]:
        return {form.digits[-4] for form, _, _, mark in self._groups if not mark}

    @property
    def has_letters(self) -> bool:
        return any(form.unit or form.exponent for form, *_ in self._groups)

    def read(self, decimal: str | None, unit: str | None) -> tuple[Any, str | None]:
        """The column and its unit. `decimal` settles 1,250, and `unit` is the one to convert to."""
        if decimal is None and self.is_ambiguous.any():
            digits = re.search(r"(\d+)[.,](\d+)", self.cells.first(self.is_ambiguous)[1])
            assert digits
            raise self.cells.error(
                self.is_ambiguous,
                f"could be {digits[1]}{digits[2]} or {float(f'{digits[1]}.{digits[2]}'):g}. "
                "Pass decimal=',' or decimal='.'.",
            )
        values, units = self._values, np.full(len(self._values), "", object)
        whole = np.zeros(len(values), np.int64)
        is_whole = not np.isinf(values).any()
        for form, members, letters, own in self._groups:
            mark = own or decimal
            places = [n for n, letter in enumerate(form.digits) if letter in ("9", mark)]
            places += range(len(form.digits), len(form.digits + form.exponent))
            picked = np.ascontiguousarray(letters[:, form.start + np.array(places)])
            picked[picked == ord(",")] = ord(".")
            texts, sign = picked.view(f"S{len(places)}")[:, 0], -1 if form.is_negative else 1
            with np.errstate(over="ignore"):
                values[members] = sign * texts.astype(float)
            is_whole = is_whole and str(mark) not in form.digits and not form.exponent
            if is_whole and np.abs(values[members]).max() < 2.0**63:
                whole[members] = sign * texts.astype(np.int64)
            elif is_whole:
                return self._beyond_int64(), unit
            if "9" in form.unit:
                spelt = [text[-len(form.unit) :] for text in self.cells.texts[members]]
                units[members] = list(map(lru_cache(unit_of), spelt))
            elif form.unit:
                units[members] = unit_of(form.unit)
        if self.has_unit.any():
            before = values.copy()
            unit = self._convert(values, units, unit)
            is_whole = is_whole and np.array_equal(before, values, equal_nan=True)
        codes = self.cells.codes
        if is_whole and not self.is_gap.any():
            return whole[codes], unit
        if is_whole and np.abs(whole).max(initial=0) > 2**53:
            return pd.arrays.IntegerArray(whole[codes], self.is_gap[codes]), unit
        return values[codes], unit

    def _beyond_int64(self) -> np.ndarray:
        """Python's own integers, since a float would round them."""
        exact = np.full(len(self._values), np.nan, object)
        for form, members, _, _ in self._groups:
            if form.unit or form.exponent or form.digits.strip("9"):
                raise self.cells.stray(np.abs(self._values) >= 2.0**63, "of a size to be exact")
            sign = -1 if form.is_negative else 1
            exact[members] = [sign * int(text[form.start :]) for text in self.cells.texts[members]]
        return exact[self.cells.codes]

    def _convert(self, values: np.ndarray, units: np.ndarray, target: str | None) -> str:
        """Bring `values` to one unit: `target`, or else the first in the column."""
        name, is_unknown = self.cells.name, pd.isna(units)
        if is_unknown.any():
            raise self.cells.stray(is_unknown, "a number with a known unit")
        found = [unit for unit in pd.unique(units) if unit]
        is_bare = self.is_number & ~self.has_unit
        if not target and len(found) > 1 and is_bare.any():
            raise self.cells.error(
                is_bare,
                f"has no unit, and other cells have {' and '.join(found)}. "
                f"Pass units={ {name: found[0]} } with the unit of the bare numbers.",
            )
        # A spreadsheet holds 25% as 0.25, so a bare 0.3 beside it may have lost its format.
        is_shares = self.cells.source.is_workbook and found == ["percent"]
        if not target and is_shares and (is_unclear := is_bare & (values != 0)).any():
            raise self.cells.error(
                is_unclear,
                "could be a fraction or a percentage, as other cells are shown in percent. Format "
                f"them alike, or pass units={ {name: 'percent'} } if it is a percentage.",
            )
        if not target:
            target = found[0]
            reason = "cells carry it" if len(found) == 1 else f"converted from {', '.join(found)}"
            self.cells.source.guesses.add("units", {name: target}, reason)
        for unit in set(found) - {target}:
            own, wanted = data_unit(unit, name), data_unit(target, f"Column {name!r}")
            chosen = units == unit
            if not own.fits(wanted):
                raise self.cells.stray(chosen, f"in a unit like {target}")
            # Rounding to 12 digits removes floating-point error, so 900 g is exactly 0.9 kg.
            converted = wanted.from_si(own.to_si(values[chosen]))
            values[chosen] = [float(f"{value:.12g}") for value in converted]
        return target

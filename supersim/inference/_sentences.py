"""Results as text: tables, and how a model's pattern differs from the data's."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

_MOST_FOLD = 2  # beyond this ratio both values are given, since a percentage says little
_TIME_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")


@dataclass(frozen=True)
class Comparative:
    verb: str
    more: str
    less: str
    is_relative: bool = False


RATIO = Comparative("is", "higher", "lower", is_relative=True)
LONGER = Comparative("is", "longer", "shorter", is_relative=True)
LATER = Comparative("comes", "later", "earlier")
EAST = Comparative("lies", "further east", "further west")
NORTH = Comparative("lies", "further north", "further south")


@dataclass(frozen=True)
class Wording:
    #: What it tests, which several patterns share.
    aspect: str
    #: A noun phrase, with a place for the name of each series.
    subject: str
    #: Without one, the two values are set side by side.
    change: Comparative | None = None
    #: Whether it says how a survey departs from the others, and so is no property of the model.
    is_residual: bool = False

    def of(self, *names: str, over: str | None = None) -> Wording:
        """For these series, by the model's names."""
        bare = (name.removesuffix(".total").removesuffix(".tracks") for name in names)
        said = ("tracked " * n.endswith(".tracks") + b for n, b in zip(names, bare, strict=True))
        return replace(self, subject=self.subject.format(*said) + f" over {over}" * bool(over))


def difference(wording: Wording, row: Any) -> str:
    """`row` is one of a validation's table. The brackets hold the model's interval."""
    subject, change, seen = wording.subject, wording.change, row.observed
    if not np.isfinite(seen):
        return f"The data show no {subject}."
    if row.verdict == "not in the model":
        return f"The {subject} is {_amount(seen, row.unit)} in the data, but the model has none."
    gaps, unit = np.array([row.median, row.low, row.high]) - seen, row.unit
    if change and change.is_relative:
        is_near = seen > 0 and seen / _MOST_FOLD**2 <= row.median <= seen * _MOST_FOLD
        change, gaps, unit = (change, 100 * gaps / seen, "%") if is_near else (None, gaps, unit)
    varies = bool(row.high - row.low > 1e-6 * abs(row.median))
    if change is None or abs(row.median - seen) <= 1e-6 * abs(seen) + (row.high - row.low) / 50:
        ends = f" ({_span(row.low, row.high, 3)})" * varies
        usual, own = _amount(row.median, row.unit, 3) + ends, _amount(seen, row.unit, 3)
        if wording.is_residual:
            return f"The {subject} is {own} in the data, against {usual} in the model's surveys."
        return f"The model's {subject} is {usual}, against {own} in the data."
    gap, low, high = gaps
    if low < 0 < high:
        ends = f"from {_amount(-low, unit)} {change.less} to {_amount(high, unit)} {change.more}"
    else:
        ends = _span(*sorted([abs(low), abs(high)])) + "%" * (unit == "%")
    size = f"{_amount(abs(gap), unit)} {change.more if gap > 0 else change.less}"
    return f"The model's {subject} {change.verb} {size} than the data's{f' ({ends})' * varies}."


def distance(wording: Wording, share: float) -> str:
    """Of a score that is large for an odd survey. `share` of the simulated ones score less."""
    many = "any" if share == 1 else f"{np.floor(100 * share):.0f}%"
    return f"The data are more unusual than {many} of the model's surveys in {wording.subject}."


def wrapped(text: str) -> str:
    return textwrap.fill(text, 100)


def as_text(table: pd.DataFrame) -> str:
    return table.to_string(float_format=lambda x: f"{x:.4g}", na_rep="-", index_names=False)


def _number(value: float, digits: int) -> str:
    if 10**digits <= abs(value) < 1e9:
        return f"{value:,.0f}"
    value = float(f"{value:.{digits}g}") + 0.0
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _span(low: float, high: float, digits: int = 2) -> str:
    return (" to " if low < 0 else "–").join(_number(end, digits) for end in (low, high))


def _amount(value: float, unit: str, digits: int = 2) -> str:
    number = _number(value, digits)
    if unit in ("", "%"):
        return number + unit
    is_plural = number != "1" and unit in _TIME_UNITS
    return f"{number} {unit.replace('/', ' per ').strip()}{'s' * is_plural}"

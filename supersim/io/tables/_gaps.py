"""The ways to write that a value is missing."""

import contextlib
import re

import numpy as np

from supersim.io.tables._source import Source

#: In a column of numbers these can only be gaps, so they are not reported as guesses.
CERTAIN = ("", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "null", "NULL")
_ANYWHERE = {"", "na", "nan", "n/a", "n.a.", "#n/a", "#na", "null", "<na>", "nat", "\\n"}
_ANYWHERE |= {".", "-", "--", "---", "–", "—", "-9999", "-999"}
#: Among words, these may be values.
_AMONG_VALUES = {"none", "missing", "unknown", "nd", "n.d.", "n/d", "no data", "nodata", "?", ".."}
_AMONG_VALUES |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "...", "−", "*"}
_SENTINELS = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, -32768)
_CODE = re.compile(r"-(?:1|9+(?:\.9+)?|77+|88+)")


class Gaps:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._added = {text.lower() for text in source.options.missing}
        kept = {text.lower() for text in source.options.not_missing} - {""}
        self.in_text = (_ANYWHERE | self._added) - kept
        #: Numbers such as -9999 are left to `blank_sentinels`, which looks at their neighbours.
        self.in_values = (self.in_text | _AMONG_VALUES) - kept - ({"-9999", "-999"} - self._added)
        self._numbers, self._kept_numbers = _as_numbers(self._added), _as_numbers(kept)
        self._found: dict[str, dict[str, None]] = {}

    def note(self, text: str, column: str, *, among_words: bool = False) -> None:
        if text and text.lower() not in self._added and (among_words or text not in CERTAIN):
            self._found.setdefault(text, {})[column] = None

    def blank_sentinels(self, values: np.ndarray, column: str, is_place: bool) -> np.ndarray:
        """-9999 is a gap where it stands far below the other values of its column.

        is_place: whether the column is a coordinate, for which -99 is a value like any other.
        """
        gaps = list(self._numbers)
        low = values[values <= -40]
        is_sentinel = np.isin(low, _SENTINELS)
        floor = low[~is_sentinel].min(initial=0)
        for value in set(low[is_sentinel].tolist()) - {*self._kept_numbers, *gaps}:
            if value < 2 * floor and is_place and value > -100:
                reason = f"{value:g} is kept in {column!r}, which is a coordinate"
                self._source.guesses.add("missing", [], reason)
            elif value < 2 * floor:
                gaps.append(value)
                self.note(f"{value:g}", column)
            elif value in (-999, -9999):
                reason = f"{value:g} is kept in {column!r}, which has other values nearly as low"
                self._source.guesses.add("missing", [], reason)
        is_gap = np.isin(values, gaps) if gaps else None
        return np.where(is_gap, np.nan, values) if is_gap is not None and is_gap.any() else values

    def codes(self, counts: np.ndarray) -> list[float]:
        """The values below zero, if all of them are such as -1 and -9, which mean 'not counted'."""
        found = sorted(set(counts[counts < 0].tolist()), reverse=True)
        is_coded = all(_CODE.fullmatch(f"{value:.15g}") for value in found)
        return [value for value in found if is_coded and value not in self._kept_numbers]

    def report(self) -> None:
        for text, columns in self._found.items():
            more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
            names = ", ".join(map(repr, list(columns)[:5]))
            self._source.guesses.add("not_missing", [], f"{text!r} is a gap in {names}{more}")


def _as_numbers(texts: set[str]) -> list[float]:
    numbers = []
    for text in texts:
        with contextlib.suppress(ValueError):
            numbers.append(float(text))
    return numbers

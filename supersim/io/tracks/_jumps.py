"""Whether the values of a column are different animals, judged by the fixes alone.

The fixes are put in order of time. Each change of the column's value is then a step that one
animal would have had to take, and is compared with the steps that each value takes by itself.
The thresholds are chosen, not fitted.
"""

from __future__ import annotations

from enum import IntEnum

import numpy as np
import pandas as pd

_FAR, _VERY_FAR = 3, 10  # times the length that nine in ten of an animal's own steps stay under
_APART = 1 / 50  # of that length: more than the error of a fix
_AT_ONCE, _DAY = 180.0, 86_400.0  # seconds
_LOOKED_AT = 10  # of the tracks that begin after one has stopped
_FEWEST, _NEARLY_ALL = 20, 0.75  # fixes that show a schedule, and the share that keeps to it
_MOST = 0.4  # of the changes. Half of them lead from one round of fixes to the next.


class Evidence(IntEnum):
    NONE = 0
    #: The track breaks at the changes, but one animal could have made it.
    BREAKS = 1
    JUMPS = 2
    #: The values are far apart at one moment.
    TWO_PLACES = 3


class Jumps:
    """Of fixes with the columns time, x and y, whose index gives their rows in `columns`."""

    def __init__(self, fixes: pd.DataFrame, is_angle: bool, columns: dict[str, pd.Series]) -> None:
        fixes = fixes.sort_values("time", kind="stable")
        self._rows = fixes.index.to_numpy()
        self._times = (fixes["time"] - fixes["time"].min()).dt.total_seconds().to_numpy()
        self._places = x, y = fixes[["x", "y"]].to_numpy().T
        if is_angle:  # on a sphere, which has no date line
            x, y = np.radians(x), np.radians(y)
            self._places = np.array([np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)])
        codes = {name: pd.factorize(column)[0][self._rows] for name, column in columns.items()}
        sizes = {name: np.count_nonzero(np.bincount(c + 1)[1:]) for name, c in codes.items()}
        #: The codes of each column whose values repeat, those with the fewest values first.
        self.columns = {
            name: codes[name]
            for name in sorted(codes, key=sizes.__getitem__)
            if 1 < sizes[name] <= len(fixes) / 2 <= (codes[name] >= 0).sum()
        }

    def is_nested(self, name: str, within: str) -> bool:
        """Whether each value of one column goes with a single value of the other."""
        pairs = pd.Series(self.columns[within]).groupby(self.columns[name])
        return bool(pairs.nunique().max() == 1)

    def cuts_tracks(self, name: str) -> bool:
        """Whether, where the fixes of one value stop, those of another usually carry on."""
        codes = self.columns[name]
        known = np.flatnonzero(codes >= 0)
        start, end = _successive(known, codes)
        lengths, waits = self._steps(start, end)
        soon, near = 1.5 * np.quantile(waits, 0.25), _FAR * np.quantile(lengths, 0.9)
        stops, begins = (np.setdiff1d(known, fixes[waits <= soon]) for fixes in (start, end))
        first = np.searchsorted(self._times[begins], self._times[stops] + soon / 3)
        is_continued = np.zeros(len(stops), bool)
        for ahead in range(_LOOKED_AT):
            other = begins[np.minimum(first + ahead, len(begins) - 1)]
            jump, gap = self._steps(stops, other)
            is_continued |= (jump <= near) & (gap > 0) & (gap <= soon)
        return bool(is_continued.mean() > 0.5)

    def is_one_track(self, name: str) -> bool:
        """Whether the fixes keep one collar's schedule, and step as usual, as a column changes."""
        if name not in self.columns or len(self._rows) < _FEWEST:
            return False
        codes, fixes = self.columns[name], np.arange(len(self._rows))
        lengths, waits = self._steps(fixes[:-1], fixes[1:])
        is_change, interval = np.diff(codes) != 0, np.median(waits)
        is_due = abs(waits - interval) < 0.1 * interval
        if (is_due & ~is_change).sum() < 3 + len(waits) / 50:  # or two animals may be fixed in turn
            return False
        is_near = lengths <= _FAR * np.quantile(lengths[is_due & ~is_change], 0.9)
        return bool((is_due & is_near)[is_change].mean() > _NEARLY_ALL)

    def evidence(self, name: str, within: str | None = None) -> Evidence:
        """The evidence that a column tells animals apart, within each value of `within`."""
        codes = self.columns[name]
        group = self.columns[within] if within else np.zeros_like(codes)
        label = pd.factorize(group * (codes.max() + 2) + codes)[0]
        known = np.flatnonzero(codes >= 0)
        before, after = _successive(known, group)
        is_change = label[before] != label[after]
        before, after = before[is_change], after[is_change]
        start, end = _successive(known, label)
        if not (len(before) and len(start)):
            return Evidence.NONE
        lengths, waits = self._steps(start, end)
        jump, gap = self._steps(before, after)

        def usual(values: np.ndarray, quantile: float) -> np.ndarray:
            """For the two values on either side of each change."""
            found = pd.Series(values).groupby(label[start]).quantile(quantile)
            return found.reindex(range(label.max() + 1)).to_numpy()[label[[before, after]]]

        step, intervals = np.fmax(*usual(lengths, 0.9)), usual(waits, 0.5)
        interval = np.maximum(np.fmin(*intervals), 1)
        reach = step * np.maximum(gap / interval, 1)
        is_at_once = (gap <= _AT_ONCE) & (10 * gap < np.fmin(*usual(waits, 0.1)))
        # Two that are tracked together keep their own schedules across a change.
        next_wait, last_wait = np.full((2, len(label)), np.inf)
        next_wait[start], last_wait[end] = waits, waits
        is_together = (np.array([next_wait[before], last_wait[after]]) < 1.5 * intervals).any(0)
        is_far = jump > _FAR * reach
        if _is_frequent(is_at_once & is_far):
            return Evidence.TWO_PLACES
        if _is_frequent((is_at_once & (jump > _APART * step)) | (is_together & is_far)):
            return Evidence.JUMPS
        sizes = np.bincount(label[known])
        if np.median(sizes[sizes > 0]) < 3:
            return Evidence.NONE
        blocks = np.count_nonzero(sizes)
        is_in_turn = len(before) == blocks - len(np.unique(group[known]))
        is_very_far = jump > _VERY_FAR * reach
        if is_in_turn and is_very_far.mean() >= 0.5:
            return Evidence.JUMPS
        is_break = (gap > np.maximum(3 * interval, _DAY)) | (is_in_turn & is_far)
        by_row = label[known[np.argsort(self._rows[known])]]
        is_in_blocks = not is_in_turn and np.count_nonzero(np.diff(by_row)) == blocks - 1
        has_breaks = is_break.all() or is_in_blocks or _is_frequent(is_together & (jump > reach))
        return Evidence.BREAKS if has_breaks else Evidence.NONE

    def _steps(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.linalg.norm(self._places[:, end] - self._places[:, start], axis=0)
        return lengths, self._times[end] - self._times[start]


def _successive(fixes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each fix, and the next that has its label."""
    order = fixes[np.argsort(labels[fixes], kind="stable")]
    is_same = labels[order[:-1]] == labels[order[1:]]
    return order[:-1][is_same], order[1:][is_same]


def _is_frequent(holds: np.ndarray) -> bool:
    return bool(holds.sum() >= max(3, _MOST * len(holds)))

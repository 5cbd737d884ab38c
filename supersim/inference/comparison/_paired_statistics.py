"""A statistic of a fidelity report, and the verdict on it from its pairs of worlds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from supersim.inference._space_statistics import average, weighted_sd

#: All chosen. docs/fidelity.md says what each is a share of.
MARGINS = {
    "abundance": 0.05,
    "course": 0.1,
    "timing": 0.2,
    "period": 0.1,
    "phase": 0.1,
    "lag": 0.1,
    "variability": 0.2,
    "roughness": 0.25,
    "scatter": 0.25,
    "extinction": 0.1,
    "response": 0.05,
    "trait": 0.1,
    "diversity": 0.2,
    "association": 0.2,
    "turnover": 0.15,
    "pattern": 0.05,
    "patchiness": 0.15,
    "grain": 0.15,
    "centre": 0.1,
    "spread": 0.1,
    "place": 0.2,
    "component": 0.2,
    "use": 0.1,
    "step": 0.1,
    "turn": 0.1,
    "direction": 0.1,
    "displacement": 0.1,
    "dispersal": 0.1,
    "drift": 0.1,
    "classifier": 0.25,
    "failure": 0.001,
}
#: The most that a true candidate is failed, over a whole report.
ERROR_RATE = 0.05
#: The fewest pairs of random worlds that can fail a statistic, and that can pass a report.
FEWEST_TO_FAIL, FEWEST_TO_PASS = 4, 8
_LEVEL = 0.95


class Phrase(NamedTuple):
    """A sentence such as "Sheep are {}", where a size and one of two directions go in the gap."""

    text: str
    less: str = "less"
    more: str = "more"
    #: Of the difference. In "%" it is a share of the scale. Otherwise it is multiplied by `size`.
    unit: str = "%"
    size: float = 1.0
    most: float = math.inf

    @classmethod
    def of_share(cls, text: str) -> Phrase:
        return cls(f"{text} is {{}}", "lower", "higher", "percentage points", 100, 100)


@dataclass
class Statistic:
    """Values of shape (worlds, parts) in the reference and the candidate. NaN is no value.

    A part is, for example, one span of time or one region. The table shows the worst.
    """

    kind: str
    name: str
    one: np.ndarray
    other: np.ndarray
    #: For each part.
    words: Sequence[Phrase]
    _: KW_ONLY
    #: What differences and the margin are shares of, for all parts or for each.
    scale: Any = 1.0
    #: The default margin, if not that of its kind.
    usual: float | None = None
    #: Whether its values are 0 or 1 by chance, and whether only a rise counts against it.
    is_event: bool = False
    is_one_sided: bool = False
    #: Whether it passes only within its own margin, however much the worlds vary, as an event does.
    is_strict: bool = False

    def __post_init__(self) -> None:
        self.one, self.other = (v.reshape(len(v), -1) for v in (self.one, self.other))
        self.scale = np.broadcast_to(np.where(self.scale > 0, self.scale, 1.0), len(self.words))

    @property
    def row(self) -> str:
        return f"{self.kind}({self.name})" if self.name else self.kind

    @property
    def gaps(self) -> np.ndarray:
        return (self.other - self.one) / self.scale

    def margin(self, given: Mapping[str, float]) -> float:
        """A wider margin of abundance widens that of the course too, by as much."""
        usual = self.usual or MARGINS[self.kind]
        if self.kind == "course":
            level = given.get(f"abundance({self.name})", given.get("abundance", 0))
            usual += max(level - MARGINS["abundance"], 0)
        return given.get(self.row, given.get(self.kind, usual))


class ReportRow(NamedTuple):
    reference: float
    candidate: float
    difference: float
    low: float
    high: float
    margin: float
    verdict: str
    finding: str


def mean_of(values: np.ndarray) -> np.ndarray:
    """Over the worlds that have a value."""
    return average(np.moveaxis(values, 0, -1))


def sd_of(values: np.ndarray) -> np.ndarray:
    return weighted_sd(np.moveaxis(values, 0, -1))


def judged(
    statistic: Statistic, given: Mapping[str, float], error_rate: float, is_random: bool
) -> ReportRow | None:
    """None if too few worlds have a value.

    A part fails if its 95% interval lies beyond the margin, and a t test shows at `error_rate`,
    shared among the parts, that there is a difference at all. It passes if the interval lies within
    the margin. If no difference shows, the margin widens to the sd among the reference's worlds.
    """
    gaps, fewest = statistic.gaps, FEWEST_TO_FAIL if is_random else 2
    counts = (~np.isnan(gaps)).sum(0)
    if not len(parts := np.flatnonzero(counts >= min(fewest, len(gaps)))):
        return None
    gaps, n = gaps[:, parts], counts[parts]
    one, other = (
        np.where(np.isnan(gaps), np.nan, v[:, parts]) for v in (statistic.one, statistic.other)
    )
    # Agresti and Min's (2005) added pairs, or worlds that all agree would give no interval at all.
    mean, added = mean_of(gaps), statistic.is_event and is_random
    error = np.sqrt((n * sd_of(gaps) ** 2 + added) / (n * (n - 1)))
    half = stats.t.ppf((1 + _LEVEL) / 2, n - 1) * error
    size = mean if statistic.is_one_sided else abs(mean)
    is_shown = (size > stats.t.isf(error_rate / len(parts) / 2, n - 1) * error) & (n >= fewest)

    margins = np.full(len(parts), statistic.margin(given))
    is_failed = is_shown & (size - half > margins)
    has_own_margin = statistic.kind in given or statistic.row in given
    if not (statistic.is_strict or statistic.is_event or has_own_margin):
        noise = sd_of(one) / statistic.scale[parts]
        noise = np.maximum(noise, np.sqrt((noise**2).mean()))  # a rare event may miss one part
        is_within_noise = ~is_shown & (margins < size + half) & (size + half <= noise)
        margins = np.where(is_within_noise, noise, margins)
    is_passed = size + half <= margins
    k = int(np.lexsort([size / margins, ~is_passed, is_failed])[-1])
    low, high, words = mean[k] - half[k], mean[k] + half[k], statistic.words[parts[k]]
    factor = 100 if words.unit == "%" else words.size * statistic.scale[parts[k]]
    return ReportRow(
        mean_of(one)[k],
        mean_of(other)[k],
        mean[k],
        low,
        high,
        margins[k],
        "failed" if is_failed[k] else "passed" if is_passed[k] else "unclear",
        _sentence(words, factor * mean[k], factor * half[k]),
    )


def _sentence(words: Phrase, change: float, half: float) -> str:
    """To two digits. An interval is left out if it is narrower than those."""
    size = abs(change)
    if size + half <= 1e-9:
        return _as_sentence(words.text.format("the same"))
    digits = max(1 - math.floor(math.log10(max(size, half))), 0)
    most = min(size + half, words.most)
    middle, low, high = (f"{x:,.{digits}f}" for x in (size, abs(size - half), most))
    sign, unit = "%" * words.unit.startswith("%"), words.unit.removeprefix("%").strip()
    way, back = (words.less, words.more) if change < 0 else (words.more, words.less)
    interval = f" ({low}–{high}{sign})" * (low != high)
    if size < half:
        interval = f" (from {low}{sign} {back} to {high}{sign} {way})"
    text = words.text.format(" ".join(filter(None, (middle + sign, unit, way))))
    return _as_sentence(text + interval)


def _as_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."

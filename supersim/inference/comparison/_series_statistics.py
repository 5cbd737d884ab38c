"""The statistics by which a fidelity report compares series: totals, outputs and traits' means."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import signal

from supersim import Model, Species
from supersim.core import plural
from supersim.core.units import Unit
from supersim.inference import _cycles
from supersim.inference._space_statistics import average, weighted_sd
from supersim.inference.comparison._paired_statistics import Phrase, Statistic, mean_of, sd_of
from supersim.inference.comparison._perturbed_runs import RunPlan, Runs

# All chosen.
_SPANS = 8  # into which a run is cut
_FEWEST_CYCLES, _EXPLAINED = 3, 0.2  # of a cycle, and the share of variance that it must explain
_SLIGHT = 0.05  # of a series' level: variation below this is judged against this
_COLLAPSED, _STANDING = 0.02, 0.1  # of a field's greatest mean in the reference


def in_words(unit: Unit) -> str:
    """A bare "%" would be taken for a share of the reference's value."""
    return {"1": "", "%": "percentage points"}.get(unit.text, unit.text)


@dataclass
class PairedSeries:
    """One series in the worlds of both models."""

    name: str
    one: np.ndarray
    other: np.ndarray
    times: np.ndarray
    unit: Unit
    #: As a sentence calls it, and whether it counts animals.
    subject: str
    is_count: bool
    #: What a difference is small against.
    size: float
    #: The unit of its values, as a sentence gives it.
    measure: str
    #: Whether a share of it means anything, as it does not of a temperature in degC.
    has_zero: bool

    @cached_property
    def period(self) -> float | None:
        """If most of the reference's worlds agree on one, to a quarter, and it recurs."""
        if len(self.times) < 8 or self.one.std(axis=1).mean() < _SLIGHT / 5 * self.size:
            return None
        periods = cycle_period(self.one, self.times)
        low, middle, high = np.quantile(periods, [0.25, 0.5, 0.75])
        if middle * _FEWEST_CYCLES > np.ptp(self.times) or high - low >= middle / 4:
            return None
        power = abs(_sinusoid(self.one, self.times, periods[:, None])) ** 2 / 2
        is_clear = np.median(power - _EXPLAINED * signal.detrend(self.one).var(axis=1)) > 0
        return middle if is_clear and np.sqrt(power).mean() > _SLIGHT / 5 * self.size else None

    @cached_property
    def spans(self) -> list[np.ndarray]:
        """The records of each. In a cycle they are whole cycles, so that its phase cancels."""
        count = min(_SPANS, len(self.times))
        if self.period:
            length = self.period * np.ceil(np.ptp(self.times) / self.period / 3 - 0.5)
            spans = ((self.times - self.times[0]) // length).astype(int)
            return [np.flatnonzero(spans == k) for k in range(spans[-1])]
        return np.array_split(np.arange(len(self.times)), count)

    def words(self, when: str = "") -> Phrase:
        unit = "%" if self.has_zero and self.one.any() and self.one.min() >= 0 else self.measure
        if self.is_count:
            return Phrase(f"{self.subject} are {{}}{when}", "fewer", "more numerous", unit)
        return Phrase(f"{self.subject} is {{}}{when}", "lower", "higher", unit)

    def time_words(self, text: str) -> Phrase:
        return Phrase(text, "earlier", "later", f"{self.unit.text}s")


def paired_series(
    first: Runs, second: Runs, model: Model, plan: RunPlan, unit: Unit
) -> list[PairedSeries]:
    """Those that change or differ. Times are in `unit`."""
    found = []
    for name, values in first.series.items():
        output = model._recordable[name.partition("[")[0]]
        one, other = values, second.series[name]
        size = float(np.nan_to_num(average(abs(one).ravel())) or average(abs(other).ravel()))
        if output.trait and np.nanmax(abs(one), initial=0) > 2.0**50:  # it holds ids
            continue
        if name.partition("[")[0] in plan.compared.traits:
            one, other = _forward_filled(one), _forward_filled(other)
            within = first.summaries.get(("diversity", name), np.zeros(1)) / output.unit.scale
            size = max(size, 2 * float(np.nan_to_num(average(within.ravel()))))
        else:  # a mean over no animals counts as nothing
            one, other = np.nan_to_num(one), np.nan_to_num(other)
        # A series that rests at an equilibrium may still recover from a disturbance differently.
        after = [np.nan_to_num(r.perturbed[name]) for r in (first, second) if name in r.perturbed]
        both = filter(None, ([one, other], after))
        if size > 0 and not all(np.allclose(v, v[0][:, :1], 0, 1e-9 * size) for v in both):
            label = name.replace(".total", "") if not output.trait else name.removesuffix(".total")
            is_count = isinstance(model.state.get(label), Species)
            subject = plural(label) if is_count else label
            if name.endswith(f"{output.source}.{output.trait}.mean"):
                subject = f"the mean {output.trait} of {plural(output.source)}"
            times = plan.times / unit.scale
            about = subject, is_count, size, in_words(output.unit), not output.unit.offset
            found.append(PairedSeries(label, one, other, times, unit, *about))
    return found


def of_series(
    every: list[PairedSeries], first: Runs, second: Runs, model: Model, plan: RunPlan
) -> Iterator[Statistic]:
    leader = next((series for series in every if series.period), None)
    for series in every:
        name, (base, _, part) = series.name, series.name.partition("[")
        if base in plan.compared.traits:
            yield _course(series, "trait", name.replace(".mean", ""))
        else:
            yield from _levels(series)
            yield _course(series, "course", name)
            key = name if name in first.series else f"{base}.total{'[' * bool(part)}{part}"
            if key in first.perturbed:
                yield _response(series, first.perturbed[key], second.perturbed[key])
            if name in model.state:
                yield from _extinction(series)
        yield from _cycle(series, leader) if leader and series.period else _timing(series)


def cycle_period(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """About a straight trend. One that never changes has a period as long as the run."""
    gaps = signal.detrend(values)
    size = gaps.std(axis=1, keepdims=True)
    size[size <= 1e-9 * abs(values).mean(axis=1, keepdims=True)] = np.inf
    periods = _cycles.period(np.exp(gaps / size), times)
    return np.nan_to_num(periods, nan=np.ptp(times))


def _levels(series: PairedSeries) -> Iterator[Statistic]:
    name, both, subject = series.name, (series.one, series.other), series.subject
    one, other = (values.mean(axis=1) for values in both)
    is_amount = series.one.min() >= 0  # the mean of an anomaly is mostly noise
    yield Statistic(
        "abundance", name, one, other, [series.words()], scale=series.size, is_strict=is_amount
    )
    for kind, text, measure in (
        ("variability", "the sd of {} over time", lambda v: v.std(axis=1)),
        ("roughness", "the short-term noise in {}", _roughness),
        ("scatter", "the variation of {} among worlds", _scatter),
    ):
        one, other = map(measure, both)
        if max(one.mean(), other.mean()) > 1e-9 * series.size:
            words = Phrase(f"{text.format(subject)} is {{}}", "smaller", "larger")
            if one.mean() < _SLIGHT * series.size:
                words = words._replace(unit="% of its level", size=100 / series.size)
            scale = max(one.mean(), _SLIGHT * series.size)
            yield Statistic(kind, name, one, other, [words], scale=scale)


def _roughness(values: np.ndarray) -> np.ndarray:
    """The mean departure of a record from the line between its neighbours."""
    return abs(np.diff(values, 2)).mean(axis=1) / 2


def _scatter(values: np.ndarray) -> np.ndarray:
    """Each world's distance from the median, as in Brown and Forsythe's test of variances."""
    return np.sqrt(((values - np.median(values, axis=0)) ** 2).mean(axis=1))


def _course(series: PairedSeries, kind: str, name: str) -> Statistic:
    """The level in each span: its trend, and the rest of its shape."""
    times, spans = series.times, series.spans
    one, other = (
        np.transpose([v[:, span].mean(axis=1) for span in spans])
        for v in (series.one, series.other)
    )
    levels, words = mean_of(abs(one)), []
    for level, span in zip(levels, spans, strict=True):
        ends = dict.fromkeys(f"{times[k]:.4g}" for k in span[[0, -1]])
        said = series.words(f" in {series.unit.text}{'s' * (len(ends) > 1)} {' to '.join(ends)}")
        is_share = kind == "course" and level >= series.size
        words.append(said if is_share else said._replace(unit=series.measure))
    scale = np.maximum(levels, series.size) / (2 if kind == "trait" else 1)
    return Statistic(kind, name, one, other, words, scale=scale)


def _timing(series: PairedSeries) -> Iterator[Statistic]:
    """The mean time of a peak or a trough, against its width. Not if the series has neither."""
    curve, times = series.one.mean(axis=0), series.times
    for sign, turn in ((1, "peak"), (-1, "trough")):
        if (sign * curve).max() - (sign * curve[[0, -1]]).max() > max(
            np.ptp(curve) / 2, 2 * _SLIGHT * series.size, 4 * _noise(series.one)
        ):
            # Only what is above the median counts, so that noise in a long tail does not.
            both = (sign * series.one, sign * series.other)
            weights = [np.maximum(v - np.median(v, axis=1)[:, None], 0) ** 2 for v in both]
            one, other = (average(times, w) for w in weights)
            width = mean_of(weighted_sd(times, weights[0]))
            words = series.time_words(f"the {turn} of {series.subject} comes {{}}")
            scale = max(2 * width, np.ptp(times) / 20)
            yield Statistic("timing", series.name, one, other, [words], scale=scale)
            return


def _noise(values: np.ndarray) -> float:
    """The standard error of the mean curve."""
    return float(sd_of(values).max() / np.sqrt(len(values)))


def _cycle(series: PairedSeries, leader: PairedSeries) -> Iterator[Statistic]:
    assert series.period and leader.period
    name, times, period, both = series.name, series.times, series.period, (series.one, series.other)
    one, other = (cycle_period(values, times) for values in both)
    words = Phrase(f"the cycle of {series.subject} is {{}}", "shorter", "longer")
    yield Statistic("period", name, one, other, [words], scale=one.mean())

    def delay(kind: str, waves: list[np.ndarray], text: str) -> Iterator[Statistic]:
        """Only if the reference's worlds are in step. Each model's angles wrap at its own mean."""
        if abs(np.exp(1j * np.angle(waves[0])).mean()) > 0.7:
            middles = [np.exp(1j * np.angle(wave)).mean() for wave in waves]
            base = np.angle(middles[0])
            shifts = base, base + np.angle(middles[1] * middles[0].conjugate())
            found = [
                (shift + np.angle(wave * middle.conjugate())) * period / (2 * np.pi)
                for wave, middle, shift in zip(waves, middles, shifts, strict=True)
            ]
            yield Statistic(kind, name, found[0], found[1], [series.time_words(text)], scale=period)

    # Later, any small difference of period would have added up.
    early = times <= times[0] + 2 * period
    waves = [_sinusoid(values[:, early], times[early], period) for values in both]
    yield from delay("phase", waves, f"the cycle of {series.subject} comes {{}}")
    if series is not leader and abs(period / leader.period - 1) < 0.1:
        waves = [
            _sinusoid(values, times, own[:, None]) * _sinusoid(led, times, own[:, None]).conjugate()
            for values, led, own in zip(both, (leader.one, leader.other), (one, other), strict=True)
        ]
        text = f"against that of {leader.subject}, the cycle of {series.subject} comes {{}}"
        yield from delay("lag", waves, text)


def _sinusoid(values: np.ndarray, times: np.ndarray, period: np.ndarray | float) -> np.ndarray:
    """The sinusoid that fits best beside a trend: its amplitude, with its delay as the angle."""
    angles = 2 * np.pi * (times - times[0]) / period
    waves = signal.detrend(np.stack([np.cos(angles), np.sin(angles)], axis=-2))
    fits = np.linalg.solve(waves @ waves.mT + 1e-9 * np.eye(2), waves @ values[..., None])
    return fits[:, 0, 0] + 1j * fits[:, 1, 0]


def _extinction(series: PairedSeries) -> Iterator[Statistic]:
    both, subject = (series.one, series.other), series.subject
    if series.is_count:
        one, other = (values[:, -1] == 0 for values in both)
        text = f"the risk that {subject} die out"
    else:
        last = series.times >= series.times[-1] - (series.period or 0)
        top = series.one.mean(axis=0).max()
        ends = [values[:, last].max(axis=1) for values in both]
        # A pair differs only if it is on either side of a gap, or a threshold would split equals.
        is_down = np.minimum(*ends) < _COLLAPSED * top
        one, other = (is_down & (end < _STANDING * top) for end in ends)
        returns = (series.one[:, :-1] < _COLLAPSED * top) & (series.one[:, 1:] > _STANDING * top)
        is_intermittent = returns.sum() > len(returns)  # as rain is
        if series.one.min() < 0 or is_intermittent or not is_down.any():
            return
        text = f"the risk that {subject} collapses"
    words = Phrase.of_share(text)
    yield Statistic("extinction", series.name, one * 1.0, other * 1.0, [words], is_event=True)


def _response(series: PairedSeries, *perturbed: np.ndarray) -> Statistic:
    one, other = (
        (np.nan_to_num(after) - values[:, -after.shape[1] :]).mean(axis=1) / series.size
        for after, values in zip(perturbed, (series.one, series.other), strict=True)
    )
    words = Phrase(f"the disturbance leaves {series.subject} {{}}", "lower", "higher")
    return Statistic("response", series.name, one, other, [words])


def _forward_filled(values: np.ndarray) -> np.ndarray:
    """A trait's mean keeps its last value while there are no animals, or else takes its first."""
    is_known, at = ~np.isnan(values), np.arange(values.shape[1])
    last = np.maximum.accumulate(np.where(is_known, at, is_known.argmax(axis=1)[:, None]), axis=1)
    return np.nan_to_num(np.take_along_axis(values, last, axis=1))

"""The interval of time that each row of a series of events covers."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from supersim import Model, ModelError
from supersim.core.model import Output
from supersim.core.time import ROUNDING, Tick
from supersim.core.units import DAY, MONTH, is_in_months, seconds
from supersim.surveys._clock import DataClock, are_years

IRREGULAR, CUMULATIVE = "irregular", "cumulative"
# All are chosen. A weekly report may be a day late, and a month is up to 9% from the mean month.
_LATE, UNEQUAL_MONTHS, _OFF_STEP = 0.15, 0.09, 0.05


class Coverage(NamedTuple):
    """What a clock remembers of a series of events, so that later rows are read alike."""

    #: A length of time, `IRREGULAR` or `CUMULATIVE`.
    interval: str
    #: Whether a row's time marks the "start", "middle" or "end" of its interval.
    stamp: str
    #: When the last row ends, in seconds.
    until: float


@dataclass(frozen=True, eq=False)
class EventRows:
    """One column of events, with what the user has said of it."""

    labels: np.ndarray
    unit: str | None
    values: np.ndarray
    interval: str | None
    stamp: str | None
    #: What the data's own heading or form of times says of `stamp`.
    hint: str | None
    where: str


def covered(
    rows: EventRows, clock: DataClock, earlier: Coverage | None
) -> tuple[np.ndarray, np.ndarray, Coverage]:
    """When each row begins and ends, in seconds, with NaN for what cannot be known."""
    times = clock.seconds(rows.labels, rows.unit)
    interval = rows.interval or _interval(rows, times, clock, earlier)
    stamp = rows.stamp or rows.hint or (earlier and earlier.stamp)
    if interval in (IRREGULAR, CUMULATIVE):
        begins, ends, stamp = _between(rows, times, clock, interval, stamp, earlier)
    else:
        stamp = stamp or _stamp(rows, clock, interval)
        begins, ends = _regular(rows, times, clock, interval, stamp)
    return begins, ends, Coverage(interval, stamp, float(np.nanmax(ends, initial=0)))


def _interval(
    rows: EventRows, times: np.ndarray, clock: DataClock, earlier: Coverage | None
) -> str:
    gaps, remedy = np.diff(times), "Say what each row covers, as in Data(..., interval='1 week')"
    was = earlier.interval if earlier else None
    if was == CUMULATIVE and not (np.diff(rows.values) < 0).any():
        raise ModelError(
            f"{rows.where} may be cumulative, as the earlier counts were. {remedy}, or give "
            f"interval={CUMULATIVE!r}."
        )
    if _is_by_year(rows, clock):
        return "1 year"
    if was == IRREGULAR or (was and was != CUMULATIVE and _are_multiples(gaps, seconds(was, ""))):
        return was
    if not len(gaps):
        raise ModelError(f"{rows.where} counts events, but in one row only. {remedy}.")
    if not _are_multiples(gaps, usual := _usual(gaps)):
        if _are_multiples(gaps, gaps.min(), 1e-6) or np.mean(abs(gaps - usual) < ROUNDING) > 0.5:
            raise ModelError(
                f"{rows.where} counts events at uneven times, so rows may be missing. {remedy}, "
                f"or with interval={IRREGULAR!r} that each covers the time since the one before."
            )
        return IRREGULAR
    filled = np.diff(times[~np.isnan(rows.values)])
    if len(filled) > 1 and filled.min() > 1.5 * usual:
        raise ModelError(
            f"{rows.where} counts events, but never in two rows running, so each count may cover "
            f"the empty rows too. {remedy}."
        )
    if clock.has_dates and (months := round(usual / MONTH)) and _day_of_month(rows.labels):
        return f"{months // 12} year" if months % 12 == 0 else f"{months} month"
    if clock.has_dates:
        return f"{usual / DAY:.10g} day"
    return f"{usual / clock.scale:.10g} {clock.unit}"


def _usual(gaps: np.ndarray) -> float:
    return float(np.quantile(gaps, 0.5, method="lower"))


def _are_multiples(gaps: np.ndarray, length: float, slack: float = _LATE) -> bool:
    return bool((abs(gaps / length - np.maximum(np.round(gaps / length), 1)) <= slack).all())


def _is_by_year(rows: EventRows, clock: DataClock) -> bool:
    is_in_years = not clock.has_dates and (rows.unit or clock.unit) == "year"
    return is_in_years and are_years(rows.labels) and not (rows.labels % 1).any()


def _day_of_month(labels: np.ndarray) -> int:
    """That of all the dates, -1 for the last, or 0 if they differ."""
    dates = labels.astype("M8[s]").tolist() if labels.dtype.kind == "M" else labels
    if all((date + timedelta(days=1)).day == 1 for date in dates):
        return -1
    return dates[0].day if len({date.day for date in dates}) == 1 else 0


def _stamp(rows: EventRows, clock: DataClock, interval: str) -> str:
    """A time that names a year, a month or a day of the calendar is its start."""
    if not clock.has_dates:
        counts_from_zero = rows.labels[0] == 0 and rows.values[0] > 0
        return "start" if counts_from_zero or _is_by_year(rows, clock) else "end"
    is_month = is_in_months(interval) and _day_of_month(rows.labels) == 1
    return "start" if is_month or seconds(interval, "interval") == DAY else "end"


def _regular(
    rows: EventRows, times: np.ndarray, clock: DataClock, interval: str, stamp: str
) -> tuple[np.ndarray, np.ndarray]:
    labels, length = rows.labels, seconds(interval, "interval")
    months = round(length / MONTH, 9) * is_in_months(interval)
    ends_on_days = (
        stamp == "end" and labels.dtype.kind == "M" and (labels == labels.astype("M8[D]")).all()
    )
    # A week that ends on a date includes that day, but a run's own records are at midnight.
    if ends_on_days and (_day_of_month(labels) == -1 if months else times[0] % length > ROUNDING):
        times = clock.seconds(labels := labels + np.timedelta64(1, "D"))
    sign = -1 if stamp == "end" else 1
    if stamp == "middle":
        times, others = times - length / 2, times + length / 2
    elif labels.dtype.kind == "M" and months and months % 1 == 0:
        others = clock.seconds(pd.DatetimeIndex(labels) + pd.DateOffset(months=sign * int(months)))
    elif clock.has_dates:
        others = times + sign * length
    else:
        step = length / seconds(f"1 {rows.unit or clock.unit}", "time_unit")
        others = clock.seconds(np.round(labels + sign * step, 9), rows.unit)
    # Rows that follow one another meet, even if a month is short or a report is late.
    slack = length * (_LATE if not rows.interval else UNEQUAL_MONTHS if months else 1e-6)
    own, next_to = (others[:-1], times[1:]) if sign > 0 else (others[1:], times[:-1])
    own[:] = np.where(abs(own - next_to) <= slack, next_to, own)
    begins, ends = (times, others) if sign > 0 else (others, times)
    is_filled = ~np.isnan(rows.values)
    if (begins[is_filled][1:] < ends[is_filled][:-1] - ROUNDING).any():
        raise ModelError(
            f"{rows.where} has rows that are less than {interval} apart, so their events would be "
            "counted twice. Give a shorter interval=, or leave rows out."
        )
    if sign < 0 and not clock.has_dates and labels[0] == 0:  # nothing has happened by then
        begins[0] = np.nan
    return begins, ends


def _between(
    rows: EventRows,
    times: np.ndarray,
    clock: DataClock,
    interval: str,
    stamp: str | None,
    earlier: Coverage | None,
) -> tuple[np.ndarray, np.ndarray, str]:
    """From one row to the next. A cumulative series passes over its empty rows."""
    if interval == CUMULATIVE:
        whole = replace(rows, values=np.zeros(len(times)), interval=None)
        with suppress(ModelError):  # uneven times name no periods, and so are moments
            if (spacing := _interval(whole, times, clock, None)) != IRREGULAR:
                stamp = stamp or _stamp(whole, clock, spacing)
                times = _regular(whole, times, clock, spacing, stamp)[1]
        begins = pd.Series(np.where(np.isnan(rows.values), np.nan, times)).ffill().shift()
        return begins.to_numpy(copy=True), times, stamp or "end"
    if stamp == "start":
        return times, np.r_[times[1:], np.nan], stamp
    first = earlier.until if earlier and earlier.until < times[0] else 0.0
    is_near = 0 < times[0] - first <= max(np.diff(times), default=np.inf)
    return np.r_[first if is_near else np.nan, times[:-1]], times, "end"


def check_steps(
    model: Model, clock: DataClock, begins: np.ndarray, ends: np.ndarray, name: str
) -> None:
    """Each end falls on the nearest step, which must leave an interval about as long as it was."""
    first, last = (model._steps.rounded(np.nan_to_num(own)) for own in (begins, ends))
    slack = UNEQUAL_MONTHS if model.step and is_in_months(model.step) else _OFF_STEP
    for k in np.flatnonzero(abs((last - first) / (ends - begins) - 1) > slack):
        raise ModelError(
            f"{name} is counted from {clock.show(begins[k])} to {clock.show(ends[k])}, which is "
            f"not a whole number of the model's steps of {model.step}. Use a shorter step, as in "
            "model.replace(step='1 day')."
        )


def around_pulses(
    model: Model, output: Output, clock: DataClock, begins: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A harvest on 1 January must not slip into the year before, by leap days or by rounding."""
    steps = model._steps
    pulses = [s for flow in output.flows if (s := model._schedules[flow.process]).is_pulse]
    reach = min(3 * DAY, np.nanmin(ends - begins, initial=np.inf) / 10)

    def moved(time: float) -> float:
        rounded, exact = steps.time(steps.number(time)), time
        year = clock.labels(np.array([time]))
        if model._calendar.start and clock.unit == "year" and are_years(year) and not year % 1:
            exact = model._calendar.instant(int(year[0]))
        for pulse in pulses:
            for moment in pulse.moments(Tick(0, min(exact, rounded), abs(exact - rounded))):
                number = steps.number(moment)
                number -= steps.time(number) > moment + ROUNDING
                return float(steps.time(number + (exact > rounded)))
            every = getattr(pulse, "interval", 0) * (not steps.follow_calendar)
            if every >= MONTH and 0 < -time % every <= reach:
                return time + -time % every
        return time

    first, last = (
        np.array([moved(t) if pulses and t > 0 else t for t in own]) for own in (begins, ends)
    )
    return first, last

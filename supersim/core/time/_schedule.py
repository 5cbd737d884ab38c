"""When a process acts: the `when=` keyword."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from supersim.core._errors import ModelError
from supersim.core.time._calendar import DATE, Calendar
from supersim.core.units._units import DAY, is_in_months, seconds

if TYPE_CHECKING:
    from supersim.core.time._steps import Steps

_MONTHS = (
    "january february march april may june july august september october november december"
).split()
_LONGEST = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
ROUNDING = 1e-3  # seconds: an event this close to the end of a step belongs to the next one


class Tick(NamedTuple):
    """One step, or a part of one. Setting up is the step numbered -1, of no length."""

    number: int
    time: float
    dt: float
    #: Tells apart the random numbers of a step's parts.
    part: int = 0


SET_UP = Tick(-1, 0.0, 0.0)


class Schedule:
    """Acts in every step."""

    is_pulse = False
    #: Whether the times that it acts for add up to the time that passes, or that of its period.
    covers_time = True
    #: Whether it acts at dates, between two dates, or as a step ends.
    is_dated = is_period = ends_step = False

    @property
    def varies(self) -> bool:
        """Whether some steps differ from others."""
        return self.is_pulse or self.is_period

    def next_change(self, tick: Tick) -> float:
        """Steps of this one's length that end by this time have its spans and moments."""
        return math.inf

    def moments(self, tick: Tick) -> list[float]:
        """The times in this step at which it acts, or at which its period opens or closes."""
        return []

    def spans(self, tick: Tick) -> tuple[float, ...]:
        """For each time that the process acts in this step, the time that it covers."""
        return () if tick.number < 0 else self._spans(tick)

    def _spans(self, tick: Tick) -> tuple[float, ...]:
        return (tick.dt,)


class _AtStart(Schedule):
    is_pulse, covers_time = True, False

    def spans(self, tick: Tick) -> tuple[float, ...]:
        return (0.0,) if tick.number < 0 else ()


class _AtBirth(Schedule):
    """Has no place in the step. The engine runs it whenever its species gains a record."""

    is_pulse, covers_time = True, False

    def _spans(self, tick: Tick) -> tuple[float, ...]:
        return ()


@dataclass(frozen=True)
class _Every(Schedule):
    """Acts in the step that ends nearest to each multiple of the interval."""

    interval: float
    steps: Steps
    #: Whether the interval is of the calendar's months, which differ in length.
    is_nominal: bool
    is_pulse = ends_step = True

    def next_change(self, tick: Tick) -> float:
        if self.interval == tick.dt:
            return math.inf
        passed = math.floor((tick.number + 0.5) * tick.dt / self.interval)
        ahead = (passed + 1) * self.interval - (tick.number + 0.5) * tick.dt
        return tick.time + ahead - ROUNDING

    def _spans(self, tick: Tick) -> tuple[float, ...]:
        steps, interval = self.steps, self.interval
        middles = ((tick.number + k) * steps.dt for k in (0.5, 1.5))
        if not self.is_nominal:
            before, after = (math.floor(steps.true(time) / interval) for time in middles)
            return (interval,) * (after - before)
        before, after = (math.floor(time / interval) for time in middles)
        return tuple(
            steps.true((k + 1) * interval) - steps.true(k * interval) for k in range(before, after)
        )


@dataclass(frozen=True)
class _Moments:
    """A day of every year, or one moment."""

    calendar: Calendar
    yearly: tuple[int, int] | None = None
    once: float = 0.0

    def in_year(self, year: int) -> float:
        return self.calendar.instant(year, *self.yearly) if self.yearly else self.once

    def years(self, tick: Tick) -> range:
        if not self.yearly:
            return range(1)
        first, last = (self.calendar.locate(tick.time + t)[0] for t in (0, tick.dt))
        return range(first - 1, last + 1)

    def next(self, tick: Tick, time: float) -> float:
        """The first from a time in or just before this step that makes steps differ."""
        calendar = self.calendar
        if self.yearly and tick.dt == calendar.year_length == calendar.mean_year:
            return math.inf
        years = self.years(tick)
        times = map(self.in_year, range(years.start, years.stop + bool(self.yearly)))
        return min((moment for moment in times if moment >= time), default=math.inf)


@dataclass(frozen=True)
class _Pulse(Schedule):
    """Acts at a date."""

    dates: _Moments
    is_pulse = is_dated = True
    covers_time = False

    def next_change(self, tick: Tick) -> float:
        return self.dates.next(tick, tick.time - ROUNDING)

    def moments(self, tick: Tick) -> list[float]:
        times = (self.dates.in_year(year) for year in self.dates.years(tick))
        return [time for time in times if 0 <= time - tick.time + ROUNDING < tick.dt]

    def _spans(self, tick: Tick) -> tuple[float, ...]:
        return (tick.dt,) * len(self.moments(tick))


@dataclass(frozen=True)
class _Period(Schedule):
    """Acts for as much of each step as lies in the period, whose last day is included."""

    first: _Moments
    last: _Moments
    last_lasts: float
    is_period = True

    def next_change(self, tick: Tick) -> float:
        closes = self.last.next(tick, tick.time - self.last_lasts + ROUNDING) + self.last_lasts
        return min(self.first.next(tick, tick.time + ROUNDING), closes)

    def _ends(self, tick: Tick) -> Iterator[tuple[float, float]]:
        for year in self.first.years(tick):
            opens = self.first.in_year(year)
            yield (
                opens,
                self.last.in_year(year + (self.last.in_year(year) < opens)) + self.last_lasts,
            )

    def moments(self, tick: Tick) -> list[float]:
        times = (time for ends in self._ends(tick) for time in ends)
        return [time for time in times if ROUNDING < time - tick.time < tick.dt - ROUNDING]

    def _spans(self, tick: Tick) -> tuple[float, ...]:
        covered = 0.0
        for opens, closes in self._ends(tick):
            covered += max(0.0, min(closes, tick.time + tick.dt) - max(opens, tick.time))
        return (tick.dt if covered > tick.dt - ROUNDING else covered,) if covered > ROUNDING else ()


def parse_schedule(when: str | None, steps: Steps, process: str) -> Schedule:
    what = f"{process}'s `when`"
    if when is None:
        return Schedule()
    text = str(when).strip()
    if text == "start":
        return _AtStart()
    if text == "birth":
        return _AtBirth()
    if text.startswith("every "):
        length = re.sub(r"^every\s+(?=[a-z])", "1 ", text).removeprefix("every ")
        if (interval := seconds(length, what)) < steps.dt - ROUNDING:
            raise ModelError(f"{what} is {when!r}, less than one step. Shorten the model's step.")
        return _Every(interval, steps, steps.follow_calendar and is_in_months(length))
    ends = [_parse_moments(part, steps, what) for part in text.split(" to ")]
    if len(ends) == 1:
        if not ends[0].yearly and ends[0].once < 0:
            raise ModelError(f"{what} is {when!r}, before the model's start.")
        return _Pulse(ends[0])
    first, last = ends[0], ends[-1]
    if len(ends) > 2 or bool(first.yearly) != bool(last.yearly) or last.once < first.once:
        raise ModelError(f"{what} is {when!r}. Try '1 May to 15 Sep' or '2 year to 5 year'.")
    is_day = last.yearly or re.search(r"\d{4}-\d\d?-\d\d?$", text)
    return _Period(first, last, DAY if is_day else 0.0)


def month_and_day(text: object) -> tuple[int, int] | None:
    """(5, 1) for "1 May"."""
    if match := re.fullmatch(r"(\d\d?) ([a-z]{3,})", str(text).lower()):
        for month, name in enumerate(_MONTHS):
            if name.startswith(match[2]) and 1 <= int(match[1]) <= _LONGEST[month]:
                return month + 1, int(match[1])
    return None


def _parse_moments(text: str, steps: Steps, what: str) -> _Moments:
    calendar = steps.calendar
    if DATE.fullmatch(text):
        return _Moments(calendar, once=calendar.seconds_to(text, what))
    if yearly := month_and_day(text):
        return _Moments(calendar, yearly=yearly)
    try:
        return _Moments(calendar, once=steps.after(text, what, allow_zero=True))
    except ModelError:
        raise ModelError(
            f"{what} is {text!r}. Try 'start', 'birth', 'every 1 year', '1 May', "
            "'1 May to 15 Sep', '2005-05-01' or '5 year'."
        ) from None

"""When each step of a model begins."""

import math
from typing import Any

import numpy as np

from supersim.core.time._calendar import Calendar
from supersim.core.time._schedule import Tick
from supersim.core.units._units import DAY, MONTH, YEAR, Unit, is_in_months, seconds

_FIRST_HALF = 14 * DAY  # of any month, so that dates on the 15th all fall on the same side
_MOST_KEPT = 100_000


class Steps:
    """Step numbers and times, which are seconds since the start.

    Step n begins at the *nominal* time `n * dt`, in which every month is a twelfth of 365.25 days.
    That is also its true time, unless the steps follow the calendar. Without a step, `dt` is 0.
    """

    def __init__(self, step: Any, calendar: Calendar) -> None:
        self.calendar, self._half_months = calendar, dict[int, float]()
        self.dt = 0.0 if step is None else seconds(step, "step")
        parts = 256 * self.dt / MONTH  # a step that follows the calendar still does when halved
        self.follow_calendar = bool(
            step and calendar.start and is_in_months(step) and math.isclose(parts, round(parts))
        )

    def time(self, number: Any) -> Any:
        """When a step begins, or each of an array of them."""
        return self.true(number * self.dt)

    def number(self, time: float) -> int:
        """The step that begins nearest to a time."""
        return math.floor(self._position(time) + 0.5)

    def numbers(self, times: np.ndarray) -> np.ndarray:
        return np.floor(self._position(times) + 0.5).astype(np.int64)

    def rounded(self, times: np.ndarray) -> np.ndarray:
        """Each time, moved to the nearest beginning of a step."""
        return self.time(np.floor(self._position(times) + 0.5)) if self.dt else times

    def tick(self, number: int) -> Tick:
        if not self.follow_calendar:
            return Tick(number, number * self.dt, self.dt)
        begin = self.time(number)
        return Tick(number, begin, self.time(number + 1) - begin)

    def after(
        self, duration: Any, what: str, begin: float = 0.0, *, allow_zero: bool = False
    ) -> float:
        """The time at which a duration such as "5 year" ends."""
        length = seconds(duration, what, allow_zero=allow_zero)
        if self.follow_calendar and is_in_months(duration):
            return self.true(self.nominal(begin) + length)
        return begin + length

    def length(
        self, duration: Any, what: str, begin: float = 0.0, *, allow_zero: bool = False
    ) -> float:
        """A duration in nominal seconds."""
        length = seconds(duration, what, allow_zero=allow_zero)
        if self.follow_calendar and not is_in_months(duration):
            return self.nominal(begin + length) - self.nominal(begin)
        return length

    def text(self, length: float, unit: Unit | None = None) -> str:
        """So many nominal seconds, as a duration that `after` reads back."""
        if self.follow_calendar:
            return f"{length / MONTH:.12g} month"
        return f"{length / unit.scale:.12g} {unit.text}" if unit else f"{length!r} s"

    def true(self, nominal: Any) -> Any:
        if not self.follow_calendar:
            return nominal
        if isinstance(nominal, np.ndarray):
            return np.vectorize(self.true, [float])(nominal)
        half = math.floor(halves := round(2 * nominal / MONTH, 9))
        begin = self._half_month(half)
        return begin + (halves - half) * (self._half_month(half + 1) - begin)

    def nominal(self, time: Any) -> Any:
        if not self.follow_calendar:
            return time
        if isinstance(time, np.ndarray):
            return np.vectorize(self.nominal, [float])(time)
        half = math.floor(24 * time / self.calendar.mean_year) + 1
        while (begin := self._half_month(half)) > time:
            half -= 1
        return (half + (time - begin) / (self._half_month(half + 1) - begin)) * MONTH / 2

    @property
    def year_of_age(self) -> float:
        """The age that is gained from one birthday to the next."""
        return YEAR if self.follow_calendar else self.calendar.year_length

    def _position(self, time: Any) -> Any:
        return self.nominal(time) / self.dt + 1e-9 * self.follow_calendar

    def _half_month(self, number: int) -> float:
        if (time := self._half_months.get(number)) is None:
            time = self.calendar.months_on(number // 2) + number % 2 * _FIRST_HALF
            if number < _MOST_KEPT:
                self._half_months[number] = time
        return time

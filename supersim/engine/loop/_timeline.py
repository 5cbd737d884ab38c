"""The steps of a run, and those after which it records."""

import math
from typing import Any

import numpy as np

from supersim.core import ModelError
from supersim.core.model import Model
from supersim.core.time import month_and_day
from supersim.core.units import DAY, is_in_months, seconds, split, time_unit

_DEFAULT_RECORDS = 200  # for a model that has no step


class Timeline:
    """Times fall on the nearest step. A model without a step takes one from record to record."""

    def __init__(self, model: Model, duration: Any, every: Any, begin: float = 0.0) -> None:
        duration = model.duration if duration is None else duration
        if duration is None:
            raise ModelError("Say how long to run, as in ss.run(model, '10 year').")
        steps = self._steps = model._steps
        self._begin, self.end = begin, steps.after(duration, "duration", begin, allow_zero=True)
        self.unit, self._day = time_unit(duration), month_and_day(every)
        every = "360 day" if self._day else every  # the shortest of years
        length = seconds(duration, "duration", allow_zero=True)
        default = steps.dt or length / _DEFAULT_RECORDS or 1.0
        self._every = max(default if every is None else seconds(every, "every"), steps.dt)
        if length / (steps.dt or self._every) > 2**62:
            raise ModelError(f"duration is {duration!r}, which is more steps than can be counted.")
        self._length = steps.length(duration, "duration", begin, allow_zero=True)
        #: Whether `_every` and `_length` are true seconds, and not nominal ones.
        self._is_true = steps.follow_calendar and self._every > steps.dt and not is_in_months(every)
        if self._is_true:
            self._length = self.end - begin
        #: At most this many, known before any memory is spent on them.
        self.records = math.ceil(self._length / self._every - 1e-9) + 1 + bool(self._day)
        if steps.dt and self._length and not steps.number(steps.after(duration, "duration")):
            raise ModelError(f"duration is {duration!r}, less than half of the step, {model.step}.")
        check_span(model, steps.time(steps.number(self.end)) if steps.dt else self.end)

    def times(self) -> np.ndarray:
        """Of the records, from the start to the end."""
        steps, calendar = self._steps, self._steps.calendar
        later = np.minimum(np.arange(self.records) * self._every, self._length)
        wanted = (
            self._begin + later if self._is_true else steps.true(steps.nominal(self._begin) + later)
        )
        if steps.dt:
            wanted = np.unique(steps.rounded(wanted))
        if not self._day or steps.dt >= 360 * DAY:  # each step is a year or more
            return wanted
        begin, end = wanted[0], wanted[-1]
        years = range(calendar.locate(begin)[0], calendar.locate(end)[0] + 1)
        days = np.array([calendar.instant(year, *self._day) for year in years])
        days = steps.time(np.ceil(steps.nominal(days) / steps.dt - 1e-9)) if steps.dt else days
        return np.unique(np.clip([begin, *days, end], begin, end))


def check_span(model: Model, end: float) -> None:
    for process in model.processes:
        process.check_in_model(model, end)


def with_a_step(model: Model) -> Model:
    """For watching. One that has none has its duration cut into 500."""
    if model.step is not None:
        return model
    number, unit = split(model.duration or "10 year", "duration")
    assert unit is not None
    return model.replace(step=f"{number / 500:.3g} {unit.text}")


def usual_steps(model: Model) -> int:
    """The steps in its duration, beyond which its forcing may end. Without one, 1,000."""
    assert model._dt
    if not model.duration:
        return 1000
    return int(model._steps.length(model.duration, "duration") / model._dt)

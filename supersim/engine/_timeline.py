"""The steps of a run, and those after which it records."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from supersim.core._errors import ModelError
from supersim.core._model import Model
from supersim.core._schedule import Tick, month_and_day
from supersim.core._units import DAY, seconds, split, time_unit

_DEFAULT_RECORDS = 200  # for a model that has no step


class Timeline:
    """Times fall on the nearest step. A model without a step takes one from record to record."""

    def __init__(self, model: Model, duration: Any, every: Any, begin: float = 0.0) -> None:
        duration = model.duration if duration is None else duration
        if duration is None:
            raise ModelError("Say how long to run, as in ss.run(model, '10 year').")
        self._dt, self.length = model._dt, seconds(duration, "duration", allow_zero=True)
        self._begin = begin
        self.unit = time_unit(duration)
        default = self._dt or self.length / _DEFAULT_RECORDS or 1.0
        self._calendar, self._day = model._calendar, month_and_day(every)
        every = "360 day" if self._day else every  # the shortest of years
        self._every = max(default if every is None else seconds(every, "every"), self._dt or 0)
        if self.length / (self._dt or self._every) > 2**62:
            raise ModelError(f"duration is {duration!r}, which is more steps than can be counted.")
        #: At most this many, known before any memory is spent on them.
        self.records = math.ceil(self.length / self._every - 1e-9) + 1 + bool(self._day)
        if self._dt and self.length and not whole_steps(self.length, self._dt):
            raise ModelError(f"duration is {duration!r}, less than half of the step, {model.step}.")
        end = begin + self.length
        check_span(model, whole_steps(end, self._dt) * self._dt if self._dt else end)

    def times(self) -> np.ndarray:
        """Of the records, from the start to the end."""
        wanted = self._begin + np.minimum(np.arange(self.records) * self._every, self.length)
        if self._dt:
            wanted = np.unique(np.floor(wanted / self._dt + 0.5)) * self._dt
        if not self._day or (self._dt or 0) >= 360 * DAY:  # each step is a year or more
            return wanted
        begin, end = wanted[0], wanted[-1]
        years = range(self._calendar.locate(begin)[0], self._calendar.locate(end)[0] + 1)
        days = np.array([self._calendar.instant(year, *self._day) for year in years])
        days = np.ceil(days / self._dt - 1e-9) * self._dt if self._dt else days
        return np.unique(np.clip([begin, *days, end], begin, end))

    def ticks(self, times: np.ndarray, record: int, taken: int = 0) -> Iterator[Tick]:
        """The steps that lead to a record from the one before, less those `taken` already."""
        begin, end = float(times[record - 1]), float(times[record])
        if self._dt is None:
            if taken < record:
                yield Tick(record - 1, begin, end - begin)
        else:
            first = max(whole_steps(begin, self._dt), taken)
            for number in range(first, whole_steps(end, self._dt)):
                yield Tick(number, number * self._dt, self._dt)


def check_span(model: Model, end: float) -> None:
    for process in model.processes:
        process._check_span(model, end)


def whole_steps(time: float, dt: float) -> int:
    return math.floor(time / dt + 0.5)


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
    return int(seconds(model.duration, "duration") / model._dt) if model.duration else 1000

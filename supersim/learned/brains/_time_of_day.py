"""The sense of the time of day."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from supersim import Species
from supersim.compiler import Kernel
from supersim.core.model import State
from supersim.core.units import DAY
from supersim.learned.brains._sense import Sense, SenseBinder
from supersim.learned.brains._sense_kernels import _cleared, _out


@dataclass(frozen=True, repr=False)
class TimeOfDay(Sense):
    """The cosine and sine of the time of day as the step begins. At midnight they are 1 and 0.

    A run begins at midnight, unless the model's `start` has an hour. The times of tracks are UTC.

    Args:
        unless: A yes-or-no trait. While it holds, this sense gives zeros.
    """

    _needs_grid = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return "cos of the time of day", "sin of the time of day"

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        return {}

    def _bind(self, binder: SenseBinder) -> Iterator[Kernel]:
        start = binder.batch.model._calendar.locate(0.0)[1] % 1 * DAY
        yield binder.kernel(_time_of_day, self, clock=binder.batch.clock, start=start)


def daily_cycle(seconds: np.ndarray) -> np.ndarray:
    """What `TimeOfDay` gives at these times from a midnight, along a last axis."""
    angles = 2 * np.pi * (seconds % DAY) / DAY
    return np.stack([np.cos(angles), np.sin(angles)], -1)


def _time_of_day(k: Any, first: int, last: int) -> int:
    angle = 2 * math.pi * (k.start + k.clock[0]) / DAY
    cos, sin = math.cos(angle), math.sin(angle)
    for row in range(first, last):
        if not _cleared(k, row):
            out = _out(k, row)
            k.seen[out], k.seen[out + 1] = cos, sin
    return 0

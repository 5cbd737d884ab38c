"""Seasonal weather."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from supersim.compiler.verbs._random import normal
from supersim.core._errors import ModelError
from supersim.core.model._parameter import Parameter
from supersim.core.model._process import Declaration
from supersim.core.model._state import Field, State
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.space._grid import Grid
from supersim.core.units._units import DAY, YEAR
from supersim.engine.rules._rule import Rule


class Seasons(Rule):
    """A yearly wave in a field of the whole world, with a random anomaly that lingers.

    The anomaly is an Ornstein-Uhlenbeck process, stepped exactly, so its spread and memory do not
    depend on the step. The field holds the weather of the step that has just been taken. The
    anomaly is kept in a field of its own, NAME_anomaly.
    """

    average = Parameter("{weather}", "mean over the year")
    amplitude = Parameter("{weather.change}", "height of the wave above the mean", low=0)
    peak = Parameter("day", "time from 1 January to the top of the wave", value=196, low=0)
    spread = Parameter("{weather.change}", "standard deviation of the anomaly", value=0, low=0)
    memory = Parameter("day", "time in which an anomaly fades to 1/e", value=10, above=0)
    _is_continuous = _is_series = True

    def __init__(self, field: str, **keywords: Any) -> None:
        roles = {"weather": field, "anomaly": f"{field}_anomaly"}
        super().__init__(_weather, "worlds", owner=field, roles=roles, **keywords)
        self._last_step = (field,)

    def _fields(self, state: State) -> list[Field]:
        field = self._find(state, self._roles["weather"], Field)
        unit = self._unit_of("{weather.change}", state, None)
        doc = f"departure of {field.name} from its seasonal mean"
        return [Field(self._roles["anomaly"], unit=unit, low=None, per="world", doc=doc)]

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        if grid is not None and self._find(state, self._roles["weather"], Field).per != "world":
            raise ModelError(f"{self.name} needs {self.subject} declared with per='world'.")
        return super()._declare(state, grid)

    def _time_scales(self, levels: Levels) -> TimeScales:
        memory = levels.parameter(self, "memory", "least")
        noise = np.where(levels.size(self, "spread") > 0, memory / 2, np.inf)
        return TimeScales(interval=np.minimum(YEAR / 32, noise))


def _weather(me: Any, p: Any, world: Any) -> None:
    kept = math.exp(-world.dt / p.memory) if world.time > 0 else 0.0
    me.anomaly = kept * me.anomaly + p.spread * math.sqrt(1 - kept * kept) * normal(me)
    midstep = (world.day_of_year - 1) * DAY + world.dt / 2
    wave = math.cos(2 * math.pi * (midstep - p.peak) / YEAR)
    me.weather = p.average + p.amplitude * wave + me.anomaly

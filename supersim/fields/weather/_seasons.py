"""Seasonal weather."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter, normal
from supersim.extend import DAY, YEAR, AddedState, Declaration, Levels, Rule, State, TimeScales
from supersim.extend.queries import parse_unit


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
    over = "worlds"

    def __init__(self, field: str, **keywords: Any) -> None:
        roles = {"weather": field, "anomaly": f"{field}_anomaly"}
        super().__init__(field, roles=roles, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        kept = math.exp(-world.dt / p.memory) if world.time > 0 else 0.0
        me.anomaly = kept * me.anomaly + p.spread * math.sqrt(1 - kept * kept) * normal(me)
        midstep = (world.day_of_year - 1) * DAY + world.dt / 2
        wave = math.cos(2 * math.pi * (midstep - p.peak) / YEAR)
        me.weather = p.average + p.amplitude * wave + me.anomaly

    def declare_state(self, state: State) -> AddedState:
        field = self.find_in_state(state, self.roles["weather"], Field)
        unit = parse_unit(field.unit).change
        doc = f"departure of {field.name} from its seasonal mean"
        return AddedState([Field(self.roles["anomaly"], unit=unit, low=None, per="world", doc=doc)])

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        if (
            grid is not None
            and self.find_in_state(state, self.roles["weather"], Field).per != "world"
        ):
            raise ModelError(f"{self.name} needs {self.subject} declared with per='world'.")
        return replace(super().declare_use(state, grid), coupling="series", means=[self.subject])

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        memory = levels.parameter(self, "memory", "least")
        noise = np.where(levels.size(self, "spread") > 0, memory / 2, np.inf)
        return TimeScales(interval=np.minimum(YEAR / 32, noise))

"""Fire, and other disturbance that spreads from cell to cell."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Field, Grid, Model, ModelError, Parameter, beside, uniform
from supersim.extend import FIRST_ORDER, AddedState, Declaration, Levels, Rule, State, TimeScales
from supersim.extend.queries import begins_step

_BURNT = 0.5  # in the field of the front, until the fire is out
_CLUSTER = 43 / 18  # the exponent of a cluster's mean size, in two-dimensional percolation


class Fire(Rule):
    """Fires start at random, spread to the four cells around, and burn out at once.

    The chances of lighting and of catching are scaled by fuel / (half_fuel + fuel). On full fuel
    this is bond percolation: fires stay small below a `spread` of 0.5, and can cross the map above
    it. The field fire_age holds the time since the end of the step in which a cell last burnt, so
    `where="fire_age == 0"` finds what has just been caught. A `name=` replaces "fire".
    """

    ignition = Parameter("1/km^2/year", "fires that start on full fuel", low=0)
    spread = Parameter("1", "chance of lighting a neighbour with full fuel", low=0, high=1)
    half_fuel = Parameter("{fuel}", "fuel at which those chances are halved", value=0, low=0)
    consumed = Parameter("1", "share of the fuel that burns", value=1, low=0, high=1)
    east = Parameter("1", "log of how much the wind favours spread along x", value=0)
    north = Parameter("1", "log of how much the wind favours spread along y", value=0)
    acts_as, uses_amounts = "rate", True
    over, repeats_while = "cells", "burning"

    def __init__(self, fuel: str, *, name: str = "fire", **keywords: Any) -> None:
        roles = {"fuel": fuel, "age": f"{name}_age", "burning": f"{name}_front"}
        super().__init__(roles=roles, name=name, **keywords)
        if self.where is not None:
            raise ModelError(f"{name} takes no `where`. Give ignition or spread a field's name.")

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        me.burning = _BURNT * (me.burning > 0)
        if me.burning or me.fuel <= 0:
            return
        flammability = me.fuel / (p.half_fuel + me.fuel)
        spared = math.exp(-flammability * p.ignition * world.cell_size * world.dt)
        for east, north in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            if world.burning[beside(me, -east, -north)] == 1:
                spared *= (1 - flammability * p.spread) ** math.exp(east * p.east + north * p.north)
        if uniform(me) >= spared:
            me.burning, me.age = 1, 0
            me.fuel *= 1 - p.consumed

    def declare_state(self, state: State) -> AddedState:
        fields = [
            Field(self.roles["age"], unit="year", initial=100, doc="time since the cell burnt"),
            Field(self.roles["burning"], high=1, doc="1 while a cell burns, within a step"),
        ]
        return AddedState(fields)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        fuel = self.roles["fuel"]
        is_flat = grid is not None and len(grid.shape) == 2
        if not is_flat or self.find_in_state(state, fuel, Field).per != "cell":
            raise ModelError(f"{self.name} needs a 2-D grid, with {fuel} in each cell.")
        return replace(super().declare_use(state, grid), acts_when_idle=True)

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        """The rate at which a cell burns."""
        fuel = levels.level(self.roles["fuel"], "most")
        half = levels.parameter(self, "half_fuel", "least")
        flammability = np.where(fuel > 0, fuel / (half + fuel), 1)
        spread = flammability * levels.parameter(self, "spread")
        size = np.minimum(levels.cells, np.maximum(1 - 2 * spread, 0) ** -_CLUSTER)
        rate = flammability * levels.parameter(self, "ignition", "mean") * levels.cell_size * size
        burns_again = levels.parameter(self, "consumed", "least") < 1
        return TimeScales(rate, alone=burns_again * rate / FIRST_ORDER)

    def needs_own_substeps(self, model: Model) -> bool:
        return True

    def prelude(self, batch: Any) -> _TimeSinceFire:
        return _TimeSinceFire(batch, self.roles["age"])


class _TimeSinceFire:
    """A cell that has burnt keeps the age of 0 through the rest of the step."""

    def __init__(self, batch: Any, field: str) -> None:
        self._batch, self._field = batch, field

    def __call__(self, chosen: Any) -> None:
        batch = self._batch
        if elapsed := batch.clock[3]:
            age, time = batch.backend.asarray(batch.fields[self._field]), batch.clock[0]
            is_first = begins_step(batch.model, time)
            ages = ((age > 0) | is_first) & (batch.backend.asarray(batch.failed) == 0)[:, None]
            age[ages if batch.grid.mask is None else ages & batch.inside] += float(elapsed)
            batch.backend.wait()

    def rest(self) -> None:
        pass

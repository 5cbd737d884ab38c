"""Fire, and other disturbance that spreads from cell to cell."""

from __future__ import annotations

import math
from typing import Any

from supersim.core._errors import ModelError
from supersim.core._grid import Grid
from supersim.core._parameter import Parameter
from supersim.core._process import Declaration
from supersim.core._state import Field, State
from supersim.engine._rule import Rule
from supersim.verbs._random import uniform
from supersim.verbs._space import beside


class Fire(Rule):
    """Fires start at random, spread to the four cells around, and burn out within the step.

    The chances of lighting and of catching are scaled by fuel / (half_fuel + fuel). On full fuel
    this is bond percolation: fires stay small below a `spread` of 0.5, and can cross the map above
    it. The field fire_age holds the time since a cell last burnt, so `where="fire_age == 0"` finds
    what has just been caught. With `name=`, that name replaces "fire".
    """

    ignition = Parameter("1/km^2/year", "fires that start on full fuel", low=0)
    spread = Parameter("1", "chance of lighting a neighbour with full fuel", low=0, high=1)
    half_fuel = Parameter("{fuel}", "fuel at which those chances are halved", value=0, low=0)
    consumed = Parameter("1", "share of the fuel that burns", value=1, low=0, high=1)
    east = Parameter("1", "log of how much the wind favours spread along x", value=0)
    north = Parameter("1", "log of how much the wind favours spread along y", value=0)
    _is_rate = _acts_when_idle = _uses_amounts = True

    def __init__(self, fuel: str, *, name: str = "fire", **keywords: Any) -> None:
        roles = {"fuel": fuel, "age": f"{name}_age", "burning": f"{name}_front"}
        super().__init__(_burn, "cells", roles=roles, name=name, **keywords)
        self._repeats_while = roles["burning"]
        if self.where is not None:
            raise ModelError(f"{name} takes no `where`. Give ignition or spread a field's name.")

    def _fields(self, state: State) -> list[Field]:
        return [
            Field(self._roles["age"], unit="year", initial=100, doc="time since the cell burnt"),
            Field(self._roles["burning"], high=1, doc="1 while a cell burns, within a step"),
        ]

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        if (
            grid is None
            or len(grid.shape) != 2
            or self._find(state, self._roles["fuel"], Field).per != "cell"
        ):
            raise ModelError(
                f"{self.name} needs a 2-D grid, with {self._roles['fuel']} in each cell."
            )
        return super()._declare(state, grid)


def _burn(me: Any, p: Any, world: Any) -> None:
    me.age += world._elapsed
    me.burning = 0
    if me.age == 0 or me.fuel <= 0:
        return
    readiness = me.fuel / (p.half_fuel + me.fuel)
    spared = math.exp(-readiness * p.ignition * world.cell_size * world.dt)
    for east, north in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        if world.burning[beside(me, -east, -north)] > 0:
            spared *= (1 - readiness * p.spread) ** math.exp(east * p.east + north * p.north)
    if uniform(me) >= spared:
        me.burning, me.age = 1, 0
        me.fuel *= 1 - p.consumed

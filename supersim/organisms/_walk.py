"""Random movement, drift, and the risks of the way."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from supersim.core._coupling import reads_of
from supersim.core._errors import ModelError
from supersim.core._grid import Grid
from supersim.core._parameter import Parameter
from supersim.core._process import Declaration
from supersim.core._state import PATH_RISK, Field, Species, State, Trait
from supersim.core._substeps import CROSSING, crossing
from supersim.core._time_scales import Levels, TimeScales
from supersim.engine._rule import Rule
from supersim.organisms._direction import (
    HEADING,
    Vector,
    advance,
    gaussian,
    heading_of,
    unit_vector,
)
from supersim.verbs._movement import move
from supersim.verbs._random import exponential, uniform


class Walk(Rule):
    """Brownian motion: each step moves a Gaussian distance of variance 2 D dt along each axis.

    The mean squared displacement is 4 D t in 2-D and 6 D t in 3-D, whatever the step.
    """

    diffusivity = Parameter("km^2/year", "diffusion coefficient of the walk", low=0)
    _is_rate = _is_continuous = True

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(_walk, species, **keywords)

    def _time_scales(self, levels: Levels) -> TimeScales:
        return TimeScales(diffusivity=levels.size(self, "diffusivity"))


def _walk(me: Any, p: Any, world: Any) -> None:
    sd, (x, y, z) = math.sqrt(2 * p.diffusivity * world.dt), gaussian(me)
    move(me, sd * x, sd * y, sd * z)


class CorrelatedWalk(Rule):
    """One straight stride of exponential length in each `stride_time`, with a turn between.

    Turns are wrapped Cauchy in 2-D and Henyey-Greenstein in 3-D, with a mean cosine of
    `straightness`. The strides are the same at any step.
    """

    stride = Parameter("m", "mean length of a stride", low=0)
    stride_time = Parameter("day", "time from one stride to the next", above=0)
    straightness = Parameter("1", "mean cosine of a turn", low=0, high=1)
    _is_rate = _is_continuous = True

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(_stride, species, **keywords)

    def _traits(self, state: State) -> Mapping[str, Trait]:
        return HEADING | {"stride_due": Trait(doc="share of the wait for a stride that has passed")}

    def _time_scales(self, levels: Levels) -> TimeScales:
        period = levels.parameter(self, "stride_time", "least")
        return TimeScales(speed=levels.size(self, "stride") / period)


def _stride(me: Any, p: Any, world: Any) -> None:
    me.stride_due += world.dt / p.stride_time
    while me.stride_due > 1 - 1e-9 and me.count > 0:
        me.stride_due -= 1
        advance(me, _turned(me, heading_of(me), p.straightness), p.stride * exponential(me, 1.0))


def _turned(me: Any, way: Vector, g: float) -> Vector:
    lot = uniform(me)
    if not me._grid.deep:
        cosine = math.cos(2 * math.atan((1 - g) / (1 + g) * math.tan(math.pi * lot / 2)))
    elif g < 1e-6:
        cosine = 2 * lot - 1
    else:
        cosine = (1 + g * g - ((1 - g * g) / (1 + g - 2 * g * lot)) ** 2) / (2 * g)
    x, y, z = gaussian(me)
    along = x * way[0] + y * way[1] + z * way[2]
    x, y, z = unit_vector(x - along * way[0], y - along * way[1], z - along * way[2])
    sine = math.sqrt(max(0.0, 1 - cosine * cosine))
    return cosine * way[0] + sine * x, cosine * way[1] + sine * y, cosine * way[2] + sine * z


class Drift(Rule):
    """Go with a current, or sink. Give each component a field's name for a current that varies."""

    east = Parameter("m/day", "velocity along x", value=0)
    north = Parameter("m/day", "velocity along y", value=0)
    up = Parameter("m/day", "velocity along z", value=0)
    _is_rate = _is_continuous = True

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(_drift, species, **keywords)

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        self._check_depth(grid, "up")
        return super()._declare(state, grid)

    def _time_scales(self, levels: Levels) -> TimeScales:
        moving = TimeScales(speed=levels.size(self, "east", "north", "up"))
        alone = crossing(moving, levels.model.grid) / CROSSING * levels.varies(self)
        return replace(moving, alone=alone)

    def _needs_substeps(self, model: Any) -> bool:
        return bool(reads_of(model, self) - {self.subject})


def _drift(me: Any, p: Any, world: Any) -> None:
    move(me, p.east * world.dt, p.north * world.dt, p.up * world.dt)


class PathRisk(Rule):
    """Every move of the species, by any process, risks death for each metre of its path.

    Give `path_risk` a field's name, such as a map of roads. Survival is exp(-∫ risk ds) over all
    the cells that are crossed, however long the step. The field SPECIES_path_risk holds the risk.
    """

    path_risk = Parameter("1/km", "deaths for each distance travelled", low=0)
    _acts_at_start = _acts_when_idle = _is_rate = True

    def __init__(self, species: str, **keywords: Any) -> None:
        roles = {"risk": f"{species}{PATH_RISK}"}
        function = _lay_risk if keywords.get("when") is None else _lay_risk_in_season
        super().__init__(function, "cells", owner=species, roles=roles, **keywords)

    @property
    def _action(self) -> str:
        return "risk_paths"

    def _fields(self, state: State) -> list[Field]:
        name = self._find(state, self.subject or "", Species).name
        return [Field(self._roles["risk"], unit="1/km", doc=f"risk to {name} for each distance")]

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        if grid is None:
            raise ModelError(f"{self.name} needs a grid.")
        return super()._declare(state, grid)


def _lay_risk(me: Any, p: Any, world: Any) -> None:
    me.risk = p.path_risk


def _lay_risk_in_season(me: Any, p: Any, world: Any) -> None:
    me.risk = p.path_risk * world.dt / world._elapsed if world.dt > 0 else 0.0

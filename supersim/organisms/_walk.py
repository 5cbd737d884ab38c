"""Random movement, drift, and the risks of the way."""

import math
from dataclasses import replace
from typing import Any

from supersim import Field, Grid, ModelError, Parameter, Species, Trait, exponential, uniform
from supersim.extend import (
    AddedState,
    BrownianMover,
    Declaration,
    Levels,
    Mover,
    Rule,
    State,
    TimeScales,
)
from supersim.extend.verbs import (
    HEADING,
    Vector,
    advance,
    drift,
    gaussian,
    heading_of,
    metropolis,
    parameters_here,
    unit_vector,
    wander,
)

_WHERE_CURRENTS_MEET = 0.05  # cells that a drifter goes at least, or time would stand still


class Walk(BrownianMover):
    """Brownian motion: each step moves a Gaussian distance of variance 2 D dt along each axis.

    The mean squared displacement is 4 D t in 2-D and 6 D t in 3-D, whatever the step. If
    `diffusivity` names a field, animals gather where it is low, in proportion to 1 / D.
    """

    diffusivity = Parameter("km^2/year", "diffusion coefficient of the walk", low=0)

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        variance = 2 * p.diffusivity * world.dt
        sd, noise, start = math.sqrt(variance), gaussian(me), (me.x, me.y, me._z)
        wander(me, sd * noise[0], sd * noise[1], sd * noise[2], variance)
        if p._is_mapped:
            metropolis(me, start, noise, p.diffusivity, parameters_here(me, p).diffusivity)

    def declare_motion(self, levels: Levels) -> TimeScales:
        return self.diffusion_scales(levels, levels.size(self, "diffusivity"))


class CorrelatedWalk(Mover):
    """One straight stride of exponential length in each `stride_time`, with a turn between.

    Turns are wrapped Cauchy in 2-D and Henyey-Greenstein in 3-D, with a mean cosine of
    `straightness`. The strides are the same at any step.
    """

    stride = Parameter("m", "mean length of a stride", low=0)
    stride_time = Parameter("day", "time from one stride to the next", above=0)
    straightness = Parameter("1", "mean cosine of a turn", low=0, high=1)

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        me.stride_due += world.dt / p.stride_time
        while me.stride_due > 1 - 1e-9 and me.count > 0:
            here = parameters_here(me, p)
            way, wait = _turned(me, heading_of(me), here.straightness), here.stride_time
            advance(me, way, here.stride * exponential(me, 1.0))
            me.stride_due = (me.stride_due - 1) * (wait / parameters_here(me, p).stride_time)

    def declare_state(self, state: State) -> AddedState:
        due = Trait(doc="share of the wait for a stride that has passed")
        return AddedState(traits=HEADING | {"stride_due": due})

    def declare_motion(self, levels: Levels) -> TimeScales:
        period = levels.parameter(self, "stride_time", "least")
        return TimeScales(speed=levels.size(self, "stride") / period)


def _turned(me: Any, way: Vector, g: float) -> Vector:
    if not me._grid.deep:  # the tangent of half the turn is Cauchy, as a ratio of two normals is
        x, y, _ = gaussian(me)
        x, y = (1 + g) * x, (1 - g) * y
        squared = x * x + y * y
        cosine, sine = ((x * x - y * y) / squared, 2 * x * y / squared) if squared else (1.0, 0.0)
        return cosine * way[0] - sine * way[1], sine * way[0] + cosine * way[1], 0.0
    drawn = uniform(me)
    if g < 1e-6:
        cosine = 2 * drawn - 1
    else:
        cosine = (1 + g * g - ((1 - g * g) / (1 + g - 2 * g * drawn)) ** 2) / (2 * g)
    x, y, z = gaussian(me)
    along = x * way[0] + y * way[1] + z * way[2]
    x, y, z = unit_vector(x - along * way[0], y - along * way[1], z - along * way[2])
    sine = math.sqrt(max(0.0, 1 - cosine * cosine))
    return cosine * way[0] + sine * x, cosine * way[1] + sine * y, cosine * way[2] + sine * z


class Drift(Mover):
    """Go with a current, or sink. Give each component a field's name for a current that varies.

    An animal takes up the velocity of each cell as it enters, and slides along any barrier.
    """

    east = Parameter("m/day", "velocity along x", value=0)
    north = Parameter("m/day", "velocity along y", value=0)
    up = Parameter("m/day", "velocity along z", value=0)

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        left, before = world.dt, (0.0, 0.0, 0.0)
        while left > 0 and me.count > 0:
            here = parameters_here(me, p)
            now = here.east, here.north, here.up
            is_turned = min(now[0] * before[0], now[1] * before[1], now[2] * before[2]) < 0
            left -= drift(me, now, left, p._is_mapped, _WHERE_CURRENTS_MEET * is_turned)
            before = now

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        self.require_depth(grid, "up")
        return super().declare_use(state, grid)

    def declare_motion(self, levels: Levels) -> TimeScales:
        return TimeScales(speed=levels.size(self, "east", "north", "up"))


class PathRisk(Rule):
    """Every move of the species, by any process, risks death for each metre of its path.

    Give `path_risk` a field's name, such as a map of roads. Survival is exp(-∫ risk ds) over all
    the cells that are crossed, however long the step. The field SPECIES_path_risk holds the risk,
    and the deaths are counted as the events NAME.kills.

    A Brownian path has no finite length, so that of `Walk` and `HomeRange` is measured from cell to
    cell: 2 D / side in a unit of time, along each axis.
    """

    path_risk = Parameter("1/km", "deaths for each distance travelled", low=0)
    acts_as, over = "rate", "cells"
    action_name = "risk_paths"

    def __init__(self, species: str, **keywords: Any) -> None:
        roles = {"risk": f"{species}_path_risk"}
        self.rule = _lay_risk if keywords.get("when") is None else _lay_risk_in_season
        super().__init__(species, roles=roles, **keywords)

    def declare_state(self, state: State) -> AddedState:
        name = self.find_in_state(state, self.subject, Species).name
        doc = f"risk to {name} for each distance"
        return AddedState([Field(self.roles["risk"], unit="1/km", doc=doc)])

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        if grid is None:
            raise ModelError(f"{self.name} needs a grid.")
        declared, events = super().declare_use(state, grid), {"kills": ("kills", self.subject)}
        if self.when is not None:
            declared = replace(declared, coupling="continuous", means=[self.roles["risk"]])
        return replace(declared, events=events, acts_at_start=True, acts_when_idle=True)


def _lay_risk(me: Any, p: Any, world: Any) -> None:
    me.risk = p.path_risk


def _lay_risk_in_season(me: Any, p: Any, world: Any) -> None:
    me.risk = p.path_risk * world.dt / world._elapsed if world.dt > 0 else 0.0

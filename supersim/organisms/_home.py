"""Leaving home, settling, and staying."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from supersim import Grid, Parameter, Trait, move
from supersim.extend import AddedState, BrownianMover, Declaration, Levels, Rule, State, TimeScales
from supersim.extend.verbs import (
    ABSORBING,
    HOME,
    PERIODIC,
    from_home,
    gamma,
    gaussian,
    kernel_mixture,
    kernel_power,
    metropolis,
    parameters_here,
    settle,
    wander,
)

_FAR = 5.5  # radii from home, at which an edge is never met
# In units of `home_time`. One jump is exact only in open space, so a path that may meet a barrier
# is followed in short legs: all of it if it may end in death, and otherwise the last part.
_LEG, _LAST = 0.1, 1.5


class Disperse(Rule):
    """Natal dispersal: once in its life, each animal goes a distance drawn from a kernel.

    It goes at the first chance that `when` and `where` give it, such as where="age >= 1 year".
    The kernels are those of `fields.Dispersal`. It travels in a straight line, so it bounces off
    masks and fences, and runs the risks of its path.
    """

    dispersal_distance = Parameter("m", "mean distance of natal dispersal", low=0)
    dispersal_tail = Parameter(
        "1", "thinness of the tail of Student's kernel", value=1, low=1, high=20
    )

    def __init__(self, species: str, *, kernel: str = "exponential", **keywords: Any) -> None:
        self.rule = _dispersal_rule(kernel_power(kernel))
        super().__init__(species, **keywords)

    def declare_state(self, state: State) -> AddedState:
        has_left = Trait(kind=bool, doc="whether it has left its birthplace")
        return AddedState(traits={"has_dispersed": has_left})

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        declared = super().declare_use(state, grid)
        return replace(declared, coupling="continuous", condition="not has_dispersed")


def _dispersal_rule(power: float) -> Callable[..., Any]:
    def leave(me: Any, p: Any, world: Any) -> None:
        dims = 3 if me._grid.deep else 2
        shape, scale = kernel_mixture(power, p.dispersal_distance, p.dispersal_tail, dims)
        sd, (x, y, z) = scale * gamma(me, shape) ** power, gaussian(me)
        move(me, sd * x, sd * y, sd * z)
        me.has_dispersed = True

    return leave


class HomeRange(BrownianMover):
    """Wander about a home, which is where the animal stands when this first applies to it.

    It is an Ornstein-Uhlenbeck process, so the range is Gaussian, cut off at any barrier. In 2-D,
    95% of the time is spent within 2.45 `home_radius` of home.
    """

    home_radius = Parameter("m", "standard deviation of the range along each axis", low=0)
    home_time = Parameter("day", "time in which the range is crossed", above=0)

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        settle(me)
        grid, span = me._grid, world.dt / p.home_time
        room = min(_room(grid.x, me.home[0]), _room(grid.y, me.home[1]))
        room = min(room, _room(grid.z, me.home[2])) if grid.deep else room
        is_near = room < _FAR * p.home_radius
        followed = min(span, _LAST) if is_near or grid.masked or me._ground.fenced else 0.0
        may_leave = is_near and ABSORBING in (grid.x.edge, grid.y.edge, grid.z.edge)
        if me._ground.risky or me._ground.lined or may_leave:
            followed = span
        if followed < span:
            _leg(me, p, span - followed, False)
        legs = math.ceil(followed / _LEG - 1e-9)
        for _ in range(legs):
            if me.count > 0:
                _leg(me, parameters_here(me, p), followed / legs, True)

    def declare_state(self, state: State) -> AddedState:
        return AddedState(traits=HOME)

    def declare_motion(self, levels: Levels) -> TimeScales:
        radius = levels.size(self, "home_radius")
        time = levels.parameter(self, "home_time", "least")
        return self.diffusion_scales(levels, radius * radius / time, 1 / time)


def _leg(me: Any, p: Any, span: float, is_followed: bool) -> None:
    pull, (x, y, z), start = -math.expm1(-span), from_home(me), (me.x, me.y, me._z)
    sd, noise = p.home_radius * math.sqrt(pull * (2 - pull)), gaussian(me)
    dx, dy, dz = sd * noise[0] - pull * x, sd * noise[1] - pull * y, sd * noise[2] - pull * z
    wander(me, dx, dy, dz, 2 * p.home_radius**2 * span * is_followed)
    if p._is_mapped:
        there = parameters_here(me, p)
        before, after = p.home_radius**2 / p.home_time, there.home_radius**2 / there.home_time
        metropolis(me, start, noise, before, after)


def _room(axis: Any, home: float) -> float:
    return axis.length / 2 if axis.edge == PERIODIC else min(home, axis.length - home)

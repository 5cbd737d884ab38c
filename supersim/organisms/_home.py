"""Leaving home, settling, and staying."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from supersim.compiler.verbs._dispersal import kernel_mixture, kernel_power
from supersim.compiler.verbs._movement import move, parameters_here, wander
from supersim.compiler.verbs._random import gamma
from supersim.compiler.verbs._space import ABSORBING, PERIODIC, shortest
from supersim.core.model._parameter import Parameter
from supersim.core.model._process import Declaration
from supersim.core.model._state import State, Trait
from supersim.core.model._substeps import crossing
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.space._grid import Grid
from supersim.engine.rules._rule import Function, Rule
from supersim.engine.stages._kernel_stage import KernelProcess, row_uniforms
from supersim.engine.stages._selection import chosen
from supersim.engine.state._batch import Batch
from supersim.engine.state._measure import cells_under
from supersim.organisms._direction import Vector, gaussian
from supersim.organisms._mover import BrownianMover, Mover, can_hold, metropolis

HOME = {
    "home": Trait("m", size=3, doc="centre of its range, from the grid's corner"),
    "has_home": Trait(kind=bool, doc="whether it has settled"),
}
_FAR = 5.5  # radii from home, at which an edge is never met
# In units of `home_time`. One jump is exact only in open space, so a path that may meet a barrier
# is followed in short legs: all of it if it may end in death, and otherwise the last part.
_LEG, _LAST = 0.1, 1.5
_ROAMING = 0.04  # the share of a cell's roamers that may leave it between two draws for territories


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
    _is_continuous = True

    def __init__(self, species: str, *, kernel: str = "exponential", **keywords: Any) -> None:
        super().__init__(_leaving(kernel_power(kernel)), species, **keywords)

    def _traits(self, state: State) -> Mapping[str, Trait]:
        return {"has_dispersed": Trait(kind=bool, doc="whether it has left its birthplace")}

    def _implied(self, state: State) -> str:
        return "not has_dispersed"

    def _time_scales(self, levels: Levels) -> TimeScales:
        return TimeScales()


def _leaving(power: float) -> Function:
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
        super().__init__(_range, species, **keywords)

    def _traits(self, state: State) -> Mapping[str, Trait]:
        return HOME

    def _motion(self, levels: Levels) -> TimeScales:
        radius, time = (
            levels.size(self, "home_radius"),
            levels.parameter(self, "home_time", "least"),
        )
        return self._diffusion(levels, radius * radius / time, 1 / time)


def settle(me: Any) -> None:
    if not me.has_home:
        me.home[0], me.home[1], me.home[2], me.has_home = me.x, me.y, me._z, True


def from_home(me: Any) -> Vector:
    return (
        shortest(me._grid.x, me.x - me.home[0]),
        shortest(me._grid.y, me.y - me.home[1]),
        shortest(me._grid.z, me._z - me.home[2]),
    )


def _range(me: Any, p: Any, world: Any) -> None:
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


class Territory(KernelProcess):
    """Each cell holds some territories. Animals without one draw lots for those free in their cell.

    A holder keeps its own for life, wherever it goes, unless the cell's number falls. Use the trait
    in other processes: where="has_territory" to breed, and "not has_territory" to roam.
    """

    territories = Parameter("1", "territories in a cell, rounded down", value=1, low=0)
    _draws, _words_per_row = True, 6
    _is_continuous = _is_local = True

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @property
    def _action(self) -> str:
        return "claim"

    def _rows(self, state: State) -> str:
        return self.subject

    def _traits(self, state: State) -> Mapping[str, Trait]:
        self._need_singles(state, "gives a territory to one animal")
        return {
            "has_territory": Trait(kind=bool, doc="whether it holds a territory"),
            "territory": Trait(kind=int, doc="the cell of its territory"),
        }

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        traits = [f"{self.subject}.{name}" for name in self._traits(state)]
        return self._uses(state, grid, [self.subject, *traits], traits)

    def _time_scales(self, levels: Levels) -> TimeScales:
        """Those who roam must try each cell that they pass."""
        model = levels.model
        roaming = (
            crossing(mover._motion(levels), model.grid)
            for mover in model.processes
            if isinstance(mover, Mover)
            and mover.subject == self.subject
            and can_hold(model, mover, "not has_territory")
        )
        return TimeScales(alone=sum(roaming) / _ROAMING)

    def _act(self, batch: Batch) -> None:
        table, cells = batch.tables[self.subject], batch.grid.size
        holds, worlds = table["has_territory"], table.worlds()
        own = worlds * cells + table["territory"].clip(0, cells - 1)
        wanted = np.where(holds, own, cells_under(batch, table))
        rows = np.flatnonzero(
            holds & (batch.failed[worlds] == 0) | chosen(batch, self.name, self.subject)
        )
        rows = rows[
            np.lexsort([row_uniforms(batch, self.subject)[rows], ~holds[rows], wanted[rows]])
        ]
        place = np.arange(len(rows)) - np.searchsorted(wanted[rows], wanted[rows])
        room = np.broadcast_to(self._value(batch, "territories"), (batch.size, cells)).ravel()
        holds[rows] = place + 1 <= room[wanted[rows]]
        table["territory"][rows] = wanted[rows] % cells * holds[rows]

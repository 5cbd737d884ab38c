"""Choosing among cells."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from supersim.compiler.verbs._movement import can_enter, hop, parameters_here
from supersim.compiler.verbs._random import exponential, integer, poisson, uniform
from supersim.compiler.verbs._search import count
from supersim.compiler.verbs._space import beside
from supersim.core._errors import ModelError
from supersim.core.model._model import Model
from supersim.core.model._parameter import Parameter
from supersim.core.model._process import Declaration, Process
from supersim.core.model._state import Field, State, Trait
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.space._grid import Grid
from supersim.core.time._schedule import Tick
from supersim.core.units._units import YEAR
from supersim.engine.rules._rule import Function, Rule
from supersim.organisms._home import HOME, Disperse, from_home, settle
from supersim.organisms._mover import Mover, can_hold

_HORIZON = 100 * YEAR  # searched for a time at which two processes both act


class _Choosy(Mover):
    looks = Parameter("1/day", "rate at which a neighbouring cell is considered", low=0)
    _uses_amounts = True
    #: How to get what another mover was meant to give.
    _instead: str

    def __init__(self, function: Function, species: str, mixed: bool, **keywords: Any) -> None:
        self._is_mixed = bool(mixed)
        super().__init__(function, species, **keywords)

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        habitat = self._find(state, self._roles["habitat"], Field)
        if habitat.per != "cell" or habitat.size or habitat.low is None or habitat.low < 0:
            raise ModelError(
                f"{self.name} needs {habitat.name} as one number in each cell, with low=0."
            )
        return super()._declare(state, grid)

    def _check_span(self, model: Model, end: float) -> None:
        """A model that is read from a file opens, and is refused only when it is run."""
        key = f"{self.name} moves alone"
        if self._is_mixed or (self._is_read and not end) or key in model._derived:
            return
        for other in model.processes:
            if other is not self and self._is_undone_by(other, model):
                raise ModelError(
                    f"{self.name} cannot hold {self._over} in proportion to "
                    f"{self._roles['habitat']}, because {other.name} moves the same animals at the "
                    f"same time. Remove {other.name}: {self._instead} Or give the two a `where` or "
                    "a `when` that keeps them apart. If you mean the weaker preference that both "
                    f"give together, pass mixed=True to {type(self).__name__}."
                )
        model._derived[key] = True

    def _is_undone_by(self, other: Process, model: Model) -> bool:
        if not isinstance(other, Rule) or other._over != self._over or isinstance(other, Disperse):
            return False
        own, others = (model._schedules[process.name] for process in (self, other))
        if (others.is_pulse and not other._is_rate) or not other._moves(model.state, model.grid):
            return False
        periods = [schedule for schedule in (own, others) if schedule.is_period]
        ends = {time for period in periods for time in period.moments(Tick(0, 0.0, _HORIZON))}
        spans = (Tick(0, a, b - a) for a, b in pairwise(sorted({0.0, *ends, _HORIZON})))
        is_at_once = any(all(period.spans(span) for period in periods) for span in spans)
        return is_at_once and can_hold(model, other, self._area or self.where)

    def _motion(self, levels: Levels) -> TimeScales:
        grid = levels.model.grid
        assert grid is not None
        spread = min(grid.cell) ** 2 / (2 * len(grid.shape))
        return TimeScales(diffusivity=levels.size(self, "looks") * spread)


class SelectHabitat(_Choosy):
    """Step between cells, so that time is spent in each in proportion to habitat ** selection.

    An animal considers a random neighbouring cell. It goes if that is better, and otherwise with a
    chance of the ratio of the two weights. In even habitat this is a random walk, with a
    diffusivity of looks * side ** 2 / 4 in 2-D, or / 6 in 3-D. Another process that keeps moving
    the same animals would undo the preference, and so is refused.

    Args:
        mixed: Whether to allow such a process, and with it a weaker preference.
        home_radius: An optional parameter, in m. The weights are multiplied by a Gaussian with this
            standard deviation, about where the animal stands when this first applies to it.
    """

    selection = Parameter("1", "strength of the preference", value=1)
    _instead = (
        "SelectHabitat is itself a random walk. For a diffusivity D, give it looks = 4 D / side^2 "
        "(6 D in 3-D), for a home range give it home_radius=, and for two habitats give it a field "
        "that holds their product."
    )

    def __init__(self, species: str, habitat: str, *, mixed: bool = False, **keywords: Any) -> None:
        if "home_radius" in keywords:
            about = "standard deviation of the range along each axis"
            self._extra = {"home_radius": Parameter("m", about, above=0)}
        function = _selecting(bool(self._extra))
        super().__init__(function, species, mixed, roles={"habitat": habitat}, **keywords)

    def _traits(self, state: State) -> Mapping[str, Trait]:
        return HOME if self._extra else {}


def _selecting(has_home: bool) -> Function:
    pull = _homeward if has_home else lambda me, p, way: 1.0
    begin = settle if has_home else lambda me: None

    def consider(me: Any, p: Any, world: Any) -> None:
        (cell, way), lot = _look(me), uniform(me)
        if cell >= 0:
            gain = (world.habitat[cell] / world.habitat[me]) ** p.selection
            if not lot >= (1.0 if math.isnan(gain) else gain) * pull(me, p, way):
                hop(me, way)

    def select(me: Any, p: Any, world: Any) -> None:
        begin(me)
        if not p._is_mapped:
            for _ in range(poisson(me, p.looks * world.dt)):
                consider(me, p, world)
            return
        left = world.dt - exponential(me, p.looks)
        while left > 0:
            consider(me, parameters_here(me, p), world)
            left -= exponential(me, parameters_here(me, p).looks)

    return select


def _homeward(me: Any, p: Any, way: tuple[int, int, int]) -> float:
    """The Gaussian about home one cell along this way, over its value here."""
    grid, (x, y, z) = me._grid, from_home(me)
    dx, dy, dz = way[0] * grid.x.side, way[1] * grid.y.side, way[2] * grid.z.side
    farther = dx * (2 * x + dx) + dy * (2 * y + dy) + dz * (2 * z + dz)
    return math.exp(min(100.0, -farther / (2 * p.home_radius**2)))


class IdealFree(_Choosy):
    """Move to a neighbouring cell if one's share of its habitat would be greater.

    Numbers settle in proportion to the habitat: the ideal free distribution. Each goes only by a
    chance that grows with the gain, so a crowd that chooses at once does not overshoot. Another
    process that keeps moving the same animals would unsettle them, and so is refused.

    Args:
        mixed: Whether to allow such a process, and with it a weaker preference.
    """

    _is_local = True
    _instead = (
        "IdealFree moves the animals by itself. For the same mean distribution among animals that "
        "keep roaming, use SelectHabitat alone."
    )

    def __init__(self, species: str, habitat: str, *, mixed: bool = False, **keywords: Any) -> None:
        roles = {"habitat": habitat, "kin": species}
        super().__init__(_share, species, mixed, roles=roles, **keywords)

    def _motion(self, levels: Levels) -> TimeScales:
        return replace(super()._motion(levels), alone=2 * levels.size(self, "looks"))

    def _needs_substeps(self, model: Model) -> bool:
        return True


def _share(me: Any, p: Any, world: Any) -> None:
    cell, way = _look(me)
    if cell < 0 or world.habitat[cell] == 0:
        return
    here, there = world.habitat[me], world.habitat[cell]
    ratio = here * (count(cell, world.kin) + me.count) / (there * count(me, world.kin))
    if uniform(me) < min(1.0, p.looks * world.dt) * (1 - ratio) * there / (here + there):
        hop(me, way)


def _look(me: Any) -> tuple[int, tuple[int, int, int]]:
    """A cell that shares a face with mine, or -1 if it cannot be entered, and the way to it."""
    face = integer(me, 6 if me._grid.deep else 4)
    sign, axis = 2 * (face % 2) - 1, face // 2
    way = sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)
    cell = beside(me, way[0], way[1], way[2])
    return cell if cell >= 0 and cell != me.cell and can_enter(me, me.cell, cell) else -1, way

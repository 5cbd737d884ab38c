"""Choosing among cells."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from supersim.core._errors import ModelError
from supersim.core._grid import Grid
from supersim.core._parameter import Parameter
from supersim.core._process import Declaration
from supersim.core._state import Field, State
from supersim.core._time_scales import Levels, TimeScales
from supersim.engine._rule import Rule
from supersim.verbs._movement import can_enter, move
from supersim.verbs._random import integer, poisson, uniform
from supersim.verbs._search import count
from supersim.verbs._space import beside


class _Choosy(Rule):
    looks = Parameter("1/day", "rate at which a neighbouring cell is considered", low=0)
    _is_rate = _is_continuous = _uses_amounts = True

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        habitat = self._find(state, self._roles["habitat"], Field)
        if habitat.per != "cell" or habitat.size or habitat.low is None or habitat.low < 0:
            raise ModelError(
                f"{self.name} needs {habitat.name} as one number in each cell, with low=0."
            )
        return super()._declare(state, grid)

    def _time_scales(self, levels: Levels) -> TimeScales:
        grid = levels.model.grid
        assert grid is not None
        spread = min(grid.cell) ** 2 / (2 * len(grid.shape))
        return TimeScales(diffusivity=levels.size(self, "looks") * spread)


class SelectHabitat(_Choosy):
    """Step between cells, so that time is spent in each in proportion to habitat ** selection.

    An animal considers a random neighbouring cell. It goes if that is better, and otherwise with a
    chance of the ratio of the two weights. A selection of 0 is a random walk.
    """

    selection = Parameter("1", "strength of the preference", value=1)

    def __init__(self, species: str, habitat: str, **keywords: Any) -> None:
        super().__init__(_select, species, roles={"habitat": habitat}, **keywords)


def _select(me: Any, p: Any, world: Any) -> None:
    for _ in range(poisson(me, p.looks * world.dt)):
        (cell, way), lot = _look(me), uniform(me)
        if cell >= 0 and not lot >= (world.habitat[cell] / world.habitat[me]) ** p.selection:
            _go(me, way)


class IdealFree(_Choosy):
    """Move to a neighbouring cell if one's share of its habitat would be greater.

    Numbers settle in proportion to the habitat: the ideal free distribution. Each goes only by a
    chance that grows with the gain, so a crowd that chooses at once does not overshoot.
    """

    _is_local = True

    def __init__(self, species: str, habitat: str, **keywords: Any) -> None:
        super().__init__(_share, species, roles={"habitat": habitat, "kin": species}, **keywords)

    def _time_scales(self, levels: Levels) -> TimeScales:
        return replace(super()._time_scales(levels), alone=2 * levels.size(self, "looks"))

    def _needs_substeps(self, model: Any) -> bool:
        return True


def _share(me: Any, p: Any, world: Any) -> None:
    cell, way = _look(me)
    if cell < 0 or world.habitat[cell] == 0:
        return
    here, there = world.habitat[me], world.habitat[cell]
    ratio = here * (count(cell, world.kin) + me.count) / (there * count(me, world.kin))
    if uniform(me) < min(1.0, p.looks * world.dt) * (1 - ratio) * there / (here + there):
        _go(me, way)


def _look(me: Any) -> tuple[int, tuple[int, int, int]]:
    """A cell that shares a face with mine, or -1 if it cannot be entered, and the way to it."""
    face = integer(me, 6 if me._grid.deep else 4)
    sign, axis = 2 * (face % 2) - 1, face // 2
    way = sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)
    cell = beside(me, way[0], way[1], way[2])
    return cell if cell >= 0 and cell != me.cell and can_enter(me, me.cell, cell) else -1, way


def _go(me: Any, way: tuple[int, int, int]) -> None:
    move(me, way[0] * me._grid.x.side, way[1] * me._grid.y.side, way[2] * me._grid.z.side)

"""Choosing among cells."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from supersim import (
    Field,
    Grid,
    Model,
    ModelError,
    Parameter,
    beside,
    count,
    integer,
    poisson,
    uniform,
)
from supersim.extend import AddedState, Declaration, Levels, Mover, State, TimeScales
from supersim.extend.queries import rival_movers
from supersim.extend.verbs import (
    HOME,
    can_enter,
    from_home,
    hop,
    parameters_here,
    settle,
    wait_within,
)


class _HabitatChoice(Mover):
    looks = Parameter("1/day", "rate at which a neighbouring cell is considered", low=0)
    uses_amounts = True
    #: How to get what another mover was meant to give.
    _instead: str

    def __init__(self, species: str, mixed: bool, **keywords: Any) -> None:
        self._is_mixed = bool(mixed)
        super().__init__(species, **keywords)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        habitat = self.find_in_state(state, self.roles["habitat"], Field)
        if habitat.per != "cell" or habitat.size or habitat.low is None or habitat.low < 0:
            raise ModelError(
                f"{self.name} needs {habitat.name} as one number in each cell, with low=0."
            )
        return super().declare_use(state, grid)

    def check_in_model(self, model: Model, end: float) -> None:
        """A model that is read from a file opens, and is refused only when it is run."""
        if not (self._is_mixed or (self.was_loaded and not end)):
            for other in rival_movers(model, self):
                raise ModelError(
                    f"{self.name} cannot hold {self.subject} in proportion to "
                    f"{self.roles['habitat']}, because {other.name} moves the same animals at the "
                    f"same time. Remove {other.name}: {self._instead} Or give the two a `where` or "
                    "a `when` that keeps them apart. If you mean the weaker preference that both "
                    f"give together, pass mixed=True to {type(self).__name__}."
                )

    def declare_motion(self, levels: Levels) -> TimeScales:
        grid = levels.model.grid
        assert grid is not None
        spread = min(grid.cell) ** 2 / (2 * len(grid.shape))
        return TimeScales(diffusivity=levels.size(self, "looks") * spread)


class SelectHabitat(_HabitatChoice):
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
            self.extra_parameters = {"home_radius": Parameter("m", about, above=0)}
        self.rule = _selection_rule(bool(self.extra_parameters))
        super().__init__(species, mixed, roles={"habitat": habitat}, **keywords)

    def declare_state(self, state: State) -> AddedState:
        return AddedState(traits=HOME if self.extra_parameters else {})


def _selection_rule(has_home: bool) -> Callable[..., Any]:
    pull = _homeward if has_home else lambda me, p, way: 1.0
    begin = settle if has_home else lambda me: None

    def consider(me: Any, p: Any, world: Any) -> None:
        (cell, way), drawn = _look(me), uniform(me)
        if cell >= 0:
            gain = world.habitat[cell] / world.habitat[me]
            if p.selection != 1:
                gain **= p.selection
            if not drawn >= (1.0 if math.isnan(gain) else gain) * pull(me, p, way):
                hop(me, way)

    def select(me: Any, p: Any, world: Any) -> None:
        begin(me)
        if not p._is_mapped:
            for _ in range(poisson(me, p.looks * world.dt)):
                consider(me, p, world)
            return
        left = world.dt - wait_within(me, p.looks, world.dt)
        while left > 0:
            consider(me, parameters_here(me, p), world)
            left -= wait_within(me, parameters_here(me, p).looks, left)

    return select


def _homeward(me: Any, p: Any, way: tuple[int, int, int]) -> float:
    """The Gaussian about home one cell along this way, over its value here."""
    grid, (x, y, z) = me._grid, from_home(me)
    dx, dy, dz = way[0] * grid.x.side, way[1] * grid.y.side, way[2] * grid.z.side
    farther = dx * (2 * x + dx) + dy * (2 * y + dy) + dz * (2 * z + dz)
    return math.exp(min(100.0, -farther / (2 * p.home_radius**2)))


class IdealFree(_HabitatChoice):
    """Move to a neighbouring cell if one's share of its habitat would be greater.

    Numbers settle in proportion to the habitat: the ideal free distribution. Each goes only by a
    chance that grows with the gain, so a crowd that chooses at once does not overshoot. Another
    process that keeps moving the same animals would unsettle them, and so is refused.

    Args:
        mixed: Whether to allow such a process, and with it a weaker preference.
    """

    _instead = (
        "IdealFree moves the animals by itself. For the same mean distribution among animals that "
        "keep roaming, use SelectHabitat alone."
    )

    def __init__(self, species: str, habitat: str, *, mixed: bool = False, **keywords: Any) -> None:
        roles = {"habitat": habitat, "kin": species}
        super().__init__(species, mixed, roles=roles, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        cell, way = _look(me)
        if cell < 0 or world.habitat[cell] == 0:
            return
        here, there = world.habitat[me], world.habitat[cell]
        ratio = here * (count(cell, world.kin) + me.count) / (there * count(me, world.kin))
        if uniform(me) < min(1.0, p.looks * world.dt) * (1 - ratio) * there / (here + there):
            hop(me, way)

    def declare_motion(self, levels: Levels) -> TimeScales:
        return replace(super().declare_motion(levels), alone=2 * levels.size(self, "looks"))

    def needs_own_substeps(self, model: Model) -> bool:
        return True


def _look(me: Any) -> tuple[int, tuple[int, int, int]]:
    """A cell that shares a face with mine, or -1 if it cannot be entered, and the way to it."""
    face = integer(me, 6 if me._grid.deep else 4)
    sign, axis = 2 * (face % 2) - 1, face // 2
    way = sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)
    cell = beside(me, way[0], way[1], way[2])
    return cell if cell >= 0 and cell != me.cell and can_enter(me, me.cell, cell) else -1, way

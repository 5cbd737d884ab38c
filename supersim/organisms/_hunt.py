"""Predation by individuals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from supersim.compiler.verbs._random import exponential
from supersim.compiler.verbs._requests import hunt
from supersim.compiler.verbs._search import count
from supersim.core._errors import ModelError
from supersim.core.model._parameter import Parameter
from supersim.core.model._process import Declaration
from supersim.core.model._state import Field, Species, State, Trait, extent
from supersim.core.model._substeps import FIRST_ORDER
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.space._grid import Grid
from supersim.core.units._units import parse_unit
from supersim.engine.rules._rule import Rule


class Hunt(Rule):
    """Search for prey in the cell, and spend time handling each kill.

    Kills are placed in time within the step and handling runs on into the next, so at prey
    density H the kill rate is Holling's disc equation, search * H / (1 + search * handling * H),
    whatever the step. The prey may be a species, or a field that holds a density of animals. The
    hunter's trait PREY_kills holds its kill rate in the last step. In 3-D, `search` is a volume
    per time. Its events are NAME.kills.
    """

    search = Parameter("ha/day", "space searched for prey", low=0)
    handling = Parameter("day", "time spent on each kill", value=0, low=0)

    _is_rate = _is_continuous = _is_local = True

    def __init__(self, species: str, prey: str, **keywords: Any) -> None:
        roles = {"prey": prey, "busy": f"{prey}_handling", "kills": f"{prey}_kills"}
        super().__init__(_search, species, then=_feed, roles=roles, **keywords)
        self._last_step = (roles["kills"],)

    @property
    def _action(self) -> str:
        return f"hunt_{self._roles['prey']}"

    def _named_events(self) -> Mapping[str, tuple[str, ...]]:
        return {"kills": ("losses", self._roles["prey"])}

    def _traits(self, state: State) -> Mapping[str, Trait]:
        return {
            self._roles["busy"]: Trait("day", doc="handling time left"),
            self._roles["kills"]: Trait("1/day", doc="kill rate in the last step"),
        }

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        prey = self._find(state, self._roles["prey"], Species, Field)
        if grid is None:
            raise ModelError(
                f"{self.name} searches an area, so the model needs one. For a well-mixed world, "
                "use grid=ss.Grid((1, 1), cell='10 km')."
            )
        if isinstance(prey, Field) and not extent(prey, grid)[1].fits(parse_unit("1")):
            raise ModelError(
                f"{self.name} needs {prey.name} in a unit such as '1/ha', not {prey.unit}."
            )
        self._need_singles(state, "times each hunter's kills")
        declared = super()._declare(state, grid)
        if len(grid.shape) == 3:
            return declared.with_unit("search", "m^3/day")
        return declared

    def _time_scales(self, levels: Levels) -> TimeScales:
        prey, hunters = self._roles["prey"], levels.in_a_cell(self._over)
        sweep = levels.size(self, "search") / levels.cell_size
        busy = sweep * levels.parameter(self, "handling", "least") * levels.in_a_cell(prey)
        each = sweep / (1 + busy)  # the risk to one prey from one hunter in its cell
        toll = each * hunters
        return TimeScales(toll, contact=np.maximum(toll, each), alone=toll / FIRST_ORDER)

    def _needs_substeps(self, model: Any) -> bool:
        return True


def _search(me: Any, p: Any, world: Any) -> None:
    left = count(me, world.prey) * 1.0
    time, first, kills = me.busy, 0.0, 0
    me.busy = max(0.0, time - world.dt)
    while left >= 1:
        time += exponential(me, p.search * left / world.cell_size)
        if time >= world.dt:
            break
        first, kills, left = first if kills else time, kills + 1, left - 1
        time += p.handling
        me.busy = max(0.0, time - world.dt)
    me.kills = kills
    hunt(me, world.prey, kills, first)


def _feed(me: Any, p: Any, got: Any, world: Any) -> None:
    if got.prey < me.kills:  # others took the last prey first, so there is nothing to handle
        me.busy = 0.0
    me.kills = got.prey / world.dt

"""Predation by individuals."""

from dataclasses import replace
from typing import Any

import numpy as np

from supersim import (
    Field,
    Grid,
    Model,
    ModelError,
    Parameter,
    Species,
    Trait,
    count,
    hunt,
    unit,
)
from supersim.extend import (
    FIRST_ORDER,
    AddedState,
    Declaration,
    Levels,
    Rule,
    State,
    TimeScales,
    extent,
)
from supersim.extend.verbs import wait_within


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

    acts_as = "rate"
    action_name = "hunt_{prey}"

    def __init__(self, species: str, prey: str, **keywords: Any) -> None:
        roles = {"prey": prey, "busy": f"{prey}_handling", "kills": f"{prey}_kills"}
        super().__init__(species, roles=roles, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        left = count(me, world.prey) * 1.0
        time, first, kills = me.busy, 0.0, 0
        me.busy = max(0.0, time - world.dt)
        while left >= 1:
            time += wait_within(me, p.search * left / world.cell_size, world.dt - time)
            if time >= world.dt:
                break
            first, kills, left = first if kills else time, kills + 1, left - 1
            time += p.handling
            me.busy = max(0.0, time - world.dt)
        me.kills = kills * unit("1/s")  # until `then`, the trait holds the number asked for
        hunt(me, world.prey, kills, first)

    @staticmethod
    def then(me: Any, p: Any, got: Any, world: Any) -> None:
        if got.prey * unit("1/s") < me.kills:
            me.busy = 0.0  # others took the last prey first, so there is nothing to handle
        me.kills = got.prey / world.dt

    def declare_state(self, state: State) -> AddedState:
        traits = {
            self.roles["busy"]: Trait("day", doc="handling time left"),
            self.roles["kills"]: Trait("1/day", doc="kill rate in the last step"),
        }
        return AddedState(traits=traits)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        prey = self.find_in_state(state, self.roles["prey"], Species, Field)
        if grid is None:
            raise ModelError(
                f"{self.name} searches an area, so the model needs one. For a well-mixed world, "
                "use grid=ss.Grid((1, 1), cell='10 km')."
            )
        if isinstance(prey, Field) and extent(prey, grid)[1].dimension:
            raise ModelError(
                f"{self.name} needs {prey.name} in a unit such as '1/ha', not {prey.unit}."
            )
        self.require_individuals(state, "times each hunter's kills")
        events, means = {"kills": ("losses", prey.name)}, [self.roles["kills"]]
        declared = replace(super().declare_use(state, grid), events=events, means=means)
        return declared.with_unit("search", "m^3/day") if len(grid.shape) == 3 else declared

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        prey, hunters = self.roles["prey"], levels.in_a_cell(self.subject)
        sweep = levels.size(self, "search") / levels.cell_size
        busy = sweep * levels.parameter(self, "handling", "least") * levels.in_a_cell(prey)
        each = sweep / (1 + busy)  # the risk to one prey from one hunter in its cell
        mortality = each * hunters
        return TimeScales(
            mortality, contact=np.maximum(mortality, each), alone=mortality / FIRST_ORDER
        )

    def needs_own_substeps(self, model: Model) -> bool:
        return True

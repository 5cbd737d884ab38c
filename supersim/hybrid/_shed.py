"""Individuals that add to a field."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from supersim import Field, Grid, Parameter, deposit
from supersim.extend import FIRST_ORDER, Declaration, Levels, Rule, State, TimeScales, extent
from supersim.extend.queries import clauses_of


class Shed(Rule):
    """Add steadily to a field in the cell: dung, scent, or with where="is_infected" a pathogen.

    Beside rate laws of that field, such as `fields.Decay`, it is a source in their equation.
    """

    shedding = Parameter("({field.total})/day", "amount that one animal adds", low=0)
    acts_as = "rate"
    action_name = "shed_{field}"

    def __init__(self, species: str, field: str, **keywords: Any) -> None:
        super().__init__(species, roles={"field": field}, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        deposit(me, world.field, p.shedding * world.dt)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return replace(super().declare_use(state, grid), coupling="source")

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        """A condition on the field itself must be looked at before much of its limit is added."""
        model, field, filling = levels.model, self.roles["field"], 0.0
        size = extent(cast("Field", model.state[field]), model.grid)[0]
        for clause in clauses_of(model, self):
            read: Any = clause.source
            if clause.limit <= 0 or field != (read if isinstance(read, str) else read.source):
                continue
            animals = levels.in_a_cell(self.subject)
            if isinstance(read, str):
                share = np.maximum(animals, 1) / (clause.limit * size)
            else:
                share = animals / (clause.limit * read.unit.scale)
                share = share * levels.cells if read.statistic == "total" else share / size
            filling = np.maximum(filling, share * levels.parameter(self, "shedding"))
        return TimeScales(is_source=True, is_uneven=True, alone=filling / FIRST_ORDER)

"""Individuals that add to a field."""

from __future__ import annotations

from itertools import chain
from typing import Any, cast

import numpy as np

from supersim.compiler.verbs._requests import deposit
from supersim.core.model._parameter import Parameter
from supersim.core.model._state import Field, extent
from supersim.core.model._substeps import FIRST_ORDER
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.space._shapes import Shapes
from supersim.engine.rules._rule import Rule


class Shed(Rule):
    """Add steadily to a field in the cell: dung, scent, or with where="is_infected" a pathogen.

    Beside rate laws of that field, such as `fields.Decay`, it is a source in their equation.
    """

    shedding = Parameter("({field.total})/day", "amount that one animal adds", low=0)
    _is_rate = _is_continuous = _is_local = _only_adds = True

    def __init__(self, species: str, field: str, **keywords: Any) -> None:
        super().__init__(_shed, species, roles={"field": field}, **keywords)

    @property
    def _action(self) -> str:
        return f"shed_{self._roles['field']}"

    def _time_scales(self, levels: Levels) -> TimeScales:
        """A condition on the field itself must be looked at before much of its limit is added."""
        model, field, filling = levels.model, self._roles["field"], 0.0
        size = extent(cast("Field", model.state[field]), model.grid)[0]
        condition = model._conditions.get(self.name)
        for clause in chain(*condition.alternatives) if condition else ():
            read = clause.source
            if isinstance(read, Shapes) or clause.limit <= 0:
                continue
            if field != (read if isinstance(read, str) else read.source):
                continue
            animals = levels.in_a_cell(self.subject or "")
            if isinstance(read, str):
                share = np.maximum(animals, 1) / (clause.limit * size)
            else:
                share = animals / (clause.limit * read.unit.scale)
                share = share * levels.cells if read.statistic == "total" else share / size
            filling = np.maximum(filling, share * levels.parameter(self, "shedding"))
        return TimeScales(is_source=True, is_uneven=True, alone=filling / FIRST_ORDER)


def _shed(me: Any, p: Any, world: Any) -> None:
    deposit(me, world.field, p.shedding * world.dt)

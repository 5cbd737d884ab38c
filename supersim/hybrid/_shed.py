"""Individuals that add to a field."""

from __future__ import annotations

from typing import Any

from supersim.core._parameter import Parameter
from supersim.core._time_scales import Levels, TimeScales
from supersim.engine._rule import Rule
from supersim.verbs._requests import deposit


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
        return TimeScales(is_source=True, is_uneven=True)


def _shed(me: Any, p: Any, world: Any) -> None:
    deposit(me, world.field, p.shedding * world.dt)

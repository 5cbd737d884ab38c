"""Individuals that add to a field."""

from __future__ import annotations

from typing import Any

from supersim.core._parameter import Parameter
from supersim.engine._rule import Rule
from supersim.verbs._requests import deposit


class Shed(Rule):
    """Add steadily to a field in the cell: dung, scent, or with where="is_infected" a pathogen.

    A step's shedding is added at once. Beside `fields.Decay`, the field's level is therefore off by
    a share of about loss * step / 2: too low if the decay is listed later, and else too high. Keep
    the step short beside 1 / loss, and check it with `ss.experiments.half_step`.
    """

    shedding = Parameter("({field.total})/day", "amount that one animal adds", low=0)
    _is_rate = True

    def __init__(self, species: str, field: str, **keywords: Any) -> None:
        super().__init__(_shed, species, roles={"field": field}, **keywords)

    @property
    def _action(self) -> str:
        return f"shed_{self._roles['field']}"


def _shed(me: Any, p: Any, world: Any) -> None:
    deposit(me, world.field, p.shedding * world.dt)

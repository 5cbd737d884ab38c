"""Individuals that feed on a field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from supersim.core._parameter import Parameter
from supersim.core._state import State, Trait
from supersim.engine._rule import Rule
from supersim.verbs._requests import eat


class Graze(Rule):
    """Eat from the cell at appetite * V / (half_saturation + V), where V is the food there.

    What is eaten leaves the field, and a cell that runs out is shared in proportion. The grazer's
    trait FOOD_ration holds the share of its appetite that it met in the last step.
    """

    appetite = Parameter("{food.total}/day", "intake of one animal when food is plentiful", low=0)
    half_saturation = Parameter("{food}", "food at which intake is halved", value=0, low=0)

    _is_rate = _uses_amounts = True

    def __init__(self, species: str, food: str, **keywords: Any) -> None:
        roles = {"food": food, "ration": f"{food}_ration"}
        super().__init__(_graze, species, then=_digest, roles=roles, **keywords)
        self._last_step = (roles["ration"],)

    @property
    def _action(self) -> str:
        return f"graze_{self._roles['food']}"

    def _traits(self, state: State) -> Mapping[str, Trait]:
        return {
            self._roles["ration"]: Trait(initial=1, doc="share of appetite met in the last step")
        }


def _graze(me: Any, p: Any, world: Any) -> None:
    food = world.food[me]
    share = food / (p.half_saturation + food) if food > 0 else 0.0
    eat(me, world.food, p.appetite * share * world.dt)


def _digest(me: Any, p: Any, got: Any, world: Any) -> None:
    wanted = p.appetite * world.dt
    me.ration = min(1.0, got.food / wanted) if wanted > 0 else 1.0

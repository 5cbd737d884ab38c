"""Individuals that feed on a field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from supersim.compiler.verbs._requests import eat
from supersim.core.model._parameter import Parameter
from supersim.core.model._state import State, Trait, extent
from supersim.core.model._substeps import FIRST_ORDER
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.engine.rules._rule import Rule

_BARE = 0.1  # chosen: of the food at the start


class Graze(Rule):
    """Eat from the cell at appetite * V / (half_saturation + V), where V is the food there.

    What is eaten leaves the field, and a cell that runs out is shared in proportion. The grazer's
    trait FOOD_ration holds the share of its appetite that it met in the last step.
    """

    appetite = Parameter("{food.total}/day", "intake of one animal when food is plentiful", low=0)
    half_saturation = Parameter("{food}", "food at which intake is halved", value=0, low=0)

    _is_rate = _is_continuous = _is_local = _uses_amounts = True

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

    def _time_scales(self, levels: Levels) -> TimeScales:
        model, food = levels.model, self._roles["food"]
        field: Any = model.state[food]
        half, appetite = (
            levels.parameter(self, "half_saturation", "least"),
            levels.size(self, "appetite"),
        )
        # Food that is all but gone is not followed further: what grows back is simply eaten.
        plenty = np.maximum(levels.level(food), _BARE * levels.initial(food))
        stock = (half + plenty) * extent(field, model.grid)[0]
        stock = stock / (levels.cells if field.per == "world" else 1)
        each = np.where(stock > 0, appetite / stock, 0)
        toll = each * levels.in_a_cell(self._over)
        record = getattr(model.state[self._over], "per_record", 1) * (field.per == "cell")
        contact = np.maximum(toll, each * record)
        return TimeScales(toll, contact=contact, alone=(half > 0) * contact / FIRST_ORDER)

    def _needs_substeps(self, model: Any) -> bool:
        return True


def _graze(me: Any, p: Any, world: Any) -> None:
    food = world.food[me]
    share = food / (p.half_saturation + food) if food > 0 else 0.0
    eat(me, world.food, p.appetite * share * world.dt)


def _digest(me: Any, p: Any, got: Any, world: Any) -> None:
    wanted = p.appetite * world.dt
    me.ration = min(1.0, got.food / wanted) if wanted > 0 else 1.0

"""Individuals that feed on a field."""

from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Grid, Model, Parameter, Trait, eat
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

_BARE = 0.1  # chosen: of the food at the start


class Graze(Rule):
    """Eat from the cell at appetite * V / (half_saturation + V), where V is the food there.

    What is eaten leaves the field, and a cell that runs out is shared in proportion. The grazer's
    trait FOOD_ration holds the share of its appetite that it met in the last step.
    """

    appetite = Parameter("{food.total}/day", "intake of one animal when food is plentiful", low=0)
    half_saturation = Parameter("{food}", "food at which intake is halved", value=0, low=0)

    acts_as, uses_amounts = "rate", True
    action_name = "graze_{food}"

    def __init__(self, species: str, food: str, **keywords: Any) -> None:
        roles = {"food": food, "ration": f"{food}_ration"}
        super().__init__(species, roles=roles, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        food = world.food[me]
        share = food / (p.half_saturation + food) if food > 0 else 0.0
        eat(me, world.food, p.appetite * share * world.dt)

    @staticmethod
    def then(me: Any, p: Any, got: Any, world: Any) -> None:
        wanted = p.appetite * world.dt
        me.ration = min(1.0, got.food / wanted) if wanted > 0 else 1.0

    def declare_state(self, state: State) -> AddedState:
        ration = Trait(initial=1, doc="share of appetite met in the last step")
        return AddedState(traits={self.roles["ration"]: ration})

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return replace(super().declare_use(state, grid), means=[self.roles["ration"]])

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        model, food = levels.model, self.roles["food"]
        field: Any = model.state[food]
        half = levels.parameter(self, "half_saturation", "least")
        appetite = levels.size(self, "appetite")
        # Food that is all but gone is not followed further: what grows back is simply eaten.
        plenty = np.maximum(levels.level(food), _BARE * levels.initial(food))
        stock = (half + plenty) * extent(field, model.grid)[0]
        stock = stock / (levels.cells if field.per == "world" else 1)
        each = np.where(stock > 0, appetite / stock, 0)
        depletion = each * levels.in_a_cell(self.subject)
        record = getattr(model.state[self.subject], "per_record", 1) * (field.per == "cell")
        contact = np.maximum(depletion, each * record)
        return TimeScales(depletion, contact=contact, alone=(half > 0) * contact / FIRST_ORDER)

    def needs_own_substeps(self, model: Model) -> bool:
        return True

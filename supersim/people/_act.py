"""Reactive behaviour: carry out the plan, and meet urgent needs. All rates are chosen."""

import math
from typing import Any

from supersim import move
from supersim.compiler.verbs import shortest
from supersim.core.model import AddedState, State
from supersim.engine.rules import Rule
from supersim.people import _terms as terms
from supersim.people._traits import chosen_value, need_people


class Act(Rule):
    """Walk to where the plan says and do it, unless a need presses.

    Hunger rises from 0 to 1 in 10 waking hours, fatigue in 24, and loneliness in 12 for a person
    of middling extraversion. Above `urgency` a need overrules the plan until it is half met: the
    tired go home to sleep, the hungry stop to eat, and the lonely leave their rest for their haunt.
    People walk straight, so a masked cell or a fence can keep them from their goal.
    """

    pace = chosen_value("km/hour", "speed of walking", 4, low=0)
    urgency = chosen_value("1", "level at which a need overrules the plan", 0.85, low=0, high=1)
    acts_as = "rate"

    def __init__(self, species: str, **keywords: Any) -> None:
        self.rule = _act
        super().__init__(species, **keywords)

    def declare_state(self, state: State) -> AddedState:
        need_people(self, state)
        return AddedState()


def _urgent(need: float, urgency: float, is_being_met: bool) -> bool:
    return need > (urgency / 2 if is_being_met else urgency)


def _clipped(need: float) -> float:
    return min(1.0, max(0.0, need))


def _act(me: Any, p: Any, world: Any) -> None:
    activity, goal, reason = me.intention, me.goal, terms.PLANNED
    if activity != terms.SLEEP:
        if _urgent(me.fatigue, p.urgency, me.reason == terms.TIRED):
            activity, goal, reason = terms.SLEEP, me.home, terms.TIRED
        elif activity != terms.EAT and _urgent(me.hunger, p.urgency, me.reason == terms.HUNGRY):
            activity, goal, reason = terms.EAT, me.cell, terms.HUNGRY
        elif activity == terms.REST and _urgent(
            me.loneliness, p.urgency, me.reason == terms.LONELY
        ):
            activity, goal, reason = terms.MINGLE, me.haunt, terms.LONELY
    me.activity, me.reason = activity, reason

    # Each has a spot of their own within a cell, so that a crowd can be seen as one.
    grid = me._grid
    east = goal % grid.x.n + 0.1 + 0.8 * ((me.id >> 8) & 255) / 255
    north = goal // grid.x.n % grid.y.n + 0.1 + 0.8 * ((me.id >> 16) & 255) / 255
    dx = shortest(grid.x, east * grid.x.side - me.x)
    dy = shortest(grid.y, north * grid.y.side - me.y)
    distance = math.sqrt(dx * dx + dy * dy)
    if distance > 1e-6:
        share = min(1.0, p.pace * world.dt / distance)
        move(me, share * dx, share * dy, 0.0)

    hours = min(1.0, world.dt / terms.HOUR)  # one hour stands for a longer step
    if activity == terms.SLEEP:
        me.fatigue = _clipped(me.fatigue - hours / 10)
        me.hunger = _clipped(me.hunger + hours / 30)
    else:
        me.fatigue = _clipped(me.fatigue + hours / 24)
        me.hunger = _clipped(me.hunger + (-hours if activity == terms.EAT else hours / 10))
        me.loneliness = _clipped(me.loneliness + hours * me.extraversion / 6)

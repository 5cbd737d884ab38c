"""The slow level of a person's mind: reflect, and plan the day. All weights are chosen."""

from __future__ import annotations

import math
from typing import Any

from supersim.compiler._kernels import Kernel
from supersim.compiler._lowering import jitable, outlined
from supersim.core.model._declaration import Declaration
from supersim.core.model._state import State
from supersim.core.space._grid import Grid
from supersim.engine.state._batch import Batch
from supersim.people import _terms as terms
from supersim.people._memory_stream import held, place_of, remember, retrieval, theme_of
from supersim.people._terms import moment, uniform
from supersim.people._ties import shift_trust, trust_in
from supersim.people._traits import (
    NEEDS,
    PERSONALITY,
    PLACES,
    PLAN,
    STREAM,
    TIES,
    PeopleProcess,
    chosen_value,
)


class Plan(PeopleProcess):
    """Reflect on what has happened, and plan the day by the hour.

    Once the importance of new memories sums to `reflection`, a person draws an insight from one
    that they retrieve: they grow fond of someone, wary of someone, eager for a gathering, or sure
    that the stock is overused. The insight joins the stream, and changes trust, plans or the norm.

    The day's sleep, meals and work follow from personality. The free hours go to one outing: stay
    in, go to the haunt, work late, visit a friend, or attend a gathering that they know of. Choices
    are logit, with the scale `whim`. The plan is made at midnight, and again on news of a
    gathering that day.
    """

    reflection = chosen_value("1", "summed importance that prompts reflection", 20, above=0)
    whim = chosen_value("1", "scale of chance in reflecting and planning", 0.15, low=0)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        reads = (*PERSONALITY, *NEEDS, *PLACES, *TIES, "chosen_telling")
        writes = (*PLAN, *STREAM, "trust", "norm", "chosen_insight", "chosen_plan")
        return self._touches(state, grid, reads, writes)

    def _bind(self, batch: Batch) -> Kernel:
        return self._kernel(_deliberate, batch)


def _deliberate(k: Any, first: int, last: int) -> int:
    f = k.people
    now = moment(f.clock[0], f.clock[1])
    for w in range(f.worlds):
        if f.failed[w]:
            continue
        for row in range(f.starts[w], f.starts[w + 1]):
            if f.unreflected[row] >= k.reflection[w]:
                _reflect(f, row, now, k.whim[w])
            if f.plan_day[row] != now // terms.DAY + 1:
                _plan(f, row, now, k.whim[w])
            f.chosen_insight[row] = f.chosen_plan[row] = 0
            _intend(f, row, now)
    return 0


@jitable
def insight_from(kind: int) -> int:
    """The kind of insight that a kind of memory is evidence for, or 0."""
    if kind == terms.TALKED or kind == terms.TRADED:
        return terms.FOND
    if kind == terms.BREACH:
        return terms.WARY
    if kind == terms.POOR:
        return terms.SCARCE
    return terms.EAGER if kind == terms.NEWS else 0


@outlined
def insight_score(f: Any, row: int, choice: int, now: int) -> float:
    """The evidence's retrieval, with a bias for what this person is apt to conclude."""
    if not 0 <= choice - terms.FROM_MEMORY < f.memories:
        return terms.CLOSED
    i = place_of(f, row, choice - terms.FROM_MEMORY)
    insight, about = insight_from(f.memory_kind[i]), f.memory_about[i]
    if insight == 0 or (insight == terms.EAGER and f.memory_ends[i] <= now):
        return terms.CLOSED
    if insight != terms.SCARCE and held(f, row, insight, about, f.memory_topic[i]) >= 0:
        return terms.CLOSED
    if insight == terms.FOND:
        bias = trust_in(f, row, about)
    else:
        bias = f.openness[row] / 2 if insight == terms.EAGER else f.neuroticism[row]
    return retrieval(f, i, now, about, theme_of(insight)) + bias


@outlined
def outing_score(f: Any, row: int, choice: int, now: int) -> float:
    """The appeal of a way to spend today's free hours."""
    outgoing = f.extraversion[row]
    if choice == terms.STAY_IN:
        return 1.1 - outgoing + 0.3 * f.neuroticism[row] + 0.2 * f.fatigue[row]
    if choice == terms.GO_OUT:
        return 0.1 + outgoing + 0.4 * f.loneliness[row]
    if choice == terms.WORK_LATE:
        return f.conscientiousness[row] - 0.1
    if not 0 <= choice - terms.FROM_MEMORY < f.memories:
        return terms.CLOSED
    i = place_of(f, row, choice - terms.FROM_MEMORY)
    kind, about = f.memory_kind[i], f.memory_about[i]
    if kind == terms.FOND:
        return 0.5 * trust_in(f, row, about) + 0.4 * f.agreeableness[row] + 0.3 * f.loneliness[row]
    tonight = (now // terms.DAY + 1) * terms.DAY
    if kind != terms.NEWS or f.memory_ends[i] <= now or f.memory_begins[i] >= tonight:
        return terms.CLOSED
    if about == f.id[row]:
        return 5.0  # a host all but surely comes
    is_eager = held(f, row, terms.EAGER, about, f.memory_topic[i]) >= 0
    liking = 0.6 * outgoing + 0.2 * f.openness[row] + 0.5 * trust_in(f, row, about)
    return liking + 0.04 * f.memory_importance[i] + 0.2 * is_eager


@outlined
def _decide(f: Any, row: int, now: int, whim: float, is_outing: bool) -> int:
    """The choice that was made for them if it is open, or else their own. 0 if none is open."""
    given = f.chosen_plan[row] if is_outing else f.chosen_insight[row]
    best, highest, options = 0, terms.CLOSED, terms.FROM_MEMORY + f.memories
    for choice in range(1, options):
        if is_outing:
            score = outing_score(f, row, choice, now)
        else:
            score = insight_score(f, row, choice, now)
        if score > terms.CLOSED:
            if choice == given:
                return choice
            score -= whim * math.log(-math.log(uniform(f, row, choice + options * is_outing)))
            if score > highest:
                best, highest = choice, score
    return best


@jitable
def _reflect(f: Any, row: int, now: int, whim: float) -> None:
    choice = _decide(f, row, now, whim, False)
    f.unreflected[row] = 0
    if choice == 0:
        return
    i = place_of(f, row, choice - terms.FROM_MEMORY)
    insight, about = insight_from(f.memory_kind[i]), f.memory_about[i]
    f.memory_recalled[i], place = now, f.memory_place[i]
    kept = remember(f, row, insight, about, f.memory_topic[i], f.id[row], 6, now)
    if kept >= 0:
        f.memory_place[kept] = place
    if insight == terms.SCARCE:
        f.norm[row] += 0.3 * f.conscientiousness[row] * (1 - f.norm[row])
    elif insight != terms.EAGER:
        shift_trust(f, row, about, 1.0 if insight == terms.FOND else 0.0, 0.25)


@jitable
def _plan(f: Any, row: int, now: int, whim: float) -> None:
    choice, midnight = _decide(f, row, now, whim, True), now // terms.DAY * terms.DAY
    outing, place, host, topic = terms.REST, f.home[row], 0, 0
    begins, ends = midnight + 18 * terms.HOUR, midnight + 21 * terms.HOUR
    if choice == terms.GO_OUT:
        outing, place = terms.MINGLE, f.haunt[row]
    elif choice == terms.WORK_LATE:
        outing, place = terms.WORK, f.work[row]
    elif choice >= terms.FROM_MEMORY:
        i = place_of(f, row, choice - terms.FROM_MEMORY)
        outing, place, host = terms.VISIT, f.memory_place[i], f.memory_about[i]
        f.memory_recalled[i] = now
        if f.memory_kind[i] == terms.NEWS:
            outing, topic = terms.ATTEND, f.memory_topic[i]
            begins, ends = f.memory_begins[i], f.memory_ends[i]
    f.outing[row], f.outing_place[row] = outing, place
    f.outing_with[row], f.outing_topic[row] = host, topic
    f.plan_day[row] = now // terms.DAY + 1
    rises = int(8.5 - 3 * f.conscientiousness[row])
    for hour in range(24):
        start = midnight + hour * terms.HOUR
        if start + terms.HOUR > begins and start < ends:
            activity = outing
        elif hour < rises or hour >= rises + 16:
            activity = terms.SLEEP
        elif hour == rises or hour == 17 or hour == 12:
            activity = terms.EAT
        elif hour == 13 and f.extraversion[row] > 0.5:
            activity = terms.MINGLE
        else:
            activity = terms.WORK if 8 <= hour < 17 else terms.REST
        f.plan[hour * f.capacity + row] = activity


@jitable
def _intend(f: Any, row: int, now: int) -> None:
    """Hand the fast level its goal."""
    hour = now % terms.DAY // terms.HOUR
    activity = f.plan[hour * f.capacity + row]
    f.intention[row], f.goal[row] = activity, f.home[row]
    if activity == terms.WORK or (activity == terms.EAT and hour == 12):
        f.goal[row] = f.work[row]
    elif activity == terms.MINGLE:
        f.goal[row] = f.haunt[row]
    elif activity == terms.VISIT or activity == terms.ATTEND:
        f.goal[row] = f.outing_place[row]

"""Deliberative behaviour: reflect, and plan the day. All weights are chosen."""

from typing import Any

from supersim.compiler import Kernel, jitable
from supersim.engine.state import Batch
from supersim.people import _terms as terms
from supersim.people._choices import PLANNING, REFLECTING, decide, insight_from
from supersim.people._memory_stream import memory_at, remember
from supersim.people._terms import moment
from supersim.people._ties import shift_trust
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
    _reads = (*PERSONALITY, *NEEDS, *PLACES, *TIES, "chosen_telling")
    _writes = (*PLAN, *STREAM, "trust", "norm", "chosen_insight", "chosen_plan")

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
def _reflect(f: Any, row: int, now: int, whim: float) -> None:
    choice = decide(f, row, REFLECTING, now, whim, 0.0)
    f.unreflected[row] = 0
    if choice == 0:
        return
    i = memory_at(f, row, choice - terms.FROM_MEMORY)
    insight, about = insight_from(f.memory_kind[i]), f.memory_about[i]
    f.memory_recalled[i] = now
    remember(f, row, insight, about, f.memory_topic[i], f.id[row], 6, now, f.memory_place[i])
    if insight == terms.SCARCE:
        f.norm[row] += 0.3 * f.conscientiousness[row] * (1 - f.norm[row])
    elif insight != terms.EAGER:
        shift_trust(f, row, about, 1.0 if insight == terms.FOND else 0.0, 0.25)


@jitable
def _plan(f: Any, row: int, now: int, whim: float) -> None:
    choice, midnight = decide(f, row, PLANNING, now, whim, 0.0), now // terms.DAY * terms.DAY
    outing, place, host, topic = terms.REST, f.home[row], 0, 0
    begins, ends = midnight + 18 * terms.HOUR, midnight + 21 * terms.HOUR
    if choice == terms.GO_OUT:
        outing, place = terms.MINGLE, f.haunt[row]
    elif choice == terms.WORK_LATE:
        outing, place = terms.WORK, f.work[row]
    elif choice >= terms.FROM_MEMORY:
        i = memory_at(f, row, choice - terms.FROM_MEMORY)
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
    """Set this hour's activity and destination, for `Act` to carry out."""
    hour = now % terms.DAY // terms.HOUR
    activity = f.plan[hour * f.capacity + row]
    f.intention[row], f.goal[row] = activity, f.home[row]
    if activity == terms.WORK or (activity == terms.EAT and hour == 12):
        f.goal[row] = f.work[row]
    elif activity == terms.MINGLE:
        f.goal[row] = f.haunt[row]
    elif activity == terms.VISIT or activity == terms.ATTEND:
        f.goal[row] = f.outing_place[row]

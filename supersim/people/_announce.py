"""News that starts with one person."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Grid, ModelError, Parameter, Trait
from supersim.compiler import jitable
from supersim.compiler.verbs import cell_at, name_key
from supersim.core.model import AddedState, Declaration, State, check_name
from supersim.engine.backends import Operation
from supersim.engine.stages import selection
from supersim.engine.state import Batch
from supersim.people import _terms as terms
from supersim.people._memory_stream import memory_at, remember
from supersim.people._terms import moment, uniform
from supersim.people._traits import STREAM, PeopleProcess, chosen_value, flat, need_people

_OUTING = ("outing_topic", "outing_place", "outing_with")


class Announce(PeopleProcess):
    """One person, drawn from those that `where` allows, has news, which only talk can spread.

    If it `lasts`, it is of a gathering at that person's haunt, and those who have heard may plan to
    come. For the topic "party", the trait knows_party says who now holds the news in memory, and
    attended_party who has come on purpose, the host apart.

    Args:
        topic: Its name, which owns its parameters.
        says: The news in words, to follow the person's name: "is giving a party".
    """

    importance = chosen_value("1", "importance of the news", 6, low=1, high=10, whole=True)
    conceived = Parameter("hour", "time at which the first person has it", value=0, low=0)
    begins = Parameter("hour", "time at which the gathering begins", value=0, low=0)
    lasts = Parameter("hour", "length of the gathering, or 0 for plain news", value=0, low=0)
    _takes_where = True
    _reads = (*_OUTING, "haunt", "activity", "chosen_telling", "chosen_plan")
    _writes = (*STREAM, "plan_day")

    def __init__(self, species: str, topic: str, *, says: str = "", **keywords: Any) -> None:
        check_name(topic, "topic")
        if not isinstance(says, str):
            raise ModelError(f"{topic} says {says!r}. Give words, such as 'is giving a party'.")
        self._topic, self._says = topic, says or f"has news of {topic.replace('_', ' ')}"
        self._key = name_key(topic) >> 12
        super().__init__(species, **{"name": topic} | keywords)

    def declare_state(self, state: State) -> AddedState:
        need_people(self, state)
        traits = {
            f"knows_{self._topic}": Trait(kind=bool, doc=f"whether they know of {self._topic}"),
            f"attended_{self._topic}": Trait(kind=bool, doc=f"whether they came to {self._topic}"),
        }
        return AddedState(traits=traits)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        own = (f"{self.subject}.{name}" for name in self.declare_state(state).traits)
        declared = self._declare(state, grid, *own)
        return replace(declared, acts_at_start=True, memory={"is_out": ((1,), "int64")})

    def _bind(self, batch: Batch) -> Operation:
        table, is_out = batch.tables[self.subject], batch.memories[f"{self.name}/is_out"]
        allowed = batch.scratch("chosen", table.capacity, np.uint8)
        kernel = self._kernel(
            _announce,
            batch,
            topic=self._key,
            grid=batch.grid_view,
            is_out=is_out.reshape(-1),
            allowed=allowed,
            knows=flat(table, f"knows_{self._topic}"),
            attended=flat(table, f"attended_{self._topic}"),
        )
        return [*selection(batch, self.name, self.subject, allowed), kernel]


def _announce(k: Any, first: int, last: int) -> int:
    f = k.people
    now = moment(f.clock[0], f.clock[1])
    for w in range(f.worlds):
        if f.failed[w]:
            continue
        if not k.is_out[w] and now >= k.conceived[w]:
            _start_news(k, w, now)
        for row in range(f.starts[w], f.starts[w + 1]):
            k.knows[row] = 0
            if f.activity[row] == terms.ATTEND and f.outing_topic[row] == k.topic:
                is_there = cell_at(k.grid, f.x[row], f.y[row], 0.0) == f.outing_place[row]
                k.attended[row] |= is_there and f.outing_with[row] != f.id[row]
        for slot in range(f.memories):
            for row in range(f.starts[w], f.starts[w + 1]):
                i = memory_at(f, row, slot)
                k.knows[row] |= f.memory_topic[i] == k.topic and f.memory_kind[i] == terms.NEWS
    return 0


@jitable
def _start_news(k: Any, w: int, now: int) -> None:
    f, host, highest = k.people, -1, 0.0
    for row in range(f.starts[w], f.starts[w + 1]):
        if k.allowed[row] and uniform(f, row, 0) > highest:
            host, highest = row, uniform(f, row, 0)
    if host < 0:
        return
    k.is_out[w], own = 1, f.id[host]
    i = remember(f, host, terms.NEWS, own, k.topic, own, int(k.importance[w]), now, 0)
    if i >= 0 and k.lasts[w] > 0:
        f.memory_place[i], f.plan_day[host] = f.haunt[host], 0
        f.memory_begins[i], f.memory_ends[i] = int(k.begins[w]), int(k.begins[w] + k.lasts[w])

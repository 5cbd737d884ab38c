"""People described in words, and the interface by which a process can choose for them.

`Agents(batch, species)` reads the people of a live batch. It is cheap to make, and holds addresses,
so make it afresh in each step. People are addressed by their row in `batch.tables[species]`.

A process that chooses for people stands after `Settle` and any `Announce`, and before `Plan`, which
stands before `Talk`. It declares `Agents.reads(state, species)` and the traits in `OVERRIDES`, and
in its `_act(batch)` does:

    agents = Agents(batch, species)
    for decision in DECISIONS:
        for row in agents.due(decision):                 # who decides in this step
            options = agents.choices(row, decision)      # the legal ones, best first
            words = agents.portrait(row, decision)       # `str(words)` is a paragraph
            agents.choose(row, decision, options[k])

`choose` writes the choice's code in an override trait. `Plan` and `Talk` take it in place of their
own choice, and clear it in the same step. They check it again, and the default mind decides if it
is 0 or not open. A `Choice` has the default mind's `score`, before chance is added, and a `kind`
from `KINDS`. There may be no choices for "reflect", and only small talk for "talk".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from supersim import Model, ModelError, Simulation, Species
from supersim.compiler import Proxy
from supersim.core import suggest, whole_number
from supersim.core.model import State
from supersim.engine.state import Batch
from supersim.people import _terms as terms, _words
from supersim.people._announce import Announce
from supersim.people._choices import DECISIONS, KINDS, OF_MEMORY, Decision, basis_of, score_of
from supersim.people._memory_stream import memory_at, retrieval
from supersim.people._plan import Plan
from supersim.people._settle import Settle
from supersim.people._talk import Talk
from supersim.people._traits import NEEDS, PERSONALITY, people_view, traits_of_people

OVERRIDES = {"reflect": "chosen_insight", "plan": "chosen_plan", "talk": "chosen_telling"}


@dataclass(frozen=True)
class Choice:
    code: int
    kind: str
    words: str
    score: float


@dataclass(frozen=True)
class Memory:
    """One of a `Portrait`'s memories. Returned by `portrait`.

    Attributes:
        words: Such as "I talked with Bruno".
        when: When it was made, such as "day 2 at 17:00".
        source: "saw", "thought" or "told by NAME".
        importance: From 1 to 10.
        score: How readily it is retrieved: recency, importance and relevance, each from 0 to 1.
    """

    words: str
    when: str
    source: str
    importance: int
    score: float


@dataclass(frozen=True)
class Portrait:
    """One person at one time. Returned by `portrait`. Print it to read it.

    Attributes:
        id: As in `Simulation.individuals`.
        name: Such as "Ada".
        time: Such as "day 2 at 17:00".
        personality: The five traits, each from 0 to 1.
        needs: Hunger, fatigue and loneliness, each from 0 to 1.
        ties: The trust in each acquaintance, by name, with the most trusted first.
        memories: The readiest first.
        plan: Each stretch of the day, as ("08:00-12:00", "working").
        reasons: Sentences on what they do, and why.
        partner: The name of the one with whom they have begun to talk, or "".
    """

    id: int
    name: str
    time: str
    personality: dict[str, float]
    needs: dict[str, float]
    ties: dict[str, float]
    memories: list[Memory]
    plan: list[tuple[str, str]]
    reasons: list[str]
    partner: str

    def __str__(self) -> str:
        recalled = [f"- {m.words} ({m.source}, {m.when})" for m in self.memories[:5]]
        day = "; ".join(f"{hours} {activity}" for hours, activity in self.plan)
        lines = [f"{self.name} is {_words.character(self.personality)}. It is {self.time}."]
        lines += self.reasons + ([f"Plan: {day}."] if day else [])
        lines += [f"{self.name} remembers:", *recalled] if recalled else []
        return "\n".join(lines)


def people_of(model: Model) -> list[str]:
    """The species that are people."""
    return [p.subject for p in model.processes if isinstance(p, Settle)]


class Agents:
    """`time` is the start of the step that is under way or comes next, if not the batch's own."""

    def __init__(self, batch: Batch, species: str, time: float | None = None) -> None:
        if species not in (known := people_of(batch.model)):
            raise ModelError(f"The model has no people {species!r}. {suggest(species, known)}")
        self._batch, self.table = batch, batch.tables[species]
        self._own = [p for p in batch.model.processes if p.subject == species]
        self._f: Any = Proxy(people_view(batch, species))
        steps, time = batch.model._steps, batch.clock[0] if time is None else time
        self.now = terms.moment(time, steps.tick(steps.number(time)).dt if steps.dt else 0.0)

    @staticmethod
    def reads(state: State, species: str) -> list[str]:
        """All that a portrait or a list of choices depends on."""
        own = state[species]
        assert isinstance(own, Species)
        names = [*traits_of_people(1, 1), "is_breaching"]
        return [species, *(f"{species}.{name}" for name in names if name in own.traits)]

    def due(self, decision: Decision) -> np.ndarray:
        """The rows of those who make this decision in this step."""
        table, worlds = self.table, self.table.worlds()
        if not any(isinstance(p, Talk if decision == "talk" else Plan) for p in self._own):
            return np.zeros(0, np.int64)
        if decision == "reflect":
            is_due = table["unreflected"] >= self._parameter(Plan, "reflection")[worlds]
        elif decision == "plan":
            is_due = table["plan_day"] != self.now // terms.DAY + 1
        else:
            is_due = table["partner"] != 0
        return np.flatnonzero(is_due & (self._batch.failed[worlds] == 0))

    def choices(self, row: int, decision: Decision) -> list[Choice]:
        """What is open to a person, with the default mind's favourite first."""
        f, found = self._f, dict[str, Choice]()
        small_talk = self._parameter(Talk, "small_talk")[self._world(row)]
        for code in range(1, terms.FROM_MEMORY + f.memories):
            score = score_of(f, row, DECISIONS.index(decision), code, self.now, small_talk)
            if score > terms.CLOSED:
                kind, words = self._option(row, decision, code)
                if words not in found or score > found[words].score:
                    found[words] = Choice(code, kind, words, float(score))
        return sorted(found.values(), key=lambda choice: -choice.score)

    def choose(self, row: int, decision: Decision, choice: Choice | int) -> None:
        code = choice.code if isinstance(choice, Choice) else choice
        if code not in [option.code for option in self.choices(row, decision)]:
            raise ModelError(f"{choice!r} is not open to {self.name(row)}, who is to {decision}.")
        self.table[OVERRIDES[decision]][row] = code

    def name(self, row: int) -> str:
        return _words.name(int(self.table["number"][row]))

    def portrait(self, row: int, decision: Decision | None = None) -> Portrait:
        """Memories are retrieved for the decision, if one is given."""
        f, table = self._f, self.table
        person = f.partner[row] if decision == "talk" else f.id[row]
        theme = terms.COMPANY if decision == "reflect" else terms.AFFAIRS
        places = (memory_at(f, row, slot) for slot in range(f.memories))
        memories = [
            Memory(
                self._in_words(row, f.memory_kind[i], i),
                _words.clock(f.memory_time[i]),
                self._source(row, i),
                int(f.memory_importance[i]),
                float(retrieval(f, i, self.now, person, theme)),
            )
            for i in places
            if f.memory_kind[i]
        ]
        ties = sorted(zip(table["trust"][row], table["ties"][row], strict=True), reverse=True)
        plan, host = table["plan"][row], self._name_of(row, f.outing_with[row])
        return Portrait(
            id=int(f.id[row]),
            name=self.name(row),
            time=_words.clock(self.now),
            personality={name: float(table[name][row]) for name in PERSONALITY},
            needs={name: float(table[name][row]) for name in NEEDS},
            ties={self._name_of(row, other): float(trust) for trust, other in ties if other},
            memories=sorted(memories, key=lambda memory: -memory.score),
            plan=_words.timetable(plan, host) if plan.any() else [],
            reasons=self._reasons(row, host),
            partner=self._name_of(row, f.partner[row]) if f.partner[row] else "",
        )

    def _reasons(self, row: int, host: str) -> list[str]:
        f, name = self._f, self.name(row)
        found = [f"{name} is {_words.doing(f.activity[row], host)}, {_words.WHY[f.reason[row]]}."]
        if self.table["plan"][row].any():
            why = _words.WHY_OUTING[f.outing[row]].format(host=host)
            if f.outing[row] == terms.ATTEND and f.outing_with[row] == f.id[row]:
                why = "as its host"
            outing = _words.doing(f.outing[row], host)
            found.append(f"{name} gives the free hours to {outing}, {why}.")
        if f.norm[row] > 0.5:
            found.append(f"{name} believes that all should hold back.")
        if "is_breaching" in self.table.columns and self.table["is_breaching"][row]:
            found.append(f"{name} is breaking the limit, as the profit outweighs fines and guilt.")
        return found

    def _option(self, row: int, decision: Decision, code: int) -> tuple[str, str]:
        if code < terms.FROM_MEMORY:
            return KINDS[decision][code - 1], _words.PLAIN_CHOICES[decision][code - 1]
        i = memory_at(self._f, row, code - terms.FROM_MEMORY)
        basis = basis_of(self._f, i, DECISIONS.index(decision))
        kind, words = OF_MEMORY[decision][basis], self._in_words(row, basis, i)
        if kind == "visit":
            return kind, f"visit {self._name_of(row, self._f.memory_about[i])}"
        return kind, _words.LEAD_INS[decision] + words

    def _in_words(self, row: int, kind: int, i: int) -> str:
        f = self._f
        topics = {p._key: p._says for p in self._own if isinstance(p, Announce)}
        news = topics.get(f.memory_topic[i], "has news")
        if f.memory_ends[i]:
            news += f" on {_words.clock(f.memory_begins[i])}"
        return _words.MEMORIES[kind].format(who=self._name_of(row, f.memory_about[i]), news=news)

    def _source(self, row: int, i: int) -> str:
        f = self._f
        if f.memory_source[i] != f.id[row]:
            return f"told by {self._name_of(row, f.memory_source[i])}"
        return "thought" if f.memory_kind[i] >= terms.FOND or f.memory_topic[i] else "saw"

    def _name_of(self, row: int, id: int) -> str:
        """The name of an id in the world of a row."""
        first, last = self.table.starts[self._world(row) :][:2]
        found = np.flatnonzero(self.table["id"][first:last] == id)
        return self.name(first + found[0]) if len(found) else "someone who has gone"

    def _world(self, row: int) -> int:
        return int(np.searchsorted(self.table.starts, row, side="right")) - 1

    def _parameter(self, kind: type, keyword: str) -> np.ndarray:
        owner: Any = next((p for p in self._own if isinstance(p, kind)), None)
        return owner._value(self._batch, keyword)[:, 0] if owner else np.zeros(self._batch.size)


def agents_of(simulation: Simulation, species: str, world: int = 0) -> tuple[Agents, range]:
    """The people as they stand before the next step, and the rows of one world."""
    for worlds, batch in simulation._live.items():
        if world in worlds:
            agents = Agents(batch, species, simulation.time)
            return agents, range(*agents.table.starts[world - worlds.start :][:2])
    raise ModelError(f"There is no world {world}. They run from 0 to {worlds.stop - 1}.")


def portrait(
    simulation: Simulation, who: str | int, *, species: str | None = None, world: int = 0
) -> Portrait:
    """A person's personality, needs, ties, memories, plan and reasons. Print it to read it.

    Args:
        who: A name, such as "Ada", or an id from `Simulation.individuals`.
        species: Needed if several species are people.
        world: The number of the world, counting through replicates and swept values.
    """
    if not isinstance(simulation, Simulation):
        raise ModelError(
            f"A portrait is of a live ss.Simulation, but got a {type(simulation).__name__}."
        )
    known = people_of(simulation.model)
    if species is None and len(known) != 1:
        raise ModelError(
            f"Give species=, one of {known}." if known else "The model has no ss.people.Settle."
        )
    agents, rows = agents_of(simulation, species or known[0], whole_number(world, "world", 0))
    for row in rows:
        if who == (agents.name(row) if isinstance(who, str) else agents.table["id"][row]):
            return agents.portrait(row)
    raise ModelError(f"Nobody is {who!r}. {suggest(str(who), [agents.name(r) for r in rows[:50]])}")

"""The traits of a person, and the base class of the processes that use them."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from supersim import Grid, ModelError, Parameter, Process, Species, Trait
from supersim.compiler import Body, Kernel, View, bind
from supersim.core.model import AddedState, Declaration, State
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch, Table

PERSONALITY = ("openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism")
NEEDS = ("hunger", "fatigue", "loneliness")
PLACES = ("home", "work", "haunt")
TIES = ("ties", "trust", "tie_count")
_MEMORY = {
    "kind": "what each memory is, or 0 for none",
    "about": "id of the person whom each memory concerns",
    "topic": "which news each memory holds",
    "source": "id of the teller of each memory, or their own if they saw or thought it",
    "importance": "importance of each memory, from 1 to 10",
    "time": "second at which each memory was made",
    "recalled": "second at which each memory was last recalled",
    "place": "cell that each memory points to",
    "begins": "second at which a remembered gathering begins",
    "ends": "second at which a remembered gathering ends",
}
MEMORY = tuple(f"memory_{part}" for part in _MEMORY)
#: All that making a memory writes.
STREAM = (*MEMORY, "unreflected")
_PLAN = {
    "plan_day": "day for which the plan holds, from 1, or 0 when it must be made afresh",
    "outing": "activity chosen for the free hours",
    "outing_place": "cell of the outing",
    "outing_with": "id of the friend or host of the outing",
    "outing_topic": "news that led to the outing",
    "intention": "activity that the plan gives for now",
    "goal": "cell in which the plan puts them now",
}
PLAN = ("plan", *_PLAN)
_WHOLE = _PLAN | {
    "number": "order of arrival, from 1, which gives them a name",
    "home": "cell of their home",
    "work": "cell of their work",
    "haunt": "cell where they go for company",
    "tie_count": "number of people whom they know",
    "unreflected": "summed importance of what they have met since they last reflected",
    "activity": "what they are doing",
    "reason": "why they are doing it",
    "partner": "id of the one with whom they have begun to talk",
    "chosen_insight": "insight chosen for them, or 0",
    "chosen_plan": "outing chosen for them, or 0",
    "chosen_telling": "thing to tell chosen for them, or 0",
}


def share(doc: str, initial: float = 0, size: int | None = None) -> Trait:
    return Trait(initial=initial, low=0, high=1, size=size, doc=doc)


def chosen_value(unit: str, doc: str, value: Any, **bounds: Any) -> Parameter:
    return Parameter(unit, doc, value=value, source="chosen", **bounds)


def traits_of_people(memories: int, ties: int) -> dict[str, Trait]:
    return {
        **{name: share(f"{name}, a trait of personality", 0.5) for name in PERSONALITY},
        **{name: share(f"{name}, a need", 0.3) for name in NEEDS},
        "norm": share("conviction that all should hold back for the common good"),
        **{name: Trait(kind=int, doc=doc) for name, doc in _WHOLE.items()},
        "plan": Trait(kind=int, size=24, doc="activity in each hour of the day"),
        "ties": Trait(kind=int, size=ties, doc="ids of those whom they know"),
        "trust": share("trust in each of those whom they know", size=ties),
        **{f"memory_{n}": Trait(kind=int, size=memories, doc=doc) for n, doc in _MEMORY.items()},
    }


_COLUMNS = ("id", "x", "y", *traits_of_people(1, 1))


def flat(table: Table, name: str) -> np.ndarray:
    """A trait as kernels see it: component c of a row is at c * capacity + row."""
    line, kind, size = table.columns[name]
    words = table.words[line : line + (size or 1)].reshape(-1)
    return words.view(np.float64) if kind is float else words


def people_view(batch: Batch, species: str) -> View:
    """One layout for all kernels, so that the functions which they share are compiled once."""
    table = batch.tables[species]
    sizes = {
        "worlds": batch.size,
        "capacity": table.capacity,
        "memories": table.columns["memory_kind"][2],
        "most_ties": table.columns["ties"][2],
    }
    engine = {"starts": table.starts, "failed": batch.failed, "salt": batch.salt}
    columns = {name: flat(table, name) for name in _COLUMNS}
    return View("people", sizes | engine | {"clock": batch.clock} | columns)


def need_people(process: Process, state: State) -> None:
    """Kernels trust the traits' sizes, so those that were declared by hand must be the same."""
    own = process.find_in_state(state, process.subject or "", Species).traits
    sizes = (getattr(own.get(name), "size", None) or 1 for name in ("memory_kind", "ties"))
    if any(
        name not in own or (own[name].kind, own[name].size) != (trait.kind, trait.size)
        for name, trait in traits_of_people(*sizes).items()
    ):
        raise ModelError(
            f"{process.name} acts on people. Put ss.people.Settle({process.subject!r}) before it."
        )


class PeopleProcess(KernelProcess):
    """A process over people, whose parameters have one value in each world."""

    acts_as: Literal["step", "rate", "pulse"] = "rate"
    _is_random = True
    _takes_where = False
    #: The traits that it reads, and those that it both reads and writes.
    _reads: tuple[str, ...] = ()
    _writes: tuple[str, ...] = ()

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    def declare_state(self, state: State) -> AddedState:
        need_people(self, state)
        return AddedState()

    def _declaration(self, *arguments: Any, **stated: Any) -> Declaration:
        rows = self.subject if self._takes_where else None
        return super()._declaration(*arguments, rows=rows, is_random=self._is_random, **stated)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return self._declare(state, grid)

    def _declare(self, state: State, grid: Grid | None, *also_written: str) -> Declaration:
        written = {*(f"{self.subject}.{name}" for name in self._writes), *also_written}
        read = {self.subject, *(f"{self.subject}.{name}" for name in self._reads), *written}
        return self._declaration(state, grid, read, written, per="world")

    def _kernel(self, body: Body, batch: Batch, *traits: str, **members: Any) -> Kernel:
        """The kernel finds people as `people`, further traits by name, and parameters by world."""
        table = batch.tables[self.subject]
        values = {name: self._value(batch, name).reshape(-1) for name in self._parameters}
        columns = {name: flat(table, name) for name in traits}
        return bind(body, people=people_view(batch, self.subject), **values | columns | members)

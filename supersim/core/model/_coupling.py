"""Which processes act together, which depend on one another, and where in a step they then act.

A *node* is a process, a run of adjacent rate laws, or a run of transports of one field. Continuous
nodes that depend on one another form a *group*, which takes its sub-steps at one place in the list.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby, permutations
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from supersim.core.model._process import Process, readable_fields
from supersim.core.model._process_kinds import DelayProcess, SeriesProcess
from supersim.core.model._state import LINES, PATH_RISK, Field, Species
from supersim.core.time._schedule import ROUNDING, Tick

if TYPE_CHECKING:
    from supersim.core.model._model import Model


class Link(NamedTuple):
    """The node `target` depends on the amount, the place or the births of `name` in `source`."""

    source: int
    target: int
    kind: Literal["amount", "place", "births"]
    name: str


@dataclass(frozen=True, eq=False)
class Group:
    nodes: tuple[int, ...]
    links: tuple[Link, ...]
    #: The member in whose place they all act, when they take sub-steps.
    slot: int


def reads_of(model: Model, process: Process) -> set[str]:
    """What it declares, and the fields and traits that its parameters name."""
    values = (model.parameters[name].value for name in model._keywords[process.name].values())
    traits = getattr(model.state.get(process.subject or ""), "traits", ())
    named = {f"{process.subject}.{v}" if v in traits else v for v in values if isinstance(v, str)}
    return named | model._declarations[process.name].reads


class Node:
    def __init__(self, model: Model, processes: Sequence[Process]) -> None:
        self._model, self.processes, first = model, processes, processes[0]
        self.schedules = [model._schedules[p.name] for p in processes]
        self.reads = {name for p in processes for name in reads_of(model, p)}
        self.writes = {name for p in processes for name in model._declarations[p.name].writes}
        #: Of the first, which stands for all.
        self.declared = declared = model._declarations[first.name]
        self.is_law, self.only_adds = first._is_law, declared.coupling == "source"
        self.moved = first.subject if declared.moves else None
        #: Of its `where`. Rate laws and transports have none.
        self.condition = model._conditions.get(first.name)
        self.clauses = [c for option in getattr(self.condition, "alternatives", ()) for c in option]
        #: The fields and the totals of species by which that condition switches it on and off.
        self.thresholds = model.state.keys() & getattr(self.condition, "reads", ())
        #: Whether it takes half a sub-step before the others, and half after.
        self.is_halved = self.is_law or self.only_adds
        self.is_series = declared.coupling == "series"
        #: The process, if it is a series that knows the times of its values.
        self.series = first if isinstance(first, SeriesProcess) else None
        self.is_continuous = declared.is_continuous and not any(s.is_pulse for s in self.schedules)
        #: The species that it runs over, and the traits or fields that hold a mean over the step.
        rows = declared.rows or first.subject or ""
        self.species = rows if isinstance(model.state.get(rows), Species) else ""
        self.means = {f"{self.species}.{name}".lstrip(".") for name in declared.means}

    def is_nonlinear_in(self, name: str) -> bool:
        """Whether that is possible, since a user's law or a condition takes this field."""
        is_own = self.is_law and any(process._is_users for process in self.processes)
        return is_own or any(clause.source == name for clause in self.clauses)

    def breaks(self, tick: Tick) -> list[float]:
        """The times within a step at which a period, or a condition on the time, begins or ends."""
        limits = (clause.limit for clause in self.clauses if clause.source == "time")
        inside = [time for time in limits if ROUNDING < time - tick.time < tick.dt - ROUNDING]
        return inside + [time for schedule in self.schedules for time in schedule.moments(tick)]

    @property
    def has_breaks(self) -> bool:
        is_timed = any(clause.source == "time" for clause in self.clauses)
        return is_timed or any(schedule.is_period for schedule in self.schedules)

    @property
    def _is_local(self) -> bool:
        return self.declared.coupling in ("local", "source")

    @cached_property
    def amounts(self) -> set[str]:
        """The names whose changes matter to it. Its own numbers do only if they meet."""
        condition = self.condition
        counts = self._is_local or (condition and self.species in condition.reads)
        fields = {name for name in self.writes if isinstance(self._model.state.get(name), Field)}
        found = (self.reads | fields) - (set() if counts else {self.species})
        cues = (name for p in self.processes for role, name in p._roles.items() if role != "u")
        return found - {self.moved} if self.moved in fields.difference(cues) else found

    @cached_property
    def places(self) -> set[str]:
        """The names whose movement matters to it."""
        model = self._model
        if model.grid is None or model.grid.size == 1:
            return set()
        items = (model.state.get(name) for name in self.amounts)
        found = {item.name for item in items if item and getattr(item, "per", "cell") == "cell"}
        if not self._is_local:
            found = {name for name in found if isinstance(model.state[name], Field)}
        is_placed = self.condition is not None and self.condition.is_placed(model.grid)
        return found | {self.moved or (self.species if found or is_placed else "")}


class Coupling:
    """How a model's step is put together."""

    def __init__(self, model: Model) -> None:
        grouping = partial(_grouping, model)
        # Without a step, all the laws of cells act as one, and then all those of the whole world.
        together = () if model._dt else [p for p in model.processes if p._is_law]
        others = [p for p in model.processes if model._dt or not p._is_law]
        for process in [p for p in others if _precedes_moves(model, p) and not model.discrete]:
            movers = (p for p in others if model._declarations[p.name].moves or p is process)
            place = others.index(next(p for p in movers if p.subject == process.subject))
            others.insert(place, others.pop(others.index(process)))
        others.sort(key=lambda p: not (isinstance(p, DelayProcess) and p._acts_first(model)))
        runs = groupby([*others, *sorted(together, key=grouping)], grouping)
        members = (list(run) for _, run in runs)
        self.nodes = [Node(model, run) for run in members if run[0].when != "birth"]
        self.groups: list[Group] = []
        #: Runs of continuous nodes that no process of whole steps has to come between.
        self.sections: list[tuple[int, ...]] = []
        #: The nodes that act on dates.
        self.events: list[int] = []
        #: Those of them that read a series, and must see its value on their date.
        self.series_readers: set[int] = set()
        #: The series of which each value counts, since a law or a condition may not be linear.
        self.followed: set[int] = set()
        #: For a node that only adds to a field, the rate laws in whose equation it is a source.
        self.sources: dict[int, int] = {}
        if model.discrete or model._dt is None:
            return
        self.events = [k for k, node in enumerate(self.nodes) if node.schedules[0].is_dated]
        for section in self._sections():
            links = [link for pair in permutations(section, 2) for link in self._links(*pair)]
            for source, target, _, name in links:
                giver, laws = self.nodes[source], self.nodes[target]
                # All that a source adds in a step stands in the field for a moment.
                has_room = getattr(model.state.get(name), "high", None) is None
                if giver.only_adds and laws.is_law and name in laws.writes and has_room:
                    self.sources.setdefault(source, target)
                is_followed = giver.series is not None and giver.series._is_followed
                if is_followed or (giver.is_series and laws.is_nonlinear_in(name)):
                    self.followed.add(source)
            linked = {k for link in links for k in link[:2]}
            for k in section:
                node = self.nodes[k]
                limited = () if node.is_series else node.writes - {node.moved} & node.thresholds
                links += [Link(k, k, "amount", name) for name in sorted(limited)]
                if readers := self._events_reading(k):
                    self.series_readers.update(readers)
                    linked.add(k)
            kept = [k for k in section if k in linked or not self.nodes[k].is_series]
            self.sections.append(tuple(kept))
            for nodes in _components(kept, links):
                own = tuple(link for link in links if link.source in nodes)
                if own or self.nodes[nodes[0]].processes[0].needs_own_substeps(model):
                    self.groups.append(Group(nodes, own, self.slot(nodes)))

    @staticmethod
    def of(model: Model) -> Coupling:
        named = tuple((n, p.value) for n, p in model.parameters.items() if isinstance(p.value, str))
        if (key := f"coupling {named}") not in model._derived:
            model._derived[key] = Coupling(model)
        return model._derived[key]

    def _is_stepwise(self, k: int) -> bool:
        first = self.nodes[k].processes[0]
        return not (self.nodes[k].is_continuous or k in self.events or first.when == "start")

    def _events_reading(self, series: int) -> list[int]:
        node = self.nodes[series]
        return [k for k in self.events if node.is_series and self.nodes[k].reads & node.means]

    def _sections(self) -> list[list[int]]:
        """A rule that turns one process's mean over the step into another's input parts them."""
        nodes = self.nodes
        continuous = [k for k, node in enumerate(nodes) if node.is_continuous]
        for k in continuous[::-1]:
            last = max([continuous[-1], *self._events_reading(k)])
            if nodes[k].is_series and self._is_needed_whole(k, last):
                nodes[k].is_continuous = False
                continuous.remove(k)
        sections: list[list[int]] = [[]]
        awaited: set[str] = set()
        for k, node in enumerate(nodes):
            if node.is_continuous:
                sections[-1].append(k)
                awaited |= node.means
            elif self._is_stepwise(k):
                awaits = bool(node.reads & awaited)
                awaited |= node.writes - {node.species} if awaits else set()
                feeds = awaits and any(self._feeds(k, j) for j in continuous if j > k)
                if feeds or node.declared.coupling == "barrier":
                    sections.append([])
                    awaited = set()
        return sections

    def _is_needed_whole(self, series: int, last: int) -> bool:
        """Whether a rule needs its mean before the step is over, or another changes its field."""
        means = self.nodes[series].means
        return any(
            (series < k < last and self._is_stepwise(k) and node.reads & means)
            or (k != series and node.writes & means and node.processes[0].when != "start")
            for k, node in enumerate(self.nodes)
        )

    def _feeds(self, k: int, later: int) -> bool:
        """Whether one sets a trait or a field that the other only reads."""
        inputs = self.nodes[later].reads - self.nodes[later].writes - {self.nodes[later].species}
        return bool(self.nodes[k].writes - {self.nodes[k].species} & inputs)

    def _links(self, source: int, target: int) -> Iterable[Link]:
        a, b = self.nodes[source], self.nodes[target]
        if b.is_series:
            return
        if a.moved and a.moved in b.places:
            yield Link(source, target, "place", a.moved)
        for name in sorted(a.writes - {a.moved} & b.amounts):
            if a.is_law and b.only_adds and name in b.writes and not b.is_nonlinear_in(name):
                continue
            yield Link(source, target, "amount", name)
        traits = (name for name in b.reads | b.writes if name.startswith(f"{a.species}."))
        kills = a.species in b.writes and not b.moved
        if a.declared.breeds and (kills or any(name not in b.means for name in traits)):
            yield Link(source, target, "births", a.species)

    def slot(self, members: Collection[int]) -> int:
        """The member in whose place all can act with least change to the order of the list.

        A rule that stands among them comes first if it sets the scene for a later member, and
        last if it reads an earlier member's mean over the step.
        """
        nodes, members = self.nodes, sorted(members)
        slot = next((k for k in members if not self._is_background(k)), members[0])
        means: set[str] = set()
        for k in range(members[0], members[-1]):
            if k in members:
                means |= nodes[k].means
            elif self._is_stepwise(k):
                later = [j for j in members if j > k]
                if nodes[k].reads & means:
                    return min(slot, max(j for j in members if j < k))
                if any(self._feeds(k, j) or nodes[k].moved in nodes[j].places for j in later):
                    slot = max(slot, later[0])
        return slot

    def _is_background(self, k: int) -> bool:
        return bool(self.nodes[k].moved or self.nodes[k].is_series)


def _grouping(model: Model, process: Process) -> Any:
    """Adjacent processes for which this is the same act as one."""
    declared, grid = model._declarations[process.name], model.grid
    if process._is_law:  # those of the whole world are apart from those of cells
        whole = readable_fields(model.state, "world") if grid and grid.size > 1 else {}
        return "laws", not declared.writes.isdisjoint(whole)
    return ("transport", process.subject) if declared.coupling == "transport" else process.name


def _precedes_moves(model: Model, process: Process) -> bool:
    """Lines and risks that come and go act before their subject's movers, wherever listed."""
    declared, ground = model._declarations[process.name], (LINES, PATH_RISK)
    is_timed = declared.is_continuous and declared.acts_when_idle and process.when != "start"
    return is_timed and any(f"{process.subject}{ending}" in declared.writes for ending in ground)


def _components(nodes: Sequence[int], links: Iterable[Link]) -> list[tuple[int, ...]]:
    together = {k: {k} for k in nodes}
    for link in links:
        joined = together[link.source] | together[link.target]
        together.update(dict.fromkeys(joined, joined))
    return sorted({tuple(sorted(members)) for members in together.values()})

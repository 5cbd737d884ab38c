"""Epidemics among individuals."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from supersim import Grid, Parameter, Species, Trait
from supersim.compiler import bind, jitable
from supersim.compiler.verbs import GOLDEN, fraction, key_of_cell, mix, name_key, value_at
from supersim.core.model import AddedState, Declaration, EventSource, Levels, State, TimeScales
from supersim.engine.stages import KernelProcess, as_parameter
from supersim.engine.state import Batch, index

_CLASSES = ("is_susceptible", "is_exposed", "is_infected", "is_recovered")
_S, _E, _I, _R = range(4)
_DEAD = -1
_COUNTED = ("cases", "onsets")
_EVENT, _VICTIM = np.uint64(name_key("event")), np.uint64(name_key("victim"))


def susceptibility(species: Species, traits: Iterable[str]) -> list[str]:
    """The traits that is_susceptible follows, if a change to these `traits` bears on it."""
    is_host = species.traits.keys() >= set(_CLASSES)
    return list(_CLASSES[_E:]) if is_host and set(_CLASSES[_E:]) & set(traits) else []


class Disease(KernelProcess):
    """SIR or SEIR among the animals that share a cell, with every event placed in time.

    A susceptible is infected at transmission * I / N + contact * I / area, and with `reservoir=`
    also at uptake times that field. It is exposed for a mean time of `incubation`, and then
    infected until it recovers, or dies at the rate `virulence`. Immunity is lost at the rate
    `waning`. Each of these is 0 unless given, so without `recovery` it is the SI model. Each cell
    is simulated by Gillespie's method, so outbreaks are exact at any step.

    The traits is_susceptible, is_exposed, is_infected and is_recovered hold the class; the young
    are susceptible. To start an outbreak, `Release` animals with is_infected, or `Change` it. To
    vaccinate, `Change` is_recovered where="is_susceptible". is_susceptible only follows the others:
    at once after those two, and after a rule of your own when the disease next acts.

    Its events are NAME.cases, the infections, and NAME.onsets, those who become infectious.

    Args:
        reservoir: A field from which hosts are infected, which `hybrid.Shed` can fill. It adds the
            parameter `uptake`, a rate for each unit of that field.
        name: It owns the parameters, as in infection.recovery.
    """

    transmission = Parameter("1/day", "infections by one case among susceptibles", value=0, low=0)
    contact = Parameter("km^2/day", "space in which a case infects all", value=0, low=0)
    recovery = Parameter("1/day", "rate of recovery", value=0, low=0)
    incubation = Parameter("day", "mean time until infectious", value=0, low=0)
    virulence = Parameter("1/day", "added death rate of cases", value=0, low=0)
    waning = Parameter("1/day", "rate at which immunity is lost", value=0, low=0)
    acts_as = "rate"

    def __init__(
        self,
        species: str,
        *,
        reservoir: str | None = None,
        name: str = "infection",
        **keywords: Any,
    ) -> None:
        if reservoir is not None:
            self._roles = {"reservoir": reservoir}
            self.extra_parameters = {
                "uptake": Parameter(
                    "1/({reservoir})/day", "infection rate for each unit of the reservoir", low=0
                )
            }
        super().__init__(species, name=name, **keywords)

    def declare_state(self, state: State) -> AddedState:
        self.require_individuals(state, "infects one animal at a time")
        traits = {
            name: Trait(kind=bool, initial=name == _CLASSES[_S], doc=f"whether it is {name[3:]}")
            for name in _CLASSES
        }
        return AddedState(traits=traits)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        own = [self.subject, *(f"{self.subject}.{name}" for name in _CLASSES)]
        sources = [self._scalar(state, name).name for name in self._roles.values()]
        declared = replace(
            self._declaration(state, grid, own + sources, own, coupling="local", is_random=True),
            events={word: (word, self.subject) for word in _COUNTED},
            net=own[1:],  # a host may pass through several classes in one step
            acts_at_start=True,
        )
        unit = "1/day" if grid is None else "km^2/day" if len(grid.shape) == 2 else "m^3/day"
        return declared.with_unit("contact", unit)

    def _bind(self, batch: Batch) -> Callable[[], None]:
        table, cells = batch.tables[self.subject], index(batch, self.subject, "cell")
        reservoir = self._roles.get("reservoir")
        source = batch.fields[reservoir] if reservoir else np.zeros((batch.size, 1))
        values, counts = self._values(batch), np.zeros((len(_COUNTED), batch.size), np.int64)
        kernel = bind(
            _spread,
            worlds=batch.size,
            cells=batch.grid.size,
            cell_size=float(math.prod(batch.grid.cell)),
            keys=batch.keys,
            failed=batch.failed,
            salt=batch.salt,
            clock=batch.clock,
            order=cells.members["order"],
            edges=cells.members["edges"],
            count=table.storage("count"),
            words=table.words,
            columns=np.array(
                [table.columns[name][0] * table.capacity for name in _CLASSES], np.int64
            ),
            capacity=table.capacity,
            lists=batch.scratch("classes", 4 * table.capacity, np.int32),
            sizes=np.zeros(4, np.int64),
            cases=counts[0],
            onsets=counts[1],
            reservoir=as_parameter(source),
            **{"uptake": values["recovery"]} | values,
        )

        def call() -> None:
            cells.refresh()
            kernel()
            if batch.mass_balance:
                for word, events in zip(_COUNTED, counts, strict=True):
                    batch.mass_balance.count(EventSource(self.name, word, (self.subject,)), events)

        return call

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        def size(keyword: str) -> Any:
            return levels.size(self, keyword)

        pair, incubation = size("contact") / levels.cell_size, size("incubation")
        spread = size("transmission") + pair * np.maximum(levels.in_a_cell(self.subject), 1)
        for reservoir in self._roles.values():
            spread = spread + size("uptake") * levels.level(reservoir)
        onset = np.where(incubation > 0, 1 / incubation, 0)
        others = size("recovery") + size("virulence"), np.minimum(onset, spread), size("waning")
        rate = reduce(np.maximum, others, spread)
        return TimeScales(rate, {self.subject: size("virulence")})


def _spread(k: Any, first: int, last: int) -> int:
    for w in range(k.worlds):
        k.cases[w] = k.onsets[w] = 0
        for cell in range(0 if k.failed[w] else k.cells):
            begin, end = k.edges[w * k.cells + cell], k.edges[w * k.cells + cell + 1]
            for kind in range(4):
                k.sizes[kind] = 0
            for place in range(begin, end):
                _enter(k, k.order[place], _class_of(k, k.order[place]))
            if end > begin:
                _simulate(k, w, cell)
    return 0


@jitable
def _class_of(k: Any, row: int) -> int:
    """A rule may set one trait and leave is_susceptible as it was, so that one counts last."""
    if k.words[k.columns[_I] + row]:
        return _I
    return _E if k.words[k.columns[_E] + row] else _R if k.words[k.columns[_R] + row] else _S


@jitable
def _enter(k: Any, row: int, kind: int) -> None:
    k.lists[kind * k.capacity + k.sizes[kind]] = row
    k.sizes[kind] += 1
    for other in range(4):
        k.words[k.columns[other] + row] = other == kind


@jitable
def _simulate(k: Any, w: int, cell: int) -> None:
    state, time, n = key_of_cell(k.keys[w], cell) + mix(k.salt[0]), 0.0, k.sizes
    outside = value_at(k.uptake, w, cell) * value_at(k.reservoir, w, cell)
    incubation = value_at(k.incubation, w, cell)
    while True:
        hosts = max(1, n[_S] + n[_E] + n[_I] + n[_R])
        each = (
            value_at(k.transmission, w, cell) / hosts + value_at(k.contact, w, cell) / k.cell_size
        )
        infect = n[_S] * (each * n[_I] + outside)
        onset = infect + (n[_E] / max(incubation, 1e-30))
        recover = onset + n[_I] * value_at(k.recovery, w, cell)
        perish = recover + n[_I] * value_at(k.virulence, w, cell)
        total = perish + n[_R] * value_at(k.waning, w, cell)
        state += GOLDEN
        wait, event, victim = mix(state), mix(state ^ _EVENT), mix(state ^ _VICTIM)
        time -= math.log1p(-fraction(wait)) / total
        if not 0 <= time < k.clock[1]:
            return
        drawn = fraction(event) * total
        if drawn < infect:
            source, target = _S, _E if incubation > 0 else _I
        elif drawn < onset:
            source, target = _E, _I
        elif drawn < perish:
            source, target = _I, _R if drawn < recover else _DEAD
        else:
            source, target = _R, _S
        k.cases[w] += source == _S
        k.onsets[w] += target == _I
        place = source * k.capacity + int(fraction(victim) * n[source])
        row, n[source] = k.lists[place], n[source] - 1
        k.lists[place] = k.lists[source * k.capacity + n[source]]
        if target == _DEAD:
            k.count[row] = 0
        else:
            _enter(k, row, target)

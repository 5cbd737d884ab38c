"""Epidemics among individuals."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from supersim import Grid, Parameter, Species, Trait
from supersim.compiler import Kernel, bind, jitable, with_own_frame
from supersim.compiler.verbs import GOLDEN, cell_at, fraction, key_of_cell, mix, name_key, value_at
from supersim.core.model import AddedState, Declaration, EventSource, Levels, State, TimeScales
from supersim.engine.backends import Operation
from supersim.engine.stages import KernelProcess, as_parameter
from supersim.engine.state import Batch, Table, as_numbers

_CLASSES = ("is_susceptible", "is_exposed", "is_infected", "is_recovered")
_S, _E, _I, _R = range(4)
_DEAD = -1
_FIRST, _PER_CELL = 4, 5  # a cell's hosts in each class, and then 1 + the row of its first
_COUNTED = ("cases", "onsets")
_EVENT, _VICTIM = np.uint64(name_key("event")), np.uint64(name_key("victim"))


def susceptibility(species: Species, traits: Iterable[str]) -> list[str]:
    """The traits that is_susceptible follows, if a change to these `traits` bears on it."""
    is_host = species.traits.keys() >= set(_CLASSES)
    return list(_CLASSES[_E:]) if is_host and set(_CLASSES[_E:]) & set(traits) else []


def following_classes(table: Table) -> Kernel:
    """What sets is_susceptible from the other traits."""
    return bind(_follow, starts=table.starts, worlds=len(table.starts) - 1, **_columns(table))


def _columns(table: Table) -> dict[str, np.ndarray]:
    return {name: as_numbers(table.storage(name)) for name in _CLASSES}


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

    def _bind(self, batch: Batch) -> Operation:
        table, reservoir = batch.tables[self.subject], self._roles.get("reservoir")
        source = batch.fields[reservoir] if reservoir else np.zeros((batch.size, 1))
        values, counts = self._values(batch), np.zeros((len(_COUNTED), batch.size), np.int64)
        kernel = bind(
            _spread,
            worlds=batch.size,
            grid=batch.any_grid_view,
            cell_size=float(math.prod(batch.grid.cell)),
            keys=batch.keys,
            failed=batch.failed,
            salt=batch.salt,
            clock=batch.clock,
            **table.members("count", "x", "y", "z"),
            **_columns(table),
            capacity=table.capacity,
            cell=batch.scratch("rows", table.capacity, np.int32),
            kind=batch.scratch("class", table.capacity, np.uint8),
            later=batch.scratch("targets", table.capacity, np.int32),
            hosts=batch.scratch("hosts", _PER_CELL * batch.grid.size, np.int32),  # left at zero
            lists=batch.scratch("classes", 4 * table.capacity, np.int32),
            sizes=np.zeros(4, np.int64),
            cases=counts[0],
            onsets=counts[1],
            reservoir=as_parameter(source),
            has_reservoir=int(reservoir is not None),
            **{"uptake": values["recovery"]} | values,
        )
        if not ((balance := batch.mass_balance) and balance.counts_for(self.name)):
            return kernel

        def count() -> None:
            for word, events in zip(_COUNTED, counts, strict=True):
                balance.count(EventSource(self.name, word, (self.subject,)), events)

        return [kernel, count]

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


def _follow(k: Any, first: int, last: int) -> int:
    for row in range(k.starts[k.worlds]):
        k.is_susceptible[row] = not k.is_exposed[row] | k.is_infected[row] | k.is_recovered[row]
    return 0


def _spread(view: Any, first: int, last: int) -> int:
    """Only the cells in which something can happen are simulated, so empty ones cost nothing."""
    k = with_own_frame(view)
    hosts = k.hosts
    for w in range(k.worlds):
        k.cases[w] = k.onsets[w] = 0
        begin, end = k.starts[w], k.starts[w if k.failed[w] else w + 1]
        wanes = k.waning.per_cell or value_at(k.waning, w, 0) > 0
        changing = k.has_reservoir << _S | 1 << _E | 1 << _I | int(wanes) << _R
        if not _classify(k, begin, end) & changing:
            continue
        for row in range(begin, end):
            k.cell[row] = cell_at(k.grid, k.x[row], k.y[row], k.z[row])
        for row in range(end - 1, begin - 1, -1):
            at = _PER_CELL * k.cell[row]
            k.later[row], hosts[at + _FIRST] = hosts[at + _FIRST], row + 1
            hosts[at + k.kind[row]] += 1
        by_cell = k.grid.cells <= end - begin  # or else by host, whichever are fewer
        for n in range(k.grid.cells if by_cell else end - begin):
            cell, present = n if by_cell else k.cell[begin + n], 0
            for kind in range(4):
                present |= (hosts[_PER_CELL * cell + kind] > 0) << kind
            if present & changing:
                _simulate(k, w, cell)
            for item in range(_PER_CELL):
                hosts[_PER_CELL * cell + item] = 0
    return 0


@jitable
def _classify(k: Any, begin: int, end: int) -> int:
    """Leave each host in one class, and return a bit for each that has any.

    A rule may set one trait and leave is_susceptible as it was, so that one counts last.
    """
    present = 0
    for row in range(begin, end):
        infected = k.is_infected[row]
        exposed = k.is_exposed[row] & ~infected
        recovered = k.is_recovered[row] & ~(infected | exposed)
        susceptible = 1 ^ (exposed | infected | recovered)
        k.is_susceptible[row], k.is_exposed[row] = susceptible, exposed
        k.is_recovered[row] = recovered
        k.kind[row] = _E * exposed + _I * infected + _R * recovered
        present |= susceptible << _S | exposed << _E | infected << _I | recovered << _R
    return present


@jitable
def _enter(k: Any, row: int, kind: int) -> None:
    k.lists[kind * k.capacity + k.sizes[kind]] = row
    k.sizes[kind] += 1


@jitable
def _list(k: Any, row: int) -> None:
    """List by class the hosts of a cell, from its first on."""
    for kind in range(4):
        k.sizes[kind] = 0
    while row >= 0:
        _enter(k, row, k.kind[row])
        row = k.later[row] - 1


@jitable
def _simulate(k: Any, w: int, cell: int) -> None:
    state, time, n = key_of_cell(k.keys[w], cell) + mix(k.salt[0]), 0.0, k.sizes
    outside = value_at(k.uptake, w, cell) * value_at(k.reservoir, w, cell)
    incubation, at = value_at(k.incubation, w, cell), _PER_CELL * cell
    unlisted = k.hosts[at + _FIRST]
    for kind in range(4):
        n[kind] = k.hosts[at + kind]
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
        wait = fraction(mix(state))
        if wait >= total * (k.clock[1] - time):  # too late, as its logarithm would show
            return
        time -= math.log1p(-wait) / total
        if not 0 <= time < k.clock[1]:
            return
        if unlisted:
            _list(k, unlisted - 1)
        unlisted, event, victim = 0, mix(state ^ _EVENT), mix(state ^ _VICTIM)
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
            k.is_susceptible[row], k.is_exposed[row] = target == _S, target == _E
            k.is_infected[row], k.is_recovered[row] = target == _I, target == _R

"""People live off a stock, and work harder when it pays."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter, Species, Trait
from supersim.compiler import View, jitable
from supersim.compiler.verbs import binomial_from, cell_at, mix
from supersim.core.model import AddedState, Declaration, State, extent
from supersim.core.units import DAY, parse_unit
from supersim.engine.backends import Operation
from supersim.engine.stages import selection
from supersim.engine.state import Batch
from supersim.people import _terms as terms
from supersim.people._memory_stream import witness
from supersim.people._terms import moment, uniform
from supersim.people._traits import STREAM, PeopleProcess, chosen_value, need_people, share

LEAST_EFFORT = 0.01  # even those who have given up try now and then, and so learn of a recovery
_SEASON = 60 * DAY  # over which a catch is judged
_MEMORY_RATE = 1 / (7 * DAY)  # at which a poor catch leaves a memory
_WORKING_HOURS = 8
_TRAITS = {
    "effort": share("effort that they would make, as a share of their working hours", 0.1),
    "allowance": share("most effort that they now allow themselves", 1),
    "money": Trait(doc="savings, or debts"),
    "stores": Trait("kg", low=0, doc="what they have kept to eat"),
    "harvested": Trait("kg", low=0, doc="all that they have taken"),
    "catch": Trait("kg/day", low=0, doc="recent catch of a day at full effort"),
    "best_catch": Trait("kg/day", low=0, doc="the best that `catch` has been"),
    "margin": Trait("1/day", doc="recent profit of a day at full effort"),
}


class Gather(PeopleProcess):
    """Harvest a field of mass or a species, sell the catch, and adjust effort to its profit.

    A person at full effort for 8 hours a day takes `catchability` * stock, from the cell of their
    work, or from the whole world's stock if that is one number. What they take leaves the field.
    They keep up to `larder` to eat, sell the rest at `price`, and pay `cost` for their effort.

    Each knows only their own catch, and follows d ln(effort)/dt = 2 * openness * `adaptation` *
    (revenue - cost) / cost. So under open access effort grows until nobody profits, at the stock
    cost / (price * catchability) of the Gordon-Schaefer model. A catch of under half their best
    leaves a memory, on which they may reflect.

    A species needs `weight=`, the mass that one animal yields. Whole animals are drawn, and
    those who work in one cell share them. Hunters judge their prospects by the game that they
    meet, and not by the luck of one kill.
    """

    catchability = Parameter("1/year", "share of the stock that one takes at full effort", low=0)
    price = Parameter("1/kg", "money that the catch sells for", low=0)
    cost = Parameter("1/day", "money that full effort costs, with wages forgone", above=0)
    adaptation = chosen_value("1/year", "speed at which effort follows profit", 0.5, low=0)
    luck = chosen_value("1", "most that a step's catch strays, as a share", 0.5, low=0, high=1)
    ration = chosen_value("kg/day", "what one eats from their stores", 0.5, low=0)
    larder = chosen_value("kg", "most that one keeps", 20, low=0)
    _takes_where = True
    _reads = ("openness", "work", "activity", "plan", "allowance", "chosen_telling", "chosen_plan")
    _writes = (*(name for name in _TRAITS if name != "allowance"), *STREAM)

    def __init__(self, species: str, stock: str, **keywords: Any) -> None:
        self._stock = stock
        if "weight" in keywords:
            weight = Parameter("kg", "mass that one animal yields", above=0)
            self.extra_parameters = {"weight": weight}
        super().__init__(species, **keywords)

    def declare_state(self, state: State) -> AddedState:
        need_people(self, state)
        return AddedState(traits=_TRAITS)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        if isinstance(self.find_in_state(state, self._stock, Field, Species), Species):
            if self._stock == self.subject:
                raise ModelError(f"{self.name} needs a stock other than {self.subject} itself.")
            if not self.extra_parameters:
                raise ModelError(
                    f"{self.name} takes animals, so give it the mass that one {self._stock} "
                    "yields, as in weight='40 kg'."
                )
        elif self.extra_parameters:
            raise ModelError(f"{self.name} takes from the field {self._stock}. Leave out weight=.")
        elif not extent(field := self._scalar(state, self._stock), grid)[1].fits(parse_unit("kg")):
            raise ModelError(
                f"{self.name} takes a mass, but {field.name} is in {field.unit}. Give it a unit "
                "such as 't' or 'kg/ha'."
            )
        return replace(self._declare(state, grid, self._stock), amounts=[self._stock])

    def _bind(self, batch: Batch) -> Operation:
        table, members = batch.tables[self.subject], dict[str, Any]()
        if self._stock in batch.tables:
            herd, cells = batch.tables[self._stock], batch.grid.size
            columns = {name: herd.storage(name) for name in ("id", "x", "y", "count")}
            members["herd"] = View("herd", columns | {"starts": herd.starts})
            members |= {name: batch.scratch(name, cells) for name in ("present", "killed")}
        else:
            stock, field = batch.fields[self._stock], self._scalar(batch.model.state, self._stock)
            cells = stock.shape[1]
            members |= {"stock": stock.reshape(-1), "measure": extent(field, batch.grid)[0]}
        allowed = batch.scratch("chosen", table.capacity, np.uint8)
        kernel = self._kernel(
            _gather if "stock" in members else _hunt,
            batch,
            *_TRAITS,
            grid=batch.grid_view,
            cells=cells,
            allowed=allowed,
            exerted=batch.scratch("exerted", table.capacity),
            pressure=batch.scratch("pressure", cells),
            **members,
        )
        return [*selection(batch, self.name, self.subject, allowed), kernel]


def need_gatherers(process: PeopleProcess, state: State) -> None:
    need_people(process, state)
    if "best_catch" not in process.find_in_state(state, process.subject, Species).traits:
        raise ModelError(
            f"{process.name} needs people who harvest. Put "
            f"ss.people.Gather({process.subject!r}, STOCK, ...) before it."
        )


def _gather(k: Any, first: int, last: int) -> int:
    f, dt = k.people, k.people.clock[1]
    for w in range(f.worlds):
        if f.failed[w]:
            continue
        _exert(k, w)
        for row in range(f.starts[w], f.starts[w + 1]):
            if k.exerted[row] > 0:
                cell = f.work[row] % k.cells
                rate = _catchability(k, w, row) * k.stock[w * k.cells + cell] * k.measure
                rate *= _share_left(k.pressure[cell])
                _earn(k, w, row, rate, rate * k.exerted[row] * dt)
            k.stores[row] = max(0.0, k.stores[row] - k.ration[w] * dt)
        for cell in range(k.cells):
            k.stock[w * k.cells + cell] *= math.exp(-k.pressure[cell])
    return 0


def _hunt(k: Any, first: int, last: int) -> int:
    f, herd, dt = k.people, k.herd, k.people.clock[1]
    for w in range(f.worlds):
        if f.failed[w]:
            continue
        _exert(k, w)
        for cell in range(k.cells):
            k.present[cell] = 0.0
            k.killed[cell] = 0.0
        for row in range(herd.starts[w], herd.starts[w + 1]):
            cell = cell_at(k.grid, herd.x[row], herd.y[row], 0.0)
            if k.pressure[cell] > 0:
                stream = mix(np.uint64(herd.id[row]) + mix(f.salt[0]))
                taken = binomial_from(stream, herd.count[row], -math.expm1(-k.pressure[cell]))
                k.present[cell] += herd.count[row] * k.weight[w]
                k.killed[cell] += taken * k.weight[w]
                herd.count[row] -= taken
        for row in range(f.starts[w], f.starts[w + 1]):
            if k.exerted[row] > 0:
                cell, efficiency = f.work[row] % k.cells, _catchability(k, w, row)
                part = k.exerted[row] * efficiency * dt / max(k.pressure[cell], 1e-300)
                rate = efficiency * k.present[cell] * _share_left(k.pressure[cell])
                _earn(k, w, row, rate, part * k.killed[cell])
            k.stores[row] = max(0.0, k.stores[row] - k.ration[w] * dt)
    return 0


@jitable
def _exert(k: Any, w: int) -> None:
    """Each person's effort, and in each cell the hazard that it adds up to over the step."""
    f = k.people
    for cell in range(k.cells):
        k.pressure[cell] = 0.0
    for row in range(f.starts[w], f.starts[w + 1]):
        k.exerted[row] = k.allowed[row] * _hours(k, row) * min(k.effort[row], k.allowance[row])
        k.pressure[f.work[row] % k.cells] += k.exerted[row] * _catchability(k, w, row) * f.clock[1]


@jitable
def _share_left(pressure: float) -> float:
    """The mean share of the stock that is left during a step, so that none is taken twice."""
    return -math.expm1(-pressure) / pressure if pressure else 1.0


@jitable
def _catchability(k: Any, w: int, row: int) -> float:
    return k.catchability[w] * (1 + k.luck[w] * (2 * uniform(k.people, row, 0) - 1))


@jitable
def _hours(k: Any, row: int) -> float:
    """The share of the step that is worked, over that of an 8-hour day."""
    f = k.people
    if f.clock[1] <= terms.HOUR:
        is_there = cell_at(k.grid, f.x[row], f.y[row], 0.0) == f.work[row]
        return 24 / _WORKING_HOURS if is_there and f.activity[row] == terms.WORK else 0.0
    planned = 0
    for hour in range(24):
        planned += f.plan[hour * f.capacity + row] == terms.WORK
    return planned / _WORKING_HOURS


@jitable
def _earn(k: Any, w: int, row: int, rate: float, taken: float) -> None:
    """`rate` is what full effort could expect to catch."""
    f, dt = k.people, k.people.clock[1]
    worked = _hours(k, row) * dt
    kept = min(taken, max(0.0, k.larder[w] - k.stores[row]))
    k.harvested[row] += taken
    k.stores[row] += kept
    k.money[row] += k.price[w] * (taken - kept) - k.cost[w] * k.exerted[row] * dt

    weight = -math.expm1(-worked / _SEASON)
    if k.best_catch[row] == 0:  # the first catch, without its luck, lest that stand as the best
        k.catch[row] = rate * k.catchability[w] / max(_catchability(k, w, row), 1e-300)
    k.catch[row] += weight * (rate - k.catch[row])
    k.best_catch[row] = max(k.best_catch[row], k.catch[row])
    k.margin[row] = k.price[w] * k.catch[row] - k.cost[w]

    growth = 2 * f.openness[row] * k.adaptation[w] * (k.price[w] * rate / k.cost[w] - 1)
    k.effort[row] = min(1.0, max(LEAST_EFFORT, k.effort[row] * math.exp(growth * worked)))
    is_poor = k.catch[row] < k.best_catch[row] / 2
    if is_poor and uniform(f, row, 1) < -math.expm1(-_MEMORY_RATE * worked):
        witness(f, row, terms.POOR, 0, 5, moment(f.clock[0], dt), 0)

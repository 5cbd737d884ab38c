"""Births and deaths at given rates."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import exprel

from supersim.compiler.verbs._random import binomial, exponential, gamma, poisson, uniform
from supersim.compiler.verbs._requests import add_young, die, give_birth
from supersim.compiler.verbs._search import count
from supersim.core.model._coupling import reads_of
from supersim.core.model._parameter import Parameter
from supersim.core.model._process import Declaration
from supersim.core.model._state import State
from supersim.core.model._substeps import FIRST_ORDER
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.space._grid import Grid
from supersim.engine.rules._rule import Rule
from supersim.engine.stages._kernel_stage import row_uniforms
from supersim.engine.state._batch import Batch
from supersim.engine.state._measure import at_rows

_MOST_YOUNG = 2.0**31  # more than any table holds
_MOST_IN_ALL, _MOST_GROWTH = 2.0**60, 600.0  # which keep numbers finite
_FEW = 8  # young that are faster to count up than to draw as a mixture


class BirthDeath(Rule):
    """Each individual gives birth and dies at constant rates, in continuous time.

    Births and deaths are placed in time within the step, and the young breed and die in the rest
    of it, so the distribution of numbers is exact at any step (Kendall's linear birth-death
    process). Young of the step's own young are credited to the parent who began it.

    Those who are born and die within one step never have a record. Counts of births and deaths
    include the number of them that is expected for the young that were left.
    """

    birth = Parameter("1/year", "births per individual", value=0, low=0)
    death = Parameter("1/year", "deaths per individual", value=0, low=0)

    _is_rate = _is_continuous = _breeds = True

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(_live, species, **keywords)

    def _time_scales(self, levels: Levels) -> TimeScales:
        birth, death = levels.size(self, "birth"), levels.size(self, "death")
        is_even = not (levels.varies(self) or self.where)
        net = abs(birth - death) if is_even else np.maximum(birth, death)
        # Within a step, the young live by the rates of the parent who began it.
        alone = 0.0 if is_even or not self._needs_substeps(levels.model) else birth / FIRST_ORDER
        return TimeScales(net, births=birth, alone=alone)

    def _births(self, batch: Batch, species: str) -> np.ndarray:
        table, dt = batch.tables[species], batch.clock[1]
        mothers = np.flatnonzero(table["_young"])

        def per_step(keyword: str) -> np.ndarray:
            value = batch.values[batch.model._keywords[self.name][keyword]]
            if isinstance(value, str) and value in table.species.traits:
                return table[value][mothers] * dt
            values = batch.fields[value] if isinstance(value, str) else value[:, None]
            return at_rows(batch, values, species)[mothers] * dt

        birth, death = per_step("birth"), per_step("death")
        # The mean births in a family, over the mean of its young that are alive at the end.
        born = table["_young"][mothers] * exprel(death - birth) / exprel(-birth)
        total = np.bincount(table.worlds()[mothers], born, batch.size)
        return np.floor(total + row_uniforms(batch, "worlds"))

    def _needs_substeps(self, model: Any) -> bool:
        return bool(self.where) or any("." in name for name in reads_of(model, self))


def _live(me: Any, p: Any, world: Any) -> None:
    if me.per_record > 1:
        _live_together(me, p.birth, p.death, world.dt)
        return
    lifespan, time, young = exponential(me, p.death), exponential(me, p.birth), 0.0
    while time < min(lifespan, world.dt) and young < _MOST_YOUNG:
        young += _family(me, p.birth, p.death, world.dt - time)
        time += exponential(me, p.birth)
    give_birth(me, young)
    if lifespan < world.dt:
        die(me)


def _live_together(me: Any, birth: float, death: float, time: float) -> None:
    """Each animal founds a family, which may outlive it. The sum of those is negative binomial."""
    growth, founders, dying = birth - death, me.count, -math.expm1(-death * time)
    die(me, dying)
    if birth == 0:
        return
    gain = math.expm1(min(growth * time, _MOST_GROWTH))
    more = birth * (gain / growth if growth != 0 else time)  # in a family that lasts, on average
    outliving = 1 - (more - gain) / (1 + more) / dying if dying > 0 else 0.0
    heirs = binomial(me, founders - me.count, min(1.0, max(0.0, outliving)))
    add_young(me, heirs + _negative_binomial(me, me.count + heirs, more))


def _negative_binomial(me: Any, n: int, mean: float) -> int:
    """The sum of n geometric numbers, each with this mean."""
    if n * mean > _FEW:
        return poisson(me, min(mean * gamma(me, n), _MOST_IN_ALL))
    found, left = 0, uniform(me)
    if left >= 1 - n * mean:
        mass, ratio = math.exp(-n * math.log1p(mean)), mean / (1 + mean)
        while left >= mass > 0:
            left, mass, found = left - mass, mass * ratio * (n + found) / (found + 1), found + 1
    return found


def _family(me: Any, birth: float, death: float, time: float) -> float:
    """How many are alive after a time, of one newborn and its descendants: none, or geometric."""
    growth = birth - death
    exposure = -math.expm1(-growth * time) / growth if growth != 0 else time
    if uniform(me) * (1 + death * exposure) >= 1:
        return 0.0
    last = math.exp(-growth * time) / (1 + death * exposure)  # the chance of each being the last
    if last >= 1:
        return 1.0
    return 1.0 + int(min(exponential(me, -math.log1p(-last)), _MOST_YOUNG))


class Survival(Rule):
    """A chance of surviving a period, spread evenly over it, and so the same at any step."""

    survival = Parameter("1", "chance of surviving one period", low=0, high=1)
    survival_period = Parameter("year", "period that survival is given for", value=1, above=0)
    _is_rate = _is_continuous = True

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(_survive, species, **keywords)

    def _time_scales(self, levels: Levels) -> TimeScales:
        hazard = -np.log(np.maximum(levels.parameter(self, "survival", "least"), 1e-9))
        return TimeScales(hazard / levels.parameter(self, "survival_period", "least"))


def _survive(me: Any, p: Any, world: Any) -> None:
    die(me, 1 - p.survival ** (world.dt / p.survival_period))


class Crowding(Rule):
    """Deaths that rise with the density of others in the cell: crowding * density / capacity.

    If `crowding` equals births less other deaths, the population grows logistically to
    `capacity`. That is a density, or without a grid a number.
    """

    crowding = Parameter("1/year", "added death rate at the capacity", low=0)
    capacity = Parameter("1/km^2", "density at which that rate is reached", low=0)
    _is_rate = _is_continuous = _is_local = True

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(_jostle, species, roles={"kin": species}, **keywords)

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        unit = "1" if grid is None else "1/km^2" if len(grid.shape) == 2 else "1/m^3"
        return super()._declare(state, grid).with_unit("capacity", unit)

    def _time_scales(self, levels: Levels) -> TimeScales:
        rate = levels.size(self, "crowding")
        room = levels.parameter(self, "capacity", "mean") * levels.cell_size
        births = sum(
            levels.size(other, "birth")
            for other in levels.model.processes
            if isinstance(other, BirthDeath) and other.subject == self.subject
        )
        # The young crowd their parents until they have moved, which lowers the capacity by a
        # share of 2 * births * sub-step / room.
        contact = np.maximum(rate, 4 * np.maximum(births, rate) / room * (rate > 0))
        return TimeScales(rate, contact=contact, alone=rate / FIRST_ORDER)

    def _needs_substeps(self, model: Any) -> bool:
        return True


def _jostle(me: Any, p: Any, world: Any) -> None:
    """After a step of growth at the rate `crowding`, this leaves the logistic's own solution."""
    pressure, room = (
        -math.expm1(-p.crowding * world.dt) * (count(me, world.kin) - 1),
        p.capacity * world.cell_size,
    )
    die(me, pressure / (room + pressure) if room > 0 else 1.0)

"""Births and deaths at given rates."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import exprel

from supersim import (
    Grid,
    Model,
    Parameter,
    binomial,
    count,
    die,
    exponential,
    give_birth,
    poisson,
    uniform,
)
from supersim.extend import FIRST_ORDER, Declaration, Levels, Rule, State, TimeScales
from supersim.extend.queries import birth_rates, reads_of
from supersim.extend.verbs import add_young, gamma, wait_within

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

    acts_as = "rate"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        if me.per_record > 1:
            _live_together(me, p.birth, p.death, world.dt)
            return
        lifespan = wait_within(me, p.death, world.dt)
        time, young = wait_within(me, p.birth, world.dt), 0.0
        while time < min(lifespan, world.dt) and young < _MOST_YOUNG:
            young += _family(me, p.birth, p.death, world.dt - time)
            time += wait_within(me, p.birth, world.dt - time)
        give_birth(me, young)
        if lifespan < world.dt:
            die(me)

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        birth, death = levels.size(self, "birth"), levels.size(self, "death")
        is_even = not (levels.varies(self) or self.where)
        net = abs(birth - death) if is_even else np.maximum(birth, death)
        # Within a step, the young live by the rates of the parent who began it.
        alone = 0.0 if is_even or not self.needs_own_substeps(levels.model) else birth / FIRST_ORDER
        return TimeScales(net, births=birth, alone=alone)

    def count_births(self, young: np.ndarray, parameter: Callable[[str], Any], dt: float) -> Any:
        birth, death = parameter("birth") * dt, parameter("death") * dt
        # The mean births in a family, over the mean of its young that are alive at the end.
        return young * exprel(death - birth) / exprel(-birth)

    def needs_own_substeps(self, model: Model) -> bool:
        return bool(self.where) or any("." in name for name in reads_of(model, self))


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
    acts_as = "rate"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        die(me, 1 - p.survival ** (world.dt / p.survival_period))

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        hazard = -np.log(np.maximum(levels.parameter(self, "survival", "least"), 1e-9))
        return TimeScales(hazard / levels.parameter(self, "survival_period", "least"))


class Crowding(Rule):
    """Deaths that rise with the density of others in the cell: crowding * density / capacity.

    If `crowding` equals births less other deaths, the population grows logistically to
    `capacity`. That is a density, or without a grid a number.
    """

    crowding = Parameter("1/year", "added death rate at the capacity", low=0)
    capacity = Parameter("1/km^2", "density at which that rate is reached", low=0)
    acts_as = "rate"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, roles={"kin": species}, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        """After a step of growth at the rate `crowding`, this leaves the logistic's solution."""
        pressure = -math.expm1(-p.crowding * world.dt) * (count(me, world.kin) - 1)
        room = p.capacity * world.cell_size
        die(me, pressure / (room + pressure) if room > 0 else 1.0)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        unit = "1" if grid is None else "1/km^2" if len(grid.shape) == 2 else "1/m^3"
        return super().declare_use(state, grid).with_unit("capacity", unit)

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        rate = levels.size(self, "crowding")
        room = levels.parameter(self, "capacity", "mean") * levels.cell_size
        breeding = birth_rates(levels.model, self.subject)
        births = sum(levels.size(process, "birth") for process in breeding)
        # The young crowd their parents until they have moved, which lowers the capacity by a
        # share of 2 * births * sub-step / room.
        contact = np.maximum(rate, 4 * np.maximum(births, rate) / room * (rate > 0))
        return TimeScales(rate, contact=contact, alone=rate / FIRST_ORDER)

    def needs_own_substeps(self, model: Model) -> bool:
        return True

"""Age, stage and energy."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from supersim import ModelError, Parameter, Species, Trait, die
from supersim.extend import NEWNESS, AddedState, Levels, Rule, State, TimeScales
from supersim.extend.generated import from_source
from supersim.extend.queries import limits_on
from supersim.extend.verbs import wait_within


class Age(Rule):
    """The trait `age` counts the time since birth, and those who pass `longevity` die.

    Founders start at 0. For adults, use `Change("deer.age", to="3 year", when="start")`.
    """

    longevity = Parameter("year", "greatest age", value=10_000, above=0)
    acts_as = "rate"
    action_name = "ageing"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        me.age += world.dt
        if me.age > p.longevity * (1 + 1e-9):
            die(me)

    def declare_state(self, state: State) -> AddedState:
        return AddedState(traits={"age": Trait("year", low=0, doc="time since birth")})

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        lifetimes = 1 / levels.parameter(self, "longevity", "least")
        limits = [limit for limit in limits_on(levels.model, self.subject, "age") if limit > 0]
        rate = np.maximum(lifetimes, 1 / min(limits, default=np.inf))
        return TimeScales(rate, {self.subject: lifetimes})


class Develop(Rule):
    """Pass at random through the stages 0, 1, 2..., kept in the trait `stage`, exactly at any step.

    `rates` has the rate of leaving each stage but the last. They become the parameters
    SPECIES.development_0, SPECIES.development_1 and so on.
    """

    acts_as = "rate"

    def __init__(self, species: str, rates: Sequence[Any], **keywords: Any) -> None:
        if isinstance(rates, str) or not np.ndim(rates) or not len(rates):
            raise ModelError(f"Develop needs a list of rates for {species}, such as ['2 /year'].")
        self.extra_parameters = {
            f"development_{k}": Parameter("1/year", f"rate of leaving stage {k}", value=rate, low=0)
            for k, rate in enumerate(rates)
        }
        listed = "".join(f"p.{keyword}, " for keyword in self.extra_parameters)
        lines = ["def develop(me, p, world):", f"    progress(me, ({listed}), world.dt)"]
        self.rule = from_source(lines, progress=_progress)
        super().__init__(species, **keywords)

    def declare_state(self, state: State) -> AddedState:
        return AddedState(traits={"stage": Trait(kind=int, low=0, doc="stage of life, from 0")})

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        rates = (levels.size(self, keyword) for keyword in self.extra_parameters)
        return TimeScales(reduce(np.maximum, rates))


def _progress(me: Any, rates: tuple[float, ...], left: float) -> None:
    while me.stage < len(rates):
        left -= wait_within(me, rates[me.stage], left)
        if not left > 0:
            return
        me.stage += 1


class Metabolism(Rule):
    """An energy budget: the trait `energy` gains what is eaten and pays for upkeep.

    An animal that runs out starves. For a grazer, give `ration` the trait that `Graze` keeps, such
    as "grass_ration". For a hunter, give `meals` the one that `Hunt` keeps, such as "hare_kills".
    Animals start with a full reserve, unless the species declares the trait itself.
    """

    upkeep = Parameter("MJ/day", "energy spent on living", low=0)
    reserve = Parameter("MJ", "most energy that can be stored", above=0)
    ration = Parameter("1", "share of a full ration that is eaten", value=0, low=0)
    ration_energy = Parameter("MJ/day", "energy of a full ration", value=0, low=0)
    meals = Parameter("1/day", "rate of kills", value=0, low=0)
    meal_energy = Parameter("MJ", "energy of one kill", value=0, low=0)
    acts_as = "rate"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)
        self._energy = Trait("MJ", low=0, doc="stored energy")
        for pair in (("ration", "ration_energy"), ("meals", "meal_energy")):
            if len(keywords.keys() & pair) == 1:
                raise ModelError(f"{self.name} needs both {pair[0]}= and {pair[1]}=, or neither.")

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        income = p.ration * p.ration_energy + p.meals * p.meal_energy
        left = me.energy + (income - p.upkeep) * world.dt
        me.energy = max(0.0, min(left, p.reserve))
        if left < 0:
            die(me)

    def declare_state(self, state: State) -> AddedState:
        return AddedState(traits={"energy": self._energy, "is_new": NEWNESS})

    def rule_at_birth(self, state: State) -> Callable[..., Any] | None:
        is_own = self.find_in_state(state, self.subject, Species).traits["energy"] is self._energy
        return _fill if is_own else None

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        rate = levels.parameter(self, "upkeep", "mean") / levels.parameter(self, "reserve", "mean")
        return TimeScales(rate, {self.subject: rate / 3})  # chosen: few starve all at once


def _fill(me: Any, p: Any, world: Any) -> None:
    if me.is_new:
        me.energy = p.reserve

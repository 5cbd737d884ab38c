"""Sex, mating, litters and fathers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from supersim import (
    Grid,
    Model,
    ModelError,
    Parameter,
    Species,
    Trait,
    binomial,
    find,
    give_birth,
    integer,
    neighbours,
    poisson,
    uniform,
    unit,
)
from supersim.extend import AddedState, Declaration, Rule, State
from supersim.extend.queries import first_to_act
from supersim.extend.verbs import add_young, birthday_age, candidate, rounded

# Among more than a few near her, so many are tried at random before all are looked through.
_FEW, _GUESSES = 32, 64


def _has(rule: Rule, state: State, trait: str) -> bool:
    return trait in rule.find_in_state(state, rule.subject, Species).traits


class Sexes(Rule):
    """Each founder and newborn is female by chance, which sets the trait `is_female`."""

    female_share = Parameter("1", "chance of being female", value=0.5, low=0, high=1)
    acts_as, default_when = "pulse", "birth"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        me.is_female = uniform(me) < p.female_share

    def declare_state(self, state: State) -> AddedState:
        return AddedState(traits={"is_female": Trait(kind=bool, doc="whether it is female")})


class Mate(Rule):
    """Each female picks a male at random within `mate_radius`, or else anywhere in the world.

    His id is kept in her trait `mate`, which is 0 if she finds none, so a sparse population suffers
    an Allee effect. A male may have many mates.

    Args:
        lasting: Whether she keeps her mate while he lives.
        mate_radius: An optional parameter, in km: the distance within which she looks.
        maturity: An optional parameter, in years: younger males are passed over. It needs `Age`.
    """

    action_name = "mating"

    def __init__(self, species: str, *, lasting: bool = False, **keywords: Any) -> None:
        optional = {
            "mate_radius": Parameter("km", "distance within which a mate is found", low=0),
            "maturity": Parameter("year", "age at which a male can mate", low=0),
        }
        self.extra_parameters = {name: p for name, p in optional.items() if name in keywords}
        self.rule = _mating_rule(lasting, "mate_radius" in keywords, "maturity" in keywords)
        super().__init__(species, roles={"kin": species}, **keywords)

    def declare_state(self, state: State) -> AddedState:
        return AddedState(traits={"mate": Trait(kind=int, doc="id of her mate, or 0")})

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        self.require_trait(state, "is_female", "Sexes")
        self.require_individuals(state, "pairs single animals")
        if "maturity" in self.extra_parameters:
            self.require_trait(state, "age", "Age")
        return replace(super().declare_use(state, grid), condition="is_female")


def _mating_rule(lasting: bool, is_local: bool, needs_age: bool) -> Callable[..., Any]:
    def suits(other: Any, p: Any, world: Any) -> bool:
        if needs_age:
            age = birthday_age(other.age, p._age_slack, world._year_length)
            return not other.is_female and age >= p.maturity * (1 - 1e-9)
        return not other.is_female

    def nearby(me: Any, p: Any, world: Any) -> int:
        near = candidate(me, world.kin, p.mate_radius, -1)[1]
        for _ in range(_GUESSES if near > _FEW else 0):
            row = candidate(me, world.kin, p.mate_radius, integer(me, near))[0]
            if row >= 0 and suits(world.kin[row], p, world):
                return row
        found, seen = -1, 0
        for row in neighbours(me, world.kin, p.mate_radius):
            if suits(world.kin[row], p, world):
                seen += 1
                found = row if uniform(me) * seen < 1 else found
        return found

    pick = nearby if is_local else _anyone(suits, _maturity if needs_age else _no_age)

    def court(me: Any, p: Any, world: Any) -> None:
        row = pick(me, p, world)
        me.mate = world.kin[row].id if row >= 0 else 0

    def court_if_alone(me: Any, p: Any, world: Any) -> None:
        if find(world.kin, me.mate) < 0:
            court(me, p, world)

    return court_if_alone if lasting else court


def _anyone(suits: Callable[..., Any], least_age: Callable[..., Any]) -> Callable[..., Any]:
    def pick(me: Any, p: Any, world: Any) -> int:
        """A row at random among all that suit, or -1. A search in vain is not made again."""
        kin, demand = world.kin, least_age(p) + unit("1 s")
        if 0 < kin._memo[kin._world] <= demand:
            return -1
        for _ in range(len(kin)):
            row = integer(me, len(kin))
            if suits(kin[row], p, world):
                return row
        found, seen = -1, 0
        for row in range(len(kin)):
            if suits(kin[row], p, world):
                seen += 1
                found = row if uniform(me) * seen < 1 else found
        if found < 0:
            kin._memo[kin._world] = demand
        return found

    return pick


def _maturity(p: Any) -> float:
    return p.maturity


def _no_age(p: Any) -> float:
    return 0.0


class Litter(Rule):
    """At each moment of `when`, each mother by chance has a litter of Poisson size.

    In a species with `Sexes` only females do, and with `Mate` only those whose mate is alive.
    Founders have no mate until `Mate` first acts, so on the same date it is listed after `Mate`.
    If they mate in autumn and bear in spring, add a `Mate` with when="start" for the first spring.

    Args:
        exact: Whether the size is `litter` rounded at random, in place of a Poisson number.
        litter_cost: An optional parameter, in MJ: what each young costs her. She has no more than
            she can pay for. It needs `Metabolism`.
    """

    litter = Parameter("1", "mean number of young", low=0)
    breeding = Parameter("1", "chance of having a litter", value=1, low=0, high=1)
    acts_as = "pulse"
    action_name = "births"

    def __init__(self, species: str, *, exact: bool = False, **keywords: Any) -> None:
        if "litter_cost" in keywords:
            self.extra_parameters = {
                "litter_cost": Parameter("MJ", "energy that one young costs", above=0)
            }
        self._is_exact, self.rule = bool(exact), _litter_rule(exact, False, False)
        super().__init__(species, roles={"kin": species}, **keywords)

    def rule_for(self, state: State) -> Callable[..., Any]:
        return _litter_rule(self._is_exact, _has(self, state, "mate"), bool(self.extra_parameters))

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        if self.extra_parameters:
            self.require_trait(state, "energy", "Metabolism")
            self.require_individuals(state, "charges each mother for her young")
        condition = "is_female" if _has(self, state, "is_female") else None
        return replace(super().declare_use(state, grid), condition=condition)

    def check_in_model(self, model: Model, end: float) -> None:
        if end:
            return
        mates = [p for p in model.processes if isinstance(p, Mate) and p.subject == self.subject]
        first = first_to_act(model, [p for p in model.processes if p is self or p in mates])
        if mates and len(first) > 1 and first[0] is self:
            raise ModelError(
                f"{self.name} comes before {first[1].name} when both first act, so "
                "no founder would have a mate for her first litter. List Litter after Mate, or add "
                "another Mate with when='start' and name=."
            )


def _litter_rule(is_exact: bool, needs_mate: bool, pays: bool) -> Callable[..., Any]:
    def is_mated(me: Any, world: Any) -> bool:
        return find(world.kin, me.mate) >= 0

    def afforded(me: Any, p: Any, young: float) -> float:
        young = min(young, me.energy // p.litter_cost)
        me.energy = max(0.0, me.energy - young * p.litter_cost)
        return young

    can_breed = is_mated if needs_mate else lambda me, world: True
    kept = afforded if pays else lambda me, p, young: young

    def bear(me: Any, p: Any, world: Any) -> None:
        if not can_breed(me, world):
            return
        if me.per_record > 1:
            mothers, whole = binomial(me, me.count, p.breeding), p.litter // 1
            if is_exact:
                add_young(me, mothers * whole + binomial(me, mothers, p.litter - whole))
            else:
                add_young(me, poisson(me, mothers * p.litter))
        elif uniform(me) < p.breeding:
            young = rounded(me, p.litter) if is_exact else 1.0 * poisson(me, p.litter)
            give_birth(me, kept(me, p, young))

    return bear


class Parentage(Rule):
    """Each newborn gets a `father`, which lets a run record SPECIES.pedigree.

    He is its mother's mate. Without `Mate`, he is drawn for each young from all the older males, or
    without `Sexes` from all the older animals, the mother too. If there is none, the trait is 0.
    """

    default_when = "birth"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, roles={"kin": species}, **keywords)
        if self.when != "birth":
            raise ModelError(f"{self.name} acts at birth, so it takes no `when`.")

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        mother = find(world.kin, me.parent)
        me.father = world.kin[mother].mate if mother >= 0 else 0

    def declare_state(self, state: State) -> AddedState:
        self.require_individuals(state, "follows single animals")
        return AddedState(traits={"father": Trait(kind=int, doc="id of its father, or 0")})

    def rule_for(self, state: State) -> Callable[..., Any]:
        if _has(self, state, "mate"):
            return self.rule
        pick = _anyone(_is_older_male if _has(self, state, "is_female") else _is_older, _no_age)

        def from_anyone(me: Any, p: Any, world: Any) -> None:
            row = pick(me, p, world) if me.parent else -1
            me.father = world.kin[row].id if row >= 0 else 0

        return from_anyone


def _is_older(other: Any, p: Any, world: Any) -> bool:
    return not other.is_new


def _is_older_male(other: Any, p: Any, world: Any) -> bool:
    return not (other.is_new or other.is_female)

"""Sex, mating, litters and fathers."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from supersim.compiler.verbs._arithmetic import birthday_age
from supersim.compiler.verbs._random import binomial, integer, poisson, rounded, uniform
from supersim.compiler.verbs._requests import add_young, give_birth
from supersim.compiler.verbs._search import find, neighbours
from supersim.core._errors import ModelError
from supersim.core.model._model import Model
from supersim.core.model._parameter import Parameter
from supersim.core.model._process import Declaration, Process
from supersim.core.model._state import Species, State, Trait
from supersim.core.space._grid import Grid
from supersim.core.time._schedule import SET_UP
from supersim.engine.rules._rule import Function, Rule

_GUESSES = 16  # rows tried at random, before all are looked through
_MOST_STEPS = 400  # searched for a first act. Beyond them, only equal schedules are seen to meet.


class _Breeding(Rule):
    """A rule whose code depends on the traits that other processes gave its species."""

    def _has(self, state: State, trait: str) -> bool:
        return trait in self._find(state, self._over, Species).traits


class Sexes(Rule):
    """Each founder and newborn is female by chance, which sets the trait `is_female`."""

    female_share = Parameter("1", "chance of being female", value=0.5, low=0, high=1)
    _usual_time, _is_pulse = "birth", True

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(_sex, species, **keywords)

    def _traits(self, state: State) -> Mapping[str, Trait]:
        return {"is_female": Trait(kind=bool, doc="whether it is female")}


def _sex(me: Any, p: Any, world: Any) -> None:
    me.is_female = uniform(me) < p.female_share


class Mate(_Breeding):
    """Each female picks a male at random within `mate_radius`, or else anywhere in the world.

    His id is kept in her trait `mate`, which is 0 if she finds none, so a sparse population suffers
    an Allee effect. A male may have many mates.

    Args:
        lasting: Whether she keeps her mate while he lives.
        mate_radius: An optional parameter, in km: the distance within which she looks.
        maturity: An optional parameter, in years: younger males are passed over. It needs `Age`.
    """

    def __init__(self, species: str, *, lasting: bool = False, **keywords: Any) -> None:
        optional = {
            "mate_radius": Parameter("km", "distance within which a mate is found", low=0),
            "maturity": Parameter("year", "age at which a male can mate", low=0),
        }
        self._extra = {name: p for name, p in optional.items() if name in keywords}
        function = _courting(lasting, "mate_radius" in keywords, "maturity" in keywords)
        super().__init__(function, species, roles={"kin": species}, **keywords)

    @property
    def _action(self) -> str:
        return "mating"

    def _traits(self, state: State) -> Mapping[str, Trait]:
        return {"mate": Trait(kind=int, doc="id of her mate, or 0")}

    def _implied(self, state: State) -> str:
        return "is_female"

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        self._need(state, "is_female", "Sexes")
        self._need_singles(state, "pairs single animals")
        if "maturity" in self._parameters:
            self._need(state, "age", "Age")
        return super()._declare(state, grid)


def _courting(lasting: bool, is_local: bool, needs_age: bool) -> Function:
    def suits(other: Any, p: Any, world: Any) -> bool:
        if needs_age:
            age = birthday_age(other.age, p._age_slack, world._year_length)
            return not other.is_female and age >= p.maturity * (1 - 1e-9)
        return not other.is_female

    def nearby(me: Any, p: Any, world: Any) -> int:
        found, seen = -1, 0
        for row in neighbours(me, world.kin, p.mate_radius):
            if suits(world.kin[row], p, world):
                seen += 1
                found = row if uniform(me) * seen < 1 else found
        return found

    pick = nearby if is_local else _anyone(suits)

    def court(me: Any, p: Any, world: Any) -> None:
        if not (lasting and find(world.kin, me.mate) >= 0):
            row = pick(me, p, world)
            me.mate = world.kin[row].id if row >= 0 else 0

    return court


def _anyone(suits: Function) -> Function:
    def pick(me: Any, p: Any, world: Any) -> int:
        """A row at random among all that suit, or -1."""
        for _ in range(_GUESSES):
            row = integer(me, len(world.kin))
            if suits(world.kin[row], p, world):
                return row
        found, seen = -1, 0
        for row in range(len(world.kin)):
            if suits(world.kin[row], p, world):
                seen += 1
                found = row if uniform(me) * seen < 1 else found
        return found

    return pick


class Litter(_Breeding):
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
    _is_pulse = True

    def __init__(self, species: str, *, exact: bool = False, **keywords: Any) -> None:
        if "litter_cost" in keywords:
            self._extra = {"litter_cost": Parameter("MJ", "energy that one young costs", above=0)}
        self._is_exact = bool(exact)
        super().__init__(_bearing(exact, False, False), species, roles={"kin": species}, **keywords)

    @property
    def _action(self) -> str:
        return "births"

    def _implied(self, state: State) -> str | None:
        return "is_female" if self._has(state, "is_female") else None

    def _body(self, state: State) -> Function:
        return _bearing(self._is_exact, self._has(state, "mate"), bool(self._extra))

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        if self._extra:
            self._need(state, "energy", "Metabolism")
            self._need_singles(state, "charges each mother for her young")
        return super()._declare(state, grid)

    def _check_in(self, model: Model) -> None:
        mates = [p for p in model.processes if isinstance(p, Mate) and p.subject == self.subject]
        first = _first_to_act(model, [p for p in model.processes if p is self or p in mates])
        if mates and len(first) > 1 and first[0] is self:
            raise ModelError(
                f"{self.name} comes before {first[1].name} when both first act, so "
                "no founder would have a mate for her first litter. List Litter after Mate, or add "
                "another Mate with when='start' and name=."
            )


def _first_to_act(model: Model, processes: list[Process]) -> list[Process]:
    """Those that act at the first date, or else in the first step, at which any does."""
    schedules = {p: model._schedules[p.name] for p in processes}
    ticks = model._steps.ticks(0, _MOST_STEPS if model._dt and len(processes) > 1 else 0)
    for tick in itertools.chain([SET_UP], ticks):
        if acting := [p for p in processes if schedules[p].spans(tick)]:
            dates = {p: schedules[p].moments(tick)[0] for p in acting if schedules[p].is_dated}
            first = min(dates.values(), default=0.0)
            return [p for p in acting if model.discrete or dates.get(p, first) == first]
    return [p for p in processes if schedules[p] == schedules[processes[0]]]


def _bearing(is_exact: bool, needs_mate: bool, pays: bool) -> Function:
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


class Parentage(_Breeding):
    """Each newborn gets a `father`, which lets a run record SPECIES.pedigree.

    He is its mother's mate. Without `Mate`, he is drawn for each young from all the older males, or
    without `Sexes` from all the older animals, the mother too. If there is none, the trait is 0.
    """

    _usual_time = "birth"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(_from_mate, species, roles={"kin": species}, **keywords)
        if self.when != "birth":
            raise ModelError(f"{self.name} acts at birth, so it takes no `when`.")

    def _traits(self, state: State) -> Mapping[str, Trait]:
        self._need_singles(state, "follows single animals")
        return {"father": Trait(kind=int, doc="id of its father, or 0")}

    def _body(self, state: State) -> Function:
        if self._has(state, "mate"):
            return _from_mate
        pick = _anyone(_is_older_male if self._has(state, "is_female") else _is_older)

        def from_anyone(me: Any, p: Any, world: Any) -> None:
            row = pick(me, p, world) if me.parent else -1
            me.father = world.kin[row].id if row >= 0 else 0

        return from_anyone


def _from_mate(me: Any, p: Any, world: Any) -> None:
    mother = find(world.kin, me.parent)
    me.father = world.kin[mother].mate if mother >= 0 else 0


def _is_older(other: Any, p: Any, world: Any) -> bool:
    return not other.is_new


def _is_older_male(other: Any, p: Any, world: Any) -> bool:
    return not (other.is_new or other.is_female)

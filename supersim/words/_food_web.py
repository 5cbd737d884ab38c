"""Who lives in a world, in what numbers, and who eats whom.

The rates are worked out from the numbers that were asked for, so that those can live together.
Every constant is chosen.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from supersim.core._errors import ModelError
from supersim.words._account import Account
from supersim.words._animals import ANIMALS, Animal, named
from supersim.words._spec import Amount, EventSpec, Population, Region, ScenarioSpec

#: Hunters are simulated one by one, and grazers in groups where there are many.
MOST_HUNTERS, MOST_GRAZERS = 20_000, 10**9
#: The share of its growth that a sparse prey loses to hunters at their usual numbers. Below 1, so
#: that they do not wipe it out.
PREDATION_SHARE = 0.55
_USUAL_GRAZERS, _MOST_PREY = 200, 4
_NATIVES = {
    "savanna": ("zebra", "lion"), "rainforest": ("monkey", "jaguar"), "desert": ("mouse", "owl"),
    "tundra": ("reindeer", "wolf"), "grassland": ("rabbit", "fox"), "lake": ("fish", "pike"),
    "sea": ("herring", "cod"), "scrubland": ("kangaroo", "dingo"), "wetland": ("vole", "hawk"),
    "mountains": ("goat", "puma"),
}  # fmt: skip
GROUPS = ("hunters", "grazers", "animals")


@dataclass
class SpeciesSpec:
    """One species in one world."""

    animal: Animal
    amount: Amount | None = None
    place: Region | None = None
    #: Whether it is there from the start, and whether the text named it.
    is_resident: bool = True
    was_said: bool = True
    initial: int = 0
    #: The most that the text puts in the world, and the most that the world holds for long.
    peak: float = 0
    capacity: float = 0
    prey: list[SpeciesSpec] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.animal.name

    def belongs(self, subject: str) -> bool:
        is_in = {"hunters": self.animal.hunts, "grazers": not self.animal.hunts, "animals": True}
        return is_in.get(subject, subject == self.name)


def head_count(amount: Amount, hunts: bool, others: dict[str, float]) -> int | None:
    if amount.vague:
        return amount.vague[hunts]
    if amount.times is not None:
        return round(amount.times * others[amount.of]) if amount.of in others else None
    return round(amount.number or 0)


def gathered(
    spec: ScenarioSpec, events: list[EventSpec], account: Account
) -> dict[str, SpeciesSpec]:
    """Those that were named, those that events need, and prey for hunters that have none."""
    kinds = {n: SpeciesSpec(ANIMALS[n], p.amount, p.place) for n, p in spec.animals.items()}
    groups = dict(spec.groups)
    for event in events:
        if event.subject in ANIMALS and event.subject not in kinds:
            is_new = event.kind == "release"
            kinds[event.subject] = SpeciesSpec(ANIMALS[event.subject], is_resident=not is_new)
        elif event.subject in GROUPS and event.kind != "release":
            groups.setdefault(event.subject, Population())
    for name in kinds.keys() & set(spec.absent):
        if kinds[name].amount is None and any(e.subject == name for e in events):
            kinds[name].is_resident = not any(
                e.subject == name and e.kind == "release" for e in events
            )
        elif kinds[name].amount is None:
            del kinds[name]
    grazer, hunter = next((_NATIVES[n] for n in spec.lands if n in _NATIVES), ("deer", "wolf"))
    if "hunters" in groups or any(e.subject == "hunters" for e in events):
        eaten = [k.animal for k in kinds.values() if not k.animal.hunts]
        suited = [a.name for a in (ANIMALS[hunter], *ANIMALS.values()) if _suits(a, eaten)]
        hunter = next((name for name in suited if name not in spec.absent), hunter)
    for group, asked in groups.items():
        name = hunter if group == "hunters" else grazer
        if not any(kind.belongs(group) for kind in kinds.values()) and name not in spec.absent:
            kinds[name] = SpeciesSpec(ANIMALS[name], asked.amount, asked.place)
            account.assumed.append(f"the {group} are {named(name)}")
        elif asked.amount and asked.amount.number:
            account.ignored.append(f"{asked.amount.words} {group}: give a number for each kind")
    for event in events:
        if event.kind == "release" and event.subject in GROUPS:
            name = hunter if event.subject == "hunters" else grazer
            account.assumed.append(f"the {event.subject} that are released are {named(name)}")
            event.subject = name
            kinds.setdefault(name, SpeciesSpec(ANIMALS[name], is_resident=False))
    waiting = [kind for kind in kinds.values() if kind.animal.hunts]
    while waiting:
        kind = waiting.pop(0)
        if added := _feed(kind, kinds, spec, account):
            waiting += [added] * added.animal.hunts
    return kinds


def _suits(hunter: Animal, prey: list[Animal]) -> bool:
    low, high = hunter.prey_mass or (0, 0)
    return any(low <= a.mass <= high and a.swims == hunter.swims for a in prey)


def _feed(
    kind: SpeciesSpec, kinds: dict[str, SpeciesSpec], spec: ScenarioSpec, account: Account
) -> SpeciesSpec | None:
    """Find a hunter its prey, and return any that had to be added for it."""
    me = kind.animal
    low, high = me.prey_mass or (0, 0)
    # A hunter takes only lighter hunters, so the web has no loops.
    edible = [k for k in kinds.values() if not k.animal.hunts or k.animal.mass < me.mass]
    fishes = me.swims or me.home == "wetland" or me.name in ("bear", "polar_bear", "eagle")
    near = [k for k in edible if (fishes if k.animal.swims else not me.swims)]
    fitting = [k for k in near if low <= k.animal.mass <= high]
    grazers = [k for k in near if not k.animal.hunts]
    told = [k for k in edible if (me.name, k.name) in spec.links]
    for _, name in (link for link in spec.links if link[0] == me.name and link[1] in kinds):
        if kinds[name] not in told:
            account.ignored.append(f"{me.name} eating {name}: a hunter takes only lighter hunters")
    usual = ANIMALS[me.usual_prey]

    def misfit(other: SpeciesSpec) -> float:
        return abs(math.log(other.animal.mass / usual.mass))

    found = told or [k for k in fitting if k in grazers] or fitting
    if not (found or me.grazes):
        found = sorted((k for k in grazers if k.animal.mass < 30 * high), key=misfit)[:1]
    kind.prey, added = sorted(found, key=misfit)[:_MOST_PREY], None
    is_denied = {"grazers", "animals"} & set(spec.absent) or _suits(
        me, [ANIMALS[name] for name in spec.absent if name in ANIMALS]
    )
    if not (found or me.grazes or is_denied or usual.name in spec.absent):
        added = kinds.setdefault(usual.name, SpeciesSpec(usual, was_said=False))
        kind.prey = [added]
    if kind.prey:
        eaten = " and ".join(named(prey.name) for prey in kind.prey)
        account.note(f"{me.plural} eat {eaten}", was_said=told)
    elif not me.grazes:
        account.assumed.append(f"{me.plural} have nothing to eat, and starve")
    return added


def count_residents(kinds: dict[str, SpeciesSpec], km2: float | None, account: Account) -> None:
    counts: dict[str, float] = {}
    for kind in sorted(
        kinds.values(),
        key=lambda k: (bool(k.amount and k.amount.times), k.animal.hunts, k.animal.mass),
    ):
        animal, amount = kind.animal, kind.amount
        number = head_count(amount, animal.hunts, counts) if amount else None
        if amount and number is None:
            account.ignored.append(f"{amount.words}: there is nothing to compare it with")
        was_said = number is not None
        if number is None and animal.hunts:
            number = 8
        elif number is None:
            hunted = [k for k in kinds.values() if kind in k.prey and k.amount]
            needed = [20 * (k.amount.number or 0) for k in hunted if k.amount]
            usual = _USUAL_GRAZERS if km2 is None else min(0.6 * animal.density * km2, 1500)
            number = int(float(f"{max(30, usual, *(min(n, 5000) for n in needed)):.2g}"))
        check_number(animal, number)
        kind.initial = number * kind.is_resident
        counts[kind.name] = kind.peak = number
        if not kind.is_resident:
            kind.peak = 0 if animal.hunts else _USUAL_GRAZERS / 2
            continue
        place = f", starting in {kind.place}" if kind.place else ""
        if amount and was_said and amount.number is not None:
            account.understood.append(f"{number:,} {named(kind.name, number)}{place}")
        elif kind.was_said:
            account.understood.append(f"{animal.plural}{place}")
            read = f", for “{amount.words}”" if amount and was_said else ""
            account.assumed.append(f"{number:,} {named(kind.name, number)} at the start{read}")
        else:
            account.assumed.append(f"{number:,} {named(kind.name, number)}, as prey")


def check_number(animal: Animal, number: float) -> None:
    most = MOST_HUNTERS if animal.hunts else MOST_GRAZERS
    if number > most:
        raise ModelError(
            f"{number:,.0f} {animal.plural} are more than an imagined world holds. Ask for at most "
            f"{most:,}."
        )


def needed_area(kinds: dict[str, SpeciesSpec]) -> float:
    """In km²."""
    needs = [1.4 * max(k.peak, 40) / k.animal.density for k in kinds.values() if k.animal.grazes]
    hunted = [k.peak * k.animal.mass / 40 for k in kinds.values() if not k.animal.grazes]
    lone = [n for n, k in zip(needs, (k for k in kinds.values() if k.animal.grazes), strict=True)
            if not k.animal.hunts]  # fmt: skip
    return max([*(lone or needs), *hunted], default=25)


def balance(
    kinds: dict[str, SpeciesSpec], km2: float, productivity: float, is_fixed: bool, account: Account
) -> None:
    """Set each kind's capacity. `is_fixed` says that the text gave the area."""
    for kind in sorted(kinds.values(), key=lambda k: (k.animal.hunts, k.animal.mass)):
        animal, wanted = kind.animal, 1.4 * kind.peak
        if not animal.hunts:
            natural = animal.density * km2 * productivity
            kind.capacity = max(wanted, 80, min(natural, 3000))
            if is_fixed and kind.peak > 20 * max(natural, 80):
                kind.capacity = 20 * max(natural, 80)
                account.assumed.append(
                    f"the land cannot feed so many {animal.plural}, so they decline"
                )
            continue
        surplus = sum(p.capacity * p.animal.growth * p.animal.mass for p in kind.prey) / 5
        kind.capacity = max(wanted, 12, min(surplus / (365 * animal.appetite), 150))
        most = max(12, sum(p.capacity for p in kind.prey) / 4)
        if kind.prey and kind.capacity > most and not animal.grazes:
            kind.capacity = most
            if kind.peak > most:
                account.assumed.append(
                    f"the prey cannot feed so many {animal.plural}, so they decline"
                )


def as_residents(spec: ScenarioSpec) -> list[EventSpec]:
    """ "Put ten rabbits in a meadow" is no event. Returns the events that are."""
    events = []
    for event in spec.events:
        is_placing = event.words.lower().startswith(("put", "add", "stock", "drop", "spawn"))
        is_founding = event.kind == "release" and not event.is_timed
        is_new = is_founding and event.subject in ANIMALS and event.subject not in spec.animals
        if is_new and (is_placing or not (ANIMALS[event.subject].hunts or spec.animals)):
            spec.animals[event.subject] = Population(event.amount, event.place)
        else:
            events.append(replace(event))
    return events

"""Who lives in a world, in what numbers, and who eats whom.

The rates are worked out from the numbers that were asked for, so that those can live together.
Every constant is chosen.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from supersim import ModelError
from supersim.words._account import Account
from supersim.words._animals import ANIMALS, Animal, named
from supersim.words._scenario_draft import rounded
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
_FISHERS = ("bear", "polar_bear", "eagle")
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
    #: The plant that it grazes, if any.
    food: str = ""
    prey: list[SpeciesSpec] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.animal.name

    def belongs(self, subject: str) -> bool:
        is_in = {"hunters": self.animal.hunts, "grazers": not self.animal.hunts, "animals": True}
        return is_in.get(subject, subject == self.name)


#: The species of a world, by name.
Community = dict[str, SpeciesSpec]


def head_count(amount: Amount, hunts: bool, others: dict[str, float]) -> int | None:
    if amount.vague:
        return amount.vague[hunts]
    if amount.times is not None:
        return round(amount.times * others[amount.of]) if amount.of in others else None
    return round(amount.number or 0)


def community_of(spec: ScenarioSpec, events: list[EventSpec], account: Account) -> Community:
    """The species that were named, those that events need, and prey for hunters that have none."""
    community = {n: SpeciesSpec(ANIMALS[n], p.amount, p.place) for n, p in spec.animals.items()}
    groups = dict(spec.groups)
    for event in events:
        if event.subject in ANIMALS and event.subject not in community:
            is_new = event.kind == "release"
            community[event.subject] = SpeciesSpec(ANIMALS[event.subject], is_resident=not is_new)
        elif event.subject in GROUPS and event.kind != "release":
            groups.setdefault(event.subject, Population())
    for name in community.keys() & set(spec.absent):
        actions = [event.kind for event in events if event.subject == name]
        if community[name].amount is None and actions:
            community[name].is_resident = "release" not in actions
        elif community[name].amount is None:
            del community[name]
    grazer, hunter = next((_NATIVES[n] for n in spec.lands if n in _NATIVES), ("deer", "wolf"))
    if "hunters" in groups or any(e.subject == "hunters" for e in events):
        eaten = [s.animal for s in community.values() if not s.animal.hunts]
        suited = [a.name for a in (ANIMALS[hunter], *ANIMALS.values()) if _suits(a, eaten)]
        hunter = next((name for name in suited if name not in spec.absent), hunter)
    for group, asked in groups.items():
        name = hunter if group == "hunters" else grazer
        if not any(s.belongs(group) for s in community.values()) and name not in spec.absent:
            community[name] = SpeciesSpec(ANIMALS[name], asked.amount, asked.place)
            account.assumed.append(f"the {group} are {named(name)}")
        elif asked.amount and asked.amount.number:
            account.ignored.append(f"{asked.amount.words} {group}: give a number for each kind")
    for event in events:
        if event.kind == "release" and event.subject in GROUPS:
            name = hunter if event.subject == "hunters" else grazer
            account.assumed.append(f"the {event.subject} that are released are {named(name)}")
            event.subject = name
            community.setdefault(name, SpeciesSpec(ANIMALS[name], is_resident=False))
    waiting = [species for species in community.values() if species.animal.hunts]
    for species in waiting:
        if (added := _assign_prey(species, community, spec, account)) and added.animal.hunts:
            waiting.append(added)
    return community


def _suits(hunter: Animal, prey: list[Animal]) -> bool:
    low, high = hunter.prey_mass or (0, 0)
    return any(low <= a.mass <= high and a.swims == hunter.swims for a in prey)


def _assign_prey(
    species: SpeciesSpec, community: Community, spec: ScenarioSpec, account: Account
) -> SpeciesSpec | None:
    """Find a hunter its prey, and return any that had to be added for it."""
    hunter = species.animal
    low, high = hunter.prey_mass or (0, 0)
    # A hunter takes only lighter hunters, so the web has no loops.
    edible = [s for s in community.values() if not s.animal.hunts or s.animal.mass < hunter.mass]
    fishes = hunter.swims or hunter.home == "wetland" or hunter.name in _FISHERS
    near = [s for s in edible if (fishes if s.animal.swims else not hunter.swims)]
    fitting = [s for s in near if low <= s.animal.mass <= high]
    grazers = [s for s in near if not s.animal.hunts]
    stated = [s for s in edible if (hunter.name, s.name) in spec.links]
    for eater, name in spec.links:
        if eater == hunter.name and name in community and community[name] not in stated:
            account.ignored.append(f"{eater} eating {name}: a hunter takes only lighter hunters")
    usual = ANIMALS[hunter.usual_prey]

    def misfit(other: SpeciesSpec) -> float:
        return abs(math.log(other.animal.mass / usual.mass))

    found = stated or [s for s in fitting if s in grazers] or fitting
    if not (found or hunter.grazes):
        found = sorted((s for s in grazers if s.animal.mass < 30 * high), key=misfit)[:1]
    species.prey, added = sorted(found, key=misfit)[:_MOST_PREY], None
    absent = [ANIMALS[name] for name in spec.absent if name in ANIMALS]
    is_excluded = {"grazers", "animals"} & set(spec.absent) or _suits(hunter, absent)
    if not (found or hunter.grazes or is_excluded or usual.name in spec.absent):
        added = community.setdefault(usual.name, SpeciesSpec(usual, was_said=False))
        species.prey = [added]
    if species.prey:
        eaten = " and ".join(named(prey.name) for prey in species.prey)
        account.note(f"{hunter.plural} eat {eaten}", was_said=stated)
    elif not hunter.grazes:
        account.assumed.append(f"{hunter.plural} have nothing to eat, and starve")
    return added


def _prey_first(community: Community) -> list[SpeciesSpec]:
    return sorted(community.values(), key=lambda s: (s.animal.hunts, s.animal.mass))


def count_residents(community: Community, km2: float | None, account: Account) -> None:
    counts: dict[str, float] = {}
    # A multiple of another species' number comes last.
    for species in sorted(_prey_first(community), key=lambda s: bool(s.amount and s.amount.times)):
        animal, amount = species.animal, species.amount
        number = head_count(amount, animal.hunts, counts) if amount else None
        if amount and number is None:
            account.ignored.append(f"{amount.words}: there is nothing to compare it with")
        was_said = number is not None
        if number is None and animal.hunts:
            number = 8
        elif number is None:
            predators = [s.amount for s in community.values() if species in s.prey and s.amount]
            needed = [min(20 * (asked.number or 0), 5000) for asked in predators]
            usual = _USUAL_GRAZERS if km2 is None else min(0.6 * animal.density * km2, 1500)
            number = int(rounded(max(30, usual, *needed)))
        check_number(animal, number)
        species.initial = number * species.is_resident
        counts[species.name] = species.peak = number
        if not species.is_resident:
            species.peak = 0 if animal.hunts else _USUAL_GRAZERS / 2
            continue
        place = f", starting in {species.place}" if species.place else ""
        counted = f"{number:,} {named(species.name, number)}"
        if amount and was_said and amount.number is not None:
            account.understood.append(f"{counted}{place}")
        elif species.was_said:
            account.understood.append(f"{animal.plural}{place}")
            read = f", for “{amount.words}”" if amount and was_said else ""
            account.assumed.append(f"{counted} at the start{read}")
        else:
            account.assumed.append(f"{counted}, as prey")


def check_number(animal: Animal, number: float) -> None:
    most = MOST_HUNTERS if animal.hunts else MOST_GRAZERS
    if number > most:
        raise ModelError(
            f"{number:,.0f} {animal.plural} are more than an imagined world holds. Ask for at most "
            f"{most:,}."
        )


def needed_area(community: Community) -> float:
    """In km²."""
    grazers = [s for s in community.values() if s.animal.grazes]
    herbivores = [s for s in grazers if not s.animal.hunts]
    grazed = [1.4 * max(s.peak, 40) / s.animal.density for s in herbivores or grazers]
    hunted = [s.peak * s.animal.mass / 40 for s in community.values() if not s.animal.grazes]
    return max(grazed + hunted, default=25)


def set_capacities(
    community: Community, km2: float, productivity: float, is_fixed: bool, account: Account
) -> None:
    """Set each capacity. `is_fixed` says that the text gave the area."""
    for species in _prey_first(community):
        animal, wanted = species.animal, 1.4 * species.peak
        too_many = f"cannot feed so many {animal.plural}, so they decline"
        if not animal.hunts:
            natural = animal.density * km2 * productivity
            species.capacity = max(wanted, 80, min(natural, 3000))
            if is_fixed and species.peak > 20 * max(natural, 80):
                species.capacity = 20 * max(natural, 80)
                account.assumed.append(f"the land {too_many}")
            continue
        surplus = sum(p.capacity * p.animal.growth * p.animal.mass for p in species.prey) / 5
        species.capacity = max(wanted, 12, min(surplus / (365 * animal.appetite), 150))
        most = max(12, sum(p.capacity for p in species.prey) / 4)
        if species.prey and species.capacity > most and not animal.grazes:
            species.capacity = most
            if species.peak > most:
                account.assumed.append(f"the prey {too_many}")


def as_residents(spec: ScenarioSpec) -> list[EventSpec]:
    """ "Put ten rabbits in a meadow" is no event. Returns the events that are."""
    events = []
    for event in spec.events:
        is_placing = event.words.lower().startswith(("put", "add", "stock", "drop", "spawn"))
        is_initial = event.kind == "release" and not event.is_timed
        is_new = is_initial and event.subject in ANIMALS and event.subject not in spec.animals
        if is_new and (is_placing or not (ANIMALS[event.subject].hunts or spec.animals)):
            spec.animals[event.subject] = Population(event.amount, event.place)
        else:
            events.append(replace(event))
    return events

"""How the animals of an imagined world move, eat, breed and die. Every constant is chosen."""

import math

from supersim.words._food_web import PREDATION_SHARE, Community, SpeciesSpec
from supersim.words._land import Ground
from supersim.words._scenario_draft import ScenarioDraft, illustrative, rounded
from supersim.words._spec import Region

_MOST_RECORDS = 5000


def per_record(species: SpeciesSpec) -> int:
    most = max(species.capacity, species.peak)
    return 1 if species.animal.hunts else math.ceil(most / _MOST_RECORDS)


def habitat(species: SpeciesSpec, ground: Ground, place: Region | None) -> str | None:
    """The condition on the cells into which it can be put. Swimmers go only into water."""
    if species.animal.swims and not ground.is_all_water:
        return f"{ground.water} > 0"
    return ground.where(place)


def add_founders(draft: ScenarioDraft, species: SpeciesSpec, ground: Ground) -> None:
    where, size = habitat(species, ground, species.place), per_record(species)
    name, initial = species.name, 0 if where else species.initial
    draft.state(name, "species", initial=initial, per_record=size if size > 1 else None)
    if where and species.initial:
        draft.process(
            "management.Release",
            f"The first {species.animal.plural}.",
            name=f"first_{name}",
            subject=name,
            amount=species.initial,
            where=where,
            when="start",
        )
    if shore := habitat(species, ground, None):
        draft.process("management.Fence", name=f"{name}_shore", subject=name, where=shore)


def add_life_history(
    draft: ScenarioDraft,
    species: SpeciesSpec,
    community: Community,
    ground: Ground,
    crops: dict[str, float],
) -> None:
    animal, name, km2 = species.animal, species.name, _range(species, ground)
    food, death = species.food, 0.15 * animal.growth
    draft.process(
        "organisms.BirthDeath",
        f"{animal.plural.capitalize()}: births and deaths, with no sexes and no ages.",
        species=name,
        birth=illustrative(animal.growth * (1.15 if animal.grazes else 1) + death, "/year"),
        death=illustrative(death, "/year"),
    )
    if animal.hunts:
        diffusivity = illustrative(max(ground.width, ground.height) ** 2 / 4, "km^2/year")
        draft.process("organisms.Walk", species=name, diffusivity=diffusivity)
    else:
        looks = illustrative(0.25, "/day")
        draft.process("organisms.SelectHabitat", species=name, habitat=food, looks=looks)
    if food:
        draft.process(
            "hybrid.Graze",
            species=name,
            food=food,
            appetite=illustrative(animal.appetite, "kg/day"),
            half_saturation=illustrative(0.1 * crops[food], "kg/ha"),
        )
        draft.process(
            "organisms.Survival",
            "Hunger: the chance of living through the period is the share of its appetite met.",
            name=f"{name}_hunger",
            species=name,
            survival=f"{food}_ration",
            survival_period=illustrative(min(0.8 / animal.growth, 3), "year"),
        )
    for prey in species.prey:
        rivals = sum(prey in other.prey for other in community.values())
        shared = max(km2, _range(prey, ground))
        search = PREDATION_SHARE * prey.animal.growth * shared / species.capacity / rivals
        # Handling takes as long as eating the meat, but is capped so that predation matters.
        kills = PREDATION_SHARE * prey.animal.growth * prey.capacity / species.capacity / rivals
        handling = min(0.6 * prey.animal.mass / animal.appetite, 0.3 * 365 / kills)
        draft.process(
            "organisms.Hunt",
            name=f"{name}_hunts_{prey.name}",
            species=name,
            prey=prey.name,
            search=illustrative(search, "km^2/year"),
            handling=illustrative(handling, "day"),
        )
    if not food:
        scarce = [f"{p.name}.total < {_scarcity(p):.0f}" for p in species.prey]
        draft.process(
            "organisms.Survival",
            "Hunger, when prey is scarce." if scarce else "Hunger, for it has no prey.",
            name=f"{name}_hunger",
            species=name,
            survival=illustrative(0.35 * math.exp(-animal.growth)),
            where=" and ".join(scarce) or None,
        )
    draft.process(
        "organisms.Crowding",
        f"Crowding alone would hold them at about {rounded(species.capacity):,.0f}.",
        species=name,
        crowding=illustrative(animal.growth, "/year"),
        capacity=illustrative(species.capacity / km2, "/km^2"),
    )


def _range(species: SpeciesSpec, ground: Ground) -> float:
    return ground.km2 * (ground.water_share if species.animal.swims else 1)


def _scarcity(prey: SpeciesSpec) -> float:
    return max(1, rounded(min(0.2 * prey.capacity, 0.6 * prey.initial or math.inf)))

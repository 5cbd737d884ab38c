"""The ground, the weather and the plants of an imagined world. Every constant is chosen."""

import math
from dataclasses import dataclass

import numpy as np

from supersim import ModelError
from supersim.words._account import Account
from supersim.words._food_web import Community, SpeciesSpec, needed_area
from supersim.words._scenario_draft import ScenarioDraft, illustrative, rounded
from supersim.words._spec import Region, ScenarioSpec
from supersim.words._vocabulary import CLIMATES, LANDS, PLANTS

_CELLS = 12  # along the longer side: halves and thirds of the map are then whole cells
_SHAPES, _WATERS = ("valley", "mountains", "hills", "plateau", "island"), ("sea", "lake", "river")
_WOODY = ("willow", "trees", "browse", "shrubs")
_BROWSERS = ("giraffe", "elephant", "beaver", "goat")
# Per year. Ungrazed plants take three quarters of the rain, and grazers at their capacity eat
# two thirds of the most that the plants could spare.
_EVAPORATION, _UPTAKE, _TURNOVER, _GRAZED = 6, 18, 1.5, 0.33


@dataclass
class Ground:
    #: What grows, what shapes the ground, and any open water: each a key of LANDS.
    cover: str
    shape: str
    water: str
    is_all_water: bool
    #: In km.
    width: float
    height: float
    rain: float
    temperature: float
    plants: list[str]

    @property
    def km2(self) -> float:
        return self.width * self.height

    @property
    def productivity(self) -> float:
        return float(np.clip(self.rain / 700, 0.3, 1.5))

    @property
    def relief(self) -> tuple[float, float]:
        """The mean and the spread of heights. Slopes are kept believable on a small map."""
        land = LANDS[self.shape or self.cover]
        return land.height, min(land.relief, 35 * min(self.width, self.height))

    @property
    def cells(self) -> tuple[int, int]:
        """Along y and x."""
        sides = self.height, self.width
        rows, columns = (6 * math.ceil(_CELLS / 6 * side / max(sides)) for side in sides)
        return rows, columns

    @property
    def water_share(self) -> float:
        return 1 if self.is_all_water else {"river": 1 / 3, "lake": 1 / 9, "sea": 1 / 3}[self.water]

    @property
    def water_place(self) -> str:
        if self.water == "river":
            return f"x > {self.width / 3:.4g} km and x < {2 * self.width / 3:.4g} km"
        return self.where(Region("centre" if self.water == "lake" else "west")) or ""

    def where(self, place: Region | None) -> str | None:
        if place is None:
            return None
        sides = {"x": self.width, "y": self.height}
        return " and ".join(
            f"{axis} {sign} {share * sides[axis]:.4g} km"
            for axis, ends in place.bounds().items()
            for sign, share in zip("><", ends, strict=True)
            if 0 < share < 1
        )

    def food_of(self, species: SpeciesSpec, spec: ScenarioSpec) -> str:
        if species.animal.swims:
            return "algae"
        on_land = [plant for plant in self.plants if plant != "algae"]
        browses = species.animal.home.endswith("forest") or species.name in _BROWSERS
        stated = [plant for plant in on_land if (species.name, plant) in spec.links]
        return (stated or [p for p in on_land if (p in _WOODY) == browses] or on_land)[0]


def ground_of(spec: ScenarioSpec, community: Community, account: Account) -> Ground:
    animals = [species.animal for species in community.values()]
    swimmers = [animal for animal in animals if animal.swims]
    water = next((n for n in spec.lands if n in _WATERS), swimmers[0].home if swimmers else "")
    dry_lands = [name for name in spec.lands if name not in _WATERS]
    is_all_water = bool(water) and not (
        dry_lands or len(swimmers) < len(animals) or set(spec.plants) - {"algae"}
    )
    covers = [name for name in dry_lands if name not in _SHAPES]
    shape = next((name for name in _SHAPES if name in spec.lands), "")
    homes = [a.home for a in animals if not a.swims] + ["grassland", "scrubland"]
    home = next((name for name in homes if name not in spec.absent), "grassland")
    cover = water if is_all_water else (covers or [shape or home])[0]
    for name in spec.lands:
        if name in (cover, shape, water):
            account.understood.append(f"the landscape: {name}")
        else:
            account.ignored.append(f"{name}: a world has one cover, one relief and one water")
    for name in dict.fromkeys(filter(None, (cover, water))):
        account.assumed += [f"the landscape: {name}"] * (name not in spec.lands)
    if shape == "island":
        account.assumed.append("the edges of the map are the island's shore")

    rain, temperature = LANDS[cover].rain, LANDS[cover].temperature
    for name in spec.climates:
        # A hot desert is a desert, and not nine degrees hotter than one.
        factor, change, _ = CLIMATES[name]
        rain *= factor if 300 < rain < 2000 else factor**0.3
        temperature += change if 0 < temperature < 20 else change / 3
        account.understood.append(f"a {name} climate")
    if spec.rain is not None and not 0 < spec.rain <= 15_000:
        account.ignored.append(f"{spec.rain:g} mm of rain: a climate has up to 15,000 mm a year")
    elif spec.rain:
        rain = spec.rain
    if spec.temperature is not None and not -60 <= spec.temperature <= 60:
        account.ignored.append(f"{spec.temperature:g} degrees: a climate has -60 to 60 °C")
    elif spec.temperature is not None:
        temperature = spec.temperature
    account.note(f"{rain:.0f} mm of rain a year", was_said=rain == spec.rain)
    account.note(f"a mean of {temperature:.0f} °C", was_said=temperature == spec.temperature)

    side = rounded(spec.size * math.sqrt(needed_area(community)) if community else 5 * spec.size)
    width, height = spec.extent or (max(side, 0.05),) * 2
    if not (min(width, height) >= 0.005 and max(width, height) <= 20_000):
        raise ModelError(
            f"A map of {width:g} by {height:g} km is out of range. Its sides may be from 5 m to "
            "20,000 km."
        )
    account.note(f"a map of {width:.4g} by {height:.4g} km", was_said=spec.extent)
    if spec.size != 1:
        account.understood.append(f"a {'large' if spec.size > 1 else 'small'} place")

    plants = [name for name in spec.plants if name not in spec.absent]
    account.understood += [f"plants: {name}" for name in plants]
    wanted = ["algae"] * (is_all_water or any(a.grazes for a in swimmers))
    if not is_all_water and set(plants) <= {"algae"}:
        usual = (LANDS[cover].plant, *PLANTS)
        wanted.insert(0, next((name for name in usual if name not in spec.absent), "forage"))
    for name in (name for name in wanted if name not in plants):
        plants.append(name)
        account.assumed.append(f"plants: {name}")
    water = water or "lake" * ("algae" in plants)
    return Ground(cover, shape, water, is_all_water, width, height, rain, temperature, plants)


def standing_crops(ground: Ground, community: Community) -> dict[str, float]:
    """The edible part of each plant, ungrazed, in kg/ha of where it grows."""
    crops = {}
    for plant in ground.plants:
        eaters = [species for species in community.values() if species.food == plant]
        hectares = 100 * ground.km2 * (ground.water_share if plant == "algae" else 1)
        demand = sum(365 * s.animal.appetite * s.capacity for s in eaters) / hectares
        crops[plant] = rounded(demand / _GRAZED or 400 * ground.productivity)
    return crops


def add_landscape(draft: ScenarioDraft, ground: Ground, crops: dict[str, float]) -> None:
    """The grid, the fields, and the processes that set the world up."""
    (rows, columns), (mean, spread) = ground.cells, ground.relief
    sides = [f"{1000 * ground.height / rows:.7g} m", f"{1000 * ground.width / columns:.7g} m"]
    draft.grid = {"shape": [rows, columns], "cell": sides[0] if len(set(sides)) == 1 else sides}
    for plant, crop in crops.items():
        start = illustrative(0.75 * crop) if plant != "algae" or ground.is_all_water else 0
        draft.state(plant, "field", unit="kg/ha", initial=start, doc=f"edible part of the {plant}")
    patch = illustrative(250 * max(ground.width, ground.height), "m")
    if not ground.is_all_water:
        heights = _heights(ground, mean, spread)
        doc = "height of the ground; the first row is the southernmost"
        draft.state("elevation", "field", unit="m", initial=heights, doc=doc)
        if heights is None:
            draft.process(
                "fields.Landscape",
                "Terrain, which differs in every replicate.",
                field="elevation",
                average=illustrative(mean, "m"),
                spread=illustrative(spread, "m"),
                extent=patch,
            )
    if water := ground.water:
        draft.state(water, "field", initial=int(ground.is_all_water), high=1, doc="1 in open water")
        if not ground.is_all_water:
            why, where = f"The {water}. Land animals can cross it.", ground.water_place
            draft.process("management.Change", why, target=water, to=1, where=where, when="start")
    for plant, crop in crops.items():
        if plant == "algae":
            draft.state("algal_limit", "field", unit="kg/ha", doc="algae that the water can hold")
            for target, value in (("algal_limit", 1.5 * crop), ("algae", 0.75 * crop)):
                draft.process(
                    "management.Change",
                    name=f"{target}_in_water",
                    target=target,
                    to=illustrative(value, "kg/ha"),
                    where=f"{ground.water} > 0",
                    when="start",
                )
            continue
        doc = f"{plant} grown from each mm of water"
        draft.state(f"{plant}_soil", "field", unit="kg/ha/mm", doc=doc)
        moisture = illustrative(ground.rain / (_EVAPORATION + 0.75 * _UPTAKE))
        doc = f"soil water under the {plant}"
        draft.state(f"{plant}_moisture", "field", unit="mm", initial=moisture, doc=doc)
        gain = _TURNOVER * crop * (1 + _EVAPORATION / _UPTAKE) / ground.rain
        draft.process(
            "fields.Landscape",
            "Some soil is richer than the rest.",
            field=f"{plant}_soil",
            average=illustrative(gain),
            spread=illustrative(0.15 * gain),
            extent=patch,
        )
    rain = illustrative(ground.rain / 365)
    draft.state("rain", "field", unit="mm/day", per="world", initial=rain)
    january = illustrative(_months(ground)[0])
    draft.state("temperature", "field", unit="degC", initial=january, per="world", low=-math.inf)


def _heights(ground: Ground, mean: float, spread: float) -> list[list[int]] | None:
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in ground.cells), indexing="ij")
    if ground.shape == "island":
        heights = 3 * spread * (1 - x**2) * (1 - y**2)
    elif ground.shape == "valley" or ground.water == "river":
        heights = mean + spread * (2.5 * (x - 0.15 * np.sin(3 * y)) ** 2 + 0.2 * y)
    else:
        return None
    return [[round(height) for height in row] for row in heights]


def _months(ground: Ground) -> list[float]:
    swing = float(np.clip(0.5 * (28 - ground.temperature), 1, 16))
    return [round(ground.temperature - swing * math.cos(math.pi * k / 6), 1) for k in range(12)]


def add_weather(draft: ScenarioDraft, ground: Ground, **driven: object) -> None:
    wet_share = float(np.clip(ground.rain / 2000, 0.15, 0.7))
    after_dry = rounded(0.6 * wet_share)
    draft.process(
        "fields.Weather",
        "Daily weather, with wetter and drier years. These values are illustrative too.",
        rain="rain",
        temperature="temperature",
        wet_after_dry=after_dry,
        wet_after_wet=round(after_dry + 0.4, 3),
        wet_day_rain=rounded(ground.rain / 365.25 / (after_dry / 0.6), 3),
        mean_temperature=_months(ground),
        temperature_spread=3,
        year_rain=illustrative(0.1),
        **driven,
    )


def add_growth(draft: ScenarioDraft, crops: dict[str, float]) -> None:
    for plant, crop in crops.items():
        if plant == "algae":
            draft.process(
                "fields.Regrowth",
                "Algae grow in the water, whatever the rain.",
                field=plant,
                rate=illustrative(3, "/year"),
                capacity="algal_limit",
            )
            draft.process("fields.Decay", field=plant, loss=illustrative(_TURNOVER, "/year"))
            continue
        draft.process(
            "fields.Vegetation",
            f"Rain soaks into the soil, and the {plant} can grow on it.",
            plant=plant,
            water=f"{plant}_moisture",
            rain="rain",
            evaporation=illustrative(_EVAPORATION, "/year"),
            uptake=illustrative(_UPTAKE / crop, "ha/kg/year"),
            efficiency=f"{plant}_soil",
            mortality=illustrative(_TURNOVER, "/year"),
        )
        draft.process(
            "fields.Supply",
            "Seeds and roots bring bare ground back.",
            field=plant,
            supply=illustrative(0.1 * crop, "kg/ha/year"),
        )

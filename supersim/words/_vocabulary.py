"""Every word that has a meaning, as the kind of thing that it is and a value.

A phrase is written with underscores. All numbers here are chosen.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from supersim.words._animals import ANIMALS

Meaning = tuple[str, Any]


@dataclass(frozen=True)
class Land:
    plant: str
    #: In mm a year, and °C.
    rain: float
    temperature: float
    #: The mean and the standard deviation of the ground's height, in m.
    height: float
    relief: float
    synonyms: str


LANDS = {
    "grassland": Land(
        "grass", 650, 10, 200, 15,
        "meadow prairie plain steppe pasture field farm farmland paddock park ranch pampas "
        "countryside rangeland garden",
    ),
    "savanna": Land("grass", 700, 24, 900, 20, "savannah serengeti veld bushveld"),
    "forest": Land("browse", 900, 8, 300, 40, "wood woodland taiga boreal boreal_forest"),
    "rainforest": Land("browse", 2400, 26, 150, 30, "rain_forest jungle amazon"),
    "scrubland": Land("shrubs", 380, 18, 300, 25, "scrub shrubland outback heath chaparral"),
    "desert": Land("shrubs", 160, 24, 400, 25, "dune sahara semi_desert dessert"),
    "tundra": Land("grass", 300, -7, 150, 15, "arctic"),
    "wetland": Land("grass", 1100, 12, 10, 2, "marsh swamp bog fen floodplain delta marshland"),
    "hills": Land("grass", 800, 9, 350, 80, "hill hilly hillside upland moor moorland highland"),
    "mountains": Land("grass", 1000, 2, 1900, 350, "mountain mountainous alpine alps"),
    "plateau": Land("grass", 500, 6, 1500, 20, "mesa tableland"),
    "valley": Land("grass", 700, 9, 500, 150, "canyon glen gorge vale"),
    "island": Land("grass", 900, 11, 60, 40, "isle islet"),
    "river": Land("grass", 750, 10, 100, 15, "stream creek brook riverbank"),
    "lake": Land("grass", 750, 10, 100, 15, "pond loch reservoir lagoon"),
    "sea": Land("grass", 900, 12, 10, 3, "ocean reef coral_reef bay coast fjord"),
}  # fmt: skip
#: What each multiplies the rain by, and adds to the temperature.
CLIMATES = {
    "dry": (0.5, 0, "arid semi_arid parched dusty"),
    "wet": (1.7, 0, "rainy humid damp moist lush"),
    "hot": (1, 9, "scorching"),
    "warm": (1, 5, "mediterranean subtropical sunny"),
    "tropical": (1.5, 14, "tropic"),
    "temperate": (1, 0, ""),
    "cool": (1, -4, "chilly"),
    "cold": (1, -9, "snowy icy frozen freezing polar subarctic"),
}
PLANTS = {
    "grass": "grassy plant vegetation clover flower wildflower herb crop hay reed sedge carrot",
    "trees": "tree oak pine spruce birch aspen beech fir acacia eucalyptus bamboo",
    "willow": "",
    "shrubs": "shrub bush heather cactus cacti berry sagebrush",
    "lichen": "moss",
    "algae": "plankton phytoplankton seaweed kelp seagrass pondweed",
}
EVENTS = {
    "drought": "dry_spell dry_year dry_period dry_season dry_summer less_rain little_rain drout",
    "no rain": "no_rain no_rainfall no_more_rain without_rain without_any_rain rain_stops "
    "rains_fail rain_fails stop_the_rain stop_rain stops_raining stop_raining not_rain "
    "never_rains zero_rain rainless",
    "rains": "wet_year wet_spell wet_season heavy_rain more_rain monsoon rainy_year rainy_season",
    "flood": "flooded flooding",
    "fire": "wildfire bushfire forest_fire wild_fire blaze burn burned burnt burning burn_down "
    "burns_down",
    "cold": "harsh_winter hard_winter severe_winter cold_winter bad_winter cold_snap cold_spell "
    "blizzard frost freeze snowstorm",
    "heat": "heatwave heat_wave hot_summer hot_spell",
    "warming": "warm_by warms warmer warms_up hotter climate_change global_warming "
    "temperature_rises temperatures_rise rising_temperature",
    "disease": "epidemic plague outbreak virus illness sickness sick infection infected infect "
    "myxomatosis rabies mange anthrax flu parasite disease_outbreak",
    "release": "released releasing introduce introduced introducing introduction reintroduce "
    "reintroduced reintroducing reintroduction add added adding arrive arrived arriving arrival "
    "bring bring_back brought stock stocked restock restocked invade invaded invasion return "
    "returned come come_back appear move_in moves_in show_up shows_up colonise colonize spawn "
    "put drop translocate translocated let_loose",
    "cull": "culled culling harvest harvested harvesting hunter poacher poached poaching shoot "
    "shot shooting trapped trapping fishing fished fishermen",
    "remove": "removed removing removal eradicate eradicated exterminate exterminated wipe_out "
    "wiped_out wipes_out die die_out dies_out die_off go_extinct goes_extinct disappear vanish "
    "take_away take_out taken_away get_rid_of delete eliminate eliminated leave",
    "clearing": "clear cleared clearcut clear_cut logged logging cut_down chopped_down felled "
    "deforestation deforested mow mown mowed ploughed plowed habitat_loss",
    "fence": "fenced fencing enclosure exclosure wall barrier",
}  # fmt: skip
#: A head count for grazers, and one for hunters.
AMOUNTS = {
    "pair couple": (2, 2),
    "few not_many hardly_any rare scarce": (5, 4),
    "handful family": (5, 5),
    "several group": (7, 6),
    "pack pride pod": (8, 8),
    "dozens": (36, 36),
    "herd troop colony mob": (80, 12),
    "flock school shoal swarm": (150, 12),
    "many lots lot plenty loads tons numerous abundant full teeming": (500, 20),
    "too_many overrun": (1000, 40),
    "hundreds": (400, 300),
    "thousands": (3000, 2000),
    "millions": (2_000_000, 2_000_000),
}
SIDES = {
    "north": "northern top",
    "south": "southern bottom",
    "east": "eastern",
    "west": "western",
    "north-east": "north_east northeast north_eastern northeastern",
    "north-west": "north_west northwest north_western northwestern",
    "south-east": "south_east southeast south_eastern southeastern",
    "south-west": "south_west southwest south_western southwestern",
    "centre": "center middle central",
}
MONTHS = (
    "january february march april may june july august september october november december"
).split()
#: The month in which each begins, in the north.
SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_UNITS = {
    "UNIT": {
        "day": 1 / 365.25, "week": 7 / 365.25, "fortnight": 14 / 365.25, "month": 1 / 12,
        "year yr": 1, "decade": 10, "century": 100,
    },
    "LENGTH": {"km kilometre kilometer": 1, "m metre meter": 0.001, "mile mi": 1.609344},
    "AREA": {"km2 sqkm": 1, "ha hectare": 0.01, "acre": 0.004046856, "m2": 1e-6},
    "SIZE": {"tiny": 0.4, "small little": 0.6, "big large": 1.6, "huge vast enormous giant": 2.5},
    "FORCE": {"mild slight light moderate": 0.6, "severe extreme terrible bad major harsh": 1.15},
    "EVERY": {"annually yearly annual": 1, "monthly": 1 / 12, "weekly": 7 / 365.25},
    "OFTEN": {"frequent frequently often regular recurring repeated periodic": 3,
              "occasional occasionally sometimes random": 7},
    "percent": {"per_cent": None},
    "SHARE": {"all": 1, "most": 0.8},
    "TIMES": {"twice double": 2, "triple": 3},
    "GROUP": {"predator carnivore": "hunters", "herbivore grazer prey": "grazers",
              "animal wildlife": "animals"},
    "EAT": {"eat eating eaten ate chase chasing chased prey_on preys_on preying_on feed_on "
            "feeds_on feeding_on graze grazed grazing browse browsed": None},
    # These are a predator's doing if one is named, and otherwise people's.
    "KILL": {"hunt hunted hunting": "cull", "kill killed killing": "remove",
             "take taken catch caught": "cull"},
    "NOT": {"no not without never neither nor none except excluding lacking nothing no_longer "
            "used_to_have used_to_be used_to_hold once_had lost_its": None},
    "GONE": {"free absent extinct missing gone used_to_live used_to_roam used_to_graze once_lived "
             "once_roamed no_longer_live": None},
    "ENDLESS": {"forever for_ever for_good permanent permanently endless onward": None},
}  # fmt: skip
#: These have no meaning here, and are not typos for other words: fishers are not fishes.
PEOPLE = frozenset(
    "people person persons village villages villager villagers fisher fishers".split()
)
#: Words that phrases are made with, or that say nothing about a world. These are never reported.
GRAMMAR = frozenset(
    """a an the and or but then with where when while until till to through from between in on at
    of by for over after before into onto during since around about roughly approximately nearly
    some any only just also plus as than that which who there here it its they them their this
    these those i we me my our you your is are was were be been being has have had having do does
    did will would should can could let lets please want like need make create build give show
    simulate simulation model run world ecosystem landscape scenario imagine map place land area
    size duration climate weather population populations number live lives living lived hold holds
    holding contain contains containing home start starts starting started begin begins beginning
    initial initially end ends ending last lasts lasting long later every each per once again
    another more other first happen happens happening occur occurs hit hits strike strikes break
    breaks out up down off among amongst across wide square squared sq x half percent degree
    degrees c celsius what if so very really wild get gets go goes now see watch side part corner
    edge region them both total spread spreads roam roaming roams inhabited covered cover empty
    followed time times next exactly use using set system nature reserve national study
    how s""".split()
)


def plurals(word: str) -> set[str]:
    """With the wrong ones that people write, such as "wolfs"."""
    endings = {"y": "ies", "f": "ves", "fe": "ves"}
    odd = {word.removesuffix(a) + b for a, b in endings.items() if word.endswith(a)}
    return {word + "s", *odd} | ({word + "es"} if word.endswith(tuple("sxoh")) else set())


def _entries() -> Iterator[tuple[str, Meaning]]:
    listed: dict[str, Mapping[str, str]] = {
        "LAND": {name: land.synonyms for name, land in LANDS.items()},
        "CLIMATE": {name: about[2] for name, about in CLIMATES.items()},
        "PLANT": PLANTS,
        "EVENT": EVENTS,
        "SIDE": SIDES,
        "ANIMAL": {name: animal.synonyms for name, animal in ANIMALS.items()},
    }
    for kind, table in listed.items():
        for name, others in table.items():
            is_a_word = (kind, name) not in (("EVENT", "cold"), ("EVENT", "rains"))
            yield from ((word, (kind, name)) for word in [name] * is_a_word + others.split())
    for kind, values in (_UNITS | {"VAGUE": AMOUNTS}).items():
        for words, value in values.items():  # type: ignore[attr-defined]
            yield from ((word, (kind, value)) for word in words.split())
    for number, month in enumerate(MONTHS, 1):
        yield from ((word, ("MONTH", number)) for word in (month, month[:3]))
    yield from ((word, ("SEASON", month)) for word, month in SEASONS.items())


def with_plurals(entries: Mapping[str, Meaning]) -> dict[str, Meaning]:
    spaced = {word.replace("_", " "): meaning for word, meaning in entries.items()}
    more = {
        plural: meaning
        for word, meaning in spaced.items()
        if meaning[0] not in ("NOT", "MONTH", "LENGTH") or len(word) > 3
        for plural in plurals(word)
        if plural not in GRAMMAR
    }
    return more | spaced


@cache
def vocabulary() -> dict[str, Meaning]:
    return with_plurals(dict(_entries()))

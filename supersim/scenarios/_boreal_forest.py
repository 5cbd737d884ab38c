"""Weather, willow, snowshoe hares and lynx in the boreal forest.

Nothing here has a period longer than a year. Each value says where it came from: "published",
"chosen" as plausible, or "fitted", which means tuned until the cycle's period, lag and amplitude
resembled those of the 1900-1920 pelts. docs/boreal.md has the sources in full.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import supersim as ss
from supersim.scenarios._pelts import PELTS

YEAR = ss.unit("year")
CELLS, CELL_KM, HARES_PER_HA = 8, 7.5, 0.4
BREEDING = "14 May to 2 Sep"
TUNED = ["period(hare)", "period(lynx)", "lag(hare, lynx)", "lag(lynx, hare)"] + [
    f"amplitude({name}{over})" for name in ("hare", "lynx") for over in ("", ", 10 year")
]


def sourced(source: str, value: Any, doc: str = "", **more: Any) -> ss.Parameter:
    more.setdefault("low", 0)
    return ss.Parameter(doc=doc, value=value, source=source, **more)


chosen, fitted = partial(sourced, "chosen"), partial(sourced, "fitted")


def published(value: Any, source: str, doc: str = "", **more: Any) -> ss.Parameter:
    return sourced(f"published: {source}", value, doc, **more)


# Weather and plants.

seasons = ss.fields.Seasons(
    "temperature",
    average=chosen("-3 degC", low=None),
    amplitude=chosen("17 K"),
    peak=chosen("196 day"),
    spread=chosen("2.5 K"),
    memory=chosen("14 day"),
)


@ss.rule(
    "worlds",
    name="growing",
    threshold=chosen("5 degC", "temperature above which plants grow", low=None),
    usual=chosen("725 K*day/year", "degree-days above the threshold in a usual year", above=0),
)
def warm(me: Any, p: Any, world: Any) -> None:
    """Warmth is the degrees above a threshold, scaled to average 1 over a usual year."""
    me.warmth = max(0.0, me.temperature - p.threshold) / p.usual


regrowth = ss.fields.Regrowth(
    "willow", rate=fitted("0.58 /year"), capacity=fitted("214 kg/ha"), pace="warmth"
)

# Hares, as individuals or as a density. Both forms share their parameters.

APPETITE = published(
    "0.3 kg/day", "Pease, Vowles and Keith 1979", "browse that one hare eats when it is plentiful"
)
HALF_SATURATION = fitted("37 kg/ha", "willow at which a hare's intake is halved")
DIFFUSIVITY = chosen("2 km^2/year")
FECUNDITY = fitted("0.16 /week", "young of a fully fed adult in summer", name="hare.fecundity")
HARE_DEATHS: dict[str, Any] = {
    "mortality": fitted("0.22 /year", "deaths of fed hares, lynx aside", name="hare.mortality"),
    "starvation": fitted("1.4 /year", "further deaths with no food at all", name="hare.starvation"),
}


def hare_death_rate(p: Any, ration: float) -> float:
    return p.mortality + p.starvation * (1 - ration) ** 2


@ss.rule("hare", when=BREEDING, fecundity=FECUNDITY)
def breed(me: Any, p: Any, world: Any) -> None:
    """Adults breed through the summer, in proportion to their ration."""
    if not me.is_young:
        ss.give_birth(me, p.fecundity * me.willow_ration * world.dt)


@ss.rule("hare", **HARE_DEATHS)
def survive(me: Any, p: Any, world: Any) -> None:
    """Hares die of other causes at a constant rate, and of hunger when their ration is short."""
    ss.die(me, -math.expm1(-hare_death_rate(p, me.willow_ration) * world.dt))


@ss.rule("hare", when="1 Jan")
def mature(me: Any, p: Any, world: Any) -> None:
    """The young of last year are adults."""
    me.is_young = False


def hares_as_individuals(per_record: int) -> tuple[list[Any], list[ss.Process]]:
    is_young = ss.Trait(kind=bool, initial=chosen(True), doc="born in this year")
    founders = chosen(round(HARES_PER_HA * 100 * (CELLS * CELL_KM) ** 2))
    hare = ss.Species(
        "hare", initial=founders, per_record=per_record, traits={"is_young": is_young}
    )
    walk = ss.organisms.Walk("hare", diffusivity=DIFFUSIVITY)
    graze = ss.hybrid.Graze("hare", "willow", appetite=APPETITE, half_saturation=HALF_SATURATION)
    regroup = ss.organisms.Regroup("hare", when="every 1 month")
    return [hare], [mature, walk, graze, breed, survive, regroup]


@ss.rates(
    name="hare.graze",
    appetite=replace(APPETITE, name="hare.appetite"),
    half_saturation=replace(HALF_SATURATION, name="hare.half_saturation"),
    **HARE_DEATHS,
)
def graze_as_field(du: Any, u: Any, p: Any) -> None:
    """Hares eat willow, and die of hunger and of other causes."""
    ration = u.willow / (p.half_saturation + u.willow)
    du.willow -= p.appetite * ration * u.hare
    du.hare -= hare_death_rate(p, ration) * u.hare


@ss.rates(
    name="hare.breed",
    when=BREEDING,
    fecundity=FECUNDITY,
    half_saturation=replace(HALF_SATURATION, name="hare.half_saturation"),
)
def breed_as_field(du: Any, u: Any, p: Any) -> None:
    """Adults breed through the summer, in proportion to their ration."""
    births = p.fecundity * u.willow / (p.half_saturation + u.willow) * (1 - u.young_share)
    du.hare += births * u.hare
    du.young_share += births * (1 - u.young_share)


@ss.rule("cells", name="hare.mature", when="1 Jan")
def mature_as_field(me: Any, p: Any, world: Any) -> None:
    """The young of last year are adults."""
    me.young_share = 0


def hares_as_field() -> tuple[list[Any], list[ss.Process]]:
    hare = ss.Field("hare", unit="1/ha", initial=chosen(HARES_PER_HA), doc="hare density")
    young = ss.Field("young_share", high=1, initial=chosen(0), doc="share of hares born this year")
    spread = ss.fields.Diffusion("hare", diffusivity=DIFFUSIVITY)
    return [hare, young], [mature_as_field, spread, graze_as_field, breed_as_field]


# Lynx.

KLUANE = "Stenseth et al. 1998, figure 3"
KITTENS = "Mowat, Slough and Boutin 1996"
SEARCH, HANDLING = published("3.11 ha/day", KLUANE), published("0.756 day", KLUANE)

roam = ss.organisms.Walk("lynx", diffusivity=chosen("100 km^2/year"))
hunt = ss.organisms.Hunt("lynx", "hare", search=SEARCH, handling=HANDLING)


@ss.rule(
    "lynx",
    memory=fitted("0.06 year", "time over which kills make up condition", above=0),
    mortality=fitted("0.22 /year", "deaths of lynx in good condition"),
    starvation=fitted("2.7 /year", "further deaths with no kills at all"),
    need=fitted("0.72 /day", "condition below which lynx starve", above=0),
)
def endure(me: Any, p: Any, world: Any) -> None:
    """Condition is the recent kill rate. Lynx die faster as it falls below their need."""
    me.age += world.dt
    me.condition += (me.hare_kills - me.condition) * -math.expm1(-world.dt / p.memory)
    hunger = max(0.0, 1 - me.condition / p.need)
    ss.die(me, -math.expm1(-(p.mortality + p.starvation * hunger) * world.dt))


@ss.rule(
    "lynx",
    when="21 May",
    kittens=published(3, KITTENS, "kittens that an adult female in full condition raises"),
    yearling=published(0.2, KITTENS, "a yearling's kittens over an adult's", high=1),
    barren=fitted("0.76 /day", "condition below which no kittens are raised"),
    fertile=fitted("1 /day", "condition at which a full litter is raised"),
)
def litter(me: Any, p: Any, world: Any) -> None:
    """Half of the lynx are females, who raise kittens according to their condition and age."""
    fitness = (me.condition - p.barren) / max(p.fertile - p.barren, 1e-30)
    mean = p.kittens * min(1.0, max(0.0, fitness)) * (p.yearling if me.age < 1.5 * YEAR else 1.0)
    if ss.uniform(me) < 0.5:
        ss.give_birth(me, ss.poisson(me, mean))


@ss.rule("lynx", when="start")
def found(me: Any, p: Any, world: Any) -> None:
    """The founders are adults."""
    me.age = 2 * YEAR


def forest(hares_are_field: bool, per_record: int) -> ss.Model:
    hare_state, hare_processes = (
        hares_as_field() if hares_are_field else hares_as_individuals(per_record)
    )
    traits = {
        "age": ss.Trait("year", initial=chosen(0)),
        "condition": ss.Trait("1/day", initial=chosen(0.85), inherit=True, doc="recent kill rate"),
    }
    model = ss.Model(
        name="boreal",
        doc="Weather drives willow, snowshoe hares graze it, and lynx hunt the hares.",
        grid=ss.Grid((CELLS, CELLS), cell=f"{CELL_KM} km", boundary="periodic"),
        step="1 week",
        solver=ss.Solver(rtol=1e-6),
        duration="100 year",
        state=[
            ss.Field(
                "temperature", unit="degC", initial=chosen(-20, low=None), low=None, per="world"
            ),
            ss.Field("warmth", initial=chosen(0), per="world", doc="pace of plant growth"),
            ss.Field("willow", unit="kg/ha", initial=chosen(200), doc="willow browse"),
            *hare_state,
            ss.Species("lynx", initial=chosen(180), traits=traits),
        ],
        processes=[found, seasons, warm, regrowth, *hare_processes, roam, hunt, endure, litter],
    )
    names = [name for name, parameter in model.parameters.items() if parameter.source == "fitted"]
    return model.replace(fitted_to=[{"parameters": names, "counts": PELTS, "patterns": TUNED}])

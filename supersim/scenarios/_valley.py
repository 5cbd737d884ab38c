"""Weather, grass, deer and hunters in one world. Every value is chosen, to illustrate.

The grass grows by a distilled student, and the deer move by a learned brain. With
`vegetation="equations"` and `brain="rule"` it is the classical twin that both learned from.
"""

from __future__ import annotations

import math
from typing import Any, Literal

import supersim as ss
from supersim import fields, organisms, people
from supersim.scenarios._shipped import shipped

CELL, DIRECTIONS = 200.0, 8  # in metres, which is also a deer's reach in a week
SPEED = ss.Parameter(doc="at which a deer shifts its range", value="200 m/week", low=0)
#: The processes that the student stands in for.
GROWTH = ("grass.vegetation", "grass.diffusion", "water.diffusion")


@ss.rule("deer", speed=SPEED, indifference="40 kg/ha")
def roam(me: Any, p: Any, world: Any) -> None:
    """Stay, or go one of eight ways. Each `indifference` of grass makes one e times likelier."""
    is_set = me.heading[0] != 0 or me.heading[1] != 0
    ahead = math.atan2(me.heading[1], me.heading[0]) if is_set else 2 * math.pi * ss.uniform(me)
    best, way = world.grass[me] / p.indifference - math.log(ss.exponential(me, 1.0)), math.nan
    for k in range(DIRECTIONS):
        angle = ahead + 2 * math.pi * k / DIRECTIONS
        east = math.floor(me.x / CELL + math.cos(angle)) - math.floor(me.x / CELL)
        north = math.floor(me.y / CELL + math.sin(angle)) - math.floor(me.y / CELL)
        grass = world.grass[ss.beside(me, east, north)]
        worth = grass / p.indifference - math.log(ss.exponential(me, 1.0))
        if worth > best:
            best, way = worth, angle
    if not math.isnan(way):
        me.heading[0], me.heading[1] = math.cos(way), math.sin(way)
        ss.move(me, p.speed * world.dt * me.heading[0], p.speed * world.dt * me.heading[1])


@ss.rule("deer", fecundity="0.9 /year")
def breed(me: Any, p: Any, world: Any) -> None:
    """Births follow the share of its appetite that a deer has met."""
    ss.give_birth(me, p.fecundity * me.grass_ration * world.dt)


def untrained(seed: int = 0) -> ss.brains.Brain:
    """It senses what the rule does, and has the same actions."""
    senses = [ss.brains.Here("grass"), ss.brains.Around("grass", [f"{CELL} m"], DIRECTIONS)]
    return ss.brains.Brain(senses, speed=SPEED.value, directions=DIRECTIONS, width=32, seed=seed)


def build(
    vegetation: Literal["student", "equations"] = "student",
    brain: Literal["learned", "rule"] = "learned",
) -> ss.Model:
    growth: list[ss.Process] = [
        fields.Vegetation(
            "grass",
            "water",
            rain="rain",
            evaporation="drainage",
            uptake="0.04 ha/kg/year",
            efficiency="1.6 kg/ha/mm",
            mortality="1.5 /year",
        ),
        fields.Diffusion("grass", diffusivity="0.01 km^2/year"),
        fields.Diffusion("water", diffusivity="0.05 km^2/year"),
    ]
    if vegetation == "student":
        # Some week is always wetter than any that it met, and a slider can take it anywhere.
        student = shipped("valley-grass", ss.surrogates.FieldStudent)
        growth = [ss.surrogates.Leap(student, outside="teacher")]
    return ss.Model(
        name="valley",
        doc="Rain feeds a student's grass, deer with brains graze it, and villagers hunt them.",
        grid=ss.Grid((16, 16), cell=f"{CELL} m", boundary="periodic"),
        step="1 week",
        start="2030-01-01",
        duration="15 year",
        state=[
            ss.Field("grass", unit="kg/ha", initial=320),
            ss.Field("water", unit="mm", initial=30, doc="in the soil"),
            ss.Field("drainage", unit="1/year", doc="share of the soil's water that is lost"),
            ss.Species(
                "deer", initial=200, traits={"heading": ss.Trait(size=3, doc="direction of travel")}
            ),
            ss.Species("person", initial=12),
        ],
        processes=[
            fields.Landscape("drainage", average=12, spread=3.5, extent="500 m"),
            fields.Weather(
                "rain",
                "temperature",
                wet_after_dry=[0.3, 0.3, 0.3, 0.25, 0.2, 0.12, 0.08, 0.08, 0.15, 0.25, 0.3, 0.3],
                wet_after_wet=0.55,
                wet_day_rain=5,
                mean_temperature=[7, 8, 10, 13, 17, 21, 24, 24, 20, 15, 11, 8],
                temperature_spread=2,
                year_rain=0.1,
            ),
            *growth,
            roam if brain == "rule" else ss.brains.Think("deer", shipped("valley-deer")),
            ss.hybrid.Graze("deer", "grass", appetite="2 kg/day", half_saturation="150 kg/ha"),
            breed,
            organisms.BirthDeath("deer", death="0.35 /year"),
            people.Settle("person", workmates=1),
            people.Plan("person"),
            people.Act("person"),
            people.Talk("person"),
            people.Gather(
                "person",
                "deer",
                weight="40 kg",
                catchability="10 /year",
                price="5 /kg",
                cost="1200 /year",
            ),
        ],
        outputs={"venison": "person.harvested.total", "mean_effort": "person.effort.mean"},
        observations={"deer": ss.inference.Observation("negative-binomial", dispersion=0.01)},
    )

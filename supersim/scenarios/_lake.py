"""Nutrient, algae, zooplankton and fish in a bowl-shaped lake. All values are chosen.

Everything is counted as the phosphorus that it holds, so the lake's total never changes.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

import supersim as ss
from supersim import fields, organisms
from supersim.scenarios._shipped import shipped

UNIT = "mg/m^3"
_FISH = 300


@ss.rates(name="algae.growth", rate="1 /day", half_saturation="3 mg/m^3")
def photosynthesis(du: Any, u: Any, p: Any) -> None:
    """Algae take up nutrient, as far as light allows."""
    uptake = p.rate * u.light * u.nutrient / (p.half_saturation + u.nutrient) * u.algae
    du.nutrient -= uptake
    du.algae += uptake


@ss.rule(
    "fish",
    name="fish.excrete",
    appetite=ss.Parameter(value="60 mg/day", name="fish.appetite", low=0),
)
def excrete(me: Any, p: Any, world: Any) -> None:
    """Fish return what they ate to the water."""
    ss.deposit(me, world.nutrient, p.appetite * me.zooplankton_ration * world.dt)


@ss.rule("fish", name="fish.tally")
def tally(me: Any, p: Any, world: Any) -> None:
    """Add up what a brain is rewarded for."""
    me.fed += me.zooplankton_ration * world.dt


def untrained(seed: int = 0) -> ss.brains.Brain:
    """It senses the six cells that the rule chooses among, and can cross one in a step."""
    food = [
        ss.brains.Here("zooplankton"),
        ss.brains.Around("zooplankton", "20 m", 4, vertical="2 m"),
    ]
    moves: dict[str, Any] = {"speed": "80 m/day", "vertical_speed": "8 m/day", "directions": 4}
    return ss.brains.Brain(food, **moves, network="student", width=16, memory=0, seed=seed)


def with_brain(model: ss.Model, brain: ss.brains.Brain) -> ss.Model:
    fed = ss.Trait("day", doc="days' worth of its appetite that it has eaten")
    return model.replace(
        {
            "fish": ss.Species("fish", initial=_FISH, traits={"fed": fed}),
            "fish.select_habitat": ss.brains.Think("fish", brain),
            excrete.name: [excrete, tally],
        }
    )


def build(fish: Literal["rule", "learned"] = "rule") -> ss.Model:
    z, y, x = np.ogrid[-19:0:2, -0.9:1:0.2, -0.9:1:0.2]
    is_water = x**2 + y**2 + (z / 20) ** 2 < 1
    grid = ss.Grid(is_water.shape, cell=("2 m", "20 m", "20 m"), origin=(0, 0, -20), mask=is_water)
    start = {"nutrient": 15, "zooplankton": 2, "algae": 3}
    model = ss.Model(
        name="lake",
        doc="Light fades with depth, plankton mix and sink, and fish seek out the zooplankton.",
        grid=grid,
        step="0.25 day",
        duration="120 day",
        solver=ss.Solver(rtol=1e-6),
        state=[
            *(ss.Field(name, unit=UNIT, initial=value) for name, value in start.items()),
            ss.Field("light", initial=np.exp(z / 5) * is_water, doc="share of the surface's light"),
            ss.Species("fish", initial=_FISH),
        ],
        processes=[
            photosynthesis,
            fields.Predation(
                "zooplankton", "algae", attack="0.06 m^3/mg/day", handling="2 day", efficiency=1
            ),
            fields.Flow("algae", "nutrient", rate="0.05 /day"),
            fields.Flow("zooplankton", "nutrient", rate="0.1 /day"),
            *(
                fields.Diffusion(name, diffusivity="200 m^2/day", vertical="2 m^2/day")
                for name in start
            ),
            fields.Advection("algae", up="-0.2 m/day"),
            organisms.SelectHabitat("fish", "zooplankton", looks="10 /day", selection=2),
            ss.hybrid.Graze("fish", "zooplankton", appetite="60 mg/day", half_saturation=2),
            excrete,
        ],
    )
    return model if fish == "rule" else with_brain(model, shipped("lake-fish"))

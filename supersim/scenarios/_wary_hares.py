"""`boreal` with hares that decide each week, by a learned brain, whether to be wary of lynx.

A wary hare eats less, and is harder to find. Lynx search a cell at the mean exposure of its hares,
and take any of them alike, so a hare's own risk enters only its trait `fitness`. That is its
expected births less its expected deaths, and is what the brain was rewarded with.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import supersim as ss
from supersim.scenarios import _boreal_forest as boreal
from supersim.scenarios._shipped import shipped

COST = boreal.chosen(
    0.2, "share of its food that a wary hare forgoes", high=1, name="hare.wary_cost"
)
SHELTER = boreal.chosen(
    0.3, "share of its risk that a wary hare avoids", high=1, name="hare.wary_shelter"
)
HANDLING = replace(boreal.HANDLING, name="lynx.handling")


@ss.rule("hare", full_appetite=boreal.APPETITE, cost=COST, shelter=SHELTER)
def heed(me: Any, p: Any, world: Any) -> None:
    """Wariness lowers a hare's appetite, and its part in its cell's exposed hares."""
    me.wanted = p.full_appetite * (1 - p.cost * me.wary)
    ss.deposit(me, world.exposed, 1 - p.shelter * me.wary)


@ss.rule("hare", cost=COST)
def go_short(me: Any, p: Any, world: Any) -> None:
    """Its ration is a share of its full appetite."""
    me.willow_ration *= 1 - p.cost * me.wary


@ss.rule(
    "cells",
    name="lynx.stalk",
    full_search=replace(boreal.SEARCH, name="lynx.full_search"),
    handling=HANDLING,
)
def stalk(me: Any, p: Any, world: Any) -> None:
    """Lynx find exposed hares only. Danger is the death rate of a hare that is not wary."""
    hares, sweep = ss.count(me, world.hare), p.full_search / world.cell_size
    me.searched = p.full_search * (min(1.0, me.exposed / hares) if hares else 1.0)
    me.danger = ss.count(me, world.lynx) * sweep / (1 + sweep * p.handling * me.exposed)
    me.exposed = 0


@ss.rule("hare", shelter=SHELTER, **boreal.HARE_DEATHS)
def count_risks(me: Any, p: Any, world: Any) -> None:
    """Expected deaths, by lynx and otherwise, are taken from its fitness."""
    hunted = world.danger[me] * (1 - p.shelter * me.wary)
    me.fitness -= (hunted + boreal.hare_death_rate(p, me.willow_ration)) * world.dt


@ss.rule("hare", when=boreal.BREEDING, where="not is_young", fecundity=boreal.FECUNDITY)
def count_young(me: Any, p: Any, world: Any) -> None:
    """Expected births are added to its fitness."""
    me.fitness += p.fecundity * me.willow_ration * world.dt


def untrained(seed: int = 0) -> ss.brains.Brain:
    around = ("lynx", "hare", "willow", "temperature")
    return ss.brains.Brain(
        [*map(ss.brains.Here, around), ss.brains.Own("is_young")],
        acts=["wary"],
        width=16,
        seed=seed,
    )


def with_wary_hares(model: ss.Model, brain: ss.brains.Brain | None = None) -> ss.Model:
    built = model.state["hare"]
    assert isinstance(built, ss.Species)
    (hare,), _ = boreal.hares_as_individuals(built.per_record)
    traits = {
        "wanted": ss.Trait("kg/day", initial=boreal.chosen(0), doc="appetite this week"),
        "fitness": ss.Trait(initial=boreal.chosen(0, low=None), doc="expected births less deaths"),
    }
    fields = [
        ss.Field("exposed", doc="hares in the cell, each weighted by its exposure"),
        ss.Field("searched", unit="ha/day", doc="rate at which a lynx searches the cell"),
        ss.Field("danger", unit="1/year", doc="risk from lynx to a hare that is not wary"),
    ]
    think = ss.brains.Think("hare", brain or shipped("boreal-hare"))
    graze = ss.hybrid.Graze(
        "hare", "willow", appetite="wanted", half_saturation=boreal.HALF_SATURATION
    )
    hunt = ss.organisms.Hunt("lynx", "hare", search="searched", handling=boreal.HANDLING)
    parts = {
        "hare": [replace(hare, traits={**hare.traits, **traits}), *fields],
        graze.name: [think, heed, graze, go_short, count_young],
        hunt.name: [stalk, count_risks, hunt],
    }
    return model.replace(parts, doc="Hares learn when to be wary of lynx, at the cost of food.")

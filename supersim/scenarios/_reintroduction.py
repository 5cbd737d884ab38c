"""Ten animals at once, or four a year for three years? All values are chosen."""

from __future__ import annotations

from typing import Literal

import supersim as ss
from supersim import management, organisms

PLANS = {"once": {"start": 10}, "yearly": {"start": 4, "1 year": 4, "2 year": 4}}


def build(plan: Literal["once", "yearly"] = "once") -> ss.Model:
    releases = [
        management.Release(
            "lynx",
            name=f"release_{k}",
            when=when,
            amount=number,
            at=("30 km", "30 km"),
            traits={"age": "2 year"},
        )
        for k, (when, number) in enumerate(PLANS[plan].items(), 1)
    ]
    return ss.Model(
        name="reintroduction",
        doc="Released lynx spread out, hold territories, and breed only if they find a mate.",
        grid=ss.Grid((6, 6), cell="10 km"),
        step="1 month",
        duration="30 year",
        state=[ss.Species("lynx")],
        processes=[
            organisms.Sexes("lynx"),
            *releases,
            organisms.Disperse("lynx", dispersal_distance="12 km", where="age >= 1 year"),
            organisms.Territory("lynx", territories=2, where="has_dispersed"),
            organisms.HomeRange(
                "lynx", home_radius="3 km", home_time="10 day", where="has_territory"
            ),
            organisms.Walk(
                "lynx", diffusivity="50 km^2/year", where="has_dispersed and not has_territory"
            ),
            organisms.Survival("lynx", name="resident", survival=0.85, where="has_territory"),
            organisms.Survival("lynx", name="floater", survival=0.55, where="not has_territory"),
            organisms.Age("lynx", longevity="14 year"),
            organisms.Mate("lynx", mate_radius="12 km", maturity="2 year", when="1 May"),
            organisms.Litter(
                "lynx",
                litter=2,
                breeding=0.75,
                when="1 May",
                where="has_territory and age >= 2 year",
            ),
        ],
    )

"""Pairs of a true model and a materially wrong one, with the field work that might tell them apart.

All values are chosen. A builder's `tag` renames the processes that draw random numbers, which
gives the same model with other luck.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import supersim as ss
from supersim import fields, management, organisms
from supersim.inference import Data, Observation, collar, survey

YEAR = ss.unit("1 year")


def epidemic(
    tag: str = "", *, transmission: float = 1.7, recovery: float = 0.5, cases: float = 1.0
) -> ss.Model:
    start = {"susceptible": 763 - cases, "infected": cases, "recovered": 0}
    return ss.Model(
        step="1 day",
        duration="14 day",
        state=[ss.Field(name, initial=number) for name, number in start.items()],
        processes=[fields.Infection(*start, transmission=transmission, recovery=recovery)],
        observations={"infected": Observation("negative-binomial", dispersion=0.1)},
    )


def _count_voles(me: Any, p: Any, world: Any) -> None:
    years = (world.time + world.dt) / YEAR
    me.anomaly = p.memory * me.anomaly + p.noise * math.sqrt(1 - p.memory**2) * ss.normal(me)
    wave = p.swing * math.sin(2 * math.pi * (years / p.period - p.phase))
    me.vole = p.level * math.exp(wave + p.trend * (years - 20) + me.anomaly)


def voles(tag: str = "", **changes: float) -> ss.Model:
    usual = {"level": 100.0, "swing": 0.8, "period": 4.0, "phase": 0.0, "trend": 0.0}
    values = usual | {"noise": 0.25, "memory": 0.3} | changes
    return ss.Model(
        step="1 year",
        duration="40 year",
        state=[
            ss.Field("vole", initial=100, per="world"),
            ss.Field("anomaly", per="world", low=None),
        ],
        processes=[ss.rule("worlds", name=f"cycle{tag}", **values)(_count_voles)],
        observations={"vole": Observation("lognormal", sigma=0.2)},
    )


def herd(tag: str = "", *, birth: float = 0.3, death: float = 0.3) -> ss.Model:
    return ss.Model(
        step="1 year",
        duration="20 year",
        state=[ss.Species("deer", initial=300)],
        processes=[organisms.BirthDeath("deer", name=f"life{tag}", birth=birth, death=death)],
        observations={"deer": Observation("binomial", detection=0.6)},
    )


def fishery(tag: str = "", *, catch: float = 0.1, threshold: float = 200.0) -> ss.Model:
    """At the usual threshold it bears a catch of 0.14 a year, and collapses at 0.17."""
    growth = fields.Allee("cod", rate="1 /year", capacity=1000, threshold=threshold)
    return ss.Model(
        step="1 year",
        duration="40 year",
        state=[ss.Field("cod", initial=900)],
        processes=[growth, management.Harvest("cod", fraction=catch, when="every 1 year")],
        observations={"cod": Observation("negative-binomial", dispersion=0.05)},
    )


def invasion(
    tag: str = "",
    *,
    rate: float = 0.8,
    diffusivity: float = 0.3,
    east: float = 1.5,
    north: float = 0.0,
    at: float = 8,
) -> ss.Model:
    y, x = np.indices((20, 20))
    return ss.Model(
        grid=ss.Grid((20, 20), cell="1 km"),
        step="1 year",
        duration="8 year",
        state=[ss.Field("weed", initial=20.0 * (np.hypot(x - 10, y - at) < 1.5))],
        processes=[
            fields.Logistic("weed", rate=rate, capacity=20),
            fields.Diffusion("weed", diffusivity=diffusivity),
            fields.Advection("weed", east=east, north=north),
        ],
        observations={"weed": Observation("negative-binomial", dispersion=0.1)},
    )


def woodland(tag: str = "", *, selection: float = 1.0, prefers: str = "forest") -> ss.Model:
    rng = np.random.default_rng(0)
    maps = {
        name: np.where(np.kron(rng.random((8, 8)) < 0.3, np.ones((2, 2))), 1.0, 0.15)
        for name in ("forest", "marsh")
    }
    choice = organisms.SelectHabitat(
        "deer", prefers, name=f"choice{tag}", looks="4 /day", selection=selection
    )
    return ss.Model(
        grid=ss.Grid((16, 16), cell="200 m"),
        step="1 day",
        duration="60 day",
        state=[*(ss.Field(n, initial=m) for n, m in maps.items()), ss.Species("deer", initial=400)],
        processes=[choice],
        observations={"deer": Observation("binomial", detection=0.7)},
    )


def _walkers(*processes: ss.Process) -> ss.Model:
    return ss.Model(
        grid=ss.Grid((20, 20), cell="5 km"),
        step="1 day",
        duration="60 day",
        state=[ss.Species("deer", initial=40)],
        processes=processes,
    )


def strides(
    tag: str = "",
    *,
    stride: float = 300.0,
    straightness: float = 0.4,
    east: float = 0.0,
    north: float = 0.0,
) -> ss.Model:
    walk = {"stride": stride, "stride_time": "1 day", "straightness": straightness}
    return _walkers(
        organisms.CorrelatedWalk("deer", name=f"walk{tag}", **walk),
        organisms.Drift("deer", east=east, north=north),
    )


def home_range(tag: str = "", *, radius: float = 500.0, days: float = 2.0) -> ss.Model:
    return _walkers(
        organisms.HomeRange("deer", name=f"range{tag}", home_radius=radius, home_time=days)
    )


def _stride(me: Any, p: Any, world: Any) -> None:
    length = p.stride * math.exp(p.spread * ss.normal(me))
    heading = 2 * math.pi * ss.uniform(me)
    ss.move(me, length * math.cos(heading), length * math.sin(heading))


def bursts(tag: str = "", *, spread: float = 1.0) -> ss.Model:
    return _walkers(ss.rule("deer", name=f"go{tag}", stride="300 m", spread=spread)(_stride))


def _sites(width: float) -> dict[int, tuple[float, float]]:
    return dict(enumerate(map(tuple, np.random.default_rng(1).uniform(0, width, (40, 2)))))


def _collars(model: ss.Model, seed: int) -> Data:
    return Data(tracks={"deer": collar(model, "deer", range(1, 61), seed=seed)})


#: For each builder, the surveys of it by their form.
SURVEYS: dict[Callable[..., ss.Model], dict[str, Callable[..., Any]]] = {
    epidemic: {"series": partial(survey, times=range(1, 15))},
    voles: {"series": partial(survey, times=range(1, 41))},
    herd: {"series": partial(survey, times=range(1, 21))},
    fishery: {"series": partial(survey, times=range(1, 41))},
    invasion: {
        "sites": partial(survey, times=range(1, 9), sites=_sites(20_000)),
        "maps": partial(survey, times=[2, 5, 8], maps=True),
    },
    woodland: {
        "sites": partial(survey, times=[20, 30, 40, 50, 60], sites=_sites(3200)),
        "maps": partial(survey, times=[30, 60], maps=True),
        "tracks": _collars,
    },
    **{build: {"tracks": _collars} for build in (strides, home_range, bursts)},
}


class Pair(NamedTuple):
    fault: str
    form: str
    what: str
    build: Callable[..., ss.Model]
    wrong: dict[str, Any]
    true: dict[str, Any] = {}  # noqa: RUF012 (never changed)


_FLAT = {"swing": 0.0}
_AVOIDS, _MARSH = {"selection": -1.0}, {"prefers": "marsh"}
_SLOW = {"radius": 1500.0, "days": 24.0}  # with the same daily step as the usual range
PAIRS = [
    Pair("timing", "series", "An epidemic peaks 3 days late", epidemic, {"cases": 0.03}),
    Pair("timing", "series", "An epidemic peaks 2 days early", epidemic, {"cases": 11.0}),
    Pair("timing", "series", "Transmission is 30% lower", epidemic, {"transmission": 1.2}),
    Pair("timing", "series", "A cycle of 5 years, for 4", voles, {"period": 5.0}),
    Pair(
        "timing",
        "series",
        "A stock collapses a decade early",
        fishery,
        {"catch": 0.25},
        {"catch": 0.18},
    ),
    Pair("timing", "sites", "An invader grows half as fast", invasion, {"rate": 0.4}),
    Pair("phase", "series", "Half a cycle out", voles, {"phase": 0.5}),
    Pair("phase", "series", "A quarter of a cycle out", voles, {"phase": 0.25}),
    Pair(
        "phase",
        "series",
        "A fifth of a 10-year cycle out",
        voles,
        {"period": 10.0, "phase": 0.2},
        {"period": 10.0},
    ),
    Pair("trend", "series", "A cycle's 3% decline is missed", voles, {}, {"trend": -0.03}),
    Pair(
        "trend",
        "series",
        "A 2% rise for a 2% decline",
        voles,
        _FLAT | {"trend": 0.02},
        _FLAT | {"trend": -0.02},
    ),
    Pair("trend", "series", "A herd's 6% decline is missed", herd, {}, {"death": 0.36}),
    Pair("level", "series", "A cycle is 35% too low", voles, {"level": 65.0}),
    Pair("variance", "series", "2.5 times the noise", voles, _FLAT | {"noise": 0.625}, _FLAT),
    Pair(
        "variance",
        "series",
        "A third of the noise",
        voles,
        _FLAT | {"noise": 0.2},
        _FLAT | {"noise": 0.6},
    ),
    Pair("variance", "series", "Half of a cycle's swing", voles, {"swing": 0.4}),
    Pair("variance", "tracks", "Steps vary half as much", bursts, {"spread": 0.5}),
    Pair("variance", "tracks", "Steps vary twice as much", bursts, {}, {"spread": 0.5}),
    Pair(
        "tipping point",
        "series",
        "A stock collapses, but should not",
        fishery,
        {"catch": 0.17},
        {"catch": 0.14},
    ),
    Pair(
        "tipping point",
        "series",
        "A stock's collapse is missed",
        fishery,
        {"catch": 0.14},
        {"catch": 0.17},
    ),
    Pair(
        "tipping point", "series", "Its threshold is twice as high", fishery, {"threshold": 400.0}
    ),
    Pair(
        "dispersal", "sites", "An invader diffuses 3 times as fast", invasion, {"diffusivity": 0.9}
    ),
    Pair("dispersal", "maps", "It diffuses a third as fast", invasion, {"diffusivity": 0.1}),
    Pair("dispersal", "maps", "It diffuses twice as fast", invasion, {"diffusivity": 0.6}),
    Pair("dispersal", "tracks", "Strides are 50% longer", strides, {"stride": 450.0}),
    Pair("dispersal", "tracks", "Paths are straighter", strides, {"straightness": 0.8}),
    Pair("dispersal", "tracks", "Ranges are 3 times as wide, at the same step", home_range, _SLOW),
    Pair("direction", "sites", "The wind is reversed", invasion, {"east": -1.5}),
    Pair("direction", "maps", "The wind is turned by 90°", invasion, {"east": 0.0, "north": 1.5}),
    Pair("direction", "maps", "An invasion starts 3 km away", invasion, {"at": 11}),
    Pair(
        "direction", "tracks", "A migration is reversed", strides, {"east": -150.0}, {"east": 150.0}
    ),
    Pair(
        "direction",
        "tracks",
        "A migration is turned by 90°",
        strides,
        {"north": 150.0},
        {"east": 150.0},
    ),
    Pair("habitat", "sites", "Deer avoid the forest that they seek", woodland, _AVOIDS),
    Pair("habitat", "sites", "They seek marsh in its place", woodland, _MARSH),
    Pair("habitat", "maps", "They select half as strongly", woodland, {"selection": 0.5}),
    Pair("habitat", "maps", "They seek marsh in its place", woodland, _MARSH),
    Pair("habitat", "tracks", "They avoid the forest", woodland, _AVOIDS),
    Pair("habitat", "tracks", "They seek marsh in its place", woodland, _MARSH),
]

"""Nicholson's (1957) sheep blowflies, by the delayed model of Wood (2010), as in R's pomp.

Time is in the experiment's days. The flies follow the counts until day 14, which sets the past of
the model, so the likelihood is that of the later counts. See datasets/README.md.
"""

from __future__ import annotations

import math
from typing import Any

import supersim as ss

DAY = ss.unit("day")
SOURCE = "published: Ionides 2011, as pomp gives it"
#: Nicholson's counts on days 0, 2, ... 14.
FIRST_COUNTS = (948.0, 942.0, 911.0, 858.0, 801.0, 676.0, 504.0, 397.0)
# Days 16 to 34 and 380 to 398, as a fit would remember them.
_EARLY = "b17ef6d14ec9599ff5ca38f7785f3ec7c23560695f9c4ab059e19706624b60c5e29c9c1886e50149"
_LATE = "2af4dd48f65ccfbf37b7351015a26c6fab5e292d48a1a7566ea2fdb304d19fde3c1b7053188c1fdc"
_COUNTS = [
    {"times": _EARLY, "number": 10, "hash": "c6"},
    {"times": _LATE, "number": 10, "hash": "9e"},
]


def fitted(name: str, value: Any, doc: str) -> ss.Parameter:
    return ss.Parameter(doc=doc, value=value, above=0, name=f"adults.{name}", source=SOURCE)


PARAMETERS: dict[str, Any] = {
    "fecundity": fitted("fecundity", "3.2838 /day", "recruits from each adult when rare (P)"),
    "crowding": fitted("crowding", 679.94, "adults that give the most recruits (N₀)"),
    "mortality": fitted("mortality", "0.16073 /day", "death rate of adults (δ)"),
    "birth_noise": fitted("birth_noise", 1.3512, "relative sd of a day's fecundity (σ_P)"),
    "death_noise": fitted("death_noise", 0.74677, "relative sd of a day's death rate (σ_d)"),
}


def luck(me: Any, sd: float, dt: float) -> float:
    """Gamma noise with a mean of 1, whose mean over a day has this sd."""
    variance = sd * sd * DAY / dt
    return ss.gamma(me, 1 / variance, variance)


@ss.rule("worlds", **PARAMETERS)
def renew(me: Any, p: Any, world: Any) -> None:
    """The eggs of `adults.delay` ago emerge, and adults die, each at a rate with gamma noise."""
    surveys = (world.time + world.dt) / (2 * DAY)
    if surveys < len(FIRST_COUNTS) - 1 + 1e-9:
        k = min(int(surveys), len(FIRST_COUNTS) - 2)
        me.adults = FIRST_COUNTS[k] + (surveys - k) * (FIRST_COUNTS[k + 1] - FIRST_COUNTS[k])
        return
    laying = p.fecundity * me.adults_ago * math.exp(-me.adults_ago / p.crowding)
    recruits = laying * world.dt * luck(me, p.birth_noise, world.dt)
    survival = math.exp(-p.mortality * world.dt * luck(me, p.death_noise, world.dt))
    me.adults = ss.poisson(me, recruits) + ss.binomial(me, round(me.adults), survival)


def build() -> ss.Model:
    delay = ss.Parameter(value="14 day", source="published: as pomp fixes it")
    dispersion = ss.Parameter(value=0.026649**2, source=SOURCE)
    estimated = [*(p.name for p in PARAMETERS.values()), "adults.dispersion"]
    return ss.Model(
        name="blowflies",
        doc="Nicholson's blowflies, which cycle because crowding acts on recruits two weeks later.",
        step="1 day",
        duration="398 day",
        state=[ss.Field("adults", initial=FIRST_COUNTS[0], per="world", doc="adult flies")],
        processes=[ss.fields.Delay("adults", delay=delay, longest="20 day"), renew],
        observations={
            "adults": ss.inference.Observation("negative-binomial", dispersion=dispersion)
        },
        fitted_to=[{"parameters": estimated, "counts": {"adults": _COUNTS}}],
    )

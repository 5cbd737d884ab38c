"""The Lotka-Volterra equations, in thousands of Hudson's Bay pelts from 1900."""

from __future__ import annotations

from typing import Any

import supersim as ss
from supersim.scenarios._pelts import PELTS

SOURCE = "published: rounded from the reference fit to the 1900-1920 pelts"
# Those of the reference fit: see datasets/README.md.
PRIORS = {
    "hare.growth": "normal(1, 0.5)",
    "hare.predation": "normal(0.05, 0.05)",
    "lynx.mortality": "normal(1, 0.5)",
    "lynx.gain": "normal(0.05, 0.05)",
    "hare.initial": "lognormal(log(10), 1)",
    "lynx.initial": "lognormal(log(10), 1)",
    "hare.sigma": "lognormal(-1, 1)",
    "lynx.sigma": "lognormal(-1, 1)",
}


def rate(name: str, value: float, doc: str) -> ss.Parameter:
    return ss.Parameter("1/year", doc, value=value, low=0, name=name, source=SOURCE)


@ss.rates(
    alpha=rate("hare.growth", 0.55, "growth rate of hares without lynx (α)"),
    beta=rate("hare.predation", 0.028, "death rate of hares for each thousand lynx (β)"),
    gamma=rate("lynx.mortality", 0.8, "death rate of lynx without hares (γ)"),
    delta=rate("lynx.gain", 0.024, "birth rate of lynx for each thousand hares (δ)"),
)
def predation(du: Any, u: Any, p: Any) -> None:
    """hare' = (α - β lynx) hare, and lynx' = (δ hare - γ) lynx."""
    du.hare += (p.alpha - p.beta * u.lynx) * u.hare
    du.lynx += (p.delta * u.hare - p.gamma) * u.lynx


def build() -> ss.Model:
    return ss.Model(
        name="lotka-volterra",
        doc="Hares and lynx as two equations, in thousands of pelts.",
        duration="20 year",
        state=[
            ss.Field(
                "hare", initial=ss.Parameter(value=34, source=SOURCE), doc="thousands of hares"
            ),
            ss.Field(
                "lynx", initial=ss.Parameter(value=5.9, source=SOURCE), doc="thousands of lynx"
            ),
        ],
        processes=[predation],
        observations={
            name: ss.inference.Observation(
                "lognormal", sigma=ss.Parameter(value=0.25, source=SOURCE)
            )
            for name in ("hare", "lynx")
        },
        priors=PRIORS,
        fitted_to=[{"parameters": list(PRIORS), "counts": PELTS}],
    )

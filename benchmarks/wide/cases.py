"""The size at which each model is timed, and its target.

A model is a function of a size. It returns the `ss.Model`, the output that is its answer, and
whether that output is a sum over the steps. All of their parameters' values are chosen.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from individuals import contact, grazing, pursuit, schelling, selection
from lattices import fire, plankton, spots, spread
from populations import evolution, ricker, sir

import supersim as ss


@dataclass(frozen=True)
class Case:
    build: Callable[[int], tuple[ss.Model, str, bool]]
    scale: str
    size: int
    steps: int
    worlds: int = 1
    #: The least share of C's speed that is wanted.
    least: float = 0.7
    #: For a model without chance, how far its answer may be from C's, as a share of that.
    tolerance: float | None = None
    #: Whether it records as `ss.run` does by default, and not the start and the end alone.
    records_every_step: bool = False

    @property
    def name(self) -> str:
        return self.build.__name__

    def __str__(self) -> str:
        worlds = f", {self.worlds:,} worlds" * (self.worlds > 1)
        records = ", all recorded" * self.records_every_step
        return f"{self.name}, {self.scale} ({self.size:,}{worlds}, {self.steps:,} steps{records})"


#: C takes reaction and diffusion together, and SuperSim may take them in turn.
SPLITTING = 0.01

CASES = [
    Case(contact, "small", 200, 60, worlds=500),
    Case(contact, "large", 200_000, 60),
    Case(ricker, "small", 1, 200_000, least=0.25),
    Case(ricker, "large", 1, 200, worlds=100_000),
    Case(selection, "small", 10, 20_000),
    Case(selection, "large", 20_000, 200),
    Case(spots, "small", 32, 10_000, tolerance=SPLITTING),
    Case(spots, "large", 512, 500, tolerance=SPLITTING),
    Case(spread, "small", 20, 200_000, tolerance=1e-9),
    Case(spread, "large", 1000, 100, tolerance=1e-9),
    Case(schelling, "small", 30, 10_000),
    Case(schelling, "large", 500, 40),
    Case(fire, "small", 50, 5000),
    Case(fire, "large", 700, 40),
    Case(sir, "small", 1000, 300_000),
    Case(sir, "large", 100_000, 365, worlds=2000),
    Case(evolution, "small", 200, 20_000),
    Case(evolution, "small", 200, 20_000, records_every_step=True),
    Case(evolution, "large", 200_000, 40),
    Case(pursuit, "small", 250, 10_000),
    Case(pursuit, "large", 100_000, 40),
    Case(grazing, "small", 30, 20_000),
    Case(grazing, "large", 700, 60),
    Case(plankton, "small", 20, 15_000, tolerance=SPLITTING),
    Case(plankton, "large", 300, 100, tolerance=SPLITTING),
]

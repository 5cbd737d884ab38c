"""Random combinations of built-in processes, at a day, a week, a month and a year.

The right answer is that of the same model in discrete time, with no sub-steps, at a step of three
hours. `python -m verification.steps FIRST LAST` prints the worst figure of each of those models.
"""

from __future__ import annotations

import random
import sys
import time
from typing import NamedTuple

import numpy as np

import supersim as ss
from supersim import fields, hybrid, management, organisms
from verification.check import Check, Finding

STEPS = {"1 day": 365, "1 week": 364, "1 month": 365.25, "1 year": 365.25}  # and the days in a run
FINE = "3 hour"
SIDE, DEER = 6, 150


def random_model(seed: int) -> ss.Model:
    """Grass, deer, and perhaps wolves and a pathogen, with about half of what could act on them."""
    source = random.Random(seed)

    def some(low: float, high: float, unit: str = "") -> str:
        return f"{low * (high / low) ** source.random():.3g} {unit}".strip()

    def maybe(chance: float, *processes: ss.Process) -> list[ss.Process]:
        return list(processes) if source.random() < chance else []

    cell = source.choice([200, 500, 1000])
    area = (SIDE * cell / 1000) ** 2  # in km²

    def spreading() -> str:  # across a cell in from two days to a year
        return some(cell**2 / 4e6, 180 * cell**2 / 4e6, "km^2/year")

    growth = source.choice([fields.Logistic, fields.Regrowth])
    season = source.choice([None, None, "1 Apr to 30 Sep"])
    movers = [
        organisms.Walk("deer", diffusivity=spreading()),
        organisms.SelectHabitat("deer", "cover", looks=some(0.02, 0.5, "/day")),
        organisms.HomeRange("deer", home_radius=f"{cell} m", home_time=some(5, 60, "day")),
        organisms.Drift("deer", east=some(0.005 * cell, 0.1 * cell, "m/day")),
    ]
    crop = 1000 * area * 100 / DEER / 365  # kg a day, at which the herd eats it all in a year
    graze = hybrid.Graze(
        "deer",
        "grass",
        appetite=some(0.1 * crop, 1.5 * crop, "kg/day"),
        half_saturation=some(100, 600, "kg/ha"),
    )
    metabolism = organisms.Metabolism(
        "deer",
        upkeep="10 MJ/day",
        reserve=some(300, 1500, "MJ"),
        ration="grass_ration",
        ration_energy=some(14, 30, "MJ/day"),
    )
    disease = organisms.Disease(
        "deer", transmission=some(0.02, 0.25, "/day"), recovery=some(0.01, 0.08, "/day")
    )
    hunt = organisms.Hunt(
        "wolf",
        "deer",
        search=some(0.02 * area, 0.4 * area, "km^2/year"),
        handling=some(1, 8, "day"),
    )
    processes = [
        *maybe(0.8, growth("grass", rate=some(0.5, 6, "/year"), capacity=1500, when=season)),
        *maybe(0.4, fields.Diffusion("grass", diffusivity=spreading())),
        *maybe(0.7, source.choice([movers[0], *movers])),
        *maybe(0.6, graze, *maybe(0.3, metabolism)),
        *maybe(0.6, organisms.BirthDeath("deer", birth=some(0.2, 1.5), death=some(0.1, 1))),
        *maybe(0.25, organisms.Survival("deer", survival=some(0.4, 0.95))),
        *maybe(
            0.4,
            organisms.Crowding(
                "deer", crowding=some(0.2, 1.5), capacity=some(100 / area, 400 / area)
            ),
        ),
        *maybe(0.2, organisms.Age("deer")),
        *maybe(0.15, organisms.Develop("deer", [some(0.5, 4)])),
        *maybe(
            0.35,
            disease,
            management.Change("deer.is_infected", to=1, fraction=0.1, when="start"),
        ),
        *maybe(0.35, hunt, *maybe(0.8, organisms.Walk("wolf", diffusivity=spreading()))),
        *maybe(
            0.3,
            hybrid.Shed("deer", "dung", shedding="1 kg/day"),
            fields.Decay("dung", loss=some(0.005, 0.15, "/day")),
            *maybe(0.4, fields.Diffusion("dung", diffusivity=spreading())),
        ),
        *maybe(0.25, management.Harvest("deer", fraction=some(0.1, 0.5), when="20 Oct")),
        *maybe(0.2, organisms.Litter("deer", litter=some(0.2, 1), when="15 May")),
    ]
    source.shuffle(processes)
    shape, chance = (SIDE, SIDE), np.random.default_rng(seed)
    return ss.Model(
        grid=ss.Grid(shape, cell=cell, boundary=source.choice(["periodic", "reflecting"])),
        step="1 day",
        state=[
            ss.Field("grass", unit="kg/ha", initial=chance.uniform(200, 1500, shape)),
            ss.Field("cover", initial=chance.uniform(1, 4, shape)),
            ss.Field("dung", unit="kg/ha"),
            ss.Species("deer", initial=DEER),
            ss.Species("wolf", initial=6),
        ],
        processes=processes,
    )


class Comparison(NamedTuple):
    name: str
    step: str
    mean: float
    right: float
    #: 5% of the right mean, or four standard errors of the difference if that is more.
    allowed: float

    @property
    def miss(self) -> float:
        return abs(self.mean - self.right) / self.allowed


def compared(seed: int, replicates: int = 16) -> list[Comparison]:
    """Each total and mean after a year, at each step."""
    model = random_model(seed)
    traits = model.state["deer"].traits.keys() & {"age", "stage", "energy", "is_recovered"}
    names = [
        "grass.total",
        "dung.total",
        "deer.total",
        *(f"deer.{t}.total" for t in sorted(traits)),
    ]
    options = {"record": names, "replicates": replicates, "threads": 1}
    live = ss.Simulation(
        model.replace(step=FINE, discrete=True), replicates=replicates, seed=seed, threads=1
    )
    fine, found = {}, []
    for days in sorted(set(STEPS.values())):
        live.advance(f"{days * 86_400 - live.time} s")
        fine[days] = live.look(names)
    for step, days in STEPS.items():
        run = ss.run(model.replace(step=step), "1 year", every="1 year", seed=seed, **options)
        for name in names:
            ours, right = run[name].values[:, -1], fine[days][name].values.ravel()
            error = np.sqrt((ours.var(ddof=1) + right.var(ddof=1)) / replicates)
            if allowed := max(0.05 * abs(right.mean()), 4 * error):
                found.append(Comparison(name, step, ours.mean(), right.mean(), allowed))
    return found


def random_combinations(is_full: bool) -> Check:
    found = [one for seed in range(1000, 1240 if is_full else 1006) for one in compared(seed)]
    findings = []
    for step in STEPS:
        own = [one for one in found if one.step == step]
        beyond = sum(one.miss > 1 for one in own)
        findings.append(
            Finding(f"of {len(own):,} means at {step}, those beyond the limit", beyond, 0, 0)
        )
    pairs = np.array([(one.right, one.mean) for one in found if min(one.right, one.mean) > 0])
    line = np.log10([pairs.min(), pairs.max()])
    axes = "log of the mean at 3 hours", "at a day, week, month or year"
    return Check("Random combinations", findings, axes, tuple(np.log10(pairs.T)), (line, line))


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        begun = time.process_time()
        worst = max(compared(seed), key=lambda one: one.miss)
        print(
            f"{seed}: {worst.miss:.2f} of the limit, in {worst.name} at {worst.step}: "
            f"{worst.mean:.5g} for {worst.right:.5g} ({time.process_time() - begun:.0f} s)",
            flush=True,
        )

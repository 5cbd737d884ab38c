"""How each built-in process's time grows with its world, at a fixed density, on one thread.

With tests/ on the path: python benchmarks/built_ins.py [the beginnings of some cases' names]
"""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import catalogue as c
import numpy as np
import shapely
import torch
from rounds import compare, in_turn

import supersim as ss
from supersim import fields as f, hybrid as h, management as m, organisms as o

#: Copies of the catalogue's world along y and x. Each is ten times the last, from 120 cells.
TILES = [(2, 2), (5, 8), (20, 20), (50, 80)]
LONG_ENOUGH = 0.05  # seconds for two steps, beyond which no larger world is tried
EDGES = ("periodic", "reflecting", "absorbing")


def roads(tiles: tuple[int, int]) -> list[Any]:
    north, east = 500 * tiles[0], 600 * tiles[1]
    lines = [[(0, y), (east, y + 300)] for y in range(100, north, 500)]
    return [
        c.WALK,
        o.Crossing("deer", shapely.MultiLineString(lines), mortality=0.01, stride="40 m"),
    ]


def options() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each one's name, its processes or what makes them for a size, and what its grid changes."""
    for kernel in ("gaussian", "exponential", "student"):
        jump = partial(f.Dispersal, "a", kernel=kernel, when=c.PULSE)
        yield f"Dispersal, {kernel}, far", [jump(distance="20 km")], {}
        for edge in EDGES:
            grid = {"boundary": edge, "mask": None}
            yield f"Dispersal, {kernel}, {edge}", [jump(distance="300 m")], grid
    for name, rate in (("slow", "3000 m^2/day"), ("fast", "1 km^2/day")):
        yield f"Diffusion, {name}, open", [f.Diffusion("a", diffusivity=rate)], {"mask": None}
    yield "Diffusion, fast", [f.Diffusion("a", diffusivity="1 km^2/day")], {}
    yield "Graze, lightly", [h.Graze("deer", "a", appetite="0.1 kg/day", half_saturation=5)], {}
    landscape = partial(f.Landscape, "b", extent="200 m", when=c.PULSE)
    # In the catalogue these act only at the start, or all their animals die in the first steps.
    yield "Age", [o.Age("deer")], {}
    yield "Metabolism", [o.Metabolism("deer", upkeep=0.1, reserve=10)], {}
    yield "Sexes", [c.LITTER, c.SEXES], {}
    yield "Landscape", [landscape(average=20, spread=9)], {}
    yield "Landscape, patches", [landscape(cover=0.3)], {}
    # Each fire crosses the whole map, so a map of any size gets as many of them.
    fire = partial(f.Fire, "a", spread=0.7, consumed=0.1)
    yield "Fire, spanning", lambda n: [fire(ignition=f"{10 / n[0] / n[1]} /km^2/day")], {}
    few_males, young = o.Sexes("deer", female_share=0.97), o.Age("deer")
    yield "Mate, anywhere", [c.SEXES, o.Mate("deer")], {}
    yield "Mate, anywhere, few males", [few_males, o.Mate("deer")], {}
    yield "Mate, anywhere, none of age", [c.SEXES, young, o.Mate("deer", maturity=2)], {}
    for radius in ("150 m", "1 km"):
        yield f"Mate, within {radius}", [c.SEXES, c.WALK, o.Mate("deer", mate_radius=radius)], {}
    yield "Parentage, few males", [few_males, c.LITTER, c.PARENTAGE], {}
    yield "Parentage, no males", [o.Sexes("deer", female_share=1), c.LITTER, c.PARENTAGE], {}
    yield "Litter, grouped", [o.Litter("vole", litter=0.2, when=c.PULSE)], {}
    yield "BirthDeath, single", [o.BirthDeath("deer", birth="0.2 /day", death="0.2 /day")], {}
    yield "Walk, open", [c.WALK], {"mask": None}
    yield "Crossing, many roads", roads, {}
    cull = partial(m.Harvest, fraction=0.05, above=1, when=c.PULSE)
    yield "Harvest, single", [cull("deer")], {}
    yield "Harvest, field", [cull("a")], {}
    yield "Release, field", [m.Release("a", amount=5, when=c.PULSE)], {}
    yield "Release, many", lambda n: [m.Release("deer", amount=n[0] * n[1], when=c.PULSE)], {}
    yield "Change, field", [m.Change("a", times=1.1, fraction=0.5, when=c.PULSE)], {}


def cases() -> dict[str, tuple[Any, dict[str, Any]]]:
    found: dict[str, tuple[Any, dict[str, Any]]] = {}
    for use in c.USES:
        name = type(use[-1]).__name__
        found[f"{name}, again" if name in found else name] = use, {}
    return dict(sorted((found | {name: (use, grid) for name, use, grid in options()}).items()))


def started(use: Any, grid: dict[str, Any], tiles: tuple[int, int]) -> ss.Simulation:
    model = c.world(use(tiles) if callable(use) else use, mask := np.tile(c.MASK, tiles))
    usual = {"cell": "100 m", "boundary": ("periodic", "reflecting"), "mask": mask}
    copies = tiles[0] * tiles[1]
    model = model.replace(grid=ss.Grid(mask.shape, **usual | grid))
    model = model.with_params({"deer.initial": 60 * copies, "vole.initial": 3000 * copies})
    if "deer.litter" in model.parameters:  # or the density would not stay fixed
        model = model.with_params({"deer.litter": 0.05})
    live = ss.Simulation(model, seed=1, threads=1)
    live.step(2)
    return live


def two_steps(live: ss.Simulation, _: int = 0) -> float:
    """In seconds of the processor. A pulse acts in one of them."""
    start = time.process_time()
    live.step(2)
    return time.process_time() - start


def main(wanted: tuple[str, ...] = ()) -> None:
    torch.set_num_threads(1)
    for name, (use, grid) in cases().items():
        if wanted and not name.startswith(wanted):
            continue
        with warnings.catch_warnings(action="ignore"):  # students are beyond what they have seen
            worlds = [started(use, grid, TILES[0])]
            for tiles in TILES[1:]:
                worlds = [worlds[-1], started(use, grid, tiles)]
                if max(map(two_steps, worlds)) > LONG_ENOUGH:
                    break
            small, large = in_turn(*(partial(two_steps, live) for live in worlds), rounds=3)
        cells, each = 30 * tiles[0] * tiles[1], min(large) / 2 * 1e9
        what = f"{name}, to {cells:,} cells ({each / cells:,.1f} ns a cell and step)"
        compare(what, large, small, "s", most=13)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))

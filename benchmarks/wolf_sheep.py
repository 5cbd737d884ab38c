"""Time `wolf-sheep` against hand-written C and Mesa, and check that all simulate the same thing."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
from rounds import agree, compare, in_turn

import supersim as ss

HERE = Path(__file__).parent
STEPS, REFERENCE_WORLDS, CHECKED_STEPS = 100, 1000, (10, 25, 50, 100)
UNIT = "million organism-steps a second"
#: The side of a world, and how many.
SMALL, LARGE = (100, 256), (1000, 1)


def compiled(folder: str) -> list[str]:
    program = str(Path(folder, "wolf_sheep"))
    flags = ["-O3", "-march=native", str(HERE / "wolf_sheep.c"), "-o", program, "-lm"]
    subprocess.run([os.environ.get("CC", "cc"), *flags], check=True)
    return [program]


def baseline(command: list[str], size: int, worlds: int, seed: int, steps: int = STEPS) -> Any:
    return json.loads(subprocess.check_output([*command, *map(str, (size, steps, worlds, seed))]))


def their_speed(command: list[str], size: int, worlds: int, seed: int) -> float:
    figures = baseline(command, size, worlds, seed)
    return figures["organism_steps"] / figures["seconds"] / 1e6


def run(size: int, worlds: int, seed: int, steps: int = STEPS, **how: Any) -> xr.Dataset:
    model = ss.scenarios.load("wolf-sheep", size=size)
    return ss.run(model, f"{steps} day", replicates=worlds, seed=seed, progress=False, **how)


def our_speed(size: int, worlds: int, seed: int, **how: Any) -> float:
    """With building the model, set-up, and a record of every step."""
    start = time.perf_counter()
    result = run(size, worlds, seed, **how)
    seconds = time.perf_counter() - start
    alive = (result["sheep.total"] + result["wolf.total"]).isel(time=slice(STEPS))
    return alive.sum().item() / seconds / 1e6


def check_counts(c: list[str]) -> None:
    small, large = run(*SMALL, seed=1), run(*LARGE, seed=1)
    gaps: list[list[float]] = [[], []]
    for step in CHECKED_STEPS:
        reference = baseline(c, SMALL[0], REFERENCE_WORLDS, 1, step)
        others = baseline(c, LARGE[0], 4, 1, step)
        for name in ("sheep", "wolf", "grass"):
            ours, (mean, sd) = small[f"{name}.total"].values[:, step], reference[name]
            error = (ours.var(ddof=1) / len(ours) + sd**2 / REFERENCE_WORLDS) ** 0.5
            gaps[0].append(abs(ours.mean() - mean) / error)
            # A hundred times the area has ten times the spread, and C's mean is of four worlds.
            gap = large[f"{name}.total"].values[0, step] - others[name][0]
            gaps[1].append(abs(gap) / (10 * sd * 1.25**0.5))
    for what, own in zip(("small worlds", "the large world"), gaps, strict=True):
        agree(f"Largest of 12 gaps from C's counts, in {what}", max(own), 4, " standard errors")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        c = compiled(folder)
        check_counts(c)
        for what, case in (("256 worlds of 100²", SMALL), ("One world of 1000²", LARGE)):
            one, theirs, two = in_turn(
                partial(our_speed, *case, threads=1),
                partial(their_speed, c, *case),
                partial(our_speed, *case, threads=2),
            )
            compare(f"{what}, to C", one, theirs, UNIT, least=1.0)
            compare(f"{what}, two threads to one", two, one, UNIT, least=1.8)
    mesa = [sys.executable, str(HERE / "wolf_sheep_mesa.py")]
    speeds = in_turn(
        partial(our_speed, *SMALL, threads=1), partial(their_speed, mesa, 100, 1), rounds=1
    )
    compare("256 worlds of 100², to Mesa", *speeds, UNIT, least=200)


if __name__ == "__main__":
    main()

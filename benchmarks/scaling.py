"""How time and memory grow, on one thread, and how soon the command line answers."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import built_ins
from rounds import compare, in_turn, judge, seconds
from wolf_sheep import baseline, compiled, run

import supersim as ss

TEN_MILLION = """
import resource, supersim as ss
model = ss.scenarios.load("wolf-sheep", size=1000).with_params({"sheep.initial": 7e6,
    "wolf.initial": 3e6, "sheep.breed": 0.02, "wolf.breed": 0.02})
ss.run(model, "5 day", seed=1, memory="8 GB")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
TRACKS = """
import resource, sys, psutil, supersim as ss
plan = {"replicates": 100, "seed": 1, "threads": 1, "record": "sheep.tracks"}
ss.run(model := ss.scenarios.load("wolf-sheep", size=40), "1 day", **plan)
before = psutil.Process().memory_info().rss
fixes = ss.run(model, "200 day", **plan).sizes["sheep.fix"]
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(fixes, peak * (1 if sys.platform == "darwin" else 1024) - before)
"""


def timed(size: int, worlds: int, steps: int, seed: int) -> float:
    return seconds(lambda: run(size, worlds, seed, steps, threads=1))


@ss.rule("ant", when="start", spread=1.0)
def huddle(me: Any, p: Any, world: Any) -> None:
    ss.move(me, 500 + p.spread * ss.normal(me) - me.x, 500 + p.spread * ss.normal(me) - me.y)


@ss.rule("ant")
def search(me: Any, p: Any, world: Any) -> None:
    me.gap = ss.distance(me, world.ant[ss.nearest(me, world.ant)])
    ss.catch(me, world.ant, 50.0, number=0.01)


def crowd(ants: int, spread: float, seed: int) -> float:
    model = ss.Model(
        grid=ss.Grid((10, 10), cell=100),
        step="1 s",
        state=[ss.Species("ant", initial=ants, traits={"gap": ss.Trait()})],
        processes=[huddle, search],
    ).with_params({"ant.spread": spread})
    return seconds(lambda: ss.run(model, "3 s", seed=seed, threads=1))


def main() -> None:
    # These come first, since a child's peak is at least what its parent's has been.
    peak = int(subprocess.check_output([sys.executable, "-c", TEN_MILLION]))
    peak *= 1 if sys.platform == "darwin" else 1024
    judge("Ten million animals, in GB", peak / 1e9, "the peak of the whole process", most=1.5)
    fixes, peak = map(int, subprocess.check_output([sys.executable, "-c", TRACKS]).split())
    judge("Tracks in memory, in bytes a fix", peak / fixes, f"the peak, of {fixes:,}", most=64)

    timed(100, 1, 2, 0), crowd(100, 1, 0)
    few, worlds, steps = in_turn(
        *(partial(timed, 100, *case) for case in [(20, 100), (200, 100), (20, 1000)]), rounds=3
    )
    compare("Ten times the worlds", worlds, few, "s", most=13)
    compare("Ten times the steps", steps, few, "s", most=13)
    with tempfile.TemporaryDirectory() as folder:
        c = compiled(folder)
        for small, large in ((316, 1000), (1000, 3162)):
            ours, more, theirs, their_more = in_turn(
                *(partial(timed, size, 1, 100) for size in (small, large)),
                *(lambda s, n=n: baseline(c, n, 1, s)["seconds"] for n in (small, large)),
                rounds=3,
            )
            in_c = median(b / a for a, b in zip(theirs, their_more, strict=True))
            compare(f"From {small}² cells to {large}², beside C", more, ours, "s", most=in_c)

        command = [str(Path(sys.executable).with_name("supersim"))]
        small_run = [*command, "run", "wolf-sheep", "--out", f"{folder}/a.nc"]
        for what, words, most in (
            ("A second run", small_run, 6),
            ("--help", [*command, "--help"], 0.5),
        ):
            call = partial(subprocess.run, words, check=True, capture_output=True)
            times = [seconds(call) for _ in range(4)][1:]
            judge(f"{what}, in seconds", median(times), f"slowest {max(times):.2f}", most=most)

    for what, spread in (("within metres", 1), ("on one point", 0)):
        times = in_turn(*(partial(crowd, n, spread) for n in (200_000, 20_000)), rounds=3)
        compare(f"Ten times a crowd {what}, where quadratic is 100", *times, "s", most=20)
    built_ins.main()


if __name__ == "__main__":
    main()

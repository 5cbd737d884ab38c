"""How long a user waits for compilation, in fresh processes.

    python benchmarks/waiting.py [--against FOLDER] [--rounds N] [SCENARIO ...]

FOLDER is a checkout of another version, which then takes turns with this one. Beside the clock's
time stands the processor's, for the whole process and for the thread that the user waits for.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from rounds import compare

SPANS = {"boreal": "2 year", "wolf-sheep": "100 day", "lotka-volterra": "20 year"}
#: The most that each wait for `boreal` may be of its length at 33d03b2.
GOALS = {"first result": 0.5, "first edit": 0.5, "second edit": 0.5}


def edited(model: Any, change: float) -> Any:
    """With one number changed in one rule or law, as when a notebook's cell is run again."""
    import supersim as ss

    def endure(me: Any, p: Any, world: Any) -> None:
        me.age += world.dt
        me.condition += (me.hare_kills - me.condition) * -math.expm1(-world.dt / p.memory)
        hunger = max(0.0, change - me.condition / p.need)
        ss.die(me, -math.expm1(-(p.mortality + p.starvation * hunger) * world.dt))

    def regrow(me: Any, p: Any, world: Any) -> None:
        if me.grass < change - 1:
            me.wait = (me.wait if me.wait > 0 else p.regrowth) - 1
            me.grass = me.wait == 0

    def crowd(du: Any, u: Any, p: Any) -> None:
        du.hare -= change * p.rate * u.hare

    if model.name == "boreal":
        rates = {"mortality": "0.22 /year", "starvation": "2.7 /year", "need": "0.72 /day"}
        return model.replace({"lynx.endure": ss.rule("lynx", memory="0.06 year", **rates)(endure)})
    if model.name == "wolf-sheep":
        return model.replace({"regrow": ss.rule("cells", regrowth=10)(regrow)})
    return model.replace(processes=[*model.processes, ss.rates(rate="0.01 /year")(crowd)])


def clocks() -> list[float]:
    return [time.perf_counter(), time.process_time(), time.thread_time()]


def since(start: list[float]) -> list[float]:
    return [now - then for now, then in zip(clocks(), start, strict=True)]


def session(name: str, is_first: bool) -> dict[str, list[float]]:
    """What one process waits for. An edit's wait lasts to the end of the next run."""
    start = clocks()
    import supersim as ss

    model = ss.scenarios.load(name)
    ss.run(model, SPANS[name], seed=1, progress=False)
    waits = {"first result" if is_first else "second start": since(start)}
    for wait, change in () if is_first else (("first edit", 1.01), ("second edit", 1.02)):
        start = clocks()
        ss.run(edited(model, change), SPANS[name], seed=1, progress=False)
        waits[wait] = since(start)
    return waits


def measure(name: str, checkout: Path) -> dict[str, list[float]]:
    waits = {}
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"SUPERSIM_CACHE": cache, "PYTHONPATH": str(checkout)}
        for kind in "first", "later":
            command = [sys.executable, __file__, name, "--session", kind]
            waits |= json.loads(subprocess.check_output(command, env=settings))
    return waits


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("scenarios", nargs="*", default=list(SPANS))
    parser.add_argument("--against", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--session", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.session:
        print(json.dumps(session(given.scenarios[0], given.session == "first")))
        return
    checkouts = [Path(__file__).parents[1], *[given.against] * bool(given.against)]
    for name in given.scenarios:
        rounds = [[measure(name, own.resolve()) for own in checkouts] for _ in range(given.rounds)]
        for wait in rounds[0][0]:
            sides = [[own[wait] for own in side] for side in zip(*rounds, strict=True)]
            for label, side in zip(("this version", "the other"), sides, strict=False):
                clock, process, thread = map(statistics.median, zip(*side, strict=True))
                times = f"{clock:.2f} s (processor {process:.2f} s, main thread {thread:.2f} s)"
                print(f"{name}, {wait}, {label}: {times}", flush=True)
            if given.against and name == "boreal" and wait in GOALS:
                ours, theirs = ([clock for clock, *_ in side] for side in sides)
                compare(f"{name}, {wait}, to the other's", ours, theirs, "s", most=GOALS[wait])


if __name__ == "__main__":
    main()

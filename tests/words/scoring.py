"""Hold an imagined model to a prompt's labels. It reads the model, and never the parser's notes.

`python tests/words/scoring.py FILE [--run]` scores a file of prompts.
"""

import re
import sys
import tomllib
from pathlib import Path

import numpy as np

import supersim as ss
from supersim.core.time._schedule import Tick
from supersim.core.units._units import YEAR, seconds

HERE = Path(__file__).parent
#: For each kind of event, the start of its processes' names.
STEMS = {"disease": "outbreak", "flood": "flooding"}


def prompts(name="prompts.toml"):
    return tomllib.loads((HERE / name).read_text(encoding="utf-8"))["prompts"]


def fits(value, label, slack=1e-6):
    if label == "some":
        return value > 0
    low, high = label if isinstance(label, list) else (label, label)
    return low - slack <= value <= high + slack


def side_of(where, model):
    """Which way from the middle the cells of a condition lie."""
    y, x = np.meshgrid(*model.grid.coords.values(), indexing="ij")
    axes, inside = {"x": x, "y": y}, np.ones(x.shape, bool)
    for axis, sign, km in re.findall(r"([xy]) ([<>]) ([\d.]+) km", where or ""):
        inside &= (axes[axis] > 1000 * float(km)) == (sign == ">")
    ways = [(y, "south", "north"), (x, "west", "east")]
    offsets = [(a[inside].mean() / a.mean() - 1, low, high) for a, low, high in ways]
    return "-".join(high if gap > 0 else low for gap, low, high in offsets if abs(gap) > 0.2)


def spells(model, process):
    """The first and last time, in years, of each run of steps in which a process acts."""
    dt, schedule = model._dt, model._schedules[process.name]
    steps = range(round(seconds(model.duration, "") / dt))
    acts = np.array([0, *(bool(schedule.spans(Tick(n, n * dt, dt))) for n in steps), 0])
    return np.flatnonzero(np.diff(acts)).reshape(-1, 2) * dt / YEAR


def has_event(model, label):
    kind = label["kind"]
    if kind == "warming":
        trend = model.parameters["weather.warming"].value
        return fits(trend * seconds(model.duration, "") / YEAR, label.get("amount", "some"), 0.01)
    found = [p for p in model.processes if p.name.startswith(STEMS.get(kind, kind))]
    found = [p for p in found if p.subject == label.get("subject", p.subject)]
    if "every" in label:
        times = np.unique(np.concatenate([[], *(spells(model, p)[:, 0] for p in found)]))
        if len(times) < 2 or not np.allclose(np.diff(times), label["every"], atol=0.04):
            return False
        if not {int((t + 0.03) % 1 * 12) + 1 for t in times} <= set(label.get("months", range(13))):
            return False

    def holds(process):
        values = {k: model.parameters[n].value for k, n in model._keywords[process.name].items()}
        seen = {"amount": values.get("amount", values.get("quota", -1))}
        seen["share"] = -1 if "quota" in values else values.get("fraction", -1)
        times = spells(model, process) if label.keys() & {"at", "until"} else [(0, 0)]
        return (
            all(fits(seen[key], label[key]) for key in seen.keys() & label.keys())
            and label.get("place") in (None, side_of(process.where, model))
            and any(
                fits(first, label.get("at", first), 0.03)
                and fits(last, label.get("until", last), 0.03)
                for first, last in times
            )
        )

    return any(map(holds, found))


def misses(label):
    """The labels that do not hold."""
    try:
        imagined = ss.words.imagine(label["text"])
    except ss.ModelError as error:
        return [] if label.get("refused") and "For example" in str(error) else [str(error)]
    model, told = imagined.model, " ".join(imagined.understood)
    firsts = {
        p.subject: p
        for p in model.processes
        if isinstance(p, ss.management.Release) and p.when == "start"
    }
    counts = {
        name: model.parameters[
            f"{firsts[name].name}.amount" if name in firsts else f"{name}.initial"
        ].value
        for name, item in model.state.items()
        if isinstance(item, ss.Species)
    }
    km = [n * side / 1000 for n, side in zip(model.grid.shape, model.grid.cell, strict=True)][::-1]
    checks = {
        "refused": lambda _: False,
        "landscape": lambda name: f"landscape: {name}" in told,
        "climate": lambda name: f"{name} climate" in told or has_climate(imagined, name),
        "animals": lambda animals: (
            all(fits(counts.get(n, -1), v) for n, v in animals.items())
            and bool(animals or not counts)
        ),
        "absent": lambda names: not counts.keys() & set(names),
        "plants": lambda names: all(isinstance(model.state.get(n), ss.Field) for n in names),
        "places": lambda places: all(
            n in firsts and side_of(firsts[n].where, model) == side for n, side in places.items()
        ),
        "km": lambda sides: np.allclose(km, sides, rtol=1e-4),
        "km2": lambda area: np.isclose(np.prod(km), area, rtol=1e-3),
        "years": lambda years: fits(seconds(model.duration, "") / YEAR, years, 0.01),
        "start": lambda year: str(model.start).startswith(str(year)),
        "events": lambda events: (
            all(has_event(model, event) for event in events)
            and bool(events or "# Event" not in imagined.toml)
        ),
        "ignored": lambda words: all(word in " ".join(imagined.ignored) for word in words),
    }
    return [key for key, value in label.items() if key != "text" and not checks[key](value)]


def has_climate(imagined, name):
    """A rainforest is wet without the word."""
    return name == "wet" and imagined.model.parameters["rain.initial"].value > 4


if __name__ == "__main__":
    labels, held = prompts(sys.argv[1]), 0
    for label in labels:
        wrong = misses(label)
        if "--run" in sys.argv and not wrong and not label.get("refused"):
            model = ss.words.imagine(label["text"]).model
            result = ss.run(model, every="1 year", replicates=4, seed=1, threads=1, progress=False)
            wrong = ["failed"] * bool(result["failed"].any())
            for name in (n for n, item in model.state.items() if isinstance(item, ss.Species)):
                total = result[f"{name}.total"].values
                print(
                    f"  {name}: {total[0, 0]:.0f}, at most {total.max():.0f}, then {total[:, -1]}"
                )
        held += not wrong
        print("MISS" if wrong else "ok", label["text"], wrong or "", flush=True)
    print(f"{held} of {len(labels)}")

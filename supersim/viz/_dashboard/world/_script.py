"""A Python script that does again what a visitor did."""

from __future__ import annotations

import pprint
from typing import Any

from supersim import Model
from supersim.core.model import built_in_name
from supersim.core.units import parse_unit, time_unit
from supersim.viz._dashboard.world._world import LiveWorld

_JOIN = '''

def joined(parts):
    """At the time of an intervention, the state after it is kept."""
    return xr.concat(parts, "time", data_vars="all").drop_duplicates("time", keep="last")

'''


def script(world: LiveWorld, experiment: tuple[Model, dict[str, Any]] | None) -> str:
    lines = [
        '"""Repeats what was done in the SuperSim dashboard, with the same numbers."""',
        "",
        "import xarray as xr",
        "",
        "import supersim as ss",
        _JOIN,
        *_model_lines(world.given),
        "",
        *_watched(world),
    ]
    if experiment:
        model, options = experiment
        now, first = model._exact_values, world.given._exact_values
        changed = {n: model._restated(n, value) for n, value in now.items() if value != first[n]}
        what = f"model.with_params({changed!r})" if changed else "model"
        lines += ["", "experiment = ss.run(", f"    {what},"]
        lines += [f"    {key}={value!r}," for key, value in options.items() if value is not None]
        lines += [")", 'ss.io.write_result(experiment, "experiment-repeated.nc")']
    return "\n".join(lines) + "\n"


def _model_lines(model: Model) -> list[str]:
    if "scenario" in model._derived:
        name, options = model._derived["scenario"]
        lines = [f"model = ss.scenarios.load({_arguments((name,), options)})"]
        changed = {n: model._restated(n, value) for n, value in model._changed.items()}
        return lines + [f"model = model.with_params({changed!r})"] * bool(changed)
    text = pprint.pformat(model.to_dict(), width=100, compact=True, sort_dicts=False)
    own = [p for p in model.processes if not (built_in_name(p) or p._origin)]
    lines = ["from math import inf  # noqa: F401"] * ("inf" in text) + [f"description = {text}"]
    if not own:
        return [*lines, "model = ss.Model.from_dict(description)"]
    return [
        *lines,
        f"# Define or import your own processes above: {', '.join(p.name for p in own)}.",
        "# In the notebook that defines them, `%run -i` this file.",
        "own = [item for item in list(globals().values()) if isinstance(item, ss.Process)]",
        "model = ss.Model.from_dict(description, processes=own)",
    ]


def _watched(world: LiveWorld) -> list[str]:
    model = world.model
    unit = time_unit(model.duration or model.step) if model.start is None else parse_unit("day")
    stepped = f"model.replace(step={world.added_step!r})" if world.added_step else "model"
    lines = [f"world, parts = ss.Simulation({stepped}, seed={world.seed}), []"]
    done, forked = 0, None

    def span(steps: int) -> str:
        return f'"{model._steps.text(steps * model._steps.dt, unit)}"'

    for entry in world.journal:
        if entry.step > done:
            lines.append(f"parts.append(world.run({span(entry.step - done)}))")
            done = entry.step
        if entry.method == "fork":
            lines.append("fork, shared = world.fork(), list(parts)")
            forked = done
        else:
            lines.append(f"world.{entry.method}({_arguments(entry.arguments, entry.keywords)})")
    lines += [f"parts.append(world.run({span(world.steps - done)}))", "result = joined(parts)"]
    if forked is not None:
        lines += [
            f"without = joined([*shared, fork.run({span(world.steps - forked)})])",
            'variants = xr.DataArray(["with", "without"], dims="variant")',
            "result = xr.concat([result, without], variants)",
        ]
    return [*lines, 'ss.io.write_result(result, "watched-repeated.nc")']


def _arguments(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    return ", ".join([*map(repr, arguments), *(f"{k}={v!r}" for k, v in keywords.items())])

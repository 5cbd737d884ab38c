"""Rollouts of a model as maps, with all that a world model needs to learn from them."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim import Model, ModelError
from supersim.core import chosen_seed, whole_number
from supersim.core.files import FileKind, writing
from supersim.core.space import cf_coords
from supersim.core.units import seconds, time_unit
from supersim.engine.backends import connected
from supersim.engine.loop import Ensemble, Progress, ShowProgress, check_span
from supersim.engine.output import time_coord
from supersim.engine.state import ONE_CELL
from supersim.io.models import files_of
from supersim.io.results import FORMAT_VERSION, open_result, stored_attributes
from supersim.learned.training._ranges import latin_hypercube, ranges_of
from supersim.learned.world_model._layers import chosen_layers
from supersim.learned.world_model._roles import Roles, names_of, written
from supersim.learned.world_model.fitting._rollouts import Rollouts, grouped

_ROLLOUTS = FileKind(
    "an earlier store of rollouts", (".zarr",), lambda path: "rollouts" in stored_attributes(path)
)


def collect(
    model: Model,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    processes: str | Iterable[str] = "all",
    replicates: int = 32,
    duration: str | None = None,
    every: str | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    disturb: bool | str | Iterable[str] = True,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: ShowProgress = None,
) -> xr.Dataset:
    """Run a model, and keep each step as maps for `train`.

    NAME is a field, or a species' heads in each cell. From one time to the next it changes by
    NAME.action (the processes that stay), NAME.intervention (events and disturbances), and each
    NAME.by.PROCESS (those that are replaced). Parameters that vary are along `replicate`.

    Args:
        out: A .zarr store, written as the worlds run. Without one, the result is in memory.
        overwrite: Whether `out` may replace a store that does not hold rollouts.
        processes: Those that a world model is to stand for: some names, "all", or
            "environment" for those that change only fields. Those two leave weather,
            forcing and events in the model.
        replicates, duration: So many worlds run, for so long.
        every: The world model's step, if it is longer than the model's or that has none.
        vary: For some parameters, a (low, high) from which each world draws its value.
        disturb: The fields and species that are now and then thinned, cleared or added to, in half
            of the worlds. By default, all that the replaced processes change.
        seed, threads, scheduler, progress: As in `ss.run`.
    """
    roles, seed = Roles.of(model, processes), chosen_seed(seed)
    if out is not None and not (isinstance(out, str | Path) and Path(out).suffix == ".zarr"):
        raise ModelError(f"Cannot write {out!r}. Rollouts go to a store named as NAME.zarr.")
    replicates = whole_number(replicates, "replicates", 1)
    model, stride = _stepped(model, roles, every)
    if (duration := duration or model.duration) is None:
        raise ModelError("Say how long to run, as in duration='10 year'.")
    assert model._dt
    length = model._steps.length(duration, "duration")
    if (steps := math.floor(length / (model._dt * stride) + 0.5)) < 2:
        raise ModelError(f"{duration} is under two steps, which is too short to learn from.")
    check_span(model, model._steps.time((steps + 1) * stride - 1))
    draws = latin_hypercube(model, ranges_of(model, vary), replicates, seed)
    ensemble = Ensemble(
        grouped(model, roles), 1 if draws else replicates, seed, None, draws or None
    )
    refusal = "{} is not among what the replaced processes change."
    disturbed = chosen_layers(roles.drawn, disturb, refusal)
    rollouts = Rollouts(ensemble, roles, disturbed, steps, stride, threads)
    times = model._steps.time(np.arange(steps + 1) * stride)
    frame = xr.Dataset(
        {n: ("replicate", v, {"units": model.parameters[n].unit}) for n, v in draws.items()},
        {"replicate": np.arange(replicates), "time": time_coord(model, times, time_unit(duration))}
        | (cf_coords(model.grid) if model.grid else {}),
        {"title": model.name, "seed": seed, "format_version": FORMAT_VERSION},
    )
    frame.attrs["rollouts"] = json.dumps(_about(model, roles, stride, rollouts.events))
    with (
        writing(out, _ROLLOUTS, overwrite, files_of(model)) if out else nullcontext() as draft,
        connected(scheduler) as cluster,
    ):
        if draft:
            frame.to_zarr(draft, zarr_format=2, consolidated=False)
        arrays = rollouts.arrays(draft)
        with Progress(f"Collecting {model.name}", replicates * steps, progress) as bar:
            rollouts.run(arrays, bar, cluster)
        if draft:
            import zarr

            zarr.consolidate_metadata(str(draft), zarr_format=2)
    if out:
        return open_result(out)
    return frame.assign({n: (rollouts.dims(n), a, rollouts.attrs(n)) for n, a in arrays.items()})


def _stepped(model: Model, roles: Roles, every: str | None) -> tuple[Model, int]:
    """The model with a step, and how many of those make one of the world model's."""
    if model._dt is None:
        if every is None:
            raise ModelError(f"{model.name} has no step. Give one, as in every='1 month'.")
        return model.replace(step=every), 1
    stride = 1.0 if every is None else seconds(every, "every") / model._dt
    if stride < 0.5 or not math.isclose(stride, round(stride), rel_tol=1e-6):
        raise ModelError(f"every is {every!r}, which is no multiple of the step, {model.step}.")
    kept = [p for p in model.processes if p not in roles.replaced and p.when != "start"]
    drawn = {layer.name for layer in roles.drawn}
    if round(stride) > 1 and (others := [p for p in kept if written(model, [p]) & drawn]):
        raise ModelError(
            f"{names_of(others)} would act within the world model's step. Leave out every=, or "
            "take them out of the model while you collect."
        )
    return model, round(stride)


def _about(
    model: Model, roles: Roles, stride: int, events: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    names = dict.fromkeys(n for p in roles.replaced for n in model._keywords[p.name].values())
    kept = (model.parameters[name] for name in names)
    grid = model.grid
    counted = [layer.name for layer in roles.drawn if layer.kind == "species" and layer.depth == 1]
    return {
        "model": model.name,
        "replaces": [p.name for p in roles.replaced],
        "drawn": [asdict(layer) for layer in roles.drawn],
        "given": [asdict(layer) for layer in roles.given],
        "events": events,
        "actors": {p.name: p.subject for p in roles.replaced if p.subject in counted},
        "parameters": [asdict(p) for p in kept if not isinstance(p.value, str)],
        "step": stride * (model._dt or 0),
        "cell": grid and grid.cell[-2:],
        "wraps": [edge == "periodic" for edge in (grid or ONE_CELL).boundary[-2:]],
    }

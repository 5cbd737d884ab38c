"""Train a student of field processes on rollouts along its teacher's paths, and swap it in."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from supersim import Field, Grid, Model, ModelError, Process, Species
from supersim.core.model import bounds, built_in_name, is_forcing, reads_of, to_plain
from supersim.core.units import parse_unit, seconds, time_unit
from supersim.engine.loop import Ensemble, ShowProgress
from supersim.engine.output import identity, with_steps_as_saved
from supersim.learned.students.fields._faces import Faces
from supersim.learned.students.fields._flux_network import FluxNetwork
from supersim.learned.students.fields._leap import (
    Leap,
    Outside,
    check_outside,
    edges_of,
    refuse_a_fence,
)
from supersim.learned.students.fields._student import FieldStudent, inputs_of, untrained
from supersim.learned.students.fields._teacher import FieldTeacher
from supersim.learned.students.fields._training_data import (
    ROLLOUT_LEAPS,
    TrainingConfig,
    TrainingData,
)
from supersim.learned.training._ranges import latin_hypercube, ranges_of
from supersim.learned.training._trainer import Trainer
from supersim.learned.training._weights import seeded

# All chosen.
_SIZES = {"width": 16, "spread": 8, "depth": 3}
_SIDE = {2: 40, 3: 12}  # of the worlds of training, in cells
_MOST_VALUES = 3e7  # in all the training data
_LEAPS, _MOST_LEAPS, _STEPS = 50, 200, 100  # leaps in a run, and the teacher's steps in a leap
_MARGIN = 0.1  # of a field's range in training, by which it may be passed without a warning
_UPDATES, _CELLS, _RATE = 25, 3200, 6e-3  # updates in an episode, and cells in an update
_NOISE = 0.1  # the most that is added to a map in training, as a share of its own sd


def distil_leap(
    model: Model,
    teachers: Sequence[Process],
    *,
    seed: int,
    checkpoint: str | Path | None,
    progress: ShowProgress,
    step: str | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    outside: Outside = None,
    episodes: int = 200,
) -> Model:
    """The model with a `Leap` in place of the teachers."""
    if model.grid is None:
        raise ModelError("A leap student needs a grid. For equations alone, give student='term'.")
    for process in teachers:
        if fault := _why_unsuitable(model, process):
            raise ModelError(f"A student cannot learn {process.name}: it {fault}. Leave it out.")
    check_outside(outside)
    if model.step is None:
        if step is None:
            raise ModelError(f"{model.name} has no step, so give the student one: step='1 year'.")
        model = model.replace(step=step)
    step, ranges = _step(model, step), ranges_of(model, vary)
    config = _config(_on_a_small_grid(model), teachers, ranges, step)
    equal = with_steps_as_saved(model, model._dt)  # every leap is learned at one length
    about = {k: v for k, v in identity(Ensemble(equal, 1, 0, None), ()).items() if "|" not in k}
    trainer = Trainer(
        "leaps", model.name, (about, [p.name for p in teachers]), episodes, seed, checkpoint,
        progress, own=[p for p in model.processes if not p._origin], step=step, vary=ranges,
    )  # fmt: skip
    with trainer.session():
        data = _training_data(config, ranges, trainer, None if callable(progress) else progress)
        card = _card(model, teachers, step, config, data)
        network = _trained_network(card, config, data, trainer)
    card["training"] = trainer.summary(error=trainer.curves["error"])
    own = [process for process in teachers if not built_in_name(process)]
    leap = Leap(FieldStudent._of(network, card), outside=outside, teacher=own)
    parts: dict[str, Any] = dict.fromkeys(p.name for p in teachers) | {teachers[0].name: leap}
    swapped = model.replace(parts, step=step if config.is_alone else model.step)
    return swapped._with_own(model._changed)


def _why_unsuitable(model: Model, process: Process) -> str:
    writes = model._declarations[process.name].writes
    for name in sorted(reads_of(model, process) | writes):
        item = model.state.get(name)
        if not isinstance(item, Field) or item.size:
            return f"uses {name}, which is not a field of single numbers"
        if name in writes:
            if item.per != "cell":
                return f"changes {name}, which is not a field in each cell"
            refuse_a_fence(model.state, name)
    if process.when is not None:
        return f"acts at {process.when!r}, and not in every step"
    if model._declarations[process.name].is_random:
        return "draws random numbers"
    if is_forcing(process) or model._declarations[process.name].reads_date:
        return "follows the date"
    return "" if writes else "changes no field"


def _step(model: Model, step: str | None) -> str:
    assert model._dt
    if step is None:
        whole = seconds(model.duration, "duration") / model._dt if model.duration else math.inf
        unit = time_unit(model.step)
        return unit.show(max(1, round(min(_STEPS, whole / _LEAPS))) * model._dt / unit.scale)
    steps = seconds(step, "step") / model._dt
    if steps < 0.5 or not math.isclose(steps, round(steps), rel_tol=1e-6):
        raise ModelError(
            f"The student's step must be a whole number of the model's, which is {model.step}. "
            f"{step} is {steps:.6g} of them."
        )
    return str(step)


def _on_a_small_grid(model: Model) -> Model:
    """Small worlds show more histories for the same work, if nothing ties the model to its grid."""
    grid = model.grid
    assert grid
    has_animals = any(isinstance(item, Species) for item in model.state.values())
    if grid.mask is not None or model._maps or has_animals:
        return model
    shape = tuple(min(n, _SIDE[len(grid.shape)]) for n in grid.shape)
    try:
        return model.replace(
            grid=Grid(shape, cell=grid.cell, boundary=grid.boundary, origin=grid.origin)
        )
    except ModelError:  # a process holds a map
        return model


def _config(
    model: Model, teachers: Sequence[Process], ranges: Mapping[str, Any], step: str
) -> TrainingConfig:
    assert model.step
    written = {name for p in teachers for name in model._declarations[p.name].writes}
    used = written.union(*(reads_of(model, process) for process in teachers))
    return TrainingConfig(
        model,
        FieldTeacher(model, teachers, used, model.step, model.solver),
        writes=[name for name in model.state if name in written],
        reads=[name for name in model.state if name in used - written],
        varied=[name for name in _parameters(model, teachers) if name in ranges],
        leap=seconds(step, "step"),
        is_alone=all(p in teachers or p.when == "start" for p in model.processes),
    )


def _parameters(model: Model, processes: Iterable[Process]) -> list[str]:
    return list(dict.fromkeys(n for p in processes for n in model._keywords[p.name].values()))


def _training_data(
    config: TrainingConfig, ranges: Mapping[str, list[float]], trainer: Trainer, shown: ShowProgress
) -> TrainingData:
    model = config.model
    assert model.grid
    length = seconds(model.duration, "duration") / config.leap if model.duration else _LEAPS
    leaps = min(max(round(length), 2 * ROLLOUT_LEAPS), _MOST_LEAPS)
    inputs = len(config.writes) + len(config.reads) + len(config.varied)
    values = model.grid.size * inputs * (leaps + ROLLOUT_LEAPS) * (1 + 1 / ROLLOUT_LEAPS)
    if 4 * values > 2 * _MOST_VALUES:
        raise ModelError(
            f"{model.grid.size:,} cells are too many to train on. Distil the model on a part of "
            "its map: the student then runs on any number of cells."
        )
    worlds = max(4, min(8 + trainer.episodes // 8, int(_MOST_VALUES / values)))
    draws = latin_hypercube(model, ranges, worlds, trainer.seed_of("draws"))
    return config.collect(worlds, leaps, draws, trainer.seed_of("worlds"), shown)


def _card(
    model: Model, teachers: Sequence[Process], step: str, config: TrainingConfig, data: TrainingData
) -> dict[str, Any]:
    grid = config.model.grid
    assert grid
    inside = slice(None) if grid.mask is None else grid.mask.ravel()
    names = [*config.writes, *config.reads, *config.varied]
    seen = {name: data.maps[:, :, k][..., inside] for k, name in enumerate(names)}

    def scale(values: np.ndarray) -> float:
        return float(max(values.std(), 1e-3 * abs(values).max())) or 1.0

    def field(name: str) -> dict[str, Any]:
        item, about = model.state[name], {}
        assert isinstance(item, Field)
        for key, values in {"cells": seen[name], "mean": seen[name].mean(axis=-1)}.items():
            margin = _MARGIN * np.ptp(values)
            ends = np.clip([values.min() - margin, values.max() + margin], *bounds(item))
            about[key] = ends.tolist()
        return {"unit": item.unit, "scale": scale(seen[name])} | about

    shared = _parameters(model, (p for p in model.processes if p not in teachers))
    parameters = {}
    for name in _parameters(model, teachers):
        now = model.parameters[name]
        # A parameter that another process shares must be declared as that one declares it.
        about = asdict(model._written[name] if name in shared else now)
        about = {key: value for key, value in about.items() if value is not None and key != "name"}
        if name in seen:
            about |= {"cells": [seen[name].min(), seen[name].max()], "scale": scale(seen[name])}
        elif not isinstance(now.value, str):
            about["cells"] = [parse_unit(now.unit).to_si(now.value)] * 2
        parameters[name] = about
    return {
        "step": step,
        "cell": grid.cell,
        "edges": sorted(edges_of(grid)),
        "writes": {
            name: field(name) | {"stays_empty": stays_empty}
            for name, stays_empty in zip(config.writes, data.stays_empty, strict=True)
        },
        "reads": {name: field(name) for name in config.reads},
        "parameters": parameters,
        "conserves": [
            {name: float(f"{w:.12g}") for name, w in zip(config.writes, row, strict=True) if w}
            for row in data.conserved
        ],
        "teacher": {
            "processes": to_plain(teachers),
            "step": model.step,
            "solver": asdict(model.solver),
        },
        "sizes": _SIZES,
    }


def _trained_network(
    card: Mapping[str, Any], config: TrainingConfig, data: TrainingData, trainer: Trainer
) -> FluxNetwork:
    grid, inputs = config.model.grid, inputs_of(card).values()
    assert grid
    faces = Faces(grid._inside, grid.boundary)
    scales = np.array([[about["scale"]] for about in inputs])
    # Of shape (times, inputs, rollouts, cells).
    maps = torch.tensor(data.maps / scales, dtype=torch.float32).permute(1, 2, 0, 3)
    limits = np.array([bounds(config.model.state[n]) for n in config.writes])  # type: ignore[arg-type]
    limits = limits.clip(-1e30 * scales[: len(limits)], 1e30 * scales[: len(limits)])
    low, high = torch.tensor(limits / scales[: len(limits)]).float().T[..., None, None]

    with seeded(trainer.seed_of("weights")):
        network = untrained(card)
    ends = torch.tensor(np.array([about["cells"] for about in inputs]) / scales)
    network.least[:], network.most[:] = ends.T[..., None, None]
    network.centre[:, 0, 0] = maps.sum((0, 2, 3)) / (maps[:, 0, :, 0].numel() * faces.inside.sum())
    before, after = maps[:2, : network.fields, :: 1 + maps.shape[2] // 64]
    network.initialise_widths(before, after, faces)
    matrices = [w for w in network.blocks.parameters() if w.ndim == 2]
    others = [w for w in network.parameters() if not any(w is matrix for matrix in matrices)]
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(matrices, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, betas=(0.9, 0.99), fused=True),
    ]
    size = min(max(1, _CELLS // grid.size), 32)
    for episode in trainer.loop(network, optimisers, _RATE):
        # Single leaps are learned soonest. Longer rollouts teach it to correct its own errors.
        length, errors = 1 + ROLLOUT_LEAPS * episode**2 // trainer.episodes**2, []
        for _ in range(_UPDATES):
            first = torch.randint(ROLLOUT_LEAPS + 1 - length, (size,), generator=trainer.generator)
            chosen = torch.randint(maps.shape[2], (size,), generator=trainer.generator)
            path = maps[first + torch.arange(length + 1)[:, None], :, chosen].transpose(1, 2)
            error = _error(network, faces, path, low, high)
            network.zero_grad()
            error.backward()
            if torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
                for optimiser in optimisers:
                    optimiser.step()
                errors.append(error.item())
        if not errors:
            raise ModelError("The student's training diverged. Give it a shorter step.")
        trainer.log("error", float(np.mean(errors)))
    return network


def _error(network: FluxNetwork, faces: Faces, path: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The mean of each map's root-mean-square error. The root lets quiet worlds count."""
    count, change, errors = network.fields, network.on(faces), []
    fields = path[0, :count]
    # The teacher's maps are smooth, so without this nothing would teach it to damp a ripple.
    spread = fields.std(2, correction=0, keepdim=True)
    noise = _NOISE * torch.rand_like(spread) ** 2 * spread
    fields = (fields + noise * torch.randn_like(fields)).clamp(low, high) * faces.inside
    for wanted in path[1:, :count]:
        fields = fields + change(torch.cat([fields, path[0, count:]]))
        errors.append((((fields - wanted) ** 2).sum(2) / faces.inside.sum() + 1e-10).sqrt())
        fields = fields.clamp(low, high) * faces.inside
    return torch.stack(errors).mean()

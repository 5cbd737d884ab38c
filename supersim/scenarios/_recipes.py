"""How each of the shipped weights is trained: `supersim train NAME`."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import supersim as ss
from supersim.brains._distil import distil
from supersim.core._errors import suggest
from supersim.io._results import check_folder
from supersim.render._score import own_psnr
from supersim.scenarios import _foraging, _wary_hares
from supersim.scenarios._environment_recipe import rebuild_environment
from supersim.surrogates import _teach_world


def taught(brain: ss.brains.Brain, seed: int, episodes: int, **options: Any) -> ss.Model:
    think = ss.brains.Think("forager", brain)
    model = ss.scenarios.load("foraging", brain="rule").replace({"forager.greedy": think})
    return ss.brains.reinforce(
        model, "intake", episodes=episodes, discount=0.95, learning_rate=0.005, seed=seed, **options
    )


def _teacher(seed: int, checkpoint: Path | None) -> ss.Model:
    """Short sight learns fastest. Then a second course looks further ahead, in more worlds."""
    first = checkpoint and checkpoint.with_suffix(".first.safetensors")
    model = taught(_foraging.untrained(width=96, seed=seed), seed, 110, checkpoint=first)
    plan: dict[str, Any] = {"discount": 0.97, "trace": 0.99, "stretch": 60, "entropy": 0.003}
    return ss.brains.reinforce(
        model, "intake", episodes=100, replicates=64, seed=seed + 1, checkpoint=checkpoint, **plan
    )


def _student(seed: int, **options: Any) -> ss.Model:
    return distil(ss.scenarios.load("foraging"), episodes=30, seed=seed, **options)


def _hare(seed: int, **options: Any) -> ss.Model:
    model = _wary_hares.with_wary_hares(
        ss.scenarios.load("boreal"), _wary_hares.untrained(seed=seed)
    )
    plan: dict[str, Any] = {"episodes": 8, "replicates": 2, "duration": "15 year"}
    # A week's choice has no later effect on the hare that makes it.
    return ss.brains.reinforce(model, "fitness", discount=0, seed=seed, **plan, **options)


#: How each is trained, and the output by which it is scored.
_RECIPES: dict[str, tuple[Callable[..., ss.Model], str, str, int]] = {
    "foraging-teacher": (_teacher, "intake", "4 hour", 200),
    "foraging-student": (_student, "intake", "4 hour", 200),
    "boreal-hare": (_hare, "hare.fitness.mean", "10 year", 4),
}


def _diffusion(seed: int, checkpoint: Path | None) -> ss.surrogates.WorldModel:
    """The wait for regrowth is a clock and no amount, so the ledger leaves it alone."""
    counted, varied = (
        ["sheep", "wolf", "grass"],
        {"sheep.breed": (0.36, 0.44), "wolf.breed": (0.18, 0.22)},
    )
    with tempfile.TemporaryDirectory() as folder:
        data = ss.surrogates.collect(
            ss.scenarios.load("wolf-sheep", size=64), out=Path(folder, "rollouts.zarr"),
            replicates=64, duration="300 day", vary=varied, disturb=counted, seed=2**62 + seed,
        )  # fmt: skip
        return ss.surrogates.train(
            data, ledger=counted, episodes=240, seed=seed, checkpoint=checkpoint
        )


def _one_step(seed: int, checkpoint: Path | None) -> ss.surrogates.WorldModel:
    model = ss.scenarios.load("wolf-sheep", size=64, dynamics="diffusion")
    teacher: Any = model.processes[-1]
    student: Any = _teach_world.taught(
        model, teacher, episodes=40, seed=seed, checkpoint=checkpoint
    )
    return student.processes[-1].world


_WORLD_RECIPES = {"wolf-sheep-diffusion": _diffusion, "wolf-sheep-student": _one_step}


_VIEWS = {"foraging-top": "top", "foraging-first-person": "first-person"}


def rebuild(name: str, out: Path, seed: int, checkpoint: Path | None) -> dict[str, str]:
    """Train, score on new worlds, and save. Returns the scores."""
    if name not in (known := [*_RECIPES, *_WORLD_RECIPES, *_VIEWS, "foraging-environment"]):
        raise ss.ModelError(f"There are no weights called {name!r}. {suggest(name, known)}")
    checkpoint = _prepared(name, out, checkpoint)
    command = f"supersim train {name} --seed {seed}"
    if name == "foraging-environment":
        return rebuild_environment(out, seed, checkpoint, command)
    if name in _VIEWS:
        played = ss.scenarios.load("foraging", brain="student")
        return _renderer(played, _VIEWS[name], None, out, seed, checkpoint, command)
    made = _world_model if name in _WORLD_RECIPES else _brain
    return made(name, out, seed, checkpoint, command)


def build_renderer(
    model: ss.Model,
    view: str,
    scenery: ss.render.Scenery | None,
    out: Path,
    seed: int,
    checkpoint: Path | None,
) -> dict[str, str]:
    """As `rebuild`, for any model's renderer."""
    command = f"supersim train renderer --scenario {model.name} --view {view} --seed {seed}"
    return _renderer(
        model, view, scenery, out, seed, _prepared("renderer", out, checkpoint), command
    )


def _prepared(name: str, out: Path, checkpoint: Path | None) -> Path | None:
    """Check where the weights go, and name the checkpoint in its folder."""
    if out.suffix != ".safetensors" or out.is_dir():
        raise ss.ModelError(
            f"Cannot write {out}. Weights are a file whose name ends in .safetensors."
        )
    check_folder(out.parent)
    return checkpoint and checkpoint / f"{name}.checkpoint.safetensors"


def _renderer(
    model: ss.Model,
    view: str,
    scenery: ss.render.Scenery | None,
    out: Path,
    seed: int,
    checkpoint: Path | None,
    command: str,
) -> dict[str, str]:
    renderer = ss.render.train(model, view=view, scenery=scenery, seed=seed, checkpoint=checkpoint)
    renderer.save(out)  # first, so that no fault in scoring can lose it
    scores = {
        f"PSNR over frames of its own, in new worlds, by {name}": f"{value:.1f} dB"
        for name, value in own_psnr(renderer, model, seed).items()
    }
    renderer._with(command=command, scores=scores).save(out)
    return scores


def _brain(
    name: str, out: Path, seed: int, checkpoint: Path | None, command: str
) -> dict[str, str]:
    train, output, duration, worlds = _RECIPES[name]
    model = train(seed, checkpoint=checkpoint)
    result = ss.run(model, duration, every=duration, replicates=worlds, seed=seed, record=output)
    last = result[output][:, -1]
    mean, error = last.mean().item(), last.std(ddof=1).item() / worlds**0.5
    scores = {
        f"{output} after {duration}, in {worlds} new worlds": f"{mean:.4g} ± {error:.2g} (se)"
    }
    brain = ss.brains.brain_of(model)
    brain._with(brain._policy, command=command, scores=scores).save(out)
    return scores


def _world_model(
    name: str, out: Path, seed: int, checkpoint: Path | None, command: str
) -> dict[str, str]:
    world = _WORLD_RECIPES[name](seed, checkpoint)
    rules = ss.scenarios.load("wolf-sheep", size=64)
    new = ss.surrogates.collect(rules, replicates=2, duration="200 day", disturb=False, seed=seed)
    table = world.skill(new, leads=[1], seed=seed).xs(1, level="lead")
    scores = {
        f"CRPS of {layer} after a day, in new worlds": f"{own:.3f} (climatology {usual:.3f})"
        for layer, own, usual in zip(table.index, table["model"], table["climatology"], strict=True)
    }
    world._with(command=command, scores=scores).save(out)
    return scores

"""How each of the shipped weights is trained, and by what it is scored."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import supersim as ss
from supersim.learned.students.environment import train_environment
from supersim.scenarios import _foraging, _lake, _valley, _wary_hares, load
from supersim.scenarios.training import _scores


class Recipe(NamedTuple):
    #: Of the keywords `seed` and `checkpoint`.
    train: Callable[..., Any]
    #: Of what was trained, and the seed.
    score: Callable[[Any, int], dict[str, str]]


def reinforced(brain: ss.brains.Brain, seed: int, episodes: int, **options: Any) -> ss.Model:
    think = ss.brains.Think("forager", brain)
    model = load("foraging", brain="rule").replace({"forager.greedy": think})
    return ss.brains.reinforce(
        model, "intake", episodes=episodes, discount=0.95, learning_rate=0.005, seed=seed, **options
    )


def _teacher(seed: int, checkpoint: Path | None) -> ss.Model:
    """A short horizon learns fastest. A second round then looks further ahead, in more worlds."""
    first = checkpoint and checkpoint.with_suffix(".first.safetensors")
    model = reinforced(_foraging.untrained(width=96, seed=seed), seed, 110, checkpoint=first)
    plan: dict[str, Any] = {"discount": 0.97, "trace": 0.99, "stretch": 60, "entropy": 0.003}
    return ss.brains.reinforce(
        model, "intake", episodes=100, replicates=64, seed=seed + 1, checkpoint=checkpoint, **plan
    )


def _student(episodes: int = 30, **plan: Any) -> ss.Model:
    return _distilled(load("foraging"), student="brain", episodes=episodes, **plan)


def _hare(seed: int, checkpoint: Path | None) -> ss.Model:
    model = _wary_hares.with_wary_hares(load("boreal"), _wary_hares.untrained(seed=seed))
    plan: dict[str, Any] = {"episodes": 8, "replicates": 2, "duration": "15 year"}
    # A week's choice has no later effect on the hare that makes it.
    return ss.brains.reinforce(
        model, "fitness", discount=0, seed=seed, checkpoint=checkpoint, **plan
    )


def _fish(seed: int, checkpoint: Path | None) -> ss.Model:
    model = _lake.with_brain(load("lake"), _lake.untrained(seed))
    plan: dict[str, Any] = {"episodes": 10, "replicates": 2, "discount": 0.9}
    return ss.brains.reinforce(model, "fed", seed=seed, checkpoint=checkpoint, **plan)


def _deer(seed: int, checkpoint: Path | None) -> ss.Model:
    think = ss.brains.Think("deer", _valley.untrained(seed))
    model = _classical_valley().replace({_valley.roam.name: think})
    plan: dict[str, Any] = {"episodes": 12, "replicates": 8, "duration": "6 year"}
    return ss.brains.imitate(model, _valley.roam, seed=seed, checkpoint=checkpoint, **plan)


def _grass(**plan: Any) -> ss.Model:
    """It meets a range of hunting and of rain, and so of grass."""
    varied = {"person.catchability": (0, 40), "weather.wetness": (0.6, 1.4)}
    return _distilled(_classical_valley(), _valley.GROWTH, step="1 week", vary=varied, **plan)


def _diffusion(seed: int, checkpoint: Path | None) -> ss.surrogates.WorldModel:
    """The wait for regrowth is a clock and no amount, so the ledger leaves it alone."""
    counted = ["sheep", "wolf", "grass"]
    with tempfile.TemporaryDirectory() as folder:
        data = ss.surrogates.collect(
            load("wolf-sheep", size=64),
            out=Path(folder, "rollouts.zarr"),
            replicates=64,
            duration="300 day",
            vary={"sheep.breed": (0.36, 0.44), "wolf.breed": (0.18, 0.22)},
            disturb=counted,
            seed=2**62 + seed,
        )
        return ss.surrogates.train(
            data, ledger=counted, episodes=240, seed=seed, checkpoint=checkpoint
        )


def _one_step(**plan: Any) -> ss.surrogates.WorldModel:
    model = load("wolf-sheep", size=64, dynamics="diffusion")
    last: Any = _distilled(model, student="one-step", episodes=40, **plan).processes[-1]
    return last.world


def _environment(**plan: Any) -> Any:
    return train_environment(_scores.players(), worlds=16, steps=_scores.PLAY, episodes=80, **plan)


def renderer_recipe(model: Callable[[], ss.Model], view: str, **settings: Any) -> Recipe:
    return Recipe(
        lambda **plan: ss.render.train(model(), view=view, **settings, **plan),
        lambda renderer, seed: _scores.of_renderer(model(), renderer, seed),
    )


def _distilled(model: ss.Model, *processes: Any, **plan: Any) -> ss.Model:
    return ss.surrogates.distil(model, *processes, report=False, **plan)[0]


_classical_valley = partial(load, "valley", vegetation="equations", brain="rule")
_played = partial(load, "foraging", brain="student")
_intake = partial(_scores.of_output, "intake", "4 hour", 200)
_herd = partial(_scores.of_output, "deer.total", "10 year", 16)

RECIPES = {
    "boreal-hare": Recipe(_hare, partial(_scores.of_output, "hare.fitness.mean", "10 year", 4)),
    "foraging-environment": Recipe(_environment, _scores.of_environment),
    "foraging-first-person": renderer_recipe(_played, "first-person"),
    "foraging-student": Recipe(_student, _intake),
    "foraging-teacher": Recipe(_teacher, _intake),
    "foraging-top": renderer_recipe(_played, "top"),
    "lake-fish": Recipe(_fish, partial(_scores.of_output, "fish.fed.mean", "120 day", 8)),
    "valley-deer": Recipe(_deer, _herd),
    "valley-grass": Recipe(_grass, _herd),
    "valley-top": renderer_recipe(_classical_valley, "top", episodes=50),
    "wolf-sheep-diffusion": Recipe(_diffusion, _scores.of_world_model),
    "wolf-sheep-student": Recipe(_one_step, _scores.of_world_model),
}

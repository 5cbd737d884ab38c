"""Behavioural cloning: a brain learns to act as a rule does, or as tracked animals did."""

from __future__ import annotations

import copy
import hashlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from supersim import Field, Grid, Model, ModelError, Process
from supersim.core import whole_number
from supersim.core.model import Declaration, State
from supersim.engine.loop import ShowProgress
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch, release
from supersim.learned.brains._brain import STEP, Brain
from supersim.learned.brains._policy_runner import PolicyRunner
from supersim.learned.brains._think import Think, thinker
from supersim.learned.brains._trainer import BrainTrainer
from supersim.learned.brains._training_env import RolloutBuffer, TrainingEnv, episode_steps
from supersim.learned.brains._trajectories import Trajectories, cross_entropy
from supersim.learned.training._track_steps import TrackSteps, steps_of

_RATE, _EPOCHS, _MINIBATCHES = 0.005, 2, 8
_UPDATES, _TRACK_RATE = 200, 0.003
Loss = Callable[[torch.Generator], torch.Tensor]
_MISFIT = 2  # chosen: the factor by which a brain's steps may differ from the tracks'
_PIECE, _PIECES, _PLANS = 32, 32, 256  # steps in a piece; pieces, or plans, in a minibatch


def imitate(
    model: Model,
    example: Process | pd.DataFrame | str | Path,
    species: str | None = None,
    *,
    episodes: int = 5,
    replicates: int = 32,
    duration: str | None = None,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: ShowProgress = None,
) -> Model:
    """The model, with a brain that has learned to do as an example does.

    Args:
        example: A process, which is watched in the brain's place. Or tracks, as a file or as a
            table of id, time, x and y, with fixes at least as often as the model's step. For those
            an episode is 200 updates, and `replicates` and `duration` are not used.
        species: Whose brain learns, if several have one.
        episodes, replicates, duration, seed, checkpoint, progress: As for `reinforce`.
    """
    think = thinker(model, species)
    if not isinstance(example, Process):
        return _imitate_tracks(model, think, example, episodes, seed, checkpoint, progress)
    think.brain._need_actions("Imitation of a rule")
    episode_steps(model, duration)
    if getattr(example, "_over", None) != think._over:
        raise ModelError(f"{example.name} is not a rule over {think._over}, so it is no example.")
    demonstration = _Demonstration(think, example)
    untrained = demonstration.in_model(model, think.brain)
    trainer = BrainTrainer(
        "imitation", untrained, episodes, seed, checkpoint, progress,
        worlds=whole_number(replicates, "replicates", 1), duration=duration, example=example.name,
    )  # fmt: skip
    buffer = trainer.buffers[think._over] = demonstration.buffer
    with trainer.session():
        is_new = not think.brain._learned
        seen = trainer.sample_senses(untrained, buffer, think._over) if is_new else None
        learner = trainer.copy_to_train(think, seen)
        controlled, policy = demonstration.in_model(model, learner), learner._policy
        optimiser = torch.optim.Adam(policy.parameters())
        for episode in trainer.loop(policy, [optimiser], _RATE):
            losses = (
                cross_entropy(policy, rollout.of(animals))
                for _, rollout in trainer.rollouts(controlled, episode)
                for _ in range(_EPOCHS)
                for animals in rollout.minibatches(_MINIBATCHES, trainer.generator)
            )
            trainer.minimise(think._over, optimiser, losses)
    return trainer.trained_model(model, {think: learner}, "cross-entropy")


class _Demonstration:
    """The brain senses and remembers, the example acts, and the nearest action is recorded."""

    def __init__(self, think: Think, example: Process) -> None:
        self._think, self._example, self.buffer = think, example, RolloutBuffer()

    def in_model(self, model: Model, brain: Brain) -> Model:
        think = self._think
        speed = model.parameters[model._keywords[think.name]["speed"]] if brain._speed else None
        given = {"speed": str(speed)} if speed else {}
        self._watching = watching = copy.copy(think._with(brain, name="watching", **given))
        watching._controller = self._before
        after = _Call(think._over, self._after, name="watched", when=think.when)
        return model.replace({think.name: [watching, self._example, after]})

    def _before(self, runner: PolicyRunner) -> None:
        table, brain, rows = runner.table, runner.brain, self.buffer.add_senses(runner)
        runner.decide()
        self.buffer.add(scores=runner.scores[rows])
        acts = {act: table[act].copy() for act in brain._acts}
        runner.actions[: table.size] = brain.actions.index("stay")
        runner.commit()
        for act, values in acts.items():  # the example may read what it did last
            table[act][:] = values
        self._was = {name: table[name].copy() for name in ("id", "x", "y", "heading")}
        self._rows, self._brain = rows, brain
        self._reach = np.ones(table.size)
        if brain._speed:
            self._reach = self._watching._by_row(runner.batch, "speed") * runner.batch.clock[1]

    def _after(self, batch: Batch) -> None:
        table, brain, was = batch.tables[self._think._over], self._brain, self._was
        _, then, now = np.intersect1d(was["id"], table["id"], return_indices=True)
        gaps = [table[axis][now] - was[axis][then] for axis in "xy"]
        for gap, k in zip(gaps, (-1, -2), strict=True):
            if batch.grid.boundary[k] == "periodic":
                side = batch.grid.shape[k] * batch.grid.cell[k]
                gap -= side * np.round(gap / side)
        moves, facing = gaps[0] + 1j * gaps[1], was["heading"][then, :2] @ [1, 1j]
        actions = np.full(len(was["id"]), -1)  # for those that the example killed
        steps = moves / facing / np.maximum(self._reach[then], 1e-300)
        actions[then] = brain._nearest_actions(steps)
        for act in brain._acts:
            actions[then[table[act][now]]] = brain.actions.index(act)
        self.buffer.add(actions=actions[self._rows])
        if brain._speed:
            table[STEP[0]][now], table[STEP[1]][now] = brain._steps[actions[then]].T
            headings = moves[moves != 0] / abs(moves[moves != 0])
            table["heading"][now[moves != 0], :2] = np.stack([headings.real, headings.imag], 1)


class _Call(KernelProcess):
    def __init__(self, species: str, function: Callable[[Batch], None], **keywords: Any) -> None:
        super().__init__(species, **keywords)
        self._function, self._arguments = function, ((), {})

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return self._declaration(state, grid, [self.subject], [])

    def _act(self, batch: Batch) -> None:
        self._function(batch)


def _imitate_tracks(model: Model, think: Think, tracks: Any, *options: Any) -> Model:
    """An animal is put at each fix, to find what it would have sensed there."""
    brain, species, grid = think.brain, think._over, model.grid
    if grid is None or not brain._speed or think._evolves:
        raise ModelError("To learn from tracks, a brain needs a speed, and no mutation.")
    if brain._draws and not hasattr(brain._policy.network, "loss"):
        raise ModelError(f"A {brain._kind} brain cannot learn from tracks. See find_states.")
    for sense in brain.senses:
        for name in sense._sources(model.state[species], model.state):  # type: ignore[arg-type]
            if not isinstance(model.state.get(name), Field):
                raise ModelError(
                    f"Tracks do not tell of {name}, which {sense!r} needs. Leave it out."
                )
    steps = steps_of(tracks, model._dt, grid.crs)
    digest = hashlib.sha256(steps.places.tobytes() + steps.nth.tobytes()).hexdigest()[:16]
    trainer = BrainTrainer("imitation", model, *options, steps=len(steps.nth), tracks=digest)
    with trainer.session():
        seen, moves, facing = _senses_at_fixes(model, think, steps, trainer.seed_of("map"))
        buffer = trainer.buffers[species] = RolloutBuffer()
        buffer.low, buffer.high = seen.min(axis=0), seen.max(axis=0)
        learner = trainer.copy_to_train(think, senses := torch.from_numpy(seen))
        loss = (_diffusion_loss if brain._draws else _action_loss)(
            learner, steps, senses, moves, facing
        )
        optimiser = torch.optim.Adam(learner._policy.parameters())
        for _ in trainer.loop(learner._policy, [optimiser], _TRACK_RATE):
            trainer.minimise(species, optimiser, (loss(trainer.generator) for _ in range(_UPDATES)))
    return trainer.trained_model(
        model, {think: learner}, "loss" if brain._draws else "cross-entropy"
    )


def _senses_at_fixes(
    model: Model, think: Think, steps: TrackSteps, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step: the senses on the initial map, the move as a share of reach, the heading."""
    brain, species, n = think.brain, think._over, len(steps.nth)
    batch = TrainingEnv(model, 1, seed, f"{2 * steps.seconds!r} s").batch
    grid, table = batch.grid, batch.tables[species]
    given = {}
    for axis, values, k in (("x", steps.places.real, 0), ("y", steps.places.imag, 1)):
        side, values = grid.shape[~k] * grid.cell[~k], values - grid.origin[k]
        is_off = (values < 0) | (values >= side)
        if is_off.any() and grid.boundary[~k] != "periodic" and brain.senses:
            raise ModelError(
                f"{is_off.sum():,} fixes lie off the grid, whose {axis} runs from "
                f"{grid.origin[k]:g} to {grid.origin[k] + side:g}. "
                "Give the grid the tracks' CRS and extent."
            )
        given[axis] = np.minimum(values % side, side * (1 - 1e-15))
    table.starts[:] = 0
    release(batch, species, np.array([n * table.species.per_record]), "fixes", given)
    facing = steps.facing
    chance = np.exp(2j * np.pi * np.random.default_rng(seed).random(n))  # as a new animal faces
    facing = np.where(np.isnan(facing), chance[np.arange(n) - steps.nth], facing)
    if not (reach := think._by_row(batch, "speed") * steps.seconds).all():
        raise ModelError(f"To learn from tracks, the speed of {species} must be more than 0.")
    moves = steps.moves / reach
    own = moves / facing
    if brain._draws:
        done = np.stack([own.real, own.imag], 1)
    else:
        done = brain._steps[brain._nearest_actions(own)]
        _warn_if_other_pace(species, steps, abs(done @ [1, 1j]) * reach)
    table["heading"][:, 0], table["heading"][:, 1] = facing.real, facing.imag
    table[STEP[0]][:], table[STEP[1]][:] = np.roll(done, 1, axis=0).T * (steps.nth > 0)
    runner = think.prelude(batch)
    runner.sense()
    return runner.seen[:n].copy(), moves, facing


def _warn_if_other_pace(species: str, steps: TrackSteps, nearest: np.ndarray) -> None:
    """`nearest` is the length of the action that stands for each step."""
    tracked, taken = abs(steps.moves).mean(), nearest.mean()
    if not tracked / _MISFIT <= taken <= tracked * _MISFIT:
        warnings.warn(
            f"The tracks' steps average {tracked:.3g} m, but the nearest that the brain of "
            f"{species} can take average {taken:.3g} m. Choose its speed and paces to suit them.",
            stacklevel=1,
        )


def _action_loss(
    learner: Brain, steps: TrackSteps, senses: torch.Tensor, moves: np.ndarray, facing: np.ndarray
) -> Loss:
    pieces = torch.from_numpy(steps.pieces(_PIECE))
    actions = torch.from_numpy(learner._nearest_actions(moves / facing))[pieces]
    memory, blank = (
        torch.zeros(1, pieces.shape[1], learner._policy.memory),
        torch.zeros(pieces.shape),
    )
    rollout = Trajectories(senses[pieces], memory, actions, blank, blank, pieces >= 0, blank.bool())
    return lambda generator: cross_entropy(
        learner._policy, rollout.of(torch.randint(pieces.shape[1], (_PIECES,), generator=generator))
    )


def _diffusion_loss(
    learner: Brain, steps: TrackSteps, senses: torch.Tensor, moves: np.ndarray, facing: np.ndarray
) -> Loss:
    network: Any = learner._policy.network
    now, later = np.arange(len(moves)), np.arange(network.horizon)
    ahead = np.minimum(now[:, None] + later, len(moves) - 1)
    plans = moves[ahead] / facing[:, None]
    plans[steps.nth[ahead] != steps.nth[:, None] + later] = complex(np.nan, np.nan)
    wanted = torch.view_as_real(torch.from_numpy(plans)).float()
    seen = learner._policy.scaled(senses)
    seen = torch.cat([seen[now - (steps.nth > 0)], seen], 1)

    def loss(generator: torch.Generator) -> torch.Tensor:
        some = torch.randint(len(seen), (_PLANS,), generator=generator)
        return network.loss(seen[some], wanted[some], generator)

    return loss

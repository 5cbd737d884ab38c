"""Learning by example: from a rule that is watched, or from tracks."""

from __future__ import annotations

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from supersim.core._errors import ModelError, whole_number
from supersim.core.model._model import Model
from supersim.core.model._process import Declaration, Process
from supersim.core.model._state import State
from supersim.core.space._grid import Grid
from supersim.engine.loop._progress import Shown
from supersim.engine.stages._kernel_stage import KernelProcess
from supersim.engine.state._batch import Batch
from supersim.learned.brains._brain import STEP, Brain
from supersim.learned.brains._policy_runner import PolicyRunner
from supersim.learned.brains._sequences import surprise
from supersim.learned.brains._think import Think, thinker
from supersim.learned.brains._track_examples import follow
from supersim.learned.brains._trainer import BrainTrainer
from supersim.learned.brains._training_env import RolloutBuffer, episode_steps
from supersim.learned.training._track_steps import nearest_actions
from supersim.learned.training._trainer import gradient_step

_RATE, _EPOCHS, _PARTS = 0.005, 2, 8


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
    progress: Shown = None,
) -> Model:
    """The model, with a brain that has learned to do as an example does.

    Args:
        example: A process, which is watched in the brain's place. Or tracks, as a file or as a
            table of id, time, x and y, with fixes at least as often as the model's step. For those
            an episode is 200 lessons, and `replicates` and `duration` are not used.
        species: Whose brain learns, if several have one.
        episodes, replicates, duration, seed, checkpoint, progress: As for `reinforce`.
    """
    think = thinker(model, species)
    if not isinstance(example, Process):
        return follow(model, think, example, episodes, seed, checkpoint, progress)
    think.brain._need_actions("Imitation of a rule")
    episode_steps(model, duration)
    if example._rows(model.state) != think._over:
        raise ModelError(f"{example.name} is not a rule over {think._over}, so it is no example.")
    watcher = _Watcher(think, example)
    trainer = BrainTrainer(
        "imitation", watcher.school(model, think.brain), episodes, seed, checkpoint, progress,
        worlds=whole_number(replicates, "replicates", 1), duration=duration, example=example.name,
    )  # fmt: skip
    buffer = trainer.buffers[think._over] = watcher.buffer
    with trainer.session():
        met = None if think.brain._learned else trainer.met(trainer.model, buffer, think._over)
        pupil = trainer.pupil(think, met)
        school, policy = watcher.school(model, pupil), pupil._policy
        optimiser = torch.optim.Adam(policy.parameters())
        for episode in trainer.loop(policy, [optimiser], _RATE):
            losses = [
                gradient_step(optimiser, surprise(policy, rollout.of(animals)))
                for _, rollout in trainer.played(school, episode)
                for _ in range(_EPOCHS)
                for animals in rollout.shuffled(_PARTS, trainer.generator)
            ]
            trainer.log(think._over, sum(losses) / max(len(losses), 1))
    return trainer.finished(model, {think: pupil}, "cross-entropy")


class _Watcher:
    """The brain senses and remembers, the example acts, and its deed is named as an action."""

    def __init__(self, think: Think, example: Process) -> None:
        self._think, self._example, self.buffer = think, example, RolloutBuffer()

    def school(self, model: Model, brain: Brain) -> Model:
        think = self._think
        speed = model.parameters[model._keywords[think.name]["speed"]] if brain._speed else None
        watching = copy.copy(
            think._with(brain, name="watching", **({"speed": str(speed)} if speed else {}))
        )
        watching._controller = self._before
        after = _Call(think._over, self._after, name="watched", when=think.when)
        return model.replace({think.name: [watching, self._example, after]})

    def _before(self, runner: PolicyRunner) -> None:
        table, brain, rows = runner.table, runner.think.brain, self.buffer.note_senses(runner)
        runner.decide_all()
        self.buffer.note(scores=runner.scores[rows])
        acts = {act: table[act].copy() for act in brain._acts}
        runner.actions[: table.size] = brain.actions.index("stay")
        runner.commit(0, table.size)
        for act, values in acts.items():  # the example may read what it did last
            table[act][:] = values
        self._was = {name: table[name].copy() for name in ("id", "x", "y", "heading")}
        self._rows, self._brain = rows, brain
        self._reach = np.ones(table.size)
        if brain._speed:
            self._reach = runner.think._speeds(runner.batch) * runner.batch.clock[1]

    def _after(self, batch: Batch) -> None:
        table, brain, was = batch.tables[self._think._over], self._brain, self._was
        _, then, now = np.intersect1d(was["id"], table["id"], return_indices=True)
        gaps = [table[axis][now] - was[axis][then] for axis in "xy"]
        for gap, k in zip(gaps, (-1, -2), strict=True):
            if batch.grid.boundary[k] == "periodic":
                side = batch.grid.shape[k] * batch.grid.cell[k]
                gap -= side * np.round(gap / side)
        moves, facing = gaps[0] + 1j * gaps[1], was["heading"][then, :2] @ [1, 1j]
        actions = np.full(len(was["id"]), -1)  # for those that died of it
        actions[then] = nearest_actions(
            brain, moves / facing / np.maximum(self._reach[then], 1e-300)
        )
        for act in brain._acts:
            actions[then[table[act][now]]] = brain.actions.index(act)
        self.buffer.note(actions=actions[self._rows])
        if brain._speed:
            table[STEP[0]][now], table[STEP[1]][now] = brain._steps[actions[then]].T
            ways = moves[moves != 0] / abs(moves[moves != 0])
            table["heading"][now[moves != 0], :2] = np.stack([ways.real, ways.imag], 1)


class _Call(KernelProcess):
    def __init__(self, species: str, function: Callable[[Batch], None], **keywords: Any) -> None:
        super().__init__(species, **keywords)
        self._function, self._arguments = function, ((), {})

    _is_open = True  # so that its arguments are not copied

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        return self._uses(state, grid, [self.subject], [])

    def _act(self, batch: Batch) -> None:
        self._function(batch)

"""Behavioural cloning: a brain learns to act as a rule does."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from supersim import Grid, Model, ModelError, Process
from supersim.core import whole_number
from supersim.core.model import Coupling, Declaration, State
from supersim.engine.stages import Barrier, KernelProcess
from supersim.engine.state import Batch
from supersim.learned.brains._brain import RISE, STEP, Brain
from supersim.learned.brains._policy_runner import PolicyRunner
from supersim.learned.brains._sense import is_deep
from supersim.learned.brains._think import Think, Watch
from supersim.learned.brains._trainer import BrainTrainer
from supersim.learned.brains._training_env import RolloutBuffer, episode_steps
from supersim.learned.brains._trajectories import cross_entropy

_RATE, _EPOCHS, _MINIBATCHES = 0.005, 2, 8


def imitate_rule(
    model: Model,
    think: Think,
    example: Process,
    replicates: int,
    duration: str | None,
    *options: Any,
) -> Model:
    """`options` are the episodes, seed, checkpoint and progress of `imitate`."""
    think.brain._need_actions("Imitation of a rule")
    episode_steps(model, duration)
    if getattr(example, "_over", None) != think._over:
        raise ModelError(f"{example.name} is not a rule over {think._over}, so it is no example.")
    demonstration = _Demonstration(think, example)
    untrained = demonstration.in_model(model, think.brain)
    trainer = BrainTrainer(
        "imitation", untrained, *options,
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
        given = {k: str(model.parameters[model._keywords[think.name][k]]) for k in brain._speeds}
        keywords: dict[str, Any] = think._arguments[1] | given | {"name": "watching"}
        self._watching = watching = copy.copy(Watch(think._over, brain, **keywords))
        watching._controller = self._before
        after = _Call(think._over, self._after, name="watched", when=think.when)
        watched = model.replace({think.name: [watching, self._example, after]})
        if not _shares_substeps(watched, self._example):
            return watched
        # Its group would act at another place in the list, and it would seem to stand still.
        opening, closing = (Barrier(think._over, name=name) for name in ("opening", "closing"))
        return model.replace({think.name: [opening, watching, self._example, after, closing]})

    def _before(self, runner: PolicyRunner) -> None:
        table, brain, rows = runner.table, runner.brain, self.buffer.add_senses(runner)
        runner.decide()
        self.buffer.add(scores=runner.scores[rows])
        acts = {act: table[act].copy() for act in brain._acts}
        runner.actions[: table.size] = brain.actions.index("stay")
        runner.commit()
        for act, values in acts.items():  # the example may read what it did last
            table[act][:] = values
        self._was = {name: table[name].copy() for name in ("id", *table.axes, "heading")}
        self._rows, self._brain = rows, brain
        self._reach = dict.fromkeys(("speed", "vertical_speed"), np.ones(table.size))
        for keyword in brain._speeds:
            reach = self._watching._by_row(runner.batch, keyword) * runner.batch.clock[1]
            self._reach[keyword] = np.maximum(reach, 1e-300)

    def _after(self, batch: Batch) -> None:
        table, brain, was = batch.tables[self._think._over], self._brain, self._was
        _, then, now = np.intersect1d(was["id"], table["id"], return_indices=True)
        gaps = [table[axis][now] - was[axis][then] for axis in table.axes]
        for gap, k in zip(gaps, (-1, -2, -3), strict=False):
            if batch.grid.boundary[k] == "periodic":
                side = batch.grid.shape[k] * batch.grid.cell[k]
                gap -= side * np.round(gap / side)
        moves, facing = gaps[0] + 1j * gaps[1], was["heading"][then, :2] @ [1, 1j]
        actions = np.full(len(was["id"]), -1)  # for those that the example killed
        rises, level = 0.0, np.ones(len(now))
        if is_deep(batch.grid):  # where the example may keep a heading that slopes
            facing, rises = facing / abs(facing), gaps[2] / self._reach["vertical_speed"][then]
            east, north, up = table["heading"][now].T
            level = np.where(up != 0, np.hypot(east, north), 1)
        actions[then] = brain._nearest_actions(moves / facing / self._reach["speed"][then], rises)
        for act in brain._acts:
            actions[then[table[act][now]]] = brain.actions.index(act)
        self.buffer.add(actions=actions[self._rows])
        if brain._vertical_speed:
            table[RISE][now] = brain._rises[actions[then]]
        if brain._speed:
            table[STEP[0]][now], table[STEP[1]][now] = brain._steps[actions[then]].T
            headings = moves[moves != 0] / abs(moves[moves != 0]) * level[moves != 0]
            table["heading"][now[moves != 0], :2] = np.stack([headings.real, headings.imag], 1)


def _shares_substeps(model: Model, process: Process) -> bool:
    coupling = Coupling.of(model)
    shared = (coupling.nodes[k] for g in coupling.groups if len(g.nodes) > 1 for k in g.nodes)
    return any(other.name == process.name for node in shared for other in node.processes)


class _Call(KernelProcess):
    def __init__(self, species: str, function: Callable[[Batch], None], **keywords: Any) -> None:
        super().__init__(species, **keywords)
        self._function, self._arguments = function, ((), {})

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return self._declaration(state, grid, [self.subject], [])

    def _act(self, batch: Batch) -> None:
        self._function(batch)

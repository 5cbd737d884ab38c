"""Worlds in which brains are trained, and the record of what the animals did there."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from supersim.core._errors import ModelError
from supersim.core.model._model import Model
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._program import Program
from supersim.engine.loop._timeline import check_span
from supersim.engine.state._memory import MemoryLimit
from supersim.engine.state._table import Table
from supersim.learned.brains._policy_runner import PolicyRunner
from supersim.learned.brains._sequences import Trajectories
from supersim.learned.brains._think import Think

_MOST_FOLLOWED = 2048  # animals of a species, about. The rest act, but are not learned from.


class TrainingEnv:
    """One batch of worlds, for one episode."""

    def __init__(self, model: Model, worlds: int, seed: int, duration: str | None) -> None:
        self.steps, self.taken = episode_steps(model, duration), 0
        check_span(model, model._steps.time(self.steps))
        self.program = Program(model, 1, None, False)
        self.batch = Ensemble(model, worlds, seed, None).batch(range(worlds), MemoryLimit(None))
        self.program.begin(self.batch)

    def step(self, stages: slice = slice(None)) -> None:
        """Only the end of the list of stages ends a step."""
        self.program.step(self.batch, self.batch.model._steps.tick(self.taken), stages)
        self.taken += stages.stop is None
        for reason in self.batch.reasons.values():
            raise ModelError(f"A world failed in training: {reason}.")

    def rollouts(self, length: int) -> Any:
        """Run the episode, and pause after each stretch of about so many steps."""
        for steps in np.array_split(range(self.steps), max(1, round(self.steps / length))):
            for _ in steps:
                self.step()
            yield len(steps) / self.steps


def episode_steps(model: Model, duration: str | None) -> int:
    if (duration := duration or model.duration) is None:
        raise ModelError("An episode needs a length. Give duration=, such as '200 day'.")
    end = model._steps.after(duration, "duration")
    if (steps := model._steps.number(end) if model._dt else 0) < 2:
        raise ModelError(f"An episode of {duration} is less than two of the model's steps.")
    return steps


def with_controllers(
    model: Model, controllers: Mapping[Think, tuple[Any, Callable[[PolicyRunner], None]]]
) -> Model:
    """The model in which each of these thinks by another brain, and under a pilot."""
    parts = {}
    for think, (brain, controller) in controllers.items():
        if think._evolves:
            raise ModelError(
                f"{think.name} evolves. Train its brain first, and then add mutation=."
            )
        parts[think.name] = new = copy.copy(think)
        new.brain, new._controller, new._student = brain, controller, None
    return model.replace(parts)


class RolloutBuffer:
    """A pilot that lets the brain decide, and keeps a record by id, since rows move.

    Args:
        reward: The trait whose gain is the reward.
        death: What a death costs, in SI.
    """

    def __init__(self, reward: str | None = None, death: float = 0.0) -> None:
        self._reward, self._death = reward, death
        self._pages: list[dict[str, np.ndarray]] = []
        self._limit = 0
        #: The range of each sense so far.
        self.low, self.high = np.array(np.inf), np.array(-np.inf)

    def __call__(self, runner: PolicyRunner) -> None:
        rows = self.note_senses(runner)
        runner.decide_all()
        runner.commit(0, runner.table.size)
        self.note(actions=runner.actions[rows], scores=runner.scores[rows])

    def note_senses(self, runner: PolicyRunner) -> np.ndarray:
        """Begin a page. Returns the rows that are followed."""
        table = runner.table
        runner.refresh()
        runner.sense(0, table.size)
        if not self._pages:  # ids are random numbers, so the least are a fair sample
            self._limit = int(min(1, _MOST_FOLLOWED / max(table.size, 1)) * (2**63 - 1024))
        rows = np.flatnonzero(runner.thinks[: table.size] & (table["id"] <= self._limit))
        seen, worth = runner.seen[rows], table[self._reward or "count"][rows].astype(float)
        self._pages.append(
            {"id": table["id"][rows], "senses": seen, "memory": runner.memory[rows], "worth": worth}
        )
        self.low = np.minimum(self.low, seen.min(axis=0, initial=np.inf))
        self.high = np.maximum(self.high, seen.max(axis=0, initial=-np.inf))
        return rows

    def note(self, **columns: np.ndarray) -> None:
        self._pages[-1] |= columns

    def take(self, table: Table) -> Trajectories | None:
        """What is on the tape, which is then blank. Whoever is not in the table has died."""
        pages, self._pages = self._pages, []
        if not sum(len(page["id"]) for page in pages):
            return None
        ids = np.unique(np.concatenate([page["id"] for page in pages]))
        lengths = np.zeros(len(ids), int)
        found = {
            name: np.zeros((len(pages), len(ids), *column.shape[1:]), column.dtype)
            for name, column in pages[0].items()
        }
        for page in pages:
            animals = np.searchsorted(ids, page["id"])
            for name, column in page.items():
                found[name][lengths[animals], animals] = column
            lengths[animals] += 1
        turn = np.arange(len(pages))[:, None]
        is_last = (turn == lengths - 1) & ~np.isin(ids, table["id"])
        gains = np.diff(found["worth"], axis=0, append=0) * (turn < lengths - 1)
        rewards = (gains - self._death * is_last).astype(np.float32)
        logs = torch.from_numpy(found["scores"]).log_softmax(-1).numpy()
        taken = np.take_along_axis(logs, found["actions"].clip(0)[..., None], -1)[..., 0]
        decided = found["senses"], found["memory"], found["actions"], taken
        return Trajectories(*map(torch.from_numpy, (*decided, rewards, turn < lengths, is_last)))

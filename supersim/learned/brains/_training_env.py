"""Worlds in which brains are trained, and the record of what the animals did there."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from supersim import Model, ModelError
from supersim.core.units import Unit, convert, parse_unit
from supersim.engine.loop import EachStep, Ensemble, Program, check_span
from supersim.engine.state import Batch, MemoryLimit, Table
from supersim.learned.brains._policy_runner import PolicyRunner
from supersim.learned.brains._senses import scalar_trait
from supersim.learned.brains._think import Think, thinker
from supersim.learned.brains._trajectories import Trajectories

_MOST_FOLLOWED = 2048  # animals of a species, about. The rest act, but are not learned from.


class TrainingEnv:
    """One batch of worlds, for one episode."""

    def __init__(self, model: Model, worlds: int, seed: int, duration: str | None) -> None:
        self.steps = episode_steps(model, duration)
        check_span(model, model._steps.time(self.steps))
        self.program = Program(model)
        self.batch = Ensemble(model, worlds, seed, None).batch(range(worlds), MemoryLimit(None))
        self.program.begin(self.batch)

    def advance(self, steps: int, stage: int | None = None) -> None:
        """End so many steps. With `stage`, go on into the next, and stop before that stage."""
        until = self.batch.model._steps.time(self.batch.steps_taken + steps)
        self.program.advance(self.batch, until, [EachStep(self._check)], stage=stage)
        self._check(self.batch)

    def _check(self, batch: Batch) -> None:
        for reason in batch.reasons.values():
            raise ModelError(f"A world failed in training: {reason}.")

    def rollouts(self, length: int) -> Iterator[float]:
        """Run the episode in parts of about so many steps, and yield each one's share of it."""
        for steps in np.array_split(range(self.steps), max(1, round(self.steps / length))):
            self.advance(len(steps))
            yield len(steps) / self.steps


def episode_steps(model: Model, duration: str | None) -> int:
    if (duration := duration or model.duration) is None:
        raise ModelError("An episode needs a length. Give duration=, such as '200 day'.")
    end = model._steps.after(duration, "duration")
    if (steps := model._steps.number(end) if model._dt else 0) < 2:
        raise ModelError(f"An episode of {duration} is less than two of the model's steps.")
    return steps


def rewards_of(model: Model, reward: Any, death: Any) -> dict[Think, tuple[str, Unit, float]]:
    """For each rewarded process: the trait, its unit, and the cost of death in SI."""
    if not isinstance(reward, str | Mapping) or not reward:
        raise ModelError(
            f"reward is a trait's name, or one for each species, but got {reward!r:.60}."
        )
    found = {}
    for species, trait in reward.items() if isinstance(reward, Mapping) else [(None, reward)]:
        think = thinker(model, species)
        think.brain._need_actions("A reward")
        about = scalar_trait(model.state[think._over], trait)  # type: ignore[arg-type]
        unit = parse_unit(parse_unit(about.unit).change)
        cost = death.get(think._over, 0) if isinstance(death, Mapping) else death
        found[think] = trait, unit, convert(cost, unit, "death") * unit.scale
    for species in death.keys() - {t._over for t in found} if isinstance(death, Mapping) else ():
        raise ModelError(f"death names {species!r}, which has no reward.")
    return found


def with_controllers(
    model: Model, controllers: Mapping[Think, tuple[Any, Callable[[PolicyRunner], None]]]
) -> Model:
    """The model in which each of these processes has another brain, and a controller."""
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
    """A controller that lets the brain decide, and records it by id, since rows move.

    Args:
        reward: The trait whose gain is the reward.
        death: What a death costs, in SI.
    """

    def __init__(self, reward: str | None = None, death: float = 0.0) -> None:
        self._reward, self._death = reward, death
        self._records: list[dict[str, np.ndarray]] = []
        self._limit = 0
        #: The range of each sense so far.
        self.low, self.high = np.array(np.inf), np.array(-np.inf)

    def __call__(self, runner: PolicyRunner) -> None:
        rows = self.add_senses(runner)
        runner.decide()
        runner.commit()
        self.add(actions=runner.actions[rows], scores=runner.scores[rows])

    def add_senses(self, runner: PolicyRunner) -> np.ndarray:
        """Begin the record of a step. Returns the rows that it covers."""
        table = runner.table
        runner.sense()
        if not self._records:  # ids are random numbers, so the least are a fair sample
            self._limit = int(min(1, _MOST_FOLLOWED / max(table.size, 1)) * (2**63 - 1024))
        rows = np.flatnonzero(runner.thinks[: table.size] & (table["id"] <= self._limit))
        seen, total = runner.seen[rows], table[self._reward or "count"][rows].astype(float)
        self._records.append({"id": table["id"][rows], "senses": seen, "total": total})
        self.add(memory=runner.memory[rows])
        self.low = np.minimum(self.low, seen.min(axis=0, initial=np.inf))
        self.high = np.maximum(self.high, seen.max(axis=0, initial=-np.inf))
        return rows

    def add(self, **columns: np.ndarray) -> None:
        self._records[-1] |= columns

    def take(self, table: Table) -> Trajectories | None:
        """Empty the buffer into trajectories. Whoever is not in the table has died."""
        records, self._records = self._records, []
        if not sum(len(record["id"]) for record in records):
            return None
        ids = np.unique(np.concatenate([record["id"] for record in records]))
        lengths = np.zeros(len(ids), int)
        found = {
            name: np.zeros((len(records), len(ids), *column.shape[1:]), column.dtype)
            for name, column in records[0].items()
        }
        for record in records:
            animals = np.searchsorted(ids, record["id"])
            for name, column in record.items():
                found[name][lengths[animals], animals] = column
            lengths[animals] += 1
        turn = np.arange(len(records))[:, None]
        is_terminal = (turn == lengths - 1) & ~np.isin(ids, table["id"])
        gains = np.diff(found["total"], axis=0, append=0) * (turn < lengths - 1)
        rewards = (gains - self._death * is_terminal).astype(np.float32)
        logs = torch.from_numpy(found["scores"]).log_softmax(-1).numpy()
        taken = np.take_along_axis(logs, found["actions"].clip(0)[..., None], -1)[..., 0]
        decided = found["senses"], found["memory"], found["actions"], taken
        outcomes = rewards, turn < lengths, is_terminal
        return Trajectories(*map(torch.from_numpy, (*decided, *outcomes)))

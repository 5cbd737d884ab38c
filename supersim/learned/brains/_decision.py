"""What one animal is about to sense, weigh and do."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np

from supersim import Simulation
from supersim.learned.brains._brain import Brain
from supersim.learned.brains._policy_runner import PolicyRunner
from supersim.learned.brains._think import thinker


@dataclass(frozen=True)
class Decision:
    """`senses` are in SI, and `memory` is the new one. `place` and `facing` are x + iy."""

    brain: Brain
    senses: np.ndarray
    scores: np.ndarray
    memory: np.ndarray
    action: int
    place: complex
    facing: complex


def next_decisions(simulation: Simulation, species: str, animal: int, steps: int) -> list[Decision]:
    """Its decisions in the next steps, from a fork. They are what it does if nothing is changed."""
    think, found = copy.copy(thinker(simulation.model, species)), []

    def controller(runner: PolicyRunner) -> None:
        table, buffers = runner.table, (runner.seen, runner.scores, runner.memory)
        runner.sense()
        runner.decide()
        runner.commit()
        for row in np.flatnonzero((table["id"] == animal) & runner.thinks[: table.size]):
            seen, scores, memory = (a[row].copy() for a in buffers)
            place = complex(table["x"][row], table["y"][row])
            facing, action = complex(*table["heading"][row, :2]), int(runner.actions[row])
            facing /= abs(facing)
            found.append(Decision(think.brain, seen, scores, memory, action, place, facing))

    think._controller = controller
    simulation.fork(simulation.model.replace({think.name: think})).step(steps)
    return found

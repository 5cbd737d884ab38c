"""Distillation: a student learns a teacher's choices in the states that the student visits."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from supersim.core._errors import ModelError, whole_number
from supersim.core.model._model import Model
from supersim.engine.loop._progress import Shown
from supersim.learned.brains._sequences import Trajectories, replayed
from supersim.learned.brains._think import Think
from supersim.learned.brains._trainer import BrainTrainer, trainable
from supersim.learned.brains._training_env import RolloutBuffer, episode_steps, with_controllers
from supersim.learned.networks._policies import Scaled
from supersim.learned.training._trainer import gradient_step

_RATE, _EPOCHS, _PARTS = 0.01, 3, 8


def taught(
    model: Model,
    think: Think,
    *,
    seed: int,
    checkpoint: str | Path | None,
    progress: Shown,
    network: Any = "student",
    episodes: int = 10,
    replicates: int = 32,
    duration: str | None = None,
    **sizes: int,
) -> Model:
    """The model with a small brain that has learned to choose as the species' own does.

    The teacher acts in the first episode, and the student in the rest (DAgger: Ross et al. 2011).
    """
    think.brain._need_actions("Distillation")
    if not think.brain._learned:
        raise ModelError(f"The brain of {think._over} is untrained, so it has nothing to teach.")
    episode_steps(model, duration)
    blank = think.brain._like(network, 0, **sizes)
    blank._need_actions("Distillation")
    trainer = BrainTrainer(
        "distillation", model, episodes, seed, checkpoint, progress,
        worlds=whole_number(replicates, "replicates", 1), duration=duration, student=repr(blank),
    )  # fmt: skip
    with trainer.session():
        teacher, blank = think.brain._policy, think.brain._like(network, trainer.seed, **sizes)
        student = Scaled(blank._policy.network, teacher.centre.clone(), teacher.spread.clone())
        pair, buffer = _Pair(trainable(student), teacher), RolloutBuffer()
        trainer.buffers[think._over] = buffer
        both = Scaled(pair, torch.zeros_like(teacher.centre), torch.ones_like(teacher.spread))
        school = with_controllers(model, {think: (think.brain._with(both), buffer)})
        optimiser = torch.optim.Adam(student.parameters())
        for episode in trainer.loop(student, [optimiser], _RATE):
            pair.is_led = not episode
            losses = [
                gradient_step(optimiser, loss)
                for _, rollout in trainer.played(school, episode)
                for loss in pair.losses(rollout, trainer.generator)
            ]
            trainer.log(think._over, sum(losses) / max(len(losses), 1))
    kept = {key: think.brain._learned.get(key, ()) for key in ("units", "courses")}
    pupil = blank._with(student, **kept, step=model._dt)
    return trainer.finished(model, {think: pupil}, "KL divergence")


class _Pair(nn.Module):
    """Both follow the animal's life, each with its own memory, and one of them acts."""

    def __init__(self, student: Scaled, teacher: Scaled) -> None:
        super().__init__()
        self.student, self.teacher, self.is_led = student, teacher, True
        self.memory = student.memory + teacher.memory

    def forward(self, senses: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        own, taught = memory.split([self.student.memory, self.teacher.memory], -1)
        (mine, own), (theirs, taught) = self.student(senses, own), self.teacher(senses, taught)
        return theirs if self.is_led else mine, torch.cat([own, taught], -1)

    def losses(self, rollout: Trajectories, generator: torch.Generator) -> Iterator[Tensor]:
        """For each group of animals in turn, how far the student's odds are from the teacher's."""
        own, taught = rollout.memory[0].split([self.student.memory, self.teacher.memory], -1)
        with torch.no_grad():
            wanted = replayed(self.teacher, rollout.senses, taught).softmax(-1)
        for _ in range(_EPOCHS):
            for animals in rollout.shuffled(_PARTS, generator):
                scores = replayed(self.student, rollout.senses[:, animals], own[animals])
                gaps = kl_div(scores.log_softmax(-1), wanted[:, animals], reduction="none")
                yield gaps.sum(-1)[rollout.is_real[:, animals]].mean()

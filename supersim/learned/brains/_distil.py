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
from supersim.learned.brains._sequences import Lives, replayed
from supersim.learned.brains._think import Think
from supersim.learned.brains._trainer import BrainTrainer, trainable
from supersim.learned.brains._training_env import Tape, episode_steps, piloted
from supersim.learned.networks._policies import Scaled
from supersim.learned.training._descent import descend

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
    course = BrainTrainer(
        "distillation", model, episodes, seed, checkpoint, progress,
        worlds=whole_number(replicates, "replicates", 1), duration=duration, student=repr(blank),
    )  # fmt: skip
    with course.working():
        teacher, blank = think.brain._policy, think.brain._like(network, course.seed, **sizes)
        student = Scaled(blank._policy.network, teacher.centre.clone(), teacher.spread.clone())
        pair, tape = _Pair(trainable(student), teacher), Tape()
        course.tapes[think._over] = tape
        both = Scaled(pair, torch.zeros_like(teacher.centre), torch.ones_like(teacher.spread))
        school = piloted(model, {think: (think.brain._with(both), tape)})
        optimiser = torch.optim.Adam(student.parameters())
        for episode in course.run(student, [optimiser], _RATE):
            pair.is_led = not episode
            losses = [
                descend(optimiser, loss)
                for _, lives in course.played(school, episode)
                for loss in pair.losses(lives, course.generator)
            ]
            course.score(think._over, sum(losses) / max(len(losses), 1))
    kept = {key: think.brain._learned.get(key, ()) for key in ("units", "courses")}
    pupil = blank._with(student, **kept, step=model._dt)
    return course.finished(model, {think: pupil}, "KL divergence")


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

    def losses(self, lives: Lives, generator: torch.Generator) -> Iterator[Tensor]:
        """For each group of animals in turn, how far the student's odds are from the teacher's."""
        own, taught = lives.memory[0].split([self.student.memory, self.teacher.memory], -1)
        with torch.no_grad():
            wanted = replayed(self.teacher, lives.senses, taught).softmax(-1)
        for _ in range(_EPOCHS):
            for animals in lives.shuffled(_PARTS, generator):
                scores = replayed(self.student, lives.senses[:, animals], own[animals])
                gaps = kl_div(scores.log_softmax(-1), wanted[:, animals], reduction="none")
                yield gaps.sum(-1)[lives.is_real[:, animals]].mean()

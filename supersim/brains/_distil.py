"""Distillation: a student learns a teacher's choices in the states that the student visits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from supersim.brains._arena import Arena, Tape, episode_steps, piloted
from supersim.brains._course import BrainCourse, trainable
from supersim.brains._reinforce import STRETCH
from supersim.brains._think import thinker
from supersim.core._errors import ModelError, whole_number
from supersim.core._model import Model
from supersim.engine._progress import Shown
from supersim.learned._lives import descend, replayed
from supersim.learned._networks import Scaled

_RATE, _EPOCHS, _PARTS = 0.01, 3, 8


def distil(
    model: Model,
    species: str | None = None,
    *,
    network: Any = "student",
    episodes: int = 10,
    replicates: int = 32,
    duration: str | None = None,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: Shown = None,
    **sizes: int,
) -> Model:
    """The model with a small brain that has learned to choose as the species' own does.

    The teacher acts in the first episode, and the student in the rest (DAgger: Ross et al. 2011).
    `network` and `sizes` are as for `Brain`, and the rest as for `reinforce`.
    """
    think = thinker(model, species)
    think.brain._need_actions("Distillation")
    if not think.brain._learned:
        raise ModelError(f"The brain of {think._over} is untrained, so it has nothing to teach.")
    episode_steps(model, duration)
    blank = think.brain._like(network, 0, **sizes)
    blank._need_actions("Distillation")
    course = BrainCourse(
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
            arena, pair.is_led, losses = (
                Arena(school, replicates, course.seed_of(episode), duration),
                not episode,
                [],
            )
            for share in arena.stretches(STRETCH):
                if lives := tape.take(arena.batch.tables[think._over]):
                    own, taught = lives.memory[0].split([student.memory, teacher.memory], -1)
                    with torch.no_grad():
                        wanted = replayed(teacher, lives.senses, taught).softmax(-1)
                    for _ in range(_EPOCHS):
                        for animals in lives.shuffled(_PARTS, course.generator):
                            logs = replayed(
                                student, lives.senses[:, animals], own[animals]
                            ).log_softmax(-1)
                            gaps = nn.functional.kl_div(logs, wanted[:, animals], reduction="none")
                            losses.append(
                                descend(optimiser, gaps.sum(-1)[lives.is_real[:, animals]].mean())
                            )
                course.bar.add(share)
            course.score(think._over, sum(losses) / max(len(losses), 1))
    kept = {key: think.brain._learned.get(key, ()) for key in ("units", "courses")}
    pupil = blank._with(student, **kept, step=model._dt)
    return model.replace(
        {think.name: think._with(course.graduate(pupil, think._over, "KL divergence"))}
    )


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

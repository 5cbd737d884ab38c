"""Distillation: a student learns a teacher's choices in the states that the student visits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from supersim import Model, ModelError
from supersim.core import whole_number
from supersim.engine.loop import ShowProgress
from supersim.learned.brains._think import Think
from supersim.learned.brains._trainer import BrainTrainer, trainable
from supersim.learned.brains._training_env import RolloutBuffer, episode_steps, with_controllers
from supersim.learned.brains._trajectories import Trajectories, replayed
from supersim.learned.networks._policies import Scaled

_RATE, _EPOCHS, _MINIBATCHES = 0.01, 3, 8


def distil_brain(
    model: Model,
    think: Think,
    *,
    seed: int,
    checkpoint: str | Path | None,
    progress: ShowProgress,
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
        pair, buffer = _StudentAndTeacher(trainable(student), teacher), RolloutBuffer()
        trainer.buffers[think._over] = buffer
        both = Scaled(pair, torch.zeros_like(teacher.centre), torch.ones_like(teacher.spread))
        controlled = with_controllers(model, {think: (think.brain._with(both), buffer)})
        optimiser = torch.optim.Adam(student.parameters())
        for episode in trainer.loop(student, [optimiser], _RATE):
            pair.teacher_acts = not episode
            losses = (
                loss
                for _, rollout in trainer.rollouts(controlled, episode)
                for loss in pair.losses(rollout, trainer.generator)
            )
            trainer.minimise(think._over, optimiser, losses)
    kept = {key: think.brain._learned.get(key, ()) for key in ("units", "courses")}
    learner = blank._with(student, **kept, step=model._dt)
    return trainer.trained_model(model, {think: learner}, "KL divergence")


class _StudentAndTeacher(nn.Module):
    """Both follow the animal's life, each with its own memory, and one of them acts."""

    def __init__(self, student: Scaled, teacher: Scaled) -> None:
        super().__init__()
        self.student, self.teacher, self.teacher_acts = student, teacher, True
        self.memory = student.memory + teacher.memory

    def forward(self, senses: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        own, its = memory.split([self.student.memory, self.teacher.memory], -1)
        (mine, own), (theirs, its) = self.student(senses, own), self.teacher(senses, its)
        return theirs if self.teacher_acts else mine, torch.cat([own, its], -1)

    def losses(self, rollout: Trajectories, generator: torch.Generator) -> Iterator[Tensor]:
        """For each minibatch of animals, the KL divergence of the student from the teacher."""
        own, its = rollout.memory[0].split([self.student.memory, self.teacher.memory], -1)
        with torch.no_grad():
            wanted = replayed(self.teacher, rollout.senses, its).softmax(-1)
        for _ in range(_EPOCHS):
            for animals in rollout.minibatches(_MINIBATCHES, generator):
                scores = replayed(self.student, rollout.senses[:, animals], own[animals])
                gaps = kl_div(scores.log_softmax(-1), wanted[:, animals], reduction="none")
                yield gaps.sum(-1)[rollout.is_valid[:, animals]].mean()

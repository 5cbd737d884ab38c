"""A course for brains: their episodes, the scale and range of their senses, and their cards."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from supersim.core._errors import ModelError
from supersim.core.model._model import Model
from supersim.io.models._references import described
from supersim.learned.brains._brain import Brain
from supersim.learned.brains._sequences import Trajectories
from supersim.learned.brains._think import Think
from supersim.learned.brains._training_env import RolloutBuffer, TrainingEnv, with_controllers
from supersim.learned.networks._policies import Scaled
from supersim.learned.training._trainer import Trainer

STRETCH = 24  # steps between lessons


class BrainTrainer(Trainer):
    def __init__(self, method: str, model: Model, *plan: Any, **settings: Any) -> None:
        super().__init__(method, model.name, described(model), *plan, **settings)
        self.model = model
        #: For each species, the range of its senses.
        self.buffers: dict[str, RolloutBuffer] = {}

    def pupil(self, think: Think, seen: torch.Tensor | None = None) -> Brain:
        """A copy to train. An untrained brain first has its senses scaled to what it meets."""
        policy = trainable(copy.deepcopy(think._policy_in(self.model)))
        if not think.brain._learned:
            if seen is None:
                buffer = RolloutBuffer()
                seen = self.met(
                    with_controllers(self.model, {think: (think.brain, buffer)}),
                    buffer,
                    think._over,
                )
            _standardise(policy, seen)
        return think.brain._with(
            policy, units=think._units(self.model.state, self.model.grid), step=self.model._dt
        )

    def played(
        self, school: Model, episode: int, stretch: int = STRETCH
    ) -> Iterator[tuple[str, Trajectories]]:
        """Run an episode. After each stretch of steps, give what is on each species' tape."""
        env = TrainingEnv(
            school, self.about["worlds"], self.seed_of(episode), self.about["duration"]
        )
        for share in env.rollouts(stretch):
            for species, buffer in self.buffers.items():
                if rollout := buffer.take(env.batch.tables[species]):
                    yield species, rollout
            self.report(share)

    def finished(self, model: Model, pupils: Mapping[Think, Brain], score: str) -> Model:
        """The model with these brains, whose cards now tell of this course."""
        return model.replace(
            {t.name: t._with(self._graduate(model, t, p, score)) for t, p in pupils.items()}
        )

    def _graduate(self, model: Model, think: Think, pupil: Brain, score: str) -> Brain:
        species = think._over
        if not all(weights.isfinite().all() for weights in pupil._policy.parameters()):
            raise ModelError(f"The weights of {species} became NaN. Try a lower learning_rate.")
        buffer, learned = self.buffers[species], pupil._learned
        if not np.isfinite(buffer.low).all():
            raise ModelError(f"No {species} ever decided, so there was nothing to learn from.")
        course = self.summary(score=score, curve=self.curves[species])
        pupil._policy.zero_grad()
        trained = pupil._with(
            pupil._policy,
            low=np.minimum(buffer.low, learned.get("low", np.inf)).tolist(),
            high=np.maximum(buffer.high, learned.get("high", -np.inf)).tolist(),
            courses=[*learned.get("courses", ()), course],
        )
        if key := model._keywords[think.name].get("speed"):
            speed = model.parameters[key]
            if not isinstance(speed.value, str):  # as it is if it names a trait or a field
                trained._speed = f"{speed.value:.15g} {speed.unit}"
        return trained

    def met(self, school: Model, buffer: RolloutBuffer, species: str) -> torch.Tensor:
        """A sample of what is sensed in one short episode."""
        worlds = min(self.about["worlds"], 8)
        env, seen = TrainingEnv(school, worlds, self.seed_of("scale"), self.about["duration"]), []
        for _ in env.rollouts(32):
            if rollout := buffer.take(env.batch.tables[species]):
                seen.append(rollout.senses[rollout.is_real][::7])
        if not seen:
            raise ModelError(f"No {species} ever decided, so there is nothing to learn from.")
        return torch.cat(seen)

    def _extra_state(self) -> dict[str, torch.Tensor]:
        buffers = self.buffers.items()
        return {f"range/{name}": torch.tensor(np.array([t.low, t.high])) for name, t in buffers}

    def _load_extra_state(self, tensors: Mapping[str, torch.Tensor]) -> None:
        for species, buffer in self.buffers.items():
            buffer.low, buffer.high = tensors[f"range/{species}"].numpy()


def trainable(policy: Scaled) -> Scaled:
    """Frozen layers stay so. A network that is frozen whole was only made ready to run."""
    if not (weights := list(policy.parameters())):
        raise ModelError("This brain's network has no weights, so it cannot be trained.")
    return policy if any(w.requires_grad for w in weights) else policy.requires_grad_()


def _standardise(policy: Scaled, seen: torch.Tensor) -> None:
    """A sense that never varied keeps its scale."""
    centre, spread = seen.double().mean(0), seen.double().std(0, correction=0)
    policy.centre.copy_(centre)
    policy.spread.copy_(torch.where(spread > 1e-5 * centre.abs(), spread, policy.spread))

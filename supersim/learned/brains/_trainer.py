"""The trainer of brains: rollouts, the scale and range of the senses, and the new cards."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from supersim import Model, ModelError
from supersim.io.models import described
from supersim.learned.brains._brain import Brain
from supersim.learned.brains._think import Think
from supersim.learned.brains._training_env import RolloutBuffer, TrainingEnv, with_controllers
from supersim.learned.brains._trajectories import Trajectories
from supersim.learned.networks._policies import Scaled
from supersim.learned.training._trainer import Trainer

ROLLOUT_STEPS = 24  # between updates


class BrainTrainer(Trainer):
    """To run episodes, it needs the settings `worlds` and `duration`."""

    def __init__(self, method: str, model: Model, *options: Any, **settings: Any) -> None:
        super().__init__(method, model.name, described(model), *options, **settings)
        self.model = model
        #: By species. A checkpoint keeps the range of the senses that each has recorded.
        self.buffers: dict[str, RolloutBuffer] = {}

    def copy_to_train(self, think: Think, seen: torch.Tensor | None = None) -> Brain:
        """An untrained brain's inputs are standardised, by `seen` or by a sample of its own."""
        model = self.model
        policy = trainable(copy.deepcopy(think._policy_in(model)))
        if not think.brain._learned:
            if seen is None:
                buffer = RolloutBuffer()
                controlled = with_controllers(model, {think: (think.brain, buffer)})
                seen = self.sample_senses(controlled, buffer, think._over)
            centre, spread = seen.double().mean(0), seen.double().std(0, correction=0)
            policy.centre.copy_(centre)
            # A sense that never varied keeps its scale.
            policy.spread.copy_(torch.where(spread > 1e-5 * centre.abs(), spread, policy.spread))
        units = think._units(model.state)
        return think.brain._with(policy, units=units, step=model._dt)

    def sample_senses(self, model: Model, buffer: RolloutBuffer, species: str) -> torch.Tensor:
        """From one episode in a few worlds."""
        worlds = min(self.about["worlds"], 8)
        env, seen = TrainingEnv(model, worlds, self.seed_of("scale"), self.about["duration"]), []
        for _ in env.rollouts(32):
            if rollout := buffer.take(env.batch.tables[species]):
                seen.append(rollout.senses[rollout.is_valid][::7])
        if not seen:
            raise ModelError(f"No {species} ever decided, so there is nothing to learn from.")
        return torch.cat(seen)

    def rollouts(
        self, model: Model, episode: int, steps: int = ROLLOUT_STEPS
    ) -> Iterator[tuple[str, Trajectories]]:
        """Run an episode. Every so many steps, yield what each species' buffer holds."""
        worlds, duration = self.about["worlds"], self.about["duration"]
        env = TrainingEnv(model, worlds, self.seed_of(episode), duration)
        for share in env.rollouts(steps):
            for species, buffer in self.buffers.items():
                if rollout := buffer.take(env.batch.tables[species]):
                    yield species, rollout
            self.report(share)

    def trained_model(self, model: Model, brains: Mapping[Think, Brain], score: str) -> Model:
        """The model with these brains, whose cards record this training and name its `score`."""
        parts = {}
        for think, brain in brains.items():
            species, learned = think._over, brain._learned
            if not all(weights.isfinite().all() for weights in brain._policy.parameters()):
                raise ModelError(f"The weights of {species} became NaN. Try a lower learning_rate.")
            if not np.isfinite((buffer := self.buffers[species]).low).all():
                raise ModelError(f"No {species} ever decided, so there was nothing to learn from.")
            summary = self.summary(score=score, curve=self.curves[species])
            brain._policy.zero_grad()
            trained = brain._with(
                brain._policy,
                low=np.minimum(buffer.low, learned.get("low", np.inf)).tolist(),
                high=np.maximum(buffer.high, learned.get("high", -np.inf)).tolist(),
                courses=[*learned.get("courses", ()), summary],
            )
            for keyword in brain._speeds:
                speed = model.parameters[model._keywords[think.name][keyword]]
                if not isinstance(speed.value, str):  # as it is if it names a trait or a field
                    setattr(trained, f"_{keyword}", f"{speed.value:.15g} {speed.unit}")
            parts[think.name] = think._with(trained)
        return model.replace(parts)

    def _extra_state(self) -> dict[str, torch.Tensor]:
        buffers = self.buffers.items()
        return {f"range/{name}": torch.tensor(np.array([b.low, b.high])) for name, b in buffers}

    def _load_extra_state(self, tensors: Mapping[str, torch.Tensor]) -> None:
        for species, buffer in self.buffers.items():
            buffer.low, buffer.high = tensors[f"range/{species}"].numpy()


def trainable(policy: Scaled) -> Scaled:
    """Frozen layers stay frozen, unless all are: then the network was only set up for inference."""
    if not (weights := list(policy.parameters())):
        raise ModelError("This brain's network has no weights, so it cannot be trained.")
    return policy if any(w.requires_grad for w in weights) else policy.requires_grad_()

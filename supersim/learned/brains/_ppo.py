"""Proximal policy optimisation (Schulman et al. 2017), with generalised advantage estimates.

The critic is a network of its own, which reads the senses and the policy's memory. So any module
can be a policy.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from supersim import Model, ModelError
from supersim.core import whole_number
from supersim.core.units import convert, parse_unit
from supersim.engine.loop import ShowProgress
from supersim.learned.brains._trainer import ROLLOUT_STEPS, BrainTrainer
from supersim.learned.brains._training_env import (
    RolloutBuffer,
    episode_steps,
    rewards_of,
    with_controllers,
)
from supersim.learned.brains._trajectories import Trajectories, replayed
from supersim.learned.networks._policies import Scaled, perceptron
from supersim.learned.training._trainer import gradient_step

# There is one epoch for each rollout, since simulating a decision costs less than training on it.
_CLIP, _MINIBATCHES = 0.2, 4


def reinforce(
    model: Model,
    reward: str | Mapping[str, str],
    *,
    death: Any = 0,
    episodes: int = 20,
    replicates: int = 32,
    duration: str | None = None,
    discount: float = 0.99,
    trace: float = 0.95,
    stretch: int = ROLLOUT_STEPS,
    entropy: float = 0.01,
    learning_rate: float = 0.003,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: ShowProgress = None,
) -> Model:
    """Train brains by PPO to gain as much of a trait as they can, and return the model with them.

    Args:
        reward: A trait, or one for each species that learns: `{"hare": "intake", "lynx": "kills"}`.
            To reward anything else, add it to a trait in a rule.
        death: The cost of dying, in the trait's unit, or one for each species. It also ends gains.
        episodes: How long it trains.
        replicates, duration: Each episode runs so many new worlds, for so long.
        discount: The worth of a reward that comes one decision later.
        trace: The λ of generalised advantage estimation. Nearer 1, it relies less on its critic.
        stretch: Steps between updates. No gradient runs further back through memory.
        entropy: The weight of the entropy bonus, which keeps it exploring.
        learning_rate: That of the first episode. It falls linearly.
        checkpoint: A .safetensors file, written after each episode. The same call resumes from it.
        seed, progress: As in `ss.run`.
    """
    rewarded = rewards_of(model, reward, death)
    episode_steps(model, duration)
    given = {"discount": discount, "trace": trace, "entropy": entropy}
    for name, value in (given | {"learning_rate": learning_rate}).items():
        high = 10 if name == "entropy" else 1
        if not 0 <= convert(value, parse_unit("1"), name) <= high:
            raise ModelError(f"{name} must be from 0 to {high}, but got {value!r}.")
    settings = {
        "reward": {think._over: trait for think, (trait, _, _) in rewarded.items()},
        "death": [cost for _, _, cost in rewarded.values()],
    }
    trainer = BrainTrainer(
        "PPO", model, episodes, seed, checkpoint, progress, **settings,
        worlds=whole_number(replicates, "replicates", 1), duration=duration, discount=discount,
        trace=trace, stretch=whole_number(stretch, "stretch", 2), entropy=entropy,
        rate=learning_rate,
    )  # fmt: skip
    with trainer.session():
        brains = {think: trainer.copy_to_train(think) for think in rewarded}
        learners, controllers = {}, {}
        for think, (trait, _, cost) in rewarded.items():
            learners[think._over] = ActorCritic(brains[think]._policy, discount, trace)
            trainer.buffers[think._over] = buffer = RolloutBuffer(trait, cost)
            controllers[think] = brains[think], buffer
        controlled = with_controllers(model, controllers)
        optimisers: Any = [learner.optimiser for learner in learners.values()]
        for episode in trainer.loop(nn.ModuleList(learners.values()), optimisers, learning_rate):
            gained, decided = dict.fromkeys(learners, 0.0), dict.fromkeys(learners, 0)
            for species, rollout in trainer.rollouts(controlled, episode, stretch):
                learners[species].learn(rollout, entropy, trainer.generator)
                gained[species] += rollout.rewards.sum().item()
                decided[species] += int(rollout.is_valid[1:].sum() + rollout.is_terminal.sum())
            for species, (_, unit, _) in zip(learners, rewarded.values(), strict=True):
                trainer.log(species, gained[species] / max(decided[species], 1) / unit.scale)
    return trainer.trained_model(model, brains, "reward for each decision")


class ActorCritic(nn.Module):
    """A policy with its critic, and the running mean and sd of the returns that the critic fits."""

    returns: Tensor

    def __init__(self, policy: Scaled, discount: float, trace: float) -> None:
        super().__init__()
        self.policy, self.discount, self.trace = policy, discount, trace
        self.critic = perceptron(len(policy.centre) + policy.memory, 64, 1, 0.01)
        self.register_buffer("returns", torch.zeros(2))
        groups = [{"params": [*part.parameters()]} for part in (policy, self.critic)]
        self.optimiser = torch.optim.Adam(groups, eps=1e-5)

    def learn(self, rollout: Trajectories, entropy: float, generator: torch.Generator) -> None:
        inputs = torch.cat([self.policy.scaled(rollout.senses), rollout.memory], -1)
        with torch.no_grad():
            values = self.critic(inputs)[..., 0] * self.returns[1] + self.returns[0]
            advantage, has_target = advantages(rollout, values, self.discount, self.trace)
            if has_target.sum() < 2:
                return
            returns = advantage + values
            latest = torch.stack([returns[has_target].mean(), returns[has_target].std() + 1e-30])
            self._rescale(self.returns.lerp(latest, 0.1) if self.returns[1] else latest)
            targets = (returns - self.returns[0]) / self.returns[1]
            sample = advantage[has_target]
            advantage = (advantage - sample.mean()) / (sample.std() + 1e-30)
        for animals in rollout.minibatches(_MINIBATCHES, generator):
            if not (kept := has_target[:, animals]).any():
                continue
            senses, memory = rollout.senses[:, animals], rollout.memory[0, animals]
            log_probs = replayed(self.policy, senses, memory).log_softmax(-1)
            taken = log_probs.gather(-1, rollout.actions[:, animals, None])[..., 0]
            ratio, own = (taken - rollout.log_probs[:, animals]).exp(), advantage[:, animals]
            loss = -torch.minimum(ratio * own, ratio.clamp(1 - _CLIP, 1 + _CLIP) * own)
            loss = loss + entropy * (log_probs.exp() * log_probs).sum(-1)
            loss = loss + (self.critic(inputs[:, animals])[..., 0] - targets[:, animals]) ** 2 / 2
            gradient_step(self.optimiser, loss[kept].mean())

    def _rescale(self, new: Tensor) -> None:
        """Rescale the critic's output, and keep its predictions (van Hasselt et al. 2016)."""
        last, (mean, sd) = self.critic[-1], self.returns
        assert isinstance(last, nn.Linear)
        if sd:
            last.weight.mul_(sd / new[1])
            last.bias.mul_(sd).add_(mean - new[0]).div_(new[1])
        self.returns.copy_(new)


def advantages(
    rollout: Trajectories, values: Tensor, discount: float, trace: float
) -> tuple[Tensor, Tensor]:
    """GAE, and which decisions have one. Death ends a return, and a survivor's is bootstrapped."""
    goes_on = torch.cat([rollout.is_valid[1:], torch.zeros_like(rollout.is_valid[:1])])
    has_target = goes_on | rollout.is_terminal
    advantage = (rollout.rewards + discount * values.roll(-1, 0) * goes_on - values) * has_target
    for t in reversed(range(len(advantage) - 1)):
        advantage[t] += discount * trace * advantage[t + 1]
    return advantage, has_target

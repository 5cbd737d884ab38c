"""Proximal policy optimisation (Schulman et al. 2017), with generalised advantage estimates.

The critic is a network of its own, which reads the senses and the policy's memory. So any module
can be a policy.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from supersim.learned.brains._sequences import Trajectories, replayed
from supersim.learned.networks._policies import Scaled, perceptron
from supersim.learned.training._trainer import gradient_step

# Each decision is learned from once, since a new one costs less to simulate than a lesson does.
_CLIP, _PARTS = 0.2, 4


class Ppo(nn.Module):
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
        known = torch.cat([self.policy.scaled(rollout.senses), rollout.memory], -1)
        with torch.no_grad():
            values = self.critic(known)[..., 0] * self.returns[1] + self.returns[0]
            gains, counts = advantages(rollout, values, self.discount, self.trace)
            if counts.sum() < 2:
                return
            returns = gains + values
            latest = torch.stack([returns[counts].mean(), returns[counts].std() + 1e-30])
            self._rescale(self.returns.lerp(latest, 0.1) if self.returns[1] else latest)
            targets = (returns - self.returns[0]) / self.returns[1]
            gains = (gains - gains[counts].mean()) / (gains[counts].std() + 1e-30)
        for animals in rollout.shuffled(_PARTS, generator):
            if not (kept := counts[:, animals]).any():
                continue
            senses, memory = rollout.senses[:, animals], rollout.memory[0, animals]
            logs = replayed(self.policy, senses, memory).log_softmax(-1)
            taken = logs.gather(-1, rollout.actions[:, animals, None])[..., 0]
            ratio, gain = (taken - rollout.log_chances[:, animals]).exp(), gains[:, animals]
            loss = -torch.minimum(ratio * gain, ratio.clamp(1 - _CLIP, 1 + _CLIP) * gain)
            loss = loss + entropy * (logs.exp() * logs).sum(-1)
            loss = loss + (self.critic(known[:, animals])[..., 0] - targets[:, animals]) ** 2 / 2
            gradient_step(self.optimiser, loss[kept].mean())

    def _rescale(self, new: Tensor) -> None:
        """Rescale the critic's output, and keep what it means (van Hasselt et al. 2016)."""
        last, (mean, sd) = self.critic[-1], self.returns
        assert isinstance(last, nn.Linear)
        if sd:
            last.weight.mul_(sd / new[1])
            last.bias.mul_(sd).add_(mean - new[0]).div_(new[1])
        self.returns.copy_(new)


def advantages(
    rollout: Trajectories, values: Tensor, discount: float, trace: float
) -> tuple[Tensor, Tensor]:
    """And which decisions have one. Death ends a return; a survivor's last value carries it on."""
    goes_on = torch.cat([rollout.is_real[1:], torch.zeros_like(rollout.is_real[:1])])
    counts = goes_on | rollout.is_last
    gains = (rollout.rewards + discount * values.roll(-1, 0) * goes_on - values) * counts
    for t in reversed(range(len(gains) - 1)):
        gains[t] += discount * trace * gains[t + 1]
    return gains, counts

"""The decisions of some animals over one rollout, as tensors to train on."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Trajectories(NamedTuple):
    """Each tensor begins (decision, animal). An animal's decisions start at 0, without gaps."""

    senses: Tensor
    #: What it remembered before each decision.
    memory: Tensor
    actions: Tensor
    #: The log probability of each action that was taken.
    log_probs: Tensor
    #: What it gained from each decision until the next.
    rewards: Tensor
    #: Whether there was such a decision, and whether it was the last before death.
    is_valid: Tensor
    is_terminal: Tensor

    def of(self, animals: Tensor) -> Trajectories:
        return Trajectories(*(part[:, animals] for part in self))

    def minibatches(self, parts: int, generator: torch.Generator) -> tuple[Tensor, ...]:
        """The animals, in random groups."""
        return torch.randperm(self.senses.shape[1], generator=generator).chunk(parts)


def replayed(network: nn.Module, senses: Tensor, memory: Tensor) -> Tensor:
    """The scores of every decision, from the memory before the first. Gradients run through all."""
    if not memory.shape[-1]:
        flat = senses.flatten(0, 1)
        return network(flat, memory[:1].expand(len(flat), 0))[0].unflatten(0, senses.shape[:2])
    scores = []
    for seen in senses:
        found, memory = network(seen, memory)
        scores.append(found)
    return torch.stack(scores)


def cross_entropy(network: nn.Module, rollout: Trajectories) -> Tensor:
    """The mean over the actions that were taken. An action of -1 is unknown, and is left out."""
    scores = replayed(network, rollout.senses, rollout.memory[0])
    known = rollout.is_valid & (rollout.actions >= 0)
    total = nn.functional.cross_entropy(scores[known], rollout.actions[known], reduction="sum")
    return total / known.sum().clamp(min=1)

"""Stretches of animals' lives, as training sees them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Trajectories(NamedTuple):
    """Each tensor begins (decision, animal). An animal's decisions start at 0, without gaps."""

    senses: Tensor
    #: What it remembered before each decision.
    memory: Tensor
    actions: Tensor
    #: The log of the chance with which it chose each action.
    log_chances: Tensor
    #: What it gained from each decision until the next.
    rewards: Tensor
    #: Whether there was such a decision, and whether it was the last before death.
    is_real: Tensor
    is_last: Tensor

    def of(self, animals: Tensor) -> Trajectories:
        return Trajectories(*(part[:, animals] for part in self))

    def shuffled(self, parts: int, generator: torch.Generator) -> Iterator[Tensor]:
        """The animals, in random groups."""
        yield from torch.randperm(self.senses.shape[1], generator=generator).chunk(parts)


def replayed(network: nn.Module, senses: Tensor, memory: Tensor) -> Tensor:
    """The scores of every decision, from the memory before the first. Gradients run through all."""
    if not memory.shape[-1]:
        return network(senses.flatten(0, 1), memory[:1].expand(senses[..., 0].numel(), 0))[
            0
        ].unflatten(0, senses.shape[:2])
    scores = []
    for seen in senses:
        found, memory = network(seen, memory)
        scores.append(found)
    return torch.stack(scores)


def surprise(network: nn.Module, rollout: Trajectories) -> Tensor:
    """The cross-entropy of the actions that were taken. One of -1 is not known."""
    scores, known = (
        replayed(network, rollout.senses, rollout.memory[0]),
        rollout.is_real & (rollout.actions >= 0),
    )
    return nn.functional.cross_entropy(
        scores[known], rollout.actions[known], reduction="sum"
    ) / known.sum().clamp(min=1)

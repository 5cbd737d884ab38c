"""One step of gradient descent."""

from __future__ import annotations

import torch
from torch import Tensor, nn


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, longest: float | None = 0.5) -> float:
    """Each group's gradient is cut to a norm of `longest`. Returns the loss."""
    optimiser.zero_grad()
    loss.backward()
    if longest is not None:
        for group in optimiser.param_groups:
            nn.utils.clip_grad_norm_(group["params"], longest)
    optimiser.step()
    return loss.item()

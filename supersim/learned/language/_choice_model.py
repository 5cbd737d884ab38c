"""A discrete choice model: one network scores each option, and a softmax gives their chances."""

import numpy as np
import torch
from torch import Tensor, nn

from supersim.learned.training._trainer import Trainer, gradient_step

# Both chosen. The penalty is a normal prior on the weights, so it matters less as choices grow.
_RATE, _PENALTY = 0.02, 1.0


def logits(network: nn.Module, inputs: np.ndarray, is_open: np.ndarray) -> Tensor:
    """By chooser and option, from (choosers, options, inputs). A closed option has -inf."""
    scores = torch.full(is_open.shape, -torch.inf)
    scores[torch.from_numpy(is_open)] = network(torch.from_numpy(inputs[is_open]))[:, 0]
    return scores


def fit_choices(
    trainer: Trainer, network: nn.Module, inputs: np.ndarray, is_open: np.ndarray, made: np.ndarray
) -> None:
    """Minimise the cross-entropy of the choices that were `made`, by full-batch Adam."""
    with trainer.session():
        optimiser, targets = torch.optim.Adam(network.parameters()), torch.from_numpy(made)
        for _ in trainer.loop(network, [optimiser], _RATE):
            loss = nn.functional.cross_entropy(logits(network, inputs, is_open), targets)
            size = sum(weights.square().sum() for weights in network.parameters())
            gradient_step(optimiser, loss + _PENALTY * size / len(made), None)
            trainer.log("loss", loss.item())

"""A neural term's weights as the unknowns of a fit, with their priors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from supersim import Field, Model
from supersim.core.model import bounds
from supersim.learned.students.terms._marquardt import LeastSquares, LevenbergMarquardt
from supersim.learned.students.terms._network import TermNetwork
from supersim.learned.students.terms._neural_term import NeuralTerm
from supersim.learned.training._trainer import Trainer

# All chosen.
_FADE = 0.01  # the share of a field's typical height above its bound within which a loss fades
_FIRST_SD, _LEAST_SD, _MOST_SD = 0.2, 1e-3, 10.0  # of the weights, which are of order one
_WARM_UP = 0.15  # the share of a fit before which no prior tightens, or a network may be zeroed


class TermWeights:
    """Each network has one prior for the weights from each input, and one for each other kind.

    This automatic relevance determination switches off an input that the data do not need.

    Args:
        values: For each field that the term uses, the values in the data, in SI.
        speeds: For each changed field, a typical size of its rate of change, in SI.
    """

    def __init__(
        self,
        model: Model,
        term: NeuralTerm,
        values: Mapping[str, np.ndarray],
        speeds: Mapping[str, float],
    ) -> None:
        fields = {n: f for n, f in model.state.items() if n in values and isinstance(f, Field)}
        floors = {name: bounds(fields[name])[0] for name in term.changes}
        per_capita = term._per_capita
        if per_capita is None:
            per_capita = tuple(name for name in term.changes if floors[name] == 0)
        floors = {n: f for n, f in floors.items() if fields[n].low is not None}
        heights = {n: float(np.abs(values[n] - f).mean()) or 1.0 for n, f in floors.items()}
        sizes = [speeds[n] / (heights[n] if n in per_capita else 1) for n in term.changes]
        self._sizes = torch.tensor(sizes, dtype=torch.float64)[:, None]

        n, width, k = len(term.changes), term._width, len(term.inputs)
        self._blank = TermNetwork(
            term.changes,
            term.inputs,
            per_capita,
            {name: field.unit for name, field in fields.items()},
            np.zeros((n, width, k + 1)),
            np.zeros((n, width + 1)),
            np.array([values[name].min() for name in term.inputs]),
            np.array([values[name].max() for name in term.inputs]),
            np.array([floors.get(name, 0.0) for name in term.changes]),
            np.array([_FADE * heights.get(name, 0.0) for name in term.changes]),
        )
        first = (k + 3) * torch.arange(n)[:, None]
        inner = (first + torch.arange(k + 1))[:, None].expand(-1, width, -1)
        outer = first + torch.tensor([k + 1] * width + [k + 2])
        #: The prior of each weight, and the sd that each prior starts with.
        self.groups = torch.cat([inner.flatten(), outer.flatten()])
        self.sd = torch.full((n * (k + 3),), _FIRST_SD, dtype=torch.float64)
        self.size, self._inner = len(self.groups), inner.numel()
        self.start = _FIRST_SD * torch.randn(self.size, dtype=torch.float64)
        self.start[self._inner :] *= 0.1

    def rates(self, weights: Tensor, values: Mapping[str, Tensor]) -> list[Tensor]:
        """`weights` is one vector, or one for each of the values."""
        return self._blank.rates(values, torch, self._layers(weights))

    def allowed(self, sd: Tensor, progress: float) -> Tensor:
        return sd.clamp(_FIRST_SD if progress < _WARM_UP else _LEAST_SD, _MOST_SD)

    def network(self, weights: Tensor, summary: Mapping[str, Any]) -> TermNetwork:
        inner, outer = (layer.numpy().copy() for layer in self._layers(weights))
        return replace(self._blank, inner=inner, outer=outer, training=summary)

    def _layers(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        inner = weights[..., : self._inner].unflatten(-1, self._blank.inner.shape)
        outer = weights[..., self._inner :].unflatten(-1, self._blank.outer.shape)
        return inner, outer * self._sizes


def fitted_term(
    term: NeuralTerm, problem: LeastSquares, weights: TermWeights, trainer: Trainer
) -> tuple[NeuralTerm, Tensor]:
    """The fitted term, and all the unknowns."""
    fit = LevenbergMarquardt(problem)
    for episode in trainer.loop(fit, [], 0.0):
        for name, error in problem.rms_errors(fit.step(episode / trainer.episodes)).items():
            trainer.log(name, error)
    about = trainer.summary(misses={n: trainer.curves[n][-1] for n in sorted(trainer.curves)})
    return term._with(weights.network(fit.x[: weights.size], about)), fit.x

"""One step of `Emulate` in one batch: read the maps, draw the next, write them and book them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from supersim.compiler.verbs._random import mix
from supersim.core._errors import ModelError
from supersim.core.units._units import parse_unit
from supersim.engine.state._batch import Batch
from supersim.learned.networks._maps import RandomSource, Space
from supersim.learned.world_model._layers import Layer, plan, spans, stack
from supersim.learned.world_model._network import Past
from supersim.learned.world_model._world_model import WorldModel, scaled_parameters

if TYPE_CHECKING:
    from supersim.learned.world_model._emulate import Emulate

_MARGIN = 0.1  # of a training range, by which state may leave it unremarked
_ROUNDING = 1e-5


class Stepper:
    def __init__(self, process: Emulate, batch: Batch) -> None:
        self._process, self._batch, self._world = process, batch, process.world
        grid, state = batch.grid, batch.model.state
        south, west = (edge == "periodic" for edge in grid.boundary[-2:])
        self._space = Space(torch.from_numpy(plan(grid)), (south, west), process._tile)
        inside = np.concatenate([layer.inside(grid) for layer in self._world._drawn], 2)
        is_ragged = (inside != plan(grid)[..., None]).any()
        self._fixed = torch.tensor(np.where(inside, np.nan, 0)[None]).float() if is_ragged else None
        self._memories = [
            batch.memories[f"{process.name}/{name}"]
            for name in process._memory(state, batch.model.grid)
        ]
        self._drawn, self._given = self._world._drawn, self._world._given

    @torch.no_grad()
    def __call__(self) -> None:
        torch.set_num_threads(1)  # see `one_torch_thread`
        batch, process, network = self._batch, self._process, self._world._network
        if not len(live := np.flatnonzero(batch.failed == 0)):
            return
        present, given = (torch.from_numpy(stack(a, batch)) for a in (self._drawn, self._given))
        values = self._parameters()
        if not (batch.model._is_on_trial or process._outside):
            self._refuse_if_ignored(values.numpy()[live])
        means = torch.cat([present, given], 3).sum((1, 2)) / self._space.cells
        warn_if_outside(self._world, process.name, means[live], values[live])
        parameters, seeds = (
            scaled_parameters(self._world._about, values),
            mix(batch.keys + batch.salt),
        )
        following, events = (
            present.clone(),
            present.new_zeros(batch.size, len(network.shape.events)),
        )
        # One at a time, since the rounding of a product of matrices depends on their sizes.
        for some in live[:, None]:
            past, events[some] = network.step(
                present[some],
                Past(*(torch.from_numpy(memory[some]) for memory in self._memories)),
                given[some].float(),
                parameters[some],
                self._space,
                process._steps,
                RandomSource(seeds[some]),
                process._has_ledger,
                self._fixed,
            )
            following[some] = past.left
            for memory, new in zip(self._memories, past, strict=True):
                memory[some] = new.numpy()
        is_lost = ~following.isfinite().flatten(1).all(1).numpy()
        batch.fail(np.flatnonzero(is_lost), f"{process.name} drew a value that is not finite")
        if len(live := np.flatnonzero(batch.failed == 0)):
            for layer, at in zip(self._drawn, spans(self._drawn).values(), strict=True):
                layer.write(batch, following[live][..., at].numpy(), live, int(batch.salt[0]))
        left = self._memories[0]
        left[...] = stack(self._drawn, batch)
        if batch.mass_balance and process._has_ledger:
            self._book(events.numpy(), (left - present.numpy()).sum((1, 2)))

    def _refuse_if_ignored(self, values: np.ndarray) -> None:
        """The network is told only the parameters that varied in its training."""
        for p, own in zip(self._world._about["parameters"], values.T, strict=True):
            low, high = p["trained"]
            for value in own[abs(own - low) > _ROUNDING * abs(low)] if low == high else ():
                raise ModelError(
                    f"{self._process.name} would ignore {p['name']} = {value:.4g}, since that was "
                    f"always {low:.4g} in training. Use the teacher, or train it again with vary=. "
                    "To go on, give it outside='warn'."
                )

    def _parameters(self) -> Tensor:
        values = np.zeros((self._batch.size, len(parameters := self._world._about["parameters"])))
        for k, p in enumerate(parameters):
            values[:, k] = parse_unit(p["unit"]).from_si(self._batch.values[p["name"]])
        return torch.from_numpy(values)

    def _book(self, events: np.ndarray, changes: np.ndarray) -> None:
        """Whatever the bounds or rounding kept from a total goes to its largest event."""
        assert self._batch.mass_balance
        known = self._world._network.shape.events
        for layer, at in zip(self._drawn, spans(self._drawn).values(), strict=True):
            if not (
                own := [e for e, event in enumerate(known) if at.start <= event.channel < at.stop]
            ):
                continue
            amounts = events[:, own]
            rest = changes[:, at].sum(1) - amounts.sum(1)
            amounts[np.arange(len(amounts)), abs(amounts).argmax(1)] += rest
            scale = layer.scale.scale
            scale /= 1 if layer.is_mapped else self._space.cells
            for e, amount in zip(own, amounts.T, strict=True):
                self._batch.mass_balance.book(layer.name, known[e].name, amount * scale)


def warn_if_outside(world: WorldModel, who: str, means: Tensor, parameters: Tensor) -> None:
    """`means` are of each drawn or given channel over each world."""
    about: Mapping[str, Any] = world._about
    layers: list[Layer] = [a for a in (*world._drawn, *world._given) for _ in range(a.channels)]
    names = [f"the mean of {a.name} in a cell" for a in layers]
    names += [p["name"] for p in about["parameters"]]
    ranges = [*about["ranges"], *(p["trained"] for p in about["parameters"])]
    low, high = torch.tensor(ranges, dtype=torch.float64).T
    slack = _MARGIN * (high - low) * (torch.arange(len(low)) < len(layers))
    slack += _ROUNDING * low.abs().maximum(high.abs())
    values = torch.cat([means, parameters], 1)
    for k in ((values < low - slack) | (values > high + slack)).any(0).nonzero()[:, 0]:
        trained = f"{low[k]:.4g}" + f" to {high[k]:.4g}" * bool(high[k] > low[k])
        warnings.warn(
            f"{who} is outside its training range: {names[k]} was {trained} in training. Its "
            "results may be wrong. Train it on a wider range, or use the teacher.",
            stacklevel=1,
        )

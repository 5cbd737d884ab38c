"""One step of `Emulate` in one batch: read the maps, draw and write the next, and keep budgets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from supersim import ModelError
from supersim.compiler.verbs import mix
from supersim.core.units import parse_unit
from supersim.engine.state import Batch
from supersim.learned.networks._maps import RandomSource, Space
from supersim.learned.world_model._frames import scaled_parameters
from supersim.learned.world_model._layers import footprint, spans, stack
from supersim.learned.world_model._network import Past
from supersim.learned.world_model._predictor import ROUNDING, Predictor


class Stepper:
    """`memories` are the batch's arrays for the parts of a `Past`. The rest are as in `Emulate`."""

    def __init__(
        self,
        world: Predictor,
        batch: Batch,
        name: str,
        memories: Sequence[np.ndarray],
        steps: int,
        tile: int,
        has_ledger: bool,
        may_ignore: bool,
    ) -> None:
        self.world, self.memories, self.has_ledger = world, memories, has_ledger
        self._batch, self._name, self._steps, self._may_ignore = batch, name, steps, may_ignore
        plane, (south, west) = footprint(batch.grid), batch.grid.boundary[-2:]
        self.space = Space(torch.from_numpy(plane), (south == "periodic", west == "periodic"), tile)
        inside = np.concatenate([layer.inside(batch.grid) for layer in world.drawn], 2)
        is_ragged = (inside != plane[..., None]).any()
        self._fixed = torch.tensor(np.where(inside, np.nan, 0)[None]).float() if is_ragged else None

    def inputs(self, live: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Each world's maps, what it is given, and its parameters. It warns of those of `live`."""
        world, values = self.world, torch.from_numpy(self._parameters())
        maps, given = (torch.from_numpy(stack(a, self._batch)) for a in (world.drawn, world.given))
        means = torch.cat([maps, given], 3).sum((1, 2)) / self.space.cells
        world.warn_if_outside(self._name, means[live], values[live])
        return maps, given.float(), scaled_parameters(world.about, values)

    @torch.no_grad()
    def __call__(self) -> None:
        torch.set_num_threads(1)  # see `one_torch_thread`
        batch, network, drawn = self._batch, self.world.network, self.world.drawn
        if not len(live := np.flatnonzero(batch.failed == 0)):
            return
        if not (batch.model._is_on_trial or self._may_ignore):
            self._refuse_if_ignored(self._parameters()[live])
        present, given, parameters = self.inputs(live)
        following, seeds = present.clone(), mix(batch.keys + batch.salt)
        events = present.new_zeros(batch.size, len(network.shape.events))
        # One at a time, since the rounding of a product of matrices depends on their sizes.
        for some in live[:, None]:
            past, events[some] = network.step(
                present[some],
                Past(*(torch.from_numpy(memory[some]) for memory in self.memories)),
                given[some],
                parameters[some],
                self.space,
                self._steps,
                RandomSource(seeds[some]),
                self.has_ledger,
                self._fixed,
            )
            following[some] = past.left
            for memory, new in zip(self.memories, past, strict=True):
                memory[some] = new.numpy()
        is_lost = ~following.isfinite().flatten(1).all(1).numpy()
        batch.fail(np.flatnonzero(is_lost), f"{self._name} drew a value that is not finite")
        if len(live := np.flatnonzero(batch.failed == 0)):
            for layer, at in zip(drawn, spans(drawn).values(), strict=True):
                layer.write(batch, following[live][..., at].numpy(), live, int(batch.salt[0]))
        left = self.memories[0]
        left[...] = stack(drawn, batch)
        if batch.mass_balance and self.has_ledger:
            self._book(events.numpy(), (left - present.numpy()).sum((1, 2)))

    def _refuse_if_ignored(self, values: np.ndarray) -> None:
        """The network is told only the parameters that varied in its training."""
        for p, own in zip(self.world.about["parameters"], values.T, strict=True):
            low, high = p["trained"]
            for value in own[abs(own - low) > ROUNDING * abs(low)] if low == high else ():
                raise ModelError(
                    f"{self._name} would ignore {p['name']} = {value:.4g}, since that was "
                    f"always {low:.4g} in training. Use the teacher, or train it again with vary=. "
                    "To go on, give it outside='warn'."
                )

    def _parameters(self) -> np.ndarray:
        values = np.zeros((self._batch.size, len(parameters := self.world.about["parameters"])))
        for k, p in enumerate(parameters):
            values[:, k] = parse_unit(p["unit"]).from_si(self._batch.values[p["name"]])
        return values

    def _book(self, events: np.ndarray, changes: np.ndarray) -> None:
        """Whatever the bounds or rounding kept from a total goes to its largest event."""
        assert self._batch.mass_balance
        known, drawn = self.world.network.shape.events, self.world.drawn
        for layer, at in zip(drawn, spans(drawn).values(), strict=True):
            own = [e for e, event in enumerate(known) if at.start <= event.channel < at.stop]
            if not own:
                continue
            amounts = events[:, own]
            rest = changes[:, at].sum(1) - amounts.sum(1)
            amounts[np.arange(len(amounts)), abs(amounts).argmax(1)] += rest
            scale = layer.scale.scale / (1 if layer.is_mapped else self.space.cells)
            for e, amount in zip(own, amounts.T, strict=True):
                self._batch.mass_balance.book(layer.name, known[e].name, amount * scale)

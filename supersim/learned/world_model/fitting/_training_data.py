"""Samples of frames, as each network of a world model learns from them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from supersim.learned.networks._maps import pooled
from supersim.learned.world_model._event_network import EventNetwork, invariant_projection
from supersim.learned.world_model._frames import Frames
from supersim.learned.world_model._network import WINDOW, WorldNetwork

# All chosen. A sample has so many cells, in windows of at most this side, whose rim is not scored.
_CELLS, _SIDE, _RIM = 2 * 64**2, 64, 8
_FORGETTING, _MOST_NOISE = 0.15, 0.7
#: The share of that noise for levels and memory. More makes it trust a clean context too little.
_ROUGH = 0.2


class WorldTrainingData:
    """Each of `maps`, `ledger` and `filler` is that network's loss on a new sample."""

    def __init__(
        self, world: WorldNetwork, frames: Frames, steps: Tensor, seen: Tensor, counted: Tensor
    ) -> None:
        self._world, self._frames, self._steps = world, frames, steps
        self._seen, self._counted = seen, counted
        area = int(np.minimum(frames.space.inside.shape, _SIDE).prod())
        self._size = min(max(_CELLS // area, 2), 256)
        self._cells = pooled(frames.space.inside[None, ..., None].float(), WINDOW)

        def means(maps: Iterable[Tensor]) -> Tensor:
            sums = torch.stack([pooled(own.float(), WINDOW) for own in maps])
            return (sums / self._cells.clamp(min=1))[:, :, :, None]

        inside, worlds = frames.space.inside[..., None], range(len(frames.maps))
        self._squares = replace(
            frames,
            maps=means(frames.maps),
            actions=means(frames.actions),
            given=means(given * inside for given in frames.given),
        )
        self._stages = means(world.stages(frames.present(w, slice(None))) * inside for w in worlds)
        with torch.no_grad():
            self._set_scales()

    def maps(self) -> Tensor:
        frames, is_scored = self._window()
        world, (worlds, times, ages) = self._world, self._sample(self._size)
        noise = torch.rand(len(ages)) * _MOST_NOISE * (torch.rand(len(ages)) < 0.5)
        present, level = frames.present(worlds, times), noise[:, None, None, None]
        # A smooth map is drawn as a departure from the noisy one, so it learns to mend the noise.
        jitter = torch.tensor([0 if c.levels else c.change for c in world.shape.channels])
        base = present + level * jitter * torch.randn_like(present)
        context, extras = self._context(frames, worlds, times, ages, base)
        is_rough = torch.ones(context.shape[3])
        is_rough[: len(jitter)], is_rough[-1 - world.shape.given :] = jitter == 0, 0
        inside = frames.space.inside[..., None]
        context += _ROUGH * level * is_rough * torch.randn_like(context) * inside
        is_known = frames.is_known[worlds, times] & frames.is_known[worlds, times + 1]
        return world.next.loss(
            context,
            torch.cat([extras, noise[:, None]], 1),
            base,
            frames.maps[worlds, times + 1].float(),
            is_known,
            frames.space,
            [world.next.training_noise(len(ages))],
            is_known & is_scored,
        )

    def filler(self) -> Tensor:
        (frames, is_scored), (worlds, times, _) = self._window(), self._sample(self._size)
        truth, is_known = frames.maps[worlds, times].float(), frames.is_known[worlds, times]
        share = 0.01 * 80 ** torch.rand(len(times), 1, 1, 1)
        # Mostly a survey sees all that is in a cell, but sometimes only some of the layers.
        is_visited = torch.rand(*truth.shape[:3], 1) < share
        is_seen = is_known & is_visited & (torch.rand(len(times), 1, 1, truth.shape[3]) < 0.85)
        context, extras, base = self._world.survey_context(
            truth.where(is_seen, torch.nan),
            frames.given[worlds, times].float(),
            frames.parameters[worlds],
            frames.space,
        )
        noises = [self._world.filler.training_noise(len(times))]
        is_scored = is_known & ~is_seen & is_scored
        return self._world.filler.loss(
            context, extras, base, truth, is_known, frames.space, noises, is_scored
        )

    def ledger(self) -> Tensor:
        return self._world.ledger.loss(*self._ledger_sample())[0]

    @torch.no_grad()
    def finish(self) -> None:
        """Let the ledger's draws go together as its errors do."""
        if ledger := self._world.shape.events and self._world.ledger:
            errors = torch.cat([ledger.loss(*self._ledger_sample())[1] for _ in range(60)]).double()
            errors = errors.nan_to_num().clamp(-5, 5)
            together = errors.T @ errors / len(errors) + 1e-6 * torch.eye(errors.shape[1])
            ledger.mixing.copy_(torch.linalg.cholesky(together))

    def _sample(self, number: int) -> tuple[Tensor, Tensor, Tensor]:
        """Worlds, times and ages. Some are young, as is a world model that takes over midway."""
        worlds, times = self._steps[torch.randint(len(self._steps), (number,))].T
        young = (60 ** torch.rand(number)).long() - 1
        return worlds, times, times.minimum(young).where(torch.rand(number) < _FORGETTING, times)

    def _window(self) -> tuple[Frames, Tensor]:
        """Part of a large world, and its cells that are far enough from the cuts to be scored."""
        inside, cuts = self._frames.space.inside, []
        centre = inside.nonzero()[torch.randint(int(inside.sum()), ())].tolist()
        is_scored = torch.ones(*np.minimum(inside.shape, _SIDE), 1, dtype=torch.bool)
        for axis, size in enumerate(inside.shape):
            first = max(min(centre[axis] - _SIDE // 2, size - _SIDE), 0)
            cuts.append(slice(first, first + _SIDE))
            wraps, rim = self._frames.space.wraps[axis], is_scored.movedim(axis, 0)
            if size > _SIDE:
                rim[:_RIM] &= not (wraps or first)
                rim[-_RIM:] &= not (wraps or first + _SIDE < size)
        return self._frames.cut(*cuts), is_scored

    def _context(
        self,
        frames: Frames,
        worlds: Tensor,
        times: Tensor,
        ages: Tensor,
        present: Tensor,
        stages: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        context = self._world.context(
            present,
            frames.actions[worlds, times] * (ages > 0)[:, None, None, None],
            frames.past(worlds, times, ages).memory,
            self._world.stages(present) if stages is None else stages,
            frames.given[worlds, times],
            frames.space.inside if stages is None else self._cells[0] > 0,
        )
        return context, self._world.extras(ages, frames.parameters[worlds])

    def _ledger_sample(self) -> tuple[Tensor, ...]:
        """The arguments of `EventNetwork.loss`."""
        worlds, times, ages = self._sample(min(max(1024 // self._cells.shape[1], 8), 256))
        present = self._squares.present(worlds, times)
        stages = self._stages[worlds, times]
        context, extras = self._context(self._squares, worlds, times, ages, present, stages)
        inputs = EventNetwork.inputs(context[:, :, 0], self._cells, extras)
        seen, counted = self._seen[worlds, times].float(), self._counted[worlds, times]
        return inputs, present[:, :, 0], self._cells, seen, counted

    def _set_scales(self) -> None:
        world, found = self._world, []
        for _ in range(24):
            frames, drawn = self._window()[0], self._sample(self._size)
            context = self._context(frames, *drawn, frames.present(*drawn[:2]))[0]
            found.append(context[:, frames.space.inside].flatten(0, 1)[::3])
        world.set_scales(torch.cat(found))
        if not world.shape.events:
            return
        ledger, is_counted = world.ledger, self._counted > 0
        inputs = torch.cat([self._ledger_sample()[0].flatten(0, 1) for _ in range(24)])
        ledger.centre.copy_(inputs.mean(0))
        ledger.spread.copy_(inputs.std(0).clamp(min=0.05))
        rates = (self._seen / self._counted).where(is_counted, torch.nan).flatten(0, 2)
        ledger.size.copy_(rates.square().nanmean(0).sqrt().clamp(min=1e-30))
        gaps = (rates - rates.nanmean(0)).square() * self._counted.flatten(0, 2)
        ledger.noise.copy_((0.3 * gaps.nanmean(0).sqrt()).maximum(1e-3 * ledger.size))
        ledger.allowed.copy_(invariant_projection(self._seen.sum(2)[tuple(self._steps.T)]))

"""The networks of a world model, and one step of it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from supersim.learned.networks._maps import RandomSource, Space, blurred, pooled
from supersim.learned.world_model._event_network import EventNetwork, LedgerEvent
from supersim.learned.world_model._map_diffusion import (
    MapChannel,
    MapDiffusion,
    SamplerInputs,
    per_channel,
)

#: What each fading trace keeps from one step to the next, and how many changes are kept whole.
_FADES, _LAGS = (0.7, 0.88, 0.95), 2
#: Maps that are remembered for each channel.
REMEMBERED = _LAGS + 2 * len(_FADES)
#: The side of the squares that the ledger reads. Smaller ones pass the maps' errors on to the
#: totals, and larger ones hide from the totals how patchy the world is.
WINDOW = 32
_AGES, _RADII, _DRIFT = (2.0, 8.0, 30.0), (2, 5), 40.0  # all chosen


class Past(NamedTuple):
    """All that a world model remembers of some worlds."""

    #: The maps as it left them. What differs when it next acts is what others did.
    left: Tensor
    #: Its latest changes, and fading traces of its changes and of others' actions.
    memory: Tensor
    #: The steps that it has seen.
    age: Tensor


@dataclass(frozen=True)
class Architecture:
    channels: Sequence[MapChannel]
    #: Those with levels that are not counts of animals. It reads which level a cell has.
    staged: Sequence[int]
    #: The channels whose totals the ledger holds, and their events.
    booked: Sequence[int]
    events: Sequence[LedgerEvent]
    given: int
    parameters: int
    width: int

    @classmethod
    def from_card(cls, card: Mapping[str, Any]) -> Architecture:
        """JSON holds an infinite bound as None."""
        endless: dict[str, Any] = {"low": -math.inf, "high": math.inf}
        rows = [{k: endless[k] if v is None else v for k, v in c.items()} for c in card["channels"]]
        channels = [MapChannel(**row) for row in rows]
        events = [LedgerEvent(**event) for event in card["events"]]
        return cls(**{**card, "channels": channels, "events": events})


class WorldNetwork(nn.Module):
    #: Of the context: the maps, others' actions, the memory, the levels, what is given, the mask.
    centre: Tensor
    spread: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, channels, n = shape, shape.channels, len(shape.channels)
        stages = sum(channels[c].levels for c in shape.staged)
        inputs = (2 + REMEMBERED) * n + stages + shape.given + 1
        extras = len(_AGES) + shape.parameters
        self.is_smooth = not all(channel.levels for channel in channels)
        reaches = ((1, 3, 6, 1), (1, 3, 7, 1)) if self.is_smooth else ((1, -3, 1, -3, 1), (1, 1))
        changes, spreads = ([getattr(c, name) for c in channels] for name in ("change", "spread"))
        self.next = MapDiffusion(
            channels, changes, inputs, extras + 1, shape.width, reaches, _DRIFT
        )
        self.filler = MapDiffusion(
            channels, spreads, (3 + len(_RADII)) * n + shape.given + 1, 1 + shape.parameters,
            shape.width, ((1, 2, -4, 1), (1, -2, -4, 1)), 0.0,
        )  # fmt: skip
        self.ledger = EventNetwork(channels, shape.events, 2 * inputs + extras)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self._update = torch.kron(_memory_step().T.contiguous(), torch.eye(n))
        self._given = slice(inputs - 1 - shape.given, inputs - 1)

    def set_scales(self, contexts: Tensor) -> None:
        """From a sample of unscaled contexts. A rare action is not made to look large."""
        n = len(changes := per_channel(self.shape.channels, "change"))
        moves, centre, spread = slice(n, (2 + REMEMBERED) * n), contexts.mean(0), contexts.std(0)
        centre[moves], spread[moves] = 0, spread[moves].maximum(changes.repeat(1 + REMEMBERED))
        levels = slice(moves.stop, self._given.start)
        centre[-1], spread[levels] = 0, spread[levels].clamp(min=0.2)
        self.centre.copy_(centre)
        self.spread.copy_(spread.where(spread > 1e-6 * centre.abs(), centre.abs().clamp(min=1)))

    def stages(self, present: Tensor) -> Tensor:
        """A map of 0 and 1 for each level of each staged channel."""
        found = [
            present[..., c, None].round() == torch.arange(channel.levels) + channel.low
            for c, channel in enumerate(self.shape.channels)
            if c in self.shape.staged
        ]
        return torch.cat([present[..., :0], *found], -1)

    def context(
        self,
        present: Tensor,
        action: Tensor,
        memory: Tensor,
        stages: Tensor,
        given: Tensor,
        inside: Tensor,
    ) -> Tensor:
        """Linear, so that the context of means over squares is the mean of the context."""
        mask = inside.expand(present.shape[:-1])[..., None].float()
        joined = torch.cat([present, action, memory, stages, given, mask], -1)
        return joined.sub_(self.centre).mul_(mask / self.spread)

    def extras(self, age: Tensor, parameters: Tensor) -> Tensor:
        return torch.cat([(-age.float()[:, None] / torch.tensor(_AGES)).exp(), parameters], 1)

    def step(
        self,
        present: Tensor,
        past: Past,
        given: Tensor,
        parameters: Tensor,
        space: Space,
        steps: int,
        rng: RandomSource,
        ledger: bool = True,
        fixed: Tensor | None = None,
    ) -> tuple[Past, Tensor]:
        """From maps in float64 to the next, which are the new past's `left`, and the events."""
        action = ((present - past.left) * (past.age > 0)[:, None, None, None]).float()
        context = self.context(
            now := present.float(), action, past.memory, self.stages(now), given, space.inside
        )
        extras = self.extras(past.age, parameters)
        wanted: list[Tensor | None] = [None] * present.shape[3]
        events = present.new_zeros(len(present), len(self.shape.events))
        if ledger:
            totals = present.sum((1, 2))
            if self.shape.events:
                cells = pooled(space.inside[None, ..., None].float(), WINDOW)
                means, own = (pooled(maps, WINDOW) / cells.clamp(min=1) for maps in (context, now))
                events = self.ledger.draw(
                    EventNetwork.inputs(means, cells, extras), own, cells, totals, rng
                )
            totals = totals + self.ledger.net(events)
            wanted = [t if c in self.shape.booked else None for c, t in enumerate(totals.T)]
        # Told of a little noise in a smooth context, it mends what its own draws roughened.
        extras = torch.cat([extras, torch.full((len(extras), 1), 0.1 * self.is_smooth)], 1)
        draw = SamplerInputs(context, extras, present, space, steps, rng, wanted, fixed)
        following = self.next(draw)
        memory = torch.cat([past.memory, (following - present).float(), action], -1) @ self._update
        return Past(following, memory, past.age + 1), events

    def survey_context(
        self, surveyed: Tensor, given: Tensor, parameters: Tensor, space: Space
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The context, extras and base from which the filler draws. Gaps are NaN."""
        centre, spread = (per_channel(self.shape.channels, name) for name in ("centre", "spread"))
        mask = space.inside[None, ..., None].float().expand(len(surveyed), -1, -1, -1)
        known = (surveyed == surveyed) * mask
        values = ((surveyed.float() - centre) / spread).nan_to_num() * known
        both = torch.cat([values, known], -1)
        sums = [(blurred(both, r, space.wraps) * (2 * r + 1) ** 2) for r in _RADII]
        sums.append(both.sum((1, 2), keepdim=True).expand_as(both))
        means = [total / (number + 1) for total, number in (part.chunk(2, -1) for part in sums)]
        given = (given - self.centre[self._given]) / self.spread[self._given]
        context = torch.cat([values, known, *means, given, mask], -1) * mask
        share = known.sum((1, 2, 3)) / (space.cells * len(centre))
        extras = torch.cat([(share[:, None] + 1e-3).log() / 2 + 1, parameters], 1)
        return context, extras, centre.expand_as(values)


def recalled(changes: Tensor, actions: Tensor) -> Tensor:
    """The memory after some steps. Both are (worlds, steps, ..., channels), the latest last."""
    step = _memory_step()
    weights = [step[:, REMEMBERED:]]
    for _ in range(changes.shape[1] - 1):
        weights.append(step[:, :REMEMBERED] @ weights[-1])
    kernel = torch.stack(weights[::-1], 1)[:, : changes.shape[1]]
    memory = kernel[..., 0] @ changes.flatten(2) + kernel[..., 1] @ actions.flatten(2)
    return memory.unflatten(2, changes.shape[2:]).movedim(1, -2).flatten(-2)


def _memory_step() -> Tensor:
    """From one channel's memory, change and action to its next memory."""
    step, change, action = torch.zeros(REMEMBERED, REMEMBERED + 2), REMEMBERED, REMEMBERED + 1
    for lag in range(_LAGS):
        step[lag, lag - 1 if lag else change] = 1
    for k, fade in enumerate(_FADES * 2, _LAGS):
        step[k, k], step[k, change if k < _LAGS + len(_FADES) else action] = fade, 1
    return step

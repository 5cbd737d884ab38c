"""The learned model in torch, which gives the density of a step. `_two_level` draws from it."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from supersim.learned.movement._memory import RADIUS
from supersim.learned.movement._two_level import (
    CONTEXT,
    CUES,
    LEAST_SPREAD,
    PER_GOAL,
    PER_KIND,
    WEIGHERS,
)

_DROPOUT, _NOISE = 0.15, 0.3  # chosen, of hidden units and of the standardised context


class Seen(NamedTuple):
    """For each step, what the animal knew and what it did. Lengths are in mean steps."""

    context: Tensor
    #: (steps, places, cues), and for each place its offset and whether there is one.
    cues: Tensor
    offsets: Tensor
    is_place: Tensor
    heading: Tensor
    move: Tensor

    def of(self, rows: Any) -> "Seen":
        return Seen(*(part[rows] for part in self))


class TwoLevelNetwork(nn.Module):
    """`low` and `high` hold each number of the context within what training saw."""

    low: Tensor
    high: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(
        self, habitat: int, width: int, goal_width: int, kinds: int, shortest: float
    ) -> None:
        super().__init__()
        self.kinds, self.habitat, self.shortest = kinds, habitat, shortest
        for name in "low", "high", "centre", "scale":
            self.register_buffer(name, torch.zeros(CONTEXT + habitat))
        self.first, self.second = nn.Linear(CONTEXT + habitat, width), nn.Linear(width, width)
        self.head = nn.Linear(width, PER_KIND * kinds + goal_width)
        self.cue = nn.Linear(len(CUES), goal_width)
        self.goal = nn.Linear(len(CUES) + goal_width, PER_GOAL)
        self.weigher = nn.Linear(2 * habitat + 5, WEIGHERS)
        self.weight = nn.Linear(2 * habitat + 5 + WEIGHERS, 1)
        with torch.no_grad():  # It begins as a plain walk that favours near and much used places.
            for layer in self.head, self.goal, self.weight:
                layer.weight *= 0.1
                layer.bias.zero_()
            self.weight.weight.zero_()
            self.head.bias[1 : PER_KIND * kinds : PER_KIND] = torch.linspace(-3, 1, kinds)
            self.goal.weight[:2, CUES.index("distance")] = torch.tensor([-1.5, -0.5])
            self.goal.weight[:2, CUES.index("visits")] = 0.7
            self.goal.bias[:] = torch.tensor([-2.5, -4, 0, 0, 0, 1])
        self.eval()

    def standardised(self, values: Tensor, part: slice = slice(None)) -> Tensor:
        return (values.clamp(self.low[part], self.high[part]) - self.centre[part]) * self.scale[
            part
        ]

    def outputs(self, seen: Seen) -> tuple[Tensor, Tensor]:
        """For each kind of step with no goal, and for each goal, along the first axis."""
        inputs = self.standardised(seen.context)
        if self.training:
            inputs = inputs + _NOISE * (self.scale > 0) * torch.randn_like(inputs)
        hidden = nn.functional.dropout(self.first(inputs).relu(), _DROPOUT, self.training)
        heads = self.head(
            nn.functional.dropout(self.second(hidden).relu(), _DROPOUT, self.training)
        )
        kinds = heads[:, : PER_KIND * self.kinds].unflatten(1, (self.kinds, PER_KIND))
        units = (self.cue(seen.cues) + heads[:, None, PER_KIND * self.kinds :]).relu_()
        direct, through = self.goal.weight.split([len(CUES), units.shape[-1]], 1)
        goals = direct @ seen.cues.flatten(0, 1).T + through @ units.flatten(0, 1).T
        goals = (goals + self.goal.bias[:, None]).unflatten(1, seen.is_place.shape)
        return kinds.movedim(-1, 0), goals

    def log_odds(self, seen: Seen, kinds: Tensor, goals: Tensor) -> Tensor:
        """Of arriving at each place, of going toward each, and of each kind with no goal."""
        absent = torch.where(seen.is_place, 0.0, -1e4)
        return torch.cat([goals[0] + absent, goals[1] + absent, kinds[0]], 1).log_softmax(1)

    def log_density(self, seen: Seen) -> Tensor:
        """Of each step, for a unit of area, before the weight of habitat."""
        kinds, goals = self.outputs(seen)
        (dx, dy), (hx, hy) = seen.move.T[..., None], seen.heading.T[..., None]
        x, y = seen.offsets.unbind(-1)
        length = torch.hypot(dx, dy).clamp(min=self.shortest)
        dx, dy, has_heading = dx / length, dy / length, hx * hx + hy * hy

        scatter = self.shortest + (goals[2] - 2).clamp(max=3).exp()
        miss = ((dx * length - x).square() + (dy * length - y).square()) / scatter.square()
        arriving = -math.log(math.pi) - 2 * (scatter.log() + miss.log1p())
        square = x * x + y * y
        share = (square + RADIUS**2 / 4).rsqrt()
        pull = goals[5] * (share * (x * dx + y * dy)), goals[5].square() * (square * share * share)
        nearing = log_step(length, goals[3], goals[4], *pull)
        along = kinds[3] * (hx * dx + hy * dy) + kinds[4] * (hx * dy - hy * dx)
        strength = (kinds[3].square() + kinds[4].square()) * has_heading
        free = log_step(length, kinds[1], kinds[2], along, strength)
        parts = torch.cat([arriving, nearing, free], 1)
        return (parts + self.log_odds(seen, kinds, goals)).logsumexp(1)

    def log_weight(self, context: Tensor, habitat: Tensor, lengths: Tensor) -> Tensor:
        """Of (steps, candidates), from the habitat at the end of each."""
        own, (steps, n) = self.standardised(context), lengths.shape
        shared = torch.cat([own[:, CONTEXT:], own[:, :4]], 1)[:, None].expand(steps, n, -1)
        there = self.standardised(habitat, slice(CONTEXT, None))
        inputs = torch.cat([there, shared, (lengths.square() + 0.01).log()[..., None] / 2], -1)
        return self.weight(torch.cat([inputs, self.weigher(inputs).relu_()], -1))[..., 0]

    def arrays(self) -> dict[str, np.ndarray]:
        """For `_two_level`, with the standardising of inputs taken into the weights."""
        picked = [*range(CONTEXT, CONTEXT + self.habitat)] * 2 + [*range(4)]
        centres = {"first": self.centre, "weigher": nn.functional.pad(self.centre[picked], (0, 1))}
        scales = {"first": self.scale, "weigher": torch.cat([self.scale[picked], torch.ones(1)])}
        centres["weight"] = nn.functional.pad(centres["weigher"], (0, WEIGHERS))
        scales["weight"] = nn.functional.pad(scales["weigher"], (0, WEIGHERS), value=1)
        found = {"low": self.low.double(), "high": self.high.double()}
        for name, layer in self.named_children():
            weights, bias = (part.detach().double() for part in layer.parameters())
            if name in scales:
                weights = weights * scales[name]
                bias = bias - weights @ centres[name].double()
            found[name] = torch.cat([weights.T, bias[None]]).contiguous()
        return {name: values.numpy() for name, values in found.items()}


def log_step(length: Tensor, mean: Tensor, raw: Tensor, along: Tensor, strength: Tensor) -> Tensor:
    """A lognormal length and a wrapped Cauchy direction, as a density in the plane.

    The direction is drawn by a vector, whose part along the step is `along`, and whose squared
    length is `strength`.
    """
    spread, log = LEAST_SPREAD + (raw - 0.5).clamp(max=1).exp(), length.log()
    sideways = 1 + 2 * strength - 2 * along * (1 + strength).sqrt()
    constant = 2 * log + 1.5 * math.log(2 * math.pi)
    return (
        -((log - mean) / spread).square() / 2 - (spread * sideways.clamp(min=1e-6)).log() - constant
    )

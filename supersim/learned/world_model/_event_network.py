"""The ledger: a small network says how much of each event happens, and arithmetic does the rest.

After Chen et al. (2025), Model as a Game. It reads means over squares of the map, and the world's
events are the sum of theirs, so it serves a world of any size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from supersim.learned.networks._maps import RandomSource
from supersim.learned.world_model._map_diffusion import MapChannel, per_channel

_WIDTH, _OWN_SHARE = 96, 0.8


@dataclass(frozen=True)
class LedgerEvent:
    """A way in which a channel's total changes. It only ever adds, or takes, if `sign` says so."""

    name: str
    channel: int
    sign: int
    #: Whether it is in proportion to the channel, so that nothing comes of nothing.
    needs_some: bool
    #: The channel of the animals that do it. Once they are gone, it never happens.
    actor: int | None = None


class EventNetwork(nn.Module):
    centre: Tensor
    spread: Tensor
    #: The usual size of each event, and of its noise, for one cell.
    size: Tensor
    noise: Tensor
    #: Turns independent draws into those that go together as the teacher's do.
    mixing: Tensor
    #: Projects onto the combinations of events that were ever seen, which keeps transfers exact.
    allowed: Tensor

    def __init__(
        self, channels: Sequence[MapChannel], events: Sequence[LedgerEvent], inputs: int
    ) -> None:
        super().__init__()
        self.channels, self.events, n = channels, events, len(events)
        self.owners = torch.tensor([event.channel for event in events], dtype=torch.long)
        self.network = nn.Sequential(
            nn.Linear(inputs, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(),
            nn.Linear(_WIDTH, max(3 * n, 1)),
        )  # fmt: skip
        starts = {"centre": torch.zeros(inputs), "spread": torch.ones(inputs)}
        starts |= {"size": torch.ones(n), "noise": torch.ones(n), "mixing": torch.eye(n)}
        for name, values in (starts | {"allowed": torch.eye(n, dtype=torch.float64)}).items():
            self.register_buffer(name, values)

    @staticmethod
    def inputs(means: Tensor, cells: Tensor, extras: Tensor) -> Tensor:
        """For each square: its own means, the world's, and the world's other numbers."""
        whole = torch.cat([_mean(means, cells), extras[:, None]], 2)
        return torch.cat([means, whole.expand(-1, means.shape[1], -1)], 2)

    def forward(self, inputs: Tensor, present: Tensor, cells: Tensor) -> tuple[Tensor, ...]:
        """For one cell of each square: each event's mean, and two variances.

        The first adds up to the world's. The second also holds what crosses the square's edge.
        """
        found = self.network((inputs - self.centre) / self.spread)
        mean, variance, local = found[..., : 3 * len(self.events)].tensor_split(3, -1)
        own = present[..., self.owners]
        usual = per_channel(self.channels, "centre")[self.owners].clamp(min=1e-30)
        some = (_OWN_SHARE * own + (1 - _OWN_SHARE) * _mean(own, cells)) / usual
        some = torch.where(torch.tensor([e.needs_some for e in self.events]), some, 1.0)
        variances = (v.clamp(-12, 8).exp() * some * self.noise**2 for v in (variance, local))
        return mean * some * self.size, *variances

    def loss(
        self, inputs: Tensor, present: Tensor, cells: Tensor, seen: Tensor, counted: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`seen` is each square's events, in its `counted` cells. The world's errors come too."""
        mean, variance, local = self(inputs, present, cells)
        floor, gaps = 1e-3 * self.noise**2, seen - mean * counted
        local, variance = local * counted + floor, (variance * counted).sum(1) + floor
        squares = ((gaps**2 / local + (local / floor).log()) * (counted > 0)).mean()
        errors = gaps.sum(1) * variance.rsqrt()
        return squares + 0.5 * (errors**2 + (variance / floor).log()).mean(), errors.detach()

    def draw(
        self, inputs: Tensor, present: Tensor, cells: Tensor, totals: Tensor, rng: RandomSource
    ) -> Tensor:
        """Events of (worlds, events), whole for whole channels, that keep `totals` in bounds."""
        mean, variance, _ = self(inputs, present, cells)
        noise = (rng.normal(len(self.events))[:, None] * self.mixing).sum(2)
        drawn = (mean * cells).sum(1) + (variance * cells).sum(1).sqrt() * noise
        drawn = (drawn.double()[:, None] * self.allowed).sum(2)
        signs = torch.tensor([event.sign for event in self.events])
        has_actors = [totals[:, e.actor or 0].ne(0) | (e.actor is None) for e in self.events]
        drawn = self._shrunk(drawn, ((drawn * signs >= 0) & torch.stack(has_actors, 1)).double())
        ends = (per_channel(self.channels, side, dtype=torch.float64) for side in ("low", "high"))
        lows, highs = (end * cells.sum() for end in ends)
        down, up = (totals - lows).clamp(min=0), (highs - totals).clamp(min=0)
        drawn = self._within(drawn, down, up)
        # One uniform for all, so that a transfer rounds alike on both of its sides.
        is_whole = per_channel(self.channels, "is_whole")[self.owners]
        drawn = torch.where(is_whole, drawn.sign() * (drawn.abs() + rng.uniform(1)).floor(), drawn)
        for e, event in enumerate(self.events):  # rounding may have passed a bound
            net = self.net(drawn)[:, event.channel]
            over = net - net.clamp(-down[:, event.channel], up[:, event.channel])
            drawn[:, e] -= over.clamp(drawn[:, e].clamp(max=0), drawn[:, e].clamp(min=0))
        return drawn

    def net(self, events: Tensor) -> Tensor:
        """The change in each channel's total."""
        return events.new_zeros(len(events), len(self.channels)).index_add(1, self.owners, events)

    def _within(self, events: Tensor, down: Tensor, up: Tensor) -> Tensor:
        """Where a total would pass a bound, its events shrink."""
        net = self.net(events)
        shares = torch.where(net != 0, net.clamp(-down, up) / net, 1.0)
        return self._shrunk(events, shares[:, self.owners])

    def _shrunk(self, events: Tensor, shares: Tensor) -> Tensor:
        """Events that are tied shrink together, by the least of their shares."""
        ties = self.allowed.abs() > 1e-6
        return events * torch.where(ties, shares[:, None], 1.0).amin(2)


def invariant_projection(changes: Tensor) -> Tensor:
    """Onto the span of the rows. What no row ever changes, such as a sum of columns, then stays."""
    changes = changes.double()
    size = changes.square().mean(0).sqrt()
    scale = torch.where(size > 0, size, 1.0)
    values, vectors = torch.linalg.eigh((changes / scale).T @ (changes / scale) / len(changes))
    never = vectors[:, values < 1e-9] * (len(changes) > 2 * len(size))
    kept = scale[:, None] * (torch.eye(len(size)) - never @ never.T) / scale
    return torch.where((kept / scale[:, None] * scale).abs() > 1e-6, kept, 0.0)


def _mean(values: Tensor, cells: Tensor) -> Tensor:
    return (values * cells).sum(1, keepdim=True) / cells.sum()

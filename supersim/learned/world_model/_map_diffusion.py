"""A diffusion model of a stack of maps, given other maps.

The noise is Gaussian, as in the EDM family. But where that denoiser gives a mean, this
one gives each cell a distribution, and the sampler draws from it. So a rare event keeps its chance
however few steps are taken, and further steps add only the dependence between cells.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from supersim.learned.networks._maps import Blocks, RandomSource, Space, pooled
from supersim.learned.world_model._match_total import made_whole, matched_amounts
from supersim.learned.world_model._sequential_sampling import (
    EARLIER,
    corrected_odds,
    moments,
    sample_levels,
)

_HEAD = 16  # features from which one channel's distribution is read
_SQUARE = 8  # cells a side, over which drift is summed
_LEAST_LOG = -6.0  # of a standard deviation, in a channel's units of noise


@dataclass(frozen=True)
class MapChannel:
    """One map of a stack. With `levels`, it takes so many whole values from `low` up."""

    low: float
    high: float
    is_whole: bool
    levels: int
    centre: float
    spread: float
    #: The usual size of its change in one step.
    change: float


def per_channel(channels: Sequence[MapChannel], name: str, **options: Any) -> Tensor:
    """One attribute of each. `options` are those of `torch.tensor`."""
    return torch.tensor([getattr(channel, name) for channel in channels], **options)


class SamplerInputs(NamedTuple):
    """All from which maps are drawn."""

    context: Tensor
    extras: Tensor
    base: Tensor
    space: Space
    #: Of the sampler.
    steps: int
    rng: RandomSource
    #: What each channel must add up to, and the values that it must have wherever they are not NaN.
    totals: Sequence[Tensor | None]
    fixed: Tensor | None = None


class MapDiffusion(nn.Module):
    """A heavy encoder reads the context once, and a light denoiser runs at each level of noise.

    A channel is drawn as its departure from a `base`, in `units`, unless it has levels. `drift`
    is the weight in training of errors in sums over squares. Without it, there is no sweep either.
    """

    def __init__(
        self,
        channels: Sequence[MapChannel],
        units: Sequence[float],
        inputs: int,
        extras: int,
        width: int,
        reaches: tuple[Sequence[int], Sequence[int]],
        drift: float,
    ) -> None:
        super().__init__()
        self.channels, self._drift, n = channels, drift, len(channels)
        units = [1.0 if c.levels else u for c, u in zip(channels, units, strict=True)]
        self.units: list[float] = torch.tensor(units).tolist()  # rounded to float32
        self.read, self.read_extras = nn.Linear(inputs, width), nn.Linear(extras, width, bias=False)
        self.encoder, self.denoiser = (Blocks(width, own) for own in reaches)
        self.guess, self.gate = nn.Linear(width, 2 * n), nn.Linear(width, width)
        self.read_noisy = nn.Linear(2 * n, width, bias=False)
        self.read_noise = nn.Linear(3, width)
        self.heads = nn.ModuleList(nn.Linear(width, _HEAD) for _ in channels)
        #: A channel is drawn given those before it in the same cell.
        self.earlier = nn.Parameter(torch.randn(n, _HEAD, n) * 0.3)
        self.outs = nn.ModuleList(nn.Linear(_HEAD, c.levels or 2) for c in channels)
        #: Of `_sequential_sampling`, as a cubic in the weight that the noisy maps get.
        self.sweep = nn.Parameter(torch.zeros(n, 4, EARLIER))
        nn.init.zeros_(self.guess.weight)

    @property
    def _noise_range(self) -> tuple[float, float]:
        """Levels are 1 apart, so that above and below their range a noisy map adds little."""
        return (1.2, 0.22) if all(c.levels for c in self.channels) else (6.0, 0.1)

    def training_noise(self, worlds: int) -> Tensor:
        """Even in its logarithm, over a little more than a sampler's range."""
        most, least = self._noise_range
        return least / 1.1 * (1.2 * most / least) ** torch.rand(worlds)

    def noise_levels(self, steps: int) -> list[float]:
        """The standard deviation of the noise at each step of the sampler. All chosen."""
        most, least = self._noise_range
        shares = [0.5] if steps == 2 else torch.linspace(0, 1, steps - 1).tolist()
        return [math.inf, *(most * (least / most) ** share for share in shares)]

    def loss(
        self,
        context: Tensor,
        extras: Tensor,
        base: Tensor,
        truth: Tensor,
        is_known: Tensor,
        space: Space,
        noises: Sequence[Tensor],
        is_scored: Tensor | None = None,
    ) -> Tensor:
        """Negative log likelihood per cell, with no noisy map and with one at each of `noises`."""
        features, mean, sd = self._encoded(context, extras, space)
        clean = torch.where(is_known, self._scaled(truth, base), mean.detach())
        tops = torch.tensor([c.levels - 1 if c.levels else math.inf for c in self.channels])
        clean = torch.where(tops < math.inf, clean.round().clamp(min=0).minimum(tops), clean)
        weights = (is_known if is_scored is None else is_scored).float()
        # Its gradient is that of a squared error, so that sure cells do not drown out the rest.
        rough = (((clean - mean) / sd) ** 2 / 2 + sd.log()) * sd.detach().clamp(max=1)
        total, flat, weights = 0.3 * (rough * weights).sum(), _flat(clean), _flat(weights)
        earlier = _squashed(flat)
        for noise in (None, *noises):
            precision = torch.zeros(len(clean)) if noise is None else noise**-2
            noisy = clean if noise is None else clean + _each(noise) * torch.randn_like(clean)
            found = features if noise is None else self._denoised(
                features, self.gate(features), mean.detach(), sd.detach(), noisy, precision, space
            )  # fmt: skip
            seen, means, sds = (_flat(part) for part in (noisy, mean, sd))
            for c, hidden in enumerate(self._heads(found)):
                channel = self.channels[c]
                odds = self._posterior(c, hidden, earlier[:, :c], seen, means, sds, precision)
                if channel.levels and self._drift:
                    drift = _drift(odds, flat[:, c], weights[:, c], truth.shape[1:3])
                    total = total + self._drift * drift
                if channel.levels:
                    sweep = self._sweep_weights(c, precision)
                    odds = corrected_odds(odds, flat[:, c], weights[:, c], sweep, truth.shape[2])
                    losses = functional.cross_entropy(odds, flat[:, c].long(), reduction="none")
                else:
                    losses = ((flat[:, c] - odds[:, 0]) / odds[:, 1]) ** 2 / 2 + odds[:, 1].log()
                    losses = losses * (odds[:, 1] / sds[:, c]).detach().clamp(max=1) ** 0.5
                total = total + (losses * weights[:, c]).sum()
        return total / weights.sum().clamp(min=1)

    def forward(self, draw: SamplerInputs) -> Tensor:
        """Sample maps, in float64. With one step and only levels, it can be exported."""
        context, extras, base, space, steps, rng, totals, fixed = draw
        features, mean, sd = self._encoded(context, extras, space)
        gate = self.gate(features) if steps > 1 else features
        noisy, precision = torch.zeros_like(mean), torch.zeros(len(mean))
        fixed = None if fixed is None else fixed.expand_as(mean)
        is_open = mean == mean if fixed is None else fixed.isnan()
        is_free = _flat(space.inside[..., None] & is_open)
        held = _flat(torch.zeros_like(base) if fixed is None else fixed.nan_to_num()).double()
        bases, guesses = _flat(base), (_flat(mean), _flat(sd))
        for step, following in enumerate([*self.noise_levels(steps)[1:], None]):
            found = features if not step else self._denoised(
                features, gate, mean, sd, noisy, precision, space
            )  # fmt: skip
            seen, values, clean, earlier = _flat(noisy), [], [], guesses[0][:, :0]
            for c, hidden in enumerate(self._heads(found)):
                odds = self._posterior(c, hidden, earlier, seen, *guesses, precision)
                if (channel := self.channels[c]).levels:
                    sweep = self._sweep_weights(c, precision[:1])[0]
                    drawn = self._levels(c, odds, is_free[:, c], sweep, draw)
                else:
                    drawn = self._amounts(c, odds, bases[:, c], is_free[:, c], draw)
                    if channel.is_whole and not following:
                        drawn = made_whole(drawn, rng.uniform(drawn.shape[1]), totals[c])
                drawn = drawn.double() if fixed is None else drawn.where(is_free[:, c], held[:, c])
                values.append(drawn)
                origin = channel.low if channel.levels else bases[:, c]
                clean.append(((drawn - origin) / self.units[c]).float())
                earlier = torch.cat([earlier, _squashed(clean[c])[:, None]], 1)
            if following:  # a draw of the noisy maps at the next level, given these clean ones
                more = following**-2 - float(precision[0])
                observed = _unflat(clean, mean.shape) + rng.normal(*mean.shape[1:]) / more**0.5
                noisy, precision = noisy.lerp(observed, more * following**2), precision + more
        return _unflat(values, mean.shape)

    def _scaled(self, values: Tensor, base: Tensor) -> Tensor:
        has_levels, lows = (per_channel(self.channels, name) for name in ("levels", "low"))
        return (values - torch.where(has_levels > 0, lows, base)) / torch.tensor(self.units)

    def _encoded(self, context: Tensor, extras: Tensor, space: Space) -> tuple[Tensor, ...]:
        """Features, and a first guess at each channel's mean and standard deviation."""
        first = self.read(context) + self.read_extras(extras)[:, None, None]
        features = self.encoder(functional.silu(first), space)
        mean, log = self.guess(features).chunk(2, -1)
        log = functional.softplus(log - _LEAST_LOG) + _LEAST_LOG
        return features, mean, log.clamp(max=5).exp()

    def _denoised(
        self,
        features: Tensor,
        gate: Tensor,
        mean: Tensor,
        sd: Tensor,
        noisy: Tensor,
        precision: Tensor,
        space: Space,
    ) -> Tensor:
        """It reads each cell's residual twice: standardised, and shrunk by the Kalman gain."""
        variance, level = 1 / _each(precision) + sd**2, -precision.log()[:, None] / 4
        residual = (noisy - mean) * space.inside[..., None]
        both = torch.cat([residual * variance.rsqrt(), residual * sd**2 / variance], -1)
        about = self.read_noise(torch.cat([level, level.tanh(), level**2], 1))[:, None, None]
        joined = torch.addcmul(features + about, self.read_noisy(both), gate + 1)
        return self.denoiser(joined, space)

    def _heads(self, features: Tensor) -> tuple[Tensor, ...]:
        """For each channel, (worlds, features, cells)."""
        named = ("weight", "bias")
        weight, bias = (torch.cat([getattr(h, name) for h in self.heads]) for name in named)
        return _applied(weight, bias[:, None], features.flatten(1, 2).mT).split(_HEAD, 1)

    def _posterior(
        self,
        c: int,
        hidden: Tensor,
        earlier: Tensor,
        noisy: Tensor,
        mean: Tensor,
        sd: Tensor,
        precision: Tensor,
    ) -> Tensor:
        """The network's odds, times the likelihood of the cell's own noisy value.

        As (worlds, levels, cells) of log odds, or else a mean and a standard deviation. `earlier`
        holds the channels before this one.
        """
        hidden = _applied(self.earlier[c, :, :c], hidden, earlier) if c else hidden
        weight, bias = (self.outs[c].get_parameter(name) for name in ("weight", "bias"))
        hidden, precision = functional.silu(hidden), precision[:, None]
        if levels := self.channels[c].levels:
            pull = precision[..., None] * (steps := torch.arange(levels)[:, None])
            odds = _applied(2 * weight, 2 * bias[:, None] - pull * steps / 2, hidden)
            return odds.addcmul_(pull, noisy[:, c, None])
        odds = _applied(weight, bias[:, None], hidden)
        own = (sd[:, c] * (3 * (odds[:, 1] / 3).tanh()).exp()) ** -2
        middle = (mean[:, c] + sd[:, c] * odds[:, 0]) * own + noisy[:, c] * precision
        return torch.stack([middle / (own + precision), (own + precision).rsqrt()], 1)

    def _sweep_weights(self, c: int, precision: Tensor) -> Tensor:
        """With many levels they add up to zero at most, or one residual could set off the next."""
        trust, powers = (precision / (precision + 5))[:, None], torch.arange(4)
        shares = torch.tensor([1, 3, 3, 1]) * trust**powers * (1 - trust) ** (3 - powers)
        sweep = shares @ self.sweep[c] * (self._drift > 0)
        return sweep - sweep.mean(1, keepdim=True).clamp(min=0) * (self.channels[c].levels > 2)

    def _levels(
        self, c: int, odds: Tensor, is_free: Tensor, sweep: Tensor, draw: SamplerInputs
    ) -> Tensor:
        low, high, total = self.channels[c].low, self.channels[c].high, draw.totals[c]
        uniforms, width = draw.rng.uniform(odds.shape[2]), draw.base.shape[2]
        chances = odds.sub_(odds.amax(1, keepdim=True)).clamp_(min=-40).exp_()
        if total is not None and low:
            total = total - low * is_free.sum(1)
        levels = sample_levels(chances, uniforms, is_free, sweep, width, total, high - low)
        return levels + low * is_free if low else levels

    def _amounts(
        self, c: int, odds: Tensor, base: Tensor, is_free: Tensor, draw: SamplerInputs
    ) -> Tensor:
        low, high, total = self.channels[c].low, self.channels[c].high, draw.totals[c]
        change = odds[:, 0] + odds[:, 1] * draw.rng.normal(odds.shape[2])
        values = (base + self.units[c] * change.double()).clamp(low, high) * is_free
        if total is None:
            return values
        return matched_amounts(values, odds[:, 1] ** 2, total, is_free, low, high)


def _drift(odds: Tensor, levels: Tensor, weights: Tensor, shape: Sequence[int]) -> Tensor:
    """The error in the sums over squares. A bias of 1% is lost in a cell's noise, yet adds up."""
    mean, variance = moments(odds.softmax(1))
    parts = torch.stack([levels - mean, variance.detach()], 2)
    sums = pooled((parts * weights[..., None]).reshape(-1, *shape, 2), _SQUARE)
    return (sums[..., 0] ** 2 / (sums[..., 1].mean(1, keepdim=True) + 1)).sum()


def _squashed(clean: Tensor) -> Tensor:
    """So that the step from none to one is the largest."""
    return clean / (1 + clean.abs() / 2)


def _applied(weight: Tensor, bias: Tensor, columns: Tensor) -> Tensor:
    return torch.baddbmm(bias, weight.expand(len(columns), -1, -1), columns)


def _flat(maps: Tensor) -> Tensor:
    return maps.flatten(1, 2).mT.contiguous()


def _unflat(channels: list[Tensor], shape: torch.Size) -> Tensor:
    return torch.stack(channels, 1).mT.reshape(shape)


def _each(numbers: Tensor) -> Tensor:
    return numbers[:, None, None, None]

"""A diffusion policy for movement (Chi et al. 2023).

It observes two steps, draws the next 16 at once, and takes 8 of them before it draws again. Unlike
the paper's, the denoiser is a perceptron and predicts velocity (Salimans and Ho 2022).

Real steps range from metres to kilometres, so a length is drawn as its normal score: its rank
among the steps of the tracks, as a quantile of the standard normal. Noise then already has the
right lengths, and the network learns only how they depend on one another and on the senses.
"""

import math

import torch
from torch import Tensor, nn

from supersim.learned.networks._policies import layer

_FREQUENCIES = 8
_KNOTS, _WIDEST = 129, 4.0  # chosen: lengths are tabulated at so many scores, from -4 to 4
_RADIUS = 2.0  # chosen: the length of a coded direction, which makes it stand out from the noise
_TRIALS = 4096  # chosen: the plans that are drawn to calibrate the table of lengths
# Chosen: in training, the sd of the noise on the last steps, and how often they are hidden.
_BLUR, _HIDDEN = 0.2, 0.2


class PlanDenoiser(nn.Module):
    """Predicts the velocity of a noisy plan of `draws` numbers, from `seen` others."""

    def __init__(self, seen: int, draws: int, width: int) -> None:
        super().__init__()
        self.draws = draws
        self.condition = nn.Sequential(
            layer(seen + 2 * _FREQUENCIES, width), nn.SiLU(), layer(width, width), nn.SiLU()
        )
        self.enter, self.leave = layer(draws, width, 1.0), layer(width, draws, 0.01)
        self.blocks = nn.ModuleList(_FilmBlock(width) for _ in range(3))

    def velocity(self, plan: Tensor, level: Tensor, seen: Tensor) -> Tensor:
        angles = level * math.pi * torch.arange(1, _FREQUENCIES + 1, device=plan.device)
        context = self.condition(torch.cat([seen, angles.sin(), angles.cos()], -1))
        hidden = self.enter(plan)
        for block in self.blocks:
            hidden = block(hidden, context)
        return self.leave(hidden)

    def loss(self, seen: Tensor, steps: Tensor, generator: torch.Generator) -> Tensor:
        """`steps` are in the frame of the first, and NaN where a track has ended."""
        plan, is_known = self.target(steps, generator)
        level = torch.rand(len(plan), 1, generator=generator)
        noise = torch.randn(plan.shape, generator=generator)
        kept, lost = (level * math.pi / 2).cos(), (level * math.pi / 2).sin()
        found = self.velocity(kept * plan + lost * noise, level, seen)
        return ((found - (kept * noise - lost * plan)) ** 2)[is_known].mean()

    def target(self, steps: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Flat plans, and which of their numbers are scored. Past a track's end they are noise."""
        plan = steps.flatten(1)
        is_known = plan.isfinite()
        return torch.where(is_known, plan, torch.randn(plan.shape, generator=generator)), is_known


class DiffusionPolicy(PlanDenoiser):
    """It codes a step as its direction (ahead, left) and the normal score of its length.

    The last two senses are its last step, whose code it reads in their place. The memory is what
    it last observed, the codes of that step and of the planned ones, and its steps to go.
    """

    #: The length of a step at each tabulated score, as a share of what the speed allows.
    lengths: Tensor

    def __init__(
        self,
        inputs: int,
        actions: int,
        width: int = 128,
        horizon: int = 16,
        execute: int = 8,
        passes: int = 16,
    ) -> None:
        super().__init__(2 * (inputs + 1), 3 * horizon, width)
        self.horizon, self.execute, self.passes = horizon, min(execute, horizon), passes
        self.inputs, self.memory = inputs, inputs + 1 + 3 * self.execute + 1
        self.register_buffer("lengths", torch.zeros(_KNOTS))

    def forward(self, senses: Tensor, memory: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        before, flat, left = memory.split([self.inputs + 1, 3 * self.execute, 1], -1)
        now, is_due = torch.cat([senses[:, :-2], flat[:, :3]], -1), left[:, 0] < 0.5
        plan = flat.reshape(-1, self.execute, 3).roll(-1, 1)
        if is_due.any():
            is_first = (memory == 0).all(-1, keepdim=True)
            seen = torch.cat([torch.where(is_first, now, before), now], -1)[is_due]
            drawn = self.draw(seen, torch.special.ndtri(uniforms[is_due].clamp(1e-7, 1 - 1e-7)))
            drawn = drawn.clamp(-_WIDEST, _WIDEST)  # it observes these, and could run away
            plan[is_due] = drawn.reshape(-1, self.horizon, 3)[:, : self.execute]
        way = nn.functional.normalize(plan[:, 0, :2], dim=-1)
        step = way * self._length_at(plan[:, 0, 2:]) + 0.0  # -0.0 would face backward
        plan[:, 0, :2] = _RADIUS * way
        plan[:, 1:, :2] = in_frame(plan[:, 1:, :2], step[:, None])
        left = torch.where(is_due[:, None], self.execute - 1.0, left - 1)
        return step, torch.cat([now, plan.flatten(1), left], -1)

    def draw(self, seen: Tensor, plan: Tensor) -> Tensor:
        """From noise to a plan, along the probability flow by the two-step Adams-Bashforth rule.

        DDIM would shrink the spread of normal scores, by 7% in 16 passes.
        """
        before = None
        for level in torch.arange(self.passes, 0, -1, device=plan.device) / self.passes:
            velocity = self.velocity(plan, level.expand(len(plan), 1), seen)
            slope = velocity if before is None else 1.5 * velocity - 0.5 * before
            plan, before = plan - math.pi / 2 / self.passes * slope, velocity
        return plan

    def loss(self, seen: Tensor, steps: Tensor, generator: torch.Generator) -> Tensor:
        """The last steps are blurred, or it would learn a short track by heart.

        Some are hidden, as they are from a new animal, which may begin anywhere.
        """
        seen = seen.reshape(len(seen), 2, -1).clone()
        codes = seen[..., -3:]
        codes += _BLUR * torch.randn(codes.shape, generator=generator) * codes.any(-1, keepdim=True)
        is_new = torch.rand(len(seen), generator=generator) < _HIDDEN
        codes[is_new] = 0
        seen[is_new, 0] = seen[is_new, 1]
        return super().loss(seen.flatten(1), steps, generator)

    def coded(
        self, senses: Tensor, steps: Tensor, is_first: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """For consecutive steps of tracks: what it observes before each, and the step's code."""
        lengths, order = steps.norm(dim=-1), torch.randperm(len(steps), generator=generator)
        scores = torch.empty(len(steps))  # equal lengths are ranked at random
        ranks = (torch.arange(len(steps)) + 0.5) / len(steps)
        scores[order[lengths[order].argsort(stable=True)]] = torch.special.ndtri(ranks)
        ways = torch.where(lengths[:, None] > 0, steps / lengths[:, None], torch.tensor([1.0, 0]))
        codes = torch.cat([_RADIUS * ways, scores[:, None]], 1)
        return torch.cat([senses[:, :-2], codes.roll(1, 0) * ~is_first[:, None]], 1), codes

    @torch.no_grad()
    def calibrate(self, seen: Tensor, steps: Tensor, generator: torch.Generator) -> None:
        """Map the quantiles of the scores that it draws to those of the tracks' lengths.

        This takes out what bias the network and the sampler have. No step is longer than theirs.
        """
        if self.inputs > 2:  # only the tracks tell what it would sense
            some = torch.randint(len(seen), (_TRIALS,), generator=generator)
            drawn = self.draw(seen[some], torch.randn(_TRIALS, self.draws, generator=generator))
            scores = drawn[:, 2 : 3 * self.execute : 3]
        else:
            self.lengths.fill_(1)
            scores = self._running_free(generator)
        scores = scores.flatten().sort().values
        below = torch.searchsorted(scores, torch.linspace(-_WIDEST, _WIDEST, _KNOTS)) / len(scores)
        self.lengths.copy_(steps.norm(dim=-1).quantile(below))

    def _running_free(self, generator: torch.Generator) -> Tensor:
        """The scores of four plans in a row, after one to settle, if it senses only its steps."""
        memory, scores = torch.zeros(_TRIALS // 4, self.memory), []
        for _ in range(5 * self.execute):
            uniforms = torch.rand(len(memory), self.draws, generator=generator)
            memory = self(torch.zeros(len(memory), 2), memory, uniforms)[1]
            scores.append(memory[:, self.inputs + 3])
        return torch.stack(scores[self.execute :])

    def _length_at(self, scores: Tensor) -> Tensor:
        place = ((scores / _WIDEST + 1) / 2).clamp(0, 1) * (_KNOTS - 1)
        knot = place.nan_to_num().long().clamp(max=_KNOTS - 2)
        return torch.lerp(self.lengths[knot], self.lengths[knot + 1], place - knot)


class _FilmBlock(nn.Module):
    """A residual layer, whose units the context scales and shifts (Perez et al. 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner, self.outer = layer(width, width), layer(width, width, 0.1)
        self.film = layer(width, 2 * width, 0.5)

    def forward(self, hidden: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.film(context).chunk(2, -1)
        return hidden + self.outer(nn.functional.silu(self.inner(hidden) * (1 + scale) + shift))


def in_frame(steps: Tensor, facing: Tensor) -> Tensor:
    """Rotate steps to (ahead, left) of `facing`. A direction of zero length changes nothing."""
    turn = torch.atan2(facing[..., 1], facing[..., 0])
    (x, y), cos, sin = steps.unbind(-1), turn.cos(), turn.sin()
    return torch.stack([x * cos + y * sin, y * cos - x * sin], -1)

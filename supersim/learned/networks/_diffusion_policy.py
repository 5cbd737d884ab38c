"""A diffusion policy for movement (Chi et al. 2023).

It observes two steps, draws the next 16 at once, and takes 8 of them before it draws again. Unlike
the paper's, the denoiser is a perceptron and predicts velocity (Salimans and Ho 2022).
"""

import math

import torch
from torch import Tensor, nn

from supersim.learned.networks._policies import layer

_FREQUENCIES = 8


class DiffusionPolicy(nn.Module):
    """Steps are (ahead, left). The memory is the last senses, the plan, and its steps to go."""

    #: The root mean square and the greatest length of a compressed step in training.
    scale: Tensor
    longest: Tensor

    def __init__(
        self,
        inputs: int,
        actions: int,
        width: int = 128,
        horizon: int = 16,
        execute: int = 8,
        passes: int = 16,
    ) -> None:
        super().__init__()
        self.horizon, self.execute, self.passes = horizon, min(execute, horizon), passes
        self.inputs, self.memory, self.draws = inputs, inputs + 2 * self.execute + 1, 2 * horizon
        self.condition = nn.Sequential(
            layer(2 * inputs + 2 * _FREQUENCIES, width), nn.SiLU(), layer(width, width), nn.SiLU()
        )
        self.enter, self.leave = layer(self.draws, width, 1.0), layer(width, self.draws, 0.01)
        self.blocks = nn.ModuleList(_FilmBlock(width) for _ in range(3))
        self.register_buffer("scale", torch.zeros(()))
        self.register_buffer("longest", torch.zeros(()))

    def forward(self, senses: Tensor, memory: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        before, flat, left = memory.split([self.inputs, 2 * self.execute, 1], -1)
        plan, is_due = flat.reshape(-1, self.execute, 2).clone(), left[:, 0] < 0.5
        if is_due.any():
            is_first = (before == 0).all(-1, keepdim=True)
            seen = torch.cat([torch.where(is_first, senses, before), senses], -1)[is_due]
            drawn = self.draw(seen, torch.special.ndtri(uniforms[is_due].clamp(1e-7, 1 - 1e-7)))
            drawn = drawn.reshape(-1, self.horizon, 2)[:, : self.execute] * self.scale
            # It senses its own last step, so one longer than any it was shown could run away.
            cut = (self.longest / (drawn.norm(dim=-1, keepdim=True) + 1e-12)).clamp(max=1)
            plan[is_due] = _expanded(drawn * cut)
        step = plan[:, 0]
        plan = in_frame(plan.roll(-1, 1), step[:, None])
        left = torch.where(is_due[:, None], self.execute - 1.0, left - 1)
        return step, torch.cat([senses, plan.flatten(1), left], -1)

    def draw(self, seen: Tensor, plan: Tensor) -> Tensor:
        """DDIM, from noise to a plan."""
        for level in torch.arange(self.passes, 0, -1, device=plan.device) / self.passes:
            turn = math.pi / 2 / self.passes
            velocity = self.velocity(plan, level.expand(len(plan), 1), seen)
            plan = math.cos(turn) * plan - math.sin(turn) * velocity
        return plan

    def velocity(self, plan: Tensor, level: Tensor, seen: Tensor) -> Tensor:
        angles = level * math.pi * torch.arange(1, _FREQUENCIES + 1, device=plan.device)
        context = self.condition(torch.cat([seen, angles.sin(), angles.cos()], -1))
        hidden = self.enter(plan)
        for block in self.blocks:
            hidden = block(hidden, context)
        return self.leave(hidden)

    def loss(self, seen: Tensor, steps: Tensor, generator: torch.Generator) -> Tensor:
        """`steps` are in the frame of the first, and NaN where a track has ended."""
        plan, is_known = self.target(steps)
        level = torch.rand(len(plan), 1, generator=generator)
        noise = torch.randn(plan.shape, generator=generator)
        kept, lost = (level * math.pi / 2).cos(), (level * math.pi / 2).sin()
        found = self.velocity(kept * plan + lost * noise, level, seen)
        return ((found - (kept * noise - lost * plan)) ** 2)[is_known].mean()

    def target(self, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Past the end of a track, the last step goes on, and is not scored."""
        is_known = steps.isfinite()
        last = (is_known[..., :1].cumsum(1) - 1).expand_as(steps)
        plan = _compressed(steps.gather(1, last))
        if not self.scale:
            self.scale.copy_(plan.square().mean().sqrt() + 1e-12)
        self.longest.clamp_(min=plan.norm(dim=-1).max())
        return (plan / self.scale).flatten(1), is_known.flatten(1)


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


def _compressed(steps: Tensor) -> Tensor:
    """Lengths become their square roots, since real steps range from metres to kilometres."""
    return steps / (steps.norm(dim=-1, keepdim=True).sqrt() + 1e-12)


def _expanded(steps: Tensor) -> Tensor:
    return steps * steps.norm(dim=-1, keepdim=True)

"""The diffusion policy of SuperSim 0.1, which is kept so that its weights act as they did."""

import copy
import math
from collections.abc import Container

import torch
from torch import Tensor

from supersim.learned.networks._diffusion_policy import DiffusionPolicy, PlanDenoiser, in_frame
from supersim.learned.networks._policies import Scaled


class FirstDiffusionPolicy(PlanDenoiser):
    """Steps are (ahead, left). The memory is the last senses, the plan, and its steps to go."""

    #: The root mean square and the greatest length of a compressed step in training.
    scale: Tensor
    longest: Tensor

    def __init__(
        self, inputs: int, actions: int, width: int, horizon: int, execute: int, passes: int
    ) -> None:
        super().__init__(2 * inputs, 2 * horizon, width)
        self.horizon, self.execute, self.passes = horizon, execute, passes
        self.inputs, self.memory = inputs, inputs + 2 * execute + 1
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

    def target(self, steps: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Past the end of a track, the last step goes on, and is not scored."""
        is_known = steps.isfinite()
        last = (is_known[..., :1].cumsum(1) - 1).expand_as(steps)
        plan = _compressed(steps.gather(1, last))
        if not self.scale:
            self.scale.copy_(plan.square().mean().sqrt() + 1e-12)
        self.longest.clamp_(min=plan.norm(dim=-1).max())
        return (plan / self.scale).flatten(1), is_known.flatten(1)


def copy_to_hold(policy: Scaled, names: Container[str]) -> Scaled:
    """A copy of any policy. A diffusion policy becomes the version whose tensors these name."""
    policy = copy.deepcopy(policy)
    if isinstance(own := policy.network, DiffusionPolicy | FirstDiffusionPolicy):
        version = FirstDiffusionPolicy if "network.scale" in names else DiffusionPolicy
        if not isinstance(own, version):
            sizes = own.enter.out_features, own.horizon, own.execute, own.passes
            made = version(own.inputs, 2, *sizes)
            return Scaled(made, policy.centre, policy.spread).eval()
    return policy


def _compressed(steps: Tensor) -> Tensor:
    """Lengths become their square roots, since real steps range from metres to kilometres."""
    return steps / (steps.norm(dim=-1, keepdim=True).sqrt() + 1e-12)


def _expanded(steps: Tensor) -> Tensor:
    return steps * steps.norm(dim=-1, keepdim=True)

"""A world model's sampler and dice, in forms that trace."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import torch
from onnx import FunctionProto
from torch import Tensor, nn
from torch.nn import functional

from supersim.learned.networks._maps import Block, RandomSource, Space, padded
from supersim.learned.world_model._map_diffusion import Draw, MapDiffusion
from supersim.viz._web._level_loops import level_loops
from supersim.viz._web._wires import DOMAIN


class GivenDraws(RandomSource):
    """Hands out the graph's random inputs, in the order in which a step asks for them."""

    def __init__(self, draws: Sequence[Tensor]) -> None:
        self._draws = iter(draws)

    def _drawn(self, method: str, shape: tuple[int, ...]) -> Tensor:
        return next(self._draws).reshape(1, *shape)


class OneStepSampler(nn.Module):
    """`MapDiffusion.sample` for one step, one world, and channels that all have levels.

    A trace of it calls `loops`, which must then be added to the graph.
    """

    def __init__(self, network: MapDiffusion, space: Space, booked: Sequence[int]) -> None:
        super().__init__()
        self.network, self._cells = copy.deepcopy(network), space.cells
        blocks = self.network.encoder.blocks
        for k, block in enumerate(blocks):
            if isinstance(block, Block) and block.reach < 0:
                blocks[k] = _SummingBlock(block)
        self.loops: list[FunctionProto] = [
            level_loops(
                f"levels{c}",
                channel.levels,
                channel.high - channel.low,
                network._pulls(c, torch.zeros(1))[0].detach().numpy(),
                space.inside.numpy(),
                c in booked,
            )
            for c, channel in enumerate(network.channels)
        ]

    def sample(self, draw: Draw) -> Tensor:
        context, extras, base, space, _, rng, totals, _ = draw
        network, maps = self.network, []
        features = network._encoded(context, extras, space)[0].flatten(0, 2)
        heads = [head(features).T[None] for head in network.heads]
        # The first step of a sampler has no noisy maps.
        shown, none = heads[0][:, :0], torch.zeros(1, len(heads), 1)
        for c, (channel, hidden) in enumerate(zip(network.channels, heads, strict=True)):
            odds = network._posterior(c, hidden, shown, none, none, none, torch.zeros(1))[0]
            chances = (odds - odds.amax(0, keepdim=True)).clamp(min=-40).exp()
            given = [chances, lots := rng.uniform(odds.shape[1])]
            if totals and (total := totals[c]) is not None:
                given.append(total[0] - channel.low * self._cells)
            levels = torch.onnx.ops.symbolic(
                f"{DOMAIN}::levels{c}", given, dtype=lots.dtype, shape=lots.shape, version=1
            )
            maps.append(levels + channel.low * space.inside.flatten() if channel.low else levels)
            shown = torch.cat([shown, network._shown(maps[-1] - channel.low)[:, None]], 1)
        return torch.stack(maps, 2).reshape(base.shape)


class _SummingBlock(nn.Module):
    """A `Block` that takes its means from running sums, since wasm is slow to convolve."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, maps: Tensor, wraps: tuple[bool, bool]) -> Tensor:
        radius = -self.block.reach
        sums, side = padded(maps, radius + 1, wraps), 2 * radius + 1
        for axis in (1, 2):
            sums, size = sums.cumsum(axis), maps.shape[axis]
            sums = sums.narrow(axis, side, size) - sums.narrow(axis, 0, size)
        return maps + self.block.second(functional.silu(self.block.first(sums / side**2)))

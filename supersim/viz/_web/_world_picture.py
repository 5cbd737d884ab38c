"""A plain picture of a world model's maps, and the cells that a tap on it covers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

import torch
from torch import Tensor, nn

from supersim.core._colours import COLOURS, rgb
from supersim.learned.networks._maps import Space
from supersim.learned.world_model._layers import Layer
from supersim.learned.world_model._map_diffusion import Channel

_BARE, _GROWN, _MASKED = "#F1E9D2", "#A9D49B", "#C8C8C8"
#: The radius of a tap, as a share of the picture's shorter side. Chosen.
TAP = 0.12


class Picture(nn.Module):
    """The first field is the ground. A cell with animals has the colour of its last species."""

    def __init__(
        self,
        layers: Sequence[Layer],
        channels: Sequence[Channel],
        species: Sequence[str],
        space: Space,
    ) -> None:
        super().__init__()
        colours, self._space = dict(zip(species, cycle(COLOURS))), space
        self._animals = {c: colours[a.name] for c, a in enumerate(layers) if a.name in colours}
        self._ground = [(c, channels[c]) for c in range(len(layers)) if c not in self._animals][:1]
        self._is_masked = not space.inside.all()
        self.legend = {layers[c].name: colour for c, colour in self._animals.items()}
        self.legend |= {layers[c].name: _GROWN for c, _ in self._ground}

    def forward(self, maps: Tensor) -> Tensor:
        """From maps of (y, x, channels), whose first row is the southernmost."""
        picture = _rgb(_BARE).expand(3, *maps.shape[:2])
        for c, channel in self._ground:
            share = ((maps[..., c] - channel.low) / max(channel.levels - 1, 1)).clamp(max=1)
            picture = picture + share * (_rgb(_GROWN) - picture)
        for c, colour in self._animals.items():
            picture = picture + maps[..., c].clamp(max=1) * (_rgb(colour) - picture)
        if self._is_masked:
            picture = torch.where(self._space.inside, picture, _rgb(_MASKED))
        return picture.flip(1).permute(1, 2, 0)


def tapped(control: Tensor, space: Space) -> Tensor:
    """Which of (y, x) have their centres in the disc, which wraps where the world does."""
    gaps = []
    for at, size, wraps in zip(
        (1 - control[1], control[0]), space.inside.shape, space.wraps, strict=True
    ):
        gap = (torch.arange(size) + 0.5 - at * size).abs()
        gaps.append(gap.minimum(size - gap) if wraps else gap)
    radius = max(TAP * min(space.inside.shape), 1.0)
    return (gaps[0][:, None] ** 2 + gaps[1] ** 2 <= radius**2) & (control[2] > 0)


def _rgb(colour: str) -> Tensor:
    return torch.tensor((rgb(colour) / 255).tolist())[:, None, None]

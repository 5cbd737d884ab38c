"""The networks of a diffusion renderer. A picture is (frames, channels, rows, columns).

A frame is a *sketch*, which follows from the layout alone, plus *detail*, which is drawn by
diffusion given the detail of the past. So an error in one frame cannot spoil the next one's shapes.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

#: Pixels along the side of one cell of a layout.
COARSE = 4
#: Each source of past detail holds its three colours, how much the sketch has changed there since,
#: and how well it shows that place.
SOURCES = 2
#: The usual size of detail, where colours run from 0 to 1, and the most noise on past detail.
GRAIN, CONTEXT_NOISE = 0.025, 0.04
_MOST_NOISE, _LEAST_NOISE = 12.0, 0.5
_CELL_VALUES = 3 * COARSE**2


class Sketch(NamedTuple):
    colours: Tensor
    features: Tensor


class Expectation(NamedTuple):
    """The predicted distribution of the detail, before any is sampled."""

    mean: Tensor
    sd: Tensor
    features: Tensor


class _ResidualBlock(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.around, self.back = nn.Conv2d(width, inner, 3, padding=1), nn.Conv2d(inner, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.back(functional.silu(self.around(functional.silu(maps))))


class CoarseNetwork(nn.Module):
    """`centre` and `spread` scale a layout, and `tints` colour it as well as a linear map can."""

    centre: Tensor
    spread: Tensor
    tints: Tensor

    def __init__(self, channels: int, width: int, depth: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(channels, 1, 1))
        self.register_buffer("tints", torch.zeros(3, channels + 1))
        self.read = nn.Conv2d(channels, width, 3, padding=1, padding_mode="replicate")
        self.blocks = nn.Sequential(*(_ResidualBlock(width, width) for _ in range(depth)))
        self.paint = nn.Conv2d(width, _CELL_VALUES, 1)
        nn.init.zeros_(self.paint.weight)

    def calibrate(self, layouts: Tensor, frames: Tensor) -> None:
        self.centre = layouts.mean((0, 2, 3))[:, None, None]
        sd = layouts.std((0, 2, 3))[:, None, None]
        self.spread = torch.where(sd > 1e-4, sd, 1.0)
        known = functional.pad(enlarged(self._scaled(layouts)), (0, 0, 0, 0, 0, 1), value=1.0)
        known, wanted = (m.transpose(0, 1).flatten(1).double() for m in (known, frames))
        ridge = 1e-6 * known.shape[1] * torch.eye(len(known))
        self.tints = torch.linalg.solve(known @ known.T + ridge, known @ wanted.T).T.float()

    def upscaled(self, layouts: Tensor) -> Tensor:
        tints = self.tints[:, :-1, None, None]
        return enlarged(functional.conv2d(self._scaled(layouts), tints, self.tints[:, -1]))

    def forward(self, layouts: Tensor) -> Sketch:
        scaled = self._scaled(layouts).contiguous(memory_format=torch.channels_last)
        features = self.blocks(self.read(scaled))
        shapes = functional.pixel_shuffle(self.paint(features), COARSE)
        return Sketch(self.upscaled(layouts) + 0.1 * shapes, features)

    def _scaled(self, layouts: Tensor) -> Tensor:
        return (layouts - self.centre) / self.spread


class BlendingNetwork(nn.Module):
    """Says for each pixel how far to trust each source, and how much is left to draw.

    Neither depends on the past's own colours, so no noise can feed on itself.
    """

    #: The Cholesky factor of the covariance of the detail's colours.
    mixing: Tensor

    def __init__(self, sketch: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mixing", torch.eye(3))
        self.read = nn.Conv2d(sketch + SOURCES * 2 * COARSE**2 + 1, width, 1)
        self.read_past = nn.Conv2d(COARSE**2, width, 1)
        self.block = _ResidualBlock(width, width // 2)
        self.weigh = nn.Conv2d(width, (SOURCES + 1) * COARSE**2, 1)
        #: A skip connection for each pixel's evidence, which a coarse cell would blur.
        self.direct = nn.Conv2d(SOURCES * 2, SOURCES + 1, 1)
        nn.init.zeros_(self.weigh.weight)

    def calibrate(self, details: Tensor) -> None:
        colours = details.transpose(0, 1).flatten(1)
        shape = colours.cov() / (colours.var() + 1e-12) + 0.003 * torch.eye(3)
        self.mixing = torch.linalg.cholesky(shape)

    def forward(self, sketch: Sketch, sources: Tensor, noise: Tensor) -> Expectation:
        """`sources` are (frames, SOURCES, 5, rows, columns), and `noise` is that on them."""
        details, sure = sources[:, :, :3], sources[:, :, 4:]
        evidence = torch.cat([torch.log1p(sources[:, :, 3] * 100), 2 * sure[:, :, 0]], 1)
        level = (noise / GRAIN).reshape(-1, 1, 1, 1).expand_as(sketch.features[:, :1])
        blocks = functional.pixel_unshuffle(evidence, COARSE)
        inputs = torch.cat([sketch.features, blocks, level], 1)
        features = self.block(self.read(inputs.contiguous(memory_format=torch.channels_last)))
        weights = functional.pixel_shuffle(self.weigh(features), COARSE) + self.direct(evidence)
        # The weights sum to under 1, so that copying never amplifies.
        odds = torch.exp(8 * torch.tanh(weights[:, :SOURCES, None] / 4)) * (sure > 0)
        trust = odds / (odds.sum(1, keepdim=True) + 0.3)
        sd = GRAIN * torch.exp(3 * torch.tanh(weights[:, SOURCES:] / 3) - 0.5)
        mean = (trust * details).sum(1)
        past = functional.pixel_unshuffle(torch.tanh(mean.detach().mean(1, True) / GRAIN), COARSE)
        return Expectation(mean, sd, features + self.read_past(past))


class Denoiser(nn.Module):
    """Denoises standardised detail, with the preconditioning of EDM (Karras et al. 2022)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read, self.tell = nn.Conv2d(_CELL_VALUES, width, 1), nn.Conv2d(width, width, 1)
        self.level = nn.Sequential(nn.Linear(1, 32), nn.SiLU(), nn.Linear(32, 3 * width))
        self.block, self.paint = _ResidualBlock(width, width), nn.Conv2d(width, _CELL_VALUES, 1)
        nn.init.zeros_(self.paint.weight)

    def forward(self, noisy: Tensor, sigma: Tensor, features: Tensor) -> Tensor:
        sigma = sigma.reshape(-1, 1, 1, 1)
        inward = (1 + sigma**2) ** -0.5
        return inward**2 * noisy + sigma * inward * self.raw(inward * noisy, sigma, features)

    def raw(self, noisy: Tensor, sigma: Tensor, features: Tensor) -> Tensor:
        first, shift, last = self.level(sigma.log().reshape(-1, 1))[..., None, None].chunk(3, 1)
        blocks = functional.pixel_unshuffle(noisy, COARSE)
        hidden = self.read(blocks.contiguous(memory_format=torch.channels_last))
        hidden = self.block(hidden * (1 + first) + shift + self.tell(features))
        return functional.pixel_shuffle(self.paint(hidden * (1 + last)), COARSE)

    def loss(self, clean: Tensor, features: Tensor) -> Tensor:
        sigma = torch.exp(0.9 + 1.1 * torch.randn(len(clean), 1, 1, 1))
        found = self(clean + sigma * torch.randn_like(clean), sigma, features)
        return ((found - clean) ** 2 * (1 + sigma**-2)).mean()


class RendererNetwork(nn.Module):
    def __init__(self, channels: int, width: int, depth: int) -> None:
        super().__init__()
        narrow = width * 3 // 4
        self.sketcher, self.recaller = (
            CoarseNetwork(channels, width, depth),
            BlendingNetwork(width, narrow),
        )
        #: The student turns noise into what the denoiser's four steps would make of it.
        self.denoiser, self.student = Denoiser(narrow), Denoiser(narrow)

    def detail(self, sketch: Sketch, sources: Tensor, noise: Tensor, steps: int) -> Tensor:
        """`noise` is standard normal, and of a frame's shape. One step is the student's."""
        expected = self.recaller(sketch, sources, noise.new_zeros(len(noise)))
        drawn = self.drawn(noise, expected.features, steps).clamp(-4, 4)
        return expected.mean + expected.sd * mixed(drawn, self.recaller.mixing)

    def drawn(self, noise: Tensor, features: Tensor, steps: int) -> Tensor:
        if steps == 1:
            return self.student.raw(noise, noise.new_ones(len(noise)), features)
        ratio = (_LEAST_NOISE / _MOST_NOISE) ** (1 / (steps - 1))
        noisy = noise * math.hypot(_MOST_NOISE, 1)
        for step in range(steps):  # Euler's method, down levels that are even in their logarithm
            sigma = noise.new_full((len(noise),), _MOST_NOISE * ratio**step)
            clean = self.denoiser(noisy, sigma, features)
            noisy = clean + ratio * (noisy - clean)
        return clean


def mixed(colours: Tensor, matrix: Tensor) -> Tensor:
    return functional.conv2d(colours, matrix[..., None, None])


def enlarged(layouts: Tensor) -> Tensor:
    return functional.interpolate(layouts, scale_factor=COARSE, mode="bilinear")

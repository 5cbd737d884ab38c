"""A network that gives the change of some fields over one long step, as sources and fluxes.

A stack of maps is a tensor of (channels, worlds, cells). Cells exchange information only by
diffusion along unbroken lines of the grid, so nothing is seen or moved through a barrier.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from supersim.learned.students.fields._faces import Blur, Faces

# Of a field's scale. A blurred amount below this may be rounding, and counts as none.
_TRACE = 1e-5


class _Pointwise(nn.Linear):
    """Mixes the channels within each cell."""

    def forward(self, maps: Tensor) -> Tensor:
        mixed = torch.addmm(self.bias[:, None], self.weight, maps.flatten(1))
        return mixed.view(-1, *maps.shape[1:])


class _ReactionDiffusionBlock(nn.Module):
    """Some features diffuse, each over its own distance. Then a gated layer mixes them all."""

    def __init__(self, width: int, spread: int, rank: int) -> None:
        super().__init__()
        self.send = _Pointwise(width, spread)
        self.log_width = nn.Parameter(torch.linspace(math.log(0.7), math.log(8), spread))
        self.lean = nn.Parameter(torch.zeros(rank * spread))
        self.one, self.other = (_Pointwise(width + spread, width) for _ in range(2))
        self.add = _Pointwise(width, width)

    def blur(self, faces: Faces) -> Blur:
        return Blur(faces, self.log_width.exp(), self.lean.view(len(faces.shape), -1))

    def forward(self, maps: Tensor, blur: Blur) -> Tensor:
        both = torch.cat([maps, blur(self.send(maps))])
        return self.add(functional.silu(self.one(both)) * self.other(both)) + maps


class FluxNetwork(nn.Module):
    """Each field is in units of its own scale. The first of the inputs are the fields.

    Args:
        conserved: Rows of weights on the fields. No source changes any such weighted sum.
        stays_empty: For each field, whether it can grow only where there is some nearby.
    """

    #: Of each input. The network sees nothing beyond `least` and `most`, so its answer is bounded.
    centre: Tensor
    least: Tensor
    most: Tensor

    def __init__(
        self,
        inputs: int,
        rank: int,
        conserved: Sequence[Sequence[float]],
        stays_empty: Sequence[bool],
        width: int,
        spread: int,
        depth: int,
    ) -> None:
        super().__init__()
        self.fields = fields = len(stays_empty)
        self._conserved = torch.tensor(conserved, dtype=torch.float32).reshape(-1, fields, 1, 1)
        # Only these have fluxes. In the others, nothing tells a flux from a source.
        self._moved = self._conserved.any(0).flatten().nonzero()[:, 0]
        self._stays_empty = torch.tensor(stays_empty).reshape(fields, 1, 1)
        for name, value in {"centre": 0.0, "least": -math.inf, "most": math.inf}.items():
            self.register_buffer(name, torch.full((inputs, 1, 1), value))
        #: How far each field mixes in a step, can seed empty ground, and feels a potential.
        self.log_width = nn.Parameter(torch.zeros(3 * fields))
        self.first = _Pointwise(inputs, width)
        # From zero, so that a kind of edge which training never met is treated as a mirror.
        self.edges = nn.Parameter(torch.zeros(width * 3 * rank))
        self.blocks = nn.ModuleList(
            _ReactionDiffusionBlock(width, spread, rank) for _ in range(depth)
        )
        self.last = _Pointwise(width, fields + (1 + rank) * len(self._moved))
        nn.init.zeros_(self.last.weight), nn.init.zeros_(self.last.bias)

    def on(self, faces: Faces) -> Callable[[Tensor], Tensor]:
        """A function from the inputs to the change in each field, with the present weights."""
        count, moved, widths = self.fields, self._moved, self.log_width.exp().view(3, -1)
        blurs = [block.blur(faces) for block in self.blocks]  # type: ignore[operator]
        mixing = Blur(faces, widths[:2].flatten())
        # A rough potential would be an explicit step of diffusion, which can be unstable.
        smoothing = Blur(faces, 1 + widths[2, moved]) if len(moved) else None
        edges = (self.edges.view(-1, len(faces.marks)) @ faces.marks)[:, None]

        def change(maps: Tensor) -> Tensor:
            hidden = self.first(maps.clamp(self.least, self.most) - self.centre) + edges
            for block, blur in zip(self.blocks, blurs, strict=True):
                hidden = block(hidden, blur)
            fields, heads = maps[:count], self.last(hidden)
            mixed, near = mixing(fields.repeat(2, 1, 1)).chunk(2)
            is_trace = self._stays_empty & (mixed < _TRACE)
            mixed = torch.where(is_trace, fields.clamp(max=_TRACE), mixed)
            present = (mixed + (near - _TRACE).relu()).clamp(max=self.most[:count]) / 2
            present = torch.where(self._stays_empty, present, 1.0)
            found = mixed - fields + self._balanced(heads[:count], present)
            if smoothing:
                pushes = heads[count:].unflatten(0, (-1, len(moved)))
                inflow = faces.inflow(smoothing(pushes[0]), pushes[1:], present[moved])
                found = found.index_add(0, moved, inflow)
            return found * faces.inside

        return change

    @torch.no_grad()
    def initialise_widths(self, before: Tensor, after: Tensor, faces: Faces) -> None:
        """Start from the width of diffusion that best explains these steps. It is slow to learn."""
        widths = torch.logspace(-0.5, 1.5, 13)
        gaps = torch.stack([Blur(faces, w.repeat(self.fields))(before) - after for w in widths])
        best = widths[gaps.std(3, correction=0).mean(2).argmin(0)]
        self.log_width[: 2 * self.fields] = torch.cat([best, best.clamp(min=1)]).log()

    def _balanced(self, rates: Tensor, present: Tensor) -> Tensor:
        """`rates * present`, less the part that would change a conserved sum in any cell."""

        def without(values: Tensor, part: Tensor) -> Tensor:
            weighted = part * present
            return values - part * (values * weighted).sum(0) / ((part * weighted).sum(0) + 1e-12)

        parts: list[Tensor] = []
        for row in self._conserved:  # Gram-Schmidt, weighted by what is present
            for part in parts:
                row = without(row, part)
            parts.append(row)
            rates = without(rates, row)
        return rates * present

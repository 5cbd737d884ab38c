"""What paints the ground of a page: the model's student renderer, or else plain colours."""

from __future__ import annotations

import warnings

import torch
from torch import Tensor, nn

from supersim import scenarios
from supersim.core._errors import ModelError
from supersim.learned.renderer._portable import Portable
from supersim.learned.students.environment._torus import Tensors
from supersim.viz._web._habitat import Habitat

_PIXELS = 64  # chosen: at 96, one slow core paints only about 12 frames a second


def ground(habitat: Habitat, seed: int) -> Ground:
    try:
        return Portable(scenarios.renderer(habitat.model, "top"), habitat.model, seed, _PIXELS)
    except ModelError as error:
        warnings.warn(f"The page's ground is a plain map. {error}", stacklevel=1)
        return Plain(habitat)


class Plain(nn.Module):
    """A field that changes, from sand where there is none to green at the most that was met."""

    noise_shape = ()
    _CELLS = 16  # across the picture; chosen

    def __init__(self, habitat: Habitat) -> None:
        super().__init__()
        parts = [part for part in habitat.understudies.values() if part.role.form == "growth"]
        self._torus, self.state = habitat.torus, Tensors()
        self.span = self._CELLS * habitat.torus.grid.cell[1]
        self.fields = [part.role.field for part in parts[:1]]
        self._most = [float(part.ends[1]) for part in parts[:1]]

    def forward(
        self, fields: Tensors, centre: Tensor, state: Tensors, noise: None
    ) -> tuple[Tensor, Tensors]:
        line = ((torch.arange(_PIXELS) + 0.5) / _PIXELS - 0.5) * self.span
        points = centre + torch.stack(torch.meshgrid(line, -line, indexing="xy"), -1)
        depth = torch.zeros(_PIXELS, _PIXELS)
        for name, most in zip(self.fields, self._most, strict=True):
            depth = (self._torus.at(fields[name], points) / most).clamp(0, 1)
        sand, green = torch.tensor([0.87, 0.82, 0.68]), torch.tensor([0.16, 0.48, 0.24])
        return sand + depth[..., None] * (green - sand), state


Ground = Portable | Plain

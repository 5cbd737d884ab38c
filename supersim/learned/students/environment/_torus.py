"""One world with periodic edges as named float32 tensors, and its geometry, in traceable torch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from supersim import Grid
from supersim.engine.state import Batch

#: In SI. A field is (ny, nx), and SPECIES.TRAIT has a row for each animal. SPECIES.position and
#: SPECIES.heading are (east, north). A species with no animals has no entries.
Tensors = dict[str, Tensor]
_NOWHERE = 1e9  # metres


class Neighbours(NamedTuple):
    """For each animal, the nearest few others, nearest first. A missing one is very far away."""

    rows: Tensor
    gaps: Tensor
    #: Unit vectors, east and north.
    ways: Tensor

    def theirs(self, trait: Tensor) -> Tensor:
        return torch.cat([trait, torch.zeros(self.rows.shape[1])])[self.rows]


@dataclass(frozen=True)
class Torus:
    grid: Grid

    @property
    def lengths(self) -> Tensor:
        (ny, nx), (dy, dx) = self.grid.shape, self.grid.cell
        return torch.tensor([nx * dx, ny * dy])

    def wrapped(self, points: Tensor) -> Tensor:
        return points - (points / self.lengths).floor() * self.lengths

    def shortest(self, offsets: Tensor) -> Tensor:
        return offsets - (offsets / self.lengths).round() * self.lengths

    def cells(self, points: Tensor) -> Tensor:
        """The number of the cell under each point, which may lie beyond an edge."""
        counts = torch.tensor(self.grid.shape[::-1], dtype=torch.float32)
        places = (points / torch.tensor(self.grid.cell[::-1])).floor()
        places = (places - ((places + 0.5) / counts).floor() * counts).long()
        return places[..., 1] * self.grid.shape[1] + places[..., 0]

    def at(self, values: Tensor, points: Tensor) -> Tensor:
        return values.flatten()[self.cells(points)]

    def sums(self, amounts: Tensor, points: Tensor) -> Tensor:
        """A map of the amounts, each in the cell of its point."""
        totals = torch.zeros(self.grid.size).scatter_add(0, self.cells(points), amounts)
        return totals.reshape(self.grid.shape)

    def nearest(self, world: Tensors, species: str, other: str, number: int) -> Neighbours:
        mine = world[f"{species}.position"]
        theirs = [world[key] for key in [f"{other}.position"] if key in world]
        places = torch.cat([*theirs, torch.zeros(number, 2)])
        offsets = self.shortest(places[None] - mine[:, None])
        rows = torch.arange(len(places))
        is_absent = (rows >= len(places) - number)[None]
        if other == species:
            is_absent = is_absent | (rows[None] == torch.arange(len(mine))[:, None])
        gaps = torch.where(is_absent, _NOWHERE, offsets.square().sum(-1).sqrt())
        gaps, rows = gaps.topk(number, largest=False)
        offsets = offsets.gather(1, rows[..., None].expand(-1, -1, 2))
        return Neighbours(rows, gaps, offsets / gaps.clamp(min=1e-12)[..., None])


def turned(heading: Tensor, ahead: Tensor, left: Tensor) -> Tensor:
    """East and north, of a vector in an animal's own directions."""
    east, north = heading[..., 0], heading[..., 1]
    return torch.stack([ahead * east - left * north, ahead * north + left * east], -1)


def own_way(heading: Tensor, way: Tensor) -> tuple[Tensor, Tensor]:
    """The reverse of `turned`."""
    east, north = heading[..., 0], heading[..., 1]
    return way[..., 0] * east + way[..., 1] * north, way[..., 1] * east - way[..., 0] * north


def tensors_of(batch: Batch, world: int, dtype: torch.dtype = torch.float32) -> Tensors:
    """A copy of one of the engine's worlds."""
    found = {}
    for name, values in batch.fields.items():
        is_map = values.shape[1:] == (batch.grid.size,)
        found[name] = values[world].reshape(batch.grid.shape) if is_map else values[world]
    for name, table in batch.tables.items():
        rows = slice(*table.starts[world : world + 2])
        if rows.start < rows.stop:
            found[f"{name}.position"] = np.stack([table[axis][rows] for axis in "xy"], 1)
            for trait in table.species.traits:
                values = table[trait][rows]
                found[f"{name}.{trait}"] = values[:, :2] if trait == "heading" else values
    return {name: torch.tensor(values, dtype=dtype).contiguous() for name, values in found.items()}

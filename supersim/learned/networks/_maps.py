"""What networks over maps share. A stack of maps is a tensor of (worlds, y, x, channels)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Space:
    """Which cells are part of the world, which of y and x wrap, and the side of a tile."""

    inside: Tensor
    wraps: tuple[bool, bool]
    tile: int = 128

    @property
    def cells(self) -> int:
        return int(self.inside.sum())


class RandomSource:
    """A stream of random numbers for each world, so that none depends on its batch."""

    def __init__(self, seeds: Sequence[int] | np.ndarray) -> None:
        self._streams = [np.random.Generator(np.random.SFC64(int(seed))) for seed in seeds]

    def uniform(self, *shape: int) -> Tensor:
        return self._drawn("random", shape)

    def normal(self, *shape: int) -> Tensor:
        return self._drawn("standard_normal", shape)

    def _drawn(self, method: str, shape: tuple[int, ...]) -> Tensor:
        values = np.empty((len(self._streams), *shape), np.float32)
        for stream, own in zip(self._streams, values, strict=True):
            getattr(stream, method)(dtype=np.float32, out=own)
        return torch.from_numpy(values)


class Block(nn.Module):
    """Each feature mixes with its eight neighbours `reach` cells away, then within the cell.

    With a negative `reach`, it takes the mean of all within that distance instead. That shows the
    state of a region, of which a few cells are too noisy a sample.
    """

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        if reach > 0:
            self.around = nn.Conv2d(width, width, 3, dilation=reach, groups=width, bias=False)
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, maps: Tensor, wraps: tuple[bool, bool]) -> Tensor:
        if self.reach > 0:
            wide = padded(maps, self.reach, wraps).permute(0, 3, 1, 2)
            mixed = self.around(wide).permute(0, 2, 3, 1)
        else:
            mixed = blurred(maps, -self.reach, wraps)
        return maps + self.second(functional.silu(self.first(mixed)))


class Blocks(nn.Module):
    def __init__(self, width: int, reaches: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, reach) for reach in reaches)
        self.reach = sum(map(abs, reaches))

    def forward(self, maps: Tensor, space: Space) -> Tensor:
        return tiled(self._whole, maps, space, self.reach)

    def _whole(self, maps: Tensor, space: Space) -> Tensor:
        for block in self.blocks:
            maps = block(maps, space.wraps)
        return maps


def padded(maps: Tensor, by: int, wraps: tuple[bool, bool]) -> Tensor:
    """Circular padding along an axis that wraps, and zeros along one that does not."""
    for axis, does_wrap in enumerate(wraps, 1):
        size = maps.shape[axis]
        if not does_wrap:
            maps = functional.pad(maps, (0, 0) * (3 - axis) + (by, by))
        elif by <= size:
            maps = torch.cat(
                [maps.narrow(axis, size - by, by), maps, maps.narrow(axis, 0, by)], axis
            )
        else:
            maps = maps.index_select(axis, torch.arange(-by, size + by) % size)
    return maps


def tiled(
    network: Callable[[Tensor, Space], Tensor], maps: Tensor, space: Space, reach: int
) -> Tensor:
    """Tiles overlap by all that a cell can see, so each agrees with its neighbours at the seam."""
    if max(maps.shape[1:3]) <= space.tile:
        return network(maps, space)
    found = None
    cuts = (
        _cuts(n, w, space.tile, reach) for n, w in zip(maps.shape[1:3], space.wraps, strict=True)
    )
    for (ys, rows, kept_y), (xs, columns, kept_x) in product(*cuts):
        own = replace(space, inside=space.inside[ys][:, xs], wraps=(False, False))
        part = network(maps[:, ys[:, None], xs], own)[:, kept_y, kept_x]
        found = part.new_empty(*maps.shape[:3], part.shape[3]) if found is None else found
        found[:, rows, columns] = part
    assert found is not None
    return found


def _cuts(size: int, wraps: bool, tile: int, reach: int) -> Iterator[tuple[Tensor, slice, slice]]:
    """The cells that a tile reads, those that it gives, and where those lie in it."""
    for first in range(0, size, tile):
        last = min(first + tile, size)
        low, high = first - reach, last + reach
        low, high = (low, high) if wraps else (max(low, 0), min(high, size))
        yield torch.arange(low, high) % size, slice(first, last), slice(first - low, last - low)


def pooled(maps: Tensor, side: int) -> Tensor:
    """Sums over squares, as (worlds, squares, channels). The last of a row may be narrower."""
    for axis in (1, 2):
        parts = maps.split(side, axis) if side > 1 else ()
        maps = torch.stack([part.sum(axis) for part in parts], axis) if parts else maps
    return maps.flatten(1, 2)


def is_traced(values: Tensor) -> bool:
    """Whether an export is tracing these. Its flag alone would also mislead other threads."""
    return torch.compiler.is_exporting() and type(values) is not Tensor


def blurred(maps: Tensor, radius: int, wraps: tuple[bool, bool]) -> Tensor:
    """The mean of the square around each cell."""
    if is_traced(maps):  # by running sums, since WebAssembly is slow to convolve
        sums, side = padded(maps, radius + 1, wraps), 2 * radius + 1
        for axis in (1, 2):
            sums, size = sums.cumsum(axis), maps.shape[axis]
            sums = sums.narrow(axis, side, size) - sums.narrow(axis, 0, size)
        return sums / side**2
    wide, side = padded(maps, radius, wraps).permute(0, 3, 1, 2), 2 * radius + 1
    column = torch.full((maps.shape[3], 1, side, 1), 1 / side)
    for kernel in (column, column.mT):
        wide = functional.conv2d(wide, kernel, groups=len(column))
    return wide.permute(0, 2, 3, 1)

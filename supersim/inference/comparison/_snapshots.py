"""Summaries of the maps and the traits in a batch of worlds, at one time.

Each has the shape (worlds, parts), and is NaN in a world that has nothing to summarise.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from supersim import Grid
from supersim.engine.state import Batch, cells_under
from supersim.inference._space_statistics import average, weighted_sd
from supersim.inference.comparison._compared import Compared, zero_of

#: A summary's kind, what it is of, and its values.
Snapshot = tuple[str, str, np.ndarray]
#: Chosen. A map whose sd is below this share of its mean has no pattern to speak of.
EVEN = 0.02
#: Regions along each side, and the sides in cells of the squares among which patchiness is taken.
REGIONS, SQUARES = 4, (1, 4, 16)


def of_maps(batch: Batch, compared: Compared, with_fixed: bool) -> Iterator[Snapshot]:
    """Fields are in SI."""
    grid = batch.grid
    inside = grid._inside
    for name in (n for n in compared.maps if with_fixed or n not in compared.fixed):
        maps = map_of(batch, name)
        for kind, values in _of_map(maps.reshape(-1, *grid.shape), grid, inside):
            yield kind, name, values
        if name in batch.fields and batch.fields[name].ndim > 2:
            yield "component", name, _components(batch.fields[name], grid, inside)
        for other in compared.habitats:
            is_used = name in batch.tables or (other in compared.fixed and other in batch.fields)
            if other != name and is_used:
                yield "use", f"{name}, {other}", _use(batch, abs(maps), other, inside.ravel())


def of_traits(batch: Batch, compared: Compared) -> Iterator[Snapshot]:
    """The sd among the individuals of a world, in SI."""
    for name in (*compared.series, *compared.traits):
        if (output := batch.model._recordable[name]).trait and not output.dims:
            table = batch.tables[output.source]
            values, counts = table[output.trait].astype(float), table["count"]
            heads = np.where(table.head_counts() > 0, table.head_counts(), np.nan)
            gaps = values - (table.sums(values * counts) / heads)[table.worlds()]
            yield "diversity", name, np.sqrt(table.sums(gaps**2 * counts) / heads)[:, None]


def map_of(batch: Batch, name: str) -> np.ndarray:
    """Heads in each cell, or a field counted from the zero of its unit, or a vector's length."""
    if (table := batch.tables.get(name)) is not None:
        heads = np.bincount(cells_under(batch, table), table["count"], batch.size * batch.grid.size)
        return heads.reshape(batch.size, -1).astype(float)
    values, mask = batch.fields[name], batch.grid.mask
    if values.ndim > 2:
        values = np.linalg.norm(values, axis=2)
    elif zero := zero_of(batch.model, name):
        values = values - zero
    return values if mask is None else values * mask.ravel()


def _of_map(maps: np.ndarray, grid: Grid, inside: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    axes, cells, amounts = tuple(range(1, maps.ndim)), inside.sum(), abs(maps)
    level = amounts.sum(axes) / cells
    level[level == 0] = np.nan
    gaps = (maps - maps.sum(axes, keepdims=True) / cells) * inside
    variance = _products(gaps, gaps) / cells

    alike, pairs, grain, centre, spread = 0.0, 0, [], [], []
    for axis in reversed(range(inside.ndim)):  # x first
        lined, open_ = np.moveaxis(gaps, axis + 1, -1), np.moveaxis(inside, axis, -1)
        is_pair = open_[..., 1:] & open_[..., :-1]
        alike, pairs = alike + _products(lined[..., 1:], lined[..., :-1]), pairs + is_pair.sum()
        steps = np.diff(lined) * is_pair
        grain.append(np.sqrt(_products(steps, steps) / max(is_pair.sum(), 1)) / level)
        places = (np.arange(grid.shape[axis]) + 0.5) * grid.cell[axis]
        profile = amounts.sum(tuple(a for a in axes if a != axis + 1))
        centre.append(average(places, profile))
        spread.append(weighted_sd(places, profile))
    moran = alike / max(pairs, 1) / np.maximum(variance, (EVEN * level) ** 2)
    yield "pattern", moran[:, None]
    yield from {"grain": np.transpose(grain), "centre": np.transpose(centre)}.items()
    yield "spread", np.transpose(spread)

    plan, room = (gaps, inside) if inside.ndim == 2 else (gaps.sum(1), inside.sum(0))
    patchiness, sums, sizes = [np.sqrt(variance)], plan, room
    for last, side in pairwise(side for side in SQUARES if 2 * side <= max(room.shape)):
        starts = [np.arange(0, n, side // last) for n in sizes.shape]
        sums, sizes = _pooled(sums, starts), _pooled(sizes, starts)
        patchiness.append(np.sqrt(_products(sums, sums / np.maximum(sizes, 1)) / cells))
    yield "patchiness", np.transpose(patchiness / level)

    # As shares of the whole, and so alike on grids of any size.
    starts = [np.arange(2 * REGIONS) * length // (2 * REGIONS) for length in room.shape]
    shares = (_pooled(plan, starts) / level[:, None, None] + _pooled(room, starts)) / cells
    shares *= np.outer(*(np.diff(s, append=n) > 0 for s, n in zip(starts, room.shape, strict=True)))
    yield "detail", shares.reshape(len(maps), -1)
    yield "place", shares.reshape(-1, REGIONS, 2, REGIONS, 2).sum((2, 4)).reshape(len(maps), -1)


def _components(values: np.ndarray, grid: Grid, inside: np.ndarray) -> np.ndarray:
    """Each component's mean in each region, over the vector's mean length in the world."""
    maps = np.moveaxis(values, 2, 1).reshape(len(values), -1, *grid.shape) * inside
    level = np.linalg.norm(maps, axis=1).reshape(len(maps), -1).sum(1) / inside.sum()
    plan, room = (maps, inside) if inside.ndim == 2 else (maps.sum(2), inside.sum(0))
    starts = [np.arange(REGIONS) * length // REGIONS for length in room.shape]
    means = _pooled(plan, starts) / np.maximum(_pooled(room, starts), 1)
    return means.reshape(len(maps), -1) / np.where(level > 0, level, np.nan)[:, None]


def _use(batch: Batch, amounts: np.ndarray, name: str, inside: np.ndarray) -> np.ndarray:
    """A map's mean, and its sd about that: over the world, and where the amounts are."""
    values = map_of(batch, name)
    mean = values.sum(1) / inside.sum()
    gaps, total = (values - mean[:, None]) * inside, amounts.sum(1)
    total[total == 0] = np.nan
    squares = gaps**2
    used = _products(amounts, gaps) / total, np.sqrt(_products(amounts, squares) / total)
    return np.transpose([mean, np.sqrt(squares.sum(1) / inside.sum()), *used])


def _products(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Their sum in each world, with no temporary array."""
    axes = list(range(one.ndim))
    return np.einsum(one, axes, other, axes, [0])


def _pooled(plan: np.ndarray, starts: list[np.ndarray]) -> np.ndarray:
    return np.add.reduceat(np.add.reduceat(plan, starts[1], -1, float), starts[0], -2)

"""Sums of Gaussian blurs, in a time that follows the number of cells, however wide they are.

They only add, so an empty far end stays empty. A narrow Gaussian is applied one axis at a time. A
wide one is three in a row, whose variances add up: one that gathers the map on points half as
dense, one among those points, which may again be wide, and one that spreads the map back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, sparse
from scipy.special import ndtr

from supersim import Grid
from supersim.fields.transport._convolution import Convolution, folded

_REACH = 10  # standard deviations, at which a Gaussian is 2e-22 of its peak
#: The least sd of a Gaussian on points, over their spacing. By Poisson's summation formula, a sum
#: over the points then matches the integral: to rounding for one, and to 1e-10 for three in a row.
_SMOOTH = 1.35
_FEWEST, _SAVED = 16, 8  # an axis is thinned if that leaves and saves more points. Chosen.
_WORDS_ALONG = 250  # of the sparse matrices and their making, for each cell along an axis


class MapAxis(NamedTuple):
    """One axis of the map, or of the points that stand for it."""

    size: int
    side: float
    edge: str
    #: The variance that gathering and spreading back have added. It is 0 for the map's own cells.
    added: float = 0.0

    @property
    def thinned(self) -> MapAxis:
        """Beyond an absorbing edge the points go on, since the second blur may lead back."""
        size = -(-self.size // 2)
        side = 2 * self.side if self.edge == "absorbing" else self.side * self.size / size
        size += 2 * math.ceil(_REACH * _SMOOTH) * (self.edge == "absorbing")
        return MapAxis(size, side, self.edge, self.added + 2 * (_SMOOTH * side) ** 2)

    def weights(self, sd: float) -> np.ndarray:
        """The chance of going 0, 1, 2... places one way, from anywhere in a cell."""
        n, sd = self.size, max(math.sqrt(sd**2 - self.added) / self.side, 1e-12)
        if self.edge != "absorbing" and sd > 4 * n:  # as good as even
            sd = 4 * n
        reach = int(min(_REACH * sd + 2, n if self.edge == "absorbing" else math.inf))
        if self.added or sd > 1000:  # cells as good as points, and differences would lose digits
            return _density(np.arange(reach) / sd) / sd
        z = -np.arange(-1, reach + 1) / sd
        return np.maximum(np.diff(sd * (z * ndtr(z) + _density(z)), 2), 0)


def axes_of(grid: Grid) -> tuple[MapAxis, ...]:
    return tuple(map(MapAxis, grid.shape, grid.cell, grid.boundary))


class GaussianSum:
    """The sum of Gaussians with these standard deviations, in these shares."""

    def __init__(self, lines: Sequence[MapAxis], sds: np.ndarray, shares: np.ndarray) -> None:
        self._lines = lines
        sides = {a: a.side for a in lines if _FEWEST < a.thinned.size < a.size - _SAVED}
        coarse = [
            line.thinned if line in sides and line.side < 1.5 * min(sides.values()) else line
            for line in lines
        ]
        self._thinned = [axis for axis, line in enumerate(lines) if coarse[axis] != line]
        least = [coarse[a].added + (_SMOOTH * coarse[a].side) ** 2 for a in self._thinned]
        is_wide = sds**2 >= max(least, default=math.inf)
        self._wide = GaussianSum(coarse, sds[is_wide], shares[is_wide]) if is_wide.any() else None
        terms = [[line.weights(sd) for line in lines] for sd in sds[~is_wide]]
        shape, edges = [line.size for line in lines], [line.edge for line in lines]
        self._narrow = Convolution(shape, edges, terms, shares[~is_wide])

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """Each map's bits are the same whatever maps are beside it."""
        fine = maps.reshape(-1, *(line.size for line in self._lines))
        if self._wide is None:
            return self._narrow(fine, np.zeros(fine.shape)).reshape(maps.shape)
        values = fine
        for axis in self._thinned:
            values = _product(_transfers(self._lines[axis])[0], values, axis + 1)
        values = self._wide(values)
        for axis in reversed(self._thinned):
            values = _product(_transfers(self._lines[axis])[1], values, axis + 1)
        return self._narrow(fine, values).reshape(maps.shape)


def weight_words(grid: Grid) -> float:
    """The 8-byte words of a blur's weights, which are many beside a long, narrow map."""
    return _WORDS_ALONG * sum(grid.shape)


def correlated(noise: np.ndarray, grid: Grid, sd: float) -> np.ndarray:
    """Maps of white noise, blurred, with the variance of 1 that they had."""
    blur, norms = _of_noise(axes_of(grid), sd)
    values = blur(noise).reshape(-1, *grid.shape)
    for along in norms:
        values /= along
    return values.reshape(noise.shape)


@lru_cache(maxsize=256)
def _of_noise(lines: tuple[MapAxis, ...], sd: float) -> tuple[GaussianSum, tuple[np.ndarray, ...]]:
    """With the root of the sum of each cell's squared weights, along each axis."""
    sums = []
    for line in lines:
        n, one_way = line.size, line.weights(sd)
        if line.edge == "absorbing":
            within = np.cumsum(np.pad(one_way, (0, n - len(one_way))) ** 2)
            sums.append(within + within[::-1] - within[0])
            continue
        weights = folded(one_way, n, line.edge)[1]
        period = n if line.edge == "periodic" else 2 * n
        overlap = fft.irfft(abs(fft.rfft(weights, period)) ** 2, period)  # of two, so far apart
        sums.append(overlap[0] + (np.zeros(n) if line.edge == "periodic" else overlap[1::2]))
    return GaussianSum(lines, np.array([sd]), np.ones(1)), np.ix_(*map(np.sqrt, sums))


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


@lru_cache(maxsize=64)
def _transfers(line: MapAxis) -> tuple[Any, Any]:
    """The sparse matrices that gather amounts on the thinned line, and that spread them back."""
    coarse, reach = line.thinned, math.ceil(_REACH * _SMOOTH)
    ratio, n = line.side / coarse.side, coarse.size
    places = (np.arange(line.size)[:, None] - (line.size - 1) / 2) * ratio + (n - 1) / 2
    points = np.round(places).astype(int) + np.arange(-reach, reach + 1)
    z, half = -abs(points - places) / _SMOOTH, ratio / 2 / _SMOOTH
    shares = _density(z) if line.added else ndtr(z + half) - ndtr(z - half)
    shares /= shares.sum(axis=1, keepdims=True)
    points %= 2 * n if line.edge == "reflecting" else n
    points = np.minimum(points, 2 * n - 1 - points)
    starts = np.arange(line.size + 1) * shares.shape[1]
    matrix = sparse.csr_array((shares.ravel(), points.ravel(), starts), (line.size, n))
    return matrix.T.tocsr(), matrix * ratio


def _product(matrix: Any, values: np.ndarray, axis: int) -> np.ndarray:
    moved = values.swapaxes(0, axis)
    product = matrix @ moved.reshape(len(moved), -1)
    return np.ascontiguousarray(product.reshape(-1, *moved.shape[1:]).swapaxes(0, axis))

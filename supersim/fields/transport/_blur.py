"""Gaussian blurs of maps, one axis at a time. They only add, so an empty far end stays empty."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

from supersim import Grid
from supersim.engine.state import BLOCK, blocks

_REACH = 38  # standard deviations, beyond which a Gaussian underflows


def blurred(maps: np.ndarray, grid: Grid, sd: float, *, keeps_variance: bool = False) -> np.ndarray:
    """Maps of shape (worlds, cells). The sum is kept, or else the variance of white noise."""
    values = maps.reshape(-1, *grid.shape)
    axes = zip(grid.shape, grid.cell, grid.boundary, strict=True)
    for axis, (n, side, edge) in enumerate(axes, 1):
        direct, mirrored = _matrices(sd / side, n, edge)
        values = np.ascontiguousarray(np.moveaxis(values, axis, -1))
        product = np.empty((len(values), grid.size // n, n))
        # The whole matrix of a long, narrow map would be far larger than the map.
        for part in blocks(n, min(n // 4, BLOCK * 8 * n // grid.size)):
            matrix = direct[:, part].copy()
            if mirrored is not None:
                matrix += mirrored[:, part]
            if keeps_variance:
                matrix /= np.linalg.norm(matrix, axis=0)
            # One product for each world, so that its bits do not depend on the worlds beside it.
            np.matmul(values.reshape(product.shape), matrix, out=product[..., part])
        values = np.moveaxis(product.reshape(values.shape), -1, axis)
        del product
    return values.reshape(maps.shape)


@lru_cache(maxsize=1024)
def _matrices(sd: float, n: int, edge: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The chances of going from cell to cell, directly and off a wall, as views of one line."""
    weights = _weights(sd, n, edge)
    direct = sliding_window_view(np.r_[weights[n - 1 : 0 : -1], weights[:n]], n)[::-1]
    return direct, sliding_window_view(weights[1:], n) if edge == "reflecting" else None


def _weights(sd: float, n: int, edge: str) -> np.ndarray:
    """The chance of going each number of cells, from anywhere in a cell, folded by the edges."""
    period = 2 * n if edge == "reflecting" else n
    if edge != "absorbing" and sd > 2 * period:
        return np.full(period, 1 / period)
    sd, reach = max(sd, 1e-12), n if edge == "absorbing" else int(_REACH * sd) + 2
    if sd > 1000:  # a second difference would lose its digits, and cells are as good as points
        one_way = np.exp(-((np.arange(reach) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
    else:
        z = -np.arange(-1, reach + 1) / sd
        twice_summed = sd * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
        one_way = np.maximum(np.diff(twice_summed, 2), 0)
    if edge == "absorbing":
        return one_way
    both_ways = np.r_[one_way[:0:-1], one_way]
    folded = np.bincount(np.arange(1 - reach, reach) % period, both_ways, period)
    return folded / folded.sum()

"""Bring a student's fields within their bounds, and their conserved sums back to the last digit."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from supersim import Grid

_TOLERANCE, _MOST_ITERATIONS, _UNBOUNDED = 1e-14, 30, 1e300


@lru_cache(maxsize=8)
def regions_of(grid: Grid) -> list[np.ndarray]:
    """The cells of each part of the world that barriers cut off from the others."""
    inside = grid._inside.ravel()
    numbers, pairs = np.arange(grid.size).reshape(grid.shape), []
    for axis, edge in enumerate(grid.boundary):
        both = np.moveaxis(np.stack([numbers, np.roll(numbers, -1, axis)]), 1 + axis, -1)
        pairs.append((both if edge == "periodic" else both[..., :-1]).reshape(2, -1))
    one, other = np.hstack(pairs)
    joined = inside[one] & inside[other]
    links = sparse.coo_array((np.ones(joined.sum()), (one[joined], other[joined])), [grid.size] * 2)
    labels = sparse.csgraph.connected_components(links, directed=False)[1][inside]
    order = labels.argsort(kind="stable")
    return np.split(np.flatnonzero(inside)[order], np.flatnonzero(np.diff(labels[order])) + 1)


def restored(
    new: np.ndarray, old: np.ndarray, sums: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """`new`, of shape (fields, cells), within bounds and with the `sums` that `old` has.

    What is missing is shared in proportion to the distance from a bound, so empty cells stay empty.
    If that cannot be done, nothing changes: the answer is `old`.
    """
    wanted, size = sums @ old.sum(axis=1), abs(sums) @ abs(old).sum(axis=1)
    for _ in range(_MOST_ITERATIONS):
        new = new.clip(low, high)
        missing = wanted - sums @ new.sum(axis=1)
        if (abs(missing) <= _TOLERANCE * size).all():
            return new
        room = np.minimum(new - low, high - new)
        room = np.where(room > _UNBOUNDED, abs(new), room)
        effects = (sums * room.sum(axis=1)) @ sums.T
        units = np.sqrt(np.where(effects.diagonal() > 0, effects.diagonal(), 1))
        shares = np.linalg.lstsq(effects / np.outer(units, units), missing / units)[0] / units
        new = new + room * (shares @ sums)[:, None]
    return old

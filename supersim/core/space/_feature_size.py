"""How fine the features of a map are, which limits the length of a random walk's strides.

Each measure is one over a length, for each world's map. It is 0 where there is nothing to miss.
"""

import hashlib
import math

import numpy as np

from supersim.core.space._grid import Grid

_NEGLIGIBLE = 0.1  # of an enclosure: bays and side rooms that need not be entered at the right rate
_MOST_KEPT = 10_000
_known: dict[tuple[object, ...], float] = {}


def roughness(grid: Grid, maps: np.ndarray) -> np.ndarray:
    """The root mean square of a field's gradient, over that of its values."""
    inside = grid._inside
    values = np.where(inside, maps.reshape(-1, *grid.shape), np.nan)
    slopes = sum(
        _sum_of_squares(np.diff(values, axis=k)) / side**2 for k, side in enumerate(grid.cell, 1)
    )
    return np.sqrt(slopes / np.maximum(_sum_of_squares(values), np.finfo(float).tiny))


def _sum_of_squares(values: np.ndarray) -> np.ndarray:
    return np.nansum((values * values).reshape(len(values), -1), axis=1)


def narrowness(grid: Grid, fences: np.ndarray) -> np.ndarray:
    """Of the passages that the mask leaves within the enclosures that these maps number."""
    is_same = (fences == fences[0]).all()
    zones = np.where(grid._inside.ravel(), fences, -1.0)
    found = []
    for own in zones[:1] if is_same else zones:
        key = grid.shape, grid.cell, grid.boundary, hashlib.sha256(own.tobytes()).digest()
        if (value := _known.get(key)) is None:
            spaces = (own.reshape(grid.shape) == zone for zone in np.unique(own[own >= 0]))
            value = max((1 / _width(grid, space) for space in spaces), default=0.0)
            if len(_known) > _MOST_KEPT:
                _known.clear()
            _known[key] = value
        found.append(value)
    return np.broadcast_to(found, len(fences))


def _width(grid: Grid, space: np.ndarray) -> float:
    """The side of the largest square that can be pushed to nearly every part of a space."""
    from scipy import ndimage

    rooms, _ = ndimage.label(space)
    if all(space[box].all() for box in ndimage.find_objects(rooms)):
        return math.inf  # in a box, a bounce is a mirror image, which is exact
    modes = ["wrap" if edge == "periodic" else "nearest" for edge in grid.boundary]
    width = min(grid.cell)
    while width < max(n * side for n, side in zip(grid.shape, grid.cell, strict=True)):
        size = [max(1, math.ceil(1.4 * width / side - 1e-9)) for side in grid.cell]
        centres = ndimage.minimum_filter(space, size, mode=modes)
        pieces, _ = ndimage.label(centres)
        areas, largest = np.bincount(pieces.ravel()), np.zeros(rooms.max() + 1, int)
        np.maximum.at(largest, rooms[centres], areas[pieces[centres]])
        main = centres & (areas[pieces] == largest[rooms])
        is_parted = len(np.unique(pieces[main])) > np.count_nonzero(largest)
        back = [n % 2 - 1 for n in size]
        reached = ndimage.maximum_filter(main, size, mode=modes, origin=back)
        if is_parted or reached.sum() < (1 - _NEGLIGIBLE) * space.sum():
            break
        width = min(n * side for n, side in zip(size, grid.cell, strict=True))
    return width


FEATURES = {"roughness": roughness, "narrowness": narrowness}

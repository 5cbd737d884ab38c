"""Where things are, and how animals move: statistics of plain arrays.

`amounts` has its places along the last axis, and `places` holds their x and y along its own last.
`steps` has the shape (..., steps, 2). Whatever is NaN is left out, and nothing at all gives NaN.
"""

import numpy as np


def average(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The weighted mean along the last axis. With amounts as the weights, the use of a field."""
    products = values * weights
    weights = np.broadcast_to(weights, products.shape)
    if (is_missing := np.isnan(products)).any():
        products, weights = np.where(is_missing, 0, products), np.where(is_missing, 0, weights)
    with np.errstate(invalid="ignore", divide="ignore"):
        return products.sum(axis=-1) / weights.sum(axis=-1)


def weighted_sd(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Along the last axis."""
    return np.sqrt(average((values - average(values, weights)[..., None]) ** 2, weights))


def centre(amounts: np.ndarray | float, places: np.ndarray) -> np.ndarray:
    """The centre of mass, with x and y along the last axis."""
    return np.stack([average(places[..., axis], amounts) for axis in (0, 1)], axis=-1)


def spread(amounts: np.ndarray | float, places: np.ndarray) -> np.ndarray:
    """The root mean square distance from the centre of mass."""
    middle = centre(amounts, places)
    squares = sum((places[..., axis] - middle[..., axis, None]) ** 2 for axis in (0, 1))
    return np.sqrt(average(np.asarray(squares), amounts))


def correlation(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Pearson's, along the last axis."""
    both = np.where(np.isnan(one + other), np.nan, np.broadcast_arrays(one, other))
    centred = both - average(both)[..., None]
    sizes = np.sqrt(average(centred**2))
    sizes = np.where(sizes > 1e-12 * average(abs(both)), sizes, np.nan)  # rounding is no variation
    return average(centred[0] * centred[1]) / (sizes[0] * sizes[1])


def lengths(steps: np.ndarray) -> np.ndarray:
    return np.hypot(steps[..., 0], steps[..., 1])


def turns(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The angle from each step to its next, anticlockwise in radians, or NaN if either is still."""
    turn = (after[..., 0] + 1j * after[..., 1]) * (before[..., 0] - 1j * before[..., 1])
    return np.where(turn == 0, np.nan, np.angle(turn))


def displacement(steps: np.ndarray) -> np.ndarray:
    """The root mean square length."""
    return np.sqrt(average(lengths(steps) ** 2))

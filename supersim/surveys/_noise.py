"""The errors of observation: the chance of a count, a random count, and what none can be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, xlog1py, xlogy

_ROOT_TAU = 0.5 * np.log(2 * np.pi)
_LEAST_DISPERSION = 1e-9  # below this the error is Poisson's, to rounding
_MOST = 1e15  # NumPy cannot draw counts around a larger mean


def log_likelihood(error: str, y: np.ndarray, x: np.ndarray, p: Mapping[str, Any]) -> np.ndarray:
    """Of seeing y where the truth is x. It is -inf where x is NaN."""
    with np.errstate(all="ignore"):
        x = x * p.get("scale", 1.0)
        if error in ("lognormal", "index"):
            found = _normal(np.log(y) - np.log(x), p["sigma"]) - np.log(y)
        elif error == "normal":
            found = _normal(y - x, p["sigma"])
        elif error == "poisson":
            found = xlogy(y, x) - x - gammaln(y + 1)
        elif error == "negative-binomial":
            size = 1 / np.maximum(p["dispersion"], _LEAST_DISPERSION)
            found = xlogy(y, x / (x + size)) - size * np.log1p(x / size)
            found = found - betaln(y + 1, size) - np.log(y + size)
        else:  # a part of an animal is the chance of one more, as in `counted`
            law = _binomial if error == "binomial" else _presence
            whole, part = np.divmod(_whole_if_nearly(x), 1)
            found = law(y, whole, p["detection"])
            if (part > 0).any():
                more = law(y, whole + 1, p["detection"])
                found = np.logaddexp(found + np.log1p(-part), more + np.log(part))
    return np.where(found < np.inf, found, -np.inf)


@np.errstate(over="ignore")  # a world may have grown beyond all bounds
def counted(
    error: str, x: np.ndarray, p: Mapping[str, Any], rng: np.random.Generator
) -> np.ndarray:
    """A random observation of each x, or NaN where x is."""
    x = x * p.get("scale", 1.0)
    if error in ("lognormal", "index"):
        return x * np.exp(np.minimum(p["sigma"] * rng.standard_normal(x.shape), 300))
    if error == "normal":
        return x + p["sigma"] * rng.standard_normal(x.shape)
    mean = np.clip(np.nan_to_num(x), 0, _MOST)
    if error == "negative-binomial":
        size = 1 / np.maximum(p["dispersion"], _LEAST_DISPERSION)
        mean = np.minimum(rng.gamma(size, mean / size), _MOST)
    if "detection" in p:
        animals = np.floor(_whole_if_nearly(mean) + rng.random(x.shape)).astype(np.int64)
        found = rng.binomial(animals, p["detection"])
    else:
        found = rng.poisson(mean)
    return np.where(np.isnan(x), np.nan, found > 0 if error == "presence" else found)


def impossible(error: str, y: np.ndarray) -> tuple[np.ndarray, str]:
    """The values that this error cannot give, and what to do about them."""
    if error in ("lognormal", "index"):
        return y <= 0, (
            "a lognormal error cannot give zero or less. Use the negative-binomial or poisson "
            "error, which allow zeros, or leave the cell empty if nothing was counted."
        )
    if error == "normal":
        return np.zeros(y.shape, bool), ""
    if error == "presence":
        return (y != 0) & (y != 1), "presence is 0 or 1. For counts, use the binomial error."
    return (y < 0) | (abs(y - y.round()) > 1e-6), (
        f"a {error} error gives whole numbers of 0 or more. For densities, means or an index, use "
        "the lognormal, index or normal error."
    )


def _binomial(y: np.ndarray, animals: np.ndarray, detection: Any) -> np.ndarray:
    ways = -betaln(y + 1, animals - y + 1) - np.log1p(animals)
    found = ways + xlogy(y, detection) + xlog1py(animals - y, -detection)
    return np.where(animals >= y, found, -np.inf)


def _presence(y: np.ndarray, animals: np.ndarray, detection: Any) -> np.ndarray:
    unseen = xlog1py(animals, -detection)
    return np.where(y > 0, np.log(-np.expm1(unseen)), unseen)


def _normal(gap: np.ndarray, sigma: Any) -> np.ndarray:
    return -0.5 * (gap / sigma) ** 2 - np.log(sigma) - _ROOT_TAU


def _whole_if_nearly(x: np.ndarray) -> np.ndarray:
    """A cell's head count comes by way of its density, and so may be off in its last digit."""
    return np.where(abs(x - x.round()) < 1e-6, x.round(), x)

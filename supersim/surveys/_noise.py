"""The errors of observation: the chance of a count, a random count, and what none can be."""

import math
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np

from supersim.compiler import cached, jitable

_ROOT_TAU = 0.5 * math.log(2 * math.pi)
_LEAST_DISPERSION = 1e-9  # below this the error is Poisson's, to rounding
_MOST = 1e15  # NumPy cannot draw counts around a larger mean
_NEARLY = 1e-6  # a cell's head count comes by way of its density, and may be this far from whole
_LOGNORMAL, _NORMAL, _POISSON, _NEGATIVE_BINOMIAL, _BINOMIAL, _PRESENCE = range(6)
#: Each error's law, and the number that shapes it.
_LAWS = {
    "lognormal": (_LOGNORMAL, "sigma"),
    "index": (_LOGNORMAL, "sigma"),
    "normal": (_NORMAL, "sigma"),
    "poisson": (_POISSON, ""),
    "negative-binomial": (_NEGATIVE_BINOMIAL, "dispersion"),
    "binomial": (_BINOMIAL, "detection"),
    "presence": (_PRESENCE, "detection"),
}


def log_likelihood(error: str, y: np.ndarray, x: np.ndarray, p: Mapping[str, Any]) -> np.ndarray:
    """Of seeing y where the truth is x, which has a first axis of worlds before those of y.

    Each of `p` is one number, or one for each world. It is 0 where y is NaN, else -inf where x is.
    """
    law, keyword = _LAWS[error]
    truth = np.ascontiguousarray(x, float).reshape(len(x), -1)
    scales, numbers = (np.array(p.get(key, 1.0), float).ravel() for key in ("scale", keyword))
    return _log_likelihoods(law, np.array(y, float).ravel(), truth, scales, numbers).reshape(
        x.shape
    )


@cached
@numba.njit(nogil=True, error_model="numpy")
def _log_likelihoods(
    law: int, counts: np.ndarray, truth: np.ndarray, scales: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    found = np.empty(truth.shape)
    for k in range(len(counts)):
        y, number, fixed = counts[k], math.nan, 0.0
        log_y = math.log(y)
        for w in range(len(truth)):
            if math.isnan(y):
                found[w, k] = 0
                continue
            if numbers[w * (len(numbers) > 1)] != number:  # a filter's worlds share theirs
                number = numbers[w * (len(numbers) > 1)]
                fixed = _fixed_part(law, y, log_y, number)
            x = truth[w, k] * scales[w * (len(scales) > 1)]
            chance = fixed + _varying_part(law, y, log_y, x, number)
            found[w, k] = chance if chance < math.inf else -math.inf
    return found


@jitable
def _fixed_part(law: int, y: float, log_y: float, number: float) -> float:
    """The terms of the log-likelihood that do not depend on the truth."""
    if law <= _NORMAL:
        return -math.log(number) - _ROOT_TAU - (log_y if law == _LOGNORMAL else 0.0)
    if law == _NEGATIVE_BINOMIAL:
        return _log_rising(1 / max(number, _LEAST_DISPERSION), y) - math.lgamma(y + 1)
    if law == _BINOMIAL:
        return _times(y, math.log(number)) - math.lgamma(y + 1)
    return -math.lgamma(y + 1) if law == _POISSON else 0.0


@jitable
def _varying_part(law: int, y: float, log_y: float, x: float, number: float) -> float:
    if law <= _NORMAL:
        gap = (y - x if law == _NORMAL else log_y - math.log(x)) / number
        return -0.5 * gap * gap
    if law == _POISSON:
        return _times(y, math.log(x)) - x
    if law == _NEGATIVE_BINOMIAL:
        size = 1 / max(number, _LEAST_DISPERSION)
        rest = math.log(size / (x + size)) if size < 1e4 else -math.log1p(x / size)  # the slower
        return _times(y, math.log(x / (x + size))) + size * rest
    animals = np.floor(x + _NEARLY)
    found, part = _detected(law, y, animals, number), x - animals
    if part > _NEARLY:  # a part of an animal is the chance of one more, as in `counted`
        more = _detected(law, y, animals + 1, number)
        found = np.logaddexp(found + math.log1p(-part), more + math.log(part))
    return found


@jitable
def _detected(law: int, y: float, animals: float, detection: float) -> float:
    if not animals >= y:
        return -math.inf
    if law == _BINOMIAL:
        return _log_rising(animals - y + 1, y) + _times(animals - y, math.log1p(-detection))
    unseen = _times(animals, math.log1p(-detection))
    return math.log(-math.expm1(unseen)) if y > 0 else unseen


@jitable
def _log_rising(z: float, n: float) -> float:
    """lgamma(z + n) - lgamma(z). Stirling's series keeps a large z from cancelling it."""
    if z < 1e4:
        return math.lgamma(z + n) - math.lgamma(z)
    return (z + n - 0.5) * math.log1p(n / z) + n * (math.log(z) - 1 - 1 / (12 * z * (z + n)))


@jitable
def _times(count: float, log: float) -> float:
    return count * log if count else 0.0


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
        nearly = np.where(abs(mean - mean.round()) < _NEARLY, mean.round(), mean)
        animals = np.floor(nearly + rng.random(x.shape)).astype(np.int64)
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

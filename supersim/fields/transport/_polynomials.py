"""Polynomials that stand for exp(t A) u, where A moves a field between cells.

Let no cell empty faster than at the rate q / t, and let P = 1 + t A / q, which is one step of
Euler's method and keeps a field positive. Then exp(t A) is a Poisson mixture of the powers of P
(uniformisation), which takes a little over q terms. If A is symmetric, it is also a sum of
Chebyshev polynomials of P with Bessel functions as weights, which takes only 8 sqrt(q) terms.
"""

from functools import cache

import numpy as np
from scipy.special import ive, pdtrc

from supersim.compiler import View

#: Of a cell's contents. To move less, one step of Euler's method is enough.
EULER_LIMIT = 0.01
#: The largest q in the table.
LONGEST = 2.0**22
_LONGEST_POISSON = 16


@cache
def series() -> View:
    """Series s serves up to q = `limit[s]`, and its P takes a step of t / `steps[s]`.

    Its weights are `tail[starts[s]:starts[s + 1]]`. Each is that of the difference between one
    polynomial and the one before, so an even field stays exactly as it is.
    """
    # Taylor's polynomials of degree 1, 2 and 3 come first.
    limits, tails = [EULER_LIMIT, 0.25, 0.5], [[1.0], [1 / 2, 1 / 2], [2 / 3, 1 / 6, 1 / 6]]
    for q in 2 ** np.arange(0, np.log2(LONGEST) + 0.25, 0.5):
        limits.append(q)
        tails.append(_poisson(q) if q <= _LONGEST_POISSON else _chebyshev(q))
    members = {
        "limit": np.array(limits),
        "steps": np.maximum(limits, 1),
        "is_chebyshev": (np.array(limits) > _LONGEST_POISSON).astype(np.int64),
        "starts": np.cumsum([0, *map(len, tails)], dtype=np.int64),
        "tail": np.concatenate(tails),
    }
    return View("series", members)


def _poisson(q: float) -> list[float]:
    tail = pdtrc(np.arange(4 * _LONGEST_POISSON), q)
    tail = tail[tail > 2e-3]
    tail[-1] += q - tail.sum()  # so the mean and the variance of a displacement are exact
    return list(tail)


def _chebyshev(q: float) -> list[float]:
    """These have both signs, so the series goes on until the rest is lost in rounding."""
    tail = 2 * ive(np.arange(int(9 * np.sqrt(q)) + 20, 0, -1), q).cumsum()[::-1]
    return list(tail[tail > 1e-15])

"""Dispersal kernels, each as a mixture of Gaussians, which fields and individuals share.

A jump is Gaussian along each axis, with a standard deviation of scale * G ** power, where G is a
gamma variate. The power 1/2 gives the kernel exp(-r / a), and -1/2 gives Student's, whose tail
falls as a power of r.
"""

import math

from supersim.compiler._lowering import jitable
from supersim.core import ModelError, suggest

_POWERS = {"gaussian": 0.0, "exponential": 0.5, "student": -0.5}


def kernel_power(name: str) -> float:
    """The power of G for the kernel "gaussian", "exponential" or "student"."""
    if not isinstance(name, str) or name not in _POWERS:
        raise ModelError(f"There is no dispersal kernel {name!r}. {suggest(name, _POWERS)}")
    return _POWERS[name]


@jitable
def kernel_mixture(power: float, distance: float, tail: float, dims: int) -> tuple[float, float]:
    """The shape of G, and the scale that gives jumps this mean distance."""
    shape = tail if power < 0 else (dims + 1) / 2
    of_gamma = math.lgamma(shape + power) - math.lgamma(shape)
    of_gaussian = math.log(2) / 2 + math.lgamma((dims + 1) / 2) - math.lgamma(dims / 2)
    return shape, distance * math.exp(-of_gamma - of_gaussian)

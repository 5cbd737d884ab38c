"""`vary=`: the range of each parameter that a student must follow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from supersim import Model, ModelError


def ranges_of(model: Model, vary: Any) -> dict[str, list[float]]:
    """In each parameter's own unit."""
    usage = "vary gives parameters a (low, high), as in {'hare.growth': (0.4, 0.7)}"
    if not isinstance(vary, Mapping | None):
        raise ModelError(f"{usage}, but got {vary!r:.60}.")
    found = {}
    for name, ends in (vary or {}).items():
        if not isinstance(ends, tuple | list | np.ndarray) or np.shape(ends) != (2,):
            raise ModelError(f"{usage}, but {name} has {ends!r:.60}.")
        low, high = model._each_checked(name, list(ends))
        if isinstance(low, str) or isinstance(high, str) or not low < high:
            raise ModelError(f"{name} must vary from one number to a larger one, not over {ends}.")
        if isinstance(model.parameters[name].value, str):
            raise ModelError(f"{name} reads a field, so it cannot be varied. Vary that field.")
        found[name] = [low, high]
    return found


def latin_hypercube(
    model: Model, ranges: Mapping[str, list[float]], worlds: int, seed: int
) -> dict[str, np.ndarray]:
    """A value for each world, in a Latin hypercube that includes the ends of each range."""
    random = np.random.default_rng(seed)
    drawn = {n: random.permutation(np.linspace(a, b, worlds)) for n, (a, b) in ranges.items()}
    return {n: v.round() if model.parameters[n].whole else v for n, v in drawn.items()}

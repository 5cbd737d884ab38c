"""Priors as maps from standard normal numbers, the space in which every method works.

There no draw can leave its bounds, and the posterior's spread is relative to the prior's.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtr

from supersim import Model, ModelError
from supersim.core.model import parse_prior, refuse_bare_prior

_FAMILIES = {
    "normal": stats.norm,
    "lognormal": lambda meanlog, sdlog: stats.lognorm(sdlog, scale=np.exp(meanlog)),
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "loguniform": stats.loguniform,
    "exponential": lambda rate: stats.expon(scale=1 / rate),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "beta": stats.beta,
}
_FARTHEST = 35.0  # in standard deviations: the tail beyond has a chance that rounds to zero


class Marginal:
    """One parameter's prior, cut at the parameter's bounds."""

    def __init__(self, model: Model, name: str, text: str) -> None:
        prior, declared = parse_prior(name, text, model), model.parameters[name]
        refuse_bare_prior(name, text, model)
        self._law: Any = _FAMILIES[prior.family](*prior.arguments)
        self._given, self._own = prior.unit, model._units[name]
        self.is_whole = declared.whole
        above = None if declared.above is None else np.nextafter(declared.above, np.inf)
        low = max((b for b in (declared.low, above) if b is not None), default=-np.inf)
        high = np.inf if declared.high is None else declared.high
        self._bounds = np.clip([low, high], -1e300, 1e300)
        if self.is_whole:
            self._bounds = np.array([np.ceil(self._bounds[0]), np.floor(self._bounds[1])])
        ends = self._as_given(np.array([low, high]))
        self._below, self._beyond = self._law.cdf(ends[0]), self._law.sf(ends[1])
        self._mass = 1 - self._below - self._beyond
        self.is_bounded = np.isfinite(np.clip(self._law.support(), *ends)).all()
        if self._mass < 1e-6:
            raise ModelError(
                f"The prior of {name}, {text}, lies outside its bounds of {low:g} to {high:g}. "
                "Move it, or check its unit."
            )

    def values(self, z: np.ndarray) -> np.ndarray:
        tail, is_low = self._mass * ndtr(-np.minimum(abs(z), _FARTHEST)), z < 0
        found = np.empty(z.shape)
        with np.errstate(all="ignore"):
            found[is_low] = self._law.ppf(self._below + tail[is_low])
            found[~is_low] = self._law.isf(self._beyond + tail[~is_low])
            if self._given != self._own:
                found = self._own.from_si(self._given.to_si(found))
        return np.clip(found.round() if self.is_whole else found, *self._bounds)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        return self._law.logpdf(self._as_given(values))

    def _as_given(self, values: np.ndarray) -> np.ndarray:
        return self._given.from_si(self._own.to_si(values))


class Priors:
    def __init__(self, model: Model, texts: Mapping[str, str]) -> None:
        self.texts = dict(texts)
        self.marginals = {name: Marginal(model, name, text) for name, text in texts.items()}

    def __len__(self) -> int:
        return len(self.texts)

    def draws(self, z: np.ndarray) -> dict[str, np.ndarray]:
        """The parameters at points whose last axis runs over them."""
        return {name: m.values(z[..., k]) for k, (name, m) in enumerate(self.marginals.items())}

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """Of the parameters themselves, and not of the points."""
        parts = [self.marginals[n].log_density(values) for n, values in self.draws(z).items()]
        return np.sum(parts, axis=0)


def log_standard_normal(z: np.ndarray) -> np.ndarray:
    return -0.5 * (z**2 + np.log(2 * np.pi)).sum(axis=-1)

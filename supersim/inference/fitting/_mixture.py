"""A mixture of Student's t distributions, fitted to particles, to propose new ones from."""

import numpy as np
from scipy.special import gammaln

_FREEDOM = 6.0  # of each Student's t, whose tails reach beyond the particles
_MOST_PARTS, _ROUNDS = 8, 6


class StudentMixture:
    """Fitted as Gaussians by a few rounds of EM, and used with heavy tails.

    It need not converge: a poor fit costs a sampler time, and never its correctness.
    """

    def __init__(self, points: np.ndarray, rng: np.random.Generator, each: int = 30) -> None:
        """A part takes `each` points for each dimension, so that it does not overfit."""
        n, d = points.shape
        whole = np.atleast_2d(np.cov(points.T))
        whole += np.diag(1e-9 * whole.diagonal() + 1e-24)
        parts = int(np.clip(len(np.unique(points[:, 0])) // (each * d), 1, _MOST_PARTS))
        self._means = points[_kmeans_seeds(points / np.sqrt(whole.diagonal()), parts, rng)]
        self._roots = np.repeat(np.linalg.cholesky(whole)[None] / 2, parts, axis=0)
        self._whitening = np.linalg.inv(self._roots).mT
        self._shares = np.full(parts, 1 / parts)
        for _ in range(_ROUNDS):
            fits = self._log_weights()[:, None] - self._distances(points) / 2
            owned = np.exp(fits - fits.max(axis=0)) + 1e-12
            owned /= owned.sum(axis=0)
            sizes = owned.sum(axis=1)
            self._shares, self._means = sizes / n, owned @ points / sizes[:, None]
            gaps = points - self._means[:, None]
            scatter = (gaps * owned[..., None]).mT @ gaps
            # A part of few points is shrunk toward no correlation, and the overall spread.
            scatter += (scatter * np.eye(d) + 0.01 * whole) / (sizes[:, None, None] + 1)
            self._roots = np.linalg.cholesky(scatter / (sizes[:, None, None] + 0.01))
            self._whitening = np.linalg.inv(self._roots).mT

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        part = rng.choice(len(self._shares), n, p=self._shares)
        steps = (self._roots[part] @ rng.standard_normal((n, self._means.shape[1], 1)))[..., 0]
        return self._means[part] + steps * np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (n, 1)))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        d = points.shape[1]
        power = (_FREEDOM + d) / 2
        fits = self._log_weights()[:, None] - power * np.log1p(self._distances(points) / _FREEDOM)
        constant = gammaln(power) - gammaln(_FREEDOM / 2) - d / 2 * np.log(_FREEDOM * np.pi)
        best = fits.max(axis=0)
        return best + np.log(np.exp(fits - best).sum(axis=0)) + constant

    def _log_weights(self) -> np.ndarray:
        return np.log(self._shares) - np.log(self._roots.diagonal(0, 1, 2)).sum(axis=1)

    def _distances(self, points: np.ndarray) -> np.ndarray:
        """Squared, from each part to each point."""
        white = (points - self._means[:, None]) @ self._whitening
        return np.einsum("knd,knd->kn", white, white)


def _kmeans_seeds(points: np.ndarray, number: int, rng: np.random.Generator) -> list[int]:
    """The seeds of k-means++, which give a small, far mode a part of its own."""
    chosen, gaps = [int(rng.integers(len(points)))], np.full(len(points), np.inf)
    while len(chosen) < number:
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(np.searchsorted(gaps.cumsum(), rng.random() * gaps.sum())))
    return chosen

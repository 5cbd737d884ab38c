"""The bootstrap particle filter, run for many sets of parameters side by side."""

import numpy as np

from supersim.engine import BatchRunner, Particles
from supersim.inference.fitting._weights import log_mean, resampled
from supersim.surveys import Design, Draws


class BootstrapFilter:
    """A group of worlds for each draw. Worlds are weighted by each count and resampled within
    their own group, so the draws stay as they were."""

    def __init__(
        self, runner: BatchRunner, draws: Draws, size: int, rng: np.random.Generator
    ) -> None:
        self.size, self._rng = size, rng
        ensemble = runner.ensemble(draws, size, int(rng.integers(2**48)))
        self.particles, self.groups = Particles(runner, ensemble), ensemble.size // size
        #: The parameters of each world.
        self.draws = {name: values.repeat(size) for name, values in draws.items()}

    def update(self, row: Design) -> tuple[np.ndarray, np.ndarray]:
        """Go on to the one time of `row`. Returns log weights by group, and the worlds' states."""
        states = self.particles.advance(row.times, row.reader)
        weights = row.log_likelihoods(states, self.draws).sum(axis=(1, 2)).reshape(-1, self.size)
        if self.size > 1:
            self.particles.resample(resampled(weights, self._rng), int(self._rng.integers(2**48)))
        return weights, states

    def log_likelihoods(self, design: Design) -> np.ndarray:
        """For each group, the log of an unbiased estimate of the chance of all the counts."""
        rows = (design.rows(slice(k, k + 1)) for k in range(len(design.times)))
        return np.sum([log_mean(self.update(row)[0]) for row in rows], axis=0)

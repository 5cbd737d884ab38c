"""The bootstrap particle filter, run for many sets of parameters side by side."""

from collections.abc import Iterator, Sequence

import numpy as np

from supersim.engine import BatchRunner, Particles
from supersim.inference.fitting._weights import Resampled, resampled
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

    def updates(
        self, design: Design, rows: Sequence[int]
    ) -> Iterator[tuple[np.ndarray, Resampled]]:
        """Go on to each of these rows. Gives the worlds' states there, and what became of them."""
        likelihood = design.row_likelihood(self.draws)
        for k, states in self.particles.follow(design.times, design.reader(), rows):
            found = resampled(likelihood(states, k).reshape(-1, self.size), self._rng)
            if self.size > 1:
                self.particles.resample(found.parents, int(self._rng.integers(2**48)))
            yield states, found

    def log_likelihoods(self, design: Design) -> np.ndarray:
        """For each group, the log of an unbiased estimate of the chance of all the counts."""
        updates = self.updates(design, range(len(design.times)))
        return np.sum([found.log_means for _, found in updates], axis=0)

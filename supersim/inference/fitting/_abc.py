"""A posterior from simulations alone: approximate Bayesian computation, in a few large rounds.

In each round a regression learns from the simulations to estimate the parameters from the patterns,
so patterns that say little do no harm. The worlds whose estimates lie nearest to the data's are
kept, and shifted by what distance is left. The next round draws from the prior only where those
lie, which needs no weights: in ten dimensions, weights leave a handful of draws.

The worlds are split between independent runs, which go on for a few rounds if they disagree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from supersim import ModelError
from supersim.inference.fitting._diagnostics import ROUGH_ABC_R_HAT, agree
from supersim.inference.fitting._mixture import StudentMixture
from supersim.inference.fitting._priors import log_standard_normal

#: For points, the patterns of a world of each, and whether that world lasted.
Simulate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
_MOST_ROUNDS, _ROUND = 5, 3000  # and the fewest worlds that are worth a round
_RUNS = 2  # more would each have too few worlds to learn from
#: The share of a round's worlds that is kept, or up to a third to be enough.
_KEPT, _ENOUGH = 0.08, 400 // _RUNS
_CUT, _MARGIN = 0.003, 0.5  # a region ends this far, in log density, beyond this quantile
_SWEEPS = 25
_MOST_RANDOM_FEATURES = 300


def sample(
    simulate: Simulate,
    observed: np.ndarray,
    d: int,
    simulations: int,
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray]:
    """The points that each run kept, and for each pattern the share of the last worlds below it."""
    rounds = int(np.clip(simulations // _ROUND, 2, _MOST_ROUNDS))
    shape = simulations // (rounds * _RUNS), d
    runs = [_rounds(simulate, observed, shape, own) for own in rng.spawn(_RUNS)]
    for done in range(1, rounds + rounds // 2 + 1):
        kept, below = zip(*map(next, runs), strict=True)
        size = min(map(len, kept))
        points = np.array([own[np.arange(size) * len(own) // size] for own in kept])
        on_progress((done <= rounds) / rounds)
        if done >= rounds and agree(points, ROUGH_ABC_R_HAT):
            break
    return points, np.mean(below, axis=0)


def _rounds(
    simulate: Simulate, observed: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """One run, for as long as it is wanted."""
    (n, d), region, new = shape, _Region(), rng.standard_normal(shape)
    points, patterns = np.zeros((0, d)), np.zeros((0, len(observed)))
    while True:
        found, has_lasted = simulate(new)
        is_old = region.holds(points)  # regions only shrink, so these are still draws from it
        points = np.vstack([points[is_old], new[has_lasted]])
        patterns = np.vstack([patterns[is_old], found[has_lasted]])
        keep = max(round(_KEPT * len(points)), min(_ENOUGH, len(points) // 3))
        if keep < 6 * (d + 1) // _RUNS + 4:
            raise ModelError(
                f"Only {len(points)} of {n:,} worlds lasted through the data, which is too few to "
                "fit. Narrow the priors, or run more simulations."
            )
        # Two-fold cross-fitting: no world's estimate comes from a regression that it trained.
        features = _scores(np.vstack([patterns, observed]))
        halves = np.array_split(rng.permutation(len(points)), 2)
        kept = np.vstack(
            [_nearest(features, points, a, b, keep // 2, rng) for a, b in (halves, halves[::-1])]
        )
        yield kept, (patterns < observed).mean(axis=0) + (patterns == observed).mean(axis=0) / 2
        new = region.narrowed(kept, points, n, rng)


class _Region:
    """Where the posterior has been found to lie in every round so far."""

    def __init__(self) -> None:
        self._limits: list[tuple[StudentMixture, float]] = []

    def holds(self, points: np.ndarray) -> np.ndarray:
        found = np.ones(len(points), bool)
        for mixture, least in reversed(self._limits):
            found[found] = mixture.log_density(points[found]) >= least
        return found

    def narrowed(
        self, kept: np.ndarray, earlier: np.ndarray, n: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Shrink to around `kept`, and return n draws from the prior within it, by Metropolis."""
        # A third is held out, to show how far the region must reach.
        mixture = StudentMixture(kept[np.arange(len(kept)) % 3 > 0], rng)
        least = float(np.quantile(mixture.log_density(kept), _CUT)) - _MARGIN
        self._limits.append((mixture, least))
        inside = np.vstack([earlier[self.holds(earlier)], kept[self.holds(kept)]])
        if len(inside) < 8 * kept.shape[1]:  # the data lie beyond every world, and would mislead
            self._limits.pop()
            inside = earlier
        points = inside[rng.integers(len(inside), size=n)]
        for _ in range(_SWEEPS):
            steps = points[rng.permutation(n)] - points[rng.permutation(n)]
            trial = points + steps * rng.uniform(0.2, 1.5, (n, 1)) / np.sqrt(points.shape[1])
            odds = log_standard_normal(trial) - log_standard_normal(points)
            is_accepted = -rng.standard_exponential(n) < odds
            is_accepted[is_accepted] = self.holds(trial[is_accepted])
            points[is_accepted] = trial[is_accepted]
        return points


def _nearest(
    features: np.ndarray,
    points: np.ndarray,
    training: np.ndarray,
    held_out: np.ndarray,
    keep: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Of the `held_out` points, those most like the data, which are the last row of `features`."""
    estimates = _estimates(features, points, training, rng)
    gaps, own = estimates[held_out] - estimates[-1], points[held_out]
    # A parameter weighs by how well it is estimated, so those that cannot be count for little.
    errors = np.atleast_2d(np.cov((own - gaps).T)) + 1e-12 * np.eye(own.shape[1])
    near = np.sort(np.argsort((gaps @ np.linalg.inv(errors) * gaps).sum(axis=1))[:keep])
    return _adjusted(own[near], gaps[near])


def _scores(patterns: np.ndarray) -> np.ndarray:
    """Normal scores of ranks, which limit outliers, and a flag for a pattern that one lacks."""
    is_missing = ~np.isfinite(patterns)
    ranks = rankdata(np.where(is_missing, np.inf, patterns), axis=0)
    scores = ndtri(np.where(is_missing, 0.5, ranks / ((~is_missing).sum(axis=0) + 1)))
    return np.hstack([scores, is_missing[:, is_missing.any(axis=0)]])


def _estimates(
    features: np.ndarray, points: np.ndarray, training: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Of the parameters in every row, by ridge regression on the `training` rows."""

    def regressed(terms: np.ndarray) -> np.ndarray:
        terms = terms - terms[training].mean(axis=0)
        known, centre = terms[training], points[training].mean(axis=0)
        gram = known.T @ known + np.eye(terms.shape[1])
        return centre + terms @ np.linalg.solve(gram, known.T @ (points[training] - centre))

    # Random features of the patterns and of the first estimates make a second fit nonlinear.
    first = (regressed(features) - points.mean(axis=0)) / (points.std(axis=0) + 1e-12)
    width, terms = min(_MOST_RANDOM_FEATURES, len(training) // 15) // 2, [features]
    for inputs in (features, first):
        slopes = rng.standard_normal((inputs.shape[1], width)) / np.sqrt(inputs.shape[1])
        terms.append(np.tanh(inputs @ slopes + rng.standard_normal(width)))
    return regressed(np.hstack(terms))


def _adjusted(points: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Regression adjustment: each point less what its world's gap from the data predicts."""
    design = np.column_stack([gaps, np.ones(len(gaps))])
    slopes = np.linalg.lstsq(design, points, rcond=1e-8)[0]
    n, terms = design.shape  # a fit leaves less than the true scatter, and its centre is uncertain
    return slopes[-1] + (points - design @ slopes) * np.sqrt((n + terms) / (n - terms))

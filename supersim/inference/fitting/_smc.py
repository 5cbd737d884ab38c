"""Sequential Monte Carlo: move a set of particles from the prior to the posterior.

The data are added in stages. After each stage the particles are resampled, and moved by
Metropolis-Hastings until they are nearly uncorrelated with where they were. Any one order of the
data can lose a mode, so there are several: see `Path`.

Each routine here is a `Task`: it yields the points whose likelihood it needs. So independent sets
of particles can be evaluated in one batch of worlds.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from scipy.special import expit

from supersim.inference.fitting._mixture import StudentMixture
from supersim.inference.fitting._priors import log_standard_normal
from supersim.inference.fitting._weights import effective_size, resampled, shares

T = TypeVar("T")
#: For points, and a number of pieces of the data or None for all: the log-likelihood of each piece.
Likelihood = Callable[[np.ndarray, int | None], np.ndarray]
Task = Generator[tuple[np.ndarray, int | None], np.ndarray, T]
#: Going forward, a cycle's period is settled by its first turns, before later ones could trap the
#: particles at a wrong one. But early data may mislead, so there are two other orders.
Path = Literal["forward", "backward", "tempered"]
_KEPT = 0.4  # the effective sample size after a stage, as a share of the particles
_MOST_STAGES = 400
#: The correlation with the old positions at which moves stop, and the most sweeps to reach it.
_ON_THE_WAY, _AT_THE_END = (0.35, 8), (0.05, 40)
_COSTLY = 3  # a likelihood that has to be estimated gets this many times fewer sweeps
_REFIT, _POINTS_EACH = 6, 10  # sweeps, and points for each dimension of a mixture's part
_REDRAWN = 0.1  # the share of moves on the way that draw some parameters from the prior again


@dataclass(frozen=True)
class ParticleSet:
    #: Copies of one ancestor lie together, so that poor mixing shows in the effective size.
    points: np.ndarray
    #: The log-likelihood of each. A point keeps the estimate that it came with.
    fits: np.ndarray
    log_evidence: float
    stages: int


class NoSupportError(Exception):
    """No particle can give the piece of the data whose number is the argument."""


def run_batched(tasks: Sequence[Task[T]], likelihood: Likelihood) -> list[T]:
    """What each task returns. The points that they ask for are evaluated in shared batches."""
    found: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while True:
        asked = {}
        for k, answer in answers.items():
            try:
                asked[k] = tasks[k].send(answer)
            except StopIteration as end:
                found[k] = end.value
        if not asked:
            return [found[k] for k in range(len(tasks))]
        points, times = zip(*asked.values(), strict=True)
        pieces = likelihood(np.vstack(points), None if None in times else max(times))
        answers = dict(zip(asked, np.split(pieces, np.cumsum([*map(len, points)])), strict=False))


@dataclass(frozen=True)
class Sampler:
    rng: np.random.Generator
    #: If not, the likelihood is an estimate, in one piece.
    is_exact: bool

    def sample(
        self, shape: tuple[int, int], path: Path, on_progress: Callable[[float], None], worth: float
    ) -> Task[ParticleSet | NoSupportError]:
        """New particles, which `pooled` moves after their last stage. The progress that it reports
        adds up to `worth`."""
        points = self.rng.standard_normal(shape)
        pieces = _ordered((yield points, None), path)
        total, reached, stages = pieces.shape[1], 0.0, 0
        while reached < total:
            stages += 1
            before = _up_to(pieces, reached)
            target = _next(pieces, before, reached) if stages < _MOST_STAGES else total
            weights = _up_to(pieces, target) - before
            if np.isinf(weights).all():
                return NoSupportError(math.floor(reached))
            kept = resampled(weights, self.rng).parents
            points, fits = points[kept], (before + weights)[kept]
            on_progress(worth * (target - reached) / total)
            if (reached := target) < total:
                yield from self._move(points, fits, path, target, _ON_THE_WAY, may_search=True)
                pieces = (
                    fits[:, None] / target if total == 1 else _ordered((yield points, None), path)
                )
        return ParticleSet(points, fits, (yield from self._evidence(points, fits)), stages)

    def pooled(
        self, sets: Sequence[ParticleSet], size: int, *, is_mixed: bool = False
    ) -> Task[ParticleSet]:
        """Each set is weighted by its evidence, which is the mass of the modes that it found. The
        moves then put right the share of a mode that some found and others did not."""
        weights = np.concatenate(
            [np.full(len(c.fits), c.log_evidence - math.log(len(c.fits))) for c in sets]
        )
        edges = shares(weights).cumsum()
        kept = np.searchsorted(edges / edges[-1], (np.arange(size) + self.rng.random()) / size)
        points = np.vstack([one.points for one in sets])[kept]
        fits = np.concatenate([one.fits for one in sets])[kept]
        effort = _ON_THE_WAY if is_mixed else _AT_THE_END
        yield from self._move(points, fits, "tempered", 1, effort, may_search=False)
        stages = max(one.stages for one in sets)
        return ParticleSet(points, fits, (yield from self._evidence(points, fits)), stages)

    def _evidence(self, points: np.ndarray, fits: np.ndarray) -> Task[float]:
        """By bridge sampling (Meng and Wong 1996) between half of the particles and a mixture that
        is fitted to the other. The product of the stages' weights would leave out a mode that the
        moves found on the way."""
        is_training = _halves(len(points))[0]
        mixture = StudentMixture(points[is_training], self.rng, _POINTS_EACH)
        fresh = mixture.sample(int((~is_training).sum()), self.rng)
        own, new = (
            logs + log_standard_normal(z) - mixture.log_density(z)
            for z, logs in (
                (points[~is_training], fits[~is_training]),
                (fresh, (yield fresh, None).sum(axis=1)),
            )
        )
        level = float(np.median(own))
        for _ in range(30):
            level += math.log((expit(new - level).sum() + 0.01) / (expit(level - own).sum() + 0.01))
        return level

    def _move(
        self,
        points: np.ndarray,
        fits: np.ndarray,
        path: Path,
        position: float,
        effort: tuple[float, int],
        *,
        may_search: bool,
    ) -> Task[None]:
        """Fresh points from a mixture cross between modes. Steps along the difference of two other
        points, at many scales, follow a ridge that the mixture does not. A parameter that is drawn
        from its prior again may find a mode that the particles have lost."""
        (n, d), old, (tolerance, most), rng = points.shape, points.copy(), effort, self.rng
        # A mode that the mixtures leave out narrows only by steps, or else it dies out.
        most_fresh = 0.5 if may_search and path == "tempered" and self.is_exact else 0.9
        fresh_share, halves = most_fresh, _halves(n)
        for sweep in range(most if self.is_exact else most // _COSTLY):
            if sweep % _REFIT == 0:
                mixtures = [StudentMixture(points[~half], rng, _POINTS_EACH) for half in halves]
            is_redrawn = rng.random(n) < _REDRAWN * may_search
            is_fresh = np.less(rng.random(n), fresh_share) & ~is_redrawn
            scales = 2.38 / math.sqrt(2 * d) * np.exp(rng.uniform(-3, 0, (n, 1)))
            trial = points + scales * (points[rng.permutation(n)] - points[rng.permutation(n)])
            odds = np.zeros(n)
            for mixture, own in zip(mixtures, halves & is_fresh, strict=True):
                trial[own] = mixture.sample(int(own.sum()), rng)
                odds[own] = mixture.log_density(points[own]) - mixture.log_density(trial[own])
            odds += log_standard_normal(trial) - log_standard_normal(points)
            trial[is_redrawn], odds[is_redrawn] = _redrawn(points[is_redrawn], rng), 0
            pieces = yield trial, math.ceil(position) if path == "forward" else None
            trial_fits = _up_to(_ordered(pieces, path), position)
            is_accepted = -rng.standard_exponential(n) < odds + trial_fits - fits
            gains = np.where(is_accepted, trial_fits - fits, 0)
            is_improving = gains.sum() > 2 * np.linalg.norm(gains)  # two standard errors
            points[is_accepted], fits[is_accepted] = trial[is_accepted], trial_fits[is_accepted]
            acceptance = is_accepted[is_fresh].sum() / (is_fresh.sum() + 1)
            fresh_share = float(np.clip(8 * acceptance, 0.4, most_fresh))
            a, b = old - old.mean(axis=0), points - points.mean(axis=0)
            spreads = np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0)) + 1e-300
            correlation = ((a * b).sum(axis=0) / spreads).max()
            unmoved = (points == old).all(axis=1).mean()
            if max(correlation - n**-0.5, unmoved) < tolerance and not is_improving:
                return


def _halves(n: int) -> np.ndarray:
    """In blocks, so that copies of one ancestor stay together. A point is moved by the other
    half's mixture, since one fitted to the point itself would drain the small modes."""
    return np.arange(n) * 32 // n % 2 == np.arange(2)[:, None]


def _redrawn(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With one parameter of each, or a few, from the prior."""
    uniforms = rng.random(points.shape)
    is_new = uniforms <= np.maximum(uniforms.min(axis=1, keepdims=True), 1 / points.shape[1])
    return np.where(is_new, rng.standard_normal(points.shape), points)


def _ordered(pieces: np.ndarray, path: Path) -> np.ndarray:
    if path == "tempered":
        return pieces.sum(axis=1, keepdims=True)
    return pieces if path == "forward" else pieces[:, ::-1]


def _up_to(pieces: np.ndarray, position: float) -> np.ndarray:
    whole, part = int(position), position % 1
    return pieces[:, :whole].sum(axis=1) + (part * pieces[:, whole] if part else 0)


def _next(pieces: np.ndarray, before: np.ndarray, low: float) -> float:
    """The furthest position that keeps enough effective particles, of those not ruled out."""
    enough = _KEPT * np.isfinite(pieces[:, int(low)]).sum()
    begin, high = low, float(pieces.shape[1])
    if effective_size(_up_to(pieces, high) - before) >= enough > 0:
        return high
    for _ in range(48):
        middle = (low + high) / 2
        is_fine = effective_size(_up_to(pieces, middle) - before) >= enough > 0
        low, high = (middle, high) if is_fine else (low, middle)
        if high - low < 0.02 * (low - begin):
            break
    return low if low > begin else max(high, float(np.nextafter(begin, np.inf)))

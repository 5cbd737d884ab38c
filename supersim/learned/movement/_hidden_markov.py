"""A hidden Markov model of movement (Morales et al. 2004), and its fit by EM.

In each state, steps are Weibull and turns are wrapped Cauchy.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

_ROUNDS, _TOLERANCE = 200, 1e-6
#: The range of a Weibull shape. A state of equal steps would have an unbounded likelihood.
SHAPES = 0.05, 20.0


@dataclass
class HiddenMarkovModel:
    """Arrays by state. `turn` is the mean of exp(i * angle).

    `switch` is the transition matrix, or the one that leads into each step, as (step, run, i, j).
    """

    shape: np.ndarray
    scale: np.ndarray
    turn: np.ndarray
    switch: np.ndarray
    share: np.ndarray

    def log_densities(self, lengths: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """The log density of each step in each state. What is NaN adds nothing."""
        ratio = lengths[..., None] / self.scale
        steps = np.log(self.shape / self.scale) + (self.shape - 1) * np.log(ratio)
        steps -= np.exp(np.minimum(self.shape * np.log(ratio), 300))
        gaps = abs(np.exp(1j * turns)[..., None] - self.turn) ** 2
        bends = np.log((1 - abs(self.turn) ** 2) / (2 * np.pi * gaps))
        return np.nan_to_num(steps) + np.nan_to_num(bends)

    def filtered(
        self, lengths: np.ndarray, turns: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The forward pass: log-likelihood, filtered chances, and scaled emission densities.

        Both arguments are (step, run), and NaN past the end of a run.
        """
        logs = self.log_densities(lengths, turns)
        most = logs.max(-1, keepdims=True)
        fits = np.exp(logs - most) + 1e-300
        ahead, sums = np.empty_like(fits), np.empty_like(most)
        for t in range(len(fits)):
            joint = (_product(ahead[t - 1], self._into(t)) if t else self.share) * fits[t]
            sums[t] = joint.sum(-1, keepdims=True)
            ahead[t] = joint / sums[t]
        return float((np.log(sums) + most).sum()), ahead, fits / sums

    def smoothed(
        self, lengths: np.ndarray, turns: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Forward-backward: log-likelihood, smoothed chances, and expected transition counts.

        Those are summed, unless each step has a matrix. Then they are of each step but the first.
        """
        score, ahead, fits = self.filtered(lengths, turns)
        behind, is_real = np.ones_like(fits), np.isfinite(lengths)
        for t in range(len(fits) - 1, 0, -1):
            behind[t - 1] = _product(fits[t] * behind[t], self._into(t).swapaxes(-1, -2))
        later = (fits * behind * is_real[..., None])[1:]
        kept = "ij" if self.switch.ndim == 2 else "trij"
        switches = np.einsum(f"tri,trj->{kept}", ahead[:-1], later) * self._into(slice(1, None))
        return score, ahead * behind, switches

    def gain(self, lengths: np.ndarray, turns: np.ndarray, rng: np.random.Generator) -> float:
        """How much the next step's log density gains from the state, over a shuffled state."""
        has_next = np.isfinite(lengths[1:])
        ahead = self.filtered(lengths, turns)[1][:-1]
        expected = _product(ahead, self._into(slice(1, None)))[has_next]
        logs = self.log_densities(lengths, turns)[1:][has_next]
        true, shuffled = (logsumexp(logs, 1, b) for b in (expected, rng.permutation(expected)))
        return float((true - shuffled).mean()) if len(logs) else 0.0

    def _into(self, steps: int | slice) -> np.ndarray:
        return self.switch if self.switch.ndim == 2 else self.switch[steps]


def _product(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return rows @ matrices if matrices.ndim == 2 else np.einsum("...i,...ij->...j", rows, matrices)


def fit_by_em(
    lengths: np.ndarray, turns: np.ndarray, states: int, rng: np.random.Generator
) -> HiddenMarkovModel:
    """The best of several starts, with the states in order of their steps' scale."""
    is_real, best, found = np.isfinite(lengths), -np.inf, None
    for start in range(5 if states > 1 else 1):
        cuts = np.arange(1, states) / states
        if start:
            cuts = np.sort(rng.uniform(0.1, 0.9, states - 1))
        first = np.digitize(lengths[is_real], np.quantile(lengths[is_real], cuts))
        chances, switches = np.eye(states)[first] * 0.9 + 0.1 / states, np.eye(states) * 8 + 1
        before = -np.inf
        for _ in range(_ROUNDS):
            hmm = _maximised(lengths[is_real], turns[is_real], chances, switches)
            score, chances, switches = hmm.smoothed(lengths, turns)
            chances, gain, before = chances[is_real], score - before, score
            if gain < _TOLERANCE * len(chances):
                break
        if score > best:
            best, found = score, hmm
    assert found is not None
    order = found.scale.argsort()
    parts = (found.shape, found.scale, found.turn, found.switch[:, order], found.share)
    return HiddenMarkovModel(*(part[order] for part in parts))


def _maximised(
    lengths: np.ndarray, turns: np.ndarray, chances: np.ndarray, switches: np.ndarray
) -> HiddenMarkovModel:
    weights, has_turn = chances.T + 1e-12, np.isfinite(turns)
    shape, scale = np.transpose([_fit_weibull(lengths, own) for own in weights])
    turn = np.array(
        [_fit_wrapped_cauchy(np.exp(1j * turns[has_turn]), own[has_turn]) for own in weights]
    )
    switches = switches + 1e-3
    return HiddenMarkovModel(
        shape, scale, turn, switches / switches.sum(1)[:, None], weights.mean(1)
    )


def _fit_weibull(lengths: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    logs, weights = np.log(lengths / lengths.max()), weights / weights.sum()

    def slope(shape: float) -> float:
        tilted = weights * np.exp(shape * logs)
        return 1 / shape + weights @ logs - tilted @ logs / tilted.sum()

    low, high = SHAPES
    shape = high if slope(high) > 0 else low if slope(low) < 0 else brentq(slope, low, high)
    return shape, lengths.max() * (weights @ np.exp(shape * logs)) ** (1 / shape)


def _fit_wrapped_cauchy(directions: np.ndarray, weights: np.ndarray) -> complex:
    """By the reweighting of Kent and Tyler (1988)."""
    pull = 0j
    for _ in range(30 * bool(len(directions))):
        own = weights / (1 - (pull.conjugate() * directions).real)
        pull = own @ directions / own.sum()
        pull *= min(1, 0.99999 / max(abs(pull), 1e-300))
    return pull / (1 + math.sqrt(1 - abs(pull) ** 2))

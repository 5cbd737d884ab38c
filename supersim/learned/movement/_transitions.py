"""Covariates on the transitions of a hidden Markov model, as in moveHMM (Michelot et al. 2016).

The log odds of going from state i to j, against staying in i, are linear in the covariates at the
fix where the new step begins.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from supersim.learned.movement._hidden_markov import SHAPES, HiddenMarkovModel

# Chosen: the sd of a normal prior on each coefficient of a standardised term. It keeps finite
# those of a switch that never happens, and hardly moves the others.
_PRIOR = 10.0
_NUDGE = 1e-5  # of each parameter, to find the curvature of the likelihood


@dataclass(frozen=True)
class Transitions:
    """`estimates` are (term, switch): the intercept first, and the switches row by row."""

    states: int
    estimates: np.ndarray
    #: Of the flattened estimates. It is NaN if the likelihood has no peak.
    covariance: np.ndarray

    def stationary(self, design: np.ndarray, draws: int = 0) -> np.ndarray:
        """The long-run shares under the mean matrix of a `design` of (hour, row, term).

        With `draws`, they are for so many likely estimates.
        """
        estimates = self.estimates
        if draws:
            noise = np.random.default_rng(0).standard_normal((draws, estimates.size))
            errors = noise @ np.linalg.cholesky(self.covariance).T
            estimates = estimates + errors.reshape(draws, *estimates.shape)
        odds = (log_odds(rows @ estimates, self.states).clip(-30, 30) for rows in design)
        switch = sum(softmax(own, -1) for own in odds) / len(design)
        return np.linalg.inv(np.eye(self.states) - switch + 1).sum(axis=-2)


def log_odds(switches: np.ndarray, states: int) -> np.ndarray:
    """Values for each switch, along the last axis, as matrices with a diagonal of 0."""
    found = np.zeros((*switches.shape[:-1], states, states))
    found[..., ~np.eye(states, dtype=bool)] = switches
    return found


def fit_transitions(
    start: HiddenMarkovModel, lengths: np.ndarray, turns: np.ndarray, terms: np.ndarray
) -> tuple[HiddenMarkovModel, Transitions]:
    """Maximise the likelihood over all parameters, from a fit without covariates.

    `terms` are (step, run, term). The covariance is the inverse of the observed information, so it
    allows for the doubt about each step's state.
    """
    n, met = len(start.share), terms[np.isfinite(lengths)]
    standardise = np.diag(np.r_[1, 1 / met.std(axis=0)])
    standardise[0, 1:] = -met.mean(axis=0) / met.std(axis=0)
    design = np.insert(terms, 0, 1, axis=-1) @ standardise
    is_switch = ~np.eye(n, dtype=bool)

    def model(values: np.ndarray) -> HiddenMarkovModel:
        shape, scale, along, across = values[: 4 * n].reshape(4, n)
        turn = (along + 1j * across) / np.sqrt(1 + along**2 + across**2)
        switch = softmax(log_odds(design @ values[4 * n :].reshape(-1, n * n - n), n), -1)
        return HiddenMarkovModel(np.exp(shape), np.exp(scale), turn, switch, start.share)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        """By Fisher's identity, the gradient is the mean of that with the states known."""
        hmm, logits = model(values), values[4 * n :]
        score, chances, switches = hmm.smoothed(lengths, turns)
        surplus = switches - switches.sum(-1, keepdims=True) * hmm.switch[1:]
        slopes = np.tensordot(design[1:], surplus[..., is_switch], ([0, 1], [0, 1])).ravel()
        gradient = np.r_[_law_slopes(hmm, lengths, turns, chances), slopes - logits / _PRIOR**2]
        return logits @ logits / (2 * _PRIOR**2) - score, -gradient

    pull, logits = (
        start.turn / np.sqrt(1 - abs(start.turn) ** 2),
        np.zeros((len(standardise), n * n - n)),
    )
    logits[0] = np.log(start.switch / start.switch.diagonal()[:, None])[is_switch]
    first = np.r_[np.log(start.shape), np.log(start.scale), pull.real, pull.imag, logits.ravel()]
    limits = [np.log(SHAPES)] * n + [(-50, 50)] * (len(first) - n)
    stop = {"ftol": 1e-11, "maxcor": 30, "maxiter": 500}
    best = minimize(cost, first, jac=True, method="L-BFGS-B", bounds=limits, options=stop).x

    here = cost(best)[1]
    information = np.array([cost(best + _NUDGE * e)[1] - here for e in np.eye(len(best))]) / _NUDGE
    information = (information + information.T) / 2
    information += 1e-6 * np.eye(len(best))  # a state may have no turns to tell of their law
    is_peak = np.linalg.eigvalsh(information)[0] > 0
    covariance = np.linalg.inv(information) if is_peak else information * np.nan

    # The states may have changed places in the order of their steps.
    hmm = model(best)
    order = hmm.scale.argsort()
    places = np.arange(4 * n, len(best)).reshape(logits.shape)
    index = log_odds(places, n)[:, order][:, :, order][:, is_switch].astype(int).ravel()
    back = np.kron(standardise, np.eye(n * n - n))
    parts = (hmm.shape, hmm.scale, hmm.turn, hmm.share)
    shape, scale, turn, share = (part[order] for part in parts)
    return (
        HiddenMarkovModel(shape, scale, turn, hmm.switch[..., order, :][..., order], share),
        Transitions(
            n,
            (back @ best[index]).reshape(logits.shape),
            back @ covariance[np.ix_(index, index)] @ back.T,
        ),
    )


def _law_slopes(
    hmm: HiddenMarkovModel, lengths: np.ndarray, turns: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """The gradient in log shape, log scale, and both parts of turn / sqrt(1 - |turn|²)."""
    logs = hmm.shape * np.log(lengths[..., None] / hmm.scale)
    excess = np.exp(np.minimum(logs, 300)) - 1
    gaps, room = np.exp(1j * turns)[..., None] - hmm.turn, 1 - abs(hmm.turn) ** 2
    parts = 1 - logs * excess, hmm.shape * excess, 2 * (gaps * abs(gaps) ** -2 - hmm.turn / room)
    shape, scale, turn = (np.nansum(chances * part, axis=(0, 1)) for part in parts)
    turn = np.sqrt(room) * (turn - hmm.turn * (turn.conj() * hmm.turn).real)
    return np.r_[shape, scale, turn.real, turn.imag]

"""Behavioural states of tracks, by a hidden Markov model (Morales et al. 2004) fitted by EM.

In each state, steps are Weibull and turns are wrapped Cauchy.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import brentq
from scipy.special import gamma, logsumexp

from supersim import ModelError
from supersim.core import whole_number
from supersim.core.units import seconds
from supersim.learned.brains._brain import Brain
from supersim.learned.brains._senses import Own
from supersim.learned.training._track_steps import steps_of

_PIECE = 250  # steps. Longer runs are cut, so that the pieces can be followed side by side.
_ROUNDS, _TOLERANCE = 200, 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class States:
    """Behavioural states of animals. Returned by `find_states`. State 0 has the shortest steps.

    Attributes:
        table: For each state, its share of the steps, its mean `step` in m, its mean `turn` to the
            left in degrees, its `straightness` about that from 0 to 1, and the steps in a `bout`.
        fixes: The tracks, with the likeliest `state` of the step that begins at each fix and its
            `chance`. Where no step begins, they are -1 and NaN.
        gain: How much better a step's state predicts the next step than another step's state
            does, as the mean difference of log density. Near 0, the states tell nothing.
        log_likelihood: Of all the steps.
    """

    table: pd.DataFrame
    fixes: pd.DataFrame
    gain: float
    log_likelihood: float
    _hmm: HiddenMarkovModel = field(kw_only=True)
    _seconds: float = field(kw_only=True)

    def brain(self, *, steer: str | None = None) -> Brain:
        """A brain that walks as the tracks do, and switches among the states as they do.

        Args:
            steer: A whole-numbered trait that holds the state to be in, or -1 to leave it free.
        """
        longest = self.table["step"].max()
        brain = Brain(
            [Own(steer)] if steer else [],
            speed=f"{longest / self._seconds * 3600:.17g} m/hour",
            network="switching",
            states=len(self.table),
            steered=int(bool(steer)),
        )
        hmm = self._hmm
        laws = np.array([hmm.shape, hmm.scale / longest, np.angle(hmm.turn), abs(hmm.turn)])
        buffers = {"laws": laws, "switch": np.vstack([hmm.share, hmm.switch])}
        brain._policy.network.load_state_dict({n: torch.tensor(b) for n, b in buffers.items()})
        steps = int((self.fixes["state"] >= 0).sum())
        summary = {"method": "states", "steps": steps, "gain": self.gain}
        units = ["1"] * len(brain.inputs)
        return brain._with(brain._policy, units=units, step=self._seconds, courses=[summary])

    def __repr__(self) -> str:
        title = f"{len(self.table)} states, at steps of {self._seconds:g} s. Gain: {self.gain:.2f}."
        return f"{title}\n{self.table.round(2)}"


def find_states(tracks: Any, number: int = 2, *, every: str | None = None, seed: int = 0) -> States:
    """Find behavioural states in tracks, by a hidden Markov model of steps and turns.

    Args:
        tracks: A file, or a table of id, time, x and y.
        number: Of states.
        every: The step. By default, the usual time between fixes.
        seed: Of the starting points of the fit.
    """
    number = whole_number(number, "number", 1, 8)
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    steps = steps_of(tracks, None if every is None else seconds(every, "every"))
    lengths, pieces = abs(steps.moves), steps.pieces(_PIECE)
    if len(np.unique(lengths)) < 5 * number:
        raise ModelError(f"The tracks have too few different steps for {number} states.")
    turns = np.where(lengths > 0, np.angle(steps.moves) - np.angle(steps.facing), np.nan)
    lengths = np.maximum(lengths, lengths[lengths > 0].min() / 2)  # a Weibull step is never 0
    is_step = pieces >= 0
    padded = np.where(is_step, lengths[pieces], np.nan), np.where(is_step, turns[pieces], np.nan)
    hmm = _fit_by_em(*padded, number, rng)
    log_likelihood, padded_chances, _ = hmm.smoothed(*padded)
    chances = np.empty((len(lengths), number))
    chances[pieces[is_step]] = padded_chances[is_step]

    state, chance = np.full(len(steps.fixes), -1), np.full(len(steps.fixes), np.nan)
    state[steps.rows], chance[steps.rows] = chances.argmax(axis=1), chances.max(axis=1)
    table = {
        "share": chances.mean(axis=0),
        "step": hmm.scale * gamma(1 + 1 / hmm.shape),
        "turn": np.degrees(np.angle(hmm.turn)),
        "straightness": abs(hmm.turn),
        "bout": 1 / np.maximum(1 - hmm.switch.diagonal(), 1e-12),
    }
    return States(
        pd.DataFrame(table).rename_axis("state"),
        steps.fixes.assign(state=state, chance=chance),
        hmm.gain(*padded, rng),
        log_likelihood,
        _hmm=hmm,
        _seconds=steps.seconds,
    )


@dataclass
class HiddenMarkovModel:
    """Arrays by state. `turn` is the mean of exp(i * angle); `switch` is the transition matrix."""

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
            joint = (ahead[t - 1] @ self.switch if t else self.share) * fits[t]
            sums[t] = joint.sum(-1, keepdims=True)
            ahead[t] = joint / sums[t]
        return float((np.log(sums) + most).sum()), ahead, fits / sums

    def smoothed(
        self, lengths: np.ndarray, turns: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Forward-backward: log-likelihood, smoothed chances, and expected transition counts."""
        score, ahead, fits = self.filtered(lengths, turns)
        behind, is_real = np.ones_like(fits), np.isfinite(lengths)
        for t in range(len(fits) - 1, 0, -1):
            behind[t - 1] = (fits[t] * behind[t]) @ self.switch.T
        later = (fits * behind * is_real[..., None])[1:]
        switches = np.einsum("tri,trj->ij", ahead[:-1], later) * self.switch
        return score, ahead * behind, switches

    def gain(self, lengths: np.ndarray, turns: np.ndarray, rng: np.random.Generator) -> float:
        """How much the next step's log density gains from the state, over a shuffled state."""
        has_next = np.isfinite(lengths[1:])
        expected = self.filtered(lengths, turns)[1][:-1][has_next] @ self.switch
        logs = self.log_densities(lengths, turns)[1:][has_next]
        true, shuffled = (logsumexp(logs, 1, b) for b in (expected, rng.permutation(expected)))
        return float((true - shuffled).mean()) if len(logs) else 0.0


def _fit_by_em(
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

    low, high = 0.05, 20.0  # a state of equal steps would have an unbounded likelihood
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

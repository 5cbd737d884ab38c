"""Behavioural states that are found in tracks without labels."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import gamma

from supersim.core._errors import ModelError, whole_number
from supersim.core.units._units import seconds
from supersim.learned.brains._brain import Brain
from supersim.learned.brains._senses import Own
from supersim.learned.movement._hidden_markov import HiddenMarkovModel, fit_by_em
from supersim.learned.training._track_steps import steps_of

_PIECE = 250  # steps. Longer runs are cut, so that the pieces can be followed side by side.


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
    hmm = fit_by_em(*padded, number, rng)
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

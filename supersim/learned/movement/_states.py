"""`find_states`: behavioural states of tracks, by a hidden Markov model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import gamma

from supersim import Field, Grid, ModelError
from supersim.core import whole_number
from supersim.core.units import parse_unit, seconds
from supersim.learned.brains._brain import Brain
from supersim.learned.brains._sense import Sense
from supersim.learned.brains._senses import Own
from supersim.learned.movement._covariates import Covariates, named, working_crs
from supersim.learned.movement._hidden_markov import HiddenMarkovModel, fit_by_em
from supersim.learned.movement._state_effects import Effects, terms_at_fixes
from supersim.learned.movement._transitions import fit_transitions
from supersim.learned.training._track_steps import fixes_of, steps_of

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
    _effects: Effects | None = field(kw_only=True, default=None)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The effects on the log odds of a switch against staying, by `from`, `to` and `term`.

        Each has an `estimate` for one unit of its covariate, and a standard error, `se`.
        """
        return self._need_effects("coefficients").coefficients()

    def stationary(self, covariate: str, values: Sequence[float] | None = None) -> pd.DataFrame:
        """The share of time in each state that a covariate would lead to, if it stayed at a value.

        Other maps are at their means, and the chances of switching are averaged over the day.
        There is a row for each value and `state`, with its `share` and the `low` and `high` ends
        of a 90% interval.

        Args:
            covariate: Its name, or "time_of_day", whose values are hours.
            values: By default its classes, or the range that the animals met.
        """
        return self._need_effects("stationary").stationary(covariate, values)

    def fields(self, grid: Grid, covariates: Any = None) -> list[Field]:
        """The covariates as the fields that its brain senses, for the state of a model.

        Args:
            grid: That of the model.
            covariates: By name, maps or shapes in place of some of those that were fitted.
        """
        effects = self._need_effects("fields")
        return effects.maps.fields(grid, (), effects.layers | named(covariates))

    def brain(self, *, steer: str | None = None) -> Brain:
        """A brain that walks as the tracks do, and switches among the states as they do.

        It senses the model's fields that have the names of the covariates.

        Args:
            steer: A whole-numbered trait that holds the state to be in, or -1 to leave it free.
        """
        longest, hmm, effects = self.table["step"].max(), self._hmm, self._effects
        senses: list[Sense] = [Own(steer)] if steer else []
        laws = np.array([hmm.shape, hmm.scale / longest, np.angle(hmm.turn), abs(hmm.turn)])
        buffers = {"laws": laws, "switch": np.vstack([hmm.share, hmm.switch])}
        sizes: dict[str, Any] = {"states": len(self.table), "steered": len(senses)}
        units = ["1"] * len(senses)
        if effects:
            buffers |= effects.buffers(first_input=len(senses))
            sizes["terms"] = len(buffers["slopes"])
            senses += effects.senses
            units += [about.unit for about in effects.maps.about]
        brain = Brain(
            senses,
            speed=f"{longest / self._seconds * 3600:.17g} m/hour",
            network="covariate-switching" if effects else "switching",
            **sizes,
        )
        brain._policy.network.load_state_dict({n: torch.tensor(b) for n, b in buffers.items()})
        units += ["1"] * (len(brain.inputs) - len(units))
        brain._policy.spread.copy_(torch.tensor([parse_unit(unit).scale for unit in units]))
        steps = int((self.fixes["state"] >= 0).sum())
        summary = {"method": "states", "steps": steps, "gain": self.gain}
        return brain._with(brain._policy, units=units, step=self._seconds, courses=[summary])

    def __repr__(self) -> str:
        title = f"{len(self.table)} states, at steps of {self._seconds:g} s. Gain: {self.gain:.2f}."
        effects = (
            f"\n{self.coefficients.to_string(float_format='{:.3g}'.format)}"
            if self._effects
            else ""
        )
        return f"{title}\n{self.table.round(2)}{effects}"

    def _need_effects(self, what: str) -> Effects:
        if self._effects is None:
            raise ModelError(
                f"These states have no covariates, and so no {what}. Give find_states "
                "covariates=, or time_of_day=True."
            )
        return self._effects


def find_states(
    tracks: Any,
    number: int = 2,
    *,
    covariates: Any = None,
    classes: Sequence[str] | str | None = None,
    time_of_day: bool = False,
    every: str | None = None,
    seed: int = 0,
) -> States:
    """Find behavioural states in tracks, by a hidden Markov model of steps and turns.

    Covariates act on the chances of switching, through a multinomial logit, as in moveHMM.

    Args:
        tracks: A file, or a table of id, time, x and y.
        number: Of states.
        covariates: By name, each a map, shapes (for the distance to them), or the file of either.
        classes: The names of the maps that hold classes. Each class is compared with the commonest.
        time_of_day: Whether switching also depends on the cosine and sine of that, in UTC.
        every: The step. By default, the usual time between fixes.
        seed: Of the starting points of the fit.
    """
    number = whole_number(number, "number", 1, 8)
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    fixes, layers = fixes_of(tracks), named(covariates)
    if not isinstance(time_of_day, bool | np.bool_):
        raise ModelError(f"time_of_day is True or False, but got {time_of_day!r:.60}.")
    if number == 1 and (layers or time_of_day):
        raise ModelError("Covariates act on the switches between states, so ask for 2 or more.")
    crs = working_crs(fixes, layers) if layers else None
    steps = steps_of(fixes, None if every is None else seconds(every, "every"), crs)
    lengths, pieces = abs(steps.moves), steps.pieces(_PIECE)
    if len(np.unique(lengths)) < 5 * number:
        raise ModelError(f"The tracks have too few different steps for {number} states.")
    turns = np.where(lengths > 0, np.angle(steps.moves) - np.angle(steps.facing), np.nan)
    lengths = np.maximum(lengths, lengths[lengths > 0].min() / 2)  # a Weibull step is never 0
    is_step = pieces >= 0
    padded = np.where(is_step, lengths[pieces], np.nan), np.where(is_step, turns[pieces], np.nan)
    effects = None
    if layers or time_of_day or classes:
        maps = Covariates.of(layers, steps, crs, classes)
        terms, design = terms_at_fixes(maps, steps, time_of_day)
        hmm, transitions = fit_transitions(fit_by_em(*padded, number, rng), *padded, design[pieces])
        effects = Effects(maps, terms, transitions, layers, steps.times / 3600 % 24)
        if np.isnan(transitions.covariance).any():
            warnings.warn(
                "The tracks do not determine all the parameters, so the standard errors are NaN. "
                "Try fewer states or covariates.",
                stacklevel=2,
            )
    else:
        hmm = fit_by_em(*padded, number, rng)
    gain = hmm.gain(*padded, rng)
    log_likelihood, padded_chances, switches = hmm.smoothed(*padded)
    stays = hmm.switch.diagonal()
    if effects:
        switches = switches.sum(axis=(0, 1))
        stays = switches.diagonal() / switches.sum(axis=1)
        hmm = replace(hmm, switch=effects.usual_switch())
    chances = np.empty((len(lengths), number))
    chances[pieces[is_step]] = padded_chances[is_step]

    state, chance = np.full(len(steps.fixes), -1), np.full(len(steps.fixes), np.nan)
    state[steps.rows], chance[steps.rows] = chances.argmax(axis=1), chances.max(axis=1)
    table = {
        "share": chances.mean(axis=0),
        "step": hmm.scale * gamma(1 + 1 / hmm.shape),
        "turn": np.degrees(np.angle(hmm.turn)),
        "straightness": abs(hmm.turn),
        "bout": 1 / np.maximum(1 - stays, 1e-12),
    }
    return States(
        pd.DataFrame(table).rename_axis("state"),
        steps.fixes.assign(state=state, chance=chance),
        gain,
        log_likelihood,
        _hmm=hmm,
        _seconds=steps.seconds,
        _effects=effects,
    )

"""The covariates of `find_states`: as terms of the fit, as tables, and as the senses of a brain."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from supersim import ModelError
from supersim.core import suggest
from supersim.learned.brains._sense import Sense
from supersim.learned.brains._senses import Here
from supersim.learned.brains._time_of_day import TimeOfDay, daily_cycle
from supersim.learned.movement._covariates import Covariates
from supersim.learned.movement._transitions import Transitions, log_odds
from supersim.learned.training._track_steps import TrackSteps

_TIME = "time_of_day"
_POINTS, _DRAWS = 49, 1000  # chosen: values along a covariate, and draws for their intervals


class SwitchTerm(NamedTuple):
    name: str
    covariate: str
    #: Which input it reads: the maps in order, and then the cosine and sine of the time of day.
    column: int
    #: The class for which it is 1, if the map holds classes.
    code: float | None = None
    #: Of its values at the fixes.
    mean: float = 0.0
    least: float = 0.0
    most: float = 0.0

    def of(self, inputs: np.ndarray) -> np.ndarray:
        own = inputs[:, self.column]
        return own if self.code is None else np.where(np.isnan(own), np.nan, own == self.code)


def terms_at_fixes(
    maps: Covariates, steps: TrackSteps, time_of_day: bool
) -> tuple[list[SwitchTerm], np.ndarray]:
    """The terms, and their values where each step begins. A missing value becomes the mean."""
    inputs, terms = np.c_[maps.at(steps.places), daily_cycle(steps.times)], []
    for k, about in enumerate(maps.about):
        if about.name == _TIME:
            raise ModelError(f"A map cannot be named {_TIME}. For that, pass time_of_day=True.")
        classes = [SwitchTerm(f"{about.name}={c:g}", about.name, k, c) for c in about.classes[1:]]
        terms += classes or [SwitchTerm(about.name, about.name, k)]
        if missing := np.isnan(inputs[:, k]).sum():
            warnings.warn(
                f"{missing:,} of {len(inputs):,} steps begin off the map of {about.name}, or where "
                "it has no data. They take its mean.",
                stacklevel=3,
            )
    for k, wave in enumerate(("cos", "sin") if time_of_day else ()):
        terms.append(SwitchTerm(f"{wave}({_TIME})", _TIME, len(maps.about) + k))
    design = np.stack([term.of(inputs) for term in terms], 1)
    design = np.where(np.isnan(design), np.nanmean(design, axis=0), design)
    met = design[steps.nth > 0]  # no switch leads into the first step of a run
    if len(met) <= len(terms):
        raise ModelError("Too few steps follow one another to tell what makes animals switch.")
    scaled = (met - met.mean(axis=0)) / np.maximum(abs(met).max(axis=0), 1)
    for k, term in enumerate(terms):
        if np.linalg.matrix_rank(scaled[:, : k + 1], 1e-7 * len(met) ** 0.5) <= k:
            fault = "is constant" if scaled[:, k].std() < 1e-6 else "follows from the other terms"
            raise ModelError(
                f"At the fixes, {term.name} {fault}, so its effect cannot be found. Leave "
                f"{term.covariate} out."
            )
    return [
        term._replace(mean=own.mean(), least=own.min(), most=own.max())
        for term, own in zip(terms, design.T, strict=True)
    ], design


@dataclass(frozen=True)
class Effects:
    """What was found of the covariates' effects on switching."""

    maps: Covariates
    terms: list[SwitchTerm]
    transitions: Transitions
    #: The covariates as they were given, since a model's grid may reach further than `maps`.
    layers: dict[str, Any]
    #: The time of day at which each step began.
    hours: np.ndarray

    @property
    def senses(self) -> list[Sense]:
        is_timed = self.terms[-1].covariate == _TIME
        return [*map(Here, self.maps.names), *[TimeOfDay()] * is_timed]

    def usual_switch(self) -> np.ndarray:
        """The transition matrix at the means of the terms."""
        means, fit = [1, *(term.mean for term in self.terms)], self.transitions
        return softmax(log_odds(means @ fit.estimates, fit.states), -1)

    def buffers(self, first_input: int) -> dict[str, np.ndarray]:
        """Those that `CovariateSwitching` adds. Covariates do not act on the first state."""
        rows = [
            (first_input + t.column, t.code is not None, t.code or 0, t.mean) for t in self.terms
        ]
        slopes = log_odds(self.transitions.estimates[1:], self.transitions.states)
        return {"terms": np.transpose(rows), "slopes": np.insert(slopes, 0, 0, axis=1)}

    def coefficients(self) -> pd.DataFrame:
        fit, names = self.transitions, ["intercept", *(term.name for term in self.terms)]
        rows = [(*pair, name) for pair in permutations(range(fit.states), 2) for name in names]
        errors = np.sqrt(fit.covariance.diagonal()).reshape(fit.estimates.shape)
        return pd.DataFrame(
            {"estimate": fit.estimates.T.ravel(), "se": errors.T.ravel()},
            pd.MultiIndex.from_tuples(rows, names=["from", "to", "term"]),
        )

    def stationary(self, covariate: str, values: Sequence[float] | None) -> pd.DataFrame:
        known = [*dict.fromkeys(term.covariate for term in self.terms)]
        if covariate not in known:
            raise ModelError(f"There is no covariate {covariate!r}. {suggest(covariate, known)}")
        along = self._values(covariate, values)
        is_timed = _TIME in known and covariate != _TIME
        hours = (
            np.quantile(self.hours, (np.arange(24) + 0.5) / 24, method="lower") if is_timed else [0]
        )
        design = np.ones((len(hours), len(along), 1 + len(self.terms)))
        for rows_at, hour in zip(design, hours, strict=True):
            times = along if covariate == _TIME else np.full(len(along), hour)
            inputs = np.c_[
                np.outer(along, np.ones(len(self.maps.about))), daily_cycle(times * 3600)
            ]
            for k, term in enumerate(self.terms, 1):
                rows_at[:, k] = (
                    term.of(inputs) if term.covariate in (covariate, _TIME) else term.mean
                )
        fit, ends = self.transitions, np.full((2, 1), np.nan)
        if np.isfinite(fit.covariance).all():
            ends = np.quantile(fit.stationary(design, _DRAWS), [0.05, 0.95], axis=0).reshape(2, -1)
        rows = pd.MultiIndex.from_product([along, range(fit.states)], names=[covariate, "state"])
        columns = np.broadcast_arrays(fit.stationary(design).ravel(), *ends)
        return pd.DataFrame(np.transpose(columns), rows, ["share", "low", "high"])

    def _values(self, covariate: str, given: Sequence[float] | None) -> np.ndarray:
        term = next(term for term in self.terms if term.covariate == covariate)
        classes = () if term.code is None else sorted(self.maps.about[term.column].classes)
        if given is None:
            low, high = (0, 24) if covariate == _TIME else (term.least, term.most)
            return np.array(classes) if classes else np.linspace(low, high, _POINTS)
        values = np.asarray(pd.to_numeric(np.ravel(given), errors="coerce"), float)
        if not (len(values) and np.isfinite(values).all()):
            raise ModelError(
                f"values must be numbers, in {covariate}'s unit, but got {given!r:.60}."
            )
        if classes and not np.isin(values, classes).all():
            raise ModelError(f"The classes of {covariate} are {classes}, but got {given!r:.60}.")
        return values

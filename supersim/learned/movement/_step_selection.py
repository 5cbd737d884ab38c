"""Integrated step-selection analysis (Avgar, Potts, Lewis and Boyce 2016)."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from supersim import ModelError
from supersim.compiler import Constant, View, bind, stack_array
from supersim.core.units import DAY
from supersim.learned.movement._conditional_logit import Estimate, between_variance, maximise
from supersim.learned.movement._fit import MovementFit, StepBlock, unknown
from supersim.learned.movement._memory import (
    LINES,
    PLACES,
    SUMS,
    familiarity,
    harmonics,
    memory_members,
    recall,
    size_of,
)
from supersim.learned.movement._stepping import AT_ONCE, QUANTILES, selecting_rule
from supersim.learned.movement._terms import as_columns, expanded, values_of
from supersim.learned.training._track_steps import TrackSteps

#: Random steps for each real one, and the numbers that they may make in all.
_FEWEST_RANDOM, _MOST_RANDOM, _ROWS, _NUMBERS = 10, 1000, 1_000_000, 40_000_000
_STEPS_FOR_A_TERM, _FEWEST_CANDIDATES = 5, 16
_UNBOUNDED = 30.0  # a standard error, for a term of unit spread
_GOLDEN = (math.sqrt(5) - 1) / 2


class StepSelection(MovementFit):
    """Gamma step lengths and von Mises turns, weighted by the exponential of a sum of terms."""

    _method, _draws = "step-selection", 4096

    @classmethod
    def _fitted(cls, made: StepSelection, steps: TrackSteps, terms: Iterable[str] | None) -> Any:
        about, codes = made._about, expanded(terms, made._covariates, steps.times)
        if len(steps.nth) < _STEPS_FOR_A_TERM * len(codes):
            raise ModelError(
                f"{len(steps.nth):,} steps are too few for {len(codes)} terms, which need "
                f"{_STEPS_FOR_A_TERM * len(codes)}. Use fewer terms."
            )
        for n, own in enumerate(made._covariates):
            if about["ranges"][n][0] < 0 and f"floor[{n}]" in "".join(codes.values()):
                raise ModelError(f"{own.name} is negative at some fixes, so has no logarithm.")
        about |= {"terms": [*codes], "places": PLACES * any("memory[" in c for c in codes.values())}
        about["tentative"] = _tentative(np.maximum(abs(steps.moves), about["shortest"]), steps)
        design, is_off = made._design_of(steps, np.random.default_rng(about["seed"]))
        made._note_off_map(is_off)
        kept = ~is_off[:, 0] & ~is_off[:, 1:].all(axis=1)
        design, offset = design[kept], np.where(is_off[kept], -np.inf, 0.0)
        spread = _standardise(design, [*codes]) if codes else np.ones(0)
        estimate = maximise(design, offset)
        _check_bounded(estimate, [*codes])
        made._note_candidates(
            design @ estimate.coefficients.astype(np.float32) + offset, _FEWEST_CANDIDATES
        )
        about |= _with_animals(estimate, design, offset, steps.labels[kept], spread)
        return made._finished()

    def __repr__(self) -> str:
        about = self._about
        animals = f"{about['animals']} animal{'s' * (about['animals'] > 1)}"
        steps = f"{about['steps']:,} steps of {self.step / 3600:.3g} h"
        table = self.coefficients.to_string(float_format="{:.4g}".format)
        return f"Step selection, from {steps} by {animals}\n{table}"

    @property
    def coefficients(self) -> pd.DataFrame:
        """For each term its `estimate`, its standard error `se`, and a 95% interval.

        With several animals, `between` is the sd of the true coefficient among them, and `se` and
        the interval, from `low` to `high`, allow for it.
        """
        about = self._about
        estimate, se = np.array(about["estimates"]), np.sqrt(np.diag(self._covariance))
        error = se * stats.t.isf(0.025, about["freedom"])
        table = {"estimate": estimate, "se": se, "low": estimate - error, "high": estimate + error}
        table |= {"between": about["between"]} if len(about["by_animal"]) > 1 else {}
        return pd.DataFrame(table, pd.Index(about["terms"], name="term"))

    @property
    def by_animal(self) -> pd.DataFrame:
        """The `estimate` and `se` of each term, for each animal alone."""
        terms = pd.Index(self._about["terms"], name="term")
        tables = {
            name: pd.DataFrame(own, terms, dtype=float)
            for name, own in self._about["by_animal"].items()
        }
        return pd.concat(tables, names=["animal"])

    def kernel(self, **at: float) -> pd.DataFrame:
        """The gamma `shape`, `scale` and `mean` of lengths in metres, and the `kappa` of turns.

        The row "observed" is fitted to the steps as they are. "corrected" is how the animal would
        move on even ground: it takes in the terms of movement, and their interactions.

        Args:
            **at: Values of covariates, or the `hour` in UTC, in place of the typical ones.
        """
        shape, scale, kappa = self._about["tentative"]
        steps = np.vstack([np.zeros(3), np.eye(3)]).T
        weights = self._terms_at(at, steps) @ self._about["estimates"]
        of_length, of_log, of_turn = weights[1:] - weights[0]
        rows = [
            (shape, scale, kappa),
            (shape + of_log, 1 / (1 / scale - of_length), kappa + of_turn),
        ]
        table = pd.DataFrame(rows, ["observed", "corrected"], ["shape", "scale", "kappa"])
        if (table[["shape", "scale"]] <= 0).any(axis=None):
            warnings.warn(
                "The corrected lengths are no gamma distribution. Simulated steps keep within the "
                "lengths that were seen.",
                stacklevel=2,
            )
        return table.assign(mean=table["shape"] * table["scale"])[
            ["shape", "scale", "mean", "kappa"]
        ]

    def relative_selection(self, one: Mapping[str, Any], other: Mapping[str, Any]) -> pd.DataFrame:
        """How many times as likely a step to one place is as a step to another that is as easy to
        reach, with its 95% interval: `selection`, `low` and `high`.

        Args:
            one, other: Values of covariates, or the `hour` in UTC, in place of the typical ones.
                Either may hold arrays, which give a row for each value.
        """
        change = np.atleast_2d(self._terms_at(one) - self._terms_at(other, start=one))
        log = change @ self._about["estimates"]
        freedom = np.where(change != 0, self._about["freedom"], np.inf).min(axis=1, initial=np.inf)
        error = stats.t.isf(0.025, freedom) * np.sqrt(
            ((change @ self._covariance) * change).sum(axis=1)
        )
        with np.errstate(over="ignore"):  # of a coefficient that has no bound
            ratios = np.exp([log, log - error, log + error])
        return pd.DataFrame(ratios.T, columns=["selection", "low", "high"])

    @property
    def responses(self) -> dict[str, pd.DataFrame]:
        found = {}
        for own, limits, typical in zip(
            self._covariates, self._about["ranges"], self._about["typical"], strict=True
        ):
            values = own.values_between(*limits)
            curve = self.relative_selection({own.name: values}, {own.name: typical})
            found[own.name] = curve.set_axis(pd.Index(values, name=own.name))
        is_daily = any(re.search(r"clock\[[0-3]", code) and "step[" in code for code in self._codes)
        if is_daily and not self._about["places"]:  # with memory, steps depend on what it holds
            hours = pd.Index(np.arange(0, 24.1, 0.5), name="hour")
            lengths, step = self._tables["lengths"][::16, 0], self._tables["lengths"][::16, 1:].T
            terms = self._terms_at({"hour": hours.values[:, None]}, [*step, 0.0])
            chances = special.softmax(terms @ self._about["estimates"], axis=1)
            found["hour"] = pd.DataFrame({"step": chances @ lengths}, hours)
        return found

    @cached_property
    def _codes(self) -> tuple[str, ...]:
        return tuple(expanded(self._about["terms"], self._covariates).values())

    @property
    def _covariance(self) -> np.ndarray:
        return np.reshape(self._about["covariance"], (len(self._codes),) * 2)

    def _terms_at(self, at: Mapping[str, Any], step: Any = None, start: Any = None) -> np.ndarray:
        """Times that are not given are averaged out, and the step starts on typical ground."""
        names = [own.name for own in self._covariates]
        for name in sorted(at.keys() - {*names, "hour"}):
            raise unknown(name, [*names, "hour"], "covariate")
        typical = self._about["typical"]
        median = max(self._about["median_length"], self._about["shortest"])
        values = [
            np.asarray(at.get(n, usual), float) for n, usual in zip(names, typical, strict=True)
        ]
        for own, given in zip(self._covariates, values, strict=True):
            if own.classes and not np.isin(given, own.classes).all():
                raise ModelError(f"The classes of {own.name} are {sorted(map(int, own.classes))}.")
        hour = at.get("hour", (start or {}).get("hour"))
        clock = (0.0,) * 6 if hour is None else (*harmonics(np.asarray(hour) * DAY / 24)[:4], 0, 0)
        begins = values if step is not None else typical
        step = (median, math.log(median), 0.0) if step is None else step
        found = values_of(self._codes)(
            values, begins, step, clock, (0.0,) * len(SUMS), self._about["floors"]
        )
        return as_columns(
            found, np.broadcast_shapes(*map(np.shape, (*found, *values, *step, *clock)))
        )

    def _design_of(
        self, steps: TrackSteps, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each step, its terms and those of some random steps, and which are off the map."""
        n, (shape, scale, kappa) = len(steps.nth), self._about["tentative"]
        rows = min(_ROWS, _NUMBERS // max(len(self._codes), 1))
        number = self._about["random_steps"] = min(max(rows // n, _FEWEST_RANDOM), _MOST_RANDOM)
        design = np.empty((n, 1 + number, len(self._codes)), np.float32)
        is_off = np.empty(design.shape[:2], bool)
        for block in self._blocks(steps, np.arange(n), number):
            size, has_heading = (len(block.rows), number), ~np.isnan(block.facing)[:, None]
            turns = rng.vonmises(np.pi * (kappa < 0), abs(kappa) * has_heading, size)
            terms, is_off[block.rows] = self._terms_of(block, rng.gamma(shape, scale, size), turns)
            design[block.rows] = terms - terms[:, :1]
        return design, is_off

    def _terms_of(
        self, block: StepBlock, lengths: np.ndarray, turns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of each step, and then of others with these lengths and turns."""
        about, facing = self._about, block.facing[:, None]
        others = lengths * np.exp(1j * turns) * np.nan_to_num(facing, nan=1)
        moves = np.concatenate([block.moves[:, None], others], axis=1)
        at, is_off = self._values_at(block.places[:, None] + moves)
        start = self._values_at(block.places[:, None])[0]
        length = abs(moves).clip(about["shortest"], about["longest"])
        step = length, np.log(length), _cosines(moves, facing)
        memory = _familiarities(block, moves, about) if about["places"] else ()
        clock = harmonics(block.times[:, None])
        found = values_of(self._codes)(at, start, step, clock, memory, about["floors"])
        return as_columns(found, moves.shape), is_off

    def _candidates(self, block: StepBlock, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The draws are a lattice of the kernel's quantiles."""
        (shape, scale, kappa), facing = self._about["tentative"], block.facing
        lengths, lattice = self._tables["lengths"][:, 0], np.arange(number) * _GOLDEN % 1
        ranks = lattice.argsort().argsort()
        turns = self._tables["angles"][np.isnan(facing) * 1][:, ranks]
        terms, is_off = self._terms_of(block, lengths, turns)
        length = np.maximum(abs(block.moves), self._about["shortest"])
        turning = kappa * _cosines(block.moves, facing) - abs(kappa) - np.log(special.i0e(kappa))
        kernel = stats.gamma.logpdf(length, shape, scale=scale) - np.log(2 * np.pi * length)
        weights = terms @ self._about["estimates"] + is_off * self._about["off_map"]
        return kernel + turning * ~np.isnan(facing), weights

    @cached_property
    def _tables(self) -> dict[str, np.ndarray]:
        """Quantiles: of lengths, with their terms; and of turns, with a heading and without."""
        about, shares = self._about, (np.arange(QUANTILES) + 0.5) / QUANTILES
        shape, scale, kappa = about["tentative"]
        lengths = stats.gamma.ppf(shares, shape, scale=scale)
        kept = lengths.clip(about["shortest"], about["longest"])
        edges = np.linspace(-np.pi, np.pi, 16 * QUANTILES + 1)
        masses = np.exp(abs(kappa) * (np.cos(edges[1:] - np.pi / 16 / QUANTILES) - 1))
        turns = np.interp(shares, np.r_[0, masses.cumsum()] / masses.sum(), edges) + np.pi * (
            kappa < 0
        )
        angles = np.array([turns, 2 * np.pi * shares])
        return {
            "lengths": np.stack([lengths, kept, np.log(kept)], 1),
            "angles": angles,
            "turns": np.stack([np.cos(angles), np.sin(angles), np.cos(angles) * [[1], [0]]], 2),
            "waits": -np.log(shares),
        }

    def _rule(self) -> Callable[..., None]:
        return selecting_rule(self._codes, len(self._covariates), bool(self._about["places"]))

    def _members(self) -> dict[str, Any]:
        places = self._about["places"]
        own = memory_members(places, self._about["mean_length"]) | self._tables
        return own | {
            "stack_size": Constant(LINES * places + AT_ONCE * (len(self._covariates) + 3))
        }

    def _coefficients(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for term, value in zip(self._about["terms"], self._about["estimates"], strict=True):
            name = "beta_" + re.sub(r"\W+", "_", term.replace("-", "minus_")).strip("_")
            found[name if name not in found else f"{name}_{len(found)}"] = float(value)
        return found

    def _take(self, tensors: Any) -> None:
        _ = self._coefficients(), self._covariance, self._tables


def _cosines(moves: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Of the turns. One from no heading, or to no move, has 0."""
    return (moves * np.nan_to_num(facing).conj()).real / abs(moves).clip(1e-300)


def _tentative(lengths: np.ndarray, steps: TrackSteps) -> list[float]:
    """The gamma shape and scale, and the von Mises kappa, by maximum likelihood.

    A negative kappa is that of turns about a reversal.
    """
    gap = max(np.log(lengths.mean()) - np.log(lengths).mean(), 1e-5)
    shape = optimize.brentq(lambda k: np.log(k) - special.digamma(k) - gap, 1e-4, 1e6)
    has_turn = ~np.isnan(steps.facing) & (steps.moves != 0)
    turns = np.angle(steps.moves[has_turn] / steps.facing[has_turn])
    mean = np.clip(np.cos(turns).mean(), -0.9999, 0.9999) if len(turns) else 0.0
    kappa = optimize.brentq(lambda k: special.i1e(k) / special.i0e(k) - mean, -1e5, 1e5)
    return [float(shape), float(lengths.mean() / shape), float(kappa)]


def _standardise(design: np.ndarray, terms: list[str]) -> np.ndarray:
    """In place, to a spread of 1 among the candidates of a step. Returns the spreads."""
    sample = design[:: max(1, len(design) // 5000), :40].astype(float)
    sample = (sample - sample.mean(axis=1, keepdims=True)).reshape(-1, len(terms))
    spread = np.sqrt(np.einsum("ijk,ijk->k", design, design, dtype=float) / design[..., 0].size)
    for n in np.flatnonzero(spread == 0):
        raise ModelError(
            f"The term {terms[n]!r} is the same for every step that the animals took or could have "
            "taken, so its coefficient cannot be found. Leave it out, or check its map."
        )
    design /= spread.astype(np.float32)
    if (seen := sample.std(axis=0) > 0).any():
        sizes, directions = np.linalg.eigh(np.atleast_2d(np.corrcoef(sample[:, seen].T)))
        if sizes[0] < 1e-9:
            alike = np.array(terms)[seen][abs(directions[:, 0]) > 0.01].tolist()
            raise ModelError(f"The terms {alike} say the same in these steps. Leave one out.")
    return spread


def _check_bounded(estimate: Estimate, terms: list[str]) -> None:
    errors = np.sqrt(np.diag(estimate.covariance))
    if loose := [term for term, error in zip(terms, errors, strict=True) if error > _UNBOUNDED]:
        warnings.warn(
            f"The steps put no bound on {', '.join(loose)}, as when a habitat was always or never "
            "chosen. Trust only the sign.",
            stacklevel=4,
        )


def _with_animals(
    pooled: Estimate, design: np.ndarray, offset: np.ndarray, labels: np.ndarray, spread: np.ndarray
) -> dict[str, Any]:
    """The numbers for the card. Animals that differ tell less of the next than their steps do."""
    names, covariance = np.unique(labels), pooled.covariance
    own = (
        [maximise(design[labels == name], offset[labels == name]) for name in names]
        if len(names) > 1
        else [pooled]
    )
    estimates = np.array([each.coefficients for each in own])
    variances = np.array([np.diag(each.covariance) for each in own])
    between = between_variance(estimates, variances)
    shares = 1 / variances / (1 / variances).sum(axis=0)
    excess = between * (shares**2).sum(axis=0) / np.diag(covariance)
    widening = np.sqrt(1 + excess) / spread
    errors = np.where(variances > _UNBOUNDED**2, np.nan, np.sqrt(variances))
    by_animal = np.stack([estimates + 0 * errors, errors], 1) / spread
    known = np.where(np.isnan(by_animal), np.array(None), by_animal).tolist()
    return {
        "estimates": (pooled.coefficients / spread).tolist(),
        "covariance": (covariance * np.outer(widening, widening)).tolist(),
        # Satterthwaite's degrees of freedom: a few animals leave `between` itself in doubt.
        "freedom": (max(len(names) - 1, 1) * (1 + 1 / excess.clip(1e-4)) ** 2).tolist(),
        "between": (np.sqrt(between) / spread).tolist(),
        "by_animal": {
            str(n): {"estimate": e, "se": s} for n, (e, s) in zip(names, known, strict=True)
        },
        "log_likelihood": pooled.log_likelihood,
    }


def _familiarities(block: StepBlock, moves: np.ndarray, about: Mapping[str, Any]) -> np.ndarray:
    found, places = np.empty((len(SUMS), *moves.shape)), about["places"]
    bind(
        _find_familiarities,
        **memory_members(places, about["mean_length"]),
        room=View("room", {"stack_size": Constant(LINES * places)}),
        memory=block.memory.copy(),
        size=size_of(places),
        begins=block.places.view(float),
        times=block.times,
        seconds=about["seconds"],
        moves=np.ascontiguousarray(moves).view(float),
        number=moves.shape[1],
        line=moves.size,
        found=found,
    )(0, len(moves))
    return found


def _find_familiarities(k: Any, first: int, last: int) -> int:
    work = stack_array(k.room)
    for row in range(first, last):
        place, time = (k.begins[2 * row], k.begins[2 * row + 1], 0.0, 0.0), k.times[row]
        recall(k, (k.memory, row * k.size, 1), work, place, time)
        for n in range(row * k.number, (row + 1) * k.number):
            sums = familiarity(k, work, k.moves[2 * n], k.moves[2 * n + 1], time + k.seconds)
            for i in range(len(sums)):
                k.found[i * k.line + n] = sums[i]
    return 0

"""`validate`: do the data look like one more world of the model?"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import rankdata

from supersim.core._errors import ModelError, chosen_seed, whole_number
from supersim.core._model import Model
from supersim.core._units import seconds
from supersim.engine._progress import Progress, Shown
from supersim.engine._swarm import Swarm
from supersim.inference._clock import Clock
from supersim.inference._data import as_data
from supersim.inference._design import Design, Draws
from supersim.inference._diagnostics import assumed, failures
from supersim.inference._matching import matched
from supersim.inference._patterns import Pattern, checked_patterns, measured, usual_patterns
from supersim.inference._posterior import Fit, as_text, opened, wrapped
from supersim.inference._seen import was_fitted

_MOST_KEPT = 5e6  # numbers of the simulated surveys that a result holds


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """Returned by `validate`. Print it for its verdict, or give it to `ss.viz.report`.

    Attributes:
        name: That of the model.
        table: For each pattern: `observed`; `low`, `median` and `high` over the worlds; its `unit`;
            the `verdict`; and whether it was `fitted` to, which makes it no test.
        p_value: The share of worlds whose most extreme pattern is as extreme as the data's.
        level: The share of worlds that each interval holds.
        patterns: Each world's patterns, along `replicate` and `pattern`.
        observed, simulated: The data, and surveys of the worlds made as the data were.
        failed: The number of worlds that failed, and were left out.
        seed: The one that was given, or drawn.
        notes: How the data were matched to the model, what was assumed, and any warnings.
    """

    name: str
    table: pd.DataFrame
    p_value: float
    level: float
    patterns: xr.DataArray
    observed: xr.Dataset
    simulated: xr.Dataset
    failed: int
    seed: int
    notes: tuple[str, ...]

    @property
    def accepted(self) -> bool:
        """Over all the patterns at once. The model's own data pass with the chance `level`."""
        return self.p_value > 1 - self.level + 1e-12

    def __repr__(self) -> str:
        return "\n".join([wrapped(" ".join([self._verdict, *self.notes])), "", as_text(self.table)])

    @property
    def _verdict(self) -> str:
        return (
            f"{self.name} is {'accepted' if self.accepted else 'rejected'} (p = "
            f"{self.p_value:.3f}): {(self.table['verdict'] == 'met').sum()} of {len(self.table)} "
            f"patterns lie within the {self.level:.0%} interval of "
            f"{self.patterns.sizes['replicate']:,} simulated surveys."
        )


def validate(
    model: Model | Fit,
    data: Any,
    patterns: Sequence[Pattern] | None = None,
    *,
    replicates: int = 200,
    spin_up: str | None = None,
    runs: xr.Dataset | None = None,
    level: float = 0.9,
    seed: int | None = None,
    threads: int | None = None,
    progress: Shown = None,
) -> Validation:
    """Compare patterns in the data with those in worlds that are surveyed as the data were.

    Args:
        model: A model, or a fit, whose worlds then differ in their parameters too.
        data: As for `fit`.
        patterns: By default, every built-in one that the data can show. The mean is among them only
            for a series whose observation model fixes its scale.
        replicates: The worlds to survey. The least p-value is 1 / (replicates + 1).
        spin_up: How much earlier to start, so that the worlds forget how they began.
        runs: A result of `ss.run` for this model, to use in place of new worlds. Each world is cut
            into as many pieces as the data's length allows.
        level: The share of worlds that each interval holds.
        seed, threads, progress: As in `ss.run`.
    """
    (model, fit), data = opened(model), as_data(data)
    if not (isinstance(level, float) and 0.5 <= level < 1):
        raise ModelError(f"level must be from 0.5 to below 1, such as 0.9, but got {level!r}.")
    early = seconds(spin_up, "spin_up", allow_zero=True) if spin_up else 0.0
    if early and (model.start is not None or data._start is not None):
        raise ModelError("The run has a start, so it takes no spin_up. Make that start earlier.")
    clock = fit._clock if fit and not early else None
    design = matched(model, data, clock=clock, spin_up=early)
    known = [n for n, o in model.observations.items() if fit or o.error != "index" or o.scale]
    patterns = (
        usual_patterns(design, known) if patterns is None else checked_patterns(patterns, design)
    )
    if not patterns:
        raise ModelError("Too few points: the data show no pattern. They need three or more times.")
    seed, fewest = chosen_seed(seed), round(1 / (1 - level))
    rng, notes = np.random.default_rng(seed), list(design.notes)
    if runs is None:
        swarm, replicates = Swarm(model, threads), whole_number(replicates, "replicates", fewest)
        draws = fit._arrays(replicates) if fit else {}
        with Progress(f"Validating {model.name}", replicates * len(design.times), progress) as bar:
            parts = design.states(swarm, draws, replicates, rng, bar.add)
            found, surveys, failed = _surveyed(parts, design, patterns, rng)
        trouble = [*failures(swarm.failures, replicates)]
    else:
        found, surveys, failed = _surveyed(_pieces(runs, design, early), design, patterns, rng)
        trouble = []
    if not found:
        raise ModelError(f"No world lasted through the data. {' '.join(trouble)}".strip())
    simulated, observed = (
        np.concatenate(found),
        measured(patterns, design, design.observed[None])[0],
    )
    if len(simulated) < fewest:
        trouble.append(
            f"{len(simulated)} surveys are too few to reject any model. Run more worlds."
        )
    trouble += [] if fit else assumed(model, design.series)
    for text in trouble:
        warnings.warn(text, stacklevel=2)
    if exact := [name for name in design.series if name not in model.observations]:
        notes.append(f"No error of observation was added to {' or '.join(exact)}.")
    table = _table(observed, simulated, level).set_axis(
        pd.Index([p.name for p in patterns], name="pattern")
    )
    table.insert(4, "unit", [pattern._unit(design) for pattern in patterns])
    table["fitted"] = [
        p._is_fitted or was_fitted(design, p._names(design), (p.name, p._identity))
        for p in patterns
    ]
    return Validation(
        model.name,
        table,
        _p_value(observed, simulated),
        level,
        xr.DataArray(simulated, {"pattern": table.index.to_numpy(str)}, ("replicate", "pattern")),
        design.dataset(design.observed),
        design.dataset(np.concatenate(surveys), "replicate"),
        failed,
        seed,
        (*notes, *trouble),
    )


def _surveyed(
    parts: Iterator[tuple[np.ndarray, Draws]],
    design: Design,
    patterns: Sequence[Pattern],
    rng: np.random.Generator,
) -> tuple[list[np.ndarray], list[np.ndarray], int]:
    """In blocks, the patterns of the worlds that lasted and some of their counts; and the rest."""
    surveys: list[np.ndarray] = []
    found, failed = [], 0
    for states, draws in parts:
        has_lasted = design.has_lasted(states)
        counts = design.counts(states, draws, rng)[has_lasted]
        failed += int((~has_lasted).sum())
        found += [measured(patterns, design, counts)] if len(counts) else []
        surveys += [counts] if sum(s.size for s in surveys) < _MOST_KEPT else []
    return found, surveys, failed


def _table(observed: np.ndarray, simulated: np.ndarray, level: float) -> pd.DataFrame:
    """A pattern that almost no world has, as a cycle of animals that died out, is missed."""
    tail, share = (1 - level) / 2, np.isfinite(simulated).mean(axis=0)
    low, median, high = _quantiles(simulated, [tail, 0.5, 1 - tail])
    slack = 1e-9 * abs(observed)
    cases = {
        "not in the data": ~np.isfinite(observed),
        "not in the model": share < 1 - level,
        "model too high": observed + slack < low,
        "model too low": observed - slack > high,
    }
    verdict = np.select(list(cases.values()), list(cases), "met")
    return pd.DataFrame(
        {"observed": observed, "low": low, "median": median, "high": high, "verdict": verdict}
    )


def _quantiles(values: np.ndarray, shares: list[float]) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # where none has any
        return np.nanquantile(np.where(np.isfinite(values), values, np.nan), shares, axis=0)


def _p_value(observed: np.ndarray, simulated: np.ndarray) -> float:
    """The data are ranked as one more world, so the test is exact however the patterns are related.

    A world is as extreme as its most extreme rank. Many share the outermost, and those are ordered
    by how far out they lie.
    """
    pooled = np.vstack([simulated, observed])
    pooled[~np.isfinite(pooled)] = np.nan
    is_lost = np.isnan(pooled)
    sides = [rankdata(sign * pooled, "max", axis=0, nan_policy="omit") for sign in (1, -1)]
    rank = np.where(is_lost, is_lost.sum(axis=0), np.minimum(*sides)).min(axis=1)
    low, median, high = _quantiles(pooled, [0.1, 0.5, 0.9])
    reach = np.where(pooled > median, high - median, median - low) + 1e-9 * abs(median) + 1e-300
    with np.errstate(over="ignore"):
        distance = np.nan_to_num(abs(pooled - median) / reach)
    is_odd = (is_lost == is_lost.mean(axis=0).round()) == 0  # it alone has, or lacks, the pattern
    rarest = np.minimum(is_lost.sum(axis=0), (~is_lost).sum(axis=0))
    distance = np.where(is_odd & (rarest == 1), np.inf, distance).max(axis=1)
    return float(((rank < rank[-1]) | ((rank == rank[-1]) & (distance >= distance[-1]))).mean())


def _pieces(runs: xr.Dataset, design: Design, spin_up: float) -> Iterator[tuple[np.ndarray, Draws]]:
    if not (isinstance(runs, xr.Dataset) and "failed" in runs and "time" in runs.dims):
        raise ModelError(
            "runs must be a result of ss.run, with its variable `failed` and its times."
        )
    model, dims, began = design.model, runs["failed"].dims, design.model._calendar.start
    own = Clock(began.isoformat(), "day", model.calendar) if began else Clock(0.0, runs.time.units)
    recorded, times = own.seconds(runs.time.values), design.times
    interval = float(np.diff(times).min()) if len(times) > 1 else np.inf
    times = model._steps.rounded(times) if model._steps.follow_calendar else times
    slack = min(interval / 2, max(model._dt or 0, 0.02 * min(interval, times[-1]), 1e-3))
    if times[-1] > recorded[-1] + slack:
        raise ModelError(
            f"The data have dates outside the run: {design.clock.show(times[-1])} is after its "
            f"end, {design.clock.show(recorded[-1])}. Run for longer, or leave out later rows."
        )
    arrays = []
    for series in design.series.values():
        if series.record not in runs:
            raise ModelError(
                f"The runs do not hold {series.record} as a variable. Record it, or leave out "
                "runs=."
            )
        values = runs[series.record].transpose(*dims, "time", ...).values
        arrays.append(series.picked(values.reshape(runs["failed"].size, len(recorded), -1)))
    varied = [name for name in model.parameters if name in runs.coords]
    draws = {
        n: runs[n].broadcast_like(runs["failed"]).transpose(*dims).values.ravel() for n in varied
    }
    # Without a spin-up or with dates, the data belong to one stretch of the run and to no other.
    stride = np.ptp(times) + interval if spin_up and len(times) > 1 else recorded[-1] + 2 * slack
    for shift in np.arange(0, recorded[-1] - times[-1] + slack, stride):
        rows = np.searchsorted((recorded[1:] + recorded[:-1]) / 2, times + shift)
        if (is_far := abs(recorded[rows] - times - shift) > slack).any():
            if shift:
                continue
            moment = design.clock.show(times[is_far.argmax()])
            raise ModelError(f"The runs have no record near {moment}. Record them more often.")
        yield design.from_records(arrays, recorded, rows, shift), draws

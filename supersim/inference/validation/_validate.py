"""`validate`: do the data look like one more world of the model?"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim import Model, ModelError
from supersim.core import chosen_seed, whole_number
from supersim.core.units import seconds
from supersim.engine import BatchRunner
from supersim.engine.loop import Progress, ShowProgress
from supersim.inference._sentences import as_text, wrapped
from supersim.inference.fitting._diagnostics import assumed_errors, failed_worlds
from supersim.inference.fitting._posterior import Fit, model_and_fit
from supersim.inference.patterns._patterns import Pattern
from supersim.inference.validation import _ranking, _verdict
from supersim.inference.validation._statistics import SurveyStatistics
from supersim.surveys import DataClock, Design, Draws, as_data, matched, nearest

_MOST_KEPT = 5e6  # numbers of the simulated surveys that a result holds


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """Returned by `validate`. Print it for its verdict, or give it to `ss.viz.report`.

    Attributes:
        name: That of the model.
        verdict: "rejected", "not rejected", or "cannot tell" where there is too little to go on.
        sentences: The verdict in words: what was tested, and by how much the model differs.
        differences: Such a sentence for each pattern, by its name.
        table: For each pattern: `observed`; `low`, `median` and `high` over the worlds; its `unit`;
            the `verdict`; and whether it was `fitted` to, which makes it no test.
        p_value: The share of the surveys, with the data among them, whose patterns taken together
            are as unusual as the data's.
        level: The share of worlds that each interval holds.
        patterns: Each world's patterns, along `replicate` and `pattern`.
        observed, simulated: The data, and surveys of the worlds made as the data were.
        failed: The number of worlds that failed, and were left out.
        seed: The one that was given, or drawn.
        notes: How the data were matched to the model, what was assumed, and any warnings.
    """

    name: str
    verdict: str
    sentences: tuple[str, ...]
    differences: Mapping[str, str]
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
        """Whether the verdict is "not rejected". That is no proof of the model."""
        return self.verdict == "not rejected"

    def __repr__(self) -> str:
        said = (" ".join(self.sentences), " ".join(self.notes))
        return "\n\n".join([*map(wrapped, said), as_text(self.table)])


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
    progress: ShowProgress = None,
) -> Validation:
    """Compare patterns in the data with those in worlds that are surveyed as the data were.

    A true model is rejected with a chance of at most 1 - `level`, however many patterns there are.

    Args:
        model: A model, or a fit, whose worlds then differ in their parameters too.
        data: As for `fit`.
        patterns: By default, every built-in one that means something in these data, the counts one
            by one, and the survey as a whole. The level of an index of unknown scale is left out.
        replicates: The worlds to survey. The least p-value is 1 / (replicates + 1).
        spin_up: How much earlier to start, so that the worlds forget how they began. Timing is then
            tested only if the model has seasons.
        runs: A result of `ss.run` for this model, to use in place of new worlds. Each world is cut
            into as many pieces as the data's length allows.
        level: The share of worlds that each interval holds.
        seed, threads, progress: As in `ss.run`.
    """
    model, fit = model_and_fit(model)
    data = as_data(data, model)
    if not (isinstance(level, float) and 0.5 <= level < 1):
        raise ModelError(f"level must be from 0.5 to below 1, such as 0.9, but got {level!r}.")
    early = seconds(spin_up, "spin_up", allow_zero=True) if spin_up else 0.0
    if early and (model.start is not None or data._start is not None):
        raise ModelError("The run has a start, so it takes no spin_up. Make that start earlier.")
    clock = fit._clock if fit and not early else None
    design = matched(model, data, clock=clock, follows_fit=True, spin_up=early)
    statistics = SurveyStatistics(design, patterns, is_spun_up=bool(early))
    seed, fewest = chosen_seed(seed), round(1 / (1 - level))
    rng, notes = np.random.default_rng(seed), list(design.notes)
    if runs is None:
        runner = BatchRunner(model, threads)
        replicates = whole_number(replicates, "replicates", fewest)
        draws = fit._arrays(replicates) if fit else {}
        with Progress(f"Validating {model.name}", replicates * len(design.times), progress) as bar:
            parts = design.states(runner, draws, replicates, rng, bar.add)
            surveys, failed = _surveyed(parts, design, statistics, rng)
        problems = [*failed_worlds(runner.failures, replicates)]
    else:
        surveys, failed = _surveyed(_pieces(runs, design, early), design, statistics, rng)
        problems = []
    if not surveys:
        raise ModelError(f"No world lasted through the data. {' '.join(problems)}".strip())
    problems += [] if fit else assumed_errors(model, design.series)
    for text in problems:
        warnings.warn(text, stacklevel=2)
    if exact := [name for name in design.series if name not in model.observations]:
        notes.append(f"No error of observation was added to {' or '.join(exact)}.")
        if patterns is None and not all(design.series[name].is_tracks for name in exact):
            notes.append("If the data are only in proportion to the truth, use the error 'index'.")

    found = statistics.finished(level)
    values = np.column_stack([one.values for one in found])
    # Each survey is tested on what would be shown if it were the data, which keeps the test exact.
    is_shown = np.column_stack([np.broadcast_to(one.is_shown, len(values)) for one in found])
    is_shown |= is_shown.mean(axis=0) >= 0.5
    rarities = _ranking.rarity(values, np.array([one.is_upper for one in found]))
    p_values, rows = _ranking.p_values(rarities, is_shown), np.flatnonzero(is_shown[-1])
    shown = [found[k] for k in rows]
    table = _verdict.tabulated(shown, level)
    names = table.index.to_numpy(str)
    verdict, headline = _verdict.reached(statistics, table, p_values, level)
    return Validation(
        model.name,
        verdict,
        (headline, *_verdict.explained(shown, table, rarities[-1, rows], level, verdict)),
        _verdict.differences(shown, table),
        table,
        float(p_values[-1]),
        level,
        xr.DataArray(values[:-1, rows], {"pattern": names}, ("replicate", "pattern")),
        design.dataset(design.observed),
        design.dataset(np.concatenate(surveys), "replicate"),
        failed,
        seed,
        (*notes, *statistics.notes, *problems),
    )


def _surveyed(
    parts: Iterator[tuple[np.ndarray, Draws]],
    design: Design,
    statistics: SurveyStatistics,
    rng: np.random.Generator,
) -> tuple[list[np.ndarray], int]:
    """Measure the worlds that lasted. It returns some of their counts, and the number of others."""
    surveys: list[np.ndarray] = []
    failed = 0
    for states, draws in parts:
        has_lasted = design.has_lasted(states)
        counts = design.counts(states, draws, rng)[has_lasted]
        failed += int((~has_lasted).sum())
        if len(counts):
            statistics.add(counts, states[has_lasted])
            surveys += [counts] if sum(s.size for s in surveys) < _MOST_KEPT else []
    return surveys, failed


def _pieces(runs: xr.Dataset, design: Design, spin_up: float) -> Iterator[tuple[np.ndarray, Draws]]:
    if not (isinstance(runs, xr.Dataset) and "failed" in runs and "time" in runs.dims):
        raise ModelError(
            "runs must be a result of ss.run, with its variable `failed` and its times."
        )
    model, dims, began = design.model, runs["failed"].dims, design.model._calendar.start
    own = (
        DataClock(began.isoformat(), "day", model.calendar)
        if began
        else DataClock(0.0, runs.time.units)
    )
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
        rows = nearest(recorded, times + shift)
        if (is_far := abs(recorded[rows] - times - shift) > slack).any():
            if shift:
                continue
            moment = design.clock.show(times[is_far.argmax()])
            raise ModelError(f"The runs have no record near {moment}. Record them more often.")
        yield design.from_records(arrays, recorded, rows, shift), draws

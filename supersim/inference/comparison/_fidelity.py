"""`fidelity`: does one model give the same ecology as another, and at what cost?"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim import Model, ModelError, Simulation
from supersim.core import chosen_seed, suggest, whole_number
from supersim.core.model import StudentProcess
from supersim.core.units import Unit, convert, parse_unit, seconds, time_unit
from supersim.engine.loop import Progress, ShowProgress
from supersim.inference.comparison._classifier import classified
from supersim.inference.comparison._compared import Compared, swapped
from supersim.inference.comparison._fidelity_report import Fidelity
from supersim.inference.comparison._paired_statistics import (
    ERROR_RATE,
    FEWEST_TO_PASS,
    MARGINS,
    Phrase,
    ReportRow,
    Statistic,
    judged,
)
from supersim.inference.comparison._perturbed_runs import (
    RunPlan,
    Runs,
    chosen_disturbance,
    fresh_seed,
    paired_runs,
)
from supersim.inference.comparison._series_statistics import PairedSeries, of_series, paired_series
from supersim.inference.comparison._summary_statistics import of_summaries
from supersim.inference.comparison._worst_setting import ROUNDS, searched
from supersim.inference.fitting._problem import has_individuals
from supersim.learned.training import ranges_of

_RECORDS = 200
_FEWEST_SETTINGS = 8  # in a round of the search


def fidelity(
    reference: Model,
    candidate: Model,
    outputs: Iterable[str] | str | None = None,
    *,
    duration: str | None = None,
    spin_up: str | None = None,
    replicates: int = 100,
    margins: Mapping[str, float] | None = None,
    disturbance: str | Callable[[Simulation], Any] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    memory: str | None = None,
    progress: ShowProgress = None,
) -> Fidelity:
    """Run two models on the same random numbers, and compare the candidate with the reference.

    It compares series, maps, the use of fields, steps, traits and turnover. A statistic has
    "passed" if the whole interval of its difference lies within the margin, and has "failed" if
    none of it does. Otherwise it is "unclear", which is no pass. A candidate that differs only in
    its random numbers is failed in at most 5% of reports.

    Args:
        outputs: The series to compare, with their maps and steps. By default, all the totals,
            outputs and traits that both models have.
        duration: How long each world is followed. By default, the reference's own.
        spin_up: Time that is run first and left out.
        replicates: The pairs of worlds.
        margins: By kind, such as "abundance", or by row, such as "abundance(hare)". By default
            0.05 for abundance and response, 0.1 for period and extinction, and 0.2 for
            variability. The manual lists the others. Most are shares of the reference's value.
        disturbance: A field or species that is halved midway, in a copy of each world. By default,
            the first that changes. Or a function that edits a `Simulation`.
        vary: For some parameters, a (low, high) that is searched for the candidate's worst setting.
            By default, the ranges over which its students were trained. Give {} for no search.
        seed, threads, memory, progress: As in `ss.run`.
    """
    models = reference, candidate
    for model in models:
        if not isinstance(model, Model):
            raise ModelError(f"fidelity compares two ss.Models, but got {model!r:.60}.")
    if (duration := duration or reference.duration) is None:
        raise ModelError("fidelity needs a length of run. Give duration=, such as '20 year'.")
    compared, seed = Compared.of(reference, candidate, outputs), chosen_seed(seed)
    length, step = seconds(duration, "duration"), max(reference._dt or 0, candidate._dt or 0)
    stride = math.ceil(length / step / _RECORDS - 1e-9) if step else 1
    # Never past the duration's last step, where a forcing's data may end.
    records = math.floor((length / step + 0.5) / stride + 1e-9) if step else _RECORDS
    if records < 4:
        raise ModelError(f"{duration} is under four steps, which is too short to compare.")
    lead = seconds(spin_up, "spin_up", allow_zero=True) if spin_up else 0.0
    plan = RunPlan(compared, lead, step or length / _RECORDS, stride, records, threads, memory)
    limits, pairs = _margins(margins), whole_number(replicates, "replicates", 2)
    disturb, description = chosen_disturbance(reference, candidate, disturbance)
    ranges, unit = _ranges(reference, candidate, vary), time_unit(duration)
    tried = max(_FEWEST_SETTINGS, pairs // 2, min(pairs, 4 * _FEWEST_SETTINGS)) // 2 * 2
    work = (1 + bool(ranges)) * pairs * (lead + 1.5 * plan.length)
    work += bool(ranges) * ROUNDS * tried * (lead + plan.length)

    with Progress("Comparing", 2 * work, progress) as bar:

        def report(pair: tuple[Model, Model], own_seed: int) -> Fidelity:
            runs = paired_runs(pair, plan, pairs, own_seed, bar, disturb)
            rate = ERROR_RATE / (1 + bool(ranges))
            found = _report(pair, runs, plan, unit, limits, rate, description)
            setting = {name: float(pair[0].parameters[name].value) for name in ranges}
            return replace(found, seed=own_seed, setting=setting, _where=_at(reference, setting))

        found = report(models, seed)
        if not ranges:
            return _checked(found, limits)
        search = searched(
            reference,
            ranges,
            tried,
            seed,
            lambda draws, own: paired_runs(models, plan, tried, own, bar, draws=draws),
            lambda first, second: _statistics(first, second, reference, plan, unit)[0],
            limits,
        )
        there = reference._with_own(search.worst), candidate._with_own(search.worst)
        worst = report(there, fresh_seed(seed, "worst"))
    spans = " and ".join(f"{name} from {a:.4g} to {b:.4g}" for name, (a, b) in ranges.items())
    note = f"{len(search.is_suspect)} settings of {spans} were searched for the worst."
    found = replace(
        found,
        notes=(*found.notes, note),
        worst=replace(worst, _where=f"{worst._where}, its worst setting"),
        searched=pd.DataFrame(search.settings | {"suspect": search.is_suspect}),
    )
    return _checked(found, limits)


def _statistics(
    first: Runs, second: Runs, model: Model, plan: RunPlan, unit: Unit
) -> tuple[list[Statistic], list[PairedSeries]]:
    series = paired_series(first, second, model, plan, unit)
    found = [*of_series(series, first, second, model, plan)]
    found += of_summaries(first, second, model, plan.compared)
    return found + _failures(first, second), series


def _failures(first: Runs, second: Runs) -> list[Statistic]:
    words = [Phrase.of_share("the risk that a run fails")]
    both = first.failed * 1.0, second.failed * 1.0
    return [Statistic("failure", "", *both, words, is_event=True)] * bool(np.any(both))


def _report(
    models: tuple[Model, Model],
    runs: tuple[Runs, Runs],
    plan: RunPlan,
    unit: Unit,
    margins: Mapping[str, float],
    error_rate: float,
    disturbance: str,
) -> Fidelity:
    (first, second), reference = runs, models[0]
    is_whole, statistics = ~(first.failed | second.failed), _failures(first, second)
    if (pairs := int(is_whole.sum())) >= 2:
        whole = first.of(is_whole), second.of(is_whole)
        found, series = _statistics(*whole, reference, plan, unit)
        statistics += found
        if found and pairs >= FEWEST_TO_PASS:
            statistics.append(classified(found, series, whole, margins))
    is_random = any(map(_is_random, models, runs))
    each = (judged(s, margins, error_rate / len(statistics), is_random) for s in statistics)
    rows = {s.row: row for s, row in zip(statistics, each, strict=True) if row}
    reasons = list(plan.compared.unseen)
    if failed := len(is_whole) - pairs:
        reasons.append(f"A world failed in {failed} of the pairs.")
    if is_random and pairs < FEWEST_TO_PASS:
        reasons.append(f"Random models need at least {FEWEST_TO_PASS} pairs of worlds to pass.")
    if not rows:
        reasons.append("Nothing changes in either model, so there is nothing to compare.")
    table = pd.DataFrame(
        list(rows.values()), pd.Index(list(rows), name="statistic"), ReportRow._fields
    )
    by_model = {
        name: (
            ("model", "replicate", "time"),
            np.stack([first.series[name], second.series[name]]),
            {"units": reference._recordable[base].unit.text},
        )
        for name in first.series
        if (base := name.partition("[")[0]) in plan.compared.series
    }
    times = ("time", plan.times / unit.scale, {"units": unit.text})
    cost = float(f"{second.seconds / first.seconds:.2g}")
    notes = (
        f"Midway, in a copy of each world, {disturbance}.",
        "Intervals are 95%. In the table, most differences are shares of the reference's value.",
        f"The candidate takes {cost:,g} times as long as the reference.",
    )
    return Fidelity(
        reference.name,
        table.drop(columns="finding"),
        {"reference": first.seconds, "candidate": second.seconds},
        failed,
        xr.Dataset(by_model, {"model": ["reference", "candidate"], "time": times}),
        0,
        notes,
        table["finding"].to_dict(),
        tuple(reasons),
    )


def _is_random(model: Model, runs: Runs) -> bool:
    """Animals start at random places, and a user's process may draw numbers without saying so."""
    return (
        has_individuals(model)
        or any(model._declarations[p.name].is_random for p in model.processes)
        or any(np.nanmax(abs(v - v[0]), initial=0) > 0 for v in runs.series.values())
    )


def _checked(found: Fidelity, margins: Mapping[str, float]) -> Fidelity:
    rows = {*found.table.index, *(found.worst.table.index if found.worst else ())}
    if not rows:
        raise ModelError(" ".join(found.reasons))
    for name in sorted(margins.keys() - MARGINS.keys() - rows) if not found.failed else ():
        raise _no_statistic(name, [*MARGINS, *rows])
    return found


def _margins(given: Any) -> dict[str, float]:
    if not isinstance(given, Mapping | None):
        raise ModelError(f"margins go by name, as in {{'abundance': 0.1}}, but got {given!r}.")
    found = {}
    for name, value in (given or {}).items():
        if str(name).partition("(")[0] not in MARGINS:
            raise _no_statistic(name, MARGINS)
        found[name] = convert(value, parse_unit("1"), f"The margin of {name}")
        if not found[name] > 0:
            raise ModelError(f"The margin of {name} must be more than 0, but got {value!r}.")
    return found


def _no_statistic(name: str, known: Iterable[str]) -> ModelError:
    return ModelError(f"There is no statistic {name!r} to give a margin. {suggest(name, known)}")


def _ranges(reference: Model, candidate: Model, vary: Any) -> dict[str, list[float]]:
    """Of a student's parameters, only those that both models have at one value are varied."""
    if vary is not None:
        found = ranges_of(reference, vary)
        for name in (n for n in found if candidate._unit(n).scale != reference._unit(n).scale):
            raise ModelError(f"To vary {name}, declare it in the same unit in both models.")
        return found
    mine, theirs = reference._exact_values, candidate._exact_values
    return {
        name: [float(reference._unit(name).from_si(end)) for end in ends]
        for process in swapped(candidate, reference)
        if isinstance(process, StudentProcess)
        for name, ends in process._trained_ranges(candidate).items()
        if name in mine
        and mine[name] == theirs.get(name)
        and not isinstance(reference.parameters[name].value, str)
    }


def _at(model: Model, setting: Mapping[str, float]) -> str:
    values = (f"{n} = {model._unit(n).show(float(f'{v:.4g}'))}" for n, v in setting.items())
    return f"at {' and '.join(values)}" * bool(setting)

"""The fidelity report: does one model give the same ecology as another, and at what cost?"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim.core._errors import ModelError, chosen_seed, suggest, whole_number
from supersim.core._model import Model
from supersim.core._units import convert, parse_unit, seconds, time_unit
from supersim.engine._progress import Progress, Shown
from supersim.engine._simulation import Simulation
from supersim.inference._paired_statistics import judged, statistics
from supersim.inference._posterior import as_text, wrapped
from supersim.inference._shaken_runs import chosen_disturbance, followed

#: All chosen. Those of the first three are shares of the reference's value.
MARGINS = {
    "abundance": 0.05,
    "variability": 0.2,
    "period": 0.1,
    "pattern": 0.05,
    "extinction": 0.1,
    "response": 0.05,
}
_RECORDS = 200


@dataclass(frozen=True, repr=False, eq=False)
class Fidelity:
    """Returned by `fidelity`. Print it for its verdict, or give it to `ss.viz.report`.

    Attributes:
        name: That of the reference.
        table: For each statistic: its mean in the `reference` and the `candidate`; their
            `difference`, with a 95% interval from `low` to `high`; its `margin`; and a `verdict`.
        seconds: What each model took to run, in this process and without compiling.
        failed: The worlds that failed in either model. Any at all fail the report.
        series: Each output, along `model`, `replicate` and `time`.
        seed: The one that was given, or drawn.
        notes: What the disturbance was, and how to read the differences.
    """

    name: str
    table: pd.DataFrame
    seconds: Mapping[str, float]
    failed: int
    series: xr.Dataset
    seed: int
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether the whole of every interval lies within its margin."""
        return not self.failed and bool((self.table["verdict"] == "passed").all())

    def __repr__(self) -> str:
        return "\n".join([wrapped(" ".join([self._verdict, *self.notes])), "", as_text(self.table)])

    @property
    def _verdict(self) -> str:
        verdicts, cost = (
            self.table["verdict"],
            self.seconds["candidate"] / self.seconds["reference"],
        )
        unclear = (verdicts == "unclear").sum()
        return (
            f"The candidate {'passes' if self.passed else 'does not pass'}: "
            f"{(verdicts == 'passed').sum()} of {len(verdicts)} statistics lie within their "
            f"margins, over {self.series.sizes['replicate']:,} pairs of worlds."
            + f" More replicates would settle {unclear} of the others." * bool(unclear)
            + f" {self.failed} worlds failed." * bool(self.failed)
            + f" It takes {cost:.2g} times as long as the reference."
        )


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
    seed: int | None = None,
    threads: int | None = None,
    memory: str | None = None,
    progress: Shown = None,
) -> Fidelity:
    """Run two models on the same random numbers, and hold the candidate to the reference.

    A statistic has "passed" if the whole interval of its difference lies within the margin, and has
    "failed" if none of it does. Otherwise it is "unclear", which is no pass.

    Args:
        outputs: The series to compare. By default, the totals and outputs that both models have.
        duration: How long each world is followed. By default, the reference's own.
        spin_up: Time that is run first and left out.
        replicates: The pairs of worlds.
        margins: By kind, such as "abundance", or by row, such as "abundance(hare)". By default
            0.05 for abundance, pattern and response, 0.1 for period and extinction, and 0.2 for
            variability. Those of abundance, variability and period are shares of the reference's.
        disturbance: A field or species that is halved midway, in a copy of each world. By default,
            the first that changes. Or a function that edits a `Simulation`.
        seed, threads, memory, progress: As in `ss.run`.
    """
    for model in (reference, candidate):
        if not isinstance(model, Model):
            raise ModelError(f"fidelity compares two ss.Models, but got {model!r:.60}.")
    if (duration := duration or reference.duration) is None:
        raise ModelError("fidelity needs a length of run. Give duration=, such as '20 year'.")
    names, seed = _names(reference, candidate, outputs), chosen_seed(seed)
    factors = {name: _factor(reference, candidate, name) for name in names}
    length, step = seconds(duration, "duration"), max(reference._dt or 0, candidate._dt or 0)
    every = step * math.ceil(length / step / _RECORDS - 1e-9) if step else length / _RECORDS
    # Never past the duration's last step, where a forcing's data may end.
    if (records := math.floor((length + step / 2) / every + 1e-9)) < 4:
        raise ModelError(f"{duration} is under four steps, which is too short to compare.")
    if not isinstance(margins, Mapping | None):
        raise ModelError(f"margins go by name, as in {{'abundance': 0.1}}, but got {margins!r}.")
    limits = {name: _margin(name, value) for name, value in (MARGINS | dict(margins or {})).items()}
    shake, told = chosen_disturbance(reference, candidate, disturbance)
    options: Any = {
        "replicates": whole_number(replicates, "replicates", 2),
        "threads": threads,
        "memory": memory,
    }
    lead = seconds(spin_up, "spin_up", allow_zero=True) if spin_up else 0.0
    with Progress("Comparing", 2 * (lead + 1.5 * records * every), progress) as bar:
        worlds = (Simulation(m, seed=seed, **options) for m in (reference, candidate))
        first, second = (followed(live, names, lead, every, records, shake, bar) for live in worlds)
    for found in (second.series, second.shaken):
        for name, factor in factors.items():
            found[name] *= factor
    unit, is_whole = time_unit(duration), ~(first.failed | second.failed)
    if is_whole.sum() < 2:
        raise ModelError(
            "Fewer than two pairs of worlds ran without failing. Nothing can be compared."
        )
    times = (lead + np.arange(records + 1) * every) / unit.scale
    rows = {
        (row := f"{kind}({name.removesuffix('.total')})"): judged(
            kind, one[is_whole], other[is_whole], limits.get(row, limits[kind])
        )
        for kind, name, one, other in statistics(first, second, reference, times)
    }
    for name in sorted(limits.keys() - MARGINS.keys() - rows.keys()):
        raise ModelError(
            f"There is no statistic {name!r} to give a margin. {suggest(name, [*MARGINS, *rows])}"
        )
    if not rows:
        raise ModelError("Nothing changes in either model, so there is nothing to compare.")
    columns = ["reference", "candidate", "difference", "low", "high", "margin", "verdict"]
    series = {
        name: (
            ("model", "replicate", "time"),
            np.stack([first.series[name], second.series[name]]),
            {"units": reference._recordable[name].unit.text},
        )
        for name in names
    }
    coords = {"model": columns[:2], "time": ("time", times, {"units": unit.text})}
    return Fidelity(
        reference.name,
        pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="statistic"), columns),
        {"reference": first.seconds, "candidate": second.seconds},
        int((~is_whole).sum()),
        xr.Dataset(series, coords),
        seed,
        (
            f"Midway, in a copy of each world, {told}.",
            "Differences of abundance, variability and period are shares of the reference's value.",
        ),
    )


def _names(reference: Model, candidate: Model, outputs: Iterable[str] | str | None) -> list[str]:
    known = [
        name
        for name, output in reference._recordable.items()
        if name in candidate._recordable
        and not output.dims
        and output.statistic not in ("tracks", "pedigree", "budget", "events")
    ]
    if outputs is None:
        usual = [*reference.outputs, *(f"{name}.total" for name in reference.state)]
        return [name for name in usual if name in known]
    given = [outputs] if isinstance(outputs, str) else list(outputs)
    names = [name if name in known else f"{name}.total" for name in given]
    for name in (old for old, new in zip(given, names, strict=True) if new not in known):
        raise ModelError(f"The models do not both have a series {name!r}. {suggest(name, known)}")
    return names


def _factor(reference: Model, candidate: Model, name: str) -> float:
    """What brings the candidate's series to the unit of the reference's."""
    one, other = (model._recordable[name].unit for model in (reference, candidate))
    if not one.fits(other) or one.offset != other.offset:
        raise ModelError(
            f"{name} is in {one.text} in the reference, but in {other.text} in the candidate. "
            "Give it one unit, or leave it out with outputs=."
        )
    return other.scale / one.scale


def _margin(name: str, value: Any) -> float:
    if not (margin := convert(value, parse_unit("1"), f"The margin of {name}")) > 0:
        raise ModelError(f"The margin of {name} must be more than 0, but got {value!r}.")
    return margin

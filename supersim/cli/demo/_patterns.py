"""Patterns of the cycle, measured alike in the records and in the simulated worlds."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from supersim import io, scenarios
from supersim.inference import Pattern, lag, peak_over_trough, period, validate

#: Years left out of every measure, in which the worlds forget how they began.
SPIN_UP = 10

_tuned = partial(Pattern, fitted=True)
_TUNED = [
    _tuned("period", "hare", name="Period (years)"),
    _tuned("lag", "hare", "lynx", name="Lag of lynx (years)"),
    _tuned("amplitude", "hare", over="10 year", name="Hare peak ÷ trough"),
    _tuned("amplitude", "lynx", over="10 year", name="Lynx peak ÷ trough"),
]
_TESTED = [
    Pattern("period", "lynx", name="Lynx period (years)"),
    Pattern("amplitude", "lynx", over="10 year", name="Lynx peak ÷ trough"),
    Pattern("autocorrelation", "lynx", over="5 year", name="Lynx autocorrelation at 5 years"),
    Pattern("autocorrelation", "lynx", over="10 year", name="Lynx autocorrelation at 10 years"),
    Pattern(
        lambda lynx: (np.diff(lynx) > 0).mean(), "lynx", name="Share of years in which lynx rise"
    ),
]


def persists(result: xr.Dataset) -> xr.DataArray:
    return ((result["hare.total"] > 0) & (result["lynx.total"] > 0)).all("time")


def settled(result: xr.Dataset) -> xr.Dataset:
    """The worlds that kept both species, after the spin-up."""
    return result.isel(replicate=persists(result).values, time=slice(SPIN_UP, None))


def headline(result: xr.Dataset) -> dict[str, float]:
    """Medians over the worlds of each whole series."""
    worlds = settled(result)
    pairs = list(zip(worlds["hare.total"].values, worlds["lynx.total"].values, strict=True))
    control = result["control.hare.total"].values[:, SPIN_UP:]
    return {
        "persist": len(pairs),
        "period": float(np.median([period(hare) for hare, _ in pairs])),
        "lag": float(np.median([lag(*pair) for pair in pairs])),
        "amplitude": float(np.median([peak_over_trough(hare) for hare, _ in pairs])),
        "control": float(np.median([peak_over_trough(hare) for hare in control])),
    }


def compare(result: xr.Dataset) -> list[Any]:
    """The rows of both validations. The Mackenzie record is cut to the length of the runs."""
    worlds, rows = result.isel(replicate=persists(result).values), []
    model = scenarios.load("boreal").replace(fitted_to=())  # the tuned patterns are marked above
    for place, name, patterns in (
        ("Hudson's Bay", "hudson_bay_pelts", _TUNED),
        ("Mackenzie", "mackenzie_lynx", _TESTED),
    ):
        record = io.dataset(name).head(result.sizes["time"] - SPIN_UP)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of few worlds
            found = validate(model, record, patterns, runs=worlds, spin_up=f"{SPIN_UP} year")
        table = found.table.assign(
            record=f"{place}, {record.year.min()}–{record.year.max()}",
            difference=list(found.differences.values()),
            conclusion=found.sentences[0],
            is_met=found.table["verdict"] == "met",
        )
        rows += table.reset_index(names="name").itertuples()
    return rows


def peaks(counts: np.ndarray, before: int, after: int) -> list[int]:
    """Years that are the highest within three on each side, and have this many years around."""
    years = range(max(before, 3), len(counts) - max(after, 3))
    return [year for year in years if counts[year] == counts[year - 3 : year + 4].max()]


def peak_delay(hares: np.ndarray, lynx: np.ndarray) -> float:
    """Mean years from a peak of hares to the most lynx in the five years that follow."""
    pairs = zip(np.atleast_2d(hares), np.atleast_2d(lynx), strict=True)
    delays = [b[year : year + 6].argmax() for a, b in pairs for year in peaks(a, 0, 5)]
    return float(np.mean(delays))


def relative(counts: np.ndarray) -> np.ndarray:
    """Over the geometric mean, so that pelts and animals can share an axis."""
    return counts / np.exp(np.log(counts).mean(axis=-1, keepdims=True))

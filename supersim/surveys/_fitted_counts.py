"""Which counts a model was fitted to, told without keeping any of them or their places.

A series is cut into a few blocks of times. Of each a model keeps the times, the number of counts,
and one byte of a hash of the values in order of size. That cannot say what was counted at any time
or place.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from supersim import Model
from supersim.core.model import DIGITS
from supersim.surveys._clock import DataClock
from supersim.surveys._design import Design

_MOST_TIMES, _MOST_BLOCKS = 1000, 4  # of a series that a model remembers
_FEWEST_COUNTS = 10  # for each block, if there are several
_FEWEST_VALUES = 5  # with fewer different ones, as of presences, a hash could be undone by trial


def remembering(
    model: Model,
    observed: Iterable[xr.Dataset],
    parameters: Iterable[str],
    patterns: Sequence[str] | None = None,
    clock: DataClock | None = None,
) -> Model:
    """The model, whose parameters or processes of these names now come from these data.

    Earlier data are forgotten once nothing that they set is left.
    """
    names = list(parameters)
    others = {*model.parameters, *(process.name for process in model.processes)} - set(names)
    records = [
        record | {"parameters": left}
        for record in model.fitted_to
        if (left := [name for name in record["parameters"] if name in others])
    ]
    for data in observed:
        counts = {str(name): _blocks(own) for name, own in data.items()}
        records.append({"parameters": names, "counts": counts})
        records[-1] |= {"patterns": list(patterns)} if patterns else {}
        records[-1] |= {"clock": asdict(clock)} if clock else {}
    return model.replace(fitted_to=records)


def was_fitted(design: Design, series: Iterable[str], pattern: Iterable[str] | None = None) -> bool:
    """Whether the design's model was fitted to any of its counts of these series.

    With the names that a pattern goes by, a fit to other patterns of those counts is left out.
    """
    for record in design.model.fitted_to:
        if pattern is None or not set(record.get("patterns", pattern)).isdisjoint(pattern):
            data = design.dataset(design.observed)
            if any(_may_hold(data[n], own) for n, own in record["counts"].items() if n in series):
                return True
    return False


def among(design: Design, observed: xr.Dataset) -> np.ndarray:
    """For each count of the design, whether it is one of these.

    A series that mostly differs where they overlap is of another place, and agrees by chance.
    """
    found, data = np.zeros(design.observed.shape, bool), design.dataset(design.observed)
    for name in observed.keys() & design.series.keys():
        new, old = (
            own.assign_coords({d: [*map(_text, own[d].values)] for d in own.dims})
            for own in (data[name], observed[name])
        )
        if new.dims == old.dims:
            values = old.drop_duplicates(...).reindex_like(new).values
            is_same = np.isclose(new.values, values, rtol=1e-6, atol=0)
            if is_same.sum() > np.isfinite(new.values + values).sum() / 2:
                found[:, design.columns[str(name)]] = is_same.reshape(len(found), -1)
    return found


def _may_hold(counts: xr.DataArray, blocks: Iterable[Mapping[str, Any]]) -> bool:
    """Counts of the same times are taken for the fitted ones, unless most hashes show otherwise."""
    every, overlaps, matches = _times(counts), False, []
    for known in blocks:
        own = _summary(counts[np.isin(every, re.findall("." * DIGITS, known["times"]))])
        overlaps |= own["number"] > 0
        if own | {"hash": known["hash"]} == known and (own["hash"] or known["hash"]):
            matches.append(own["hash"] == known["hash"])
    return overlaps and 2 * sum(matches) >= len(matches)


def _blocks(counts: xr.DataArray) -> list[dict[str, Any]]:
    """Of a long series it keeps the times whose hashes are lowest, which are an even sample."""
    counts = counts.dropna("time", how="all")
    rows = np.sort(np.argsort(_times(counts))[:_MOST_TIMES])
    number = min(_MOST_BLOCKS, len(rows), int(counts[rows].count()) // _FEWEST_COUNTS)
    return [_summary(counts[part]) for part in np.array_split(rows, max(number, 1))]


def _summary(counts: xr.DataArray) -> dict[str, Any]:
    """Files hold these, so they must never change. A value counts to about seven digits."""
    with np.errstate(over="ignore"):
        values = counts.values[counts.notnull().values].astype("<f4") + 0  # which turns -0 into 0
    is_varied = len(np.unique(values)) >= _FEWEST_VALUES
    digest = hashlib.sha256(np.sort(values).tobytes()).hexdigest()[:2] if is_varied else ""
    times = "".join(_times(counts.dropna("time", how="all")))
    return {"times": times, "number": len(values), "hash": digest}


def _times(counts: xr.DataArray) -> np.ndarray:
    hashes = (hashlib.sha256(_text(time).encode()).hexdigest() for time in counts.time.values)
    return np.array([digest[:DIGITS] for digest in hashes], str)


def _text(label: Any) -> str:
    if isinstance(label, np.datetime64) or hasattr(label, "calendar"):
        return str(label)[:19].replace(" ", "T")  # to the second
    return f"{label:.10g}" if isinstance(label, float) else str(label)

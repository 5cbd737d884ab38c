"""Which counts a model was fitted to, told from digests and not from the counts themselves.

A count's digest is a hash of its time and place, and then one hexadecimal digit of a hash that
includes its value. One value in 16 shares that digit: enough to tell one series from another, and
too little to read a count back unless it is known to be one of a few.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from supersim.core._fitted import DIGITS
from supersim.core._model import Model
from supersim.inference._design import Design

_MOST = 1000  # counts of a series that a model remembers


def remembering(
    model: Model,
    observed: Iterable[xr.Dataset],
    parameters: Iterable[str],
    patterns: Sequence[str] | None = None,
) -> Model:
    """The model, whose parameters or processes of these names now come from these data.

    Earlier data are forgotten once nothing that they set is left. Of a long series it keeps the
    lowest digests, which are a sample that is spread evenly over its times and places.
    """
    names = list(parameters)
    others = {*model.parameters, *(process.name for process in model.processes)} - set(names)
    records = [
        record | {"parameters": left}
        for record in model.fitted_to
        if (left := [name for name in record["parameters"] if name in others])
    ]
    for data in observed:
        lowest = {str(name): np.sort(_counted(counts))[:_MOST] for name, counts in data.items()}
        counts = {name: "".join(f"{d:0{DIGITS}x}" for d in own) for name, own in lowest.items()}
        records.append({"parameters": names, "counts": counts})
        records[-1] |= {"patterns": list(patterns)} if patterns else {}
    return model.replace(fitted_to=records)


def was_fitted(design: Design, series: Iterable[str], pattern: Iterable[str] | None = None) -> bool:
    """Whether the design's model was fitted to any of its counts of these series.

    With the names that a pattern goes by, a fit to other patterns of those counts is left out.
    """
    for record in design.model.fitted_to:
        if pattern is None or not set(record.get("patterns", pattern)).isdisjoint(pattern):
            known = {n: _parsed(text) for n, text in record["counts"].items() if n in series}
            if _matching(design, known).any():
                return True
    return False


def among(design: Design, observed: xr.Dataset) -> np.ndarray:
    """For each count of the design, whether it is one of these."""
    return _matching(design, {str(name): _counted(counts) for name, counts in observed.items()})


def _matching(design: Design, known: Mapping[str, np.ndarray]) -> np.ndarray:
    """A series that mostly differs where they overlap is of another place, and agrees by chance."""
    found, data = np.zeros(design.observed.shape, bool), design.dataset(design.observed)
    for name in known.keys() & design.series.keys():
        new, is_counted = _digests(data[name]), data[name].notnull().values
        is_same = np.isin(new, known[name]) & is_counted
        if is_same.sum() > (np.isin(new >> 4, known[name] >> 4) & is_counted).sum() / 2:
            found[:, design.columns[name]] = is_same.reshape(len(found), -1)
    return found


def _counted(counts: xr.DataArray) -> np.ndarray:
    return _digests(counts)[counts.notnull().values]


def _parsed(text: str) -> np.ndarray:
    return np.array([int(text[k : k + DIGITS], 16) for k in range(0, len(text), DIGITS)], np.uint64)


def _digests(counts: xr.DataArray) -> np.ndarray:
    """Files hold these, so they must never change. A value counts to about seven digits."""
    keys = np.zeros((), np.uint64)
    for dim in counts.dims:
        keys = _mixed(keys[..., None] ^ np.array([*map(_hashed, counts[dim].values)], np.uint64))
    with np.errstate(over="ignore"):
        values = (counts.values.astype(np.float32) + 0).view(np.uint32)  # adding 0 turns -0 into 0
    return keys >> (68 - 4 * DIGITS) << 4 | _mixed(keys ^ values) >> 60


def _hashed(label: Any) -> int:
    if isinstance(label, np.datetime64) or hasattr(label, "calendar"):
        label = str(label)[:19].replace(" ", "T")  # to the second
    text = f"{label:.10g}" if isinstance(label, float) else str(label)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def _mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64's mixer."""
    words = (words ^ words >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> 27) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> 31

"""Time series as a neural term is fitted to them: by field, on a scale where errors are even."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from supersim import Model, ModelError
from supersim.core.model import source_of
from supersim.core.units import Unit, parse_unit
from supersim.surveys import Design, as_data, matched

_FEWEST = 3  # times at which each field is counted, in each series
_SHIFT = 3 / 8  # keeps the square root of a count smooth at zero
_KINDS = {"lognormal": "log", "index": "log", "normal": "plain"}  # the others are counts


@dataclass(frozen=True)
class ErrorScale:
    """From a field's value in its unit to a level, whose errors are the same at any size."""

    kind: str
    #: The data for each unit of the field.
    factor: float = 1.0

    def level(self, value: Tensor) -> Tensor:
        value = value * self.factor
        if self.kind == "log":
            return value.clamp(min=1e-300).log()
        return (value + _SHIFT).clamp(min=1e-12).sqrt() if self.kind == "root" else value

    def value(self, level: Tensor) -> Tensor:
        if self.kind == "log":
            return level.exp() / self.factor
        return (level.square() - _SHIFT if self.kind == "root" else level) / self.factor


@dataclass(frozen=True)
class CountSeries:
    #: Seconds since the start of the run.
    times: np.ndarray
    #: For each field, its levels of shape (times, counts), with NaN in the gaps.
    levels: list[np.ndarray]


def designs_of(model: Model, data: Any) -> list[Design]:
    """One for each separate series in the data."""
    if not (designs := [matched(model, as_data(part)) for part in _parts(data)]):
        raise ModelError("There are no data. Give a file, a table or a Dataset, or a list of them.")
    return designs


def series_of(
    designs: Sequence[Design], fields: Sequence[str]
) -> tuple[list[CountSeries], list[ErrorScale]]:
    """The series of each design, and the scale of each field."""
    model, scales, levels = designs[0].model, [], []
    for field in fields:
        names = [_name(design, field) for design in designs]
        unit = parse_unit(model.state[field].unit)  # type: ignore[union-attr]
        counts = [_counts(d, name, unit) for d, name in zip(designs, names, strict=True)]
        scales.append(scale := _scale(model, names[0], np.concatenate(counts, axis=None)))
        levels.append([scale.level(torch.tensor(own) / scale.factor).numpy() for own in counts])
    return [CountSeries(d.times, [own[k] for own in levels]) for k, d in enumerate(designs)], scales


def _parts(data: Any) -> Iterator[Any]:
    """A result holds a series for each replicate and swept value."""
    if isinstance(data, list | tuple):
        for item in data:
            yield from _parts(item)
    elif isinstance(data, xr.Dataset | xr.DataArray):
        dims = [dim for dim in data.dims if dim not in ("time", "site")]
        for place in itertools.product(*(range(data.sizes[dim]) for dim in dims)):
            yield data.isel(dict(zip(dims, place, strict=True)), drop=True)
    else:
        yield data


def _name(design: Design, field: str) -> str:
    outputs = design.model._recordable
    names = [
        name
        for name, series in design.series.items()
        if (output := source_of(series.record, outputs)) and output.source == field
        if not output.flows
    ]
    if len(names) > 1:
        raise ModelError(f"{' and '.join(names)} both count {field}. Leave all but one out.")
    if not names:
        raise ModelError(
            f"The data hold no counts of {field}. A neural term needs some for every field that "
            f"changes. Name the column with ss.inference.Data(..., observe={{{field!r}: COLUMN}})."
        )
    return names[0]


def _counts(design: Design, name: str, unit: Unit) -> np.ndarray:
    series = design.series[name]
    if (times := pd.notna(series.values).any(axis=1).sum()) < _FEWEST:
        raise ModelError(f"A series counts {name} at {times} times. It needs {_FEWEST} or more.")
    own = design.model._recordable[series.record].unit
    return series.values if own == unit else unit.from_si(own.to_si(series.values))


def _scale(model: Model, name: str, counts: np.ndarray) -> ErrorScale:
    if (about := model.observations.get(name)) is None:
        least = np.nanmin(counts)
        is_whole = least == 0 and not np.nansum(counts % 1)
        return ErrorScale("log" if least > 0 else "root" if is_whole else "plain")
    if about.error == "presence":
        raise ModelError(f"A neural term cannot be fitted to the presence of {name}. Give counts.")
    factor = 1.0
    for key in {"scale", "detection"} & set(about._keywords):
        if getattr(about, key) is None:
            raise ModelError(
                f"The data alone cannot tell {name}.{key} from the neural term. State it, as in "
                f"ss.inference.Observation({about.error!r}, {key}=0.5)."
            )
        factor = float(model.parameters[f"{name}.{key}"].value)
    return ErrorScale(_KINDS.get(about.error, "root"), factor)

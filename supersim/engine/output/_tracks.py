"""Outputs that have a row for each individual: tracks, pedigrees, and those who are alive."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from supersim.core.model import Model, Output, Species
from supersim.core.units import parse_unit
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.state._batch import Batch
from supersim.engine.state._memory import blocks

#: The whole-numbered columns of each such statistic.
LISTED = {"tracks": "id parent count".split(), "pedigree": "id mother father".split()}
#: The 8-byte words of temporary arrays for each record, while its fix is taken and stored.
WORDS_PER_FIX = 19


def row_type(model: Model, output: Output) -> np.dtype:
    axes = model.grid.dims[::-1] if model.grid and output.statistic == "tracks" else ()
    whole = [(name, "<i8") for name in ("world", *LISTED[output.statistic])]
    return np.dtype(whole + [(name, "<f8") for name in (*axes, "time")])


def fixes(batch: Batch, species: str, first_world: int, time: float) -> dict[str, Any]:
    return _columns(batch, species, first_world, traits=False) | {"time": time}


def listed_variables(
    ensemble: Ensemble,
    name: str,
    rows: Any,
    time_coord: Callable[[np.ndarray], tuple[str, np.ndarray, dict[str, str]]],
) -> dict[str, Any]:
    """A variable for each column of `rows`: a mapping, which is used up, or an array of records."""

    def column(piece: Any, key: str) -> np.ndarray:
        if key == "time":
            return _mapped(piece["time"], lambda moments: time_coord(moments)[1])
        if key in ensemble.dims:
            return _mapped(piece["world"], lambda worlds: _labels(ensemble, worlds, np.int32)[key])
        return piece[key] if isinstance(piece, dict) else piece[key].copy()

    units = dict.fromkeys("xyz", "m") | {"time": time_coord(np.zeros(1))[2].get("units", "")}
    dim = name.removesuffix("tracks") + ("fix" if name.endswith(".tracks") else ".row")
    _, *keys = rows if isinstance(rows, dict) else rows.dtype.names
    variables = {}
    for key in ("time", *ensemble.dims, *keys[:-1]):
        if isinstance(rows, dict):
            values = column(rows, key)
            rows.pop(key, None)
        elif isinstance(rows, np.ndarray):
            values = column(rows, key)
        else:
            sample = column(np.zeros(1, rows.dtype), key)[:0]
            label = f"{rows.name}-{key}"
            values = rows.map_blocks(partial(column, key=key), meta=sample, name=label)
        about = {"long_name": key} | ({"units": units[key]} if units.get(key) else {})
        variables[key] = dim, values, about
    return {f"{name}.{key}": variables[key] for key in (*ensemble.dims, *keys)}


def _mapped(values: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The function of a column that has few distinct values, with no large temporary array."""
    parts = blocks(len(values))
    distinct = np.unique(np.concatenate([values[:0], *(np.unique(values[part]) for part in parts)]))
    table = function(distinct)
    if values.strides == (0,):
        return np.broadcast_to(table, len(values))
    mapped = np.empty(len(values), table.dtype)
    for part in parts:
        mapped[part] = table[np.searchsorted(distinct, values[part])]
    return mapped


def individuals(ensemble: Ensemble, live: Mapping[range, Batch], species: Species) -> xr.Dataset:
    pieces = [_columns(b, species.name, worlds.start, traits=True) for worlds, b in live.items()]
    joined = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
    units = dict.fromkeys("xyz", "m") | {name: t.unit for name, t in species.traits.items()}
    found = {}
    for key, values in (_labels(ensemble, joined.pop("world"), np.int64) | joined).items():
        about = {} if units.get(key, "1") == "1" else {"units": units[key]}
        found[key] = ("individual", f"{key}.component")[: values.ndim], values, about
    return xr.Dataset(found)


def _columns(batch: Batch, name: str, first_world: int, *, traits: bool) -> dict[str, np.ndarray]:
    """A species' columns, in map coordinates and declared units, less failed worlds."""
    table, worlds = batch.tables[name], batch.tables[name].worlds()
    columns = {"world": first_world + worlds} | {k: table[k] for k in ("id", "parent", "count")}
    if batch.model.grid:
        columns |= {
            axis: table[axis] + start
            for axis, start in zip(table.axes, batch.grid.origin, strict=True)
        }
    for trait, about in table.species.traits.items() if traits else ():
        is_float = about.kind is float
        columns[trait] = parse_unit(about.unit).from_si(table[trait]) if is_float else table[trait]
    kept = batch.failed[worlds] == 0 if batch.failed.any() else slice(None)
    return {key: values[kept] for key, values in columns.items()}


def _labels(ensemble: Ensemble, worlds: np.ndarray, kind: type) -> dict[str, np.ndarray]:
    """Each world's swept values, and its draw and its replicate as whole numbers of this kind."""
    places = zip(ensemble.dims, np.unravel_index(worlds, ensemble.shape), strict=True)
    return {
        d: ensemble.sweep[d][at] if d in ensemble.sweep else at.astype(kind) for d, at in places
    }

"""How a model's description refers to data files, and reads them again."""

from __future__ import annotations

import hashlib
import inspect
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError, suggest
from supersim.core.files import embedded
from supersim.core.model import Model, Process, Reader, model_to_plain
from supersim.core.space import Grid, crs_of
from supersim.io.models._confinement import (
    TRUST,
    check_indirect_reads,
    check_reference_systems,
    is_inside,
)
from supersim.io.rasters._grid_from import grid_from
from supersim.io.rasters._read import raster_kind, read_raster
from supersim.io.rasters._regrid import resample
from supersim.io.vectors._files import parts_of, vector_kind
from supersim.io.vectors._rasterize import rasterize
from supersim.io.vectors._read import holds_shapes, read_vector

_MOST_EMBEDDED = 1_000_000  # values of a lazy map that a result holds itself


def described(model: Model) -> dict[str, Any]:
    """A model as plain data for a result or a checkpoint, with its maps and every parameter."""

    def store(array: Any) -> Any:
        if math.prod(np.shape(array)) > _MOST_EMBEDDED and (table := reference(array)):
            return table | {"sha256": checksum(Path(table["file"]))}
        return embedded(array)

    if "plain" not in model._derived:
        model._derived["plain"] = model_to_plain(model, store)
    return model._derived["plain"] | {"parameters": model._exact_values}


def files_of(model: Model) -> Iterator[Path]:
    """The files that a model was loaded from, and those of its maps that are still lazy."""
    arrays: list[Any] = []
    model_to_plain(model, arrays.append)
    for array in arrays:
        table = getattr(array, "encoding", {}).get("read_as")
        if table and not array.variable._in_memory:
            yield Path(table["file"])
    yield from model._derived.get("files", ())


def reference(array: Any) -> dict[str, Any] | None:
    """What reads this part of a file again, if it is still just as `read_raster` gave it."""
    table = getattr(array, "encoding", {}).get("read_as")
    if table is None or array.variable._in_memory or array.chunks:
        return None
    table = dict(table)
    whole = _raster(Path(table["file"]), {k: v for k, v in table.items() if k != "file"})
    if not set(whole.indexes) <= set(array.coords) or not set(array.dims) <= set(whole.dims):
        return None
    select = {
        str(dim): [_label(array[dim].values[k]) for k in (0, -1)]
        if dim in array.dims
        else _label(array[dim].values[()])
        for dim in whole.indexes
        if not array[dim].equals(whole[dim])
    }
    try:
        again = _selected(whole, select).transpose(*array.dims)
    except ModelError:
        return None
    is_same = again.coords.equals(array.coords) and crs_of(again) == crs_of(array)
    if not (is_same and again[0].equals(array[0])):
        return None
    if (unit := array.attrs.get("units")) != whole.attrs.get("units"):
        table["unit"] = unit
    return table | ({"select": select} if select else {})


def read_model(
    data: Mapping[str, Any], source: Path | None, processes: Iterable[Process], trust: bool
) -> Model:
    """The model that the file `source` describes. Its paths count from that file's folder."""
    files = [source.absolute()] if source else []
    folder = files[0].parent if source else Path.cwd()

    def fetch(table: dict[str, Any], grid: Grid | None, is_grid: bool) -> Any:
        files.append(_located(table.pop("file"), table.pop("sha256", None), folder, trust))
        if trust is not True:
            check_indirect_reads(files[-1], folder)
        return _read_reference(files[-1], table, grid, is_grid)

    if trust is not True:
        check_reference_systems(data)
    model = Model._read(data, Reader(processes, fetch))
    model._derived["files"] = files
    return model


def _located(name: str, expected: Any, folder: Path, trust: bool) -> Path:
    """The path of a data file. One outside `folder` needs `trust`, or its `expected` checksum.

    Whoever knows the checksum has had the file. A refusal does not tell whether such a file exists.
    """
    path = folder / os.path.expanduser(name)
    is_allowed = trust is True or is_inside(path, folder)
    if not expected:
        if not is_allowed:
            raise ModelError(f"It would read {name}, which leads outside {folder}. {TRUST}")
        if not (path.is_file() or path.is_dir()):
            raise ModelError(f"There is no file {path}. Paths count from the scenario's folder.")
        return path
    for place in (path, folder / path.name):
        with suppress(ModelError, OSError):  # neither a device nor a whole disk is summed
            if (place.is_file() or raster_kind(place)) and checksum(place) == expected:
                return place
    flag = "" if is_allowed else ", and pass trust=True or --trust"
    raise ModelError(
        f"It needs the data file {path.name}, but {name} is missing, or is no longer the file that "
        f"the model was saved with. Put the original in {folder}. Or, for a scenario file to read "
        f"it as it now is, remove its `sha256`{flag}."
    )


def _read_reference(path: Path, table: dict[str, Any], grid: Grid | None, is_grid: bool) -> Any:
    """What a table with a `file` stands for: a Grid, map, shapes, series, array or path."""
    if path.suffix == ".safetensors":  # the process that it is for reads it
        return path
    if table.pop("type", None) == "array":
        array = xr.load_dataarray(path, engine="h5netcdf", decode_timedelta=False)
        return array.values if array.name == "plain" else array.rename(None)
    is_vector = holds_shapes(path)
    if "column" in table and not is_vector:
        return _series(path, **table)
    read = _shapes if is_vector else _raster
    if is_grid:
        own = {key: table.pop(key) for key in ("cell", "crs", "boundary", "mask") if key in table}
        table |= {"crs": table.pop("file_crs")} if "file_crs" in table else {}
        return grid_from(read(path, table), **own)
    verb = "rasterized" if is_vector else "resampled"
    if (how := table.pop("rasterize" if is_vector else "resample", None)) is None:
        return read(path, table)
    if grid is None:
        raise ModelError(f"{path} is to be {verb}, but there is no grid to put it on.")
    if not is_vector:
        return resample(read(path, table), grid, how)
    settings = {name: table.pop(name) for name in ("column", "fill") if name in table}
    return rasterize(read(path, table), grid, how, **settings)


def checksum(path: Path) -> str:
    """The SHA-256 of a file, of all the files of a shapefile, or of a Zarr store."""
    parts = sorted(p for p in path.rglob("*") if p.is_file())
    parts = parts or list(parts_of(path, vector_kind(path)).values())
    sums = [_checksum(p, p.stat().st_size, p.stat().st_mtime_ns) for p in parts]
    return hashlib.sha256("".join(sums).encode()).hexdigest()


@lru_cache(maxsize=256)
def _checksum(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _raster(path: Path, table: dict[str, Any]) -> xr.DataArray:
    given = {key: value for key, value in table.items() if key != "select"}
    _check_keys(read_raster, given, "select", "resample", "column")
    return _selected(read_raster(path, **given), table.get("select", {}))


def _shapes(path: Path, table: dict[str, Any]) -> Any:
    if "column" in table or "resample" in table:
        raise ModelError(
            f'{path} holds shapes. Make a map of them with such as rasterize = "cover", or with '
            'rasterize = "mean" and a `column`.'
        )
    _check_keys(read_vector, table, "rasterize")
    return read_vector(path, **table)


def _selected(layer: xr.DataArray, select: dict[str, Any]) -> xr.DataArray:
    for dim, wanted in select.items():
        if dim == "expver" and dim not in layer.indexes:  # ERA5's versions are read as one series
            continue
        if dim not in layer.indexes:
            hint = suggest(dim, map(str, layer.indexes))
            raise ModelError(f"{layer.name} has no dimension {dim!r}. {hint}")
        is_range = isinstance(wanted, list)
        labels = [_label(label) for label in (wanted if is_range else [wanted])]
        try:
            layer = layer.sel({dim: slice(*labels) if is_range else labels[0]})
        except KeyError:
            layer = layer.isel({dim: slice(0)})
        if not layer.size:
            raise ModelError(f"{layer.name} has nothing at {dim} = {wanted}.")
        if not is_range and dim in layer.dims:  # a date without its hour selects a span
            layer = layer.squeeze(dim) if layer.sizes[dim] == 1 else layer
    return layer


def _label(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[s]"))
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def _series(
    path: Path, column: str, time: str | None = None, unit: Any = None, **given: Any
) -> Any:
    from supersim.io.tables import read_table
    from supersim.io.tables._mixed import refuse_mixed
    from supersim.io.tables._names import find_column

    _check_keys(read_table, given, "column", "time", "unit")
    table = read_table(path, **given)
    dates = [name for name in table if table[name].dtype.kind == "M"]
    if time is None and len(dates) != 1:
        refuse_mixed(table, *(name for name in table if not dates and "date" in name.lower()))
        raise ModelError(f"{path} has {len(dates)} columns of dates. Name one with time = ...")
    time = dates[0] if time is None else find_column(time, table, str(path))
    series = table.set_index(time)[find_column(column, table, str(path))]
    refuse_mixed(series)
    series.attrs = {"units": unit or table.attrs["units"]}
    return series


def _check_keys(reader: Callable[..., Any], given: dict[str, Any], *others: str) -> None:
    known = [*list(inspect.signature(reader).parameters)[1:], *others]
    for key in sorted(given.keys() - set(known)):
        raise ModelError(f"A data file has no setting {key!r}. {suggest(key, known)}")

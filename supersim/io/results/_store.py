"""Write a result to a file, and open it again."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim.core import ModelError, check_format
from supersim.core.files import FileKind, writing
from supersim.core.space import MAPPING
from supersim.core.units import label_for_file
from supersim.io.results._fixes import fixes_of, tracked
from supersim.io.results._geopackage import write_layer, write_points
from supersim.io.results._hdf5_file import DeferredErrorFile
from supersim.io.results._seal import SEALED, has_seal, seal
from supersim.io.tables._csv import note_written, write_csv, written_as

FORMAT_VERSION = 1
_FORMATS = (".nc", ".zarr", ".csv", ".gpkg")
#: The formats that cannot be opened as a result. Such files are recognised by their checksum.
TABLES = (".csv", ".gpkg")
_CSV_ROWS = 50_000
#: The attribute that marks a file as from `write_result`, if its data are not a whole result.
_MARK = {"written_by": "supersim.io.write_result"}


def write_result(
    result: xr.Dataset | xr.DataArray, path: str | Path, *, overwrite: bool = False
) -> None:
    """Write CF NetCDF, Zarr, CSV or GeoPackage, by the ending of `path`. A failure damages nothing.

    A CSV has one row for each combination of the result's dimensions, and loses the attributes. A
    GeoPackage has a layer of points for the tracks of each species, and the rest as such a table.

    Args:
        overwrite: Whether to replace a file that is not an earlier result.
    """
    path = Path(path).expanduser()
    if isinstance(result, xr.DataArray):
        result = result.to_dataset(name=result.name or "value")
    if not isinstance(result, xr.Dataset):
        kind = type(result).__name__
        raise ModelError(f"Expected a result, as an xarray.Dataset, but got a {kind}.")
    check_result_name(path, map(str, result.data_vars))
    if not (is_of_a_run := _is_of_a_run(result.attrs)):
        result = result.assign_attrs(_MARK)
    with _one_block_at_a_time(result), writing(path, _WRITTEN, overwrite) as draft:
        if path.suffix == ".csv":
            write_csv(_tables(result), draft)
        elif path.suffix == ".gpkg":
            _write_geopackage(result, draft)
        elif path.suffix == ".nc":
            write_netcdf(result, draft)
        else:
            _encoded(result).to_zarr(draft, zarr_format=2)
    if path.suffix in TABLES:
        note_written(path, "result" if is_of_a_run else "data")


def _write_geopackage(result: xr.Dataset, path: Path) -> None:
    for species in tracked(result):
        write_points(fixes_of(result, species), path, species, result.attrs.get("crs"))
    rest = result.drop_dims(f"{species}.fix" for species in tracked(result))
    if rest.data_vars:
        about = {key: str(value) for key, value in result.attrs.items() if key not in SEALED}
        # The dates of a model's calendar are objects, and are written as text.
        tables = (t.astype({n: str for n in t if t[n].dtype == object}) for t in _tables(rest))
        write_layer(tables, path, "other records", about)


def write_netcdf(result: xr.Dataset, path: Path) -> None:
    result = _encoded(result)
    with DeferredErrorFile(path) as file:
        for variable in result.variables.values():
            if variable.size > 1e4 and variable.dtype.kind in "biuf":
                variable.encoding |= {"zlib": True, "complevel": 1}
                if variable.chunks:
                    variable.encoding["chunksizes"] = tuple(sizes[0] for sizes in variable.chunks)
            if variable.chunks:
                variable.data = variable.data.map_blocks(
                    file.checked, name=f"checked-{variable.data.name}", meta=variable.data._meta
                )
        result.to_netcdf(file, engine="h5netcdf")
        seal(file)


def open_result(path: str | Path) -> xr.Dataset:
    """Open a result in NetCDF or Zarr. Its values are read as they are used."""
    path = Path(path).expanduser()
    if not path.exists():
        raise ModelError(f"There is no file {path}.")
    try:
        result = xr.open_dataset(
            path,
            engine="zarr" if path.is_dir() else "h5netcdf",
            decode_times=xr.coders.CFDatetimeCoder(time_unit="us"),
            decode_timedelta=False,
        )
    except (LookupError, OSError, ValueError):
        raise ModelError(f"{path} is damaged, or is not a result in NetCDF or Zarr.") from None
    check_format(result.attrs.get("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    return result


def _one_block_at_a_time(result: xr.Dataset) -> Any:
    """Dask's threads would read blocks faster than they can be written, and fill the memory."""
    if not any(variable.chunks for variable in result.variables.values()):
        return nullcontext()
    import dask

    return dask.config.set(scheduler="synchronous")


def check_result_name(path: Path, names: Iterable[str]) -> None:
    """Refuse, before a long run, a name that its result could not be written to."""
    if path.suffix not in _FORMATS:
        hint = " For a map, see ss.io.write_raster." * path.suffix.startswith(".tif")
        raise ModelError(f"Cannot write {path}. Its name must end in {', '.join(_FORMATS)}.{hint}")
    kinds = {kind for name in names for kind in name.split(".")[1:2]}
    if path.suffix == ".gpkg" and ("tracks" not in kinds or "pedigree" in kinds):
        raise ModelError(
            f"{path} would hold tracks, so record 'SPECIES.tracks', and no pedigree. For anything "
            "else, write .nc or .zarr."
        )
    if path.suffix == ".csv" and kinds & {"tracks", "pedigree"}:
        raise ModelError(
            "Tracks and pedigrees do not fit in one table with the rest. Write .nc or .zarr, "
            "or for tracks .gpkg; ss.io.write_tracks makes a CSV of the tracks."
        )


def stored_attributes(path: Path) -> dict[str, Any]:
    """The attributes of a NetCDF-4 file, or of a Zarr store that holds nothing but its arrays."""
    if path.is_dir():
        parts = (part for part in path.iterdir() if not part.name.startswith("."))
        is_plain = all((part / ".zarray").exists() for part in parts)
        return json.loads((path / ".zattrs").read_bytes()) if is_plain else {}
    import h5py

    with path.open("rb") as file, h5py.File(file) as opened:
        return dict(opened.attrs)


def _is_of_a_run(attrs: dict[Any, Any]) -> bool:
    return {"model", "seed", "format_version"} <= attrs.keys() and "fit" not in attrs


def _held_in(path: Path) -> str:
    """Either "result" or "data", if the file is just as `write_result` left it."""
    if path.suffix in TABLES:
        return written_as(path)
    attrs = stored_attributes(path)
    if not ((is_of_a_run := _is_of_a_run(attrs)) or _MARK.items() <= attrs.items()):
        return ""
    holds = "result" if is_of_a_run else "data"
    if path.is_file() and (not is_of_a_run or SEALED.keys() <= attrs.keys()):
        return holds if has_seal(path) else ""
    # Zarr, or a result of 0.1.0. In a copy, xarray gives float coordinates a fill value.
    engine = "zarr" if path.is_dir() else "h5netcdf"
    with xr.open_dataset(path, engine=engine, decode_cf=False, create_default_indexes=False) as old:
        return "" if any("_FillValue" in axis.attrs for axis in old.coords.values()) else holds


RESULT = FileKind(
    "an earlier result, just as it was written", _FORMATS, lambda path: _held_in(path) == "result"
)
_WRITTEN = FileKind(RESULT.name, _FORMATS, lambda path: _held_in(path) in ("result", "data"))


def _encoded(result: xr.Dataset) -> xr.Dataset:
    """With even blocks, and as CF asks: no fill value in a coordinate, no stray grid mapping."""
    result = result.drop_encoding().copy()
    for name, variable in result.variables.items():
        label_for_file(variable.attrs)
        if variable.chunks:
            variable.data = variable.data.rechunk(tuple(map(max, variable.chunks)))
        if name in result.coords:
            variable.encoding["_FillValue"] = None
        elif {"y", "x"} <= set(variable.dims) and MAPPING in result.coords:
            variable.attrs["grid_mapping"] = MAPPING
        elif "featureType" not in result.attrs:
            variable.attrs.pop("grid_mapping", None)
    return result


def _tables(result: xr.Dataset) -> Iterator[pd.DataFrame]:
    result = result.drop_vars(MAPPING, errors="ignore")
    # As rows, a vector's components would repeat every other value.
    for dim in [d for d in result.dims if str(d).endswith(".component")]:
        parts = {
            f"{name}.{k}": values.isel({dim: k}, drop=True)
            for name, values in result.items()
            if dim in values.dims
            for k in range(result.sizes[dim])
        }
        result = result.drop_dims([dim]).assign(parts)
    widest = max(result.values(), key=lambda variable: variable.ndim, default=result).dims
    order = [*widest, *(dim for dim in result.dims if dim not in widest)]
    if not order:
        yield result.expand_dims("row").to_dataframe()
        return
    result = result.assign_coords({d: result[d] for d in order})  # so that numbering runs on
    precision = {n: _precision(v) for n, v in result.variables.items() if v.dtype.kind == "M"}
    for piece in _pieces(result, order):
        table = piece.load().to_dataframe(order).reset_index()
        for name, column in table.items():
            if column.dtype == bool:
                table[name] = np.where(column, "TRUE", "FALSE")
            elif column.dtype.kind == "M":  # in one form, whichever dates a piece holds
                text = np.datetime_as_string(column.values, precision[name])
                table[name] = np.char.replace(text, "T", " ")
        yield table


def _precision(variable: xr.Variable) -> Any:
    dates = variable.values
    return next((u for u in ("D", "s") if (dates == dates.astype(f"M8[{u}]")).all()), "us")


def _pieces(result: xr.Dataset, order: list[Any]) -> Iterator[xr.Dataset]:
    if not order:
        yield result
        return
    first, inner = order[0], math.prod(result.sizes[dim] for dim in order[1:])
    step = max(1, _CSV_ROWS // max(inner, 1))
    for start in range(0, max(result.sizes[first], 1), step):
        piece = result.isel({first: slice(start, start + step)})
        yield from _pieces(piece, order[1:]) if inner > _CSV_ROWS else [piece]

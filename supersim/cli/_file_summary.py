"""What `supersim inspect` says of a file."""

import inspect
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import supersim as ss
from supersim.cli._flags import sizes_of
from supersim.core import suggest
from supersim.core.model import aligned
from supersim.core.space import as_shapes, crs_of, parse_crs
from supersim.io.rasters import raster_kind
from supersim.io.results import open_result
from supersim.io.vectors import holds_shapes, layers_of

_MOST_SUMMARISED = 20_000_000  # values of a raster
_MOST_LISTED = 40


def inspected(path: Path, kind: str | None, options: dict[str, Any]) -> str:
    shows = {"table": _table, "counts": _counts, "tracks": _tracks, "raster": _raster}
    shows["vector"] = _vector
    if kind not in (None, *shows):
        raise ss.ModelError(f"A file cannot be read as {kind!r}. {suggest(kind, shows)}")
    chosen = kind or (
        "raster" if raster_kind(path) else "vector" if holds_shapes(path) else "table"
    )
    if chosen == "raster" and not (kind or options):
        with suppress(ss.ModelError), open_result(path) as result:
            if "format_version" in result.attrs:
                return _printable([f"{path} is a result of SuperSim's", "", *_result(result)])
            if result.attrs.get("featureType") == "trajectory":
                chosen = "tracks"
    reader = getattr(ss.io, f"read_{chosen}")
    known = _keywords(reader)
    known |= _keywords(ss.io.read_table) if chosen in ("counts", "tracks") else set()
    for key in sorted(options.keys() - known):
        raise ss.ModelError(f"read_{chosen} has no argument {key!r}. {suggest(key, known)}")
    if chosen == "vector" and "layer" not in options and len(layers := layers_of(path)) > 1:
        each = (
            inspected(path, kind, options | {"layer": layer}) for layer in layers[:_MOST_LISTED]
        )
        return "\n\n".join([f"{len(layers):,} layers. Choose one with --read layer=NAME.", *each])
    data = reader(path, **options)
    lines = [f"{path}, as ss.io.read_{chosen} reads it", "", *shows[chosen](data), ""]
    if guesses := data.attrs["guesses"].splitlines():
        lines += ["Guesses. Override one with that argument, or here with --read KEY=VALUE."]
        lines += [f"  {guess}" for guess in guesses]
    else:
        lines += ["Nothing was guessed."]
    if kind is None and chosen == "table":
        with suppress(ss.ModelError):
            fixes = len(ss.io.read_tracks(path, **options))
            lines += ["", f"It can also be read as {fixes:,} fixes of animals: see --as tracks."]
    return _printable(lines)


def _printable(lines: list[str]) -> str:
    """Names from a file must not be able to steer the terminal."""
    return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines)


def _keywords(reader: Any) -> set[str]:
    _, *parameters = inspect.signature(reader).parameters.values()
    return {p.name for p in parameters if p.kind is not p.VAR_KEYWORD}


def _table(table: pd.DataFrame) -> list[str]:
    rows, units = [["column", "holds", "unit", "gaps", "values"]], table.attrs.get("units", {})
    for name, column in table.items():
        kind, present = column.dtype.kind, column.dropna()
        holds = "dates" if kind == "M" else "numbers" if kind in "iuf" else "text"
        if present.empty:
            values = ""
        elif kind in "iuf":
            total = present.astype(float).sum()  # or long ids would overflow
            values = f"{present.min():.10g} to {present.max():.10g}, sum {total:.10g}"
        elif kind == "M":
            values = f"{present.min()} to {present.max()}".replace(" 00:00:00", "")
        else:
            distinct = present.unique()
            values = f"{len(distinct):,} distinct: {', '.join(f'{v!s:.25}' for v in distinct[:3])}"
        holds = "true or false" if kind == "b" else holds
        rows.append([str(name), holds, units.get(name, ""), f"{column.isna().sum():,}", values])
    return [f"{len(table):,} rows, {table.shape[1]:,} columns", *aligned(rows)]


def _counts(counts: pd.DataFrame) -> list[str]:
    return _table(counts.reset_index())


def _tracks(tracks: pd.DataFrame) -> list[str]:
    dropped = ", ".join(f"{n:,} {why}" for why, n in tracks.attrs["dropped"].items() if n)
    rows = [
        [str(name), f"{len(own):,} fixes", f"{own.time.iloc[0]} to {own.time.iloc[-1]}"]
        for name, own in tracks.groupby("id")
    ]
    return [
        f"{len(tracks):,} fixes of {len(rows):,} animal{'s' * (len(rows) != 1)}",
        f"Dropped: {dropped or 'none'}",
        f"CRS: {tracks.attrs['crs'] or 'not known'}",
        *(f"{a}: {tracks[a].min():.10g} to {tracks[a].max():.10g}" for a in "xy"),
        *aligned(rows[:_MOST_LISTED]),
        *[f"  and {len(rows) - _MOST_LISTED:,} more"] * (len(rows) > _MOST_LISTED),
    ]


def _vector(frame: Any) -> list[str]:
    import pyproj
    import shapely

    kinds, crs = frame.geom_type.value_counts(), frame.crs
    west, south, east, north = frame.total_bounds
    rows = [
        ["layer", frame.attrs["name"]],
        ["features", ", ".join(f"{number:,} {kind}" for kind, number in kinds.items())],
        ["CRS", f"{crs.name}, in {crs.axis_info[0].unit_name}"],
        ["x", f"{west:.10g} to {east:.10g}"],
        ["y", f"{south:.10g} to {north:.10g}"],
    ]
    flat, earth = as_shapes(frame).parts, pyproj.Geod(ellps="WGS84")
    in_degrees = None if crs.is_engineering else as_shapes(frame.to_crs("EPSG:4326")).parts
    measures = [
        ("length", "km", shapely.length, earth.geometry_length),
        ("area", "km²", shapely.area, lambda part: abs(earth.geometry_area_perimeter(part)[0])),
    ]
    for power, (name, unit, on_map, on_earth) in enumerate(measures, 1):
        sizes = {}
        if not crs.is_geographic:
            scale = crs.axis_info[0].unit_conversion_factor ** power
            sizes["on the map"] = on_map(flat[shapely.get_dimensions(flat) == power]).sum() * scale
        if in_degrees is not None:
            own = shapely.orient_polygons(in_degrees[shapely.get_dimensions(in_degrees) == power])
            sizes["on the ground"] = sum(map(on_earth, own))
        texts = [f"{size / 1e3**power:,.6g} {unit} {way}" for way, size in sizes.items() if size]
        rows += [[name, ", ".join(texts)]] * bool(texts)
    attributes = pd.DataFrame(frame).select_dtypes(exclude="geometry")
    return [*aligned(rows), *(["", *_table(attributes)] if attributes.size else [])]


def _result(result: xr.Dataset) -> list[str]:
    about = [[k, str(result.attrs[k])] for k in ("title", "version", "run") if k in result.attrs]
    rows = [[str(n), str(v.attrs.get("units", "")), sizes_of(v)] for n, v in result.items()]
    return [*aligned(about), "", *aligned([["variable", "unit", "dimensions"], *rows])]


def _raster(layer: xr.DataArray) -> list[str]:
    crs = crs_of(layer)
    rows = [
        ["variable", str(layer.name)],
        ["shape", sizes_of(layer)],
        ["unit", str(layer.attrs.get("units", "not stated"))],
        ["CRS", parse_crs(crs).name if crs else "none"],
    ]
    for dim in layer.indexes:
        values = layer[dim].values
        text = f"{values[0]} to {values[-1]}"
        if dim in ("y", "x"):
            side = np.ptp(values) / max(len(values) - 1, 1)
            unit = layer[dim].attrs.get("units", "")
            text = f"centres {values[0]:.10g} to {values[-1]:.10g}, {side:.6g} apart {unit}"
        elif dim == "time" and values.dtype.kind in "MO":
            text += f", {layer.time.dt.calendar} calendar"
        rows.append([str(dim), text])
    part = layer
    for dim in layer.dims:
        inner = part.size // part.sizes[dim]
        part = part.isel({dim: slice(max(1, _MOST_SUMMARISED // inner))})
    values, of = part.values, "" if part.size == layer.size else f" (of the first {part.size:,})"
    rows.append(["no-data", f"{np.isnan(values).sum():,}{of}"])
    if (present := values[~np.isnan(values)]).size:
        extremes = f"{present.min():.8g} to {present.max():.8g}"
        rows.append(["values", f"{extremes}, mean {present.mean():.8g}{of}"])
    return aligned(rows)

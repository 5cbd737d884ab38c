"""Fixes as the writers of tracks take them: a table with id, time, x and y, and more columns."""

import datetime
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim.core import ModelError, suggest
from supersim.core.space import transformer
from supersim.core.units import parse_unit

#: The date of time zero in a run without dates, for the formats that need one.
EPOCH = "1970-01-01"
_NOT_OF_WORLDS = {"id", "parent", "count", "time", "x", "y", "z"}
_ROWS = 100_000


def tracked(result: xr.Dataset) -> list[str]:
    names = map(str, result.variables)
    return [name.removesuffix(".tracks.id") for name in names if name.endswith(".tracks.id")]


def chosen_species(species: str | None, known: Sequence[str], holder: object) -> str:
    if not known:
        raise ModelError(f"{holder} has no tracks. Run with record='SPECIES.tracks'.")
    if species is None and len(known) > 1:
        raise ModelError(f"{holder} has tracks of {known}. Choose one with species=.")
    if species is not None and species not in known:
        raise ModelError(f"{holder} has no tracks of {species!r}. {suggest(species, known)}")
    return species or known[0]


def fixes_of(result: xr.Dataset, species: str, start: Any = None) -> Iterator[pd.DataFrame]:
    """A species' fixes as one table or more. Times are in UTC, or in the model's calendar."""
    prefix, names = f"{species}.tracks.", map(str, result.variables)
    columns = {name.removeprefix(prefix): result[name] for name in names if name.startswith(prefix)}
    if "x" not in columns:
        raise ModelError(f"{species} has no positions, because the model has no grid.")
    worlds = {name: column for name, column in columns.items() if name not in _NOT_OF_WORLDS}
    varied = [name for name, v in worlds.items() if v.size and (v != v[0].values).any()]
    for first in range(0, max(columns["id"].size, 1), _ROWS):
        piece = {name: column[first : first + _ROWS] for name, column in columns.items()}
        time = piece.pop("time")
        fixes = pd.DataFrame({name: column.values for name, column in piece.items()})
        # Every world numbers its animals from the start, so the world is part of the name.
        is_first = np.arange(len(fixes)) == 0
        for name in ("id", *varied):
            is_first[1:] |= fixes[name].to_numpy()[1:] != fixes[name].to_numpy()[:-1]
        ids = f"{species}-" + fixes["id"][is_first].astype(str)
        for name in varied:
            ids += f" {name}=" + fixes[name][is_first].astype(str)
        fixes = fixes.rename(columns={"id": "animal_number"})
        fixes.insert(0, "id", ids.to_numpy()[is_first.cumsum() - 1])
        fixes.insert(1, "time", _dates(time, start))
        if "units" in time.attrs:
            fixes.insert(2, f"elapsed_{time.attrs['units']}", time.values)
        yield fixes


def _dates(time: xr.DataArray, start: Any) -> Any:
    if time.dtype.kind in "MO":
        if start is not None:
            raise ModelError("This result has dates of its own. Leave out start=.")
        return time.values
    try:
        is_plain = isinstance(start := start or EPOCH, datetime.date | np.datetime64)
        zero = pd.Timestamp(start if is_plain else datetime.datetime.fromisoformat(start))
    except (TypeError, ValueError):
        raise ModelError(f"start is {start!r}. Give a date, as in start='2020-01-01'.") from None
    seconds = time.values * parse_unit(time.attrs["units"]).scale
    return zero.as_unit("us").to_datetime64() + np.round(seconds * 1e3).astype("m8[ms]")


def real_dates(times: pd.Series) -> pd.Series:
    """Dates of a model's calendar, such as 'noleap', as real dates with the same day and month."""
    if times.dtype.kind == "M":
        return times
    try:
        return pd.Series(np.array(list(map(str, times)), "M8[us]"), times.index)
    except ValueError as error:
        raise ModelError(
            f"These tracks need real dates ({error}). Run with the standard calendar."
        ) from None


def in_degrees(fixes: pd.DataFrame, crs: Any) -> tuple[np.ndarray, np.ndarray]:
    import pyproj

    x, y = (fixes[axis].to_numpy(float) for axis in "xy")
    try:
        to_degrees = transformer(crs, 4326)
    except pyproj.exceptions.ProjError:
        raise ModelError(f"{crs!r} is not tied to the Earth. Pass another crs=.") from None
    longitude, latitude = to_degrees.transform(x, y)
    is_known = np.isfinite(x + y)
    is_lost = is_known & ~((np.abs(latitude) <= 90) & (np.abs(longitude) <= 360))
    if is_lost.any():
        raise ModelError(
            f"x={x[is_lost][0]:g}, y={y[is_lost][0]:g} is nowhere on Earth in {crs}. Check crs=."
        )
    longitude = np.where(longitude > 180, longitude - 360, longitude)
    return np.where(is_known, longitude, np.nan), np.where(is_known, latitude, np.nan)

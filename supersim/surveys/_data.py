"""Field data as they were collected, before they meet a model."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim import Grid, Model, ModelError, Species
from supersim.core import suggest
from supersim.core.space import as_frame
from supersim.core.units import data_unit, parse_unit, seconds
from supersim.io.counts import load_counts
from supersim.io.tables import (
    check_choice,
    find_column,
    first_known,
    read_table,
    refuse_mixed,
    unit_in_name,
)
from supersim.io.tracks import read_tracks
from supersim.io.vectors import SITE_COLUMNS, holds_shapes, site_places
from supersim.surveys._intervals import CUMULATIVE, IRREGULAR

_FIX = ("id", "time", "x", "y")


class Data:
    """Counts, maps and tracks. Where nothing need be said of them, a path or a table will do.

    Args:
        counts: A file or DataFrame, as `ss.io.read_counts` takes it, or a Dataset of maps with the
            dimensions time, y and x. Or shapes, whose attributes are the counts at each.
        observe: For a series of the model, its column. Others are found by their names.
        sites: For each site its map coordinates (x, y), or a file or table with the columns site,
            x and y, or shapes that have the names in an attribute. By default they
            are looked for beside the counts.
        tracks: For a species, a file or table of fixes, as `ss.io.read_tracks` gives.
        start: The date or number at which the run starts, for a model that has no start date.
        time_unit: The unit of times that are numbers. By default their column's name says, or else
            the model's duration.
        units: The units of some columns or maps, in place of what they state, such as "g/0.25 m^2".
            With "", the numbers are in the model's unit.
        interval: For counts of events, the time that each row covers, such as "1 week". With
            "irregular" it is the time since the row before, and "cumulative" says that the numbers
            are running totals. By default, the spacing of the rows. A dict gives it by column.
        stamp: Whether a row's time is the "start", "middle" or "end" of that interval. By default,
            the start for a year, month, numbered week or day of the calendar, and else the end.
        **options: Arguments of `ss.io.read_counts`, for a file or table of counts.
    """

    def __init__(
        self,
        counts: Any = None,
        *,
        observe: Mapping[str, str] | None = None,
        sites: Any = None,
        tracks: Mapping[str, Any] | None = None,
        start: Any = None,
        time_unit: str | None = None,
        units: Mapping[str, str] | None = None,
        interval: str | Mapping[str, str] | None = None,
        stamp: str | None = None,
        **options: Any,
    ) -> None:
        for name, given in (("observe", observe), ("tracks", tracks), ("units", units)):
            if not isinstance(given, Mapping | None):
                raise ModelError(f"{name} is a dict by name, but got {given!r:.60}.")
        if counts is None and not tracks:
            raise ModelError("Data need counts, maps or tracks. Give a file or a table.")
        self._name = Path(counts).name if isinstance(counts, str | os.PathLike) else "The table"
        self._observe = {name.removesuffix(".total"): c for name, c in (observe or {}).items()}
        self._start, self._time_unit = start, time_unit
        self._tracks = {species: _fixes(given) for species, given in (tracks or {}).items()}
        self._is_day_of_year = False
        check_choice("stamp", stamp, ("start", "middle", "end", None))
        self._stamp, self._stamp_of_times = stamp, None
        #: Each series with `time` first, and then nothing, `site`, or the dimensions of a map.
        self._columns: dict[str, xr.DataArray] = {}
        if holds_shapes(counts) and hasattr(shapes := as_frame(counts), "columns"):
            counts = pd.DataFrame(shapes).select_dtypes(exclude="geometry")
            sites = shapes if sites is None else sites
        self._sites = as_frame(sites) if holds_shapes(sites) else sites
        self._beside: Any = None
        #: By column, why it could not be read, and the codes in it that were taken for gaps.
        self._problems: dict[str, str] = {}
        self._codes: dict[str, list[float]] = {}
        if options and isinstance(counts, xr.DataArray | xr.Dataset | None):
            raise ModelError(
                f"Data has no argument {min(options)!r}, unless it is given a table of counts. "
                f"{suggest(min(options), ('observe', 'sites', 'tracks', 'start', 'time_unit'))}"
            )
        if isinstance(counts, xr.DataArray | xr.Dataset):
            self._take_arrays(counts)
            for column, unit in (units or {}).items():
                name = find_column(column, self._columns, self._name)
                self._columns[name] = self._columns[name].assign_attrs(units=unit)
        elif counts is not None:
            self._take_table(counts, options | ({"units": dict(units)} if units else {}))
        else:
            self._time_unit = time_unit or next(iter(self._tracks.values())).attrs.get("time_unit")
        if not isinstance(interval, Mapping):
            interval = {} if interval is None else dict.fromkeys(self._columns, interval)
        self._intervals = {
            find_column(c, self._columns, self._name): t for c, t in interval.items()
        }
        for text in (t for t in interval.values() if t not in (IRREGULAR, CUMULATIVE)):
            seconds(text, f"interval, unless it is {IRREGULAR!r} or {CUMULATIVE!r},")
        if self._time_unit is not None:
            seconds(f"1 {self._time_unit}", "The unit of the data's times")

    def __repr__(self) -> str:
        return f"<Data: {', '.join([*self._columns, *(f'{s} tracks' for s in self._tracks)])}>"

    def _take_arrays(self, arrays: xr.DataArray | xr.Dataset) -> None:
        named = {arrays.name or "count": arrays} if isinstance(arrays, xr.DataArray) else arrays
        for name, values in named.items():
            if "time" in values.coords and "time" not in values.dims:
                values = values.expand_dims("time")
            if "time" in values.indexes:
                if (times := values.indexes["time"]).has_duplicates:
                    raise ModelError(
                        f"{name} has the time {times[times.duplicated()][0]} twice. Give repeated "
                        "counts along a dimension `site`."
                    )
                values = values.rename(name).sortby("time")
                self._columns[str(name)] = values.transpose("time", ...)
                self._time_unit = self._time_unit or values.time.attrs.get("units")
        if not self._columns:
            raise ModelError("Maps need a time. Give them one: maps.expand_dims(time=[2020]).")

    def _take_table(self, source: Any, options: dict[str, Any]) -> None:
        if isinstance(source, pd.Series):
            source = source.to_frame(source.name or "count")
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise ModelError(f"Expected a file, a DataFrame or maps, but got {source!r:.60}.")
        table = whole = pd.DataFrame()
        try:
            whole, self._problems, self._codes = load_counts(source, **options)
            table = whole
            for column in self._observe.values():
                find_column(column, table, self._name)
        except ModelError as error:
            # The reader leaves out a column such as `x`.
            narrower: dict[str, Any] = {"value": list(self._observe.values())} | options
            try:
                table, _, codes = load_counts(source, **narrower)
                self._codes |= codes
            except ModelError as second:
                is_nearer = self._observe and whole.empty and "has no column" not in str(second)
                raise (second if is_nearer else error) from None
        self._time_unit = self._time_unit or table.attrs.get("time_unit")
        self._is_day_of_year = self._time_unit == "day" and table.attrs.get("is_day_of_year", False)
        self._stamp_of_times = table.attrs.get("stamp")
        self._columns = {
            str(name): column.to_xarray() for name, column in {**whole, **table}.items()
        }
        for part in (whole, table):
            for name in map(str, part):
                about = {key: part.attrs[key].get(name) for key in ("units", "unknown_units")}
                self._columns[name].attrs = about | {"heading": part.attrs.get("heading", name)}
        self._beside = source

    def _places(self, labels: Any, grid: Grid | None = None) -> np.ndarray | None:
        """The (x, y) of each site, or None if the data do not say."""
        given = site_places(self._sites, grid, labels) if holds_shapes(self._sites) else self._sites
        if not isinstance(given, Mapping):
            source = self._beside if given is None else given
            if source is None:
                return None
            table = source.reset_index() if hasattr(source, "reset_index") else read_table(source)
            names = (SITE_COLUMNS, "x easting", "y northing")
            site, x, y = (first_known(known, table) for known in names)
            if None in (site, x, y):
                if given is None:
                    return None
                raise ModelError(f"The sites need the columns site, x and y, but have {[*table]}.")
            refuse_mixed(table, x, y)
            rows = table.dropna(subset=[x, y]).groupby(site)[[x, y]]
            first, has_moved = rows.first(), rows.nunique().max(axis=1) > 1
            if has_moved.any():
                text = f"The site {str(has_moved.idxmax())!r} has several places."
                warnings.warn(f"{text} The first is used.", stacklevel=2)
            sizes = [_metres_in(table, str(axis)) for axis in (x, y)]
            given = dict(zip(first.index, first.to_numpy() * sizes, strict=True))
        known = {str(label): place for label, place in given.items()}
        for label in (label for label in labels if np.shape(known.get(str(label), ())) != (2,)):
            raise ModelError(
                f"The site {str(label)!r} has no coordinates. Add its (x, y) to sites."
            )
        return np.array([known[str(label)] for label in labels], float)


def as_data(data: Any, model: Model | None = None) -> Data:
    """A bare table of fixes is of the model's one species, or of the one that its ids name."""
    if isinstance(data, Data):
        return data
    columns = set(data.columns) if isinstance(data, pd.DataFrame) else set()
    if not (columns == set(_FIX) or (columns > set(_FIX) and "crs" in data.attrs)):
        return Data(data)
    state = model.state if isinstance(model, Model) else {}
    every = [name for name, item in state.items() if isinstance(item, Species)]
    named = [name for name in every if data["id"].astype(str).str.startswith(f"{name} ").all()]
    if len(species := named or every) != 1:
        raise ModelError(
            "This is a table of tracks. Say which species of the model they follow, as in "
            f"ss.inference.Data(tracks={{{(every or ['deer'])[0]!r}: table}})."
        )
    return Data(tracks={species[0]: data})


def _metres_in(table: pd.DataFrame, column: str) -> float:
    text = table.attrs.get("units", {}).get(column) or unit_in_name(column) or "m"
    unit = data_unit(text, f"The sites' {column}")
    return unit.scale if unit.fits(parse_unit("m")) else 1.0


def _fixes(given: Any) -> pd.DataFrame:
    fixes = given if isinstance(given, pd.DataFrame) else read_tracks(given)
    if lacking := [name for name in _FIX if name not in fixes]:
        raise ModelError(f"The tracks lack the columns {lacking}. See ss.io.read_tracks.")
    refuse_mixed(fixes, "time", "x", "y")
    return fixes.dropna(subset=["time", "x", "y"])

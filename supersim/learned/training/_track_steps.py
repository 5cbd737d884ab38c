"""Tracks as runs of evenly timed steps. Places and steps are complex: east plus i times north."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from supersim import ModelError
from supersim.core.space import is_in_metres, parse_crs, transformer
from supersim.core.units import parse_unit
from supersim.io.tables import refuse_mixed
from supersim.io.tracks import read_tracks

_SLACK = 0.2  # the share by which a step may be too long or too short
_KEYS = "variant", "replicate", "id"
_FEWEST = 20  # steps to learn from


@dataclass(frozen=True)
class TrackSteps:
    """A value for each step, in order of animal and time. A gap in the fixes ends a run."""

    #: The table of fixes, and the row of it at which each step begins.
    fixes: pd.DataFrame
    rows: np.ndarray
    places: np.ndarray
    moves: np.ndarray
    #: How many steps of its run came before it.
    nth: np.ndarray
    seconds: float
    #: When it begins, in seconds from 1970 (UTC) if the fixes have dates, and its animal's number.
    times: np.ndarray
    animals: np.ndarray

    @cached_property
    def facing(self) -> np.ndarray:
        """The direction of the run's last move before this step, or NaN if it has made none."""
        has_moved = self.moves != 0
        last = np.maximum.accumulate(np.where(has_moved, np.arange(len(self.nth)), -1))
        last = np.r_[-1, last[:-1]]
        is_known = last >= np.arange(len(self.nth)) - self.nth
        return np.where(is_known, np.exp(1j * np.angle(self.moves[last])), np.nan)

    @cached_property
    def labels(self) -> np.ndarray:
        """The name of each step's animal."""
        first = self.fixes.iloc[self.rows[np.unique(self.animals, return_index=True)[1]]]
        names = first[[name for name in _KEYS if name in first]].astype(str).agg(" ".join, axis=1)
        return names.to_numpy(str)[np.unique(self.animals, return_inverse=True)[1]]

    def time_of(self, when: Any) -> float:
        """As in `times`, of a time of the fixes' kind. A date with no zone is taken in theirs."""
        own = self.fixes["time"]
        try:
            if isinstance(when, bool) or isinstance(when, Real) != (own.dtype.kind in "iuf"):
                raise TypeError
            if own.dtype.kind == "M":
                when = pd.Timestamp(when)
                when = when if when.tzinfo else when.tz_localize(own.dt.tz)
            given = pd.DataFrame({"time": [pd.Timedelta(when) if own.dtype.kind == "m" else when]})
        except (TypeError, ValueError):
            raise ModelError(
                f"Expected a time like the tracks', such as {own.iloc[0]}, not {when!r}."
            ) from None
        given.attrs = self.fixes.attrs
        return float(_seconds(given)[0])

    def pieces(self, longest: int) -> np.ndarray:
        """Step numbers as (step, piece), with long runs cut, and -1 past each piece's end."""
        piece = np.cumsum(self.nth % longest == 0) - 1
        found = np.full((min(longest, self.nth.max() + 1), piece[-1] + 1), -1)
        found[self.nth % longest, piece] = np.arange(len(piece))
        return found


def fixes_of(tracks: Any) -> pd.DataFrame:
    """A table of id, time, x and y, or its file."""
    fixes = read_tracks(tracks) if isinstance(tracks, str | Path) else tracks
    if not isinstance(fixes, pd.DataFrame):
        raise ModelError(f"Expected tracks, as a file or a DataFrame, but got {tracks!r:.60}.")
    if lacking := [name for name in ("id", "time", "x", "y") if name not in fixes]:
        raise ModelError(f"The tracks lack the columns {lacking}. See ss.io.read_tracks.")
    refuse_mixed(fixes, "time", "x", "y")
    return fixes


def steps_of(
    tracks: Any, seconds: float | None, crs: str | None = None, fewest: int = _FEWEST
) -> TrackSteps:
    """Steps of so many seconds, or of the usual interval."""
    fixes = fixes_of(tracks)
    times, places = _seconds(fixes), _places(fixes, crs)
    animals = fixes.groupby([name for name in _KEYS if name in fixes]).ngroup().values
    rows = np.flatnonzero(np.isfinite(times) & np.isfinite(places) & (animals >= 0))
    rows = rows[np.lexsort((times[rows], animals[rows]))]
    gaps = np.diff(times[rows])[np.diff(animals[rows]) == 0]
    usual = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else np.nan
    if np.isnan(usual):
        raise ModelError(
            "No animal in the tracks has two fixes at different times, each with an id, x and y."
        )
    seconds = seconds or float(f"{usual:.3g}" if usual < 300 else 60 * np.round(usual / 60))
    found: list[tuple[int, int, int]] = []
    for own in np.split(rows, np.flatnonzero(np.diff(animals[rows])) + 1):
        t, k, nth = times[own], 0, 0
        ends = np.searchsorted((t[1:] + t[:-1]) / 2, t + seconds)
        while k < len(own):
            if abs(t[ends[k]] - t[k] - seconds) <= _SLACK * seconds:
                found.append((own[k], own[ends[k]], nth))
                k, nth = ends[k], nth + 1
            else:
                k, nth = k + 1, 0
    if len(found) < fewest:
        raise ModelError(
            f"The tracks hold {len(found)} steps of {seconds:g} s, and {fewest} are needed. Their "
            f"fixes are usually {usual:g} s apart: the step must be that, or a multiple of it."
        )
    begins, ends, nths = np.transpose(found)
    moves = places[ends] - places[begins]
    return TrackSteps(
        fixes, begins, places[begins], moves, nths, seconds, times[begins], animals[begins]
    )


def _seconds(fixes: pd.DataFrame) -> np.ndarray:
    times = fixes["time"]
    if times.dtype.kind in "iuf" and (unit := fixes.attrs.get("time_unit")):  # as from `collar`
        return times.to_numpy(float) * parse_unit(unit).scale
    if times.dtype.kind not in "Mm":
        raise ModelError(
            "The tracks' times must be dates or durations. For numbers of days, use "
            "pd.to_timedelta(times, unit='D'), and for text, ss.io.read_tracks."
        )
    if times.dtype.kind == "M":
        times = pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")
    return np.asarray(times.dt.total_seconds())


def _places(fixes: pd.DataFrame, crs: str | None) -> np.ndarray:
    """In a grid's CRS. Without one, degrees become metres round the middle of the fixes."""
    try:
        x, y = (fixes[axis].to_numpy(float) for axis in "xy")
    except (TypeError, ValueError):
        raise ModelError("The tracks' x and y must be numbers. See ss.io.read_tracks.") from None
    if (own := fixes.attrs.get("crs")) and (crs or not is_in_metres(parse_crs(own))):
        if crs is None:
            degrees = transformer(own, 4326)
            lon, lat = degrees.transform(*(np.nanquantile(v, 0.5, method="lower") for v in (x, y)))
            crs = f"+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84"
        x, y = transformer(own, crs).transform(x, y)
    return np.stack([x, y], 1).view(complex)[:, 0]

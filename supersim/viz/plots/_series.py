"""Plots of a result through time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr

from supersim import ModelError
from supersim.core import whole_number
from supersim.core.units import YEAR
from supersim.io.tables import bare, refuse_mixed
from supersim.viz.plots._figure import area, dots, framed, line, rows_of, spread
from supersim.viz.plots._style import label, palette_of, shade, time_axis, variable, with_unit

_DASHES = ("solid", "dashed", "dotted", "dashdot")
_MOST_GROUPS, _MOST_TIMES = 12, 2000
_POOLED = ("replicate", "draw")


def series(
    result: xr.Dataset,
    names: str | Iterable[str] | None = None,
    *,
    observed: pd.Series | pd.DataFrame | None = None,
) -> Any:
    """The median of the replicates through time, in bands that hold 50% and 90% of them.

    Each variant or swept value has a line. Several names give a column of plots.

    Args:
        names: By default, the totals of up to six species and fields.
        observed: Counts to lay over it, indexed by the result's time: a series, or a table with a
            column for each name.
    """
    if names is None:
        known = map(str, getattr(result, "data_vars", ()))
        names = [name for name in known if name.partition(".")[2] == "total"][:6]
    wanted, plots = [names] if isinstance(names, str) else list(names) or [""], []
    counts = _counts_of(wanted, observed)
    for name in wanted:
        values = variable(result, name, "time")
        values = values.isel(time=slice(None, None, -(-values.sizes["time"] // _MOST_TIMES)))
        (x, across), colour = time_axis(values.time), palette_of(result)[name]
        layers = _spreads(values, x, colour)
        if name in counts:
            times = counts[name].index.get_level_values(0)  # each site has a dot
            if times.dtype.kind not in ("M" if x.dtype.kind == "M" else "iuf"):
                raise ModelError(
                    f"The counts have times such as {times[0]}, but the result's axis is "
                    f"{across!r}. Index them by that."
                )
            layers.append(dots(times, counts[name].values, "#111111", "observed"))
        plots.append(
            _framed(layers, across, label(values), height=280 if len(wanted) == 1 else 200)
        )
    if len(plots) == 1:
        return plots[0]
    column = hv.Layout(plots).cols(1)
    return column.opts(shared_axes=False, toolbar=None, sizing_mode="stretch_width")


def phase_plane(result: xr.Dataset, x: str, y: str, *, replicates: int = 3) -> Any:
    """One total against another, along the paths of the first few replicates. A dot is a start.

    Args:
        x: The series across, such as "hare".
        y: The series upward.
        replicates: How many paths to draw, for each variant or swept value.
    """
    first, second = variable(result, x, "time"), variable(result, y, "time")
    layers, replicates = [], whole_number(replicates, "replicates", 1)
    for (name, across, (colour, dash)), (_, up, _) in zip(
        *(groups(values, "time", palette_of(result)[y]) for values in (first, second)), strict=True
    ):
        paths = list(zip(across[:replicates], up[:replicates], strict=True))
        joined = [np.concatenate([np.r_[path[k], np.nan] for path in paths]) for k in (0, 1)]
        layers.append(line(joined[0], joined[1], colour, name, line_dash=dash, line_width=1.2))
        layers.append(dots(across[:replicates, 0], up[:replicates, 0], colour))
    return _framed(layers, label(first), label(second), height=360)


def spectrum(result: xr.Dataset, name: str) -> Any:
    """The share of a series' variance at each period, less its trend. A peak is a cycle.

    It is the median of the replicates' periodograms, in bands as for `series`.
    """
    from scipy.signal import periodogram

    values = variable(result, name, "time")
    times, unit = values.time.values, values.time.attrs.get("units", "year")
    if times.dtype.kind in "MO":
        times = (times - times[0]).astype("timedelta64[s]").astype(float) / YEAR
    if len(times) < 8:
        raise ModelError(f"A spectrum needs 8 or more times, but the result has {len(times)}.")
    even = np.linspace(times[0], times[-1], len(times))
    frequencies = np.fft.rfftfreq(len(times), even[1] - even[0])[1:]

    def shares(one: np.ndarray) -> np.ndarray:
        if not (np.isfinite(one).all() and np.ptp(one)):
            return np.full(len(frequencies), np.nan)
        power = periodogram(np.interp(even, times, one), detrend="linear")[1][1:]
        return power / (power.sum() or 1)

    values = values.transpose(..., "time")
    power = values.isel(time=slice(len(frequencies))).copy(
        data=np.apply_along_axis(shares, -1, values.values)
    )
    layers = _spreads(power, 1 / frequencies, palette_of(result)[name])
    return _framed(layers, with_unit("period", unit), f"share of variance in {name}", logx=True)


def intervals(
    estimate: xr.Dataset, centre: str, colour: str, name: str, styles_from: int = 0
) -> Any:
    """An estimate of `ss.experiments` through time, between its `low` and `high`."""
    (x, across), layers = time_axis(estimate.time), []
    parts = (groups(estimate[key], "time", colour, styles_from) for key in (centre, "low", "high"))
    for (group, middle, style), (_, low, _), (_, high, _) in zip(*parts, strict=True):
        layers.append(area(x, low[0], high[0], style[0]))
        layers.append(line(x, middle[0], style[0], group, line_dash=style[1]))
    return _framed(layers, across, name)


def _spreads(values: xr.DataArray, x: np.ndarray, colour: str) -> list[Any]:
    return [
        layer
        for name, rows, (own, dash) in groups(values, "time", colour)
        for layer in spread(x, rows, own, name, line_dash=dash)
    ]


def groups(
    values: xr.DataArray, along: str, colour: str, skipped: int = 0
) -> Iterator[tuple[str, np.ndarray, tuple[str, str]]]:
    """For each variant and swept value: its name, a row for each world, its shade and its dash."""
    dims = [dim for dim in values.dims if dim != along and dim not in _POOLED]
    choices = selections(values, dims)
    if len(choices) > _MOST_GROUPS:
        raise ModelError(
            f"{values.name} would need {len(choices)} lines, along {', '.join(map(str, dims))}. "
            f"Select at most {_MOST_GROUPS} with `sel`."
        )
    depths = np.linspace(0.65, 1.55, styles) if (styles := len(choices) + skipped) > 1 else [1]
    for number, choice in enumerate(choices, skipped):
        own = values.isel(choice)
        name = ", ".join(setting(own[dim]) for dim in dims)
        style = shade(colour, depths[number]), _DASHES[number % len(_DASHES)]
        yield name, rows_of(own, along), style


def selections(values: xr.DataArray, dims: list[Any]) -> list[dict[Any, int]]:
    """Every combination of places along these dimensions."""
    shape = [values.sizes[dim] for dim in dims]
    return [dict(zip(dims, at, strict=True)) for at in np.ndindex(*shape)]


def setting(coordinate: xr.DataArray) -> str:
    if coordinate.dtype.kind not in "iuf":
        return str(coordinate.item())
    return with_unit(f"{coordinate.name} = {coordinate.item():g}", coordinate.attrs.get("units"))


def _counts_of(names: list[str], observed: Any) -> dict[str, pd.Series]:
    if observed is None or isinstance(observed, pd.Series):
        refuse_mixed(observed)
        return {} if observed is None or observed.empty else dict.fromkeys(names, observed)
    if not isinstance(observed, pd.DataFrame):
        raise ModelError(f"observed is a pandas Series or DataFrame, but got {observed!r:.60}.")
    columns = {bare(str(column).removesuffix(".total")): column for column in observed}
    found = {n: columns[key] for n in names if (key := bare(n.removesuffix(".total"))) in columns}
    if not found:
        raise ModelError(
            f"observed has no column for {' or '.join(names)}, only {list(observed)[:10]}. "
            "Rename one, or pass it alone."
        )
    refuse_mixed(observed, *found.values())
    return {name: observed[column] for name, column in found.items() if len(observed)}


def _framed(layers: list[Any], x: str, y: str, **options: Any) -> Any:
    """HoloViews gives one range to all axes of the same name, so each is named for what it is."""
    up = y + " " * (x == y)
    return framed(hv.Overlay(layers).redim(x=x, y=up, upper=f"{y}, upper"), x, y, **options)

"""Figures of a fit, a validation, a filter, hindcasts, and one model's fidelity to another."""

import html
from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from supersim import ModelError
from supersim.inference import Fidelity, Filter, Fit, Hindcast, Validation
from supersim.viz.plots._figure import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    area,
    bands,
    dots,
    framed,
    joined_dots,
    line,
)
from supersim.viz.plots._style import with_unit

#: Figures by the part of a page that they belong in, and then by their titles.
Figures = dict[str, dict[str, Any]]
_METHODS = {"model": BLUE, "persistence": GREY, "climatology": GREEN, "AR(2)": ORANGE}
_SMALL, _BINS = 190, 30
_MOST_TRACKS, _MOST_PATTERNS = 8, 12
_MOST_ROWS = 16
_VERDICTS = {"passed": BLUE, "unclear": GREY, "failed": ORANGE}


def evidence(
    result: Fit | Validation | Hindcast | Filter | Fidelity, *, ahead: str | None = None
) -> hv.Layout:
    """The figures of a result of `ss.inference`, for a notebook.

    Args:
        ahead: For a filter, how far to forecast.
    """
    if not hv.extension._loaded:
        hv.extension("bokeh", logo=False)
    # HoloViews gives one range to all axes of the same name.
    panels = [
        figure.redim(**{axis: f"{title} {axis}" for axis in ("x", "y", "upper", "Frequency")}).opts(
            title=title, responsive=False, width=420, fontsize={"title": "10pt"}
        )
        for part in figures(result, ahead).values()
        for title, figure in part.items()
    ]
    if isinstance(result, Fidelity):
        found = dict.fromkeys(text for _, own in result._paragraphs for text in own[:3])
        said = "".join(f"<li>{html.escape(text)}</li>" for text in found)
        panels.insert(0, hv.Div(f"<b>{html.escape(result._verdict)}</b><ul>{said}</ul>"))
        panels[0].opts(width=420, height=280)
    return hv.Layout(panels).cols(2).opts(shared_axes=False, toolbar=None)


def figures(result: Any, ahead: str | None = None) -> Figures:
    if isinstance(result, Fit):
        return _of_fit(result)
    if isinstance(result, Validation):
        return _of_validation(result)
    if isinstance(result, Hindcast):
        return _of_hindcast(result)
    if isinstance(result, Filter):
        return _of_filter(result, ahead)
    if isinstance(result, Fidelity):
        return _of_fidelity(result)
    raise ModelError(
        f"Expected a Fit, Validation, Hindcast, Filter or Fidelity, but got {result!r:.60}."
    )


def _of_fit(fit: Fit) -> Figures:
    groups, marginals = fit.groups, {}
    for name, values in fit.posterior.items() if fit.posterior.sizes["draw"] > 1 else ():
        edges, prior = _edges(values.values, 0.3), np.asarray(groups["prior"][str(name)])
        layers = _histogram(values.values, edges, BLUE) * _histogram(prior, edges[::3], GREY)
        marginals[str(name)] = _small(layers, values.attrs.get("units", ""))
    observed, simulated = (
        groups[g].to_dataset() for g in ("observed_data", "posterior_predictive")
    )
    return {"series": _surveys(observed, simulated, one_world=False), "small": marginals}


def _of_validation(found: Validation) -> Figures:
    patterns, rows = dict[str, Any](), found.table
    for name, row in rows.iloc[np.argsort(rows["verdict"] == "met", kind="stable")].iterrows():
        values = found.patterns.sel(pattern=name).values
        is_fixed = np.allclose(values[np.isfinite(values)], row.observed, rtol=1e-6, atol=1e-12)
        if np.isfinite(row.observed) and not is_fixed and len(patterns) < _MOST_PATTERNS:
            edges = _edges(values[np.isfinite(values)], 0.05, row.observed)
            mark = hv.VLine(row.observed).opts(color="black", line_width=2)
            colour = BLUE if row.verdict == "met" else ORANGE
            patterns[str(name)] = _small(_histogram(values, edges, colour) * mark, row.unit)
    series = _surveys(found.observed, found.simulated, one_world=True)
    return {"series": series | _places(found.observed, found.simulated), "small": patterns}


def _places(observed: xr.Dataset, simulated: xr.Dataset) -> dict[str, Any]:
    """Where the data differ from the model, as means over the times."""
    found = {}
    for name, values in observed.items():
        seen, usual = values.mean("time"), simulated[name].mean(["replicate", "time"])
        if seen.dims == ("site",) and len(seen) > 3:
            ends = [float(min(seen.min(), usual.min())), float(max(seen.max(), usual.max()))]
            layers = line(ends, ends, GREY) * dots(usual, seen, "black")
            found[f"{name}, site by site"] = framed(layers, "simulated mean", "observed")
        elif seen.dims == ("y", "x") and min(seen.shape) > 1:
            gaps = (seen - usual).values
            top = float(np.nanmax(abs(gaps))) or 1.0
            image = hv.Image((seen.x.values / 1000, seen.y.values / 1000, gaps))
            image.opts(cmap="PuOr_r", clim=(-top, top), colorbar=True, tools=["hover"])
            found[f"{name}, observed less simulated"] = framed(image, "km east", "km north")
    return found


def _of_hindcast(found: Hindcast) -> Figures:
    series, scores = {}, {}
    for name, rows in found.forecasts.groupby("series", sort=False):
        own = rows[rows.method == "model"]
        for ahead in sorted({own.ahead.min(), own.ahead.max()}):
            made = own[own.ahead == ahead].drop_duplicates("time").sort_values("time")
            layers = area(made.time.values, made.low.values, made.high.values, BLUE, 0.2)
            layers *= line(made.time, made["median"], BLUE, "forecast")
            layers *= dots(made.time, made.observed, "black", "observed")
            axis = _axis(made[["low", "high", "observed"]].to_numpy())
            series[f"{name}, {ahead:g} {found.unit} ahead"] = framed(layers, "time", name, **axis)
        table = found.table.loc[name, "log_crps"].unstack()
        curves = [
            line(table.index, table[m], c, m) * dots(table.index, table[m], c)
            for m, c in _METHODS.items()
        ]
        scores[f"{name}: error of each method"] = framed(
            hv.Overlay(curves), f"{found.unit}s ahead", "CRPS of log counts", ylim=(0, None)
        )
    return {"series": series | scores, "small": {}}


def _of_filter(running: Filter, ahead: str | None) -> Figures:
    past, future, found = running.history, running.forecast(ahead) if ahead else None, {}
    for name in (str(name) for name in past if str(name).endswith(".total")):
        layers = bands(past[name], "time", BLUE, "filtered")
        layers *= bands(future[name], "time", ORANGE, "forecast") if future else hv.Overlay([])
        found[name] = framed(layers, _time_label(past), name)
    for name in (str(n).removesuffix(".observed") for n in past if str(n).endswith(".observed")):
        seen = _over_places(past[f"{name}.observed"])
        layers = joined_dots(seen.time, seen, "observed")
        if future:
            layers *= bands(_over_places(future[f"{name}.counted"]), "time", ORANGE, "forecast")
        found[f"{name}, as counted"] = framed(layers, _time_label(past), name, **_axis(seen.values))
    return {"series": found, "small": {}}


def _of_fidelity(found: Fidelity) -> Figures:
    series = {"Differences": _differences(found)}
    for name, values in found.series.items():
        if f"abundance({str(name).replace('.total', '')})" in found.table.index:
            layers = bands(values[0], "time", BLUE, "reference")
            layers *= bands(values[1], "time", ORANGE, "candidate")
            across = with_unit("time", found.series.time.units)
            series[str(name)] = framed(layers, across, with_unit(str(name), values.units))
    if found.worst:
        there = _of_fidelity(found.worst)["series"]
        series |= {f"{title}, at the worst setting": figure for title, figure in there.items()}
    return {"series": series, "small": {}}


def _differences(found: Fidelity) -> Any:
    """The largest intervals over their margins, on an axis that is cut at three margins."""
    rows = found.table.assign(
        is_failed=found.table["verdict"] == "failed",
        reach=found.table[["low", "high"]].abs().max(axis=1) / found.table["margin"],
    )
    rows = rows.sort_values(["is_failed", "reach"])[-_MOST_ROWS:]
    in_margins = (rows[k] / rows["margin"] for k in ("low", "difference", "high"))
    low, middle, high = (np.clip(values, -3, 3) for values in in_margins)
    y, colours = np.arange(len(rows)), rows["verdict"].map(_VERDICTS)
    layers = hv.VSpan(-1, 1).opts(color=GREY, alpha=0.12, line_alpha=0)
    intervals = hv.Segments((low, y, high, y, colours), vdims="colour")
    layers *= intervals.opts(color="colour", line_width=3)
    layers *= hv.Scatter((middle, y, colours), vdims=["y", "colour"]).opts(color="colour", size=7)
    return framed(
        layers,
        "in margins, cut off at ±3",
        "",
        height=max(280, 60 + 18 * len(y)),
        show_legend=False,
        xlim=(-3.1, 3.1),
        ylim=(-0.7, len(y) - 0.3),
        yticks=list(enumerate(rows.index)),
    )


def _surveys(observed: xr.Dataset, simulated: xr.Dataset, *, one_world: bool) -> dict[str, Any]:
    found = {}
    for name, values in observed.items():
        if "axis" in values.dims:
            found[str(name)] = _tracks(values, simulated[name])
            continue
        seen = _over_places(values).dropna("time")
        worlds = _over_places(simulated[name]).sel(time=seen.time).astype(float)
        layers = bands(worlds, "time", BLUE, "simulated")
        first = worlds.values.reshape(-1, len(seen))[0]
        if one_world:  # worlds drift out of step, so their median can hide a cycle
            layers *= line(seen.time, first, ORANGE, "one world", line_width=1)
        layers *= dots(seen.time, seen, "black", "observed")
        across = [dim for dim in worlds.dims if dim != "time"]
        extent = np.append(seen, worlds.quantile([0.05, 0.95], across))
        title = f"{name}, mean over places" if values.ndim > 1 else str(name)
        found[title] = framed(layers, _time_label(observed), str(name), **_axis(extent))
    return found


def _tracks(observed: xr.DataArray, simulated: xr.DataArray) -> Any:
    """Each from its own first fix."""
    layers, first = [], simulated.values.reshape(-1, *observed.shape)[0]
    sides = {"one world": (first, BLUE), "observed": (observed.values, "black")}
    for label, (fixes, colour) in sides.items():
        tracks = [one[~np.isnan(one[:, 0])] for one in fixes.swapaxes(0, 1)[:_MOST_TRACKS]]
        paths = hv.Path([one - one[0] for one in tracks if len(one)], label=label)
        layers.append(paths.opts(color=colour, alpha=0.6, show_legend=True))
    return framed(hv.Overlay(layers), "metres east of the first fix", "metres north")


def _over_places(values: xr.DataArray) -> xr.DataArray:
    """In single precision, or the axis of a steady total would span its rounding errors."""
    means = values.mean([dim for dim in values.dims if dim in ("site", "z", "y", "x")])
    return means.astype(np.float32) if means.ndim < values.ndim else means


def _time_label(data: xr.Dataset) -> str:
    return data.time.attrs.get("units", "date")


def _axis(values: np.ndarray) -> dict[str, Any]:
    """Logarithmic for counts that span orders of size, and are never zero."""
    low, high = np.nanmin(values), np.nanmax(values)
    return {"logy": True, "ylim": (low / 1.5, high * 1.5)} if 0 < 30 * low < high else {}


def _edges(values: np.ndarray, margin: float, *shown: float) -> np.ndarray:
    ends = [*np.quantile(values, [0.005, 0.995]), *shown]
    room = margin * (np.ptp(ends) or abs(ends[0]) or 1)
    return np.linspace(min(ends) - room, max(ends) + room, _BINS + 1)


def _histogram(values: np.ndarray, edges: np.ndarray, colour: str) -> hv.Histogram:
    density = np.histogram(values, edges)[0] / values.size / np.diff(edges)
    return hv.Histogram((edges, density)).opts(color=colour, alpha=0.5, line_alpha=0)


def _small(layers: Any, unit: str) -> Any:
    return framed(layers, unit, "", height=_SMALL, yaxis=None, xticks=4, show_legend=False)

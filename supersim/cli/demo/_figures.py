"""The figures of the study's report."""

from __future__ import annotations

from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from supersim import io
from supersim.cli.demo._patterns import peaks, relative, settled
from supersim.inference import autocorrelation
from supersim.viz.plots import (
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

_COLOURS = {"hare": BLUE, "lynx": ORANGE}
_BEFORE, _AFTER = 3, 8  # years around a peak of hares: as many as the pelts have for both of theirs


def world_area(result: xr.Dataset) -> float:
    """Of one world, in km²."""
    return float(np.prod([result.sizes[d] * np.diff(result[d])[0] / 1000 for d in "xy"]))


def figures(result: xr.Dataset) -> dict[str, Any]:
    worlds = settled(result)
    return {
        "fit": _fit(result),
        "one_world": _one_world(worlds),
        "control": _control(result),
        "phase": _phase_plane(worlds),
        "mackenzie": _mackenzie(),
        "autocorrelation": _autocorrelation(worlds),
        **{f"{name}_bands": _ensemble(result, name) for name in _COLOURS},
        **{f"{name}_cycle": _typical_cycle(worlds, name) for name in _COLOURS},
        **_maps(worlds),
    }


def _fit(result: xr.Dataset) -> Any:
    layers = []
    for name, colour in _COLOURS.items():
        years, path = result["fit.year"].values, result[f"fit.{name}"].values
        low, _, high = result[f"fit.{name}.predicted"].values
        layers += [
            area(result["pelts.year"].values, low, high, colour, 0.14),
            line(years, path, colour, f"{name}, fitted"),
            dots(result["pelts.year"], result[f"pelts.{name}"], colour, f"{name} pelts"),
        ]
    return framed(hv.Overlay(layers), "year", "thousands of pelts", height=320, ylim=(0, None))


def _density(result: xr.Dataset, name: str) -> xr.DataArray:
    """Hares for each hectare, and lynx for each 100 km², as field studies give them."""
    return result[f"{name}.total"] / world_area(result) * (100 if name == "lynx" else 0.01)


def _one_world(worlds: xr.Dataset) -> Any:
    first = worlds.isel(replicate=0)
    curves = [
        line(first.time, relative(first[f"{name}.total"].values), colour, name)
        for name, colour in ({"willow": GREEN} | _COLOURS).items()
    ]
    return framed(hv.Overlay(curves), "year", "relative to its mean", logy=True)


def _ensemble(result: xr.Dataset, name: str) -> Any:
    label = "hares per ha" if name == "hare" else "lynx per 100 km²"
    plot = bands(_density(result, name), "time", _COLOURS[name])
    return framed(plot, "year", label, height=220, ylim=(0, None))


def _control(result: xr.Dataset) -> Any:
    without = bands(_density(result, "control.hare"), "time", GREY, "without lynx")
    first = line(result.time, _density(result, "hare")[0], BLUE, "the first world, with lynx")
    return framed(without * first, "year", "hares per ha", ylim=(0, None))


def _typical_cycle(worlds: xr.Dataset, name: str) -> Any:
    def cycles(hares: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        years = peaks(hares, _BEFORE, _AFTER - 1)
        return [relative(counts)[year - _BEFORE : year + _AFTER] for year in years]

    pairs = zip(worlds["hare.total"].values, worlds[f"{name}.total"].values, strict=True)
    simulated, years = [c for pair in pairs for c in cycles(*pair)], np.arange(-_BEFORE, _AFTER)
    stack = xr.DataArray(simulated, {"year": years}, ("cycle", "year"))
    plot = bands(stack, "year", _COLOURS[name], f"simulated {name}")
    for observed in cycles(worlds["pelts.hare"].values, worlds[f"pelts.{name}"].values):
        plot *= joined_dots(years, observed, "pelts")
    return framed(
        plot, "years after a peak of hares", "relative to its mean", logy=True, ylim=(0.1, 8)
    )


def _phase_plane(worlds: xr.Dataset) -> Any:
    simulated = [relative(worlds[f"{name}.total"].values[0]) for name in _COLOURS]
    hare, lynx = (relative(worlds[f"pelts.{name}"].values) for name in _COLOURS)
    first = hv.Path([np.column_stack(simulated)], label="the first world")
    plot = first.opts(color=BLUE, alpha=0.55, line_width=1.5, show_legend=True)
    plot *= joined_dots(hare, lynx, "pelts", 0.8)
    labels = "hares, relative to their mean", "lynx, relative to their mean"
    return framed(plot, *labels, logx=True, logy=True, height=380)


def _mackenzie() -> Any:
    record = io.dataset("mackenzie_lynx")
    plot = line(record.year, record.lynx, "black", line_width=1.5)
    return framed(plot, "year", "lynx trapped", logy=True, ylim=(20, 10_000))


def _autocorrelation(worlds: xr.Dataset) -> Any:
    lags = list(range(min(31, worlds.sizes["time"] // 2)))
    observed = io.dataset("mackenzie_lynx").lynx.to_numpy()
    values = [[autocorrelation(lynx, k) for k in lags] for lynx in worlds["lynx.total"].values]
    plot = bands(xr.DataArray(values, {"lag": lags}, ("world", "lag")), "lag", ORANGE, "simulated")
    plot *= dots(lags, [autocorrelation(observed, k) for k in lags], "black", "Mackenzie")
    return framed(plot, "lag (years)", "autocorrelation of log lynx")


def _maps(worlds: xr.Dataset) -> dict[str, Any]:
    """The first world through one cycle, from a peak of hares."""
    first = worlds.isel(replicate=0)
    peak = peaks(first["hare.total"].values, 3, 8)[0]
    shown = first.isel(time=[peak, peak + 2, peak + 5, peak + 8])
    layers = {
        "willow": (shown["willow"], "Greens"),
        "hare": (shown["hare.density"] / 100, "Blues"),
        "lynx": (shown["lynx.density"] * 100, "Oranges"),
    }
    return {
        f"{name}_map_{k}": _grid_map(
            moment, f"year {moment.time.item():.0f}", colours, float(values.max()), k == 3
        )
        for name, (values, colours) in layers.items()
        for k, moment in enumerate(values)
    }


def _grid_map(values: xr.DataArray, title: str, colours: str, top: float, key: bool) -> hv.Image:
    """A map in kilometres, coloured from 0 to `top`."""
    image = hv.Image((values.x.values / 1000, values.y.values / 1000, values.values))
    return image.opts(
        title=title,
        cmap=colours,
        clim=(0, top),
        colorbar=key,
        frame_width=150,
        frame_height=150,
        xaxis=None,
        yaxis=None,
        toolbar=None,
        tools=["hover"],
        active_tools=[],
        fontsize={"title": "9pt"},
        colorbar_opts={"width": 10},
        clabel="",
        hooks=[_fit_to_frame],
    )


def _fit_to_frame(plot: Any, element: Any) -> None:
    plot.state.sizing_mode = None

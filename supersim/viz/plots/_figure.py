"""HoloViews plots of results, in one style."""

import warnings
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh
import numpy as np
import xarray as xr
from bokeh.models import CustomJSTickFormatter, FixedTicker, LogTicker

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#555555"
_ROUND_NUMBERS = [digit * 10.0**power for power in range(-6, 10) for digit in (1, 2, 5)]
_PLAIN = "return Number(tick.toPrecision(3)).toLocaleString('en')"


def bands(values: xr.DataArray, along: str, colour: str, label: str = "") -> hv.Overlay:
    """The median over every other dimension, within bands that hold 50% and 90% of the values."""
    return hv.Overlay(spread(values[along].values, rows_of(values, along), colour, label))


def rows_of(values: xr.DataArray, along: str) -> np.ndarray:
    return values.transpose(..., along).values.reshape(-1, values.sizes[along]).astype(float)


def spread(x: np.ndarray, rows: np.ndarray, colour: str, label: str, **style: Any) -> list[Any]:
    """The layers of `bands`. A lone row has only its line."""
    with warnings.catch_warnings(action="ignore"):  # where every world has failed
        quantile = np.nanquantile if np.isnan(rows).any() else np.quantile
        lowest, low, median, high, highest = quantile(rows, [0.05, 0.25, 0.5, 0.75, 0.95], 0)
    areas = [area(x, lowest, highest, colour), area(x, low, high, colour)] if len(rows) > 1 else []
    return [*areas, line(x, median, colour, label, **style)]


def area(x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str, alpha: float = 0.16) -> Any:
    kept = np.isfinite(low) & np.isfinite(high)
    band = hv.Area((x[kept], low[kept], high[kept]), vdims=["y", "upper"])
    return band.opts(color=colour, alpha=alpha, line_alpha=0)


def line(x: Any, y: Any, colour: str, label: str = "", **style: Any) -> hv.Curve:
    curve = hv.Curve((np.asarray(x), np.asarray(y)), label=label)
    return curve.opts(color=colour, **{"line_width": 2} | style)


def dots(x: Any, y: Any, colour: str, label: str = "", **style: Any) -> hv.Scatter:
    points = hv.Scatter((np.asarray(x), np.asarray(y)), label=label)
    return points.opts(color=colour, size=6, tools=["hover"], **style)


def joined_dots(x: Any, y: Any, label: str, width: float = 0.6) -> hv.Overlay:
    """Observations, on a thin black line."""
    return line(x, y, "black", line_width=width) * dots(x, y, "black", label)


def framed(plot: Any, x: str, y: str, **options: Any) -> Any:
    """A plot with labelled axes, as wide as the place that it is given."""
    usual = {"height": 280, "legend_position": "top", "responsive": True, "toolbar": None}
    return hv.Overlay([plot]).opts(
        xlabel=x, ylabel=y, active_tools=[], hooks=[_tidy], **usual | options
    )


def _tidy(plot: Any, element: Any) -> None:
    figure = plot.state
    figure.axis.axis_label_text_font_style = "normal"
    figure.outline_line_color = None
    for legend in figure.legend:
        legend.border_line_color, legend.margin, legend.spacing = None, 0, 14
    for axis in figure.axis:
        if isinstance(axis.ticker, LogTicker):
            axis.ticker = FixedTicker(ticks=_ROUND_NUMBERS)
            axis.formatter = CustomJSTickFormatter(code=_PLAIN)

"""Plots of what a fit of movement has found."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from supersim import ModelError
from supersim.learned.movement import CURVES, MovementFit
from supersim.viz.plots._figure import BLUE, GREEN, GREY, ORANGE, area, dots, framed, line
from supersim.viz.plots._style import with_unit


def responses(fit: MovementFit) -> Any:
    """A panel for each of the `responses` of a fit from `ss.movement.fit`.

    Selection is on a logarithmic axis, on which 1 is neither sought nor avoided. That of habitat
    is relative to the typical value, and for step selection has its 95% interval.
    """
    if not isinstance(fit, MovementFit):
        raise ModelError(f"Expected a fit from ss.movement.fit, but got {fit!r:.60}.")
    if not (tables := fit.responses):
        raise ModelError(
            "This fit has no curve to draw. Give it a covariate, or a term such as 'day:length'."
        )
    covariates, panels = {own["name"]: own for own in fit.card["covariates"]}, []
    for name, table in tables.items():
        if own := covariates.get(name):
            across = with_unit(f"distance to {name}" if own["is_distance"] else name, own["unit"])
            plot, options = (_classes if own["classes"] else _curve)(table, GREEN)
            title, up = "Habitat", "relative selection"
        elif "step" in table:
            across, title, up = CURVES[name], "Step length", "mean step (m)"
            plot, options = _steps(table)
        else:
            across, title, up = CURVES[name], "Choice of a remembered place", "relative odds"
            plot, options = _curve(table, ORANGE)
            options["logx"] = True
            if table.index.max() > 30 * table.index.min():  # where finer ticks would collide
                options["xticks"] = [(10.0**n, f"{10.0**n:,g}") for n in range(-3, 6)]
        size = {"responsive": False, "width": 310, "height": 240, "fontsize": {"title": "10pt"}}
        panels.append(framed(plot, across, up, title=title, **size, **options))
    return hv.Layout(panels).cols(3).opts(shared_axes=False, toolbar=None)


def _curve(table: pd.DataFrame, colour: str) -> tuple[Any, dict[str, Any]]:
    x, (even, options) = table.index.values, _even(table)
    band = [area(x, table.low.values, table.high.values, colour)] if "low" in table else []
    return hv.Overlay([*band, line(x, table.selection, colour), even]), options


def _classes(table: pd.DataFrame, colour: str) -> tuple[Any, dict[str, Any]]:
    x, (even, options) = np.arange(len(table)), _even(table)
    ends = table[["low", "high"]].values if "low" in table else []
    bars = [line([n, n], own, colour) for n, own in enumerate(ends)]
    ticks = [(n, f"{code:g}") for n, code in enumerate(table.index)]
    options |= {"xticks": ticks, "xlim": (-0.5, len(x) - 0.5)}
    return hv.Overlay([*bars, dots(x, table.selection, colour), even]), options


def _even(table: pd.DataFrame) -> tuple[Any, dict[str, Any]]:
    """The line of no selection, and an axis on which a slight effect looks slight."""
    low, high = table.values.min() / 1.1, table.values.max() * 1.1
    limits = np.clip(low, 1e-4, 0.45), np.clip(high, 2.2, 1e4)
    even = hv.HLine(1).opts(color=GREY, line_width=1, line_dash="dashed")
    return even, {"logy": True, "ylim": limits}


def _steps(table: pd.DataFrame) -> tuple[Any, dict[str, Any]]:
    has_data = "observed" in table
    layers = [line(table.index, table.step, BLUE, "fitted" * has_data)]
    layers += [dots(table.index, table.observed, "black", "observed")] if has_data else []
    ticks = {"xticks": [0, 6, 12, 18, 24]} if table.index.name == "hour" else {}
    return hv.Overlay(layers), {"ylim": (0, 1.1 * table.values.max()), "padding": 0.03, **ticks}

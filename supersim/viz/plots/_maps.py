"""Plots of a result in space."""

from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh
import numpy as np
import pandas as pd
import xarray as xr

from supersim import ModelError
from supersim.core import suggest, whole_number
from supersim.viz.plots._series import selections, setting
from supersim.viz.plots._style import MASKED, label, moment, palette_of, ramp, shade, variable

_MOST_MAPS = 12
_LOOK = {
    "tools": ["hover"],
    "active_tools": [],
    "fontsize": {"title": "10pt"},
    "xticks": 4,
    "yticks": 4,
}


def map(result: xr.Dataset, name: str) -> Any:
    """A field, or a species' density, at the result's last time, as the mean of its replicates.

    Choose another time or one world with `result.sel(...)`. Each variant, swept value and depth has
    a map.
    """
    values = variable(result, name, "y", "x")
    values = values.isel(time=-1) if "time" in values.dims else values
    words = [moment(values.time)] if "time" in values.coords else []
    if "replicate" in values.dims:
        words += [f"mean of {n} worlds"] if (n := values.sizes["replicate"]) > 1 else []
        values = values.mean("replicate", keep_attrs=True)
    dims = [dim for dim in values.dims if dim not in ("y", "x")]
    choices = selections(values, dims)
    if len(choices) > _MOST_MAPS:
        raise ModelError(
            f"{name} would need {len(choices)} maps, along {dims}. Select at most {_MOST_MAPS}."
        )
    (west, east), (south, north) = edges(values.x), edges(values.y)
    width, height = frame(east - west, north - south, 340 if len(choices) == 1 else 220)
    images: list[Any] = []
    for choice in choices:
        own = values.isel(choice).transpose("y", "x")
        image = hv.Image(
            own.sortby("y", ascending=False).values,
            bounds=(west, south, east, north),
            vdims=hv.Dimension("value", label=label(values)),
        )
        images.append(
            image.opts(
                title=", ".join([setting(own[dim]) for dim in dims] + words * (not images)),
                cmap=ramp(palette_of(result)[name]),
                clim=limits(values.values),
                clipping_colors={"NaN": MASKED},
                colorbar=True,
                clabel=label(values),
                frame_width=width,
                frame_height=height,
                **_axes("m"),
            )
        )
    return images[0] if len(images) == 1 else hv.Layout(images).cols(3)


def tracks(
    result: xr.Dataset | pd.DataFrame, species: str | None = None, *, animals: int = 20
) -> Any:
    """The longest paths of a result's first world, or of `ss.io.read_tracks`. A dot is an end.

    Args:
        result: One that recorded "SPECIES.tracks", or a table of fixes.
        species: Needed if the tracks of several were recorded.
        animals: How many paths to draw.
    """
    if isinstance(result, pd.DataFrame):
        fixes, colour = result, palette_of(xr.Dataset())[species or "animal"]
        unit = "°" if result.attrs.get("crs") == "EPSG:4326" else "m"
    else:
        species = _tracked(result, species)
        fixes, colour, unit = first_world(result, species), palette_of(result)[species], "m"
    if missing := {"id", "x", "y"} - set(fixes):
        raise ModelError(f"The tracks have no {min(missing)!r}, so they cannot be drawn.")
    if fixes.empty:
        raise ModelError("There are no fixes to draw.")
    spans = np.ptp(fixes[["x", "y"]].values, axis=0)
    chosen, layers = fixes.id.value_counts().index[: whole_number(animals, "animals", 1)], []
    for depth, name in zip(np.linspace(1.4, 0.6, len(chosen)), chosen, strict=True):
        points = fixes.loc[fixes.id == name, ["x", "y"]].values
        if not isinstance(result, pd.DataFrame):  # a step across a periodic edge is not drawn
            jumps = (abs(np.diff(points, axis=0)) > 0.75 * spans).any(axis=1)
            points = np.insert(points, np.flatnonzero(jumps) + 1, np.nan, axis=0)
        own = shade(colour, depth)
        layers += [
            hv.Path([points]).opts(color=own),
            hv.Points(points[-1:]).opts(color=own, size=6),
        ]
    stretch = np.cos(np.radians(fixes.y.mean())) if unit == "°" else 1
    width, height = frame(spans[0] * stretch or 1, spans[1] or 1, 380)
    return hv.Overlay(layers).opts(
        frame_width=width, frame_height=height, padding=0.03, **_axes(unit)
    )


def first_world(result: xr.Dataset, species: str) -> pd.DataFrame:
    """A species' fixes in the first world that the result has, within its times and its depth."""
    prefix = f"{species}.tracks."
    names = [str(name) for name in result if str(name).startswith(prefix)]
    fixes = pd.DataFrame({name.removeprefix(prefix): result[name].values for name in names})
    for name in [name for name in fixes if name in result.coords and name not in ("time", *"xyz")]:
        fixes = fixes[fixes[name] == result[name].values.flat[0]]
    if "time" in result.dims:
        fixes = fixes[fixes.time.isin(result.indexes["time"])]
    if "z" in fixes and "z" in result.coords and "cell_size" in result.z.attrs:
        half = result.z.attrs["cell_size"] / 2
        fixes = fixes[fixes.z.between(result.z.min().item() - half, result.z.max().item() + half)]
    return fixes


def tracked(result: xr.Dataset) -> list[str]:
    return [str(n).removesuffix(".tracks.x") for n in result if str(n).endswith(".tracks.x")]


def edges(centres: xr.DataArray) -> tuple[float, float]:
    n = centres.size
    side = np.ptp(centres.values) / (n - 1) if n > 1 else centres.attrs.get("cell_size", 1)
    return float(centres.min() - side / 2), float(centres.max() + side / 2)


def frame(width: float, height: float, longest: int) -> tuple[int, int]:
    """In pixels, true to shape unless that would be thinner than a fifth."""
    scale = longest / max(width, height)
    return max(round(width * scale), longest // 5), max(round(height * scale), longest // 5)


def limits(values: np.ndarray) -> tuple[float, float]:
    present = values[np.isfinite(values)]
    low, high = (float(present.min()), float(present.max())) if present.size else (0.0, 0.0)
    low = 0.0 if 0 <= low <= high / 2 or low == high >= 0 else low
    return low, high if high > low else low + 1


def _tracked(result: xr.Dataset, species: str | None) -> str:
    known = tracked(result) if isinstance(result, xr.Dataset) else []
    if species is None and len(known) == 1:
        return known[0]
    if species not in known:
        raise ModelError(
            f"Name a species whose tracks were recorded, as by record='hare.tracks'. "
            f"{suggest(species, known)}"
        )
    return species


def _axes(unit: str) -> dict[str, Any]:
    names = ("longitude (°)", "latitude (°)") if unit == "°" else ("x (m)", "y (m)")
    return {"xlabel": names[0], "ylabel": names[1], "hooks": [_plain], **_LOOK}


def _plain(plot: Any, element: Any) -> None:
    plot.state.axis.axis_label_text_font_style = "normal"
    for axis in plot.state.axis:
        axis.formatter.use_scientific = False

"""The colours and labels that every picture shares."""

import json
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from supersim import ModelError
from supersim.core import COLOURS, rgb, suggest

MASKED = "#C8C8C8"


class Palette:
    """A colour for each species and field, from a model's description, so the same everywhere."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        state = description.get("state", {})
        species = [name for name, item in state.items() if item["type"] == "species"]
        outputs = [name.partition(".")[0] for name in description.get("outputs", {})]
        self._order = list(dict.fromkeys([*species, *outputs, *state]))

    def __getitem__(self, name: str) -> str:
        """`name` may be dotted, as "hare.total" is."""
        owner = name.partition(".")[0]
        known = owner in self._order
        number = self._order.index(owner) if known else zlib.crc32(owner.encode())
        return COLOURS[number % len(COLOURS)]


def palette_of(result: xr.Dataset) -> Palette:
    return _palette(str(result.attrs.get("model", "{}")))


@lru_cache(maxsize=4)
def _palette(text: str) -> Palette:
    try:
        data = json.loads(text)
        return Palette(next(iter(data["variants"].values())) if "variants" in data else data)
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError):
        return Palette({})


def shade(colour: str, depth: float) -> str:
    """White at 0, the colour at 1, and black at 2."""
    mixed = 255 + (rgb(colour) - 255) * depth if depth <= 1 else rgb(colour) * (2 - depth)
    return "#" + bytes(np.round(mixed).astype(np.uint8)).hex()


def ramp(colour: str, deepest: float = 1.45) -> list[str]:
    """Steadily darker, so that it reads without its hue. Keep it pale under animals."""
    return [shade(colour, depth) for depth in np.linspace(0.04, deepest, 256)]


def with_unit(name: str, unit: str | None) -> str:
    shown = (unit or "").replace("^2", "²").replace("^3", "³")
    shown = shown.replace("delta_degC", "°C").replace("degC", "°C")
    shown = shown.replace("1/", "per ", shown.startswith("1/"))
    return name if shown in ("", "1") else f"{name} ({shown})"


def label(values: xr.DataArray) -> str:
    return with_unit(str(values.attrs.get("long_name", values.name)), values.attrs.get("units"))


def time_axis(time: xr.DataArray) -> tuple[np.ndarray, str]:
    """Values that a plot can take, and their label. Dates of other calendars become years."""
    if time.dtype.kind == "O":
        return np.asarray(time.dt.decimal_year), "year"
    is_date = time.dtype.kind == "M"
    return time.values, "date" if is_date else with_unit("time", time.attrs.get("units"))


def as_numbers(axis: np.ndarray) -> np.ndarray:
    """The values of a time axis as a browser takes them, with dates in milliseconds."""
    return axis.astype("datetime64[ms]").astype(float) if axis.dtype.kind == "M" else axis


def moment(time: xr.DataArray) -> str:
    """One time, in words."""
    if time.dtype.kind in "MO":
        return str(time.values).replace("T", " ")[:16].removesuffix(" 00:00")
    return f"{time.attrs.get('units', 'time')} {float(time):,.5g}"


def variable(result: Any, name: str, *dims: str) -> xr.DataArray:
    """A variable that has `dims`. "hare" stands for its total, or for a map its density."""
    if not isinstance(result, xr.Dataset):
        raise ModelError(f"Expected a whole result of ss.run, but got a {type(result).__name__}.")
    sizes = {str(n): v.sizes for n, v in result.items() if set(dims) <= set(v.dims)}
    known = [n for n, own in sizes.items() if ("x" in own) == ("x" in dims)]
    for full in (name, f"{name}.total", f"{name}.density"):
        if full in known:
            if not result[full].size:
                raise ModelError(
                    f"Nothing of {full} is left in the result. Check what was selected."
                )
            return result[full]
    kind = "map" if "x" in dims else "series"
    raise ModelError(f"The result has no {kind} {name!r}. {suggest(name, known)} See `record=`.")


def number(value: float) -> str:
    """For a table: three figures, or all that stand before the point."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"
    return text.replace("-", "−") if np.isfinite(value) else "–"

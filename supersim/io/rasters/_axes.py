"""Where the cells of a map lie, and whether they hold classes."""

import re
from typing import Any

import numpy as np
import xarray as xr

from supersim.core import ModelError

MOST_CELLS = 250_000_000  # of a map that is held whole
_UNEVENNESS = 0.1  # of a cell. Gaussian latitudes and float32 coordinates stay within it.
#: CF's mark of a map in which each cell holds its commonest value.
CLASSES = {"cell_methods": "area: mode"}
_CLASS_NAMES = re.compile(r"land.?(cover|use)|lulc|nlcd|corine|(\b|_)(class|type)(es|s)?(\b|_|\d)")
_SHARE_NAMES = re.compile(r"frac|percent|pct|share|proportion|probab|count|number")


def holds_classes(layer: xr.DataArray) -> bool:
    """Whether CF attributes say so, or it has unitless integers and a name like land cover."""
    if "flag_values" in layer.attrs or "mode" in str(layer.attrs.get("cell_methods")).split():
        return True
    names = f"{layer.name} {layer.attrs.get('long_name')}".lower()
    if not _CLASS_NAMES.search(names) or _SHARE_NAMES.search(names):
        return False
    has_unit = str(layer.attrs.get("units", "")).lower() not in ("", "1", "none", "class")
    return not (has_unit or np.nan_to_num(layer.isel(time=0).values % 1).any())


def cell_sides(layer: xr.DataArray, what: str) -> tuple[float, float]:
    """The sides of a map's cells, along y and x."""
    return cell_side(layer, "y", what), cell_side(layer, "x", what)


def cell_side(layer: xr.DataArray, axis: str, what: str) -> float:
    """The spacing of an axis. An axis with one value must have the attribute `cell_size`."""
    centres = np.sort(layer[axis].values.astype(float))
    if len(centres) == 1:
        if not (side := layer[axis].attrs.get("cell_size")):
            raise ModelError(f"{what} has one value of {axis}, so its cells have no size.")
    else:
        side = np.ptp(centres) / (len(centres) - 1)
        even = np.linspace(centres[0], centres[-1], len(centres))
        if not abs(centres - even).max() < _UNEVENNESS * side:
            raise ModelError(
                f"{what} is unevenly spaced along {axis}. Put it on even coordinates first, "
                "with its method `interp`."
            )
    return float(f"{side:.12g}")


def north_up(y: np.ndarray, x: np.ndarray, sides: tuple[float, ...]) -> Any:
    """The affine transform of cells with these centres, with the first row in the north."""
    from rasterio import Affine

    return Affine(sides[1], 0, x.min() - sides[1] / 2, 0, -sides[0], y.max() + sides[0] / 2)


def could_be_degrees(layer: xr.DataArray) -> bool:
    x, y = layer.x.values, layer.y.values
    is_fine = all(np.ptp(c) <= 5 * (len(c) - 1) for c in (x, y))
    return bool(is_fine and x.min() >= -180 and x.max() <= 360 and abs(y).max() <= 90)

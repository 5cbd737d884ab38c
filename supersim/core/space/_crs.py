"""Coordinate reference systems. pyproj is loaded only for a model or a map that has one."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from supersim.core._errors import ModelError

if TYPE_CHECKING:
    import pyproj

#: The scalar coordinate that carries a map's CRS, as CF's grid mapping. The name is rioxarray's.
MAPPING = "spatial_ref"
#: A path within a PROJ string, WKT or JSON. A name such as "WGS 84 / UTM zone 11N" is none.
NAMES_A_FILE = re.compile(r"""(?:^|[\s="',@])(?:/\S|[.~]/|[A-Za-z]:/)|\.\./|\\""")
#: Stands for plain metres with no place on the globe.
LOCAL = "local"


def parse_crs(crs: Any, what: str = "crs") -> pyproj.CRS:
    import pyproj

    try:
        return _parsed(crs) if isinstance(crs, str) else pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise ModelError(
            f"{what} is {crs!r}, which is no reference system. Write one such as 'EPSG:32611'."
        ) from None


@lru_cache(maxsize=64)
def _parsed(text: str) -> pyproj.CRS:
    import pyproj

    return pyproj.CRS.from_user_input(text)


@lru_cache(maxsize=64)
def crs_text(crs: pyproj.CRS) -> str:
    """Its code if it has one, or else its WKT."""
    code = crs.to_authority(min_confidence=100)
    return ":".join(code) if code else crs.to_wkt()


def transformer(source: Any, target: Any) -> Any:
    """pyproj's, with x or longitude first."""
    import pyproj

    return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)


def is_in_metres(crs: pyproj.CRS) -> bool:
    return not crs.is_geographic and all(a.unit_conversion_factor == 1 for a in crs.axis_info[:2])


def is_same_crs(one: Any, other: Any) -> bool:
    first, second = parse_crs(one), parse_crs(other)
    return first.equals(second, ignore_axis_order=True) or (
        first.to_epsg() is not None and first.to_epsg() == second.to_epsg()
    )


def crs_of(layer: Any) -> str | None:
    """That of an xarray map, from its grid mapping or from the units of its coordinates."""
    for coordinate in layer.coords.values():
        if wkt := coordinate.attrs.get("crs_wkt"):
            return str(wkt)
    if "x" in layer.coords and str(layer["x"].attrs.get("units", "")).startswith("degree"):
        return "EPSG:4326"
    return layer.attrs.get("crs")


@lru_cache(maxsize=64)
def grid_mapping(crs: str) -> dict[str, Any]:
    """The attributes of CF's grid mapping variable."""
    attrs = {key: value for key, value in parse_crs(crs).to_cf().items() if value is not None}
    return attrs | {"long_name": "coordinate reference system"}


def axis_attrs(axis: str, crs: str | None) -> dict[str, str]:
    """CF's attributes for the coordinate x, y or z."""
    about = {"units": "m", "axis": axis.upper()}
    if axis == "z":
        return about | {"long_name": "z", "positive": "up"}
    if crs and parse_crs(crs).is_geographic:
        name, way = ("longitude", "east") if axis == "x" else ("latitude", "north")
        return about | {"units": f"degrees_{way}", "standard_name": name, "long_name": name}
    if crs and not is_in_metres(parse_crs(crs)):
        about["units"] = f"{parse_crs(crs).axis_info[0].unit_conversion_factor!r} m"
    return about | {"standard_name": f"projection_{axis}_coordinate", "long_name": axis}

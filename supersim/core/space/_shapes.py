"""Points, lines and polygons, as a model keeps them. Shapely is loaded only when there are some."""

from __future__ import annotations

import hashlib
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from supersim._registry import provided
from supersim.core._errors import ModelError
from supersim.core.files._plain_arrays import MOST_LISTED
from supersim.core.space._crs import crs_text, is_in_metres, parse_crs, transformer

if TYPE_CHECKING:
    from supersim.core.space._grid import Grid

#: What a shape of each dimension is called.
KINDS = POINT, LINE, POLYGON = "point", "line", "polygon"
_ENDINGS = (".shp", ".gpkg", ".geojson", ".json", ".zip")
# All three are chosen.
_MOST_MENDED = 1e-4  # the share of its area by which a polygon may change as it is made valid
_LONGEST_SIDE = 10_000  # m. A longer side is cut before it is projected, so that it can bend.
_REACH = 30  # degrees around a grid. Farther away, its projection may fold over or fail.
_DEGREE = 111_195  # m


def is_shapes(value: Any) -> bool:
    """Whether it is a GeoDataFrame, a GeoSeries, shapely geometry, or the name of a vector file."""
    if isinstance(value, str | os.PathLike):
        return str(value).lower().endswith(_ENDINGS)
    if isinstance(value, list | tuple | np.ndarray) and np.iterable(value):
        value = next((item for item in value if item is not None), None)
    geopandas, shapely = sys.modules.get("geopandas"), sys.modules.get("shapely")
    return (
        isinstance(value, Shapes)
        or (shapely is not None and isinstance(value, shapely.Geometry))
        or (geopandas is not None and isinstance(value, geopandas.base.GeoPandasBase))
    )


def as_frame(given: Any) -> Any:
    """A path as the GeoDataFrame that it holds, and anything else as it is."""
    is_path = isinstance(given, str | os.PathLike)
    return provided("vector reader")(os.fspath(given)) if is_path else given


def as_shapes(given: Any) -> Shapes:
    """Anything for which `is_shapes` holds, checked."""
    if isinstance(given := as_frame(given), Shapes):
        return given
    if not is_shapes(given):
        raise ModelError(
            "Expected a vector file, a GeoDataFrame, a GeoSeries or shapely geometry, but got "
            f"{given!r:.60}."
        )
    if not hasattr(given, "crs"):
        return Shapes(np.array(given, object).ravel(), "")
    crs = given.crs and crs_text(given.crs.to_2d())
    return Shapes(given.geometry.to_numpy(), crs, given.attrs.get("name", ""), given.index)


class Shapes:
    """Valid, flat shapes that never change.

    Attributes:
        parts: Single points, lines and polygons, as an array of shapely geometries.
        rows: For each part, the position of its feature among those that were given.
        crs: That of the parts. "" stands for the grid's own, and None for one that is not known.
    """

    def __init__(self, features: Any, crs: str | None, name: str = "", labels: Any = None) -> None:
        import shapely

        self.crs, self.name = crs, name
        self._cells: dict[Any, np.ndarray] = {}
        labels = range(len(features)) if labels is None else labels
        parts, rows = _single(features)
        if not len(parts):
            raise ModelError(f"{self.what} are empty: no feature has a geometry.")
        if lacking := len(features) - len(np.unique(rows)):
            first = labels[np.setdiff1d(np.arange(len(features)), rows)[0]]
            warnings.warn(
                f"{self.what} have {lacking:,} feature{'s' * (lacking > 1)} whose geometry is "
                f"null or empty, the first in row {first}. Those are left out.",
                stacklevel=4,
            )
        if shapely.has_z(parts).any() or shapely.has_m(parts).any():
            parts = shapely.force_2d(parts)
        points, owners = shapely.get_coordinates(parts, return_index=True)
        for k in owners[~np.isfinite(points).all(axis=1)]:
            raise ModelError(
                f"{self.what} have a coordinate that is no number, in row {labels[rows[k]]}. "
                "Correct that feature, or leave it out."
            )
        if crs and parse_crs(crs).is_geographic:
            if (abs(points) > (361, 90.001)).any():
                raise ModelError(
                    f"{self.what} are said to be in {parse_crs(crs).name}, but their coordinates "
                    "cannot be longitudes and latitudes. Read them with the right crs=."
                )
            parts = _across_180(parts, points, owners)
        invalid = np.flatnonzero((shapely.get_dimensions(parts) == 2) & ~shapely.is_valid(parts))
        valid, areas = repaired(parts[invalid]), shapely.area(parts[invalid])
        for k in invalid[~(abs(shapely.area(valid) - areas) < _MOST_MENDED * areas)]:
            raise ModelError(
                f"{self.what} have an invalid polygon in row {labels[rows[k]]}, whose inside is in "
                f"doubt: {shapely.is_valid_reason(parts[k])}. Correct it in a GIS, or read the "
                "file with repair=True, or use shapes.make_valid()."
            )
        if len(invalid):
            parts[invalid] = valid
            parts, sources = _single(parts)
            rows = rows[sources]
        self.parts, self.rows = parts, rows

    @property
    def what(self) -> str:
        """The start of a message."""
        return f"The shapes {self.name!r}" if self.name else "The shapes"

    @cached_property
    def kinds(self) -> set[str]:
        import shapely

        return {KINDS[k] for k in np.unique(shapely.get_dimensions(self.parts))}

    def projected(self, crs: str | None, near: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The parts in a grid's CRS, and the `rows` of each. They are first cut to `near`."""
        import shapely

        if self.crs is None and crs:
            raise ModelError(
                f"{self.what} have no CRS, so they cannot be placed on the grid. Say which they "
                "are in, as with shapes.set_crs('EPSG:32611')."
            )
        own = parse_crs(self.crs) if self.crs else None
        if own is None or (is_in_metres(own) and (own.is_engineering or not crs)):
            return self.parts, self.rows
        if not crs or parse_crs(crs).is_engineering or own.is_engineering:
            raise ModelError(
                f"{self.what} are in {own.name}, and the grid has no CRS to project them to. Give "
                "the grid crs= and origin=, or make it with ss.io.grid_from."
            )
        if own.equals(parse_crs(crs), ignore_axis_order=True):
            return self.parts, self.rows
        parts, rows = self.parts.copy(), self.rows
        if near is not None:
            is_cut = ~shapely.covers(near, parts)
            parts[is_cut] = shapely.intersection(parts[is_cut], near)
            parts, sources = _single(parts)
            rows = rows[sources]
        unit = _DEGREE if own.is_geographic else own.axis_info[0].unit_conversion_factor
        is_long = shapely.length(parts) > _LONGEST_SIDE / unit
        parts[is_long] = shapely.segmentize(parts[is_long], _LONGEST_SIDE / unit)
        project = transformer(own, crs).transform
        parts = shapely.transform(parts, project, interleaved=False)
        if not (len(parts) and np.isfinite(shapely.get_coordinates(parts)).all()):
            raise ModelError(
                f"{self.what} reach into another part of the world than {parse_crs(crs).name} can "
                "show. Check their CRS, and that longitude comes before latitude, or select a "
                "region of them."
            )
        return parts, rows

    def placed(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """As `projected`, but of a map of the world, only what lies on the grid's side of it."""
        import shapely

        is_global = self.crs and parse_crs(self.crs).is_geographic
        if not (is_global and grid.crs and parse_crs(grid.crs).is_projected):
            return self.projected(grid.crs)
        back = transformer(grid.crs, self.crs)
        west, south, east, north = back.transform_bounds(*grid._box)
        wider = min(180, _REACH / np.cos(np.radians(max(-south, north))))
        west, east = west - wider, east + wider + 360 * (east < west)
        turns = np.array([-360, 0, 360])
        boxes = shapely.box(west + turns, south - _REACH, east + turns, north + _REACH)
        shapely.prepare(near := shapely.union_all(boxes))
        return self.projected(grid.crs, near)

    def points(self, grid: Grid) -> np.ndarray:
        """For each part, the map coordinates (x, y) of a point of it, near its middle."""
        import shapely

        return shapely.get_coordinates(shapely.point_on_surface(self.projected(grid.crs)[0]))

    def on(self, grid: Grid) -> np.ndarray:
        """The share of each cell that polygons cover, or 1 where a line passes or a point lies."""
        key = grid.shape, grid.cell, grid.origin, grid.crs
        if (values := self._cells.get(key)) is None:
            values = np.broadcast_to(provided("rasterizer")(self, grid), grid.shape)
            self._cells = {key: values}
        return values

    def cells(self, grid: Grid) -> np.ndarray:
        """True for the cells that they stand for: those of `on` that are at least half full."""
        inside = self.on(grid) > 0.5 - 1e-9
        if not inside.any():
            raise ModelError(
                f"{self.what} cover less than half of every cell. Use smaller cells, or give "
                "points for the cells that are meant, such as shapes.centroid."
            )
        if grid.mask is not None and not (inside & grid.mask).any():
            raise ModelError(f"{self.what} lie wholly in cells that the grid's mask closes.")
        return inside

    def enclosed(self) -> Shapes | None:
        """With areas in place of closed lines, or None if some line encloses nothing."""
        import shapely

        is_line = shapely.get_dimensions(self.parts) == 1
        if not is_line.any():
            return self
        ends = shapely.get_coordinates(shapely.boundary(self.parts[is_line]))
        if (np.unique(ends, axis=0, return_counts=True)[1] == 1).any():
            return None
        lines = shapely.union_all(self.parts[is_line])
        area = shapely.build_area(lines)
        if area.length < (1 - _MOST_MENDED) * lines.length:
            return None
        return Shapes([*self.parts[~is_line], area], self.crs, self.name)

    def to_plain(self, store: Callable[[Any], Any]) -> dict[str, Any]:
        """A few points are written as WKT, and more as an array that holds the bytes of WKB."""
        import shapely

        plain: dict[str, Any] = {"type": "shapes"} | ({"name": self.name} if self.name else {})
        plain |= {} if self.crs == "" else {"crs": self.crs}
        if 2 * shapely.get_num_coordinates(self.parts).sum() <= MOST_LISTED:
            texts = shapely.to_wkt(self.parts, rounding_precision=-1)
            if shapely.equals_exact(shapely.from_wkt(texts), self.parts, 0).all():
                return plain | {"wkt": texts.tolist()}
        return plain | {"wkb": store(np.frombuffer(self._wkb, np.uint8))}

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> Shapes:
        import shapely

        if len(data.keys() & {"wkt", "wkb"}) != 1 or data.keys() - {"wkt", "wkb", "crs", "name"}:
            raise ModelError("Shapes take `wkt`, such as 'POINT (500 200)', and may have a `crs`.")
        try:
            if "wkt" in data:
                features = shapely.from_wkt(np.array(data["wkt"], object).ravel())
            else:
                features = [shapely.from_wkb(np.asarray(data["wkb"], np.uint8).tobytes())]
        except shapely.errors.ShapelyError as error:
            raise ModelError(f"The shapes cannot be read: {error}.") from None
        return cls(features, data.get("crs", ""), str(data.get("name", "")))

    @cached_property
    def _wkb(self) -> bytes:
        import shapely

        return shapely.to_wkb(shapely.geometrycollections(self.parts), byte_order=1)

    def __deepcopy__(self, memo: Any) -> Shapes:
        return self

    def __repr__(self) -> str:
        """It ends in a checksum, so that other shapes never have the same text."""
        digest = hashlib.sha256(self._wkb + str(self.crs).encode()).hexdigest()[:8]
        kind = min(self.kinds) if len(self.kinds) == 1 else "shape"
        count = f"{len(self.parts):,} {kind}{'s' * (len(self.parts) > 1)}"
        return f"<{count}{f' of {self.name}' if self.name else ''}, {digest}>"


def repaired(geometries: Any) -> np.ndarray:
    """Valid polygons of all that their outer rings enclose, less their holes."""
    import shapely

    return shapely.make_valid(geometries, method="structure", keep_collapsed=False)


def _single(features: Any) -> tuple[np.ndarray, np.ndarray]:
    """The parts that are not empty, and the position of the feature that each came from."""
    import shapely

    parts, rows = np.array(features, object), np.arange(len(features))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, sources = shapely.get_parts(parts, return_index=True)
        rows = rows[sources]
    is_kept = ~(shapely.is_missing(parts) | shapely.is_empty(parts))
    return parts[is_kept], rows[is_kept]


def _across_180(parts: np.ndarray, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """A side from 179° to -179° is a short one, so its part gets longitudes of 0 to 360."""
    import shapely

    jumps = abs(np.diff(points[:, 0]))
    crossing = np.unique(owners[1:][(jumps > 330) & (jumps < 359.999) & (np.diff(owners) == 0)])
    parts[crossing] = shapely.transform(
        parts[crossing], lambda x, y: (x % 360, y), interleaved=False
    )
    return parts

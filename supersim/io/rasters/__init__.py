"""Raster maps: GeoTIFF, ESRI ASCII and CF NetCDF, and their resampling."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._accumulations import ACCUMULATED, DAYS, runs_on
    from ._axes import holds_classes
    from ._cf_times import PERIOD, months_on
    from ._read import raster_kind
    from ._regrid import METHODS, resample, window

export_lazily(__name__)

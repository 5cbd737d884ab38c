"""Data in, and results out."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._datasets import dataset as dataset
    from .counts._read import read_counts as read_counts
    from .rasters._geotiff import write_raster as write_raster
    from .rasters._grid_from import grid_from as grid_from
    from .rasters._read import read_raster as read_raster
    from .rasters._regrid import resample as resample
    from .results._store import write_result as write_result
    from .tables._read import read_table as read_table
    from .tracks._read import read_tracks as read_tracks
    from .tracks._write import write_tracks as write_tracks
    from .vectors._rasterize import rasterize as rasterize
    from .vectors._read import read_vector as read_vector

export_lazily(__name__)

"""Raster maps: GeoTIFF, ESRI ASCII and CF NetCDF, and their resampling."""

"""Results as NetCDF, Zarr and CSV."""

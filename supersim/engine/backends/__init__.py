"""Where work runs: threads, a CUDA device, or a Dask cluster."""

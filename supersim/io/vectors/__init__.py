"""Points, lines and polygons, and their rasterization."""

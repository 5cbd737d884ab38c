"""Grids, coordinate systems and shapes."""

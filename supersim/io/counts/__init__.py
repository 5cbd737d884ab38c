"""Counts through time."""

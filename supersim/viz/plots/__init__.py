"""Plots, films and reports."""

"""Experiments on models, and the statistics of their results."""

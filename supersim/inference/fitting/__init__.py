"""Posteriors and point estimates of parameters."""

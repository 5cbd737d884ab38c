"""Particle filters, forecasts and hindcasts."""

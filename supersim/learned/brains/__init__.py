"""Senses, networks and training for animals' brains."""

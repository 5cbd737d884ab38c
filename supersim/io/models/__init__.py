"""Scenario files, and the models that results and checkpoints hold."""

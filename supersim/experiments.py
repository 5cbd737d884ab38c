"""Experiments on models, and the statistics of their results."""

from supersim.inference.experiments._branches import branch
from supersim.inference.experiments._half_step import half_step
from supersim.inference.experiments._repeat import repeat
from supersim.inference.experiments._statistics import paired_difference, quasi_extinction

__all__ = ["branch", "half_step", "paired_difference", "quasi_extinction", "repeat"]

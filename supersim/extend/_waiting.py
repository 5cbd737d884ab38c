"""Waits for events that are rare within a step."""

import math
from typing import Any

from supersim.compiler.verbs import uniform


def wait_within(me: Any, rate: float, span: float) -> float:
    """As `ss.exponential`, but a wait beyond `span` may be infinite, which saves a logarithm."""
    drawn = uniform(me)
    return math.inf if drawn >= rate * span else -math.log(1.0 - drawn) / rate

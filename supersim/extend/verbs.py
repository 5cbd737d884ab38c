"""What the built-in rules call besides the verbs of `ss`."""

from supersim.compiler.verbs._arithmetic import birthday_age, ratio
from supersim.compiler.verbs._dispersal import kernel_mixture, kernel_power
from supersim.compiler.verbs._movement import can_enter, drift, hop, parameters_here, wander
from supersim.compiler.verbs._random import gamma, rounded
from supersim.compiler.verbs._requests import add_young
from supersim.compiler.verbs._space import ABSORBING, PERIODIC
from supersim.extend._motion import (
    HEADING,
    HOME,
    Vector,
    advance,
    from_home,
    gaussian,
    heading_of,
    metropolis,
    settle,
    unit_vector,
)

__all__ = [
    "ABSORBING",
    "HEADING",
    "HOME",
    "PERIODIC",
    "Vector",
    "add_young",
    "advance",
    "birthday_age",
    "can_enter",
    "drift",
    "from_home",
    "gamma",
    "gaussian",
    "heading_of",
    "hop",
    "kernel_mixture",
    "kernel_power",
    "metropolis",
    "parameters_here",
    "ratio",
    "rounded",
    "settle",
    "unit_vector",
    "wander",
]

"""Write a reusable process with the hooks that the built-ins use, and register it.

The submodules `verbs`, `queries` and `generated` hold what only a few built-ins call.
"""

from supersim.core._errors import whole_number
from supersim.core.model._declaration import AddedState, Declaration
from supersim.core.model._process import Process
from supersim.core.model._state import NEWNESS, State, extent
from supersim.core.model._substeps import FIRST_ORDER, SYMMETRIC
from supersim.core.model._time_scales import Levels, TimeScales
from supersim.core.units._units import DAY, YEAR
from supersim.engine.ode._rates import Rates
from supersim.engine.rules._rule import Rule
from supersim.extend._mover import BrownianMover, Mover
from supersim.extend._register import register

__all__ = [
    "DAY",
    "FIRST_ORDER",
    "NEWNESS",
    "SYMMETRIC",
    "YEAR",
    "AddedState",
    "BrownianMover",
    "Declaration",
    "Levels",
    "Mover",
    "Process",
    "Rates",
    "Rule",
    "State",
    "TimeScales",
    "extent",
    "register",
    "whole_number",
]

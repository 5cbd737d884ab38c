"""Write a reusable process with the hooks that the built-ins use, and register it.

The submodules `verbs`, `queries` and `generated` hold what only a few built-ins call.
"""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.core import whole_number as whole_number
    from supersim.core.model import (
        FIRST_ORDER as FIRST_ORDER,
        NEWNESS as NEWNESS,
        SYMMETRIC as SYMMETRIC,
        AddedState as AddedState,
        Declaration as Declaration,
        Levels as Levels,
        Process as Process,
        State as State,
        TimeScales as TimeScales,
        extent as extent,
    )
    from supersim.core.units import DAY as DAY, YEAR as YEAR
    from supersim.engine.ode import Rates as Rates
    from supersim.engine.rules import Rule as Rule

    from ._matrix import entries
    from ._motion import HEADING, advance
    from ._mover import BrownianMover as BrownianMover, Mover as Mover
    from ._register import register as register

export_lazily(__name__)

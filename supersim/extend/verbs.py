"""What the built-in rules call besides the verbs of `ss`."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.compiler.verbs import (
        ABSORBING as ABSORBING,
        PERIODIC as PERIODIC,
        add_young as add_young,
        birthday_age as birthday_age,
        can_enter as can_enter,
        candidate as candidate,
        drift as drift,
        gamma as gamma,
        hop as hop,
        kernel_mixture as kernel_mixture,
        kernel_power as kernel_power,
        parameters_here as parameters_here,
        ratio as ratio,
        rounded as rounded,
        wander as wander,
    )
    from supersim.extend._motion import (
        HEADING as HEADING,
        HOME as HOME,
        Vector as Vector,
        advance as advance,
        from_home as from_home,
        gaussian as gaussian,
        heading_of as heading_of,
        metropolis as metropolis,
        settle as settle,
        unit_vector as unit_vector,
    )
    from supersim.extend._waiting import wait_within as wait_within

export_lazily(__name__)

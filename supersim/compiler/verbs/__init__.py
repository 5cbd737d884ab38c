"""What a rule can do. Each function is one source for compiled code and for the debug switch."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._arithmetic import birthday_age, ratio
    from ._bins import (
        CROWD,
        bin_at,
        crowd_of,
        first_bin,
        rough,
        squared_gap,
        within,
        within_or_crowds,
    )
    from ._crossing import MORTALITY, STRIDE, TURN_BACK
    from ._dispersal import kernel_mixture, kernel_power
    from ._distributions import (
        beta,
        binomial,
        binomial_from,
        choice,
        gamma,
        negative_binomial,
        poisson,
        von_mises,
    )
    from ._halo import has_strayed, is_never, read_with_halo
    from ._kd_tree import (
        MOST_IN_BIN,
        PER_NODE,
        build_tree,
        count_alive,
        draw_within,
        next_nearer,
        note_death,
    )
    from ._members import (
        amount_in_cell,
        animals_in_cell,
        cell_under,
        centre_x,
        centre_y,
        centre_z,
        component,
        components,
        head_rows,
        individual,
        is_alive,
        is_habitable,
        key_of_cell,
        map_x,
        map_y,
        map_z,
        own_cell,
        set_component,
        value_at,
        value_in_cell,
        value_in_world,
        vector_in_cell,
        vector_in_world,
    )
    from ._movement import (
        can_enter,
        climb,
        drift,
        hop,
        move,
        move_away,
        move_toward,
        parameters_here,
        wander,
    )
    from ._random import (
        GOLDEN,
        draw,
        exponential,
        fraction,
        integer,
        mix,
        name_key,
        new_id,
        normal,
        normal_from,
        rounded,
        uniform,
    )
    from ._requests import add_young, catch, deposit, die, die_on_path, eat, give_birth, hunt, seize
    from ._rows import is_alone, rows_of, world_at, worlds_of
    from ._search import candidate, count, find, nearest, neighbours
    from ._space import (
        ABSORBING,
        HALO_Y,
        HALO_Z,
        PERIODIC,
        along,
        beside,
        cell_at,
        cell_number,
        distance,
        grid_view,
        is_inside,
        offset,
        shifted,
        shortest,
    )

export_lazily(__name__)

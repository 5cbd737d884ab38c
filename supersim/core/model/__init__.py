"""State, parameters, processes, and the `Model` that holds them."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._condition import Comparison, Condition, parse_condition
    from ._coupling import Coupling, Group, reads_of
    from ._declaration import AddedState, Declaration
    from ._describe import aligned
    from ._events import BY, check_countable, signs, usual_events
    from ._fingerprint import edited, fingerprints
    from ._fitted import DIGITS
    from ._model import Model, check_model, exact_text
    from ._observation import (
        ERRORS,
        Observation,
        check_source,
        observation_parameters,
        source_of,
        vague_priors,
    )
    from ._outputs import EventSource, Output, asked_for
    from ._parameter import Parameter, checked, refuse_bare
    from ._plain_data import Reader, built_in_name, dotted, model_to_plain, to_plain
    from ._plain_limits import check_plausible
    from ._prior import parse_prior, refuse_bare_prior, restated_prior
    from ._process import Process, readable_fields
    from ._process_kinds import (
        DelayProcess,
        SeriesProcess,
        StudentProcess,
        check_outside,
        is_forcing,
        students_in,
    )
    from ._solver import SOLVER_STATE, Solver
    from ._state import (
        FEEDING,
        FENCE,
        IS_NEW,
        LINES,
        NEWNESS,
        PATH_RISK,
        Field,
        Species,
        State,
        Trait,
        bounds,
        check_name,
        extent,
        field_values,
        gaps_in_words,
        initial_parameters,
        is_map,
    )
    from ._substeps import (
        CROSSING,
        FIRST_ORDER,
        MOST_SUBSTEPS,
        SYMMETRIC,
        Need,
        crossing,
        names_of,
        need_of,
    )
    from ._time_scales import Levels, TimeScales, Values, digits_of, rounded, rounding_bits

export_lazily(__name__)

"""Models of movement that are fitted to tracks."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._compare import compare
    from ._fit import MovementFit
    from ._imitate import brain_of, imitate
    from ._learned import LearnedMovement
    from ._maps import crossing_map, use_map
    from ._methods import fit, load
    from ._move import Move
    from ._responses import CURVES
    from ._simulate import simulate
    from ._states import States, find_states
    from ._step_selection import StepSelection

export_lazily(__name__)

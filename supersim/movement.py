"""Models of movement that are fitted to tracks, compared on held-out ones, and run as processes."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.learned.movement import (
        LearnedMovement as LearnedMovement,
        Move as Move,
        MovementFit as MovementFit,
        StepSelection as StepSelection,
        compare as compare,
        crossing_map as crossing_map,
        fit as fit,
        load as load,
        simulate as simulate,
        use_map as use_map,
    )

export_lazily(__name__)

"""The run loop: steps, sub-steps, and chunks of worlds."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._ensemble import Ensemble, in_si, restated
    from ._failed_students import TEACHERS, known_wrong
    from ._observer import EachStage, EachStep
    from ._program import Program
    from ._progress import Progress, ShowProgress
    from ._timeline import Timeline, check_span, usual_steps, with_a_step

export_lazily(__name__)

"""What a run records, and the state from which it resumes."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._identity import identity, with_steps_as_saved
    from ._recorder import chosen_outputs, time_coord
    from ._recording import Recording

export_lazily(__name__)

"""Training of a world model and its student."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._collect import collect
    from ._distil import one_step_student
    from ._train import train

export_lazily(__name__)

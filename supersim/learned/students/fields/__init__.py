"""A student that takes one long step of some field processes."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._distil import distil_leap
    from ._leap import Leap
    from ._student import FieldStudent

export_lazily(__name__)

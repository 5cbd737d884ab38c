"""Models of movement that are fitted to tracks."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._states import States, find_states

export_lazily(__name__)

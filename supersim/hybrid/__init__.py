"""What joins individuals to fields."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._graze import Graze as Graze
    from ._shed import Shed as Shed

export_lazily(__name__)

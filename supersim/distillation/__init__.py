"""`distil`: train a student of any kind, and hold it to its teacher."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._distil import distil

export_lazily(__name__)

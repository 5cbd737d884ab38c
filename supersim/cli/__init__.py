"""The `supersim` command."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._commands import main

export_lazily(__name__)

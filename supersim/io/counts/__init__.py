"""Counts through time."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._read import load_counts

export_lazily(__name__)

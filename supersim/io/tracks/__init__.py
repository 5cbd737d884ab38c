"""The fixes of tracked animals, in and out."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._read import read_tracks
    from ._write import TRACKS

export_lazily(__name__)

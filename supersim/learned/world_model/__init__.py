"""A diffusion model of a world's maps."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._emulate import Emulate, WorldModel
    from ._roles import chosen_processes, names_of, written

export_lazily(__name__)

"""Pictures of live worlds, from above or through an animal's eyes, drawn or generated."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.drawing import Camera as Camera, Scenery as Scenery
    from supersim.learned.renderer import Renderer as Renderer, train as train

export_lazily(__name__)

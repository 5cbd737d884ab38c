"""The camera and the classical renderer."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._bodies import BUSH, JITTER, STRAY
    from ._camera import Camera, LandRenderer, LandSession, check_view, parts_shown
    from ._classical import VIEWS, Shots, land, picture, shifts, table
    from ._land import CHANNELS, EYE, HORIZON, NEARNESS, TABLE
    from ._scene import (
        GREEN,
        HEIGHT,
        ROCK,
        WATER,
        Geometry,
        Scene,
        lushness,
        resolved,
        scene_of,
        species_in,
    )
    from ._scenery import Scenery

export_lazily(__name__)

"""Equations on grids: populations, transport, weather and landscapes."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._delay import Delay as Delay
    from ._fire import Fire as Fire
    from ._food_web import FoodWeb as FoodWeb
    from ._growth import (
        Allee as Allee,
        Decay as Decay,
        Flow as Flow,
        Logistic as Logistic,
        Supply as Supply,
    )
    from ._infection import Infection as Infection
    from ._interactions import Competition as Competition, Predation as Predation
    from ._landscape import Landscape as Landscape
    from ._stages import StageMatrix as StageMatrix
    from ._vegetation import Regrowth as Regrowth, Vegetation as Vegetation
    from .transport._advection import Advection as Advection, Taxis as Taxis
    from .transport._diffusion import Diffusion as Diffusion
    from .transport._dispersal import Dispersal as Dispersal
    from .weather._atmosphere import Atmosphere as Atmosphere
    from .weather._forcing import Forcing as Forcing
    from .weather._generator import Weather as Weather
    from .weather._seasons import Seasons as Seasons

export_lazily(__name__)

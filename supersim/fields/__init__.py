"""Equations on grids: populations, transport, weather and landscapes."""

from supersim.fields._fire import Fire
from supersim.fields._food_web import FoodWeb
from supersim.fields._growth import Allee, Decay, Flow, Logistic, Supply
from supersim.fields._infection import Infection
from supersim.fields._interactions import Competition, Predation
from supersim.fields._landscape import Landscape
from supersim.fields._stages import StageMatrix
from supersim.fields._vegetation import Regrowth, Vegetation
from supersim.fields.transport._advection import Advection, Taxis
from supersim.fields.transport._diffusion import Diffusion
from supersim.fields.transport._dispersal import Dispersal
from supersim.fields.weather._atmosphere import Atmosphere
from supersim.fields.weather._forcing import Forcing
from supersim.fields.weather._generator import Weather
from supersim.fields.weather._seasons import Seasons

__all__ = [
    "Advection",
    "Allee",
    "Atmosphere",
    "Competition",
    "Decay",
    "Diffusion",
    "Dispersal",
    "Fire",
    "Flow",
    "FoodWeb",
    "Forcing",
    "Infection",
    "Landscape",
    "Logistic",
    "Predation",
    "Regrowth",
    "Seasons",
    "StageMatrix",
    "Supply",
    "Taxis",
    "Vegetation",
    "Weather",
]

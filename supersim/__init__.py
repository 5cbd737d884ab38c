"""SuperSim: ecosystems of equations and individuals, thousands of worlds at a time."""

import lazy_loader

from supersim.core import _registry

# The public names stand in __init__.pyi. Each is imported when it is first used, so that the
# command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Stored files hold these names, so a class may move but its entry stays.
_registry.add_built_ins(
    "supersim.fields",
    """Advection Allee Atmosphere Competition Decay Diffusion Dispersal Fire Flow FoodWeb Forcing
    Infection Landscape Logistic Predation Regrowth Seasons StageMatrix Supply Taxis Vegetation
    Weather""",
)
_registry.add_built_ins(
    "supersim.organisms",
    """Age BirthDeath CorrelatedWalk Crossing Crowding Develop Disease Disperse Drift Flock
    Heritable HomeRange Hunt IdealFree Litter Loci Mate Metabolism Parentage PathRisk Regroup
    SelectHabitat Sexes Survival Territory Walk""",
)
_registry.add_built_ins("supersim.hybrid", "Graze Shed")
_registry.add_built_ins("supersim.management", "Change Drought Fence Harvest Release")
_registry.add_built_ins("supersim.brains", "Think")
_registry.add_built_ins("supersim.people", "Act Agree Announce Gather Plan Settle Talk Trade Voice")
_registry.add_built_ins("supersim.surrogates", "Emulate Leap NeuralTerm")

# What lower packages need of higher ones.
_registry.provide("scenario names", "supersim.scenarios._catalogue:names")
_registry.provide("built-in scenario", "supersim.scenarios._catalogue:built_in")
_registry.provide("vector reader", "supersim.io.vectors._read:read_vector")
_registry.provide("rasterizer", "supersim.io.vectors._rasterize:occupied")

"""SuperSim: ecosystems of equations and individuals, thousands of worlds at a time."""

from supersim._exports import export_lazily
from supersim._registry import add_built_ins, provide

# The public names stand in __init__.pyi.
export_lazily(__name__)

# Stored files hold these names, so a class may move but its entry stays.
add_built_ins(
    "supersim.fields",
    """Advection Allee Atmosphere Competition Decay Delay Diffusion Dispersal Fire Flow FoodWeb
    Forcing Infection Landscape Logistic Predation Regrowth Seasons StageMatrix Supply Taxis
    Vegetation Weather""",
)
add_built_ins(
    "supersim.organisms",
    """Age BirthDeath CorrelatedWalk Crossing Crowding Develop Disease Disperse Drift Flock
    Heritable HomeRange Hunt IdealFree Litter Loci Mate Metabolism Parentage PathRisk Regroup
    SelectHabitat Sexes Survival Territory Walk""",
)
add_built_ins("supersim.hybrid", "Graze Shed")
add_built_ins("supersim.management", "Change Drought Fence Harvest Release")
add_built_ins("supersim.brains", "Think")
add_built_ins("supersim.movement", "Move")
add_built_ins("supersim.people", "Act Agree Announce Gather Plan Settle Talk Trade Voice")
add_built_ins("supersim.surrogates", "Emulate Leap NeuralTerm")

# What lower packages need of higher ones.
provide("scenario names", "supersim.scenarios:names")
provide("built-in scenario", "supersim.scenarios:built_in")
provide("vector reader", "supersim.io:read_vector")
provide("rasterizer", "supersim.io.vectors:occupied")

"""The lives of individuals: life history, movement, disease and inheritance."""

from supersim.organisms._breeding import Litter, Mate, Parentage, Sexes
from supersim.organisms._crossing import Crossing
from supersim.organisms._demography import BirthDeath, Crowding, Survival
from supersim.organisms._disease import Disease
from supersim.organisms._flock import Flock
from supersim.organisms._genetics import Heritable, Loci
from supersim.organisms._habitat import IdealFree, SelectHabitat
from supersim.organisms._home import Disperse, HomeRange
from supersim.organisms._hunt import Hunt
from supersim.organisms._life_course import Age, Develop, Metabolism
from supersim.organisms._regroup import Regroup
from supersim.organisms._territory import Territory
from supersim.organisms._walk import CorrelatedWalk, Drift, PathRisk, Walk

__all__ = [
    "Age",
    "BirthDeath",
    "CorrelatedWalk",
    "Crossing",
    "Crowding",
    "Develop",
    "Disease",
    "Disperse",
    "Drift",
    "Flock",
    "Heritable",
    "HomeRange",
    "Hunt",
    "IdealFree",
    "Litter",
    "Loci",
    "Mate",
    "Metabolism",
    "Parentage",
    "PathRisk",
    "Regroup",
    "SelectHabitat",
    "Sexes",
    "Survival",
    "Territory",
    "Walk",
]

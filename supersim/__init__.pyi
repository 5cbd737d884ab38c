from . import (
    brains as brains,
    experiments as experiments,
    extend as extend,
    fields as fields,
    hybrid as hybrid,
    inference as inference,
    io as io,
    management as management,
    movement as movement,
    organisms as organisms,
    people as people,
    render as render,
    scenarios as scenarios,
    surrogates as surrogates,
    viz as viz,
    words as words,
)
from .compiler.verbs import (
    beside as beside,
    beta as beta,
    binomial as binomial,
    catch as catch,
    choice as choice,
    climb as climb,
    count as count,
    deposit as deposit,
    die as die,
    distance as distance,
    eat as eat,
    exponential as exponential,
    find as find,
    gamma as gamma,
    give_birth as give_birth,
    hunt as hunt,
    integer as integer,
    move as move,
    move_away as move_away,
    move_toward as move_toward,
    nearest as nearest,
    negative_binomial as negative_binomial,
    neighbours as neighbours,
    normal as normal,
    offset as offset,
    poisson as poisson,
    seize as seize,
    uniform as uniform,
    von_mises as von_mises,
)
from .core import MemoryLimitError as MemoryLimitError, ModelError as ModelError
from .core.model import (
    Field as Field,
    Model as Model,
    Parameter as Parameter,
    Process as Process,
    Solver as Solver,
    Species as Species,
    Trait as Trait,
)
from .core.space import Grid as Grid
from .core.units import magnitude as magnitude, unit as unit
from .engine import Simulation as Simulation, run as run, solve as solve
from .engine.ode import rates as rates
from .engine.rules import rule as rule
from .engine.stages import Worlds as Worlds

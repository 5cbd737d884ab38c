"""SuperSim against answers that it did not compute. A check has a full and a quick size."""

from verification import equations, individuals, space, steps, weather

CHECKS = [
    equations.logistic,
    equations.lotka_volterra,
    equations.enrichment,
    individuals.coupling,
    space.diffusion,
    space.fisher,
    individuals.birth_and_death,
    equations.leslie,
    space.correlated_walk,
    individuals.functional_response,
    individuals.epidemic,
    space.ideal_free,
    individuals.genetics,
    space.klausmeier,
    equations.stiff,
    weather.seattle,
    steps.random_combinations,
]

"""Several futures of one past."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import xarray as xr

from supersim import Model, ModelError, Simulation
from supersim.engine import records_by_variant, run_variants
from supersim.engine.loop import ShowProgress, Timeline
from supersim.engine.output import chosen_outputs

Treatment = Model | Mapping[str, Any] | Callable[[Simulation], Any] | None


def branch(
    simulation: Simulation,
    treatments: Mapping[str, Treatment],
    duration: str,
    *,
    every: str | None = None,
    record: str | Iterable[str] | None = None,
    progress: ShowProgress = None,
) -> xr.Dataset:
    """Run each treatment on from a simulation's present state, along the dimension `variant`.

    The branches share their past and their random numbers, and the simulation is left as it was.
    Time, and so `when`, still counts from its start. The options are as in `ss.run`.

    Args:
        treatments: For each name, None for no change, another model (see `Simulation.fork`), a dict
            for `Simulation.set`, or a function that edits the fork that it is given.
    """
    if not (isinstance(simulation, Simulation) and isinstance(treatments, Mapping) and treatments):
        raise ModelError(
            "branch takes an ss.Simulation, and a dict such as {'control': None, ...}."
        )
    forks = {name: _treated(simulation, name, treatment) for name, treatment in treatments.items()}
    records = records_by_variant({name: fork.model for name, fork in forks.items()}, record)
    runs = {}
    for (name, fork), wanted in zip(forks.items(), records, strict=True):
        # A mistake in the last branch is found before the first has run.
        chosen_outputs(fork.model, wanted), Timeline(fork.model, duration, every, fork.time)
        runs[name] = partial(fork.run, duration, every=every, record=wanted, progress=progress)
    return run_variants(runs)


def _treated(simulation: Simulation, name: str, treatment: Treatment) -> Simulation:
    if isinstance(treatment, Model) or treatment is None:
        return simulation.fork(treatment)
    fork = simulation.fork()
    if isinstance(treatment, Mapping):
        for key, value in treatment.items():
            fork.set(key, value)
    elif callable(treatment):
        treatment(fork)
    else:
        raise ModelError(f"The treatment {name!r} must be None, a model, a dict or a function.")
    return fork

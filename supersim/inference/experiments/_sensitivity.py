"""Which parameters matter, by SALib's designs, each run as one batch."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from supersim import Model, ModelError
from supersim.core import chosen_seed, whole_number
from supersim.core.model import observation_parameters, restated_prior
from supersim.engine.loop import Ensemble, Program, ShowProgress, Timeline
from supersim.engine.output import Recording
from supersim.engine.state import MemoryLimit
from supersim.inference.fitting._posterior import Fit, model_and_fit
from supersim.inference.fitting._priors import Priors

_EDGE = 0.01  # Morris's grid takes in both ends, which for an endless prior are these quantiles
#: For each method, SALib's name of each column.
_COLUMNS = {
    "sobol": {"first": "S1", "first_error": "S1_conf", "total": "ST", "total_error": "ST_conf"},
    "morris": {"mu_star": "mu_star", "mu_star_error": "mu_star_conf", "mu": "mu", "sigma": "sigma"},
}


def sensitivity(
    model: Model | Fit,
    output: str | Callable[[xr.Dataset], xr.DataArray],
    ranges: Mapping[str, Any] | None = None,
    *,
    method: str = "sobol",
    samples: int | None = None,
    duration: str | None = None,
    every: str | None = None,
    record: str | Iterable[str] | None = None,
    replicates: int = 1,
    seed: int | None = None,
    threads: int | None = None,
    progress: ShowProgress = None,
) -> pd.DataFrame:
    """How much each parameter moves an output.

    Args:
        model: A model, or a fit, which stands for its model at the medians.
        output: A name, for its value at the end, or a function that takes the result and returns
            one number for each world: `lambda runs: runs["hare.total"].max("time")`.
        ranges: For each parameter (low, high), or a prior. By default, the model's priors.
        method: "sobol" gives each parameter's share of the variance alone (`first`) and with its
            interactions (`total`), from samples × (parameters + 2) runs. "morris" screens, from
            samples × (parameters + 1): `mu_star` is the mean size of its effect over its range,
            and `sigma` how much that effect varies.
        samples: By default 1,024 for Sobol, where it should be a power of 2, and 50 for Morris.
        replicates: The output is averaged over them. All runs share their random numbers.
        duration, every, record, seed, threads, progress: As in `ss.run`.

    Returns:
        A row for each parameter. Each `_error` is half the width of a 95% interval.
    """
    from SALib.analyze import morris, sobol
    from SALib.sample import morris as morris_design, sobol as sobol_design

    if method not in ("sobol", "morris"):
        raise ModelError(f"method is 'sobol' or 'morris', but got {method!r}.")
    model, seed, is_sobol = model_and_fit(model)[0], chosen_seed(seed), method == "sobol"
    priors = Priors(model, _as_priors(model, ranges))
    samples = (1024 if is_sobol else 50) if samples is None else whole_number(samples, "samples", 4)
    d, names = len(priors), list(priors.texts)
    problem = {"num_vars": d, "names": names, "bounds": [[0, 1]] * d}
    own_seed = seed % (2**32 - 1) + 1  # SALib takes 0 for no seed
    if is_sobol:
        cube = sobol_design.sample(problem, samples, calc_second_order=False, seed=own_seed)
    else:
        cube = morris_design.sample(problem, samples, seed=own_seed)
    marginals = priors.marginals.values()
    edges = np.array([1e-12 if is_sobol or m.is_bounded else _EDGE for m in marginals])
    draws = priors.draws(ndtri(cube.clip(edges, 1 - edges)))
    ensemble = Ensemble(model, replicates, seed, None, draws)
    ensemble.streams = ensemble.replicates
    if isinstance(output, str):
        output = f"{output}.total" if output in model.state else output
        record, every = output, every or duration or model.duration
    program, timeline = Program(model, threads), Timeline(model, duration, every)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # reported below
        runs = Recording(ensemble, program, timeline, record, MemoryLimit(None)).run(progress)
    values = _values(runs, output).reshape(samples, -1)
    is_whole = np.isfinite(values).all(axis=1)
    if not is_whole.all():
        text = (
            f"{int(runs['failed'].sum()):,} of {ensemble.size:,} worlds failed, and "
            f"{(~is_whole).sum():,} of {samples:,} samples lack an output. Narrow the ranges"
        )
        if is_whole.sum() < 4:
            raise ModelError(f"{text}.")
        warnings.warn(f"{text}: leaving those out biases the indices.", stacklevel=2)
    if not np.ptp(kept := values[is_whole].ravel()):
        raise ModelError(
            f"The output is {kept[0]:g} in every run. Choose another, or wider ranges."
        )
    if is_sobol:
        found = sobol.analyze(problem, kept, calc_second_order=False, seed=own_seed)
    else:
        points = cube.reshape(samples, -1, d)[is_whole].reshape(-1, d)
        found = morris.analyze(problem, points, kept, seed=own_seed)
    table = {name: np.asarray(found[key]) for name, key in _COLUMNS[method].items()}
    return pd.DataFrame(table, pd.Index(names, name="parameter"))


def _as_priors(model: Model, ranges: Any) -> dict[str, str]:
    if ranges is None:
        idle = observation_parameters(model.observations)
        ranges = {name: text for name, text in model.priors.items() if name not in idle}
    if not (isinstance(ranges, Mapping) and ranges):
        raise ModelError("Say what to vary, such as ranges={'hare.growth': (0.3, 0.8)}.")
    found = {}
    for name, given in ranges.items():
        if not isinstance(given, str):
            if np.shape(given) != (2,):
                raise ModelError(f"The range of {name} is (low, high) or a prior, not {given!r}.")
            low, high = model._each_checked(name, given)
            given = restated_prior(name, f"uniform({low!r}, {high!r})", model)
        found[name] = given
    return found


def _values(runs: xr.Dataset, output: Any) -> np.ndarray:
    """One number for each draw, which is NaN if any of its worlds failed."""
    found = runs[output].isel(time=-1) if isinstance(output, str) else output(runs)
    dims = set(map(str, found.dims)) if isinstance(found, xr.DataArray) else None
    if dims is None or dims - {"replicate"} != {"draw"}:
        raise ModelError(
            "The output must be one number for each world, as a DataArray along draw and "
            f"replicate, but is {sorted(dims) if dims else type(found).__name__}. Reduce it, as "
            "with .max('time')."
        )
    return found.where(~runs["failed"]).mean("replicate", skipna=False).values

"""The study's three runs, gathered in one dataset."""

import numpy as np
import xarray as xr

from supersim import inference, io, run, scenarios

SPECIES = ("hare", "lynx")
_QUANTILES = [0.05, 0.5, 0.95]


def fit_pelts(seed: int, threads: int | None) -> xr.Dataset:
    """Lotka-Volterra, fitted to the pelts: its posterior, and its predictions beside the data."""
    pelts = io.dataset("hudson_bay_pelts")
    fit = inference.fit(scenarios.load("lotka-volterra"), pelts, seed=seed, threads=threads)
    running = run(fit.model, every="0.1 year", draws=fit.draws(400), seed=seed, threads=threads)
    predicted, about = fit.groups["posterior_predictive"], {"long_name": "thousands of pelts"}
    variables: dict[str, tuple] = {
        "fit.value": ("parameter", fit.table["mean"].to_numpy()),
        "fit.sd": ("parameter", fit.table["sd"].to_numpy()),
    }
    for name in SPECIES:
        path = running[f"{name}.total"].median(["draw", "replicate"]).values
        spread = np.quantile(predicted[name], _QUANTILES, axis=(0, 1))
        variables |= {
            f"fit.{name}": ("fit.year", path, about),
            f"fit.{name}.predicted": (("quantile", "pelts.year"), spread, about),
            f"pelts.{name}": ("pelts.year", pelts[name].to_numpy(), about),
        }
    coords = {
        "parameter": list(fit.table.index),
        "quantile": _QUANTILES,
        "fit.year": pelts.year[0] + running.time.values,
        "pelts.year": pelts.year.to_numpy(),
    }
    return xr.Dataset(variables, coords)


def run_forest(seed: int, threads: int | None, worlds: int, years: int) -> xr.Dataset:
    """`boreal`, counted and mapped each New Year."""
    maps = ["willow", "hare.density", "lynx.density"]
    model, duration = scenarios.load("boreal"), f"{years} year"
    return run(
        model, duration, every="1 year", replicates=worlds, seed=seed, record=maps, threads=threads
    )


def run_control(seed: int, threads: int | None, worlds: int, years: int) -> xr.Dataset:
    """The first worlds again, in the same weather, with no lynx."""
    model, duration = scenarios.load("boreal").with_params({"lynx.initial": 0}), f"{years} year"
    result = run(model, duration, every="1 year", replicates=worlds, seed=seed, threads=threads)
    names = {name: f"control.{name}" for name in ("hare.total", "willow.total", "replicate")}
    return result[["hare.total", "willow.total"]].rename(names).drop_attrs(deep=False)

"""Virtual field work: data from one simulated world, in the forms that real data take."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim import Model, ModelError
from supersim.core import chosen_seed, whole_number
from supersim.core.model import check_source
from supersim.engine import BatchRunner
from supersim.inference.fitting._posterior import Fit, model_and_fit
from supersim.io.vectors import holds_shapes, site_places
from supersim.surveys import CUMULATIVE, Coverage, Data, Design, matched, plain_times


def survey(
    model: Model | Fit,
    times: Any,
    series: str | Iterable[str] | None = None,
    *,
    sites: Any = None,
    maps: bool = False,
    time_unit: str | None = None,
    interval: str | None = None,
    stamp: str | None = None,
    seed: int | None = None,
) -> Any:
    """Count one world through the model's observations, as `fit` and `validate` suppose.

    Args:
        model: A model, or a fit, which stands for its model at the medians.
        times: Dates, years, or numbers of `time_unit` since the start, as in `Data`. A fitted model
            keeps the start of its fit.
        series: What to count. By default, the model's observations, or else each field and species.
            One that has no observation model is counted exactly.
        sites: For each site, its map coordinates (x, y), or shapes. Names alone give repeated
            counts of a world that has no grid.
        maps: Whether to count every cell.
        interval, stamp: What each count of events covers, as in `Data`.
        seed: The world is the first replicate of `ss.run` with this seed.

    Returns:
        A table as `ss.io.read_counts` gives it, or for maps a Dataset.
    """
    model = model_and_fit(model)[0]
    labels = _labels(times)
    sites = site_places(sites, model.grid) if holds_shapes(sites) else sites
    usual = [name for name in model.observations or model.state if not name.endswith(".tracks")]
    names = [series] if isinstance(series, str) else list(series or usual)
    for name in (name for name in names if name not in model.observations):
        check_source(name, model._recordable)
    plan = xr.DataArray(np.ones(len(labels)), {"time": labels}, ["time"])
    if maps:
        plan = _every_cell(model, labels)
    elif sites is not None:
        plan = plan.expand_dims(site=list(sites))
    places = sites if isinstance(sites, Mapping) else None
    plans, observe = xr.Dataset(dict.fromkeys(names, plan)), {name: name for name in names}
    if interval == CUMULATIVE:
        raise ModelError("A survey counts the events in each interval. Add them up with cumsum().")
    data = Data(
        plans, observe=observe, sites=places, time_unit=time_unit, interval=interval, stamp=stamp
    )
    found = _sampled(model, data, seed)
    if maps:
        return found
    table = found.to_dataframe(["time", "site"] if sites is not None else None)
    if places and model.grid:
        table[["x", "y"]] = [places[site] for site in table.index.get_level_values("site")]
    table.attrs = {"time_unit": found.time.attrs.get("units")}
    return table


def collar(
    model: Model | Fit,
    species: str,
    times: Any,
    *,
    animals: int = 5,
    time_unit: str | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Follow random animals of one world until they die, as a table like `ss.io.read_tracks`'s.

    An observation named SPECIES.tracks, with a normal error, blurs the fixes.

    Args:
        animals: How many are collared, at the first of the times.
        model, times, time_unit, seed: As in `survey`.
    """
    ids = [f"{species} {k + 1}" for k in range(whole_number(animals, "animals", 1))]
    plan = pd.MultiIndex.from_product([ids, _labels(times)], names=["id", "time"]).to_frame(False)
    data = Data(tracks={species: plan.assign(x=0.0, y=0.0)}, time_unit=time_unit)
    model = model_and_fit(model)[0]
    fixes = _sampled(model, data, seed)[f"{species}.tracks"]
    by_axis = fixes.rename({f"{species}.tracks.id": "id"}).to_dataset("axis")
    table = by_axis.to_dataframe(["id", "time"]).dropna().reset_index()
    table.attrs = {"crs": model.grid and model.grid.crs, "time_unit": fixes.time.attrs.get("units")}
    return table


def _labels(times: Any) -> np.ndarray:
    if not len(labels := np.unique(plain_times(times))):
        raise ModelError("times is empty. Give the dates or numbers at which to look.")
    return labels


def _every_cell(model: Model, times: np.ndarray) -> xr.DataArray:
    if model.grid is None:
        raise ModelError("A model without a grid has no maps. Survey its totals.")
    coords = {"time": times, **model.grid.coords}
    return xr.DataArray(np.ones((len(times), *model.grid.shape)), coords, tuple(coords))


def _sampled(model: Model, plan: Data, seed: int | None) -> xr.Dataset:
    design = matched(model, plan, follows_fit=True, is_plan=True)
    runner, seed = BatchRunner(model, None), chosen_seed(seed)
    states = runner.trace(runner.ensemble({}, 1, seed), design.times, design.reader)
    for reason in runner.failures:
        raise ModelError(
            f"The world failed before the last survey: {reason}. Check its parameters."
        )
    found = design.dataset(design.counts(states, {}, np.random.default_rng(seed))[0])
    return _at_times_asked(found, design, plan) if design.clock.coverage else found


def _at_times_asked(found: xr.Dataset, design: Design, plan: Data) -> xr.Dataset:
    """A design has each count of events at the end of its interval, which may be another time."""
    clock, parts = design.clock, []
    times = clock.labels(clock.seconds(next(iter(plan._columns.values())).time.values))
    for name, series in design.series.items():
        own = found[name][~np.isnan(series.values).all(axis=1)]
        lacks_last = name in clock.coverage and Coverage(*clock.coverage[name]).stamp == "start"
        labels = times[: len(own)] if lacks_last else times[-len(own) :]
        parts.append(own.assign_coords(time=own.time.copy(data=labels)).reindex(time=times))
    return xr.merge(parts).assign_coords(time=("time", times, found.time.attrs))

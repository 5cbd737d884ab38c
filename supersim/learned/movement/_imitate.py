"""`imitate` and `brain_of`. They stand above the brains, since on tracks they use a fit."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from supersim import Field, Grid, Model, ModelError, Process, Simulation
from supersim.core import chosen_seed, suggest
from supersim.core.space import cf_coords, is_in_metres, parse_crs
from supersim.engine.loop import ShowProgress
from supersim.learned.brains._imitate import imitate_rule
from supersim.learned.brains._on_tracks import train_on_tracks
from supersim.learned.brains._sense import is_deep
from supersim.learned.brains._senses import Place
from supersim.learned.brains._think import Think, brain_in, thinker, thinkers
from supersim.learned.movement._fit import checked_fixes
from supersim.learned.movement._learned import FEWEST_STEPS
from supersim.learned.movement._methods import fit
from supersim.learned.movement._move import Move
from supersim.learned.training._track_steps import TrackSteps, steps_of

_EPISODES, _MOST_CELLS = 5, 25_000_000


def imitate(
    model: Model,
    example: Process | pd.DataFrame | str | Path,
    species: str | None = None,
    *,
    episodes: int = _EPISODES,
    replicates: int = 32,
    duration: str | None = None,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: ShowProgress = None,
) -> Model:
    """The model, with a species that has learned to do as an example does.

    A few fixed actions cannot reproduce real steps. So on tracks a learned `ss.movement.Move`, of
    the same name, takes the place of `Think`, with the fields that the brain senses as covariates.
    Only a diffusion brain is itself trained on tracks, by 200 updates in each episode.

    Args:
        example: A process, which is watched in the brain's place. Or tracks, as a file or as a
            table of id, time, x and y, for which `replicates` and `duration` are not used.
        species: Whose brain learns, if several have one.
        episodes, replicates, duration, seed, checkpoint, progress: As for `reinforce`.
    """
    think, options = thinker(model, species), (episodes, seed, checkpoint, progress)
    if isinstance(example, Process):
        return imitate_rule(model, think, example, replicates, duration, *options)
    if is_deep(model.grid):
        raise ModelError(
            f"Tracks are learned from in x and y only, and {model.name} has a 3-D grid. Imitate "
            "them on a 2-D one. That process can then run here, and will keep its depth."
        )
    brain, given = think.brain, think._arguments[1]
    if model.grid is None or not brain._speed or think._evolves:
        raise ModelError("To learn from tracks, a brain needs a speed, and no mutation.")
    sensed = _sensed_fields(model, think)
    if brain._draws:
        return train_on_tracks(model, think, example, *options)
    if brain._acts:
        raise ModelError(
            f"Tracks do not tell when {think._over} is {' or '.join(brain._acts)}. Leave out the "
            "brain's acts, and set those traits by a rule."
        )
    fixes, seed = _unwrapped(checked_fixes(example), model.grid), chosen_seed(seed)
    steps = _steps_for(model, fixes)
    places = _coordinates(model) if any(isinstance(s, Place) for s in brain.senses) else []
    model = model.replace(state=[*model.state.values(), *places]) if places else model
    maps = _starting_maps(model, [*sensed, *(field.name for field in places)], steps, seed)
    unused = {
        "the brain's own network": brain._kind == "own",
        "the brain's earlier training": brain._learned,
        "unless= on a sense": any(sense.unless for sense in brain.senses),
        "speed= on Think": "speed" in given,
        "episodes=": episodes != _EPISODES,
        "checkpoint=": checkpoint,
    }
    if listed := ", ".join(what for what, is_given in unused.items() if is_given):
        _warn(f"A fit to the tracks takes the place of {think.name}, and does not use {listed}.")
    # A model's animals begin with no places to remember, and would keep to their first few.
    how: dict[str, Any] = {"method": "learned", "levels": ["fast"]}
    if len(steps.nth) < FEWEST_STEPS:
        _warn(f"{len(steps.nth)} steps are too few for a network, so step selection is fitted.")
        how = {}
    step = f"{steps.seconds!r} s"
    found = fit(fixes, maps, step=step, classes=[], seed=seed, progress=progress, **how)
    kept = {key: given[key] for key in given.keys() & {"when", "where"}}
    return model.replace({think.name: Move(think._over, found, name=think.name, **kept)})


def brain_of(source: Model | Simulation, species: str | None = None) -> Any:
    """The `Brain` of a species in a model, or else the `MovementFit` by which it moves.

    Of a simulation in which brains evolve, it is that of the first world's most typical animal.

    Args:
        species: It may be left out if only one has either.
    """
    model = source.model if isinstance(source, Simulation) else source
    thinking = thinkers(model)
    fits = {p.subject: p.fit for p in model.processes if isinstance(p, Move)}
    if not fits.keys() - thinking.keys() or species in thinking:
        return brain_in(source, species)
    if species is None and len(known := [*(thinking | fits)]) > 1:
        raise ModelError(f"{' and '.join(known)} have brains. Say which with species=.")
    if species is not None and species not in fits:
        raise ModelError(f"No species {species!r} has a brain. {suggest(species, thinking | fits)}")
    return fits[species or next(iter(fits))]


def _sensed_fields(model: Model, think: Think) -> list[str]:
    species: Any = model.state[think._over]
    found = {name: s for s in think.brain.senses for name in s._sources(species, model.state)}
    for name, sense in found.items():
        if not isinstance(model.state.get(name), Field):
            raise ModelError(f"Tracks do not tell of {name}, which {sense!r} needs. Leave it out.")
    return [*found]


def _unwrapped(fixes: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """Tracks that were simulated on a periodic grid jump from one edge to the other."""
    for k, axis in enumerate("xy"):
        side, along = grid.shape[~k] * grid.cell[~k], pd.to_numeric(fixes[axis], errors="coerce")
        is_on = (along - grid.origin[k]).dropna().between(0, side).all()
        if is_on and grid.boundary[~k] == "periodic":
            fixes = fixes.assign(**{axis: along}).dropna(subset=axis).sort_values("time")
            animals = fixes.groupby([key for key in ("variant", "replicate", "id") if key in fixes])
            fixes[axis] = animals[axis].transform(np.unwrap, period=side)
    return fixes


def _steps_for(model: Model, fixes: pd.DataFrame) -> TrackSteps:
    """At the model's step if the tracks hold enough of those, and else at their own."""
    assert model.grid is not None
    try:
        return steps_of(fixes, model._dt, model.grid.crs, FEWEST_STEPS)
    except ModelError:
        return steps_of(fixes, None, model.grid.crs)


def _coordinates(model: Model) -> list[Field]:
    """The covariates that stand for the sense `Place`."""
    assert model.grid is not None
    maps = np.meshgrid(model.grid.coords["x"], model.grid.coords["y"])
    named = dict(zip(("easting", "northing"), maps, strict=True))
    for name in sorted(named.keys() & model.state.keys()):
        raise ModelError(f"Place needs to add a field {name!r}. Sense yours with Here instead.")
    doc = "from the grid's first cell"
    return [Field(name, unit="m", initial=own - own[0, 0], doc=doc) for name, own in named.items()]


def _starting_maps(model: Model, names: list[str], steps: TrackSteps, seed: int) -> dict[str, Any]:
    """Those of these fields that differ from place to place, with no data in masked cells."""
    grid, maps = model.grid, {}
    assert grid is not None
    start = Simulation(model, seed=seed).look(names) if names else {}
    is_inside = grid._inside.reshape(grid.shape)
    for name in names:
        values = np.resize(start[name].values, grid.shape)  # a field of the world has one value
        if not np.ptp(values[is_inside]):
            _warn(f"{name} is the same everywhere as a run starts, so the fit leaves it out.")
            continue
        for process in model.processes:
            declared = model._declarations[process.name]
            if name in declared.writes and (process.when != "start" or declared.is_random):
                _warn(
                    f"{process.name} changes {name}, which the fit takes as it is when a run "
                    f"starts with seed {seed}. That must be the map that the tracked animals met."
                )
                break
        layer = _as_map(np.where(is_inside, values, np.nan), grid, steps)
        maps[name] = layer.assign_attrs(units=model.state[name].unit)  # type: ignore[union-attr]
    crs = steps.fixes.attrs.get("crs")
    if maps and crs and not (grid.crs or is_in_metres(parse_crs(crs))):
        raise ModelError(f"The tracks are in {crs}, but the grid has no CRS. Give it one.")
    return maps


def _as_map(values: np.ndarray, grid: Grid, steps: TrackSteps) -> xr.DataArray:
    """Along a periodic axis it is repeated, as far as the tracks reach."""
    cells, reach = [np.arange(size) for size in grid.shape], 2 * abs(steps.moves).max()
    for k, along in enumerate((steps.places.imag, steps.places.real)):
        if grid.boundary[k] == "periodic":
            ends = np.array([along.min() - reach, along.max() + reach]) - grid.origin[1 - k]
            first, last = (ends // grid.cell[k]).astype(int)
            cells[k] = np.arange(first, last + 1)
    if len(cells[0]) * len(cells[1]) > max(_MOST_CELLS, grid.size):
        raise ModelError("The tracks go round the periodic grid too many times. Use a larger one.")
    origin = [grid.origin[1 - k] + cells[k][0] * grid.cell[k] for k in (1, 0)]
    tiled = Grid(tuple(map(len, cells)), cell=grid.cell, origin=tuple(origin), crs=grid.crs)
    values = values.take(cells[0], 0, mode="wrap").take(cells[1], 1, mode="wrap")
    return xr.DataArray(values, cf_coords(tiled), ("y", "x"))


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)

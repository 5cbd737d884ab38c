"""Let simulated animals go on from where tracked ones were."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from supersim import Grid, Model, ModelError, Simulation, Species
from supersim.core import chosen_seed, whole_number
from supersim.core.model import check_model
from supersim.core.units import convert, parse_unit
from supersim.learned.movement._covariates import Covariates
from supersim.learned.movement._fit import MovementFit, checked_fixes
from supersim.learned.movement._memory import LINES, X, Y, memories
from supersim.learned.movement._move import Move
from supersim.learned.training._track_steps import TrackSteps, steps_of

_MOST_FIXES = 50_000_000
_BEYOND_ANY_TRACK = 5e7  # metres


def simulate(
    model: MovementFit | Model,
    tracks: Any,
    duration: str,
    *,
    start: Any = None,
    copies: int = 20,
    species: str | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Free-running tracks, as a table of id, time, x and y, with the real `animal` of each.

    Copies of each tracked animal set out from one of its fixes, with its heading, and with what it
    would remember from the earlier ones. A copy's track ends if it dies, and goes straight on
    through a periodic edge. The time of that fix takes the place of the model's `start`.

    Args:
        model: A fit, or any model in which a species moves, such as `fit.model(covariates=...)`.
            The copies share one world, and take the place of that species' animals.
        start: They begin at the animal's first regular step from this time on, and otherwise at
            its last. A step that begins off the map is passed over.
        species: It may be left out if the model has only one.
    """
    world, name, move = resolved(model, species)
    steps = steps_for(world, tracks, move.fit.step if move else None)
    span = convert(duration, parse_unit("s"), "duration")
    if not (number := int(span / steps.seconds + 1e-6)) > 0:
        raise ModelError(f"duration must be at least one step, of {steps.seconds:g} s.")
    is_late = steps.times >= (np.inf if start is None else steps.time_of(start) - 1e-3)
    found, is_open = [], is_on_map(world, steps)
    for animal in np.unique(steps.animals):
        own = from_first_on_map(steps, np.flatnonzero(steps.animals == animal), is_open)
        own = own[is_open[own]]
        row = own[is_late[own]][0] if is_late[own].any() else own[-1]
        places = free_run(world, name, steps, row, number, copies, chosen_seed(seed))
        found.append(_as_table(places, steps, row))
    table = pd.concat(found, ignore_index=True)
    table.attrs = {"crs": world.grid and world.grid.crs}
    table.attrs |= {key: own for key, own in steps.fixes.attrs.items() if key == "time_unit"}
    return table


def resolved(model: Any, species: str | None) -> tuple[Model, str, Move | None]:
    """A model, its species, and the fitted process by which that moves, if any."""
    if isinstance(fit := model, MovementFit):
        model, far = fit.model(species or "animal", 0), _BEYOND_ANY_TRACK
        if not fit._covariates:  # then no edge need stop it
            model = model.replace(grid=Grid((2, 2), cell=far, origin=(-far, -far), crs=fit.crs))
    check_model(model)
    known = [name for name, item in model.state.items() if isinstance(item, Species)]
    if (name := species or (known[0] if len(known) == 1 else "")) not in known:
        raise ModelError(f"Say which species of {model.name} is tracked, with species=: {known}.")
    if model.grid is None or len(model.grid.shape) > 2 or not model._dt:
        raise ModelError(f"To follow tracks, {model.name} needs a 2-D grid and a step.")
    moves = (p for p in model.processes if isinstance(p, Move) and p.subject == name)
    return model, name, next(moves, None)


def steps_for(model: Model, tracks: Any, seconds: float | None) -> TrackSteps:
    assert model.grid is not None
    return steps_of(checked_fixes(tracks), seconds, model.grid.crs, fewest=1)


def is_on_map(model: Model, steps: TrackSteps) -> np.ndarray:
    """Whether each step begins where an animal of the model can be."""
    assert model.grid is not None
    inside = np.where(model.grid._inside.reshape(1, *model.grid.shape), 1.0, np.nan)
    return Covariates((), model.grid, inside).at(steps.places)[:, 0] == 1


def from_first_on_map(steps: TrackSteps, rows: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """Of some steps of one animal."""
    if not is_open[rows].any():
        raise ModelError(
            f"No step of the animal {steps.labels[rows[0]]} begins on the map. Check the CRS of "
            "each. For another area, give a model with a grid there: see the fit's `added_to`."
        )
    return rows[is_open[rows].argmax() :]


def free_run(
    model: Model, species: str, steps: TrackSteps, row: int, number: int, copies: int, seed: int
) -> np.ndarray:
    """The places of some copies from the start of one step on, by time. The dead have NaN."""
    copies, grid, dt = whole_number(copies, "copies", 1), model.grid, model._dt
    assert grid is not None and dt
    if number * copies > _MOST_FIXES:
        raise ModelError(f"That is over {_MOST_FIXES:,} fixes. Use fewer copies, or less time.")
    if abs((each := round(steps.seconds / dt)) * dt - steps.seconds) > 1e-6 * dt or not each:
        raise ModelError(
            f"The step of {model.name}, {dt:g} s, must divide that of the tracks. Try "
            f"model.replace(step='{steps.seconds:g} s')."
        )
    when = pd.Timestamp(round(steps.times[row]), unit="s").isoformat()
    empty = model.replace(start=when).with_params({f"{species}.initial": 0})
    live, corner = Simulation(empty, seed=(seed + int(row)) % 2**63), complex(*grid.origin[:2])
    place, kind = steps.places[row], model.state[species]
    assert isinstance(kind, Species)
    traits = _traits_at(model, species, steps, row, corner)
    live.release(species, copies * kind.per_record, x=place.real, y=place.imag, **traits)
    table = live._batches[0].tables[species]
    ids, places = np.sort(table["id"]), np.full((number + 1, copies), complex(np.nan, np.nan))
    for n in range(number + 1):
        if n:
            live.step(each)
        for reason in live._batches[0].reasons.values():
            raise ModelError(f"The world of {model.name} failed: {reason}.")
        copy = np.searchsorted(ids, table["id"]).clip(max=copies - 1)
        is_copy = (ids[copy] == table["id"]) & (table["count"] > 0)
        places[n, copy[is_copy]] = (corner + table["x"] + 1j * table["y"])[is_copy]
    sides = np.multiply(grid.shape, grid.cell)
    for along, side, edge in zip((places.imag, places.real), sides, grid.boundary, strict=True):
        if edge == "periodic":
            along[:] = np.unwrap(along, period=side, axis=0)
    return places


def _traits_at(
    model: Model, species: str, steps: TrackSteps, row: int, corner: complex
) -> dict[str, np.ndarray]:
    traits, facing, found = model.state[species].traits, steps.facing[row], {}  # type: ignore[union-attr]
    if "heading" in traits and not np.isnan(facing):
        found["heading"] = np.array([facing.real, facing.imag, 0.0])
    if (move := resolved(model, species)[2]) and "places" in traits:
        places, unit = move.fit._about["places"], move.fit._about["mean_length"]
        ((_, (memory,)),) = memories(steps, np.array([row]), places, unit)
        lines = memory[: LINES * places].reshape(LINES, places)
        lines[X], lines[Y], found["places"] = lines[X] - corner.real, lines[Y] - corner.imag, memory
    return found


def _as_table(places: np.ndarray, steps: TrackSteps, row: int) -> pd.DataFrame:
    (number, copies), animal = places.shape, steps.labels[row]
    first, later = steps.fixes["time"].iloc[steps.rows[row]], np.arange(number) * steps.seconds
    if steps.fixes["time"].dtype.kind in "Mm":
        times = first + pd.to_timedelta(np.tile(later, copies), unit="s")
    else:
        times = first + np.tile(later, copies) / parse_unit(steps.fixes.attrs["time_unit"]).scale
    ids, flat = np.repeat([f"{animal}/{n + 1}" for n in range(copies)], number), places.T.ravel()
    columns = {"id": ids, "time": times, "x": flat.real, "y": flat.imag, "animal": animal}
    return pd.DataFrame(columns)[~np.isnan(flat)]

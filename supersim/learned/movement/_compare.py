"""Score models of movement on tracks that they have not seen."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy import stats

from supersim import Model, ModelError
from supersim.core import chosen_seed
from supersim.core.space import transformer
from supersim.core.units import DAY
from supersim.learned.movement._covariates import Covariates, working_crs
from supersim.learned.movement._fit import MovementFit, checked_fixes, rows_from
from supersim.learned.movement._simulate import (
    free_run,
    from_first_on_map,
    is_on_map,
    resolved,
    steps_for,
)
from supersim.learned.training._track_steps import TrackSteps, steps_of

_SPANS = {"day": DAY, "week": 7 * DAY, "month": 30 * DAY}
_CORE, _SITE = 0.95, 0.25  # of the fixes in a home range; and a site's side, in mean steps


def compare(
    models: Mapping[str, MovementFit | Model],
    tracks: Any,
    *,
    start: Any = None,
    covariates: Any = None,
    copies: int = 20,
    species: str | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """A row for each measure of movement, and a column for the tracks and for each model.

    A fit is scored step by step. Every model also runs free, as in `simulate`, for all the time
    that is held out, from the first step that begins on its map. Its copies are looked at whenever
    the real animal was. A measure is the median over copies, and then the mean over animals.

    Args:
        models: By name, fits, or any models in which a species moves.
        start: The steps from this time on are held out. By default all are, as for other animals.
        covariates: The maps whose use is measured. By default, those of the first fit.
        copies, species: As in `simulate`.
    """
    if not isinstance(models, Mapping) or not models or "observed" in models:
        raise ModelError("Give the models as a dict by name, in which none is called 'observed'.")
    fits = [model for model in models.values() if isinstance(model, MovementFit)]
    worlds = {name: resolved(model, species) for name, model in models.items()}
    if len(intervals := {move.fit.step for _, _, move in worlds.values() if move}) > 1:
        raise ModelError(
            f"The fits have different steps, {sorted(intervals)} s, so cannot be compared."
        )
    fixes, seed = checked_fixes(tracks), chosen_seed(seed)
    maps = next((fit._maps for fit in fits if fit._covariates and covariates is None), None)
    crs = maps.grid.crs if maps else working_crs(fixes, covariates)
    steps = steps_of(fixes, min(intervals, default=None), crs, fewest=1)
    maps, rows = maps or Covariates.of(covariates, steps, crs), rows_from(steps, start)
    by_animal = np.split(rows, np.flatnonzero(np.diff(steps.animals[rows])) + 1)
    its = {n: steps_for(world, fixes, steps.seconds) for n, (world, _, _) in worlds.items()}
    is_open = np.all([is_on_map(worlds[name][0], its[name]) for name in models], axis=0)
    real = [_Track(steps, from_first_on_map(steps, own, is_open), maps) for own in by_animal]
    columns = {"observed": _summary(real, [own.places[:, None] for own in real])}
    for name, model in models.items():
        (world, kind, _), runs = worlds[name], []
        for own in real:
            places = free_run(world, kind, its[name], own.first, own.slots[-1], copies, seed)
            runs.append(_projected(places[own.slots], world, crs))
        columns[name] = _summary(real, runs)
        if isinstance(model, MovementFit):
            columns[name]["log score"] = model.log_score(fixes, start)
            _warn_if_seen(name, model, steps, rows)
    table = pd.DataFrame(columns).reindex(["log score", *columns["observed"]])
    return table.dropna(how="all").rename_axis("measure")


def _projected(places: np.ndarray, model: Model, crs: str | None) -> np.ndarray:
    if not (crs and model.grid and model.grid.crs and model.grid.crs != crs):
        return places
    x, y = transformer(model.grid.crs, crs).transform(places.real, places.imag)
    return np.where(np.isnan(places), places, x + 1j * y)


def _warn_if_seen(name: str, fit: MovementFit, steps: TrackSteps, rows: np.ndarray) -> None:
    spans = (fit._about["spans"].get(animal, (0, -1)) for animal in steps.labels[rows].tolist())
    if seen := sum(a <= time <= b for (a, b), time in zip(spans, steps.times[rows], strict=True)):
        warnings.warn(
            f"{name} was fitted to {seen:,} of these {len(rows):,} steps, going by their ids and "
            "times, which flatters it. Fit it to the fixes before `start`, or to other animals.",
            stacklevel=3,
        )


class _Track:
    """The held-out fixes of one animal. `slots` count steps from the first."""

    def __init__(self, steps: TrackSteps, rows: np.ndarray, maps: Covariates) -> None:
        self.first, self.seconds, self.maps = int(rows[0]), steps.seconds, maps
        self.begin, self.site = steps.times[self.first], _SITE * abs(steps.moves).mean()
        # Steps of a burst follow one another, whatever small delays their fixes had.
        gaps = np.maximum(np.round(np.diff(steps.times[rows]) / steps.seconds), 2)
        begins = np.r_[0, np.where(steps.nth[rows][1:] > 0, 1, gaps).cumsum()].astype(int)
        ends = steps.places[rows] + steps.moves[rows]
        self.slots, first = np.unique(np.r_[begins, begins + 1], return_index=True)
        self.places = np.r_[steps.places[rows], ends][first]

    def pairs(self, span: float) -> tuple[np.ndarray, np.ndarray]:
        """The fixes that are so far apart in time."""
        lag = round(span / self.seconds)
        earlier = np.flatnonzero(np.isin(self.slots + lag, self.slots) & (lag > 0))
        return earlier, np.searchsorted(self.slots, self.slots[earlier] + lag)

    def moves(self, places: np.ndarray, span: float) -> np.ndarray:
        earlier, later = self.pairs(span)
        return places[later] - places[earlier]

    def turns(self, places: np.ndarray) -> np.ndarray:
        moves, follows = self.moves(places, self.seconds), np.diff(self.pairs(self.seconds)[0]) == 1
        both = (moves[1:] * moves[:-1].conj())[follows]
        return abs(np.angle(both[both != 0]))

    def rhythm(self, places: np.ndarray) -> pd.Series:
        """The mean step in each hour of the day."""
        times = self.begin + self.seconds * self.slots[self.pairs(self.seconds)[0]]
        lengths = pd.DataFrame(abs(self.moves(places, self.seconds))).mean(axis=1)
        return lengths.groupby(np.round(times % DAY / 3600) % 24).mean()

    def measures(self, places: np.ndarray) -> dict[str, float]:
        """Of one copy."""
        is_alive = ~np.isnan(places)
        alive, times = places[is_alive], self.seconds * self.slots[is_alive]
        found = {"step (m)": np.nanmean(abs(self.moves(places, self.seconds)))}
        found["straightness"] = np.nanmean(np.cos(self.turns(places)))
        for name, span in _SPANS.items():
            found[f"{name}'s displacement (m)"] = np.nanmedian(abs(self.moves(places, span)))
        away = abs(alive - alive.mean())
        core = alive[away <= np.quantile(away, _CORE)]
        found["home range (km²)"] = (
            shapely.multipoints(np.c_[core.real, core.imag]).convex_hull.area / 1e6
        )
        sites = pd.Series(times).groupby([alive.real // self.site, alive.imag // self.site])
        if np.ptp(times) > 2 * DAY:
            found["return visits"] = ((sites.diff() > DAY).sum()) / len(alive)
        for own, values in zip(self.maps.about, self.maps.at(alive).T, strict=True):
            uses = {f"{own.name}={code:.0f}": values == code for code in sorted(own.classes)}
            found |= {
                f"use of {name}": np.nanmean(v) for name, v in (uses or {own.name: values}).items()
            }
        weeks = pd.Series(alive).groupby(times // _SPANS["week"])
        whole = weeks.size() >= _SPANS["week"] / self.seconds / 2
        found[_LEAST] = (
            weeks.agg(lambda own: abs(own - own.mean()).max()).astype(float)[whole].min()
        )
        return found


#: It tells of an animal that has trapped itself, so it is the least over all copies.
_LEAST = "least reach in a week (m)"


def _summary(real: list[_Track], runs: list[np.ndarray]) -> dict[str, float]:
    """`runs` has the places of each animal's copies, by time."""
    with warnings.catch_warnings(action="ignore"):  # of measures that the tracks are too short for
        pairs = [*zip(real, runs, strict=True)]
        each = [pd.DataFrame(map(own.measures, places.T)) for own, places in pairs]
        found = pd.concat([table.median() for table in each], axis=1).mean(axis=1).to_dict()
        found[_LEAST] = pd.concat(each)[_LEAST].min()
        rhythms = (
            own.rhythm(places).corr(own.rhythm(own.places[:, None])) for own, places in pairs
        )
        found["daily rhythm (r)"] = pd.Series([*rhythms]).mean()
        samples = {
            "step lengths (KS)": lambda own, places: abs(own.moves(places, own.seconds)).ravel(),
            "turns (KS)": lambda own, places: np.concatenate([*map(own.turns, places.T)]),
        }
        distances = {}
        for name, sample in samples.items():
            seen = np.concatenate([sample(own, own.places[:, None]) for own in real])
            drawn = np.concatenate([sample(own, places) for own, places in pairs])
            drawn = drawn[~np.isnan(drawn)]
            has_both = len(seen) and len(drawn)
            distances[name] = (
                stats.ks_2samp(seen, drawn, method="asymp").statistic if has_both else np.nan
            )
    return distances | found

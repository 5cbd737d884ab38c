"""Step selection against known coefficients: python -m verification.movement_coverage

The tracks come from `walk`, which is exact and uses nothing of SuperSim. The tests use it too.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage, stats

import supersim as ss

#: The landscape: its cells along each side, their size in metres, and its corner as x + iy.
CELLS, CELL, CORNER = 160, 50.0, 500_000 + 6_000_000j
CRS, START = "EPSG:32632", pd.Timestamp("2021-03-01", tz="UTC")
TRUTH = {"forest": 0.8, "food": -0.5, "shape": 2.0, "rate": 0.02, "kappa": 0.7}
#: The term that tells of each.
TERMS = ["forest", "food", "log_length", "length", "cos_turn"]


def as_map(values: np.ndarray, **attrs: Any) -> xr.DataArray:
    """Over the whole landscape, however many cells it has."""
    middles = (np.arange(len(values)) + 0.5) * CELL * CELLS / len(values)
    coords = {"y": CORNER.imag + middles, "x": CORNER.real + middles}
    return xr.DataArray(values * 1.0, coords, ("y", "x"), attrs={"crs": CRS, **attrs})


def patches(seed: int) -> np.ndarray:
    """Between -1 and 1, and alike over a few cells."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(CELLS, CELLS)), 1.5)
    return np.tanh(noise / noise.std())


FOREST, FOOD = patches(1) > 0, patches(2)
MAPS = {"forest": as_map(FOREST), "food": as_map(FOOD)}


def at(values: np.ndarray, places: Any) -> np.ndarray:
    cells = (np.asarray(places) - CORNER) / (CELL * CELLS / len(values))
    return values[
        tuple(own.astype(int).clip(0, len(values) - 1) for own in (cells.imag, cells.real))
    ]


def walk(
    log_weight: Callable[..., Any] = lambda ends, hour: 0,
    *,
    animals: int = 1,
    steps: int = 500,
    shape: Callable[..., Any] = lambda starts, hour: TRUTH["shape"],
    kappa: float = TRUTH["kappa"],
    hours: float = 2,
    seed: int = 1,
) -> pd.DataFrame:
    """Gamma lengths and von Mises turns, kept by chance with a weight that is at most 1.

    The places that its functions get have a column for each animal.
    """
    rng, side, size = np.random.default_rng(seed), CELL * CELLS, (16, animals)
    places = [CORNER + side * rng.uniform(0.3, 0.7, (animals, 2)) @ [1, 1j]]
    heading, each = rng.uniform(0, 2 * np.pi, animals), np.arange(animals)
    for hour in np.arange(steps) * hours:
        here, found = places[-1], np.full(animals, np.nan, complex)
        while np.isnan(found).any():
            lengths = rng.gamma(shape(here, hour), 1 / TRUTH["rate"], size)
            ends = here + lengths * np.exp(1j * (heading + rng.vonmises(0, kappa, size)))
            off_centre = (ends - CORNER) / side - (0.5 + 0.5j)
            is_kept = np.maximum(abs(off_centre.real), abs(off_centre.imag)) < 0.5
            is_kept &= np.log(rng.random(size)) < log_weight(ends, hour)
            first = ends[is_kept.argmax(axis=0), each]
            found = np.where(np.isnan(found) & is_kept.any(axis=0), first, found)
        heading = np.angle(found - here)
        places.append(found)
    flat, times = np.transpose(places).ravel(), pd.to_timedelta(np.arange(steps + 1) * hours, "h")
    columns = {"id": each.repeat(steps + 1), "time": START + pd.Index(np.tile(times, animals))}
    tracks = pd.DataFrame(columns | {"x": flat.real, "y": flat.imag})
    tracks.attrs["crs"] = CRS
    return tracks


def selecting(forest: Any = TRUTH["forest"], food: Any = TRUTH["food"]) -> Callable[..., Any]:
    """A `log_weight`. A coefficient may have a value for each animal."""
    most = np.maximum(forest, 0) + abs(food)
    return lambda ends, hour: forest * at(FOREST, ends) + food * at(FOOD, ends) - most


def errors(fit: Any) -> pd.Series:
    """The gap between each estimate and the truth, in its standard errors."""
    table, kernel = fit.coefficients, fit.kernel().loc["corrected"]
    found = [*table.estimate[["forest", "food"]], kernel["shape"], 1 / kernel.scale, kernel.kappa]
    se = table.se[TERMS].to_numpy()
    return (pd.Series(found, [*TRUTH]) - pd.Series(TRUTH)) / se


def coverage(
    fits: int, steps: int, seed: int, animals: int = 1, between: float = 0
) -> pd.DataFrame:
    """`between` is the sd of the coefficients of habitat among the animals of one fit."""
    rng, number = np.random.default_rng(seed), fits * animals
    own = [rng.normal(TRUTH[name], between, number) for name in ("forest", "food")]
    tracks = walk(selecting(*own), animals=number, steps=steps, seed=seed)
    studies = tracks.groupby(tracks.id // animals)
    found = [ss.movement.fit(own, MAPS, seed=seed + n) for n, own in studies]
    gaps = pd.DataFrame(map(errors, found))
    freedom = [pd.Series(fit.card["freedom"], fit.card["terms"])[TERMS] for fit in found]
    held = {
        f"{p:.0%} hold": (gaps.abs() < stats.t.isf((1 - p) / 2, freedom)).mean()
        for p in (0.9, 0.95)
    }
    return pd.DataFrame(held | {"mean gap": gaps.mean(), "sd of gap": gaps.std()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for title, design in {
        "one animal, 200 steps": {"steps": 200},
        "six animals that differ, 60 steps each": {"steps": 60, "animals": 6, "between": 0.4},
    }.items():
        print(f"\n== {title}", flush=True)
        began = time.perf_counter()
        print(coverage(arguments.fits, seed=arguments.seed, **design).round(3))
        print(f"({time.perf_counter() - began:.0f} s)", flush=True)

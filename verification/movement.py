"""Fits of movement on real tracks: python -m verification.movement FOLDER [CHECK]...

The folder has the files that are named below. docs/movement.md has their sources, and the figures.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import pandas as pd

import supersim as ss
from supersim.learned.training._track_steps import steps_of

_STUDIES = {
    "deer": ("red_deer_track.csv", "EPSG:3035", {"forest": "red_deer_forest.tif"}),
    "buffalo": (
        "buffalo_track.csv",
        "EPSG:3112",
        {"ndvi": "buffalo_ndvi.tif", "slope": "buffalo_slope.tif"},
    ),
    "reindeer": ("reindeer_tracks.csv", "EPSG:25833", {"road": "shapefiles/setesdal_roads.shp"}),
}
_DAILY = ["...", "day:length", "day:log_length", "day:cos_turn"]
_SELECTIONS = {"selection": None, "with memory": [*_DAILY, "memory"]}


def _study(name: str, folder: Path) -> tuple[pd.DataFrame, dict[str, Path]]:
    file, crs, maps = _STUDIES[name]
    tracks = ss.io.read_tracks(folder / file, crs=crs, timezone="UTC")
    return tracks, {key: folder / own for key, own in maps.items()}


def _learned(tracks: pd.DataFrame, maps: Any, seed: int, levels: str | None = None) -> Any:
    began = time.process_time()
    fit = ss.movement.fit(tracks, maps, method="learned", levels=levels, seed=seed, progress=False)
    print(f"trained in {time.process_time() - began:.1f} s of one core", flush=True)
    return fit


def _habitat(folder: Path, seeds: list[int]) -> None:
    """amt gives 0.54 for forest against the rest, with a standard error of 0.11."""
    for seed in seeds:
        print(ss.movement.fit(*_study("deer", folder), terms=["forest"], seed=seed).coefficients)


def _later(name: str, folder: Path, seeds: list[int]) -> None:
    """The last fifth of the steps is held out."""
    tracks, maps = _study(name, folder)
    times = steps_of(tracks, None).times
    start = pd.Timestamp(times[int(0.8 * len(times))], unit="s", tz=tracks.time.dt.tz)
    early, first = tracks[tracks.time <= start], seeds[0]
    fits = {
        key: ss.movement.fit(early, maps, terms=own, seed=first) for key, own in _SELECTIONS.items()
    }
    fits |= {f"learned {seed}": _learned(early, maps, seed) for seed in seeds}
    fits |= {level: _learned(early, maps, first, level) for level in ("slow", "fast")}
    print(ss.movement.compare(fits, tracks, start=start, seed=first).round(3).to_string())


def _reindeer(folder: Path, seeds: list[int]) -> None:
    """Each seed holds out another animal."""
    tracks, maps = _study("reindeer", folder)
    animals = tracks.id.unique()
    for seed in seeds:
        is_out = tracks.id == (animal := animals[seed % len(animals)])
        others = tracks[~is_out]
        fits = {
            key: ss.movement.fit(others, maps, terms=own, seed=seed)
            for key, own in _SELECTIONS.items()
        }
        fits["learned"] = _learned(others, maps, seed)
        print(animal, {key: round(fit.log_score(tracks[is_out]), 3) for key, fit in fits.items()})


CHECKS: dict[str, Any] = {
    "habitat": _habitat,
    "deer": lambda *given: _later("deer", *given),
    "buffalo": lambda *given: _later("buffalo", *given),
    "reindeer": _reindeer,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checks", nargs="*", help=", ".join(CHECKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    given = parser.parse_args()
    for check in given.checks or CHECKS:
        print(f"\n== {check}", flush=True)
        CHECKS[check](given.folder, given.seeds)

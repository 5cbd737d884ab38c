"""Time what every use pays, however small its world, against what the libraries alone would cost.

All is CPU time on one thread, as the best of several rounds in turn, with kernels compiled.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import xarray as xr

import supersim as ss

LIBRARIES_ALONE = """
import numba, pint, xarray
pint.UnitRegistry()
xarray.Dataset({"n": ("time", [1.0])}).to_netcdf("alone.nc", engine="h5netcdf")
"""
FIRST_RESULT = "import supersim as ss; ss.run(ss.scenarios.load('wolf-sheep'), threads=1)"


def cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    return time.process_time() + sum(os.times()[2:4])


def best(*jobs: Callable[[], Any], rounds: int) -> list[float]:
    found = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for k, job in enumerate(jobs):
            start = cpu_seconds()
            job()
            found[k] = min(found[k], cpu_seconds() - start)
    return found


def short_runs() -> None:
    print("| Scenario | Building it | A run of two steps | Its Dataset, by xarray alone |")
    for name, options in (("birth-death", {}), ("wolf-sheep", {"size": 20}), ("village", {})):
        model = (build := partial(ss.scenarios.load, name, **options))()
        number, unit = model.step.split()
        span = f"{2 * float(number)} {unit}"
        run = partial(ss.run, model, span, seed=1, threads=1, progress=False)
        result = run()
        parts = (
            {key: (part.dims, part.values, part.attrs) for key, part in own.items()}
            for own in (result.data_vars, result.coords)
        )
        times = best(build, run, partial(xr.Dataset, *parts, result.attrs), rounds=20)
        print(f"| {name} |", *(f"{1000 * seconds:.1f} ms |" for seconds in times))


def fresh_processes() -> None:
    commands = {
        "Importing Numba, pint and xarray, and writing one number": ["-c", LIBRARIES_ALONE],
        "supersim run wolf-sheep": "-m supersim run wolf-sheep --threads 1 --out a.nc".split(),
        "A script that runs wolf-sheep": ["-c", FIRST_RESULT],
        "supersim --help": ["-m", "supersim", "--help"],
        "import supersim": ["-c", "import supersim"],
    }
    with tempfile.TemporaryDirectory() as folder:
        call = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        jobs = [partial(call, [sys.executable, *words]) for words in commands.values()]
        times = best(*jobs, rounds=3)
    print("| A fresh process | Seconds | Relative to the first |")
    for name, seconds in zip(commands, times, strict=True):
        print(f"| {name} | {seconds:.2f} | {seconds / times[0]:.2f} |")


if __name__ == "__main__":
    short_runs()
    fresh_processes()

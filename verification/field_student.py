"""The student of `drylands` against its teacher: python -m verification.field_student [CHECK]...

docs/students.md has the figures. Every run has a seed below those of training. Times are CPU
seconds on one thread, without compiling. Intervals are 95%.
"""

from __future__ import annotations

import argparse
import time
import warnings
from functools import cache
from typing import Any

import numpy as np
from scipy import stats

import supersim as ss

TEACHER = ss.scenarios.load("drylands")
NAMES = [process.name for process in TEACHER.processes if process.when != "start"]
SEED, WORLDS, CELL, STEP = 2, 8, 1.5, "5 year"
#: What the student must stay within, on biomass and on wavelength.
ALLOWED = np.array([0.05, 0.1])


@cache
def student(seed: int, rain: tuple[float, float] | None = None, step: str = STEP) -> ss.Model:
    began = time.process_time()
    vary = rain and {"plant.rain": rain}
    model, _ = ss.surrogates.distil(TEACHER, NAMES, step=step, vary=vary, seed=seed, report=False)
    print(f"{model.processes[-1].student}, taught in {time.process_time() - began:.0f} s")
    return model


def solver(steps: int, method: str = "runge-kutta") -> ss.Model:
    """With so many steps a year, at its cheapest: no sub-steps, control of error or advection."""
    equal = ss.Solver(substeps=1, method=method)
    step = f"{1 / steps!r} year"
    return TEACHER.replace({"water.advection": None}, step=step, solver=equal, discrete=True)


def plants(model: ss.Model, years: int = 50, worlds: int = WORLDS) -> tuple[np.ndarray, float]:
    """Maps of shape (worlds, records, y, x), and the time for each world."""
    options: Any = {"every": STEP, "seed": SEED, "record": "plant", "threads": 1}
    ss.run(model, STEP, **options)
    began = time.process_time()
    maps = ss.run(model, f"{years} year", replicates=worlds, **options)["plant"].values
    return maps, (time.process_time() - began) / worlds


def wavelength(maps: np.ndarray) -> np.ndarray:
    """One over the mean wavenumber of each map's power spectrum, in metres."""
    power = abs(np.fft.fft2(maps - maps.mean(axis=(-2, -1), keepdims=True))) ** 2
    along_y, along_x = (np.fft.fftfreq(n, CELL) for n in maps.shape[-2:])
    return power.sum(axis=(-2, -1)) / (power * np.hypot(along_y[:, None], along_x)).sum((-2, -1))


def gaps(maps: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Relative errors of biomass and of wavelength, of shape (2, worlds, records)."""
    biomass = maps.mean(axis=(-2, -1)) / right.mean(axis=(-2, -1))
    return np.stack([biomass, wavelength(maps) / wavelength(right)]) - 1


def percent(values: np.ndarray) -> str:
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{100 * values.mean():+.2f} ± {100 * half:.2f}%"


def compare(label: str, maps: np.ndarray, right: np.ndarray) -> None:
    errors, last = gaps(maps, right), right[:, -1]
    worst = abs(errors).max(axis=(1, 2))
    print(
        f"{label}: biomass {last.mean():.3f}, {percent(errors[0, :, -1])}; wavelength "
        f"{wavelength(last).mean():.2f} m, {percent(errors[1, :, -1])}; worst in any world and "
        f"record {worst[0]:.2%} and {worst[1]:.2%}; last maps differ by "
        f"{np.sqrt(((maps[:, -1] - last) ** 2).mean()):.3f}, against an sd of {last.std():.3f}"
    )


def accuracy() -> None:
    """Three students, so that none is a lucky one. Then for longer, and on a wider world."""
    right = plants(TEACHER, worlds=16)[0]
    for seed in (1, 2, 3):
        compare(f"student {seed}", plants(student(seed), worlds=16)[0], right)
    compare("500 years", *(plants(model, 500, 2)[0] for model in (student(1), TEACHER)))
    wide = ss.Grid((160, 160), cell=CELL, boundary="periodic")
    compare("160 x 160", *(plants(m.replace(grid=wide), 50, 2)[0] for m in (student(1), TEACHER)))


def speed() -> None:
    """Errors are at year 50, against the solver at a tenth of the teacher's step."""
    right, rows = plants(solver(1000))[0], {}
    maps, cost = plants(TEACHER)

    def error(found: np.ndarray, against: np.ndarray) -> np.ndarray:
        return abs(gaps(found, against)[..., -1].mean(axis=1))

    own, own_cost = plants(student(1))
    print(f"student: {own_cost:.3f} s, errors {error(own, right).round(4)}")
    yearly, yearly_cost = plants(student(1, step="1 year"))
    print(f"student of the default step: {yearly_cost:.3f} s, {error(yearly, right).round(4)}")
    print(f"teacher: {cost:.2f} s ({cost / own_cost:.1f} x), errors {error(maps, right).round(4)}")
    tried = [(n, "runge-kutta") for n in (100, 70, 50, 40)]
    for steps in tried + [(n, "euler") for n in (400, 340, 280)]:  # at 200 it fails
        found, cost = plants(solver(*steps))
        ratio = cost / plants(student(1))[1]  # timed beside it, as the machine's load changes
        rows[steps] = ratio, error(found, right), error(found, maps)
        print(
            f"{steps} steps a year: {cost:.2f} s ({ratio:.1f} x), errors {rows[steps][1].round(4)}"
            f", or {rows[steps][2].round(4)} from the teacher"
        )
    # Where the student happens to beat its teacher, the solver is not asked to.
    equal = np.maximum(error(own, right), rows[tried[0]][1])
    for label, column, limit in (
        ("at equal error", 1, equal),
        ("within 5% and 10% of the fine solution", 1, ALLOWED),
        ("within 5% and 10% of the teacher", 2, ALLOWED),
    ):
        ratio, steps = min((row[0], n) for n, row in rows.items() if (row[column] <= limit).all())
        print(f"The cheapest solver {label} has {steps} steps a year, and costs {ratio:.1f} x.")


def rain() -> None:
    """Biomass hardly depends on the pattern, so it is a test only where the rain changes."""
    for value in (1.1, 1.3, 1.7, 1.9):
        pair = student(1, (1.0, 2.0)), TEACHER
        found = (plants(model.with_params({"plant.rain": value}), 50, 4)[0] for model in pair)
        compare(f"rain {value}", *found)


def sizes() -> None:
    """The cost alone. The student never met a mask, and so warns of it."""
    holes = np.random.default_rng(SEED).random((64, 64)) > 0.05
    for side, mask, worlds in (4, None, 256), (8, None, 64), (64, holes, 4), (256, None, 1):
        grid = ss.Grid((side, side), cell=CELL, boundary="periodic", mask=mask)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            costs = [
                plants(m.replace(grid=grid), 20, worlds)[1]
                for m in (solver(400, "euler"), student(1))
            ]
        masked = ", masked" * (mask is not None)
        print(f"{side} x {side}{masked}: the solver costs {costs[0] / costs[1]:.2g} x the student")


CHECKS = {check.__name__: check for check in (accuracy, speed, rain, sizes)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    chosen = parser.parse_args().checks or list(CHECKS)
    if unknown := set(chosen) - CHECKS.keys():
        parser.error(f"There is no check {min(unknown)!r}. Choose from: {', '.join(CHECKS)}.")
    for name in chosen:
        CHECKS[name]()

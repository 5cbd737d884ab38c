"""The neural term against the law that it was not told: python -m verification.neural_term [CHECK]

The data and the true rates come from SciPy and from the equations, never from SuperSim. Each seed
sets the noise, the gaps and the first weights. The method was tuned on seeds below 100.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import supersim as ss
from supersim.surrogates import NeuralTerm, fit_term

# Those of the scenario `lotka-volterra`, per year. A cycle takes about ten years.
GROWTH, PREDATION, MORTALITY, GAIN, START = 0.55, 0.028, 0.8, 0.024, (34, 5.9)
FIELDS = ["hare", "lynx"]
Hidden = Callable[[Any, Any], np.ndarray]


def mass_action(hare: Any, lynx: Any) -> np.ndarray:
    return np.array([-PREDATION * hare * lynx, GAIN * hare * lynx])


def interference(hare: Any, lynx: Any) -> np.ndarray:
    """Lynx fill up and hinder each other, so the rates per capita are curved. Values are chosen."""
    return 2 * mass_action(hare, lynx) / (1 + hare / 80 + lynx / 40)


@ss.rates(growth=f"{GROWTH} /year", mortality=f"{MORTALITY} /year")
def known(du: Any, u: Any, p: Any) -> None:
    du.hare += p.growth * u.hare
    du.lynx -= p.mortality * u.lynx


def with_a_hole(**options: Any) -> ss.Model:
    """Growth and death are known, and all that joins the two is left to the network."""
    return ss.Model(
        state=[ss.Field(name, initial=start) for name, start in zip(FIELDS, START, strict=True)],
        processes=[known, NeuralTerm(FIELDS, **options)],
        duration="20 year",
    )


def truth(hidden: Hidden, times: np.ndarray, start: Any = START) -> pd.DataFrame:
    def slopes(_: float, y: np.ndarray) -> np.ndarray:
        return np.array([GROWTH, -MORTALITY]) * y + hidden(*y)

    path = solve_ivp(slopes, (0, times[-1]), start, t_eval=times, rtol=1e-10, atol=1e-12).y
    return pd.DataFrame({"time": times, "hare": path[0], "lynx": path[1]})


def counted(true: pd.DataFrame, noise: float, seed: int, gaps: float = 0.2) -> pd.DataFrame:
    rng, shape = np.random.default_rng(seed), (len(true), 2)
    counts = true[FIELDS] * np.exp(noise * rng.standard_normal(shape))
    return true[["time"]].join(counts.mask(rng.random(shape) < gaps))


def errors(fitted: ss.Model, hidden: Hidden, states: pd.DataFrame) -> tuple[float, float]:
    """For the worse of the two terms: its relative error in all, and at the worst state."""
    learned = fitted.processes[-1].rates(states).to_array().values
    right = hidden(states.hare.to_numpy(), states.lynx.to_numpy())
    whole = np.linalg.norm(learned - right, axis=1) / np.linalg.norm(right, axis=1)
    return float(whole.max()), float(abs(learned / right - 1).max())


def recover(
    title: str, seeds: range, hidden: Hidden, noise: float, every: float, **options: Any
) -> None:
    true, found, began = truth(hidden, np.arange(0, 20.01, every)), [], time.process_time()
    for seed in seeds:
        fitted = fit_term(with_a_hole(**options), counted(true, noise, seed), seed=seed)
        found.append(errors(fitted, hidden, true))
    print(f"{title}: {(time.process_time() - began) / len(seeds):.1f} s a fit")
    for name, own in zip(("in all", "at the worst state"), np.transpose(found), strict=True):
        print(
            f"  error {name}: median {np.median(own):.1%}, at most {own.max():.1%}, and within "
            f"10% for {(own < 0.1).sum()} of {len(seeds)} seeds",
            flush=True,
        )


def _recovery(seeds: range) -> None:
    recover("Quarterly, 5% noise", seeds, mass_action, 0.05, 0.25)
    recover("Quarterly, 2% noise", seeds, mass_action, 0.02, 0.25)


def _harder(seeds: range) -> None:
    recover("Quarterly, 10% noise", seeds, mass_action, 0.1, 0.25)
    recover("Yearly, 25% noise", seeds, mass_action, 0.25, 1)
    recover("Curved law, 5% noise", seeds, interference, 0.05, 0.25)
    recover("Not per capita, 5% noise", seeds, mass_action, 0.05, 0.25, per_capita=[])


def _cost(seeds: range) -> None:
    teacher, began = ss.scenarios.load("lotka-volterra"), time.process_time()
    student, _ = ss.surrogates.distil(teacher, "predation", seed=seeds[0], report=False)
    print(
        f"Taught in {time.process_time() - began:.1f} s, to {student.processes[0].card['misses']}"
    )
    starts = np.linspace(25, 45, 2000)
    jobs = {
        "ss.run, 2,000 worlds": lambda model: (
            ss.run(model, every="1 year", sweep={"hare.initial": starts}, threads=1)[
                "hare.total"
            ].values
        ),
        "ss.solve, 20 worlds": lambda model: ss.solve(
            model, range(21), params={"hare.initial": starts[::100]}
        )["hare"].numpy(),
    }
    for name, job in jobs.items():
        hares, spent = [job(teacher), job(student)], np.zeros((3, 2))
        for k, which in np.ndindex(spent.shape):
            began = time.process_time()
            job((teacher, student)[which])
            spent[k, which] = time.process_time() - began
        classical, neural = np.median(spent, axis=0)
        print(
            f"{name}: {neural:.3g} s against the teacher's {classical:.3g} s, "
            f"{neural / classical:.1f} times; hares differ by at most "
            f"{abs(hares[1] / hares[0] - 1).max():.2%}"
        )


CHECKS = {check.__name__[1:]: check for check in (_recovery, _harder, _cost)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=", ".join(CHECKS))
    parser.add_argument("--seed", type=int, default=2026, help="the first seed")
    parser.add_argument("--seeds", type=int, default=10, help="how many")
    given = parser.parse_args()
    for name in given.checks or CHECKS:
        print(f"\n== {name}", flush=True)
        CHECKS[name](range(given.seed, given.seed + given.seeds))

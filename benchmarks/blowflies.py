"""Time a particle filter of Nicholson's blowflies against pypomp, on one core."""

from __future__ import annotations

import os
import statistics
import warnings
from collections.abc import Callable
from typing import Any

if hasattr(os, "sched_setaffinity"):  # XLA has no switch for its number of threads
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax
import jax.numpy as jnp
import numpy as np
import pypomp
from rounds import ROUNDS, agree, compare, in_turn, seconds

import supersim as ss

PARTICLES, POMP = 10_000, -1465.65  # the log-likelihood from five such filters of pomp 6.4
FILTERS = 20  # of ours, for a standard error like that of pomp's figure
MODEL, TABLE = ss.scenarios.load("blowflies"), ss.io.dataset("blowflies")
COUNTS = TABLE[TABLE["day"] > 14]
LAGS = [f"N{lag}" for lag in range(15)]


def theirs() -> Callable[[int], float]:
    """In pypomp's fastest form on a CPU: vectorised, in float32, with its approximate samplers."""
    past = np.interp(14 - np.arange(15), TABLE["day"], TABLE["adults"])

    def start(theta_: Any, key: Any, covars: Any, t0: Any) -> dict[str, Any]:
        return dict(zip(LAGS, past.tolist(), strict=True))

    @pypomp.vectorized
    def step(X_: Any, theta_: Any, key: Any, covars: Any, t: Any, dt: Any) -> dict[str, Any]:
        keys, now, then = jax.random.split(key, 4), X_["N0"], X_["N14"]

        def luck(key: Any, sd: Any) -> Any:
            return pypomp.random.fast_gamma(key, jnp.full_like(now, sd**-2)) * sd**2

        laying = theta_["fecundity"] * then * jnp.exp(-then / theta_["crowding"])
        recruits = pypomp.random.fast_poisson(
            keys[0], laying * luck(keys[1], theta_["birth_noise"])
        )
        survival = jnp.exp(-theta_["mortality"] * luck(keys[2], theta_["death_noise"]))
        adults = recruits + pypomp.random.fast_binomial(keys[3], now, survival)
        return dict(zip(LAGS, [adults, *(X_[lag] for lag in LAGS[:-1])], strict=True))

    def density(Y_: Any, X_: Any, theta_: Any, covars: Any, t: Any) -> Any:
        size = 1 / theta_["dispersion"]
        return jax.scipy.stats.nbinom.logpmf(Y_["adults"], size, size / (size + X_["N0"]))

    values = {n.partition(".")[2]: float(p.value) for n, p in MODEL.parameters.items()}
    counts = COUNTS.set_index("day").astype(float)
    theta = pypomp.PompParameters(values)
    model = pypomp.Pomp(counts, theta, LAGS, 14.0, start, step, dmeas=density, nstep=2)

    def filtered(seed: int) -> float:
        model.pfilter(PARTICLES, key=jax.random.key(seed))
        return float(model.theta.logLik[0])

    return filtered


def ours(seed: int) -> float:
    running = ss.inference.Filter(MODEL, replicates=PARTICLES, seed=seed, threads=1)
    with warnings.catch_warnings(action="ignore"):  # a few counts leave few worlds
        running.assimilate(COUNTS, progress=False)
    return running.log_likelihood


def log_mean(logs: list[float]) -> float:
    """It is the likelihood that a filter estimates without bias, and not its logarithm."""
    return float(np.logaddexp.reduce(logs) - np.log(len(logs)))


def main() -> None:
    found: dict[Callable[[int], float], list[float]] = {theirs(): [], ours: []}

    def timed(filtered: Callable[[int], float]) -> Callable[[int], float]:
        filtered(0)
        return lambda seed: seconds(lambda: found[filtered].append(filtered(seed)))

    times = in_turn(*map(timed, found))
    found[ours] += map(ours, range(ROUNDS + 1, FILTERS + 1))
    for name, own in zip(("pypomp", "SuperSim"), found.values(), strict=True):
        spread = f"from {len(own)} filters with sd {statistics.stdev(own):.2f}"
        print(f"Log-likelihood by {name}: {log_mean(own):.2f}, {spread}.")
    agree("Our log-likelihood, from pomp's", abs(log_mean(found[ours]) - POMP), 0.5)
    compare("Time of pypomp's filter to ours", *times, "s", least=1)


if __name__ == "__main__":
    main()

"""Fits, filters and validation against known answers: python -m verification.inference [CHECK]...

The tests call the same functions at a smaller size. docs/inference.md has the figures.
"""

from __future__ import annotations

import argparse
import math
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import supersim as ss
from supersim.inference import Filter, Observation, fit, hindcast, sensitivity, survey, validate
from verification.power import power

#: The reference means, and sds from the 95% intervals as if those were normal.
INFLUENZA = pd.DataFrame(
    {
        "mean": [1.735, 0.542, 3.22],
        "sd": np.array([1.845 - 1.637, 0.637 - 0.458, 3.83 - 2.73]) / 3.92,
    },
    ["infection.transmission", "infection.recovery", "R0"],
)


def reference(scenario: str, seed: int, **options: Any) -> pd.DataFrame:
    """Each mean's gap from the reference in its sds, and each sd over the reference's."""
    is_flu = scenario == "epidemic"
    data = ss.io.dataset("boarding_school_influenza" if is_flu else "hudson_bay_pelts")
    draws = fit(ss.scenarios.load(scenario), data, seed=seed, **options).draws().to_dataframe()
    right = (
        INFLUENZA if is_flu else ss.io.dataset("lotka_volterra_reference").set_index("parameter")
    )
    if is_flu:
        draws["R0"] = draws["infection.transmission"] / draws["infection.recovery"]
    draws = draws[right.index]
    return pd.DataFrame(
        {"gap": (draws.mean() - right["mean"]) / right.sd, "sd": draws.std() / right.sd}
    )


def _cut_normal(mean: float, sd: float) -> Any:
    return stats.truncnorm(-mean / sd, np.inf, mean, sd)


def _between(low: float, high: float) -> tuple[str, Any]:
    return f"uniform({low}, {high})", stats.uniform(low, high - low)


def study(name: str) -> tuple[ss.Model, dict[str, Any], dict[str, Any]]:
    """A model with priors, the same priors as SciPy states them, and the plan of its survey."""
    if name == "epidemic":
        laws = [_cut_normal(2, 1), _cut_normal(0.4, 0.5), stats.expon(scale=0.2)]
        model, plan = ss.scenarios.load(name), {"times": range(1, 15)}
    elif name == "lotka-volterra":
        laws = [_cut_normal(1, 0.5), _cut_normal(0.05, 0.05)] * 2
        laws += [stats.lognorm(1, scale=10)] * 2 + [stats.lognorm(1, scale=math.exp(-1))] * 2
        model, plan = ss.scenarios.load(name), {"times": range(21)}
    else:
        if name == "hosts":
            start = {"susceptible.initial": 145, "infected.initial": 5}
            model = ss.scenarios.load("epidemic", hosts="individuals").with_params(start)
            ranges = {"infection.transmission": (0.5, 3), "infection.recovery": (0.1, 0.8)}
            series, plan = "infected", {"times": range(1, 15), "sites": ["a", "b", "c"]}
        else:
            model = ss.scenarios.load("birth-death", step="1 year").with_params(
                {"animal.initial": 60}
            )
            ranges = {"animal.birth": (0.2, 0.5), "animal.death": (0.2, 0.8)}
            series, plan = "animal", {"times": range(8), "sites": ["a", "b", "c"]}
        priors = {
            n: _between(*r) for n, r in (ranges | {f"{series}.detection": (0.2, 0.9)}).items()
        }
        model = model.replace(
            observations={series: "binomial"}, priors={n: p[0] for n, p in priors.items()}
        )
        laws = [law for _, law in priors.values()]
    return model, dict(zip(model.priors, laws, strict=True)), plan


def coverage(name: str, seed: int, sets: int = 100, **options: Any) -> pd.DataFrame:
    """For truths from the prior: if the 90% interval holds each, and its width over the prior's."""
    (model, laws, plan), rng, rows = study(name), np.random.default_rng(seed), []
    for _ in range(sets):
        truth = {parameter: law.rvs(random_state=rng) for parameter, law in laws.items()}
        seeds = rng.integers(2**32, size=2)
        data = survey(model.with_params(truth), **plan, seed=seeds[0])
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            table = fit(model, data, seed=seeds[1], **options).table
        for parameter, law in laws.items():
            low, high = table.loc[parameter, ["low", "high"]]
            width = (high - low) / np.ptp(law.interval(0.9))
            rows.append((parameter, float(low <= truth[parameter] <= high), width))
    return pd.DataFrame(rows, columns=["parameter", "covered", "width"])


@ss.rule("cells", name="renew", growth=1.2, memory=0.7, noise=0.3)
def _gompertz_step(me: Any, p: Any, world: Any) -> None:
    me.vole = math.exp(p.growth + p.memory * math.log(me.vole) + p.noise * ss.normal(me))


def gompertz() -> ss.Model:
    return ss.Model(
        name="gompertz",
        step="1 year",
        state=[ss.Field("vole", initial=20)],
        processes=[_gompertz_step],
        observations={"vole": Observation("lognormal", sigma=0.25)},
    )


def kalman(counts: pd.Series, noise: Any = 0.3, memory: Any = 0.7) -> tuple[Any, Any, Any]:
    """The exact log-likelihood of yearly counts, and the log state's last mean and variance."""
    mean, variance, total = math.log(20), 0.0, 0.0
    for count in counts.reindex(range(1, int(counts.index[-1]) + 1)):
        mean, variance = 1.2 + memory * mean, memory**2 * variance + noise**2
        if not np.isnan(count):
            spread, gap = variance + 0.25**2, math.log(count) - mean
            total += stats.norm.logpdf(gap, 0, np.sqrt(spread)) - math.log(count)
            mean, variance = mean + variance / spread * gap, variance - variance**2 / spread
    return total, mean, variance


def filter_errors(seed: int, filters: int = 20, worlds: int = 10_000) -> tuple[float, np.ndarray]:
    """Kalman's log-likelihood of 50 years with gaps, and how far some filters are from it."""
    counts = survey(gompertz(), [t for t in range(1, 51) if t % 7], seed=seed)
    exact, errors = kalman(counts["vole"])[0], []
    for k in range(filters):
        running = Filter(gompertz(), replicates=worlds, seed=seed + 1 + k)
        running.assimilate(counts)
        errors.append(running.log_likelihood - exact)
    return exact, np.array(errors)


@ss.rule("worlds", name="f", x1=0.0, x2=0.0, x3=0.0)
def _ishigami(me: Any, p: Any, world: Any) -> None:
    me.response = math.sin(p.x1) + 7 * math.sin(p.x2) ** 2 + 0.1 * p.x3**4 * math.sin(p.x1)


def ishigami(seed: int, **options: Any) -> pd.DataFrame:
    """The indices that were found, and those that the function's integrals give."""
    height = ss.Field("response", per="world", low=None)
    model = ss.Model(step="1 day", duration="1 day", state=[height], processes=[_ishigami])
    ranges = dict.fromkeys(("f.x1", "f.x2", "f.x3"), (-math.pi, math.pi))
    found = sensitivity(model, "response", ranges, seed=seed, **options)
    one, two, joint = (1 + 0.1 * math.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * math.pi**8 / 225
    found["right first"] = np.array([one, two, 0]) / (one + two + joint)
    found["right total"] = np.array([one + joint, two, joint]) / (one + two + joint)
    return found


def twice_as_fast() -> ss.Model:
    """`lotka-volterra` with a five-year cycle of the same shape."""
    model = ss.scenarios.load("lotka-volterra")
    rates = ("hare.growth", "hare.predation", "lynx.mortality", "lynx.gain")
    return model.with_params({name: 2 * model.parameters[name].value for name in rates})


def own_output(model: ss.Model, seed: int, sets: int = 300, **options: Any) -> pd.DataFrame:
    """For surveys of a model's own worlds: if it is not rejected, and the share of patterns met."""
    rows = []
    for seeds in np.random.default_rng(seed).integers(2**32, size=(sets, 2)):
        found = validate(
            model, survey(model, range(1900, 1930), seed=seeds[0]), seed=seeds[1], **options
        )
        rows.append((found.accepted, (found.table["verdict"] == "met").mean()))
    return pd.DataFrame(rows, columns=["accepted", "patterns met"])


def mackenzie(seed: int, **options: Any) -> Any:
    model, record = ss.scenarios.load("lynx-cycle"), ss.io.dataset("mackenzie_lynx")
    plan = {"ahead": "5 year", "since": 1870, "refit": "25 year", "replicates": 10_000} | options
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return hindcast(model, record, seed=seed, **plan)


def _references(seed: int) -> None:
    for scenario in ("lotka-volterra", "epidemic"):
        found = pd.concat([reference(scenario, seed + k) for k in range(4)])
        print(
            f"{scenario}, 4 seeds: largest gap {found.gap.abs().max():.3f} sd; sds "
            f"{found.sd.min():.3f} to {found.sd.max():.3f} of the reference's"
        )


def _coverage(name: str, seed: int) -> None:
    """A quarter of the default effort, since there are 100 fits."""
    found = coverage(name, seed, draws=1000, simulations=10_000)
    print(found.groupby("parameter", sort=False).mean().round(3))
    print(f"pooled: covered {found.covered.mean():.3f}, mean width {found.width.mean():.3f}")


def _kalman(seed: int) -> None:
    exact, errors = filter_errors(seed)
    print(
        f"Kalman {exact:.3f}; 20 filters differ by {errors.mean():+.3f}, with sd "
        f"{errors.std(ddof=1):.3f}"
    )


def _rejections(seed: int) -> None:
    pelts, boreal = ss.io.dataset("hudson_bay_pelts"), ss.scenarios.load("boreal")
    print(validate(twice_as_fast(), pelts, seed=seed), end="\n\n")
    own = survey(boreal, range(10, 31), ["hare", "lynx"], seed=seed + 1)
    index = Observation("index", sigma=0.25)  # the error of the reference fit to the pelts
    for label, model in (
        ("Without lynx", boreal.with_params({"lynx.initial": 0})),
        ("With lynx", boreal),
    ):
        runs = ss.run(model, "30 year", every="1 year", replicates=40, seed=seed)
        trapped = model.replace(observations=dict.fromkeys(("hare", "lynx"), index))
        for what, subject in (("as exact counts", model), ("as an index", trapped)):
            found = validate(subject, pelts, runs=runs, spin_up="10 year", seed=seed)
            print(f"{label}, against the pelts {what}:", found, "\n")
        print(f"{label}, against a boreal world: p = {validate(model, own, runs=runs).p_value:.3f}")


def _acceptance(seed: int) -> None:
    for name in ("lotka-volterra", "lynx-cycle"):
        print(name, own_output(ss.scenarios.load(name), seed).mean().round(3).to_dict())


def _hindcasts(seed: int) -> None:
    table = mackenzie(seed).table
    for score in table:
        print(score, table[score].unstack(sort=False).round(3), sep="\n")


CHECKS = {
    "references": _references,
    **{
        f"coverage-{name}": lambda seed, name=name: _coverage(name, seed)
        for name in ("epidemic", "hosts", "birth-death", "lotka-volterra")
    },
    "kalman": _kalman,
    "ishigami": lambda seed: print(ishigami(seed, samples=8192).round(4)),
    "rejections": _rejections,
    "acceptance": _acceptance,
    "hindcasts": _hindcasts,
    "power": power,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=", ".join(CHECKS))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for check in arguments.checks or CHECKS:
        print(f"\n== {check}", flush=True)
        began = time.perf_counter()
        CHECKS[check](arguments.seed)
        print(f"({time.perf_counter() - began:.0f} s)", flush=True)

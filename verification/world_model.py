"""World models against the rules of wolf-sheep: python -m verification.world_model [CHECK]...

docs/surrogates.md has the figures. Every run has a seed below those of training.
"""

from __future__ import annotations

import argparse
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import supersim as ss
from supersim.inference.comparison._series_statistics import cycle_period
from supersim.surrogates import Emulate, WorldModel, collect, train
from supersim.surveys._scores import crps

SIZE, NAMES = 64, ("sheep", "wolf", "grass", "wait")
TOTALS = [f"{name}.total" for name in NAMES]
CORNER = {"near": (16, 16), "radius": 16}


def model_of(dynamics: str, size: int = SIZE, **options: Any) -> ss.Model:
    """`dynamics` is a value of the scenario's option, or a file of weights."""
    rules = ss.scenarios.load("wolf-sheep", size=size)
    return rules if dynamics == "rules" else world_of(dynamics).stand_in(rules, **options)


def world_of(dynamics: str) -> WorldModel:
    if dynamics.endswith(".safetensors"):
        return WorldModel.load(dynamics)
    last = ss.scenarios.load("wolf-sheep", dynamics=dynamics).processes[-1]
    assert isinstance(last, Emulate)
    return last.world


def maps_of(result: xr.Dataset, name: str) -> np.ndarray:
    """Heads in each cell of 1 m², or a field."""
    return result[name].values if name in result else result[f"{name}.density"].values / 1e6


def climate(result: xr.Dataset) -> pd.DataFrame:
    rows = {}
    for name in NAMES:
        values = result[f"{name}.total"].values.astype(float)
        steps = abs(np.diff(values))
        rows[name] = {
            "mean": values.mean(),
            "sd": values.std(axis=1).mean(),
            "period": np.median(cycle_period(values, result.time.values)),
            "change": steps.mean(),
            "lowest": values.min(),
            "highest": values.max(),
            "least change": steps[:, -100:].mean(axis=1).min(),
        }
    return pd.DataFrame(rows).T


def responses(live: ss.Simulation) -> dict[tuple[str, str], np.ndarray]:
    """On days 10 to 25, how far each action has moved each total, in the mean over worlds."""
    record, found = ["sheep.density", "wolf.density", "grass"], {}
    left_alone, halved, grazed = (live.fork() for _ in range(3))
    wolves = halved.individuals("wolf").id.values
    halved.remove("wolf", wolves[wolves & 2 > 0])
    grazed.set("grass", 0, **CORNER)
    runs = [
        world.run("25 day", record=record).isel(time=slice(10, None))
        for world in (left_alone, halved, grazed)
    ]
    for name in NAMES[:3]:
        base, *others = (maps_of(run, name) for run in runs)
        found["half the wolves", name] = (others[0] - base).sum((2, 3)).mean(0)
        found["a corner grazed", name] = (others[1] - base).sum((2, 3)).mean(0)
        corner = (others[1] - base)[..., :32, :32]
        found["a corner grazed", f"{name} in that quarter"] = corner.sum((2, 3)).mean(0)
    return found


def _long_runs(seed: int, given: Any) -> None:
    """Steps 200 to 1,000, and then the response to two actions."""
    found = {}
    for dynamics in ("rules", *given.dynamics):
        worlds = given.worlds * (8 if dynamics == "rules" else 1)
        options = {} if dynamics == "rules" else {"ledger": not given.without_ledger}
        live = ss.Simulation(
            model_of(dynamics, **options), replicates=worlds, seed=seed, threads=given.threads
        )
        live.step(200)
        began = time.process_time()
        table = climate(live.run(f"{given.steps - 200} day"))
        cost = (time.process_time() - began) / worlds / (given.steps - 200)
        found[dynamics] = table, responses(live)
        print(f"\n{dynamics}: {worlds} worlds, {cost * 1e3:.3g} ms of CPU for a world's step")
        print(table.round(1))
        if dynamics != "rules":
            print("Departure from the rules, in %:")
            print((100 * (table / found["rules"][0] - 1)).iloc[:, :4].round(1))
            for key, true in sorted(found["rules"][1].items()):
                own = found[dynamics][1][key]
                error = np.linalg.norm(own - true) / np.linalg.norm(true)
                print(
                    f"{key[0]}, {key[1]}: mean {own.mean():+.0f} against {true.mean():+.0f}; "
                    f"the curves differ by {error:.0%}",
                    flush=True,
                )


def _skill(seed: int, given: Any) -> None:
    data = collect(model_of("rules"), replicates=8, duration="400 day", disturb=False, seed=seed)
    for dynamics in given.dynamics:
        for block in (1, 8):
            print(f"\n{dynamics}, squares of {block}:")
            table = world_of(dynamics).skill(
                data.isel(time=slice(100, None)), block=block, cases=16, members=8, seed=seed
            )
            print(table.round(3), flush=True)


def _shuffled_actions(seed: int, given: Any) -> None:
    """Forecasts that start at a disturbance, told of that one or of another world's."""
    data = collect(
        model_of("rules"), replicates=32, duration="200 day", disturb=NAMES[:3], seed=seed
    )
    sizes = sum(abs(data[f"{n}.intervention"]).sum(("y", "x")) for n in NAMES[:3])
    starts = np.argwhere(sizes.values[:, 60:-10] > 100) + np.array([0, 60])
    starts = starts[np.random.default_rng(seed).permutation(len(starts))[:16]]
    acts = [f"{name}.intervention" for name in NAMES[:3]]
    for dynamics in given.dynamics:
        world, scores = world_of(dynamics), []
        for k, (w, t) in enumerate(starts):
            history, truth = (
                data.isel(replicate=w, time=slice(t + 1)),
                data.isel(replicate=w, time=t + 10),
            )
            for v, u in (starts[k], starts[k - 1]):
                future = data[acts].isel(replicate=v, time=slice(u, u + 10)).drop_vars("time")
                drawn = world.forecast(history, 10, future=future, members=6, seed=seed)
                both = (_squares(maps[list(NAMES[:3])]) for maps in (drawn.sel(lead=10), truth))
                scores.append(crps(*both).mean((1, 2)))
        true, shuffled = np.array(scores[::2]), np.array(scores[1::2])
        print(f"{dynamics}: CRPS of squares of 8 after 10 days, for {', '.join(NAMES[:3])}")
        print("  true actions", true.mean(0).round(2), "shuffled", shuffled.mean(0).round(2))
        print(f"  worse in {(shuffled.sum(1) > true.sum(1)).sum()} of {len(true)} cases")


def _environment(seed: int, given: Any) -> None:
    """A world model of regrowth alone, under sheep and wolves that follow their rules."""
    rules = model_of("rules", 32)
    data = collect(rules, processes="environment", replicates=16, duration="150 day", seed=2**62)
    world = train(data, ledger="grass", episodes=20, width=16, seed=1)
    for name, model in (
        ("rules", model_of("rules")),
        ("learned regrowth", world.stand_in(model_of("rules"), steps=1)),
    ):
        result = ss.run(model, "600 day", replicates=8, seed=seed, threads=given.threads)
        print(name, climate(result.isel(time=slice(200, None))).round(1), sep="\n")
    fresh = collect(rules, processes="environment", replicates=4, duration="150 day", seed=seed)
    print(world.skill(fresh, seed=seed, members=4).round(4))


def _seams(seed: int, given: Any) -> None:
    """Each of the 64 positions within a tile has its value of a statistic. One is the seam's."""
    live = ss.Simulation(model_of("rules", 8 * SIZE), seed=seed)
    live.step(150)
    for dynamics in given.dynamics:
        learned = live.fork(model_of(dynamics, 8 * SIZE, tile=SIZE))
        result = learned.run("40 day", record=["sheep.density", "wolf.density", "grass"])
        rows = {}
        for name in NAMES[:3]:
            maps = maps_of(result, name)[0, 10:]
            maps = np.concatenate([maps, maps.swapaxes(1, 2)], axis=1)
            gaps = maps - maps.mean()
            for statistic, values in {
                "mean": maps,
                "variance": gaps**2,
                "change": abs(np.diff(maps, axis=0)),
                "correlation across": gaps * np.roll(gaps, 1, 2) / gaps.var(),
            }.items():
                seam, *others = values.reshape(-1, SIZE).mean(0)
                score = (seam - np.mean(others)) / np.std(others)
                rows[name, statistic] = {"seam": seam, "elsewhere": np.mean(others), "z": score}
        print(dynamics, pd.DataFrame(rows).T.round(3), sep="\n", flush=True)


def kriged(surveyed: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of a Gaussian process, whose prior is that of other whole maps."""
    gaps, size = others - others.mean(), len(surveyed)
    kernel = np.fft.ifft2((abs(np.fft.fft2(gaps)) ** 2).mean(0)).real / size**2
    y, x = np.divmod(np.arange(size**2), size)
    prior = kernel[(y[:, None] - y) % size, (x[:, None] - x) % size]
    is_seen = ~np.isnan(values := surveyed.ravel())
    weights = np.linalg.solve(prior[is_seen][:, is_seen], prior[is_seen]).T
    mean = others.mean() + weights @ (values[is_seen] - others.mean())
    return mean.reshape(size, size), prior - weights @ prior[is_seen]


def _gaps(seed: int, given: Any) -> None:
    data = collect(model_of("rules"), replicates=24, duration="300 day", disturb=False, seed=seed)
    random, world, rows = np.random.default_rng(seed), world_of(given.dynamics[0]), []
    sums = np.kron(*[np.repeat(np.eye(SIZE // 8), 8, 1)] * 2)
    for w in range(8):
        truth = data[list(NAMES)].isel(replicate=w, time=random.integers(150, 300))
        is_gap = random.permutation(SIZE**2).reshape(SIZE, SIZE) >= SIZE**2 // 10
        survey = truth[list(NAMES[:3])].where(~is_gap)
        drawn = world.fill(survey, members=39, seed=seed + w)
        for name in NAMES[:3]:
            others = data[name].values[8:, 150::5].reshape(-1, SIZE, SIZE).astype(float)
            mean, covariance = kriged(survey[name].values, others)
            cells = truth[name].values[is_gap], drawn[name].values[:, is_gap]
            squares = sums @ truth[name].values.ravel(), drawn[name].values.reshape(39, -1) @ sums.T
            normals = (
                (mean[is_gap], covariance.diagonal()[is_gap.ravel()]),
                (sums @ mean.ravel(), (sums @ covariance @ sums.T).diagonal()),
            )
            for scale, (true, members), (middle, variance) in zip(
                ("cell", "square"), (cells, squares), normals, strict=True
            ):
                # The 2nd to the 38th of 39 draws are a 90% interval. A tie takes a random rank.
                rank = (members < true).sum(0) + random.integers((members == true).sum(0) + 1)
                low, high = np.sort(members, axis=0)[[1, -2]]
                z = (true - middle) / (sd := np.sqrt(variance))
                normal_crps = sd * (
                    z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
                )
                rows.append({
                    "scale": scale,
                    "layer": name,
                    "CRPS": crps(members, true).mean(),
                    "GP CRPS": normal_crps.mean(),
                    "RMSE": np.sqrt(((members.mean(0) - true) ** 2).mean()),
                    "GP RMSE": np.sqrt(((middle - true) ** 2).mean()),
                    "covers": ((rank >= 2) & (rank <= 37)).mean(),
                    "with its ends": ((low <= true) & (true <= high)).mean(),
                    "GP covers": (abs(z) < stats.norm.ppf(0.95)).mean(),
                })  # fmt: skip
    print(pd.DataFrame(rows).groupby(["scale", "layer"], sort=False).mean().round(3))


def _patches(seed: int, given: Any) -> None:
    """The sd among squares of 8, over their mean, on days 100 to 400."""
    for dynamics in ("rules", *given.dynamics):
        record = ["sheep.density", "wolf.density", "grass"]
        plan = {"replicates": 32 if dynamics == "rules" else 3, "threads": given.threads}
        runs = ss.run(
            model_of(dynamics), "400 day", every="10 day", record=record, seed=seed, **plan
        )
        squares = _squares(runs[record].isel(time=slice(10, None)))
        found = squares.std((-2, -1)).mean((0, 1)) / squares.mean((0, 1, 3, 4))
        print(dynamics, dict(zip(NAMES, found.round(2).tolist(), strict=False)), flush=True)


def _cost(seed: int, given: Any) -> None:
    """In turns, so that all meet the same load."""
    names = ("rules", *given.dynamics)
    worlds = [ss.Simulation(model_of(name), replicates=4, seed=seed, threads=1) for name in names]
    spent = np.zeros((8, len(names)))
    for turn, k in np.ndindex(spent.shape):
        began = time.process_time()
        worlds[k].step(10)
        spent[turn, k] = (time.process_time() - began) / 40
    for name, cost in zip(names, np.median(spent[1:], axis=0), strict=True):
        print(f"{name}: {cost * 1e3:.3g} ms of CPU for a world's step")


def _squares(maps: xr.Dataset) -> np.ndarray:
    sums = maps.to_dataarray().transpose(..., "variable", "y", "x").values
    return sums.reshape(*sums.shape[:-2], SIZE // 8, 8, SIZE // 8, 8).sum((-3, -1))


def _fidelity(seed: int, given: Any) -> None:
    """On small worlds, and over the range of birth rates in training."""
    plan = {"duration": "60 day", "seed": seed, "threads": given.threads}
    for dynamics in given.dynamics:
        plan["replicates"] = 8 if dynamics == "diffusion" else 24
        report = ss.inference.fidelity(model_of("rules", 32), model_of(dynamics, 32), **plan)
        print(f"{dynamics}: {report}\n", flush=True)


CHECKS = {
    check.__name__[1:].replace("_", "-"): check
    for check in (
        _long_runs,
        _fidelity,
        _skill,
        _shuffled_actions,
        _environment,
        _seams,
        _gaps,
        _patches,
        _cost,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=", ".join(CHECKS))
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--dynamics", nargs="+", default=["diffusion", "student"])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--worlds", type=int, default=32, help="for `long-runs`")
    parser.add_argument("--steps", type=int, default=1000, help="for `long-runs`")
    parser.add_argument("--without-ledger", action="store_true", help="for `long-runs`")
    given = parser.parse_args()
    pd.set_option("display.width", 150, "display.max_columns", 20)
    warnings.simplefilter("once")
    for name in given.checks or CHECKS:
        print(f"\n== {name}", flush=True)
        began = time.perf_counter()
        CHECKS[name](given.seed, given)
        print(f"({time.perf_counter() - began:.0f} s)", flush=True)

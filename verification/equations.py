"""Rate laws and matrices, against closed forms and SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy.integrate import solve_ivp

import supersim as ss
from supersim import fields, management, organisms
from verification.check import Check, Finding, mean_of


def logistic(full: bool) -> Check:
    def model(*more: ss.Process, **settings: Any) -> ss.Model:
        growth = fields.Logistic("n", rate=0.5, capacity=100)
        return ss.Model(state=[ss.Field("n", initial=10)], processes=[growth, *more], **settings)

    def exact(time: Any) -> Any:
        return 100 / (1 + 9 * np.exp(-time / 2))

    def last(model: ss.Model, duration: str = "10 year") -> float:
        return ss.run(model, duration, every=duration)["n.total"][0, -1].item()

    def order(final: Any) -> float:
        errors = [
            final(model(step="1 year", solver=ss.Solver(substeps=n))) - exact(10) for n in (8, 16)
        ]
        return np.log2(errors[0] / errors[1])

    harvest, path = (
        management.Harvest("n", fraction=0.2, when="every 1 year"),
        ss.run(model(), "10 year", every="0.5 year"),
    )
    findings = [
        Finding("N(10)", last(model()), 94.282562, 1e-6),
        Finding("N(10), by torchdiffeq", ss.solve(model(), [10])["n"].item(), 94.282562, 1e-6),
        Finding("order of RK4", order(last), 4, 0.15),
        Finding(
            "order of RK4, by torchdiffeq", order(lambda m: ss.solve(m, [10])["n"].item()), 4, 0.15
        ),
        *(
            Finding(
                f"after a yearly harvest, steps of {step}",
                last(model(harvest, step=step), "100 year"),
                49.170118,
                1e-5,
            )
            for step in ("1 year", "1 month")
        ),
    ]
    return Check(
        "Logistic growth",
        findings,
        ("year", "N"),
        (path.time, path["n.total"][0]),
        (path.time, exact(path.time)),
    )


def lotka_volterra(full: bool) -> Check:
    def invariant(hare: Any, lynx: Any) -> Any:
        return 0.075 * hare - 1.5 * np.log(hare) + 0.1 * lynx - np.log(lynx)

    rates = {"hare.growth": 1, "hare.predation": 0.1, "lynx.mortality": 1.5, "lynx.gain": 0.075}
    model = ss.scenarios.load("lotka-volterra").with_params(
        rates | {"hare.initial": 10, "lynx.initial": 5}
    )
    world = ss.run(model, "100 year", every="0.01 year").isel(replicate=0)
    hare, lynx = world["hare.total"].values, world["lynx.total"].values
    up = np.flatnonzero((hare[:-1] < 20) & (hare[1:] >= 20))
    crossings = world.time.values[up] + 0.01 * (20 - hare[up]) / (hare[up + 1] - hare[up])

    empty = 9_999 if full else 999
    only_first = torch.eye(1, 1 + empty, dtype=torch.float64)[0]
    beside = ss.solve(
        model, [100], params={"hare.initial": 10 * only_first, "lynx.initial": 5 * only_first}
    )
    findings = [
        Finding("period", np.diff(crossings).mean(), 5.479716, 2e-6),
        Finding("invariant at year 100", invariant(hare[-1], lynx[-1]), -3.8133156, 1e-6),
        Finding(
            f"the same by torchdiffeq, beside {empty:,} empty worlds",
            invariant(beside["hare"][0].item(), beside["lynx"][0].item()),
            -3.8133156,
            1e-6,
        ),
    ]
    orbit = solve_ivp(
        lambda t, y: [y[0] * (1 - 0.1 * y[1]), y[1] * (0.075 * y[0] - 1.5)],
        (0, 5.5),
        [10, 5],
        max_step=0.02,
    ).y
    return Check(
        "Lotka–Volterra, years 95–100",
        findings,
        ("hares", "lynx"),
        (hare[-550::15], lynx[-550::15]),
        tuple(orbit),
    )


def enrichment(full: bool) -> Check:
    model = ss.Model(
        state=[ss.Field("prey", initial=1.2), ss.Field("predator", initial=1)],
        processes=[
            fields.Logistic("prey", rate=1, capacity=3),
            fields.Predation("predator", "prey", attack=1, handling=1, efficiency=0.5),
            fields.Decay("predator", loss=0.25),
        ],
    )
    capacities = [2.6, 2.8, 3.1, 3.2, 3.4, 3.6] if full else [2.8, 3.2]
    simulation = ss.Simulation(model, sweep={"prey.capacity": capacities})
    simulation.advance("4000 year")
    prey = simulation.run("40 year", every="0.02 year")["prey.total"].isel(replicate=0)
    low, high = (extreme("time").to_series() for extreme in (prey.min, prey.max))

    def extremes(k: float) -> tuple[float, float]:
        def slopes(t: float, y: Any) -> list[float]:
            eaten = y[0] * y[1] / (1 + y[0])
            return [y[0] * (1 - y[0] / k) - eaten, eaten / 2 - y[1] / 4]

        path = solve_ivp(
            slopes, (0, 3000), [1.2, 1], "LSODA", np.arange(2960, 3000, 0.1), rtol=1e-7
        ).y[0]
        return path.min(), path.max()

    ks = np.linspace(2.6, 3.6, 21 if full else 2)
    lows, highs = np.transpose([extremes(k) for k in ks])
    findings = [
        Finding("swing at K = 2.8", high[2.8] - low[2.8], 0, 1e-6),
        Finding("least prey at K = 3.2", low[3.2], 0.4834, 1e-4),
        Finding("most prey at K = 3.2", high[3.2], 1.7834, 1e-4),
    ]
    return Check(
        "Rosenzweig–MacArthur",
        findings,
        ("capacity", "extremes of prey"),
        (capacities * 2, [*low, *high]),
        (np.r_[ks[::-1], ks], np.r_[lows[::-1], highs]),
    )


def leslie(full: bool) -> Check:
    matrix, stages = np.array([[0, 1, 5], [0.3, 0, 0], [0, 0.5, 0]]), ["young", "yearling", "old"]
    state = [ss.Field(name, initial=100 * (name == "young")) for name in stages]
    result = ss.run(
        ss.Model(step="1 year", state=state, processes=[fields.StageMatrix(stages, matrix)]),
        "300 year",
    )
    total = sum(result[f"{name}.total"].values[0] for name in stages)

    life: list[ss.Process] = [organisms.Age("vole")]
    for age, litter, survival in (1, 0, 0.3), (2, 1, 0.5), (3, 5, 0):
        life += [
            organisms.Litter(
                "vole",
                name=f"births_{age}",
                litter=litter,
                when="every 1 year",
                where=f"age == {age} year",
            ),
            organisms.Survival(
                "vole", name=f"deaths_{age}", survival=survival, where=f"age == {age} year"
            ),
        ]
    founders = ss.Species("vole", initial=100)
    voles = ss.Model(step="1 year", discrete=True, state=[founders], processes=life)
    counts = ss.run(voles, "20 year", replicates=20_000 if full else 2000, seed=1)[
        "vole.total"
    ].values
    findings = [
        Finding("λ", total[-1] / total[-2], 1.0181503, 1e-7),
        Finding("total at year 20", total[20], 78.277, 1e-3),
        mean_of("the same, as individuals", counts[:, 20], 78.277),
    ]
    exact = [np.linalg.matrix_power(matrix, year)[:, 0].sum() * 100 for year in range(21)]
    return Check(
        "Leslie matrix, as individuals",
        findings,
        ("year", "mean total"),
        (range(21), counts.mean(axis=0)),
        (range(21), exact),
    )


def stiff(full: bool) -> Check:
    """Robertson's reactions, whose rates span nine orders of magnitude."""

    @ss.rates(slow="0.04 /s", middle="1e4 /s", fast="3e7 /s")
    def react(du: Any, u: Any, p: Any) -> None:
        du.a += p.middle * u.b * u.c - p.slow * u.a
        du.b += p.slow * u.a - p.middle * u.b * u.c - p.fast * u.b * u.b
        du.c += p.fast * u.b * u.b

    def slopes(t: float, y: Any) -> list[float]:
        first, second = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-first, first - second, second]

    model = ss.Model(
        state=[ss.Field("a", initial=1), ss.Field("b"), ss.Field("c")], processes=[react]
    )
    world = ss.run(model, "1e5 s", every="5000 s").isel(replicate=0)
    exact = solve_ivp(
        slopes, (0, 1e5), [1, 0, 0], "Radau", world.time.values, rtol=1e-11, atol=1e-16
    ).y
    findings = [
        Finding(f"{name} at 10⁵ s", world[f"{name}.total"][-1].item(), path[-1], 1e-6 * path[-1])
        for name, path in zip("abc", exact, strict=True)
    ]
    return Check(
        "Robertson's stiff system",
        findings,
        ("second", "a"),
        (world.time[1:], world["a.total"][1:]),
        (world.time[1:], exact[0, 1:]),
    )

"""Spread, fronts, patterns and movement."""

from __future__ import annotations

import numpy as np

import supersim as ss
from supersim import fields, organisms
from verification.check import Check, Finding, mean_of


def diffusion(full: bool) -> Check:
    def spread(
        dx: float, dy: float, has_island: bool = False
    ) -> tuple[np.ndarray, np.ndarray, float]:
        y, x = np.ogrid[-40 + dy / 2 : 40 : dy, -40 + dx / 2 : 40 : dx]
        squared = x**2 + y**2
        mask = (x - 4) ** 2 + y**2 > 4 if has_island else None
        model = ss.Model(
            grid=ss.Grid(squared.shape, cell=(dy, dx), mask=mask),
            step="0.002 day",
            state=[ss.Field("u", unit="1/m^2", initial=np.exp(-squared / 18))],
            processes=[fields.Diffusion("u", diffusivity="1 m^2/day")],
        )
        world = ss.run(model, "10 day", every="10 day", record="u").isel(replicate=0)
        return squared, world.u.values[-1], (world["u.total"][-1] / world["u.total"][0]).item()

    def exact(squared: np.ndarray) -> np.ndarray:
        return 9 / 29 * np.exp(-squared / 58)

    errors = [np.sqrt(np.mean((u - exact(r2)) ** 2)) for r2, u, _ in (spread(d, d) for d in (2, 1))]
    squared, u, _ = spread(0.5 if full else 1, 2)
    findings = [
        Finding("mean r², oblong cells", np.average(squared, weights=u), 58, 1e-6),
        Finding("order in space", np.log2(errors[0] / errors[1]), 2, 0.05),
        Finding("mass kept round an island", spread(1, 2, has_island=True)[2], 1, 1e-12),
    ]
    r = np.linspace(0, 20, 100)
    near = squared[20] < 400
    return Check(
        "Diffusion",
        findings,
        ("r", "density"),
        (np.sqrt(squared[20][near]), u[20][near]),
        (r, exact(r**2)),
    )


def fisher(full: bool) -> Check:
    def invade(model: ss.Model) -> tuple[np.ndarray, float]:
        world = ss.run(model, every="5 year", record="invader").isel(replicate=0, y=0)
        return world.invader.mean("x").values * 250, world.invader.sel(time=30, method="nearest")[
            -1
        ].item()

    front, far_end = invade(ss.scenarios.load("invasion"))
    strip = ss.Grid((1, 1200), cell="1 km")
    start = {"invader": ss.Field("invader", initial=np.arange(1200)[None] < 5)}
    coarse = ss.scenarios.load("invasion").replace(
        start, grid=strip, step="0.005 year" if full else "0.01 year"
    )
    reached = ss.run(coarse, "500 year", every="100 year")["invader.total"].values[0]
    findings = [
        Finding("speed over years 50–100, dx 0.1", (front[20] - front[10]) / 50, 1.98, 0.005),
        Finding("speed over years 400–500, dx 1", (reached[5] - reached[4]) / 100, 2.07, 0.005),
        Finding("the far end at year 30", far_end, 0, 1e-100),
    ]
    years = np.arange(12.5, 100, 5)
    return Check(
        "Fisher–KPP front",
        findings,
        ("year", "speed"),
        (years, np.diff(front)[2:] / 5),
        (years, 2 - 1.5 / years),
    )


def klausmeier(full: bool) -> Check:
    """Small waves of several lengths are added to the even state, and their growth is measured."""
    cells, length, modes = 512, 8 * 19.222, np.arange(4, 15)
    waves = np.cos(2 * np.pi * modes[:, None] * (np.arange(cells) + 0.5) / cells)
    model = ss.scenarios.load("drylands").replace(
        {
            "plant": ss.Field("plant", initial=3 + 1e-6 * waves.sum(axis=0)[None]),
            "plant.landscape": None,
        },
        grid=ss.Grid((1, cells), cell=length / cells, boundary="periodic"),
        step="0.002 year",
    )
    plant = ss.run(model, "6 year", every="3 year", record="plant").plant.values[0, :, 0]
    sizes = (plant - 3) @ waves.T
    rates = np.log(sizes[2] / sizes[1]) / 3

    def growth(wavelength: float) -> float:
        k2 = (2 * np.pi / wavelength) ** 2
        return np.linalg.eigvals([[0.45 - k2, 9], [-0.9, -10 - 500 * k2]]).real.max()

    findings = [
        Finding("fastest wavelength", length / modes[rates.argmax()], 19.222, 1e-9),
        Finding(
            "its rate, at 22 times the explicit limit of the step", rates.max(), 0.21587, 0.001
        ),
    ]
    lengths = np.linspace(10.5, 40, 100)
    return Check(
        "Klausmeier patterns",
        findings,
        ("wavelength", "growth rate"),
        (length / modes, rates),
        (lengths, [growth(x) for x in lengths]),
    )


def correlated_walk(full: bool) -> Check:
    findings, strides = [], np.arange(10, 101, 10)
    for shape, step in ((1, 1, 1), "5 day"), ((1, 1), "0.4 day"), ((1, 1), "1 day"):
        walk = organisms.CorrelatedWalk("ant", stride="1 m", stride_time="1 day", straightness=0.7)
        model = ss.Model(
            grid=ss.Grid(shape, cell="1 km"), step=step, state=[ss.Species("ant")], processes=[walk]
        )
        simulation, axes, squares = ss.Simulation(model, seed=1), "xyz"[: len(shape)], []
        simulation.release("ant", 200_000 if full else 10_000, **dict.fromkeys(axes, 500))
        for _ in strides:
            simulation.advance("10 day")
            ants = simulation.individuals("ant")
            squares.append(sum((ants[axis].values - 500) ** 2 for axis in axes))
        findings += [
            mean_of(
                f"mean r² at {n} strides, {len(shape)}-D, steps of {step}", squares[k], expected
            )
            for n, k, expected in ((10, 0, 51.55), (100, -1, 651.1))
        ]
    n = np.arange(101)
    exact = 2 * n + 2 * 0.7 / 0.3 * (n - (1 - 0.7**n) / 0.3)
    return Check(
        "Correlated walk",
        findings,
        ("strides", "mean r²"),
        (strides, np.mean(squares, axis=1)),
        (n, exact),
    )


def ideal_free(full: bool) -> Check:
    model = ss.Model(
        grid=ss.Grid((1, 3), boundary="periodic"),
        step="1 day",
        state=[ss.Field("food", initial=[[10, 30, 60]]), ss.Species("duck", initial=460)],
        processes=[organisms.IdealFree("duck", "food", looks="1 /day")],
    )
    result = ss.run(
        model,
        "300 day",
        every="300 day",
        replicates=1000 if full else 20,
        seed=1,
        record="duck.density",
    )
    ducks = result["duck.density"].values[:, -1, 0] / 1e6
    worst = ducks[abs(ducks - [46, 138, 276]).sum(axis=1).argmax()]
    findings = [
        Finding(f"on the patch of {food}, in the worst world", n, 4.6 * food, 1e-6)
        for food, n in zip((10, 30, 60), worst, strict=True)
    ]
    return Check(
        "Ideal free distribution",
        findings,
        ("food", "animals"),
        ([10, 30, 60], ducks.mean(axis=0)),
        ([0, 65], [0, 299]),
    )

"""One large world on several threads, and the fast loops against torchdiffeq."""

import numpy as np
import pytest
import torch
import xarray as xr
from gpu import cases
from torchdiffeq import odeint

import supersim as ss


@pytest.mark.parametrize("name", [name for name in cases.CASES if "brain" not in name])
def test_threads_that_share_every_pass_change_no_bit(name, set_thresholds):
    set_thresholds(rows_to_split=1)
    model, found = cases.CASES[name](), []
    for threads in (1, 3):
        live = ss.Simulation(model, replicates=2, seed=2, threads=threads)
        live.step(3)
        maps = [name for name, item in model.state.items() if isinstance(item, ss.Field)]
        found.append(
            [live.look(maps), *(live.individuals(n) for n in model.state if n not in maps)]
        )
    for one, other in zip(*found, strict=True):
        xr.testing.assert_identical(one, other)


def test_a_world_large_enough_to_be_sorted_is_the_same_on_any_threads():
    model, found = ss.scenarios.load("wolf-sheep", size=600), []
    for threads in (1, 4):
        found.append(
            ss.run(
                model,
                "34 day",
                every="17 day",
                seed=1,
                threads=threads,
                record=["wolf.density", "grass"],
            )
        )
    xr.testing.assert_identical(*found)


def test_sorting_rows_by_place_changes_no_ones_fate(set_thresholds):
    model = ss.scenarios.load("wolf-sheep", size=30)
    unsorted = ss.run(model, "40 day", seed=1, replicates=3)
    set_thresholds(rows_to_sort=1)
    live = ss.Simulation(model, seed=1, replicates=3)
    xr.testing.assert_equal(live.run("40 day"), unsorted)
    sheep = live.individuals("sheep")
    assert (
        np.corrcoef(sheep.y[sheep.replicate == 1], np.flatnonzero(sheep.replicate == 1))[0, 1] > 0.3
    )


def fisher(boundary, solver, step, shape=(70, 9)):
    start = np.random.default_rng(1).uniform(size=shape)
    return start, ss.Model(
        grid=ss.Grid(shape, cell="1 km", boundary=boundary),
        step=f"{step} year",
        solver=solver,
        state=[ss.Field("u", initial=start)],
        processes=[
            ss.fields.Logistic("u", rate=1, capacity=1),
            ss.fields.Diffusion("u", diffusivity=0.5),
        ],
    )


@pytest.mark.parametrize("boundary", ["periodic", "reflecting", "absorbing"])
@pytest.mark.parametrize("solver", [ss.Solver(), ss.Solver(substeps=1, method="euler")])
def test_growth_with_diffusion_converges_to_torchdiffeqs_solution(boundary, solver):
    def slopes(_, u):
        total = u * (1 - u)
        for axis in (0, 1):
            first, last = u.narrow(axis, 0, 1), u.narrow(axis, -1, 1)
            sign = -1 if boundary == "absorbing" else 1
            ends = (last, first) if boundary == "periodic" else (sign * first, sign * last)
            total = total + 0.5 * torch.cat([ends[0], u, ends[1]], axis).diff(2, axis)
        return total

    errors = []
    for step in (0.005, 0.0025):
        start, model = fisher(boundary, solver, step)
        ours = ss.run(model, "1 year", every="1 year", record="u").u.values[0, -1]
        true = odeint(slopes, torch.tensor(start), torch.tensor([0.0, 1]), rtol=1e-10)[-1]
        errors.append(abs(ours - true.numpy()).max())
    assert errors[1] < 2e-3 and errors[0] / errors[1] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("boundary", ["periodic", "reflecting", "absorbing"])
@pytest.mark.parametrize("shape", [(130, 5), (1, 7), (2, 2), (3, 1)])
def test_the_open_landscape_agrees_with_any_other(boundary, shape):
    """A mask that hides nothing sends it down the general path. The last value is stiff."""
    _, model = fisher(boundary, ss.Solver(), 1, shape)
    masked = model.replace(grid=ss.Grid(shape, cell="1 km", boundary=boundary, mask=np.ones(shape)))
    plan = {"record": "u", "sweep": {"u.diffusivity": [0, 0.03, 0.7, 40]}}
    assert ss.run(model, "2 year", **plan).u.values == pytest.approx(
        ss.run(masked, "2 year", **plan).u.values, abs=0.01
    )


def test_eulers_method_is_torchdiffeqs_and_needs_substeps():
    model = ss.scenarios.load("lotka-volterra").replace(
        step="1 year", solver=ss.Solver(substeps=64, method="euler")
    )
    ours = ss.run(model, "8 year")["lynx.total"].values
    assert ours == pytest.approx(ss.solve(model, range(9))["lynx"].numpy(), rel=1e-9)
    assert ours != pytest.approx(
        ss.run(model.replace(solver=ss.Solver()), "8 year")["lynx.total"].values, rel=1e-3
    )
    with pytest.raises(ss.ModelError, match="needs substeps"):
        ss.Solver(method="euler")


def test_a_law_is_never_asked_about_a_masked_cell():
    @ss.rates(rate="1 /day")
    def picky(du, u, p):
        if u.n == 0:
            raise ValueError("The cell is empty.")
        du.n += p.rate * u.n

    grid = ss.Grid((1, 3), mask=[[True, False, True]])
    model = ss.Model(grid=grid, step="1 day", state=[ss.Field("n", initial=1)], processes=[picky])
    assert ss.run(model, "1 day")["n.total"][0, -1] == pytest.approx(2 * np.e)


def test_one_euler_step_is_one_step_unless_diffusion_would_make_it_unstable():
    start, model = fisher("periodic", ss.Solver(substeps=1, method="euler"), 0.4, (6, 5))
    expected = start + 0.4 * start * (1 - start)
    for axis in (0, 1):
        around = np.roll(expected, 1, axis) + np.roll(expected, -1, axis)
        expected = expected + 0.4 * 0.3 * (around - 2 * expected)
    plan = {"record": "u", "sweep": {"u.diffusivity": [0.3, 0.7]}}
    found, in_turn = (
        ss.run(each, "0.4 year", **plan).u.values[:, 0, -1]
        for each in (model, model.replace(discrete=True))
    )
    assert found[0] == pytest.approx(expected, rel=1e-12)
    assert found[1] != pytest.approx(in_turn[1], rel=1e-3)

"""The value at a time does not depend on which other times are recorded."""

import math

import numpy as np
import pytest
from pytest import approx

import supersim as ss

EVERY = ["4 year", "1 year", "7 day"]


def at_the_end(model, name, **keywords):
    runs = (ss.run(model, "4 year", every=every, seed=1, threads=1, **keywords) for every in EVERY)
    return [float(result[f"{name}.total"][0, -1]) for result in runs]


@pytest.mark.parametrize("solver", [ss.Solver(), ss.Solver(substeps=2, method="euler")])
def test_without_a_step_every_way_of_running_gives_the_solution(solver):
    model = ss.Model(
        state=[ss.Field("n", initial=1)],
        processes=[ss.fields.Decay("n", loss="0.5 /year")],
        solver=solver,
    )
    pieces = ss.Simulation(model)
    for duration in "1 day", "3 year", "364.25 day":
        pieces.advance(duration)
    found = (
        *at_the_end(model, "n"),
        pieces.look()["n.total"].item(),
        ss.solve(model, [4])["n"].item(),
    )
    assert found == approx([math.exp(-2)] * 5, rel=1e-9)


@ss.rates(rate="2 /year", settling="0 /year", season="0.1 year")
def pulsed(du, u, p):
    is_open = u.time % ss.unit("1 year") < p.season
    du.n += p.rate * u.n * (1 - u.n / 100 - 3 * is_open)
    du.seen += p.settling * (u.n - u.seen)


def pulses(**values):
    state = [ss.Field("n", initial=1), ss.Field("seen")]
    model = ss.Model(state=state, processes=[pulsed], solver=ss.Solver(rtol=1e-4))
    return model.with_params({f"pulsed.{name}": value for name, value in values.items()})


@pytest.mark.parametrize("settling", ["3 /year", "1e6 /year"])
def test_without_a_step_the_bits_are_the_same_at_a_loose_tolerance(settling, tmp_path):
    model = pulses(settling=settling)
    pieces = ss.Simulation(model)
    pieces.advance("400 day")
    pieces.fork().save(tmp_path / "part.npz")
    pieces = ss.Simulation.load(tmp_path / "part.npz", model)
    pieces.advance("1061 day")
    assert set(at_the_end(model, "seen")) == {pieces.look()["seen.total"].item()}


def test_an_edit_acts_from_the_moment_that_it_is_made():
    live = ss.Simulation(pulses(season="0 year"))
    live.advance("0.5 year")
    before = live.look()["n.total"].item()
    branch = live.fork(pulses(rate="0 /year"))
    live.set("n", 100)
    for simulation in live, branch:
        simulation.advance("1 day")
    assert [s.look()["n.total"].item() for s in (live, branch)] == [100, before]


@ss.rates(rate="1 /year")
def warm(du, u, p):
    du.heat += p.rate


@ss.rates(rate="0.1 /year")
def wilt(du, u, p):
    du.plant -= p.rate * u.heat * u.plant


@ss.rates(rate="1 /year")
def sprout(du, u, p):
    du.plant += p.rate * u.heat


def test_laws_of_cells_follow_those_of_the_whole_world():
    model = ss.Model(
        grid=ss.Grid((1, 2)),
        state=[ss.Field("heat", per="world"), ss.Field("plant")],
        processes=[wilt, warm, sprout],
    )
    expected = 2 * 10 * -math.expm1(-0.8)
    assert at_the_end(model, "plant", debug=True) == approx([expected] * 3, rel=1e-9)
    budgets = ss.run(model, "4 year", every="1 year", record=["plant.budget", "heat.budget"])
    assert np.ravel(budgets["plant.budget"][0, -1]) == approx([expected - 16, 16])
    assert np.ravel(budgets["heat.budget"][0, -1]) == approx([4])


def test_a_parameter_follows_the_field_that_it_names():
    @ss.rates(rate="1 /year", supply=ss.Parameter("1", value="heat"))
    def grow(du, u, p):
        du.plant += p.rate * p.supply

    model = ss.Model(state=[ss.Field("heat"), ss.Field("plant")], processes=[warm, grow])
    assert at_the_end(model, "plant", debug=True) == approx([8] * 3)


def test_with_a_step_the_bits_are_the_same():
    model = ss.Model(
        step="1 month",
        state=[ss.Field("heat"), ss.Field("plant"), ss.Species("deer", initial=20)],
        processes=[
            ss.organisms.BirthDeath("deer", birth="0.5 /year", death="0.4 /year"),
            ss.hybrid.Shed("deer", "plant", shedding="1 /year"),
            warm,
            wilt,
        ],
    )
    pieces = ss.Simulation(model, seed=1)
    for duration in "5 month", "43 month":
        pieces.advance(duration)
    found = at_the_end(model, "plant") + at_the_end(
        model, "plant", record=["plant.total", "plant.budget"]
    )
    assert set(found) == {pieces.look()["plant.total"].item()}

"""A short event in a rate law has its whole effect, wherever it lies among steps and records."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from scipy.special import beta

import supersim as ss

YEAR = ss.unit("1 year")
WEEK = {"loss": "50 /year", "begin": "5.2 year", "width": "0.02 year"}
KNOTS, HEIGHTS = np.array([5.2, 5.21, 5.22]), np.array([0.0, 2.0, 0.0])
WEEKS = np.where(np.arange(1001) == 260, 1.0, 0.0)


def is_between(time, begin, end):
    return time >= begin and time < end


def window(du, u, p):
    if p.begin < u.time < p.begin + p.width:
        du.fish -= p.loss * u.fish


def product(du, u, p):
    du.fish -= (u.time > p.begin) * (u.time <= p.begin + p.width) * p.loss * u.fish


def constants(du, u, p):
    if ss.unit("5.2 year") < u.time and ss.magnitude(u.time, "year") < 5.22:
        du.fish -= p.loss * u.fish


def yearly(du, u, p):
    if is_between(u.time % YEAR, 0.31 * YEAR, 0.31 * YEAR + p.width / 20):
        du.fish -= p.loss * u.fish


def tent(du, u, p):
    du.fish -= max(0.0, 1 - abs(u.time - p.begin) / p.width) * p.loss * u.fish


def parabola(du, u, p):
    x = (u.time - p.begin) / p.width
    du.fish -= 6 * np.maximum(x * (1 - x), 0) * p.loss * u.fish


def gaussian(du, u, p):
    du.fish -= math.exp(-math.pi * ((u.time - p.begin) / p.width) ** 2) * p.loss * u.fish


def fronts(du, u, p):
    x = (u.time - p.begin) / p.width
    du.fish -= (np.tanh(20 * x) - np.tanh(20 * (x - 1))) / 2 * p.loss * u.fish


def aftermath(du, u, p):
    x = max((u.time - p.begin) / p.width, 0.0)
    du.fish -= x * np.exp(-x) * p.loss * u.fish


PEAKS = 1000 * beta(0.5, 10_000.5) / math.pi


def sine(du, u, p):
    du.fish -= np.sin(np.pi * (u.time / YEAR - 0.137)) ** 20_000 / PEAKS * p.loss * u.fish


def interpolated(du, u, p):
    du.fish -= np.interp(u.time / YEAR, KNOTS, HEIGHTS) * p.loss * u.fish


def table(du, u, p):
    du.fish -= WEEKS[int(u.time / p.width)] * p.loss * u.fish


def lake(law, values=WEEK, **keywords):
    fish = ss.Field("fish", initial=1000)
    return ss.Model(state=[fish], processes=[ss.rates(name="spill", **values)(law)], **keywords)


def last(model, name="fish", **keywords):
    return ss.run(model, "20 year", threads=1, **keywords)[f"{name}.total"].values[..., -1]


SHAPES = [window, product, constants, yearly, tent, parabola, gaussian, fronts, aftermath, sine]


@pytest.mark.parametrize("law", [*SHAPES, interpolated, table])
def test_an_event_of_any_shape_has_its_whole_effect(law):
    assert last(lake(law), every="20 year", debug=True) == approx(1000 / math.e, rel=1e-6)


@pytest.mark.parametrize("step", [None, "1 month", "10 year"])
def test_each_world_has_its_own_event_at_any_step(step):
    begins, widths = [0, 3, 7.77, 19.5], np.array([0.02, 0.01, 1e-5, 0.04])
    draws = {"spill.begin": begins, "spill.width": widths}
    found = last(lake(window, step=step), every="10 year", draws=draws)
    assert found.ravel() == approx(1000 * np.exp(-50 * widths), rel=1e-8)


def test_each_cell_has_its_own_event():
    onset = ss.Field("onset", unit="year", initial=np.array([[1.3, 25], [7.1, 12.9]]))
    spill = ss.rates(**WEEK | {"begin": ss.Parameter("year", value="onset")})(product)
    state = [ss.Field("fish", initial=1), onset]
    model = ss.Model(grid=ss.Grid((2, 2)), state=state, processes=[spill])
    expected = np.exp([[-1, 0], [-1, -1]])
    assert ss.run(model, "20 year", every="20 year", record="fish").fish[0, -1].values == approx(
        expected
    )
    assert ss.solve(model, [20])["fish"][0, 0].numpy() == approx(expected)


def test_solve_finds_each_worlds_event_and_its_gradient():
    loss = torch.tensor([50.0, 25.0], dtype=torch.float64, requires_grad=True)
    params = {"spill.loss": loss, "spill.begin": torch.tensor([5.2, 13.1])}
    fish = ss.solve(lake(product), [10, 20], params=params)["fish"]
    assert fish.detach().numpy() == approx(1000 * np.exp([[-1, -1], [0, -0.5]]))
    fish[:, 1].sum().backward()
    assert loss.grad.numpy() == approx(-20 * np.exp([-1, -0.5]))


def test_a_fit_sees_the_event():
    seen = {"fish": ss.inference.Observation("lognormal", sigma=0.01)}
    model = lake(window, observations=seen, priors={"spill.loss": "lognormal(3.5, 1)"})
    counts = pd.DataFrame({"fish": [1000, 1000, 1000 / math.e]}, pd.Index([0, 1, 20], name="year"))
    found = ss.inference.fit(model, counts, seed=1, threads=1, progress=False)
    assert np.mean(found.draws()["spill.loss"]) == approx(50, rel=0.01)


def test_a_stiff_model_keeps_its_event_and_its_budget():
    @ss.rates(**WEEK)
    def dose(du, u, p):
        if p.begin < u.time < p.begin + p.width:
            du.toxin += p.loss

    @ss.rates(rate="1e6 /year")
    def settle(du, u, p):
        du.toxin -= p.rate * u.toxin
        du.mud += p.rate * u.toxin

    model = ss.Model(state=[ss.Field("toxin"), ss.Field("mud")], processes=[dose, settle])
    result = ss.run(model, "20 year", every="20 year", record=["mud.total", "toxin.budget"])
    assert result["mud.total"][0, -1] == approx(1)
    assert sorted(result["toxin.budget"][0, -1].values)[-1] == approx(1)


def test_a_narrow_band_of_the_state_is_not_jumped():
    @ss.rates(pace="1 /year", uptake="50 /year", centre=5.21, half=0.01)
    def pass_through(du, u, p):
        du.sunk += p.pace
        if abs(u.sunk - p.centre) < p.half:
            du.dose += p.uptake

    model = ss.Model(state=[ss.Field("sunk"), ss.Field("dose")], processes=[pass_through])
    assert last(model, "dose", every="20 year") == approx(1, rel=1e-6)

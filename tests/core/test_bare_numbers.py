"""A bare number for a parameter that was written in another unit than its declared one."""

import json

import numpy as np
import pandas as pd
import pint
import pytest
import torch
import xarray as xr
from pytest import approx

import supersim as ss

BOTH = r"'0\.2 /day' or '0\.2 /year'"
BARE_PRIOR = {"virus.loss": "uniform(0.05, 0.2)"}
COUNTS = pd.DataFrame({"day": range(1, 9), "virus": 100 * np.exp(-0.1 * np.arange(1, 9))})


def virus(loss="0.1 /day", **settings):
    return ss.Model(
        state=[ss.Field("virus", initial=100)],
        processes=[ss.fields.Decay("virus", loss=loss)],
        duration="10 day",
        observations={"virus": ss.inference.Observation("lognormal", sigma=0.02)},
        **settings,
    )


def left(result):
    return result["virus.total"].isel(time=-1).values.ravel()


DOORS = {
    "with_params": lambda m, v: m.with_params({"virus.loss": v}),
    "sweep": lambda m, v: ss.run(m, sweep={"virus.loss": [v]}),
    "draws": lambda m, v: ss.run(m, draws={"virus.loss": [v]}),
    "set": lambda m, v: ss.Simulation(m).set("virus.loss", v),
    "simulation": lambda m, v: ss.Simulation(m, sweep={"virus.loss": [v]}),
    "branch": lambda m, v: ss.experiments.branch(
        ss.Simulation(m), {"a": {"virus.loss": v}}, "1 day"
    ),
    "solve": lambda m, v: ss.solve(m, [0.01], params={"virus.loss": v}),
    "sensitivity": lambda m, v: ss.inference.sensitivity(
        m, "virus.total", ranges={"virus.loss": (0, v)}, method="morris", seed=1
    ),
    "file": lambda m, v: ss.Model.from_dict(m.to_dict() | {"parameters": {"virus.loss": v}}),
}


@pytest.mark.parametrize("door", DOORS)
def test_a_bare_number_is_refused_with_both_readings_and_one_with_a_unit_is_taken(door):
    with pytest.raises(ss.ModelError, match=BOTH):
        DOORS[door](virus(), 0.2)
    DOORS[door](virus(), "0.2 /day")


def test_a_unit_set_later_or_beside_it_makes_a_bare_number_ambiguous_too():
    yearly = virus("30 /year")
    assert yearly.with_params({"virus.loss": 0.2}).parameters["virus.loss"].value == 0.2
    with pytest.raises(ss.ModelError, match=BOTH):
        ss.run(yearly, sweep={"virus.loss": [0.2, "0.4 /day"]})
    daily = yearly.with_params({"virus.loss": "0.1 /day"}).replace(duration="5 day")
    with pytest.raises(ss.ModelError, match=BOTH):
        daily.with_params({"virus.loss": 0.2})
    swapped = daily.replace({"virus.decay": ss.fields.Decay("virus", loss="2 /year")})
    assert swapped.with_params({"virus.loss": 0.2}).parameters["virus.loss"].value == 0.2


def test_zero_is_ambiguous_only_on_a_scale_of_temperature():
    assert virus().with_params({"virus.loss": 0}).parameters["virus.loss"].value == 0
    air = ss.Model(state=[ss.Field("air", unit="degC", initial="50 degF")])
    with pytest.raises(ss.ModelError, match="'0 degF' or '0 degC'"):
        air.with_params({"air.initial": 0})


@pytest.mark.parametrize(
    "values",
    [
        ["0.1 /day", "0.2 /day"],
        ([0.1, 0.2], "/day"),
        (np.array([0.1, 0.2]), "1/day"),
        pint.Quantity(np.array([0.1, 0.2]), "1/day"),
        xr.DataArray([0.1, 0.2], attrs={"units": "1/day"}),
    ],
)
def test_draws_can_state_their_unit(values):
    assert left(ss.run(virus(), draws={"virus.loss": values})) == approx(
        100 * np.exp([-1, -2]), rel=1e-4
    )


def test_a_gradient_is_in_the_unit_that_its_tensor_is_paired_with():
    loss = torch.tensor(0.1, requires_grad=True)
    found = ss.solve(virus(), [10], unit="day", params={"virus.loss": (loss, "/day")})
    found["virus"].sum().backward()
    assert float(loss.grad) == approx(-1000 * np.exp(-1), rel=1e-3)


def test_a_bare_prior_is_refused_wherever_it_is_given():
    for give in (
        lambda: virus(priors=BARE_PRIOR),
        lambda: virus().replace(priors=BARE_PRIOR),
        lambda: ss.inference.fit(virus(), COUNTS, priors=BARE_PRIOR),
        lambda: ss.inference.sensitivity(virus(), "virus.total", ranges=BARE_PRIOR),
    ):
        with pytest.raises(ss.ModelError, match=r"0\.2\) /day' or 'uniform\(0\.05, 0\.2\) /year'"):
            give()


def test_a_prior_keeps_its_meaning_when_its_parameter_is_later_written_in_another_unit():
    model = virus("0.1 /year", priors=BARE_PRIOR)
    for later in (
        model.with_params({"virus.loss": "0.1 /day"}),
        model.replace({"virus.decay": ss.fields.Decay("virus", loss="0.1 /day")}),
    ):
        assert later.priors["virus.loss"] == "uniform(0.05, 0.2) /year"


def test_a_stored_model_with_a_bare_prior_opens_and_only_its_fit_is_refused():
    model = ss.Model.from_dict(virus().to_dict() | {"priors": BARE_PRIOR}).replace(name="old")
    assert left(ss.run(model)) == approx(100 * np.exp(-1), rel=1e-4)
    with pytest.raises(ss.ModelError, match="as its prior"):
        ss.inference.fit(model, COUNTS)


def test_what_supersim_computed_or_stored_is_never_ambiguous(tmp_path):
    model = virus(priors={"virus.loss": "uniform(0.05, 0.2) /day"})
    fit = ss.inference.fit(model, COUNTS, draws=200, seed=1)
    fit.save(tmp_path / "fit.nc")
    fit = ss.inference.Fit.load(tmp_path / "fit.nc")
    drawn = ss.run(fit.model, draws=fit.draws(4))
    assert left(drawn) == approx(100 * np.exp(-1), rel=0.05)
    swept = ss.run(model, sweep={"virus.loss": ["0.1 /day", "0.2 /day"]})
    for result in (drawn, swept):
        assert left(ss.experiments.repeat(result)) == approx(left(result))
    world = ss.Simulation(model, sweep={"virus.loss": ["0.1 /day", "0.2 /day"]})
    world.fork().save(tmp_path / "world.npz")
    again = ss.Simulation.load(tmp_path / "world.npz", model).run("10 day")
    assert left(again) == approx(left(swept), rel=1e-4)


def test_a_share_written_in_percent_needs_a_unit_but_opens_from_a_result():
    cut = ss.management.Harvest("hay", fraction="20 percent", when="start")
    model = ss.Model(state=[ss.Field("hay", initial=100)], processes=[cut])
    with pytest.raises(ss.ModelError, match=r"'0\.5 percent' or '0\.5 dimensionless'"):
        model.with_params({"hay.harvest.fraction": 0.5})
    result = ss.run(model.with_params({"hay.harvest.fraction": "0.5 dimensionless"}), "1 day")
    stored = ss.Model.from_dict(json.loads(result.attrs["model"])).replace(name="again")
    assert stored.parameters["hay.harvest.fraction"].value == 0.5


@pytest.mark.parametrize("name", ["drylands", "lake", "reintroduction"])
def test_a_built_in_scenario_takes_bare_numbers_in_the_units_that_it_shows(name, tmp_path):
    model = ss.scenarios.load(name).replace(name="mine")
    values = {n: p.value for n, p in model.parameters.items()}
    assert model.with_params(values).parameters == model.parameters
    ss.scenarios.save(ss.scenarios.load(name), tmp_path / "mine.toml")
    assert (
        ss.scenarios.load(tmp_path / "mine.toml").with_params(values).parameters == model.parameters
    )


def test_a_value_that_the_user_changed_in_a_saved_built_in_is_the_users():
    plain = ss.scenarios.load("reintroduction").to_dict()
    edited = json.loads(json.dumps(plain).replace('"3 km"', '"4 km"'))
    for data in (edited, plain | {"parameters": {"lynx.home_radius": "7 km"}}):
        with pytest.raises(ss.ModelError, match="could mean"):
            ss.Model.from_dict(data).with_params({"lynx.home_radius": 1})

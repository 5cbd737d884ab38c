"""Temperatures as differences and as amounts, and units that are ambiguous or absurd."""

import numpy as np
import pytest
import xarray as xr
from pytest import approx

import supersim as ss
from supersim.core.units._units import data_unit, parse_unit, per_space, simplified
from supersim.inference.fitting._priors import Marginal

Change = ss.management.Change


def air(*processes, unit="degC", **settings):
    state = [ss.Field(name, unit=unit, initial=10, low=None) for name in ("air", "soil")]
    return ss.Model(step="1 year", state=state, processes=processes, **settings)


def after_a_year(model):
    return float(ss.run(model, "1 year", record="air")["air"].values.ravel()[-1])


@pytest.mark.parametrize("unit", ["degC", "°C", "celsius", "K", "delta_degC"])
@pytest.mark.parametrize("plus", [2, "2 degC", "2 K", "3.6 degF"])
def test_a_change_of_temperature_is_a_difference_on_every_scale(unit, plus):
    model = air(Change("air", plus=plus, when="start"), unit=unit)
    assert after_a_year(model) == approx(12)
    assert after_a_year(model.with_params({"air.change.plus": "3 degC"})) == approx(13)
    prior = Marginal(model, "air.change.plus", "uniform(1, 3) degC")
    assert prior.values(np.zeros(1)) == approx(2)


@pytest.mark.parametrize("unit", ["degC", "K"])
def test_a_supply_or_a_spread_of_temperature_is_a_difference(unit):
    assert after_a_year(air(ss.fields.Supply("air", supply="2 degC/year"), unit=unit)) == approx(12)
    seasons = ss.fields.Seasons("air", average="10 degC", amplitude="5 degC")
    assert air(seasons, unit=unit).parameters["air.amplitude"].value == approx(5)


def test_a_map_of_departures_in_degrees_has_no_offset():
    anomaly = xr.DataArray(np.full((2, 2), 2.0), dims=("y", "x"), attrs={"units": "degC"})
    state = [ss.Field("air", unit="delta_degC", initial=anomaly)]
    assert after_a_year(ss.Model(grid=ss.Grid((2, 2)), state=state)) == approx(2)


@pytest.mark.parametrize(
    ("process", "edge", "why"),
    [
        (Change("air", times=1.1, when="start"), "periodic", "cannot multiply"),
        (Change("air", plus="soil", when="start"), "periodic", "a difference"),
        (Change("air", to="2 delta_degC"), "periodic", "a temperature"),
        (Change("air", to=2, where="air.total > 50 degF"), "periodic", "air.mean"),
        (ss.fields.Decay("air", loss=0.1), "periodic", "-273.15 degC"),
        (ss.fields.Logistic("air", rate=1, capacity=20), "periodic", "as an amount"),
        (ss.fields.Flow("air", "soil", rate=1), "periodic", "as an amount"),
        (ss.fields.Diffusion("air", diffusivity=1), "absorbing", "as an amount"),
        (ss.fields.Advection("air", east=1), "reflecting", "as an amount"),
    ],
)
def test_a_temperature_is_not_taken_for_an_amount_or_a_difference(process, edge, why):
    with pytest.raises(ss.ModelError, match=why):
        air(process, grid=ss.Grid((3, 3), boundary=edge))


def test_a_temperature_can_spread_and_drift_where_nothing_drains_or_piles_it_up():
    moves = ss.fields.Diffusion("air", diffusivity=1), ss.fields.Advection("air", east=1)
    air(*moves, grid=ss.Grid((3, 3), boundary=("reflecting", "periodic")))


@pytest.mark.parametrize(
    ("unit", "sigma", "value"),
    [("percent", "5 percent", 5), ("degC", "2 degC", 2), ("kg", "500 g", 0.5), ("kg", 3, 3)],
)
def test_a_normal_error_is_in_the_unit_of_its_series(unit, sigma, value):
    model = air(unit=unit, observations={"air": ss.inference.Observation("normal", sigma=sigma)})
    assert model.parameters["air.sigma"].value == approx(value)


@pytest.mark.parametrize("text", ["ton", "tons/ha", "kiloton", "ton ha-1"])
def test_a_ton_is_ambiguous(text):
    with pytest.raises(ss.ModelError, match=r"'tonne'.*'short_ton'"):
        data_unit(text, "It")


def test_a_short_ton_keeps_its_name():
    assert parse_unit(simplified("(short_ton)/(ha)")).scale == approx(0.090718474)
    assert per_space(parse_unit("short_ton/acre"))[1].scale == approx(907.18474)


@pytest.mark.parametrize(
    "text",
    [
        "m**9**9**9",
        "m^9^9^9",
        "m*9⁹⁹⁹⁹⁹⁹⁹⁹⁹⁹⁹",
        "m**(9_9**9_9**9_9)",
        "((((9**99)**99)**99)**99)**99",
        "(" * 5000 + "m" + ")" * 5000,
        "m*" * 100000 + "m",
        "km**999",
        "Ym**20",
        "ym**20",
        "m**1e999",
        "m**nan",
        "m/0",
        "1e999 m",
        "0 m",
        "kg/0 day",
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_an_absurd_unit_is_refused(text):
    for read in (parse_unit, data_unit):
        with pytest.raises(ss.ModelError) as refusal:
            read(text, "It")
        assert len(str(refusal.value)) < 250


@pytest.mark.parametrize(
    "value",
    [10**400, 10**5000, "9" * 400, "1e308 Gt", 1e308, "1__0", "1" + " " * 10**6 + "t"],
    ids=range(7),
)
def test_an_absurd_number_is_refused(value):
    with pytest.raises(ss.ModelError):
        ss.Model(state=[ss.Field("fish", unit="t", initial=value)])


@pytest.mark.parametrize("text", ["degC day", "deg C d", "degrees C day", "degree_C day"])
def test_the_c_of_degree_days_is_not_taken_for_carbon(text):
    unit = data_unit(text, "It")
    assert unit.fits(parse_unit("K*day"))
    assert unit.to_si(1) == 86_400
    assert data_unit("g C m-2", "It").fits(parse_unit("kg/m^2"))

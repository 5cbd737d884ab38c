"""Data meet a model in its unit, or are refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx

import supersim as ss
from supersim.surveys._matching import matched

Data = ss.inference.Data


def table(heading):
    return pd.DataFrame({"year": [1, 2, 3], heading: [10.0, 20.0, 30.0]})


def first_value(data, unit="kg/ha", **settings):
    model = ss.Model(duration="5 year", state=[ss.Field("grass", unit=unit)], **settings)
    return matched(model, data, needs_errors=True).series["grass"].values[0, 0]


@pytest.fixture(params=["file", "frame", "long"])
def headed(request, tmp_path):
    def data(heading, **options):
        frame = table(heading)
        if request.param == "long":
            frame = table(heading.replace("grass", "biomass")).assign(species="grass")
            if units := options.get("units"):
                options["units"] = {n.replace("grass", "biomass"): u for n, u in units.items()}
        if request.param == "frame":
            return Data(frame, **options)
        frame.to_csv(tmp_path / "grass.csv", index=False)
        return Data(tmp_path / "grass.csv", **options)

    return data


@pytest.mark.parametrize(
    ("heading", "value"),
    [(f"grass ({u})", 100) for u in ("g/m2", "g/m²", "g DM/m2", "g per sq m", "gDW m-2", "g.m-2")]
    + [("grass (g dry weight per square metre)", 100), ("grass [g/0.25 m2]", 400)]
    + [("grass (lbs/ac)", 11.2085), ("grass (Mg ha⁻¹)", 1e4), ("grass (dt/ha)", 1e3)]
    + [("grass_t_ha", 1e4), ("grass g/m2", 100), ("grass_g_per_m2", 100)],
)
def test_units_as_people_write_them_are_converted(headed, heading, value):
    assert first_value(headed(heading)) == approx(value, rel=1e-5)


@pytest.mark.parametrize(
    "unit",
    [
        "g",
        "cm",
        "g/quadrat",
        "tons/ha",
        "mt/ha",
        "Grams Per Quadrat",
        "bu/ac",
        "per plot",
        "x1000",
        "g N/m2",
    ],
)
def test_a_unit_that_cannot_be_converted_is_refused_until_it_is_given(headed, unit):
    heading = f"grass ({unit})"
    with pytest.raises(ss.ModelError, match=r"units=\{'(grass|biomass) \("):
        first_value(headed(heading))
    assert first_value(headed(heading, units={"grass": "g/0.25 m^2"})) == approx(400)
    assert first_value(headed(heading, units={"grass": ""})) == 10
    assert first_value(headed(heading), observations={"grass": "index"}) == 10


@pytest.mark.parametrize(
    "words",
    [
        "Poa annua",
        "mean",
        "site A",
        "in park",
        "M/F",
        "2019/20",
        "first year",
        "Mt Hood",
        "Mile Lake",
        "km 12",
        "day/night",
        "n",
        "dry",
        "min",
    ],
)
def test_a_bracket_that_is_no_unit_changes_nothing(headed, words):
    assert first_value(headed(f"grass ({words})"), unit="1") == 10


def test_a_unit_is_found_in_a_column_of_its_own_and_on_an_array():
    long = table("value").assign(species="grass", unit="g/m2")
    assert first_value(Data(long)) == approx(100)
    array = xr.DataArray([10.0, 20], {"time": [1, 2]}, name="grass", attrs={"units": "g/quadrat"})
    for data in (array, long.assign(unit=["g/m2", "kg/ha", "g/m2"])):
        with pytest.raises(ss.ModelError, match="Give its unit"):
            first_value(Data(data))
    assert first_value(Data(array, units={"grass": "g m-2"})) == approx(100)
    assert array.attrs["units"] == "g/quadrat"


def test_what_a_reader_could_not_read_or_was_told_stays_with_its_table(tmp_path):
    table("grass (g/quadrat)").to_csv(path := tmp_path / "grass.csv", index=False)
    for read in (ss.io.read_table, ss.io.read_counts):
        with pytest.raises(ss.ModelError, match="g/quadrat"):
            first_value(Data(read(path)))
        assert first_value(Data(read(path, units={"grass": ""}))) == 10


def test_temperatures_have_a_normal_error_and_departures_no_offset():
    data = Data(table("grass (degF)"))
    assert first_value(data, "degC") == approx(-12.2222, rel=1e-4)
    assert first_value(data, "delta_degC") == approx(10 / 1.8)
    with pytest.raises(ss.ModelError, match="Use the error 'normal'"):
        first_value(Data(table("grass")), "degC", observations={"grass": "lognormal"})
    with pytest.raises(ss.ModelError, match=r"of='grass\.mean'"):
        first_value(data, "degC", grid=ss.Grid((2, 2)))


def test_the_places_of_sites_are_converted_to_metres():
    sites = pd.DataFrame({"site": ["a"], "x (km)": [1.5], "y (km)": [0.5]})
    found = Data(table("grass").assign(site="a"), sites=sites)._places(["a"])
    assert found == approx(np.array([[1500, 500]]))

"""Files of 0.1.0 whose models hold something that is now refused. They are in `refused_since`.

`hay` starts at 4 ton/ha, and loses 0.1 a day while 0.2 ton/ha is added a day. Its result covers 2
days, and its checkpoint and simulation are of day 2. `warm` is a pond of 20 degC under `Decay` and
under `cooling`, as the fit's law then was. The training is one of two episodes of `distil`.
In the folder `era5`, two scenarios select the final version of monthly means: air of 280, 281 and
282 K, and rain of 2 mm a day for a field in mm.
"""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import supersim as ss

pytestmark = pytest.mark.filterwarnings("ignore:.*SuperSim \\d")


@ss.rates(supply="0.2 short_ton/ha/day")
def cart(du, u, p):
    du.hay += p.supply


@ss.rates(pace="0.01 /day")
def cooling(du, u, p):
    du.pond -= p.pace * u.pond


@ss.rates(pace="0.1 /day")
def wilt(du, u, p):
    du.plant -= p.pace * u.plant


def hay():
    return ss.Model(
        name="hay",
        step="1 day",
        state=[ss.Field("hay", unit="short_ton/ha", initial="4 short_ton/ha")],
        processes=[ss.fields.Decay("hay", loss="0.1 /day"), cart],
    )


def hay_after(days):
    return 2 + 2 * np.exp(-0.1 * days)


def meadow():
    return ss.Model(
        grid=ss.Grid((8, 8), cell="10 m"),
        step="1 day",
        duration="4 day",
        state=[ss.Field("plant", unit="kg/ha", initial=5, low=0)],
        processes=[wilt],
    )


def last(result):
    return float(result["hay.total"].isel(time=-1).mean())


@pytest.fixture
def samples(tmp_path):
    folder = Path(__file__).parent / "version-1/refused_since"
    return Path(shutil.copytree(folder, tmp_path / "samples"))


def test_a_result_in_tons_is_repeated_in_short_tons(samples):
    with pytest.warns(UserWarning, match="short ton of 2,000 lb"):
        again = ss.experiments.repeat(samples / "hay.nc", processes=[cart])
    assert last(again) == approx(hay_after(2), rel=1e-5)
    assert "short_ton" in again["hay.total"].attrs["units"]


def test_a_fit_in_tons_forecasts_in_short_tons(samples):
    with pytest.warns(UserWarning, match="short ton of 2,000 lb"):
        fit = ss.inference.Fit.load(samples / "hay_fit.nc", processes=[cart])
    assert "hay.initial" in repr(fit)
    assert last(ss.run(fit.model, "2 day", draws=fit)) == approx(hay_after(2), rel=0.02)


def test_worlds_in_tons_go_on_in_short_tons_and_not_in_tonnes(samples):
    resumed = ss.run(hay(), "4 day", checkpoint=samples / "hay_checkpoint")
    assert (resumed.attrs["seed"], last(resumed)) == (7, approx(hay_after(4), rel=1e-5))
    live = ss.Simulation.load(samples / "hay.npz", hay())
    assert last(live.run("2 day")) == approx(hay_after(4), rel=1e-5)
    metric = hay().replace({"hay": ss.Field("hay", unit="t/ha", initial=4)})
    with pytest.raises(ss.ModelError, match=r"declaration of hay|hay.initial"):
        ss.run(metric, "5 day", checkpoint=samples / "hay_checkpoint")
    with pytest.raises(ss.ModelError, match="another model"):
        ss.Simulation.load(samples / "hay.npz", metric)


def test_a_scenario_in_tons_opens_but_runs_only_once_it_says_which(samples):
    with pytest.warns(UserWarning, match="will not run"):
        model = ss.scenarios.load(path := samples / "hay.toml", processes=[cart])
    for start in (lambda: ss.run(model.replace(name="a"), "1 day"), lambda: ss.solve(model, [1])):
        with pytest.raises(ss.ModelError, match="1,000 kg or 2,000 lb"):
            start()
    path.write_text(path.read_text().replace("ton/", "short_ton/"))
    model = ss.scenarios.load(path, processes=[cart])
    assert last(ss.run(model, "2 day")) == approx(hay_after(2), rel=1e-5)


def test_a_name_or_a_word_is_not_taken_for_a_ton():
    state = [ss.Field("ton", doc="1 ton of it")]
    model = ss.Model(state=state, name="1 ton", outputs={"all": "ton.total"})
    with warnings.catch_warnings(action="error"):
        assert ss.Model.from_dict(model.to_dict()).to_dict() == model.to_dict()


def test_a_fit_that_multiplies_a_temperature_opens_but_does_not_run(samples):
    with pytest.warns(UserWarning, match="will not run") as caught:
        fit = ss.inference.Fit.load(samples / "warm_fit.nc", processes=[cooling])
    assert len(caught) == 2 and "pond.loss" in repr(fit)
    for start in (lambda: ss.run(fit.model, "1 day"), lambda: ss.solve(fit.model, [1])):
        with pytest.raises(ss.ModelError, match="treats pond as an amount"):
            start()


def test_the_training_of_a_student_of_your_own_law_goes_on(samples):
    options = {"episodes": 2, "checkpoint": samples / "leaps.safetensors", "report": False}
    with pytest.warns(UserWarning, match="cannot be checked"):
        ss.surrogates.distil(meadow(), "all", student="leap", **options)

    @ss.rates(name="wilt", pace="0.1 /day")
    def edited(du, u, p):
        du.plant -= 2 * p.pace * u.plant

    with pytest.raises(ss.ModelError, match="other training"):
        ss.surrogates.distil(meadow().replace({"wilt": edited}), "all", student="leap", **options)


def test_scenarios_that_select_a_version_of_era5_open():
    folder = Path(__file__).parent / "version-1/era5"
    air = ss.run(ss.scenarios.load(folder / "expver.toml"), "40 day", record="air.mean")
    assert air["air.mean"].values[0, [1, -1]] == approx([280, 281])
    rain = ss.scenarios.load(folder / "era5_rain.toml")
    with pytest.raises(ss.ModelError, match="but 'rain' is in mm"):
        ss.run(rain, "1 day")

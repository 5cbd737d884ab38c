import json
import sys

import numpy as np
import pytest
import xarray as xr
from pytest import approx

import supersim as ss

BIRTH_DEATH = ss.scenarios.load("birth-death")


def test_a_result_has_named_dimensions_and_holds_its_model():
    sweep = {"animal.birth": ["0.05 /month", 0], "animal.initial": [1, 2, 5]}
    result = ss.run(BIRTH_DEATH, "2 years", every="6 month", replicates=4, seed=7, sweep=sweep)
    assert result["animal.total"].sizes == {
        "animal.birth": 2,
        "animal.initial": 3,
        "replicate": 4,
        "time": 5,
    }
    assert result["animal.birth"].values == approx([0.6, 0])
    assert result.time.attrs["units"] == "year"
    assert result.time.values == approx([0, 0.5, 1, 1.5, 2])
    assert (result["animal.total"].isel(time=0) == result["animal.initial"]).all()
    assert (result["animal.total"].sel({"animal.birth": 0}).diff("time") <= 0).all()
    assert result.attrs["seed"] == 7
    assert json.loads(result.attrs["model"])["parameters"]["animal.death"] == "0.4 /year"


def test_maps_and_totals_are_in_map_coordinates_and_declared_units():
    grid = ss.Grid(
        (2, 3),
        cell="500 m",
        origin=(340_000, 3_900_000),
        crs="EPSG:32611",
        mask=[[1, 1, 1], [1, 1, 0]],
    )
    north_first = xr.DataArray(
        [[0.4, 0.5, np.nan], [0.1, 0.2, 0.3]],
        {"y": [3_900_750, 3_900_250], "x": [340_250, 340_750, 341_250]},
        attrs={"units": "t/ha"},
    )
    state = [
        ss.Field("willow", unit="kg/ha", initial=north_first),
        ss.Field("air", unit="degC", initial="283.15 K"),
        ss.Field("wind", unit="km/h", size=2, initial=[3, 4], per="world"),
        ss.Species("hare", per_record=10, traits={"mass": ss.Trait("g", initial=900)}),
    ]
    model = ss.Model(grid=grid, step="1 day", state=state, outputs={"biomass": "hare.mass.total"})
    simulation = ss.Simulation(model)
    simulation.release(
        "hare", 25, x=[340_100, 340_100, 341_400], y=3_900_100, mass=[1000, "2 kg", 500]
    )
    now = simulation.look(
        ["willow", "air.mean", "wind", "hare.density", "hare.mass.mean"]
    ).squeeze()
    assert now["willow"].sel(x=340_250, y=3_900_750) == approx(400)
    assert now["willow.total"] == approx(1500 * 25) and now["willow.total"].units == "kg"
    assert now["air.mean"] == approx(10)
    assert now["wind"].values == approx([3, 4])
    np.testing.assert_allclose(now["hare.density"], [[80, 0, 20], [0, 0, np.nan]])
    assert (now["biomass"], now["hare.mass.mean"]) == approx((32_500, 1300))
    assert now.attrs["crs"] == "EPSG:32611"


def test_a_density_in_three_dimensions_is_integrated_over_volume():
    grid = ss.Grid((2, 3, 4), cell=("1 m", "10 m", "10 m"))
    model = ss.Model(
        grid=grid,
        step="1 day",
        state=[ss.Field("algae", unit="mg/L", initial=2), ss.Species("fish", initial=48)],
    )
    now = ss.run(model, "1 day", record=["algae", "fish.density"])
    assert now["algae"].dims == ("replicate", "time", "z", "y", "x")
    assert now["algae.total"].values == approx(2 * 2400 * 1000)
    assert now["fish.density"].mean() == approx(48 / 2400)


def test_tracks_follow_each_individual():
    @ss.rule("a")
    def east(me, p, world):
        ss.move(me, 1, 0)

    grid = ss.Grid((5, 1000), origin=(7000, 0), boundary="periodic")
    model = ss.Model(grid=grid, step="1 day", state=[ss.Species("a", initial=3)], processes=[east])
    result = ss.run(model, "4 day", every="2 day", replicates=2, seed=1, record="a.tracks")
    assert result["a.tracks.time"].values.tolist() == [0, 2, 4] * 6
    assert result["a.tracks.replicate"].values.tolist() == [0] * 9 + [1] * 9
    assert np.diff(result["a.tracks.x"].values.reshape(6, 3)) == approx(2)
    assert (result["a.tracks.x"] >= 7000).all()


def test_nobody_there():
    @ss.rule("a", when="2 day")
    def cull(me, p, world):
        ss.die(me)

    species = ss.Species("a", traits={"mass": ss.Trait("kg", initial=2)})
    walk = ss.organisms.Walk("a", diffusivity=1)
    model = ss.Model(grid=ss.Grid((3, 3)), step="1 day", state=[species], processes=[walk, cull])
    simulation, seen = ss.Simulation(model, replicates=2, seed=1), []
    for day in range(4):
        if day == 1:
            simulation.release("a", 10)
        simulation.step()
        seen.append(simulation.look(["a.mass.mean", "a.density"]))
    series = xr.concat(seen, "time", data_vars="all").isel(replicate=1)
    assert series.time.values.tolist() == [1, 2, 3, 4]
    assert series["a.total"].values.tolist() == [0, 10, 0, 0]
    np.testing.assert_array_equal(series["a.mass.mean"], [np.nan, 2, np.nan, np.nan])
    assert (series["a.density"][-1] == 0).all()


def test_extinct_worlds_stay_in_the_mean(assert_mean):
    dying = BIRTH_DEATH.with_params({"animal.birth": 0, "animal.initial": 1})
    total = ss.run(dying, "5 year", replicates=5000, seed=1)["animal.total"]
    assert total.notnull().all() and total.sizes["time"] == 51
    assert_mean(total[:, -1], np.exp(-2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"record": ["animal.totl"]}, "Did you mean 'animal.total'"),
        ({"record": "animal"}, "Choose from: animal.total"),
        ({"record": True}, "list of names"),
        ({"sweep": {"animal.brith": [1]}}, "Did you mean 'animal.birth'"),
        ({"sweep": {"animal.birth": [1, -1]}}, "animal.birth.* 0 /year"),
        ({"sweep": {"animal.birth": [1, np.nan]}}, "finite"),
        ({"sweep": {"animal.birth": 1}}, "needs a list"),
        ({"sweep": {"animal.birth": [1, 1]}}, "repeats"),
        ({"duration": 10}, "Try '10 year'"),
        ({"duration": "3 km"}, "is a duration"),
        ({"duration": "1 day"}, "half.*step"),
        ({"every": "0 day"}, "longer than zero"),
        ({"replicates": 0}, "1 or more"),
        ({"seed": -1}, "0 or more"),
        ({"seed": 2**63}, "from 0 to"),
        ({"threads": 1.5}, "whole number"),
        ({"device": "tpu"}, "device is 'cpu' or 'cuda'"),
        ({"memory": "3 kg"}, "such as '4 GB'"),
    ],
)
def test_a_wrong_argument_is_refused_with_its_remedy(arguments, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.run(BIRTH_DEATH, **arguments)


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (BIRTH_DEATH, {"replicates": 10**12}),
        (BIRTH_DEATH, {"duration": "1e13 year"}),
        (BIRTH_DEATH, {"sweep": {"animal.initial": [1, 1e12]}}),
        (ss.scenarios.load("wolf-sheep", size=10**6), {}),
        (
            ss.scenarios.load("wolf-sheep"),
            {"replicates": 100, "record": "grass", "memory": "500 MB"},
        ),
    ],
)
def test_a_run_that_cannot_fit_is_refused_with_its_estimate(model, arguments):
    with pytest.raises(ss.MemoryLimitError, match=r"needs about [\d.,]+ [MGT]B") as refusal:
        ss.run(model, **arguments)
    assert refusal.value.result is None


@pytest.mark.parametrize("birth", [3, 300, 1e9])
def test_an_explosion_stops_at_the_memory_limit_and_keeps_the_record(birth):
    model = BIRTH_DEATH.with_params({"animal.birth": birth, "animal.initial": 50})
    with pytest.raises(ss.MemoryLimitError, match=r"animal.*growing.*year") as stop:
        ss.run(model, replicates=2, seed=1, memory="20 MB")
    total = stop.value.result["animal.total"]
    assert total.sizes["time"] == 101 and total[:, -1].isnull().all()
    kept = total.dropna("time")
    same = ss.run(model, f"{kept.time[-1].item()} year", replicates=2, seed=1)
    xr.testing.assert_equal(kept, same["animal.total"])


def test_a_world_that_leaves_its_bounds_fails_and_the_others_finish():
    @ss.rule("cells", loss=1)
    def drain(me, p, world):
        me.water -= p.loss

    model = ss.Model(step="1 day", state=[ss.Field("water", initial=5)], processes=[drain])
    with pytest.warns(RuntimeWarning, match=r"1 of 2 worlds.*drain.*water"):
        result = ss.run(model, "4 day", sweep={"drain.loss": [2, 1]}).squeeze()
    assert result.failed.values.tolist() == [True, False]
    np.testing.assert_array_equal(
        result["water.total"], [[5, 3, 1, np.nan, np.nan], [5, 4, 3, 2, 1]]
    )


def test_a_trait_that_turns_nan_fails_its_world():
    @ss.rule("a", divisor=1)
    def divide(me, p, world):
        me.mass /= p.divisor

    model = ss.Model(
        step="1 day",
        state=[ss.Species("a", initial=2, traits={"mass": ss.Trait()})],
        processes=[divide],
    )
    with pytest.warns(RuntimeWarning, match="a.divide left a.mass NaN"):
        result = ss.run(model, "2 day", sweep={"a.divisor": [1, 0]})
    assert result.failed.values.ravel().tolist() == [False, True]


def test_the_progress_bar_reaches_its_end_and_can_be_silenced(capsys):
    ss.run(BIRTH_DEATH, replicates=3, progress=True)
    assert "birth-death 100%" in capsys.readouterr().err
    ss.run(BIRTH_DEATH, progress=False)
    assert capsys.readouterr().err == ""


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    ss.run(BIRTH_DEATH, "1 year", out="~/a.nc").close()
    ss.run(BIRTH_DEATH, "1 year", checkpoint="~/saved")
    ss.Simulation(BIRTH_DEATH, seed=3).save("~/live.npz")
    assert ss.Simulation.load("~/live.npz", BIRTH_DEATH).seed == 3
    assert sorted(path.name for path in home.iterdir()) == ["a.nc", "live.npz", "saved"]
    assert list(tmp_path.iterdir()) == [home]


@pytest.mark.parametrize(
    ("extra", "module", "option"),
    [
        ("cuda", "numba_cuda", {"device": "cuda"}),
        ("cluster", "distributed", {"scheduler": object()}),
    ],
)
def test_a_missing_extra_names_its_install_command(extra, module, option, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ss.ModelError, match=rf"pip install 'supersim\[{extra}\]'"):
        ss.run(BIRTH_DEATH, **option)

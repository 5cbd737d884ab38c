import shutil

import numpy as np
import pytest
import xarray as xr

import supersim as ss

BY_HAND = """
step = "1 day"
start = 2014-01-01
duration = "3 day"

[grid]
file = "data/cover.asc"

[state.cover]
type = "field"
initial = { file = "data/cover.asc" }

[state.rain]
type = "field"
unit = "mm/day"
per = "world"

[state.vole]
type = "species"
initial = 5
traits.is_shy = { kind = "bool" }

[[processes]]
type = "fields.Forcing"
field = "rain"
data = { file = "data/weather.csv", column = "prcp", unit = "0.1 mm" }

[[processes]]
type = "organisms.BirthDeath"
species = "vole"
death = { type = "parameter", value = "1 /year", source = "chosen" }

[parameters]
vole.initial = 7
"""
RULES = """
import pathlib
import supersim as ss

pathlib.Path(__file__).with_name("ran").touch()

@ss.rule("vole", chance=0.5)
def perish(me, p, world):
    if ss.uniform(me) < p.chance:
        ss.die(me)
"""


@pytest.fixture
def study(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/cover.asc").write_text(
        "ncols 2\nnrows 2\nxllcorner 500\nyllcorner 900\ncellsize 10\n1 -9999\n3 4\n"
    )
    (tmp_path / "data/weather.csv").write_text("DATE,PRCP\n20140101,0\n20140102,41\n20140103,15\n")
    (tmp_path / "voles.toml").write_text(BY_HAND)
    return tmp_path / "voles.toml"


def brief(model):
    step = model.step or "1 year"
    return ss.run(model, step, replicates=2, seed=1)


def test_a_file_written_by_hand_finds_its_data_beside_it(study):
    model = ss.scenarios.load(study)
    result = ss.run(model, seed=1).isel(replicate=0)
    np.testing.assert_allclose(result["rain.total"][1:], [0, 4.1, 1.5])
    assert (result["cover.total"][0], result["vole.total"][0]) == (8, 7)
    assert (model.name, model.parameters["vole.death"].source) == ("voles", "chosen")


@pytest.mark.parametrize("name", ss.scenarios.names())
def test_a_built_in_scenario_gives_the_same_bits_from_its_file(name, tmp_path):
    model = ss.scenarios.load(name)
    ss.scenarios.save(model, tmp_path / "a.toml")
    xr.testing.assert_identical(brief(ss.scenarios.load(tmp_path / "a.toml")), brief(model))


def test_a_saved_model_moves_with_its_folder_and_its_result_needs_no_files(study, tmp_path):
    model = ss.scenarios.load(study).with_params({"vole.death": "300 /year"})
    first = ss.run(
        model, every="2 day", replicates=3, sweep={"vole.birth": [1, 200]}, record="cover",
        out=tmp_path / "first.nc",
    )  # fmt: skip
    ss.scenarios.save(model, tmp_path / "here/a.toml")
    shutil.rmtree(tmp_path / "data")
    (tmp_path / "here").rename(tmp_path / "there")
    xr.testing.assert_equal(brief(ss.scenarios.load(tmp_path / "there/a.toml")), brief(model))
    xr.testing.assert_identical(ss.experiments.repeat(tmp_path / "first.nc"), first)


def test_variants_and_a_scenario_with_its_own_rules_are_repeated(tmp_path):
    models = {str(size): ss.scenarios.load("wolf-sheep", size=size) for size in (10, 12)}
    first = ss.run(models, "5 day", record="wolf.tracks", out=tmp_path / "a.zarr")
    xr.testing.assert_identical(ss.experiments.repeat(tmp_path / "a.zarr"), first)
    with pytest.raises(ss.ModelError, match="live Simulation"):
        ss.experiments.repeat(ss.Simulation(models["10"]).run("1 day"))


def test_lazy_forcing_stays_in_its_file_and_a_change_to_it_is_noticed(tmp_path, set_thresholds):
    set_thresholds(embedded_values=0)
    time = xr.date_range("2001-01-01", periods=9, calendar="noleap", use_cftime=True)
    maps = xr.DataArray(
        np.arange(36.0).reshape(9, 2, 2), {"time": time, "y": [500, 600], "x": [0, 100]}
    )
    maps.rename("heat").to_netcdf(tmp_path / "heat.nc")
    lazy = ss.io.read_raster(tmp_path / "heat.nc")[2:8]

    def forced(data):
        return ss.Model(
            grid=ss.io.grid_from(lazy), step="1 day", start="2001-01-04", calendar="noleap",
            state=[ss.Field("heat")], processes=[ss.fields.Forcing("heat", data)],
        )  # fmt: skip

    shifted = lazy.assign_coords(time=time[1:7])
    for data, is_referred_to in ((lazy, True), (shifted, False), (lazy.copy() * 2, False)):
        ss.scenarios.save(forced(data), tmp_path / "a.toml")
        assert ('file = "heat.nc"' in (tmp_path / "a.toml").read_text()) == is_referred_to
        xr.testing.assert_equal(brief(ss.scenarios.load(tmp_path / "a.toml")), brief(forced(data)))
    result = brief(forced(lazy))
    xr.testing.assert_equal(ss.experiments.repeat(result), result)
    ss.io.write_result(maps.rename("heat") + 1, tmp_path / "heat.nc", overwrite=True)
    with pytest.raises(ss.ModelError, match="no longer the file"):
        ss.experiments.repeat(result)


def test_code_runs_only_when_it_is_trusted(study):
    study.with_name("rules.py").write_text(RULES)
    own = '[[processes]]\ntype = "own"\nname = "vole.perish"\n[parameters]'
    study.write_text('code = "rules.py"' + BY_HAND.replace("[parameters]", own))
    with pytest.raises(ss.ModelError, match="trust=True"):
        ss.scenarios.load(study)
    assert not study.with_name("ran").exists()
    model = ss.scenarios.load(study, trust=True).with_params({"vole.chance": 1})
    assert ss.run(model)["vole.total"][0, 1] == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1 day"', "1 day", r"not valid TOML.*line 2"),
        ("step =", "format_version = 2\nstep =", "later version"),
        ("fields.Forcing", "fields.Forceing", r"process 1.*Did you mean 'fields.Forcing'"),
        ("death =", "deth =", r"process 2.*Did you mean 'death'"),
        ('species = "vole"', "", "needs a value for 'species'"),
        ('"prcp"', '"prpc"', "PRCP"),
        ("data/weather", "weather", "no file .*weather.csv"),
        ('"species"', '"animal"', r"state.vole.*'field' or 'species'"),
        ("vole.initial = 7", "vole.intial = 7", "Did you mean 'vole.initial'"),
        ("[grid]", "[grid]\nbondary = 1", "In grid"),
        ('per = "world"', "per = [1]", "state.rain"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_part(study, old, new, message):
    study.write_text(BY_HAND.replace(old, new))
    with pytest.raises(ss.ModelError, match=message) as error:
        ss.scenarios.load(study)
    assert "voles.toml" in str(error.value)


def test_a_run_never_replaces_data(study):
    xr.Dataset({"heat": 1}).to_netcdf(study.with_name("climate.nc"))
    for name in ("data/weather.csv", "climate.nc"):
        with pytest.raises(ss.ModelError, match="holds data"):
            ss.run(ss.scenarios.load(study), out=study.parent / name)

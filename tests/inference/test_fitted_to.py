"""A model remembers the data that it was fitted to."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import supersim as ss
from supersim.inference import Filter, Fit, Pattern, compare, fit, hindcast, survey, validate
from supersim.surveys._data import as_data
from supersim.surveys._fitted_counts import remembering, was_fitted
from supersim.surveys._matching import matched

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PELTS = ss.io.dataset("hudson_bay_pelts")
SAMPLES = Path(__file__).parents[1] / "formats"
DEER = ss.Model(
    duration="20 year",
    state=[ss.Field("deer", initial=50)],
    processes=[ss.fields.Logistic("deer", rate="0.4 /year", capacity=400)],
    observations={"deer": ss.inference.Observation("lognormal", sigma=0.1)},
)
COUNTS = survey(DEER, range(20), seed=1)
RATE, CAPACITY = {"deer.rate": "uniform(0, 1)"}, {"deer.capacity": "uniform(100, 900)"}


def is_marked(model, data, pattern=None):
    found = validate(model, data, [pattern or Pattern("mean", "deer")], replicates=20, seed=1)
    return found.table["fitted"].item()


@pytest.fixture(scope="module")
def early():
    return fit(DEER, COUNTS[:10], priors=RATE, draws=400, seed=1)


def test_counts_that_were_fitted_are_told_from_later_ones_and_from_another_places(early):
    assert is_marked(early.model, COUNTS[:10]) and is_marked(early.model, COUNTS.iloc[9:])
    assert not is_marked(early.model, COUNTS.iloc[10:]) and not is_marked(DEER, COUNTS)
    assert not is_marked(early.model, survey(DEER, range(20), seed=2))


def test_a_fitted_model_places_later_years_as_its_fit_does(tmp_path):
    counts = survey(DEER, range(1990, 2010), seed=1)
    found, later = fit(DEER, counts[:10], priors=RATE, draws=400, seed=1), counts[10:]
    ss.scenarios.save(found.model, tmp_path / "deer.toml")
    for model in found, found.model, ss.scenarios.load(tmp_path / "deer.toml"):
        check = validate(model, later, [Pattern("mean", "deer")], seed=1)
        assert check.accepted and "The run starts at year 1990." in check.notes
        assert survey(model, [2005], seed=1)["deer"].item() > 300
        running = Filter(model, replicates=20, seed=1)
        running.assimilate(later)
        assert running.history["deer.total"].min() > 300
    for model, data, start in (
        (found.model, ss.inference.Data(later, start=2000), "year 2000"),
        (found.model.replace(start="1995-01-01"), later, "year 1995"),
        (found.model, survey(DEER, range(1980, 2000), seed=2), "year 1980"),
        (found.model, COUNTS, "year 0"),
    ):
        assert f"The run starts at {start}." in validate(model, data, replicates=20).notes
    assert "starts at year 2000" in repr(fit(found.model, later, priors=RATE, draws=400, seed=1))


@pytest.mark.parametrize("highest", [1, 3, 500])
def test_what_is_remembered_cannot_tell_where_or_when_anything_was_counted(highest):
    rng = np.random.default_rng(1)
    values = rng.integers(highest + 1, size=(4, 3))

    def remembered(values, sites):
        data = xr.DataArray(values, {"time": np.arange(4.0), "site": list(sites)}, name="deer")
        return remembering(DEER, [data.to_dataset()], ["deer.rate"]).fitted_to

    shuffled = rng.permutation(values.ravel()).reshape(values.shape)
    assert remembered(values, "abc") == remembered(shuffled, "xyz")
    assert (remembered(values, "abc") == remembered(0 * values, "abc")) == (highest < 5)


def test_every_copy_of_a_fitted_model_remembers_and_runs_as_if_it_did_not(early, tmp_path):
    model, result = early.model, ss.run(early.model, seed=1)
    ss.scenarios.save(model, tmp_path / "deer.toml")
    ss.io.write_result(result, tmp_path / "run.nc")
    early.save(tmp_path / "fit.nc")
    for copy in (
        model.with_params({"deer.capacity": 300}),
        model.replace(duration="30 year"),
        pickle.loads(pickle.dumps(model)),
        ss.Model.from_dict(json.loads(json.dumps(model.to_dict()))),
        ss.scenarios.load(tmp_path / "deer.toml"),
        ss.scenarios.load(tmp_path / "run.nc"),
        Fit.load(tmp_path / "fit.nc").model,
    ):
        assert copy.fitted_to == model.fitted_to and is_marked(copy, COUNTS)
    blank = model.replace(fitted_to=())
    assert not is_marked(blank, COUNTS) and "fitted_to" not in ss.run(blank).attrs["model"]
    xr.testing.assert_equal(ss.run(blank, seed=1), result)


def test_data_are_forgotten_only_when_all_that_they_set_is_fitted_again(early):
    again, other = (
        fit(early.model, COUNTS.iloc[10:], priors=priors, draws=400, seed=1).model
        for priors in (RATE, CAPACITY)
    )
    assert not is_marked(again, COUNTS[:10]) and is_marked(other, COUNTS[:10])


def test_stored_fits_and_scenario_files_remember():
    old = Fit.load(SAMPLES / "version-1" / "fit.nc")
    counts = old.groups["observed_data"].to_dataset()
    for model in old.model, ss.scenarios.load(SAMPLES / "version-1" / "fitted.toml"):
        assert is_marked(model, counts, Pattern("mean", "moss"))


def test_a_little_of_large_maps_is_remembered_and_enough_to_know_one_of_them():
    grid = ss.Grid((50, 50), cell="1 km")
    model = ss.Model(grid=grid, duration="20 year", state=[ss.Field("grass")])
    values = np.random.default_rng(1).random((20, 50, 50))
    maps = xr.DataArray(values, {"time": np.arange(20), **grid.coords}, name="grass")
    design = matched(model, as_data(maps))
    model = remembering(model, [design.dataset(design.observed)], ["grass.initial"])
    assert len(json.dumps(model.to_dict())) < 1000
    assert was_fitted(matched(model, as_data(maps[[7]])), ["grass"])
    assert not was_fitted(matched(model, as_data(2 * maps)), ["grass"])


def test_scenarios_that_were_tuned_to_the_pelts_say_so():
    model, boreal = map(ss.scenarios.load, ("lotka-volterra", "boreal"))
    design = matched(model, as_data(PELTS))
    assert remembering(model, [design.dataset(design.observed)], model.priors).fitted_to == (
        model.fitted_to
    )
    assert is_marked(model, PELTS, Pattern("period", "hare", name="cycle"))
    pelts, record = (matched(boreal, as_data(d)) for d in (PELTS, ss.io.dataset("mackenzie_lynx")))
    assert was_fitted(pelts, ["hare"], ["period(hare)"]) and not was_fitted(record, ["lynx"])
    shorter = matched(boreal, as_data(ss.io.dataset("mackenzie_lynx").query("year < 1912")))
    assert not was_fitted(shorter, ["lynx"])
    corrected = PELTS.assign(lynx=PELTS["lynx"].mask(PELTS["year"] == 1903, 30))
    assert was_fitted(matched(boreal, as_data(corrected)), ["lynx"])
    assert not was_fitted(pelts, ["hare"], ["variability(hare)"])


def test_a_forecast_of_counts_that_were_fitted_says_so(early):
    options = {"since": 4, "replicates": 100, "seed": 1}
    assert "no test" in hindcast(early.model, COUNTS, ahead="1 year", **options).notes[0]
    assert not hindcast(early.model, COUNTS, ahead="1 year", priors=RATE, **options).notes
    with pytest.warns(UserWarning, match=r"fitted: .*were fitted"):
        compare({"fitted": early.model, "plain": DEER}, COUNTS, **options)


def test_a_spoilt_record_is_refused():
    with pytest.raises(ss.ModelError, match="fitted_to is not"):
        DEER.replace(fitted_to=[{"parameters": [], "counts": {"deer": "pelts.csv"}}])

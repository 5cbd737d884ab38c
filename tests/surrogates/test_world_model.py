"""Training on rollouts and on observed maps, and what a trained world model can be asked."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from catalogue import DEATHS, MASK, WALK, world

import supersim as ss
from supersim.learned.world_model._match_total import drawn_levels
from supersim.learned.world_model._sequential_sampling import (
    EARLIER,
    corrected_odds,
    sample_levels,
)
from supersim.surrogates import Emulate, WorldModel, collect, distil, train

pytestmark = pytest.mark.filterwarnings("ignore:.*outside its training range")
QUICK = {"episodes": 1, "width": 4, "seed": 1}


def drifting(seed, times=60):
    """A smooth pattern that moves one cell east each month, with a fifth of it unseen."""
    random = np.random.default_rng(seed)
    white = random.normal(size=(10, times + 14))
    smooth = 50 + 8 * sum(np.roll(white, (i, j), (0, 1)) for i in range(2) for j in range(3)) / 2.5
    values = np.stack([smooth[:, times - t : times - t + 14] for t in range(times)])
    values[random.random(values.shape) < 0.2] = values[:, 0, :3] = np.nan
    coords = {
        "time": pd.date_range("2001", periods=times, freq="MS"),
        "y": 30.0 * np.arange(10)[::-1],
        "x": 30.0 * np.arange(14),
    }
    return xr.DataArray(values, coords, name="cover", attrs={"units": "kg m-2"})


@pytest.fixture(scope="module")
def observed():
    return train(drifting(0).drop_isel(time=7), episodes=6, width=12, seed=1)


def test_observed_maps_with_gaps_teach_a_forecast_that_beats_its_baselines(observed):
    scores = observed.skill(drifting(1), leads=1, members=6, seed=1).loc["cover", 1]
    assert scores["model"] < 0.7 * scores[["persistence", "climatology", "shuffled"]].min()
    assert 0.6 < scores["spread/skill"] < 1.4


def test_a_forecast_keeps_the_mask_the_unit_and_its_seed(observed):
    history = drifting(2, 12)
    found = observed.forecast(history, 3, members=2, seed=5)
    assert found["cover"].dims == ("member", "lead", "y", "x")
    assert (found["cover"].isnull() == history.isnull().all("time")).all()
    in_grams = (history * 1000).assign_attrs(units="g/m^2")
    xr.testing.assert_allclose(observed.forecast(in_grams, 3, members=2, seed=5), found, atol=0.05)
    assert not observed.forecast(history, 3, members=2, seed=6)["cover"].equals(found["cover"])


def test_filled_maps_agree_with_the_survey_to_the_last_digit(observed):
    survey = drifting(3, 1).isel(time=0)
    filled = observed.fill(survey, members=3, seed=1)["cover"]
    assert filled.notnull().all() and ((filled == survey) | survey.isnull()).all()
    assert (filled.std("member").where(survey.isnull()).fillna(1) > 0).all()


def test_a_model_of_observed_maps_runs_as_a_process_in_another_unit(observed, tmp_path):
    observed.save(tmp_path / "cover.safetensors")
    again = WorldModel.load(tmp_path / "cover.safetensors")
    assert again.card == observed.card
    state, grid = ss.Field("cover", unit="t/ha", initial=500), ss.Grid((6, 20), cell="30 m")
    model = ss.Model(state=state, processes=Emulate(again), grid=grid, step="1 month")
    means = ss.run(model, "1 year", seed=1, record="cover.mean")["cover.mean"]
    assert 400 < means.min() < means.max() < 600
    for change, message in (
        ({"step": "1 day"}, "trained at a step"),
        ({"grid": ss.Grid((6, 6))}, "cells of 30"),
    ):
        with pytest.raises(ss.ModelError, match=message):
            model.replace(**change)


def test_forcing_and_parameters_condition_the_next_map():
    """Each cell gains rain times a rate, and both differ from world to world."""

    @ss.rule("cells", rate=1.0)
    def soak(me, p, world):
        me.water = 0.5 * me.water + p.rate * me.rain

    @ss.rule("cells")
    def shower(me, p, world):
        me.rain = ss.uniform(me)

    model = ss.Model(
        state=[ss.Field("water"), ss.Field("rain")],
        processes=[shower, soak],
        grid=ss.Grid((4, 4)),
        step="1 day",
    )
    data = collect(
        model,
        processes="soak",
        replicates=16,
        duration="30 day",
        vary={"soak.rate": (1, 3)},
        seed=1,
    )
    student = train(data, episodes=6, width=8, seed=1).stand_in(model, steps=2)
    plan = {"sweep": {"soak.rate": [1.2, 2.8]}, "record": "water", "seed": 9, "replicates": 4}
    true, found = (ss.run(m, "10 day", **plan)["water"][:, :, -1] for m in (model, student))
    assert np.sqrt(((found - true) ** 2).mean()) < 0.25 * true.std()


def test_what_the_teacher_conserves_the_ledger_conserves_and_masks_hold():
    model = world([ss.fields.Flow("a", "b", rate="0.1 /day"), WALK, DEATHS])
    student = train(collect(model, replicates=6, duration="12 day", seed=1), **QUICK).stand_in(
        model, steps=2
    )
    record = ["a", "deer.density", "vole.budget", "a.budget"]
    runs = ss.run(student, "30 day", replicates=3, seed=2, record=record)
    both = runs["a.total"] + runs["b.total"]
    np.testing.assert_allclose(both, both[:, [0] * 31], rtol=1e-5)
    assert (runs["a.total"].diff("time") <= 1e-9).all() and (
        runs["a.total"][:, -1] < runs["a.total"][:, 0]
    ).all()
    assert (runs["deer.total"] == 60).all() and runs["deer.density"].std("time").max() > 0
    assert (runs["a"].notnull() == MASK).all() and runs["a"].min() >= 0
    for name in ("vole", "a"):
        total = runs[f"{name}.total"]
        np.testing.assert_allclose(
            runs[f"{name}.budget"].sum(f"{name}.process"), total - total[:, 0], atol=1e-6
        )


def test_depths_vectors_world_fields_and_the_season_are_learned_too():
    @ss.rule("cells", when="1 Jan to 30 Jun")
    def stir(me, p, world):
        me.flow[0], me.flow[1] = ss.normal(me), me.flow[0]

    @ss.rule("worlds")
    def tally(me, p, world):
        me.count_of_days += 1

    mask = np.ones((2, 3, 4), bool)
    mask[0, 1, 1] = mask[:, 0, 0] = False
    state = [
        ss.Field("flow", size=2, low=None),
        ss.Field("count_of_days", per="world"),
        ss.Species("fish", initial=30),
    ]
    swim = ss.organisms.Walk("fish", diffusivity="0.1 m^2/day")
    model = ss.Model(
        state=state, processes=[stir, tally, swim], grid=ss.Grid((2, 3, 4), mask=mask), step="1 day"
    )
    data = collect(model, replicates=4, duration="10 day", seed=1)
    learned = train(data, **QUICK)
    runs = ss.run(learned.stand_in(model, steps=2), "5 day", seed=1, record="fish.density")
    assert (runs["fish.total"] == 30).all() and (runs["fish.density"].notnull() == mask).all()
    assert (runs["count_of_days.total"].diff("time") > 0).all()
    history = data.isel(replicate=0, time=slice(5))
    with pytest.raises(ss.ModelError, match="time_of_year drives"):
        learned.forecast(history, 2)
    found = learned.forecast(history, 2, future=data.isel(replicate=0, time=slice(4, 6)), members=1)
    assert found["flow"].shape == (1, 2, 2, 3, 4, 2) and found["count_of_days"].shape == (1, 2)
    assert (found["fish"].notnull() == mask).all()


def test_training_that_is_stopped_goes_on_to_the_same_weights(tmp_path, saved_bytes):
    def stop(share):
        if share > 0.6:
            raise KeyboardInterrupt

    data, plan = drifting(0, 8), QUICK | {"episodes": 2}
    with pytest.raises(KeyboardInterrupt):
        train(data, checkpoint=tmp_path / "a.safetensors", progress=stop, **plan)
    resumed = train(data, checkpoint=tmp_path / "a.safetensors", **plan)
    assert saved_bytes(resumed) == saved_bytes(train(data, **plan))


def test_one_call_distils_a_world_model_and_another_its_student():
    rules = ss.scenarios.load("wolf-sheep", size=8)
    report = {"duration": "6 day", "replicates": 2}
    plan = {"episodes": 1, "seed": 1, "report": report}
    learned, first = distil(rules, "environment", replicates=4, duration="10 day", width=4, **plan)
    assert [p.name for p in learned.processes[3:]] == ["sheep.graze", "wolf.hunt", "emulate"]
    student, second = distil(learned, "emulate", **plan)
    assert student.processes[-1].world.card["sampler_steps"] <= 2
    assert "abundance(grass)" in first.table.index and "abundance(sheep)" in second.table.index
    for options, message in (
        ({"student": "brain"}, "from one Think"),
        ({"epochs": 3}, "no option 'epochs'"),
    ):
        with pytest.raises(ss.ModelError, match=message):
            distil(rules, **options)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda maps: maps.values, "Expected maps"),
        (lambda maps: maps.isel(time=[0, 1]), "too little"),
        (lambda maps: maps * np.nan, "no numbers"),
        (lambda maps: maps.fillna(np.inf), "infinite"),
        (lambda maps: maps.isel(time=[0, 1, 1, 2]), "evenly spaced"),
        (lambda maps: maps.rename(x="lon"), "time, y and x"),
        (lambda maps: maps.rename(time="year"), "time, y and x"),
        (lambda maps: maps.assign_coords(time=list("abcdefgh")), "dates or numbers"),
        (lambda maps: maps * 1e-25, "nearer to its size"),
    ],
)
def test_maps_that_cannot_be_learned_from_are_refused(spoil, message):
    with pytest.raises(ss.ModelError, match=message):
        train(spoil(drifting(0, 8)), **QUICK)


def test_levels_follow_their_chances_and_reach_any_total_within_their_bounds():
    torch.manual_seed(0)
    chances = torch.tensor([7.0, 2, 1])[None, :, None].repeat(1, 1, 20_000)
    uniforms, is_free = torch.rand(1, 20_000), torch.arange(20_000)[None] >= 100
    free = drawn_levels(chances, uniforms, None, is_free, np.inf)
    assert (free[is_free].long().bincount() / 19_900).tolist() == pytest.approx(
        [0.7, 0.2, 0.1], abs=0.012
    )
    for total in (0, 1, 7900, 39_800, 70_000):
        levels = drawn_levels(chances, uniforms, torch.tensor([total]), is_free, 4)
        assert levels.sum() == total and levels.min() >= 0 and levels.max() <= 4
        assert not levels[~is_free].any() and (levels - free).abs().sum() == abs(total - free.sum())


def test_the_sweep_draws_from_the_odds_that_it_is_trained_on():
    torch.manual_seed(0)
    odds, uniforms, weights = torch.randn(2, 4, 90), torch.rand(2, 90), -0.3 * torch.rand(EARLIER)
    chances, is_free = odds.exp(), torch.rand(2, 90) < 0.9
    levels = sample_levels(chances, uniforms, is_free, weights, 9, None, 3)
    trained = corrected_odds(odds, levels, is_free, weights.expand(2, -1), 9).softmax(1)
    torch.testing.assert_close(chances.mT[is_free], trained.mT[is_free], atol=1e-4, rtol=0)
    assert not torch.allclose(trained, odds.softmax(1), atol=0.05)


def test_an_epidemic_keeps_its_hosts_even_when_barely_learned():
    model = ss.scenarios.load("epidemic")
    data = collect(model, replicates=4, duration="60 day", disturb=False, seed=1)
    runs = ss.run(train(data, **QUICK).stand_in(model, steps=1), "100 day", seed=1)
    hosts = sum(runs[f"{name}.total"] for name in ("susceptible", "infected", "recovered"))
    np.testing.assert_allclose(hosts, hosts[0, 0], rtol=1e-5)
    with pytest.raises(ss.ModelError, match="lack susceptible"):
        train(data[["susceptible", "infected", "recovered"]], **QUICK)
    with pytest.raises(ss.ModelError, match=r"2 of .*steps apart"):
        train(data.isel(time=slice(None, None, 2)), **QUICK)


def test_a_forecast_takes_its_future_by_time_place_and_name():
    maps = drifting(0, 14).to_dataset()
    maps["rain"] = "time", np.arange(14.0) % 5
    learned, history = train(maps, given="rain", **QUICK), maps.isel(time=slice(10))

    def ahead(future, past=history):
        return learned.forecast(past, 2, future=future, members=1, seed=1)["cover"]

    whole = ahead(maps[["rain"]])
    xr.testing.assert_equal(whole, ahead(maps[["rain"]].isel(time=[9, 10])))
    cut = maps[["rain"]].assign({"cover.intervention": -20 + 0 * maps["cover"].fillna(0)})
    assert ahead(cut).mean() < whole.mean() - 10
    for future, message in (
        (None, "rain drives"),
        (maps[["rain"]].isel(time=[10, 11]), "begin at the last time"),
        (maps[["rain"]].isel(time=[8, 9]), "needs one for each"),
        (maps[["rain"]] * np.nan, "nothing but gaps"),
        (cut.rename({"cover.intervention": "cover.interventions"}), "Did you mean"),
        (cut.assign_coords(x=cut.x + 60), "same cells"),
    ):
        with pytest.raises(ss.ModelError, match=message):
            ahead(future)
    with pytest.raises(ss.ModelError, match="steps apart"):
        ahead(None, history.assign_coords(time=pd.date_range("2001", periods=10)))
    with pytest.warns(UserWarning, match="mean of rain"):
        ahead(maps[["rain"]].where(maps.time <= maps.time[9], 500))


def test_a_satellites_dates_and_bands_and_a_mask_of_the_survey():
    dates = [
        *pd.date_range("2001-11-25", periods=5, freq="8D"),
        *pd.date_range("2002", periods=4, freq="8D"),
    ]
    maps = drifting(0, 9).assign_coords(time=dates).expand_dims(band=["red", "green"])
    learned = train(maps, **QUICK)
    assert learned.card["trained_on"]["times"] == 9
    survey = maps.isel(time=[-1]).to_dataset().assign(mask=(maps.x > 100) & (maps.y >= 0))
    filled = learned.fill(survey, members=1)["cover"]
    assert (filled.notnull() == survey["mask"]).all() and list(filled.band) == ["red", "green"]
    with pytest.warns(UserWarning, match="count as 0"):
        learned.forecast(maps - 45, 1, members=1)

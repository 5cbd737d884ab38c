"""With a start date, steps of months or years follow the calendar."""

import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx

import supersim as ss
from supersim.viz._dashboard.world._script import script
from supersim.viz._dashboard.world._world import LiveWorld

CALENDARS = ["standard", "noleap", "360_day"]
DAY = ss.unit("day")


class Count(ss.Process):
    """Adds up the times that it acts, and the days that those cover."""

    writes = ("acts", "days")

    def advance(self, worlds):
        worlds["acts"] += 1
        worlds["days"] += worlds.dt / DAY


def counting(when=None, step="1 month", start="2023-01-01", **settings):
    state = [ss.Field("acts"), ss.Field("days")]
    return ss.Model(step=step, start=start, state=state, processes=[Count(when=when)], **settings)


def dates(result):
    return [str(time)[:10] for time in np.atleast_1d(result.time.values)]


def totals(result, name):
    return result[f"{name}.total"][0].values.tolist()


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("step", ["1 year", "1 month", "0.25 year"])
def test_each_year_has_one_litter(calendar, step):
    litter = ss.organisms.Litter("vole", litter=1, exact=True, when="1 Jan")
    voles = [ss.Species("vole", initial=1)]
    model = ss.Model(
        step=step, start="2025-01-01", calendar=calendar, state=voles, processes=[litter]
    )
    result = ss.run(model, "5 year", every="1 year", debug=True)
    assert totals(result, "vole") == [1, 2, 4, 8, 16, 32]
    assert dates(result) == [f"{year}-01-01" for year in range(2025, 2031)]


@pytest.mark.parametrize("start", ["2023-01-31", "2024-02-29", "1899-12-15 06:30"])
@pytest.mark.parametrize("months", [1, 5, 12])
def test_steps_begin_on_the_dates_that_pandas_gives(start, months):
    result = ss.run(counting(step=f"{months} month", start=start), "10 year")
    wanted = [pd.Timestamp(start) + pd.DateOffset(months=k) for k in range(0, 121, months)]
    assert list(result.indexes["time"]) == wanted
    assert totals(result, "days") == [(date - wanted[0]).days for date in wanted]


def test_leap_years_are_kept_over_many_centuries():
    result = ss.run(counting(step="100 year", start="1600-03-01"), "1000 year")
    assert dates(result) == [f"{year}-03-01" for year in range(1600, 2601, 100)]


@pytest.mark.parametrize("step", ["30.4375 day", "1 week", "0.1 year"])
def test_other_steps_are_all_of_one_length(step):
    days = np.diff(totals(ss.run(counting(step=step), "1 year"), "days"))
    assert days == approx(ss.unit(step) / DAY)


def test_durations_and_intervals_in_days_are_true_days():
    model = counting("every 720 day", calendar="360_day")
    result = ss.run(model, "14400 day", every="3600 day")
    assert dates(result) == [f"{year}-01-01" for year in range(2023, 2064, 10)]
    assert totals(result, "acts") == [0, 5, 10, 15, 20]


def test_a_day_of_the_year_is_recorded_on_that_day():
    result = ss.run(counting(), "4 year", every="1 Mar")
    assert dates(result)[1:-1] == [f"{year}-03-01" for year in range(2023, 2027)]


@pytest.mark.parametrize("calendar", CALENDARS)
def test_schedules_count_the_calendars_years(calendar):
    def run(when, name):
        result = ss.run(counting(when, calendar=calendar), "40 year")
        return np.diff(totals(result, name))

    starts = xr.date_range("2023", periods=41, freq="YS", calendar=calendar, use_cftime=True)
    days = run("every 1 year", "days")
    assert np.flatnonzero(days).tolist() == list(range(11, 480, 12))
    assert days[11::12].tolist() == [gap.days for gap in np.diff(starts)]
    assert np.flatnonzero(run("35 year", "acts")).tolist() == [420]
    assert np.flatnonzero(run("1 year to 3 year", "acts")).tolist() == list(range(12, 36))


@pytest.mark.parametrize("calendar", CALENDARS)
def test_limits_of_time_and_age_fall_on_the_anniversary(calendar):
    model = ss.Model(
        step="1 year",
        start="2024-01-01",
        calendar=calendar,
        state=[ss.Species("deer", initial=1), ss.Species("hare", initial=1)],
        processes=[
            ss.organisms.Age("deer", longevity="1 year"),
            ss.organisms.Age("hare", where="time < 10 year"),
        ],
    )
    result = ss.run(model, "12 year", record="hare.age.mean", debug=True)
    assert totals(result, "deer")[:3] == [1, 1, 0]
    assert result["hare.age.mean"][0].values == approx(np.minimum(np.arange(13), 10), abs=1e-9)


def decaying(**settings):
    moss, decay = ss.Field("moss", initial=1), ss.fields.Decay("moss", loss="0.1 /year")
    return ss.Model(state=[moss], processes=[decay], **{"start": "2023-01-01"} | settings)


def test_a_rate_per_year_is_per_365_and_a_quarter_days_at_any_step():
    for step, duration in [("1 year", "1 year"), ("1 month", "1 year"), ("1 day", "360 day")]:
        result = ss.run(decaying(step=step, calendar="360_day"), duration)
        assert totals(result, "moss")[-1] == approx(math.exp(-0.1 * 360 / 365.25))


def test_a_simulation_and_a_resumed_run_keep_to_the_calendar(tmp_path):
    model = counting("every 3 month", start="2023-01-31")
    whole = ss.run(model, "2 year")
    live = ss.Simulation(model)
    live.step()
    live.advance("1 month")
    live.save(tmp_path / "live.npz")
    later = ss.Simulation.load(tmp_path / "live.npz", model).run("22 month")
    assert later["days.total"].equals(whole["days.total"][:, 2:])
    ss.run(model, "7 month", checkpoint=tmp_path / "run")
    resumed = ss.run(model, "2 year", checkpoint=tmp_path / "run")
    assert resumed["days.total"].equals(whole["days.total"])
    with pytest.raises(ss.ModelError, match="its step"):
        ss.run(model.replace(step="30.4375 day"), "2 year", checkpoint=tmp_path / "run")


def test_a_year_of_forcing_covers_a_year_of_steps_month_by_month():
    rain = pd.Series(np.arange(12.0), pd.date_range("2023", periods=12, freq="MS"))
    forcing = ss.fields.Forcing("rain", rain)
    state = [ss.Field("rain")]
    model = ss.Model(step="1 month", start="2023-01-01", state=state, processes=[forcing])
    assert totals(ss.run(model, "1 year"), "rain")[1:] == approx(rain.tolist())


@pytest.mark.parametrize("day", [1, 14, 15, 16, 28])
def test_monthly_dates_fall_on_a_step_each(day):
    times = pd.date_range("2023", periods=30, freq="MS") + pd.Timedelta(days=day - 1)
    found = ss.inference.survey(counting(), times, series="acts")
    assert found["acts"].tolist() == list(np.arange(30) + (day >= 15))


@pytest.mark.parametrize(("unit", "months"), [("month", 1), ("year", 12)])
def test_numbered_months_and_years_are_the_calendars(unit, months):
    times = np.array([0, 120, 480])
    model = counting(calendar="360_day")
    found = ss.inference.survey(model, times / months, series="acts", time_unit=unit)
    assert found["acts"].tolist() == times.tolist()


def test_half_steps_meet_the_whole_ones():
    table = ss.experiments.half_step(decaying(step="1 month"), "2 year", replicates=2)
    assert table["change"].values == approx(0, abs=1e-6)


def test_a_forecast_goes_on_by_months():
    model = decaying(step="1 month", observations={"moss": "normal"})
    counts = pd.DataFrame({"moss": 1.0}, pd.date_range("2023", periods=4, freq="MS", name="time"))
    tracker = ss.inference.Filter(model.with_params({"moss.sigma": 1}), replicates=8, seed=1)
    tracker.assimilate(counts)
    wanted = pd.date_range("2023-04", periods=13, freq="MS")
    assert dates(tracker.forecast("1 year")) == [str(date)[:10] for date in wanted]


def test_counts_from_the_middle_of_each_month_find_their_records():
    model = decaying(step="1 month", duration="2 year")
    times = pd.date_range("2023", periods=24, freq="MS") + pd.Timedelta(days=14)
    counts = ss.inference.survey(model, times, series="moss")
    table = ss.inference.validate(model, counts, runs=ss.run(model, replicates=200), seed=1).table
    assert table["observed"].values == approx(table["median"].values)


@pytest.mark.filterwarnings("ignore:.*outside its training range")
def test_a_world_model_of_calendar_months_stands_in_on_the_same_dates():
    model = decaying(step="1 month", start="2023-01-31", grid=ss.Grid((8, 8)))
    rollouts = ss.surrogates.collect(model, duration="2 year", every="3 month", replicates=2)
    world = ss.surrogates.train(rollouts, episodes=1, width=8, seed=1)
    wanted = dates(ss.run(model, "2 year", every="3 month"))
    assert dates(rollouts) == dates(ss.run(world.stand_in(model), "2 year")) == wanted


def test_the_dashboards_script_repeats_the_dates_that_were_watched(tmp_path, monkeypatch):
    world = LiveWorld(decaying(step="1 month", calendar="360_day"), 1, "1 GB")
    for _ in range(50):
        world.step()
    monkeypatch.chdir(tmp_path)
    exec(script(world, None), found := {})
    assert dates(found["result"]) == dates(world.result())
    assert dates(world.result())[-1] == "2027-03-01"

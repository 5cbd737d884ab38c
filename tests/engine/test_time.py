import math

import numpy as np
import pytest
from pytest import approx

import supersim as ss

DAY = ss.unit("day")


@ss.rates(speed="1 /year")
def tick(du, u, p):
    du.x_ += p.speed


@pytest.mark.parametrize(
    ("step", "every"), [("1 week", "1 year"), ("1 day", "0.3 year"), (None, "0.7 year")]
)
def test_every_saved_value_equals_its_time_label(step, every):
    model = ss.Model(step=step, state=[ss.Field("x_")], processes=[tick])
    result = ss.run(model, "30 year", every=every)
    assert result["x_.total"][0].values == approx(result.time.values, abs=1e-10)
    wanted = np.minimum(np.arange(len(result.time)) * float(every.split()[0]), 30)
    assert result.time.values == approx(
        wanted, abs=(ss.unit(step) / ss.unit("year") / 2 if step else 0) + 1e-12
    )


@pytest.mark.parametrize("step", ["1 year", "1 month", "0.25 day"])
def test_annual_survival_does_not_depend_on_the_step(step, assert_mean):
    model = ss.scenarios.load("birth-death", step=step).with_params(
        {"animal.birth": 0, "animal.death": -math.log(0.8), "animal.initial": 100}
    )
    assert_mean(
        ss.run(model, "1 year", every="1 year", replicates=200, seed=1)["animal.total"][:, -1], 80
    )


def acting(when, where=None, **settings):
    """A model that counts the calls of a rule, and adds up the days that they cover."""

    @ss.rule("worlds", when=when, where=where)
    def act(me, p, world):
        me.calls += 1
        me.days += world.dt / DAY
        me.stamp = world.year * 1000 + world.day_of_year

    state = [ss.Field(name) for name in ("calls", "days", "stamp")]
    return ss.Model(state=state, processes=[act], **{"step": "1 day"} | settings)


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_the_first_of_may_stays_put_across_a_century_that_has_no_leap_day(calendar):
    result = ss.run(acting("1 May", start="2081-01-01", calendar=calendar), "40 year").squeeze()
    acted = result.isel(time=np.flatnonzero(np.diff(result["calls.total"])))
    assert (acted.time.dt.month == 5).all() and (acted.time.dt.day == 1).all()
    assert (np.diff(acted.time.dt.year) == 1).all() and len(acted.time) >= 40
    stamps = np.unique(result["stamp.total"])[1:]
    assert (stamps == acted.time.dt.year * 1000 + acted.time.dt.dayofyear).all()


@pytest.mark.parametrize("step", ["1 day", "1 week", "1 month", "2 year"])
@pytest.mark.parametrize(
    ("when", "days"),
    [
        ("1 May to 15 Sep", 1380),
        ("1 December to 10 Jan", 410),
        ("2003-02-01 to 2003-02-28", 28),
        ("1 year to 3 year", 730.5),
    ],
)
def test_a_period_covers_the_same_time_at_any_step(step, when, days):
    result = ss.run(acting(when, step=step, start="2001-03-01"), "10 year")
    if when == "1 year to 3 year" and step in ("1 month", "2 year"):
        days = 731  # from 1 March 2002 to 1 March 2004
    assert result["days.total"][0, -1] == approx(days)


@pytest.mark.parametrize(
    ("when", "step", "calls"),
    [
        ("start", "1 day", 1),
        ("every year", "1 week", 20),
        ("29 Feb", "2 year", 20),
        ("1 Jan", "1 month", 20),
        ("5 year", "1 week", 1),
        ("0 day", "1 day", 1),
    ],
)
def test_a_pulse_acts_once_for_each_of_its_moments(when, step, calls):
    assert ss.run(acting(when, step=step), "20 year")["calls.total"][0, -1] == calls


@pytest.mark.parametrize("step", ["1 year", "1 week"])
@pytest.mark.parametrize(
    ("when", "where", "calls"),
    [
        ("every 1 year", "time < 10 year", 10),
        ("1 Nov", "time >= 2004-01-01 and time < 2007-01-01", 3),
    ],
)
def test_a_repeated_pulse_can_be_confined_to_some_years(when, where, calls, step):
    model = acting(when, where, step=step, start="2001-03-01")
    assert ss.run(model, "20 year")["calls.total"][0, -1] == calls


def test_advancing_by_years_does_not_drift_on_weekly_steps():
    simulation = ss.Simulation(acting(None, step="1 week"))
    for _ in range(50):
        simulation.advance("1 year")
    assert simulation.time / DAY == approx(50 * 365.25, abs=3.5)


@pytest.mark.parametrize(
    ("when", "settings", "message"),
    [
        ("31 Apr", {}, "Try 'start'"),
        ("2005-05-01", {}, "needs start="),
        ("2000-05-01", {"start": "2001-01-01"}, "before the model's start"),
        ("every 1 hour", {}, "less than one step"),
        ("3 year to 1 year", {}, "'1 May to 15 Sep'"),
        (None, {"start": "2001-02-29"}, "standard calendar"),
        (None, {"start": "2001-01-01", "calendar": "360day"}, "Did you mean '360_day'"),
        (None, {"step": None}, "Give the model step="),
    ],
)
def test_an_impossible_time_is_refused(when, settings, message):
    with pytest.raises(ss.ModelError, match=message):
        acting(when, **settings)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_records_on_a_day_of_the_year_fall_once_in_each_year(calendar):
    model = acting(None, step="1 week", start="2001-01-01", calendar=calendar)
    time = ss.run(model, "80 year", every="1 Jan").time[:-1]
    assert (np.diff(time.dt.year) == 1).all() and (time.dt.dayofyear <= 7).all()


@pytest.mark.parametrize("step", ["1 year", "1 month", "1 day"])
def test_survival_over_a_period_does_not_depend_on_the_step(step, assert_mean):
    survival = ss.organisms.Survival("a", survival=0.8)
    model = ss.Model(step=step, state=[ss.Species("a", initial=1000)], processes=[survival])
    assert_mean(
        ss.run(model, "1 year", every="1 year", replicates=100, seed=1)["a.total"][:, -1], 800
    )

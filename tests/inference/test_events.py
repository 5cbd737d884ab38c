"""Counts of events: in runs, against closed forms and SciPy, and as data."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.integrate import solve_ivp
from scipy.stats import binom, poisson

import supersim as ss
from supersim import inference
from supersim.inference import Data, Observation
from supersim.surveys._matching import matched

DAY = 86_400
RATES = {"susceptible.initial": 5000, "infection.transmission": 0.5, "infection.recovery": 0.25}
SIR = ss.scenarios.load("epidemic").with_params(RATES)
WEEKS = np.arange(1, 13)


def infections(days, death=0.0):
    """So far, by SciPy."""

    def slopes(_, y):
        s, i, r, _ = y
        new = 0.5 * s * i / (s + i + r)
        return -new - death * s, new - 0.25 * i, 0.25 * i, new

    solved = solve_ivp(slopes, (0, 400), [5000, 1, 0, 0], dense_output=True, rtol=1e-11, atol=1e-11)
    return solved.sol(days)[3]


def weekly():
    return np.diff(infections(7 * np.arange(13)))


def run(model, duration, record, **options):
    return ss.run(model, duration, record=record, seed=1, threads=1, **options)


def intervals(model, table, unit=DAY, **options):
    design = matched(model, Data(table, **options))
    (series,) = (s for s in design.series.values() if s.begins is not None)
    rows = np.column_stack([series.begins, design.times]) / unit
    return rows[~np.isnan(series.begins)].round(3).tolist()


@pytest.mark.parametrize(("step", "every"), [("1 day", "7 day"), (None, "7 day"), (None, "84 day")])
def test_infections_are_told_from_other_losses(step, every):
    dying = ss.fields.Decay("susceptible", loss="0.01 /day")
    model = SIR.replace(step=step, processes=[*SIR.processes, dying])
    result = run(model, "84 day", ["infection.cases", "susceptible.losses"], every=every)
    truth = infections(result.time.values, death=0.01)
    assert result["infection.cases"].values[0] == approx(truth, rel=1e-5)
    assert result["susceptible.losses"].values == approx(5000 - result["susceptible.total"].values)


def test_a_law_that_adds_and_takes_at_once_has_no_gains():
    @ss.rates(rate="0.5 /day", recovery="0.25 /day")
    def sir(du, u, p):
        new = p.rate * u.susceptible * u.infected / 5001
        du.susceptible -= new
        du.infected += new - p.recovery * u.infected

    model = SIR.replace({"infection": sir})
    with pytest.raises(ss.ModelError, match=r"both adds.*susceptible\.losses_by\.sir"):
        run(model, "7 day", "infected.gains")


def test_net_growth_is_no_count_of_births():
    with pytest.raises(ss.ModelError, match="both adds to hare"):
        run(ss.scenarios.load("lotka-volterra"), "1 year", "hare.gains")


def test_hosts_that_recover_within_a_step_are_counted():
    model = ss.scenarios.load("epidemic", hosts="individuals").replace(step="20 day")
    model = model.with_params({"infected.initial": 20})
    result = run(model, "60 day", ["infection.cases", "infection.onsets"], replicates=3)
    assert (result["infection.cases"] == 762 - result["susceptible.total"]).all()
    assert (result["infection.onsets"] == result["infection.cases"]).all()
    assert result["infection.cases"].max() > 300


@pytest.mark.parametrize("per_record", [1, 20])
def test_births_include_those_who_die_within_their_step(per_record):
    model = ss.Model(
        step="1 year",
        state=[ss.Species("vole", initial=2000, per_record=per_record)],
        processes=[ss.organisms.BirthDeath("vole", birth="1.2 /year", death="1 /year")],
    )
    last = run(model, "2 year", ["vole.births", "vole.deaths"], replicates=40).isel(time=-1)
    births, lived = last["vole.births"].values, 2000 * np.expm1(0.4) / 0.2
    assert births.mean() == approx(1.2 * lived, abs=4 * births.std() / 40**0.5)
    assert (births - last["vole.deaths"] == last["vole.total"] - 2000).all()


def test_a_rule_has_births_deaths_and_switches_that_cancel():
    @ss.rule("fly")
    def renew(me, p, world):
        me.is_sick = not me.is_sick
        ss.give_birth(me, 2)
        ss.die(me)

    fly = ss.Species("fly", initial=10, traits={"is_sick": ss.Trait(kind=bool, inherit=True)})
    cull = ss.management.Harvest("fly", quota=10, when="every 1 day")
    model = ss.Model(step="1 day", state=[fly], processes=[renew, cull])
    known = {
        "fly.births": 60,
        "fly.deaths": 60,
        "fly.deaths_by.fly.renew": 30,
        "fly.harvest.catch": 30,
        "fly.is_sick.gains": 20,
        "fly.is_sick.losses": 10,
    }
    last = run(model, "3 day", list(known)).isel(time=-1, replicate=0)
    assert {name: last[name].item() for name in known} == known


def test_kills_follow_the_disc_equation_through_sub_steps():
    hunt = ss.organisms.Hunt("fox", "vole", search="0.02 km^2/day", handling="0.25 day")
    voles = ss.Species("vole", initial=20_000, per_record=50)
    dying = ss.organisms.BirthDeath("vole", birth="0.2 /day", death="0.2 /day")
    model = ss.Model(
        grid=ss.Grid((1, 1), cell="10 km"),
        step="5 day",
        state=[voles, ss.Species("fox", initial=5)],
        processes=[dying, hunt],
    )
    result = run(model, "20 day", ["fox.hunt_vole.kills", "vole.deaths"], replicates=30)
    kills = result["fox.hunt_vole.kills"].values[:, -1]
    assert kills.mean() == approx(5 * 20 * 4 / (1 + 4 * 0.25), abs=4 * kills.std() / 30**0.5 + 2)
    assert result["vole.deaths"].values[:, -1].mean() == approx(0.2 * 20 * 19_900 + 200, rel=0.01)
    assert (result["vole.total"] == run(model, "20 day", None, replicates=30)["vole.total"]).all()


@pytest.mark.parametrize("method", ["smc", "gradient"])
def test_weekly_new_cases_give_the_true_rates(method, tmp_path):
    table = pd.DataFrame({"week": WEEKS, "new_cases": weekly().round()}).drop(index=5)
    fit = inference.fit(SIR, table, method=method, draws=400, starts=2, seed=1, threads=1)
    for name in ("infection.transmission", "infection.recovery"):
        assert fit.table.loc[name, "low"] < RATES[name] < fit.table.loc[name, "high"]
        assert fit.model.parameters[name].value == approx(RATES[name], rel=0.1)
    fit.save(tmp_path / "fit.nc")
    later = matched(
        fit.model, Data(table[-1:]), clock=inference.Fit.load(tmp_path / "fit.nc")._clock
    )
    assert later.series["infection.cases"].begins == [77 * DAY]


def dates(first, every, number=3):
    return {"date": pd.date_range(first, periods=number, freq=every)}


@pytest.mark.parametrize(
    ("times", "options", "expected"),
    [
        ({"week": [1, 2, 4, 5]}, {}, [[0, 7], [7, 14], [21, 28], [28, 35]]),
        ({"week": [0, 1, 2]}, {}, [[0, 7], [7, 14], [14, 21]]),
        ({"week": [1, 2]}, {"stamp": "start"}, [[7, 14], [14, 21]]),
        ({"day": [7, 15, 21, 28, 42]}, {}, [[0, 7], [7, 15], [15, 21], [21, 28], [35, 42]]),
        ({"day": [3, 7, 12, 21]}, {}, [[0, 3], [3, 7], [7, 12], [12, 21]]),
        ({"day": [7, 14]}, {"interval": "2 day"}, [[5, 7], [12, 14]]),
        ({"year": [2020, 2022]}, {}, [[0, 365.25], [730.5, 1095.75]]),
        (dates("2020-01-01", "D"), {}, [[0, 1], [1, 2], [2, 3]]),
        (dates("2020-01-07", "7D"), {}, [[0, 7], [7, 14], [14, 21]]),
        (dates("2020-01-08", "7D"), {}, [[0, 7], [7, 14], [14, 21]]),
        (dates("2020-01-01", "MS"), {}, [[0, 31], [31, 60], [60, 91]]),
        (dates("2020-01-31", "ME"), {}, [[0, 31], [31, 60], [60, 91]]),
    ],
)
def test_what_a_row_covers(times, options, expected):
    model = SIR.replace(start="2020-01-01", duration=None)
    assert intervals(model, pd.DataFrame(times | {"new_cases": 5}), **options) == expected


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("week,new cases\n2020-W02,5\n2020-W03,5\n", [5, 12]),
        ("year,week,new cases\n2020,2,5\n2020,3,5\n", [5, 12]),
        ("week_start,new cases\n2020-01-12,5\n2020-01-19,5\n", [11, 18]),
        ("date,new cases\n2020-01-13,5\n2020-01-20,5\n", [6, 13]),
        ("season,new cases\n2020/21,5\n2021/22,5\n", [182.625, 547.875]),
        ("month,cumulative cases\n2020-01,5\n2020-02,9\n2020-03,9\n", [31, 60]),
    ],
)
def test_a_label_covers_the_period_that_it_names(text, first, tmp_path):
    (path := tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    model = SIR.replace(start="2020-01-01", duration=None)
    assert intervals(model, path)[0] == intervals(model, ss.io.read_counts(path))[0] == first


def test_a_run_without_a_start_begins_with_the_first_interval():
    table = pd.DataFrame(dates("1950-03-10", "7D", 2) | {"incidence": 5})
    assert intervals(SIR, table) == [[0, 7], [7, 14]]


@pytest.mark.parametrize("when", ["1 Jan", "31 Dec", "every 1 year"])
@pytest.mark.parametrize(("step", "start"), [("1 week", None), ("1 day", "2001-01-01")])
def test_each_year_has_its_own_harvest(when, step, start):
    model = ss.Model(
        step=step,
        start=start,
        state=[ss.Field("fish", initial=1024)],
        processes=[ss.management.Harvest("fish", fraction=0.5, when=when)],
    )
    years = np.arange(2001, 2009)
    found = inference.survey(model, years, ["fish.harvest.catch"], seed=1)
    assert found["fish.harvest.catch"].to_dict() == dict(
        zip(years, 512 / 2 ** np.arange(8), strict=True)
    )


def test_cumulative_counts_are_fitted_by_their_increases():
    table = pd.DataFrame({"week": [1, 2, 3, 4], "cumulative cases": [4, 9, None, 30]})
    assert intervals(SIR, table) == [[7, 14], [14, 28]]
    assert matched(SIR, Data(table)).observed.ravel().tolist() == [5, 21]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"cases": 5}, {}, "--observe infected=cases.*--observe infection.cases=cases"),
        ({"Neuinfektionen": 5}, {}, "--observe infected=Neu.*--observe infection.cases=Neu"),
        ({"positivos": 5}, {}, "may count new cases"),
        ({"New cases": 5}, {"observe": {"infected": "New cases"}}, "in each interval"),
        ({"incidence per 1000": 5}, {}, "For a rate"),
        ({"deaths": 5}, {}, "in each interval"),
        ({"total infections": [1, 2, 5, 9]}, {}, "may be cumulative"),
        ({"week": WEEKS, "infections": infections(7 * WEEKS)}, {}, "may be cumulative"),
        ({"cum_cases": [1, 5, 4, 9]}, {}, "falls by 1"),
        ({"incidence": 5, "week": [1, 2, 4, 6]}, {}, "uneven times"),
        ({"incidence": 5}, {"interval": "2 week"}, "counted twice"),
        ({"incidence": 5}, {"interval": "36 hour"}, "steps of 1 day"),
        ({"incidence": 5, "week": [1, 1, 2, 2], "site": list("abab")}, {}, "several places"),
    ],
)
def test_doubtful_events_are_refused(columns, options, message):
    with pytest.raises(ss.ModelError, match=message):
        inference.validate(SIR, Data(pd.DataFrame({"week": [1, 2, 3, 4]} | columns), **options))


HERD = ss.Model(
    step="1 year",
    state=[ss.Species("deer", initial=40)],
    processes=[ss.organisms.BirthDeath("deer", death="0.3 /year")],
    observations={"deer": Observation("binomial", detection=1)},
)


@pytest.mark.parametrize(
    ("model", "headings", "series"),
    [
        (SIR, ["active cases"], ["infected"]),
        (SIR, ["newly infected"], ["infection.cases"]),
        (SIR, ["infected per week"], ["infection.cases"]),
        (SIR, ["number sick"], ["infected"]),
        (HERD, ["Anzahl"], ["deer"]),
        (HERD, ["deer_count", "deer_deaths"], ["deer"]),
        (HERD, ["deer deaths"], ["deer.deaths"]),
        (HERD, ["deer before harvest"], ["deer"]),
        (HERD.replace(observations={"bag": Observation("index", of="deer")}), ["bag"], ["bag"]),
        (HERD.replace(observations={"deer": "index"}), ["harvest"], ["deer"]),
    ],
)
def test_headings_find_their_series(model, headings, series):
    table = pd.DataFrame({"year": [2001, 2002]} | dict.fromkeys(headings, 5))
    assert list(matched(model, Data(table)).series) == series


def test_a_catch_is_an_index_of_the_series_that_it_is_given_for():
    model = HERD.replace(observations={"deer": "poisson"})
    table = pd.DataFrame({"year": [2001, 2002], "trap catch": 5})
    design = matched(model, Data(table, observe={"deer": "trap catch"}))
    assert list(design.series) == ["deer"] and "index of the number" in " ".join(design.notes)


def test_a_filter_carries_counts_through_resampling_and_later_calls():
    """The deaths in two years are what the census lost, in whichever worlds the middle one kept."""
    dead = Observation("binomial", of="deer.deaths", detection=1)
    model = HERD.replace(observations={**HERD.observations, "dead": dead})
    table = pd.DataFrame({"year": [2, 3, 4], "deer": [22, 16, 12], "dead": [18, None, 10]})
    running = inference.Filter(model, replicates=2000, seed=1, threads=1)
    running.assimilate(Data(table[:2], interval="2 year"))
    running.assimilate(table[2:])
    alive, kept = [40, 22, 16, 12], np.exp(-0.3 * np.array([2, 1, 1]))
    assert running.log_likelihood == approx(
        binom.logpmf(alive[1:], alive[:-1], kept).sum(), abs=0.35
    )
    ahead = running.forecast("4 year")
    assert (ahead["dead.total"][:, 1:] == -ahead["deer.total"].diff("time")).all()


def test_a_census_that_comes_after_the_catch_of_the_year_before_is_used():
    model = HERD.replace(observations={"deer": "poisson", "deer.deaths": "poisson"})
    table = pd.DataFrame({"year": [2001, 2002], "deer": [40, 31], "deaths": [9, 8]})
    whole, parts = (inference.Filter(model, replicates=2000, seed=1, threads=1) for _ in range(2))
    whole.assimilate(table)
    for k in range(2):
        parts.assimilate(table[k : k + 1])
    assert parts.log_likelihood == approx(whole.log_likelihood, abs=0.1)
    assert parts.history["deer.observed"].values[:2].tolist() == [40, 31]


def test_the_likelihood_of_reports_is_that_of_their_own_weeks():
    model = SIR.replace(observations={"reports": Observation("poisson", of="infection.cases")})
    counts = np.where(WEEKS == 6, np.nan, weekly().round())
    table = pd.DataFrame({"week": WEEKS, "reports": counts})
    running = inference.Filter(model, replicates=2, threads=1)
    with pytest.warns(UserWarning, match="fewer than 5"):
        running.assimilate(table)
    assert running.log_likelihood == approx(np.nansum(poisson.logpmf(counts, weekly())), abs=1e-3)


def test_runs_stand_in_for_new_worlds():
    table = pd.DataFrame({"week": WEEKS, "new_cases": weekly()})
    runs = run(SIR, "84 day", "infection.cases", replicates=10)
    found = inference.validate(SIR, table, runs=runs, seed=1).simulated["infection.cases"]
    assert found.values[0] == approx(weekly(), rel=1e-5)

"""The step does not change the biology, when processes are combined."""

import math

import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx
from scipy.integrate import solve_ivp

import supersim as ss
from supersim import fields, hybrid, management, organisms

STEPS = ["1 day", "1 week", "1 month", "1 year"]


def last(model, name, duration="1 year", **options):
    result = ss.run(model, duration, every=duration, seed=1, record=name, **options)
    return result[name].isel(time=-1)


def latrine(step, order=1, loss="0.5 /day", **settings):
    processes = [hybrid.Shed("deer", "dung", shedding="1 kg/day"), fields.Decay("dung", loss=loss)]
    state = [ss.Field("dung", unit="kg"), ss.Species("deer", initial=10)]
    return ss.Model(step=step, state=state, processes=processes[::order], **settings)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("step", STEPS)
def test_shedding_and_decay_balance_in_either_order(step, order):
    assert last(latrine(step, order), "dung.total").item() == approx(20)


@pytest.mark.parametrize("order", [1, -1])
def test_shedding_needs_no_substeps_however_fast_it_decays(order):
    model = latrine("1 year", order, loss="1000 /day")
    assert "sub-step" not in repr(model) and last(model, "dung.total").item() == approx(0.01)
    budget = last(model, "dung.budget", "1 year").values.ravel()[::order]
    assert budget == approx([3652.5, 0.01 - 3652.5], rel=1e-9)


def test_a_discrete_model_takes_each_process_once_in_the_order_of_the_list():
    kept = math.exp(-3.5)
    for order, level in ((1, 70 * kept / (1 - kept)), (-1, 70 / (1 - kept))):
        model = ss.Model.from_dict(latrine("1 week", order, discrete=True).to_dict())
        assert last(model, "dung.total").item() == approx(level)
    assert "discrete" in repr(model) and "Time is discrete" in model.odd()


def reserve(step, law=None):
    """Of 2 km, where a population needs pi * sqrt(D / r) = 1.57 km."""
    return ss.Model(
        grid=ss.Grid((1, 40), cell="50 m", boundary=("reflecting", "absorbing")),
        step=step,
        state=[ss.Field("u", initial=0.5)],
        processes=[
            law or fields.Logistic("u", rate="4 /year", capacity=1),
            fields.Diffusion("u", diffusivity="1 km^2/year"),
        ],
    )


@ss.rates(rate="4 /year")
def own_growth(du, u, p):
    du.u += p.rate * u.u * (1 - u.u)


@pytest.mark.parametrize(
    ("step", "law"), [("1 week", None), ("1 year", None), ("1 year", own_growth)]
)
def test_a_reserve_holds_the_population_that_scipy_finds(step, law):
    def slope(time, u):
        padded = np.r_[-u[0], u, -u[-1]]
        return 4 * u * (1 - u) + np.diff(padded, 2) / 0.05**2

    right = solve_ivp(slope, (0, 5), np.full(40, 0.5), "LSODA", rtol=1e-8).y[:, -1].mean()
    assert last(reserve(step, law), "u.mean", "5 year").item() == approx(right, rel=0.04)


def herd(step, *more, **settings):
    """Cells of 1 ha hold a tenth of a deer each, so a fawn crowds its mother until it leaves."""
    return ss.Model(
        grid=ss.Grid((50, 50), cell="100 m", boundary="periodic"),
        step=step,
        state=[ss.Species("deer", initial=250, traits={"seen": ss.Trait(inherit=True)})],
        processes=[
            organisms.BirthDeath("deer", birth="0.5 /year", death="0.2 /year"),
            *more,
            organisms.Crowding("deer", crowding="0.3 /year", capacity="10 /km^2"),
            organisms.Walk("deer", diffusivity="1 km^2/year"),
        ],
        **settings,
    )


def test_a_herd_on_fine_cells_stays_at_its_capacity_while_a_rule_acts_once_a_step():
    @ss.rule("deer")
    def look(me, p, world):
        me.seen += 1

    result = ss.run(herd("1 year", look), "6 year", replicates=8, seed=1, record="deer.seen.mean")
    assert result["deer.total"][:, -1].mean() == approx(250, rel=0.08)
    assert (result["deer.seen.mean"] == np.arange(7)).all()
    assert last(herd("1 year", discrete=True), "deer.total", "6 year").item() < 100


def outbreak(step, **settings):
    return ss.Model(
        grid=ss.Grid((10, 10), cell="100 m", boundary="periodic"),
        step=step,
        state=[ss.Species("deer", initial=200)],
        processes=[
            organisms.Disease("deer", transmission="0.6 /day", recovery="0.2 /day"),
            management.Change("deer.is_infected", to=1, fraction=0.05, when="start"),
            organisms.Walk("deer", diffusivity="10 km^2/year"),
        ],
        **settings,
    )


def test_an_outbreak_among_walkers_is_as_large_at_a_weekly_step(assert_mean):
    fine, weekly = (
        last(model, "deer.is_recovered.mean", "10 week", replicates=40)
        for model in (outbreak("0.05 day", discrete=True), outbreak("1 week"))
    )
    assert_mean(weekly - fine, 0)


def pasture(step, *more, **settings):
    return ss.Model(
        grid=ss.Grid((3, 3), cell="100 m", boundary="periodic"),
        step=step,
        state=[
            ss.Field("grass", unit="kg/ha", initial=500),
            ss.Species("deer", initial=9, traits={"eaten": ss.Trait("kg")}),
        ],
        processes=[
            fields.Regrowth("grass", rate="2 /year", capacity=500),
            hybrid.Graze("deer", "grass", appetite="2 kg/day", half_saturation=200),
            *more,
            organisms.Walk("deer", diffusivity="0.1 km^2/year"),
        ],
        **settings,
    )


@ss.rule("deer", full="2 kg/day")
def weigh(me, p, world):
    me.eaten += p.full * me.grass_ration * world.dt


def test_a_ration_is_the_mean_over_the_whole_step_and_budgets_close():
    cut = management.Change("grass", times=0.5, when="1 Jun")
    names = ["deer.eaten.total", "grass.budget"]
    result = ss.run(pasture("4 month", weigh, cut), "1 year", seed=1, record=names).squeeze()
    budget = result["grass.budget"].isel(time=-1).to_series()
    assert result["deer.eaten.total"][-1] == approx(-budget["deer.graze_grass"])
    assert budget.sum() == approx(np.ptp(result["grass.total"].values[[0, -1]]) * -1)


def test_a_world_takes_its_own_sub_steps_whatever_its_batch_threads_or_resumes(tmp_path):
    weather = fields.Weather(
        "rain", "air", wet_after_dry=0.3, wet_after_wet=0.5, wet_day_rain=5, mean_temperature=10
    )
    more = [
        weigh,
        organisms.BirthDeath("deer", birth=0.5, death=0.3),
        organisms.Disease("deer", transmission=0.01, virulence=0.001),
        management.Change("deer.is_infected", to=1, fraction=0.5, when="start"),
        management.Harvest("deer", fraction=0.1, when="10 Feb"),
        weather,
        fields.Supply("water", supply="rain"),
        fields.Decay("water", loss=1),
        hybrid.Shed("deer", "water", shedding="0.001 mm/day", where="is_infected"),
    ]
    base = pasture("1 week")
    model = base.replace(
        state=[*base.state.values(), ss.Field("water", unit="mm")],
        processes=[*base.processes, *more],
    )
    appetites, record = [0.01, 0.3, 2, 20], ["grass", "rain", "deer.eaten.total"]
    options = {"seed": 1, "replicates": 2, "record": record}
    together = ss.run(model, "10 week", sweep={"deer.appetite": appetites}, threads=2, **options)
    for appetite in appetites:
        own = model.with_params({"deer.appetite": appetite})
        live = ss.Simulation(own, replicates=2, seed=1, threads=1)
        live.step(3)
        live.save(tmp_path / "live.npz")
        alone = ss.Simulation.load(tmp_path / "live.npz", own).run("7 week", record=record)
        swept = together.sel({"deer.appetite": appetite}, drop=True).isel(time=slice(3, None))
        xr.testing.assert_equal(alone, swept)


def test_a_model_that_needs_no_sub_steps_keeps_the_order_of_its_list():
    model = pasture("3 hour")
    assert "Sub-steps" not in repr(model)
    plain, discrete = (last(m, "grass", "10 day") for m in (model, model.replace(discrete=True)))
    xr.testing.assert_equal(plain, discrete)


def test_sub_steps_are_described_and_an_absurd_number_is_refused():
    model = outbreak("1 week")
    for text in (repr(model), model.odd()):
        assert "infection, deer.walk: about 70 sub-steps in a step" in text
    absurd = model.with_params({"infection.transmission": 1e5, "deer.diffusivity": 1e6})
    with pytest.raises(ss.ModelError, match=r"100,000 sub-steps.*discrete=True"):
        ss.run(absurd, "1 week")


@pytest.mark.parametrize("start", [None, "2001-01-01"])
@pytest.mark.parametrize("step", ["1 day", "1 month", "1 year"])
def test_events_act_in_the_order_of_their_dates_with_growth_run_up_to_each(step, start):
    model = ss.Model(
        step=step,
        start=start,
        state=[ss.Field("fish", unit="t", initial=100)],
        processes=[
            management.Harvest("fish", fraction=0.9, when="25 Oct"),
            management.Release("fish", amount="1000 t", when="5 Oct"),
            fields.Decay("fish", loss="0.01 /day", when="1 Mar to 14 Oct"),
        ],
    )
    right = 0.1 * (100 * math.exp(-2.18) + 1000) * math.exp(-0.1)
    assert last(model, "fish.total").item() == approx(right, rel=1e-6)


@pytest.mark.parametrize("step", ["1 month", "1 year"])
def test_a_yearly_harvest_comes_at_the_end_of_the_year_wherever_it_is_listed(step):
    harvest = management.Harvest("fish", fraction=0.5, when="every 1 year")
    growth = fields.Supply("fish", supply=100)
    model = ss.Model(step=step, state=[ss.Field("fish")], processes=[harvest, growth])
    assert last(model, "fish.total").item() == approx(50)


def test_a_law_of_ones_own_sees_each_days_weather_and_the_field_keeps_the_steps_mean():
    @ss.rates(base="10 degC")
    def degree_days(du, u, p):
        du.warmth += max(0.0, u.air - p.base)

    weather = fields.Weather(
        "rain",
        "air",
        wet_after_dry=0.3,
        wet_after_wet=0.5,
        wet_day_rain=5,
        mean_temperature=10,
        temperature_spread=4,
    )
    state = [ss.Field("warmth", unit="K*day", per="world")]
    daily, weekly = (
        ss.run(ss.Model(step=step, state=state, processes=[weather, degree_days]), "70 day", seed=1)
        for step in ("1 day", "1 week")
    )
    assert weekly["warmth.total"][0, -1] == approx(daily["warmth.total"][0, -1])
    uneven = ss.Model(step="10.5 day", state=state, processes=[weather, degree_days])
    assert last(uneven, "warmth.total", "63 day").item() == approx(daily["warmth.total"][0, 63])
    assert weekly["rain.total"][0, -1] == approx(daily["rain.total"][0, -7:].mean())


def test_a_rule_that_passes_one_process_its_input_from_another_keeps_its_place():
    @ss.rule("deer", full="20 MJ/day")
    def digest(me, p, world):
        me.income = me.grass_ration

    burn = organisms.Metabolism("deer", upkeep=10, reserve=50, ration="income", ration_energy=20)
    base = pasture("1 month").with_params({"deer.appetite": 0.2})
    deer = ss.Species("deer", initial=9, traits={"income": ss.Trait()})
    model = base.replace({"deer": deer, "deer.walk": [digest, burn]})
    assert last(model, "deer.total").item() == 9


def test_a_drought_and_a_condition_on_the_time_cut_a_long_step():
    dry = management.Drought("rain", chance=0.5, severity=1)
    model = ss.Model(
        step="1 month",
        start="2001-07-01",
        state=[ss.Field("water", per="world"), ss.Field("dung"), ss.Species("deer", initial=1)],
        processes=[
            fields.Regrowth("water", rate=0.1, capacity=1, pace="rain"),
            dry,
            hybrid.Shed("deer", "dung", shedding="1 /day", where="time < 100 day"),
        ],
    )
    monthly, long = (
        ss.run(model.replace(step=step), "6 year", seed=1, replicates=4).isel(time=-1)
        for step in ("1 month", "2 year")
    )
    assert np.ptp(monthly["water.total"].values) > 0.05
    assert long["water.total"].values == approx(monthly["water.total"].values, rel=1e-5)
    assert long["dung.total"].values == approx(100)


def test_a_fence_stands_only_through_its_period():
    def beyond(step):
        model = ss.Model(
            grid=ss.Grid((1, 10), cell="100 m"),
            step=step,
            state=[ss.Field("u", initial=np.eye(1, 10))],
            processes=[
                fields.Diffusion("u", diffusivity="0.2 km^2/year"),
                management.Fence("u", where="x < 300", when="1 Jan to 30 Sep"),
            ],
        )
        return last(model, "u").values[..., 3:].sum()

    assert beyond("1 year") == approx(beyond("1 day"), rel=0.02) and beyond("1 year") > 0.2


@pytest.mark.parametrize("date", ["1 Jun", "20 Jul"])
@pytest.mark.parametrize("step", STEPS)
def test_an_event_reads_the_forcing_of_its_date(step, date):
    dates = pd.to_datetime(["2001-01-01", "2001-06-01", "2001-09-01", "2002-01-01"])
    processes = [
        fields.Supply("fish", supply=0),
        fields.Forcing("effort", pd.Series([0.1, 0.5, 0.2, 0.3], dates), hold=True, unit="1"),
        management.Harvest("fish", fraction="effort", when=date),
    ]
    state = [ss.Field("fish", initial=100), ss.Field("effort", per="world")]
    model = ss.Model(step=step, start="2001-01-01", state=state, processes=processes)
    assert last(model, "fish.total", debug=True).item() == approx(50)
    if step == "1 year":
        mean = (151 * 0.1 + 92 * 0.5 + 122 * 0.2) / 365
        assert last(model, "effort.total", debug=True).item() == approx(mean)


def test_a_long_steps_shedding_does_not_break_a_bound_that_the_field_never_reaches():
    model = latrine("1 month").replace({"dung": ss.Field("dung", unit="kg", high=100)})
    assert last(model, "dung.total", "2 month", debug=True).item() == approx(20, rel=0.02)


@pytest.mark.parametrize(
    ("where", "right"), [("flood > 0.3", 0.1**0.7), ("deer.total > 500000", 0.5)]
)
def test_a_condition_on_a_changing_level_switches_a_process_within_a_step(where, right):
    model = ss.Model(
        step="1 year",
        state=[ss.Species("deer", initial=10**6, per_record=10**6), ss.Field("flood")],
        processes=[
            fields.Supply("flood", supply=1),
            organisms.Survival("deer", survival=0.1, where=where),
        ],
    )
    assert last(model, "deer.total", debug=True).item() / 1e6 == approx(right, rel=0.06)


@pytest.mark.parametrize("order", [1, -1])
def test_a_law_that_adds_up_a_changing_field_follows_it(order):
    @ss.rates(rate="1 /year")
    def soak(du, u, p):
        du.dose += p.rate * u.smoke

    model = ss.Model(
        grid=ss.Grid((1, 2)),
        step="1 year",
        state=[ss.Field("dose"), ss.Field("smoke", per="world")],
        processes=[fields.Regrowth("smoke", rate="3 /year", capacity=1), soak][::order],
    )
    right = 1 + math.expm1(-3) / 3
    assert last(model, "dose.mean", debug=True).item() == approx(right, rel=0.02)


@numba.njit
def loss_of(u, p):
    return p.rate * u.n


def by_a_jitted_helper(du, u, p):
    du.n -= loss_of(u, p)


def above_a_floor(du, u, p):
    du.n -= p.rate * (u.n - 1) ** 1.5


def never_at_zero(du, u, p):
    assert u.n > 0
    print(u.n)
    doubled = u.n
    while doubled < 1:
        doubled *= 2
    du.n -= p.rate * u.n


@pytest.mark.parametrize("law", [by_a_jitted_helper, above_a_floor, never_at_zero])
def test_the_time_scale_of_an_awkward_law_is_found_in_silence(law, capsys):
    model = ss.Model(
        grid=ss.Grid((1, 3), cell="100 m"),
        step="1 month",
        state=[ss.Field("n", initial=3)],
        processes=[ss.rates(rate="20 /year")(law), fields.Diffusion("n", diffusivity=0.1)],
    )
    assert "symmetric sub-steps" in repr(model) and not capsys.readouterr().out


def test_a_front_of_fast_growth_and_slow_spread_keeps_its_speed():
    def invaded(step, **settings):
        model = ss.Model(
            grid=ss.Grid((1, 30), cell="1 km"),
            step=step,
            state=[ss.Field("u", initial=np.eye(1, 30))],
            processes=[
                fields.Logistic("u", rate="30 /year", capacity=1),
                fields.Diffusion("u", diffusivity="0.02 km^2/year"),
            ],
            **settings,
        )
        return last(model, "u.total", "3 year").item()

    assert invaded("1 year") == approx(invaded("0.25 day", discrete=True), rel=0.04)


def test_births_beside_survival_have_kendalls_risk_of_extinction_at_a_yearly_step(assert_mean):
    life = [organisms.BirthDeath("a", birth=2), organisms.Survival("a", survival=math.exp(-2))]
    model = ss.Model(step="1 year", state=[ss.Species("a", initial=1)], processes=life)
    assert_mean(last(model, "a.total", replicates=2000) == 0, 2 / 3)


def test_the_young_of_a_step_have_had_their_mothers_ration():
    model = pasture("3 month", organisms.BirthDeath("deer", birth=4))
    model = model.with_params({"deer.appetite": 1e-6})
    assert last(model, "deer.grass_ration.mean", "3 month").item() == approx(5 / 7, rel=1e-3)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "where", ["dung < 200 kg/ha", "dung.mean < 200 kg/ha", "dung.total < 0.8 tonne"]
)
def test_shedding_stops_at_the_limit_of_its_own_condition(step, where):
    model = ss.Model(
        grid=ss.Grid((1, 1), cell="200 m"),
        step=step,
        state=[ss.Field("dung", unit="kg/ha"), ss.Species("deer", initial=10)],
        processes=[hybrid.Shed("deer", "dung", shedding="1 kg/day", where=where)],
    )
    assert last(model, "dung.mean").item() == approx(200, rel=0.06)

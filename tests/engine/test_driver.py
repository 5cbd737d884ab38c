"""Many steps in one call of the compiled driver are the same as one at a time."""

import operator
import sys
import weakref

import numpy as np
import pytest
import xarray as xr

import supersim as ss
from supersim import organisms
from supersim.engine.loop import EachStage, EachStep, Ensemble, Program
from supersim.engine.state import MemoryLimit
from supersim.extend import TimeScales


def tally(when=None, where=None, **keywords):
    """Adds up the time that it covers, and the dates and random numbers that it sees."""

    @ss.rule("worlds", when=when, where=where)
    def count(me, p, world):
        me.days += ss.magnitude(world.dt, "day")
        me.dates += world.day_of_year + world.year
        me.luck += ss.uniform(me)

    state = [ss.Field(name, per="world") for name in ("days", "dates", "luck")]
    return ss.Model(state=state, processes=[count], **{"start": "2003-11-20"} | keywords)


def stepwise(model, steps, record=None, **how):
    live, looks = ss.Simulation(model, seed=4, **how), []
    for _ in range(steps):
        live.step()
        looks.append(live.look(record))
    return xr.concat(looks, "time", data_vars="all")


def assert_same(whole, parts):
    for name in parts.data_vars.keys() - {"failed"}:
        ours = whole[name].isel(time=slice(1, None))
        np.testing.assert_array_equal(ours, parts[name].transpose(*ours.dims), name)


@pytest.mark.parametrize("step", ["1 day", "5 day", "1 month"])
@pytest.mark.parametrize(
    "timing",
    [
        {},
        {"when": "3 Jan"},
        {"when": "2004-01-10"},
        {"when": "every 40 day"},
        {"when": "20 Dec to 6 Jan"},
        {"when": "2004-01-02 to 2004-02-01"},
        {"where": "time > 33.5 day"},
    ],
    ids=str,
)
def test_no_date_is_passed_over(step, timing):
    model, (number, unit) = tally(step=step, **timing), step.split()
    whole = ss.run(model, f"{80 * int(number)} {unit}", seed=4)
    assert_same(whole, stepwise(model, 80))
    assert whole["luck.total"][0, -1] > 0


@pytest.mark.parametrize("when", ["1 May", "20 Dec to 6 Jan", "2 year to 30 year"])
@pytest.mark.parametrize("calendar", [{"start": None}, {"calendar": "noleap"}])
def test_yearly_steps_all_have_their_date(when, calendar):
    model = tally(when, step="1 year" if "start" in calendar else "365 day", **calendar)
    whole = ss.run(model, "40 year" if "start" in calendar else "14600 day", seed=4)
    assert_same(whole, stepwise(model, 40))
    assert np.count_nonzero(whole["luck.total"].diff("time")) >= 28


def test_the_date_follows_the_calendar_through_a_leap_year():
    result = ss.run(tally(step="1 day"), "500 day")
    days = result.time.dt.dayofyear + result.time.dt.year
    assert result["dates.total"][0, -1] == days[:-1].sum()


def test_a_table_that_grows_within_sub_steps_changes_no_bit():
    model = ss.Model(
        grid=ss.Grid((4, 4), cell="100 m"),
        step="1 month",
        state=[ss.Field("grass", unit="kg/ha", initial=300), ss.Species("deer", initial=3)],
        processes=[
            ss.fields.Regrowth("grass", rate="2 /year", capacity="400 kg/ha"),
            ss.hybrid.Graze("deer", "grass", appetite="1 kg/day"),
            organisms.BirthDeath("deer", birth="4 /year", death="1 /year"),
            organisms.Walk("deer", diffusivity="0.1 km^2/year"),
        ],
    )
    whole = ss.run(model, "24 month", seed=4, replicates=3, record="grass")
    assert whole["deer.total"].max() > 1000
    assert_same(whole, stepwise(model, 24, "grass", replicates=3))


def test_a_step_goes_on_at_its_place_when_time_scales_read_fewer_levels():
    class Breed(organisms.BirthDeath):
        def declare_time_scales(self, levels):
            if np.all(levels.level("deer", "total") < 20):
                for name in ("days", "dates", "luck"):
                    levels.level(name)
            return TimeScales()

    clock = tally(step="1 day")
    model = clock.replace(
        grid=ss.Grid((4, 4), cell="100 m"),
        state=[
            *clock.state.values(),
            ss.Field("grass", unit="kg/ha"),
            ss.Species("deer", initial=9),
        ],
        processes=[
            Breed("deer", birth="3 /day", death="0 /day"),
            *clock.processes,
            ss.hybrid.Graze("deer", "grass", appetite="0 kg/day"),
        ],
    )
    result = ss.run(model, "2 day", seed=4)
    assert result["deer.total"][0, 1] > 100
    np.testing.assert_array_equal(result["days.total"][0], [0, 1, 2])
    assert result["luck.total"][0, 1] == ss.run(clock, "1 day", seed=4)["luck.total"][0, 1]


def test_an_observer_is_not_kept_and_does_not_have_the_step_planned_again(monkeypatch):
    model, heard = tally(step="1 day"), []
    program = Program(model)
    batch = program.new_batch(Ensemble(model, 1, 0, None), range(1), MemoryLimit(None))
    program.begin(batch)

    def advance(day):
        def hear(stage):
            heard.append((day, stage))

        program.advance(batch, day * 86400.0, [EachStage(hear), EachStep(id)])
        return weakref.ref(hear)

    first = advance(1)
    monkeypatch.setattr(program.stages[0], "in_step", None)
    assert first() is advance(2)() is None
    assert heard == [(1, 0), (2, 0)]


@pytest.mark.filterwarnings("ignore:1 of 2 worlds failed")
@pytest.mark.parametrize("out", [None, "a.nc"])
def test_buffered_records_have_units_masks_and_failures(out, tmp_path, set_thresholds):
    @ss.rule("cells", loss=ss.Parameter("K", "cooling in a step", value=1))
    def cool(me, p, world):
        me.heat -= p.loss

    set_thresholds(record_buffer=200)
    model = ss.Model(
        grid=ss.Grid((1, 3), mask=[[True, False, True]]),
        step="1 day",
        state=[ss.Field("heat", unit="degC", initial=30.5, low=0)],
        processes=[cool],
    )
    how = {"sweep": {"cool.loss": [0.25, 1]}, "record": "heat", "out": out and tmp_path / out}
    heat = ss.run(model, "100 day", every="2 day", **how).heat.values.reshape(2, 51, 3)
    expected = 30.5 - np.outer([0.25, 1], np.arange(0, 101, 2))
    expected[expected < 0] = np.nan
    np.testing.assert_allclose(heat[..., 0], expected)
    assert np.isnan(heat[..., 1]).all()


@pytest.mark.parametrize("symbol", ["lt", "le", "eq", "ne", "ge", "gt"])
def test_a_condition_picks_the_rows_that_numpy_would(symbol):
    @ss.rule("vole", when="start")
    def begin(me, p, world):
        me.rank, me.is_shy = ss.integer(me, 5), ss.uniform(me) < 0.5

    sign = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}[symbol]

    @ss.rule("vole", where=f"rank {sign} 2 and not is_shy or cover > 0.5 and x < 3 m")
    def mark(me, p, world):
        me.is_marked = True

    traits = {name: ss.Trait(kind=bool) for name in ("is_shy", "is_marked")}
    vole = ss.Species("vole", initial=300, traits=traits | {"rank": ss.Trait(kind=int)})
    state = [vole, ss.Field("cover", initial=np.eye(4))]
    model = ss.Model(grid=ss.Grid((4, 4)), step="1 day", state=state, processes=[begin, mark])
    live = ss.Simulation(model, seed=1, replicates=2)
    live.step()
    voles = live.individuals("vole")
    is_covered = (voles.x // 1 == voles.y // 1) & (voles.x < 3)
    expected = getattr(operator, symbol)(voles["rank"], 2) & ~voles.is_shy | is_covered
    np.testing.assert_array_equal(voles.is_marked, expected)


def python_calls(model, duration):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(1))
    try:
        ss.run(model, duration, seed=1, threads=1)
    finally:
        sys.setprofile(None)
    return len(calls)


def test_no_python_runs_between_the_steps_of_ordinary_rules():
    model = ss.scenarios.load("wolf-sheep", size=12)
    ss.run(model, "100 day", seed=1)
    assert python_calls(model, "5100 day") - python_calls(model, "100 day") < 5000

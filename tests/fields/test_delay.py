import numpy as np
import pandas as pd
import pytest
from pytest import approx

import supersim as ss
from supersim.fields import Delay

DAY = ss.unit("day")


@ss.rule("cells")
def tick(me, p, world):
    me.seen = me.n_ago
    me.n += 1 + ss.uniform(me)


def counter(delay, **settings):
    state = [ss.Field("n", initial=100), ss.Field("seen")]
    return ss.Model(state=state, processes=[delay, tick], **{"step": "1 day"} | settings)


def series(result, name):
    return result[f"{name}.total"].values.squeeze()


def test_a_rule_sees_the_value_of_any_swept_delay_and_the_first_value_before_the_start():
    model = counter(Delay("n", delay="3 day", longest="1 week"))
    delays = [0, 1, 2.25, 7]
    result = ss.run(model, "30 day", seed=1, sweep={"n.delay": delays})
    for delay, n, seen in zip(delays, series(result, "n"), series(result, "seen"), strict=True):
        assert seen[1:] == approx(np.interp(np.arange(30) - delay, np.arange(31), n), rel=1e-12)


@pytest.mark.parametrize(
    ("past", "wanted"),
    [(7, [7, 7, 7, 7, 100]), ({"3 day": 10, "48 hour": 40}, [10, 10, 40, 70, 100])],
)
def test_what_held_before_the_start_can_be_given(past, wanted):
    result = ss.run(counter(Delay("n", delay="4 day", past=past)), "5 day", seed=1)
    assert series(result, "seen")[1:] == approx(wanted)
    assert series(result, "n_ago")[0] == approx(wanted[0])


def test_months_of_the_calendar_are_whole_steps():
    model = counter(Delay("n", delay="3 month"), step="1 month", start="2001-01-31")
    result = ss.run(model, "2 year", seed=1)
    assert (series(result, "seen")[4:] == series(result, "n")[:-4]).all()


def test_each_cell_has_its_past_from_the_map_that_a_later_process_sets():
    model = counter(Delay("n", delay="2 day"), grid=ss.Grid((3, 4)))
    hills = ss.fields.Landscape("n", average=100, spread=9, extent=1)
    model = model.replace(processes=[*model.processes, hills])
    result = ss.run(model, "8 day", seed=1, replicates=3, record=["n", "seen", "n_ago"])
    n = result["n"].values
    assert (result["seen"].values[:, 1:] == n[:, [0, 0, 0, 1, 2, 3, 4, 5]]).all()
    assert (result["n_ago"].values[:, 0] == n[:, 0]).all() and n[:, 0].std() > 1


def test_the_past_goes_with_a_fork_and_a_saved_file_but_not_into_another_length(tmp_path):
    model = counter(Delay("n", delay="3 day"))
    live = ss.Simulation(model, seed=1, replicates=2)
    live.step(5)
    live.save(tmp_path / "live.npz")
    copies = live.fork(), live.fork(model), ss.Simulation.load(tmp_path / "live.npz", model)
    wanted = ss.run(model, "9 day", seed=1, replicates=2)["seen.total"][:, 5:]
    for copy in copies:
        assert (copy.run("4 day")["seen.total"] == wanted).all()
    longer = counter(Delay("n", delay="3 day", longest="9 day"))
    with pytest.raises(ss.ModelError, match=r"n\.delay/past"):
        live.fork(longer)
    with pytest.raises(ss.ModelError, match="its memories"):
        ss.Simulation.load(tmp_path / "live.npz", longer)


@ss.rule("cells")
def recur(me, p, world):
    me.n = 0.8 * me.n_ago + ss.normal(me)


def test_a_filter_carries_each_worlds_past():
    """With a delay of one step, the even and the odd days are two independent AR(1) series."""
    model = ss.Model(
        step="1 day",
        state=[ss.Field("n", low=None)],
        processes=[Delay("n", delay="1 day"), recur],
        observations={"n": ss.inference.Observation("normal", sigma=0.7)},
    )
    counts, right = np.random.default_rng(1).normal(0, 1.5, 24), 0.0
    for own in counts[::2], counts[1::2]:
        mean = variance = 0.0
        for count in own:
            mean, variance = 0.8 * mean, 0.64 * variance + 1
            total = variance + 0.49
            right -= (np.log(2 * np.pi * total) + (count - mean) ** 2 / total) / 2
            mean, variance = mean + variance / total * (count - mean), variance * 0.49 / total
    running = ss.inference.Filter(model, replicates=40_000, seed=1)
    running.assimilate(pd.DataFrame({"day": np.arange(1, 25), "n": counts}))
    assert running.log_likelihood == approx(right, abs=0.4)


@ss.rule("deer", when="birth")
def be_born(me, p, world):
    me.mass = me.birth_mass = (1 + ss.uniform(me)) * ss.unit("kg")


@ss.rule("deer")
def breed(me, p, world):
    ss.give_birth(me, 0.4)
    ss.die(me, 0.1)


@ss.rule("deer")
def grow(me, p, world):
    me.gained = me.mass - me.mass_ago
    me.mass += ss.unit("100 g")


def test_an_animal_keeps_its_own_past_and_a_newborn_has_its_first_value():
    traits = {name: ss.Trait("g") for name in ("mass", "birth_mass", "gained")}
    model = ss.Model(
        step="1 day",
        state=[ss.Species("deer", initial=20, traits=traits)],
        processes=[breed, Delay("deer.mass", delay="3 day"), grow, be_born],
    )
    late = model.replace(processes=[model.processes[k] for k in (1, 0, 2, 3)])
    for one, noted_late in (model, 0), (late, 1):
        live = ss.Simulation(one, seed=1, replicates=3)
        live.step(12)
        deer = live.individuals("deer")
        days = np.round((deer.mass - deer.birth_mass) / 100) - 1 - noted_late
        assert days.min() <= 0 and days.max() > 5
        assert deer.gained.values == approx(100 * days.clip(0, 3).values, abs=1e-6)


def test_records_that_are_joined_share_their_pasts():
    voles = ss.Species("vole", initial=500, per_record=50, traits={"size": ss.Trait(initial=2)})
    processes = [
        Delay("vole.size", delay="3 day"),
        ss.organisms.BirthDeath("vole", birth="0.3 /day", death="0.3 /day"),
        ss.organisms.Regroup("vole"),
    ]
    live = ss.Simulation(ss.Model(step="1 day", state=[voles], processes=processes), seed=1)
    live.step(9)
    assert live.individuals("vole").size_ago.values == approx(2)


@ss.rates(rate="1 /day")
def lagged_loss(du, u, p):
    du.n -= p.rate * u.n_ago


def lagged(step, *others):
    processes = [lagged_loss, Delay("n", delay="1 day"), *others]
    state = [ss.Field("n", initial=1, low=None), ss.Field("seen", low=None)]
    return ss.Model(step=step, state=state, processes=processes)


def test_a_delayed_rate_law_is_solved_to_second_order():
    """n' = -n(t - 1), from n = 1, is a polynomial in each day, and -1/6 after three."""
    errors = [
        series(ss.run(lagged(step), "3 day"), "n")[-1] + 1 / 6 for step in ("0.1 day", "0.05 day")
    ]
    assert abs(errors[0]) < 2e-3 and errors[0] / errors[1] == approx(4, rel=0.05)


def test_weather_is_delayed_by_whole_steps_for_a_rate_law():
    rain = pd.Series(np.arange(9.0) ** 2, pd.date_range("2001-01-01", periods=9))
    model = ss.Model(
        step="1 day",
        start="2001-01-01",
        state=[ss.Field("rain", unit="mm/day"), ss.Field("pond", unit="mm")],
        processes=[
            ss.fields.Forcing("rain", rain),
            Delay("rain", delay="2 day"),
            ss.fields.Supply("pond", supply="rain_ago"),
        ],
    )
    assert np.diff(series(ss.run(model, "8 day"), "pond"))[2:] == approx(rain.values[:6])


@ss.rule("cells")
def slip(me, p, world):
    me.seen = me.n_ago + world.dt


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lagged("0.5 day"), "10 steps or more"),
        (lambda: ss.run(lagged("0.1 day"), "1 day", sweep={"n.delay": [1, 0.5]}), "10 steps"),
        (lambda: lagged("0.1 day", tick), "a Delay of its own"),
        (lambda: lagged(None), "Give the model step"),
        (
            lambda: ss.run(counter(Delay("n", delay=3)), "1 day", sweep={"n.delay": [3, 4]}),
            "longest",
        ),
        (lambda: counter(Delay("n", delay=3, longest="2 day")), "2 day or less"),
        (lambda: counter(Delay("n", delay="3 m")), "n.delay"),
        (lambda: counter(Delay("n", delay=3, past=-1)), "past must be 0 or more"),
        (lambda: counter(Delay("n", delay=3, past=[1, 2])), "a dict such as"),
        (lambda: counter(Delay("n", delay=3, into="n")), "another into"),
        (lambda: Delay("n", delay=3, when="1 May"), "no when"),
        (
            lambda: (m := counter(Delay("n", delay=3))).replace(processes=m.processes[::-1]),
            "before",
        ),
        (
            lambda: ss.Model(
                step="1 day", state=[ss.Species("a")], processes=[Delay("a", delay=1)]
            ),
            "world.a.total",
        ),
    ],
)
def test_what_cannot_be_right_is_refused(build, message):
    with pytest.raises(ss.ModelError, match=message):
        build()


def test_the_copy_has_the_unit_of_its_source():
    state = [ss.Field("n", unit="kg"), ss.Field("seen", unit="kg")]
    with pytest.warns(UserWarning, match=r"adds world\.dt.*me\.n_ago \(a mass\)"):
        ss.Model(step="1 day", state=state, processes=[Delay("n", delay=1), slip])

import re

import numpy as np
import pytest
from pytest import approx

import supersim as ss
from supersim.brains import brain_of
from supersim.inference import fidelity
from verification.brains import damaged, with_brain

YEAR = ss.unit("1 year")
HERD = (
    ss.scenarios.load("birth-death").with_params({"animal.initial": 300}).replace(duration="4 year")
)


def verdict_of(report):
    """The first paragraph of what it prints."""
    return " ".join(repr(report).partition("\n\n")[0].split())


def test_the_shipped_student_keeps_its_totals_and_a_damaged_one_fails(tmp_path):
    teacher, student = (ss.scenarios.load("foraging", brain=b) for b in ("teacher", "student"))
    sound, hurt = (
        fidelity(teacher, m, replicates=48, seed=1)
        for m in (student, with_brain(student, damaged(brain_of(student))))
    )
    totals = ("abundance", "variability", "pattern", "response")
    assert {v for row, v in sound.table.verdict.items() if row.startswith(totals)} == {"passed"}
    assert sound.verdict != "failed" and hurt.verdict == "failed"
    assert hurt.table.verdict["abundance(intake)"] == "failed"
    ss.viz.report([sound, hurt], tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert verdict_of(sound) in page and "does not pass. Intake is" in page


def test_too_few_worlds_cannot_pass_even_when_they_agree():
    few, many = (fidelity(HERD, HERD, replicates=n, seed=1) for n in (5, 40))
    assert not few.table.difference.any() and few.table.verdict["extinction(animal)"] == "unclear"
    assert many.passed and not few.passed


def test_intervals_hold_the_true_difference():
    """The mean of a linear birth-death process is known."""
    other, t = HERD.with_params({"animal.death": 0.5}), np.linspace(0, 4, 41)
    birth, death = (HERD.parameters[f"animal.{name}"].value for name in ("birth", "death"))
    right = np.exp((birth - 0.5) * t).mean() / np.exp((birth - death) * t).mean() - 1
    rows = [
        fidelity(HERD, other, replicates=20, seed=s).table.loc["abundance(animal)"]
        for s in range(40)
    ]
    assert np.mean([row.low <= right <= row.high for row in rows]) >= 0.85
    assert {row.verdict for row in rows} == {"failed"}


def test_a_cycle_of_another_period_fails_on_that():
    model = ss.scenarios.load("lotka-volterra")
    rates = ("hare.growth", "hare.predation", "lynx.mortality", "lynx.gain")
    faster = model.with_params({name: 1.25 * model.parameters[name].value for name in rates})
    table = fidelity(model, faster, duration="100 year", replicates=2, seed=1).table
    assert table.difference["period(hare)"] == approx(-0.2, abs=0.01)
    assert table.verdict[["period(hare)", "abundance(hare)"]].tolist() == ["failed", "passed"]


def test_pattern_and_response_catch_what_totals_miss():
    def lawn(start, rate):
        growth = ss.fields.Regrowth("grass", rate=rate, capacity="patches")
        state = [ss.Field("grass", initial=start), ss.Field("patches", initial=start)]
        noise = ss.fields.Decay("grass", loss=1e-3)
        return ss.Model(
            grid=ss.Grid((8, 8)),
            step="0.1 year",
            duration="4 year",
            state=state,
            processes=[growth, noise],
        )

    y, x = np.indices((8, 8))
    table = fidelity(lawn(1 + x // 4, 1), lawn(1 + (x + y) % 2, 5), replicates=2, seed=1).table
    assert table.loc["pattern(grass)", ["reference", "candidate"]].tolist() == approx(
        [96 / 112, -1]
    )
    assert table.reference["response(grass)"] == approx(
        -0.5 * np.exp(-np.linspace(0.1, 2, 20)).mean(), rel=0.01
    )
    assert table.verdict[["abundance(grass)", "response(grass)"]].tolist() == ["passed", "failed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "animl"}, "series 'animl'"),
        ({"margins": {"abundanse": 0.1}}, "Did you mean 'abundance'"),
        ({"margins": {"abundance": 0}}, "more than 0"),
        ({"disturbance": "fire"}, "'fire' to disturb"),
        ({"replicates": 1}, "replicates must be"),
        ({"duration": "0.1 year"}, "too short"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ss.ModelError, match=message):
        fidelity(HERD, HERD, **{"replicates": 3} | options)


def _follow(me, p, world):
    t = world.time / YEAR
    wave = p.swing * np.sin(2 * np.pi * (t / 4 - p.phase))
    pulse = p.pulse * np.exp(-(((t - p.peak) / 2) ** 2))
    me.noise = p.memory * me.noise + p.sd * np.sqrt(1 - p.memory**2) * ss.normal(me)
    me.vole = 100 * (1 + wave + pulse + p.trend * (t - 20)) * np.exp(me.noise)


def voles(name="follow", **changes):
    values = dict.fromkeys(("swing", "phase", "pulse", "trend", "sd", "memory"), 0.0) | changes
    return ss.Model(
        step="0.25 year",
        duration="40 year",
        state=[
            ss.Field("vole", initial=100, per="world"),
            ss.Field("noise", per="world", low=None),
        ],
        processes=[ss.rule("worlds", name=name, **{"peak": 15.0} | values)(_follow)],
    )


@pytest.mark.parametrize(
    ("true", "change", "row", "finding"),
    [
        ({"swing": 0.5}, {"phase": 0.25}, "phase(vole)", "comes 1.0 years later"),
        ({"pulse": 3.0}, {"peak": 17.0}, "timing(vole)", "comes 2.0 years later"),
        ({"trend": 0.01}, {"trend": -0.01}, "course(vole)", "higher in years 0 to 5"),
        ({"sd": 0.1}, {"sd": 0.2}, "scatter(vole)", "larger"),
        ({"sd": 0.1, "memory": 0.6}, {"memory": 0.3}, "roughness(vole)", "larger"),
    ],
)
def test_a_series_of_the_right_mean_fails_on_its_shape(true, change, row, finding):
    found = fidelity(voles(**true), voles(**true | change), replicates=30, seed=1)
    assert found.verdict == found.table.verdict[row] == "failed" and finding in found.findings[row]
    assert found.table.verdict["abundance(vole)"] == "passed"


def test_the_classifier_sees_what_no_statistic_does():
    def draw(me, p, world):
        weather = ss.normal(me)
        me.hare, me.vole = 100 + 10 * weather, 100 + 10 * p.sign * weather

    state = [ss.Field(name, initial=100, per="world") for name in ("hare", "vole")]
    model = ss.Model(step="1 year", state=state, processes=[ss.rule("worlds", sign=1.0)(draw)])
    found = fidelity(model, model.with_params({"draw.sign": -1}), duration="100 year", seed=1)
    assert list(found.table.index[found.table.verdict == "failed"]) == ["classifier"]
    assert "the correlation of hare with vole" in verdict_of(found)


def test_a_small_difference_passes_though_it_has_no_noise_to_hide_in():
    true, near = voles(swing=0.5, trend=0.01), voles(swing=0.52, trend=0.0105, phase=0.01)
    found = fidelity(true, near, replicates=8, seed=1)
    assert (
        found.passed and "classifier" in found.table.index and "period(noise)" not in found.findings
    )


def test_other_random_numbers_pass_and_are_seldom_failed():
    true, same = voles(sd=0.2), voles("again", sd=0.2)
    assert (found := fidelity(true, same, seed=1)).passed and "period(vole)" not in found.findings
    plan = {"duration": "5 year", "replicates": 8}
    assert sum(fidelity(true, same, seed=s, **plan).verdict == "failed" for s in range(40)) <= 2


def _walk(me, p, world):
    me.fat += p.gain
    if world.forest[me] < p.restless:
        ss.move(me, p.stride * (ss.normal(me) + p.east), p.stride * ss.normal(me))


def deer(**changes):
    values = {"stride": "50 m", "restless": 2.0, "east": 0.0, "gain": 1.0} | changes
    return ss.Model(
        grid=ss.Grid((20, 20), cell="50 m", boundary="periodic"),
        step="1 day",
        duration="24 day",
        state=[
            ss.Field("forest", initial=np.indices((20, 20))[1] % 5 == 0),
            ss.Species("deer", initial=100, traits={"fat": ss.Trait()}),
        ],
        processes=[ss.rule("deer", **values)(_walk)],
    )


@pytest.mark.parametrize(
    ("change", "row", "finding"),
    [
        ({"restless": 0.5}, "use(deer, forest)", "The mean of forest in the cells of deer is 0.7"),
        ({"stride": "65 m"}, "step(deer)", "The steps of deer are 30% longer"),
        ({"east": 0.4}, "drift(deer)", "deer drift 40 m further east"),
        ({"gain": 0.8}, "trait(deer.fat)", "The mean fat of deer is"),
    ],
)
def test_animals_of_the_right_number_fail_on_what_they_do(change, row, finding):
    found = fidelity(deer(), deer(**change), replicates=8, seed=1)
    assert found.table.verdict[row] == "failed" and finding in found.findings[row]


def test_worlds_that_do_not_fit_in_memory_at_once_are_run_in_groups():
    model = deer().replace(duration="4 day").with_params({"deer.initial": 2000})
    with pytest.raises(ss.MemoryLimitError):
        ss.Simulation(model, replicates=24, memory="6 MB")
    found = fidelity(model, model, replicates=24, seed=1, memory="6 MB")
    assert found.passed and found.series.sizes["replicate"] == 24


def test_the_verdict_says_by_how_much():
    found = fidelity(HERD, HERD.with_params({"animal.initial": 240}), seed=1)
    assert re.search(r"Animals are 20% fewer \(\d\d–\d\d%\)", repr(found))


def stock(threshold=200.0, *more):
    """At the usual threshold, it collapses if it loses over 0.16 a year."""
    growth = ss.fields.Allee("cod", rate="1 /year", capacity=1000, threshold=threshold)
    state = [ss.Field("cod", initial=900), ss.Field("kelp", initial=5)]
    processes = [growth, ss.fields.Decay("cod", loss=0.01), *more]
    return ss.Model(step="1 year", duration="100 year", state=state, processes=processes)


def test_what_no_statistic_sees_cannot_pass():
    true, other = (stock(200.0, ss.fields.Decay("kelp", loss=loss)) for loss in (0.1, 0.5))
    found = fidelity(true, other, "cod", replicates=2)
    assert found.verdict == "cannot tell" and not found.passed
    assert re.search("No statistic.*kelp.*kelp.decay", verdict_of(found))
    assert fidelity(true, other, replicates=2).verdict == "failed"


def test_the_search_finds_a_narrow_tipping_point():
    plan = {"replicates": 16, "seed": 1}
    assert fidelity(stock(), stock(204.0), **plan).passed
    found = fidelity(stock(), stock(204.0), vary={"cod.loss": (0, 0.5)}, **plan)
    assert found.verdict == "failed" and (found.table.verdict == "passed").all()
    assert found.worst.setting["cod.loss"] == approx(0.16, abs=0.01)
    assert not found.searched.suspect[found.searched["cod.loss"] < 0.1].any()
    assert "its worst setting" in verdict_of(found)


def _sicken(me, p, world):
    if me.mass == 0:
        me.mass = 50 + 10 * ss.normal(me)
    me.is_sick = p.heavy * (me.mass - 50) + p.east * (me.x - 200) + ss.normal(me) > 0


def sickly(heavy=0.0, east=0.0):
    traits = {"mass": ss.Trait(), "is_sick": ss.Trait(kind=bool)}
    return ss.Model(
        grid=ss.Grid((8, 8), cell="50 m"),
        step="1 day",
        duration="24 day",
        state=[ss.Species("goose", initial=200, traits=traits)],
        processes=[ss.rule("goose", heavy=heavy, east=east)(_sicken)],
    )


@pytest.mark.parametrize(("cause", "partner"), [("heavy", "mass"), ("east", "that of")])
def test_it_matters_which_animals_are_sick(cause, partner):
    found = fidelity(sickly(**{cause: 1.0}), sickly(), replicates=8, seed=1)
    assert found.table.verdict["association(goose.is_sick)"] == "failed"
    finding = found.findings["association(goose.is_sick)"]
    assert f"Among geese, the correlation of is_sick with {partner}" in finding
    assert "lower" in finding


def test_a_faster_turnover_fails_though_the_numbers_agree():
    def herd(rate, name="life"):
        life = ss.organisms.BirthDeath("deer", name=name, birth=rate, death=rate)
        state = [ss.Species("deer", initial=1000)]
        return ss.Model(step="1 month", duration="2 year", state=state, processes=[life])

    found = fidelity(herd(0.1), herd(0.2), replicates=30, seed=1)
    assert found.table.verdict["abundance(deer)"] == "passed" and found.verdict == "failed"
    assert found.table.reference["turnover(deer)"] == approx(1 - np.exp(-0.1 / 6), rel=0.1)
    assert fidelity(herd(0.1), herd(0.1, "again"), replicates=30, seed=1).passed


def test_a_gyre_that_turns_the_other_way_fails():
    def sea(sign):
        y, x = np.indices((8, 8)) - 3.5
        current = ss.Field("current", size=2, low=None, initial=sign * np.stack([-y, x], -1))
        state, decay = [current, ss.Field("kelp", initial=5)], ss.fields.Decay("kelp", loss=0.1)
        return ss.Model(grid=ss.Grid((8, 8), cell="1 km"), state=state, processes=[decay])

    found = fidelity(sea(1), sea(-1), duration="4 year", replicates=2)
    assert found.table.verdict["component(current)"] == "failed"
    assert found.findings["abundance(kelp)"] == "Kelp is the same."


def test_the_same_equilibrium_fails_if_it_recovers_at_another_rate():
    def meadow(rate):
        growth = ss.fields.Logistic("grass", rate=rate, capacity=10)
        return ss.Model(step="1 year", state=[ss.Field("grass", initial=10)], processes=[growth])

    plan = {"duration": "10 year", "replicates": 2}
    assert fidelity(meadow(0.2), meadow(1.0), **plan).table.verdict["response(grass)"] == "failed"
    assert fidelity(meadow(0.2), meadow(0.201), **plan).passed


def test_a_difference_of_temperature_is_told_in_degrees():
    one, other = (
        stock().replace(state=[*stock().state.values(), ss.Field("sea", unit="degC", initial=t)])
        for t in (10, 12)
    )
    assert "Sea is 2.0 degC higher." in verdict_of(fidelity(one, other, replicates=2))

import numpy as np
import pytest
from pytest import approx

import supersim as ss
from supersim.brains import brain_of
from supersim.inference import fidelity
from verification.brains import damaged, with_brain

HERD = (
    ss.scenarios.load("birth-death").with_params({"animal.initial": 300}).replace(duration="4 year")
)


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
    assert sound._verdict in page and "the candidate does not pass. Intake is" in page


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
        ({"outputs": "animl"}, "do not both have a series 'animl'"),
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

"""A student that failed its report hands over to its teacher, or refuses."""

import numpy as np
import pytest
import xarray as xr

import supersim as ss
from supersim.brains import Brain, Think, brain_of
from supersim.surrogates import NeuralTerm, distil

FAILED = {"parameters": [], "wrong": [[]], "doubtful": [], "right": [], "finding": "Made up."}
PLAN = {"episodes": 1, "replicates": 2, "seed": 1}


@pytest.fixture(scope="module")
def pair():
    """One episode is far too few."""
    teacher = ss.scenarios.load("lotka-volterra")
    student, report = distil(teacher, episodes=1, seed=1, report={"replicates": 2, "vary": {}})
    assert report.verdict == "failed"
    return teacher, student


def test_its_teacher_runs_in_its_place_with_the_values_that_were_changed(pair):
    teacher, student = (model.with_params({"hare.initial": 40}) for model in pair)
    for ask in (
        lambda model: ss.run(model, "2 year", sweep={"lynx.initial": [3, 5]})["hare.total"],
        lambda model: ss.Simulation(model).run("2 year")["hare.total"],
        lambda model: ss.solve(model, [1.0])["hare"],
    ):
        with pytest.warns(UserWarning, match=r"known to be wrong.*teacher"):
            np.testing.assert_array_equal(ask(student), ask(teacher))


def test_it_refuses_without_its_teacher_unless_it_is_told_to_go_on(pair, tmp_path):
    teacher, student = pair
    with pytest.raises(ss.ModelError, match=r"known to be wrong.*outside='warn'"):
        ss.run(ss.Model.from_dict(student.to_dict()), "2 year")
    term = next(p for p in student.processes if isinstance(p, NeuralTerm))
    term.save(file := tmp_path / "term.safetensors")
    told = NeuralTerm(term.changes, term.inputs, weights=file, name=term.name, outside="warn")
    told = ss.Model.from_dict(student.replace({term.name: told}).to_dict())
    with pytest.warns(UserWarning, match="known to be wrong|training range"):
        own, right = (ss.run(model, "2 year")["hare.total"] for model in (told, teacher))
    assert not own.equals(right)


def test_a_failed_brain_hands_over_and_can_be_trained_further():
    teacher = ss.Model(
        grid=ss.Grid((10, 10), cell="100 m", boundary="periodic"),
        step="1 hour",
        duration="8 hour",
        state=[ss.Species("deer", initial=20, traits={"fat": ss.Trait()})],
        processes=[Think("deer", Brain([], speed="30 m/hour", width=4))],
    )
    teacher = ss.brains.reinforce(teacher, "fat", **PLAN)
    students = [
        distil(teacher, width=3, report={"replicates": 2}, outside=outside, **PLAN)[0]
        for outside in (None, "warn")
    ]
    for student in students:
        brain_of(student)._add_report(FAILED)
    with pytest.warns(UserWarning, match="Made up"):
        handed, own = (brain_of(ss.Simulation(model).model) for model in students)
    assert handed is brain_of(teacher) and own is brain_of(students[1])
    with pytest.raises(ss.ModelError, match="Made up"):
        ss.run(teacher.replace({"deer.think": Think("deer", brain_of(students[0]))}))
    again = ss.brains.reinforce(students[0], "fat", **PLAN)
    assert "report" not in brain_of(again).card["learned"]


@pytest.mark.filterwarnings("ignore:.*outside its training")
def test_the_teachers_of_a_world_model_return_to_their_own_places():
    rules = ss.scenarios.load("wolf-sheep", size=8)
    report = {"duration": "4 day", "replicates": 2}
    learned, _ = distil(rules, "environment", duration="10 day", width=4, report=report, **PLAN)
    learned.processes[-1].world._add_report(FAILED)
    with pytest.warns(UserWarning, match="Its teacher runs"):
        xr.testing.assert_equal(*(ss.run(model, "5 day", seed=1) for model in (learned, rules)))

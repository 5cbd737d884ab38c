"""A language model, or its student, choosing for people."""

import re
import warnings
from itertools import count

import numpy as np
import pytest
import xarray as xr
from language.chat_server import SILENCE, Clock, serving
from language.small_model import small_model

import supersim as ss
from supersim.people._choices import DECISIONS
from supersim.people._portrait import agents_of
from supersim.people._terms import MINGLE, WORK
from supersim.people._voice import OUTCOMES, Voice
from supersim.people._voice_menus import menus
from supersim.people._voice_student import VoiceStudent
from supersim.people._voice_words import understood
from supersim.words import LanguageModel

KEY = "made-up-key-0123456789"
SEEN = ["person.outing.mean", "person.tie_count.mean", "person.loneliness.mean"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    # Not through SUPERSIM_CACHE, which would have every kernel compiled afresh.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SUPERSIM_API_KEY", KEY)
    monkeypatch.setattr("supersim.learned.language._language_model.time", Clock())


@pytest.fixture(scope="module")
def village():
    return ss.scenarios.load("village")


def voice(server, *, cache=False, timeout=60, **keywords):
    mind = LanguageModel("mock", url=server.url, cache=cache, timeout=timeout)
    return Voice("person", mind, **keywords)


def picking(*wanted):
    """Answers with the first option that begins with any of these, or else with the first."""

    def reply(prompt):
        found = (re.search(rf"(?m)^(\d+)\. {words}", prompt) for words in wanted)
        return f"{next((f[1] for f in found if f), 1)}. It suits me."

    return reply


def counts(result):
    totals = {o: int(result[f"voice_{o}.total"].isel(time=-1).sum()) for o in OUTCOMES}
    return {outcome: n for outcome, n in totals.items() if n}


def after(model, duration, **options):
    simulation = ss.Simulation(model, seed=1, **options)
    simulation.advance(duration)
    return simulation


OPTIONS = ["stay at home", "visit Ada", "visit Ada 2"]
ANSWERS = {
    "2": 1,
    "2. visit Ada, since I like her": 1,
    "**Answer:** (3) I miss her.\n1. She is kind.": 2,
    "Option 1 because I am tired": 0,
    "<think>1. or 3.?</think>\n2": 1,
    "Visit Ada 2, of course.": 2,
    "4. go fishing": "illegal",
    "0": "illegal",
    "1. visit Ada": "nonsense",
    "1. stay at home\n2. visit Ada\n3. visit Ada 2": "nonsense",
    "2 friends would be nice": "nonsense",
    "1:30 is too late": "nonsense",
    "I will not stay at home": "nonsense",
    "visit Adam": "nonsense",
    "9" * 5000: "nonsense",
}


@pytest.mark.parametrize(("answer", "meant"), ANSWERS.items(), ids=[a[:20] for a in ANSWERS])
def test_an_answer_is_usable_only_if_it_plainly_names_one_option(answer, meant):
    expected = ("usable", meant) if isinstance(meant, int) else (meant, None)
    assert understood(answer, OPTIONS) == expected


def test_the_chosen_people_follow_its_plan_and_the_rest_their_own(village):
    with serving(picking("work late")) as server:
        voiced = after(voice(server, where="number <= 9").added_to(village), "1 hour")
    people, usual = voiced.individuals("person"), after(village, "1 hour").individuals("person")
    is_chosen = people["number"].values <= 9
    assert (people["outing"].values[is_chosen] == WORK).all()
    assert (usual["outing"].values[is_chosen] != WORK).any()
    assert (people["outing"] == usual["outing"]).values[~is_chosen].all()
    assert len(server.requests) == 9 == voiced.look()["voice_usable.total"].item()


def test_news_spreads_only_if_it_chooses_to_tell(village):
    def reach(words):
        with serving(picking(words)) as server:
            model = voice(server, decisions="talk").added_to(village)
            people = after(model, "40 hour", replicates=3).individuals("person")
            return people["knows_party"].sum() / 3

    assert reach("make small talk") == 1
    assert reach("say that .* party") > 3


def test_its_insight_enters_the_stream_of_memories(village):
    with serving("1") as server:
        reflecting = voice(server, decisions="reflect")
        said = reflecting.transcript(village, "20 hour", seed=1)
        simulation = after(reflecting.added_to(village), "20 hour")
    assert len(said) > 5
    for person, choice in zip(said["person"], said["choice"], strict=True):
        assert choice in [m.words for m in ss.people.portrait(simulation, person).memories]


FAULTS = {
    "timeout": SILENCE,
    "rate_limit": 429,
    "unreachable": 500,
    "refusal": 401,
    "malformed": "1" * 1_100_000,
    "nonsense": "Colourless green ideas.",
    "illegal": "77. rob the bank",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_counted_and_leaves_the_default_mind_to_decide(village, cause):
    with serving(FAULTS[cause]) as server, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        timeout = 1 if cause == "timeout" else 60
        faulty = voice(server, timeout=timeout, decisions="plan", where="number <= 6")
        result = ss.run(faulty.added_to(village), "20 hour", seed=1, record=SEEN)
    usual = ss.run(village, "20 hour", seed=1, record=SEEN)
    assert counts(result) == {cause: 6}
    xr.testing.assert_equal(result[SEEN], usual[SEEN])
    is_warned = any(f"voice_{cause}" in str(warning.message) for warning in caught)
    assert is_warned == (cause not in ("nonsense", "illegal"))
    if cause in ("rate_limit", "unreachable"):
        assert len(server.requests) == (12 if cause == "rate_limit" else 3)


def test_a_moment_of_too_many_requests_silences_nobody(village):
    with serving(lambda _: 429 if len(server.requests) <= 3 else "1") as server:
        patient = voice(server, decisions="plan", where="number <= 6")
        assert counts(ss.run(patient.added_to(village), "20 hour", seed=1)) == {"usable": 6}


@pytest.mark.filterwarnings("ignore:.*The default mind decides")
def test_a_run_repeats_from_the_cache_failures_and_all(village):
    turns = count()

    def run(**keywords):
        model = voice(server, cache="kept.sqlite", where="number <= 4", **keywords)
        return ss.run(model.added_to(village), "14 hour", seed=1, replicates=2, record=SEEN)

    with serving(lambda _: ["1. Why not?", 500, "2"][next(turns) % 3]) as server:
        first, asked = run(), len(server.requests)
        server.reply = "1"
        xr.testing.assert_equal(run(), first)
        kept = voice(server, cache="kept.sqlite", where="number <= 4")
        said = kept.transcript(village, "14 hour", seed=1, replicates=2)
        assert len(server.requests) == asked
        assert counts(run(retry=True)).keys() == {"usable"}
    assert counts(first) == dict(said["outcome"].value_counts()) and counts(first)["unreachable"]
    assert set(said["replicate"]) == {0, 1}
    firsts = said[said["answer"] == "1. Why not?"]
    assert len(firsts) and list(firsts["choice"]) == [options[0] for options in firsts["options"]]


def test_files_hold_no_key_or_url_and_cannot_start_a_language_model(village, tmp_path):
    with serving(f"1. My key is {KEY}") as server:
        talking = voice(server, cache="kept.sqlite", where="number <= 2")
        model = talking.added_to(village)
        result = ss.run(model, "1 hour", seed=1, out="result.nc", checkpoint="saved")
        ss.scenarios.save(model, "model.toml")
        assert counts(result) == {"usable": 2} and "mock" in result.attrs["model"]
        written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        assert KEY.encode() not in written and server.url.encode() not in written

        server.requests.clear()
        for path in ("model.toml", "result.nc"):
            with pytest.raises(ss.ModelError, match="processes="):
                ss.scenarios.load(path)
        for mind in ("a/model", {"name": "mock", "url": server.url}):
            data = village.to_dict()
            data["processes"].insert(1, {"type": "people.Voice", "species": "person", "mind": mind})
            with pytest.raises(ss.ModelError, match="can give only"):
                ss.Model.from_dict(data)
        again = ss.experiments.repeat("result.nc", processes=[talking])
        assert again.equals(result) and server.requests == []


def test_a_menu_holds_the_best_three_legal_choices_of_each_kind(village):
    simulation = after(village, "37 hour")
    agents, rows = agents_of(simulation, "person")
    agents._batch.clock[0] = simulation.time
    for decision in DECISIONS:
        offered = menus(agents._batch, "person", np.array(rows), decision)
        found = dict(zip(offered.rows, offered.codes, strict=True))
        assert found
        for row in rows:
            legal = agents.choices(row, decision)
            kinds = {choice.kind for choice in legal}
            best = {c.code for kind in kinds for c in [c for c in legal if c.kind == kind][:3]}
            assert set(found.get(row, ())) - {0} == (best if len(best) > 1 else set())


def test_a_student_learns_a_contrary_teacher_and_takes_its_place(village):
    def contrary(prompt):
        return picking("work late" if "outgoing" in prompt else "go out")(prompt)

    with serving(contrary) as server:
        plan, shares = {"duration": "10 minute", "replicates": 10, "seed": 1}, []
        model, _ = ss.surrogates.distil(
            voice(server).added_to(village),
            student="voice",
            report=False,
            out="student.safetensors",
            progress=shares.append,
            **plan,
        )
    (student,) = (p.mind for p in model.processes if isinstance(p, Voice))
    assert shares == sorted(shares) and shares[-1] == 1
    agreement = student.card["agreement"]["plan"]
    assert agreement["choices"] + student.card["taught"]["plan"] == 250
    assert agreement["student"] > 0.9 > 0.8 > agreement["commonest kind"]
    stand_in = Voice("person", "student.safetensors")
    assert stand_in.mind.card == student.card
    simulation = ss.Simulation(stand_in.added_to(village), seed=2, replicates=20)
    result = simulation.run("20 hour")
    assert counts(result) == {"usable": 500}  # it saw no talk and no reflection, so leaves those
    people = simulation.individuals("person")
    for outing, who in (WORK, people["extraversion"] > 0.7), (MINGLE, people["extraversion"] < 0.5):
        assert (people["outing"].values[who.values] == outing).mean() > 0.9


def test_a_student_keeps_its_teachers_people_and_is_held_to_it_in_other_worlds(village):
    plan = {"duration": "10 minute", "replicates": 2, "episodes": 2, "seed": 1}
    with serving("1") as server:
        teacher = voice(server, where="number <= 12", decisions="plan", max_tokens=9)
        model, report = ss.surrogates.distil(
            teacher.added_to(village),
            teacher.name,
            report={"duration": "20 hour", "replicates": 2},
            **plan,
        )
    assert counts(ss.run(model, "1 hour", seed=1)) == {"usable": 12}
    assert report.seed != 1 and not any(name.startswith("voice_") for name in report.series)


def test_mistakes_are_explained(village):
    with serving("What?") as server:
        with pytest.raises(ss.ModelError, match="Did you mean 'talk'"):
            voice(server, decisions=["talks"])
        with pytest.raises(ss.ModelError, match="0 usable answers of 25"):
            ss.surrogates.distil(voice(server).added_to(village), "person.voice", duration="10 min")
        with pytest.raises(ss.ModelError, match="before Plan and Talk"):
            village.replace({"person.plan": [ss.people.Plan("person"), voice(server)]})
        with pytest.raises(ss.ModelError, match="nothing to choose"):
            voice(server).added_to(ss.scenarios.load("birth-death"))
    with pytest.raises(ss.ModelError, match="gives no words"):
        Voice("person", VoiceStudent._untrained(4)).transcript(village, seed=1)


def test_a_real_model_plans_for_people(village):
    real = Voice("person", small_model(), where="number <= 3", max_tokens=8)
    said = real.transcript(village, "10 minute", seed=1)
    assert list(said["decision"]) == ["plan"] * 3
    assert "usable" in set(said["outcome"]) <= {"usable", "illegal", "nonsense"}

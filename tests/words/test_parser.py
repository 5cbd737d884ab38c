"""What is made of words, without running anything."""

import tomllib

import pytest
from hypothesis import given, settings, strategies as st
from words.scoring import misses, prompts

import supersim as ss
from supersim.words._animals import ANIMALS
from supersim.words._vocabulary import EVENTS, GRAMMAR, LANDS, vocabulary

imagine = ss.words.imagine


def test_the_prompts_written_beforehand_hold():
    assert len(prompts()) == 40
    assert {label["text"]: wrong for label in prompts() if (wrong := misses(label))} == {}


def test_the_prompts_written_afterwards_hold():
    assert [label["text"] for label in prompts("fresh_prompts.toml") if misses(label)] == []


@pytest.mark.parametrize(
    "wrong",
    [
        {"animals": {"deer": 41}},
        {"absent": ["wolf"]},
        {"years": 21},
        {"events": []},
        {"events": [{"kind": "release", "at": 4}]},
        {"events": [{"kind": "release", "amount": 6}]},
        {"events": [{"kind": "release", "place": "south"}]},
        {"refused": True},
    ],
)
def test_the_score_notices_a_wrong_world(wrong):
    assert misses({"text": "40 deer; release 5 wolves in the north in year 3"} | wrong)


@pytest.mark.parametrize(
    ("words", "number"),
    [
        ("ninety-nine", 99),
        ("a hundred and one", 101),
        ("three thousand two hundred", 3200),
        ("1.5 thousand", 1500),
        ("12,000", 12_000),
        ("half a dozen", 6),
        ("between 40 and 60", 50),
        ("1990", 1990),
        ("20 hungry", 20),
    ],
)
def test_numbers_are_read(words, number):
    assert imagine(f"a field of {words} sheep").model.parameters["sheep.initial"].value == number


@pytest.mark.parametrize(
    ("words", "when"),
    [
        ("a drought in years 3-5", "3 year to 6 year"),
        ("a drought from year 3 until year 5", "3 year to 5 year"),
        ("an 18 month drought in the second year", "1 year to 2.5 year"),
        ("a fire in year 2. Three years later, a drought", "5 year to 6 year"),
        ("no drought until year 5", "5 year to 6 year"),
        ("a drought every summer", "1 Jun to 30 Aug"),
        ("starting in 2001, with a drought in 2004", "2004-01-01 to 2004-12-31"),
    ],
)
def test_times_are_read(words, when):
    processes = imagine(f"a meadow, {words}").model.processes
    assert [p.when for p in processes if p.name.startswith("drought")] == [when]


def test_an_event_that_is_recalled_does_not_happen_twice():
    imagined = imagine("deer, a two-year drought in year 5; after the drought, release 3 lynx")
    assert "a release of 3 lynx, at year 7" in imagined.understood
    assert sum("drought" in p.name for p in imagined.model.processes) == 1


def test_negation_covers_a_list_and_stops_there():
    state = imagine("a meadow with no wolves, foxes or hawks and 30 rabbits").model.state
    assert [name for name, item in state.items() if isinstance(item, ss.Species)] == ["rabbit"]


def test_a_hunter_gets_prey_unless_that_is_ruled_out():
    assert "200 deer, as prey" in imagine("wolves").assumed
    assert "deer" not in imagine("wolves but no deer").model.state


@pytest.mark.parametrize(
    ("words", "ignored"),
    [
        ("release 4 dragons in year 2", "4 dragons"),
        ("an earthquake in year 2", "earthquake"),
        ("a house", "house"),
        ("a fire in year 30, for 10 years", "fire: its time is outside the run"),
        ("a drought in the north", "the north"),
        ("cull 5 unicorns in year 2", "unicorns"),
    ],
)
def test_what_has_no_effect_is_listed(words, ignored):
    imagined = imagine(f"50 deer, {words}")
    assert ignored in " ".join(imagined.ignored)
    assert not any(isinstance(p, ss.management.Harvest) for p in imagined.model.processes)
    assert imagined.model.parameters["deer.initial"].value == 50


@pytest.mark.parametrize(
    "text", ["", "hello", "no wolves", "my computer mouse is broken and needs replacing soon"]
)
def test_text_that_is_no_world_is_refused_with_examples(text):
    with pytest.raises(ss.ModelError, match=r"(?s)no world.*a dry valley"):
        imagine(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a billion wolves", "at most 20,000"),
        ("a forest of 0 by 3 km", "out of range"),
        ("deer, starting on 30 February 2020", "no date"),
        ("deer " * 500, "2,000"),
        (None, "in words"),
    ],
)
def test_what_is_out_of_range_is_refused(text, message):
    with pytest.raises(ss.ModelError, match=message):
        imagine(text)


def test_every_animal_landscape_and_event_makes_a_model():
    names, lands = list(ANIMALS), list(LANDS)
    for k, (land, others) in enumerate(
        zip(lands, [*EVENTS.values(), "fire", "cull"], strict=False)
    ):
        animals = [ANIMALS[name].plural for name in names[k :: len(lands)]]
        verb = others.split()[0].replace("_", " ")
        imagined = imagine(f"a {land} with {', '.join(animals)}. In year 2 {verb} {animals[0]}")
        assert set(names[k :: len(lands)]) <= imagined.model.state.keys()
        assert "own" not in {process["type"] for process in imagined.model.to_dict()["processes"]}


WORDS = st.one_of(
    st.sampled_from(sorted(vocabulary())),
    st.sampled_from(sorted(GRAMMAR)),
    st.sampled_from(
        "0 3 2020 0.001 99999 , . - year years every in no for to release cull".split()
    ),
)


@settings(max_examples=30)
@given(st.lists(WORDS, max_size=14))
def test_any_words_give_a_model_or_a_message(words):
    try:
        imagine("deer " + " ".join(words))
    except ss.ModelError as error:
        assert any(why in str(error) for why in ("no world", "no date", "out of range", "at most"))


def test_the_file_is_the_model_and_its_values_are_marked(tmp_path, command):
    text, path = "a dry valley with deer and a few wolves, and a yeti", tmp_path / "valley.toml"
    assert "Ignored:\n  - yeti" in command(f"imagine '{text}' --out valley.toml")[1]
    model = ss.scenarios.load(path)
    assert model.to_dict() == imagine(text).model.to_dict()
    assert model.parameters["deer.birth"].source == "illustrative"


def test_a_users_file_is_kept(tmp_path, command):
    path = tmp_path / "mine.toml"
    imagine("deer").save(path)
    imagine("deer").save(path)
    path.write_text("mine")
    status, printed = command("imagine deer --out mine.toml")
    assert status == 2 and "exists" in printed
    assert path.read_text() == "mine"
    imagine("deer").save(path, overwrite=True)
    assert "deer" in ss.scenarios.load(path).state
    with pytest.raises(ss.ModelError, match=r"\.toml"):
        imagine("deer").save(tmp_path / "world.txt")


def test_the_prompt_stays_text_in_the_file():
    text = 'a forest, 9 deer"\ncode = "rules.py"\r\n[parameters]\u2028\x00\x7f\\ \ud800 🦌 """'
    data, plain = (tomllib.loads(imagine(words).toml) for words in (text, "a forest, 9 deer"))
    assert "rules.py" in data["doc"]
    assert data | {"doc": ""} == plain | {"doc": ""}

"""A phrase is read rightly, or is listed and has no effect. It is never misread in silence."""

from dataclasses import replace

import pytest

import supersim as ss
from supersim.words._live import request
from supersim.words._parser import parse

SCENE = "a valley with 100 deer and 10 wolves"
UNREAD = [
    "reduce the wolves to 5",
    "relocate 5 wolves",
    "move 5 wolves to the north",
    "vaccinate 20 deer",
    "set the wolves to 5",
    "stop the drought",
    "put out the fire",
    "remove the fence",
    "the drought ends in year 5",
    "hunting is banned in year 3",
    "in year 5 reduce the wolves to 5",
    "In year 5, sell 10 deer and 5 elk",
    "sell 10 deer in 2030",
    "in year 4 the wolves move to the south",
    "double the wolves in year 4",
    "only 50 deer in year 5",
    "remove all but 2 wolves in year 5",
    "remove everything except the deer in year 6",
    "cull the deer down to 20",
    "cull the deer in year 3, leaving 20",
    "cull 0% of the deer",
    "cull 50 deer when they exceed 500",
    "the deer drop to 20 in year 10",
    "rainfall drops by 50% in year 3",
    "a drought in year 2 reduces the deer to 20",
    "the wolves do not die in year 5",
    "a fire everywhere but the north",
    "a drought every year except year 5",
]


@pytest.fixture(scope="module")
def model():
    return ss.words.imagine(SCENE).model


def brief(event):
    number = event.amount.number if event.amount else event.share
    parts = event.kind, event.subject, number and f"{number:g}", event.place and event.place.side
    return " ".join(filter(None, [*parts, event.at and f"@{event.at.elapsed:g}"]))


@pytest.mark.parametrize("words", UNREAD)
def test_what_cannot_be_read_is_listed_whole_and_changes_nothing(words):
    assert parse(f"{SCENE}; {words}") == replace(parse(SCENE), ignored=[words])


@pytest.mark.parametrize("words", UNREAD)
def test_what_cannot_be_read_is_no_order(model, words):
    asked = request(words, model)
    assert asked.events == [] and asked.ignored


@pytest.mark.parametrize(
    ("words", "events"),
    [
        ("ten wolves in the north", ["release wolf 10 north"]),
        ("5 more deer and 2 wolves", ["release deer 5", "release wolf 2"]),
        ("release 2 wolves and vaccinate 20 deer", ["release wolf 2"]),
        ("a drought in 3 years, and a flood the year after", ["drought @3", "flood @4"]),
    ],
)
def test_orders_are_read(model, words, events):
    assert [brief(event) for event in request(words, model).events] == events


@pytest.mark.parametrize(
    ("words", "events"),
    [
        (
            "in year 5 release 10 lynx in the north and 5 bears in the south",
            ["release lynx 10 north @5", "release bear 5 south @5"],
        ),
        ("in year 5 remove the wolves and the deer", ["remove wolf @5", "remove deer @5"]),
        ("in year 5 the wolves and the deer die", ["remove wolf @5", "remove deer @5"]),
        (
            "release 3 foxes, 2 bears and 4 lynx in year 5",
            ["release fox 3 @5", "release bear 2 @5", "release lynx 4 @5"],
        ),
        (
            "remove 25% of the deer and the wolves in year 2",
            ["remove deer 0.25 @2", "remove wolf 0.25 @2"],
        ),
        ("cull the deer by 20 in year 3 and double the wolves in year 4", ["cull deer 20 @3"]),
        ("lynx do not arrive until year 5", ["release lynx @5"]),
        ("after 5 years, 4 lynx", ["release lynx 4 @5"]),
        ("5 hungry bears in year 3", ["release bear 5 @3"]),
        ("no drought or fire, but a flood in year 2", ["flood @2"]),
        ("neither drought nor fire", []),
        ("a fire in year 3 kills 20 deer", ["fire @3"]),
        ("rabbits used to live here", []),
    ],
)
def test_events_are_read_and_leave_the_residents_alone(words, events):
    spec = parse(f"{SCENE}; {words}")
    assert [brief(event) for event in spec.events] == events
    assert spec.animals == parse(SCENE).animals


def test_a_place_that_is_ruled_out_is_not_used():
    spec = parse("50 lizards everywhere except the north")
    assert spec.animals == parse("50 lizards").animals
    assert spec.ignored == ["everywhere except the north"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("it never rains after year 4", "no rain, from year 4, to the end"),
        ("a permanent drought in 2030", "a drought, from 2030-01-01, to the end"),
        ("a drought starts in year 2 and ends in year 5", "a drought, from year 2, for 3 years"),
        ("Half of them die in year 6. A flood the year after.", "a flood, from year 7"),
        ("a fire in year 1; two years later add 3 lynx and 2 bears", "of 2 bears, at year 3"),
    ],
)
def test_times_reach_the_timetable(words, said):
    assert said in "; ".join(ss.words.imagine(f"80 beavers. {words}").understood)


def test_nothing_comes_after_what_never_ends():
    imagined = ss.words.imagine("deer; a drought forever; after the drought, release 3 lynx")
    assert "a run of 20 years" in imagined.assumed
    assert "release: its time is outside the run" in imagined.ignored


def test_people_are_pointed_to_their_scenarios():
    assert "`commons`" in ss.words.imagine("a lake with trout and 30 fishers").ignored[-1]
    with pytest.raises(ss.ModelError, match="`village` and `commons`"):
        ss.words.imagine("a village of 30 people")

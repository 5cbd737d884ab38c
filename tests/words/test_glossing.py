"""A language model's answer is only more words. These models are mocks."""

import pytest

import supersim as ss

TEXT = "a meadow with 40 hoggets, 9 deer and a yeti"
ABLE = "piglets = boar\nspreadsheet = none\ninferno = fire\n"


class Mock:
    def __init__(self, answer):
        self.answer, self.questions = answer, []

    def ask(self, prompt, *, system, max_tokens):
        self.questions.append(prompt)
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def test_what_a_model_adds_is_used_and_shown():
    mock = Mock(ABLE + "40 hoggets = 40 sheep\nyeti = none\nmeadow = desert\ndeer = wolf")
    imagined = ss.words.imagine(TEXT, language_model=mock)
    assert imagined.model.to_dict() | {"doc": ""} == ss.words.imagine(
        "a meadow with 40 sheep, 9 deer"
    ).model.to_dict() | {"doc": ""}
    assert "“40 hoggets” means “40 sheep”, says the language model" in imagined.assumed
    assert imagined.ignored == ("yeti",)


def test_a_model_can_rescue_text_that_would_be_refused():
    imagined = ss.words.imagine("a copse", language_model=Mock(ABLE + "copse = forest"))
    assert "the landscape: forest" in imagined.understood


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (ss.words.NoAnswerError("timeout", "It took too long."), "no answer: timeout"),
        (ss.ModelError("It cannot be loaded."), "cannot be loaded"),
        ("Once upon a time", "failed on words"),
        ("piglets = deer\nspreadsheet = deer\ninferno = deer\nyeti = deer", "failed on words"),
        (ABLE + "yeti = __import__('os')", "added nothing"),
        (ABLE + "yeti = sasquatch", "added nothing"),
        (ABLE + "yeti = no deer", "added nothing"),
        (ABLE + "40 hoggets = 500 deer", "added nothing"),
        (ABLE + "40 hoggets = 4000 sheep", "added nothing"),
    ],
)
def test_a_fault_or_nonsense_gives_the_plain_world_and_says_so(answer, why):
    plain, imagined = ss.words.imagine(TEXT), ss.words.imagine(TEXT, language_model=Mock(answer))
    assert imagined.model.to_dict() == plain.model.to_dict()
    assert imagined.ignored == plain.ignored
    assert "plain parser" in imagined.assumed[0] and why in imagined.assumed[0]


def test_an_endpoints_address_stays_out_of_the_file():
    fault = ss.words.NoAnswerError("unreachable", "http://models.example/v1 did not answer.")
    toml = ss.words.imagine(TEXT, language_model=Mock(fault)).toml
    assert "unreachable" in toml and "models.example" not in toml


def test_a_model_is_not_asked_when_all_was_understood():
    ss.words.imagine("9 deer", language_model=(mock := Mock("")))
    assert mock.questions == []

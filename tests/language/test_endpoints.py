"""A language model behind a url: its answers, its faults, its cache and its key."""

import pickle
import socket
import sqlite3
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.utils import formatdate
from itertools import count

import pytest
from language.chat_server import SILENCE, TRICKLE, Clock, completion, serving

import supersim as ss
from supersim.learned.language import _language_model
from supersim.words import LanguageModel, NoAnswerError

KEY = "made-up-key-0123456789"


@pytest.fixture(autouse=True)
def own_cache_and_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERSIM_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SUPERSIM_API_KEY", raising=False)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(_language_model, "time", clock := Clock())
    return clock


def failure(model, prompt="Hello?", **options):
    with pytest.raises(NoAnswerError) as caught:
        model.ask(prompt, **options)
    return caught.value


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_a_question_follows_the_protocol(ending, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(" Héllo.\n") as server:
        model = LanguageModel("m", url=server.url + ending)
        assert model.ask("Hello?", system="Be brief.", max_tokens=9) == "Héllo."
    (request,) = server.requests
    assert "Authorization" not in request.pop("headers")
    assert request == {
        "path": "/v1/chat/completions",
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hello?"},
        ],
        "max_tokens": 9,
        "temperature": 0,
    }


def test_a_server_that_rejects_max_tokens_is_asked_in_the_newer_way():
    with serving(lambda _: 400 if "max_tokens" in server.requests[-1] else "Yes.") as server:
        assert LanguageModel("m", url=server.url).ask("Hello?", max_tokens=9) == "Yes."
    assert server.requests[-1]["max_completion_tokens"] == 9


FAULTS = {
    "silence": (SILENCE, "timeout"),
    "trickle": (TRICKLE, "timeout"),
    "429": (429, "rate_limit"),
    "500": (500, "unreachable"),
    "400": (400, "refusal"),
    "401": (401, "refusal"),
    "filtered": (completion("", finish_reason="content_filter"), "refusal"),
    "html": (b"<html>", "malformed"),
    "no choices": (b'{"choices": []}', "malformed"),
    "deep": (b"[" * 100_000, "malformed"),
    "no text": (completion(None), "malformed"),
    "empty": (" ", "malformed"),
    "huge": ("a" * 2_000_000, "malformed"),
}


@pytest.mark.parametrize(("reply", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_raised_with_its_cause(reply, cause):
    with serving(reply) as server:
        model = LanguageModel("m", url=server.url, timeout=0.2 if cause == "timeout" else 60)
        assert failure(model).cause == cause


def test_a_port_where_nothing_listens_is_unreachable():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        model = LanguageModel("m", url=f"http://127.0.0.1:{held.getsockname()[1]}/v1")
        assert failure(model).cause in ("unreachable", "timeout")  # macOS lets it hang


def test_a_failing_server_is_left_alone_and_later_asked_what_was_not_sent(clock):
    with serving(500) as server:
        model = LanguageModel("m", url=server.url, timeout=60)
        assert {failure(model, f"{k}?").cause for k in range(10)} == {"unreachable"}
        assert len(server.requests) == 3
        server.reply, clock.now = "Yes.", 601
        assert model.ask("9?", retry=False) == "Yes."


@pytest.mark.parametrize(
    ("status", "header", "times"),
    [
        (429, "30", [0, 30, 60, 90]),
        (503, "30", [0, 30, 60, 90]),
        (429, None, [0, 1, 3, 7]),
        (429, "soon", [0, 1, 3, 7]),
        (429, "-5", [0, 1, 3, 7]),
        (429, "3600", [0]),
        (429, "9" * 400, [0]),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_busy_server_is_tried_a_few_times_after_the_wait_that_it_asks(
    clock, status, header, times
):
    seen, busy = [], (status, b"", {"Retry-After": header} if header else {})
    with serving(lambda _: seen.append(clock.now) or busy) as server:
        failure(LanguageModel("m", url=server.url))
    assert seen == times


def test_a_wait_may_be_a_date(clock):
    busy = 429, b"", {"Retry-After": formatdate(time.time() + 100, usegmt=True)}
    with serving(lambda _: "Yes." if clock.now else busy) as server:
        assert LanguageModel("m", url=server.url).ask("Hello?") == "Yes."
    assert 10 < clock.now <= 100


def test_no_other_question_is_sent_during_a_long_wait(clock):
    with serving((429, b"", {"Retry-After": "3600"})) as server:
        model = LanguageModel("m", url=server.url)
        assert failure(model, "One?").cause == failure(model, "Two?").cause == "rate_limit"
        assert len(server.requests) == 1
        server.reply, clock.now = "Yes.", 3601
        assert model.ask("Two?", retry=False) == "Yes."


@pytest.mark.parametrize("status", [401, 403, 404, 429])
def test_a_question_that_was_turned_away_is_not_kept(status):
    with serving(status) as server:
        failure(LanguageModel("m", url=server.url))
        server.reply = "Yes."
        assert LanguageModel("m", url=server.url).ask("Hello?", retry=False) == "Yes."


def test_a_question_is_kept_only_if_it_was_sent(tmp_path):
    with socket.socket() as held, serving(SILENCE) as server:
        held.bind(("127.0.0.1", 0))
        failure(LanguageModel("m", url=f"http://127.0.0.1:{held.getsockname()[1]}", timeout=1))
        failure(LanguageModel("m", url=server.url, timeout=1), "Sent?")
    with closing(sqlite3.connect(tmp_path / "answers.sqlite")) as file:
        assert file.execute("SELECT prompt FROM failures").fetchall() == [("Sent?",)]


def test_an_older_cache_gives_its_answers_but_not_its_failures(tmp_path):
    with serving("Then.") as server:
        model = LanguageModel("m", url=server.url)
        model.ask("One?"), model.ask("Two?")
        with closing(sqlite3.connect(tmp_path / "answers.sqlite")) as file, file:
            file.execute("DROP TABLE failures")
            file.execute("UPDATE answers SET failure = 'rate_limit' WHERE prompt = 'Two?'")
        server.reply = "Now."
        assert [model.ask(p, retry=False) for p in ("One?", "Two?")] == ["Then.", "Now."]


@pytest.mark.parametrize("text", ["", "\n", None])
def test_an_answer_cut_off_before_it_began_names_max_tokens(text):
    with serving(completion(text, finish_reason="length")) as server:
        assert "max_tokens=9" in str(failure(LanguageModel("m", url=server.url), max_tokens=9))


def test_a_question_keeps_its_first_answer_and_no_other_question_gets_it():
    numbers = count()
    with serving(lambda _: str(next(numbers))) as server:
        model = LanguageModel("m", url=server.url)
        with ThreadPoolExecutor(4) as threads:
            assert set(threads.map(model.ask, ["Hello?"] * 8)) == {"0"}
        assert pickle.loads(pickle.dumps(model)).ask("Hello?") == "0"
        others = [
            model.ask("Hello!"),
            model.ask("Hello?", system="Be brief."),
            model.ask("Hello?", max_tokens=5),
            LanguageModel("n", url=server.url).ask("Hello?"),
            LanguageModel("m", url=server.url + "/other").ask("Hello?"),
            LanguageModel("m", url=server.url, cache=False).ask("Hello?"),
        ]
    assert others == list("123456")


def test_a_failure_repeats_until_it_is_retried():
    with serving(500) as server:
        model = LanguageModel("m", url=server.url)
        failure(model)
        server.reply = "Yes."
        assert failure(model, retry=False).cause == "unreachable"
        assert model.ask("Hello?") == model.ask("Hello?", retry=False) == "Yes."
    assert len(server.requests) == 2


def test_a_key_is_sent_and_never_written_even_if_the_server_echoes_it(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with serving(f"Your key is {KEY}.") as server:
        model = LanguageModel("m", url=f"{server.url}?token=other-{KEY}", key_variable="MY_KEY")
        answer = model.ask("Who am I?")
        server.reply = 401, f"Wrong key: {KEY}".encode(), {}
        told = "".join(traceback.format_exception(failure(model)))
    assert server.requests[0]["headers"]["Authorization"] == f"Bearer {KEY}"
    assert server.requests[0]["path"].endswith(f"?token=other-{KEY}")
    kept = (tmp_path / "answers.sqlite").read_bytes().decode(errors="replace")
    assert "Your key is [key]." in kept
    assert KEY not in answer + told + kept + repr(model)


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_not_followed(status, monkeypatch):
    monkeypatch.setenv("SUPERSIM_API_KEY", KEY)
    with serving("Yes.") as other, serving((status, b"", {"Location": other.url})) as server:
        assert "redirect" in str(failure(LanguageModel("m", url=server.url)))
    assert other.requests == []


def test_a_misplaced_key_is_refused_and_not_quoted(monkeypatch):
    monkeypatch.setenv("TWO_LINES", f"{KEY}\nmore")
    with serving("Yes.") as server:
        for options, message in [
            ({"url": server.url.replace("//", f"//me:{KEY}@")}, "password"),
            ({"url": KEY}, "must look like"),
            ({"key_variable": KEY}, "not the key itself"),
            ({"key_variable": KEY.replace("-", "_")}, "not set"),
            ({"key_variable": "TWO_LINES"}, "holds a space"),
        ]:
            with pytest.raises(ss.ModelError, match=message) as caught:
                LanguageModel("m", **{"url": server.url} | options).ask("Hello?")
            assert "0123456789" not in str(caught.value)
    assert server.requests == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": ""}, "needs a name"),
        ({"timeout": "5 s"}, "in seconds"),
        ({"timeout": 0}, "in seconds"),
        ({"cache": 3}, "file's path"),
        ({"url": "localhost/v1"}, "must look like"),
    ],
)
def test_a_bad_argument_is_refused(options, message):
    with pytest.raises(ss.ModelError, match=message):
        LanguageModel(**{"name": "m"} | options)


def test_another_kind_of_file_is_not_taken_for_a_cache(tmp_path):
    (path := tmp_path / "counts.csv").write_text("year,hares\n" * 100)
    with pytest.raises(ss.ModelError, match="Name another file"):
        LanguageModel("m", cache=path).ask("Hello?")
    assert path.read_text() == "year,hares\n" * 100

"""A language model behind a url: its answers, its faults, its cache and its key."""

import pickle
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import pytest
from language.chat_server import SILENCE, TRICKLE, completion, serving

import supersim as ss
from supersim.language import _language_model
from supersim.words import LanguageModel, NoAnswerError

KEY = "made-up-key-0123456789"


@pytest.fixture(autouse=True)
def own_cache_and_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERSIM_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("SUPERSIM_API_KEY", raising=False)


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


def test_a_failing_server_is_left_alone_and_later_tried_again(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(_language_model, "time", clock)
    with serving(429) as server:
        model = LanguageModel("m", url=server.url, timeout=60)
        assert {failure(model, f"{k}?").cause for k in range(10)} == {"rate_limit"}
        assert len(server.requests) == 3
        server.reply, clock.monotonic = "Yes.", lambda: 601
        assert model.ask("Now?") == "Yes."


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
    with serving(429) as server:
        model = LanguageModel("m", url=server.url)
        failure(model)
        server.reply = "Yes."
        assert failure(model, retry=False).cause == "rate_limit"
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

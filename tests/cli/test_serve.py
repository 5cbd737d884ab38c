"""What `supersim serve` hands to Panel. No socket is opened."""

from unittest.mock import Mock

import panel as pn
import pytest

import supersim as ss


@pytest.fixture
def get_server(monkeypatch):
    monkeypatch.setattr(pn.io.server, "get_server", made := Mock())
    return made


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--port 70000", "--port must be"),
        ("--seed -1", "--seed must be"),
        ("--max-visitors 0", "--max-visitors must be"),
        ("--max-worlds 0", "--max-worlds must be"),
        ("--max-minutes 0", "--max-minutes must be"),
        ("--basic-auth ''", "password is empty"),
        ("--allow-websocket-origin http://localhost:80", "HOST:PORT"),
    ],
)
def test_a_mistake_serves_nothing(command, get_server, flags, words):
    status, text = command(f"serve birth-death {flags}")
    assert status == 2 and words in text and not get_server.called


def test_the_address_that_is_printed_works_beside_another_origin(command, get_server):
    assert command("serve birth-death --port 5010 --allow-websocket-origin localhost:80")[0] == 0
    assert {"localhost:5010", "localhost:80"} <= set(
        get_server.call_args.kwargs["websocket_origin"]
    )


def test_a_result_of_several_models_is_served_with_them_as_references(
    command, monkeypatch, get_server
):
    model = ss.scenarios.load("birth-death")
    variants = {"usual": model, "barren": model.with_params({"animal.birth": 0})}
    ss.run(variants, "1 year", seed=1, out="a.nc").close()
    monkeypatch.setattr(ss.viz, "serve", serve := Mock())
    assert command("serve a.nc")[0] == 0
    dashboard = serve.call_args.args[0]["a.nc"]
    assert list(dashboard._result.variant) == list(dashboard._references) == ["usual", "barren"]
    assert (
        dashboard._model.parameters["animal.birth"].value == model.parameters["animal.birth"].value
    )

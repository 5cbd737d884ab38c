"""A signal ends a rule or a law that would loop for ever, and leaves Python fit for use."""

import os
import signal
import threading

import pytest
import xarray as xr

import supersim as ss

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def tries(me, need):
    count = 0
    while ss.uniform(me) > need:
        count += 1
    return count


def searches(me, p, world):
    me.tries += tries(me, p.need if world.time >= p.onset else 1.0)


def ponders(me, p, world):
    for _ in range(1 if p.need > 0 else 10**17):
        me.tries += ss.uniform(me)


def hares(function=searches, number=4, need=1.0):
    return ss.Model(
        step="1 day",
        state=[ss.Species("hare", initial=number, traits={"tries": ss.Trait()})],
        processes=[ss.rule("hare", need=need, onset="0 day")(function)],
    )


@pytest.fixture
def interrupt():
    """Sends a signal once a loop has been going for a while. No worker may outlive the test."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    main = threading.get_ident()
    yield lambda number=signal.SIGINT: threading.Timer(
        0.7, signal.pthread_kill, (main, number)
    ).start()
    signal.signal(signal.SIGINT, handler)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("supersim")]


@pytest.mark.parametrize(
    ("function", "number", "how"),
    [
        (searches, 4, {"threads": 1}),
        (ponders, 4, {"threads": 1}),
        (searches, 4, {"debug": True}),
        (searches, 70_000, {"threads": 3}),
        (searches, 70_000, {"threads": 2, "replicates": 4}),
    ],
)
def test_ctrl_c_ends_an_endless_rule(function, number, how, interrupt):
    before = ss.run(hares(function, 4 if "debug" in how else number), "1 day", seed=1, **how)
    interrupt()
    with pytest.raises(KeyboardInterrupt):
        ss.run(hares(function, number, need=-1.0), "1 day", **how)
    xr.testing.assert_identical(ss.run(hares(function, number), "1 day", seed=1, **how), before)


def test_an_interrupted_simulation_does_not_go_on(interrupt):
    live = ss.Simulation(hares())
    live.step()
    live.set("hare.need", -1.0)
    interrupt()
    with pytest.raises(KeyboardInterrupt):
        live.step()
    with pytest.raises(ss.ModelError, match="stopped within a step"):
        live.step()


def test_ctrl_c_ends_an_endless_law(interrupt):
    @ss.rates(rate="1 /day", factor=2.0)
    def doubles(du, u, p):
        level = p.factor
        while level == 1:
            level = level * p.factor
        du.algae += p.rate * level

    model = ss.Model(state=[ss.Field("algae")], processes=[doubles])
    ss.run(model, "1 day")
    model = model.with_params({"doubles.factor": 1.0})
    interrupt()
    with pytest.raises(KeyboardInterrupt):
        ss.run(model, "1 day")


def test_one_worlds_error_ends_anothers_endless_loop(set_thresholds):
    set_thresholds(chunk_bytes=1)

    def gambles(me, p, world):
        me.tries = tries(me, 1 // int(p.need - 1) if p.need > 0 else p.need)

    with pytest.raises(ss.ModelError, match="Division by zero"):
        ss.run(hares(gambles), "1 day", sweep={"hare.need": [-1.0, 1.0]}, threads=2)


@pytest.mark.parametrize("threads", [1, 2])
def test_sigterm_saves_no_step_that_has_not_ended(threads, interrupt, tmp_path, set_thresholds):
    set_thresholds(chunk_bytes=1, grace_seconds=0.1)
    how = {"seed": 1, "replicates": 2, "threads": threads, "record": "hare.tries.total"}
    model = hares(need=-1.0).with_params({"hare.onset": "3 day"})
    ss.run(model, "2 day", checkpoint=tmp_path, **how)
    saved = {path: path.read_bytes() for path in tmp_path.rglob("state-*")}
    interrupt(signal.SIGTERM)
    with pytest.raises(SystemExit, match="143") as stop:
        ss.run(model, "5 day", checkpoint=tmp_path, **how)
    assert "within a step" in stop.value.__notes__[0]
    assert (tmp_path / "checkpoint.json").read_text().count('"steps": 2') == 2
    assert {path: path.read_bytes() for path in tmp_path.rglob("state-*")} == saved

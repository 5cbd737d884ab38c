"""The dashboard's parts, without a browser."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
import xarray as xr
from bokeh.document import Document
from panel.io import document as panel_document
from pyviz_comms import Comm

import supersim as ss
from supersim.viz._dashboard import _server
from supersim.viz._dashboard.controls import _job
from supersim.viz._dashboard.controls._screen import FrameBuilder
from supersim.viz._dashboard.controls._session import Limits, Session
from supersim.viz._dashboard.controls._sliders import span_of
from supersim.viz._dashboard.views._compare import CompareView
from supersim.viz._dashboard.views._experiment import _proposed
from supersim.viz._dashboard.views._fitting import FitView
from supersim.viz._dashboard.views._replay import _opened
from supersim.viz._dashboard.world._commands import Commands
from supersim.viz._dashboard.world._follow_camera import FollowCamera, FollowSettings
from supersim.viz._dashboard.world._scene import DisplaySettings
from supersim.viz._dashboard.world._script import script
from supersim.viz._dashboard.world._world import LiveWorld
from supersim.viz.plots._style import Palette


@pytest.mark.parametrize("name", ss.scenarios.names())
def test_every_scenario_gets_a_page_that_shows_its_world(name):
    dashboard = ss.viz.dashboard(model := ss.scenarios.load(name))
    page = dashboard.__panel__()
    for part in (page, *page._panels[1:]):
        part.get_root()
    (session,) = dashboard._sessions
    player = session.shared["player"]
    player.step()
    session._workers["world"].submit(int).result()
    assert player.screen.frame["step"] == 1, session.notice.object
    assert len(player.screen.frame["scenes"]) == (model.grid is not None)
    for p in (p for p in model.parameters.values() if not isinstance(p.value, str)):
        low, high, _ = span_of(p)
        model.with_params({p.name: low}), model.with_params({p.name: high})
        for value in _proposed(model, p.name):
            model._checked(p.name, value)
    session.close()


def managed():
    return ss.Model(
        grid=ss.Grid((6, 8), cell="1 km", origin=(340_000, 3_900_000)),
        step="1 week",
        start="2001-01-01",
        state=[ss.Field("moss", initial=np.ones((6, 8)), low=None), ss.Species("vole", initial=90)],
        processes=[
            ss.organisms.BirthDeath("vole", birth="3 /year", death="2 /year"),
            ss.management.Harvest("vole", fraction=0.3, when="1 Dec"),
        ],
    )


@pytest.mark.parametrize(
    "model", [managed(), ss.scenarios.load("lotka-volterra")], ids=["dated", "rates"]
)
def test_a_script_repeats_any_model(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = LiveWorld(model, 3, "1 GB")
    edits = [("set", "hare.growth", 0.3), ("set", "lynx", 9)]
    if model.grid:
        edits = [("trigger", "vole.harvest"), ("trigger", "vole.harvest"), ("release", "vole", 5)]
    for number, edit in enumerate(edits):
        world.intervene(*edit)
        if number == 1:
            world.toggle_fork()
        for _ in range(7):
            world.step()
    exec(script(world, None), found := {})
    seen = world.result()
    xr.testing.assert_equal(found["result"][list(seen)], seen)


def uploaded(model, text, time=""):
    """The views Compare and Fit after an upload, and the duration that covers the counts."""
    session, asked = Session(model, 1, Limits()), []
    session.shared["run"], session.submit = asked.append, lambda job, then, worker: then(job())
    compare, fitting = CompareView(session), FitView(session)
    compare._received("counts.csv", text.encode())
    compare._columns["time"].value = time
    return compare, fitting, asked[-1]


@pytest.mark.parametrize("time", ["", "Week"])
def test_counts_are_placed_in_the_unit_that_their_heading_names(time):
    model = ss.scenarios.load("wolf-sheep", size=12)
    _, fitting, duration = uploaded(model, "Week,sheep\n0,9\n3,20\n", time)
    assert duration == "21 day" and fitting._study()[1]._time_unit == "week"


def test_a_mixed_column_stops_an_upload_only_if_the_model_has_its_series():
    model, text = (
        ss.scenarios.load("wolf-sheep", size=12),
        "day,sheep,{}\n0,9,1\n3,20,NA yet\n5,9,2\n",
    )
    assert uploaded(model, text.format("rain"))[2] == "5 day"
    with pytest.raises(ss.ModelError, match=r"counts\.csv, line 3, column 'wolf'"):
        uploaded(model, text.format("wolf"))


def test_counts_are_compared_with_the_series_and_the_start_of_a_fit():
    text = "date,in_bed\n1978-01-22,3\n1978-01-25,76\n"
    compare, _, duration = uploaded(ss.scenarios.load("epidemic"), text)
    assert (compare._output.value, duration) == ("infected.total", "4 day")  # it leads by a day


def test_uploaded_new_cases_are_matched_to_the_infections():
    model = ss.scenarios.load("epidemic")
    _, fitting, _ = uploaded(model, "week,New cases\n1,3\n2,20\n3,76\n")
    assert list(ss.inference.validate(*fitting._study(), seed=1).observed) == ["infection.cases"]
    _, fitting, _ = uploaded(model, "week,cases\n1,3\n2,20\n3,76\n")
    with pytest.raises(ss.ModelError, match="Choose the column"):
        fitting._study()


def test_the_places_of_uploaded_sites_reach_the_fit():
    rows = (f"2001-0{k}-01,p{x},{x},3901500,{k}" for k in (2, 3, 4) for x in (340_500, 343_500))
    _, fitting, _ = uploaded(managed(), "\n".join(["date,site,x,y,vole", *rows]))
    assert ss.inference.validate(*fitting._study(), seed=1).observed["vole"].shape == (3, 2)


def test_a_big_population_becomes_a_density_image_in_its_own_colour():
    model = managed().with_params({"vole.initial": 50_000})
    world, palette = LiveWorld(model, 1, "1 GB"), Palette(model.to_dict())
    world.intervene("remove", "vole", near=(340_500, 3_900_500), radius=800)
    (scene,) = FrameBuilder(model, palette).frame(world, DisplaySettings("moss", ["vole"], []))[
        "scenes"
    ]
    crowd = scene["layers"][1]
    levels = crowd["levels"].reshape(crowd["shape"])
    assert scene["dots"] == [] and levels[-1, 0] == 0 and levels[0].min() > 150
    assert "#" + crowd["colours"][-1:].tobytes()[:3].hex() == palette["vole"].lower()


@pytest.mark.parametrize("harm", ["link", "external", "bomb"])
def test_an_uploaded_result_cannot_reach_other_files_or_fill_the_memory(harm, tmp_path):
    with h5py.File(data := io.BytesIO(), "w") as file:
        if harm == "link":
            file["a"] = h5py.ExternalLink(str(tmp_path / "other.nc"), "/a")
        elif harm == "external":
            file.create_dataset("a", (8,), "u1", external=[(str(tmp_path / "other"), 0, 8)])
        else:
            file.create_dataset("a", (10**6, 10**6), "f8", chunks=(100, 100))
    with pytest.raises(ss.ModelError, match="too large" if harm == "bomb" else "links"):
        _opened("a.nc", data.getvalue(), 1e8)


def test_a_change_that_is_queued_while_another_is_sent_still_arrives(monkeypatch):
    """Panel alone keeps the second, since the end of the first write says that none is waiting."""

    class Connection:
        _socket, protocol = object(), SimpleNamespace(create=lambda kind, events: events[0])

    async def open_and_change():
        document, connection, sent, is_done = Document(), Connection(), [], asyncio.Event()

        async def write(message):
            sent.append(message)
            if message == "first":
                panel_document.schedule_write_events(document, [connection], ["second"])
            else:
                is_done.set()

        monkeypatch.setitem(
            panel_document.extra_socket_handlers, object, lambda _, msg: [write(msg)]
        )
        session = Session(managed(), 1, Limits())
        session._document = document
        panel_document.schedule_write_events(document, [connection], ["first"])
        await asyncio.wait_for(is_done.wait(), 20)
        session.close()
        return sent

    # Playwright may hold a running loop on this thread.
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(asyncio.run, open_and_change()).result() == ["first", "second"]


def test_a_tab_is_sent_when_it_is_first_chosen_and_then_stays():
    page = ss.viz.dashboard(managed()).__panel__()
    tabs = page[-1]
    assert [len(holder) for holder in tabs] == [1] + [0] * (len(tabs) - 1)
    for chosen in (1, 0, 1):
        tabs.active = chosen
    assert [holder.objects for holder in tabs][:3] == [page._panels[:1], page._panels[1:2], []]
    page._session.close()


def test_a_page_that_cannot_be_made_ends_its_session(monkeypatch):
    monkeypatch.setattr(_server, "page", page := Mock(side_effect=KeyError))
    with pytest.raises(KeyError):
        ss.viz.dashboard(managed()).__panel__()
    assert not page.call_args.args[0].is_open


def test_a_job_that_waits_its_turn_keeps_its_time_and_is_not_started_twice(monkeypatch):
    clock, done = SimpleNamespace(now=0.0), []

    def acquire(timeout):
        clock.now += 400
        return clock.now > 1000

    monkeypatch.setattr(_job, "_TURNS", Mock(acquire=acquire))
    monkeypatch.setattr(_job, "time", SimpleNamespace(monotonic=lambda: clock.now))
    session, queued = Session(managed(), 1, Limits(minutes=10)), []
    session.submit = lambda work, then, **options: queued.append((work, then))
    job = _job.Job(session, "fit", {})
    for _ in range(2):
        job.start(job.check, done.append)
    assert "still running" in session.notice.object
    [(work, then)] = queued
    then(work())
    assert done == [None]
    clock.now += 601
    with pytest.raises(Exception, match="stopped after the 10 minutes"):
        job.check()


def test_one_who_has_taken_over_an_animal_is_told_of_commands_that_fall_due():
    world = LiveWorld(ss.scenarios.load("wolf-sheep", size=12), 1, "1 GB")
    Commands(world).run("release 3 wolves in 1 day")
    follower, display = FollowCamera(), DisplaySettings("", [], [])
    follower.choose(
        world, display, FollowSettings("sheep", "top", "classical", None, False), skip=False
    )
    follower.advance(world, set())
    assert [follower.picture(display)[1]["reports"] for _ in range(2)] == ["Released 3 wolves.", ""]


def test_a_notebooks_page_changes_only_once_its_browser_has_connected():
    """Panel retries each earlier change on a timer of its own, so the last may not come last."""

    async def show():
        dashboard = ss.viz.dashboard(ss.scenarios.load("birth-death"))
        dashboard.__panel__().get_root(Document(), comm := Comm())
        (session,) = dashboard._sessions
        await asyncio.sleep(0.3)
        before, comm._comm = session.notice.object, Mock()
        async with asyncio.timeout(180):
            while "Press Play" not in (session.notice.object or ""):
                await asyncio.sleep(0.05)
        session.close()
        return before

    assert not asyncio.run(show())

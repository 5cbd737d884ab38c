"""The served page and the notebook's, driven in Chromium. $SUPERSIM_SHOTS collects screenshots."""

import os
import re
import runpy
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import nbformat
import psutil
import pytest
import xarray as xr
from browser import HOW, Visitor, chromium, listening, until
from playwright.sync_api import expect

import supersim as ss

MARKUP = "<img src=x onerror=alert(1)>"
# Starting a server is slow, so the one that tests share has three more pages than `supersim serve`.
GALLERY = """
import supersim as ss
from supersim.cli import main
from supersim.viz._dashboard import _server

more = {
    "forager-student": ss.scenarios.load("foraging", brain="student"),
    "sheep-student": ss.scenarios.load("wolf-sheep", dynamics="student", size=32),
    "imagined": ss.words.imagine("a valley with 300 deer and 4 wolves").model,
}
dashboards, serve = {name: ss.viz.dashboard(model) for name, model in more.items()}, _server.serve
_server.serve = lambda usual, **options: serve(usual | dashboards, **options)
main()
"""


def serving(program, *flags, **options):
    command = [sys.executable, "-c", program, "serve", "--port", "{port}", *flags]
    return listening(command, **options)


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        if found is None:
            pytest.skip(HOW)
        yield found


@pytest.fixture(scope="module")
def gallery():
    with serving(GALLERY, "--max-upload", "1 MB", "--max-worlds", "500") as url:
        yield url


@pytest.fixture
def visit(browser):
    visitors = []

    def arrive(url):
        visitors.append(visitor := Visitor(browser, url))
        visitor.page.on("dialog", lambda dialog: visitor.faults.append("a script ran"))
        return visitor

    yield arrive
    for visitor in visitors:
        visitor.context.close()
        assert visitor.faults == []


def shoot(visitor, name):
    if folder := os.environ.get("SUPERSIM_SHOTS"):
        visitor.page.wait_for_timeout(1500)
        visitor.page.screenshot(path=Path(folder, f"{name}.png"))


def run_script(path):
    with chdir(path.parent):
        runpy.run_path(str(path))


def plotted(visitor, column):
    """Whether some plot on the page holds these values."""
    return visitor.page.evaluate(
        """wanted => [...Bokeh.documents[0].all_models].some((model) =>
        model.type == "ColumnDataSource"
        && Object.values(model.data).some((values) => String([...values]) == String(wanted)))""",
        column,
    )


def test_a_whole_visit_is_repeated_by_its_script(gallery, visit, tmp_path):
    me = visit(gallery)
    expect(me.page.get_by_role("link")).to_have_count(len(ss.scenarios.names()) + 3)
    shoot(me, "gallery")
    me.page.get_by_role("link", name=re.compile("^wolf-sheep")).click()
    me.told("Press Play")
    me.play(30)
    me.click_map()
    expect(me.page.locator(".words")).to_contain_text("energy")
    shoot(me, "watch")
    me.press("Fork")
    me.told("Forked")
    me.page.locator(".slider-wolf-gain .noUi-base").click(position={"x": 15, "y": 3})
    me.told("wolf.gain is now")
    me.press("Release")
    me.choose("subject", "wolf")
    me.click_map()
    me.told("Released 10 wolf")
    me.play(8)
    for tool, said in (("Remove", "Removed wolf there"), ("Paint", "Set grass")):
        me.press(tool)
        me.click_map(200, 200)
        me.told(said)
    me.play(12)
    shoot(me, "fork")

    me.open("Experiment")
    me.choose("swept", "sheep.gain")
    me.type("replicates", "8")
    me.press("Run")
    me.told("Ran 24 worlds")
    expect(me.page.get_by_text("Paired difference from sheep.gain = 5")).to_be_visible()
    shoot(me, "experiment")
    me.open("Compare")
    me.upload("counts.csv", f"day;{MARKUP};Sheep\n0;1;1000,5\n10;2;3900\n40;3;700\n".encode())
    me.until(lambda: plotted(me, [1000.5, 3900, 700]))
    shoot(me, "compare")
    me.choose("counts-of", MARKUP)
    expect(me.page.locator(".comparison").get_by_text(MARKUP)).to_be_visible()

    me.open("Take it home")
    names = ("Script", "Watched result", "Experiment result", "Scenario file")
    script, watched, experiment, scenario = (me.download(name, tmp_path) for name in names)
    shoot(me, "downloads")
    run_script(script)
    for path in (watched, experiment):
        seen, again = map(xr.load_dataset, (path, path.with_stem(f"{path.stem}-repeated")))
        xr.testing.assert_equal(again[list(seen)], seen)
    wolves = xr.load_dataset(watched)["wolf.total"][:, 0]
    assert wolves.time[-1] == me.step and wolves[0, -1] != wolves[1, -1]
    assert ss.scenarios.load(scenario).parameters["wolf.gain"].value < 13


def test_two_visitors_never_share_a_model(gallery, visit):
    one, other = (visit(f"{gallery}/birth-death") for _ in range(2))
    one.told("Press Play")
    one.type("slider-animal-death", "0.25")
    one.told("animal.death is now 0.25")
    one.press("Step")
    one.until(lambda: one.step == 1)
    other.told("Press Play")
    late = visit(f"{gallery}/birth-death")
    for visitor in (other, late):
        visitor.until(lambda: visitor.step == 0)  # noqa: B023
        expect(visitor.page.locator(".slider-animal-death input")).to_have_value("0.4")


COUNTING = """
import gc, pathlib, sys, threading, time
import supersim as ss
from supersim.cli import main

def count():
    while not pathlib.Path("begin").exists():  # a count walks the whole heap
        time.sleep(0.1)
    while True:
        gc.collect()
        worlds = sum(type(item) is ss.Simulation for item in gc.get_objects())
        busy = any(thread.name.startswith("supersim") for thread in threading.enumerate())
        pathlib.Path("alive").write_text(f"{worlds} {busy}")
        time.sleep(2)

pathlib.Path("alive").touch()
threading.Thread(target=count, daemon=True).start()
main()
"""


def test_a_password_guards_the_page_and_a_visitor_who_leaves_is_freed(visit, tmp_path):
    flags = ["wolf-sheep", "--option", "size=40", "--basic-auth", "lichen"]
    with serving(COUNTING, *flags, cwd=tmp_path) as url:
        port = int(url.rpartition(":")[2])
        sockets = (c for p in psutil.Process().children() for c in p.net_connections())
        assert {c.laddr.ip for c in sockets if c.laddr.port == port} == {"127.0.0.1"}
        me = visit(url)
        assert "/login" in me.page.url
        me.faults.clear()  # Panel's own form asks for a font
        me.page.fill("[name=username]", "a")
        me.page.fill("[name=password]", "lichen")
        me.page.press("[name=password]", "Enter")
        me.told("Press Play")
        me.press("Play")
        me.open("Experiment")
        me.type("duration", "1000 year")
        me.press("Run")
        me.told("Running the experiment")
        (tmp_path / "begin").touch()
        until(lambda: (tmp_path / "alive").read_text() == "1 True")
        me.context.close()
        until(lambda: (tmp_path / "alive").read_text() == "0 False")


def test_each_mishap_shows_a_message_and_the_page_goes_on(gallery, visit):
    me = visit(f"{gallery}/birth-death")
    me.told("Press Play")
    me.type("slider-animal-death", "-1")
    me.told("must be 0 /year or more")
    me.type("slider-animal-death", "30")
    me.told("is now 30")
    me.press("Play")
    me.told("animal died out")
    me.open("Compare")
    me.upload(f"{MARKUP}.csv", b"\0\1\2\3" * 100)
    me.told(MARKUP)
    me.upload("big.csv", b"1," * 600_000)
    me.told("an upload may be 1 MB")
    me.open("Saved result")
    me.upload("model.py", b"print('hello')")
    me.told("model.py is damaged, or is not a result")
    me.open("Experiment")
    me.type("replicates", "501")
    me.press("Run")
    me.told("may have 500")
    me.type("replicates", "500")
    me.type("duration", "1000000 year")
    me.press("Run")
    me.told("Running the experiment")
    me.press("Cancel")
    me.told("cancelled")
    me.open("Watch")
    me.press("Reset")
    me.until(lambda: me.step == 0)


def test_a_failed_world_says_why_and_can_be_reset(gallery, visit):
    me = visit(f"{gallery}/lotka-volterra")
    me.told("Press Play")
    me.choose("pace", "20 steps a frame")
    me.play(200)
    shoot(me, "equations")
    me.type("slider-hare-predation", "0")
    me.told("is now 0")
    me.type("slider-hare-growth", "1e6")
    me.told("is now 1000000")
    me.press("Play")
    me.told("This world failed")
    me.press("Reset")
    me.until(lambda: me.step == 0)


def test_depth_slices_differ(gallery, visit):
    me = visit(f"{gallery}/lake")
    me.told("Press Play")
    me.play(20)
    shoot(me, "lake")
    before = me.screen.screenshot()
    me.page.locator(".depth select").select_option(index=2)
    me.until(lambda: me.screen.screenshot() != before)


def test_a_saved_result_is_scrubbed_through(gallery, visit, tmp_path):
    model = ss.scenarios.load("wolf-sheep", size=30)
    result = ss.run(model, "40 day", replicates=2, seed=1, record="grass", out=tmp_path / "a.nc")
    me = visit(f"{gallery}/birth-death")
    me.open("Saved result")
    me.upload("a.nc", (tmp_path / "a.nc").read_bytes())
    expect(me.page.locator(".moment")).to_contain_text("day 0")
    bar = me.page.locator(".scrubber .noUi-base")
    bar.click(position={"x": bar.bounding_box()["width"] - 2, "y": 3})
    last = result.isel(replicate=0, time=-1)
    expect(me.page.locator(".moment")).to_contain_text(f"{last['sheep.total'].item():g}")
    me.until(lambda: plotted(me, [last["grass"].values.ravel().tolist()]))
    shoot(me, "replay")


def test_uploaded_counts_are_fitted_and_the_fit_is_downloaded(gallery, visit, tmp_path):
    me = visit(f"{gallery}/epidemic")
    me.open("Fit")
    me.press("Fit")
    me.told("Upload a table under Compare")
    me.open("Compare")
    flu = ss.io.dataset("boarding_school_influenza")[["date", "in_bed"]]
    me.upload("flu.csv", flu.rename(columns={"in_bed": MARKUP}).to_csv(index=False).encode())
    me.told("Ran 20 worlds")
    me.open("Fit")
    priors = me.page.locator(".priors textarea")
    usual = priors.input_value()
    for typed, said in ((f"{usual}\nmoon = normal(0, 1)", "no parameter 'moon'"), (usual, "p = ")):
        priors.fill(typed)
        priors.blur()
        me.press("Fit")
        me.told(said)
    expect(me.page.get_by_role("cell", name="infection.recovery")).to_be_visible()
    shoot(me, "fit")
    fit = ss.inference.Fit.load(me.download("Download the fit", tmp_path))
    assert fit.table.loc["infection.transmission", "mean"] == pytest.approx(1.735, abs=0.03)
    assert MARKUP not in me.download("Download the report", tmp_path).read_text()
    me.press("Use the fitted values")
    me.told("now use the 3 fitted values")
    me.open("Take it home")
    kept = ss.scenarios.load(me.download("Scenario file", tmp_path)).parameters
    assert kept["infection.recovery"].value == fit.model.parameters["infection.recovery"].value


def test_a_long_fit_can_be_cancelled(gallery, visit):
    me = visit(f"{gallery}/wolf-sheep")
    me.open("Compare")
    me.upload("counts.csv", b"day,sheep\n0,1600\n20,3000\n40,700\n60,900\n80,2000\n")
    me.told("Ran 20 worlds")
    me.open("Fit")
    me.press("Validate")
    me.told("simulated surveys")
    shoot(me, "validate")
    me.page.locator(".priors textarea").fill("sheep.gain = uniform(3, 6)")
    me.page.locator(".priors textarea").blur()
    me.press("Fit")
    me.told("Running the fit")
    me.press("Cancel")
    me.told("The fit was cancelled")


def test_a_mind_is_shown_and_one_brain_is_held_to_another(gallery, visit, tmp_path):
    me = visit(f"{gallery}/forager-student")
    me.told("Press Play")
    me.play(10)
    me.open("Mind")
    mind = me.page.locator(".mind")
    expect(mind).to_contain_text("it chooses")
    step = int(re.search(r"At step (\d+)", mind.get_by_text("it chooses").inner_text())[1])
    coming = mind.get_by_text("If nothing is changed").inner_text().split("then: ")[1]
    me.press("Take this step")
    expect(mind).to_contain_text(f"At step {step + 1} it chooses: {coming.split(';')[0]}.")
    shoot(me, "mind")
    me.open("Fidelity")
    for reference, verdict in (("random", "does not pass"), ("student", "candidate passes")):
        me.choose("reference", f"brain={reference}")
        me.type("pairs", "40" if reference == "student" else "4")
        me.press("Run the comparison")
        me.told(verdict)
        shoot(me, f"fidelity-{reference}")
    page = me.download("Download the fidelity report", tmp_path).read_text(encoding="utf-8")
    assert "abundance(intake)" in page


def test_a_teacher_plays_beside_its_student(gallery, visit):
    me = visit(f"{gallery}/sheep-student")
    me.told("Press Play")
    me.open("Side by side")
    me.type("length", "30 day")
    me.press("Run both")
    me.told("Both have run")
    both = me.page.locator(".side-by-side")
    expect(both).to_contain_text("Both at day 30.")
    shoot(me, "side-by-side")
    both.locator("button.previous").click()
    expect(both).to_contain_text("Both at day 29.")
    me.choose("layer", "grass")
    expect(both).to_contain_text("Both at day 29.")
    shoot(me, "side-by-side-grass")


def test_a_visitor_reads_a_villagers_mind(gallery, visit):
    me = visit(f"{gallery}/village")
    me.told("Press Play")
    me.choose("pace", "20 steps a frame")
    me.play(80)
    me.open("People")
    view = me.page.locator(".people")
    expect(view).to_contain_text("Ada gives the free hours to")
    me.choose("person", "Bruno")
    expect(view).to_contain_text("Bruno knows")
    expect(view).to_contain_text("sleeping")
    before = view.get_by_text("Bruno, day").inner_text()
    me.press("Take a step")
    expect(view).not_to_contain_text(before)
    me.choose("shade", "extraversion")
    expect(view).to_contain_text("darker, extraversion")
    shoot(me, "people")


def test_words_act_on_a_served_world(gallery, visit, tmp_path):
    me = visit(f"{gallery}/imagined")
    me.told("Press Play")
    me.type("command", "release 20 wolves in the north, and a <b>yeti</b>")
    me.told("Released 20 wolves in the north. Ignored: <b>yeti")
    me.type("command", "release 3 bears")
    me.told("This world has no bears")
    me.type("command", "no rain for two weeks")
    me.told("No rain for 2 weeks")
    shoot(me, "commands")
    me.play(3)
    me.told("has ended")
    me.open("Take it home")
    assert "world.set('weather.wetness', 0.0)" in me.download("Script", tmp_path).read_text()


def test_it_runs_in_jupyterlab(visit, tmp_path):
    code = 'import supersim as ss\nss.viz.dashboard(ss.scenarios.load("wolf-sheep", size=40))'
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [nbformat.v4.new_code_cell(code)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "a.ipynb")
    own = {f"JUPYTER{k}_DIR": str(tmp_path / k) for k in ("_CONFIG", "_DATA", "_RUNTIME")}
    own["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    lab = [
        sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1",
        "--port={port}", "--IdentityProvider.token=moss", "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]  # fmt: skip
    with listening(lab, cwd=tmp_path, env=os.environ | own, stderr=subprocess.DEVNULL) as url:
        me = visit(f"{url}/doc/tree/a.ipynb?token=moss")
        # In a notebook Panel asks for some style sheets, and the page works without them.
        me.context.route(re.compile(r"cdn\.holoviz\.org/.*\.css"), lambda route: route.abort())
        # The notebook's own indicator says idle before it has a kernel.
        expect(me.page.get_by_text("Python 3 (ipykernel) | Idle")).to_be_attached()
        me.page.locator(".jp-Cell .cm-content").first.click()
        me.page.keyboard.press("Control+Enter")
        me.told("Press Play")
        me.play(15)
        me.press("Remove")
        me.press("Remove all")
        expect(me.page.locator(".words")).to_contain_text(re.compile(r"sheep 0\b"))
        shoot(me, "jupyterlab")
        me.open("Compare")
        me.upload("counts.csv", b"day,sheep\n0,160\n10,333\n")
        expect(me.page.get_by_text("sheep, over the bands")).to_be_visible()
        me.open("Take it home")
        assert 'world.remove("sheep")' in me.download("Script", tmp_path).read_text().replace(
            "'", '"'
        )


def test_an_animal_is_steered_by_the_keyboard_under_either_renderer(gallery, visit, tmp_path):
    me = visit(f"{gallery}/foraging")
    me.told("Press Play")
    me.open("Take over")
    window, label = me.page.locator("canvas.window"), me.page.locator(".generated")

    def go_on(steps):
        goal = int(window.get_attribute("data-step")) + steps
        me.until(lambda: int(window.get_attribute("data-step")) >= goal)

    expect(me.page.locator(".counters")).to_contain_text("forager 25")
    expect(label).to_be_hidden()
    me.press("Go")
    expect(window).to_be_focused()
    me.page.keyboard.down("Space")
    go_on(3)
    me.page.keyboard.up("Space")
    shoot(me, "take-over")
    me.page.get_by_label("Renderer").select_option("diffusion")
    expect(label).to_contain_text("Generated picture")
    go_on(2)
    shoot(me, "take-over-generated")
    me.page.get_by_label("View").select_option("top")
    window.click()
    me.page.keyboard.down("ArrowRight")
    go_on(4)
    shoot(me, "take-over-top")
    me.open("Take it home")
    script = me.download("Script", tmp_path)
    assert "act='grazing'" in script.read_text() and "east=10.0, north=0.0" in script.read_text()
    run_script(script)


def test_a_model_with_no_renderer_is_taken_over_under_the_classical_one(gallery, visit):
    me = visit(f"{gallery}/wolf-sheep")
    me.told("Press Play")
    me.open("Take over")
    me.page.get_by_label("Renderer").select_option("diffusion")
    me.told("supersim train renderer --scenario wolf-sheep")
    me.press("Go")
    me.until(lambda: int(me.page.locator("canvas.window").get_attribute("data-step") or 0) > 1)
    expect(me.page.locator(".generated")).to_be_hidden()
    shoot(me, "take-over-sheep")

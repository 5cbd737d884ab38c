"""The exported pages, driven in Chromium. $SUPERSIM_SHOTS collects screenshots."""

import base64
import dataclasses
import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from browser import HOW, PATIENCE, chromium, listening, until
from playwright.sync_api import expect
from pytest import approx

import supersim as ss
from supersim.learned.export._agent_graph import agent_modules
from supersim.learned.students.environment._student import EnvironmentStudent
from supersim.scenarios._shipped import shipped
from supersim.viz._web import _export, _folder

MODELS = {
    "foraging": lambda: ss.scenarios.load("foraging", brain="student"),
    "wolf-sheep": lambda: ss.scenarios.load("wolf-sheep", dynamics="student", size=32),
}
SEED, MARKUP = 3, "</script><img src=x onerror=alert(1)>"
#: Of each number, as a share of the largest in its tensor.
TOLERANCE = 1e-4
# The page then plays the same way each time, whatever the machine's speed.
STEADY = """{
  let now = 0, seed = 1;
  const request = requestAnimationFrame;
  window.requestAnimationFrame = (then) => request(() => then(now += 150));
  Math.random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
}"""
RECORD = """() => {
  const session = ort.InferenceSession.prototype, run = session.run;
  // The renderer's atlas is too large to send back, and shows in the pictures.
  const small = (tensors) => Object.entries(tensors).filter(([name]) => !name.includes("atlas"));
  const plain = (tensors) => Object.fromEntries(small(tensors).map(([name, t]) => [
    name, [t.dims, btoa(Array.from(new Uint8Array(t.data.slice().buffer),
                                   (byte) => String.fromCharCode(byte)).join(""))]]));
  window.calls = [];
  window.recorded = (steps) => calls.slice(0, steps).map((call) => call.map(plain));
  session.run = async function (inputs) {
    const outputs = await run.call(this, inputs);
    calls.push([inputs, outputs]);
    return outputs;
  };
}"""


@pytest.fixture(scope="module")
def graphs():
    return {}


@pytest.fixture(scope="module")
def pages(tmp_path_factory, graphs):
    """Each index.html. Tracing is slow, so the graphs are kept for other tests too."""
    folder, make = tmp_path_factory.mktemp("a folder, #1"), _export._graph
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_export, "_graph", lambda m, seed: graphs.setdefault(m.name, make(m, seed)))
        return {n: ss.viz.export(model(), folder / n, seed=SEED) for n, model in MODELS.items()}


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        if found is None:
            pytest.skip(HOW)
        yield found


class Session:
    def __init__(self, browser, url, **options):
        self.context, self.faults, self.url = browser.new_context(**options), [], url
        self.context.add_init_script(STEADY)
        self.page = page = self.context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: self.faults.append("a script ran"))
        # A request that the page's own policy blocks shows only here.
        page.on("console", lambda note: note.type == "error" and self.faults.append(note.text))
        page.on("request", self._requested)
        page.goto(url)
        self.screen = page.locator("canvas#screen")
        expect(self.screen).to_have_attribute("data-frames", "1")

    def _requested(self, request):
        if not request.url.startswith((self.url.rpartition("/")[0] + "/", "blob:", "data:")):
            self.faults.append(request.url)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def counters(self):
        texts = (self.page.locator(tag).all_text_contents() for tag in ("dt", "dd"))
        return {name: float(text.replace(",", "")) for name, text in zip(*texts, strict=True)}

    def until(self, is_so):
        until(is_so, lambda seconds: self.page.wait_for_timeout(1000 * seconds))

    def calls(self, number):
        """The inputs and outputs of the first runs of a graph since `RECORD`."""
        self.until(lambda: self.page.evaluate("calls.length") >= number)
        self.button("Pause").click()
        found = self.page.evaluate("recorded", number)
        return [[{n: tensor(*t) for n, t in side.items()} for side in call] for call in found]

    def orders(self):
        return self.page.evaluate("calls.flatMap(([given]) => given.control?.data[0] ?? [])")

    def shoot(self, name):
        if folder := os.environ.get("SUPERSIM_SHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"))


def tensor(shape, text):
    return torch.tensor(np.frombuffer(base64.b64decode(text), np.float32).reshape(shape))


def assert_close(found, wanted):
    assert wanted.keys() - found.keys() <= {"next_view/atlas"}
    for name, values in found.items():
        errors = (values - wanted[name]).abs()
        # Rounding may tip whether the renderer keeps its old view of some one pixel.
        is_painted = "marks" in found and name in ("picture", "next_view/last")
        error = errors.mean() if is_painted else errors.max()
        assert error <= TOLERANCE * wanted[name].abs().max(), name


@pytest.fixture
def visit(browser):
    visits = []

    def arrive(url, **options):
        options.setdefault("viewport", {"width": 800, "height": 450})
        visits.append(Session(browser, url, locale="en-GB", **options))
        return visits[-1]

    yield arrive
    for one in visits:
        one.context.close()
        assert one.faults == []


def test_given_the_same_noise_foraging_goes_as_in_torch(pages, visit):
    here = visit(pages["foraging"].as_uri(), offline=True)
    here.page.evaluate(RECORD)
    here.button("Reset").click()
    here.until(lambda: here.page.evaluate("calls.length"))
    here.page.keyboard.press("ArrowLeft")
    calls = here.calls(52)
    here.shoot("page-foraging")
    student = shipped("foraging-environment", EnvironmentStudent)
    step, draw, state = agent_modules(MODELS["foraging"](), student, ss.scenarios.renderer, SEED)
    steps = 0
    with torch.no_grad():
        for given, found in calls:
            # Python keeps a state of its own, so that differences would add up.
            wanted = (step if "control" in given else draw)(given | state)
            assert_close(found, wanted)
            state |= {n.removeprefix("next_"): v for n, v in wanted.items() if "next_" in n}
            steps += "control" in given
    assert steps >= 15 and state["forager.intake"].sum() > 0
    for name, (mean, sd) in {"noise/view": (0, 1), "noise/forager.think": (0.5, 12**-0.5)}.items():
        drawn = torch.cat([given[name].flatten() for given, _ in calls if name in given])
        error = 4 * sd / len(drawn) ** 0.5
        assert [drawn.mean().item(), drawn.std().item()] == approx([mean, sd], abs=error)


def test_given_the_same_noise_wolf_sheep_goes_as_in_python_and_a_tap_removes(pages, graphs, visit):
    here = visit(pages["wolf-sheep"].as_uri(), offline=True)
    here.page.evaluate(RECORD)
    box = here.screen.bounding_box()
    here.screen.click(position={"x": box["width"] / 4, "y": box["height"] * 3 / 4})
    calls = here.calls(8)
    here.shoot("page-wolf-sheep")
    assert calls[0][0]["control"].tolist() == approx([0.25, 0.75, 1], abs=0.01)
    assert not calls[1][0]["control"].any() and here.counters()["removed"] > 0
    # test_world_graph.py holds this session to the engine's torch.
    graph = graphs["wolf-sheep"]
    session = onnxruntime.InferenceSession(graph.step.SerializeToString())
    state = {name: calls[0][0][name].numpy() for name in graph.state}
    for given, found in calls:
        outputs = session.run(list(found), {n: v.numpy() for n, v in given.items()} | state)
        wanted = dict(zip(found, outputs, strict=True))
        assert_close(found, {name: torch.tensor(values) for name, values in wanted.items()})
        state = {name: wanted[f"next_{name}"] for name in state}


def test_a_served_page_plays_pauses_resets_and_is_steered_by_keys(pages, visit):
    server = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"]
    with listening(server, cwd=pages["foraging"].parent, stderr=subprocess.DEVNULL) as url:
        here = visit(f"{url}/")
    first, actions = here.counters(), ss.brains.brain_of(MODELS["foraging"]()).actions
    here.page.evaluate(RECORD)
    here.button("Play").click()
    here.until(lambda: here.counters()["mean intake (g)"] > 0)
    assert set(here.orders()) == {-1}
    here.page.keyboard.down("ArrowRight")
    here.until(lambda: here.orders().count(actions.index("go 45° right")) >= 3)
    here.page.keyboard.up("ArrowRight")
    here.until(lambda: here.orders()[-1] == -1)

    here.button("Pause").click()
    drawn, now = here.screen.get_attribute("data-frames"), here.counters()
    here.page.wait_for_timeout(300)
    assert here.screen.get_attribute("data-frames") == drawn
    change = now["food grown (g)"] - now["food eaten (g)"]
    assert now["food (g)"] - first["food (g)"] == approx(change, abs=2)  # as they are rounded
    here.button("Reset").click()
    here.until(lambda: here.counters() == first)


@pytest.mark.parametrize("name", MODELS)
def test_a_page_is_small_says_what_it_is_and_fits_a_phone(pages, visit, name):
    files = list(pages[name].parent.iterdir())
    assert sum(path.stat().st_size for path in files) < 25e6
    assert "MIT License" in pages[name].with_name("LICENSES.txt").read_text(encoding="utf-8")
    phone = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}
    here = visit(pages[name].as_uri(), **phone)
    here.shoot(f"page-{name}-phone")
    expect(here.page.get_by_text("Generated by learned students", exact=True)).to_be_visible()
    for size in (phone["viewport"], {"width": 740, "height": 360}):
        here.page.set_viewport_size(size)
        assert here.page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        for part in (here.screen, *here.page.get_by_role("button").all()):
            box = part.bounding_box()
            assert box["y"] + box["height"] <= size["height"]
            assert min(box["width"], box["height"]) >= 44
    here.page.evaluate(RECORD)
    (here.button("Right") if name == "foraging" else here.screen).tap()
    here.until(lambda: len(here.orders()) >= 3)
    assert here.orders()[0] == approx(7 if name == "foraging" else 0.5, abs=0.01)


def test_names_are_shown_as_text(pages, graphs, visit, tmp_path):
    graph = graphs["wolf-sheep"]
    marked = dataclasses.replace(
        graph, counters=[MARKUP], legend={MARKUP: "#000000"}, hint=MARKUP, about=MARKUP
    )
    _folder.write(marked, MARKUP, MARKUP, tmp_path)
    page = visit((tmp_path / "index.html").as_uri()).page
    assert page.get_by_text(MARKUP).count() == 6 and page.locator("img").count() == 0


def test_a_graph_names_no_folder_of_the_machine_that_made_it(pages, graphs):
    for part in (graphs["foraging"].step, graphs["foraging"].draw, graphs["wolf-sheep"].step):
        assert b".py" not in part.SerializeToString()


def test_a_users_files_are_safe_and_so_is_a_page_from_a_full_disk(
    pages, graphs, tmp_path, monkeypatch
):
    def contents():
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    def fill_the_disk(path, text, **options):
        if path.name == "runtime.js":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_text(path, text, **options)

    folder, write_text = shutil.copytree(pages["foraging"].parent, tmp_path / "a"), Path.write_text
    (folder / "notes.txt").write_text("mine")
    before, model = contents(), MODELS["wolf-sheep"]()
    monkeypatch.setattr(_export, "_graph", lambda model, seed: graphs[model.name])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no room"):
        patch.setattr(Path, "write_text", fill_the_disk)
        ss.viz.export(model, folder)
    assert contents() == before
    ss.viz.export(model, folder)
    assert [name for name, data in contents().items() if data != before[name]] == ["world.js"]

    (folder / "index.html").write_text("my own site")
    for place, words in [(folder, "not from an earlier"), (folder / "notes.txt", "not a folder")]:
        with pytest.raises(ss.ModelError, match=words):
            ss.viz.export(model, place)
    assert (folder / "index.html").read_text() == "my own site"

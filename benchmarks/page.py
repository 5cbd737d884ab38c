"""The exported pages' size and frame rate in Chromium, and foraging's page against the engine.

Run it as `PYTHONPATH=tests python benchmarks/page.py`. docs/export.md holds its figures.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
from browser import HOW, chromium
from playwright.sync_api import expect
from scipy import stats

import supersim as ss
from supersim.learned.export._agent_graph import agent_graph, agent_modules
from supersim.learned.students.environment._student import EnvironmentStudent
from supersim.scenarios._shipped import shipped

PAGES = {"foraging": {"brain": "student"}, "wolf-sheep": {"dynamics": "student", "size": 50}}
STEPS = 240


def speed(browser, index, seconds):
    """Seconds until the first picture; frames a second; and the browser's CPU time for each."""
    page, begun = browser.new_page(viewport={"width": 1366, "height": 720}), time.perf_counter()
    page.goto(index.as_uri())
    expect(page.locator("canvas")).to_have_attribute("data-frames", "1")
    loading = time.perf_counter() - begun
    page.get_by_role("button", name="Play").click()
    readings = []
    for wait in (5, seconds):  # the browser first optimises the WebAssembly that it runs most
        page.wait_for_timeout(1000 * wait)
        shown = page.evaluate("[+canvas.dataset.frames, performance.now() / 1000]")
        work = sum(sum(p.cpu_times()[:2]) for p in psutil.Process().children(recursive=True))
        readings.append([*shown, work])
    page.close()
    frames, elapsed, work = np.diff(readings, axis=0)[0]
    return loading, frames / elapsed, work / frames


def statistics(states):
    """Of a world's (food, intake, wound) in SI, after each step."""
    food, intake, wound = (np.array(series) for series in zip(*states, strict=True))
    return {
        "intake of a forager (g)": 1000 * intake[-1].mean(),
        "food standing, mean over time (g)": 1000 * food.mean(),
        "foragers wounded, mean over time (%)": 100 * (wound > 0).mean(),
    }


def in_the_engine(model, seed):
    simulation = ss.Simulation(model, seed=seed, threads=1)
    batch = simulation._batches[0]
    for _ in range(STEPS):
        simulation.step()
        foragers = batch.tables["forager"]
        yield batch.fields["food"].sum(), foragers["intake"].copy(), foragers["wound"].copy()


def in_the_graph(session, noise, start, seed):
    state, random = {name: v.numpy() for name, v in start.items()}, np.random.default_rng(seed)
    draws = {"uniform": random.random, "normal": random.standard_normal}
    inputs, outputs = ([v.name for v in s] for s in (session.get_inputs(), session.get_outputs()))
    state["control"] = np.array([-1, 0, 0], np.float32)
    for _ in range(STEPS):
        state |= {n: draws[kind](shape, np.float32) for n, (kind, shape) in noise.items()}
        found = session.run(outputs, {name: state[name] for name in inputs})
        state |= {n.removeprefix("next_"): v for n, v in zip(outputs, found, strict=True)}
        yield state["food"].sum(), state["forager.intake"], state["forager.wound"]


def careless(model):
    """With an untrained brain, whose foragers meet foxes often enough to test the wounds."""
    brain = ss.brains.Brain([ss.brains.Here("food")], speed="10 m/min", acts="grazing", width=4)
    return model.replace({"forager.think": ss.brains.Think("forager", brain)})


def fidelity(model, label, worlds):
    """Each pair starts from the same landscape and places, and draws its own random numbers."""
    parts = model, shipped("foraging-environment", EnvironmentStudent), ss.scenarios.renderer, 0
    graph, (agents, _, start) = agent_graph(*parts), agent_modules(*parts)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.step.SerializeToString(), options)
    pairs = []
    for seed in range(1000, 1000 + worlds):
        ours = in_the_graph(session, agents.noise, start | agents.start(seed), seed)
        pairs.append([statistics(in_the_engine(model, seed)), statistics(ours)])
    print(f"{label} over {STEPS} steps, in {worlds} pairs of worlds, with 95% intervals:")
    for name in pairs[0][0]:
        engine, page = np.array([[side[name] for side in pair] for pair in pairs]).T
        half = stats.sem(page - engine) * stats.t.ppf(0.975, worlds - 1)
        print(
            f"  {name}: engine {engine.mean():.4g}, page {page.mean():.4g}, "
            f"difference {(page - engine).mean():+.3g} ± {half:.2g}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of play in each page, or 0")
    parser.add_argument("--worlds", type=int, default=200, help="to compare, or 0")
    given = parser.parse_args()
    if given.seconds:
        with tempfile.TemporaryDirectory() as folder, chromium() as browser:
            if browser is None:
                raise SystemExit(HOW)
            for name, options in PAGES.items():
                index = ss.viz.export(ss.scenarios.load(name, **options), Path(folder, name))
                size = sum(path.stat().st_size for path in index.parent.iterdir())
                loading, rate, work = speed(browser, index, given.seconds)
                print(
                    f"{name}: {size / 1e6:.1f} MB, ready in {loading:.1f} s, {rate:.1f} frames a "
                    f"second, {1000 * work:.0f} ms of CPU time a frame"
                )
    if given.worlds:
        model = ss.scenarios.load("foraging", **PAGES["foraging"])
        fidelity(model, "Student brains", given.worlds)
        fidelity(careless(model), "Untrained brains", max(given.worlds // 5, 2))


if __name__ == "__main__":
    main()

"""What earlier releases stored still opens. Never rewrite a sample: add a folder for a new version.

In version 1, moss starts from a map of 0 to 209 kg/ha and decays at 0.1 a day; three deer only age.
The result covers 2 days. The checkpoint is of a 4-day run that was stopped on day 3, where the
simulation was saved too. The fit is of a logistic rate, to six exact counts of growth at 0.3 a day.
The training of a diffusion policy is one finished episode, on a random walk.
The brains, one of each built-in network, are of deer that sense moss; the first four were rewarded
for resting. `decisions.json` holds what each gave for one input. The training was stopped after two
of its three episodes. The surrogates are of the catalogue's world: a world model of growth, walking
and turnover, a student of a flow and diffusion, and a neural term with made-up weights.
`first_rows.json` holds the first row of the field `a` after each one's first step or two.
The rollouts are 4 days of the scenario's moss, in two worlds that decay at 0.1 and 0.3 a day. Each
renderer had one episode of a meadow, and the student of a voice learned from a teacher that always
chose to work late. `outputs.json` holds a row of each renderer's first frame, and the student's
scores for `MENU`. `valley.nc` is two weeks of that scenario's classical twin, whose own rules it
names, and `environment.safetensors` is the student of `foraging` that an exported page runs.
`events.nc` is a fit to the losses of moss in days that are numbered from 0, at 0.1 a day.
The monthly checkpoint and simulation are a year of equal steps, of voles that double on 1 January.
`reported.safetensors` is the student of a flow, with a made-up report that it is wrong everywhere.
`fitted.toml` is the model of the fit, with what it remembers of the counts.
`shapes.toml` sows a disc of 300 m that is stored in degrees, and releases deer at a point.

Version 2 is of run state alone. Its checkpoint and its simulation are of the same run as before.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from catalogue import world
from pytest import approx

import supersim as ss
from supersim.io.results._store import open_result
from supersim.learned.students.environment._student import EnvironmentStudent
from supersim.learned.students.terms._network import TermNetwork
from supersim.learned.training._weights import packed

MAP = np.arange(210.0).reshape(14, 15)
MENU = np.sin(np.arange(4 * 27, dtype=np.float32)).reshape(1, 4, 27)
pytestmark = pytest.mark.filterwarnings("ignore:.*SuperSim \\d")


@pytest.fixture
def samples(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("version-1"), tmp_path / "samples"))


def assert_whole(result, days):
    decay = np.exp(-0.1 * np.arange(days + 1))[:, None, None]
    np.testing.assert_allclose(result["moss"][0], MAP * decay, rtol=1e-5)
    assert result["deer.age.mean"][0, -1] == approx(days / 365.25)
    assert result.sizes["deer.fix"] == 3 * (days + 1)
    assert (result.x[0], result.attrs["crs"]) == (340_635, "EPSG:32611")
    assert result.time[-1] == np.datetime64("2001-01-01") + days


def run(samples, duration, **options):
    model = ss.scenarios.load(samples / "scenario.toml")
    return ss.run(model, duration, record=["moss", "deer.age.mean", "deer.tracks"], **options)


def test_a_scenario_file(samples):
    assert_whole(run(samples, "2 day"), 2)


@pytest.mark.parametrize("name", ["result.nc", "result.zarr"])
def test_a_result_opens_and_repeats(samples, name):
    if name.endswith(".zarr"):
        shutil.unpack_archive(samples / f"{name}.zip", samples / name)
    assert_whole(open_result(samples / name), 2)
    assert_whole(ss.experiments.repeat(samples / name), 2)


def test_a_result_finds_the_rules_of_its_built_in_scenario(samples):
    stored = open_result(samples / "valley.nc")
    again = ss.experiments.repeat(samples / "valley.nc")
    assert "deer.roam" in [p.name for p in ss.scenarios.load(samples / "valley.nc").processes]
    assert (set(again), again.sizes) == (set(stored), stored.sizes)
    assert again["deer.total"][0, 0] == stored["deer.total"][0, 0] == 30


@pytest.fixture(params=["version-1", "version-2"])
def run_states(request, tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "states"))


def test_a_checkpoint(samples, run_states):
    result = run(samples, "4 day", checkpoint=run_states / "checkpoint")
    assert_whole(result, 4)
    assert result.attrs["seed"] == 7


def test_a_saved_simulation(samples, run_states):
    model = ss.scenarios.load(samples / "scenario.toml")
    live = ss.Simulation.load(run_states / "simulation.npz", model)
    assert (live.seed, live.time) == (7, 3 * 86_400)
    live.step()
    np.testing.assert_allclose(live.look("moss")["moss"][0], MAP * np.exp(-0.4), rtol=1e-5)


def test_a_saved_simulation_is_refused_to_another_model(samples, run_states):
    model = ss.scenarios.load(samples / "scenario.toml")
    for part, other in {
        "its step": model.replace(step="2 day"),
        "its processes": model.replace({model.processes[-1].name: None}),
    }.items():
        with pytest.raises(ss.ModelError, match=f"differs in ({part}|its state)"):
            ss.Simulation.load(run_states / "simulation.npz", other)


def test_a_saved_fit_of_events_reads_later_rows_alike(samples):
    running = ss.inference.Filter(ss.inference.Fit.load(samples / "events.nc"), replicates=20)
    running.assimilate(pd.DataFrame({"day": [9], "lost": [39]}))
    lost = 1000 * (np.exp(-0.9) - np.exp(-1))
    assert running.history["lost.total"].mean() == approx(lost, rel=0.01)


def test_a_saved_fit(samples):
    fit = ss.inference.Fit.load(samples / "fit.nc")
    assert fit.table.loc["moss.rate", "mean"] == approx(0.3 * 365.25, rel=0.03)
    assert fit.warnings == [] and "seed 7" in repr(fit)
    assert ss.run(fit.model, "11 day")["moss.total"][0, -1] == approx(150.2, rel=0.03)
    counts = fit.groups["observed_data"].to_dataset()
    assert ss.inference.validate(fit, counts, seed=1).table["fitted"].all()
    later = ss.inference.validate(fit, counts.isel(time=slice(3, None)), seed=1)
    assert later.table.loc["mean(moss)", "verdict"] == "met"  # so the fit's start was kept
    import arviz

    assert list(arviz.from_netcdf(samples / "fit.nc").posterior) == ["moss.rate"]


@pytest.mark.parametrize(
    "network", ["two-level", "gru", "memoryless", "student", "diffusion", "switching"]
)
def test_a_brain_decides_as_it_did(samples, network):
    brain = ss.brains.Brain.load(samples / f"brains/{network}.safetensors")
    given, wanted = json.loads((samples / "brains/decisions.json").read_text())[network]
    with torch.no_grad():
        found = torch.cat(brain.network(*map(torch.tensor, given)), 1)
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_a_scenario_file_with_a_brain_and_its_training(samples):
    model, shares = ss.scenarios.load(samples / "brains/scenario.toml"), []
    plan = {"episodes": 3, "replicates": 2, "checkpoint": samples / "brains/training.safetensors"}
    trained = ss.brains.reinforce(model, "resting", progress=shares.append, **plan)
    training = ss.brains.brain_of(trained).card["learned"]["courses"][-1]
    assert (shares, training["seed"], len(training["curve"])) == ([1], 7, 3)


def test_the_training_of_a_diffusion_policy(samples):
    x, y = np.random.default_rng(1).normal(0, 50, (200, 2)).cumsum(0).T + 2000
    times = pd.date_range("2020", periods=200, freq="h")
    brain, shares = ss.brains.Brain([], speed="100 m/hour", network="diffusion", width=8), []
    model = ss.Model(
        grid=ss.Grid((40, 40), cell="100 m"),
        step="1 hour",
        state=[ss.Species("deer", initial=5)],
        processes=[ss.brains.Think("deer", brain)],
    )
    plan = {"episodes": 1, "checkpoint": samples / "brains/diffusion-training.safetensors"}
    tracks = pd.DataFrame({"id": 1, "time": times, "x": x, "y": y})
    trained = ss.brains.imitate(model, tracks, progress=shares.append, **plan)
    training = ss.brains.brain_of(trained).card["learned"]["courses"][-1]
    assert (shares, training["seed"], len(training["curve"])) == ([], 1, 1)  # it was finished


@pytest.mark.filterwarnings("ignore:.*outside its training")
def test_surrogates_step_as_they_did(samples):
    folder, s = samples / "surrogates", ss.surrogates
    processes = {
        "world": s.Emulate(s.WorldModel.load(folder / "world.safetensors"), steps=1),
        "leap": s.Leap(s.FieldStudent.load(folder / "leap.safetensors")),
        "term": s.NeuralTerm(["a", "b"], ["a", "b", "c"], weights=folder / "term.safetensors"),
    }
    rows = json.loads((folder / "first_rows.json").read_text())
    for name, process in processes.items():
        found = ss.run(world([process]), f"{rows[name][0]} day", seed=1, record="a")["a"]
        np.testing.assert_allclose(found[0, -1, 0], rows[name][1], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:.*outside its training")
def test_a_student_still_acts_on_its_report(samples):
    leap = ss.surrogates.Leap(samples / "surrogates/reported.safetensors")
    with pytest.warns(UserWarning, match=r"Made up.*teacher"):
        ss.run(world([leap]), "4 day", seed=1)


def test_rollouts_hold_what_they_did_and_still_teach(samples):
    shutil.unpack_archive(samples / "rollouts.zarr.zip", path := samples / "rollouts.zarr")
    data = open_result(path).sortby("moss.loss")
    wanted = MAP * np.exp(-np.outer([0.1, 0.3], np.arange(5)))[..., None, None]
    np.testing.assert_allclose(data["moss"], wanted, rtol=1e-3)
    np.testing.assert_allclose(data["moss.by.moss.decay"][:, :-1], np.diff(wanted, axis=1), 1e-2)
    card = ss.surrogates.train(path, episodes=1, width=2, seed=1).card
    assert (card["replaces"], card["step"]) == (["moss.decay"], 86_400)
    assert card["parameters"][0]["trained"] == approx(data["moss.loss"].values)


def meadow():
    state = [ss.Field("grass", initial=MAP[:4, :4] / 48, high=1)]
    return ss.Model(
        grid=ss.Grid((4, 4), boundary="periodic"), step="1 day", state=state, processes=[]
    )


@pytest.mark.parametrize("view", ["top", "first-person"])
def test_a_renderer_draws_as_it_did(samples, view):
    renderer = ss.render.Renderer.load(samples / f"renderers/{view}.safetensors")
    frame = ss.render.Camera(ss.Simulation(meadow(), seed=1), view, renderer=renderer).frame()
    wanted = json.loads((samples / "outputs.json").read_text())[view]
    np.testing.assert_allclose(frame[0, 10].values.ravel(), wanted, atol=1.5)


def test_the_student_of_a_voice_scores_as_it_did(samples):
    student = ss.people.Voice("person", samples / "voice.safetensors").mind
    found = student._scores(MENU, np.ones((1, 4), bool))[0].tolist()
    assert found == approx(json.loads((samples / "outputs.json").read_text())["voice"], rel=1e-4)


HOLDERS = {
    "brains/gru": ss.brains.Brain,
    "renderers/top": ss.render.Renderer,
    "surrogates/environment": EnvironmentStudent,
    "surrogates/leap": ss.surrogates.FieldStudent,
    "surrogates/term": TermNetwork,
    "surrogates/world": ss.surrogates.WorldModel,
    "voice": ss.people.VoiceStudent,
}


@pytest.mark.parametrize(("name", "holder"), HOLDERS.items(), ids=HOLDERS)
def test_all_weights_are_refused_alike_if_they_are_faulty(samples, name, holder):
    sound = holder.load(path := samples / f"{name}.safetensors")
    tensors, card = dict(sound._tensors), sound.card | {"kind": holder._holds}
    first = next(iter(tensors))
    for weights, about, message in (
        (tensors | {first: tensors[first] * torch.nan}, card, "is not finite"),
        (tensors, {"kind": card["kind"]}, "card that cannot be read"),
        (tensors, card | {"kind": "recipe"}, "holds a recipe"),
    ):
        path.write_bytes(packed(weights, about))
        with pytest.raises(ss.ModelError, match=f"{path.name}.* {message}"):
            holder.load(path)


def test_a_later_format_is_refused(samples):
    fit = ss.inference.Fit.load(samples / "fit.nc")
    fit.groups.attrs["format_version"] = 2
    fit.save(samples / "fit.nc")
    with pytest.raises(ss.ModelError, match="later version"):
        ss.inference.Fit.load(samples / "fit.nc")
    ss.io.write_result(
        open_result(samples / "result.nc").assign_attrs(format_version=2), samples / "new.nc"
    )
    index = samples / "checkpoint/checkpoint.json"
    index.write_text(index.read_text().replace('"format_version": 1', '"format_version": 3'))
    with pytest.raises(ss.ModelError, match="later version"):
        ss.experiments.repeat(samples / "new.nc")
    with pytest.raises(ss.ModelError, match="later version"):
        run(samples, "4 day", checkpoint=index.parent)


def test_a_dated_monthly_run_goes_on_at_the_equal_steps_that_it_began_with(samples):
    litter = ss.organisms.Litter("vole", litter=1, exact=True, when="1 Jan")
    voles = [ss.Species("vole", initial=1)]
    model = ss.Model(step="1 month", start="2001-01-01", state=voles, processes=[litter])
    for duration in ("2 year", "4 year"):
        result = ss.run(model, duration, checkpoint=samples / "monthly-checkpoint", debug=True)
    equal = ss.run(model.replace(step="30.4375 day"), "4 year", debug=True)
    assert result["vole.total"].equals(equal["vole.total"])
    assert result["vole.total"][0, 6::12].values.tolist() == [2, 4, 8, 16]
    live = ss.Simulation.load(samples / "monthly-simulation.npz", model, debug=True).fork(model)
    assert live.run("3 year")["vole.total"].equals(equal["vole.total"][:, 12:])


def test_a_scenario_with_shapes(samples):
    live = ss.Simulation(ss.scenarios.load(samples / "shapes.toml"), threads=1)
    assert live.look()["moss.total"].item() == approx(np.pi * 3**2, rel=0.005)
    assert live.individuals("deer").x.values.tolist() == [500_250] * 3

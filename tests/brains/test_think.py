"""A brain in a running world, and its weights in a file."""

import json

import numpy as np
import pytest
import torch
import xarray as xr
from pytest import approx

import supersim as ss
from supersim.brains import Around, Brain, Here, Nearest, Think, brain_of
from supersim.learned.brains._decision import next_decisions
from supersim.learned.brains._think import thinker
from supersim.learned.brains._training_env import RolloutBuffer, with_controllers
from verification.brains import onnx_agreement, with_brain


def constant(scores):
    layer = torch.nn.Linear(3, len(scores))
    layer.weight.data[:], layer.bias.data[:] = 0, torch.tensor(scores)
    return layer


def herd(brain, *others, number=2000, mask=None, **keywords):
    return ss.Model(
        grid=ss.Grid((10, 10), cell="100 m", boundary="periodic", mask=mask),
        step="1 hour",
        duration="8 hour",
        state=[ss.Field("food", unit="g", initial=3), ss.Species("deer", initial=number)],
        processes=[Think("deer", brain, **keywords), *others],
    )


@pytest.fixture(scope="module")
def foraging():
    return ss.scenarios.load("foraging")


def test_actions_are_drawn_by_their_scores_and_carried_out():
    shares = np.array([0.1, 0.2, 0, 0.3, 0.15, 0.25])
    scores = np.log(shares + 1e-30).tolist()
    brain = Brain([], speed="30 m/hour", directions=4, acts="eating", network=constant(scores))
    assert brain.actions == (
        "go ahead",
        "go 90° left",
        "go behind",
        "go 90° right",
        "stay",
        "eating",
    )
    live = ss.Simulation(herd(brain, number=20_000).with_params({"deer.speed": 20}), seed=1)
    live.step()
    before = live.individuals("deer")
    live.step()
    after = live.individuals("deer")
    dx, dy = (((after[a] - before[a] + 500) % 1000 - 500).values for a in "xy")
    steps = ((dx + 1j * dy) / (before.heading.values[:, :2] @ [1, 1j])).round(6)
    found = [(steps == 20 * way).mean() for way in (1, 1j, -1, -1j, 0)] + [
        after.eating.mean().item()
    ]
    found[4] -= found[5]
    assert found == approx(shares, abs=4 * np.sqrt(0.21 / 20_000))


def test_a_brain_cannot_leave_the_mask_or_break_a_budget():
    mask = np.random.default_rng(1).random((10, 10)) < 0.7
    graze = ss.hybrid.Graze("deer", "food", appetite="1 g/day", where="eating")
    model = herd(Brain([Here("food")], speed="1 km/hour", acts="eating", width=4), graze, mask=mask)
    live = ss.Simulation(model, seed=1)
    result = live.run("1 day", record="food.budget")
    deer = live.individuals("deer")
    assert mask[(deer.y // 100).astype(int), (deer.x // 100).astype(int)].all()
    left = result["food.total"][0]
    assert 0 <= left[-1] < left[0] / 2 and result["food.budget"].isel(time=-1).sum() == approx(
        left[-1] - left[0]
    )


def test_only_those_for_whom_where_holds_think():
    model = herd(Brain([Here("food")], speed="1 mm/hour", width=4), where="x < 500 m", number=200)
    live = ss.Simulation(model, seed=1)
    live.step(2)
    deer = live.individuals("deer")
    assert (deer.memory.values.any(axis=1) == (deer.x < 500)).all()


def test_the_planner_changes_only_every_fourth_step(foraging):
    live, states = ss.Simulation(foraging, seed=1), []
    for _ in range(9):
        live.step()
        states.append(live.individuals("forager").memory.values[0, :-1].reshape(2, -1))
    fast, slow = np.diff(states, axis=0).any(axis=-1).T
    assert fast.all() and np.flatnonzero(slow).tolist() == [3, 7]


def test_a_large_world_gives_the_same_bits_on_any_number_of_threads():
    model = herd(Brain([Around("deer", "100 m")], speed="1 km/day", width=8), number=60_000)
    one, two = (ss.Simulation(model, seed=1, threads=n) for n in (1, 2))
    one.step(3), two.step(3)
    xr.testing.assert_identical(one.individuals("deer"), two.individuals("deer"))


def test_the_fast_ways_of_a_crowd_change_no_decision(set_thresholds):
    """Against the pass of training, which has no shared blocks, compiled network or sorted rows."""
    model = ss.scenarios.load("foraging", brain="student", size=1200)
    think = thinker(model, None)
    fast, plain = (
        ss.Simulation(m, seed=1)
        for m in (model, with_controllers(model, {think: (think.brain, RolloutBuffer())}))
    )
    fast.step(3)
    set_thresholds(rows_to_sort=2**62)
    plain.step(3)
    one, other = (live.individuals("forager") for live in (fast, plain))
    assert (one.id != other.id).any()
    one, other = one.sortby("id"), other.sortby("id")
    assert (abs(one.memory - other.memory) < 1e-3).all("memory.component").mean() > 0.999
    assert ((one.x == other.x) & (one.id == other.id)).mean() > 0.999


@pytest.mark.parametrize(("number", "memory"), [(150, 3), (5000, 3), (150, 0)])
def test_a_compiled_student_decides_and_remembers_as_torch_does(number, memory):
    brain = Brain([Here("food")], speed=1, acts="a", network="student", width=11, memory=memory)
    generator = torch.Generator().manual_seed(1)
    for weights in brain._policy.parameters():
        weights.data.normal_(0, 0.6, generator=generator)
    model = herd(brain, number=number)
    think = thinker(model, None)
    found = []
    for own in (model, with_controllers(model, {think: (brain, RolloutBuffer())})):
        live = ss.Simulation(own, seed=1)
        live.set("food", 0, near=(500, 500), radius="400 m")
        live.step(4)
        found.append(live.individuals("deer"))
    compiled, plain = found
    is_same = (compiled.x == plain.x) & (compiled.a == plain.a)
    assert is_same.mean() > 0.999 and len(np.unique(plain.step_left)) > 2
    if memory:
        assert compiled.memory[is_same].values == approx(plain.memory[is_same].values, abs=1e-4)
        assert 0 < (abs(plain.memory) == 2).mean() < 1


def test_nan_in_a_students_hidden_layer_fails_its_world():
    brain = Brain([Here("food")], speed=1, acts="a", network="student", width=11, memory=3)
    brain._policy.network.hidden.bias.data[4] = np.nan
    with pytest.warns(RuntimeWarning, match=r"deer.think.*NaN"):
        ss.run(herd(brain, number=150))


def test_memory_survives_save_and_resume(foraging, tmp_path):
    live = ss.Simulation(foraging, replicates=2, seed=1)
    live.step(30)
    live.save(tmp_path / "a.npz")
    again, blank = ss.Simulation.load(tmp_path / "a.npz", foraging), live.fork()
    blank._batches[0].tables["forager"]["memory"][:] = 0
    for simulation in (live, again, blank):
        simulation.step(30)
    xr.testing.assert_identical(again.individuals("forager"), live.individuals("forager"))
    assert not blank.look().equals(live.look())


def test_a_checkpoint_goes_on_with_its_own_brain_only(foraging, tmp_path):
    plan = {"seed": 1, "checkpoint": tmp_path / "c", "every": "10 min"}
    ss.run(foraging, "20 min", **plan)
    xr.testing.assert_equal(
        ss.run(foraging, "40 min", **plan), ss.run(foraging, "40 min", seed=1, every="10 min")
    )
    with pytest.raises(ss.ModelError, match="another"):
        ss.run(with_brain(foraging, brain_of(foraging)._like("two-level", 5)), "60 min", **plan)


def test_a_glimpse_is_what_the_animal_then_does(foraging):
    live = ss.Simulation(foraging, seed=1)
    decisions = next_decisions(live, "forager", live.individuals("forager").id.values[3], 20)
    for decision in decisions:
        now = live.individuals("forager").isel(individual=3)
        live.step()
        assert decision.place == complex(now.x, now.y)
        assert live.individuals("forager").grazing[3] == (
            decision.brain.actions[decision.action] == "grazing"
        )


def test_nan_from_a_brain_fails_its_world():
    with pytest.warns(RuntimeWarning, match=r"deer.think.*NaN"):
        ss.run(herd(Brain([], speed=1, directions=1, acts="a", network=constant([0, np.nan, 0]))))


def test_use_outside_training_warns(foraging):
    rich = {"food.regrow.capacity": 500, "food.fill.stock": 500}
    for model in (foraging, ss.scenarios.load("foraging", brain="student")):
        with pytest.warns(UserWarning, match=r"senses 'food.*far outside"):
            ss.run(model.with_params(rich), "20 min", seed=1)
    with pytest.warns(UserWarning, match=r"trained.* 60 s"):
        ss.run(foraging.replace(step="2 min"), "4 min", seed=1)


def test_a_saved_brain_acts_the_same_and_travels_in_results(foraging, tmp_path):
    brain_of(foraging).save(tmp_path / "a.safetensors")
    loaded = Brain.load(tmp_path / "a.safetensors")
    assert json.dumps(loaded.card) == json.dumps(brain_of(foraging).card)
    first = ss.run(with_brain(foraging, loaded), "1 hour", seed=1, out=tmp_path / "a.nc")
    xr.testing.assert_equal(first, ss.run(foraging, "1 hour", seed=1))
    xr.testing.assert_equal(first, ss.experiments.repeat(tmp_path / "a.nc"))


def test_every_damaged_file_is_refused_by_name(tmp_path):
    path, rng = tmp_path / "mine.safetensors", np.random.default_rng(1)
    Brain([Here("food")], speed=1, width=2).save(path)
    whole = path.read_bytes()
    broken = [whole[:n] for n in (0, 5, 100, len(whole) - 1)] + [
        whole + b"x",
        b"\x80\x04pickle" * 9,
    ]
    for k in rng.integers(len(whole), size=300):
        broken.append(whole[:k] + bytes([whole[k] ^ 1 << rng.integers(8)]) + whole[k + 1 :])
    for data in broken:
        path.write_bytes(data)
        with pytest.raises(ss.ModelError, match=r"mine\.safetensors"):
            Brain.load(path)


def test_weights_for_other_senses_are_refused_by_name(foraging, tmp_path):
    Brain([Here("food"), Nearest("fox", "9 m")], speed=1).save(path := tmp_path / "a.safetensors")
    for other, message in (
        (Brain([Here("food"), Nearest("fox", "20 m")], speed=1), r"other senses.*'9 m'.*'20 m'"),
        (Brain([Here("food"), Nearest("fox", "9 m")], speed=1, paces=[0.5]), "other actions"),
        (Brain([Here("food"), Nearest("fox", "9 m")], speed=1, width=3), "another network"),
    ):
        with pytest.raises(ss.ModelError, match=message):
            other.with_weights(path)
    with pytest.raises(ss.ModelError, match=r"a\.safetensors senses Nearest.*no species 'fox'"):
        herd(Brain.load(path))
    volume = {"food": ss.Field("food", unit="litre"), "food.regrow": None, "food.fill": None}
    with pytest.raises(ss.ModelError, match=r"'food here'.* g.* litre"):
        foraging.replace(volume)


def test_your_own_module_is_checked_saved_and_named(tmp_path):
    with pytest.raises(ss.ModelError, match=r"2 inputs.*9 scores"):
        Brain([], speed=1, network=torch.nn.Linear(5, 9))
    one, other = (Brain([], speed="1 km/day", network=torch.nn.Linear, seed=s) for s in (1, 2))
    one.save(tmp_path / "a.safetensors")
    with pytest.raises(ss.ModelError, match="with_weights"):
        Brain.load(tmp_path / "a.safetensors")
    data, again = herd(one).to_dict(), other.with_weights(tmp_path / "a.safetensors")
    restored = ss.Model.from_dict(data, [Think("deer", again)])
    xr.testing.assert_equal(
        *(ss.run(m, seed=1, record="deer.density") for m in (herd(one), restored))
    )
    with pytest.raises(ss.ModelError, match="other weights"):
        ss.Model.from_dict(data, [Think("deer", other)])


@pytest.mark.parametrize(
    ("brain", "int8", "least"),
    [("teacher", False, 0.9995), ("student", False, 0.9995), ("student", True, 0.85)],
)
def test_onnx_gives_the_same_actions(brain, int8, least):
    assert onnx_agreement(ss.scenarios.load("foraging", brain=brain), 1, int8, worlds=2)[0] >= least

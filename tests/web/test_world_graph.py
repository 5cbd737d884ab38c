"""The exported step of a world model, against the engine's."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import supersim as ss
from supersim.learned.export._graph import as_onnx
from supersim.learned.export._level_loops import with_level_loops
from supersim.learned.export._world_model_graph import TAP, world_model_graph
from supersim.learned.networks._maps import RandomSource
from supersim.learned.world_model._sequential_sampling import EARLIER, sample_levels

pytestmark = pytest.mark.filterwarnings("ignore:.*outside its training range")

SIZE, SEED = 40, 5  # so that the ledger reads four squares, of unequal sizes
LAYERS = ["sheep.density", "wolf.density", "grass", "wait"]
CORNER = (0.96, 0.07, 1)  # the north-east, where the disc wraps both ways


def student(**options):
    return ss.scenarios.load("wolf-sheep", **{"size": SIZE, "dynamics": "student"} | options)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


@pytest.fixture(scope="module")
def graph():
    return world_model_graph(student().with_params({"sheep.breed": 0.43}), SEED)


@pytest.fixture(scope="module")
def session(graph):
    return session_of(graph.step)


@pytest.fixture
def step(graph, session):
    """From a state to the next, which also holds the counters and the picture."""
    rng, names = np.random.default_rng(1), [output.name for output in session.get_outputs()]
    kinds = {"uniform": rng.random, "normal": rng.standard_normal}

    def stepped(state, control=(0.5, 0.5, 0), draws=None):
        draws = draws or [kinds[kind](shape) for kind, shape in graph.noise.values()]
        given = {name: state[name] for name in graph.state} | {"control": control}
        for (name, (_, shape)), values in zip(graph.noise.items(), draws, strict=True):
            given[name] = np.reshape(values, shape)
        found = session.run(None, {name: np.asarray(v, np.float32) for name, v in given.items()})
        return {name.removeprefix("next_"): v for name, v in zip(names, found, strict=True)}

    return stepped


def maps_of(live):
    now = live.look(LAYERS)
    maps = np.stack([now[name].transpose("replicate", "y", "x") for name in LAYERS], 3)
    return (maps / [1e6, 1e6, 1, 1]).round(9)  # densities are per km², and cells are 1 m²


def disc(across, down):
    north, east = np.indices((SIZE, SIZE)) + 0.5
    gaps = east - across * SIZE, north - (1 - down) * SIZE
    return np.hypot(*((gap + SIZE / 2) % SIZE - SIZE / 2 for gap in gaps)) <= TAP * SIZE


def test_given_the_same_noise_each_step_is_the_engines(graph, step, monkeypatch):
    """Rounding may tip a draw. So a total may be out by 1, and 1 in 1,000 values may differ."""
    live = ss.Simulation(student().with_params({"sheep.breed": 0.43}), seed=SEED)
    np.testing.assert_array_equal(graph.state["maps"], maps_of(live))
    draws, kinds, drawn = [], [], RandomSource._drawn

    def overheard(rng, method, shape):
        kinds.append("uniform" if method == "random" else "normal")
        draws.append(drawn(rng, method, shape))
        return draws[-1]

    monkeypatch.setattr(RandomSource, "_drawn", overheard)
    state, is_same, total_errors = graph.state, [], []
    for day in range(24):
        control = CORNER if day % 8 == 3 else (0.5, 0.5, 0)
        for name in ("sheep", "wolf") * control[2]:
            animals = live.individuals(name)
            is_hit = disc(*CORNER[:2])[animals.y.values.astype(int), animals.x.values.astype(int)]
            live.remove(name, animals.id.values[is_hit])
        del draws[:], kinds[:]
        live.step()
        assert kinds == [kind for kind, _ in graph.noise.values()]
        found = step(state, control, [draw.numpy() for draw in draws])
        _, memory, age = (values.copy() for values in live._batches[0].memories.values())
        state = {"maps": maps_of(live), "memory": memory, "age": age, "removed": found["removed"]}
        is_same.append(found["maps"] == state["maps"])
        total_errors.append(abs(found["counters"][:3] - state["maps"].sum((0, 1, 2))[:3]))
        cells = is_same[-1].all(3)
        np.testing.assert_allclose(found["memory"][cells], memory[cells], atol=1e-4)
        assert found["age"] == age
    assert np.mean(is_same) > 0.999 and state["removed"] > 0
    assert np.max(total_errors) <= 1 and np.count_nonzero(total_errors) <= 1


def test_in_a_free_run_whole_maps_add_up_to_the_ledger(graph, step):
    assert graph.counters == ["sheep", "wolf", "grass", "removed"]
    state, totals = graph.state, []
    for _ in range(100):
        state = step(state)
        maps = state["maps"]
        assert (maps == maps.round()).all() and maps.min() == 0 and maps[..., 2].max() == 1
        np.testing.assert_array_equal(state["counters"], [*maps.sum((0, 1, 2))[:3], 0])
        totals.append(state["counters"][:3])
    assert (np.min(totals, 0) > 0).all() and (np.ptp(totals, axis=0) > 50).all()


def test_a_tap_removes_exactly_the_animals_under_it(graph, step):
    state = graph.state
    for _ in range(10):
        state = step(state)
    there = state["maps"] * disc(*CORNER[:2])[..., None] * [1, 1, 0, 0]
    tapped = step(state, CORNER)
    assert tapped["counters"][3] == there.sum() > 0
    # No earlier action is left in the last trace of actions, so it holds just this one.
    np.testing.assert_array_equal(tapped["memory"][..., -4:], -there)
    assert step(tapped)["counters"][3] == there.sum()


def test_wolves_that_are_gone_stay_gone(graph, step):
    state = step(graph.state)
    state["maps"][..., 1] *= disc(*CORNER[:2])
    assert state["maps"][..., 1].any()
    state = step(state, CORNER)
    for _ in range(20):
        assert not state["maps"][..., 1].any() and state["counters"][1] == 0 < state["counters"][0]
        state = step(state)


def test_the_picture_shows_each_cell_with_north_at_the_top(graph, step):
    state = step(graph.state)
    sheep, wolves, grass, _ = np.moveaxis(state["maps"][0, ::-1] > 0, 2, 0)
    shown = {"wolf": wolves, "sheep": sheep & ~wolves, "grass": grass & ~sheep & ~wolves}
    for name, cells in shown.items():
        colour = list(bytes.fromhex(graph.legend[name][1:]))
        np.testing.assert_array_equal(((state["picture"] * 255).round() == colour).all(2), cells)


def test_without_a_ledger_the_counters_are_the_sums_of_the_maps_inside_the_mask():
    mask = np.arange(20 * 20).reshape(20, 20) % 7 > 0
    rules = student(dynamics="rules", size=20).replace(grid=ss.Grid((20, 20), mask=mask))
    graph = world_model_graph(student().processes[-1].world.stand_in(rules, ledger=False), SEED)
    rng = np.random.default_rng(1)
    given = {name: rng.random(shape, np.float32) for name, (_, shape) in graph.noise.items()}
    given |= graph.state | {"control": np.zeros(3, np.float32)}
    maps, counters = session_of(graph.step).run(["next_maps", "counters"], given)
    assert maps[0, mask].any(0).all() and not maps[0, ~mask].any()
    np.testing.assert_array_equal(counters, [*maps.sum((0, 1, 2)), 0])


def test_the_graph_needs_no_float64_and_only_standard_operators(graph):
    onnx.checker.check_model(graph.step, full_check=True)
    inferred = onnx.shape_inference.infer_shapes(graph.step).graph
    assert {value.type.tensor_type.elem_type for value in inferred.value_info} <= {
        getattr(onnx.TensorProto, name) for name in ("FLOAT", "INT64", "INT32", "BOOL")
    }
    assert {node.domain for node in inferred.node} == {""}


@pytest.mark.parametrize(
    ("count", "most", "total"),
    [(5, np.inf, None), (5, np.inf, 0), (5, np.inf, 200), (5, np.inf, 1500), (2, 1, 230)],
)
def test_the_loops_draw_what_the_compiled_ones_do(count, most, total):
    """On a masked map that is not square. The totals take many rounds, and one passes the top."""
    rng, plane = np.random.default_rng(2), (13, 23)
    is_free = torch.tensor(rng.random(plane) < 0.8).reshape(1, -1)
    given = {"uniforms": rng.random((1, 13 * 23), np.float32)}
    logs = rng.normal(-np.arange(count)[:, None], 1, (1, count, 13 * 23))
    given |= {"chances": np.exp(logs).astype("f")}
    given |= {} if total is None else {"total": np.array([total], "f")}
    weights = torch.tensor(rng.normal(-0.05, 0.1, EARLIER)).float()

    class Sampler(torch.nn.Module):
        def forward(self, given):
            drawing = given["chances"] * 1, given["uniforms"], is_free, weights, plane[1]
            return {"levels": sample_levels(*drawing, given.get("total"), most)}

    tensors = {name: torch.tensor(values) for name, values in given.items()}
    (found,) = session_of(with_level_loops(as_onnx(Sampler(), tensors, {}))).run(None, given)
    np.testing.assert_array_equal(found, Sampler()(tensors)["levels"])
    assert total is None or found.sum() == total


def test_what_a_page_cannot_run_is_refused(tmp_path):
    cull = ss.management.Harvest("sheep", quota=10, when="5 day")
    culled = (model := student()).replace({"emulate": [model.processes[-1], cull]})
    for refused, reason in (
        (student(dynamics="rules"), "neither a brain nor a world model"),
        (student(dynamics="diffusion"), "one sampler step, but emulate takes 10"),
        (culled, r"also has sheep\.harvest"),
    ):
        with pytest.raises(ss.ModelError, match=reason):
            ss.viz.export(refused, tmp_path)

"""The shipped world models of wolf-sheep, as processes."""

import numpy as np
import pytest
import xarray as xr

import supersim as ss
from supersim.surrogates import collect
from verification.world_model import climate, model_of, world_of

MAPS = ["sheep.density", "wolf.density", "grass", "wait"]
pytestmark = pytest.mark.filterwarnings("ignore:.*outside its training range")


@pytest.mark.parametrize("dynamics", ["diffusion", "student"])
def test_totals_change_only_by_named_events_and_a_removal_removes_that_many(dynamics):
    model = ss.scenarios.load("wolf-sheep", size=48, dynamics=dynamics)
    cull = ss.management.Harvest("sheep", quota=100, when="5 day")
    model = model.replace({"emulate": [model.processes[-1], cull]})
    runs = ss.run(model, "12 day", seed=1, record=["sheep.budget", "grass.budget", *MAPS])
    budget = runs["sheep.budget"][0].to_pandas()
    assert list(budget) == ["sheep.graze", "wolf.hunt", "sheep.harvest"]
    assert budget["sheep.harvest"].iloc[-1] == -100 and (budget["wolf.hunt"].diff()[1:] <= 0).all()
    for name in ("sheep", "grass"):
        total = runs[f"{name}.total"]
        np.testing.assert_array_equal(
            runs[f"{name}.budget"].sum(f"{name}.process"), total - total[:, 0]
        )
    assert set(np.unique(runs["grass"])) == {0, 1}


def test_the_ledgers_events_need_no_correction_to_close():
    live = ss.Simulation(model_of("student", 32), seed=1)
    network, drawn = live.model.processes[-1].world._network, []
    draw = network.ledger.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            network.ledger, "draw", lambda *given: drawn.append(draw(*given)) or drawn[-1]
        )
        runs = live.run("15 day")
    changes = sum(network.ledger.net(events) for events in drawn).numpy()
    for c, name in enumerate(("sheep", "wolf", "grass")):
        total = runs[f"{name}.total"].values
        np.testing.assert_array_equal(changes[:, c], total[:, -1] - total[:, 0])


def test_wolves_that_are_gone_stay_gone():
    live = ss.Simulation(model_of("student", 32), replicates=2, seed=1)
    live.step(5)
    live.remove("wolf")
    runs = live.run("20 day", record="sheep.budget")
    assert not runs["wolf.total"].any()
    assert not runs["sheep.budget"].sel({"sheep.process": "wolf.hunt"}).any()


def test_the_student_keeps_the_ecology_of_the_rules():
    both = [
        ss.run(model_of(name), "400 day", replicates=worlds, seed=3)
        for name, worlds in (("rules", 16), ("student", 3))
    ]
    true, found = (climate(runs.isel(time=slice(100, None))) for runs in both)
    gaps = abs(found / true - 1)
    assert gaps["mean"].max() < 0.1 and gaps[["sd", "change"]].max().max() < 0.3
    # Too short for a period. But half a cycle on, sheep are at the other extreme.
    sheep = both[1]["sheep.total"].values[:, 100:]
    assert np.corrcoef(sheep[:, 25:].ravel(), sheep[:, :-25].ravel())[0, 1] < -0.15


def test_filled_maps_know_more_than_the_mean_and_are_as_wide_as_they_should_be():
    data = collect(model_of("rules"), replicates=1, duration="200 day", disturb=False, seed=3)
    truth = data[["sheep", "wolf", "grass"]].isel(replicate=0, time=-1)
    survey = truth.where(np.random.default_rng(1).random((64, 64)) < 0.1)
    filled = world_of("student").fill(survey, members=12, seed=1)
    for name, true in truth.items():
        assert filled[name].mean() == pytest.approx(true.mean().item(), rel=0.35)
    error, spread = (
        (filled["grass"].mean("member") - truth["grass"]).std(),
        filled["grass"].var("member").mean() ** 0.5,
    )
    assert error < 0.95 * truth["grass"].std() and 0.75 < spread / error < 1.25


def test_the_diffusion_model_has_skill_in_its_maps():
    data = collect(model_of("rules", 32), replicates=2, duration="120 day", disturb=False, seed=3)
    scores = world_of("diffusion").skill(data, leads=[1, 5], cases=5, members=4, seed=1)
    assert (scores["model"] < scores[["persistence", "climatology", "shuffled"]].min(axis=1)).all()


@pytest.mark.parametrize("boundary", ["periodic", "reflecting"])
def test_tiles_draw_what_one_whole_map_would(boundary):
    grid = ss.Grid((40, 40), boundary=boundary)
    tiled, whole = (
        ss.run(
            model_of("diffusion", 40, tile=tile).replace(grid=grid), "1 day", seed=1, record=MAPS
        )
        for tile in (16, 64)
    )
    # Rounding may turn a draw that is on the edge between two levels.
    assert all((tiled[name] != whole[name]).mean() < 0.002 for name in MAPS)


def test_its_memory_is_saved_and_forked_with_the_worlds(tmp_path):
    live = ss.Simulation(model := model_of("student", 16), replicates=2, seed=1)
    live.step(10)
    live.save(tmp_path / "live.npz")
    copies = [live.fork(), ss.Simulation.load(tmp_path / "live.npz", model), live.fork()]
    for memory in copies[-1]._batches[0].memories.values():
        memory[...] = 0
    first, *others = (world.run("5 day", record=MAPS) for world in (live, *copies))
    xr.testing.assert_equal(first, others[0])
    xr.testing.assert_equal(first, others[1])
    assert not first.equals(others[2])


def test_it_takes_over_from_the_rules_midway_and_keeps_their_parameters():
    live = ss.Simulation(rules := model_of("rules", 24).with_params({"wolf.breed": 0.21}), seed=1)
    live.step(20)
    learned = world_of("student").stand_in(rules)
    assert learned._exact_values == rules._exact_values
    xr.testing.assert_equal(live.fork(learned).look(MAPS), live.look(MAPS))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sheep.breed": 0.6}, "sheep.breed was 0.36 to 0.44"),
        ({"wolf.initial": 2000}, "mean of wolf"),
    ],
)
def test_it_warns_outside_its_training_range(values, message):
    with pytest.warns(UserWarning, match=message):
        ss.run(model_of("student", 32).with_params(values), "1 day", seed=1)


def test_it_refuses_a_parameter_that_it_would_ignore_in_any_world_of_a_sweep():
    about = world_of("student").card["parameters"]
    name, usual = next((p["name"], p["value"]) for p in about if len({*p["trained"]}) == 1)
    with pytest.raises(ss.ModelError, match=f"would ignore {name}"):
        ss.run(model_of("student", 16), "1 day", sweep={name: [usual, 2 * usual]}, seed=1)


@pytest.mark.filterwarnings("error")
def test_it_is_silent_within_its_training_range():
    ss.run(model_of("student").with_params({"sheep.breed": 0.42}), "30 day", seed=1)


def test_it_refuses_where_its_report_found_it_wrong():
    found = {"parameters": ["sheep.breed"], "wrong": [[0.44]], "doubtful": [], "right": [[0.36]]}
    world = world_of("student")._with(report=found | {"finding": "Sheep are 14% fewer."})
    model = world.stand_in(model_of("rules", 16))
    ss.run(model.with_params({"sheep.breed": 0.37}), "1 day", seed=1)
    with pytest.raises(ss.ModelError, match=r"known to be wrong.*14% fewer"):
        ss.run(model, "1 day", sweep={"sheep.breed": [0.37, 0.43]}, seed=1)
    live = ss.Simulation(model.with_params({"sheep.breed": 0.37}), seed=1)
    with pytest.raises(ss.ModelError, match="known to be wrong"):
        live.set("sheep.breed", 0.43)

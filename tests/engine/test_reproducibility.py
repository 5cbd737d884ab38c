import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import supersim as ss


@pytest.fixture(scope="module")
def meadow():
    return ss.scenarios.load("wolf-sheep", size=20)


def test_replicates_of_one_seed_all_differ(meadow):
    sheep = ss.run(meadow, "10 day", replicates=64, seed=1)["sheep.total"].values
    assert len(np.unique(sheep, axis=0)) == 64


def test_neighbouring_seeds_share_no_world(meadow):
    sheep = [ss.run(meadow, "10 day", replicates=16, seed=seed)["sheep.total"] for seed in (1, 2)]
    assert len(np.unique(np.concatenate(sheep), axis=0)) == 32


def test_recording_and_watching_change_nothing(meadow):
    plain = ss.run(meadow, "20 day", every="10 day", replicates=3, seed=1)
    record = ["grass", "wolf.density", "sheep.tracks", "sheep.energy.mean"]
    full = ss.run(meadow, "20 day", replicates=3, seed=1, record=record)
    xr.testing.assert_equal(full[list(plain)].sel(time=plain.time), plain)
    watched = ss.Simulation(meadow, replicates=3, seed=1)
    for _ in range(20):
        watched.look(record), watched.individuals("wolf"), watched.fork().step()
        watched.step()
    xr.testing.assert_equal(watched.look(), plain.isel(time=-1))


def test_a_run_leaves_no_trace_in_the_next_or_in_the_callers_arrays(meadow):
    grass, values = np.ones((20, 20)), np.array([4.0, 5.0])
    model = meadow.replace({"grass": ss.Field("grass", initial=grass, high=1)})
    first = ss.run(model, "10 day", seed=1, sweep={"sheep.gain": values})
    ss.run(ss.scenarios.load("birth-death"), seed=2)
    assert (grass == 1).all() and values.tolist() == [4, 5]
    grass[:] = 0
    xr.testing.assert_identical(
        ss.run(model, "10 day", seed=1, sweep={"sheep.gain": values}), first
    )


def test_a_run_without_a_seed_keeps_the_one_it_drew(meadow):
    first, other = (ss.run(meadow, "5 day") for _ in range(2))
    assert not first.equals(other)
    xr.testing.assert_identical(ss.run(meadow, "5 day", seed=first.attrs["seed"]), first)


def test_removing_a_founder_leaves_the_weather_and_other_lineages_alone():
    @ss.rule("a", when="start")
    def name_lineage(me, p, world):
        me.lineage = me.id

    model = ss.Model(
        grid=ss.Grid((10, 10), cell="1 km"),
        step="1 month",
        state=[
            ss.Field("rain", low=None, per="world"),
            ss.Species("a", initial=20, traits={"lineage": ss.Trait(kind=int, inherit=True)}),
        ],
        processes=[
            name_lineage,
            ss.organisms.BirthDeath("a", birth=1, death=0.5),
            ss.fields.Seasons("rain", average=5, amplitude=2, spread=1),
            ss.organisms.Walk("a", diffusivity=1),
        ],
    )
    whole = ss.Simulation(model, seed=1)
    founder = whole.individuals("a").id[3].item()
    less = whole.fork()
    less.remove("a", founder)
    for simulation in (whole, less):
        simulation.advance("4 year")
    everyone = whole.individuals("a").sortby("id")
    assert (everyone.lineage == founder).any()
    others = everyone.isel(individual=everyone.lineage != founder)
    xr.testing.assert_identical(less.individuals("a").sortby("id"), others)
    assert less.look()["rain.total"] == whole.look()["rain.total"]


def test_adding_a_process_reshuffles_no_other():
    model = ss.scenarios.load("birth-death").replace(grid=ss.Grid((5, 5), cell="1 km"))
    walking = model.replace(
        {"animal.birth_death": [ss.organisms.Walk("animal", diffusivity=1), *model.processes]}
    )
    xr.testing.assert_equal(
        ss.run(model, replicates=20, seed=1), ss.run(walking, replicates=20, seed=1)
    )


def test_a_world_is_the_same_whatever_runs_beside_it(meadow):
    alone = ss.run(meadow, "30 day", replicates=2, seed=1)
    crowd = ss.run(meadow, "30 day", replicates=150, seed=1, sweep={"wolf.gain": [3, 13]})
    xr.testing.assert_equal(crowd.sel({"wolf.gain": 13, "replicate": [0, 1]}, drop=True), alone)


@pytest.mark.parametrize(
    ("scenario", "options", "duration", "replicates", "field"),
    [
        ("wolf-sheep", {"size": 50}, "30 day", 40, "grass"),
        ("boreal", {}, "2 year", 24, "willow"),
        ("boreal", {"hares": "field"}, "2 year", 24, "hare"),
    ],
)
def test_one_thread_and_two_give_the_same_bits(scenario, options, duration, replicates, field):
    model = ss.scenarios.load(scenario, **options)
    one, two = (
        ss.run(model, duration, replicates=replicates, seed=1, record=field, threads=n)
        for n in (1, 2)
    )
    xr.testing.assert_identical(one, two)


@pytest.mark.parametrize(
    ("scenario", "options", "duration"),
    [
        ("wolf-sheep", {"size": 10}, "10 day"),
        ("birth-death", {}, "3 year"),
        ("lotka-volterra", {}, "1 year"),
        ("boreal", {"per_record": 20_000}, "2 week"),
    ],
)
def test_the_debug_switch_gives_the_compiled_result(scenario, options, duration):
    model = ss.scenarios.load(scenario, **options)
    plain, compiled = (
        ss.run(model, duration, replicates=2, seed=1, debug=d) for d in (True, False)
    )
    xr.testing.assert_allclose(plain, compiled, rtol=1e-12, atol=0)


def test_a_run_resumed_in_another_process_is_the_same(meadow, tmp_path):
    simulation = ss.Simulation(meadow.with_params({"wolf.gain": 9}), replicates=3, seed=1)
    simulation.step(40)
    simulation.save(tmp_path / "saved.npz")
    script = """
import supersim as ss
simulation = ss.Simulation.load("saved.npz", ss.scenarios.load("wolf-sheep", size=20))
simulation.step(60)
ss.io.write_result(simulation.look("grass"), "end.nc")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    simulation.step(60)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "end.nc"), simulation.look("grass"))

"""Rollouts hold what happened, and maps go into a world and come out the same."""

import numpy as np
import pytest
import xarray as xr
from catalogue import DEATHS, MASK, SERIES, WALK, world

import supersim as ss
from supersim.learned.world_model._layers import Layer
from supersim.learned.world_model._roles import Roles
from supersim.surrogates import collect

RULES = ss.scenarios.load("wolf-sheep", size=12)


def changes(data, name):
    return sum(data[n] for n in data if n.startswith(f"{name}."))


def test_undisturbed_rollouts_are_the_runs_of_the_same_seed():
    data = collect(RULES, replicates=3, duration="20 day", disturb=False, seed=4)
    runs = ss.run(RULES, "20 day", replicates=3, seed=4, record=["grass", "sheep.budget"])
    np.testing.assert_array_equal(data["grass"], runs["grass"])
    np.testing.assert_array_equal(data["wolf"].sum(("y", "x")), runs["wolf.total"])
    eaten = runs["sheep.budget"].sel({"sheep.process": "wolf.hunt"})[:, -1]
    np.testing.assert_array_equal(data["sheep.by.wolf.hunt"].sum(("time", "y", "x")), eaten)


@pytest.mark.parametrize("processes", ["all", "environment", "sheep.graze"])
def test_actions_interventions_and_events_add_up_to_every_change(processes):
    cull = ss.management.Harvest("sheep", fraction=0.5, when="every 7 day")
    model = RULES.replace({"regrow": [RULES.processes[-1], cull]})
    data = collect(model, processes=processes, replicates=8, duration="40 day", seed=1)
    for name in ["grass"] + ["sheep"] * (processes != "environment"):
        np.testing.assert_array_equal(data[name].diff("time"), changes(data, name)[:, :-1])
        assert data[f"{name}.intervention"].any()
    if processes == "environment":
        assert data["grass.action"].max() == 0 > data["grass.action"].min()


def test_a_store_holds_the_same_as_memory_with_forcing_masks_and_parameters(tmp_path):
    growth = ss.fields.Logistic("a", rate="0.3 /day", capacity="hills")
    model = world([ss.fields.Forcing("rain", SERIES, repeat=True), growth, WALK])
    plan = {
        "replicates": 3,
        "duration": "5 day",
        "vary": {"a.rate": ("0.1 /day", "0.5 /day")},
        "seed": 2,
    }
    stored = collect(model, out=tmp_path / "a.zarr", **plan)
    xr.testing.assert_equal(stored, collect(model, threads=1, **plan))
    xr.testing.assert_equal(stored, xr.open_zarr(tmp_path / "a.zarr", decode_timedelta=False))
    assert (stored["deer"].notnull() == MASK).all()
    rain = ss.run(model, "5 day", record="rain")["rain"]
    np.testing.assert_allclose(stored["rain"][0, :-1], rain[0, 1:], rtol=1e-6)
    assert sorted(stored["a.rate"].values / 365.25) == pytest.approx([0.1, 0.3, 0.5])


def test_a_model_without_step_or_grid_is_collected_at_a_step_of_its_own():
    model = ss.scenarios.load("lotka-volterra")
    data = collect(model, replicates=1, duration="10 year", every="0.5 year", disturb=False)
    np.testing.assert_allclose(
        data["hare"], ss.run(model, "10 year", every="0.5 year")["hare.total"], 1e-3
    )
    longer = collect(RULES, replicates=1, duration="12 day", every="3 day", disturb=False, seed=1)
    runs = ss.run(RULES, "12 day", every="3 day", seed=1, record="grass")
    np.testing.assert_array_equal(longer["grass"], runs["grass"])


@pytest.mark.parametrize("name", ["deer", "vole"])
def test_a_map_of_heads_is_written_exactly_and_spares_those_that_it_can(name):
    live = ss.Simulation(world([DEATHS]), replicates=3, seed=1)
    (batch,), layer = live._batches, Layer.of(live.model.state[name], live.model.grid)
    old, before = layer.read(batch), live.individuals(name)
    new = np.floor(old * np.random.default_rng(0).uniform(0, 2, old.shape)) + 3 * MASK[..., None]
    layer.write(batch, new[1:], np.array([1, 2]), 7)
    np.testing.assert_array_equal(layer.read(batch), [old[0], *new[1:]])
    after = live.individuals(name)
    stayed = after["count"].values[np.isin(after.id, before.id)].sum()
    assert stayed == old[0].sum() + np.minimum(old, new)[1:].sum()
    assert len(set(after.id.values)) == after.id.size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"processes": "regrowth"}, "Did you mean 'regrow'"),
        ({"processes": "sow"}, "acts at moments"),
        ({"processes": []}, "no process"),
        ({"disturb": "wolves"}, "Did you mean 'wolf'"),
        ({"vary": {"sheep.breed": (0.5, 0.4)}}, "larger one"),
        ({"vary": {"sheep.breed": 0.5}}, r"\(low, high\)"),
        ({"every": "1.5 day"}, "no multiple"),
        ({"every": "2 day", "processes": "environment"}, "sheep.graze would act within"),
        ({"duration": "1 day"}, "too short"),
        ({"out": "rollouts.nc"}, "NAME.zarr"),
    ],
)
def test_a_mistake_is_explained(options, message):
    with pytest.raises(ss.ModelError, match=message):
        collect(RULES, **options)


def test_transports_that_take_turns_are_one_event():
    data = collect(
        ss.scenarios.load("drylands", size=8), replicates=1, duration="0.05 year", seed=1
    )
    np.testing.assert_allclose(
        data["water"].diff("time"), changes(data, "water")[:, :-1], atol=1e-4
    )


def test_the_seasons_stay_and_a_process_that_would_miss_a_trait_is_named():
    with pytest.warns(UserWarning, match="lynx.litter reads lynx.age"):
        roles = Roles.of(ss.scenarios.load("boreal"), "all")
    assert "temperature" not in [layer.name for layer in roles.drawn]

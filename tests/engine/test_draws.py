"""Worlds with parameters of their own, and copies of worlds."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import supersim as ss
from supersim.engine._batch_runner import BatchRunner, Particles
from supersim.engine.loop._ensemble import Ensemble

MODEL = ss.scenarios.load("birth-death")
DRAWS = {"animal.initial": [50, 50, 80], "animal.birth": [0.5, 0.5, 0.1]}


def test_draws_have_their_own_luck_and_share_it_across_a_sweep():
    sweep = {"animal.death": [0.4, 0.400001]}
    runs = ss.run(
        MODEL,
        "1 year",
        draws=pd.DataFrame(DRAWS),
        sweep=sweep,
        replicates=4,
        seed=1,
        record="animal.tracks",
    )
    counts = runs["animal.total"]
    assert counts.dims == ("animal.death", "draw", "replicate", "time")
    assert (counts.isel(time=0) == runs["animal.initial"]).all()
    assert (counts[0] == counts[1]).all() and (counts[0, 0] != counts[0, 1]).any()
    assert (runs["animal.tracks.draw"] == 2).sum() == counts.sel(draw=2).sum()


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_a_run_of_draws_is_written_and_repeated(suffix, tmp_path):
    runs = ss.run(MODEL, "1 year", draws=DRAWS, replicates=2, out=tmp_path / f"a{suffix}")
    again = ss.experiments.repeat(tmp_path / f"a{suffix}")
    xr.testing.assert_equal(runs["animal.total"], again["animal.total"])


def test_a_checkpoint_refuses_other_draws(tmp_path):
    ss.run(MODEL, "1 year", draws=DRAWS, checkpoint=tmp_path)
    with pytest.raises(ss.ModelError, match="its draws"):
        ss.run(
            MODEL, "1 year", draws=DRAWS | {"animal.birth": [0.5, 0.5, 0.2]}, checkpoint=tmp_path
        )


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"animal.birth": [1, 2], "animal.death": [1]}, "equally long"),
        ({"animal.birth": [1, -1]}, "or more"),
        ({"animal.birth": [1, np.nan]}, "finite"),
        ({"animal.initial": [1, 2.5, 3]}, "whole number"),
    ],
)
def test_wrong_draws_are_refused(draws, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.run(MODEL, draws=draws)


def test_a_copy_of_a_world_has_new_ids_and_keeps_its_links():
    traits = {"mate": ss.Trait(kind=int), "rank": ss.Trait(kind=int, initial=7)}
    model = ss.Model(step="1 day", state=[ss.Species("swan", initial=2, traits=traits)])
    particles = Particles(BatchRunner(model, 1), Ensemble(model, 3, 1, None))
    table = particles._batches[0].tables["swan"]
    table["mate"][:] = table["id"].reshape(3, 2)[:, ::-1].ravel()
    first = table["id"][2:4].copy()
    particles.resample(np.array([1, 1, 1]), seed=1)
    ids = table["id"].reshape(3, 2)
    assert (ids[1] == first).all() and len(np.unique(ids)) == 6 and (ids > 0).all()
    assert (table["mate"].reshape(3, 2) == ids[:, ::-1]).all() and (table["rank"] == 7).all()


@pytest.mark.parametrize("threads", [1, 3])
def test_copies_cross_chunks_whole_and_only_repeats_get_new_keys(threads):
    state = [ss.Field("tag", size=2), ss.Species("swan", traits={"tag": ss.Trait()})]
    model = ss.Model(step="1 day", state=state)
    sizes = np.arange(1500) % 4
    ensemble = Ensemble(model, 1, 1, None, {"swan.initial": sizes, "tag.initial": np.arange(1500)})
    particles = Particles(BatchRunner(model, threads), ensemble)
    batches, parents = particles._batches, np.sort(np.random.default_rng(1).choice(1500, 1500))
    for batch in batches:
        batch.tables["swan"]["tag"][:] = batch.fields["tag"][batch.tables["swan"].worlds(), 0, 0]
    before = np.concatenate([batch.keys for batch in batches])
    particles.resample(parents, seed=1)
    tags = np.concatenate([batch.fields["tag"][:, 0, 1] for batch in batches]).astype(int)
    keys = np.concatenate([batch.keys for batch in batches])
    swans = np.concatenate([batch.tables["swan"]["tag"] for batch in batches])
    assert len(batches) == threads and (np.sort(tags) == parents).all()
    assert (swans == tags.repeat(sizes[tags])).all()
    assert len(set(keys)) == 1500 and set(keys) & set(before) == set(before[parents])

"""Weather, a student, brains and hunters work as one model."""

import numpy as np
import pytest
import xarray as xr

import supersim as ss


@pytest.fixture(scope="module")
def valley():
    return ss.scenarios.load("valley")


def test_it_follows_its_classical_twin_and_needs_its_learning_for_that(valley):
    twin = ss.scenarios.load("valley", vegetation="equations", brain="rule")
    models = {"twin": twin, "learned": valley, "unwatered": valley.replace({"grass.leap": None})}
    runs = ss.run(models, "1 year", every="1 month", replicates=2, seed=1)
    water = runs["water.total"] / runs["water.total"].sel(variant="twin") - 1
    assert (
        abs(water.sel(variant="learned")).max() < 0.05 < abs(water.sel(variant="unwatered")).max()
    )
    end = runs.isel(time=-1).sum("replicate")
    for name, margin in {"grass.total": 0.05, "deer.total": 0.15}.items():
        assert end[name].sel(variant="learned") == pytest.approx(
            end[name].sel(variant="twin").item(), rel=margin
        )
    assert end["venison"].sel(variant="learned") > 0


def test_it_is_saved_resumed_and_drawn(valley, tmp_path):
    live = ss.Simulation(valley, seed=2)
    live.step(10)
    ss.scenarios.save(valley, tmp_path / "valley.toml")
    live.save(tmp_path / "valley.npz")
    again = ss.Simulation.load(tmp_path / "valley.npz", ss.scenarios.load(tmp_path / "valley.toml"))
    xr.testing.assert_equal(again.run("10 week"), live.run("10 week"))

    camera = ss.render.Camera(again, size=64, renderer=ss.scenarios.renderer(valley))
    made = camera.frame().values
    drawn = ss.render.Camera(live, size=64, scenery=camera.scenery).frame().values.astype(float)
    flat = drawn.mean(axis=(1, 2), keepdims=True)
    assert np.mean((made - drawn) ** 2) < 0.25 * np.mean((flat - drawn) ** 2)

"""A fit as a process, beside the others."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import xarray as xr
from pytest import approx
from scipy import stats

import supersim as ss
from supersim import management, organisms
from verification.movement_coverage import (
    CELL,
    CELLS,
    CORNER,
    CRS,
    FOOD,
    FOREST,
    MAPS,
    as_map,
    at,
    walk,
)

SIDE, MIDDLE = CELL * CELLS, CORNER.real + CELL * CELLS / 2


def world(fit, *processes, step="2 hour", number=400, fields=(), grid=None, move=None, **options):
    options |= {"cell": CELL, "origin": (CORNER.real, CORNER.imag), "crs": CRS}
    model = ss.Model(
        grid=grid or ss.Grid((CELLS, CELLS), **options),
        step=step,
        start="2021-03-01",
        state=[ss.Species("deer", initial=number), *fields],
        processes=processes,
    )
    return fit.added_to(model, "deer", **move or {})


def paths(model, duration="1 day", **options):
    """A column for each animal, which has NaN while it is not alive."""
    result = ss.run(model, duration, record="deer.tracks", seed=1, **options)
    fixes = pd.DataFrame({name: result[f"deer.tracks.{name}"] for name in ("id", "time", "x", "y")})
    x, y = (fixes.pivot(index="time", columns="id", values=axis).values for axis in "xy")
    return x + 1j * y


def in_forest(model, forest=FOREST):
    return at(forest, paths(model)[6:]).mean()


def test_a_fit_to_its_own_tracks_finds_the_parameters_that_it_was_given(selection, tracks):
    model = selection.model("deer").with_params({"deer.beta_forest": -1, "deer.beta_food": 0.7})
    made = ss.movement.simulate(model, tracks, "100 day", copies=3, seed=1)
    again = ss.movement.fit(made, MAPS, seed=1)
    table = again.coefficients[:2]
    assert (abs(table.estimate - [-1, 0.7]) < 3 * table.se).all() and table.se.max() < 0.1
    kernels = (own.kernel().loc["corrected"].values for own in (again, selection))
    assert next(kernels) == approx(next(kernels), rel=0.1)


def test_the_hour_of_a_step_follows_the_models_start():
    tracks = walk(shape=lambda starts, hour: 3 + 2 * np.sin(2 * np.pi * hour / 24), steps=600)
    fit = ss.movement.fit(tracks, terms=["length", "log_length", "day_sin:log_length"], seed=1)
    for start in ("2030-07-01T06:00", pd.Timestamp("2030-07-01 16:00+10:00")):
        lengths = abs(np.diff(paths(fit.model("deer", start=start, number=500)), axis=0))
        assert lengths.mean(axis=1)[[0, 3, 6]] == approx([250, 150, 50], rel=0.15)


@pytest.mark.parametrize("step", ["30 min", "3 hour", "1 day"])
def test_animals_keep_to_the_fits_interval_whatever_the_models_step(selection, step):
    usual, own = (
        paths(world(selection, step=s, number=1500), every="1 day") for s in ("2 hour", step)
    )
    assert stats.ks_2samp(abs(usual[1] - usual[0]), abs(own[1] - own[0])).pvalue > 0.001
    assert at(FOREST, own[1]).mean() == approx(at(FOREST, usual[1]).mean(), abs=0.05)


def test_masks_and_fences_hold_even_in_a_long_step(selection):
    mask = np.ones((CELLS, CELLS), bool)
    mask[CELLS // 2] = False
    fence = management.Fence("deer", where=f"x < {MIDDLE} m")
    places = paths(world(selection, fence, mask=mask, step="1 day"), "20 day")
    assert at(mask, places).all() and np.median(abs(places[-1] - places[0])) > 1000
    for side in (places.real < MIDDLE, places.imag < CORNER.imag + SIDE / 2):
        assert (side == side[0]).all()


def test_a_road_kills_its_share_of_those_who_cross(selection):
    line = shapely.LineString([(MIDDLE, CORNER.imag), (MIDDLE, CORNER.imag + SIDE)])
    road = organisms.Crossing("deer", line, mortality=0.3)
    places = paths(world(selection, road, number=6000))
    killed = np.isnan(places[-1]).sum()
    crossings = killed + (np.diff(np.sign(places.real - MIDDLE), axis=0) ** 2 == 4).sum()
    assert crossings > 300 and killed / crossings == approx(0.3, abs=4 * (0.21 / crossings) ** 0.5)


def test_edges_wrap_or_absorb(selection):
    wrapped = np.diff(paths(world(selection, boundary="periodic", number=3000), "2 hour"), axis=0)
    crossed = (np.maximum(abs(wrapped.real), abs(wrapped.imag)) > SIDE / 2).sum()
    left = np.isnan(paths(world(selection, boundary="absorbing", number=3000), "2 hour")[1]).sum()
    # Buffon's needle: the share that meets a line of a square lattice.
    expected = 3000 * 4 * 100 / (np.pi * SIDE)
    assert [crossed, left] == approx([expected] * 2, abs=4 * expected**0.5)


def test_births_deaths_and_disease_go_on_beside_it(either, assert_mean):
    life = organisms.BirthDeath("deer", birth="0.3 /day", death="0.1 /day")
    disease = organisms.Disease("deer", transmission="1 /day", recovery="0.2 /day")
    model = world(either, life, disease, step="1 day", number=30)
    result = ss.run(model, "3 day", replicates=30, seed=1)
    assert_mean(result["deer.total"][:, -1], 30 * np.exp(0.6))
    moves = np.diff(paths(model, "3 day"), axis=0)
    assert (~np.isnan(moves[-1]) & np.isnan(moves[0])).any()
    assert (moves != 0).all() and 250 < np.nanmean(abs(moves)) < 700


def test_a_changed_landscape_changes_where_they_go(either):
    changed = {"forest": as_map(~FOREST)}
    assert in_forest(world(either)) > 0.6
    assert in_forest(world(either, move={"covariates": changed})) < 0.4


@pytest.mark.filterwarnings("ignore:The steps put no bound")
@pytest.mark.parametrize("method", ["step-selection", "learned"])
def test_habitat_that_was_never_entered_is_shunned(method):
    tracks = walk(lambda ends, hour: -99.0 * ~at(FOREST, ends), steps=500)[1:]
    fit = ss.movement.fit(tracks, MAPS, method=method, seed=1)
    made = ss.movement.simulate(fit, tracks, "10 day", seed=1)
    assert at(FOREST, made.x + 1j * made.y).mean() > 0.95


def test_a_covariate_may_be_a_field_of_another_name(selection):
    trees, renamed = [ss.Field("trees", initial=1.0 * ~FOREST)], {"fields": {"forest": "trees"}}
    assert in_forest(world(selection, fields=trees, move=renamed)) < 0.4
    restored = renamed | {"covariates": {"forest": MAPS["forest"]}}
    assert in_forest(world(selection, fields=trees, move=restored)) > 0.6


def test_the_maps_follow_a_grid_in_another_crs(selection):
    grid = ss.io.grid_from(MAPS["forest"], crs="EPSG:25833", cell="25 m")
    places = paths(world(selection, grid=grid))[6:].ravel()
    transformer = pyproj.Transformer.from_crs(grid.crs, CRS, always_xy=True)
    x, y = transformer.transform(places.real, places.imag)
    assert at(FOREST, x + 1j * y).mean() == approx(in_forest(world(selection)), abs=0.06)


def test_a_field_or_a_new_map_may_have_another_unit(tracks):
    maps = MAPS | {"food": as_map(10 + FOOD, units="degC")}
    fit = ss.movement.fit(tracks[:300], maps, seed=1)
    expected = paths(world(fit, number=20))
    field = ss.Field("food", unit="K", initial=283.15 + FOOD)
    assert paths(world(fit, number=20, fields=[field])) == approx(expected, abs=1e-3)
    changed = {"covariates": {"food": as_map(283.15 + FOOD, units="K")}}
    assert paths(world(fit, number=20, move=changed)) == approx(expected, abs=1e-3)
    with pytest.raises(ss.ModelError, match="the field food is in kg"):
        world(fit, fields=[ss.Field("food", unit="kg")])
    with pytest.raises(ss.ModelError, match="the new map is in m"):
        fit.model(covariates={"food": as_map(FOOD, units="m")})


def test_a_model_that_does_not_suit_the_fit_is_refused(selection):
    for move, message in [
        ({"fields": {"forrest": "trees"}}, "Did you mean 'forest'"),
        ({"fields": {"forest": "trees"}}, "needs the field 'trees'"),
        ({"covariates": {"forest": MAPS["forest"][:80]}}, "no data in 12,800 cells"),
        ({"covariates": {"forest": shapely.Point(MIDDLE, CORNER.imag)}}, "ss.io.rasterize"),
        ({"candidates": 0}, "candidates"),
    ]:
        with pytest.raises(ss.ModelError, match=message):
            world(selection, move=move)
    with pytest.raises(ss.ModelError, match="does not reach the grid"):
        world(selection, grid=ss.Grid((9, 9), cell=CELL))


def test_bits_do_not_depend_on_threads_recording_or_a_resume(either, tmp_path, set_thresholds):
    set_thresholds(rows_to_split=8)
    model, options = world(either, number=60), {"seed": 1, "replicates": 2, "record": "deer.tracks"}
    whole = ss.run(model, "1 day", threads=1, **options)
    xr.testing.assert_equal(ss.run(model, "1 day", threads=2, **options), whole)
    ss.run(model, "10 hour", checkpoint=tmp_path / "run", **options)
    xr.testing.assert_equal(ss.run(model, "1 day", checkpoint=tmp_path / "run", **options), whole)
    assert np.array_equal(paths(model, every="1 day")[-1], paths(model)[-1])


@pytest.mark.parametrize("kind", ["remembering", "learned"])
def test_plain_python_remembers_as_compiled_code_does(kind, request):
    model = world(request.getfixturevalue(kind), number=2, move={"candidates": 3})
    assert paths(model, "6 hour", debug=True) == approx(paths(model, "6 hour"), abs=0.01)


def test_a_saved_fit_scores_and_runs_as_before(either, tracks, tmp_path):
    either.save(path := tmp_path / "fit.safetensors")
    again = ss.movement.load(path)
    assert type(again) is type(either) and repr(again) == repr(either)
    assert again.log_score(tracks[:30]) == either.log_score(tracks[:30])
    assert again.responses["food"].equals(either.responses["food"])
    model = world(either, number=20)
    from_file = model.replace(processes=[ss.movement.Move("deer", path)])
    assert np.array_equal(paths(world(again, number=20)), paths(model))
    assert np.array_equal(paths(from_file), paths(model))
    path.write_bytes(path.read_bytes()[:-1] + b"\x7b")
    with pytest.raises(ss.ModelError, match="damaged"):
        ss.movement.load(path)


def test_a_model_that_holds_it_is_saved_in_every_way(either, tmp_path):
    model = world(either, number=20, move={"candidates": 5})
    ss.scenarios.save(model, tmp_path / "model.toml")
    ss.run(model, "2 hour", out=tmp_path / "result.nc").close()
    for again in (
        ss.Model.from_dict(model.to_dict()),
        ss.scenarios.load(tmp_path / "model.toml"),
        ss.scenarios.load(tmp_path / "result.nc"),
    ):
        assert np.array_equal(paths(again), paths(model))
    live = ss.Simulation(model, seed=1)
    live.step(5)
    live.save(tmp_path / "live.npz")
    later = ss.Simulation.load(tmp_path / "live.npz", model)
    live.step(5), later.step(5)
    xr.testing.assert_equal(later.individuals("deer"), live.individuals("deer"))

"""Tracks and maps as they come from the field are handled, or refused with a way out."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from pytest import approx

import supersim as ss
from supersim.movement import fit
from verification.movement_coverage import CORNER, CRS, FOOD, MAPS, as_map, errors, walk

TRACKS = walk(steps=60)


def projected(tracks, crs):
    x, y = pyproj.Transformer.from_crs(CRS, crs, always_xy=True).transform(tracks.x, tracks.y)
    found = tracks.assign(x=x, y=y)
    found.attrs = {"crs": crs}
    return found


def unlabelled(tracks):
    return pd.DataFrame(tracks.to_dict())


def estimates(tracks, maps=MAPS):
    return fit(tracks, maps, terms=["...", "day_cos:length"], seed=1).coefficients.estimate.values


SAME = {
    "unsorted": TRACKS.sample(frac=1, random_state=1),
    "duplicated": pd.concat([TRACKS, TRACKS[::3], TRACKS]),
    "with failed fixes": pd.concat([TRACKS.assign(x=np.nan), TRACKS]),
    "in another zone": TRACKS.assign(time=TRACKS.time.dt.tz_convert("America/Denver")),
    "with no zone": TRACKS.assign(time=TRACKS.time.dt.tz_localize(None).astype("M8[s]")),
    "with no CRS": unlabelled(TRACKS),
    "in degrees": projected(TRACKS, "EPSG:4326"),
    "in another projection": projected(TRACKS, "EPSG:3035"),
}


@pytest.mark.parametrize("kind", SAME)
def test_the_same_fixes_give_the_same_fit(kind):
    assert estimates(SAME[kind]) == approx(estimates(TRACKS), rel=1e-3, abs=1e-5)


def test_files_give_the_same_fit(tmp_path):
    ss.io.write_tracks(TRACKS, tmp_path / "fixes.gpkg")
    for name, layer in MAPS.items():
        ss.io.write_raster(layer, tmp_path / f"{name}.tif")
    found = estimates(tmp_path / "fixes.gpkg", [tmp_path / f"{name}.tif" for name in MAPS])
    assert found == approx(estimates(TRACKS), rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_without_maps_lengths_are_in_true_metres(crs):
    mean = fit(projected(TRACKS, crs)).kernel().loc["observed", "mean"]
    assert mean == approx(np.hypot(TRACKS.x.diff(), TRACKS.y.diff()).mean(), rel=0.01)


def test_late_fixes_are_kept_and_a_gap_is_no_step(tracks):
    rng = np.random.default_rng(1)
    late = tracks.assign(time=tracks.time + pd.to_timedelta(rng.uniform(0, 600, len(tracks)), "s"))
    is_kept = rng.random(len(tracks)) < 0.7
    found = fit(late[is_kept], MAPS, seed=1)
    assert found.step == approx(7200, abs=180)
    assert found.card["steps"] == (is_kept[1:] & is_kept[:-1]).sum()
    assert errors(found).abs().max() < 3


def test_an_animal_that_rests_has_steps_of_no_length(tracks):
    resting = tracks[:200].assign(**{a: tracks[a].values[np.arange(200) * 2 // 3] for a in "xy"})
    found = fit(resting, MAPS, seed=1)
    assert np.isfinite(found.coefficients).all(axis=None) and np.isfinite(found.log_score(resting))


def test_steps_that_leave_the_map_are_set_aside(tracks):
    edge = tracks.x.quantile(0.8)
    with pytest.warns(UserWarning, match="steps end where a covariate has no data"):
        found = fit(tracks, {name: own.where(own.x < edge) for name, own in MAPS.items()}, seed=1)
    assert errors(found).abs().max() < 3 and np.isfinite(found.log_score(tracks[:200]))
    assert ss.movement.simulate(found, tracks, "30 day", seed=1).x.max() < edge + 25


def test_distances_that_would_be_too_coarse_are_pointed_out(monkeypatch):
    monkeypatch.setattr("supersim.learned.movement._covariates._MOST_CELLS", 1600)
    with pytest.warns(UserWarning, match="hides selection"):
        fit(TRACKS, {"well": shapely.Point(TRACKS.x[0], TRACKS.y[0])})


REFUSED = {
    "hold 9 steps of 7200 s, and 20 are needed": {"tracks": TRACKS[:10]},
    "a learned model needs 100": {"method": "learned"},
    "too few for 15 terms": {"terms": ["...", "memory"]},
    "usually 7200 s apart": {"step": "3 hour"},
    "step is a time": {"step": "0 hour"},
    "Most fixes lie off the maps": {"tracks": TRACKS.assign(x=TRACKS.x - CORNER.real)},
    "look like degrees": {"tracks": unlabelled(SAME["in degrees"])},
    "the maps have no CRS": {
        "tracks": SAME["in degrees"],
        "covariates": {"food": MAPS["food"].drop_attrs()},
    },
    "ever moves": {"tracks": TRACKS.assign(x=TRACKS.x[0], y=TRACKS.y[0])},
    r"lack the columns \['time'\]": {"tracks": TRACKS.drop(columns="time")},
    "must be dates or durations": {"tracks": TRACKS.assign(time=TRACKS.time.astype(str))},
    "flat is 1 wherever": {"covariates": {"flat": as_map(FOOD**0)}},
    "no data under most": {"covariates": {"food": as_map(FOOD * np.nan)}},
    "say the same": {"covariates": MAPS | {"more": as_map(2 * FOOD)}},
    "cannot name a covariate": {"covariates": {"length": MAPS["food"]}},
    "must be a map": {"covariates": {"food": FOOD}},
    "Classes are whole numbers": {"classes": ["food"]},
    "Did you mean 'forest'": {"terms": ["forrest:length"]},
    "cannot be selected": {"terms": ["day"]},
    "vary too little": {"terms": ["season:length"]},
    "has no logarithm": {"terms": ["log(food)"]},
    "takes a covariate": {"terms": ["log(length)"]},
    "takes no terms": {"method": "learned", "terms": ["food"]},
    "Did you mean 'learned'": {"method": "lerned"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_fit_that_cannot_be_made_says_why(message):
    with pytest.raises(ss.ModelError, match=message):
        fit(**{"tracks": TRACKS, "covariates": MAPS} | REFUSED[message])


def test_tracks_far_from_the_maps_get_no_score(selection):
    with pytest.raises(ss.ModelError, match="off the fit's maps"):
        selection.log_score(TRACKS.assign(y=TRACKS.y + 1e5))

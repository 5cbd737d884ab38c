"""Free-running copies of tracked animals, and the table that compares them with the tracks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import supersim as ss
from supersim.movement import compare, fit, simulate
from verification.movement_coverage import CORNER, FOREST, MAPS, START, at, selecting, walk


@pytest.fixture(scope="module")
def stranger():
    return walk(selecting(), steps=400, seed=5).assign(id="stranger")


def straight(model, stride):
    walking = ss.organisms.CorrelatedWalk(
        "deer", stride=stride, stride_time="2 hour", straightness=0
    )
    return model.replace(processes=[walking])


def test_copies_set_out_from_each_animals_fix_in_its_own_time_zone(selection):
    tracks = walk(animals=2, steps=30)
    tracks["time"] = tracks.time.dt.tz_convert("Asia/Tokyo")
    made = simulate(selection, tracks, "1 day", start="2021-03-02 09:00", copies=3, seed=1)
    assert made.groupby("id").size().tolist() == [13] * 6 and made.x.nunique() == 2 + 6 * 12
    first, real = made.groupby("animal").first(), tracks[tracks.time == START + pd.Timedelta("1D")]
    assert first.time.tolist() == real.time.tolist()
    assert first[["x", "y"]].values == approx(real[["x", "y"]].values, abs=1e-6)
    again = simulate(selection, tracks, "1 day", start=real.time.iloc[0], copies=3, seed=1)
    assert made.equals(again)


def test_a_copys_track_ends_when_it_dies_and_its_young_have_none(selection, tracks):
    life = ss.organisms.BirthDeath("deer", birth="1 /day", death="0.7 /day")
    model = selection.model("deer")
    model = model.replace(processes=[life, *model.processes])
    sizes = simulate(model, tracks[:30], "1 day", copies=900, seed=1).groupby("id").size()
    assert len(sizes) == 900 and (sizes == 13).mean() == approx(np.exp(-0.7), abs=0.06)


def test_the_observed_column_is_that_of_the_held_out_fixes(selection, stranger):
    gappy = stranger.drop(range(300, 320))
    table = compare({"fit": selection}, gappy, start=stranger.time[100], copies=2, seed=1)
    places = (gappy.x + 1j * gappy.y).reindex(range(100, 401)).values
    assert table.observed["step (m)"] == approx(np.nanmean(abs(np.diff(places))))
    daily = np.nanmedian(abs(places[12:] - places[:-12]))
    assert table.observed["day's displacement (m)"] == approx(daily)
    assert table.observed["use of forest"] == approx(at(FOREST, places[~np.isnan(places)]).mean())
    assert table.fit["log score"] == selection.log_score(gappy, stranger.time[100])


@pytest.mark.filterwarnings("error")
def test_on_a_new_animal_the_fits_beat_a_model_that_is_no_fit(selection, learned, stranger):
    walking = straight(selection.model("deer"), "30 m")
    table = compare({"fit": selection, "learned": learned, "walk": walking}, stranger, seed=1).T
    assert table["log score"].notna().tolist() == [False, True, True, False]
    assert table["step lengths (KS)"][1:3].max() < 0.1 < 0.4 < table["step lengths (KS)"]["walk"]
    assert table["use of forest"][:3].min() > 0.6
    assert table["home range (km²)"]["walk"] < table["home range (km²)"][:3].min() / 3


def test_steps_that_were_fitted_are_pointed_out(selection, tracks):
    with pytest.warns(UserWarning, match="fitted to 49 of these 49 steps"):
        compare({"fit": selection}, tracks[:50], copies=1)


def test_copies_begin_at_the_first_fix_that_is_on_the_map(selection, stranger):
    wild = stranger[:40].assign(x=np.r_[CORNER.real - 500, stranger.x[1:40]])
    made = simulate(selection, wild, "2 hour", start=START, copies=1)
    assert made.x[0] == approx(wild.x[1], abs=1e-6)
    assert compare({"fit": selection}, wild, copies=2).observed["step (m)"] < 150
    with pytest.raises(ss.ModelError, match="No step of the animal stranger begins on the map"):
        simulate(selection, wild.assign(x=wild.x + 1e5), "1 day")


def test_a_fit_without_maps_runs_anywhere_and_meets_no_edge(stranger):
    plain = fit(walk(steps=30, kappa=50), seed=1)
    made = simulate(plain, stranger.assign(x=stranger.x + 1e5), "200 day", seed=1)
    assert made.x.median() > CORNER.real + 5e4 and np.ptp(made.y) > 30_000


def test_a_periodic_edge_makes_no_long_step(selection, stranger):
    model = selection.model("deer")
    model = model.replace(grid=replace(model.grid, boundary="periodic"))
    made = simulate(model, stranger, "200 day", seed=1)
    assert made.x.min() < CORNER.real and made.y.min() < CORNER.imag
    assert made.groupby("id")[["x", "y"]].diff().abs().max(axis=None) < 1500


def test_a_model_is_compared_at_the_step_of_the_fit_that_it_holds(tracks, stranger):
    model = fit(tracks[:200], MAPS, step="4 hour", seed=1).model()
    table = compare({"model": model}, stranger[:101], copies=2, seed=1)
    assert table.observed["step (m)"] == approx(
        np.hypot(*np.diff(stranger[:101:2][["x", "y"]].T)).mean()
    )


def test_what_cannot_be_run_is_refused(selection, tracks):
    model, slower = selection.model("deer"), fit(tracks[:60], step="4 hour")
    for call, message in [
        (lambda: compare([selection], tracks), "dict by name"),
        (lambda: compare({"a": selection, "b": slower}, tracks), "different steps"),
        (lambda: compare({"a": selection}, tracks, start="2030-01-01"), "No step begins"),
        (lambda: compare({"a": selection}, tracks, start=3), "a time like the tracks'"),
        (lambda: simulate(selection, tracks, "1 hour"), "at least one step"),
        (lambda: simulate(model, tracks, "1 day", species="dear"), r"species=: \['deer'\]"),
        (lambda: simulate(model.replace(step="1 day"), tracks, "1 day"), "step='7200 s'"),
    ]:
        with pytest.raises(ss.ModelError, match=message):
            call()

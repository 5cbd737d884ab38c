"""Step selection finds what an independent simulator was given."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from pytest import approx
from scipy import stats

import supersim as ss
from supersim.movement import fit
from verification.movement_coverage import (
    CORNER,
    CRS,
    FOOD,
    FOREST,
    MAPS,
    as_map,
    at,
    errors,
    patches,
    selecting,
    walk,
)

COVER = np.array([10, 20, 30])[np.digitize(patches(3), [0.1, 0.7])]


def assert_finds(found, truth):
    """Each within 3 standard errors, and each that is not 0 is told from 0."""
    table, truth = found.coefficients.loc[[*truth]], pd.Series(truth)
    assert (abs(table.estimate - truth) < 3 * table.se).all(), table
    assert (abs(truth) > 4 * table.se)[truth != 0].all(), table


def day(hour):
    return np.cos(2 * np.pi * hour / 24)


def test_known_coefficients_are_recovered(selection):
    assert_finds(selection, {"forest": 0.8, "food": -0.5})
    assert errors(selection).abs().max() < 3


def test_the_corrected_kernel_is_free_of_the_effect_of_habitat():
    """Strong selection of small patches shortens the steps that are seen, and bends them."""
    tracks = walk(selecting(3, -1.5), animals=4, steps=1000)
    found = fit(
        tracks.assign(id=1, time=tracks.time + tracks.id * pd.Timedelta("99D")), MAPS, seed=1
    )
    kernel = found.kernel()
    assert kernel.loc["observed", "mean"] < 85 and kernel.loc["observed", "kappa"] < 0.5
    assert kernel.loc["corrected", "mean"] == approx(100, rel=0.05)
    assert errors(found)[["shape", "rate", "kappa"]].abs().max() < 3
    assert_finds(found, {"forest": 3, "food": -1.5})


def test_steps_may_depend_on_the_hour_and_on_where_they_start():
    tracks = walk(
        lambda ends, hour: day(hour) * at(FOOD, ends) - 1,
        shape=lambda starts, hour: 3 - at(FOREST, starts) + 0.8 * day(hour - 6),
        steps=1500,
    )
    terms = ["...", "start(forest):log_length", "day:log_length", "day_cos:food"]
    found = fit(tracks, MAPS, terms=terms, seed=1)
    truth = {"start(forest):log_length": -1, "day_sin:log_length": 0.8, "day_cos:food": 1}
    assert_finds(found, truth | {"day_cos:log_length": 0, "food": 0, "forest": 0})
    for forest, hour, mean in [(0, 6, 190), (1, 18, 60)]:
        kernel = found.kernel(forest=forest, hour=hour)
        assert kernel.loc["corrected", "mean"] == approx(mean, rel=0.15)
    assert found.responses["hour"].step.idxmax() == approx(6, abs=2)
    at_noon = found.relative_selection({"food": 1, "hour": 12}, {"food": 0})
    assert at_noon.low[0] < np.exp(-1) < at_noon.high[0] < 1


@pytest.mark.parametrize(("hours", "harmonics"), [(6, 3), (12, 1)])
def test_the_day_has_only_the_harmonics_that_the_fixes_tell_apart(hours, harmonics):
    tracks = walk(shape=lambda starts, hour: 2 + day(hour), hours=hours, steps=300)
    jitter = np.random.default_rng(1).normal(0, 20, len(tracks))
    tracks["time"] += pd.to_timedelta(jitter, "s")
    found = fit(tracks, terms=["...", "day:log_length"], seed=1)
    assert len(found.coefficients) == 3 + harmonics
    assert_finds(found, {"day_cos:log_length": 1})
    assert found.responses["hour"].step.between(30, 200).all()


def test_classes_are_compared_with_the_most_used():
    tracks = walk(lambda ends, hour: np.array([0, 0, -0.7, -1.4])[at(COVER, ends) // 10], steps=900)
    found = fit(tracks, {"cover": as_map(COVER)}, classes="cover", seed=1)
    assert_finds(found, {"cover=20": -0.7, "cover=30": -1.4})
    curve = found.responses["cover"].selection
    assert np.log(curve.values) == approx([0, *found.coefficients.estimate[:2]])
    with pytest.raises(ss.ModelError, match=r"classes of cover are \[10, 20, 30\]"):
        found.relative_selection({"cover": 2}, {"cover": 10})
    with pytest.raises(ss.ModelError, match="has the class 40"):
        found.model(covariates={"cover": as_map(np.where(COVER == 30, 40, COVER))})


def test_a_class_that_was_never_used_does_not_pass_for_the_most_used():
    tracks = walk(lambda ends, hour: np.array([0, 0, -0.7, -99])[at(COVER, ends) // 10], steps=900)
    with pytest.raises(ss.ModelError, match=r"pass classes=\['cover'\]"):
        fit(tracks[1:], {"cover": as_map(COVER)})
    with pytest.warns(UserWarning, match="no bound on cover=30"):
        found = fit(tracks[1:], {"cover": as_map(COVER)}, classes=["cover"], seed=1)
    assert_finds(found, {"cover=20": -0.7})
    assert found.responses["cover"].selection[30] < 1e-3


@pytest.mark.parametrize("others", [{}, {"rain": as_map(FOOD[:8, :8])}], ids=["alone", "coarse"])
def test_shapes_in_any_crs_stand_for_the_distance_to_them_even_beside_a_coarse_map(others):
    def log_weight(ends, hour):
        return 0.6 * np.log(abs((ends.real + 200) % 400 - 200).clip(5) / 200)

    south, east = CORNER.imag - 99, CORNER.real + np.arange(0, 8001, 400)
    lines = [shapely.LineString([(x, south), (x, south + 8200)]).segmentize(500) for x in east]
    roads = geopandas.GeoSeries(lines, crs=CRS).to_crs(4326)
    found = fit(walk(log_weight, steps=900), {"road": roads, **others}, seed=1)
    assert_finds(found, {"log(road)": 0.6})


def test_animals_that_differ_widen_the_intervals():
    own = np.linspace(-0.4, 2, 8)
    found = fit(walk(selecting(own), animals=8, steps=300), MAPS, seed=1)
    each = found.by_animal.xs("forest", level="term")
    assert (abs(each.estimate - own) < 3 * each.se).all()
    table = found.coefficients
    assert table.between["forest"] == approx(own.std(ddof=1), rel=0.25)
    assert table.se["forest"] == approx(own.std(ddof=1) / 8**0.5, rel=0.25)
    assert table.estimate["forest"] == approx(own.mean(), abs=0.2)
    student = stats.t.interval(0.95, 7, table.estimate["forest"], table.se["forest"])
    assert table.loc["forest", ["low", "high"]].tolist() == approx(student, abs=0.04)
    ratios = found.relative_selection({"forest": 1}, {"forest": 0})
    assert np.log(ratios.values[0]) == approx(
        table.loc["forest", ["estimate", "low", "high"]].values
    )
    assert table.between["food"] < 0.15 and table.se["food"] < 0.08


def test_a_seed_repeats_a_fit(tracks, saved_bytes):
    one, same, other = (fit(tracks[:60], MAPS, seed=seed) for seed in (1, 1, 2))
    assert saved_bytes(one) == saved_bytes(same)
    assert not one.coefficients.equals(other.coefficients)

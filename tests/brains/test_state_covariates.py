"""Covariates of `find_states`, on a walk whose switching is known."""

import numpy as np
import pytest
import shapely
from pytest import approx
from scipy.special import expit

import supersim as ss
from supersim.brains import Brain, Think, find_states
from verification import brains as checks

TRACKS, HEIGHT = checks.guided_walk(1)
FEW = TRACKS[TRACKS.id < 5]


@pytest.fixture(scope="module")
def found():
    return find_states(TRACKS, covariates={"hill": HEIGHT}, time_of_day=True)


def lengths(brain, fields, steps, grid=None, traits=None, **keywords):
    model = ss.Model(
        grid=grid or ss.Grid((1, 1), cell="10000 km"),
        step="1 hour",
        state=[*fields, ss.Species("deer", initial=1000, traits=traits or {})],
        processes=[Think("deer", brain)],
        **keywords,
    )
    return abs(np.diff(checks.paths(ss.Simulation(model, seed=1), "deer", steps)))


def test_known_coefficients_are_recovered(found):
    table, truth = found.coefficients, checks.SWITCHING.ravel()
    assert table.index[[1, 7]].tolist() == [(0, 1, "hill"), (1, 0, "sin(time_of_day)")]
    assert (abs(table.estimate - truth) < 3 * table.se).all()
    assert (abs(table.estimate) > 3 * table.se)[truth != 0].all()
    plain = find_states(TRACKS)
    assert found.log_likelihood > plain.log_likelihood + 30
    assert found.table.bout.values == approx(plain.table.bout.values, rel=0.2)


def test_standard_errors_are_those_of_a_logistic_regression_if_states_are_plain_to_see():
    rng, hours = np.random.default_rng(1), 2 * np.pi / 24 * np.arange(2000)
    design = np.c_[np.ones(2000), np.cos(hours), np.sin(hours)]
    states = (rng.logistic(size=2000) < design @ [-1, 1, 0]).cumsum() % 2
    moves = rng.weibull(5, 2000) * 100.0**states * np.exp(1j * rng.uniform(0, 7, 2000))
    table = find_states(checks.as_tracks(np.r_[0, moves.cumsum()][None], "1h"), time_of_day=True)
    for state in (0, 1):
        own, rows = table.coefficients.loc[state, 1 - state], design[1:][states[:-1] == state]
        chance = expit(rows @ own.estimate)
        information = rows.T * chance * (1 - chance) @ rows
        assert own.se.values == approx(np.linalg.inv(information).diagonal() ** 0.5, rel=0.02)


def test_stationary_shares_balance_the_switches(found):
    table = found.stationary("hill", [0, 200]).xs(1, level="state")
    hours = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    terms = [[[1, hill, np.cos(hour), np.sin(hour)] for hill in (0, 200)] for hour in hours]
    out, back = expit(terms @ checks.SWITCHING.T).mean(axis=0).T
    errors = (table.high - table.low) / 3.29
    assert (abs(table.share - out / (out + back)) < 4 * errors).all()
    assert ((table.low < table.share) & (table.share < table.high)).all()
    assert (table.high - table.low < 0.15).all()
    assert found.stationary("time_of_day").index[-1] == (24, 1)


def test_the_brain_switches_by_the_models_field_and_clock(found, tmp_path):
    found.brain().save(tmp_path / "a.safetensors")
    brain, fit = Brain.load(tmp_path / "a.safetensors"), found.coefficients.estimate.values
    for km in (0, 0.2):
        field = ss.Field("hill", unit="km", initial=km)
        steps = lengths(brain, [field], 36, start="2020-06-01 06:00").mean(axis=0)
        shares = [found.table.share[1]]
        for hour in 2 * np.pi / 24 * np.arange(7, 42):
            out, back = expit(fit.reshape(2, 4) @ [1, 1000 * km, np.cos(hour), np.sin(hour)])
            shares.append(shares[-1] * (1 - back) + (1 - shares[-1]) * out)
        assert steps == approx(np.interp(shares, [0, 1], found.table.step), abs=15)  # 4 se
    with pytest.raises(ss.ModelError, match="no scalar field or species 'hill'"):
        lengths(brain, [], 1)


def test_classes_are_compared_with_the_commonest_and_a_trait_still_steers():
    cover = HEIGHT.copy(data=np.select([HEIGHT < 30, HEIGHT < 130], [7, 3], 5)).drop_attrs()
    with pytest.raises(ss.ModelError, match="pass classes="):
        find_states(TRACKS, covariates={"cover": cover})
    found = find_states(TRACKS, covariates={"cover": cover}, classes="cover")
    assert len(found.coefficients) == 6
    shares, brain = found.stationary("cover").share.unstack(), found.brain(steer="mood")
    assert shares[1][7] < shares[1][3] < shares[1][5]
    for code, mood, wanted in ((7, -1, shares.loc[7]), (5, -1, shares.loc[5]), (5, 0, [1, 0])):
        traits = {"mood": ss.Trait(kind=int, initial=mood)}
        steps = lengths(brain, [ss.Field("cover", initial=code)], 40, traits=traits)
        assert steps[:, 10:].mean() == approx(found.table.step @ wanted, rel=0.04)


def test_shapes_act_by_their_distance_in_kilometres_or_metres():
    road = shapely.LineString([(30_000, 0), (30_000, 60_000)])
    km = (HEIGHT * 0 + abs(HEIGHT.x - 30_000) / 1000).assign_attrs(units="km")
    shapes, raster = (find_states(FEW, covariates={"road": own}) for own in (road, km))
    a, b = (fit.coefficients.xs("road", level="term") for fit in (shapes, raster))
    assert 1000 * a.values == approx(b.values, abs=0.005)
    grid = ss.Grid((60, 60), cell="1 km")
    a, b = (lengths(fit.brain(), fit.fields(grid), 20, grid).mean() for fit in (shapes, raster))
    assert a == approx(b, rel=0.03)


def test_three_states_have_six_switches_and_fixes_off_a_map_warn():
    with pytest.warns(UserWarning, match="steps begin off the map of hill"):
        edge = FEW.x.quantile(0.9)
        found = find_states(FEW, 3, covariates={"hill": HEIGHT.where(HEIGHT.x < edge)})
    assert len(found.coefficients) == 12 and np.isfinite(found.coefficients.values).all()
    assert found.stationary("hill").share.unstack().sum(axis=1).values == approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: find_states(FEW, 1, time_of_day=True), "2 or more"),
        (lambda f: find_states(FEW, time_of_day="yes"), "True or False"),
        (lambda f: find_states(FEW, covariates={"a": HEIGHT * 0}), "a is constant"),
        (lambda f: find_states(FEW, covariates={"a": HEIGHT, "b": 2 * HEIGHT}), "b follows from"),
        (lambda f: find_states(TRACKS, every="24 hour", time_of_day=True), "is constant"),
        (lambda f: find_states(FEW, 1).coefficients, "no covariates"),
        (lambda f: f.stationary("hil"), "Did you mean 'hill'"),
        (lambda f: f.stationary("hill", ["1 km"]), "must be numbers"),
    ],
)
def test_a_mistake_is_named(found, call, message):
    with pytest.raises(ss.ModelError, match=message):
        call(found)

"""Each mover by itself, in one long step."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import supersim as ss
from supersim import fields, management, organisms as o

ROW, COLUMN = np.indices((12, 12))
WALK = o.Walk("a", diffusivity="1 m^2/day")


def after(days, processes, start, n=4000, state=(), steps=1, discrete=False, **grid):
    model = ss.Model(
        grid=ss.Grid((12, 12), **grid),
        step=f"{days / steps} day",
        state=[ss.Species("a"), *state],
        processes=processes,
        discrete=discrete,
    )
    simulation = ss.Simulation(model, seed=1)
    simulation.release("a", n, x=start[0], y=start[1])
    simulation.advance(f"{days} day")
    return simulation.individuals("a")


@pytest.mark.parametrize("days", [4, 40])
def test_a_walk_is_absorbed_whenever_it_touches_the_edge(days):
    k = np.arange(1, 40, 2) * np.pi
    left = (4 / k * np.sin(k / 4) * np.exp(-((k / 12) ** 2) * days)).sum()
    found = after(days, [WALK], (3, 6), 40_000, boundary=("reflecting", "absorbing")).x.size
    assert found / 40_000 == approx(left, abs=4 * (left / 40_000) ** 0.5)


def test_a_mask_shields_an_absorbing_edge():
    mask = (ROW % 11 > 0) & (COLUMN % 11 > 0)
    assert after(8, [WALK], (2, 2), mask=mask, boundary="absorbing").x.size == 4000


@pytest.mark.parametrize("barrier", ["mask", "fence"])
def test_a_walk_follows_a_diagonal_river(barrier):
    river = abs(ROW - COLUMN) < 2
    parts = {"mask": river} if barrier == "mask" else {"state": [ss.Field("wet", initial=river)]}
    processes = [WALK] if barrier == "mask" else [management.Fence("a", where="wet > 0"), WALK]
    long, fine = (
        after(20, processes, (0.5, 0.5), **parts, **steps).x.mean().item()
        for steps in ({}, {"steps": 2000, "discrete": True})
    )
    assert long == approx(fine, rel=0.05)


def test_a_plain_outline_needs_few_sub_steps_and_a_box_none():
    def printed(mask):
        grid, state = ss.Grid(mask.shape, mask=mask), [ss.Species("a")]
        return str(ss.Model(grid=grid, step="10 day", state=state, processes=[WALK]))

    y, x = np.indices((100, 100)) - 49.5
    assert "sub-step" not in printed(x * x + y * y < 2500) + printed(abs(x) < 2)
    assert "sub-step" in printed(abs(x - y) < 2)


def test_walkers_gather_where_they_are_slow(assert_mean):
    state = [ss.Field("d", unit="m^2/day", initial=1 + 3 * (COLUMN % 2))]
    x = after(3, [o.Walk("a", diffusivity="d")], (6, 6), state=state).x
    assert_mean(x.astype(int) % 2, 0.2)


def test_a_home_range_is_cut_off_at_a_wall():
    x = after(50, [o.HomeRange("a", home_radius=2, home_time=1)], (2, 6), 40_000).x
    assert x.mean() == approx(stats.truncnorm(-1, 5, 2, 2).mean(), rel=0.025)


@pytest.mark.parametrize("mover", [WALK, o.HomeRange("a", home_radius=2, home_time=4)])
@pytest.mark.parametrize("steps", [1, 50])
def test_the_risk_of_a_random_path_is_that_of_its_moves_between_cells(mover, steps):
    left = after(10, [mover, o.PathRisk("a", path_risk="0.02 /m")], (6, 6), steps=steps).x.size
    assert left / 4000 == approx(np.exp(-0.02 * 4 * 10), abs=0.03)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize(("walking", "days"), [("2 day to 6 day", 4), ("5 day to 9 day", 1)])
def test_a_seasonal_risk_meets_only_the_moves_of_its_season(walking, days, steps):
    processes = [
        o.Walk("a", diffusivity="1 m^2/day", when=walking),
        o.PathRisk("a", path_risk="0.05 /m", when="2 day to 6 day"),
    ]
    left = after(10, processes, (6, 6), steps=steps).x.size
    assert left / 4000 == approx(np.exp(-0.05 * 4 * days), abs=0.03)


def test_a_drifter_slides_along_a_wall():
    end = after(40, [o.Drift("a", east=1, north=0.1)], (6, 6), n=1)
    assert (end.x.item(), end.y.item()) == approx((12, 10))


def test_a_drifter_keeps_to_its_ring_of_a_gyre_and_rests_where_currents_meet():
    state = [
        ss.Field(name, unit="m/day", initial=speeds, low=None)
        for name, speeds in {"u": 5.5 - ROW, "v": COLUMN - 5.5}.items()
    ]
    end = after(600, [o.Drift("a", east="u", north="v")], (10, 6), n=1, state=state)
    assert np.hypot(end.x - 6, end.y - 6) == approx(4, rel=0.02)
    end = after(60, [o.Drift("a", north="u")], (10, 1), n=1, state=state)
    assert end.y == approx(6, abs=0.06)


@pytest.mark.parametrize(
    "mover",
    [
        o.CorrelatedWalk("a", stride=0.3, stride_time="wait", straightness=0),
        o.SelectHabitat("a", "wait", looks="pace", selection=0),
    ],
)
def test_a_mover_takes_up_the_parameters_of_each_cell_that_it_enters(mover, assert_mean):
    wait = 1 + 3 * (COLUMN % 2)
    state = [
        ss.Field("wait", unit="day", initial=wait),
        ss.Field("pace", unit="1/day", initial=1 / wait),
    ]
    assert_mean(after(400, [mover], (6.5, 6), state=state).x.astype(int) % 2, 0.8)


def test_walkers_try_the_territories_that_they_pass():
    processes = [
        o.Walk("a", diffusivity="1 m^2/day", where="not has_territory"),
        o.Territory("a", territories="sites"),
    ]
    state = [ss.Field("sites", initial=4000 * (COLUMN == 9))]
    settled = after(10, processes, (6, 6), state=state).has_territory.mean()
    assert settled == approx(2 * stats.norm.sf(3 / 20**0.5), rel=0.07)


def test_dispersal_comes_at_its_age_within_a_step():
    processes = [
        o.Disperse("a", dispersal_distance=1, where="age >= 5 day"),
        o.Age("a"),
        o.BirthDeath("a", death="0.1 /day", where="has_dispersed"),
    ]
    assert after(10, processes, (6, 6)).x.size / 4000 == approx(np.exp(-0.5), rel=0.06)


def test_fuel_regrows_between_the_fires_of_a_step_and_all_that_burnt_is_of_age_zero():
    model = ss.Model(
        grid=ss.Grid((40, 40), cell="1 km"),
        step="1 year",
        state=[ss.Field("grass", initial=1)],
        processes=[
            fields.Regrowth("grass", rate="3 /year", capacity=1),
            fields.Fire("grass", ignition=1, spread=0),
        ],
    )
    end = ss.run(model, "3 year", replicates=4, seed=1, record=["grass", "fire_age"]).isel(time=-1)
    assert end.grass.mean() == approx(3 / 4, rel=0.05)
    assert (end.fire_age == 0).mean() == approx(1 - np.exp(-1), abs=0.025)
    assert np.unique(end.fire_age) == approx([0, 1, 2, 103])

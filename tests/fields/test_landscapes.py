import numpy as np
import pytest
from pytest import approx

import supersim as ss
from supersim import fields


def maps(replicates, **values):
    landscape = fields.Landscape("h", extent=4, **values)
    model = ss.Model(
        grid=ss.Grid((100, 100)), state=[ss.Field("h", low=None)], processes=[landscape]
    )
    return ss.run(model, "0 day", replicates=replicates, seed=1, record="h").h.values[:, 0]


def test_terrain_has_its_moments_and_its_correlation_and_differs_by_world():
    h = maps(40, average=500, spread=100, smoothness=1.5)
    assert h.mean(axis=(1, 2)) == approx(500) and h.std(axis=(1, 2)) == approx(100)
    z = (h - 500) / 100
    for lag in (2, 4, 8):
        scaled = np.sqrt(3) * lag / 4
        assert (z[..., lag:] * z[..., :-lag]).mean() == approx(
            (1 + scaled) * np.exp(-scaled), abs=0.035
        )
    assert abs((z[..., 0] * z[..., -1]).mean()) < 0.15 and abs((z[1:] * z[:-1]).mean()) < 0.05


def test_patches_cover_their_share():
    assert maps(3, cover=0.3).mean(axis=(1, 2)) == approx(0.3)


def burnt(shape, replicates, step="1 year", **values):
    fire = fields.Fire("fuel", **values)
    state = [ss.Field("fuel", initial=1)]
    model = ss.Model(
        grid=ss.Grid(shape, cell="1 km", boundary="periodic"),
        step=step,
        state=state,
        processes=[fire],
    )
    return (
        1
        - ss.run(
            model, "1 year", every="1 year", replicates=replicates, seed=1, record="fuel"
        ).fuel.values[:, 1]
    )


@pytest.mark.parametrize("step", ["1 year", "1 month"])
def test_fires_start_at_their_rate_at_any_step(step, assert_mean):
    assert_mean(burnt((50, 50), 4, step, ignition=0.5, spread=0), 1 - np.exp(-0.5))


def test_time_since_fire_runs_on_outside_its_season():
    fire = fields.Fire("fuel", ignition=1e12, spread=0, when="0 month to 1 month")
    model = ss.Model(
        grid=ss.Grid((1, 2)), step="1 month", state=[ss.Field("fuel", initial=1)], processes=[fire]
    )
    assert ss.run(model, "25 month", record="fire_age.mean")["fire_age.mean"][0, -1] == approx(2)


def test_a_fire_spreads_from_a_front_that_is_set_by_hand():
    fuel = ss.Field("fuel", initial=np.array([[1.0, 1, 1, 0, 1]]))
    fire = fields.Fire("fuel", ignition=0, spread=1)
    live = ss.Simulation(
        ss.Model(grid=ss.Grid((1, 5)), step="1 day", state=[fuel], processes=[fire])
    )
    live.set("fire_front", np.eye(1, 5))
    live.step()
    now = live.look(["fuel", "fire_front"])
    assert now.fuel.values.ravel().tolist() == [1, 0, 0, 0, 1] and not now.fire_front.any()


def test_fire_percolates_at_a_spread_of_one_half():
    assert burnt((100, 100), 8, ignition=5e-4, spread=0.42).mean() < 0.06
    assert burnt((100, 100), 8, ignition=5e-4, spread=0.58).mean() > 0.8


def test_a_fire_runs_further_downwind(assert_mean):
    """In a line, the cells burnt on each side are geometric."""
    lightning = ss.Field("lightning", unit="1/m^2/day", initial=1e3 * np.eye(1, 101, 50))
    fire = fields.Fire("fuel", ignition="lightning", spread=0.5, east=np.log(2))
    model = ss.Model(
        grid=ss.Grid((1, 101)),
        step="1 day",
        state=[ss.Field("fuel", initial=1), lightning],
        processes=[fire],
    )
    is_burnt = (
        ss.run(model, "1 day", replicates=2000, seed=1, record="fire_age").fire_age.values[:, 1, 0]
        == 0
    )
    assert_mean(is_burnt[:, 51:].sum(axis=1), 3)
    assert_mean(is_burnt[:, :50].sum(axis=1), np.sqrt(2) - 1)

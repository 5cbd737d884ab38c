import numpy as np
import pytest
from pytest import approx
from scipy import stats

import supersim as ss
from supersim import management, organisms as o

SHAPES = pytest.mark.parametrize("shape", [(1, 1), (1, 1, 1)], ids=["2-D", "3-D"])


def travelled(grid, processes, days, start, step=1, n=20_000, state=()):
    """Positions, less the one that all start from, of shape (axes, survivors)."""
    model = ss.Model(
        grid=grid, step=f"{step} day", state=[ss.Species("a"), *state], processes=processes
    )
    simulation, axes = ss.Simulation(model, seed=1), "xyz"[: len(grid.shape)]
    simulation.release("a", n, **dict.fromkeys(axes, start))
    simulation.advance(f"{days} day")
    return np.array([simulation.individuals("a")[axis] - start for axis in axes])


@SHAPES
@pytest.mark.parametrize("step", [1, 10])
def test_a_walk_adds_a_variance_of_two_d_t_along_each_axis(shape, step, assert_mean):
    for along in travelled(
        ss.Grid(shape, cell=1000), [o.Walk("a", diffusivity="3 m^2/day")], 10, 500, step
    ):
        assert_mean(along**2, 60)


@SHAPES
@pytest.mark.parametrize("step", [0.5, 4])
def test_a_home_range_fills_out_to_its_radius(shape, step, assert_mean):
    for along in travelled(
        ss.Grid(shape, cell=1000), [o.HomeRange("a", home_radius=10, home_time=8)], 4, 500, step
    ):
        assert_mean(along**2, 100 * (1 - np.exp(-1)))


@SHAPES
@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "student"])
def test_natal_dispersal_goes_its_mean_distance_once(shape, kernel, assert_mean):
    leave = o.Disperse("a", kernel=kernel, dispersal_distance=10, dispersal_tail=2.5)
    assert_mean(np.linalg.norm(travelled(ss.Grid(shape, cell=1e6), [leave], 3, 5e5), axis=0), 10)


def test_drift_follows_the_current_of_each_cell():
    current = ss.Field(
        "current", unit="m/day", initial=np.array([1, 2, 2])[None, None].repeat(2, 0)
    )
    end = travelled(
        ss.Grid((2, 1, 3), cell=10),
        [o.Drift("a", east="current", up=0.5)],
        8,
        5.5,
        n=1,
        state=[current],
    )
    assert end.ravel() == approx([11.5, 0, 4], abs=1e-4)


@pytest.mark.parametrize("straightness", [0.05, 0.8])
def test_turns_are_wrapped_cauchy(straightness):
    walk = o.CorrelatedWalk("a", stride=0.01, stride_time=1, straightness=straightness)
    grid, state = ss.Grid((9, 9), boundary="periodic"), [ss.Species("a", initial=20_000)]
    simulation = ss.Simulation(
        ss.Model(grid=grid, step="1 day", state=state, processes=[walk]), seed=1
    )
    headings = []
    for _ in range(2):
        simulation.step()
        headings.append(simulation.individuals("a").heading.values @ [1, 1j, 0])
    turns = np.angle(headings[1] / headings[0]) % (2 * np.pi)
    assert stats.kstest(turns, stats.wrapcauchy(straightness).cdf).pvalue > 0.001


def test_a_correlated_walk_bounces_and_so_does_not_crowd_the_walls(assert_mean):
    walk = o.CorrelatedWalk("a", stride=0.3, stride_time=1, straightness=0.95)
    for along in travelled(ss.Grid((1, 1), cell=4), [walk], 200, 2, step=50, n=5000):
        assert_mean(abs(along) > 1.6, 0.2)


@pytest.mark.parametrize("shape", [(2, 3), (2, 1, 3)])
def test_use_is_in_proportion_to_habitat_to_the_power_of_selection(shape, assert_mean):
    habitat = ss.Field("cover", initial=np.broadcast_to([1, 2, 3], shape))
    x = travelled(
        ss.Grid(shape),
        [o.SelectHabitat("a", "cover", looks=2, selection=2)],
        100,
        0.5,
        50,
        state=[habitat],
    )[0]
    for cell, weight in enumerate([1, 4, 9]):
        assert_mean(np.round(x) == cell, weight / 14)


@pytest.mark.parametrize("step", [1, 10])
def test_a_road_takes_its_toll_however_long_the_step(step):
    road = ss.Field("road", unit="1/m", initial=0.7 * np.eye(1, 30, 7))
    survivors = travelled(
        ss.Grid((1, 30)),
        [o.Drift("a", east=2), o.PathRisk("a", path_risk="road")],
        10,
        0.5,
        step,
        state=[road],
    ).shape[1]
    assert survivors / 20_000 == approx(np.exp(-0.7), abs=4 * 0.5 / 20_000**0.5)


def test_a_fence_holds_only_while_it_stands():
    processes = [
        management.Fence("a", where="x < 2 m and y < 3 m", when="0 day to 5 day"),
        o.Walk("a", diffusivity="50 m^2/day"),
    ]
    held, freed = (
        travelled(ss.Grid((6, 6), boundary="periodic"), processes, days, 1, n=500) + 1
        for days in (5, 6)
    )
    assert held.max(axis=1) == approx([2, 3], abs=0.05) and (held.max(axis=1) < [2, 3]).all()
    assert (freed[0] > 2).mean() > 0.5


def test_territories_are_filled_never_overfilled_and_kept():
    sites = ss.Field("sites", initial=[[0, 1, 3.5]])
    processes = [o.Walk("a", diffusivity="1 m^2/day"), o.Territory("a", territories="sites")]
    model = ss.Model(
        grid=ss.Grid((1, 3)),
        step="1 day",
        state=[sites, ss.Species("a", initial=60)],
        processes=processes,
    )
    simulation, holders = ss.Simulation(model, seed=1), []
    for _ in range(2):
        simulation.step(3)
        holders.append(
            simulation.individuals("a")
            .to_dataframe()
            .query("has_territory")
            .set_index("id")
            .territory
        )
    assert sorted(holders[0]) == [1, 2, 2, 2] and holders[0].equals(holders[1])
    simulation.remove("a", holders[0].index)
    simulation.step()
    assert simulation.individuals("a").has_territory.sum() == 4


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_flock_aligns_only_if_its_birds_try_to(dimensions):
    model = ss.scenarios.load("flocking", dimensions=dimensions)
    model = model.with_params({"bird.cohesion": 0})  # or it may part into flocks that never meet
    heading = ss.run(
        model, "60 s", every="60 s", replicates=2, seed=1, sweep={"bird.alignment": [0, 2]}
    ).heading
    order = np.linalg.norm(heading.values[:, :, -1], axis=-1)
    assert order[0].max() < 0.25 and order[1].min() > 0.7


def test_territories_are_won_and_lost_by_lot_and_holders_come_first():
    sites = ss.Field("sites", initial=[[0, 3.9, 7, 1e30]])
    changes = [
        ss.management.Change("sites", name=f"to_{n}", to=n, where="sites > 0", when=f"{day} day")
        for day, n in ((1, 2), (2, 5))
    ]
    model = ss.Model(
        grid=ss.Grid((1, 4)),
        step="1 day",
        state=[ss.Species("a"), sites],
        processes=[*changes, o.Territory("a", territories="sites")],
    )
    simulation, held = ss.Simulation(model, replicates=500, seed=1), []
    simulation.release("a", 40, x=np.arange(40) // 10 + 0.5, y=0.5)
    for expected in ([0, 3, 7, 10], [0, 2, 2, 2], [0, 5, 5, 5]):
        simulation.step()
        rows = simulation.individuals("a")
        assert (rows.territory == rows.x // 1 * rows.has_territory).all()
        held.append(rows.has_territory.values.reshape(500, 4, 10))
        assert (held[-1].sum(axis=2) == expected).all()
        assert stats.chisquare(held[-1][:, 1:].sum(axis=0), axis=1).pvalue.min() > 0.01
    assert (held[1] <= held[0]).all() and (held[1] <= held[2]).all()

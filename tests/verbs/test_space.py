import numpy as np
import pytest
from hypothesis import given, strategies as st
from pytest import approx

import supersim as ss

TORUS = ss.Grid((37, 100), origin=(5000, -200), boundary="periodic")


def walkers(grid, *processes, initial=0, **traits):
    species = ss.Species(
        "a", initial=initial, traits={n: t or ss.Trait() for n, t in traits.items()}
    )
    return ss.Model(grid=grid, step="1 day", state=[species], processes=processes)


@ss.rule("a", east=ss.Parameter("m", value=0), north=ss.Parameter("m", value=0), up=0)
def stride(me, p, world):
    ss.move(me, p.east, p.north, p.up)


def after_strides(grid, start, steps=1, **stride_by):
    model = walkers(grid, stride).with_params({f"a.{k}": v for k, v in stride_by.items()})
    simulation = ss.Simulation(model, seed=1)
    simulation.release("a", 1, **start)
    simulation.step(steps)
    return simulation.individuals("a")


def test_displacement_on_a_torus_takes_the_short_way():
    @ss.rule("a")
    def look(me, p, world):
        other = world.a[ss.nearest(me, world.a)]
        me.east, me.north, _ = ss.offset(me, other)
        me.gap = ss.distance(me, other)
        ss.move_toward(me, other, 2.5) if me.east > 0 else ss.move_away(me, other, 5)

    simulation = ss.Simulation(walkers(TORUS, look, east=None, north=None, gap=None))
    simulation.release("a", 2, x=[5099, 5002], y=[-199, -166])
    simulation.step()
    a = simulation.individuals("a")
    assert approx(np.array([[3, -4, 5], [-3, 4, 5]])) == np.array([a.east, a.north, a.gap]).T
    assert approx(np.array([[5000.5, -164], [5005, -170]])) == np.array([a.x, a.y]).T


@ss.rule("a", radius="1 m")
def kill_some(me, p, world):
    ss.die(me, 0.2)


@ss.rule("a", name="survey", radius="1 m")
def survey(me, p, world):
    me.found, me.checksum, me.closest = 0, 0, 0
    for row in ss.neighbours(me, world.a, p.radius):
        me.found += 1
        me.checksum += world.a[row].id % 1_000_003
    row = ss.nearest(me, world.a, p.radius)
    me.closest = ss.distance(me, world.a[row]) if row >= 0 else -1


def assert_search_is_brute_force(grid, radius, n, seed):
    model = walkers(grid, kill_some, survey, initial=n, found=None, checksum=None, closest=None)
    simulation = ss.Simulation(
        model.with_params({"survey.radius": radius}), replicates=3, seed=seed
    )
    simulation.release("a", 3, **{d: c[0] for d, c in grid.coords.items()})  # three on one spot
    simulation.step()
    for _, world in simulation.individuals("a").groupby("replicate"):
        squared = 0
        for dim, cells, side, edge in zip(
            grid.dims, grid.shape, grid.cell, grid.boundary, strict=True
        ):
            gap = np.abs(world[dim].values[:, None] - world[dim].values)
            squared = (
                squared + (np.minimum(gap, cells * side - gap) if edge == "periodic" else gap) ** 2
            )
        gaps = np.sqrt(squared) + np.diag(np.full(len(squared), np.inf))
        near = gaps <= radius
        assert (world.found == near.sum(axis=1)).all()
        assert (world.checksum == near @ (world.id.values % 1_000_003)).all()
        assert world.closest.values == approx(np.where(near.any(axis=1), gaps.min(axis=1), -1))


@pytest.mark.parametrize("radius", [0, 2, 7.3, 18.5, 50, 200])
def test_neighbour_search_equals_brute_force_on_a_torus(radius):
    assert_search_is_brute_force(TORUS, radius, 400, seed=1)


@pytest.mark.parametrize(
    "boundary", [("reflecting", "periodic"), ("periodic", "reflecting", "periodic")]
)
@given(data=st.data(), radius=st.floats(0, 60), n=st.integers(5, 200), seed=st.integers(0, 1000))
def test_neighbour_search_equals_brute_force_in_any_box(boundary, data, radius, n, seed):
    shape = data.draw(st.tuples(*[st.integers(1, 12)] * len(boundary)))
    cell = data.draw(st.tuples(*[st.floats(0.5, 7)] * len(boundary)))
    assert_search_is_brute_force(ss.Grid(shape, cell=cell, boundary=boundary), radius, n, seed)


@pytest.mark.parametrize(("radius", "found"), [(5, 80), (5 - 1e-9, 68), (1, 4), (1 - 1e-9, 0)])
def test_a_radius_is_exact_in_a_world_too_large_for_single_precision(radius, found):
    """Gauss's circle problem, on a lattice that lies across a corner of a torus."""
    grid = ss.Grid((10, 10), cell="100 km", boundary="periodic")
    model = walkers(grid, survey, found=None, checksum=None, closest=None)
    simulation = ss.Simulation(model.with_params({"survey.radius": radius}))
    x, y = np.mgrid[-6:7, -6:7].reshape(2, -1) % 1e6
    simulation.release("a", 169, x=x, y=y)
    simulation.step()
    a = simulation.individuals("a")
    assert a.found[(a.x == 0) & (a.y == 0)].item() == found


@ss.rule("a")
def list_twice(me, p, world):
    for row in ss.neighbours(me, world.a, 9):
        if me.found == 0:
            for _ in ss.neighbours(me, world.a, 9):
                me.found += 1
        me.order, me.listed = (me.order * 31 + row) % 1_000_003, me.listed + 1


def test_nested_searches_give_the_same_order_on_threads_and_in_python(set_thresholds):
    set_thresholds(rows_to_split=1)
    model, orders = walkers(TORUS, list_twice, initial=150, order=None, listed=None, found=None), []
    for how in {"threads": 1}, {"threads": 3}, {"debug": True}:
        simulation = ss.Simulation(model, seed=1, **how)
        simulation.release("a", 70, x=5001 + np.arange(70) * 37 % 70 / 1000, y=-199)  # a crowd
        simulation.step()
        a = simulation.individuals("a")
        assert (a.listed == a.found).all() and a.found.max() > 69
        orders.append(a.order.values.tolist())
    assert orders[0] == orders[1] == orders[2]


def test_small_steps_add_up_far_from_the_equator():
    grid = ss.Grid((100, 100), cell="30 m", origin=(340_620, 5_000_000))
    a = after_strides(grid, {"x": 340_635, "y": 5_000_015}, steps=1000, north=0.2)
    assert a.y.item() - 5_000_015 == approx(200, abs=1e-6)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("boundary", "ends"), [("periodic", [6.5]), ("reflecting", [3.5]), ("absorbing", [])]
)
def test_an_edge_wraps_reflects_or_absorbs(boundary, ends, masked):
    mask = np.arange(30).reshape(3, 10) != 29 if masked else None
    grid = ss.Grid((3, 10), boundary=boundary, mask=mask)
    assert after_strides(grid, {"x": 2.5, "y": 0.5}, east=34).x.values == approx(ends)


def test_moves_in_three_dimensions():
    grid = ss.Grid((4, 5, 6), cell=(2, 1, 1), origin=(0, 0, -8))
    a = after_strides(grid, {"x": 1, "y": 1, "z": -1}, east=1, north=2, up=3)
    assert (a.x.item(), a.y.item(), a.z.item()) == approx((2, 3, -2))


@pytest.mark.parametrize("wall", ["straight", "diagonal"])
def test_a_long_step_cannot_jump_a_barrier_one_cell_wide(wall):
    y, x = np.indices((20, 20))
    side = x - 10 if wall == "straight" else x - y
    model = walkers(
        ss.Grid((20, 20), mask=side != 0), ss.organisms.Walk("a", diffusivity="900 m^2/day")
    )
    simulation = ss.Simulation(model, seed=1)
    simulation.release("a", 5000, x=2.5, y=15.5)
    simulation.step(10)
    a = simulation.individuals("a")
    visited = np.bincount(a.y.astype(int) * 20 + a.x.astype(int), minlength=400).reshape(20, 20)
    assert visited[side >= 0].sum() == 0
    assert visited[side < 0].min() > 0
    assert visited[side < 0].var() == approx(visited[side < 0].mean(), rel=0.4)  # evenly spread


def test_cells_see_their_neighbours_as_they_were():
    @ss.rule("cells")
    def shift(me, p, world):
        west = ss.beside(me, -1, 0)
        me.dye = world.dye[west] if west >= 0 else me.x + 10 * me.y

    grid = ss.Grid((2, 4), mask=[[1, 1, 1, 1], [1, 0, 1, 1]])
    dye = ss.Field("dye", initial=[[1, 2, 3, 4], [5, np.nan, 7, 8]])
    result = ss.run(
        ss.Model(grid=grid, step="1 day", state=[dye], processes=[shift]), "1 day", record="dye"
    )
    np.testing.assert_array_equal(result.dye[0, -1], [[5.5, 1, 2, 3], [15.5, np.nan, 17.5, 7]])


def test_a_link_is_followed_by_id_until_its_target_dies():
    @ss.rule("a")
    def ask(me, p, world):
        row = ss.find(world.a, me.friend)
        me.heard = world.a[row].news if row >= 0 else -1

    model = walkers(TORUS, ask, friend=ss.Trait(kind=int), news=None, heard=None)
    simulation = ss.Simulation(model, seed=1)
    simulation.release("a", 50, news=np.arange(50))
    ids = simulation.individuals("a").id.values
    simulation.release("a", 50, friend=ids, news=100 + np.arange(50))
    simulation.remove("a", ids[::2])
    simulation.step()
    a = simulation.individuals("a").sortby("news")
    assert a.heard.values[25:].tolist() == [k if k % 2 else -1 for k in range(50)]

import itertools

import numpy as np
import pytest
from pytest import approx
from scipy.linalg import expm

import supersim as ss


def spread(grid, start, duration, diffusivity="1 m^2/day", more=()):
    model = ss.Model(
        grid=grid,
        step="0.05 day",
        state=[ss.Field("u", unit="1/m^2", initial=start), *more],
        processes=[ss.fields.Diffusion("u", diffusivity=diffusivity)],
    )
    return ss.run(model, duration, every=duration, record="u").isel(replicate=0)


def test_a_gaussian_widens_by_four_d_t_on_oblong_cells():
    y, x = np.ogrid[-39.5:40:1, -39.75:40:0.5]
    world = spread(ss.Grid((80, 160), cell=("1 m", "0.5 m")), np.exp(-(x**2 + y**2) / 18), "10 day")
    assert np.average(x**2 + y**2, weights=world.u[-1]) == approx(58, rel=1e-8)


@pytest.mark.parametrize("boundary", ["periodic", "reflecting"])
def test_mass_is_exact_around_an_island_and_with_uneven_coefficients(boundary):
    mask, random = np.ones((6, 7), bool), np.random.default_rng(1)
    mask[2:4, 2:5] = False
    ease = ss.Field("ease", unit="m^2/day", initial=random.random((6, 7)) + 0.5)
    grid = ss.Grid((6, 7), boundary=boundary, mask=mask)
    world = spread(grid, random.random((6, 7)), "300 day", "ease", [ease])
    assert world["u.total"][-1].item() == approx(world["u.total"][0].item(), rel=1e-12)
    assert world.u[-1].values[mask] == approx(world["u.total"][0].item() / mask.sum())


def test_an_absorbing_edge_drains_the_slowest_mode_at_its_rate():
    grid = ss.Grid((1, 40), boundary=("periodic", "absorbing"))
    world = spread(grid, np.sin(np.pi * (np.arange(40)[None] + 0.5) / 40), "100 day")
    left = (world["u.total"][-1] / world["u.total"][0]).item()
    assert left == approx(np.exp(-100 * (np.pi / 40) ** 2), rel=1e-3)


def generator(grid, ease, paddock):
    """The matrix of diffusion among cells of 1 m, written out face by face."""
    inside = np.ones(grid.shape, bool) if grid.mask is None else grid.mask
    matrix = np.zeros(grid.shape * 2)
    for here in map(tuple, np.argwhere(inside)):
        for axis, move in itertools.product(range(len(here)), (-1, 1)):
            n, edge, to = grid.shape[axis], grid.boundary[axis], here[axis] + move
            there = (*here[:axis], to % n, *here[axis + 1 :])
            if edge != "periodic" and to != to % n:
                matrix[here + here] -= 2 * ease[here] * (edge == "absorbing")
            elif inside[there] and paddock[here] == paddock[there]:
                conductance = 2 / (1 / ease[here] + 1 / ease[there])
                matrix[here + there] += conductance
                matrix[here + here] -= conductance
    return matrix.reshape(grid.size, -1)


def after_one_step(grid, start, days, diffusivity, more=(), before=()):
    model = ss.Model(
        grid=grid,
        step=f"{days} day",
        state=[ss.Field("u", initial=start), *more],
        processes=[*before, ss.fields.Diffusion("u", diffusivity=diffusivity)],
    )
    return np.nan_to_num(ss.run(model, f"{days} day", record="u").u.values[0, -1]).ravel()


@pytest.mark.parametrize("boundary", ["periodic", "reflecting", "absorbing"])
@pytest.mark.parametrize("shape", [(9, 12), (4, 4, 6)])
def test_one_step_in_a_fenced_and_uneven_maze_is_the_matrix_exponential(shape, boundary):
    random = np.random.default_rng(1)
    mask, ease = random.random(shape) > 0.3, np.exp(random.normal(size=shape))
    start = mask * (random.random(shape) < 0.1)
    grid = ss.Grid(shape, boundary=boundary, mask=mask)
    matrix = generator(grid, ease, np.broadcast_to(np.arange(shape[-1]) < 2, shape))
    more, fence = ss.Field("ease", unit="m^2/day", initial=ease), ss.management.Fence
    for days in (0.001, 0.02, 0.05, 0.2, 1, 5, 100, 1e4, 1e7):
        u = after_one_step(grid, start, days, "ease", [more], [fence("u", where="x < 2 m")])
        exact = expm(matrix * days) @ start.ravel()
        assert abs(u - exact).sum() < 0.005 * exact.sum() + 1e-12 and u.min() >= 0
        assert boundary == "absorbing" or u.sum() == approx(start.sum(), rel=1e-12)


@pytest.mark.parametrize("boundary", ["periodic", "reflecting", "absorbing"])
@pytest.mark.parametrize("shape", [(67, 5), (1, 9), (2, 3), (3, 1)])
def test_one_step_on_open_ground_is_the_matrix_exponential(shape, boundary):
    grid, start = ss.Grid(shape, boundary=boundary), np.random.default_rng(1).random(shape) ** 4
    matrix = generator(grid, np.ones(shape), np.ones(shape))
    for days in (0.002, 0.06, 0.5, 20):
        u = after_one_step(grid, start, days, "1 m^2/day")
        assert u == approx(expm(matrix * days) @ start.ravel(), abs=0.01) and u.min() >= 0


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("cells", [0.003, 0.1, 1, 100])
def test_a_front_keeps_the_speed_of_its_lattice_at_half_a_growth_time_a_step(cells, is_masked):
    """`cells` is diffusivity / (growth rate x cell^2)."""
    steepness = np.geomspace(0.01, 10, 2000)
    speeds = (1 + 2 * cells * (np.cosh(steepness) - 1)) / steepness
    n = int(260 * speeds.min()) + 20
    model = ss.Model(
        grid=ss.Grid((1, n), mask=np.arange(n)[None] < n - 1 if is_masked else None),
        step="0.5 day",
        solver=ss.Solver(atol=1e-300),
        state=[ss.Field("u", initial=np.eye(1, n))],
        processes=[
            ss.fields.Logistic("u", rate="1 /day", capacity=1),
            ss.fields.Diffusion("u", diffusivity=f"{cells} m^2/day"),
        ],
    )
    held = ss.run(model, "240 day", every="120 day")["u.total"].values[0]
    delay = 1.5 * np.log(2) / steepness[speeds.argmin()]  # Bramson's
    assert held[2] - held[1] == approx(120 * speeds.min() - delay, rel=0.02)

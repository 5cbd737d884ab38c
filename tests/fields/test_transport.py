import numpy as np
import pytest
from pytest import approx
from scipy import stats

import supersim as ss
from supersim import fields
from supersim.engine.loop._ensemble import Ensemble
from supersim.engine.loop._program import Program
from supersim.engine.state._memory import MemoryLimit
from supersim.fields.transport._blur import correlated


def moved(grid, start, processes, days, step=None, more=()):
    state = [ss.Field("u", initial=start), *more]
    model = ss.Model(grid=grid, step=f"{step or days} day", state=state, processes=processes)
    return ss.run(model, f"{days} day", every=f"{days} day", record="u").u.values[0, -1]


def test_a_wave_comes_round_a_torus_with_an_error_of_order_two():
    def error(n):
        y, x = np.ogrid[:n, :n]
        wave = 2 + np.sin(2 * np.pi * x / n) * np.sin(2 * np.pi * y / n)
        drift = fields.Advection("u", east=1, north=-2)
        return abs(
            moved(ss.Grid((n, n), cell=1 / n, boundary="periodic"), wave, [drift], 1) - wave
        ).mean()

    assert np.log2(error(64) / error(128)) > 1.8 and error(128) < 0.003


def test_what_comes_in_over_an_absorbing_edge_is_the_inflow_times_the_wind():
    u = moved(
        ss.Grid((1, 50), boundary="absorbing"), 0, [fields.Advection("u", east=2, inflow=3)], 10
    )
    assert (
        u.sum() == approx(60)
        and u[0, :12] == approx(3, abs=1e-3)
        and u[0, 26:].max() < 1e-3
        and u.min() >= 0
    )


@pytest.mark.parametrize("step", [1, 100])
def test_sinking_against_mixing_gives_an_exponential_profile_in_3d(step):
    processes = [fields.Advection("u", up=-0.2), fields.Diffusion("u", diffusivity=0, vertical=1)]
    u = moved(ss.Grid((20, 2, 2), cell=0.5), 1, processes, 200, step)
    assert u.sum() == approx(80, rel=1e-11)
    assert np.diff(np.log(u[3:-3, 0, 0])) / 0.5 == approx(-0.2, rel=0.01)
    assert u[0, 0, 0] == approx(20 * -np.expm1(-0.1) / -np.expm1(-2), rel=0.02)


def test_taxis_against_diffusion_gives_the_exponential_of_the_cue():
    cue = np.cos(2 * np.pi * np.arange(60) / 60)[None]
    processes = [
        fields.Taxis("u", "cue", attraction="1 m^2/day"),
        fields.Diffusion("u", diffusivity="1 m^2/day"),
    ]
    u = moved(
        ss.Grid((1, 60), boundary="periodic"),
        1,
        processes,
        1500,
        300,
        [ss.Field("cue", initial=cue, low=None)],
    )
    assert u == approx(np.exp(cue) / np.exp(cue).mean(), rel=0.01)


@pytest.mark.parametrize("boundary", ["periodic", "reflecting"])
@pytest.mark.parametrize("shape", [(6, 7), (3, 4, 5)])
def test_stiff_diffusion_levels_a_field_in_one_step_and_keeps_its_mass(shape, boundary):
    mask, start = np.ones(shape, bool), np.random.default_rng(1).random(shape)
    mask[..., 1, 2] = False
    u = moved(
        ss.Grid(shape, boundary=boundary, mask=mask),
        start,
        [fields.Diffusion("u", diffusivity=1e9)],
        1,
    )
    assert u[mask].sum() == approx(start[mask].sum(), rel=1e-13)
    assert u[mask] == approx(start[mask].mean(), rel=1e-6)


def test_stiff_diffusion_adds_the_exact_variance():
    u = moved(
        ss.Grid((1, 801)),
        np.eye(1, 801, 400),
        [fields.Diffusion("u", diffusivity="200 m^2/day")],
        1,
    )
    assert u[0] @ (np.arange(801) - 400) ** 2 == approx(400) and u.min() >= 0


@pytest.mark.parametrize("diffusivity", ["1 m^2/day", 1e6])
def test_nothing_crosses_a_fence(diffusivity):
    processes = [
        ss.management.Fence("u", where="x < 3 m"),
        fields.Diffusion("u", diffusivity=diffusivity),
        fields.Advection("u", east=1, north=1),
    ]
    u = moved(
        ss.Grid((4, 8), boundary="periodic"), np.eye(4, 8) * (np.arange(8) < 3), processes, 20, 1
    )
    assert u[:, :3].sum() == approx(3) and u[:, 3:].sum() == 0


def test_a_wind_far_too_fast_for_its_grid_is_refused():
    ring, wind = ss.Grid((1, 500), boundary="periodic"), fields.Advection("u", east="10 m/s")
    with pytest.raises(ss.ModelError, match=r"u\.advection moves.*too fast"):
        moved(ring, np.eye(1, 500), [wind], 30)
    with pytest.raises(ss.ModelError, match=r"u\.advection.*u\.diffusion.*too fast"):
        moved(ring, 1, [wind, fields.Diffusion("u", diffusivity="1 m^2/s")], 30)


def test_a_wind_of_any_speed_may_sweep_a_field_against_a_wall():
    u = moved(ss.Grid((1, 5)), 1, [fields.Advection("u", east="10 m/s")], 30)
    assert u[0] == approx([0, 0, 0, 0, 5])


def test_drift_down_a_staircase_keeps_its_speed_in_one_long_step():
    y, x = np.mgrid[:40, :40]
    grid = ss.Grid((40, 40), mask=(x == y) | (x == y + 1))
    u = moved(grid, (x + y == 0) * 1.0, [fields.Advection("u", east=1, north=1)], 30)
    assert np.nansum(u * (x + y)) == approx(30, rel=1e-6)  # each cell is left once a day


@pytest.mark.parametrize("diffusivity", [0.05, 1, 30])
def test_drift_taxis_and_mixing_in_a_maze_do_not_depend_on_the_step(diffusivity):
    mask, (y, x) = np.random.default_rng(1).random((12, 12)) > 0.2, np.mgrid[:12, :12]
    cue = ss.Field("cue", initial=np.sin(x / 2) * np.cos(y / 3), low=None)
    processes = [
        fields.Taxis("u", "cue", attraction="1 m^2/day"),
        fields.Advection("u", east=1, north=0.5, inflow=1),
        fields.Diffusion("u", diffusivity=f"{diffusivity} m^2/day"),
    ]
    grid = ss.Grid((12, 12), mask=mask, boundary=("reflecting", "absorbing"))
    long, short = (moved(grid, 1, processes, 2, step, [cue])[mask] for step in (2, 0.002))
    assert abs(long - short).sum() < 0.01 * short.sum()


def test_sinking_balances_mixing_after_thousands_of_cells_in_one_step():
    processes = [fields.Advection("u", east=-1), fields.Diffusion("u", diffusivity="2 m^2/day")]
    long, short = (
        moved(ss.Grid((1, 8)), 1, processes, 1000),
        moved(ss.Grid((1, 8)), 1, processes, 40, 0.02),
    )
    assert long == approx(short, rel=0.02)


def test_a_field_that_avoids_itself_spreads_as_barenblatt_found():
    """du/dt = d/dx (u du/dx), whose solution is a parabola that widens as t^(1/3)."""

    def parabola(t):
        return np.maximum(6 - np.arange(-40, 41)[None] ** 2 / (6 * t ** (2 / 3)), 0) / t ** (1 / 3)

    avoid = fields.Taxis("u", "u", attraction="-1 m^2/day")
    u = moved(ss.Grid((1, 81)), parabola(4), [avoid], 96)
    assert abs(u - parabola(100)).sum() < 0.01 * u.sum()


@pytest.mark.parametrize(
    ("kernel", "beyond"),
    [
        ("gaussian", stats.rayleigh(scale=10 / np.sqrt(np.pi / 2)).sf),
        ("exponential", stats.gamma(2, scale=5).sf),
        ("student", lambda r: 1 / (1 + (r * np.pi / 20) ** 2)),
    ],
)
def test_the_share_beyond_each_distance_is_that_of_the_kernel(kernel, beyond):
    y, x = np.ogrid[-100:101, -100:101]
    jump = fields.Dispersal("u", kernel=kernel, distance=10, when="every 1 day")
    u, r = (
        moved(ss.Grid((201, 201), boundary="absorbing"), np.hypot(x, y) == 0, [jump], 1),
        np.hypot(x, y),
    )
    radii = [np.sqrt((r < limit).sum() / np.pi) for limit in (10.5, 20.5, 30.5)]
    assert [1 - u[r < limit].sum() for limit in (10.5, 20.5, 30.5)] == approx(
        beyond(np.array(radii)), rel=0.05
    )
    assert u.min() >= 0 and (u[0, 0] < 1e-60 if kernel == "gaussian" else u[0, 0] > 1e-16)


def gaussian_by_quadrature(n, sd, edge):
    """The chance of going from each cell of a line to each, summed over the line's images."""
    nodes, weights = np.polynomial.legendre.leggauss(20)
    copies = np.arange(-(400 // n + 2), 400 // n + 3)[:, None] * (
        n if edge == "periodic" else 2 * n
    )
    gaps = abs(np.arange(1 - n, 2 * n) + copies * (edge != "absorbing"))[..., None] + nodes / 2
    chances = (stats.norm.sf(gaps - 0.5, 0, sd) - stats.norm.sf(gaps + 0.5, 0, sd)) @ weights / 2
    chances, (i, j) = chances[0] if edge == "absorbing" else chances.sum(0), np.ogrid[:n, :n]
    return chances[i - j + n - 1] + (edge == "reflecting") * chances[i + j + n]


@pytest.mark.parametrize("edge", ["periodic", "reflecting", "absorbing"])
@pytest.mark.parametrize("shape", [(151, 90), (301, 1), (75, 3, 80)])
@pytest.mark.parametrize("sd", [1.5, 7, 30])
def test_a_wide_jump_is_as_exact_as_a_narrow_one_far_into_its_tail(edge, shape, sd):
    cell, start = (1, 1.4, 1)[: len(shape)], np.zeros(shape)
    start[2].flat[0] = 1
    mean = sd * stats.chi(len(shape)).mean()
    jump = fields.Dispersal("u", kernel="gaussian", distance=mean, when="every 1 day")
    u, expected = moved(ss.Grid(shape, cell=cell, boundary=edge), start, [jump], 1), start
    for n, side in zip(shape, cell, strict=True):
        expected = np.tensordot(expected, gaussian_by_quadrature(n, sd / side, edge), (0, 0))
    np.testing.assert_allclose(u, expected, rtol=1e-8, atol=1e-19 * expected.max())
    assert u.min() >= 0 and (edge == "absorbing" or u.sum() == approx(1, rel=1e-13))


@pytest.mark.parametrize("edge", ["periodic", "reflecting", "absorbing"])
@pytest.mark.parametrize("sd", [0.5, 9, 200])
def test_blurred_noise_keeps_its_variance_in_every_cell(edge, sd):
    responses = correlated(np.eye(2 * 85), ss.Grid((2, 85), boundary=edge), sd)
    assert (responses**2).sum(axis=0) == approx(1, rel=1e-8)


@pytest.mark.parametrize("boundary", ["periodic", "reflecting"])
@pytest.mark.parametrize("distance", [0.01, 3, 1e4])
@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 75, 41)])
def test_dispersal_keeps_an_even_field_even_among_islands_in_3d(boundary, distance, shape):
    mask = np.random.default_rng(1).random(shape) < 0.7
    jump = fields.Dispersal("u", kernel="student", distance=distance, share=0.8, when="every 1 day")
    assert moved(ss.Grid(mask.shape, boundary=boundary, mask=mask), 2, [jump], 1)[mask] == approx(
        2, rel=1e-12
    )


@pytest.mark.parametrize("mask", [None, np.arange(30).reshape(5, 6) % 7 > 0])
def test_a_world_has_the_same_bits_alone_among_others_and_on_threads(mask, set_thresholds):
    """The worlds need different series, turns and sub-steps, and so sit some calls out."""
    set_thresholds(rows_to_split=1)
    model = ss.Model(
        grid=ss.Grid((5, 6), mask=mask, boundary=("periodic", "absorbing")),
        step="1 day",
        state=[ss.Field("u", initial=np.random.default_rng(1).random((5, 6)))],
        processes=[
            fields.Logistic("u", rate="2 /day", capacity=1),
            fields.Diffusion("u", diffusivity="1 m^2/day"),
            fields.Advection("u", east=0.4, inflow=1),
        ],
    )
    values = [f"{d} m^2/day" for d in (0, 0.001, 0.1, 3, 300)]

    def end(values, threads):
        sweep = {"u.diffusivity": values}
        return ss.run(model, "2 day", sweep=sweep, record="u", threads=threads).u.values

    together = end(values, 1)
    for k, value in enumerate(values):
        np.testing.assert_array_equal(end([value], 2).squeeze(), together[k].squeeze())


def test_paused_worlds_are_left_as_they_are():
    processes = [
        fields.Diffusion("u", diffusivity="1 m^2/day"),
        fields.Advection("u", east=1),
        fields.Dispersal("u", distance=2, when="every 1 day"),
        fields.Atmosphere("rain", "heat", east=1, inflow_temperature=5, ground=12),
    ]
    state = [ss.Field("u", initial=np.eye(4))]
    model = ss.Model(grid=ss.Grid((4, 4)), step="1 day", state=state, processes=processes)
    program = Program(model)
    batch = Ensemble(model, 2, 1, None).batch(range(2), MemoryLimit(None))
    program.begin(batch)
    before = {name: values.copy() for name, values in batch.fields.items()}
    with batch.only(np.array([True, False])):
        program.advance(batch, 86_400.0)
    for name, values in batch.fields.items():
        assert (values[0] != before[name][0]).any() and (values[1] == before[name][1]).all()


@pytest.mark.parametrize("wind", [0, 0.05, 5])
def test_the_air_approaches_its_balance_as_fast_in_one_step_as_in_many(wind):
    def end(step):
        air = fields.Atmosphere(
            "rain", "heat", east=wind, evaporation=3, inflow_temperature=5, ground=12
        )
        model = ss.Model(
            grid=ss.Grid((2, 20), cell="10 km"), step=step, state=[ss.Field("u")], processes=[air]
        )
        return ss.run(model, "6 day", every="6 day", record=["rain", "heat"]).isel(time=-1)

    long, short = end("6 day"), end("0.01 day")
    assert long.rain.values == approx(short.rain.values, rel=0.02)
    assert long.heat.values == approx(short.heat.values, abs=0.1)

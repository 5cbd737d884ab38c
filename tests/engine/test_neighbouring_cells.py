"""Rules over cells read their neighbours from copies with a halo. NumPy gives the right answers."""

import math
import re

import numpy as np
import pytest

import supersim as ss
from supersim.engine.rules import _halos

WAYS = ((1, 0, 0), (-2, 1, 0), (0, -3, 0), (3, 3, 1), (-1, -1, -1))


def known(value):
    return value if value == value else -1.0


@ss.rule("cells")
def near(me, p, world):
    total = 0.0
    for east, north, up in WAYS:
        cell = ss.beside(me, east, north, up=up)
        total = total / 2 + known(world.a[cell]) - known(world.b[cell]) / 4 + (cell % 7) / 8
    me.a = total / 4 + world.a[me] / 2 + me.x / 64 - me.y / 32


def look(field, cell):
    return known(field[cell])


@ss.rule("cells")
def far(me, p, world):
    """Its offsets vary from cell to cell, and one number passes through a helper."""
    east, north, up = me.cell * 7 % 41 - 20, me.cell * 5 % 13 - 6, me.cell % 5 - 2
    there = known(world.a[ss.beside(me, east, north)]) + known(world.a[ss.beside(me, 0, 0, up)])
    me.a = there / 4 + look(world.a, ss.beside(me, 1, -1)) / 8 + world.b[0] + world.a[0] / 2


def numbers_beside(grid, east, north, up):
    flat = (1,) * (3 - len(grid.shape))
    shape, edges = flat + grid.shape, ("reflecting",) * len(flat) + grid.boundary
    index, exists = np.indices(shape).reshape(3, -1), np.ones(grid.size, bool)
    for own, by, n, edge in zip(index, (up, north, east), shape, edges, strict=True):
        own += by
        exists &= (edge == "periodic") | ((own >= 0) & (own < n))
    cells = np.ravel_multi_index(index, shape, mode="wrap")
    return np.where(exists & inside(grid)[cells], cells, -1)


def inside(grid):
    return np.ones(grid.size, bool) if grid.mask is None else grid.mask.ravel()


def at(values, cells):
    return np.where(cells >= 0, values[cells], -1.0)


def near_in_numpy(grid, a, b):
    total, (y, x) = 0.0, np.indices(grid.shape).reshape(-1, grid.size)[-2:] + 0.5
    for way in WAYS:
        cells = numbers_beside(grid, *way)
        total = total / 2 + at(a, cells) - at(b, cells) / 4 + (cells % 7) / 8
    return total / 4 + a / 2 + x / 64 - y / 32


def far_in_numpy(grid, a, b):
    own = np.arange(grid.size)
    ways = (own * 7 % 41 - 20, own * 5 % 13 - 6, 0), (0, 0, own % 5 - 2), (1, -1, 0)
    level, upright, fixed = (at(a, numbers_beside(grid, *way)) for way in ways)
    return (level + upright) / 4 + fixed / 8 + b[0] + a[0] / 2


def check(rule, truth, shape, edges, is_masked, **how):
    rng = np.random.default_rng(1)
    mask = rng.random(shape) < 0.8
    mask.flat[0] = True
    grid = ss.Grid(shape, cell="1 m", boundary=edges, mask=mask if is_masked else None)
    a, b = rng.random((2, grid.size))
    state = [ss.Field(n, initial=v.reshape(shape), low=None) for n, v in (("a", a), ("b", b))]
    model = ss.Model(grid=grid, step="1 day", state=state, processes=[rule])
    result = ss.run(model, "2 day", record="a", **{"replicates": 2, "threads": 1} | how)
    expected = truth(grid, truth(grid, a, b), b)[inside(grid)]
    for world in result.a[:, -1].values:
        np.testing.assert_array_equal(world.ravel()[inside(grid)], expected)


RULES = pytest.mark.parametrize(("rule", "truth"), [(near, near_in_numpy), (far, far_in_numpy)])
P, R = "periodic", "reflecting"


@RULES
@pytest.mark.parametrize(
    ("shapes", "edges", "is_masked"),
    [
        ([(1, 17), (2, 19), (45, 37), (3, 1100)], (P, P), False),
        ([(1, 17), (45, 37)], (R, P), True),
        ([(1, 2), (7, 2), (300, 2)], (P, P), True),
        ([(5, 1), (300, 1)], (P, "absorbing"), False),
        ([(1, 2, 17), (14, 5, 18)], (P, P, R), False),
        ([(2, 1, 17), (14, 5, 18)], (R, R, P), True),
    ],
)
def test_cells_see_the_old_values_on_any_grid(rule, truth, shapes, edges, is_masked, monkeypatch):
    for band in (_halos._BAND, 100):  # copied whole, and swept
        monkeypatch.setattr(_halos, "_BAND", band)
        for shape in shapes:
            check(rule, truth, shape, edges, is_masked)


@RULES
@pytest.mark.parametrize("how", [{"threads": 3, "replicates": 1}, {"replicates": 1}])
def test_a_large_map_is_the_same_on_any_threads(rule, truth, how):
    check(rule, truth, (301, 203), (P, P), False, **how)


@RULES
def test_plain_python_sees_the_same_neighbours(rule, truth):
    check(rule, truth, (3, 4, 5), (P, R, P), True, debug=True)


def kernel_of(rule, monkeypatch):
    kernels, around = [], _halos.Halos.around
    monkeypatch.setattr(
        _halos.Halos, "around", lambda *a: kernels.append(a[1].kernel) or around(*a)
    )
    state = [ss.Field(name, low=None) for name in "ab"]
    grid = ss.Grid((20, 20), cell="1 m", boundary=P)
    ss.run(ss.Model(grid=grid, step="1 day", state=state, processes=[rule]), "1 day")
    return kernels[0]


def test_only_a_rule_that_stays_near_is_swept_in_bands(monkeypatch):
    @ss.rule("cells")
    def rarely_far(me, p, world):
        me.a = world.a[ss.beside(me, 0, 4 if me.b > 5 else 1)]

    assert kernel_of(near, monkeypatch)(0, 0) == 1
    assert kernel_of(rarely_far, monkeypatch)(0, 0) == 0


def test_a_loop_over_neighbours_leaves_the_loop_over_cells_vectorised(monkeypatch):
    @ss.rule("cells")
    def smooth(me, p, world):
        total = 0.0
        for north in range(-2, 3):
            for east in range(-2, 3):
                total += world.a[ss.beside(me, east, north)]
        me.a = total / 25

    assert re.search(r"fdiv <\d+ x double>", kernel_of(smooth, monkeypatch).function.inspect_llvm())


def test_a_slow_function_in_a_branch_is_not_called_for_every_cell(monkeypatch):
    @ss.rule("cells")
    def always(me, p, world):
        for east in (-1, 1):
            me.a += math.exp(world.b[ss.beside(me, east, 0)]) / 3

    @ss.rule("cells")
    def at_times(me, p, world):
        if me.b > 0.99:
            me.a += math.exp(world.b[ss.beside(me, 1, 0)]) / 3

    @ss.rule("cells", where="b > 0.99")
    def chosen(me, p, world):
        me.a += math.exp(world.b[ss.beside(me, 1, 0)]) / 3

    codes = (kernel_of(r, monkeypatch).function.inspect_llvm() for r in (always, at_times, chosen))
    assert ["llvm.exp.v" in code for code in codes] == [True, False, False]

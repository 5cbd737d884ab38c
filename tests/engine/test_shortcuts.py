"""Vector lanes, fused passes and columns left unmoved give what the plain way gives."""

import math
import re

import numpy as np
import pytest
import xarray as xr

import supersim as ss
from supersim.engine.backends import _fusion
from supersim.engine.loop import Ensemble, Program
from supersim.engine.state import MemoryLimit


def assert_same(one, other):
    xr.testing.assert_equal(one, other)


def herd(*processes, n=3000, **keywords):
    traits = {"a": ss.Trait(low=None), "b": ss.Trait(kind=int)}
    cover = ss.Field("cover", initial=np.arange(35.0).reshape(5, 7) / 35)
    return ss.Model(
        grid=ss.Grid((5, 7), cell="1 m", boundary="periodic"),
        step="1 day",
        state=[cover, ss.Species("deer", initial=n, traits=traits)],
        processes=processes,
        **keywords,
    )


def llvm_of(model):
    program = Program(model)
    program.try_one_world(Ensemble(model, 1, 0, None), MemoryLimit(None))
    (function,) = program.stages[0].functions.values()
    return function.inspect_llvm()


@ss.rule("deer")
def walk(me, p, world):
    ss.move(me, ss.normal(me), ss.normal(me))


@ss.rule("deer")
def count(me, p, world):
    me.b = ss.poisson(me, 0.1 + me.x) + ss.binomial(me, 3 + me.b, 0.1) + ss.integer(me, 3)
    me.a = ss.gamma(me, 2.0)


@ss.rule("deer")
def weigh(me, p, world):
    for _ in range(6):  # some go round the map several times
        me.a += math.exp(world.cover[ss.beside(me, ss.integer(me, 41) - 20, ss.integer(me, 3))])


@pytest.mark.parametrize("rule", [walk, count, weigh])
def test_vector_lanes_draw_what_python_draws(rule):
    runs = (ss.run(herd(rule), "2 day", seed=1, record="deer.tracks", debug=d) for d in (0, 1))
    assert_same(*runs)


def test_a_rule_that_draws_normals_is_vectorised():
    assert re.search(r"fmul <\d+ x double>", llvm_of(herd(walk)))


def test_a_short_loop_is_written_out_unless_it_seldom_calls_a_slow_function():
    @ss.rule("deer")
    def always(me, p, world):
        for _ in range(20):
            me.a += math.log(1 + ss.uniform(me))

    @ss.rule("deer")
    def seldom(me, p, world):
        for _ in range(20):
            if ss.uniform(me) < 0.01:
                me.a += math.log(1 + ss.uniform(me))

    calls = [len(re.findall(r"call .*@llvm\.log", llvm_of(herd(r)))) for r in (always, seldom)]
    assert calls[0] >= 20 > calls[1]


def retry(me, p, world):
    for _ in range(20):
        me.a = math.sqrt(ss.uniform(me))
        if me.a < 0.9:
            break


def seldom_raise(me, p, world):
    for _ in range(20):
        if math.sqrt(ss.uniform(me)) < 0.1:
            me.a += ss.uniform(me) ** 1.3


def seldom_in_helper(me, p, world):
    for _ in range(20):
        grow_if(me, math.sqrt(ss.uniform(me)) < 0.1)


def grow_if(me, is_due):
    if is_due:
        me.a += math.exp(ss.uniform(me))


@pytest.mark.parametrize("function", [retry, seldom_raise, seldom_in_helper])
def test_a_loop_is_not_written_out_if_most_lanes_would_work_in_vain(function):
    assert len(re.findall(r"call .*@llvm\.sqrt", llvm_of(herd(ss.rule("deer")(function))))) < 20


def along_a_line(me, world):
    for east in range(-3, 4):
        me.a += world.cover[ss.beside(me, east, 0)]


def seek(me, world):
    me.b = ss.nearest(me, world.deer)


def draw_counts(me, world):
    me.b = ss.poisson(me, me.x) + ss.binomial(me, 5, 0.3)


@pytest.mark.parametrize("helper", [along_a_line, seek, draw_counts])
def test_a_loop_is_not_written_out_if_its_helper_is_long(helper):
    @ss.rule("deer")
    def repeat(me, p, world):
        for _ in range(20):
            helper(me, world)
            me.a += math.log(1 + ss.uniform(me))

    assert len(re.findall(r"call .*@llvm\.log", llvm_of(herd(repeat)))) < 20


def test_only_the_newborn_meet_a_rule_at_birth_whatever_the_threads(set_thresholds):
    @ss.rule("deer", when="birth")
    def mark(me, p, world):
        me.b += 1

    model = herd(mark, ss.organisms.BirthDeath("deer", birth="0.3 /day", death="0.2 /day"), n=333)
    set_thresholds(rows_to_split=50)
    for how in {"threads": 1, "replicates": 3}, {"threads": 3}:
        result = ss.run(model, "5 day", seed=1, record=["deer.b.mean", "deer.total"], **how)
        assert (result["deer.b.mean"] == 1).all()
        assert (result["deer.total"][:, -1] > 400).all()


@ss.rule("deer")
def breed(me, p, world):
    if ss.uniform(me) < 0.3:
        ss.give_birth(me)
    elif ss.uniform(me) < 0.2:
        ss.die(me)


def own_mother(me, p, world):
    me.b = me.parent % 1000


def anothers_mother(me, p, world):
    me.b = world.deer[len(world.deer) - 1].parent % 1000


class MotherByRole(ss.extend.Rule):
    @staticmethod
    def rule(me, p, world):
        me.b = world.deer[len(world.deer) - 1].dam % 1000


@pytest.mark.parametrize(
    "reader",
    [
        ss.rule("deer")(own_mother),
        ss.rule("deer")(anothers_mother),
        MotherByRole("deer", roles={"dam": "parent"}),
    ],
)
def test_a_column_that_a_rule_reads_moves_with_its_rows(reader):
    model = herd(breed, reader, n=200)
    alone = ss.run(model, "6 day", seed=1, record="deer.b.mean")
    tracked = ss.run(model, "6 day", seed=1, record=["deer.b.mean", "deer.tracks"])
    assert_same(alone["deer.b.mean"], tracked["deer.b.mean"])
    assert alone["deer.b.mean"][0, 1:].max() > 0


def test_those_who_catch_without_a_grid_find_prey_where_they_are():
    @ss.rule("wolf")
    def pounce(me, p, world):
        ss.catch(me, world.deer, 0.05)

    state = [ss.Species("deer", initial=100), ss.Species("wolf", initial=20)]
    model = ss.Model(step="1 day", state=state, processes=[breed, pounce])
    runs = (ss.run(model, "6 day", seed=1, record=name) for name in ("deer.total", "deer.tracks"))
    assert_same(*(run["deer.total"] for run in runs))


def by_place(me, p, world):
    ss.hunt(me, world.deer, 1, 1.0 * me.is_slow)


def by_stars(me, p, world):
    ss.hunt(me, world.deer, *(1, 1.0 * me.is_slow))


def by_helper(me, p, world):
    pounce(me, world, 1.0 * me.is_slow)


def pounce(me, world, time):
    ss.hunt(me, world.deer, at=time)


@pytest.mark.parametrize("function", [by_place, by_stars, by_helper])
def test_hunters_keep_their_times_however_those_are_passed(function):
    @ss.rule("wolf", when="start")
    def split(me, p, world):
        me.is_slow = ss.uniform(me) < 0.5

    def feed(me, p, got):
        me.slow_kills += got.deer * me.is_slow

    traits = {"is_slow": ss.Trait(kind=bool), "slow_kills": ss.Trait()}
    state = [ss.Species("deer", initial=20), ss.Species("wolf", initial=200, traits=traits)]
    model = ss.Model(
        step="1 day", state=state, processes=[split, ss.rule("wolf", then=feed)(function)]
    )
    last = ss.run(model, "1 day", seed=1, record=["deer.total", "wolf.slow_kills.mean"]).isel(
        time=1
    )
    assert last["deer.total"] == last["wolf.slow_kills.mean"] == 0


def test_prefetching_changes_nothing(set_thresholds):
    model = ss.scenarios.load("wolf-sheep", size=50)
    plain = ss.run(model, "20 day", seed=1, replicates=2)
    set_thresholds(cells_to_prefetch=1)
    assert_same(ss.run(model, "20 day", seed=1, replicates=2), plain)


@ss.rates(feed="0.035 /day", loss="0.095 /day", contact="1 /day")
def react(du, u, p):
    du.u += p.feed * (1 - u.u) - p.contact * u.u * u.v * u.v
    du.v += p.contact * u.u * u.v * u.v - p.loss * u.v


@pytest.mark.parametrize("boundary", ["periodic", "reflecting", "absorbing"])
@pytest.mark.parametrize(("shape", "worlds"), [((257, 130), 1), ((3, 40), 5), ((70, 1), 2)])
def test_reaction_and_diffusion_in_one_pass_are_as_in_two(
    boundary, shape, worlds, set_thresholds, monkeypatch
):
    u, v = np.random.default_rng(1).random((2, *shape))
    model = ss.Model(
        grid=ss.Grid(shape, cell="1 m", boundary=boundary),
        step="1 day",
        solver=ss.Solver(substeps=1, method="euler"),
        state=[ss.Field("u", initial=u), ss.Field("v", initial=v / 2)],
        processes=[
            react,
            ss.fields.Diffusion("u", diffusivity="0.16 m^2/day"),
            ss.fields.Diffusion("v", diffusivity="0.08 m^2/day"),
        ],
    )

    def run(threads):
        sweep = {"u.diffusivity": [f"{0.12 / (1 + k)} m^2/day" for k in range(worlds)]}
        return ss.run(model, "3 day", sweep=sweep, record=["u", "v"], threads=threads)

    fusions, bind = [], _fusion.bind
    monkeypatch.setattr(_fusion, "bind", lambda *a, **k: fusions.append(k["n"]) or bind(*a, **k))
    set_thresholds(cells_to_fuse=10**9)
    apart = run(1)
    assert not fusions
    set_thresholds(cells_to_fuse=0)
    assert_same(run(1), apart)
    assert_same(run(3), apart)
    assert set(fusions) == {3}

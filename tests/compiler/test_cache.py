import collections
import enum
import gc
import os
import struct
import subprocess
import sys
import types

import numba
import numpy as np
import pytest

import supersim as ss
from supersim.compiler._kernels import bind, compiled
from supersim.compiler._lowering import jitable
from supersim.compiler._views import Constant, View


def value_of(function):
    model = ss.Model(
        step="1 day", state=[ss.Field("a")], processes=[ss.rule("worlds", name="set")(function)]
    )
    return ss.run(model, "1 day")["a.total"][0, -1].item()


@pytest.mark.parametrize(
    ("expression", "before", "after"),
    [
        ("K", "K = 1", "K = 2"),
        ("K[1][0]", "K = (0, (1.0,))", "K = (0, (2.0,))"),
        ("K[0]", "K = np.ones(3)", "K[0] = 2"),
        ("f()", "K = 1\ndef f(): return K", "K = 2"),
        ("f()", "def f(x=1): return x", "def f(x=2): return x"),
        ("f()", "make = lambda k: lambda: k\nf = make(1)", "f = make(2)"),
        ("f()", "f = numba.njit(lambda: 1)", "f = numba.njit(lambda: 2)"),
        ("mine.K", "mine.K = 1", "mine.K = 2"),
        ("mine.f() * mine.K", "mine.K = 1\nmine.f = lambda: 1", "mine.f = lambda: 2"),
        ("(lambda c: c.K)(mine)", "mine.K = 1", "mine.K = 2"),
        ("f(mine)", "mine.K = 1\ndef f(c): return c.K", "mine.K = 2"),
        ("f(mine)", "K = 1\nmine.g = lambda: K\ndef f(c): return c.g()", "K = 2"),
        ("f()", "mine.K = 1\ndef f(c=mine): return c.K", "mine.K = 2"),
        ("(lambda c: c.inner.K)(mine)", "mine.inner = other\nother.K = 1", "other.K = 2"),
        ("T[int(me.a)]()", "T = njit('i8()')(lambda: 1), njit('i8()')(lambda: 2)", "T = T[::-1]"),
        ("T[0](1.0)", "K = 1\nT = (njit(lambda x: K * x), njit(lambda x: x))", "K = 2"),
        ("f(1.0)", "K = 1\nf = numba.vectorize(lambda x: K * x)\nf(1.0)", "K = 2"),
        ("f(1.0)", "K = 1.5\nf = numba.vectorize(['i8(f8)'])(lambda x: K * x)", "K = 2.5"),
        ("f()", "f = numba.cfunc('f8()')(lambda: 1)", "f = numba.cfunc('f8()')(lambda: 2)"),
        ("f()", "__name__ = 'profile'\nf = njit(lambda: 1)", "f = njit(lambda: 2)"),
        ("E.A.value", "E = Enum('E', {'A': 1})", "E = Enum('E', {'A': 2})"),
        ("A.value", "A = Enum('E', {'A': 1}).A", "A = Enum('E', {'A': 2}).A"),
        ("P.a", "P = namedtuple('P', 'a b')(1, 2)", "P = namedtuple('P', 'b a')(1, 2)"),
        ("R.a", "R = np.array([(1,)], [('a', 'f8')])[0]", "R['a'] = 2"),
    ],
)
@pytest.mark.filterwarnings("ignore:First-class function")
def test_a_rule_is_compiled_again_when_anything_it_uses_changes(expression, before, after):
    """The rule has no file, as in a notebook, and is itself never redefined."""
    scope = {"__name__": "__main__", "np": np, "numba": numba, "mine": types.ModuleType("mine")}
    scope |= {"other": types.ModuleType("other"), "njit": numba.njit, "Enum": enum.Enum}
    scope |= {"namedtuple": collections.namedtuple}
    exec(f"{before}\ndef rule(me, p, world): me.a = {expression}", scope)
    assert value_of(scope["rule"]) == 1
    exec(after, scope)
    assert value_of(scope["rule"]) == 2


SCRIPT = """
import supersim as ss
from supersim.compiler._kernels import compiled

GAIN = {gain}

@ss.rule("worlds", loss={loss})
def earn(me, p, world):
    me.a += GAIN - p.loss

total = ss.run(ss.Model(step="1 day", state=[ss.Field("a")], processes=[earn]), "1 day")["a.total"]
rules = [kernel for kernel in compiled.values() if kernel._layout.role == "rule"]
print(total[0, -1].item(), sum(not kernel.was_cached for kernel in rules))
"""


@pytest.fixture
def total_and_compilations(monkeypatch, capsys):
    """Run the script with no rule compiled in memory."""

    exec(SCRIPT.format(gain=1, loss=1), {"__name__": "__main__"})  # for the engine's own kernels
    capsys.readouterr()

    def run(cache, gain, loss):
        monkeypatch.setenv("SUPERSIM_CACHE", str(cache))
        monkeypatch.setattr("supersim.compiler._kernels.compiled", {})
        exec(SCRIPT.format(gain=gain, loss=loss), {"__name__": "__main__"})
        return capsys.readouterr().out.split()

    return run


def test_a_second_process_loads_from_disk_even_with_other_parameters(
    tmp_path, total_and_compilations
):
    assert total_and_compilations(tmp_path, 5, 1) == ["4.0", "1"]
    command = [sys.executable, "-c", SCRIPT.format(gain=5, loss=2)]
    assert subprocess.check_output(command, text=True).split() == ["3.0", "0"]
    assert total_and_compilations(tmp_path, 7, 2) == ["5.0", "1"]


EDITED = """
import supersim as ss
from supersim.compiler import _numba_pipeline as pipeline

translate = pipeline._translate
pipeline._translate = lambda state: print(state.func_id.func_name) or translate(state)

@ss.rule("worlds")
def draw(me, p, world):
    me.a = {scale} * (ss.poisson(me, 30.0) + ss.normal(me))

model = ss.Model(step="1 day", state=[ss.Field("a")], processes=[draw])
print(*(ss.run(model, "1 day", seed=1, debug=d)["a.total"][0, -1].item() for d in (False, True)))
"""


def test_an_edited_rule_finds_its_helpers_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERSIM_CACHE", str(tmp_path))
    commands = ([sys.executable, "-c", EDITED.format(scale=scale)] for scale in (1, 2))
    first, second = (subprocess.check_output(own, text=True).split() for own in commands)
    assert {"poisson", "normal"} <= set(first) and not {"poisson", "normal"} & set(second)
    assert float(second[-2]) == float(second[-1]) == 2 * float(first[-2]) > 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored[:50],
        lambda stored: stored.replace(struct.pack("<d", 5.3), struct.pack("<d", 10.6)),
    ],
    ids=["cut short", "one bit of a constant"],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, total_and_compilations, damage):
    total_and_compilations(tmp_path, 5.3, 1)
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(damage(path.read_bytes()))
    assert total_and_compilations(tmp_path, 5.3, 1) == ["4.3", "1"]
    assert total_and_compilations(tmp_path, 5.3, 1) == ["4.3", "0"]


def test_a_full_cache_drops_the_kernel_used_longest_ago(
    tmp_path, total_and_compilations, monkeypatch
):
    for gain in 2, 3:
        total_and_compilations(tmp_path, gain, 1)
    paths = sorted(tmp_path.rglob("*.nbc"), key=os.path.getmtime)
    (notes := paths[0].with_name("notes.txt")).write_text("mine")
    for age, path in enumerate([notes, *paths]):
        os.utime(path, (age, age))
    monkeypatch.setattr("supersim.compiler._cache.SIZE_LIMIT", 2.5 * paths[0].stat().st_size)
    compilations = [total_and_compilations(tmp_path, gain, 1)[1] for gain in (2, 4, 2, 3)]
    assert compilations == ["0", "1", "0", "1"]
    assert len(list(tmp_path.rglob("*.nbc"))) == 2 and notes.exists()


def test_a_full_disk_costs_only_time_and_leaves_nothing(tmp_path, total_and_compilations):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        assert total_and_compilations(tmp_path, 5, 1) == ["4.0", "1"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.rglob("*.*"))


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, total_and_compilations):
    (tmp_path / "file").touch()
    assert total_and_compilations(tmp_path / "file" / "cache", 5, 1) == ["4.0", "1"]
    assert gc.isenabled()


def test_a_kernel_that_never_looks_at_the_edges_serves_every_grid():
    @ss.rule("deer")
    def fatten(me, p, world):
        me.fat += world.grass[me]

    def kernels_after(**grid):
        deer = ss.Species("deer", initial=1, traits={"fat": ss.Trait()})
        processes = [fatten, ss.fields.Decay("grass", loss=0)]
        state = [deer, ss.Field("grass", initial=2)]
        model = ss.Model(
            grid=ss.Grid((2, 2), **grid), step="1 day", state=state, processes=processes
        )
        assert ss.run(model, "1 day", record="deer.fat.total")["deer.fat.total"][0, -1] == 2
        return len(compiled)

    assert kernels_after(boundary="periodic") == kernels_after(boundary="absorbing")


def test_the_engines_own_kernels_serve_another_model():
    def feed(me, p, world):
        ss.seize(me, world.food, 0.5)
        ss.give_birth(me)

    def engines_after(name, side, **traits):
        state = [ss.Species(name, initial=side, traits=traits), ss.Field("food", initial=2)]
        processes = [ss.rule(name)(feed)]
        model = ss.Model(grid=ss.Grid((side, side)), step="1 day", state=state, processes=processes)
        assert ss.run(model, "2 day")[f"{name}.total"][0, -1] == 4 * side
        return {key for key, kernel in compiled.items() if kernel._layout.role != "rule"}

    first = engines_after("deer", 2)
    assert engines_after("vole", 5, fat=ss.Trait(), litters=ss.Trait(kind=int)) == first


def test_a_compiled_law_does_not_keep_its_model_in_memory():
    def wane(du, u, p):
        du.a -= 1.2345e-7 * u.a / ss.unit("day")

    state, processes = [ss.Field("a", initial=1)], [ss.rates()(wane)]
    ss.run(ss.Model(name="waning", step="1 day", state=state, processes=processes), "1 day")
    gc.collect()
    assert "waning" not in [own.name for own in gc.get_objects() if type(own) is ss.Model]


@jitable
def does_not_compile(k):
    return k.no_such_member


def takes_a_branch(k, first, last):
    part = k.part
    return does_not_compile(k) if part.is_broken else last


def test_a_branch_that_a_flag_rules_out_is_never_compiled():
    assert bind(takes_a_branch, part=View("part", {"is_broken": Constant(False)}))(0, 7) == 7
    with pytest.raises(numba.TypingError, match="no_such_member"):
        bind(takes_a_branch, part=View("part", {"is_broken": Constant(True)}))

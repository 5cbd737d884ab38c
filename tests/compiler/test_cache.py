import gc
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
    ],
)
def test_a_rule_is_compiled_again_when_anything_it_uses_changes(expression, before, after):
    """The rule has no file, as in a notebook, and is itself never redefined."""
    scope = {"__name__": "__main__", "np": np, "numba": numba, "mine": types.ModuleType("mine")}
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
print(total[0, -1].item(), sum(len(kernel.stats.cache_misses) for kernel in compiled.values()))
"""


@pytest.fixture
def total_and_compilations(monkeypatch, capsys):
    """Run the script with nothing compiled in memory."""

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


def test_a_damaged_cache_is_rebuilt(tmp_path, total_and_compilations):
    total_and_compilations(tmp_path, 5, 1)
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:50])
    assert total_and_compilations(tmp_path, 5, 1) == ["4.0", "1"]
    assert total_and_compilations(tmp_path, 5, 1) == ["4.0", "0"]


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

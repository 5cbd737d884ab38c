"""Each use of Numba's private parts, so that a new Numba which changes one fails here first."""

import gc
import importlib.util
import math
import multiprocessing
import operator
import os
import re
import subprocess
import sys
import threading
import time
import types

import llvmlite.binding
import numba
import numpy as np
import pytest
from numba.core import codegen, event, rewrites

import supersim as ss
from supersim.compiler import (
    _kernels,
    _llvm,
    _numba_internals as internals,
    _numba_pipeline,
    _numba_typing,
    _proxy,
)
from supersim.compiler._generated import from_source
from supersim.compiler._lowering import INLINE, jitable
from supersim.compiler._views import Constant, Local, Value, View


@pytest.fixture(autouse=True)
def nothing_is_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("SUPERSIM_CACHE", str(tmp_path))
    monkeypatch.setattr(_kernels, "compiled", {})


@pytest.fixture
def seen():
    """Numba's state for each function that our passes are given."""
    states, passes = [], internals.PASSES["after-inference"]
    passes.append(states.append)
    yield states
    passes.remove(states.append)


def kernel_of(body, **members):
    view = View("test", members)
    return _kernels.Kernel(_kernels.machine_code(body.__name__, lambda: body, view.layout()), view)


def value_of(function):
    state = [ss.Field("a")]
    model = ss.Model(step="1 day", state=state, processes=[ss.rule("worlds")(function)])
    return ss.run(model, "1 day", record="a.total")["a.total"][0, -1].item()


def ours(*lines, **names):
    """A helper that counts as SuperSim's own."""
    return jitable(from_source(lines, **names))


def test_another_librarys_function_is_compiled_untouched(seen):
    def settings():
        config = {name: value for name, value in vars(numba.config).items() if name.isupper()}
        own = [
            rewrite for stage in rewrites.rewrite_registry.rewrites.values() for rewrite in stage
        ]
        overridden = [getattr(owner, name) for owner, name, *_ in internals._OVERRIDES]
        python = gc.isenabled(), gc.get_threshold(), round(sys.getswitchinterval(), 5)
        return config, own, numba.types.Function.get_call_type, overridden, python

    def works(me, p, world):
        me.a = 3

    def fails(me, p, world):
        me.a = me.unknown

    numba.njit(lambda: 0)()  # Numba registers some of its own rewrites only now
    before = settings()
    assert value_of(works) == 3 and seen
    with pytest.raises(ss.ModelError):
        value_of(fails)
    assert settings() == before
    assert all(part.__module__.startswith("numba.") for part in (*before[1], before[2]))

    seen.clear()
    theirs = numba.njit(lambda n: np.arange(3).sum() * n)
    assert theirs(2**62) == 3 * 2**62 - 2**64  # it has arrays, and no check of overflow
    assert not seen


def apply(function, n):
    return function(n)


@numba.njit
def jitted_overflow(n):
    return n * 2**62


CHOICES = (jitted_overflow,)


def in_an_inner_function(me, p, world):
    me.a = apply(lambda n: n * 2**62, int(me.a) + 4)


def in_a_jitted_helper(me, p, world):
    me.a = jitted_overflow(int(me.a) + 4)


def in_a_tuple(me, p, world):
    me.a = CHOICES[0](int(me.a) + 4)


@pytest.mark.filterwarnings("ignore:First-class function")
@pytest.mark.parametrize("rule", [in_an_inner_function, in_a_jitted_helper, in_a_tuple])
def test_the_passes_reach_every_function_of_a_rule(rule):
    with pytest.raises(ss.ModelError, match="too large"):
        value_of(rule)


@numba.njit
def in_hours(time):
    return ss.magnitude(time + ss.unit("2 day"), "hour")


def test_a_users_jitted_helper_may_use_units():
    def rule(me, p, world):
        me.a = in_hours(world.dt)

    assert value_of(rule) == 72


def test_flags_are_folded_in_a_users_jitted_helper():
    @numba.njit
    def helper(k):
        return k.unknown if k.is_broken else 7

    assert kernel_of(lambda k, first, last: helper(k), is_broken=Constant(False))() == 7


def test_a_float_is_not_rounded_into_a_whole_member_by_our_own_helper():
    helper = ours("def helper(k):", "  k.n = 0.5")
    with pytest.raises(numba.TypingError, match="<<fraction"):
        kernel_of(lambda k, first, last: helper(k) or 0, n=Local("int64"))


def test_an_operator_is_typed_once_for_the_same_operands(monkeypatch):
    resolve, calls = numba.core.types.functions.BaseFunction.get_call_type, []

    def counted(self, context, args, keywords):
        calls.append(self.typing_key)
        return resolve(self, context, args, keywords)

    monkeypatch.setattr(numba.core.types.functions.BaseFunction, "get_call_type", counted)
    monkeypatch.setattr(_numba_typing, "_signatures", {})
    assert kernel_of(lambda k, first, last: first ^ last ^ first ^ k.n, n=4)(1, 2) == 6
    assert calls.count(operator.xor) == 1


def test_a_helper_is_typed_again_for_a_caller_with_other_options(seen):
    inner = ours("def inner(x):", "  return x + 1.0")
    fast = jitable(lambda x: inner(x), INLINE | {"fastmath": True})
    assert kernel_of(lambda k, first, last: int(fast(k.x) + inner(k.x)), x=1.0)() == 4
    options = [bool(state.flags.fastmath) for state in seen if state.func_id.func is inner]
    assert sorted(options) == [False, True]


def test_only_the_kernel_becomes_machine_code_and_it_counts_no_references(monkeypatch):
    inner = ours("def inner(n):", "  def twice(): return 2 * n", "  return twice()")
    outer = ours("def outer(n):", "  return min(inner(n), np.int16(99)) + 1", inner=inner, np=np)
    assert kernel_of(from_source(["def first(k, first, last): return 1"]))() == 1
    monkeypatch.delattr(codegen.CPUCodeLibrary, "finalize")
    with event.install_recorder("numba:run_pass") as record:
        kernel = kernel_of(lambda k, first, last: outer(last))
    assert kernel(0, 3) == 7

    names = {happened.data["name"] for _, happened in record.buffer}
    assert {name for name in names if "[outer]" in name} == {"supersim_short_way [outer]"}
    assert "inline_closure_likes [inner]" in names
    assert "NRT_" not in kernel.function.inspect_llvm()


SWAPS = """def helper(n):
  a, b, total, best = 0, 1, 0, None
  for i in range(n):
    a, b = b, a
    if i % 3 == 1:
      continue
    for j in range(i - 5, 2):
      total += j * j
    for j in range(i, 0, -3):
      total += j**2
    if i > 4:
      late = a + i
    while total % 4 != 3:
      total += 1
      if total > 30:
        break
    total, best = total + 0.5 * a + 0.5 * a, i
  if n == 13:
    raise IndexError("thirteen")
  return int(total) + 100 * b + (late * 1000 if n > 5 else 0) + (0 if best is None else best)
"""


def test_the_short_way_gives_what_python_gives():
    helper = ours(SWAPS)
    kernel = kernel_of(lambda k, first, last: helper(last))
    assert [kernel(0, n) for n in range(13)] == [helper(n) for n in range(13)]
    with pytest.raises(IndexError, match="thirteen"):
        kernel(0, 13)


def test_starred_arguments_and_handlers_are_still_rewritten():
    def starred(me, p, world):
        me.a = max(*(2.0, 7.0), me.a)

    def handled(me, p, world):
        try:
            me.a = 1 // int(me.a)
        except Exception:
            me.a = 7

    assert value_of(starred) == value_of(handled) == 7


def test_a_statements_variables_are_listed_as_numba_lists_them():
    blocks = numba.core.compiler.run_frontend(apply).blocks.values()
    statements = [statement for block in blocks for statement in block.body]
    expected = [statement.list_vars() for statement in statements]
    with internals.compiling():
        assert [statement.list_vars() for statement in statements] == expected
    assert max(map(len, expected)) > 2


def test_our_own_mathematics_gives_pythons_bits_and_is_not_left_for_others():
    def power(me, p, world):
        me.n = math.exp(me.n) + math.log(me.n) + me.n**1.3

    numba.core.registry.cpu_target.target_context.refresh()
    before, values = llvmlite.binding.address_of_symbol("exp"), np.linspace(0.01, 9, 999)
    state = [ss.Field("n", initial=values[None], low=None)]
    model = ss.Model(
        grid=ss.Grid((1, 999)), step="1 day", state=state, processes=[ss.rule("cells")(power)]
    )
    expected = [math.exp(x) + math.log(x) + x**1.3 for x in values.tolist()]
    assert ss.run(model, "1 day", record="n").n[0, 1, 0].values.tolist() == expected
    assert llvmlite.binding.address_of_symbol("exp") == before


def test_a_type_that_widens_late_reaches_all_that_depends_on_it():
    loop = (
        "  for _ in range(n):",
        "    d = c + 0",
        "    c = b + 0",
        "    b = a + 0",
        "    a = a + 0.5",
    )
    helper = ours("def helper(n):", "  a = b = c = d = 0", *loop, "  return int(2 * d)")
    assert kernel_of(lambda k, first, last: helper(last))(0, 8) == helper(8) == 5


def test_closures_and_layouts_share_one_translation_unless_a_flag_differs(monkeypatch):
    def choosing(function, other):
        def body(k, first, last):
            return function(k.n) if k.is_on else other

        body.__module__ = "supersim.compiler._generated"
        return body

    def value(function, other, is_on, **more):
        layout = (view := View("test", {**more, "n": 5, "is_on": Constant(is_on)})).layout()
        body = choosing(function, other)
        return _kernels.Kernel(_kernels.machine_code(str(id(body)), lambda: body, layout), view)()

    double, square = ours("def double(n): return 2 * n"), ours("def square(n): return n * n")
    translate, names = _numba_pipeline._translate, []
    monkeypatch.setattr(
        _numba_pipeline, "_translate", lambda s: names.append(s.func_id.func_name) or translate(s)
    )
    assert [value(double, 1, True), value(square, 1, True, unused=0)] == [10, 25]
    assert names.count("body") == 1
    assert [value(square, 1, False), value(square, 2, False)] == [1, 2]


def test_a_branch_on_which_function_a_closure_holds_is_not_shared():
    def choosing(function, other):
        def body(k, first, last):
            return 1 if function is other else 2

        body.__module__, body.__name__ = "supersim.compiler._generated", other.__name__
        return body

    double, square = ours("def double(n): return 2 * n"), ours("def square(n): return n * n")
    assert [kernel_of(choosing(double, other))() for other in (double, square)] == [1, 2]


def test_a_rule_prints_whether_it_was_just_compiled_or_is_loaded(capfd):
    source = """if True:
        import supersim as ss
        def rule(me, p, world): print("day", world.dt / 86400, (1, 2.5))
        model = ss.Model(step="1 day", state=[ss.Field("a")], processes=[ss.rule("worlds")(rule)])
        ss.run(model, "1 day")
    """
    exec(source, {"__name__": "__main__"})
    subprocess.run([sys.executable, "-c", source], check=True)
    assert capfd.readouterr().out == "day 1.0 (1, 2.5)\n" * 2


def test_llvm_works_beside_the_caller_and_leaves_no_thread(monkeypatch):
    may_go_on, object_file = threading.Event(), _llvm.object_file
    monkeypatch.setattr(_llvm, "object_file", lambda *a: may_go_on.wait(60) and object_file(*a))
    one = kernel_of(from_source(["def one(k, first, last): return 1"]))
    two = kernel_of(from_source(["def two(k, first, last): return 2"]))
    threads = [thread for thread in threading.enumerate() if "llvm" in thread.name]
    assert len(threads) >= 2
    may_go_on.set()
    assert (two(), one()) == (2, 1)
    for thread in threads:
        thread.join(60)
        assert not thread.is_alive()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_call_a_kernel_that_was_still_being_compiled(monkeypatch):
    object_file = _llvm.object_file
    monkeypatch.setattr(_llvm, "object_file", lambda *a: time.sleep(0.3) or object_file(*a))
    kernel = kernel_of(lambda k, first, last: 7)
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(kernel()))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 7


def test_a_hint_makes_a_loop_take_several_vectors_at_a_time():
    def products(name, hint):
        lines = [
            f"def {name}(view, first, last):",
            "  k = with_own_frame(view)",
            "  for row in range(first, last):",
            "    me = load(k.me, 0, row, 0)",
            "    if me.x > 0:",
            "      " + "; ".join(["me.x = me.x * me.x + 0.5"] * 40),
            "      store(me)",
            f"    {hint}",
            "  return 0",
        ]
        me = View("me", {"x": Value(np.zeros(1), writable=True)}, loaded=True)
        function = kernel_of(from_source(lines, **vars(_proxy)), me=me).function
        return len(re.findall(r"fmul <", function.inspect_llvm()))

    if not (plain := products("plain", "pass")):
        pytest.skip("this processor cannot vectorise the loop")
    assert products("hinted", "interleave(4)") >= 4 * plain


def test_untyped_blocks_come_in_the_order_of_the_flow():
    def choose(a, b):
        return (a if a > 0 else 1) + b

    first, *branches, last = internals.untyped_blocks(choose)
    assert not first[2] and all(block[2] == [first[0]] for block in branches)
    assert last[2] == sorted(block[0] for block in branches)
    assert "b" in last[3] and "a" not in last[3]


def test_the_source_and_signatures_of_jitted_functions_are_found():
    def same(x):
        return x

    lazy, fixed = numba.vectorize(same), numba.vectorize(["f8(f8)"])(same)
    for value in same, numba.njit(same), lazy, fixed:
        assert internals.python_function(value) is same
    assert [internals.ufunc_signatures(value) for value in (same, lazy)] == [None, ()]
    assert len(internals.ufunc_signatures(fixed)) == 1
    assert internals.has_fixed_signatures(numba.njit("f8(f8)")(same))
    assert not internals.has_fixed_signatures(numba.njit(same))
    again = internals.LazyUfunc(same, internals.ufunc_signatures(fixed))
    assert type(numba.njit(lambda: again(1))()) is float


SCRIPT = """
import sys, numba, numpy as np
from supersim.compiler import _kernels, _numba_internals, _views

layout = _views.View("test", {}).layout()
kernel = _kernels.machine_code("last", lambda: lambda k, first, last: last, layout)
print(kernel(np.zeros(1, np.int64), 0, 7), "numba.np.linalg" in sys.modules)
ones = numba.njit(lambda n: np.ones(n))
_numba_internals.use_kernel_cache(ones, "ones")
print(ones(3).sum(), int(kernel.was_cached), len(ones.stats.cache_hits))
"""


def test_cached_code_loads_the_rest_of_numba_only_if_it_needs_it():
    _kernels._caller.cache_clear()
    exec(SCRIPT, {"__name__": "__main__"})
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert printed.split() == ["7", "False", "3.0", "1", "1"]


@pytest.mark.ptx
@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs numba-cuda")
def test_on_cuda_the_passes_reach_our_kernels_and_no_others(seen, monkeypatch):
    from numba import cuda
    from numba.cuda.core.rewrites import rewrite_registry

    def rule(me, p, world):
        me.a = 7 // (int(me.a) + 2)

    assert value_of(rule) == 3
    device = types.SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: device)
    seen.clear()
    cuda.compile_ptx(lambda n: 7 // n, (numba.int64,), device=True, cc=(9, 0))
    before = {stage: list(found) for stage, found in rewrite_registry.rewrites.items()}
    assert not seen

    kernel = next(k for k in _kernels.compiled.values() if k._body.__name__ == "each_world")
    cuda.compile_ptx(kernel.py_func, internals.SIGNATURE.args, device=True, cc=(9, 0))
    (state,) = (state for state in seen if state.func_id.code is rule.__code__)
    assert any(name.startswith("$check") for name in state.typemap)
    assert rewrite_registry.rewrites == before

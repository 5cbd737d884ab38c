"""Have LLVM write out a rule's short loops, since it vectorises only an innermost loop."""

from __future__ import annotations

import dis
import math
import operator
from collections.abc import Iterator
from itertools import pairwise
from types import FunctionType, ModuleType
from typing import Any

from numba.core import cgutils, types

from supersim.compiler import _numba_internals as internals
from supersim.compiler._lowering import in_place
from supersim.compiler._view_type import ViewType
from supersim.compiler.verbs._random import normal
from supersim.core import code_objects

_MOST_TURNS, _MOST_COPIES = 32, 64  # of one loop, and of the statements in loops within loops
_MOST_TURNS_TO_BREAK = 9  # a cell and its neighbours
_LONG_VERBS = "verbs._search", "verbs._movement"
_SAMPLER, _LOOPING_HELPER = 2, 16  # the copies of plain statements that one call counts as
_SLOW = {"exp", "expm1", "log", "log1p", "pow", "sin", "cos", "tanh", "atan2", "exponential"}
_EXACT = (operator.add, operator.sub, operator.mul, operator.neg)


@in_place(lambda: types.none)
def _unroll(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    internals.hint_next_loop(builder, "llvm.loop.unroll.full")
    return context.get_dummy_value()


def unroll_short_loops(state: Any) -> None:
    """In a function of `me`, those over a tuple or a range whose length is written in the code."""
    if not any(isinstance(kind, ViewType) and kind.layout.role == "me" for kind in state.args):
        return
    function = state.func_ir
    ir, bodies = internals.ir_classes(function), internals.loops(function)
    turns = {head: _turns(function, function.blocks[head]) for head in bodies}
    for head, body in bodies.items():
        copies = math.prod(turns[inner] for inner in bodies if inner in body)
        copies *= max(1, sum(map(_size, _calls(function, body))))
        is_long = turns[head] > _MOST_TURNS or copies > _MOST_COPIES
        if is_long or _is_dear(function, head, body, turns[head]):
            continue
        for block in (function.blocks[label] for label in body):
            if isinstance(jump := block.terminator, ir.Jump) and jump.target == head:
                _end_with(ir, block, _unroll)


@in_place(lambda: types.none)
def _one_at_a_time(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """No instructions, but LLVM vectorises no loop that holds them."""
    builder.asm(cgutils.ir.FunctionType(cgutils.ir.VoidType(), []), "", "", [], side_effect=True)
    return context.get_dummy_value()


def keep_slow_branches(function: Any, skips_rows: bool) -> None:
    """A slow function that a rule calls at times must not be called in every lane of a vector."""
    always = set() if skips_rows else internals.in_every_call(function)
    for label in function.blocks.keys() - always:
        if _has_slow(function, {label}) or math.inf in map(_size, _calls(function, {label})):
            _end_with(internals.ir_classes(function), function.blocks[label], _one_at_a_time)


def _end_with(ir: Any, block: Any, hint: Any) -> None:
    loc = block.terminator.loc
    name, result = (block.scope.redefine("$hint", loc) for _ in range(2))
    block.body[-1:-1] = [
        ir.Assign(ir.Global("hint", hint, loc), name, loc),
        ir.Assign(ir.Expr.call(name, (), (), loc), result, loc),
    ]


def _calls(function: Any, body: set[int]) -> Iterator[Any]:
    """What some blocks call."""
    for label in body:
        for call in function.blocks[label].find_exprs("call"):
            yield internals.constant(function, call.func)


def _size(called: Any, within: tuple[Any, ...] = ()) -> float:
    """What a call adds to each copy. Those of a verb with loops would only be slow to compile."""
    if not isinstance(called, FunctionType) or called in within:
        return 0
    if (module := str(called.__module__)).endswith(_LONG_VERBS):
        return math.inf
    if module != "__main__":  # where the copies of a rule's helpers are, with just their globals
        return _SAMPLER * (module.endswith("verbs._distributions") or called is normal)
    steps = [step for code in code_objects(called.__code__) for step in dis.get_instructions(code)]
    names, used = {step.argval for step in steps if step.opcode in dis.hasname}, list[Any]()
    powers = (before for before, step in pairwise(steps) if step.argrepr in ("**", "**="))
    if names & _SLOW or not all(isinstance(power.argval, int) for power in powers):
        return math.inf  # it may call them only at times
    for own in called.__globals__.values():
        used += map(vars(own).get, names) if isinstance(own, ModuleType) else [own]
    inner = sum(_size(one, (*within, called)) for one in used)
    return inner + _LOOPING_HELPER * any(step.opname == "FOR_ITER" for step in steps)


def _is_dear(function: Any, head: int, body: set[int], turns: float) -> bool:
    """Whether vectors would do in every lane much that few need: a slow function that is called
    at times, or the many turns of a loop that may end early."""
    ways = (function.blocks[label].terminator.get_targets() for label in body - {head})
    ends_early = not all(map(body.issuperset, ways))
    at_times = body if ends_early else body - internals.in_every_turn(function, head)
    return _has_slow(function, at_times) or (ends_early and turns > _MOST_TURNS_TO_BREAK)


def _has_slow(function: Any, labels: set[int]) -> bool:
    names = {getattr(called, "__name__", "") for called in _calls(function, labels)}
    return bool(names & _SLOW) or any(
        step.fn in (operator.pow, operator.ipow) and _whole(function, step.rhs) is None
        for label in labels
        for step in function.blocks[label].find_exprs()
        if step.op in ("binop", "inplace_binop")
    )


def _turns(function: Any, head: Any) -> float:
    steps = [internals.definition(function, step.value) for step in head.find_exprs("iternext")]
    is_plain = steps and getattr(steps[0], "op", None) == "getiter"
    return _length(function, steps[0].value) if is_plain else math.inf


def _length(function: Any, variable: Any) -> float:
    found, value = internals.definition(function, variable), internals.constant(function, variable)
    kind = getattr(found, "op", None)
    if isinstance(value, tuple) or kind == "build_tuple":
        return len(found.items if value is None else value)
    if kind == "call" and found.args:
        called = internals.constant(function, found.func)
        if called is enumerate or called is zip:
            return _length(function, found.args[0])
        if called is range:
            limits = [_whole(function, one) for one in found.args]
            if None not in limits and limits[2:] != [0] and len(limits) <= 3:
                return len(range(*limits)[: _MOST_TURNS + 1])
    return math.inf


def _whole(function: Any, variable: Any) -> Any:
    """The value of a sum or product of constants, or None."""
    found, value = internals.definition(function, variable), internals.constant(function, variable)
    if getattr(found, "op", None) in ("unary", "binop") and found.fn in _EXACT:
        operands = [found.value] if found.op == "unary" else [found.lhs, found.rhs]
        values = [_whole(function, one) for one in operands]
        return None if None in values else found.fn(*values)
    return value if isinstance(value, int) else None

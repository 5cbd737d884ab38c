"""`sample_levels` as ONNX loops, for one world. Maps are flat here: (1, cells).

They are written by hand, since `torch.while_loop` takes seconds to trace for each channel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from operator import add, mul
from typing import Any

import numpy as np
from onnx import ModelProto, helper, inliner
from onnxscript import OpBuilder, build_function, ir
from onnxscript.ir import Value

from supersim.learned.world_model._match_total import TINY
from supersim.learned.world_model._sequential_sampling import DOMAIN, FLOOR, LEAST, REACH

_FLOAT, _INDEX, _BOOL = ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.BOOL


def with_level_loops(model: ModelProto) -> ModelProto:
    """A traced graph with the loops in place of each node that `sample_levels` left in it."""
    opsets = {own.domain: own.version for own in model.opset_import if own.domain != DOMAIN}
    for n, node in enumerate(node for node in model.graph.node if node.domain == DOMAIN):
        sizes = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        node.op_type += str(n)
        del node.attribute[:]
        inputs = [ir.val(f"input{k}", _FLOAT) for k in range(len(node.input))]
        body = partial(_with_arithmetic, partial(_levels, **sizes))
        made = build_function(body, inputs, domain=DOMAIN, name=node.op_type, opset_imports=opsets)
        model.functions.append(ir.to_proto(made))
    model = inliner.inline_local_functions(model)
    model.opset_import.remove(next(own for own in model.opset_import if own.domain == DOMAIN))
    return model


def _levels(op: OpBuilder, *inputs: Value, count: int, most: float, plane: list[int]) -> Value:
    """The sweep, and then the moves that bring the map to its total, if it has one.

    A graph is far too slow to visit cells in turn. So all are drawn at once, again and again with
    the same uniforms, each corrected for the last pass, until none changes. A cell depends only on
    those before it, so that must happen, and only the sweep's own map is left unchanged by a pass.
    """
    chances, uniforms, is_free, kernel, *total = inputs
    powers = np.float32(np.arange(count) ** np.arange(3)[:, None])
    sums = op.MatMul(op.Constant(value=ir.tensor(powers)), chances)
    whole, first, second = op.Split(sums, num_outputs=3, _outputs=3)
    mean = first / whole
    scale = is_free / op.Sqrt(second / whole - mean * mean + FLOOR)
    # Level by level, since a product of two maps costs a small part of what a power does.
    rows = op.Split(chances, num_outputs=count, _outputs=count)
    largest = 1e36 ** (1 / (count - 1))  # beyond which float32 would overflow

    def below(factor: Value) -> list[Value]:
        """The sums of the corrected chances up to each level."""
        tilts = accumulate([factor] * (count - 1), mul)
        return list(accumulate([rows[0], *map(mul, rows[1:], tilts)], add))

    def drawn(op: OpBuilder, sums: list[Value]) -> Value:
        reached, levels = uniforms * sums[-1], uniforms * 0.0 + (count - 1.0)
        for edge in sums[:-1]:
            levels = levels - op.Cast(op.Less(reached, edge), to=_FLOAT)
        return levels

    def again(op: OpBuilder, levels: Value, _: Value) -> tuple[Value, ...]:
        residuals = op.Reshape((levels - mean) * scale, [1, 1, *plane])
        pull = op.Conv(residuals, kernel, pads=[REACH, REACH, 0, REACH])
        factor = op.Clip(op.Reshape(pull, [1, -1]) * scale + 1.0, LEAST, largest)
        following = drawn(op, below(factor))
        return op.Greater(op.ReduceL1(following - levels, keepdims=0), 0.0), following, factor

    levels, factor = _while(op, True, again, drawn(op, list(accumulate(rows, add))), scale)
    levels = levels * is_free
    return _matched(op, levels, below(factor), inputs, most) if total else levels


def _matched(
    op: OpBuilder, levels: Value, below: list[Value], inputs: Sequence[Value], most: float
) -> Value:
    """Cells whose uniforms fell nearest to the next level move first, by one each, to the total."""
    _, uniforms, is_free, _, total = inputs
    count, edges = float(len(below)), op.Concat(uniforms * 0.0, *below, axis=0)
    odds, is_open = (uniforms + TINY) / (1.0 - uniforms), op.Cast(is_free, to=_BOOL)

    def moved(op: OpBuilder, levels: Value) -> tuple[Value, ...]:
        short = total - op.ReduceSum(levels, keepdims=0)
        way, needed = op.Sign(short), op.Abs(short)
        edge, wanted = levels + op.Relu(way), levels + way
        under = op.GatherElements(edges, op.Cast(op.Min(edge, count), to=_INDEX)) / below[-1]
        # In logarithms, since these odds pass the range of float32.
        ease = op.Log(odds * (1.0 - under + TINY) / (under + TINY) + 1e-30)
        beyond = op.Log(op.Max(edge - (count - 1), 1.0)) - math.log(TINY)
        ease = (ease - beyond * 4.0 * op.Cast(op.Greater(edge, count - 0.5), to=_FLOAT)) * way
        can_move = op.And(is_open, op.And(op.Greater(wanted, -0.5), op.Less(wanted, most + 0.5)))
        number = op.Min(op.Cast(needed, to=_INDEX), op.Shape(levels, start=1))
        best, chosen = op.TopK(op.Where(can_move, ease, -math.inf), number, _outputs=2)
        moves = op.Cast(op.Greater(best, -math.inf), to=_FLOAT)
        made = op.ReduceSum(moves, keepdims=0)
        levels = op.ScatterElements(levels, chosen, moves * way, axis=1, reduction="add")
        return op.And(op.Greater(needed - made, 0.5), op.Greater(made, 0.0)), levels

    is_short = op.Greater(op.Abs(total - op.ReduceSum(levels, keepdims=0)), 0.5)
    return _while(op, is_short, moved, levels)


def _while(
    op: OpBuilder, condition: Any, body: Callable[..., Sequence[Value]], *carried: Value
) -> Any:
    """`body` takes the carried floats, and gives the condition and their next values."""
    op.builder.push_module(name := body.__name__)
    inputs = [ir.val(f"{name}_turn", _INDEX, []), ir.val(f"{name}_goes", _BOOL, [])]
    inputs += [ir.val(f"{name}_{n}", _FLOAT) for n in range(len(carried))]
    outputs = [ir.val(f"{own.name}_next", own.dtype) for own in inputs[1:]]
    graph = op.builder.subgraph(
        lambda inner, *given: _with_arithmetic(body, inner, *given[2:]), inputs, outputs
    )
    op.builder.pop_module()
    return op.Loop(None, condition, *carried, body=graph, _outputs=len(carried))


def _with_arithmetic(body: Callable[..., Any], op: OpBuilder, *inputs: Value) -> Any:
    """While `body` runs, +, -, * and / add their nodes to the graph of `op`."""
    outer = ir.set_value_magic_handler(op)
    try:
        return body(op, *inputs)
    finally:
        ir.set_value_magic_handler(outer)

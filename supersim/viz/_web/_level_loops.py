"""The compiled loops that draw a map of levels, `_sweep.lean` and `_settle.drawn_levels`, in ONNX.

Maps are flat here: (1, cells).
"""

from __future__ import annotations

import math
from itertools import accumulate

import numpy as np
from onnx import FunctionProto

from supersim.learned.world_model._match_total import _TINY
from supersim.learned.world_model._sequential_sampling import _FLOOR, _LEAST, REACH
from supersim.viz._web._wires import Circuit, Wire


def level_loops(
    name: str, count: int, most: float, pulls: np.ndarray, is_free: np.ndarray, has_total: bool
) -> FunctionProto:
    """From relative chances of (count, cells), lots and any total, to levels from 0 to `most`."""
    op = Circuit(2 + has_total)
    chances, lots, *total = op.inputs
    lots = op("Min", lots, 1 - 2.0**-24)  # a script's float64 may round up to 1
    free = op("Identity", is_free.reshape(1, -1))
    levels, below = _swept(op, chances, lots, free, count, pulls, is_free.shape)
    if has_total:
        levels = _settled(op, levels, below, lots, free, total[0], most, is_free.size)
    return op.function(name, levels)


def _swept(
    op: Circuit,
    chances: Wire,
    lots: Wire,
    is_free: Wire,
    count: int,
    pulls: np.ndarray,
    plane: tuple[int, ...],
) -> tuple[Wire, list[Wire]]:
    """Each cell's level, and the sums of its leaned chances up to each level.

    A graph is far too slow to visit cells in turn. So all are drawn at once, with the same lots,
    again and again, each leaning on the last pass, until none changes. A cell depends only on those
    before it, so that must happen, and only the sweep's own map is left unchanged by a pass.
    """
    powers = op("MatMul", np.arange(count, dtype=float) ** np.arange(3)[:, None], chances)
    whole, first, second = op.several(3, "Split", powers, num_outputs=3)
    mean = first / whole
    scale = is_free.as_float() / op("Sqrt", second / whole - mean * mean + _FLOOR)
    # Level by level, since a product of two maps costs a small part of what a power does.
    rows = op.several(count, "Split", chances, num_outputs=count)
    kernel = np.pad(pulls, (0, REACH + 1)).reshape(1, 1, REACH + 1, -1)
    largest = 1e36 ** (1 / max(count - 1, 1))  # beyond which float32 would overflow

    def below(factor: Wire) -> list[Wire]:
        tilts = accumulate([factor] * (count - 1), Wire.__mul__)
        leaned = [row * tilt for row, tilt in zip(rows[1:], tilts, strict=True)]
        return list(accumulate([rows[0], *leaned], Wire.__add__))

    def drawn(sums: list[Wire]) -> Wire:
        reached, levels = lots * sums[-1], lots * 0.0 + (count - 1.0)
        for edge in sums[:-1]:
            levels = levels - (reached < edge).as_float()
        return levels

    def again(levels: Wire, _: Wire) -> tuple[Wire, ...]:
        surprises = op("Reshape", (levels - mean) * scale, [1, 1, *plane])
        pull = op("Conv", surprises, kernel, pads=[REACH, REACH, 0, REACH])
        factor = op("Clip", op("Reshape", pull, [1, -1]) * scale + 1.0, _LEAST, largest)
        following = drawn(below(factor))
        return abs(following - levels).sum() > 0.0, following, factor

    unleaned = drawn(list(accumulate(rows, Wire.__add__)))
    levels, factor = op.repeat(True, again, unleaned, scale)
    return levels * is_free.as_float(), below(factor)


def _settled(
    op: Circuit,
    levels: Wire,
    below: list[Wire],
    lots: Wire,
    is_free: Wire,
    total: Wire,
    most: float,
    cells: int,
) -> Wire:
    """The cells whose lots fell nearest to the next level move first, by one each, to the total."""
    count, edges = float(len(below)), op("Concat", lots * 0.0, *below, axis=0)
    lot_odds = (lots + _TINY) / (1.0 - lots)

    def moved(levels: Wire) -> tuple[Wire, ...]:
        short = total - levels.sum()
        way = op("Sign", short)
        edge, wanted = levels + op("Relu", way), levels + way
        under = op("GatherElements", edges, op("Min", edge, count).as_index()) / below[-1]
        # In logarithms, since these odds pass the range of float32.
        ease = op("Log", lot_odds * (1.0 - under + _TINY) / (under + _TINY) + 1e-30)
        beyond = op("Log", op("Max", edge - (count - 1), 1.0)) - math.log(_TINY)
        ease = (ease - beyond * 4.0 * (edge > count - 0.5).as_float()) * way
        is_open = is_free & (wanted > -0.5) & (wanted < most + 0.5)
        number = op("Reshape", op("Min", abs(short), float(cells)).as_index(), [1])
        best, chosen = op.several(2, "TopK", op("Where", is_open, ease, -math.inf), number)
        moves = (best > -math.inf).as_float()
        levels = op("ScatterElements", levels, chosen, moves * way, axis=1, reduction="add")
        return (abs(short) - moves.sum() > 0.5) & (moves.sum() > 0.0), levels

    return op.repeat(abs(total - levels.sum()) > 0.5, moved, levels)[0]

"""The fused loop for equal sub-steps. It has no branch that differs by cell, so it vectorises."""

from __future__ import annotations

from typing import Any

import numpy as np

from supersim.compiler import Body, jitable, load, numbers, stack_array, store, with_own_frame
from supersim.compiler.verbs import is_inside
from supersim.engine.ode import _laws
from supersim.engine.ode._laws import Laws, is_outside

#: Row s weighs the slopes that lead to stage s, and the last row leads to the next state.
_TABLES = {
    "euler": np.array([[0.0], [1.0]]),
    "runge-kutta": np.array(
        [[0, 0, 0, 0], [1 / 2, 0, 0, 0], [0, 1 / 2, 0, 0], [0, 0, 1, 0], [1, 2, 2, 1]]
    )
    / np.array([[1], [1], [1], [1], [6]]),
}
_BLOCK = 2048  # cells that take all their sub-steps while they are in the cache


def integrator(laws: Laws, method: str) -> Body:
    """A kernel that advances every cell by `dt`."""
    table = _TABLES[method]
    offsets, stages = table.sum(axis=1), len(table) - 1
    add_slopes, tally = laws.add_slopes, laws.tally(table)

    @laws.compiled
    def advance_cell(k: Any, w: int, row: int, time: float, done: float, h: float) -> bool:
        """Whether it stayed within bounds."""
        state, n = load(k.state, w, row, row), k.n
        y, trial = numbers(state), stack_array(k.vector)
        slopes = stack_array(k.slopes)
        for i in range(stages * n):
            slopes[i] = 0.0
        for s in range(stages + 1):
            for i in range(n):
                change = table[s, 0] * slopes[i]
                for before in range(1, s):
                    change += table[s, before] * slopes[before * n + i]
                trial[i] = y[i] + h * change if s else y[i]
            if s < stages:
                add_slopes(k.laws, n, w, row, time + done + offsets[s] * h, trial, slopes, s * n, 0)
        tally(k, w, row, done, h, y, slopes)
        for i in range(n):
            y[i] = trial[i]
        return store(state)

    def each_cell(view: Any, first: int, last: int) -> int:
        k = with_own_frame(view)
        time, h = k.clock[0], k.clock[1] / k.substeps
        for w in range(first // k.cells, (last + k.cells - 1) // k.cells):
            end = min(last, (w + 1) * k.cells)
            for begin in range(max(first, w * k.cells), end, _BLOCK):
                rows = range(begin, min(begin + _BLOCK, end))
                for substep in range(0 if k.failed[w] else k.substeps):
                    outside = 0
                    for row in rows:
                        if k.cells == 1 or is_inside(k.grid, row - w * k.cells):
                            outside |= not advance_cell(k, w, row, time, substep * h, h)
                    if outside and not _clip_to_bounds(k, w, rows):
                        break
        return 0

    return each_cell


@jitable
def _clip_to_bounds(k: Any, w: int, rows: Any) -> bool:
    """Those that passed a bound by a rounding. If any did by more, note the world's status."""
    for row in rows:
        if k.cells == 1 or is_inside(k.grid, row - w * k.cells):
            state = load(k.state, w, row, row)
            y = numbers(state)
            for i in range(k.n):
                is_finite = abs(y[i]) < np.inf
                if not is_finite or is_outside(k, i, y[i], k.atol[i] + k.rtol * abs(y[i])):
                    k.status[w] = _laws.OUT_OF_BOUNDS if is_finite else _laws.NOT_FINITE
                    return False
                y[i] = min(max(y[i], k.low[i]), k.high[i])
            store(state)
    return True

"""Runge-Kutta steps of a given length. They have no branch that differs by cell, and vectorise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from supersim.compiler import (
    Body,
    from_source,
    jitable,
    load,
    numbers,
    stack_array,
    store,
    with_own_frame,
)
from supersim.engine.ode import _laws
from supersim.engine.ode._laws import Laws, active_rows, is_outside

#: Row s weighs the slopes that lead to stage s, and the last row leads to the next state.
_TABLES = {
    "euler": np.array([[0.0], [1.0]]),
    "runge-kutta": np.array(
        [[0, 0, 0, 0], [1 / 2, 0, 0, 0], [0, 1 / 2, 0, 0], [0, 0, 1, 0], [1, 2, 2, 1]]
    )
    / np.array([[1], [1], [1], [1], [6]]),
}
_BLOCK = 2048  # cells that take all their sub-steps while they are in the cache


def stages_of(
    laws: Laws, table: np.ndarray, offsets: np.ndarray, stages: range
) -> Callable[..., None]:
    """A function that fills `slopes` at these stages, and leaves the last one's state in `trial`.

    The stages are written out, so that all of a cell's numbers can stay in registers.
    """
    lines = ["def take_stages(laws, n, w, row, time, h, y, trial, slopes):"]
    for s in stages:
        weights = table[s].tolist()
        # The last row keeps its zeros, so that a NaN at any stage reaches the result.
        used = [j for j in range(s) if weights[j] or s == len(table) - 1]
        change = " + ".join(f"{weights[j]!r} * slopes[{j} * n + i]" for j in used)
        lines += [
            "    for i in range(n):",
            "        trial[i] = y[i]" + f" + h * ({change})" * (s > 0),
        ]
        if s < len(offsets):
            at = f"time + {offsets.item(s)!r} * h, trial, slopes, {s} * n"
            lines += [f"        slopes[{s} * n + i] = -0.0", f"    add(laws, n, w, row, {at}, 0)"]
    return laws.compiled(from_source(lines, add=laws.add_slopes), f"_{stages.start}")


def integrator(laws: Laws, method: str) -> Body:
    """A kernel that advances every cell by `dt`."""
    table = _TABLES[method]
    take_stages = stages_of(laws, table, table[:-1].sum(axis=1), range(len(table)))
    tally = laws.tally(table)

    @laws.compiled
    def advance_cell(k: Any, w: int, row: int, time: float, done: float, h: float) -> bool:
        """Whether it stayed within bounds."""
        state = load(k.state, w, row, row)
        y, trial, slopes = numbers(state), stack_array(k.vector), stack_array(k.slopes)
        take_stages(k.laws, k.n, w, row, time + done, h, y, trial, slopes)
        tally(k, w, row, done, h, y, slopes)
        for i in range(k.n):
            y[i] = trial[i]
        return store(state)

    def each_cell(view: Any, first: int, last: int) -> int:
        k, end = with_own_frame(view), first
        time, h = k.clock[0], k.clock[1] / k.substeps
        while end < last:
            w = end // k.cells
            begin, end = active_rows(k, w, end, min(end + _BLOCK, last, (w + 1) * k.cells))
            for substep in range(k.substeps):
                outside = 0
                for row in range(begin, end):
                    outside |= not advance_cell(k, w, row, time, substep * h, h)
                if outside and not _clip_to_bounds(k, w, begin, end):
                    break
        return 0

    return each_cell


@jitable
def _clip_to_bounds(k: Any, w: int, begin: int, end: int) -> bool:
    """Those that passed a bound by a rounding. If any did by more, note the world's status."""
    for row in range(begin, end):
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

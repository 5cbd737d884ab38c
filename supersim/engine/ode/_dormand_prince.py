"""Dormand and Prince's 5(4) method, and a quick try at covering a whole span in one step of it.

That serves most cells of a model with a short step. It takes only those that the adaptive loop
would also finish in one step, and with the same bits, so it may be tried or not.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from supersim.compiler import interleave, load, numbers, stack_array, store
from supersim.engine.ode._fixed import stages_of
from supersim.engine.ode._laws import Laws

STAGES = 7

#: Row s weighs the slopes that lead to stage s. The last row leads to the next state, whose slope
#: is the first of the next sub-step.
TABLE = np.array(
    [
        [0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
OFFSETS = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
#: A first sub-step is shortened if its slopes allow less than this share of it.
TOO_LONG = 0.8
#: Cells that try a whole step together.
BLOCK = 128
# Each is a loop over the block. All stages in one would be a chain too long for a core to overlap.
_PASSES = range(2), range(2, 4), range(4, 6), range(6, STAGES)
_MARGIN = 1 + 1e-9  # for rounding, since the adaptive loop divides where this multiplies


def whole_step(laws: Laws) -> Callable[..., int]:
    """A function that advances what rows it can. It marks the others, and returns their number."""
    earlier: Any = None
    late = _PASSES[-1].start
    for stages in _PASSES[:-1]:
        earlier = _pass_after(earlier, laws, stages)
    take_stages = stages_of(laws, TABLE, OFFSETS, _PASSES[-1])

    @laws.compiled
    def try_rows(k: Any, w: int, begin: int, size: int, is_left: Any) -> int:
        n, time, h, left = k.n, k.clock[0], k.clock[1], 0
        # In units of the error that is allowed.
        steepest, largest = k.first_change / k.rtol / (TOO_LONG * h * _MARGIN), 1 / (h * _MARGIN)
        atol, kept = stack_array(k.vector), stack_array(k.block_slopes)
        earlier(k, w, begin, size, kept)
        for i in range(n):
            atol[i] = k.atol[i]
        for lane in range(size):
            row, own = begin + lane, begin + lane if k.lanes_are_worlds else w
            state, trial = load(k.state, own, row, row), stack_array(k.vector)
            y, slopes, is_good = numbers(state), stack_array(k.slopes), True
            for j in range(late * n):
                slopes[j] = kept[j * BLOCK + lane]
            take_stages(k.laws, n, own, row, time, h, y, trial, slopes)
            for i in range(n):
                error, allowed = ERROR[0] * slopes[i], atol[i] + k.rtol * abs(y[i])
                for s in range(2, STAGES):
                    error += ERROR[s] * slopes[s * n + i]
                is_good &= (abs(error) < largest * allowed) & (abs(slopes[i]) < steepest * allowed)
                is_good &= (trial[i] >= k.low[i]) & (trial[i] <= k.high[i])
            for i in range(n):
                y[i] = trial[i] if is_good else y[i]
            store(state)
            is_left[lane], left = 0.0 if is_good else 1.0, left + (not is_good)
            interleave(1)
        return left

    return try_rows


def _pass_after(earlier: Any, laws: Laws, stages: range) -> Callable[..., None]:
    """A function that calls the earlier one, if any, and then keeps the slopes of these stages."""
    take_stages, first, last = stages_of(laws, TABLE, OFFSETS, stages), stages.start, stages.stop
    follows = earlier is not None

    def take_pass(k: Any, w: int, begin: int, size: int, kept: Any) -> None:
        if follows:
            earlier(k, w, begin, size, kept)
        n, time, h = k.n, k.clock[0], k.clock[1]
        for lane in range(size):
            row, own = begin + lane, begin + lane if k.lanes_are_worlds else w
            y, slopes = numbers(load(k.state, own, row, row)), stack_array(k.slopes)
            for j in range(first * n):
                slopes[j] = kept[j * BLOCK + lane]
            take_stages(k.laws, n, own, row, time, h, y, stack_array(k.vector), slopes)
            for j in range(first * n, last * n):
                kept[j * BLOCK + lane] = slopes[j]
            interleave(1)

    return laws.compiled(take_pass, f"_{first}")

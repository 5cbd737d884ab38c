"""What the explicit and the implicit loop share: the laws' slopes, bounds, and budgets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from supersim.compiler._lowering import jitable
from supersim.compiler._proxy import load, numbers

NOT_FINITE, TOO_FAST, OUT_OF_BOUNDS, STIFF = 1, 2, 3, 4
MOST_SUBSTEPS = 1_000_000  # in one step of one cell
SLACK = 1000  # a state may pass its bounds by this many tolerances, and is then put back


class Laws:
    """Makes the functions of one kernel. `label` tells them from another kernel's."""

    def __init__(self, laws: Sequence[Any], label: str, debug: bool, tallies: bool) -> None:
        self._label, self._debug, self.tallies = label, debug, tallies
        #: Adds the laws' slopes at y to `slopes[at:]`, each law `stride` on from the one before.
        self.add_slopes = jitable(_add_nothing)
        for law in reversed(laws):
            self.add_slopes = self.usable(_adding(law, self.add_slopes))

    def usable(self, function: Any) -> Any:
        function.__qualname__ += self._label  # Numba names symbols after functions
        return function if self._debug else jitable(function)

    def tally(self, table: np.ndarray) -> Callable[..., None]:
        """Credits each law with its part of a sub-step, by the weights in the table's last row."""
        add_slopes, offsets, (stages, width) = self.add_slopes, table.sum(axis=1), table.shape

        def tally(k: Any, w: int, row: int, done: float, h: float, y: Any, slopes: Any) -> None:
            n, size = k.n, k.n * k.n_laws
            point, parts = numbers(load(k.vector, w, row, row)), numbers(load(k.parts, w, row, row))
            for s in range(width):
                for i in range(n):
                    point[i] = y[i]
                    for j in range(width):
                        point[i] += h * table[s, j] * slopes[j * n + i]
                for i in range(size):
                    parts[i] = 0.0
                add_slopes(
                    k.laws, n, w, row, k.clock[0] + done + offsets[s] * h, point, parts, 0, n
                )
                for i in range(size):
                    earlier = k.tally[row * size + i] if done > 0 or s > 0 else 0.0
                    k.tally[row * size + i] = earlier + h * table[stages - 1, s] * parts[i]

        return self.usable(tally) if self.tallies else jitable(_tally_nothing)


@jitable
def note(k: Any, w: int, row: int, trouble: int) -> None:
    """In `stiff` the cells left to the implicit loop, and in `trouble` the worlds that fail."""
    if trouble == STIFF:
        k.stiff[row] = k.any_stiff[0] = 1
    elif not k.trouble[w]:
        k.trouble[w] = trouble


@jitable
def is_outside(k: Any, i: int, value: float, allowed: float) -> bool:
    return max(k.low[i] - value, value - k.high[i]) > SLACK * allowed


def _adding(law: Any, add_rest: Any) -> Any:
    """Compiled code cannot loop over unlike functions, so the laws form a chain."""

    def add(
        node: Any, n: int, w: int, row: int, time: float, y: Any, slopes: Any, at: int, stride: int
    ) -> None:
        weight = load(node.share, w, row, row).weight
        if weight != 0:
            u, du = load(node.u, w, row, row), load(node.du, w, row, row)
            for i in range(n + 1):
                numbers(u)[i] = y[i] if i < n else time
            law(du, u, load(node.p, w, row, row))
            for i in range(n):
                slopes[at + i] += weight * numbers(du)[i]
        add_rest(node.rest, n, w, row, time, y, slopes, at + stride, stride)

    return add


def _add_nothing(
    node: Any, n: int, w: int, row: int, time: float, y: Any, slopes: Any, at: int, stride: int
) -> None:
    pass


def _tally_nothing(k: Any, w: int, row: int, done: float, h: float, y: Any, slopes: Any) -> None:
    pass

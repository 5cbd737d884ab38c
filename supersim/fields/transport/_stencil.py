"""Explicit diffusion on an open, flat and even landscape, in one vectorised pass over the field.

There the axes are independent, so it goes along x and then along y. A sub-step is Taylor's
polynomial of degree 2, which reaches two cells, or else of degree 1, which is Euler's method. A
thread takes a strip of lines in place, so the lines just outside each strip are set aside first.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from supersim.compiler import INLINE, jitable
from supersim.compiler.verbs import ABSORBING, PERIODIC
from supersim.engine.state import Batch, Passes
from supersim.fields.transport._polynomials import EULER_LIMIT

# Of a cell's contents in one sub-step along one axis, for Euler's method and for degree 2.
_EULER_MOVES, _MOVES = 1 / 4, 1 / 3
_MOST_SUBSTEPS = 48
_STRIP, _FINE_STRIP = 64, 2  # lines
# For each strip: two lines before it, two after, and five to roll.
_KEPT = 9
_GAP = 72  # between kept lines, or all would compete for the same places in the cache


class Stencil:
    """`diffusivity` has a number for each world. Those that are too stiff go to `otherwise`."""

    def __init__(
        self, batch: Batch, name: str, diffusivity: np.ndarray, otherwise: Callable[[], None]
    ) -> None:
        self._batch, self._otherwise, (ny, nx) = batch, otherwise, batch.grid.shape
        strip = _FINE_STRIP if batch.backend.is_fine_grained else _STRIP
        strips = -(-ny // strip)
        self._items, self._cost = batch.size * strips, nx * min(ny, strip) // 4
        self._round = batch.zeros(1, np.int64)
        axes = zip(batch.grid.shape, batch.grid.cell, batch.grid.boundary, strict=True)
        #: The fastest rate at which a cell empties along one axis.
        self._pace = diffusivity * max(_openness(n, edge) / side**2 for n, side, edge in axes)
        is_euler = batch.model.solver.method == "euler"
        self._moves = _EULER_MOVES if is_euler else _MOVES
        self._passes = Passes(
            batch,
            "stencil",
            u=batch.fields[name],
            grid=batch.grid_view,
            diffusivity=diffusivity,
            pace=self._pace,
            moves=self._moves,
            euler_limit=np.inf if is_euler else EULER_LIMIT,
            clock=batch.clock,
            share=batch.share,
            failed=batch.failed,
            round=self._round,
            strip=strip,
            strips=strips,
            worlds=batch.size,
            kept=batch.scratch("lines", self._items * _KEPT * (nx + _GAP)),
        )

    def __call__(self) -> None:
        batch, passes = self._batch, self._passes
        for self._round[0] in range(passes[_most_substeps]()):
            passes.launch(_set_aside, self._items)
            passes.launch(_sweep, self._items, cost=self._cost)
        if passes[_is_any_stiff]():
            shares = batch.share.copy()
            batch.share *= self._pace * (batch.clock[1] * shares) / self._moves >= _MOST_SUBSTEPS
            try:
                self._otherwise()
            finally:
                batch.share[:] = shares
        batch.pace[:] = self._pace


def _openness(n: int, edge: str) -> float:
    """Of a cell's two faces. The outside is half a cell away."""
    if edge == "absorbing":
        return 4 if n == 1 else 3
    return 0 if n == 1 else 1 if n == 2 and edge == "reflecting" else 2


def _most_substeps(k: Any, first: int, last: int) -> int:
    most = 0
    for w in range(k.worlds):
        most = max(most, _substeps(k, w))
    return most


def _is_any_stiff(k: Any, first: int, last: int) -> int:
    stiff = 0
    for w in range(k.worlds):
        stiff |= _moved(k, w) / k.moves >= _MOST_SUBSTEPS
    return stiff


@jitable
def _moved(k: Any, w: int) -> float:
    return 0.0 if k.failed[w] else k.pace[w] * (k.clock[1] * k.share[w])


@jitable
def _substeps(k: Any, w: int) -> int:
    needed = _moved(k, w) / k.moves
    return int(needed) + 1 if 0 < needed < _MOST_SUBSTEPS else 0


@jitable
def _spread(k: Any, w: int) -> tuple[float, int]:
    """Diffusivity times the length of this sub-step, or 0 if none is left; and the degree."""
    dt, substeps = k.clock[1] * k.share[w], _substeps(k, w)
    spread = k.diffusivity[w] * dt / substeps if k.round[0] < substeps else 0.0
    return spread, 1 if _moved(k, w) <= k.euler_limit else 2


@jitable
def _weights(axis: Any, spread: float, degree: int) -> tuple[float, float]:
    """Of the cells that are one and two away."""
    share = spread / axis.side**2
    if axis.n == 1 and axis.edge != ABSORBING:
        return 0.0, 0.0
    return (share, 0.0) if degree == 1 else (share - 2 * share**2, share**2 / 2)


@jitable
def _image(axis: Any, i: int) -> tuple[int, float]:
    """The cell that is seen at a place, which may be beyond an edge, and with what sign."""
    sign = 1.0
    while not 0 <= i < axis.n:
        if axis.edge == PERIODIC:
            i += axis.n if i < 0 else -axis.n
        else:
            i = -1 - i if i < 0 else 2 * axis.n - 1 - i
            sign = -sign if axis.edge == ABSORBING else sign
    return i, sign


@jitable
def _seen(k: Any, start: int, i: int) -> float:
    i, sign = _image(k.grid.x, i)
    return sign * k.u[start + i]


def _mixed(sum_so_far: float, here: float, one: float, other: float, weight: float) -> float:
    """An even field stays exactly as it is."""
    return sum_so_far + weight * (-2 * here + (one + other))


jitable(_mixed, INLINE | {"fastmath": {"contract"}})


@jitable
def _along_x(k: Any, w: int, line: int, to: int, spread: float, degree: int) -> None:
    u, kept, n = k.u, k.kept, k.grid.x.n
    start, (near, far) = w * k.grid.cells + line * n, _weights(k.grid.x, spread, degree)
    if degree == 1:
        for i in range(1, n - 1):
            here = u[start + i]
            kept[to + i] = _mixed(here, here, u[start + i - 1], u[start + i + 1], near)
    else:
        for i in range(2, n - 2):
            here = u[start + i]
            mixed = _mixed(here, here, u[start + i - 1], u[start + i + 1], near)
            kept[to + i] = _mixed(mixed, here, u[start + i - 2], u[start + i + 2], far)
    for end in range(min(2 * degree, n)):
        i = n - 1 - (end >> 1) if end & 1 else end >> 1
        here = u[start + i]
        mixed = _mixed(here, here, _seen(k, start, i - 1), _seen(k, start, i + 1), near)
        if degree == 2:
            mixed = _mixed(mixed, here, _seen(k, start, i - 2), _seen(k, start, i + 2), far)
        kept[to + i] = mixed


@jitable
def _kept(k: Any, item: int, row: int, rows: int, degree: int) -> int:
    """Where a line is kept. It is counted from the start of its strip, which has `rows`."""
    rolled = row % 3 if degree == 1 else row % 5
    place = row + 2 if row < 0 else 2 + row - rows if row >= rows else 4 + rolled
    return (item * _KEPT + place) * (k.grid.x.n + _GAP)


@jitable
def _is_one_line(k: Any) -> bool:
    return k.grid.y.n == 1 and k.grid.y.edge != ABSORBING


def _set_aside(k: Any, first: int, last: int) -> int:
    for item in range(first, first if _is_one_line(k) else last):
        w, begin = item // k.strips, item % k.strips * k.strip
        (spread, degree), rows = _spread(k, w), min(k.strip, k.grid.y.n - begin)
        for end in range(2 * degree if spread else 0):
            row = rows + (end >> 1) if end & 1 else -1 - (end >> 1)
            (line, sign), to = _image(k.grid.y, begin + row), _kept(k, item, row, rows, degree)
            _along_x(k, w, line, to, spread, degree)
            for i in range(to, to + k.grid.x.n if sign < 0 else to):
                k.kept[i] = -k.kept[i]
    return 0


def _sweep(k: Any, first: int, last: int) -> int:
    u, kept, nx = k.u, k.kept, k.grid.x.n
    for item in range(first, last):
        w, begin = item // k.strips, item % k.strips * k.strip
        (spread, degree), rows = _spread(k, w), min(k.strip, k.grid.y.n - begin)
        near, far = _weights(k.grid.y, spread, degree)
        lowest = south = here = north = highest = 0
        for row in range(-degree, rows + degree if spread else -degree):
            lowest, south, here, north = south, here, north, highest
            highest = _kept(k, item, 0 if _is_one_line(k) else row, rows, degree)
            if 0 <= row < rows:
                _along_x(k, w, begin + row, highest, spread, degree)
            start = w * k.grid.cells + (begin + row - degree) * nx
            if row < degree:
                continue
            if degree == 1:
                for i in range(nx):
                    own = kept[north + i]
                    u[start + i] = _mixed(own, own, kept[here + i], kept[highest + i], near)
            else:
                for i in range(nx):
                    own = kept[here + i]
                    mixed = _mixed(own, own, kept[south + i], kept[north + i], near)
                    u[start + i] = _mixed(mixed, own, kept[lowest + i], kept[highest + i], far)
    return 0

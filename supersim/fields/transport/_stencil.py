"""Explicit diffusion on an open, flat and even landscape, in one vectorised pass over the field.

There the axes are independent, so it goes along x and then along y. A sub-step is Taylor's
polynomial of degree 2, which reaches two cells, or else of degree 1, which is Euler's method.

A thread takes a strip of lines in place, a block at a time. It mixes the block along x into a ring
of lines, and from there along y. A strip's outermost lines need its neighbours', so they come last.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from supersim.compiler import INLINE, jitable
from supersim.compiler.verbs import ABSORBING, PERIODIC
from supersim.engine.backends import Launch, Operation, Store, Sweep, When
from supersim.engine.state import Batch, Passes
from supersim.fields.transport._polynomials import EULER_LIMIT

# Of a cell's contents in one sub-step along one axis, for Euler's method and for degree 2.
_EULER_MOVES, _MOVES = 1 / 4, 1 / 3
_MOST_SUBSTEPS = 48
_STRIP, _BLOCK = 16384, 1024  # cells
_STRIP_LINES = 64
_FUSED_FROM = 16384  # cells of all worlds. Fewer stay in the cache from one pass to the next.
_SEAM = 4  # lines at each end of a strip, from which its outermost are made


class Stencil:
    """`diffusivity` has a number for each world. Those that are too stiff go to `otherwise`."""

    def __init__(
        self,
        batch: Batch,
        name: str,
        diffusivity: np.ndarray,
        otherwise: Callable[[Batch], Operation],
    ) -> None:
        self._batch, self._otherwise, (ny, nx) = batch, otherwise, batch.grid.shape
        # A power of two, which threads share evenly.
        strips = 1 << max(min(ny * nx // _STRIP, ny // _STRIP_LINES).bit_length() - 1, 0)
        strip = 1 if batch.backend.is_fine_grained else -(-ny // strips)
        strips, block = -(-ny // strip), min(max(_BLOCK // nx, 1), strip)
        self._strips, self._blocks, self._cost = batch.size * strips, -(-strip // block), block * nx
        self._name, self._cells = name, None
        if batch.size * ny * nx >= _FUSED_FROM and not batch.backend.is_fine_grained:
            begins = np.add.outer(np.arange(0, ny, strip), np.arange(0, strip, block)).clip(max=ny)
            self._cells = (
                np.append(np.add.outer(np.arange(batch.size) * ny, begins), batch.size * ny) * nx
            )
        # The first lines stay where they are, and the rest go round.
        lines, rows = min(strip, block + 2 * _SEAM), np.arange(strip)
        places = np.where(rows < lines, rows, _SEAM + (rows - _SEAM) % (block + _SEAM))
        self._has_begun, self._has_more, self._is_stiff = batch.zeros((3, 1), np.int64)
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
            own_pace=self._pace,
            moves=self._moves,
            euler_limit=np.inf if is_euler else EULER_LIMIT,
            clock=batch.clock,
            share=batch.share,
            pace=batch.pace,
            failed=batch.failed,
            has_begun=self._has_begun,
            has_more=self._has_more,
            is_stiff=self._is_stiff,
            strip=strip,
            strips=strips,
            block=block,
            blocks=self._blocks,
            lines=lines,
            places=places,
            kept=batch.scratch(("lines", self._cells is None or name), self._strips * lines * nx),
            spread=batch.zeros(batch.size),
            weights=batch.zeros(4 * batch.size),
            **{n: batch.zeros(batch.size, np.int64) for n in ("is_euler", "reach", "left")},
        )

    def operations(self) -> Operation:
        passes, rows = self._passes, self._strips * self._blocks
        plan, join = Launch(passes[_plan], self._batch.size), Launch(passes[_join], self._strips)
        sweep = Launch(passes[_sweep], rows, self._blocks, self._cost // 4)
        more = When(self._has_more, [Store(self._has_begun, 1), plan, sweep, join], repeats=True)
        before = [Store(self._has_begun, 0), plan]
        after = [join, more, When(self._is_stiff, self._move_stiff)]
        if self._cells is None:
            return [before, sweep, after]
        return Sweep(self._name, before, sweep, self._cells, after)

    def _move_stiff(self) -> None:
        batch, shares = self._batch, self._batch.share.copy()
        batch.share *= self._pace * (batch.clock[1] * shares) / self._moves >= _MOST_SUBSTEPS
        try:
            batch.run(self._otherwise)
        finally:
            batch.share[:], batch.pace[:] = shares, self._pace


def _openness(n: int, edge: str) -> float:
    """Of a cell's two faces. The outside is half a cell away."""
    if edge == "absorbing":
        return 4 if n == 1 else 3
    return 0 if n == 1 else 1 if n == 2 and edge == "reflecting" else 2


def _plan(k: Any, first: int, last: int) -> int:
    """Each world's next pass, and how many cells it reaches. Two of Euler's steps make one."""
    for w in range(first, last):
        if not k.has_begun[0]:
            dt, k.pace[w] = k.clock[1] * k.share[w], k.own_pace[w]
            moved = 0.0 if k.failed[w] else k.own_pace[w] * dt
            needed, k.is_euler[w] = moved / k.moves, moved <= k.euler_limit
            if needed >= _MOST_SUBSTEPS:
                k.is_stiff[0] = 1
            k.left[w] = int(needed) + 1 if 0 < needed < _MOST_SUBSTEPS else 0
            k.spread[w] = k.diffusivity[w] * dt / max(k.left[w], 1)
        steps = min(k.left[w], 1 + k.is_euler[w])
        k.reach[w], k.left[w] = steps * (2 - k.is_euler[w]), k.left[w] - steps
        k.weights[4 * w], k.weights[4 * w + 1] = _weights(k.grid.x, k.spread[w], steps, k.reach[w])
        k.weights[4 * w + 2], k.weights[4 * w + 3] = _weights(
            k.grid.y, k.spread[w], steps, k.reach[w]
        )
        if k.left[w]:
            k.has_more[0] = 1
    return 0


@jitable
def _weights(axis: Any, spread: float, steps: int, reach: int) -> tuple[float, float]:
    """Of the cells that are one and two away. `spread` is diffusivity times a sub-step's length."""
    share = 0.0 if axis.n == 1 and axis.edge != ABSORBING else spread / axis.side**2
    far = steps * share**2 / 2 if reach == 2 else 0.0
    return steps * share - 4 * far, far


def _sweep(k: Any, first: int, last: int) -> int:
    """Of some blocks. Those of a strip must come in their order."""
    nx = k.grid.x.n
    for block in range(first, last):
        item = block // k.blocks
        w, begin = item // k.strips, item % k.strips * k.strip
        reach, start = k.reach[w], w * k.grid.cells + begin * nx
        low = block % k.blocks * k.block
        high = min(low + k.block, k.strip, k.grid.y.n - begin) if reach else 0
        row = low
        while row < high:
            lines = min(high - row, k.lines - k.places[row])
            _along_x(k, w, start + row * nx, _kept(k, item, row)[0], lines)
            row += lines
        row = max(low - reach, reach)
        while row < high - reach:
            lines = max(min(high - row, k.lines - k.places[row - reach] - reach) - reach, 1)
            near = _kept(k, item, row - 1), _kept(k, item, row + 1)
            far = _kept(k, item, row - reach), _kept(k, item, row + reach)
            here = _kept(k, item, row)[0]
            _mix(k, w, 1, k.u, start + row * nx, k.kept, here, near, far, lines * nx, 1)
            row += lines
    return 0


def _join(k: Any, first: int, last: int) -> int:
    """Mix the outermost lines of some strips along y."""
    nx = k.grid.x.n
    for item in range(first, last):
        w, begin = item // k.strips, item % k.strips * k.strip
        reach, rows = k.reach[w], min(k.strip, k.grid.y.n - begin)
        for end in range(0 if k.failed[w] else min(2 * reach, rows)):
            y = begin + _from_ends(end, rows)
            near = _line(k, w, y - 1), _line(k, w, y + 1)
            far = _line(k, w, y - reach), _line(k, w, y + reach)
            here = _kept(k, item, y - begin)[0]
            _mix(k, w, 1, k.u, w * k.grid.cells + y * nx, k.kept, here, near, far, nx, 1)
    return 0


@jitable
def _along_x(k: Any, w: int, start: int, to: int, lines: int) -> None:
    """As if the lines were one, and then their ends anew."""
    nx, reach = k.grid.x.n, k.reach[w]
    here = start + reach
    near, far = ((here - 1, 1.0), (here + 1, 1.0)), ((here - 2, 1.0), (here + 2, 1.0))
    _mix(k, w, 0, k.kept, to + reach, k.u, here, near, far, lines * nx - 2 * reach, 1)
    for end in range(min(2 * reach, nx)):
        x = _from_ends(end, nx)
        near = _image(k.grid.x, x - 1, start), _image(k.grid.x, x + 1, start)
        far = _image(k.grid.x, x - reach, start), _image(k.grid.x, x + reach, start)
        _mix(k, w, 0, k.kept, to + x, k.u, start + x, near, far, lines, nx)


@jitable
def _from_ends(n: int, length: int) -> int:
    """The first place, the last, the second, and so on."""
    return length - 1 - (n >> 1) if n & 1 else n >> 1


@jitable
def _image(axis: Any, i: int, start: int) -> tuple[int, float]:
    """The cell that is seen at a place, which may be beyond an edge, and with what sign."""
    sign = 1.0
    while not 0 <= i < axis.n:
        if axis.edge == PERIODIC:
            i += axis.n if i < 0 else -axis.n
        else:
            i = -1 - i if i < 0 else 2 * axis.n - 1 - i
            sign = -sign if axis.edge == ABSORBING else sign
    return start + i, sign


@jitable
def _kept(k: Any, item: int, row: int) -> tuple[int, float]:
    """Where a strip's line is kept, and its sign."""
    return (item * k.lines + k.places[row]) * k.grid.x.n, 1.0


@jitable
def _line(k: Any, w: int, y: int) -> tuple[int, float]:
    """As `_kept`, for the line that is seen at y."""
    y, sign = _image(k.grid.y, y, 0)
    return _kept(k, w * k.strips + y // k.strip, y % k.strip)[0], sign


@jitable
def _mix(
    k: Any,
    w: int,
    axis: int,
    out: Any,
    to: int,
    u: Any,
    here: int,
    near: Any,
    far: Any,
    count: int,
    stride: int,
) -> None:
    """`near` and `far` hold the places and signs of the first cell's neighbours."""
    one, two = k.weights[4 * w + 2 * axis], k.weights[4 * w + 2 * axis + 1]
    if k.reach[w] == 1:
        for n in range(count):
            i = n * stride
            out[to + i] = _mixed(u[here + i], u[here + i], _both(u, near, i), one)
    else:
        for n in range(count):
            i = n * stride
            mixed = _mixed(u[here + i], u[here + i], _both(u, near, i), one)
            out[to + i] = _mixed(mixed, u[here + i], _both(u, far, i), two)


@jitable
def _both(u: Any, pair: Any, i: int) -> float:
    return pair[0][1] * u[pair[0][0] + i] + pair[1][1] * u[pair[1][0] + i]


def _mixed(sum_so_far: float, here: float, both: float, weight: float) -> float:
    """An even field stays exactly as it is."""
    return sum_so_far + weight * (-2 * here + both)


jitable(_mixed, INLINE | {"fastmath": {"contract"}})

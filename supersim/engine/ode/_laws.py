"""What the explicit and implicit loops share: slopes, source terms, bounds and budgets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from supersim.compiler import (
    Constant,
    View,
    bind,
    from_source,
    jitable,
    load,
    numbers,
    outlined,
    stack_array,
)
from supersim.compiler.verbs import is_inside
from supersim.engine.backends._operations import Launch, Operation
from supersim.engine.state._batch import Batch
from supersim.engine.state._words import copy_words

NOT_FINITE, TOO_FAST, OUT_OF_BOUNDS, STIFF = 1, 2, 3, 4
MOST_SUBSTEPS = 1_000_000  # in one step of one cell
SLACK = 1000  # a state may pass its bounds by this many tolerances, and is then put back


class Laws:
    """Makes the functions of one kernel. `label` tells them from another kernel's.

    `named` has, for each law, the places in `p` and in the state of each changing field that a
    parameter names.
    """

    def __init__(
        self,
        laws: Sequence[Any],
        label: str,
        debug: bool,
        tallies: bool,
        has_sources: bool,
        named: Sequence[Sequence[tuple[int, int]]],
    ) -> None:
        self._label, self._debug, self.tallies, self._named = label, debug, tallies, named
        #: Adds the laws' slopes at y to `slopes[at:]`. Unless the last argument is 0, it keeps each
        #: law's part apart.
        self.add_slopes = self._adding(laws)
        if has_sources:
            self.add_slopes = self.compiled(_with_sources(self.add_slopes))

    def _adding(self, functions: Sequence[Any]) -> Callable[..., None]:
        """Every law is written into the loop, which then vectorises over cells."""
        adders = (_adding(law, place, self._named[place]) for place, law in enumerate(functions))
        return self.in_turn(adders, "n, w, row, time, y, slopes, at, stride")

    def in_turn(self, adders: Iterable[Any], arguments: str) -> Callable[..., None]:
        """Calls the i-th with `k.law_i`, since compiled code cannot loop over unlike functions."""
        named = {f"add_{i}": self.compiled(add, f"_{i}") for i, add in enumerate(adders)}
        own = ", ".join(name for name in arguments.split(", ") if not name.startswith("k."))
        calls = (f"    add_{i}(k.law_{i}, {arguments})" for i in range(len(named)))
        return self.compiled(from_source([f"def add_all(k, {own}):", *calls], **named))

    def compiled(self, function: Any, suffix: str = "", *, is_inlined: bool = True) -> Any:
        function.__qualname__ += suffix + self._label  # Numba names symbols after functions
        return function if self._debug else (jitable if is_inlined else outlined)(function)

    def tally(self, table: np.ndarray) -> Callable[..., None]:
        """Credits each law with its part of a sub-step, by the weights in the table's last row."""
        add_slopes, offsets, (stages, width) = self.add_slopes, table.sum(axis=1), table.shape

        def tally(k: Any, w: int, row: int, done: float, h: float, y: Any, slopes: Any) -> None:
            n, size = k.n, k.n_parts
            point, parts = stack_array(k.vector), stack_array(k.parts)
            for s in range(width):
                for i in range(n):
                    point[i] = y[i]
                    for j in range(width):
                        point[i] += h * table[s, j] * slopes[j * n + i]
                for i in range(size):
                    parts[i] = 0.0
                time = (0.0 if k.keeps_state else span(k, row)[0]) + done + offsets[s] * h
                add_slopes(k.laws, n, w, row, time, point, parts, 0, n)
                for i in range(size):
                    earlier = k.tally[row * size + i] if done > 0 or s > 0 else 0.0
                    k.tally[row * size + i] = earlier + h * table[stages - 1, s] * parts[i]

        return self.compiled(tally) if self.tallies else jitable(_tally_nothing)


def stack(size: int) -> View:
    """For `stack_array`."""
    return View("stack", {"stack_size": Constant(max(size, 1))})


@jitable
def span(k: Any, row: int) -> tuple[float, float]:
    """When the time that a cell is to cover begins, and its length."""
    if k.is_cut:
        return k.begins[row // k.per_span], k.lengths[row // k.per_span]
    return k.clock[0], k.clock[1]


@jitable
def set_status(k: Any, w: int, row: int, status: int) -> None:
    """In `stiff` the cells left to the implicit loop, and in `status` why worlds fail."""
    if status == STIFF:
        k.stiff[row] = k.any_stiff[0] = 1
    elif not k.status[w]:
        k.status[w] = status


@jitable
def is_outside(k: Any, i: int, value: float, allowed: float) -> bool:
    return max(k.low[i] - value, value - k.high[i]) > SLACK * allowed


@jitable
def active_rows(k: Any, w: int, begin: int, end: int) -> tuple[int, int]:
    """The first run among these rows with no masked cell or failed world, where a law may raise."""
    if not k.lanes_are_worlds:
        if k.failed[w] or k.status[w]:
            return end, end
        if not k.grid.masked:
            return begin, end
    while begin < end and not _is_active(k, w, begin):
        begin += 1
    stop = begin
    while stop < end and _is_active(k, w, stop):
        stop += 1
    return begin, stop


@jitable
def _is_active(k: Any, w: int, row: int) -> bool:
    return k.failed[row] == 0 if k.lanes_are_worlds else is_inside(k.grid, row - w * k.cells)


def _adding(law: Any, place: int, named: Sequence[tuple[int, int]]) -> Any:
    """Sums begin at -0.0, since the compiler may leave out an addition to that, but not to 0.0."""
    n_named, pairs = len(named), np.array([*named, (0, 0)])

    def add(
        node: Any, n: int, w: int, row: int, time: float, y: Any, slopes: Any, at: int, stride: int
    ) -> None:
        weight = load(node.share, w, row, row).weight if node.has_period else 1.0
        if weight != 0:
            u, du = load(node.u, w, row, row), load(node.du, w, row, row)
            for i in range(n):
                numbers(u)[i], numbers(du)[i] = y[i], -0.0
            numbers(u)[n], p = time, load(node.p, w, row, row)
            for i in range(n_named):
                numbers(p)[pairs[i, 0]] = y[pairs[i, 1]]
            law(du, u, p)
            for i in range(n):
                slopes[at + place * stride + i] += weight * numbers(du)[i]

    return add


class Sources:
    """What other processes add to fields, spread evenly over a call of those fields' laws.

    The processes act as usual between `note` and `spread`, so budgets credit them as usual.
    """

    def __init__(self, batch: Batch, fields: Sequence[str], changed: Sequence[str]) -> None:
        rows = batch.fields[changed[0]].size
        rates = batch.scratch(Sources, len(fields) * rows)[:-1]
        values = (batch.fields[name].ravel() for name in fields)
        self._pairs = [*zip(values, rates.reshape(len(fields), rows), strict=True)]
        #: For `Laws`.
        self.members: dict[str, Any] = {
            "n_sources": Constant(len(fields)),
            "places": np.array([changed.index(name) for name in fields]),
            "sources": rates,
            "rows": rows,
        }

    def note(self) -> Operation:
        return [copy_words(rates, values) for values, rates in self._pairs]

    def spread(self, dt: float) -> Operation:
        """Take back what was added, and make it a rate."""
        return [
            Launch(bind(_spread, values=values, rates=rates, dt=float(dt)), len(values), cost=0)
            for values, rates in self._pairs
        ]


def _spread(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        k.values[row], k.rates[row] = k.rates[row], (k.values[row] - k.rates[row]) / k.dt
    return 0


def _with_sources(add_slopes: Callable[..., None]) -> Callable[..., None]:
    """They are no law's part."""

    def add(
        k: Any, n: int, w: int, row: int, time: float, y: Any, slopes: Any, at: int, stride: int
    ) -> None:
        add_slopes(k, n, w, row, time, y, slopes, at, stride)
        for i in range(0 if stride else k.n_sources):
            slopes[at + k.places[i]] += k.sources[i * k.rows + row]

    return add


def _tally_nothing(k: Any, w: int, row: int, done: float, h: float, y: Any, slopes: Any) -> None:
    pass

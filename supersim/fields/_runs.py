"""The grid as runs: unbroken lines of habitable cells along each axis.

Transport is worked out along one run at a time, so its kernels need not know of masks or of 3-D.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from supersim.compiler._kernels import Body
from supersim.compiler._lowering import jitable
from supersim.compiler._views import Constant, View
from supersim.core._grid import Grid
from supersim.core._process import Declaration
from supersim.core._state import FENCE, State, bounds
from supersim.engine._batch import Batch
from supersim.engine._kernel_stage import KernelProcess
from supersim.engine._memory import blocks
from supersim.engine._passes import Passes

# What lies beyond the end of a run. Kernels of other modules are compiled with these values.
WALL, OUTSIDE, RING = 0, 1, 2
#: Places in `news`: some world has a sub-step left, and some world would need too many.
MORE, TOO_FAST = 0, 1
_SPARE = 3


class Transport(KernelProcess):
    """Moves one field through the faces of cells, and obeys the field's fence."""

    _is_rate = _is_continuous = _is_transport = _has_gpu_form = True

    def _transported(
        self, state: State, grid: Grid | None, more: Iterable[str] = ()
    ) -> Declaration:
        self._check_depth(grid, "up", "vertical")
        names = [self._mapped(state, grid, name).name for name in (self.subject, *more)]
        return self._uses(state, grid, {*names, *state.keys() & {self.subject + FENCE}}, names[:1])


class Sweeps:
    """Runs a transport's kernels: `whole` over worlds, or on many threads `faces` and `sweep`.

    Those two go over the runs of every world, and of one axis, which never touch one another.
    """

    def __init__(
        self, batch: Batch, field: str, whole: Body, faces: Body, sweep: Body, /, **more: Any
    ) -> None:
        self._batch, self._field, self._more = batch, field, more
        self._whole, self._faces, self._sweep = whole, faces, sweep
        self._passes: dict[bool, Passes] = {}
        #: The sub-step, the axis's first run and its number of runs; then what the kernels found.
        self._turn, self.news = batch.zeros(3, np.int64), batch.zeros(2, np.int64)

    @cached_property
    def _runs(self) -> View:
        grid, what = self._batch.grid, f"The transport of {self._field}"
        self._batch.hold("runs", len(grid.shape) * grid.size, what)
        with self._batch.borrowing(len(grid.shape) * grid.size, what):
            return runs_of(grid)

    def __call__(self) -> None:
        batch, lines = self._batch, self._runs.members
        runs = lines["n"]
        is_shared = bool(runs) and batch.is_shared(batch.size * batch.grid.size)
        if is_shared not in self._passes:
            self._passes[is_shared] = self._bind(is_shared)
        passes = self._passes[is_shared]
        if not is_shared:
            passes[self._whole](0, batch.size)
            return
        length = batch.grid.size // runs + 1
        passes.over(self._faces, batch.size * runs, cost=length)
        paces = batch.local(self._paces)[:-1].reshape(batch.size, runs)
        batch.local(batch.pace)[:] = paces.amax(1) if batch.device else paces.max(1)
        for substep in itertools.count():
            self.news[MORE] = 0
            for first, last in itertools.pairwise(np.searchsorted(lines["axis"], range(4))):
                self._turn[:] = substep, first, last - first
                passes.over(self._sweep, int(batch.size * (last - first)), cost=length)
            if not self.news[MORE]:
                return

    def _bind(self, is_shared: bool) -> Passes:
        batch, runs = self._batch, self._runs.members
        fence = batch.fields.get(self._field + FENCE)
        # Run r has its faces from starts[r] + 3r on: before each cell, and after the last.
        room = len(runs["cell"]) + _SPARE * runs["n"]
        line = batch.size * room if is_shared else max(batch.grid.shape) + _SPARE
        self._paces = batch.scratch("paces", batch.size * runs["n"] * is_shared)
        return Passes(
            batch,
            "transport",
            cells=batch.grid.size,
            failed=batch.failed,
            clock=batch.clock,
            share=batch.share,
            pace=batch.pace,
            paces=self._paces,
            turn=self._turn,
            news=self.news,
            runs=self._runs,
            u=batch.fields[self._field],
            high=float(bounds(batch.model.state[self._field])[1]),  # type: ignore[arg-type]
            fenced=Constant(fence is not None),
            fence=np.zeros(1) if fence is None else fence,
            room=room * is_shared,
            faces=batch.scratch("faces", room * (batch.size if is_shared else 1)),
            **{name: batch.scratch(("line", name), line) for name in ("line", "first", "second")},
            **self._more,
        )


@jitable
def rooms(k: Any, w: int, run: int) -> tuple[int, int]:
    """Where a run's faces begin, and its part of `line`, `first` and `second`."""
    faces = w * k.room + k.runs.starts[run] + _SPARE * run
    return faces, faces if k.room else 0


@jitable
def in_turn(k: Any, item: int) -> tuple[int, int]:
    """The world and the run of an item of `sweep`."""
    return item // k.turn[2], k.turn[1] + item % k.turn[2]


@lru_cache(maxsize=8)
def runs_of(grid: Grid) -> View:
    """Run r holds `cell[starts[r]:starts[r + 1]]`, along `axis[r]`, where x is 0."""
    inside = np.ones(grid.shape, bool) if grid.mask is None else grid.mask
    found: dict[str, list[np.ndarray]] = {
        k: [] for k in ("cell", "length", "axis", "before", "after")
    }
    for axis in range(len(grid.shape)):
        n, edge = grid.shape[-1 - axis], grid.boundary[-1 - axis]
        lines = np.arange(grid.size, dtype=np.min_scalar_type(grid.size)).reshape(grid.shape)
        lines = np.moveaxis(lines, -1 - axis, -1).reshape(-1, n)
        lines = lines if n > 1 or edge == "absorbing" else lines[:0]
        if edge == "periodic":  # begin at a hole, so that no run is cut in two by the edge
            holes = inside.ravel()[lines].argmin(axis=1)[:, None]
            for part in blocks(len(lines), n):
                lines[part] = np.take_along_axis(lines[part], (np.arange(n) + holes[part]) % n, 1)
        is_open = inside.ravel()[lines]
        changes = np.diff(np.pad(is_open.view(np.int8), [(0, 0), (1, 1)]))
        first, last = np.nonzero(changes > 0)[1], np.nonzero(changes < 0)[1]
        is_ring = (last - first == n) & (edge == "periodic")
        found["cell"].append(lines[is_open])
        found["length"].append(last - first)
        found["axis"].append(np.full(len(first), axis))
        for end, is_at_edge in (("before", first == 0), ("after", last == n)):
            found[end].append(
                np.where(is_ring, RING, OUTSIDE * (is_at_edge & (edge == "absorbing")))
            )
    joined = {name: np.concatenate(parts, dtype=np.int64) for name, parts in found.items()}
    starts = np.r_[0, joined.pop("length").cumsum()].astype(np.int64)
    return View(
        "runs", joined | {"starts": starts, "n": len(starts) - 1, "side": np.array(grid.cell[::-1])}
    )


@jitable
def across(k: Any, w: int, run: int, face: int) -> tuple[int, int]:
    """The cells before and after a face. One outside is -1, and both are if the face is shut."""
    runs = k.runs
    start, n = runs.starts[run], runs.starts[run + 1] - runs.starts[run]
    before, after = runs.cell[start + (face + n - 1) % n], runs.cell[start + face % n]
    end = runs.before[run] if face == 0 else runs.after[run] if face == n else RING
    if end == OUTSIDE:
        return (-1, after) if face == 0 else (before, -1)
    if end == WALL or (k.fenced and k.fence[w * k.cells + before] != k.fence[w * k.cells + after]):
        return -1, -1
    return before, after

"""Directed movement of a field: with a current, or up a gradient."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any

import numpy as np

from supersim.compiler._lowering import jitable
from supersim.compiler._views import Constant
from supersim.core._errors import ModelError
from supersim.core._grid import Grid
from supersim.core._parameter import Parameter
from supersim.core._process import Declaration
from supersim.core._state import FENCE, State
from supersim.core._time_scales import Levels, TimeScales
from supersim.engine._batch import Batch
from supersim.fields._runs import MORE, RING, TOO_FAST, Sweeps, Transport, across, in_turn, rooms
from supersim.verbs._members import value_at

_COURANT = 0.5  # a face can carry twice a cell's mean, so this keeps the cell from going negative
_MOST_SUBSTEPS = 100_000


class _Directed(Transport):
    def _call(self, batch: Batch, **members: Any) -> Callable[[], None]:
        sweeps = Sweeps(batch, self.subject, _carry, _faces, _sweep, **members)

        def call() -> None:
            sweeps()
            if sweeps.news[TOO_FAST]:
                raise ModelError(
                    f"{self.name} would carry {self.subject} across more than "
                    f"{_MOST_SUBSTEPS * _COURANT:,.0f} cells in one step. Check its speed and the "
                    "size of the grid's cells, or shorten the step."
                )

        return call


class Advection(_Directed):
    """Drift with a wind or a current: du/dt = -div(velocity * u).

    Finite volumes with a limited slope, in as many sub-steps as are needed, so it conserves mass,
    stays positive and keeps edges sharp. It piles up against a reflecting edge, a mask or a fence.
    At an absorbing edge it leaves, or `inflow` comes in. List it next to the field's `Diffusion`,
    so that the two are solved together.
    """

    east = Parameter("m/day", "velocity along x", value=0)
    north = Parameter("m/day", "velocity along y", value=0)
    up = Parameter("m/day", "velocity along z", value=0)
    inflow = Parameter("{u}", "value beyond an absorbing edge", value=0)

    def __init__(self, field: str, **keywords: Any) -> None:
        super().__init__(field, **keywords)
        self._roles = {"u": field}

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        return self._transported(state, grid)

    def _amounts(self, state: State, grid: Grid | None) -> Set[str]:
        """A temperature can be carried along, unless the flow piles it up."""
        if grid is None:
            return set()
        is_walled = grid.mask is not None or self.subject + FENCE in state
        for keyword, edge in zip(("east", "north", "up"), grid.boundary[::-1], strict=False):
            if self._parameters[keyword].value and (is_walled or edge == "reflecting"):
                return {self.subject}
        return set()

    def _bind(self, batch: Batch) -> Callable[[], None]:
        return self._call(batch, climbs=Constant(False), cue=np.zeros(1), **self._values(batch))

    def _time_scales(self, levels: Levels) -> TimeScales:
        return TimeScales(speed=levels.size(self, "east", "north", "up"))


class Taxis(_Directed):
    """Movement up the gradient of another field: du/dt = -div(attraction * u * grad cue).

    A negative attraction repels. Beside `Diffusion`, the field settles in proportion to
    exp(attraction * cue / diffusivity). It is solved as `Advection` is.

    Args:
        field: The one that moves.
        cue: The field whose gradient it climbs.
    """

    attraction = Parameter("km^2/year/({cue.change})", "speed for each unit of the cue's gradient")

    def __init__(self, field: str, cue: str, **keywords: Any) -> None:
        super().__init__(field, **keywords)
        self._roles = {"cue": cue}

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        return self._transported(state, grid, [self._roles["cue"]])

    def _amounts(self, state: State, grid: Grid | None) -> Set[str]:
        return {self.subject}

    def _bind(self, batch: Batch) -> Callable[[], None]:
        values = dict.fromkeys(("east", "north", "up", "inflow"), self._values(batch)["attraction"])
        return self._call(
            batch, climbs=Constant(True), cue=batch.fields[self._roles["cue"]], **values
        )

    def _time_scales(self, levels: Levels) -> TimeScales:
        cue, grid = self._roles["cue"], levels.model.grid
        assert grid is not None
        rise = levels.level(cue, "most") - levels.level(cue, "least")
        return TimeScales(speed=levels.size(self, "attraction") * rise / min(grid.cell))


def _carry(k: Any, first: int, last: int) -> int:
    for w in range(first, last):
        k.pace[w] = 0.0
        for run in range(k.runs.n):
            k.pace[w] = max(k.pace[w], _velocities(k, w, run))
        substeps, h = _substeps(k, w)
        for _ in range(substeps):
            for run in range(k.runs.n):
                _advance(k, w, run, h)
    return 0


def _faces(k: Any, first: int, last: int) -> int:
    for item in range(first, last):
        k.paces[item] = _velocities(k, item // k.runs.n, item % k.runs.n)
    return 0


def _sweep(k: Any, first: int, last: int) -> int:
    for item in range(first, last):
        w, run = in_turn(k, item)
        substeps, h = _substeps(k, w)
        if k.turn[0] < substeps:
            _advance(k, w, run, h)
        if k.turn[0] + 1 < substeps:
            k.news[MORE] = 1
    return 0


@jitable
def _substeps(k: Any, w: int) -> tuple[int, float]:
    """How many, and how long."""
    dt = k.clock[1] * k.share[w]
    if not k.pace[w] * k.clock[1] / _COURANT < _MOST_SUBSTEPS:
        k.news[TOO_FAST] = 1
        return 0, 0.0
    needed = k.pace[w] * dt / _COURANT
    return int(needed) + 1 if needed > 0 else 0, dt / (int(needed) + 1)


@jitable
def _velocities(k: Any, w: int, run: int) -> float:
    """Fill `faces` with cells crossed in a second, and return the fastest that a cell is left."""
    runs, fastest = k.runs, 0.0
    axis, faces = runs.axis[run], rooms(k, w, run)[0]
    for face in range(0 if k.failed[w] else runs.starts[run + 1] - runs.starts[run] + 1):
        before, after = across(k, w, run, face)
        before, after = before if before >= 0 else after, after if after >= 0 else before
        speed = 0.0
        if before >= 0:
            speed = (_along(k, w, axis, before) + _along(k, w, axis, after)) / 2
            if k.climbs:
                rise = k.cue[w * k.cells + after] - k.cue[w * k.cells + before]
                speed *= rise / runs.side[axis]
        k.faces[faces + face] = speed / runs.side[axis]
        fastest = max(fastest, abs(k.faces[faces + face]))
        if face > 0:  # a cell may be left through both of its faces
            backward, forward = -k.faces[faces + face - 1], k.faces[faces + face]
            fastest = max(fastest, backward + forward)
    return fastest


@jitable
def _along(k: Any, w: int, axis: int, cell: int) -> float:
    if axis == 0:
        return value_at(k.east, w, cell)
    return value_at(k.north, w, cell) if axis == 1 else value_at(k.up, w, cell)


@jitable
def _advance(k: Any, w: int, run: int, h: float) -> None:
    """`line` is the run and a cell beyond each end, `first` its slopes, `second` the fluxes."""
    cell, start, base = k.runs.cell, k.runs.starts[run], w * k.cells
    n, line, slope = k.runs.starts[run + 1] - start, k.line, k.first
    faces, low = rooms(k, w, run)
    high, is_ring = low + n + 1, k.runs.before[run] == RING
    for i in range(n):
        line[low + i + 1] = k.u[base + cell[start + i]]
    line[low] = line[high - 1] if is_ring else value_at(k.inflow, w, cell[start])
    line[high] = line[low + 1] if is_ring else value_at(k.inflow, w, cell[start + n - 1])
    for i in range(low + 1, high):
        is_inner = is_ring or low + 1 < i < high - 1
        slope[i] = _limited(line[i] - line[i - 1], line[i + 1] - line[i]) if is_inner else 0.0
    slope[low], slope[high] = (slope[high - 1], slope[low + 1]) if is_ring else (0.0, 0.0)
    for i in range(low, high):
        share = h * k.faces[faces + i - low]
        if share > 0:
            k.second[i] = share * (line[i] + (1 - share) / 2 * slope[i])
        else:
            k.second[i] = share * (line[i + 1] - (1 + share) / 2 * slope[i + 1])
    for i in range(low, high - 1):
        k.u[base + cell[start + i - low]] = line[i + 1] + (k.second[i] - k.second[i + 1])


@jitable
def _limited(behind: float, ahead: float) -> float:
    """The central slope, cut so that it makes no new peak or trough."""
    if (behind > 0) != (ahead > 0):
        return 0.0
    size = min(abs(behind + ahead) / 2, 2 * abs(behind), 2 * abs(ahead))
    return size if behind > 0 else -size

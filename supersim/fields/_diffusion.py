"""Spread between neighbouring cells."""

from __future__ import annotations

from collections.abc import Callable, Set
from functools import reduce
from typing import Any

import numpy as np

from supersim.compiler._lowering import jitable
from supersim.core._grid import Grid
from supersim.core._parameter import Parameter
from supersim.core._process import Declaration
from supersim.core._state import FENCE, State, bounds
from supersim.core._time_scales import Levels, TimeScales
from supersim.engine._batch import Batch
from supersim.fields._runs import MORE, RING, Sweeps, Transport, across, in_turn, rooms
from supersim.fields._stencil import Stencil
from supersim.verbs._members import value_at

# Of the explicit method's limit for positivity. Below 1/2, no pattern changes sign in a sub-step.
_COURANT = 0.25
_MOST_EXPLICIT, _IMPLICIT = 48, 16  # sub-steps, at about equal cost


class Diffusion(Transport):
    """Fickian spread: du/dt = div(diffusivity * grad u).

    Finite volumes, one axis at a time, so it conserves mass and stays positive. Where explicit
    sub-steps would be too many it takes implicit ones, so any step is stable. Nothing crosses a
    fence or into a masked cell. An absorbing edge holds the field at zero.

    Args:
        vertical: A further parameter, for a 3-D grid: the coefficient along z, in m^2/day.
    """

    diffusivity = Parameter("km^2/year", "diffusion coefficient", low=0)

    def __init__(self, field: str, **keywords: Any) -> None:
        if "vertical" in keywords:
            self._extra = {"vertical": Parameter("m^2/day", "diffusion coefficient along z", low=0)}
        super().__init__(field, **keywords)

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        return self._transported(state, grid)

    def _amounts(self, state: State, grid: Grid | None) -> Set[str]:
        return {self.subject} if grid and "absorbing" in grid.boundary else set()

    def _bind(self, batch: Batch) -> Callable[[], None]:
        values: dict[str, Any] = self._values(batch)
        values.setdefault("vertical", values["diffusivity"])
        # For each world, whether the stencil has done it.
        values["is_done"] = is_done = batch.zeros(batch.size, np.int64)
        sweeps = Sweeps(batch, self.subject, _diffuse, _faces, _sweep, **values)
        if not self._is_plain(batch):
            return sweeps
        diffusivity = self._value(batch, "diffusivity")[:, 0]
        stencil = Stencil(batch, self.subject, diffusivity, _COURANT, is_done)

        def diffuse() -> None:
            if not stencil(_MOST_EXPLICIT):
                sweeps()

        return diffuse

    def _is_plain(self, batch: Batch) -> bool:
        diffusivity = batch.values[batch.model._keywords[self.name]["diffusivity"]]
        is_open = batch.grid.mask is None and self.subject + FENCE not in batch.fields
        is_flat = len(batch.grid.shape) == 2
        return is_open and is_flat and not (isinstance(diffusivity, str) or batch.device)

    def _keeps_bounds(self, batch: Batch) -> bool:
        low, high = bounds(self._scalar(batch.model.state, self.subject))
        return self._is_plain(batch) and (
            low <= 0 <= high or "absorbing" not in batch.grid.boundary
        )

    def _time_scales(self, levels: Levels) -> TimeScales:
        sizes = (levels.size(self, keyword) for keyword in self._parameters)
        return TimeScales(diffusivity=reduce(np.maximum, sizes))


def _diffuse(k: Any, first: int, last: int) -> int:
    for w in range(first, last):
        k.pace[w] = 0.0
        for run in range(k.runs.n):
            k.pace[w] = max(k.pace[w], _conductances(k, w, run))
        substeps, h, is_explicit = _substeps(k, w)
        for _ in range(substeps):
            for run in range(k.runs.n):
                _advance(k, w, run, h, is_explicit)
    return 0


def _faces(k: Any, first: int, last: int) -> int:
    for item in range(first, last):
        k.paces[item] = _conductances(k, item // k.runs.n, item % k.runs.n)
    return 0


def _sweep(k: Any, first: int, last: int) -> int:
    for item in range(first, last):
        w, run = in_turn(k, item)
        substeps, h, is_explicit = _substeps(k, w)
        if k.turn[0] < substeps:
            _advance(k, w, run, h, is_explicit)
        if k.turn[0] + 1 < substeps:
            k.news[MORE] = 1
    return 0


@jitable
def _substeps(k: Any, w: int) -> tuple[int, float, bool]:
    """How many, how long, and whether they are explicit."""
    dt = k.clock[1] * k.share[w]
    needed = k.pace[w] * dt / _COURANT
    substeps = int(needed) + 1 if needed < _MOST_EXPLICIT else _IMPLICIT
    is_idle = k.failed[w] or k.is_done[w] or needed == 0
    return 0 if is_idle else substeps, dt / substeps, needed < _MOST_EXPLICIT


@jitable
def _advance(k: Any, w: int, run: int, h: float, is_explicit: bool) -> None:
    if is_explicit:
        _explicit(k, w, run, h)
    else:
        _implicit(k, w, run, h)


@jitable
def _conductances(k: Any, w: int, run: int) -> float:
    """Fill `faces`, and return the fastest rate at which a cell of the run empties."""
    runs, fastest = k.runs, 0.0
    axis, faces = runs.axis[run], rooms(k, w, run)[0]
    for face in range(runs.starts[run + 1] - runs.starts[run] + 1):
        before, after = across(k, w, run, face)
        one, other = _coefficient(k, w, axis, before), _coefficient(k, w, axis, after)
        if min(before, after) < 0:  # the outside is half a cell away
            mean = 2 * (one + other)
        else:
            mean = 2 * one * other / (one + other) if one + other > 0 else 0.0
        k.faces[faces + face] = mean / runs.side[axis] ** 2
        if face > 0:
            fastest = max(fastest, k.faces[faces + face - 1] + k.faces[faces + face])
    return fastest


@jitable
def _coefficient(k: Any, w: int, axis: int, cell: int) -> float:
    if cell < 0:
        return 0.0
    return value_at(k.vertical, w, cell) if axis == 2 else value_at(k.diffusivity, w, cell)


@jitable
def _explicit(k: Any, w: int, run: int, h: float) -> None:
    base, faces = w * k.cells, rooms(k, w, run)[0]
    cell, start, end = k.runs.cell, k.runs.starts[run], k.runs.starts[run + 1]
    is_ring, here = k.runs.before[run] == RING, k.u[base + cell[start]]
    beyond = here if is_ring else 0.0
    inflow = k.faces[faces] * ((k.u[base + cell[end - 1]] if is_ring else 0.0) - here)
    for place in range(start, end):
        following = k.u[base + cell[place + 1]] if place + 1 < end else beyond
        outflow = k.faces[faces + place - start + 1] * (here - following)
        k.u[base + cell[place]] = here + h * (inflow - outflow)
        here, inflow = following, outflow


@jitable
def _implicit(k: Any, w: int, run: int, h: float) -> None:
    """A backward Euler step, by elimination that never subtracts, so it is exact at any stiffness.

    A cell is tied to its own value by `weight`, to the next by `link`, and round a ring to the last
    by `loop`. Taking it out hands a share of its weight and its value to each of those two.
    """
    cell, start, base = k.runs.cell, k.runs.starts[run], w * k.cells
    n, is_ring = k.runs.starts[run + 1] - start, k.runs.before[run] == RING
    faces, room = rooms(k, w, run)
    loop = h * k.faces[faces] if is_ring else 0.0
    weight, value = 0.0 if is_ring else h * k.faces[faces], 0.0
    last_weight, last_value = 0.0 if is_ring else h * k.faces[faces + n], 0.0
    for i in range(n - 1):
        weight, value = weight + 1, value + k.u[base + cell[start + i]]
        link = h * k.faces[faces + i + 1]
        scale = 1 / (weight + link + loop)
        k.line[room + i], k.first[room + i], k.second[room + i] = (
            value * scale,
            link * scale,
            loop * scale,
        )
        last_weight, last_value = (
            last_weight + weight * k.second[room + i],
            last_value + value * k.second[room + i],
        )
        weight, value, loop = (
            weight * k.first[room + i],
            value * k.first[room + i],
            loop * k.first[room + i],
        )
    final = (value + last_value + k.u[base + cell[start + n - 1]]) / (weight + last_weight + 1)
    here = final
    for i in range(n - 1, -1, -1):
        if i < n - 1:
            here = k.line[room + i] + k.first[room + i] * here + k.second[room + i] * final
        k.u[base + cell[start + i]] = min(here, k.high)  # only rounding could pass it

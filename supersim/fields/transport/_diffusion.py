"""Spread between neighbouring cells."""

from functools import reduce
from typing import Any

import numpy as np

from supersim import Grid, Parameter
from supersim.compiler import jitable
from supersim.compiler.verbs import value_at
from supersim.core.model import FENCE, Declaration, Levels, State, TimeScales, bounds
from supersim.engine.backends import Operation
from supersim.engine.state import Batch
from supersim.fields.transport._finite_volumes import Pieces, Transport, Volumes, advance, face_of
from supersim.fields.transport._neighbours import neighbour
from supersim.fields.transport._polynomials import LONGEST
from supersim.fields.transport._stencil import Stencil


class Diffusion(Transport):
    """Fickian spread: du/dt = div(diffusivity * grad u).

    Finite volumes, so it conserves mass and stays positive. Nothing crosses a fence or into a
    masked cell. An absorbing edge holds the field at zero.

    Args:
        vertical: A further parameter, for a 3-D grid: the coefficient along z, in m^2/day.
    """

    diffusivity = Parameter("km^2/year", "diffusion coefficient", low=0)
    _takes_runs = True

    def __init__(self, field: str, **keywords: Any) -> None:
        if "vertical" in keywords:
            self.extra_parameters = {
                "vertical": Parameter("m^2/day", "diffusion coefficient along z", low=0)
            }
        super().__init__(field, **keywords)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        is_absorbed = grid is not None and "absorbing" in grid.boundary
        return self._transported(state, grid, is_amount=is_absorbed)

    def _bind(self, batch: Batch) -> Operation:
        values: dict[str, Any] = self._values(batch)
        values.setdefault("vertical", values["diffusivity"])
        low, high = map(float, bounds(self._scalar(batch.model.state, self.subject)))
        if "absorbing" in batch.grid.boundary:
            low, high = min(low, 0.0), max(high, 0.0)
        levelling = 32.0 * max(batch.grid.shape) ** 2  # enough to level an open grid
        pieces = Pieces(first=levelling, longest=LONGEST, patience=40, most=1000)
        volumes = Volumes(batch, self, _diffuse, pieces, low=low, high=high, **values)
        if not self._is_plain(batch):
            return volumes.operations(batch)
        diffusivity = self._value(batch, "diffusivity")[:, 0]
        return Stencil(batch, self.subject, diffusivity, volumes.operations).operations()

    def _is_plain(self, batch: Batch) -> bool:
        diffusivity = batch.values[batch.model._keywords[self.name]["diffusivity"]]
        is_open = batch.grid.mask is None and self.subject + FENCE not in batch.fields
        is_flat = len(batch.grid.shape) == 2
        return is_open and is_flat and not isinstance(diffusivity, str)

    def _keeps_bounds(self, batch: Batch) -> bool:
        low, high = bounds(self._scalar(batch.model.state, self.subject))
        return low <= 0 <= high or "absorbing" not in batch.grid.boundary

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        sizes = (levels.size(self, keyword) for keyword in self._parameters)
        return TimeScales(diffusivity=reduce(np.maximum, sizes))


def _diffuse(k: Any, first: int, last: int) -> int:
    return advance(k, first, last, _conductance, _rate)


@jitable
def _conductance(k: Any, w: int, side: int, here: int, there: int) -> tuple[float, float]:
    """The harmonic mean, as for resistances in series. The outside is half a cell away."""
    one = _coefficient(k, w, side, here)
    other = one if there < 0 else _coefficient(k, w, side, there)
    mean = 2 * one if there < 0 else one if one == other else 2 * (one * other) / (one + other)
    return mean * k.cells.per_metre[side] ** 2, 0.0


@jitable
def _coefficient(k: Any, w: int, side: int, cell: int) -> float:
    is_vertical = k.cells.axis[side] == 2
    return value_at(k.vertical, w, cell) if is_vertical else value_at(k.diffusivity, w, cell)


@jitable
def _rate(k: Any, w: int, i: int, shifts: Any) -> float:
    room, rate = w * k.room, -0.0
    for side in range(k.cells.sides):
        rise = k.value[room + neighbour(k.cells, shifts, i, side)] - k.value[room + i]
        rate += k.faces[face_of(k, w, i, side)] * rise
    return rate

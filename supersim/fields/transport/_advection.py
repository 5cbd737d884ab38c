"""Directed movement of a field: with a current, or up a gradient."""

from typing import Any

import numpy as np

from supersim import Grid, Parameter
from supersim.compiler import Constant, jitable
from supersim.compiler.verbs import value_at
from supersim.core.model import FENCE, Declaration, Levels, State, TimeScales
from supersim.engine.backends import Operation
from supersim.engine.state import Batch
from supersim.fields.transport._finite_volumes import Pieces, Transport, Volumes, advance, face_of

# A face can carry twice a cell's mean, so a little less than 1/2 keeps it from going negative.
# `series` then uses Taylor's polynomials, which also suit the nonlinear limited slopes.
_COURANT = 0.499


class _Directed(Transport):
    def _call(self, batch: Batch, **members: Any) -> Operation:
        flushing = 2000 + 16 * sum(batch.grid.shape)  # pieces in which a current empties the map
        pieces = Pieces(first=_COURANT, longest=_COURANT, patience=flushing, most=1_000_000)
        volumes = Volumes(batch, self, _carry, pieces, low=-np.inf, high=np.inf, **members)
        return volumes.operations(batch)


class Advection(_Directed):
    """Drift with a wind or a current: du/dt = -div(velocity * u).

    Finite volumes with a limited slope, so it conserves mass, stays positive and keeps edges sharp.
    It piles up against a reflecting edge, a mask or a fence. At an absorbing edge it leaves, or
    `inflow` comes in.
    """

    east = Parameter("m/day", "velocity along x", value=0)
    north = Parameter("m/day", "velocity along y", value=0)
    up = Parameter("m/day", "velocity along z", value=0)
    inflow = Parameter("{u}", "value beyond an absorbing edge", value=0)

    def __init__(self, field: str, **keywords: Any) -> None:
        super().__init__(field, **keywords)
        self._roles = {"u": field}

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return self._transported(state, grid, is_amount=bool(grid and self._piles_up(state, grid)))

    def _piles_up(self, state: State, grid: Grid) -> bool:
        """A temperature can be carried along, unless the flow piles it up."""
        is_walled = grid.mask is not None or self.subject + FENCE in state
        axes = zip(("east", "north", "up"), grid.boundary[::-1], strict=False)
        return any(self._parameters[k].value and (is_walled or e == "reflecting") for k, e in axes)

    def _bind(self, batch: Batch) -> Operation:
        return self._call(batch, climbs=Constant(False), cue=np.zeros(1), **self._values(batch))

    def declare_time_scales(self, levels: Levels) -> TimeScales:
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

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return self._transported(state, grid, [self._roles["cue"]], is_amount=True)

    def _is_nonlinear(self, batch: Batch) -> bool:
        return self._roles["cue"] == self.subject or super()._is_nonlinear(batch)

    def _bind(self, batch: Batch) -> Operation:
        values = dict.fromkeys(("east", "north", "up", "inflow"), self._values(batch)["attraction"])
        return self._call(
            batch, climbs=Constant(True), cue=batch.fields[self._roles["cue"]], **values
        )

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        cue, grid = self._roles["cue"], levels.model.grid
        assert grid is not None
        rise = levels.level(cue, "most") - levels.level(cue, "least")
        return TimeScales(speed=levels.size(self, "attraction") * rise / min(grid.cell))


def _carry(k: Any, first: int, last: int) -> int:
    return advance(k, first, last, _outward, _rate)


@jitable
def _outward(k: Any, w: int, side: int, here: int, there: int) -> tuple[float, float]:
    """The velocity out through a side, in cells a second."""
    axis, per_metre = k.cells.axis[side], k.cells.per_metre[side]
    there = here if there < 0 else there
    speed = (_along(k, w, axis, here) + _along(k, w, axis, there)) / 2 * per_metre
    if k.climbs:
        own, other = k.cue[w * k.size + here], k.cue[w * k.size + there]
        feedback = abs(speed * own) * per_metre if k.is_nonlinear else 0.0
        return speed * (other - own) * per_metre, feedback
    return speed if side & 1 else -speed, 0.0


@jitable
def _along(k: Any, w: int, axis: int, cell: int) -> float:
    if axis == 0:
        return value_at(k.east, w, cell)
    return value_at(k.north, w, cell) if axis == 1 else value_at(k.up, w, cell)


@jitable
def _rate(k: Any, w: int, i: int, shifts: Any) -> float:
    cells, room, rate = k.cells, w * k.room, 0.0
    for side in range(cells.sides):
        outward = k.faces[face_of(k, w, i, side)]
        j = cells.beside[i * cells.sides + side]
        if outward > 0:
            rate -= outward * _at_face(k, room, cells.beside[i * cells.sides + (side ^ 1)], i, j)
        elif outward < 0 and j < cells.n:
            rate -= outward * _at_face(k, room, cells.beside[j * cells.sides + side], j, i)
        elif outward < 0:
            rate -= outward * value_at(k.inflow, w, cells.place[i])
    return rate


@jitable
def _at_face(k: Any, room: int, behind: int, giver: int, taker: int) -> float:
    """The giver's value at the face, by its central slope, cut to make no new peak or trough."""
    value = k.value[room + giver]
    if max(behind, taker) == k.cells.n:
        return value
    one, other = value - k.value[room + behind], k.value[room + taker] - value
    low, high = one if one < other else other, one if one > other else other
    least, most = high if high < 0 else 0.0, low if low > 0 else 0.0
    rise = (one + other) / 4
    rise = rise if rise > least else least
    return value + (rise if rise < most else most)

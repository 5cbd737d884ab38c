"""Fire, and other disturbance that spreads from cell to cell."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Field, Grid, Model, ModelError, Parameter
from supersim.compiler import jitable
from supersim.compiler.verbs import (
    GOLDEN,
    fraction,
    is_inside,
    key_of_cell,
    mix,
    name_key,
    shifted,
    value_at,
)
from supersim.engine.backends import Launch, Operation
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch, Passes
from supersim.extend import FIRST_ORDER, AddedState, Declaration, Levels, State, TimeScales

# In the field of the front, until the fire is out.
_BURNT, _CAUGHT, _BURNING = 0.5, 0.75, 1.0
_STREAM = np.uint64(name_key("phase 0") >> 1)  # that of a rule over cells
_CLUSTER = 43 / 18  # the exponent of a cluster's mean size, in two-dimensional percolation


class Fire(KernelProcess):
    """Fires start at random, spread to the four cells around, and burn out at once.

    The chances of lighting and of catching are scaled by fuel / (half_fuel + fuel). On full fuel
    this is bond percolation: fires stay small below a `spread` of 0.5, and can cross the map above
    it. The field fire_age holds the time since the end of the step in which a cell last burnt, so
    `where="fire_age == 0"` finds what has just been caught. A `name=` replaces "fire".
    """

    ignition = Parameter("1/km^2/year", "fires that start on full fuel", low=0)
    spread = Parameter("1", "chance of lighting a neighbour with full fuel", low=0, high=1)
    half_fuel = Parameter("{fuel}", "fuel at which those chances are halved", value=0, low=0)
    consumed = Parameter("1", "share of the fuel that burns", value=1, low=0, high=1)
    east = Parameter("1", "log of how much the wind favours spread along x", value=0)
    north = Parameter("1", "log of how much the wind favours spread along y", value=0)
    acts_as, uses_amounts, _has_gpu_form = "rate", True, True

    def __init__(self, fuel: str, *, name: str = "fire", **keywords: Any) -> None:
        self._roles = {"fuel": fuel, "age": f"{name}_age", "burning": f"{name}_front"}
        super().__init__(name=name, **keywords)
        if self.where is not None:
            raise ModelError(f"{name} takes no `where`. Give ignition or spread a field's name.")

    def declare_state(self, state: State) -> AddedState:
        fields = [
            Field(self._roles["age"], unit="year", initial=100, doc="time since the cell burnt"),
            Field(self._roles["burning"], high=1, doc="1 while a cell burns, within a step"),
        ]
        return AddedState(fields)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        fuel = self._roles["fuel"]
        is_flat = grid is not None and len(grid.shape) == 2
        if not is_flat or self.find_in_state(state, fuel, Field).per != "cell":
            raise ModelError(f"{self.name} needs a 2-D grid, with {fuel} in each cell.")
        names = [self._scalar(state, name).name for name in self._roles.values()]
        declared = self._declaration(state, grid, names, names, rows="cells")
        return replace(declared, is_random=True, acts_when_idle=True)

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        """The rate at which a cell burns."""
        fuel = levels.level(self._roles["fuel"], "most")
        half = levels.parameter(self, "half_fuel", "least")
        flammability = np.where(fuel > 0, fuel / (half + fuel), 1)
        spread = flammability * levels.parameter(self, "spread")
        size = np.minimum(levels.cells, np.maximum(1 - 2 * spread, 0) ** -_CLUSTER)
        rate = flammability * levels.parameter(self, "ignition", "mean") * levels.cell_size * size
        burns_again = levels.parameter(self, "consumed", "least") < 1
        return TimeScales(rate, alone=burns_again * rate / FIRST_ORDER)

    def needs_own_substeps(self, model: Model) -> bool:
        return True

    def _bind(self, batch: Batch) -> Operation:
        rows = batch.size * batch.grid.size
        passes = Passes(
            batch,
            "fire",
            grid=batch.grid_view,
            cell_size=math.prod(batch.grid.cell),
            clock=batch.clock,
            step_begin=batch.driver.begin,
            salt=batch.salt,
            keys=batch.keys,
            failed=batch.failed,
            lit=batch.scratch("lit", rows, np.int32, is_zero=False),
            **{role: batch.fields[name] for role, name in self._roles.items()},
            **self._values(batch),
        )
        spreading = Launch(passes[_spread], batch.size, cost=batch.grid.size)
        return [Launch(passes[_ignite], rows), spreading]


def _ignite(k: Any, first: int, last: int) -> int:
    """Over cells. One that has burnt keeps the age of 0 through the rest of the step."""
    cells, is_first = k.grid.cells, k.clock[0] == k.step_begin[0]
    for w in range(first // cells, (last + cells - 1) // cells):
        for cell in range(max(first - w * cells, 0), min(last - w * cells, cells)):
            row = w * cells + cell
            if k.failed[w] or not is_inside(k.grid, cell):
                continue
            k.age[row] += k.clock[3] * (is_first or k.age[row] > 0)
            if k.burning[row] > 0:  # set by an edit or another process
                k.burning[row] = _CAUGHT if k.burning[row] == _BURNING else _BURNT
            elif k.fuel[row] > 0:
                fires = _flammability(k, w, cell) * value_at(k.ignition, w, cell) * k.cell_size
                fires, luck = fires * k.clock[1], _luck(k, w, cell, k.salt[0])
                if luck >= 1 - 2 * fires and luck >= math.exp(-fires):  # the first spares an exp
                    _catch_fire(k, w, cell)
    return 0


def _spread(k: Any, first: int, last: int) -> int:
    """Over worlds. `lit` lists the cells in the order in which they catch, a front at a time."""
    grid = k.grid
    for w in range(first, last):
        base, begin, end, salt = w * grid.cells, 0, 0, k.salt[0]
        for cell in range(0 if k.failed[w] else grid.cells):
            if k.burning[base + cell] == _CAUGHT:
                k.lit[base + end], end = cell, end + 1
        while begin < end:
            front, begin, salt = range(base + begin, base + end), end, mix(salt)
            for place in front:
                k.burning[base + k.lit[place]] = _BURNING
            for place in front:
                for side in range(4):
                    cell = _upwind(grid, k.lit[place], side)
                    if cell >= 0 and _catches(k, w, cell, salt):
                        _catch_fire(k, w, cell)
                        k.lit[base + end], end = cell, end + 1
            for place in front:
                k.burning[base + k.lit[place]] = _BURNT
        for cell in range(0 if k.failed[w] else grid.cells):
            k.burning[base + cell] = 0.0
    return 0


@jitable
def _way(side: int) -> tuple[int, int]:
    """East and north."""
    sign = 1 - 2 * (side & 1)
    return sign * (side < 2), sign * (side >= 2)


@jitable
def _upwind(grid: Any, cell: int, side: int) -> int:
    """The cell from which a fire that goes this way would come, or -1."""
    (east, north), j = _way(side), cell // grid.x.n
    i, j = shifted(grid.x, cell - j * grid.x.n - east), shifted(grid.y, j - north)
    return j * grid.x.n + i if i >= 0 and j >= 0 and is_inside(grid, j * grid.x.n + i) else -1


@jitable
def _catches(k: Any, w: int, cell: int, salt: Any) -> bool:
    """From all its burning neighbours, by one draw, so asking again gives the same answer."""
    base, spared = w * k.grid.cells, 1.0
    if k.burning[base + cell] or k.fuel[base + cell] <= 0:
        return False
    each = 1 - _flammability(k, w, cell) * value_at(k.spread, w, cell)
    for side in range(4):
        (east, north), other = _way(side), _upwind(k.grid, cell, side)
        if other >= 0 and k.burning[base + other] == _BURNING:
            wind = east * value_at(k.east, w, cell) + north * value_at(k.north, w, cell)
            spared *= each ** math.exp(wind) if wind else each
    return bool(_luck(k, w, cell, salt) >= spared)


@jitable
def _flammability(k: Any, w: int, cell: int) -> float:
    fuel = k.fuel[w * k.grid.cells + cell]
    return float(fuel / (value_at(k.half_fuel, w, cell) + fuel))


@jitable
def _luck(k: Any, w: int, cell: int, salt: Any) -> float:
    return float(fraction(mix(key_of_cell(k.keys[w], cell) + mix(salt ^ _STREAM) + GOLDEN)))


@jitable
def _catch_fire(k: Any, w: int, cell: int) -> None:
    row = w * k.grid.cells + cell
    k.fuel[row] *= 1 - value_at(k.consumed, w, cell)
    k.burning[row], k.age[row] = _CAUGHT, 0.0

"""Weather from the flow of air over terrain."""

from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter
from supersim.compiler import Kernel, bind, jitable
from supersim.compiler.verbs import is_inside, value_at
from supersim.core.model import AddedState, Declaration, State
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch

# Kelvin for each metre of rain: the latent heat of water, 2.5e9 J/m³, over the heat capacity of a
# column of air, 1e7 J/m²/K.
_WARMING = 250.0
# Sub-steps are implicit and upwind. So many follow a decay at any rate to 0.5% of where it began.
_MOST_SUBSTEPS = 64


class Atmosphere(KernelProcess):
    """Wind carries heat and moisture across the map, and rain falls where the air is lifted.

    One layer of air holds a depth of water, which rains out at 1 / residence + w / scale_height,
    where w is how fast the slope lifts it. So a range has a wet side and a dry side. Air cools with
    height, tends to the temperature of the ground, and is warmed by its rain. Outside air comes in
    over the upwind edges and from masked cells. The wind is the same across the map, and may follow
    a field of the whole world.

    Args:
        rain, temperature: The fields to fill, which are added unless the model declares them.
    """

    elevation = Parameter("m", "height of the ground", value=0)
    east = Parameter("m/s", "wind along x", value=0)
    north = Parameter("m/s", "wind along y", value=0)
    inflow_moisture = Parameter(
        "mm", "water in the air that comes in", value=25, low=0, source="chosen"
    )
    inflow_temperature = Parameter("degC", "temperature of that air, at sea level")
    ground = Parameter("degC", "temperature that the ground would give the air, at sea level")
    relaxation = Parameter(
        "day", "time in which air takes the ground's temperature", value=1, above=0, source="chosen"
    )
    evaporation = Parameter("mm/day", "water that the ground gives the air", value=0, low=0)
    residence = Parameter(
        "day", "time that water stays aloft over a plain", value=9, above=0, source="chosen"
    )
    scale_height = Parameter(
        "m", "lift that wrings out all but 1/e of the water", value=2500, above=0, source="chosen"
    )
    lapse = Parameter("K/km", "cooling with height", value=6.5, source="chosen")
    acts_as = "rate"

    def __init__(self, rain: str, temperature: str, *, name: str = "air", **keywords: Any) -> None:
        super().__init__(name=name, **keywords)
        self._roles = {"rain": rain, "temperature": temperature, "moisture": f"{name}_moisture"}

    def declare_state(self, state: State) -> AddedState:
        fields = [
            Field(self._roles["rain"], unit="mm/day"),
            Field(self._roles["temperature"], unit="degC", low=None),
            Field(self._roles["moisture"], unit="mm", doc="water in the air"),
        ]
        return AddedState(fields)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        names = [self._mapped(state, grid, name).name for name in self._roles.values()]
        if grid and len(grid.shape) != 2:
            raise ModelError(f"{self.name} is one layer of air, so it needs a 2-D grid.")
        return self._declaration(state, grid, names[1:], names, uniform=["east", "north"])

    def _bind(self, batch: Batch) -> Kernel:
        fields = {role: batch.fields[name] for role, name in self._roles.items()}
        return bind(
            _blow,
            worlds=batch.size,
            grid=batch.grid_view,
            clock=batch.clock,
            failed=batch.failed,
            # For each cell of a line, its water and heat after each sub-step.
            passed=batch.scratch("air", 2 * _MOST_SUBSTEPS * batch.grid.shape[1]),
            **fields,
            **self._values(batch),
        )


def _blow(k: Any, first: int, last: int) -> int:
    for w in range(k.worlds):
        if not k.failed[w]:
            _sweep(k, w, _substeps(k, w))
    return 0


@jitable
def _substeps(k: Any, w: int) -> int:
    """Few are needed if the air hardly changes, or if it has long forgotten how it began."""
    grid, dt = k.grid, k.clock[1]
    along_x = abs(value_at(k.east, w, 0)) / grid.x.side
    along_y = abs(value_at(k.north, w, 0)) / grid.y.side
    shortest, longest = np.inf, 0.0
    for cell in range(grid.cells):
        if is_inside(grid, cell):
            one, other = value_at(k.residence, w, cell), value_at(k.relaxation, w, cell)
            shortest, longest = min(shortest, one, other), max(longest, one, other)
    fastest = dt * (along_x + along_y + 1 / shortest)
    slowest = dt * (max(along_x / grid.x.n, along_y / grid.y.n) + 1 / longest)
    n = 1
    while n < _MOST_SUBSTEPS and fastest > 0.01 * n and (1 + slowest / n) ** n < 1000:
        n += 1
    return n


@jitable
def _sweep(k: Any, w: int, substeps: int) -> None:
    """Cells are taken in the wind's order, each through all sub-steps, after those upwind."""
    grid, east, north = k.grid, value_at(k.east, w, 0), value_at(k.north, w, 0)
    di, dj = 1 if east >= 0 else -1, 1 if north >= 0 else -1
    from_x, from_y = abs(east) / grid.x.side, abs(north) / grid.y.side
    for j in range(grid.y.n):
        line = (j if dj > 0 else grid.y.n - 1 - j) * grid.x.n
        for i in range(grid.x.n):
            cell, at = line + (i if di > 0 else grid.x.n - 1 - i), 2 * substeps * i
            if is_inside(grid, cell):
                along_x = _upwind(k, w, cell, cell - di if i > 0 else -1, from_x)
                along_y = _upwind(k, w, cell, cell - dj * grid.x.n if j > 0 else -1, from_y)
                _settle(k, w, cell, substeps, at, along_x, along_y)


@jitable
def _upwind(k: Any, w: int, cell: int, source: int, rate: float) -> tuple[float, float, float]:
    """The rates at which air comes over one side from a cell and from outside, and of lift."""
    if source < 0 or not is_inside(k.grid, source):
        return 0.0, rate, 0.0
    return rate, 0.0, rate * (value_at(k.elevation, w, cell) - value_at(k.elevation, w, source))


@jitable
def _settle(k: Any, w: int, cell: int, substeps: int, at: int, one: Any, other: Any) -> None:
    """Heat is the temperature at sea level. `passed` has the cell upwind along y at `at`."""
    here, dt, passed = w * k.grid.cells + cell, k.clock[1] / substeps, k.passed
    outside, lift = one[1] + other[1], one[2] + other[2]
    rate, mixing = one[0] + other[0] + outside, 1 / value_at(k.relaxation, w, cell)
    loss = 1 / value_at(k.residence, w, cell) + max(0.0, lift) / value_at(k.scale_height, w, cell)
    wetting = outside * value_at(k.inflow_moisture, w, cell) + value_at(k.evaporation, w, cell)
    heating = outside * value_at(k.inflow_temperature, w, cell)
    heating += mixing * value_at(k.ground, w, cell)
    water_kept, heat_kept = 1 / (1 + dt * (rate + loss)), 1 / (1 + dt * (rate + mixing))
    chill = value_at(k.lapse, w, cell) * value_at(k.elevation, w, cell)
    water, heat, back = k.moisture[here], k.temperature[here] + chill, min(at, 2 * substeps)
    for n in range(at, at + 2 * substeps, 2):
        gain = wetting + _brought(one, passed[n - back]) + _brought(other, passed[n])
        water = (water + dt * gain) * water_kept
        gain = heating + _brought(one, passed[n - back + 1]) + _brought(other, passed[n + 1])
        heat = (heat + dt * (gain + _WARMING * loss * water)) * heat_kept
        passed[n], passed[n + 1] = water, heat
    k.moisture[here], k.rain[here], k.temperature[here] = water, loss * water, heat - chill


@jitable
def _brought(side: Any, level: float) -> float:
    """Where no cell is upwind, the level is whatever another world left, and may be NaN."""
    return side[0] * level if side[0] else 0.0

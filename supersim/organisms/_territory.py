"""Territories in cells."""

from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Grid, Parameter, Trait
from supersim.compiler import jitable, with_own_frame
from supersim.compiler.verbs import value_at
from supersim.core.model import AddedState, Declaration, Levels, State, TimeScales, crossing
from supersim.engine.backends import Operation
from supersim.engine.stages import KernelProcess, cell_of_row, on_chosen_rows, uniform_of_row
from supersim.engine.state import Batch, as_numbers
from supersim.extend import Mover
from supersim.extend.queries import can_hold

#: The share of the animals without a territory that may leave a cell between two draws.
_LEAVING = 0.04


class Territory(KernelProcess):
    """Each cell holds some territories. Animals without one get the free ones at random.

    A holder keeps its own for life, wherever it goes, unless the cell's number falls. Use the trait
    in other processes: where="has_territory" to breed, and "not has_territory" to roam.
    """

    territories = Parameter("1", "territories in a cell, rounded down", value=1, low=0)
    action_name = "claim"

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    def declare_state(self, state: State) -> AddedState:
        self.require_individuals(state, "gives a territory to one animal")
        traits = {
            "has_territory": Trait(kind=bool, doc="whether it holds a territory"),
            "territory": Trait(kind=int, doc="the cell of its territory"),
        }
        return AddedState(traits=traits)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        traits = [f"{self.subject}.{name}" for name in self.declare_state(state).traits]
        declared = self._declaration(state, grid, [self.subject, *traits], traits)
        return replace(declared, rows=self.subject, coupling="local", is_random=True)

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        """Those who roam must try each cell that they pass."""
        model = levels.model
        roaming = (
            crossing(mover.declare_motion(levels), model.grid)
            for mover in model.processes
            if isinstance(mover, Mover)
            and mover.subject == self.subject
            and can_hold(model, mover, "not has_territory")
        )
        return TimeScales(alone=sum(roaming) / _LEAVING)

    def _bind(self, batch: Batch) -> Operation:
        table = batch.tables[self.subject]
        return on_chosen_rows(
            _claim,
            batch,
            self.name,
            self.subject,
            holds=as_numbers(table.storage("has_territory")),
            territory=table.storage("territory"),
            # For each cell, its holders and 1 + the row of its last rival. They are left at zero.
            holders=batch.scratch("holders", batch.grid.size, np.int32),
            latest=batch.scratch("last rival", batch.grid.size, np.int32),
            earlier=batch.scratch("targets", table.capacity, np.int32),
            wanted=batch.scratch("rows", table.capacity, np.int32),
            draws=batch.scratch("tickets", table.capacity),
            **self._values(batch),
        )


def _claim(view: Any, first: int, last: int) -> int:
    """The rivals in a cell are the newcomers if it has room, or the holders if it has too many."""
    k = with_own_frame(view)
    for w in range(k.worlds):
        begin, end = k.starts[w], k.starts[w if k.failed[w] else w + 1]
        for row in range(begin, end):
            own, here = min(max(k.territory[row], 0), k.grid.cells - 1), cell_of_row(k, w, row)
            holds, is_idle = k.holds[row], k.holds[row] | k.chosen[row] == 0
            k.wanted[row] = here + (own - here) * holds
            k.territory[row] = own * holds + k.territory[row] * is_idle
        for row in range(begin, end):
            k.holders[k.wanted[row]] += k.holds[row]
        rivals = 0
        for row in range(begin, end):
            cell, holds = k.wanted[row], k.holds[row]
            spare = value_at(k.territories, w, cell) - k.holders[cell]
            if (spare < 0) & (holds != 0) | (spare >= 1) & (holds == 0) & (k.chosen[row] != 0):
                k.earlier[row], k.latest[cell] = k.latest[cell], row + 1
                k.draws[row], rivals = uniform_of_row(k, w, row), rivals + 1
        for row in range(begin, end if rivals else begin):
            if k.latest[k.wanted[row]]:
                _share_out(k, w, k.wanted[row])
        for row in range(begin, end):
            k.holders[k.wanted[row]] = 0
    return 0


@jitable
def _share_out(k: Any, w: int, cell: int) -> None:
    """The lowest draws win. The limit below which just enough lie is found by bisection."""
    room = int(min(value_at(k.territories, w, cell), 2.0**31))
    free = room if room < k.holders[cell] else room - k.holders[cell]
    low, high = 1.0 * (_below(k, cell, 1.0) <= free), 1.0
    while high - low > 2.0**-53:
        middle = (low + high) / 2
        winners = _below(k, cell, middle)
        low, high = middle if winners <= free else low, middle if winners >= free else high
    row, k.latest[cell] = k.latest[cell] - 1, 0
    while row >= 0:
        wins = k.draws[row] < low
        k.holds[row], k.territory[row], row = wins, cell * wins, k.earlier[row] - 1


@jitable
def _below(k: Any, cell: int, limit: float) -> int:
    found, row = 0, k.latest[cell] - 1
    while row >= 0:
        found, row = found + (k.draws[row] < limit), k.earlier[row] - 1
    return found

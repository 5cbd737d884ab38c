"""Territories in cells."""

from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Grid, Parameter, Trait
from supersim.core.model import AddedState, Declaration, Levels, State, TimeScales, crossing
from supersim.engine.stages import KernelProcess, chosen, row_uniforms
from supersim.engine.state import Batch, cells_under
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
    _words_per_row = 6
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

    def _act(self, batch: Batch) -> None:
        table, cells = batch.tables[self.subject], batch.grid.size
        holds, worlds = table["has_territory"], table.worlds()
        own = worlds * cells + table["territory"].clip(0, cells - 1)
        wanted = np.where(holds, own, cells_under(batch, table))
        keeps = holds & (batch.failed[worlds] == 0)
        rows = np.flatnonzero(keeps | chosen(batch, self.name, self.subject))
        draws = row_uniforms(batch, self.subject)[rows]
        rows = rows[np.lexsort([draws, ~holds[rows], wanted[rows]])]
        place = np.arange(len(rows)) - np.searchsorted(wanted[rows], wanted[rows])
        room = np.broadcast_to(self._value(batch, "territories"), (batch.size, cells)).ravel()
        holds[rows] = place + 1 <= room[wanted[rows]]
        table["territory"][rows] = wanted[rows] % cells * holds[rows]

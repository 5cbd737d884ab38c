"""Barriers that stand for a time, and for one species or field."""

from typing import Any

from supersim import Field, Grid, ModelError
from supersim.core.model import FENCE, AddedState, Declaration, SeriesProcess, State
from supersim.core.space import as_shapes, is_shapes
from supersim.engine.backends import Operation
from supersim.engine.stages import on_chosen_rows
from supersim.engine.state import Batch
from supersim.hybrid.management._action import Action


class Fence(SeriesProcess, Action):
    """Fence in the cells for which `where` holds, so that a species or a field cannot cross.

    Every move of the species bounces off it, from both sides, and no diffusion, advection or taxis
    of the field passes it. It stands from the start, or from a moment, or through a period. The
    field SUBJECT_fence numbers the enclosures. `where` may be polygons, or closed lines.
    """

    acts_as, default_when, _is_standing = "step", "start", True

    def __init__(self, subject: str, *, where: Any, **keywords: Any) -> None:
        if is_shapes(where) and (where := as_shapes(where).enclosed()) is None:
            raise ModelError(
                f"The fence of {subject} has a line that is not the outline of an area. Close it, "
                "or give the polygon on one side of it. For animals, ss.organisms.Crossing with "
                "turn_back=1 takes any line."
            )
        super().__init__(subject, where=where, **keywords)

    def _rows(self, state: State) -> str:
        return "cells"

    def declare_state(self, state: State) -> AddedState:
        name = self._target(state).name
        return AddedState([Field(name + FENCE, doc=f"enclosure; {name} cannot cross to another")])

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        names = [self._mapped(state, grid, self.subject + FENCE).name]
        return self._declaration(state, grid, names, names, acts_when_idle=True)

    def _bind(self, batch: Batch) -> Operation:
        """Each fence of a subject has one bit of the enclosure's number."""
        fences = [
            p for p in batch.model.processes if isinstance(p, Fence) and p.subject == self.subject
        ]
        return on_chosen_rows(
            _enclose,
            batch,
            self.name,
            "cells",
            zones=batch.fields[self.subject + FENCE],
            bit=1 << fences.index(self),
            clock=batch.clock,
            is_from_start=int(self.when == "start"),
        )


def _enclose(k: Any, first: int, last: int) -> int:
    bit = k.bit if k.clock[1] > 0 or k.is_from_start else 0
    for row in range(k.starts[k.worlds]):
        k.zones[row] = int(k.zones[row]) & ~k.bit | (bit if k.chosen[row] else 0)
    return 0

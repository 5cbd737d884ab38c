"""Adjacent processes that move one field, taken in turns short enough that they act as one.

A whole step of drift and then one of mixing would settle on a profile that depends on the step.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from supersim.core import ModelError
from supersim.core.model import Model
from supersim.core.time import Tick
from supersim.engine.backends._operations import Operation
from supersim.engine.stages._kernel_stage import KernelProcess, KernelStage
from supersim.engine.stages._stage import Spans, Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import watching

# Of a cell's contents in one turn, by the second fastest process, and by any slower ones. The turns
# are symmetric about the fastest (Strang splitting), but among the others only of first order.
_SECOND_MOVES, _OTHERS_MOVE = 0.1, 0.02
_MOST_TURNS = 1_000_000


class TransportStage(Stage):
    """Their kernels act for `batch.share` of their time, and leave their speed in `batch.pace`."""

    def __init__(self, model: Model, processes: Sequence[KernelProcess]) -> None:
        super().__init__(model, processes[0].name)
        self._members = [KernelStage(model, process) for process in processes]
        self.schedules = [member.schedules[0] for member in self._members]
        self.processes = []  # each member enters its own change in the mass balance

    @property
    def members(self) -> list[str]:
        return [member.name for member in self._members]

    def prepare(self, batch: Batch) -> None:
        for member in self._members:
            member.prepare(batch)

    def in_step(self, batch: Batch, tick: Tick, spans: Spans) -> Iterator[Operation]:
        acting = [(m, sum(own)) for m, own in zip(self._members, spans, strict=True) if sum(own)]
        if len(acting) > 1:
            yield partial(self._together, batch, tick, acting)
        elif acting:
            yield _watched(batch, tick, *acting[0])

    def _together(self, batch: Batch, tick: Tick, acting: list[tuple[KernelStage, float]]) -> None:
        whole = batch.share.copy()
        try:
            self._take_turns(batch, tick, acting, whole)
        finally:
            batch.share[:] = whole

    def _take_turns(
        self, batch: Batch, tick: Tick, acting: list[tuple[KernelStage, float]], whole: np.ndarray
    ) -> None:
        """In each world, the fastest process begins and ends with half a turn, if that matters."""
        batch.share[:], moved = 0, np.empty((len(acting), batch.size))
        for row, (member, span) in enumerate(acting):
            batch.run(member.acting, tick, span)
            moved[row] = np.where(batch.failed, 0, batch.pace * span * whole)
        ranked, fastest = np.sort(moved, axis=0), moved.argmax(axis=0)
        turns = np.ceil(ranked[-2] / _SECOND_MOVES + ranked[:-2].sum(axis=0) / _OTHERS_MOVE).clip(1)
        if not turns.max() <= _MOST_TURNS:
            raise ModelError(
                f"{' and '.join(member.name for member, _ in acting)} are far too fast for the "
                f"grid's cells: together they would take {turns.max():.2g} sub-steps in one step. "
                "Check the units of their coefficients, or use larger cells."
            )
        place = np.arange(len(acting))[:, None]
        in_first = np.where(ranked[-2] > _OTHERS_MOVE / 2, (np.sign(place - fastest) + 1) / 2, 1)
        each, endings = (moved > 0) * whole / turns, set(turns.tolist())
        for turn in range(int(turns.max()) + 1):
            if turn < 2 or turn in endings or turn - 1 in endings:
                late = (1 - in_first) * (turn > 0) * (turn <= turns)
                shares = each * (in_first * (turn < turns) + late)
                busy = np.flatnonzero(shares.any(axis=1)).tolist()
            for row in busy:
                batch.share[:] = shares[row]
                batch.run(_watched, tick, *acting[row])


def _watched(batch: Batch, tick: Tick, member: KernelStage, span: float) -> Operation:
    return watching(batch, member.processes, member.acting(batch, tick, span))

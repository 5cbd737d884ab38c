"""Adjacent processes that move one field, taken in turns short enough that they act as one.

A whole step of drift and then one of mixing would settle on a profile that depends on the step.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from supersim.compiler import bind, floor
from supersim.core import ModelError
from supersim.core.model import Model
from supersim.core.time import Tick
from supersim.engine.backends._operations import Launch, Operation, When
from supersim.engine.stages._kernel_stage import KernelProcess, KernelStage
from supersim.engine.stages._stage import Spans, Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._mass_balance import watching
from supersim.engine.state._words import copy_words, fill_words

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
            yield self._in_turns(batch, tick, acting)
        elif acting:
            yield _watched(batch, tick, *acting[0])

    def _in_turns(
        self, batch: Batch, tick: Tick, acting: list[tuple[KernelStage, float]]
    ) -> Iterator[Operation]:
        n, size = len(acting), batch.size
        paces, in_first = batch.scratch("paces", 2 * n * size)[:-1].reshape(2, n, size)
        turn, turns = batch.scratch("turns", 2 * size)[:-1].reshape(2, size)
        has_more, is_busy, is_absurd = batch.scratch("turns", 2, np.int64)[:, None]

        def refuse() -> None:
            raise ModelError(
                f"{' and '.join(member.name for member, _ in acting)} are far too fast for the "
                f"grid's cells: together they would take {turns.max():.2g} sub-steps in one step. "
                "Check the units of their coefficients, or use larger cells."
            )

        yield fill_words(batch.share, 0)
        for row, (member, span) in enumerate(acting):
            yield [member.acting(batch, tick, span), copy_words(paces[row], batch.pace)]
        state = {"paces": paces, "in_first": in_first, "turn": turn, "turns": turns}
        state |= {"has_more": has_more, "failed": batch.failed}
        spans = np.array([span for _, span in acting])
        yield Launch(
            bind(_count, n=n, worlds=size, spans=spans, is_absurd=is_absurd, **state), size
        )
        yield When(is_absurd, refuse)
        one_turn: list[Operation] = []
        for row, (member, span) in enumerate(acting):
            sharing = bind(_share, begin=row * size, share=batch.share, is_busy=is_busy, **state)
            one_turn += [Launch(sharing, size), When(is_busy, _watched(batch, tick, member, span))]
        yield [When(has_more, one_turn, repeats=True), fill_words(batch.share, 1)]


def _watched(batch: Batch, tick: Tick, member: KernelStage, span: float) -> Operation:
    return watching(batch, member.processes, member.acting(batch, tick, span))


def _count(k: Any, first: int, last: int) -> int:
    """In each world, the fastest process begins and ends with half a turn, if that matters."""
    for w in range(first, last):
        fastest, most, second, others = 0, 0.0, 0.0, 0.0
        for row in range(k.n):
            moved = 0.0 if k.failed[w] else k.paces[row * k.worlds + w] * k.spans[row]
            others += min(moved, second)
            second = max(second, min(moved, most))
            if moved > most:
                fastest, most = row, moved
        turns = -floor(-(second / _SECOND_MOVES + others / _OTHERS_MOVE))
        k.turn[w], k.turns[w], k.has_more[0] = -1.0, max(turns, 1.0), 1
        if turns > _MOST_TURNS or math.isnan(turns):
            k.is_absurd[0] = 1
        for row in range(k.n):
            in_first = 0.0 if row < fastest else 0.5 if row == fastest else 1.0
            k.in_first[row * k.worlds + w] = in_first if second > _OTHERS_MOVE / 2 else 1.0
    return 0


def _share(k: Any, first: int, last: int) -> int:
    """Of one process in this turn. The first process begins a new turn."""
    for w in range(first, last):
        k.turn[w] += k.begin == 0
        turn, turns, in_first = k.turn[w], k.turns[w], k.in_first[k.begin + w]
        part = in_first * (turn < turns) + (1 - in_first) * (0 < turn <= turns)
        k.share[w] = 1 / turns * part if k.paces[k.begin + w] > 0 and not k.failed[w] else 0.0
        if k.share[w]:
            k.is_busy[0] = 1
        if turn < turns:
            k.has_more[0] = 1
    return 0

"""Run some field processes by themselves, on a copy of some worlds of a batch."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from supersim import Field, Model, Process, Solver
from supersim.engine.loop import Program
from supersim.engine.state import Batch


class FieldTeacher:
    """The `processes` take their parameters, and the `fields` that they use, from `model`."""

    def __init__(
        self,
        model: Model,
        processes: Sequence[Process],
        fields: Iterable[str],
        step: str,
        solver: Solver,
    ) -> None:
        named = {n: p.value for n, p in model.parameters.items() if isinstance(p.value, str)}
        used = {*fields, *named.values()}
        state = [
            replace(item, initial=item.low or min(item.high or 0, 0))
            for name, item in model.state.items()
            if name in used and isinstance(item, Field)
        ]
        alone = Model(grid=model.grid, state=state, processes=processes, step=step, solver=solver)
        self._model = alone.with_params({n: named[n] for n in named.keys() & alone.parameters})
        self._program = Program(self._model)

    @contextmanager
    def copy_of(self, batch: Batch, worlds: np.ndarray) -> Iterator[Batch]:
        values = {
            name: value if isinstance(value, str) else value[worlds]
            for name, value in batch.values.items()
        }
        copy = Batch(self._model, batch.keys[worlds], values, batch.memory_limit)
        try:
            for name, field in copy.fields.items():
                field[:] = batch.fields[name][worlds]
            copy.failed[:] = batch.failed[worlds]
            yield copy
        finally:
            copy.close()

    def advance(self, copy: Batch, span: float, time: float = 0.0) -> None:
        dt = self._model._dt or span
        copy.steps_taken, copy.time = 0, 0.0
        self._program.advance(copy, round(span / dt) * dt, delay=time)

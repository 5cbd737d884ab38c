"""Built-in processes that work on a whole batch, by a kernel of their own or with NumPy."""

from collections.abc import Callable
from functools import partial

import numpy as np

from supersim.compiler import Kernel, View
from supersim.compiler.verbs import GOLDEN, fraction, mix
from supersim.core import ModelError
from supersim.core.model import Declaration, Field, Model, Process, State
from supersim.core.space import Grid
from supersim.engine.backends._operations import Operation
from supersim.engine.stages._stage import Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._births_and_deaths import births_and_deaths
from supersim.engine.state._bounds import bounds_check
from supersim.engine.state._initialisation import clearing_masked
from supersim.engine.state._mass_balance import counting_rows
from supersim.engine.state._subjects import Rows


class KernelProcess(Process):
    """Write `_bind`, which gives a function or a list of operations for a batch, or else `_act`."""

    subject: str
    _has_gpu_form = False
    #: The 8-byte words of temporary arrays that it holds at once, for each cell of a field that it
    #: writes, or else for each record of its species. They count against the memory limit.
    _words_per_row = 0.0

    def _temporary_words(self, batch: Batch) -> float:
        declared = batch.model._declarations[self.name]
        if declared.rows in batch.tables:
            return self._words_per_row * batch.tables[declared.rows].size
        written = declared.writes & batch.fields.keys()
        cells = max((batch.fields[name].shape[1] for name in written), default=0)
        return self._words_per_row * batch.size * cells

    def _keeps_bounds(self, batch: Batch) -> bool:
        """Whether what it writes is sure to stay finite and within bounds."""
        return False

    def _if_due(self, batch: Batch, operations: Operation) -> Operation:
        """For one that seldom has anything to do: a test in front of all that it does."""
        return operations

    def _bind(self, batch: Batch) -> Operation:
        return partial(self._act, batch)

    def _act(self, batch: Batch) -> None:
        raise NotImplementedError

    def _scalar(self, state: State, name: str) -> Field:
        if (field := self.find_in_state(state, name, Field)).size:
            raise ModelError(f"{self.name} needs one number of {name} in a cell, not a vector.")
        return field

    def _mapped(self, state: State, grid: Grid | None, name: str) -> Field:
        if (field := self._scalar(state, name)).per != "cell" or grid is None:
            raise ModelError(f"{self.name} needs a grid, and {name} as a field in each cell.")
        return field

    def _value(self, batch: Batch, keyword: str) -> np.ndarray:
        """A parameter in SI, of shape (worlds, 1) or (worlds, cells)."""
        value = batch.values[batch.model._keywords[self.name][keyword]]
        return batch.fields[value] if isinstance(value, str) else value[:, None]

    def _values(self, batch: Batch) -> dict[str, View]:
        """Every parameter, for a kernel to read with `value_at`."""
        return {keyword: as_parameter(self._value(batch, keyword)) for keyword in self._parameters}


class Barrier(KernelProcess):
    """Does nothing, but keeps the processes on its two sides from acting together."""

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return self._declaration(state, grid, (), (), coupling="barrier")

    def _act(self, batch: Batch) -> None:
        pass


def as_parameter(values: np.ndarray) -> View:
    strides = {"per_world": values.shape[1], "per_cell": int(values.shape[1] > 1)}
    return View("parameter", {"values": values} | strides)


def row_uniforms(batch: Batch, subject: str) -> np.ndarray:
    """For the acting process, a random number for each row of a species, "cells" or "worlds"."""
    rows = Rows(batch, subject)
    with batch.borrowing(5 * rows.starts[-1], f"Drawing random numbers for {subject}"):
        keys = rows.ids()[: rows.starts[-1]].view(np.uint64)
        return keyed_uniforms(keys, int(batch.salt[0]), 1)[:, 0]


def keyed_uniforms(keys: np.ndarray, salt: int, n: int, first: int = 0) -> np.ndarray:
    """For each key, n random numbers strictly between 0 and 1, after skipping `first`."""
    streams = mix(keys + mix(np.array([salt], np.uint64)))
    steps = np.arange(first, first + n, dtype=np.uint64) * GOLDEN
    return fraction(mix(streams[:, None] + steps)) + 2.0**-53


class KernelStage(Stage):
    def __init__(self, model: Model, process: KernelProcess) -> None:
        super().__init__(model, process.name)
        self._process, self._writes = process, self.declared.writes
        self._fields = sorted(n for n in self._writes if isinstance(model.state.get(n), Field))
        self.adds = (model.state.keys() & self._writes) - set(self._fields)
        if self.declared.coupling == "transport":  # which never writes to a masked cell
            self._fields = []
        self.releases = True

    def prepare(self, batch: Batch) -> None:
        batch.bound(self, self._process._bind)

    def operations(self, batch: Batch) -> Operation:
        own = batch.bound(self, self._process._bind)
        if callable(own) and not isinstance(own, Kernel):
            own = partial(self._call, batch, own)
        if batch.has_paused and self.declared.coupling == "series":
            own = self._sparing_paused(batch, own)
        own = counting_rows(
            batch, self._process, [own, batch.bound((self, "checks"), self._checks)]
        )
        resizing = [births_and_deaths(batch, name) for name in sorted(self.adds)]
        return self._process._if_due(batch, [own, resizing])

    def _call(self, batch: Batch, function: Callable[[], object]) -> None:
        words = self._process._temporary_words(batch) if self._process._words_per_row else 0
        # What goes wrong is caught by the bounds, with its cause.
        with np.errstate(all="ignore"), batch.borrowing(words, f"The work space of {self.name}"):
            function()

    def _checks(self, batch: Batch) -> list[Operation]:
        checks = [clearing_masked(batch, name) for name in self._fields]
        if not self._process._keeps_bounds(batch):
            checks += bounds_check(batch, self.name, self._writes)
        return checks

    def _sparing_paused(self, batch: Batch, operations: Operation) -> Operation:
        """A series is written for all worlds at once, so those that are paused get theirs back."""
        kept: dict[str, np.ndarray] = {}

        def keep() -> None:
            kept.update({name: batch.fields[name][batch.failed > 1] for name in self._fields})

        def restore() -> None:
            for name, values in kept.items():
                batch.fields[name][batch.failed > 1] = values

        return [keep, operations, restore]

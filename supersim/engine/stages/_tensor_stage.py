"""Run a process that works on whole torch tensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from supersim.compiler import bind
from supersim.compiler.verbs import GOLDEN, fraction, mix
from supersim.core import ModelError, suggest
from supersim.core.model import Model, Process
from supersim.engine.backends._operations import Operation
from supersim.engine.stages._stage import Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._bounds import bounds_check
from supersim.engine.state._initialisation import clearing_masked
from supersim.engine.state._mass_balance import counting_rows
from supersim.engine.state._subjects import Rows

if TYPE_CHECKING:
    import torch


class Worlds:
    """A batch of worlds as torch tensors in SI. Handed to `Process.advance`.

    `worlds["willow"]` is a field, of shape (worlds, *grid.shape). `worlds["hare.energy"]` is a
    trait, with a row for each record of every world. Neither is a copy: change them in place.
    A process that reads a species also has its `x`, `y`, `z`, `id`, `count` and `world` columns.
    With device="cuda" they are on the GPU.
    To move individuals or to make requests, set traits here and follow with an `ss.rule`.
    `len(worlds)` is their number.

    Attributes:
        time: Seconds since the start, as this step begins.
        dt: The seconds for which the process acts.
        grid: The model's `Grid`, or None.
    """

    def __init__(self, batch: Batch, process: Process) -> None:
        self._batch, self._process = batch, process
        self._declared = batch.model._declarations[process.name]
        self._read_only: list[tuple[str, torch.Tensor, int]] = []
        self._draws = 0
        self.time, self.dt = float(batch.clock[0]), float(batch.clock[1])
        self.grid = batch.model.grid

    def __len__(self) -> int:
        return self._batch.size

    def __getitem__(self, name: str) -> torch.Tensor:
        owner, _, column = name.partition(".")
        table = self._batch.tables.get(owner)
        declared = self._declared.reads | self._declared.writes
        built_in = table is not None and column in ("world", "id", "parent", "count", *table.axes)
        owners = {item.partition(".")[0] for item in declared}
        if not (name in declared or (built_in and owner in owners)):
            raise ModelError(f"{self._process.name} uses {name!r}. List it in `reads` or `writes`.")
        if table is None:
            return self._as_tensor(name, self._field(name))
        if not column:
            raise ModelError(f"A species is read by column, as in worlds['{name}.x'].")
        if column == "world":
            import torch

            return torch.as_tensor(Rows(self._batch, owner).worlds())
        return self._as_tensor(name, table[column])

    def __setitem__(self, name: str, values: torch.Tensor | np.ndarray | float) -> None:
        import torch

        if isinstance(values, np.ndarray):
            values = torch.from_numpy(values).to(self[name].device)
        self[name][...] = values

    def parameter(self, keyword: str) -> torch.Tensor:
        """One of the process's parameters, shaped to broadcast against a field.

        For individuals, index it: `worlds.parameter("cost").flatten()[worlds["hare.world"]]`.
        """
        names = self._batch.model._keywords[self._process.name]
        if keyword not in names:
            raise ModelError(
                f"{self._process.name} has no parameter {keyword!r}. {suggest(keyword, names)}"
            )
        value = self._batch.values[names[keyword]]
        values = self._field(value) if isinstance(value, str) else value
        ones = (1,) * (len(self.grid.shape) if self.grid and values.ndim == 1 else 0)
        return self._as_tensor(names[keyword], values.reshape(values.shape + ones))

    def uniform(self, subject: str) -> torch.Tensor:
        """A random number from 0 to 1 for each record of a species, or for "cells" or "worlds"."""
        known = [*self._batch.tables, "cells", "worlds"]
        if subject not in known:
            raise ModelError(f"There is no {subject!r} to draw for. {suggest(subject, known)}")
        batch, rows = self._batch, Rows(self._batch, subject)
        self._draws += 1
        stream = mix(self._batch.salt) + np.array([self._draws], np.uint64) * GOLDEN
        values = batch.zeros(int(rows.starts[-1]))
        kernel = bind(_draw, ids=rows.ids(), stream=stream, values=values)
        batch.backend.launch(kernel, len(values))
        if subject == "cells" and self.grid:
            values = values.reshape(-1, *self.grid.shape)
        return self._as_tensor("", values)

    def _field(self, name: str) -> np.ndarray:
        values = self._batch.fields[name]
        is_map = getattr(self._batch.model.state[name], "per", "") == "cell"
        cells = self.grid.shape if self.grid and is_map else ()
        return values.reshape(len(values), *cells, *values.shape[2:])

    def _as_tensor(self, name: str, values: np.ndarray) -> torch.Tensor:
        tensor = self._batch.backend.tensor(values)
        if name and name not in self._declared.writes:
            self._read_only.append((name, tensor, tensor._version))
        return tensor


def _draw(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        k.values[row] = fraction(mix(np.uint64(k.ids[row]) + k.stream[0]))
    return 0


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Batches already run on threads, and torch's own would change the last bits.

    This holds for the calling thread. Any other must call `torch.set_num_threads(1)` for itself.
    """
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class TensorStage(Stage):
    def __init__(self, model: Model, process: Process) -> None:
        super().__init__(model, process.name)
        self._process, self._writes = process, model._declarations[process.name].writes
        self._has_acted = False

    def operations(self, batch: Batch) -> Operation:
        return [
            counting_rows(batch, self._process, lambda: self._act(batch)),
            [clearing_masked(batch, name) for name in self._writes & batch.fields.keys()],
            bounds_check(batch, self.name, self._writes),
        ]

    def _act(self, batch: Batch) -> None:
        import torch

        worlds = Worlds(batch, self._process)
        torch.set_num_threads(1)  # see `one_torch_thread`; each thread has its own setting
        generator = None if self._has_acted else batch.backend.torch_rng_state()
        self._has_acted = True
        with torch.no_grad():
            self._process.advance(worlds)
        if generator is not None and not torch.equal(generator, batch.backend.torch_rng_state()):
            raise ModelError(
                f"{self.name} draws from torch's generator, which would not follow the run's seed. "
                "Use worlds.uniform(...)."
            )
        for name, tensor, version in worlds._read_only:
            if tensor._version != version:
                raise ModelError(
                    f"{self.name} changed {name!r}. It may change only the fields and traits that "
                    "it lists in `writes`."
                )

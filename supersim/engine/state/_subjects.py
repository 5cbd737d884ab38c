"""The rows that a rule runs over: the individuals of a species, the cells, or the worlds."""

from typing import Any

import numpy as np

from supersim.compiler.verbs import key_of_cell
from supersim.engine.state._batch import Batch


class Rows:
    """World w has rows `starts[w]` to `starts[w + 1]`."""

    def __init__(self, batch: Batch, subject: str) -> None:
        self.batch, self.subject, self.table = batch, subject, batch.tables.get(subject)
        self.per_world = batch.grid.size if subject == "cells" else 1
        if self.table is None:
            self.starts = np.arange(batch.size + 1) * self.per_world
            self.capacity = batch.size * self.per_world
        else:
            self.starts, self.capacity = self.table.starts, self.table.capacity

    def ids(self) -> np.ndarray:
        if self.table is not None:
            return self.table.storage("id")
        keys = key_of_cell(self.batch.keys[:, None], np.arange(self.per_world))
        return keys.view(np.int64).ravel()

    def counts(self) -> np.ndarray:
        return self.table.storage("count") if self.table else np.ones(self.capacity, np.int64)

    def worlds(self) -> Any:
        """The world of each row, as an array of the back end's."""
        starts = self.batch.backend.asarray(self.starts)
        return self.batch.backend.repeat_indices(starts[1:] - starts[:-1])

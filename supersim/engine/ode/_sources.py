"""What other processes add to a field, spread evenly over a call of that field's rate laws."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from supersim.compiler._views import Constant
from supersim.engine.state._batch import Batch


class Sources:
    """The processes act as usual between `note` and `spread`, so budgets credit them as usual."""

    def __init__(self, batch: Batch, fields: Sequence[str], changed: Sequence[str]) -> None:
        rows = batch.fields[changed[0]].size
        rates = batch.scratch(Sources, len(fields) * rows)[:-1]
        self._batch, self._rates = batch, rates.reshape(len(fields), rows)
        self._fields = [batch.fields[name].ravel() for name in fields]
        #: For `Laws`.
        self.members: dict[str, Any] = {
            "n_sources": Constant(len(fields)),
            "places": np.array([changed.index(name) for name in fields]),
            "sources": rates,
            "rows": rows,
        }

    def note(self) -> None:
        local = self._batch.backend.asarray
        for values, rates in zip(self._fields, self._rates, strict=True):
            local(rates)[:] = local(values)
        self._batch.backend.wait()

    def spread(self, dt: float) -> None:
        """Take back what was added, and make it a rate."""
        local = self._batch.backend.asarray
        for values, rates in zip(self._fields, self._rates, strict=True):
            added = local(values) - local(rates)
            local(values)[:] = local(rates)
            local(rates)[:] = added / dt
        self._batch.backend.wait()

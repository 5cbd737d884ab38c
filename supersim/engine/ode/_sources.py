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
        self._backend, self._rates = batch.backend, rates.reshape(len(fields), rows)
        self._fields = [batch.fields[name].ravel() for name in fields]
        #: For `Laws`.
        self.members: dict[str, Any] = {
            "n_sources": Constant(len(fields)),
            "places": np.array([changed.index(name) for name in fields]),
            "sources": rates,
            "rows": rows,
        }

    def note(self) -> None:
        for values, rates in zip(self._fields, self._rates, strict=True):
            self._backend.fill(rates, self._backend.asarray(values))

    def spread(self, dt: float) -> None:
        """Take back what was added, and make it a rate."""
        asarray = self._backend.asarray
        for values, rates in zip(map(asarray, self._fields), asarray(self._rates), strict=True):
            added = values - rates
            values[:], rates[:] = rates, added / dt
        self._backend.wait()

"""Matrix population models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from supersim import Grid, ModelError, Parameter
from supersim.core.model import Declaration, State
from supersim.core.units import parse_unit
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch
from supersim.extend import entries


class StageMatrix(KernelProcess):
    """Project stages by a Leslie or Lefkovitch matrix, in each cell: n ← A n.

    `matrix[i][j]` is what one of `fields[j]` adds to `fields[i]`, and becomes the parameter
    stages.FROM_to_TO. It acts every year, unless `when` names other moments.
    """

    acts_as, default_when = "pulse", "every 1 year"

    def __init__(
        self, fields: Sequence[str], matrix: Any, *, name: str = "stages", **keywords: Any
    ) -> None:
        found = entries(name, fields, matrix)
        self._stages, self._words_per_row = list(fields), len(fields) + 1
        self._links = {f"{fields[j]}_to_{fields[i]}": (fields[j], fields[i]) for i, j in found}
        self.extra_parameters = {
            keyword: Parameter("1", f"what one {source} adds to {target}", value=value, low=0)
            for (keyword, (source, target)), value in zip(
                self._links.items(), found.values(), strict=True
            )
        }
        super().__init__(name=name, **keywords)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        fields = [self._scalar(state, name) for name in self._stages]
        if len({(parse_unit(field.unit).dimension, field.per) for field in fields}) > 1:
            raise ModelError(f"{self.name} needs {', '.join(self._stages)} in one kind of unit.")
        names, per = self._stages, "world" if fields[0].per == "world" else None
        return self._declaration(state, grid, names, names, per=per, amounts=names, net=names)

    def _act(self, batch: Batch) -> None:
        projected = {name: np.zeros_like(batch.fields[name]) for name in self._stages}
        for keyword, (source, target) in self._links.items():
            projected[target] += self._value(batch, keyword) * batch.fields[source]
        for name, values in projected.items():
            batch.fields[name][...] = values

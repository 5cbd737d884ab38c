"""Several kernels over the same arrays, which a batch runs one after another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from supersim.compiler import Body, Kernel, View, engine_kernel
from supersim.engine.backends._operations import Launch, Operation
from supersim.engine.state._batch import Batch


class Passes:
    """Each is compiled when it is first called."""

    def __init__(self, batch: Batch, role: str, /, **members: Any) -> None:
        self._batch, self._view = batch, View(role, members)
        self._layout, self._frame = self._view.layout(), self._view.frame()
        self._kernels: dict[Body, Kernel] = {}

    def __getitem__(self, body: Body) -> Kernel:
        if body not in self._kernels:
            self._kernels[body] = Kernel(engine_kernel(body, self._layout), self._view, self._frame)
        return self._kernels[body]

    def launch(self, body: Body, rows: int, grain: int = 1, cost: int = 1) -> None:
        """See `Backend.launch`."""
        self._batch.backend.launch(self[body], rows, grain, cost)

    def fused(
        self, body: Body, rows: int | np.ndarray, shared: Callable[[], object], **how: Any
    ) -> Operation:
        """One kernel for all the passes, or where threads share the rows, the function `shared`."""
        if self._batch.backend.is_fine_grained:
            return shared
        return Launch(self[body], rows, shared=shared, **how)

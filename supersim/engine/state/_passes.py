"""Several kernels over the same arrays, which a batch runs one after another."""

from typing import Any

from supersim.compiler import Body, Kernel, View, engine_kernel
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

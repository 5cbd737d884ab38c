"""Long jumps of seeds, spores and larvae."""

from functools import partial
from typing import Any

import numpy as np

from supersim import Grid, Parameter
from supersim.compiler.verbs import kernel_mixture, kernel_power
from supersim.core.model import Declaration, State
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch
from supersim.fields.transport._blur import blurred


class Dispersal(KernelProcess):
    """At each moment of `when`, a share of the field jumps by a dispersal kernel.

    `kernel` is "gaussian", "exponential" or "student". The last is fat-tailed: the chance of going
    beyond r falls as r ** (-2 * tail). Jumps pass over fences and masks, and what would land in a
    masked cell stays at home, so mass is lost only at an absorbing edge. No Fourier transform is
    used, whose rounding would seed the whole map.
    """

    distance = Parameter("m", "mean length of a jump", low=0)
    share = Parameter("1", "share that jumps", value=1, low=0, high=1)
    tail = Parameter("1", "thinness of the tail of Student's kernel", value=1, low=1, high=20)
    acts_as, uses_amounts = "pulse", True
    _words_per_row = 8

    def __init__(self, field: str, *, kernel: str = "exponential", **keywords: Any) -> None:
        super().__init__(field, **keywords)
        self._power = kernel_power(kernel)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        names = [self._mapped(state, grid, self.subject).name]
        return self._declaration(state, grid, names, names, uniform=["distance", "tail"])

    def _act(self, batch: Batch) -> None:
        values, grid = batch.fields[self.subject], batch.grid
        leaving = values * self._value(batch, "share")
        kernels = np.hstack([self._value(batch, "distance"), self._value(batch, "tail")])
        kernels[batch.failed != 0] = 0
        for distance, tail in np.unique(kernels[kernels[:, 0] > 0], axis=0):
            worlds = (kernels == (distance, tail)).all(axis=1)
            spread = partial(self._spread, grid=grid, distance=distance, tail=tail)
            staying = values[worlds] - leaving[worlds]
            if grid.mask is not None:  # the kernel is symmetric, so this is the share sent there
                staying += leaving[worlds] * spread(1.0 - grid.mask.reshape(1, -1))
            values[worlds] = staying + spread(leaving[worlds])

    def _spread(self, maps: np.ndarray, grid: Grid, distance: float, tail: float) -> np.ndarray:
        shape, scale = kernel_mixture(self._power, distance, tail, len(grid.shape))
        logs = np.zeros(1)
        if self._power:  # the trapezoid rule in log G, far enough for jumps across the whole map
            across = 10 * max(np.multiply(grid.shape, grid.cell))
            lowest = min(-8 / shape - 1, 2 * np.log(scale / across) if self._power < 0 else 0)
            spacing = min(0.5 if self._power < 0 else 0.25, 0.7 / np.sqrt(shape))
            logs = np.arange(lowest, np.log(shape + 10 * np.sqrt(shape) + 30), spacing)
        weights = np.exp(shape * logs - np.exp(logs))
        total = np.zeros_like(maps)
        for log, weight in zip(logs, weights / weights.sum(), strict=True):
            total += weight * blurred(maps, grid, scale * np.exp(self._power * log))
        return total

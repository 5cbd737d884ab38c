"""Long jumps of seeds, spores and larvae."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from supersim import Grid, Parameter
from supersim.compiler.verbs import kernel_mixture, kernel_power
from supersim.core.model import Declaration, State
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch
from supersim.fields.transport._blur import GaussianSum, MapAxis, axes_of, weight_words


class Dispersal(KernelProcess):
    """At each moment of `when`, a share of the field jumps by a dispersal kernel.

    `kernel` is "gaussian", "exponential" or "student". The last is fat-tailed: the chance of going
    beyond r falls as r ** (-2 * tail). Jumps pass over fences and masks, and what would land in a
    masked cell stays at home, so mass is lost only at an absorbing edge. No Fourier transform is
    used, whose rounding would seed the whole map. The Gaussian kernel ends where it is below 1e-20
    of its peak.
    """

    distance = Parameter("m", "mean length of a jump", low=0)
    share = Parameter("1", "share that jumps", value=1, low=0, high=1)
    tail = Parameter("1", "thinness of the tail of Student's kernel", value=1, low=1, high=20)
    acts_as, uses_amounts = "pulse", True
    _words_per_row = 5

    def __init__(self, field: str, *, kernel: str = "exponential", **keywords: Any) -> None:
        super().__init__(field, **keywords)
        self._power = kernel_power(kernel)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        names = [self._mapped(state, grid, self.subject).name]
        return self._declaration(state, grid, names, names, uniform=["distance", "tail"])

    def _bind(self, batch: Batch) -> Callable[[], None]:
        grid, mask = batch.grid, batch.grid.mask

        @lru_cache(maxsize=1)
        def kept(distance: float, tail: float) -> np.ndarray:
            """The share that would land in masked cells, since the kernel is symmetric."""
            assert mask is not None
            return _kernel(self._power, distance, tail, axes_of(grid))(1.0 - mask.reshape(1, -1))

        words = weight_words(grid) + grid.size * (mask is not None)
        batch.hold(self, words, f"The work space of {self.name}")
        return partial(self._jump, batch, kept)

    def _jump(self, batch: Batch, kept: Callable[[float, float], np.ndarray]) -> None:
        values, grid = batch.fields[self.subject], batch.grid
        kernels = np.hstack([self._value(batch, "distance"), self._value(batch, "tail")])
        kernels[batch.failed != 0] = 0
        for distance, tail in {(distance, tail) for distance, tail in kernels.tolist() if distance}:
            is_own = (kernels == (distance, tail)).all(axis=1)
            worlds = slice(None) if is_own.all() else is_own
            leaving = values[worlds] * self._value(batch, "share")[worlds]
            arriving = _kernel(self._power, distance, tail, axes_of(grid))(leaving)
            if grid.mask is not None:
                arriving += leaving * kept(distance, tail)
            arriving += np.subtract(values[worlds], leaving, out=leaving)
            values[worlds] = arriving


@lru_cache(maxsize=256)
def _kernel(power: float, distance: float, tail: float, axes: tuple[MapAxis, ...]) -> GaussianSum:
    shape, scale = kernel_mixture(power, distance, tail, len(axes))
    logs = np.zeros(1)
    if power:  # the trapezoid rule in log G, far enough for jumps across the whole map
        across = 10 * max(axis.size * axis.side for axis in axes)
        lowest = min(-8 / shape - 1, 2 * np.log(scale / across) if power < 0 else 0)
        spacing = min(0.5 if power < 0 else 0.25, 0.7 / np.sqrt(shape))
        logs = np.arange(lowest, np.log(shape + 10 * np.sqrt(shape) + 30), spacing)
    weights = np.exp(shape * logs - np.exp(logs))
    return GaussianSum(axes, scale * np.exp(power * logs), weights / weights.sum())

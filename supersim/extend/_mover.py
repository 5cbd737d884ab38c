"""What the processes that keep animals moving share: the sub-steps that each needs by itself."""

from dataclasses import replace
from functools import reduce

import numpy as np

from supersim.core import ModelError
from supersim.core.model import (
    CROSSING,
    FENCE,
    PATH_RISK,
    Field,
    Levels,
    Model,
    TimeScales,
    Values,
    crossing,
)
from supersim.core.space import narrowness
from supersim.engine.rules import Rule

# The longest stride that keeps means within a few percent, as a standard deviation: over the width
# of a passage, over the distance in which a field changes, and over that between absorbing edges.
_IN_PASSAGE, _IN_FIELD, _BETWEEN_EDGES = 0.18, 0.125, 1 / 3


class Mover(Rule):
    """A rule that keeps animals moving. It takes the sub-steps that its `where` calls for."""

    acts_as = "rate"

    def declare_motion(self, levels: Levels) -> TimeScales:
        """Hook: its speed or diffusivity, in place of `declare_time_scales`."""
        raise ModelError(f"{self.name} has no `declare_motion(self, levels)` method. Write one.")

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        """Those of `declare_motion`, with the sub-steps needed to stop at the edge of `where`."""
        scales = self.declare_motion(levels)
        stopping = self._is_placed(levels.model) * crossing(scales, levels.model.grid) / CROSSING
        return replace(scales, alone=np.maximum(scales.alone, stopping))

    def needs_own_substeps(self, model: Model) -> bool:
        """Whether an animal can move out of its `where`."""
        return self._is_placed(model)

    def _is_placed(self, model: Model) -> bool:
        assert model.grid is not None
        if (condition := model._conditions.get(self.name)) is None:
            return False
        names = (clause.source for option in condition.alternatives for clause in option)
        return condition.is_placed(model.grid) or any(self._is_map(model, name) for name in names)

    def _is_map(self, model: Model, name: object) -> bool:
        item = model.state.get(name) if isinstance(name, str) else None
        return isinstance(item, Field) and item.per == "cell"


class BrownianMover(Mover):
    """A `Mover` whose strides stand for crooked paths, and so must be short near obstacles."""

    def needs_own_substeps(self, model: Model) -> bool:
        """Also if there is any obstacle, or any map that it reads."""
        grid = model.grid
        assert grid is not None
        is_walled = grid.mask is not None or self._over + FENCE in model.state
        is_plain = not (is_walled or self._maps(model) or "absorbing" in grid.boundary)
        return not is_plain or super().needs_own_substeps(model)

    def _maps(self, model: Model) -> list[str]:
        values = [model.parameters[name].value for name in model._keywords[self.name].values()]
        return [name for name in (*values, self._over + PATH_RISK) if self._is_map(model, name)]

    def diffusion_scales(
        self, levels: Levels, diffusivity: Values, rate: Values = 0.0
    ) -> TimeScales:
        """For `declare_motion`: strides that are short beside edges, passages and maps."""
        model, fence = levels.model, self._over + FENCE
        grid = model.grid
        assert grid is not None
        axes = zip(grid.shape, grid.cell, grid.boundary, strict=True)
        limits = [1 / (n * side * _BETWEEN_EDGES) for n, side, edge in axes if edge == "absorbing"]
        limits += [levels.level(name, "roughness") / _IN_FIELD for name in self._maps(model)]
        if fence in model.state:
            limits.append(levels.level(fence, "narrowness") / _IN_PASSAGE)
        elif grid.mask is not None:
            limits.append(narrowness(grid, np.zeros((1, grid.size))) / _IN_PASSAGE)
        alone = 2 * diffusivity * reduce(np.maximum, limits, 0.0) ** 2
        return TimeScales(rate, diffusivity=diffusivity, alone=alone)

"""What the processes that keep animals moving share: the sub-steps that each needs by itself."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from supersim.compiler.verbs._random import uniform
from supersim.core.model._condition import Condition, parse_condition
from supersim.core.model._model import Model
from supersim.core.model._process import Process
from supersim.core.model._state import FENCE, PATH_RISK, Field
from supersim.core.model._substeps import CROSSING, crossing
from supersim.core.model._time_scales import Levels, TimeScales, Values
from supersim.core.space._feature_size import narrowness
from supersim.engine.rules._rule import Rule
from supersim.organisms._direction import Vector

# The longest stride that keeps means within a few percent, as a standard deviation: over the width
# of a passage, over the distance in which a field changes, and over that between absorbing edges.
_IN_PASSAGE, _IN_FIELD, _BETWEEN_EDGES = 0.18, 0.125, 1 / 3


def can_hold(model: Model, process: Process, where: Any) -> bool:
    """Whether a process may apply to an animal that meets a condition."""
    species = process.subject or ""
    both = model._conditions.get(process.name, Condition(((),), frozenset()))
    if where:
        both = both.both(parse_condition(where, species, model.state, model.grid, model._steps, ""))
    traits = getattr(model.state[species], "traits", {})
    return both.can_hold([name for name, trait in traits.items() if trait.kind is not float])


def metropolis(me: Any, start: Vector, noise: Vector, before: float, after: float) -> None:
    """By chance undo a stride between unlike diffusivities (Bou-Rabee, Donev and Vanden-Eijnden).

    Without this, the density beside a sharp change is wrong even at very short strides.
    """
    if after > 0 and after != before:
        ratio, squared = before / after, noise[0] ** 2 + noise[1] ** 2 + noise[2] ** 2
        if uniform(me) >= ratio ** (2 + me._grid.deep / 2) * math.exp((1 - ratio) * squared / 2):
            me._x, me._y, me._z = start


class Mover(Rule):
    _is_rate = _is_continuous = True

    def _motion(self, levels: Levels) -> TimeScales:
        raise NotImplementedError

    def _time_scales(self, levels: Levels) -> TimeScales:
        scales = self._motion(levels)
        stopping = self._is_placed(levels.model) * crossing(scales, levels.model.grid) / CROSSING
        return replace(scales, alone=np.maximum(scales.alone, stopping))

    def _needs_substeps(self, model: Model) -> bool:
        return self._is_placed(model)

    def _is_placed(self, model: Model) -> bool:
        """Whether an animal can move out of its `where`."""
        assert model.grid is not None
        if (condition := model._conditions.get(self.name)) is None:
            return False
        names = (clause.source for option in condition.alternatives for clause in option)
        return condition.is_placed(model.grid) or any(self._is_map(model, name) for name in names)

    def _is_map(self, model: Model, name: object) -> bool:
        item = model.state.get(name) if isinstance(name, str) else None
        return isinstance(item, Field) and item.per == "cell"


class BrownianMover(Mover):
    """Its strides stand for crooked paths, so they must be short beside what those would meet."""

    def _needs_substeps(self, model: Model) -> bool:
        grid = model.grid
        assert grid is not None
        is_walled = grid.mask is not None or self._over + FENCE in model.state
        is_plain = not (is_walled or self._maps(model) or "absorbing" in grid.boundary)
        return not is_plain or super()._needs_substeps(model)

    def _maps(self, model: Model) -> list[str]:
        values = [model.parameters[name].value for name in model._keywords[self.name].values()]
        return [name for name in (*values, self._over + PATH_RISK) if self._is_map(model, name)]

    def _diffusion(self, levels: Levels, diffusivity: Values, rate: Values = 0.0) -> TimeScales:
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

"""Hunting, fishing, culling and mowing."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter
from supersim.compiler import jitable, with_own_frame
from supersim.compiler.verbs import GOLDEN, binomial_from, fraction, mix, value_at
from supersim.core.model import Declaration, State, bounds, extent
from supersim.engine.backends import Operation
from supersim.engine.stages import as_parameter, cell_of_row, on_chosen_rows
from supersim.engine.state import Batch
from supersim.hybrid.management._action import Action


class Harvest(Action):
    """Take from a species or a field, at each moment of `when`.

    It takes `fraction` of what `where` allows, such as "not is_female and age >= 2 year". It takes
    no more than `quota`, and leaves at least `above` in the whole world. Animals are taken at
    random, and their number is rounded down; a field is taken in proportion. The yield is counted
    as the events NAME.catch, such as deer.harvest.catch.

    Give at least one of the three. Each may name a field, which for `quota` and `above` must be one
    of the whole world. So a rule that is listed earlier can set the quota from a survey.

    Args:
        quota, above: Optional parameters: a number of animals, or in the unit of the field's total.
    """

    fraction = Parameter("1", "share taken", value=1, low=0, high=1)

    def __init__(self, subject: str, **keywords: Any) -> None:
        limits = {
            "quota": Parameter("1", "most that is taken", low=0),
            "above": Parameter("1", "least that is left", low=0),
        }
        self.extra_parameters = {name: limit for name, limit in limits.items() if name in keywords}
        super().__init__(subject, **keywords)
        if not self.extra_parameters and "fraction" not in keywords:
            raise ModelError(f"{self.name} needs fraction=, quota= or above=.")

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        declared = self._declaration(state, grid, [self.subject], [self.subject])
        unit = self._amount_unit(state, grid)
        for limit in self.extra_parameters:
            declared = declared.with_unit(limit, unit)
        events = {"catch": ("losses", self.subject)}
        return replace(declared, uniform=list(self.extra_parameters), events=events, is_random=True)

    def _bind(self, batch: Batch) -> Operation:
        item, rows = self._target(batch.model.state), self._rows(batch.model.state)
        none = {"quota": np.inf, "above": -np.inf}
        own: dict[str, Any] = {
            n: as_parameter(np.full((batch.size, 1), v)) for n, v in none.items()
        }
        own |= self._values(batch)
        if isinstance(item, Field):
            own["measure"] = float(extent(item, batch.model.grid)[0])
            own |= {"values": batch.fields[item.name], "floor": max(0.0, float(bounds(item)[0]))}
            return on_chosen_rows(_mow, batch, self.name, rows, **own)
        table = batch.tables[item.name]
        own["marked"] = batch.scratch("spare", table.capacity, np.int64)
        return on_chosen_rows(_cull, batch, self.name, rows, count=table.storage("count"), **own)


@jitable
def _allowed(k: Any, w: int, total: float) -> float:
    return max(0.0, min(value_at(k.quota, w, 0), total - value_at(k.above, w, 0)))


@jitable
def _share(k: Any, w: int, row: int) -> float:
    cell = cell_of_row(k, w, row) if k.fraction.per_cell else 0
    return value_at(k.fraction, w, cell) if k.chosen[row] else 0.0


def _mow(view: Any, first: int, last: int) -> int:
    k = with_own_frame(view)
    for w in range(k.worlds):
        total = wanted = 0.0
        for row in range(k.starts[w], k.starts[w + 1]):
            total += k.values[row]
            wanted += max(k.values[row] - k.floor, 0.0) * _share(k, w, row)
        allowed, wanted = _allowed(k, w, total * k.measure), wanted * k.measure
        granted = allowed / wanted if wanted > allowed else 1.0
        for row in range(k.starts[w], k.starts[w + 1]):
            taken = max(k.values[row] - k.floor, 0.0) * _share(k, w, row) * granted
            k.values[row] = max(k.values[row] - taken, k.floor) if taken > 0 else k.values[row]
    return 0


def _cull(view: Any, first: int, last: int) -> int:
    """Mark each animal by chance. If too many are marked, take a uniform sample of them."""
    k = with_own_frame(view)
    salt = mix(k.salt[0])
    for w in range(k.worlds):
        total = left = 0
        for row in range(k.starts[w], k.starts[w + 1]):
            bits, chance = mix(np.uint64(k.id[row]) + salt), _share(k, w, row)
            if k.count[row] == 1:  # what the binomial would give, without its logarithm
                k.marked[row] = (fraction(bits) >= max(chance, 1 - chance)) != (chance > 0.5)
            else:
                k.marked[row] = binomial_from(bits, k.count[row], chance)
            total, left = total + k.count[row], left + k.marked[row]
        wanted, state = int(min(left, _allowed(k, w, total) + 1e-9)), k.keys[w] + salt
        for row in range(k.starts[w], k.starts[w + 1]):
            taken = k.marked[row] if wanted == left else 0
            for seen in range(k.marked[row] if 0 < wanted < left else 0):
                state += GOLDEN
                taken += fraction(mix(state)) * (left - seen) < wanted - taken
            k.count[row] -= taken
            wanted, left = wanted - taken, left - k.marked[row]
    return 0

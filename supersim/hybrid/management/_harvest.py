"""Hunting, fishing, culling and mowing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter
from supersim.compiler import bind
from supersim.compiler.verbs import GOLDEN, binomial_from, fraction, mix
from supersim.core.model import Declaration, State, bounds, extent
from supersim.engine.stages import chosen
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

    def _bind(self, batch: Batch) -> Callable[[], None]:
        item = self._target(batch.model.state)
        if isinstance(item, Field):
            return partial(self._mow, batch, item)
        table, allowed = batch.tables[item.name], np.zeros(batch.size)
        chance = batch.scratch("tickets", table.capacity)
        kernel = bind(
            _cull,
            worlds=batch.size,
            keys=batch.keys,
            salt=batch.salt,
            starts=table.starts,
            id=table.storage("id"),
            count=table.storage("count"),
            marked=batch.scratch("spare", table.capacity, np.int64),
            chance=chance,
            allowed=allowed,
        )

        def call() -> None:
            is_open = chosen(batch, self.name, item.name)
            chance[: table.size] = self._by_row(batch, "fraction", item.name) * is_open
            allowed[:] = self._allowed(batch, table.head_counts())
            kernel()

        return call

    def _allowed(self, batch: Batch, totals: np.ndarray) -> np.ndarray:
        most = self._value(batch, "quota")[:, 0] if "quota" in self.extra_parameters else np.inf
        has_floor = "above" in self.extra_parameters
        spare = totals - self._value(batch, "above")[:, 0] if has_floor else np.inf
        return np.maximum(0, np.minimum(most, spare))

    def _mow(self, batch: Batch, field: Field) -> None:
        values, measure = batch.fields[field.name], extent(field, batch.model.grid)[0]
        is_open = chosen(batch, self.name, self._rows(batch.model.state)).reshape(values.shape)
        floor = max(0.0, bounds(field)[0])
        wanted = np.maximum(values - floor, 0) * self._value(batch, "fraction") * is_open
        allowed = self._allowed(batch, values.sum(axis=1) * measure)
        total = wanted.sum(axis=1) * measure
        taken = wanted * np.where(total > allowed, allowed / total, 1)[:, None]
        values[...] = np.where(taken > 0, np.maximum(values - taken, floor), values)


def _cull(k: Any, first: int, last: int) -> int:
    """Mark each animal by chance. If too many are marked, take a uniform sample of them."""
    salt = mix(k.salt[0])
    for w in range(k.worlds):
        left = 0
        for row in range(k.starts[w], k.starts[w + 1]):
            k.marked[row] = binomial_from(
                mix(np.uint64(k.id[row]) + salt), k.count[row], k.chance[row]
            )
            left += k.marked[row]
        wanted, state = int(min(left, k.allowed[w] + 1e-9)), k.keys[w] + salt
        for row in range(k.starts[w], k.starts[w + 1]):
            taken = k.marked[row] if wanted == left else 0
            for seen in range(k.marked[row] if 0 < wanted < left else 0):
                state += GOLDEN
                taken += fraction(mix(state)) * (left - seen) < wanted - taken
            k.count[row] -= taken
            wanted, left = wanted - taken, left - k.marked[row]
    return 0

"""Stocking, sowing and reintroduction."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from supersim import Field, Grid, ModelError, Parameter, Species
from supersim.core.model import Declaration, State, extent
from supersim.core.space import POINT, is_shapes
from supersim.engine.stages import chosen
from supersim.engine.state import Batch, release, release_columns
from supersim.hybrid.management._action import Action
from supersim.organisms import susceptibility


class Release(Action):
    """Add animals to a species, or an amount to a field, at each moment of `when`.

    They are scattered over the cells for which `where` holds. If it holds for none, nothing is
    released, so where="deer.total < 20" makes the release conditional.

    Args:
        at: The map coordinates (x, y), or in 3-D (x, y, z), at which they all go instead. Or
            shapes: points take them in turn, and over others they are scattered.
        traits: Those of the animals, such as {"age": "2 year"}.
    """

    amount = Parameter("1", "number or amount released", low=0)
    _words_per_row = 3

    def __init__(
        self,
        subject: str,
        *,
        at: Any = None,
        traits: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(subject, **keywords)
        self._sites = self._shapes("at", at) if is_shapes(at) else None
        at = None if self._sites else at
        if not isinstance(at, tuple | list | None) or not isinstance(traits, Mapping | None):
            raise ModelError(f"{self.name} takes at=(x, y) and traits={{name: value}}.")
        self._at, self._given = tuple(at or ()), dict(traits or {})

    def _rows(self, state: State) -> str:
        return "cells" if getattr(self._target(state), "per", "cell") == "cell" else "worlds"

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        item = self._target(state)
        fits = grid is not None and len(self._at) in (0, len(grid.shape))
        if (self._at or self._sites) and not (fits and self._rows(state) == "cells"):
            raise ModelError(
                f"{self.name}'s `at` needs a map, and one coordinate for each of its axes."
            )
        if self._given and isinstance(item, Field):
            raise ModelError(f"{self.name} has `traits`, but {item.name} is a field.")
        self._columns(state, grid)
        declared = self._declaration(state, grid, (), [self.subject], per="world", is_random=True)
        unit = self._amount_unit(state, grid)
        amount = replace(declared.parameters["amount"], unit=unit, whole=isinstance(item, Species))
        return replace(declared, parameters={"amount": amount})

    def _columns(self, state: State, grid: Grid | None) -> dict[str, np.ndarray]:
        item = self._target(state)
        species = item if isinstance(item, Species) else Species(item.name)
        try:
            place = dict(zip("xyz", self._at, strict=False))
            columns = release_columns(species, grid, 1, self._given | place)
            if grid and self._sites and self._sites.kinds == {POINT} and len(grid.shape) == 2:
                x, y = self._sites.points(grid).T
                columns |= release_columns(species, grid, len(x), {"x": x, "y": y})
            elif grid and self._sites:
                self._sites.cells(grid)
        except ModelError as error:
            raise ModelError(f"{self.name}: {error}") from None
        if classes := susceptibility(species, columns):
            stated = [columns[name] for name in classes if name in columns]
            columns["is_susceptible"] = ~np.any(stated, axis=0)
        return columns

    def _bind(self, batch: Batch) -> Callable[[], None]:
        return partial(self._add, batch, self._columns(batch.model.state, batch.model.grid))

    def _add(self, batch: Batch, columns: Mapping[str, np.ndarray]) -> None:
        state, grid = batch.model.state, batch.model.grid
        item = self._target(state)
        places = chosen(batch, self.name, self._rows(state)).reshape(batch.size, -1)
        if "x" in columns and (self._at or self._sites):
            cells = batch.grid._cells_at(columns)
            points = np.bincount(cells, minlength=batch.grid.size)
            places = points * places[:, cells].all(axis=1, keepdims=True)
        elif self._sites:
            places &= self._sites.cells(batch.grid).ravel()
        amounts = self._value(batch, "amount")[:, 0] * places.any(axis=1)
        if isinstance(item, Species):
            stream = f"{self.name} {batch.salt[0]}"
            release(batch, item.name, np.round(amounts), stream, columns, places)
        else:
            each = amounts / np.maximum(places.sum(axis=1), 1) / extent(item, grid)[0]
            batch.fields[item.name] += places * each[:, None]

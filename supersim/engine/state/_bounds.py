"""Mark a world as failed when a process leaves its state NaN, infinite or out of bounds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from supersim.compiler._kernels import Kernel, bind
from supersim.compiler.verbs._rows import rows_of, worlds_of
from supersim.core.model._state import Field, Species, Trait, bounds
from supersim.engine.state._batch import Batch


class BoundsCheck:
    """Watches some fields and SPECIES.TRAITs on behalf of a process."""

    def __init__(self, batch: Batch, process: str, names: Iterable[str]) -> None:
        self._batch, self._process = batch, process
        #: For each world, and last for any.
        self._wrong = batch.scratch("wrong", batch.size, np.int64)
        self._checks: list[tuple[str, Field | Trait, Kernel, np.ndarray]] = []
        for name in sorted(names):
            owner, _, trait = name.partition(".")
            item = batch.model.state[owner]
            if isinstance(item, Field):
                values = batch.fields[name]
                starts = np.arange(batch.size + 1) * values[0].size
                mask = batch.grid.mask if batch.cells_of(item) > 1 else None
                if mask is None:
                    self._add(name, item, values.reshape(-1), starts)
                else:
                    inside = mask.ravel().repeat(item.size) if item.size else mask.ravel()
                    self._add(name, item, values.reshape(-1), starts, inside.view(np.uint8))
            elif isinstance(item, Species) and trait:
                about, table = item.traits[trait], batch.tables[owner]
                if about.kind is float or (about.low, about.high) != (None, None):
                    for column in np.atleast_2d(table.storage(trait).T):
                        self._add(name, about, column, table.starts, table.storage("count"), 0)

    def __call__(self) -> None:
        for name, item, kernel, starts in self._checks:
            self._batch.backend.launch(kernel, int(starts[-1]))
            if self._wrong[-1]:
                limits = f"low={item.low}, high={item.high}"
                reason = (
                    f"{self._process} left {name} NaN, infinite or outside its bounds ({limits})"
                )
                self._batch.fail(np.flatnonzero(self._wrong[:-1]), reason)
                self._wrong[:] = 0

    def _add(
        self,
        name: str,
        item: Field | Trait,
        values: np.ndarray,
        starts: np.ndarray,
        counts: np.ndarray | None = None,
        per_world: int = 1,
    ) -> None:
        low, high = map(float, bounds(item))
        kernel = bind(
            _check,
            worlds=self._batch.size,
            failed=self._batch.failed,
            wrong=self._wrong,
            starts=starts,
            values=values,
            low=low,
            high=high,
            has_counts=int(counts is not None),
            counts=starts if counts is None else counts,
            per_world=per_world,
        )
        self._checks.append((name, item, kernel, starts))


def _check(k: Any, first: int, last: int) -> int:
    for w in worlds_of(k, first, last):
        strayed = 0
        for row in rows_of(k, w, first, last):
            strayed |= not (k.values[row] >= k.low) & (k.values[row] <= k.high)
        if not strayed or k.failed[w]:
            continue
        for row in rows_of(k, w, first, last):  # the dead and masked cells do not matter
            matters = k.has_counts == 0 or k.counts[row - k.starts[w] * k.per_world] > 0
            if matters and not k.low <= k.values[row] <= k.high:
                k.wrong[w] = k.wrong[k.worlds] = 1
    return 0

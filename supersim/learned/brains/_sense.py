"""The base class of senses, and what binds their kernels to a batch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np

from supersim import Grid, ModelError, Species
from supersim.compiler import Constant, Kernel, View, bind
from supersim.core.model import State
from supersim.core.units import parse_unit
from supersim.engine.backends import Operation
from supersim.engine.state import Batch, index


class SenseBinder:
    """What the kernels of one species' senses share in one batch."""

    def __init__(self, batch: Batch, species: str, seen: np.ndarray, shifts: np.ndarray) -> None:
        self.batch, self.table = batch, batch.tables[species]
        self.seen, self.shifts = seen, shifts
        #: What must be done before the kernels are called.
        self.refreshes: list[Operation] = []
        self.column = 0

    def kernel(self, body: Any, sense: Sense, /, **more: Any) -> Kernel:
        table = self.table
        return bind(
            body,
            worlds=self.batch.size,
            starts=table.starts,
            grid=self.batch.grid_view,
            x=table.storage("x"),
            y=table.storage("y"),
            z=table.members("z")["z"],
            east=table.storage("heading")[:, 0],
            north=table.storage("heading")[:, 1],
            may_be_blind=Constant(sense.unless is not None),
            blind=table.words[table.columns[sense.unless or "id"][0]],
            seen=self.seen,
            shifts=self.shifts,
            width=self.seen.shape[1],
            column=self.column,
            size=Constant(len(sense.inputs)),
            **more,
        )

    def source(self, name: str) -> dict[str, Any]:
        """A field's values, or the sums from which a cell's head count comes."""
        if name in self.batch.fields:
            zero = parse_unit(self.batch.model.state[name].unit).offset  # type: ignore[union-attr]
            return field_source(self.batch.fields[name], float(zero))
        census = index(self.batch, name, "cell")
        self.refreshes.append(census.updating(self.batch))
        found = {"values": census.members["before"], "edges": census.members["edges"]}
        return found | {"is_field": Constant(False), "zero": 0.0}

    def others(self, name: str) -> dict[str, Any]:
        near = index(self.batch, name, "place")
        self.refreshes.append(near.updating(self.batch))
        return {"bins": View("bins", near.members), "is_own": name == self.table.species.name}


def is_deep(grid: Grid | None) -> bool:
    return grid is not None and len(grid.shape) == 3


def field_source(values: np.ndarray, zero: float) -> dict[str, Any]:
    """What a kernel needs to read some values, less the `zero` of their unit."""
    unused = np.zeros(1, np.int32)
    return {"values": values, "edges": unused, "is_field": Constant(True), "zero": zero}


@dataclass(frozen=True)
class Sense:
    _: KW_ONLY
    #: A yes-or-no trait. While it holds, this sense gives zeros.
    unless: str | None = None
    _needs_grid = True

    @property
    def inputs(self) -> tuple[str, ...]:
        """The name of each number that it gives."""
        raise NotImplementedError

    @property
    def _needs_depth(self) -> bool:
        return False

    def __repr__(self) -> str:
        given = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        keys = sorted(given, key=lambda key: key == "unless")
        words = [f"{key}={given[key]!r}" for key in keys]
        return f"{type(self).__name__}({', '.join(words)})"

    def _with_depth(self) -> Sense:
        """What it is in a brain that goes up and down."""
        return self

    def _check_grid(self, grid: Grid | None) -> None:
        if grid is None and self._needs_grid:
            raise ModelError("the model has no grid.")
        if self._needs_depth and not is_deep(grid):
            raise ModelError("that looks up or down, and the grid is 2-D.")

    def _sources(self, species: Species, state: State) -> dict[str, str]:
        """The state that it reads, with the unit of each, once checked."""
        raise NotImplementedError

    def _units(self, species: Species, state: State) -> list[str]:
        """That of each input. By default, the unit of its first source."""
        return [next(iter(self._sources(species, state).values()), "1")] * len(self.inputs)

    def _bind(self, binder: SenseBinder) -> Iterator[Kernel]:
        raise NotImplementedError

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

"""Keep the records of a grouped species from dwindling."""

from typing import Any

import numpy as np

from supersim import Grid, Species
from supersim.compiler import Kernel, bind, jitable, with_own_frame
from supersim.compiler.verbs import cell_at, fraction, mix
from supersim.core.model import Declaration, State
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch

_MOST_TRIES = 16  # partners that a record is compared with, which keeps a crowded cell cheap


class Regroup(KernelProcess):
    """Join dwindled records in a cell, which makes a grouped species several times faster.

    A record loses its animals one at a time, so most of its life is spent nearly empty. Two are
    joined if they fit in one record and their whole-numbered and yes-or-no traits agree. Other
    traits are averaged, so the head count and every trait's total stay as they were in each cell.
    The joined record has the id and place of one of its animals, picked at random.
    """

    def __init__(self, species: str, **keywords: Any) -> None:
        super().__init__(species, **keywords)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        species = self.find_in_state(state, self.subject, Species)
        traits = {f"{species.name}.{name}": t.kind for name, t in species.traits.items()}
        averaged = {name for name, kind in traits.items() if kind is float}
        reads, writes = [species.name, *traits], [species.name, *averaged]
        return self._declaration(state, grid, reads, writes, is_random=True)

    def _bind(self, batch: Batch) -> Kernel:
        table = batch.tables[self.subject]
        lines: dict[bool, list[int]] = {True: [], False: []}
        for name in table.species.traits:
            line, kind, size = table.columns[name]
            lines[kind is float] += range(line, line + (size or 1))
        return bind(
            _regroup,
            worlds=batch.size,
            grid=batch.grid_view,
            salt=batch.salt,
            starts=table.starts,
            per_record=table.species.per_record,
            words=table.words,
            numbers=table.words.view(np.float64),
            averaged=np.array(lines[True], np.int64) * table.capacity,
            n_averaged=len(lines[True]),
            compared=np.array(lines[False], np.int64) * table.capacity,
            n_compared=len(lines[False]),
            z=table.storage(table.axes[-1]),
            latest=batch.scratch("latest", batch.grid.size, np.int32),
            earlier=batch.scratch("targets", table.capacity, np.int32),
            **{name: table.storage(name) for name in ("id", "parent", "count", "x", "y")},
        )


def _regroup(view: Any, first: int, last: int) -> int:
    k = with_own_frame(view)
    for w in range(k.worlds):
        for cell in range(k.grid.cells):
            k.latest[cell] = -1
        for row in range(k.starts[w], k.starts[w + 1]):
            cell = cell_at(k.grid, k.x[row], k.y[row], k.z[row])
            other, tries = k.latest[cell], 0
            while other >= 0 and tries < _MOST_TRIES and not _can_join(k, row, other):
                other, tries = k.earlier[other], tries + 1
            if other >= 0 and tries < _MOST_TRIES:
                _join(k, row, other)
            elif k.count[row] < k.per_record:
                k.earlier[row], k.latest[cell] = k.latest[cell], row
    return 0


@jitable
def _can_join(k: Any, row: int, other: int) -> bool:
    fits = k.count[row] + k.count[other] <= k.per_record
    for n in range(k.n_compared):
        fits &= k.words[k.compared[n] + row] == k.words[k.compared[n] + other]
    return fits


@jitable
def _join(k: Any, row: int, into: int) -> None:
    share = k.count[row] / (k.count[row] + k.count[into])
    for n in range(k.n_averaged):
        line = k.averaged[n]
        k.numbers[line + into] += share * (k.numbers[line + row] - k.numbers[line + into])
    if fraction(mix(np.uint64(k.id[row]) + mix(k.salt[0]))) < share:
        k.id[into], k.parent[into] = k.id[row], k.parent[row]
        k.x[into], k.y[into], k.z[into] = k.x[row], k.y[row], k.z[row]
    k.count[into] += k.count[row]
    k.count[row] = 0

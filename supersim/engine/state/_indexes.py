"""Indexes of a species: by cell, by place and by id. Each is rebuilt only when it is stale.

One thread builds one in a single call. A fine-grained back end launches the same passes one at a
time, and then sorts each bin into the order that one thread would have left.
"""

import math
from typing import Any, Literal, get_args

import numpy as np

from supersim.compiler import Constant, add, bind, claim, jitable
from supersim.compiler.verbs import (
    MOST_IN_BIN,
    PER_NODE,
    bin_along,
    build_tree,
    cell_at,
    crowd_of,
    is_alone,
    rows_of,
    worlds_of,
)
from supersim.engine.backends._operations import Launch, Operation, When
from supersim.engine.state._batch import Batch
from supersim.engine.state._births_and_deaths import reorder
from supersim.engine.state._passes import Passes

Kind = Literal["cell", "place", "id"]
_PER_BIN = 2  # records in a bin of the index by place, on average
_ROWS_TO_SORT = 2**15  # in one world
_STEPS_BETWEEN_SORTS = 32


class Index:
    """`members` are the arrays that kernels read it through."""

    def __init__(self, batch: Batch, name: str, kind: Kind) -> None:
        self._batch, self._kind = batch, kind
        self._table = table = batch.tables[name]
        rows = table.capacity
        self.members: dict[str, Any] = table.members("id")
        own: dict[str, Any] = {"worlds": batch.size, "count": table.storage("count")}
        if kind == "id":
            self.members["rows"] = batch.scratch((name, "ids"), 2 * rows, np.int32)
        else:
            self.members |= {
                "grid": batch.grid_view,
                **table.members("x", "y", "z"),
                # The rows in bin b are order[edges[b]:edges[b + 1]].
                "order": batch.scratch((name, kind, "order"), rows, np.int32),
                "edges": batch.scratch((name, kind, "edges"), self._bins(rows) + 2, np.int32),
            }
            own["grid"] = batch.any_grid_view
            own |= {"by_place": Constant(kind == "place"), "large": _ROWS_TO_SORT}
        if kind == "cell":  # the number of animals before each place in `order`
            self.members["before"] = batch.scratch((name, "before"), rows + 1, np.int64)
            own |= {"bin": batch.scratch("rows", rows, np.int32), "shape": table.starts}  # unread
        elif kind == "place":
            self.members |= {
                # Each world's number of bins along x, y and z, and its first bin.
                "shape": batch.scratch((name, "shape"), 4 * batch.size, np.int64),
                "bin": batch.scratch((name, "bin"), rows, np.int32),
                # Whether any bin is a tree, and the k-d trees of those that are.
                "crowded": batch.scratch((name, "crowded"), 1, np.int64),
                "boxes": batch.scratch((name, "boxes"), 6 * (rows // PER_NODE + 1)),
                "places": batch.scratch((name, "places"), rows, np.int32),
            }
        self.passes = Passes(batch, "index", **self.members | own)
        self._is_stale = table.stale[get_args(Kind).index(kind) :][:1]
        self._is_stale[0] = 1

    def _bins(self, rows: int) -> int:
        worlds, cells = self._batch.size, self._batch.grid.size
        return worlds * cells if self._kind == "cell" else worlds + rows // _PER_BIN

    def updating(self, batch: Batch) -> Operation:
        return When(self._is_stale, self._build())

    def refresh(self) -> None:
        self._batch.run(self.updating)

    def _build(self) -> Operation:
        passes, starts = self.passes, self._table.starts
        if self._kind == "id":
            return [Launch(passes[body], starts) for body in (_clear_ids, _by_id)]
        body = _by_cell if self._kind == "cell" else _by_place
        return passes.fused(body, starts, self._build_in_passes, cost=0)

    def _build_in_passes(self) -> None:
        passes, asarray, rows = self.passes, self._batch.backend.asarray, self._table.size
        bins = self._bins(rows)
        edges = asarray(self.members["edges"])[: bins + 2]
        edges[:] = 0
        if self._kind == "place":
            self.members["crowded"][0] = 0
            passes.launch(_choose_bins, self._batch.size)
        passes.launch(_count, rows)
        edges[:] = edges.cumsum(0)
        passes.launch(_fill_bins, rows)
        passes.launch(_sort_bins, bins)
        if self._kind == "place":
            passes.launch(_build_trees, bins)
        else:
            order = asarray(self.members["order"])[: int(edges[bins])]
            animals = asarray(self._table.storage("count"))[order]
            asarray(self.members["before"])[1 : len(order) + 1] = animals.cumsum(0)


def index(batch: Batch, name: str, kind: Kind) -> Index:
    return batch.bound(("index", name, kind), Index, name, kind)


def sorting_by_place(batch: Batch, name: str) -> Operation:
    """Now and then put large worlds' rows in order of place, so that neighbours share the cache."""
    if (table := batch.tables[name]).capacity < _ROWS_TO_SORT:
        return []
    is_due, step = np.zeros(1, np.int64), batch.driver.step
    sizes = {"worlds": batch.size, "starts": table.starts, "large": _ROWS_TO_SORT}
    check = bind(_is_due_to_sort, is_due=is_due, step=step, **sizes)
    return [check, When(is_due, lambda: _sort_by_place(batch, name))]


def _is_due_to_sort(k: Any, first: int, last: int) -> int:
    k.is_due[0] = k.step[0] % _STEPS_BETWEEN_SORTS == 0 and k.starts[k.worlds] >= k.large
    return 0


def _sort_by_place(batch: Batch, name: str) -> None:
    table = batch.tables[name]
    starts = batch.backend.asarray(table.starts)
    if (starts[1:] - starts[:-1]).max() < _ROWS_TO_SORT:
        return
    near = index(batch, name, "place")
    near.refresh()
    near.passes.launch(_keep_small_worlds, table.size)
    reorder(batch, name, near.members["order"][: table.size])
    table.stale[:] = 1


def _keep_small_worlds(k: Any, first: int, last: int) -> int:
    for w in worlds_of(k, first, last):
        if k.starts[w + 1] - k.starts[w] < k.large:
            for row in rows_of(k, w, first, last):
                k.order[row] = row
    return 0


def _by_cell(k: Any, first: int, last: int) -> int:
    bins = k.worlds * k.grid.cells
    _counting_sort(k, bins)
    animals = 0
    for place in range(k.edges[bins]):
        animals += k.count[k.order[place]]
        k.before[place + 1] = animals
    return 0


def _by_place(k: Any, first: int, last: int) -> int:
    k.crowded[0], bins = 0, k.worlds + last // _PER_BIN
    _choose_bins(k, 0, k.worlds)
    _counting_sort(k, bins)
    return _build_trees(k, 0, bins)


@jitable
def _counting_sort(k: Any, bins: int) -> None:
    """Of the living, by bin."""
    for b in range(bins + 2):
        k.edges[b] = 0
    _count(k, 0, k.starts[k.worlds])
    total = 0
    for b in range(2, bins + 2):
        total += k.edges[b]
        k.edges[b] = total
    _fill_bins(k, 0, k.starts[k.worlds])


@jitable
def _choose_bins(k: Any, first: int, last: int) -> int:
    """Over worlds. Bins follow each world's own density, so one index serves every radius."""
    grid = k.grid
    for w in range(first, last):
        most = max(1, (k.starts[w + 1] - k.starts[w]) // _PER_BIN)
        nz = 1
        if grid.deep:
            cube = (grid.x.length * grid.y.length * grid.z.length / most) ** (1 / 3)
            nz = max(1, min(most, int(grid.z.length / cube)))
        ny = max(1, min(most // nz, int(math.sqrt(most / nz * grid.y.length / grid.x.length))))
        k.shape[4 * w], k.shape[4 * w + 1], k.shape[4 * w + 2] = max(1, most // (nz * ny)), ny, nz
        k.shape[4 * w + 3] = k.starts[w] // _PER_BIN + w
    return 0


@jitable
def _count(k: Any, first: int, last: int) -> int:
    grid, alone = k.grid, is_alone(k, first, last)
    for w in worlds_of(k, first, last):
        if k.by_place:
            nx, ny, nz = k.shape[4 * w], k.shape[4 * w + 1], k.shape[4 * w + 2]
            base = k.shape[4 * w + 3]
            for row in rows_of(k, w, first, last):
                layer = bin_along(grid.z, nz, k.z[row]) if grid.deep else 0
                line = layer * ny + bin_along(grid.y, ny, k.y[row])
                k.bin[row] = base + line * nx + bin_along(grid.x, nx, k.x[row])
        else:
            for row in rows_of(k, w, first, last):
                k.bin[row] = w * grid.cells + cell_at(grid, k.x[row], k.y[row], k.z[row])
    for row in range(first, last):
        add(k.edges, k.bin[row] + 2, int(k.count[row] > 0), alone)
    return 0


@jitable
def _fill_bins(k: Any, first: int, last: int) -> int:
    alone = is_alone(k, first, last)
    for row in range(first, last):
        if k.count[row] > 0:
            k.order[add(k.edges, k.bin[row] + 1, 1, alone)] = row
    return 0


def _sort_bins(k: Any, first: int, last: int) -> int:
    """Over bins: sort their rows (Shell 1959)."""
    order = k.order
    for b in range(first, last):
        begin, end = k.edges[b], k.edges[b + 1]
        gap = end - begin
        while gap > 1:
            gap = max(1, gap * 4 // 9)
            for place in range(begin + gap, end):
                row, to = order[place], place
                while to >= begin + gap and row < order[to - gap]:
                    order[to] = order[to - gap]
                    to -= gap
                order[to] = row
    return 0


@jitable
def _build_trees(k: Any, first: int, last: int) -> int:
    for b in range(first, last):
        if k.edges[b + 1] - k.edges[b] > MOST_IN_BIN:
            k.crowded[0] = 1
            build_tree(crowd_of(k, b))
    return 0


def _clear_ids(k: Any, first: int, last: int) -> int:
    for slot in range(2 * first, 2 * last):
        k.rows[slot] = -1
    return 0


def _by_id(k: Any, first: int, last: int) -> int:
    """A hash table for each world, half full, with linear probing."""
    alone = is_alone(k, first, last)
    for w in worlds_of(k, first, last):
        start = k.starts[w]
        size = 2 * (k.starts[w + 1] - start)
        for row in rows_of(k, w, first, last):
            if k.count[row] > 0:
                slot = (k.id[row] >> 1) % size
                while claim(k.rows, 2 * start + slot, row - start, alone) >= 0:
                    slot = slot + 1 if slot + 1 < size else 0
    return 0

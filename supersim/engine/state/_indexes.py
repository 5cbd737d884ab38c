"""Indexes of a species: by cell, by place and by id. Each is rebuilt only when it is stale.

Those by cell and by place are counting sorts, in which each thread takes a range of bins. A
fine-grained back end has its threads take rows, and then sorts each bin into the same order.
"""

import math
from typing import Any, Literal, get_args

import numpy as np

from supersim.compiler import LANES, Constant, Value, add, bind, claim, jitable
from supersim.compiler.verbs import (
    MOST_IN_BIN,
    PER_NODE,
    bin_at,
    build_tree,
    cell_at,
    crowd_of,
    is_alone,
    rough,
    rows_of,
    worlds_of,
)
from supersim.engine.backends._operations import Launch, Operation, Store, When
from supersim.engine.state._batch import Batch
from supersim.engine.state._births_and_deaths import reorder
from supersim.engine.state._passes import Passes

Kind = Literal["cell", "place", "id"]
_THINNESS = 4  # a bin of the index by place is this many times as high as it is wide
_BLOCK = 256  # rows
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
                "order": batch.scratch(
                    (name, kind, "order"), rows + LANES, np.int32, is_zero=False
                ),
                "edges": batch.scratch((name, kind, "edges"), self._bins(rows) + 2, np.int32),
            }
            own["grid"] = batch.any_grid_view
            own |= {"by_place": Constant(kind == "place"), "large": _ROWS_TO_SORT}
        if kind == "cell":  # the number of animals before each place in `order`
            self.members["before"] = batch.scratch((name, "before"), rows + 1, np.int64)
            own["bin"] = batch.scratch("rows", rows, np.int32, is_zero=False)
            own["shape"] = table.starts  # unread
        elif kind == "place":
            # The number of bins along x in each world, then along y, then along z.
            own["shape"] = shape = batch.scratch((name, "shape"), 3 * batch.size, np.int64)
            own["has_crowd"] = self._has_crowd = batch.zeros(1, np.int64)
            for n, axis in enumerate("xyz"):
                key = name, "rough", min(n, len(table.axes) - 1)  # positions, in order of place
                self.members[f"rough_{axis}"] = batch.scratch(key, rows + LANES, np.int32)
                self.members[f"n{axis}"] = Value(shape[n * batch.size :], "world")
            self.members |= {
                "first": Value(table.starts, "world"),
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
        return worlds * cells if self._kind == "cell" else worlds + rows

    def updating(self, batch: Batch) -> Operation:
        return When(self._is_stale, self._build())

    def refresh(self) -> None:
        self._batch.run(self.updating)

    def _build(self) -> Operation:
        passes, starts = self.passes, self._table.starts
        if self._kind == "id":
            return [Launch(passes[body], starts) for body in (_clear_ids, _by_id)]
        sorting = passes.fused(_index_at_once, starts, self._build_in_passes)
        if self._kind == "cell":
            return sorting
        return [Store(self.members["crowded"], 0), sorting, When(self._has_crowd, self._add_trees)]

    def _build_in_passes(self) -> None:
        passes, backend, rows = self.passes, self._batch.backend, self._table.size
        bins = self._bins(rows)
        if self._kind == "place":
            passes.launch(_choose_bins, self._batch.size)
        passes.launch(_find_bins, rows)
        if not backend.is_fine_grained:
            passes.launch(_arrange, bins)
            return
        edges = backend.asarray(self.members["edges"])[: bins + 2]
        edges[:] = 0
        passes.launch(_count, rows)
        edges[:] = edges.cumsum(0)
        passes.launch(_fill_bins, rows)
        passes.launch(_sort_bins, bins)
        if self._kind == "place":
            self._has_crowd[0] = 1  # perhaps
            passes.launch(_copy_positions, int(edges[bins]))
        else:
            order = backend.asarray(self.members["order"])[: int(edges[bins])]
            animals = backend.asarray(self._table.storage("count"))[order]
            backend.asarray(self.members["before"])[1 : len(order) + 1] = animals.cumsum(0)

    def _add_trees(self) -> None:
        """Most models never need them, and so never wait for this kernel to compile."""
        self.passes.launch(_build_trees, self._bins(self._table.size))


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


def _index_at_once(k: Any, first: int, last: int) -> int:
    if k.by_place:
        _choose_bins(k, 0, k.worlds)
    _find_bins(k, 0, last)
    return _arrange(k, 0, k.worlds + last if k.by_place else k.worlds * k.grid.cells)


@jitable
def _choose_bins(k: Any, first: int, last: int) -> int:
    """Over worlds. Each has about a bin for each record, so one index serves every radius."""
    grid = k.grid
    for w in range(first, last):
        most, nz = max(1, k.starts[w + 1] - k.starts[w]), 1
        if grid.deep:
            side = (grid.x.length * grid.y.length * grid.z.length * _THINNESS / most) ** (1 / 3)
            nz = max(1, min(most, int(grid.z.length / side)))
        lines = math.sqrt(most / (nz * _THINNESS) * grid.y.length / grid.x.length)
        ny = max(1, min(most // nz, int(lines)))
        k.shape[w], k.shape[k.worlds + w], k.shape[2 * k.worlds + w] = most // (nz * ny), ny, nz
    return 0


@jitable
def _find_bins(k: Any, first: int, last: int) -> int:
    """The dead are in none."""
    grid = k.grid
    for w in worlds_of(k, first, last):
        if k.by_place:
            shape = k.shape[w], k.shape[k.worlds + w], k.shape[2 * k.worlds + w]
            base = k.starts[w] + w
            for row in rows_of(k, w, first, last):
                b = base + bin_at(grid, shape, k.x[row], k.y[row], k.z[row])
                k.bin[row] = b | -(k.count[row] <= 0)
        else:
            for row in rows_of(k, w, first, last):
                b = w * grid.cells + cell_at(grid, k.x[row], k.y[row], k.z[row])
                k.bin[row] = b | -(k.count[row] <= 0)
    return 0


@jitable
def _counting_sort(k: Any, first: int, last: int) -> tuple[int, int, int]:
    """Of the rows in a range of bins. Returns their range of places, and each bin's size, or-ed."""
    for b in range(first, last):
        k.edges[b + 1] = 0
    begin = end = _tally(k, first, last, False)
    sizes = 0
    for b in range(first, last):
        size = k.edges[b + 1]
        k.edges[b + 1], end, sizes = end, end + size, sizes | size
    _tally(k, first, last, True)
    return begin, end, sizes


@jitable
def _tally(k: Any, first: int, last: int, fills: bool) -> int:
    """Add each row of a range of bins to its bin's edge. Returns how many are in earlier bins.

    Rows are roughly in order of world and place, so most blocks of another thread's are skipped.
    """
    rows, earlier, span = k.starts[k.worlds], 0, np.uint32(last - first)
    for begin in range(0, rows, _BLOCK):
        end, has_any = min(begin + _BLOCK, rows), np.uint32(k.bin[begin] - first) < span
        for row in range(begin, begin if has_any else end):
            has_any |= np.uint32(k.bin[row] - first) < span
        for row in range(begin, end if first and not fills else begin):
            earlier += int(np.uint32(k.bin[row]) < np.uint32(first))
        for row in range(begin, end if has_any else begin):
            if np.uint32(k.bin[row] - first) < span:
                place = add(k.edges, k.bin[row] + 1, 1, True)
                if fills:
                    k.order[place] = row
    return earlier


@jitable
def _arrange(k: Any, first: int, last: int) -> int:
    """Over bins."""
    begin, end, sizes = _counting_sort(k, first, last)
    if k.by_place:
        if sizes >= MOST_IN_BIN:
            k.has_crowd[0] = 1
        return _copy_positions(k, begin, end)
    animals = 0
    for row in range(k.starts[k.worlds] if first else 0):
        animals += k.count[row] * (0 <= k.bin[row] < first)
    for place in range(begin, end):
        animals += k.count[k.order[place]]
        k.before[place + 1] = animals
    return 0


@jitable
def _copy_positions(k: Any, first: int, last: int) -> int:
    """Over places."""
    grid = k.grid
    for place in range(first, last):
        row = k.order[place]
        k.rough_x[place], k.rough_y[place] = rough(grid.x, k.x[row]), rough(grid.y, k.y[row])
        if grid.deep:
            k.rough_z[place] = rough(grid.z, k.z[row])
    return 0


def _count(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        if k.bin[row] >= 0:
            add(k.edges, k.bin[row] + 2, 1, False)
    return 0


def _fill_bins(k: Any, first: int, last: int) -> int:
    for row in range(first, last):
        if k.bin[row] >= 0:
            k.order[add(k.edges, k.bin[row] + 1, 1, False)] = row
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


def _build_trees(k: Any, first: int, last: int) -> int:
    for b in range(first, last):
        if k.edges[b + 1] - k.edges[b] > MOST_IN_BIN:
            k.crowded[0] = 1
            build_tree(crowd_of(k, b))
            _copy_positions(k, k.edges[b], k.edges[b + 1])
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

"""Kernels of whole-batch processes over the records, cells or worlds that `where=` chooses."""

from typing import Any

import numpy as np

from supersim.compiler import Body, bind, jitable
from supersim.compiler.verbs import cell_at, fraction, key_of_cell, mix
from supersim.engine.backends._operations import Operation
from supersim.engine.stages._selection import selection
from supersim.engine.state._batch import Batch
from supersim.engine.state._subjects import Rows


def on_chosen_rows(
    body: Body, batch: Batch, process: str, subject: str, /, **members: Any
) -> list[Operation]:
    """Fill `chosen`, and call the kernel once on the host. It also has `worlds` and `starts`."""
    rows = Rows(batch, subject)
    chosen = batch.scratch("chosen", rows.capacity, np.uint8)
    unread = {"starts": rows.starts, "id": rows.starts, **dict.fromkeys("xyz", batch.clock)}
    kernel = bind(
        body,
        worlds=batch.size,
        chosen=chosen,
        failed=batch.failed,
        keys=batch.keys,
        salt=batch.salt,
        grid=batch.any_grid_view,
        is_species=int(rows.table is not None),
        **rows.table.members("id", "x", "y", "z") if rows.table else unread,
        **members,
    )
    return [*selection(batch, process, subject, chosen), kernel]


@jitable
def cell_of_row(k: Any, w: int, row: int) -> int:
    if k.is_species:
        return cell_at(k.grid, k.x[row], k.y[row], k.z[row])
    return row - k.starts[w]


@jitable
def uniform_of_row(k: Any, w: int, row: int) -> float:
    """The number that `row_uniforms` gives it."""
    key = np.uint64(k.id[row]) if k.is_species else key_of_cell(k.keys[w], row - k.starts[w])
    return fraction(mix(mix(key + mix(k.salt[0])))) + 2.0**-53

"""Where the young of a grouped species go, so that their number is true and their records few.

If no trait could tell the young from their mothers, they join those. Other young are pooled within
a cell, and groups that are still small across the world. A pool goes to one of its mothers, drawn
in proportion to her young, so every place and every inherited trait keeps its mean share.
"""

from typing import Any

import numpy as np

from supersim.compiler import jitable
from supersim.compiler.verbs import cell_at, fraction, mix, name_key
from supersim.engine.backends._operations import Launch, Operation
from supersim.engine.state._batch import Batch
from supersim.engine.state._passes import Passes

_POOL = np.uint64(name_key("pool"))


def pool_offspring(batch: Batch, name: str) -> Operation:
    """Change a table's `count` and `_young` columns, and keep their sum in each world."""
    if (table := batch.tables[name]).species.per_record == 1:
        return []
    kernel = _passes(batch, name)[_pool_offspring]
    return Launch(kernel, batch.size, cost=table.capacity // (2 * batch.size) + 1)


def _passes(batch: Batch, name: str) -> Passes:
    table = batch.tables[name]
    # A mean over the last step, such as a ration, says nothing of the animal.
    own = {f"_{n}" for n, trait in table.species.traits.items() if not trait.inherit}
    return Passes(
        batch,
        "offspring",
        worlds=batch.size,
        grid=batch.any_grid_view,
        salt=batch.salt,
        per_record=table.species.per_record,
        are_alike=int(own <= set(table.step_sums)),
        young=table.storage("_young"),
        pools=batch.scratch("pools", batch.size * batch.grid.size, np.int32),
        **table.members("id", "count", "x", "y", "z"),
    )


def _pool_offspring(k: Any, first: int, last: int) -> int:
    """Over worlds."""
    salt = mix(k.salt[0] ^ _POOL)
    for w in range(first, last):
        begin, end, pool = k.starts[w], k.starts[w + 1], -1
        for row in range(begin, end):
            if k.young[row]:
                k.pools[_place(k, w, row)] = -1
                if k.are_alike and k.count[row] > 0:
                    total = k.count[row] + k.young[row]
                    k.count[row] = total // ((total - 1) // k.per_record + 1)
                    k.young[row] = total - k.count[row]
        for row in range(begin, end):
            if 0 < k.young[row] < k.per_record:
                place = _place(k, w, row)
                k.pools[place] = _pooled(k, row, k.pools[place], salt)
        for row in range(begin, end):
            if 0 < 2 * k.young[row] < k.per_record:
                pool = _pooled(k, row, pool, ~salt)
    return 0


@jitable
def _place(k: Any, w: int, row: int) -> int:
    return w * k.grid.cells + cell_at(k.grid, k.x[row], k.y[row], k.z[row])


@jitable
def _pooled(k: Any, row: int, pool: int, salt: Any) -> int:
    """Join two rows' young if one record holds them. Returns the row that has room for more."""
    if pool < 0:
        return row
    total = k.young[row] + k.young[pool]
    if total > k.per_record:
        return row if k.young[row] < k.young[pool] else int(pool)
    is_hers = fraction(mix(np.uint64(k.id[row]) + salt)) * total < k.young[row]
    k.young[row], k.young[pool] = total * is_hers, total * (not is_hers)
    return row if is_hers else int(pool)

"""The columns that hold one kind of request for one target, bound to the kernel that settles it."""

import dis
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from supersim.compiler import VECTOR, Constant, Local, Value, View, bind
from supersim.compiler.verbs import PER_NODE, name_key, rows_of, worlds_of
from supersim.core.model import Field, bounds, extent
from supersim.engine.backends._operations import Launch, Operation, Store
from supersim.engine.rules import _catching, _competition
from supersim.engine.rules._queues import queues_view
from supersim.engine.state._indexes import index
from supersim.engine.state._passes import Passes
from supersim.engine.state._subjects import Rows
from supersim.engine.state._table import Table
from supersim.engine.state._words import fill_words

_COLUMNS = {"hunt": ("at",), "catch": ("at", "reach", "first", "x", "y", "z")}
_TYPES = {"cell": np.int32, "first": np.int64}
_ROWS_TO_SHARE = 2**16
_CELLS_TO_PREFETCH = 2**16  # in one world. Fewer stay in a core's cache.
#: For requests of a field.
_SERVICES = dict.fromkeys(("eat", "deposit"), _competition.add_up_by_cell)
_SERVICES |= dict.fromkeys(("seize", "hunt"), _competition.serve_in_turn)


class Requests:
    """Requests such as ("eat", "willow") from the rows of one subject.

    Args:
        number: Tells apart the requests that are open at once.
        got: Where the outcome is added.
        clears: Whether it first sets `got` to zero.
        has_dead: Whether the dead may have rows by the time that they are settled.
        codes: Of the rule and its helpers.
    """

    def __init__(
        self,
        rows: Rows,
        verb: str,
        target: str,
        number: int,
        got: np.ndarray,
        clears: bool,
        *,
        has_dead: bool,
        codes: Iterable[CodeType],
    ) -> None:
        batch, item = rows.batch, rows.batch.model.state[target]
        cells = batch.cells_of(item) if isinstance(item, Field) else batch.grid.size
        lacks_times = verb == "hunt" and not any(map(_may_give_times, codes))
        length = rows.capacity + VECTOR
        columns = {
            name: batch.scratch(
                ("request", number, name), length, _TYPES.get(name, float), is_zero=False
            )
            for name in ("amount", "cell", *_COLUMNS.get(verb, ()) * (not lacks_times))
        }
        self._cleared = {name: columns[name] for name in ("amount", "cell")}
        blank = {name: Value(c, writable=True, is_blank=True) for name, c in columns.items()}
        shape = {"cells": cells, "is_local": Constant(cells > 1)}
        shape |= {"at": Local()} if lacks_times else {}
        #: What the verb writes to.
        self.view = View(f"request {number}", blank | shape, loaded=True)

        self._batch, self._rows, self._verb = batch, rows, verb
        self._block = 4 if batch.backend.is_fine_grained else 64
        self._got = got if clears else None
        self._prey = prey = batch.tables.get(target)
        members = {
            "worlds": batch.size,
            "starts": rows.starts,
            "request": View("request", columns),
            "count": rows.counts(),
            "got": got,
            "prey_starts": prey.starts if prey else rows.starts,
            "is_grouped": Constant(rows.table is not None and rows.table.species.per_record > 1),
            "has_dead": Constant(has_dead),
            "is_large": Constant(cells >= _CELLS_TO_PREFETCH),
            "clears": int(clears),
            "hunts": Constant(prey is not None),
            "gives": Constant(verb == "deposit"),
            "is_cannibal": Constant(prey is not None and prey is rows.table),
        }
        #: Sums come out the same in one plain pass, which one thread does faster than any queue.
        self._is_plain = verb in ("eat", "deposit") and not batch.backend.is_fine_grained
        if isinstance(item, Field):
            members |= {
                "stock": batch.fields[target],
                "measure": extent(item, batch.model.grid)[0],
                "floor": float(bounds(item)[0]),
                "cells": batch.size * cells,
            }
            if verb == "eat" and self._is_plain:
                members["demand"] = batch.scratch("demand", batch.size * cells)
        if not self._is_plain:
            heads = 0 if verb == "catch" else batch.size * cells
            queues = queues_view(batch, rows.subject, rows.capacity, heads, columns.get("at"))
            members |= {
                "queues": queues,
                "block": Constant(self._block),
                "leaders": batch.scratch("leaders", rows.capacity // self._block + 1, np.int64),
                "id": rows.ids(),
                "salt": batch.salt,
                "purpose": name_key(f"{verb} {target}") >> 1,
            }
            # CUDA types the branches that a flag rules out, so their members need stand-ins.
            unused = {"victims": queues, "first_count": members["count"]}
            members = unused | {"stock": got, "floor": 0.0} | members
        if prey is not None:
            members |= self._prey_members(target, prey)
        self._passes = Passes(batch, "requests", **members)

    def _prey_members(self, name: str, prey: Table) -> dict[str, Any]:
        batch = self._batch
        if self._verb == "catch":
            self._index = index(batch, name, "place")
            return {
                "prey": View("prey", {"count": prey.storage("count")}),
                "bins": View("bins", self._index.members),
                "tops": batch.scratch("tops", self._rows.capacity, np.int32),
                "alive": batch.scratch("alive", prey.capacity // PER_NODE + 1, np.int64),
            }
        owner = (name, "as prey") if prey is self._rows.table else name
        victims = queues_view(
            batch, owner, prey.capacity, batch.size * batch.grid.size, are_prey=True
        )
        columns = {
            "worlds": batch.size,
            "grid": batch.any_grid_view,
            **prey.members("id", "count", "x", "y", "z"),
            "cell": batch.scratch("rows", prey.capacity, np.int32, is_zero=False),
            "is_grouped": Constant(prey.species.per_record > 1),
        }
        counts = batch.scratch("first_count", prey.capacity * (prey is self._rows.table), np.int64)
        return {"prey": View("prey", columns), "victims": victims, "first_count": counts}

    def clearing(self, skips_rows: bool) -> Launch:
        """Before the rule, for the rows that it leaves out: any, or those of stopped worlds."""
        batch, starts = self._batch, self._rows.starts
        worlds = {"worlds": batch.size, "starts": starts, "failed": batch.failed}
        kernel = bind(_clear, skips_rows=int(skips_rows), **worlds, **self._cleared)
        return Launch(kernel, starts, cost=0)

    def settling(self) -> Iterator[Operation]:
        passes, prey, starts = self._passes, self._prey, self._rows.starts
        if self._got is not None and (self._is_plain or self._verb == "catch"):
            yield fill_words(self._got, 0, starts)
        if self._is_plain:
            body = _competition.share if self._verb == "eat" else _competition.deposit
            # Each thread walks every row, which pays only if they lie in order of place.
            yield Launch(passes[body], starts, cost=int(self._rows.capacity >= _ROWS_TO_SHARE))
        elif self._verb == "catch":
            yield self._index.updating(self._batch)
            yield Launch(passes[_catching.aim], starts)
            yield Launch(passes[_catching.catch_in_reach], self._batch.size)
        else:
            more = prey.starts if prey else None
            yield passes.fused(_competition.settle_at_once, starts, self._in_passes, more=more)
        if prey:
            yield Store(prey.stale, 1)

    def _in_passes(self) -> None:
        passes, prey, rows = self._passes, self._prey, self._rows.starts.item(-1)
        passes.launch(_competition.empty_all, 1)
        if prey:
            passes.launch(_competition.list_prey, prey.size)
        passes.launch(_competition.enqueue, rows, self._block)
        serve = _competition.hunt_in_cells if prey else _SERVICES[self._verb]
        passes.launch(serve, rows, self._block)


@lru_cache(1024)
def _may_give_times(code: CodeType) -> bool:
    """Whether any call could be to `hunt` with `at`, which is its fourth argument."""
    calls = (step for step in dis.get_instructions(code) if step.opname.startswith("CALL"))
    return any(isinstance(names, tuple) and "at" in names for names in code.co_consts) or any(
        call.opname == "CALL_FUNCTION_EX" or (call.arg or 0) >= 4 for call in calls
    )


def _clear(k: Any, first: int, last: int) -> int:
    for w in worlds_of(k, first, last):
        if k.skips_rows or k.failed[w]:
            for row in rows_of(k, w, first, last):
                k.amount[row], k.cell[row] = 0.0, 0
    return 0

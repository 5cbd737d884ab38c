"""Build `me`, `p`, `world` and `got` over a batch's arrays, for one function of a rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Mapping
from typing import Any

import numpy as np

from supersim.compiler import Alias, Computed, Constant, Local, Value, View, verbs
from supersim.core.model import FENCE, PATH_RISK, Field, Process, Species, bounds, extent
from supersim.engine.backends._operations import Operation
from supersim.engine.rules._halos import Halos
from supersim.engine.rules._lines import line_processes, lines_view, path_deaths
from supersim.engine.rules._requests import Requests
from supersim.engine.rules._usage import Usage
from supersim.engine.stages._selection import age_slack
from supersim.engine.state._batch import Batch
from supersim.engine.state._indexes import index
from supersim.engine.state._measure import totals_in_si
from supersim.engine.state._subjects import Rows
from supersim.engine.state._table import Table
from supersim.engine.state._words import copy_words, fill_words

_TILE = 1024  # cells, whose indexes are looked up, since vectors cannot divide whole numbers


def parameters_view(batch: Batch, process: Process, table: Table | None = None) -> View:
    """`p`. A parameter that names a field is read in the row's cell."""
    found: dict[str, Any] = {}
    for keyword, name in batch.model._keywords[process.name].items():
        value = batch.values[name]
        if not isinstance(value, str):
            found[keyword] = Value(value, "world")
        elif table is not None and value in table.species.traits:
            found[keyword] = Value(table.storage(value), may_overlap=True)
        else:
            found[keyword] = field_value(batch, value)._replace(may_overlap=True)
    if table is not None:
        found["_is_mapped"] = Constant(any(value.by == "cell" for value in found.values()))
        found["_age_slack"] = age_slack(batch.model, process.name, table.species.name)
    return View("p", found | process._members(batch), loaded=True)


def field_value(batch: Batch, name: str) -> Value:
    values = batch.fields[name]
    return Value(values.reshape(-1), "cell" if values.shape[1] > 1 else "world")


class RuleViews:
    """The views, and what must be refreshed before each call so that they are true."""

    def __init__(
        self,
        rows: Rows,
        used: Usage,
        requests: Mapping[tuple[str, str], Requests],
        has_dead: bool,
        faults: np.ndarray,
        debug: bool,
        is_selective: bool,
    ) -> None:
        batch, subject = rows.batch, rows.subject
        self._batch, self._rows, self._used = batch, rows, used
        self._requests, self._has_dead = requests, has_dead
        self._changed = {used.own[name] for name in used.written}
        self._grid = batch.grid_view if used.meets_edges else batch.any_grid_view
        if subject == "cells":  # each asks whether it is masked, in a loop that should vectorise
            masked = batch.grid_view.members["masked"]
            self._grid = View("grid", self._grid.members | {"masked": masked})
        self.over = "individuals" if rows.table else subject
        if subject == "cells" and (debug or used.needs_position):
            self.over = "lines"
        self.halos, self._faults, self._is_selective = None, faults, is_selective
        if subject == "cells" and not (debug or batch.backend.is_fine_grained):
            maps = [name for name in dict.fromkeys(used.seen.values()) if self._is_map(name)]
            if maps and any(verb is verbs.beside for verb, _ in used.analysis.calls):
                self.halos = Halos(batch, maps)
        self.refreshes: list[Operation] = []
        #: What enters the deaths on paths in the mass balance, after each call.
        self.count_kills: Callable[[], None] | None = None
        self.me = self._me(subject)
        self.world = self._world()

    def _is_map(self, name: str) -> bool:
        values = self._batch.fields.get(name)
        return values is not None and values.ndim == 2 and values.shape[1] > 1

    def _me(self, subject: str) -> View:
        batch, used, table = self._batch, self._used, self._rows.table
        found: dict[str, Any] = {"_stream": Local("uint64"), "_fault": Local("int64")}
        found |= {"_grid": self._grid, "_count": Constant(1), "per_record": Constant(1)}
        if table is not None:
            found |= self._individual(table)
        elif subject == "cells":
            found |= {
                **dict.fromkeys(("cell", "_cell"), Computed(verbs.own_cell, "int64")),
                "_key": Local("uint64"),
                "_acts": Computed(verbs.is_habitable, "bool"),
            }
            found |= self._position() if self.over == "lines" else {}
            if self.halos and self._is_selective:  # see `keep_slow_branches`
                found["_skips"] = Constant(True)
        else:
            found |= {"_key": Value(batch.keys), "_cell": Constant(0)}
            found["_fault"] = Value(self._faults, writable=True, is_blank=True)
            found |= {"cell": Constant(0)} if batch.grid.size == 1 else {}
        if subject != "worlds":
            found |= self._map_coordinates(used.analysis.names(0))
        for name, real in used.own.items():
            values = table.storage(real) if table else _by_row(batch.fields[real])
            found[name] = member = _member(f"me.{name}", values, writable=name in used.written)
            about = table.species.traits[real] if table else batch.model.state[real]
            if isinstance(member, Value) and member.writable and not isinstance(about, Species):
                found[name] = member._replace(bounds=bounds(about))
        return View("me", found, loaded=True)

    def _position(self) -> dict[str, Any]:
        """Of a cell, from the indexes that the loop over lines gives it."""
        depths = ("_z", "z") if len(self._batch.grid.shape) == 3 else ("_z",)
        *_, height, width = self._batch.grid.shape
        height = min(height, 4 * math.ceil(_TILE / 4 / width) if width < _TILE else 1)
        lines, columns = np.indices((height, width)).reshape(2, -1)
        return {
            "_tile": View("tile", {"height": height, "lines": lines, "columns": columns}),
            **dict.fromkeys(("_i", "_j", "_k"), Local("int64")),
            "x": Computed(verbs.centre_x),
            "y": Computed(verbs.centre_y),
            **dict.fromkeys(depths, Computed(verbs.centre_z)),
            "_grid": self.halos.grid if self.halos else self._grid,
        }

    def _map_coordinates(self, named: Container[str]) -> dict[str, Any]:
        corner = dict(zip("xyz", self._batch.grid.origin, strict=False))
        used = (name for axis in corner if (name := f"map_{axis}") in named)
        found: dict[str, Any] = {name: Computed(getattr(verbs, name)) for name in used}
        return found and found | {"_corner": View("corner", corner)}

    def _individual(self, table: Table) -> dict[str, Any]:
        used, name, per_record = self._used, table.species.name, table.species.per_record
        found: dict[str, Any] = {
            "_z": Local(),
            **{f"_{axis}": Value(table.storage(axis), writable=used.moves) for axis in table.axes},
            **{axis: Alias(f"_{axis}") for axis in table.axes},
            "id": Value(table.storage("id")),
            "parent": Value(table.storage("parent")),
            "_count": Value(table.storage("count"), writable=used.dies or used.moves),
            "count": Alias("_count", "int64"),
            "per_record": Constant(1) if per_record == 1 else per_record,
            **dict.fromkeys(("cell", "_cell"), Computed(verbs.cell_under, "int64")),
            "_key": Alias("id", "uint64"),
            "_acts": Computed(verbs.is_alive, "bool") if self._has_dead else Constant(True),
        }
        if per_record == 1 and not (used.dies or self._has_dead):
            found["_count"] = Local("int64", writable=used.moves, start=1)
        if used.moves:
            fields, nothing = self._batch.fields, np.zeros(1)
            fence, risk = fields.get(name + FENCE, nothing), fields.get(name + PATH_RISK, nothing)
            lines, refresh = lines_view(self._batch, name)
            if is_lined := bool(line_processes(self._batch.model, name)):
                self.refreshes.append(refresh)
            flags = {"lined": Constant(is_lined), "fenced": Constant(fence is not nothing)}
            flags["risky"] = Constant(risk is not nothing)
            tallies, self.count_kills = path_deaths(self._batch, table)
            maps = {"fence": fence.ravel(), "risk": risk.ravel(), "lines": lines}
            found["_ground"] = View("ground", maps | flags | tallies)
        if used.breeds:
            found["_young"] = Value(table.storage("_young"), writable=True)
        return found

    def _world(self) -> View:
        batch, grid = self._batch, self._batch.grid
        found: dict[str, Any] = {
            name: Value(batch.clock[k:], "all")
            for k, name in enumerate(("time", "dt", "day_of_year", "_elapsed"))
        }
        found |= {"year": Value(batch.year, "all"), "cell_size": math.prod(grid.cell)}
        found["_year_length"] = float(batch.model._steps.year_of_age)
        names = zip(("dx", "dy", "dz"), ("width", "height", "depth"), strict=True)
        for (side, length), n, size in zip(names, grid.shape[::-1], grid.cell[::-1], strict=False):
            found |= {side: size, length: n * size}
        for name, real in self._used.seen.items():
            item = batch.model.state[real]
            make = self._field if isinstance(item, Field) else self._species
            own = {f"_{verb}": r.view for (verb, to), r in self._requests.items() if to == real}
            found[name] = make(f"world.{name}", real, own)
        return View("world", found, loaded=True)

    def _field(self, role: str, name: str, requests: dict[str, Any]) -> View:
        batch, item = self._batch, self._batch.model.state[name]
        assert isinstance(item, Field)
        values, is_local = batch.fields[name], batch.cells_of(item) > 1
        halos = self.halos if self._is_map(name) else None
        if self._rows.table is None and name in self._changed and not halos:
            values = self._as_it_was(name, values)
        found = {"_data": values.reshape(-1), "_cells": batch.cells_of(item)}
        if item.size:
            parts = _member(f"{role}[...]", _by_row(values), writable=False)
            get = verbs.vector_in_cell if is_local else verbs.vector_in_world
            return View(role, found | {"_vector": parts}, get=get)
        get = verbs.value_in_cell if is_local else verbs.value_in_world
        measure = extent(item, batch.model.grid)[0]
        if halos:
            found, get = halos.members(name, name in self._changed), verbs.read_with_halo
        census = {"field": View(role, found, get=get, loaded=True), "measure": measure}
        in_cell = View("census", census, get=verbs.amount_in_cell, loaded=True)
        found = found | requests | {"_in_cell": in_cell} | self._total(name, measure)
        return View(role, found, get=get, loaded=True)

    def _species(self, role: str, name: str, requests: dict[str, Any]) -> View:
        batch, used, table = self._batch, self._used, self._batch.tables[name]
        is_mine = table is self._rows.table
        changed = self._changed.union(table.axes * used.moves, ["count"] * used.dies)

        def column(real: str) -> np.ndarray:
            values = table.storage(real)
            return self._as_it_was(real, values) if is_mine and real in changed else values

        positions = {axis: column(axis) for axis in table.axes}
        one: dict[str, Any] = {axis: Value(values) for axis, values in positions.items()}
        one |= {"_z": one.get("z", Constant(0.0)), "_grid": self._grid}
        one |= {"cell": Computed(verbs.cell_under, "int64")}
        one |= self._map_coordinates(used.attributes)
        for attribute in sorted(used.attributes):
            real = used.roles.get(attribute, attribute)
            if real in table.species.traits or real in ("id", "parent", "count"):
                one[attribute] = _member(f"{role}[...].{attribute}", column(real), writable=False)
        found = requests | {"_is_mine": Constant(is_mine)}
        found |= {"_first": Value(table.starts, "world"), "_end": Value(table.starts[1:], "world")}
        found["_one"] = View(f"{role}[...]", one)
        if "_memo" in used.attributes:  # a number for each world, which may spare rows a search
            found["_memo"] = memo = batch.scratch(("memo", name), batch.size)
            self.refreshes.append(fill_words(memo, 0))
        for kind in (kind for kind, indexed in used.indexes if indexed == name):
            built = index(batch, name, kind)  # type: ignore[arg-type]
            self.refreshes.append(built.updating(batch))
            if kind == "cell":
                census = built.members | {"cells": batch.grid.size}
                found["_in_cell"] = View("census", census, get=verbs.animals_in_cell)
            elif kind == "place":
                found["_near"] = View("bins", built.members | positions, loaded=True)
            else:
                found["_links"] = View("links", built.members)
        found |= self._total(name, 1.0)
        return View(role, found, get=verbs.individual, length=verbs.head_rows, loaded=True)

    def _total(self, name: str, measure: float) -> dict[str, Value]:
        if "total" not in self._used.attributes:
            return {}
        totals, operations = totals_in_si(self._batch, name, measure)
        self.refreshes.append(operations)
        return {"total": Value(totals, "world")}

    def _as_it_was(self, name: str, values: np.ndarray) -> np.ndarray:
        """A copy, taken before each call, of something that the rule both sets and looks at."""
        words = self._batch.scratch(("before", name), values.size, np.int64)[:-1]
        kept = words.view(bool)[::8] if values.dtype == bool else words.view(values.dtype)
        is_column = self._rows.table is not None
        source = values.T if is_column else values
        rows = self._rows.starts if is_column and values.ndim == 1 else None
        self.refreshes.append(copy_words(words, source.reshape(-1), rows))
        return kept.reshape(source.shape).T if is_column else kept.reshape(source.shape)


def _by_row(field: np.ndarray) -> np.ndarray:
    return field.reshape(-1, *field.shape[2:])


def _member(role: str, values: np.ndarray, *, writable: bool) -> Value | View:
    """A column, or an array of (rows, components), as a member of a row."""
    if values.ndim == 1:
        return Value(values, writable=writable)
    row_stride, stride = (step // 8 for step in values.strides)
    words = (len(values) - 1) * row_stride + (values.shape[1] - 1) * stride + 1
    flat = np.lib.stride_tricks.as_strided(values, (words,), (8,))
    own = {"_data": flat, "_size": values.shape[1], "_row_stride": row_stride, "_stride": stride}
    setter = verbs.set_component if writable else None
    return View(role, own, get=verbs.component, set=setter, length=verbs.components)

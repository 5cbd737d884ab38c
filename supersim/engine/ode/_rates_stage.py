"""Run adjacent rate laws together, through the fused loop."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any, cast

import numpy as np

from supersim.compiler._bytecode import register
from supersim.compiler._kernels import Body, Kernel, as_python, identity, machine_code
from supersim.compiler._proxy import Proxy, checked_law
from supersim.compiler._views import Constant, Local, Value, View
from supersim.core.model._coupling import Coupling, reads_of
from supersim.core.model._model import Model
from supersim.core.model._solver import SOLVER_STATE
from supersim.core.model._state import Field, bounds
from supersim.core.time._schedule import Tick
from supersim.core.units._units import parse_unit
from supersim.engine.ode import _explicit, _fixed, _implicit, _laws, _terms
from supersim.engine.ode._laws import stack
from supersim.engine.ode._rates import Law, Rates
from supersim.engine.ode._sources import Sources
from supersim.engine.ode._stops import SPANS, Stops, Switches
from supersim.engine.rules._rule_views import field_value, parameters_view
from supersim.engine.stages._diagnose import explained
from supersim.engine.stages._stage import Stage
from supersim.engine.state._batch import Batch

_ADAPTIVE_COST = 16  # of one cell, in rows of a rule
_MOST_ROOM = 8192  # words of the stack
# Past either, the laws are looped over. That does not vectorise, but it compiles in less time.
_MOST_LAWS, _MOST_PARAMETERS = 32, 256
_MATRIX_WORDS = 2**24  # of work space for the implicit method, over all threads
_SHARED = itemgetter("stiff", "any_stiff", "tally")
# CUDA types the branches that a flag rules out, so the arrays that they name need a stand-in.
_UNUSED = np.zeros(1)
_MOST_NAMED = 12  # laws in a message
_REASONS = {
    _laws.NOT_FINITE: "became NaN or infinite",
    _laws.TOO_FAST: f"changes too fast to follow in {_laws.MOST_SUBSTEPS:,} sub-steps a step",
    _laws.OUT_OF_BOUNDS: "left its bounds (a field's are low=0 unless it says otherwise)",
}


class RatesStage(Stage):
    def __init__(
        self, model: Model, laws: Sequence[tuple[Rates, Law]], debug: bool, keeps_state: bool
    ) -> None:
        super().__init__(model, laws[0][0].name)
        self.processes = [process.name for process, _ in laws]
        laws = [*laws, *_global_laws(model, laws)]
        self._laws, self._debug, names = laws, debug, [process.name for process, _ in laws]
        self._keeps_state = keeps_state
        self._changed = sorted({name for _, law in laws for name in law.changed.values()})
        nodes, sources = Coupling.of(model).nodes, Coupling.of(model).sources
        fed = (k for k, law in sources.items() if nodes[law].processes[0].name == self.name)
        self._sourced = sorted({name for k in fed for name in nodes[k].writes})
        self._functions: dict[tuple[bool, bool], Callable[..., int]] = {}
        self._switches = Switches(model, laws, self._changed)
        parameters = sum(len(model._keywords[name]) for name in names)
        is_long = len(laws) > _MOST_LAWS or parameters > _MOST_PARAMETERS
        self._terms = _terms.Terms(laws, self._changed, model._keywords) if is_long else None
        self._parts = self._terms.parts if self._terms else [*product(names, self._changed)]

    def prepare(self, batch: Batch) -> None:
        batch.bound(self, self._bind)

    def sources(self, batch: Batch) -> Sources:
        return batch.bound((self, Sources), Sources, self._sourced, self._changed)

    def advance(self, batch: Batch, tick: Tick) -> None:
        if tick.number < 0:
            return
        kernel, view, stops = batch.bound(self, self._bind)
        weights, status = view.members["weights"], view.members["status"]
        # A law whose period covers part of the step acts throughout it, at that share of its rate.
        shares = [sum(self.model._schedules[p.name].spans(tick)) / tick.dt for p, _ in self._laws]
        batch.backend.fill(weights, batch.backend.asarray(np.array(shares)))
        batch.clock[0], batch.clock[1] = tick.time, tick.dt
        if self._sourced:
            self.sources(batch).spread(tick.dt)
        self.check_parameters(batch)
        if self._tallies(batch) and self._keeps_state:
            sums = self._budget_afresh(batch, kernel, view, stops)
            self._integrate(batch, kernel, view, stops)
        else:
            sums = self._integrate(batch, kernel, view, stops)
        if batch.mass_balance and self._tallies(batch):
            batch.mass_balance.fluxes.update(zip(self._parts, sums.T, strict=True))
        if np.count_nonzero(status):
            names = " + ".join(self.processes[:_MOST_NAMED])
            if (more := len(self.processes) - _MOST_NAMED) > 0:
                names += f" + {more} more"
            for code, reason in _REASONS.items():
                batch.fail(np.flatnonzero(status == code), f"the solution of {names} {reason}")
            status[:] = 0
        for share, (process, _) in zip(shares, self._laws, strict=True):
            for name in process._watched if share else ():
                if 0 not in (values := _in_use(batch, name)).shape:
                    process._watch(name, float(values.min()), float(values.max()))

    def _budget_afresh(self, batch: Batch, kernel: Kernel, view: View, stops: Stops | None) -> Any:
        """The saved state lies before the tick, so its budget comes from a solution without it."""
        arrays = [view.members["saved"], *(batch.fields[name] for name in self._changed)]
        with batch.borrowing(sum(array.size for array in arrays), "A budget"):
            copies = [batch.backend.asarray(array) * 1 for array in arrays]
            batch.backend.fill(arrays[0], 0)
            sums = self._integrate(batch, kernel, view, stops)
            for array, values in zip(arrays, copies, strict=True):
                batch.backend.fill(array, values)
        return sums

    def _integrate(self, batch: Batch, kernel: Kernel, view: View, stops: Stops | None) -> Any:
        for name, copies in batch.bound((self, "copies"), self._copies).items():
            batch.backend.fill(copies, batch.backend.asarray(batch.fields[name]))
        if stops is None:
            return self._solve(batch, kernel, view)
        return sum(self._solve(batch, kernel, view) for _ in stops.spans(batch.backend))

    def _solve(self, batch: Batch, kernel: Kernel, view: View) -> Any:
        """Returns each part of each world's change, if they are tallied."""
        stiff, any_stiff, tally = _SHARED(view.members)
        rows = batch.size * view.members["cells"]
        cost = (self.model._substeps or _ADAPTIVE_COST) * (len(self._laws) if self._terms else 1)
        try:
            batch.backend.launch(kernel, rows, cost=cost)
            if any_stiff[0]:  # most models never need the implicit method, so it is compiled late
                implicit = batch.bound((self, "implicit"), self._implicit, view, rows, cost)
                batch.backend.launch(implicit, rows, implicit.view.members["grain"], cost)
                batch.backend.asarray(stiff)[:], any_stiff[0] = 0, 0
        except Exception as error:
            raise self._explained(error) from None
        if not self._tallies(batch):
            return 0
        parts = batch.backend.asarray(tally[:-1].reshape(batch.size, -1, len(self._parts)))
        sums = batch.backend.to_numpy(parts.sum(1))
        parts[:] = 0  # for the cells that sit the next call out
        batch.backend.wait()
        return sums

    def _cells(self, batch: Batch) -> int:
        return max(batch.fields[name].shape[1] for name in self._changed)

    def _copies(self, batch: Batch) -> dict[str, np.ndarray]:
        """Each cell's own, of the fields of the whole world that `_global_laws` change."""
        cells = self._cells(batch)
        names = (name for name in self._changed if batch.fields[name].shape[1] < cells)
        flat = {name: batch.scratch((self, name), batch.size * cells)[:-1] for name in names}
        return {name: values.reshape(batch.size, cells) for name, values in flat.items()}

    def _tallies(self, batch: Batch) -> bool:
        return len(self._laws) > 1 and bool(
            batch.mass_balance and batch.mass_balance.watches(self.processes)
        )

    def _implicit(self, batch: Batch, view: View, rows: int, cost: int) -> Kernel:
        """Its matrices would overflow a thread's stack."""
        words = 2 * len(self._changed) ** 2
        threads = min(batch.backend.threads_for(rows * cost), _MATRIX_WORDS // words + 1)
        grain = -(-rows // threads)
        more = {"matrices": batch.scratch("matrices", -(-rows // grain) * words), "grain": grain}
        return self._kernel(View("rates", view.members | more), True, self._tallies(batch))

    def _bind(self, batch: Batch) -> tuple[Kernel, View, Stops | None]:
        solver, n = self.model.solver, len(self._changed)
        cells, tallies = self._cells(batch), self._tallies(batch)
        rows, arrays = batch.size * cells, batch.fields | self._copies(batch)
        parts = len(self._parts) * tallies
        fields = [cast("Field", self.model.state[name]) for name in self._changed]
        weights, status = batch.zeros(len(self._laws)), batch.zeros(batch.size, np.int64)
        if self._terms:
            laws = self._terms.view(batch, weights, tallies)
        else:
            nodes = (self._node(batch, *law, weights[k:]) for k, law in enumerate(self._laws))
            laws = View("laws", {f"law_{k}": node for k, node in enumerate(nodes)})
        laws.members |= self.sources(batch).members if self._sourced else {}
        most_lanes = 1 if self._debug else batch.backend.vector_lanes
        lanes = max(1, min(most_lanes, _MOST_ROOM // _explicit.words(n)))
        low, high = np.array([bounds(item) for item in fields]).T.copy()
        state = {
            f"_{i}": Value(arrays[f.name].ravel(), writable=True, bounds=bounds(f))
            for i, f in enumerate(fields)
        }
        common = {
            "keeps_state": Constant(self._keeps_state),
            "clock": batch.clock,
            "n": Constant(n),
            "lanes": Constant(lanes),
            "rtol": float(solver.rtol),
            "atol": np.array([solver.atol * parse_unit(item.unit).scale for item in fields]),
            "low": low,
            "high": high,
        }
        switches = self._switches
        inputs = partial(field_value, batch), batch.parameters, batch.parameter_rows, batch.size
        stops = switches.stops(inputs, cells, batch.clock, batch.failed, status, batch.backend)
        saved = batch.memories[f"{SOLVER_STATE}{cells}"] if self._keeps_state else _UNUSED
        on_state = switches.on_state.view(*inputs)
        watched = {
            "switches": on_state,
            "vector": stack(n),
            "n": common["n"],
            "lanes": common["lanes"],
        }
        view = View(
            "rates",
            {
                "is_cut": Constant(stops is not None),
                **(stops.members if stops else dict.fromkeys(SPANS, _UNUSED) | {"per_span": 1}),
                "saved": saved.ravel(),
                "saved_words": saved.shape[-1],
                "has_bands": Constant(switches.has_bands),
                "has_thresholds": Constant(bool(switches.on_state.switches)),
                "watched": View("watched", watched),
                "worlds": batch.size,
                "cells": cells,
                "grid": View("mask", {k: batch.grid_view.members[k] for k in ("masked", "inside")}),
                "failed": batch.failed,
                "status": status,
                "stiff": batch.scratch("stiff", rows, np.uint8),
                "any_stiff": batch.zeros(1, np.int64),
                "weights": weights,
                "n_parts": Constant(parts),
                "tally": batch.scratch((self, "tally"), rows * parts),
                "parts": stack(parts),
                **common,
                "common": View("common", common),
                "lanes_are_worlds": Constant(cells == 1),
                "stack_size": Constant(lanes * _explicit.words(n)),
                "substeps": self.model._substeps or 1,
                "state": View("state", state, loaded=True),
                "vector": stack(n),
                "slopes": stack(n * _explicit.STAGES),
                "laws": laws,
            },
        )
        return self._kernel(view, False, tallies), view, stops

    def _node(self, batch: Batch, process: Rates, law: Law, weight: np.ndarray) -> View:
        """`u` and `du` each begin with one local for each changing field, in the same order."""

        def variables(names: Any, writable: bool) -> dict[str, Any]:
            own = {real: name for name, real in names.items()}
            return {
                own.get(real, f"_{i}"): Local(writable=writable)
                for i, real in enumerate(self._changed)
            }

        fixed = {n: field_value(batch, f) for n, f in law.read.items() if f not in self._changed}
        u = variables(law.read, False) | {"time": Local(writable=False)} | fixed
        values = (batch.values[name] for name in self.model._keywords[process.name].values())
        named = [
            (place, self._changed.index(value))
            for place, value in enumerate(values)
            if isinstance(value, str) and value in self._changed
        ]
        members = {
            # The places in `p` and in the state of each changing field that a parameter names.
            "n_named": Constant(len(named)),
            "named": np.array(named, np.int64).ravel(),
            "u": View("u", u, loaded=True),
            "du": View("du", variables(law.changed, True), loaded=True),
            "p": parameters_view(batch, process),
            "share": View("share", {"weight": Value(weight, "all")}, loaded=True),
        }
        return View("law", members)

    def _kernel(self, view: View, is_implicit: bool, tallies: bool) -> Kernel:
        if (is_implicit, tallies) not in self._functions:
            self._functions[is_implicit, tallies] = self._compile(view, is_implicit, tallies)
        proxy = Proxy(view) if self._debug else None
        return Kernel(self._functions[is_implicit, tallies], view, proxy)

    def _compile(self, view: View, is_implicit: bool, tallies: bool) -> Callable[..., int]:
        solver, kind = self.model.solver, _terms.TabledLaws if self._terms else _laws.Laws
        pairs = [(process._function, law.analysis) for process, law in self._laws]
        functions, analyses = zip(*(self._terms.functions if self._terms else pairs), strict=True)
        loop: Any = _implicit if is_implicit else _fixed if self.model._substeps else _explicit
        method = (solver.method,) if loop is _fixed else ()
        sources = identity(_laws.set_status), identity(kind._adding), identity(loop.integrator)
        has_sources = bool(self._sourced)
        keys = (analysis.fingerprint for analysis in analyses)
        name = "|".join([*sources, *method, str((tallies, has_sources)), *keys])

        def body(functions: list[Any]) -> Body:
            label = "_" + hashlib.sha256(name.encode()).hexdigest()[:12]
            return loop.integrator(
                kind(functions, label, self._debug, tallies, has_sources), *method
            )

        if self._debug:
            return as_python(body([*map(checked_law, functions)]))
        try:
            return machine_code(name, lambda: body([*map(register, analyses)]), view.layout())
        except Exception as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> BaseException:
        found = [explained(error, self.model, p, [law.analysis]) for p, law in self._laws]
        return next((e for e in found if ", line " in str(e).partition("\n")[0]), found[0])


def _global_laws(model: Model, laws: Sequence[tuple[Rates, Law]]) -> list[tuple[Rates, Law]]:
    """The laws of the whole world, if these laws of cells read what they change.

    A model without a step cannot have them take turns, so each cell solves them again for itself.
    """
    if model._dt or laws[0][1].is_global:
        return []
    found = ((p, p._law(model.state, model.grid)) for p in model.processes if isinstance(p, Rates))
    whole = [(process, law) for process, law in found if law.is_global]
    read = {name for process, _ in laws for name in reads_of(model, process)}
    return whole if any(read & {*law.changed.values()} for _, law in whole) else []


def _in_use(batch: Batch, field: str) -> Any:
    """A field without its failed worlds and masked cells."""
    asarray = batch.backend.asarray
    values = asarray(batch.fields[field])[asarray(batch.failed) == 0]
    return values[:, batch.inside] if batch.is_masked(values) else values

"""Run adjacent rate laws together, through the fused loop."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from typing import Any, cast

import numpy as np

from supersim.compiler import (
    Body,
    Constant,
    Kernel,
    Local,
    Proxy,
    Value,
    View,
    as_python,
    checked_law,
    identity,
    machine_code,
    register,
)
from supersim.core.model import SOLVER_STATE, Coupling, Field, Model, bounds, reads_of
from supersim.core.time import Tick
from supersim.core.units import parse_unit
from supersim.engine.backends._fusion import ByCell
from supersim.engine.backends._operations import Launch, Operation, When
from supersim.engine.ode import _explicit, _fixed, _implicit, _laws, _terms
from supersim.engine.ode._dormand_prince import BLOCK, STAGES, whole_step
from supersim.engine.ode._laws import Sources, stack
from supersim.engine.ode._rates import Law, Rates
from supersim.engine.ode._stops import SPANS, Stops, Switches
from supersim.engine.rules._rule_views import field_value, parameters_view
from supersim.engine.stages._diagnose import explained
from supersim.engine.stages._stage import Spans, Stage
from supersim.engine.state._batch import Batch
from supersim.engine.state._words import copy_words, flag_any

_ADAPTIVE_COST = 16  # of one cell, in rows of a rule
_MOST_FUSED = 4  # the same. Dearer laws do not wait for memory, and threads share them better.
_MOST_ROOM = 8192  # words of the stack
# Past either, the laws are looped over. That does not vectorise, but it compiles in less time.
_MOST_LAWS, _MOST_PARAMETERS = 32, 256
_MOST_TRIED = 12  # laws and fields together, for `whole_step`, which holds each law seven times
_MATRIX_WORDS = 2**24  # of work space for the implicit method, over all threads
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
        self.laws = laws = [*laws, *_global_laws(model, laws)]
        self.schedules = [model._schedules[process.name] for process, _ in laws]
        self.needs_date = self._is_nominal = False
        self.debug, self.keeps_state, names = debug, keeps_state, [p.name for p, _ in laws]
        self.changed = sorted({name for _, law in laws for name in law.changed.values()})
        nodes, sources = Coupling.of(model).nodes, Coupling.of(model).sources
        feeding = (k for k, law in sources.items() if nodes[law].processes[0].name == self.name)
        #: The fields to which other processes add a source term.
        self.sourced = sorted({name for k in feeding for name in nodes[k].writes})
        self.switches = Switches(model, laws, self.changed)
        parameters = sum(len(model._keywords[name]) for name in names)
        is_long = len(laws) > _MOST_LAWS or parameters > _MOST_PARAMETERS
        self.terms = _terms.Terms(laws, self.changed, model._keywords) if is_long else None
        #: The law and the field of each part of a budget.
        self.parts = self.terms.parts if self.terms else [*product(names, self.changed)]
        self._functions: dict[tuple[bool, bool], Callable[..., int]] = {}

    def prepare(self, batch: Batch) -> None:
        batch.bound(self, _Solver, self)

    def sources(self, batch: Batch) -> Sources:
        return batch.bound((self, Sources), Sources, self.sourced, self.changed)

    def in_step(self, batch: Batch, tick: Tick, spans: Spans) -> Iterator[Operation]:
        if tick.number < 0:
            return
        # A law whose period covers part of the step acts throughout it, at that share of its rate.
        shares = [sum(own) / tick.dt for own in spans]
        if any(process.when for process, _ in self.laws):
            yield copy_words(batch.bound(self, _Solver, self).weights, np.array(shares))
        if self.sourced:
            yield self.sources(batch).spread(tick.dt)
        yield self.acting(batch, tick, tick.dt)
        for share, (process, _) in zip(shares, self.laws, strict=True):
            if share and process._watched:
                yield partial(_watch, batch, process)

    def operations(self, batch: Batch) -> Operation:
        return batch.bound(self, _Solver, self).operations()

    def fail(self, batch: Batch, status: np.ndarray) -> None:
        names = " + ".join(self.processes[:_MOST_NAMED])
        if (more := len(self.processes) - _MOST_NAMED) > 0:
            names += f" + {more} more"
        for code, reason in _REASONS.items():
            batch.fail(np.flatnonzero(status == code), f"the solution of {names} {reason}")
        status[:] = 0

    def kernel(self, view: View, is_implicit: bool, tallies: bool) -> Kernel:
        if (key := (is_implicit, tallies)) not in self._functions:
            self._functions[key] = self._compile(view, *key)
        return Kernel(self._functions[key], view, Proxy(view) if self.debug else None)

    def _compile(self, view: View, is_implicit: bool, tallies: bool) -> Callable[..., int]:
        pairs = [(process._function, law.analysis) for process, law in self.laws]
        functions, analyses = zip(*(self.terms.functions if self.terms else pairs), strict=True)
        kind = _terms.TabledLaws if self.terms else _laws.Laws
        loop: Any = _implicit if is_implicit else _fixed if self.model._substeps else _explicit
        method = (self.model.solver.method,) if loop is _fixed else ()
        parts: list[Any] = [whole_step, _fixed.stages_of, kind._adding, loop.integrator]
        named = [] if self.terms else [self._named(process) for process, _ in self.laws]
        options = tallies, bool(self.sourced), named
        name = "|".join(
            [
                identity(_laws.set_status),
                *map(identity, parts),
                *method,
                str(options),
                *(a.fingerprint for a in analyses),
            ]
        )

        def body(functions: list[Any]) -> Body:
            label = "_" + hashlib.sha256(name.encode()).hexdigest()[:12]
            return loop.integrator(kind(functions, label, self.debug, *options), *method)

        if self.debug:
            return as_python(body([*map(checked_law, functions)]))
        try:
            return machine_code(name, lambda: body([*map(register, analyses)]), view.layout())
        except Exception as error:
            raise self.explained(error) from None

    def _named(self, process: Rates) -> list[tuple[int, int]]:
        names, changed = self.model._keywords[process.name].values(), self.changed
        values = enumerate(self.model.parameters[name].value for name in names)
        return [(k, changed.index(v)) for k, v in values if isinstance(v, str) and v in changed]

    def explained(self, error: Exception) -> BaseException:
        found = [explained(error, self.model, p, [law.analysis]) for p, law in self.laws]
        return next((e for e in found if ", line " in str(e).partition("\n")[0]), found[0])


class _Solver:
    """The laws of a stage, bound to one batch."""

    def __init__(self, batch: Batch, stage: RatesStage) -> None:
        self._batch, self._stage, model, balance = batch, stage, stage.model, batch.mass_balance
        n, cells = len(stage.changed), max(batch.fields[name].shape[1] for name in stage.changed)
        self._rows = rows = batch.size * cells
        self._cost = (model._substeps or _ADAPTIVE_COST) * (len(stage.laws) if stage.terms else 1)
        #: Whether it keeps each law's part of the change.
        self.tallies = len(stage.laws) > 1 and bool(balance and balance.watches(stage.processes))
        parts = len(stage.parts) * self.tallies
        #: Each cell's own, of the fields of the whole world that `_global_laws` change.
        self._copies = {
            name: batch.scratch((stage, name), rows)[:-1].reshape(batch.size, cells)
            for name in stage.changed
            if batch.fields[name].shape[1] < cells
        }
        self.weights, self.status = batch.zeros(len(stage.laws)), batch.zeros(batch.size, np.int64)
        batch.backend.fill(self.weights, 1)
        if stage.terms:
            laws = stage.terms.view(batch, self.weights, self.tallies)
        else:
            laws = View("laws", {f"law_{k}": self._law_view(k) for k in range(len(stage.laws))})
        laws.members |= stage.sources(batch).members if stage.sourced else {}

        most_lanes = 1 if stage.debug else batch.backend.vector_lanes
        lanes = max(1, min(most_lanes, _MOST_ROOM // _explicit.words(n)))
        fields = [cast("Field", model.state[name]) for name in stage.changed]
        low, high = np.array([bounds(item) for item in fields]).T.copy()
        arrays = batch.fields | self._copies
        state = {
            f"_{i}": Value(arrays[item.name].ravel(), writable=True, bounds=bounds(item))
            for i, item in enumerate(fields)
        }
        sizes = {"n": Constant(n), "lanes": Constant(lanes)}
        common = sizes | {
            "keeps_state": Constant(stage.keeps_state),
            "clock": batch.clock,
            "rtol": float(model.solver.rtol),
            # The share of its level by which a field may change in a first sub-step.
            "first_change": 3 * float(model.solver.rtol) ** 0.2,
            "atol": np.array([model.solver.atol * parse_unit(item.unit).scale for item in fields]),
            "one": 1.0,
            "low": low,
            "high": high,
        }
        in_time, on_state = stage.switches.in_time, stage.switches.on_state
        inputs = partial(field_value, batch), batch.parameters, batch.parameter_rows, batch.size
        watched = sizes | {"switches": on_state.view(*inputs), "vector": stack(n)}
        shared = {"clock": batch.clock, "failed": batch.failed, "status": self.status}
        stops = Stops(in_time, inputs, cells, batch.backend, **shared) if in_time.switches else None
        saved = batch.memories[f"{SOLVER_STATE}{cells}"] if stage.keeps_state else _UNUSED
        self._stops, self._saved, self._any_stiff = stops, saved, batch.zeros(1, np.int64)
        is_special = stage.keeps_state or self.tallies or stops or stage.switches.has_bands
        is_short = lanes > 1 and len(stage.laws) + n <= _MOST_TRIED and not stage.terms
        self._members: dict[str, Any] = {
            **common,
            **shared,
            **(stops.members if stops else dict.fromkeys(SPANS, _UNUSED) | {"per_span": 1}),
            "is_cut": Constant(stops is not None),
            "tries_whole": Constant(is_short and not is_special),
            "block": stack(BLOCK if lanes > 1 else 1),
            "block_slopes": stack(BLOCK * STAGES * n * is_short),
            "saved": saved.ravel(),
            "saved_words": saved.shape[-1],
            "has_bands": Constant(stage.switches.has_bands),
            "has_thresholds": Constant(bool(on_state.switches)),
            "watched": View("watched", watched),
            "cells": cells,
            "grid": View("mask", {k: batch.grid_view.members[k] for k in ("masked", "inside")}),
            "stiff": batch.scratch("stiff", rows, np.uint8),
            "any_stiff": self._any_stiff,
            "n_parts": Constant(parts),
            "tally": batch.scratch((stage, "tally"), rows * parts),
            "parts": stack(parts),
            "common": View("common", common),
            "lanes_are_worlds": Constant(cells == 1),
            "stack_size": Constant(lanes * _explicit.words(n)),
            "substeps": model._substeps or 1,
            "state": View("state", state, loaded=True),
            "vector": stack(n),
            "slopes": stack(n * STAGES),
            "laws": laws,
        }
        self._kernel = stage.kernel(View("rates", self._members), False, self.tallies)
        self._has_failed = batch.zeros(1, np.int64)
        self._find_failures = flag_any(self._has_failed, self.status)

    def operations(self) -> Operation:
        batch, stage = self._batch, self._stage
        failing = When(self._has_failed, partial(stage.fail, batch, self.status))
        after = [self._find_failures, failing]
        is_cheap = self._cost <= _MOST_FUSED and not (stage.debug or self.tallies)
        if is_cheap and self._rows == batch.size * batch.grid.size:
            return ByCell(self._launch(), after)
        return [self._enter_budget if self.tallies else self._solving(batch), after]

    def _launch(self) -> Launch:
        return Launch(self._kernel, self._rows, cost=self._cost, explain=self._stage.explained)

    def _enter_budget(self) -> None:
        assert self._batch.mass_balance
        fluxes = zip(self._stage.parts, self._budget().T, strict=True)
        self._batch.mass_balance.fluxes.update(fluxes)

    def _law_view(self, number: int) -> View:
        """`u` and `du` each begin with one local for each changing field, in the same order."""
        batch, changed, (process, law) = self._batch, self._stage.changed, self._stage.laws[number]

        def variables(names: Mapping[str, str], writable: bool) -> dict[str, Any]:
            own = {real: name for name, real in names.items()}
            return {own.get(f, f"_{i}"): Local(writable=writable) for i, f in enumerate(changed)}

        fixed = {n: field_value(batch, f) for n, f in law.read.items() if f not in changed}
        u = variables(law.read, False) | {"time": Local(writable=False)} | fixed
        members = {
            "has_period": Constant(bool(process.when)),
            "u": View("u", u, loaded=True),
            "du": View("du", variables(law.changed, True), loaded=True),
            "p": parameters_view(batch, process),
            "share": View("share", {"weight": Value(self.weights[number:], "all")}, loaded=True),
        }
        return View("law", members)

    def _solving(self, batch: Batch) -> Operation:
        """Over the time on the batch's clock."""
        once = [
            self._launch(),
            When(self._any_stiff, self._solve_stiff),
            [self._add_up] * self.tallies,
        ]
        copying = [self._copy_to_cells] if self._copies else []
        return [copying, self._stops.in_each_span(once) if self._stops else once]

    def _copy_to_cells(self) -> None:
        backend = self._batch.backend
        for name, copies in self._copies.items():
            backend.fill(copies, backend.asarray(self._batch.fields[name]))

    def _integrate(self) -> np.ndarray:
        """Returns the budget, by world and part."""
        self._sums = np.zeros((self._batch.size, len(self._stage.parts)))
        self._batch.run(self._solving)
        return self._sums

    def _budget(self) -> np.ndarray:
        """Integrate. Saved state lies before the clock, so the budget is found without it."""
        if not self._stage.keeps_state:
            return self._integrate()
        batch, backend = self._batch, self._batch.backend
        arrays = [self._saved, *(batch.fields[name] for name in self._stage.changed)]
        with batch.borrowing(sum(array.size for array in arrays), "A budget"):
            copies = [backend.asarray(array) * 1 for array in arrays]
            backend.fill(self._saved, 0)
            budget = self._integrate()
            for array, values in zip(arrays, copies, strict=True):
                backend.fill(array, values)
        self._integrate()  # which also clears the tallies
        return budget

    def _add_up(self) -> None:
        batch, backend = self._batch, self._batch.backend
        tally = self._members["tally"][:-1].reshape(batch.size, -1, len(self._stage.parts))
        self._sums += backend.to_numpy(backend.asarray(tally).sum(1))
        backend.fill(tally, 0)  # for the cells that sit the next call out

    def _solve_stiff(self) -> None:
        backend = self._batch.backend
        try:
            implicit, grain = self._implicit
            backend.launch(implicit, self._rows, grain, self._cost)
        except Exception as error:
            raise self._stage.explained(error) from None
        backend.asarray(self._members["stiff"])[:], self._any_stiff[0] = 0, 0

    @cached_property
    def _implicit(self) -> tuple[Kernel, int]:
        """Compiled late, since few models need it. Its matrices would overflow a thread's stack."""
        batch, rows, words = self._batch, self._rows, 2 * len(self._stage.changed) ** 2
        threads = min(batch.backend.threads_for(rows * self._cost), _MATRIX_WORDS // words + 1)
        grain = -(-rows // threads)
        more = {"matrices": batch.scratch("matrices", -(-rows // grain) * words), "grain": grain}
        return self._stage.kernel(View("rates", self._members | more), True, self.tallies), grain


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


def _watch(batch: Batch, process: Rates) -> None:
    """Show it the range of each field that it watches, without failed worlds and masked cells."""
    asarray = batch.backend.asarray
    for name in process._watched:
        values = asarray(batch.fields[name])[asarray(batch.failed) == 0]
        values = values[:, batch.inside] if batch.is_masked(values) else values
        if 0 not in values.shape:
            process._watch(name, float(values.min()), float(values.max()))

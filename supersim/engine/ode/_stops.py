"""The times at which the solver must stop, and the thresholds that it must not jump over.

Both come from the switches of users' laws (see `_switches`), which a small interpreter works out.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from supersim.compiler import (
    Constant,
    Value,
    View,
    bind,
    floor,
    jitable,
    load,
    numbers,
    stack_array,
)
from supersim.core.model import Model
from supersim.engine.backends._backend import Backend
from supersim.engine.backends._operations import Launch, Operation, Store, When
from supersim.engine.ode import _switches as op
from supersim.engine.ode._laws import MOST_SUBSTEPS, TOO_FAST, stack
from supersim.engine.ode._switches import Symbol, Trace

_MARGIN = 1e-14  # of the time: left out around a switch, so that no rounding is on the wrong side
_HALVINGS = 40
#: Of each span: when it begins, how long it is, when it ends, and when the next begins.
SPANS = "begins", "lengths", "ends", "resumes"
#: A field by its name; a table of parameters by rows, and those rows; the number of worlds.
Inputs = tuple[Callable[[str], Value], np.ndarray, Mapping[str, int], int]


class Expressions:
    """Some switches, and all the values that lead to them, in an order to work them out."""

    def __init__(self, switches: Iterable[Symbol], changed: Sequence[str]) -> None:
        self.switches, self._changed = list(switches), changed
        self._lines: dict[tuple[int, Any, Any], int] = {}
        self._marked = sorted(set(self._add(self.switches)))
        self.fields = sorted({name for kind, name, _ in self._lines if kind == op.FIELD})

    def _add(self, symbols: Sequence[Symbol]) -> list[int]:
        needed, waiting = {}, list(symbols)
        while waiting:
            if id(x := waiting.pop()) not in needed:
                needed[id(x)] = x
                waiting += [x.a, x.b] if x.kind > op.CONSTANT else []
        places: dict[int, int] = {}
        for x in sorted(needed.values(), key=lambda x: x.place):
            a, b = (places[id(x.a)], places[id(x.b)]) if x.kind > op.CONSTANT else (x.a, 0)
            places[id(x)] = self._lines.setdefault((x.kind, a, b), len(self._lines))
        return [places[id(x)] for x in symbols]

    def view(
        self, field: Callable[[str], Value], table: np.ndarray, rows: Mapping[str, int], worlds: int
    ) -> View:
        index: dict[int, Callable[[Any], int]] = {
            op.STATE: self._changed.index,
            op.FIELD: self.fields.index,
            op.PARAMETER: lambda name: rows[name] * worlds,
            **dict.fromkeys((op.TIME, op.CONSTANT), lambda _: 0),
        }
        lines = [(kind, index.get(kind, int)(a), b) for kind, a, b in self._lines]
        weights = np.zeros(len(lines))
        weights[self._marked] = np.random.default_rng(0).uniform(1, 2, len(self._marked))
        fields = {f"_{i}": field(name) for i, name in enumerate(self.fields)}
        members = {
            "length": len(lines),
            "lines": np.array(lines, np.int64).ravel(),
            "constants": np.array([a if k == op.CONSTANT else 0.0 for k, a, _ in self._lines]),
            "weights": weights,
            "parameters": table.ravel(),
            "fields": View("fields", fields, loaded=True),
            "n": len(self._changed),
            "vector": stack(_padded(len(self._changed))),
            "stack_size": Constant(_padded(len(lines))),
        }
        return View("switches", members)


def _padded(size: int) -> int:
    """One of few sizes, so that many models share a kernel."""
    return max(128, 1 << size.bit_length())


class Switches:
    """Of adjacent laws. Built-in laws have no short events, and equal sub-steps heed none.

    Attributes:
        in_time: Those that depend on the time, and on nothing else that changes.
        on_state: Those that depend on the fields that the laws change.
        has_bands: Whether one law has two on the same field, between which an event could lie.
    """

    def __init__(self, model: Model, laws: Iterable[Any], changed: Sequence[str]) -> None:
        def source(field: str) -> tuple[int, str]:
            return op.STATE if field in changed else op.FIELD, field

        def parameter(name: str) -> tuple[int, str]:
            value = model.parameters[name].value
            return source(value) if isinstance(value, str) else (op.PARAMETER, name)

        in_time, on_state, self.has_bands = list[Symbol](), list[Symbol](), False
        for process, law in laws:
            if not process._is_users or model._substeps:
                continue
            parameters = {k: parameter(name) for k, name in model._keywords[process.name].items()}
            read = {name: source(real) for name, real in law.read.items()}
            trace = Trace(process._function, law.changed, read, parameters)
            found = [x for x in sorted(trace.switches, key=hash) if op.UNKNOWN not in x.sources]
            in_time += [x for x in found if x.sources == {op.TIME}]
            on_state += [x for x in found if x.sources - {op.TIME}]
            counts = Counter(name for x in found for name in x.sources - {op.TIME})
            self.has_bands |= any(count > 1 for count in counts.values())
        self.in_time, self.on_state = Expressions(in_time, changed), Expressions(on_state, changed)


class Stops:
    """Cuts the time on a `clock` into spans in which no switch changes, for each world or cell.

    That array is `shared` with the solver, as are each world's `failed` and `status`.
    """

    def __init__(
        self, switches: Expressions, inputs: Inputs, cells: int, backend: Backend, **shared: Any
    ) -> None:
        field, _, _, worlds = inputs
        per_span = 1 if any(field(name).by == "cell" for name in switches.fields) else cells
        self._size = worlds * cells // per_span
        self._has_begun, self._has_more = backend.zeros((2, 1), np.int64)
        #: For `span`. Adjacent rows share one if the switches do not differ by cell.
        self.members: dict[str, Any] = {name: backend.zeros(self._size) for name in SPANS}
        self.members["per_span"] = per_span
        own = {"switches": switches.view(*inputs), "cells": cells, "has_more": self._has_more}
        own |= {"has_begun": self._has_begun, "done": backend.zeros(self._size, np.int64)}
        self._kernel = bind(_next_spans, **own, **shared, **self.members)

    def spans(self, backend: Backend) -> Iterator[None]:
        """Each time, the `members` hold the next span of every row."""
        self._has_begun[0], self._has_more[0] = 0, 1
        while self._has_more[0]:
            self._has_more[0] = 0
            backend.launch(self._kernel, self._size)
            self._has_begun[0] = 1
            yield

    def in_each_span(self, operations: Operation) -> Operation:
        """As `spans`, for the driver."""
        each = [Launch(self._kernel, self._size), Store(self._has_begun, 1), operations]
        first = [Store(self._has_begun, 0), Store(self._has_more, 1)]
        return [first, When(self._has_more, each, repeats=True)]


def _next_spans(k: Any, first: int, last: int) -> int:
    end, no_state = k.clock[0] + k.clock[1], stack_array(k.switches.vector)
    for i in range(first, last):
        row = i * k.per_span
        w, begin = row // k.cells, k.resumes[i] if k.has_begun[0] else k.clock[0]
        k.done[i] = k.done[i] + 1 if k.has_begun[0] else 0
        if k.done[i] == MOST_SUBSTEPS and begin < end:
            k.status[w] = TOO_FAST
        k.lengths[i], k.ends[i], k.resumes[i] = 0.0, end, end
        while begin < end and k.lengths[i] == 0 and not (k.failed[w] or k.status[w]):
            early, late = begin - _margin(begin) / 2, end + _margin(end) / 2
            present = _signature(k.switches, w, row, early, no_state)
            if _signature(k.switches, w, row, late, no_state) == present:
                k.begins[i], k.ends[i], k.resumes[i] = begin, end, end
                k.lengths[i] = k.clock[1] if begin == k.clock[0] else end - begin
                break
            # To neighbouring floats, so that it is found alike from any beginning and end.
            # Adding 1 keeps them from growing ever finer near 0.
            while True:
                middle = (early + late) / 2 + 1 - 1
                if middle <= early or middle >= late:
                    break
                is_before = _signature(k.switches, w, row, middle, no_state) == present
                early, late = (middle, late) if is_before else (early, middle)
            k.begins[i], k.ends[i] = begin, early - _margin(early)
            k.lengths[i] = max(k.ends[i] - begin, 0.0)
            k.resumes[i] = begin = late + _margin(late)
        if k.resumes[i] < end:
            k.has_more[0] = 1
    return 0


@jitable
def _margin(time: float) -> float:
    return _MARGIN * (time + 1)


@jitable
def crossings(switches: Any, w: int, row: int, time: float, h: float, y: Any, trial: Any) -> int:
    """At how many points switches change on the line from one state to another: 0, 1, or 2."""
    before = _signature(switches, w, row, time, y)
    after = _signature(switches, w, row, time + h, trial)
    if before == after:
        return 0
    early, late, beyond, point = 0.0, 1.0, after, stack_array(switches.vector)
    for _ in range(_HALVINGS):
        share = (early + late) / 2
        for i in range(switches.n):
            point[i] = y[i] + share * (trial[i] - y[i])
        found = _signature(switches, w, row, time + share * h, point)
        if found == before:
            early = share
        else:
            late, beyond = share, found
    return 1 if beyond == after else 2


@jitable
def _signature(switches: Any, w: int, row: int, time: float, y: Any) -> float:
    """A weighted sum of the switches, which changes when any of them does."""
    values, fields, total = stack_array(switches), numbers(load(switches.fields, w, row, row)), 0.0
    for i in range(switches.length):
        kind, a, b = switches.lines[3 * i], switches.lines[3 * i + 1], switches.lines[3 * i + 2]
        if kind > op.CONSTANT:
            x = _operation(kind, values[a], values[b])
        elif kind == op.PARAMETER:
            x = switches.parameters[a + w]
        elif kind == op.CONSTANT:
            x = switches.constants[i]
        else:
            x = time if kind == op.TIME else y[a] if kind == op.STATE else fields[a]
        values[i] = x
        if switches.weights[i] and abs(x) < 1e12:
            total += switches.weights[i] * x
    return total


@jitable
def _operation(kind: int, a: float, b: float) -> float:
    if kind <= op.OVER:
        return a + b if kind == op.ADD else a * b if kind == op.TIMES else a / b
    if kind == op.LESS:
        return 1.0 if a < b else 0.0
    if kind <= op.FLOOR:
        return a**b if kind == op.POWER else max(a, b) if kind == op.MOST else floor(a)
    if kind == op.SINE:  # as plain Python, `math` raises outside its domain
        return math.sin(a) if abs(a) < np.inf else np.nan
    return math.exp(min(a, 700.0)) if kind == op.EXP else math.log(max(a, 1e-300))

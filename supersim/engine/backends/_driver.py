"""The one compiled loop that does a batch's operations, without the interpreter's lock.

It returns to Python for a function, for a pass that threads or a GPU share, and between steps when
a tenth of a second has passed.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from supersim.compiler import Kernel, bind, call_kernel, poll, timer, watch, words_at
from supersim.compiler.verbs import GOLDEN
from supersim.core.time import Calendar, Tick
from supersim.core.units import DAY
from supersim.engine.backends._backend import Backend
from supersim.engine.backends._fusion import fused
from supersim.engine.backends._operations import (
    Launch,
    NextStep,
    Operation,
    Section,
    SetClock,
    Store,
    When,
)

_LAUNCH, _WHEN, _CLOCK, _STORE, _JUMP, _STEP, _PYTHON, _END = range(8)
_ROW = struct.Struct("8q")  # a kind, and its operands
_CLOCK_ROW = struct.Struct("q3dQ3q")
_ROW_BYTES = _ROW.size
_NUMBER, _LAST, _TIMER, _SHARED_FROM, _PLACE, _IS_NEW_YEAR = range(6)
_BEGIN, _DT, _DELAY, _YEAR_BEGIN, _YEAR_END = range(5)


class OperationTable:
    """Operations as rows of numbers and addresses. It keeps alive what those point to."""

    def __init__(self, operations: Operation) -> None:
        #: The operation of each row, and the first row of each section.
        self.operations: list[Any] = []
        self.sections, self._rows = [0], list[bytes]()
        self._add(fused(operations))
        self._put(None, _END)
        self._words = np.frombuffer(bytearray().join(self._rows), np.int64).reshape(-1, 8)
        # Last, since it waits for machine code, which is made while later kernels are compiled.
        for k in np.flatnonzero(self._words[:, 0] == _LAUNCH).tolist():
            self._words[k, 1] = self.operations[k].kernel.function.address
        self.address = self._words.ctypes.data

    def locate(self, place: int) -> tuple[int, int]:
        """A row's section, and how far into it the row is."""
        section = bisect_right(self.sections, place) - 1
        return section, place - self.sections[section]

    def _add(self, one: Any) -> None:
        if isinstance(one, Kernel):
            one = Launch(one, 0, shared=one)
        if isinstance(one, Launch) and one.kernel.frame_address:
            rows = (_last(one.rows), 0) if isinstance(one.rows, np.ndarray) else (0, one.rows)
            self._put(one, _LAUNCH, 0, one.kernel.frame_address, one.cost, *rows, _last(one.more))
        elif isinstance(one, When):
            test = self._put(one, _WHEN)
            self._add(one.operations)
            if one.repeats:
                self._put(None, _JUMP, test)
            self._rows[test] = _row(_WHEN, one.flag.ctypes.data, len(self._rows))
        elif isinstance(one, SetClock):
            numbers = one.time, one.span, one.elapsed, one.salt % 2**64
            self._rows[self._put(one, _CLOCK)] = _CLOCK_ROW.pack(_CLOCK, *numbers, 0, 0, 0)
        elif isinstance(one, Store):
            self._put(one, _STORE, one.words.ctypes.data, one.words.size, one.value)
        elif isinstance(one, Section):
            self.sections.append(len(self._rows))
        elif isinstance(one, NextStep):
            self._put(one, _STEP)
        elif isinstance(one, Launch) or callable(one):
            self._put(one, _PYTHON)
        else:
            for each in one:
                self._add(each)

    def _put(self, operation: Any, *words: int) -> int:
        self.operations.append(operation)
        self._rows.append(_row(*words))
        return len(self._rows) - 1


def _row(*words: int) -> bytes:
    return _ROW.pack(*words, *(0,) * (8 - len(words)))


def _last(array: np.ndarray | None) -> int:
    """The address of its last word."""
    return 0 if array is None else array.ctypes.data + 8 * (len(array) - 1)


class Driver:
    """Bound to one batch's clock, year and salt."""

    def __init__(self, clock: np.ndarray, year: np.ndarray, salt: np.ndarray, zeros: Any) -> None:
        self._clock, self._year = clock, year
        self._counts, self._times = zeros(6, np.int64), zeros(5)
        self._drive = bind(_drive, clock=clock, salt=salt, counts=self._counts, times=self._times)
        #: For kernels: the number of the step that is being taken, and when it began.
        self.step, self.begin = self._counts[_NUMBER:][:1], self._times[_BEGIN:][:1]
        #: Raised when the tables in use may be out of date.
        self.changes = 0
        self._first_times: dict[Hashable, np.ndarray] = {}

    def start(self, tick: Tick, steps: int = 1, delay: float = 0.0) -> None:
        """Begin this step, and perhaps more of its length. `delay` is added to their times."""
        self._counts[_NUMBER], self._counts[_LAST] = tick.number, tick.number + steps
        self._times[_BEGIN] = tick.time + delay
        for flag in self._first_times.values():
            flag[0] = 1
        if steps > 1:
            self._times[_DT], self._times[_DELAY], self._counts[_TIMER] = tick.dt, delay, poll()

    @property
    def time(self) -> float:
        """At which the step began."""
        return self._times.item(_BEGIN)

    def once(self, key: Hashable, operations: Operation) -> Operation:
        """Only once after each `start`: for what no process changes, but an edit might."""
        return When(self._first_times.setdefault(key, np.ones(1, np.int64)), operations)

    def dating(self, calendar: Calendar) -> Operation:
        """After `SetClock`, for a process that reads the year or the day of the year."""

        def locate() -> None:
            year, self._clock[2] = calendar.locate(self._clock.item(0))
            self._year[0] = year
            self._times[_YEAR_BEGIN:] = calendar.instant(year), calendar.instant(year + 1)

        return When(self._counts[_IS_NEW_YEAR:], locate)

    def run(self, find: Callable[[], OperationTable], backend: Backend) -> None:
        """`find` is called again whenever `changes` has risen."""
        table, changes, place, counts = find(), self.changes, 0, self._counts
        counts[_SHARED_FROM] = backend.rows_to_share
        while True:
            try:
                place = self._drive(table.address, place)
            except Exception as error:
                raise _explained(table.operations[counts.item(_PLACE)], error) from None
            if place < 0:
                return
            operation = table.operations[place]
            _launch(operation, backend) if isinstance(operation, Launch) else operation()
            backend.wait()
            if changes != self.changes:
                section, place = table.locate(place)
                del table, operation  # so that old arrays are freed before new ones are made
                table, changes = find(), self.changes
                place += table.sections[section]
            place += 1


def _launch(one: Launch, backend: Backend) -> None:
    try:
        if one.shared:
            one.shared()
        else:
            rows = one.rows.item(-1) if isinstance(one.rows, np.ndarray) else one.rows
            backend.launch(one.kernel, rows, one.grain, one.cost)
    except Exception as error:
        if not one.explain:
            raise
        raise one.explain(error) from None


def _explained(operation: Any, error: Exception) -> BaseException:
    explain = getattr(operation, "explain", None)
    return explain(error) if explain else error


def _drive(k: Any, table: int, place: int) -> int:
    """Returns the row for which Python is needed, or -1 at the end."""
    counts, times, seen = k.counts, k.times, timer()
    while True:
        row = words_at(table + _ROW_BYTES * place)
        kind, counts[_PLACE], place = row[0], place, place + 1
        if kind == _LAUNCH:
            rows = words_at(row[4])[0] if row[4] else row[5]
            if rows * row[3] + (words_at(row[6])[0] if row[6] else 0) >= counts[_SHARED_FROM]:
                return place - 1
            call_kernel(row[1], row[2], 0, rows)
        elif kind == _WHEN:
            if words_at(row[1])[0]:
                words_at(row[1])[0] = 0
            else:
                place = row[2]
        elif kind == _CLOCK:
            time = times[_BEGIN] + np.int64(row[1]).view(np.float64)
            k.clock[0], k.clock[1] = time, np.int64(row[2]).view(np.float64)
            k.clock[2] = 1 + (time - times[_YEAR_BEGIN]) / DAY
            k.clock[3] = np.int64(row[3]).view(np.float64)
            counts[_IS_NEW_YEAR] = not times[_YEAR_BEGIN] <= time < times[_YEAR_END]
            k.salt[0] = np.uint64(row[4]) + np.uint64(counts[_NUMBER]) * GOLDEN
        elif kind == _STORE:
            for i in range(row[2]):
                words_at(row[1])[i] = row[3]
        elif kind == _STEP:
            counts[_NUMBER] += 1
            if counts[_NUMBER] < counts[_LAST] and timer() == counts[_TIMER]:
                times[_BEGIN], place = counts[_NUMBER] * times[_DT] + times[_DELAY], 0
        elif kind == _JUMP:
            seen, place = watch(seen, None), row[1]
        else:
            return place - 1 if kind == _PYTHON else -1

"""Finite volumes on any grid: what diffusion, advection and taxis share.

A process gives the coefficient of each face and the rate of change of each cell. All axes are
advanced together, by the polynomials of `_polynomials`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from supersim import Grid, ModelError
from supersim.compiler import Body, Constant, bind, jitable
from supersim.core.model import FENCE, Declaration, State, reads_of
from supersim.engine.backends import Launch, Operation, When
from supersim.engine.stages import KernelProcess
from supersim.engine.state import Batch, fill_words, is_constant
from supersim.fields.transport._neighbours import habitable_cells, place_of, run_of, shifts_of
from supersim.fields.transport._polynomials import series

_FACES, _PLAN, _LOAD, _RATES, _ADD, _STORE = range(6)
_STEADY = 1e-11  # a relative change, over one piece of time, that is only rounding
_NONLINEAR = 0.05  # the longest piece, if the coefficients depend on the field that moves
_MOST_KEPT = 2**24  # faces, of all worlds
_TINY = 1e-305  # below this, rounding could change a sign


class Transport(KernelProcess):
    """Moves one field through the faces of cells, and obeys the field's fence."""

    acts_as, _has_gpu_form = "rate", True
    #: Whether its rates need no cell beyond a wall. See `habitable_cells`.
    _takes_runs = False

    def _transported(
        self, state: State, grid: Grid | None, more: Iterable[str] = (), *, is_amount: bool
    ) -> Declaration:
        """`is_amount` tells whether the field's unit must start at zero."""
        self.require_depth(grid, "up", "vertical")
        names = [self._mapped(state, grid, name).name for name in (self.subject, *more)]
        reads, moved = {*names, *state.keys() & {self.subject + FENCE}}, names[:1]
        declared = self._declaration(state, grid, reads, moved, amounts=moved * is_amount)
        return replace(declared, coupling="transport", moves=True)

    def _is_nonlinear(self, batch: Batch) -> bool:
        """Whether a coefficient is the field that it moves."""
        values = (batch.values[name] for name in batch.model._keywords[self.name].values())
        return any(isinstance(value, str) and value == self.subject for value in values)


@dataclass(frozen=True)
class Pieces:
    """How a long time is cut. It ends early if a piece leaves the field as it was.

    Args:
        first, longest: Limits on the q of `series`, for the first pieces and for all.
        patience, most: Having done `patience` pieces, it gives up if `most` are still to come.
    """

    first: float
    longest: float
    patience: int
    most: int


class Volumes:
    """Runs a transport's kernel: over whole worlds, or phase by phase on many threads or a GPU.

    `more` holds what the process's own functions read, and `low` and `high`, the bounds that only
    rounding could pass.
    """

    def __init__(
        self, batch: Batch, process: Transport, body: Body, pieces: Pieces, /, **more: Any
    ) -> None:
        self._batch, self._process, self._body = batch, process, body
        self._is_nonlinear = process._is_nonlinear(batch)
        if self._is_nonlinear:
            pieces = replace(
                pieces, first=_NONLINEAR, longest=_NONLINEAR, patience=10_000, most=10**7
            )
        self._more = more | vars(pieces) | {"is_nonlinear": int(self._is_nonlinear)}
        inputs = reads_of(batch.model, process) - {process.subject}
        is_small = 2 * len(batch.grid.shape) * batch.size * batch.grid.size <= _MOST_KEPT
        is_steady = all(is_constant(batch.model, name) for name in inputs)
        #: Whether the coefficients of faces serve many calls, and for each world if they are known.
        self._keeps_faces = is_small and is_steady and not self._is_nonlinear
        self._has_faces, self._pace = batch.zeros(batch.size, np.int64), batch.zeros(batch.size)
        #: The phase, the term of the series, and whether some world gave up.
        self._turn, self._terms = batch.zeros(3, np.int64), batch.zeros(batch.size, np.int64)

    def operations(self, batch: Batch) -> Operation:
        moving: Operation = self._by_phase
        if not batch.backend.is_fine_grained:
            moving = Launch(
                self._bind(False), batch.size, 1, batch.grid.size, shared=self._by_phase
            )
        forgetting = batch.driver.once(self._process.name, fill_words(self._has_faces, 0))
        return [[forgetting] * self._keeps_faces, moving, When(self._turn[2:], self._refuse)]

    def _refuse(self) -> None:
        raise ModelError(
            f"{self._process.name} moves {self._process.subject} far too fast for the grid's "
            "cells: one step would take millions of sub-steps. Check the units of its "
            "coefficients, or use larger cells."
        )

    @cached_property
    def _shared(self) -> Any:
        return self._bind(True)

    def _by_phase(self) -> None:
        batch, kernel, members = self._batch, self._shared, self._shared.view.members
        n = members["cells"].members["n"]

        def run(phase: int, term: int = 0) -> None:
            self._turn[:2] = phase, term
            batch.backend.launch(kernel, batch.size * (1 if phase == _PLAN else n))

        def find_faces() -> None:
            run(_FACES)
            paces = batch.backend.asarray(members["change"])[:-1].reshape(batch.size, n + 1)
            batch.backend.fill(self._pace, batch.backend.xp.amax(paces, 1))

        if not self._has_faces.all():
            self._has_faces[:] = 0
            find_faces()
        run(_PLAN)
        while terms := int(self._terms.max()):
            run(_LOAD)
            for term in range(terms):
                run(_RATES, term)
                run(_ADD, term)
            run(_STORE)
            if self._is_nonlinear:
                find_faces()
            run(_PLAN, 1)

    def _bind(self, is_shared: bool) -> Any:
        batch, field = self._batch, self._process.subject
        grid, what = batch.grid, f"The transport of {field}"
        batch.hold("neighbours", (len(grid.shape) + 0.5) * grid.size, what)
        with batch.borrowing(3 * grid.size, what):
            cells = habitable_cells(grid, self._process._takes_runs)
        room = cells.members["n"] + 1  # the last is the outside, and stays 0
        rows = room * (batch.size if is_shared else 1)
        faces, fence = cells.members["sides"].value * (room - 1), batch.fields.get(field + FENCE)
        is_apart = is_shared or self._keeps_faces
        key = "faces", self._keeps_faces and self._process.name
        return bind(
            self._body,
            is_shared=Constant(is_shared),
            room=room * is_shared,
            size=batch.grid.size,
            cells=cells,
            series=series(),
            failed=batch.failed,
            clock=batch.clock,
            share=batch.share,
            pace=batch.pace,
            own_pace=self._pace,
            has_faces=self._has_faces,
            keeps_faces=int(self._keeps_faces),
            face_room=faces * is_apart,
            turn=self._turn,
            terms=self._terms,
            u=batch.fields[field],
            fenced=int(fence is not None),
            fence=np.zeros(1) if fence is None else fence,
            faces=batch.scratch(key, faces * (batch.size if is_apart else 1)),
            **{n: batch.scratch(("volumes", n), rows) for n in ("value", "change", "total")},
            **{n: batch.scratch(("piece", n), batch.size) for n in ("left", "h")},
            **{
                n: batch.scratch(("piece", n), batch.size, np.int64)
                for n in ("done", "chosen", "has_changed")
            },
            **self._more,
        )


@jitable
def advance(k: Any, first: int, last: int, face: Any, rate: Any) -> int:
    """The body of a transport's kernel.

    `face(k, w, side, here, there)` is the share of a cell that leaves through a side in a second,
    and how fast that share answers to the field itself. `here` and `there` are cells of the grid,
    and `there` is -1 outside.
    `rate(k, w, i, shifts)` is the change in a second of number i of the world's `value`.
    """
    n = k.cells.n
    if not k.is_shared:
        for w in range(first, last):
            has_begun = False
            while True:
                if k.is_nonlinear or not (has_begun or k.has_faces[w]):
                    k.own_pace[w] = _faces(k, w, 0, n, face)
                _plan(k, w, has_begun)
                if not k.terms[w]:
                    break
                for turn in range(-1, 2 * k.terms[w] + 1):
                    phase = (
                        _LOAD
                        if turn < 0
                        else _STORE
                        if turn == 2 * k.terms[w]
                        else _RATES + (turn & 1)
                    )
                    _by_run(k, w, 0, n, phase, turn >> 1, rate)
                has_begun = True
        return 0
    phase, term = k.turn[0], k.turn[1]
    if phase == _PLAN:
        for w in range(first, last):
            _plan(k, w, term > 0)
        return 0
    for w in range(first // n, (last - 1) // n + 1):
        begin, end = max(first - w * n, 0), min(last - w * n, n)
        if phase == _FACES:
            _faces(k, w, begin, end, face)
        elif term < k.terms[w]:
            _by_run(k, w, begin, end, phase, term, rate)
    return 0


@jitable
def _by_run(k: Any, w: int, begin: int, end: int, phase: int, term: int, rate: Any) -> None:
    if phase == _ADD:
        _add(k, w, begin, end, term)
        return
    run = run_of(k.cells, begin)
    while begin < end:
        stop, shifts = min(k.cells.starts[run + 1], end), shifts_of(k.cells, run)
        if phase == _LOAD:
            _load(k, w, begin, stop, shifts)
        elif phase == _RATES:
            _rates(k, w, begin, stop, shifts, term, rate)
        else:
            _store(k, w, begin, stop, shifts)
        begin, run = stop, run + 1


@jitable
def face_of(k: Any, w: int, i: int, side: int) -> int:
    """Its place in `faces`."""
    return w * k.face_room + side * k.cells.n + i


@jitable
def _faces(k: Any, w: int, begin: int, end: int, face: Any) -> float:
    """Fill `faces`, and `change` with how fast each cell empties. Return the fastest."""
    cells, room, base, fastest = k.cells, w * k.room, w * k.size, 0.0
    for i in range(begin, begin if k.failed[w] else end):
        here, leaving, entering = cells.place[i], 0.0, 0.0
        for side in range(cells.sides):
            j = cells.beside[i * cells.sides + side]
            there = cells.place[j] if j < cells.n else -1
            is_shut = j == i or (
                k.fenced != 0 and there >= 0 and k.fence[base + here] != k.fence[base + there]
            )
            share, feedback = (0.0, 0.0) if is_shut else face(k, w, side, here, there)
            k.faces[face_of(k, w, i, side)] = share
            leaving, entering = leaving + max(share, 0.0) + feedback, max(entering, -share)
        k.change[room + i] = max(leaving, entering)
        fastest = max(fastest, k.change[room + i])
    return fastest


@jitable
def _plan(k: Any, w: int, has_begun: bool) -> None:
    """Choose the series for the next piece of a world's time. It has no terms if that is all."""
    k.pace[w] = k.own_pace[w]
    if not has_begun:
        k.has_faces[w] |= k.keeps_faces * (k.failed[w] == 0)
        k.left[w], k.done[w], k.has_changed[w] = k.clock[1] * k.share[w], 0, 1
    needed, k.terms[w] = 0.0 if k.failed[w] else k.pace[w] * k.left[w], 0
    if not (needed > 0 and k.has_changed[w]):
        return
    if not (needed < np.inf and (k.done[w] < k.patience or needed < k.most * k.longest)):
        k.turn[2] = 1
        return
    pieces = needed // min(k.first * (1 << min(k.done[w] // 2 * 2, 40)), k.longest) + 1
    span, chosen = k.left[w] / pieces, 0
    while k.series.limit[chosen] * (1 + 1e-9) < needed / pieces:
        chosen += 1
    k.chosen[w], k.h[w], k.has_changed[w] = chosen, span / k.series.steps[chosen], 0
    k.terms[w] = k.series.starts[chosen + 1] - k.series.starts[chosen]
    k.left[w], k.done[w] = k.left[w] - span, k.done[w] + 1


@jitable
def _load(k: Any, w: int, begin: int, end: int, shifts: Any) -> None:
    room, base = w * k.room, w * k.size
    for i in range(begin, end):
        k.value[room + i] = k.total[room + i] = k.u[base + place_of(k.cells, shifts, i)]
        k.change[room + i] = 0.0


@jitable
def _rates(k: Any, w: int, begin: int, end: int, shifts: Any, term: int, rate: Any) -> None:
    """The next power of P, or the next Chebyshev polynomial, less the one in `value`."""
    kept = 1.0 if term > 0 and k.series.is_chebyshev[k.chosen[w]] else 0.0
    room, h = w * k.room, k.h[w] * (1 + kept)
    for i in range(begin, end):
        k.change[room + i] = kept * k.change[room + i] + h * rate(k, w, i, shifts)


@jitable
def _add(k: Any, w: int, begin: int, end: int, term: int) -> None:
    room, weight = w * k.room, k.series.tail[k.series.starts[k.chosen[w]] + term]
    for row in range(room + begin, room + end):
        k.value[row] += k.change[row]
        k.total[row] += weight * k.change[row]


@jitable
def _store(k: Any, w: int, begin: int, end: int, shifts: Any) -> None:
    room, base, has_changed = w * k.room, w * k.size, 0
    for i in range(begin, end):
        new, cell = k.total[room + i], base + place_of(k.cells, shifts, i)
        new = 0.0 if abs(new) < _TINY else k.low if new < k.low else min(new, k.high)
        has_changed |= abs(new - k.u[cell]) > _STEADY * abs(new)
        k.u[cell] = new
    if has_changed:
        k.has_changed[w] = 1

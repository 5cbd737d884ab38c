"""The loop for stiff cells: an L-stable implicit Runge-Kutta method, of order 4 with 3 embedded."""

from __future__ import annotations

from typing import Any

import numpy as np

from supersim.compiler import Body, jitable, load, numbers, stack_array, store
from supersim.engine.ode import _laws, _solver_state as saved
from supersim.engine.ode._laws import Laws, is_outside, set_status, span
from supersim.engine.ode._stops import crossings

# Hairer and Wanner's SDIRK4. The last stage is the next state.
_GAMMA = 1 / 4
_TABLE = np.array(
    [
        [1 / 4, 0, 0, 0, 0],
        [1 / 2, 1 / 4, 0, 0, 0],
        [17 / 50, -1 / 25, 1 / 4, 0, 0],
        [371 / 1360, -137 / 2720, 15 / 544, 1 / 4, 0],
        [25 / 24, -49 / 48, 125 / 16, -85 / 12, 1 / 4],
    ]
)
_ERROR = _TABLE[-1] - np.array([59 / 48, -17 / 96, 225 / 32, -85 / 12, 0])
_OFFSETS, _STAGES = _TABLE.sum(axis=1), len(_TABLE)
_DELTA = 1.5e-8  # the square root of a float's precision, for the Jacobian's differences
_NEWTON_TRIES, _NEWTON_TOLERANCE = 10, 0.01


def integrator(laws: Laws) -> Body:
    """Vectors and matrices are scaled by the error allowed, since fields differ in size."""
    add_slopes, tally = laws.add_slopes, laws.tally(_TABLE)

    @laws.compiled
    def linearise(
        k: Any, w: int, row: int, time: float, h: float, y: Any, allowed: Any, inverse: int
    ) -> None:
        """Put the inverse of I - γ h J at `k.matrices[inverse:]`."""
        n, matrix = k.n, inverse + k.n * k.n
        point, slopes = stack_array(k.vector), stack_array(k.slopes)
        for j in range(-1, n):  # first at y itself, then with each field perturbed
            at, delta = 0 if j < 0 else n, _DELTA * allowed[max(j, 0)] / k.rtol
            for i in range(n):
                point[i], slopes[at + i] = y[i] + delta * (i == j), 0.0
            add_slopes(k.laws, n, w, row, time, point, slopes, at, 0)
            for i in range(0 if j < 0 else n):
                derivative = (slopes[n + i] - slopes[i]) / delta * allowed[j] / allowed[i]
                k.matrices[matrix + i * n + j] = (i == j) - _GAMMA * h * derivative
        _invert(k.matrices, matrix, inverse, n)

    @laws.compiled
    def solve_stages(
        k: Any,
        w: int,
        row: int,
        time: float,
        h: float,
        y: Any,
        allowed: Any,
        inverse: int,
        trial: Any,
        slopes: Any,
    ) -> bool:
        """By Newton's method, with the Jacobian held. Returns whether every stage converged."""
        n = k.n
        base, gap = stack_array(k.vector), stack_array(k.vector)
        for i in range(n):
            trial[i] = y[i]
        for s in range(_STAGES):
            for i in range(n):
                base[i] = y[i]
                for before in range(s):
                    base[i] += h * _TABLE[s, before] * slopes[before * n + i]
            size, tries = np.inf, 0
            while not size < _NEWTON_TOLERANCE:
                if tries == _NEWTON_TRIES:
                    return False
                for i in range(n):
                    gap[i] = 0.0
                add_slopes(k.laws, n, w, row, time + _OFFSETS[s] * h, trial, gap, 0, 0)
                for i in range(n):
                    gap[i] = (base[i] + _GAMMA * h * gap[i] - trial[i]) / allowed[i]
                size, tries = 0.0, tries + 1
                for i in range(n):
                    change = _row_times(k.matrices, inverse + i * n, gap, n)
                    trial[i] += change * allowed[i]
                    size += abs(change)
            for i in range(n):
                slopes[s * n + i] = (trial[i] - base[i]) / (_GAMMA * h)
        return True

    @laws.compiled
    def advance_cell(k: Any, w: int, row: int, inverse: int) -> int:
        state, n = load(k.state, w, row, row), k.n
        y, trial = numbers(state), stack_array(k.vector)
        allowed, gap = stack_array(k.vector), stack_array(k.vector)
        slopes = stack_array(k.slopes)
        begin, dt = span(k, row)
        done, h, end, is_free = 0.0, dt, dt, k.keeps_state
        if k.keeps_state:
            at, begin, end = row * k.saved_words, 0.0, saved.end_of(k, row)
            done, h = k.saved[at + saved.TIME], k.saved[at + saved.STEP]
            for i in range(n):
                y[i] = k.saved[at + saved.STATE + i]
        first = done
        for _ in range(_laws.MOST_SUBSTEPS):
            if k.keeps_state and is_free:
                k.saved[at + saved.TIME], k.saved[at + saved.STEP] = done, h
                for i in range(n):
                    k.saved[at + saved.STATE + i] = y[i]
                is_free = done + h < end
            is_last = not is_free and done + h * (1 + 1e-9) >= end
            h, time, error = end - done if is_last else h, begin + done, 1e6
            for i in range(n):
                allowed[i] = k.atol[i] + k.rtol * abs(y[i])
            linearise(k, w, row, time, h, y, allowed, inverse)
            if solve_stages(k, w, row, time, h, y, allowed, inverse, trial, slopes):
                for i in range(n):
                    gap[i] = 0.0
                    for s in range(_STAGES):
                        gap[i] += h * _ERROR[s] * slopes[s * n + i] / allowed[i]
                error = 0.0
                for i in range(n):  # the inverse damps the stiff parts, as the method itself does
                    error = max(error, abs(_row_times(k.matrices, inverse + i * n, gap, n)))
            if k.has_bands and crossings(k.watched.switches, w, row, time, h, y, trial) > 1:
                error = 1e6
            if error <= 1:
                tally(k, w, row, done, h, y, slopes)
                for i in range(n):
                    if is_outside(k, i, trial[i], allowed[i]):
                        return _laws.OUT_OF_BOUNDS
                    y[i] = min(max(trial[i], k.low[i]), k.high[i])
                if is_last:
                    store(state)
                    if k.keeps_state:
                        saved.reset_at_stop(k, row)
                    return 0
                done += h
            h *= min(5.0, max(0.2, 0.9 * (error + 1e-300) ** -0.25))
            if h < 1e-15 * (done - first) or h < 1e-60 * dt:
                return _laws.NOT_FINITE
        return _laws.TOO_FAST

    def each_cell(k: Any, first: int, last: int) -> int:
        inverse = first // k.grain * 2 * k.n * k.n  # each range of rows has two matrices
        for row in range(first, last):
            if k.stiff[row] and not k.status[row // k.cells]:
                set_status(k, row // k.cells, row, advance_cell(k, row // k.cells, row, inverse))
        return 0

    return each_cell


@jitable
def _row_times(matrices: Any, row: int, vector: Any, n: int) -> float:
    total = 0.0
    for j in range(n):
        total += matrices[row + j] * vector[j]
    return total


@jitable
def _invert(a: Any, matrix: int, inverse: int, n: int) -> None:
    """Gauss-Jordan elimination with partial pivoting, since LAPACK would allocate.

    `matrix` and `inverse` are where the two begin in `a`.
    """
    for i in range(n * n):
        a[inverse + i] = 0.0
    for i in range(n):
        a[inverse + i * n + i] = 1.0
    for c in range(n):
        best = c
        for i in range(c + 1, n):
            best = i if abs(a[matrix + i * n + c]) > abs(a[matrix + best * n + c]) else best
        pivot = a[matrix + best * n + c]
        for j in range(n):
            for start in matrix, inverse:
                to, source = start + c * n + j, start + best * n + j
                a[source], a[to] = a[to], a[source] / pivot
        for i in range(n):
            factor = 0.0 if i == c else a[matrix + i * n + c]
            if factor != 0:  # most species of a web never meet
                for j in range(n):
                    a[matrix + i * n + j] -= factor * a[matrix + c * n + j]
                for j in range(n):
                    a[inverse + i * n + j] -= factor * a[inverse + c * n + j]

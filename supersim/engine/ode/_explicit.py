"""The fused loop: adaptive Runge-Kutta steps over a list of rate laws, in each cell on its own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from supersim.compiler import (
    VECTOR,
    Body,
    from_source,
    interleave,
    jitable,
    load,
    numbers,
    stack_array,
    store,
    with_own_frame,
)
from supersim.engine.ode import _laws, _solver_state as saved
from supersim.engine.ode._dormand_prince import ERROR, OFFSETS, STAGES, TABLE, TOO_LONG, whole_step
from supersim.engine.ode._laws import Laws, active_rows, is_outside, set_status, span
from supersim.engine.ode._stops import crossings

# A cell is left to the implicit method once it has had this many sub-steps, and a sub-step is
# longer than this share of its fastest time scale: then stability limits it, and not accuracy.
_STIFF_AFTER, _LONG = 100, 0.5
_SHORTEST = 5e-15  # sub-step, as a share of the time to be covered
# With saved state, stiffness is tested after so many sub-steps in all, and again at this interval.
_FIRST_TEST, _NEXT_TEST = 500.0, 50.0
# In seconds. If its slopes would allow a first sub-step beyond the one, a cell takes the other.
_UNBOUNDED, _FIRST_AT_REST = 1e9, 3600.0
_SKIPPED = 7  # blocks that do not try a whole step, after one in which most cells failed

# The work space has a line of `lanes` numbers for each of these, and then `n` lines each for the
# state, the trial and the slopes of every stage, and last a line for each saved word. A lane
# whose sub-step is 0 has finished. One is `_FREE`, and saves its state, until it nears the end.
_BEGIN, _LENGTH, _END, _FREE, _STEP, _DONE, _WORST, _OUTSIDE, _STATE = range(9)


def words(n: int) -> int:
    """Of one lane, for n fields."""
    return _STATE + (3 + STAGES) * n + saved.STATE


def integrator(laws: Laws) -> Body:
    """A kernel that advances every cell by `dt`.

    Each cell has sub-steps of its own, but a few cells attempt them side by side, as the lanes of
    vector instructions. No lane's result depends on the others.
    """
    add_slopes, tally, tallies = laws.add_slopes, laws.tally(TABLE), laws.tallies
    try_rows = whole_step(laws)

    @laws.compiled
    def take_stage(k: Any, work: Any, w: int, begin: int, size: int, s: int) -> None:
        n, lanes = k.n, k.lanes
        _find_trials(k.common, work, size, s)
        for lane in range(size):
            row, own = begin + lane, begin + lane if k.lanes_are_worlds else w
            point, slopes = stack_array(k.vector), stack_array(k.vector)
            for i in range(n):
                point[i], slopes[i] = work[(_STATE + n + i) * lanes + lane], -0.0
            done = work[_DONE * lanes + lane] + OFFSETS[s] * work[_STEP * lanes + lane]
            add_slopes(k.laws, n, own, row, work[_BEGIN * lanes + lane] + done, point, slopes, 0, 0)
            for i in range(n):
                work[_slope(k.common, s, i) + lane] = slopes[i]
            interleave(1)

    @laws.compiled
    def check_step(k: Any, work: Any, w: int, row: int, lane: int, attempt: int) -> int:
        """The status of a sub-step whose error is small enough: 0, or what is wrong with it."""
        n, lanes = k.n, k.lanes
        y, slopes = stack_array(k.vector), stack_array(k.slopes)
        for i in range(n):
            y[i], trial = work[(_STATE + i) * lanes + lane], (_STATE + n + i) * lanes + lane
            allowed = k.atol[i] + k.rtol * max(abs(y[i]), abs(work[trial]))
            if is_outside(k.common, i, work[trial], allowed):
                return _laws.OUT_OF_BOUNDS
            work[trial] = min(max(work[trial], k.low[i]), k.high[i])
            for s in range(STAGES):
                slopes[s * n + i] = work[_slope(k.common, s, i) + lane]
        is_due = _is_due(k.common, work, lane) if k.keeps_state else attempt > _STIFF_AFTER
        if is_due and _is_stiff(k.common, y, slopes):
            return _laws.STIFF
        tally(k, w, row, work[_DONE * lanes + lane], work[_STEP * lanes + lane], y, slopes)
        return 0

    @laws.compiled
    def advance_cells(k: Any, w: int, begin: int, size: int, is_left: Any, at: int) -> None:
        work, lanes = stack_array(k), k.lanes
        for lane in range(size):
            row, own = begin + lane, begin + lane if k.lanes_are_worlds else w
            y = numbers(load(k.state, own, row, row))
            for i in range(k.n):
                work[(_STATE + i) * lanes + lane] = y[i]
            time, dt = span(k, row)
            work[_BEGIN * lanes + lane], work[_LENGTH * lanes + lane] = time, dt
            work[_STEP * lanes + lane], work[_DONE * lanes + lane] = dt * is_left[at + lane], 0.0
            work[_END * lanes + lane] = dt
            if k.keeps_state:
                _load_state(k, work, own, row, lane)
        first, attempt, going = 0, 0, size
        check_after = _laws.MOST_SUBSTEPS if k.keeps_state else _STIFF_AFTER
        while True:
            while going and work[_STEP * lanes + going - 1] == 0:
                going -= 1
            if not going:
                break
            going = min(size, (going + VECTOR - 1) & -VECTOR)  # whole vectors cost no more
            for s in range(first, STAGES):
                take_stage(k, work, w, begin, going, s)
                if s == attempt == 0:
                    if k.keeps_state:
                        _choose_first(k.common, work, going)
                    else:
                        _shorten_first(k.common, work, going)
            first, attempt = 1, attempt + 1
            is_suspect = _estimate_errors(k.common, work, going)
            if is_suspect or tallies or k.has_bands or attempt > check_after:
                for lane in range(going):
                    own = begin + lane if k.lanes_are_worlds else w
                    h, error, status = work[_STEP * lanes + lane], work[_WORST * lanes + lane], 0
                    is_shortest = 0 < h < _SHORTEST * work[_LENGTH * lanes + lane]
                    if k.has_thresholds:
                        error = _at_thresholds(k.watched, work, own, begin + lane, lane)
                    if h > 0 and error <= 1:
                        first *= work[_OUTSIDE * lanes + lane] == 0
                        status = check_step(k, work, own, begin + lane, lane, attempt)
                    elif is_shortest:
                        status = _laws.NOT_FINITE
                    if status or (h > 0 and attempt > _laws.MOST_SUBSTEPS):
                        set_status(k, own, begin + lane, status or _laws.STIFF)
                        work[_STEP * lanes + lane] = work[_DONE * lanes + lane] = 0.0
            _accept_steps(k.common, work, going)
        if k.keeps_state:
            for lane in range(size):
                _store_state(k, work, begin + lane, lane)
        for lane in range(size):
            state = load(k.state, w, begin + lane, begin + lane)
            for i in range(k.n):
                new, old = work[(_STATE + i) * lanes + lane], numbers(state)[i]
                numbers(state)[i] = new if work[_DONE * lanes + lane] > 0 else old
            store(state)

    def each_cell(view: Any, first: int, last: int) -> int:
        k, end, pause = with_own_frame(view), first, 0
        is_left = stack_array(k.block)
        while end < last:
            w = end // k.cells
            limit = last if k.lanes_are_worlds else min(last, (w + 1) * k.cells)
            begin, end = active_rows(k, w, end, min(end + k.block.stack_size, limit))
            size, lane, pause = end - begin, 0, pause - 1
            if k.tries_whole and pause < 0:
                left = try_rows(k, w, begin, size, is_left)
                lane, pause = 0 if left else size, _SKIPPED * (2 * left > size)
            else:
                for i in range(size):
                    is_left[i] = 1.0
            while lane < size:
                count = min(k.lanes, size - lane) if is_left[lane] else 0
                if count:
                    advance_cells(k, w, begin + lane, count, is_left, lane)
                lane += max(count, 1)
        return 0

    return each_cell


@jitable
def _load_state(k: Any, work: Any, w: int, row: int, lane: int) -> None:
    """Time is then counted from the start of the run."""
    lanes, at, kept = k.lanes, row * k.saved_words, _kept(k.common, 0) + lane
    is_active, h = work[_STEP * lanes + lane] > 0, k.saved[at + saved.STEP]
    time, count = work[_BEGIN * lanes + lane], _FIRST_TEST
    if h > 0:
        time, count = k.saved[at + saved.TIME], k.saved[at + saved.COUNT]
        for i in range(k.n):
            work[(_STATE + i) * lanes + lane] = k.saved[at + saved.STATE + i]
    if is_active and count == saved.IS_STIFF:
        set_status(k, w, row, _laws.STIFF)
        is_active = False
    work[_BEGIN * lanes + lane], work[_END * lanes + lane] = 0.0, saved.end_of(k, row)
    work[_FREE * lanes + lane], work[_DONE * lanes + lane] = is_active, time * is_active
    work[_STEP * lanes + lane] = (h if h > 0 else _UNBOUNDED) * is_active
    work[kept + saved.STEP * lanes], work[kept + saved.COUNT * lanes] = h * is_active, count


@jitable
def _store_state(k: Any, work: Any, row: int, lane: int) -> None:
    at = row * k.saved_words
    if work[_kept(k.common, saved.STEP) + lane] > 0:
        for word in range(saved.STATE + k.n):
            k.saved[at + word] = work[_kept(k.common, word) + lane]
        if k.stiff[row]:
            k.saved[at + saved.COUNT] = saved.IS_STIFF
        else:
            saved.reset_at_stop(k, row)


# These take `k.common`, which names no law, so that they are compiled once for many models.


@jitable
def _slope(k: Any, s: int, i: int) -> int:
    return (_STATE + (2 + s) * k.n + i) * k.lanes


@jitable
def _kept(k: Any, word: int) -> int:
    return (_STATE + (2 + STAGES) * k.n + word) * k.lanes


@jitable
def _put(k: Any, work: Any, at: int, value: float) -> None:
    """For a value that may be the old one, which would else be stored under a slow mask."""
    work[at] = value * k.one


@jitable
def _weigh_slopes(k: Any, work: Any, size: int, s: int) -> None:
    for i in range(k.n):
        y, trial = (_STATE + i) * k.lanes, (_STATE + k.n + i) * k.lanes
        for lane in range(size):
            change = -0.0
            for before in range(s):
                change += TABLE[s, before] * work[_slope(k, before, i) + lane]
            work[trial + lane] = work[y + lane] + work[_STEP * k.lanes + lane] * change
            interleave(1)


_BRANCHES = [f"    if s == {s}: weigh(k, work, size, {s})" for s in range(STAGES)]
#: With its stage as a constant, each loop has only the terms that it needs, and vectorises.
_find_trials = jitable(
    from_source(["def find_trials(k, work, size, s):", *_BRANCHES], weigh=_weigh_slopes)
)


@jitable
def _is_due(k: Any, work: Any, lane: int) -> bool:
    return (work[_kept(k, saved.COUNT) + lane] == 0) & (work[_FREE * k.lanes + lane] > 0)


@jitable
def _choose_first(k: Any, work: Any, size: int) -> None:
    """Where nothing is saved, from the slopes alone."""
    lanes, share = k.lanes, k.first_change
    for lane in range(size):
        h = work[_STEP * lanes + lane]
        if h > 0 and work[_kept(k, saved.STEP) + lane] == 0:
            for i in range(k.n):
                level = abs(work[(_STATE + i) * lanes + lane]) + k.atol[i] / k.rtol
                longest = share * level / abs(work[_slope(k, 0, i) + lane])
                h = longest if 0 < longest < h else h
            work[_STEP * lanes + lane] = h if h < _UNBOUNDED else _FIRST_AT_REST
    _save_state(k, work, size)


@jitable
def _save_state(k: Any, work: Any, size: int) -> None:
    """Of the free lanes. One whose next sub-step would pass the end is no longer free."""
    lanes, time, step = k.lanes, _kept(k, saved.TIME), _kept(k, saved.STEP)
    for i in range(k.n):
        kept = _kept(k, saved.STATE + i)
        for lane in range(size):
            is_free = (work[_FREE * lanes + lane] > 0) & (work[_STEP * lanes + lane] > 0)
            y, old = work[(_STATE + i) * lanes + lane], work[kept + lane]
            _put(k, work, kept + lane, y if is_free else old)
            interleave(1)
    for lane in range(size):
        h, done = work[_STEP * lanes + lane], work[_DONE * lanes + lane]
        end, then, old = work[_END * lanes + lane], work[time + lane], work[step + lane]
        is_free = (work[_FREE * lanes + lane] > 0) & (h > 0)
        _put(k, work, time + lane, done if is_free else then)
        _put(k, work, step + lane, h if is_free else old)
        is_free &= done + h < end
        work[_FREE * lanes + lane] = 1.0 if is_free else 0.0
        last = _up_to(end, done, h)
        _put(k, work, _STEP * lanes + lane, h if is_free else last)
        interleave(1)


@jitable
def _up_to(end: float, done: float, h: float) -> float:
    left = end - done if end - done > 1e-15 * end else 0.0
    return left if h * (1 + 1e-9) >= left else h


@jitable
def _shorten_first(k: Any, work: Any, size: int) -> None:
    """A sub-step that is far too long wastes an attempt, and may pass the test of error by luck."""
    lanes, share = k.lanes, k.first_change
    for i in range(k.n):
        floor = k.atol[i] / k.rtol
        for lane in range(size):
            y, slope = work[(_STATE + i) * lanes + lane], work[_slope(k, 0, i) + lane]
            h, longest = work[_STEP * lanes + lane], share * (abs(y) + floor) / abs(slope)
            shortest = work[_LENGTH * lanes + lane] / 5
            longest = longest if longest > shortest else shortest
            _put(k, work, _STEP * lanes + lane, longest if longest < TOO_LONG * h else h)
            interleave(1)


@jitable
def _estimate_errors(k: Any, work: Any, size: int) -> bool:
    """Note each lane's error, in tolerances. Returns whether any needs a closer look."""
    n, lanes, is_suspect = k.n, k.lanes, 0
    for lane in range(size):
        work[_WORST * lanes + lane] = work[_OUTSIDE * lanes + lane] = 0.0
        interleave(1)
    for i in range(n):
        atol, low, high = k.atol[i], k.low[i], k.high[i]
        for lane in range(size):
            y, trial = work[(_STATE + i) * lanes + lane], work[(_STATE + n + i) * lanes + lane]
            h, estimate = work[_STEP * lanes + lane], 0.0
            for s in range(STAGES):
                estimate += ERROR[s] * work[_slope(k, s, i) + lane]
            error = abs(h * estimate) / (atol + k.rtol * max(abs(y), abs(trial)))
            error = error if abs(trial + error) < np.inf else np.inf
            is_beyond = (trial < low) | (trial > high)
            _put(k, work, _WORST * lanes + lane, max(work[_WORST * lanes + lane], error))
            work[_OUTSIDE * lanes + lane] += is_beyond
            is_suspect |= (h > 0) & (is_beyond | (h < _SHORTEST * work[_LENGTH * lanes + lane]))
            interleave(1)
    if k.keeps_state:
        for lane in range(size):
            is_suspect |= _is_due(k, work, lane)
            interleave(1)
    return is_suspect != 0


@jitable
def _at_thresholds(k: Any, work: Any, w: int, row: int, lane: int) -> float:
    """The error, revised: a sub-step may not pass two thresholds, and the shortest may pass one."""
    n, lanes = k.n, k.lanes
    h, error = work[_STEP * lanes + lane], work[_WORST * lanes + lane]
    is_shortest = h < _SHORTEST * work[_LENGTH * lanes + lane]
    if h > 0 and (1 < error < np.inf if is_shortest else error <= 1):
        y, trial = stack_array(k.vector), stack_array(k.vector)
        for i in range(n):
            y[i] = work[(_STATE + i) * lanes + lane]
            trial[i] = work[(_STATE + n + i) * lanes + lane]
        time = work[_BEGIN * lanes + lane] + work[_DONE * lanes + lane]
        passed = crossings(k.switches, w, row, time, h, y, trial)
        if is_shortest and passed:
            error = 0.0
        elif passed > 1:
            error = np.inf
    work[_WORST * lanes + lane] = error
    return error


@jitable
def _accept_steps(k: Any, work: Any, size: int) -> None:
    """Take the sub-steps that were accurate enough, and choose the length of the next."""
    n, lanes = k.n, k.lanes
    for i in range(n):
        y, trial, first = (_STATE + i) * lanes, (_STATE + n + i) * lanes, _slope(k, 0, i)
        for lane in range(size):
            is_taken = (work[_WORST * lanes + lane] <= 1) & (work[_STEP * lanes + lane] > 0)
            new, old = work[trial + lane], work[y + lane]
            last, kept = work[_slope(k, STAGES - 1, i) + lane], work[first + lane]
            _put(k, work, y + lane, new if is_taken else old)
            _put(k, work, first + lane, last if is_taken else kept)
            interleave(1)
    for lane in range(size):
        h, error = work[_STEP * lanes + lane], work[_WORST * lanes + lane]
        done = work[_DONE * lanes + lane] + (h if error <= 1 else 0.0)
        # The power -3/16 is near the usual -1/5, and roots vectorise. With saved state, lanes never
        # start afresh, so they need more caution to have as few attempts refused.
        root = math.sqrt(math.sqrt(math.sqrt(error + 1e-300)))
        h *= min(5.0, max(0.2, (0.8 if k.keeps_state else 0.9) / (root * math.sqrt(root))))
        work[_DONE * lanes + lane] = done
        if k.keeps_state:
            count = work[_kept(k, saved.COUNT) + lane]
            count -= work[_FREE * lanes + lane] if error <= 1 else 0.0
            work[_kept(k, saved.COUNT) + lane] = count if count >= 0 else _NEXT_TEST
            work[_STEP * lanes + lane] = h
        else:
            work[_STEP * lanes + lane] = _up_to(work[_END * lanes + lane], done, h)
        interleave(1)
    if k.keeps_state:
        _save_state(k, work, size)


@jitable
def _is_stiff(k: Any, y: Any, slopes: Any) -> bool:
    """The last two stages are at one time, so their slopes show how fast errors die away."""
    n, between_slopes, between_states = k.n, 0.0, 0.0
    for i in range(n):
        allowed, gap = k.atol[i] + k.rtol * abs(y[i]), 0.0
        for s in range(6):
            gap += (TABLE[6, s] - TABLE[5, s]) * slopes[s * n + i]
        between_states += abs(gap) / allowed
        between_slopes += abs(slopes[6 * n + i] - slopes[5 * n + i]) / allowed
    return between_slopes > _LONG * between_states

"""The rules by which an animal takes a fitted step. `k` is `p._fit`, which `Move` fills.

The step is the end of a short chain: each candidate is drawn from the kernel, and replaces the one
before by Metropolis's rule. Choosing among them in proportion to their weights would need far more.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from supersim.compiler import either, floor, from_source, jitable, numbers, stack_array
from supersim.compiler.verbs import (
    ABSORBING,
    GOLDEN,
    PERIODIC,
    can_enter,
    cell_at,
    draw,
    fraction,
    mix,
)
from supersim.extend import advance
from supersim.learned.movement._memory import LINES, SUMS, familiarity, harmonics, note_step, recall
from supersim.learned.movement._terms import values_of
from supersim.learned.movement._two_level import (
    CONTEXT,
    draw_step,
    held_goal,
    journey_step,
    sense,
    think,
    weigh,
)

#: The values in each of step selection's tables, from which its candidates are drawn.
QUANTILES, AT_ONCE = 4096, 16
_SHIFT, _PICK = np.uint64(12), np.uint64(QUANTILES - 1)
_NONE = (0.0,) * len(SUMS)


@lru_cache(64)
def selecting_rule(codes: tuple[str, ...], covariates: int, remembers: bool) -> Callable[..., None]:
    """The coefficients are the first numbers of `p`."""
    values, read, (keep, kept) = values_of(codes), _reader(covariates), _keepers(covariates)
    begin, known, end = (_recall, familiarity, _note) if remembers else (_forget, _unknown, _skip)

    def rule(me: Any, p: Any, world: Any) -> None:
        k, coefficients = p._fit, numbers(p)
        work = stack_array(k)
        for n in _due(k, world.time, world.dt):
            if me.count <= 0:
                break
            time, (hx, hy) = k.origin + n * k.seconds, _heading(me)
            begin(k, me, work, time)
            turns, hx = (0, hx) if hx or hy else (3 * QUANTILES, 1.0)
            start, clock, state = read(k, world, me.cell), harmonics(time), draw(me)
            here, way, best, chosen = _frame(me), (hx, hy, turns), -math.inf, state
            # In three loops, so that many reads of the maps wait for memory at once.
            for first in range(0, k.candidates, AT_ONCE):
                some, at = min(k.candidates - first, AT_ONCE), LINES * k.places
                for j in range(some):
                    east, north, length = _candidate(k, way, _bits(state, first + j))
                    cell, is_open = _cell_ahead(me, here, length * east, length * north)
                    work[at + j], work[at + AT_ONCE + j] = cell, is_open
                for j in range(some):
                    keep(work, at + j, read(k, world, int(work[at + j])))
                for j in range(some):
                    bits, weight = _bits(state, first + j), 0.0
                    east, north, length = _candidate(k, way, bits)
                    memory = known(k, work, length * east, length * north, time + k.seconds)
                    step = _terms(k, turns, bits)
                    terms = values(kept(work, at + j), start, step, clock, memory, k.floors)
                    for i in range(len(terms) - 1):
                        weight += coefficients[i] * terms[i]
                    wait = k.waits[_quantile(bits >> _SHIFT >> _SHIFT)]
                    is_taken = (work[at + AT_ONCE + j] > 0) & (weight + wait > best)
                    best, chosen = either(is_taken, (weight, bits), (best, chosen))
            east, north, length = _candidate(k, way, chosen)
            length *= best > -math.inf
            _go(me, east, north, length)
            end(k, me, length, time)

    return rule


@lru_cache(64)
def learned_rule(codes: tuple[str, ...], covariates: int) -> Callable[..., None]:
    """`codes` give the network's inputs of habitat."""
    values, read = values_of(codes), _reader(covariates)

    def habitat(k: Any, world: Any, cell: int) -> Any:
        return values(read(k, world, cell), _NONE, _NONE, _NONE, _NONE, k.floors)

    def rule(me: Any, p: Any, world: Any) -> None:
        k = p._fit
        work = stack_array(k)
        for n in _due(k, world.time, world.dt):
            if me.count <= 0:
                break
            time, (hx, hy) = k.origin + n * k.seconds, _heading(me)
            heading, here = (hx * k.has_heading, hy * k.has_heading), _frame(me)
            sense(k, _memory_of(me), work, _place(me), heading, time)
            start = habitat(k, world, me.cell)
            for i in range(k.habitat):
                work[k.at_context + CONTEXT + i] = start[i]
            think(k, work)
            state, best, east, north = draw(me), -math.inf, 0.0, 0.0
            goal = held_goal(k, _memory_of(me), work, mix(state))
            weighs = k.habitat > 0 and goal < 0
            for _ in range(k.candidates):
                state += GOLDEN
                if goal < 0:
                    dx, dy = draw_step(k, work, heading, mix(state))
                else:
                    dx, dy = journey_step(k, work, goal, mix(state))
                cell, is_open = _cell_ahead(me, here, dx, dy)
                weight = weigh(k, work, habitat(k, world, cell), dx, dy) if weighs else 0.0
                if is_open and weight - math.log(1 - fraction(mix(~state))) > best:
                    best, east, north = weight, dx, dy
                    if not weighs:
                        break
            length = math.sqrt(east * east + north * north)
            _go(me, east / max(length, 1e-300), north / max(length, 1e-300), length)
            _note(k, me, length, time)

    return rule


@lru_cache(64)
def _reader(covariates: int) -> Callable[..., Any]:
    """Their values in a cell, each in the unit of the fit, and then a spare 0."""
    each = (f"(world.map{n}[cell] - k.offsets[{n}]) * k.scales[{n}], " for n in range(covariates))
    return from_source(["def read(k, world, cell):", f"    return ({''.join(each)}0.0,)"])


@lru_cache(64)
def _keepers(covariates: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Functions that put such values in the work space, after the cells, and get them back."""
    items = "".join(f"work[at + {(2 + n) * AT_ONCE}], " for n in range(covariates + 1))
    keep = from_source(["def keep(work, at, values):", f"    {items}= values"])
    return keep, from_source(["def kept(work, at):", f"    return {items}"])


@jitable
def _bits(state: Any, n: int) -> Any:
    return mix(state + GOLDEN * np.uint64(n + 1))


@jitable
def _candidate(k: Any, way: Any, bits: Any) -> tuple[float, float, float]:
    """Its direction and its length. `way` is the heading, and where its table of turns begins."""
    hx, hy, turn = way[0], way[1], way[2] + 3 * _quantile(bits >> _SHIFT)
    cos, sin = k.turns[turn], k.turns[turn + 1]
    return cos * hx - sin * hy, cos * hy + sin * hx, k.lengths[3 * _quantile(bits)]


@jitable
def _terms(k: Any, turns: int, bits: Any) -> tuple[float, float, float]:
    """A candidate's length, log length and cosine, as the fit's terms take them."""
    size, turn = 3 * _quantile(bits), turns + 3 * _quantile(bits >> _SHIFT)
    return k.lengths[size + 1], k.lengths[size + 2], k.turns[turn + 2]


@jitable
def _due(k: Any, time: float, dt: float) -> Any:
    """The numbers of the fit's steps that end in this span of time."""
    return range(int(floor(time / k.seconds + 1e-6)), int(floor((time + dt) / k.seconds + 1e-6)))


@jitable
def _quantile(bits: Any) -> int:
    return int(np.int64(bits & _PICK))


def _heading(me: Any) -> tuple[float, float]:
    x, y = me.heading[0], me.heading[1]
    length = max(math.sqrt(x * x + y * y), 1e-300)
    return x / length, y / length


def _go(me: Any, east: float, north: float, length: float) -> None:
    if length > 0:
        advance(me, (east, north, 0.0), length)


@jitable
def _frame(me: Any) -> tuple[float, float, float, int]:
    return me.x, me.y, me._z, me._cell


@jitable
def _cell_ahead(me: Any, here: Any, dx: float, dy: float) -> tuple[int, bool]:
    """A cell in which to judge a step, and whether the step can end there."""
    grid = me._grid
    (x, is_x), (y, is_y) = _on_axis(grid.x, here[0] + dx), _on_axis(grid.y, here[1] + dy)
    cell = cell_at(grid, x, y, here[2])
    return cell, is_x & is_y & can_enter(me, here[3], cell)


@jitable
def _on_axis(axis: Any, position: float) -> tuple[float, bool]:
    """Beyond an absorbing edge, the land is taken to go on as it is at the edge."""
    if axis.edge == PERIODIC:
        position -= axis.length * floor(position * (1 / axis.length))
    is_open = (
        (axis.edge == PERIODIC)
        | (axis.edge == ABSORBING)
        | ((position >= 0) & (position < axis.length))
    )
    return max(position, 0.0), is_open


@jitable
def _place(me: Any) -> tuple[float, float, float, float]:
    x, y = me._grid.x, me._grid.y
    return me.x, me.y, x.length * (x.edge == PERIODIC), y.length * (y.edge == PERIODIC)


def _memory_of(me: Any) -> Any:
    vector = me.places
    return vector._data, vector._row * vector._row_stride, vector._stride


def _recall(k: Any, me: Any, work: Any, time: float) -> None:
    recall(k, _memory_of(me), work, _place(me), time)


def _note(k: Any, me: Any, length: float, time: float) -> None:
    note_step(k, _memory_of(me), length * me.heading[0], length * me.heading[1], time)


def _forget(k: Any, me: Any, work: Any, time: float) -> None:
    pass


def _unknown(k: Any, work: Any, dx: float, dy: float, time: float) -> tuple[float, ...]:
    return _NONE


def _skip(k: Any, me: Any, length: float, time: float) -> None:
    pass

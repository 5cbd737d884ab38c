"""What an animal remembers: its last few steps, and a bounded list of the places where it has been.

It is one vector of numbers, which is a trait in a run. The same compiled code keeps it along a real
track, so a fit sees just what a simulated animal would. `memory` is (array, start, stride).
Lengths are in units of the mean step, and times in steps.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from supersim.compiler import INLINE, Constant, View, bind, either, floor, jitable, stack_array
from supersim.core.units import DAY, YEAR
from supersim.learned.training._track_steps import TrackSteps

#: Each place has these: where it is, its visits, those of late, when the last was, and the sum of
#: their times of day as unit vectors. `recall` puts them in the work space, each as a line.
X, Y, VISITS, RECENT, LAST, DAY_COS, DAY_SIN, LINES = range(8)
#: After the places come the time; the number of last steps that are known; the goal of a journey,
#: counted from 1; a running regression of the log length on the time of day; and the last steps.
_NOW, _KNOWN, _GOAL, _RHYTHM, _STEPS, LAGS = 0, 1, 2, 3, 10, 4
_RHYTHM_STEPS = 120.0
#: Chosen on the validation steps of a buffalo and a red deer.
PLACES, RADIUS, _RECENT_STEPS, _KEPT_STEPS = 192, 0.1, 48.0, 24.0
#: The distances at which step selection sums what is remembered, and the sums that it has.
_REACHES = tuple(RADIUS * times for times in (0.4, 1.5, 6, 40))
SUMS = (
    *(f"{kind}_{n}" for kind in ("visits", "recent") for n in range(1, len(_REACHES) + 1)),
    "hour_1",
    "hour_2",
)
_STAYS = 0.75  # the most of its position that a place keeps at a visit
_BLOCK = 1024  # steps


def size_of(places: int) -> int:
    return LINES * places + _STEPS + 2 * LAGS


@jitable
def harmonics(time: Any) -> tuple[Any, ...]:
    """The cosine and sine of the time of day, of twice that, and of the time of year."""
    day, year = 2 * np.pi * (time / DAY % 1), 2 * np.pi / YEAR * time
    cos, sin = np.cos(day), np.sin(day)
    return cos, sin, cos * cos - sin * sin, 2 * cos * sin, np.cos(year), np.sin(year)


@jitable
def rough_log(x: float) -> float:
    """Within 0.06 of the logarithm, from a float's bits, so that vectors can take it."""
    return float(np.float64(x).view(np.int64)) * (math.log(2) / 2**52) - 1023 * math.log(2)


@jitable
def _item(memory: Any, n: int) -> int:
    return memory[1] + n * memory[2]


@jitable
def goal_item(k: Any, memory: Any) -> int:
    return _item(memory, LINES * k.places + _GOAL)


@jitable
def _faded(age: float) -> float:
    return 1 / ((1 + age / _RECENT_STEPS) * (1 + age / _RECENT_STEPS))


@jitable
def recall(k: Any, memory: Any, work: Any, place: Any, time: float) -> tuple[int, float]:
    """Note a visit, and fill the work space with places as seen from here: X and Y are offsets,
    LAST is an age, and RECENT has faded. Returns the place visited, and the age of its last visit.

    `place` is x and y in metres, and the period of each axis, or else 0.
    """
    m, values, (x, y, width, height) = k.places, memory[0], place
    now = values[_item(memory, LINES * m + _NOW)]
    for n in range(LINES * m):
        work[n] = values[_item(memory, n)]
    turns_x, turns_y, per_metre = (
        1 / width if width else 0.0,
        1 / height if height else 0.0,
        1 / k.unit,
    )
    nearest = least = 2**62
    for j in range(m):  # A positive float's bits keep its order, and leave room for its number.
        dx, dy = work[X * m + j] - x, work[Y * m + j] - y
        dx = work[X * m + j] = (dx - width * floor(dx * turns_x + 0.5)) * per_metre
        dy = work[Y * m + j] = (dy - height * floor(dy * turns_y + 0.5)) * per_metre
        visits, age = work[VISITS * m + j], now - work[LAST * m + j]
        work[LAST * m + j], work[RECENT * m + j] = age, work[RECENT * m + j] * _faded(age)
        nearest = min(nearest, _ranked(either(visits > 0, dx * dx + dy * dy, 1e6), j))
        least = min(least, _ranked(visits / (age + _KEPT_STEPS), j))
    j = nearest & 1023
    if nearest > _ranked(RADIUS * RADIUS, 0):  # a new place, in that of the least used
        j = least & 1023
        for line in range(LINES):
            work[line * m + j] = 0.0
    (cos, sin, _, _, _, _), visits, age = harmonics(time), work[VISITS * m + j], work[LAST * m + j]
    stays = min(visits / (visits + 1), _STAYS)
    work[X * m + j], work[Y * m + j] = work[X * m + j] * stays, work[Y * m + j] * stays
    work[VISITS * m + j], work[RECENT * m + j] = visits + 1, work[RECENT * m + j] + 1
    work[DAY_COS * m + j] += cos
    work[DAY_SIN * m + j] += sin
    work[LAST * m + j] = 0.0
    for line in range(LINES):
        values[_item(memory, line * m + j)] = work[line * m + j]
    values[_item(memory, X * m + j)] = x + work[X * m + j] * k.unit
    values[_item(memory, Y * m + j)] = y + work[Y * m + j] * k.unit
    values[_item(memory, LAST * m + j)] = now
    return j, age


@jitable
def _ranked(value: float, j: int) -> int:
    return int(np.float64(value).view(np.int64)) & -1024 | j


@jitable
def note_step(k: Any, memory: Any, dx: float, dy: float, time: float) -> None:
    """One of so many metres, which began at that time."""
    values, first = memory[0], LINES * k.places
    level, swing = rhythm(k, memory, time)
    change = (log_length(dx / k.unit, dy / k.unit) + 1 - level - swing) / _RHYTHM_STEPS
    for n, wave in enumerate(_waves(time)):
        values[_item(memory, first + _RHYTHM + n)] += change * wave * (2 if n else 1)
    values[_item(memory, first + _NOW)] += 1
    known = _item(memory, first + _KNOWN)
    values[known] = min(values[known] + 1, LAGS)
    for n in range(first + _STEPS + 2 * LAGS - 1, first + _STEPS + 1, -1):
        values[_item(memory, n)] = values[_item(memory, n - 2)]
    values[_item(memory, first + _STEPS)] = dx / k.unit
    values[_item(memory, first + _STEPS + 1)] = dy / k.unit


@jitable
def _waves(time: float) -> tuple[float, ...]:
    cos, sin, cos2, sin2, _, _ = harmonics(time)
    return 1.0, cos, sin, cos2, sin2, cos2 * cos - sin2 * sin, sin2 * cos + cos2 * sin


@jitable
def rhythm(k: Any, memory: Any, time: float) -> tuple[float, float]:
    """The log length of its steps of late, and how much longer they were at this time of day."""
    values, first, total = memory[0], LINES * k.places + _RHYTHM, 0.0
    for n, wave in enumerate(_waves(time)):
        total += wave * values[_item(memory, first + n)]
    return values[_item(memory, first)], total - values[_item(memory, first)]


@jitable
def log_length(dx: float, dy: float) -> float:
    return rough_log(dx * dx + dy * dy + 1e-5) / 2


@jitable
def last_step(k: Any, memory: Any, lag: int) -> tuple[float, float, float]:
    """1 if it is known and else 0, and its dx and dy. The last of all has the lag 0."""
    values, first = memory[0], LINES * k.places
    known, n = (values[_item(memory, first + _KNOWN)] > lag) * 1.0, first + _STEPS + 2 * lag
    return known, values[_item(memory, n)], values[_item(memory, n + 1)]


def _familiarity(k: Any, work: Any, dx: float, dy: float, time: float) -> tuple[float, ...]:
    """The logarithm of each of `SUMS`, at the end of a step of so many metres, at that time."""
    m, (cos, sin, _, _, _, _) = k.places, harmonics(time)
    x, y = dx / k.unit, dy / k.unit
    v1 = v2 = v3 = v4 = r1 = r2 = r3 = r4 = h1 = h2 = 0.0
    for j in range(m):
        east, north = work[X * m + j] - x, work[Y * m + j] - y
        gap, visits, recent = (
            east * east + north * north,
            work[VISITS * m + j],
            work[RECENT * m + j],
        )
        hour = visits + cos * work[DAY_COS * m + j] + sin * work[DAY_SIN * m + j]
        a, b, c, d = _near(gap, 0), _near(gap, 1), _near(gap, 2), _near(gap, 3)
        v1, v2, v3, v4 = v1 + visits * a, v2 + visits * b, v3 + visits * c, v4 + visits * d
        r1, r2, r3, r4 = r1 + recent * a, r2 + recent * b, r3 + recent * c, r4 + recent * d
        h1, h2 = h1 + hour * a, h2 + hour * b
    visited = _log(v1), _log(v2), _log(v3), _log(v4)
    return *visited, _log(r1), _log(r2), _log(r3), _log(r4), _log(h1), _log(h2)


familiarity = jitable(_familiarity, INLINE | {"fastmath": {"reassoc", "nsz"}})  # sums in vectors


@jitable
def _near(gap: float, reach: int) -> float:
    square = _REACHES[reach] * _REACHES[reach]
    share = square / (square + gap)
    return share * share


@jitable
def _log(total: float) -> float:
    return math.log(total + 0.03)


def memory_members(places: int, unit: float) -> dict[str, Any]:
    """What these functions need of `k`."""
    return {"places": Constant(places), "unit": unit}


def memories(
    steps: TrackSteps, rows: np.ndarray, places: int, unit: float
) -> Iterator[tuple[slice, np.ndarray]]:
    """For some steps, in order and a block at a time, the memory with which each began."""
    slots, done = np.full(len(steps.nth), -1), 0
    ends = steps.places + steps.moves
    members = {
        **memory_members(places, unit),
        "room": View("room", {"stack_size": Constant(LINES * places + 1)}),
        "size": size_of(places),
        "memory": np.zeros(size_of(places)),
        "begins": np.ascontiguousarray(steps.places).view(float),
        "ends": ends.view(float),
        "times": np.ascontiguousarray(steps.times),
        "seconds": float(steps.seconds),
        "nth": np.ascontiguousarray(steps.nth),
        "is_first": np.r_[1, np.diff(steps.animals) != 0].astype(np.int64),
    }
    for first in range(0, len(rows), _BLOCK):
        own = rows[first : first + _BLOCK]
        slots[own], found = np.arange(len(own)), np.zeros((len(own), size_of(places)))
        bind(_replay, slots=slots, found=found, **members)(done, done := int(own[-1]) + 1)
        yield slice(first, first + len(own)), found


def _replay(k: Any, first: int, last: int) -> int:
    memory, work, own = (k.memory, 0, 1), stack_array(k.room), LINES * k.places
    for row in range(first, last):
        if k.is_first[row]:
            for n in range(k.size):
                k.memory[n] = 0.0
        elif k.nth[row] == 0:  # after a gap, before which came a fix that began no step
            place, time = (k.ends[2 * row - 2], k.ends[2 * row - 1], 0.0, 0.0), k.times[row - 1]
            if k.places:
                recall(k, memory, work, place, time + k.seconds)
            k.memory[own + _NOW] += max((k.times[row] - time) / k.seconds - 1, 0.0)
            k.memory[own + _KNOWN] = 0.0
        for n in range(k.size if k.slots[row] >= 0 else 0):
            k.found[k.slots[row] * k.size + n] = k.memory[n]
        x, y = k.begins[2 * row], k.begins[2 * row + 1]
        if k.places:
            recall(k, memory, work, (x, y, 0.0, 0.0), k.times[row])
        note_step(k, memory, k.ends[2 * row] - x, k.ends[2 * row + 1] - y, k.times[row])
    return 0

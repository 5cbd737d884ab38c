"""The learned model as compiled code: what it senses, and how it draws a step.

The slow level scores each remembered place as a goal. The fast level draws the step: one that
arrives at the goal, one toward it, or one of a few kinds that have none. `_network` has the same
sums in torch, for their density. Lengths are in units of the mean step.
"""

import math
from typing import Any

import numpy as np

from supersim.compiler import INLINE, Constant, either, floor, jitable
from supersim.compiler.verbs import GOLDEN, fraction, mix, normal_from
from supersim.core.units import DAY
from supersim.learned.movement._memory import (
    DAY_COS,
    DAY_SIN,
    LAGS,
    LAST,
    LINES,
    RADIUS,
    RECENT,
    VISITS,
    X,
    Y,
    goal_item,
    harmonics,
    last_step,
    log_length,
    recall,
    rhythm,
    rough_log,
)

#: What the slow level knows of a place.
CUES = (
    "distance",
    "is_here",
    "ahead",
    "visits",
    "age",
    "recent",
    "hour",
    "later",
    "follows",
    "on_time",
)
_CUES = len(CUES)
#: The numbers of the context: the time, the last steps, and the present place. Habitat follows.
TIMES, _TRAIL = 10, 5 * LAGS - 1
CONTEXT = TIMES + _TRAIL + 2
#: For a step with no goal: its log odds, the mean and spread of its log length, and its turn.
#: For a goal: the log odds of arriving and of going toward it, the scatter on arrival, the mean
#: and spread of the log length toward it, and how straight that is.
PER_KIND, PER_GOAL = 5, 6
#: The least spread of a log length, and the hidden units of the weight of habitat.
LEAST_SPREAD, WEIGHERS = 0.05, 16
#: A journey is to a place at least `FAR` away. It ends `NEAR` it, or by chance at each step.
FAR, NEAR, GIVES_UP = 15.0, 5.0, 0.02  # chosen
_FUSED = INLINE | {"fastmath": {"contract"}}


def sizes(places: int, habitat: int, width: int, goal_width: int, kinds: int) -> dict[str, Any]:
    """Of the layers, and where each begins in the work space, as constants."""
    found = {"habitat": habitat, "width": width, "goal_width": goal_width, "kinds": kinds}
    found["heads"] = PER_KIND * kinds + goal_width
    lengths = {
        "at_cues": _CUES * places,
        "at_context": CONTEXT + habitat,
        "at_first": width,
        "at_second": width,
        "at_heads": found["heads"],
        "at_odds": 2 * places + kinds,
        "at_goal": _CUES + goal_width + PER_GOAL,
        "at_weigh": 2 * habitat + 5 + WEIGHERS + 1,
        "stack_size": 0,
    }
    starts = np.cumsum([LINES * places, *lengths.values()]).tolist()
    return {
        name: Constant(n) for name, n in (found | dict(zip(lengths, starts, strict=False))).items()
    }


@jitable
def sense(k: Any, memory: Any, work: Any, place: Any, heading: Any, time: float) -> None:
    """Note the visit, and fill in the cues of places, and the context but for its habitat.

    `heading` is a unit vector, or 0 if there is none.
    """
    at, (hx, hy), (cos, sin, cos2, sin2, cos_year, sin_year) = (
        k.at_context,
        heading,
        harmonics(time),
    )
    waves = cos, sin, cos2, sin2, cos2 * cos - sin2 * sin, sin2 * cos + cos2 * sin
    for n, wave in enumerate((*waves, cos2 * cos2 - sin2 * sin2, 2 * cos2 * sin2)):
        work[at + n] = wave
    work[at + 8], work[at + 9], at, x, y = cos_year, sin_year, at + TIMES, 0.0, 0.0
    for lag in range(LAGS):
        known, dx, dy = last_step(k, memory, lag)
        x, y = x - dx, y - dy
        work[at], work[at + 1], at = known, known * log_length(dx, dy), at + 2
        if lag:
            share = known / math.sqrt(x * x + y * y + 1e-12)
            work[at], work[at + 1] = share * (x * hx + y * hy), share * (y * hx - x * hy)
            work[at + 2], at = known * log_length(x, y), at + 3
    (work[at], work[at + 1]), at = rhythm(k, memory, time), at + 2
    work[at] = work[at + 1] = 0.0
    if k.places:
        here, away = recall(k, memory, work, place, time)
        visits = work[VISITS * k.places + here]
        work[at], work[at + 1] = rough_log(visits), rough_log(1 + away)
        _find_cues(k, work, heading, time + k.seconds, away if visits > 1 else -1e3)


@jitable
def _find_cues(k: Any, work: Any, heading: Any, time: float, away: float) -> None:
    m, at, (cos, sin, _, _, _, _) = k.places, k.at_cues, harmonics(time)
    for j in range(m):
        dx, dy, visits, age = (
            work[X * m + j],
            work[Y * m + j],
            work[VISITS * m + j],
            work[LAST * m + j],
        )
        day_cos, day_sin = work[DAY_COS * m + j], work[DAY_SIN * m + j]
        gap, share = dx * dx + dy * dy + RADIUS * RADIUS / 4, 1 / (visits + 0.5)
        work[at + j], work[at + m + j] = rough_log(gap) / 2, (age == 0) * 1.0
        work[at + 2 * m + j] = (dx * heading[0] + dy * heading[1]) / math.sqrt(gap)
        work[at + 3 * m + j] = rough_log(min(visits, k.most_visits) + 1e-3)
        work[at + 4 * m + j] = rough_log(1 + min(age, k.oldest)) / 2 - 2
        work[at + 5 * m + j] = rough_log(min(work[RECENT * m + j], k.most_visits) + 0.03)
        work[at + 6 * m + j] = (day_cos * cos + day_sin * sin) * share * k.has_days
        work[at + 7 * m + j] = (day_sin * cos - day_cos * sin) * share * k.has_days
        work[at + 8 * m + j] = 1 / (1 + (away - 1 - age) * (away - 1 - age))  # came next last time
        days = (age + 1) * (k.seconds / DAY)
        work[at + 9 * m + j] = max(1 - 8 * abs(days - floor(days + 0.5)), 0.0) * k.has_days


def _layer(work: Any, weights: Any, source: int, inputs: int, target: int, outputs: int) -> None:
    """`weights` has a line for each input, and then the biases."""
    for o in range(outputs):
        work[target + o] = weights[inputs * outputs + o]
    for i in range(inputs):
        value = work[source + i]
        for o in range(outputs):
            work[target + o] += value * weights[i * outputs + o]


jitable(_layer, _FUSED)


@jitable
def _rectify(work: Any, first: int, n: int) -> None:
    for i in range(first, first + n):
        work[i] = max(work[i], 0.0)


def _score_goals(k: Any, work: Any) -> None:
    m, cues, odds, hidden = k.places, k.at_cues, k.at_odds, k.goal_width
    for j in range(m):
        work[odds + j] = k.goal[(_CUES + hidden) * PER_GOAL]
        work[odds + m + j] = k.goal[(_CUES + hidden) * PER_GOAL + 1]
    for i in range(_CUES):
        arrives, nears = k.goal[i * PER_GOAL], k.goal[i * PER_GOAL + 1]
        for j in range(m):
            work[odds + j] += arrives * work[cues + i * m + j]
            work[odds + m + j] += nears * work[cues + i * m + j]
    for h in range(hidden):
        arrives, nears = k.goal[(_CUES + h) * PER_GOAL], k.goal[(_CUES + h) * PER_GOAL + 1]
        bias = work[k.at_heads + PER_KIND * k.kinds + h] + k.cue[_CUES * hidden + h]
        for j in range(m):
            unit = bias
            for i in range(_CUES):
                unit += k.cue[i * hidden + h] * work[cues + i * m + j]
            work[odds + j] += arrives * max(unit, 0.0)
            work[odds + m + j] += nears * max(unit, 0.0)
    for j in range(m):
        is_place = work[VISITS * m + j] > 0
        work[odds + j] = either(is_place, work[odds + j], -1e9)
        work[odds + m + j] = either(is_place, work[odds + m + j], -1e9)


jitable(_score_goals, _FUSED)


@jitable
def think(k: Any, work: Any) -> None:
    """From the context and the cues to the cumulative odds of each goal and kind of step."""
    for i in range(CONTEXT + k.habitat):
        work[k.at_context + i] = min(max(work[k.at_context + i], k.low[i]), k.high[i])
    _layer(work, k.first, k.at_context, CONTEXT + k.habitat, k.at_first, k.width)
    _rectify(work, k.at_first, k.width)
    _layer(work, k.second, k.at_first, k.width, k.at_second, k.width)
    _rectify(work, k.at_second, k.width)
    _layer(work, k.head, k.at_second, k.width, k.at_heads, k.heads)
    _score_goals(k, work)
    odds, options, most = k.at_odds, 2 * k.places + k.kinds, 0
    for n in range(k.kinds):
        work[odds + 2 * k.places + n] = work[k.at_heads + PER_KIND * n]
    for n in range(options):  # in whole numbers, whose greatest vectors can find
        most = max(most, int(np.int32(min(max(work[odds + n], -1e6), 1e6) + 2e6)))
    for n in range(options):
        work[odds + n] = _exp(work[odds + n] - (most - 2e6))
    total = 0.0
    for n in range(odds, odds + options):
        total = work[n] = total + work[n]


@jitable
def _exp(x: float) -> float:
    """Up to 1. Its error is under 1e-4 of it wherever it is over 1e-4, and vectors can take it."""
    t = max(x, -40.0) / 64
    power = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24))))
    for _ in range(6):
        power *= power
    return either(x > -40, power, 0.0)


@jitable
def draw_step(k: Any, work: Any, heading: Any, bits: Any) -> tuple[float, float]:
    """After `think`: dx and dy, in metres."""
    m, option, span = k.places, 0, 2 * k.places + k.kinds
    target = fraction(bits) * work[k.at_odds + span - 1]
    while span > 1:
        half = span >> 1
        option, span = option + half * (work[k.at_odds + option + half - 1] <= target), span - half
    cos, sin, other = _any_way(bits)
    if option >= 2 * m:
        at, (hx, hy) = k.at_heads + PER_KIND * (option - 2 * m), heading
        ahead, left = work[at + 3], work[at + 4]
        pull = ahead * hx - left * hy, ahead * hy + left * hx
    else:
        j = option - m * (option >= m)
        at, x, y = _goal(k, work, j) + 2, work[X * m + j], work[Y * m + j]
        if option < m:
            scatter = k.shortest + math.exp(min(work[at] - 2, 3.0))
            miss = scatter * math.sqrt(1 / (1 - fraction(other)) - 1)
            return _within_reach(k, x + miss * cos, y + miss * sin)
        share = work[at + 3] / math.sqrt(x * x + y * y + RADIUS * RADIUS / 4)
        pull = share * x, share * y
    return _pulled(k, work[at + 1], work[at + 2], pull, (cos, sin, other))


@jitable
def held_goal(k: Any, memory: Any, work: Any, bits: Any) -> int:
    """After `sense`: set out on a journey, go on with one or end it.

    Returns its place if this step is one of travel, and otherwise -1.
    """
    m, item = k.places, goal_item(k, memory)
    goal, chance = min(int(memory[0][item]), m) - 1, fraction(bits)
    if goal >= 0:
        if chance < GIVES_UP or math.hypot(work[X * m + goal], work[Y * m + goal]) <= NEAR:
            goal = -1
    elif chance < k.journey[0]:
        total = 0.0
        for j in range(m):  # in proportion to their visits
            if work[VISITS * m + j] > 0 and math.hypot(work[X * m + j], work[Y * m + j]) > FAR:
                weight, bits = math.exp(work[k.at_cues + 3 * m + j]), mix(bits + GOLDEN)
                total += weight
                goal = j if fraction(bits) * total <= weight else goal
    memory[0][item] = goal + 1
    return goal if fraction(mix(~bits)) < k.journey[1] else -1


@jitable
def journey_step(k: Any, work: Any, goal: int, bits: Any) -> tuple[float, float]:
    x, y = work[X * k.places + goal], work[Y * k.places + goal]
    share = k.journey[4] / math.hypot(x, y)
    return _pulled(k, k.journey[2], k.journey[3], (share * x, share * y), _any_way(bits))


@jitable
def _any_way(bits: Any) -> tuple[float, float, Any]:
    """A direction, and more random bits."""
    angle = 2 * math.pi * fraction(mix(bits + GOLDEN))
    return math.cos(angle), math.sin(angle), mix(bits ^ GOLDEN)


@jitable
def _pulled(k: Any, mean: float, raw: float, pull: Any, way: Any) -> tuple[float, float]:
    """A draw from the density of `log_step`."""
    (cos, sin, other), spread = way, LEAST_SPREAD + math.exp(min(raw - 0.5, 1.0))
    length = math.exp(min(mean + spread * normal_from(other), 20.0))
    # A wrapped Cauchy angle is a Möbius map of an even one.
    shrink = 1 / math.sqrt(1 + pull[0] * pull[0] + pull[1] * pull[1])
    a, b = pull[0] * shrink, pull[1] * shrink
    real, imaginary = 1 + a * cos + b * sin, a * sin - b * cos
    length /= real * real + imaginary * imaginary
    dx, dy = (cos + a) * real + (sin + b) * imaginary, (sin + b) * real - (cos + a) * imaginary
    return _within_reach(k, length * dx, length * dy)


@jitable
def _goal(k: Any, work: Any, j: int) -> int:
    """Where it has put the slow level's outputs for one place."""
    at, hidden = k.at_goal, k.goal_width
    for i in range(_CUES):
        work[at + i] = work[k.at_cues + i * k.places + j]
    _layer(work, k.cue, at, _CUES, at + _CUES, hidden)
    for h in range(hidden):
        work[at + _CUES + h] += work[k.at_heads + PER_KIND * k.kinds + h]
    _rectify(work, at + _CUES, hidden)
    _layer(work, k.goal, at, _CUES + hidden, at + _CUES + hidden, PER_GOAL)
    return at + _CUES + hidden


@jitable
def _within_reach(k: Any, dx: float, dy: float) -> tuple[float, float]:
    square = dx * dx + dy * dy
    metres = k.unit * (k.longest / math.sqrt(square) if square > k.longest * k.longest else 1.0)
    return either(square < k.still * k.still, (0.0, 0.0), (dx * metres, dy * metres))


@jitable
def weigh(k: Any, work: Any, habitat: Any, dx: float, dy: float) -> float:
    """After `think`: the log weight of a step of so many metres that ends in this habitat."""
    at, n = k.at_weigh, k.habitat
    for i in range(n):
        work[at + i] = min(max(habitat[i], k.low[CONTEXT + i]), k.high[CONTEXT + i])
        work[at + n + i] = work[k.at_context + CONTEXT + i]
    for i in range(4):
        work[at + 2 * n + i] = work[k.at_context + i]
    work[at + 2 * n + 4] = math.log((dx * dx + dy * dy) / (k.unit * k.unit) + 0.01) / 2
    hidden = at + 2 * n + 5
    _layer(work, k.weigher, at, 2 * n + 5, hidden, WEIGHERS)
    _rectify(work, hidden, WEIGHERS)
    _layer(work, k.weight, at, 2 * n + 5 + WEIGHERS, hidden + WEIGHERS, 1)
    return float(work[hidden + WEIGHERS])

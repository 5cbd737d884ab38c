"""Where a path meets a line, such as a road, and what comes of it.

Lines are cut into short segments, and the map into bins. A bin lists the segments that come near
it, and no other segment is within its `clear` distance of any point in it.
"""

import math
from typing import Any

import numpy as np

from supersim.compiler._lowering import jitable
from supersim.compiler._proxy import fault_code, require
from supersim.compiler.verbs._random import fraction, mix, uniform
from supersim.compiler.verbs._requests import die_on_path
from supersim.compiler.verbs._space import shortest

#: What each kind of line has in `lines.values`, for each world.
MORTALITY, TURN_BACK, STRIDE = range(3)
#: What one who is turned back does: go back, stay, or stay by one draw for its whole life.
RETURNS, STAYS, IS_HELD = range(3)
#: Metres by which it then stops short of the line.
SHORT = 1e-6
_SD_OF_STRIDE = math.sqrt(2 / math.pi)  # along each axis, for a mean length of 1
_OUT_OF_REACH = 3.0  # standard deviations
_MOST_STRIDES = 1e9
_TOO_SHORT = fault_code(
    "The `stride` of a Crossing is so short that a step would hold over a billion. Give the mean "
    "length of the animal's straight strides."
)


@jitable
def turned_back(me: Any, path: Any, sd: float, manner: int) -> tuple[float, int]:
    """Cross the lines on a straight path (x, y, dx, dy) in turn, at the risk of each.

    Returns the share of the path that is covered, and the segment that ends it, or else -1.
    `sd` is that of a stride of a Brownian path, and 0 for any other move.
    """
    lines, (x, y, dx, dy) = me._ground.lines, path
    length, done, last = math.sqrt(dx * dx + dy * dy), 0.0, -1
    while done < 1 and length > 0:
        place = _bin_at(lines, x + done * dx, y + done * dy)
        until, met = min(1.0, done + lines.clear[place] / length), -1
        for entry in range(lines.starts[place], lines.starts[place + 1]):
            segment = lines.listed[entry]
            share = _share_before(lines, segment, path)
            is_ahead = share > done or (share == done and segment > last)
            if is_ahead and (share < until or (share == until and met < 0)):
                until, met = share, segment
        if met >= 0 and _refuses(me, lines.kinds[met], sd, manner):
            return max(0.0, until - SHORT / length), met
        done, last = until, met if met >= 0 else lines.segments
    return 1.0, -1


@jitable
def _refuses(me: Any, kind: int, sd: float, manner: int) -> bool:
    """A stride of half the usual length meets lines twice as often, and counts for half."""
    lines = me._ground.lines
    first = 3 * (me._world * lines.n_kinds + kind)
    mortality, turn_back = lines.values[first + MORTALITY], lines.values[first + TURN_BACK]
    weight = sd / (_SD_OF_STRIDE * lines.values[first + STRIDE]) if sd > 0 else 1.0
    weight = turn_back + weight * (1 - turn_back)
    u = uniform(me)
    if manner == IS_HELD:
        u = fraction(mix(me._key + np.uint64(lines.salts[kind])))
    if u * weight < turn_back:
        return True
    if mortality > 0:
        die_on_path(me, 1 - (1 - mortality) ** weight, 1 + kind)
    return False


@jitable
def _share_before(lines: Any, segment: int, path: Any) -> float:
    """The share of a path that comes before it crosses a segment, or inf."""
    (x, y, dx, dy), (ax, ay, bx, by) = path, _ends(lines, segment)
    start = (bx - ax) * (y - ay) - (by - ay) * (x - ax)
    end = (bx - ax) * (y + dy - ay) - (by - ay) * (x + dx - ax)
    a_is_left, b_is_left = dx * (ay - y) > dy * (ax - x), dx * (by - y) > dy * (bx - x)
    if (start > 0) == (end > 0) or a_is_left == b_is_left:
        return math.inf
    return start / (start - end)


@jitable
def stride_variance(me: Any, variance: float) -> float:
    """How much of a Brownian path's variance its next stride takes. Far from lines it is long."""
    grid, lines = me._grid, me._ground.lines
    strides = variance / (_SD_OF_STRIDE * lines.shortest_stride[me._world]) ** 2
    require(me, strides < _MOST_STRIDES, _TOO_SHORT)
    if not 1 < strides < _MOST_STRIDES:
        return variance
    place = _bin_at(lines, me._x, me._y)
    squared = lines.clear[place] ** 2
    for entry in range(lines.starts[place], lines.starts[place + 1]):
        ax, ay, bx, by = _ends(lines, lines.listed[entry])
        x, y, ex, ey = shortest(grid.x, me._x - ax), shortest(grid.y, me._y - ay), bx - ax, by - ay
        foot = min(max((x * ex + y * ey) / (ex * ex + ey * ey), 0.0), 1.0)
        squared = min(squared, (x - foot * ex) ** 2 + (y - foot * ey) ** 2)
    return min(variance, max(variance / math.ceil(strides - 1e-6), squared / _OUT_OF_REACH**2))


@jitable
def sliding(me: Any, segment: int, velocity: Any) -> Any:
    """The part of a velocity that runs along a segment, and the time to just beyond its end."""
    (ax, ay, bx, by), (east, north, up) = _ends(me._ground.lines, segment), velocity
    length = math.sqrt((bx - ax) ** 2 + (by - ay) ** 2)
    ex, ey = (bx - ax) / length, (by - ay) / length
    speed, behind = east * ex + north * ey, (me._x - ax) * ex + (me._y - ay) * ey
    ahead = max(0.0, length - behind if speed > 0 else behind) + 10 * SHORT
    return (speed * ex, speed * ey, up * 1.0), ahead / abs(speed) if speed != 0 else math.inf


@jitable
def _ends(lines: Any, segment: int) -> tuple[float, float, float, float]:
    ends, k = lines.ends, 4 * segment
    return ends[k], ends[k + 1], ends[k + 2], ends[k + 3]


@jitable
def _bin_at(lines: Any, x: float, y: float) -> int:
    i = min(max(int(x / lines.dx), 0), lines.nx - 1)
    return min(max(int(y / lines.dy), 0), lines.ny - 1) * lines.nx + i

"""Moving. One wraps round, bounces off or leaves by the edge, and bounces off masks and fences."""

import math
from typing import Any

from supersim.compiler._lowering import floor, jitable
from supersim.compiler._proxy import fault_code, reload, require
from supersim.compiler.verbs._crossing import (
    IS_HELD,
    RETURNS,
    SHORT,
    STAYS,
    sliding,
    stride_variance,
    turned_back,
)
from supersim.compiler.verbs._random import normal, uniform
from supersim.compiler.verbs._requests import die_on_path
from supersim.compiler.verbs._space import (
    ABSORBING,
    PERIODIC,
    along,
    beside,
    cell_number,
    is_inside,
    offset,
    shifted,
)

_MARGIN = 1e-9  # of a cell: keeps a position that ends on a face in the right cell
_LONGEST = 1e7  # cells in one move along a traced path
_MOST_RETURNS = 10_000  # in one move, between lines that all but touch
_BAD_MOVE = fault_code("A move was NaN, or far too long.")


@jitable
def move(me: Any, dx: float, dy: float, dz: float = 0.0) -> None:
    """Move by this many metres east, north and up.

    The move wraps round a periodic edge, and bounces off a reflecting one, a masked cell or a
    fence, however long it is. Whoever crosses an absorbing edge dies. Each line of a
    `Crossing` on the way may kill, or send the rest of the move the opposite way.
    """
    grid = me._grid
    if grid.masked or me._ground.fenced or me._ground.risky or me._ground.lined:
        _straight(me, dx, dy, dz, RETURNS)
        return
    me._x = _within(me, grid.x, me._x + dx)
    me._y = _within(me, grid.y, me._y + dy)
    if grid.deep:
        me._z = _within(me, grid.z, me._z + dz)


@jitable
def _straight(me: Any, dx: float, dy: float, dz: float, manner: int) -> tuple[float, int]:
    east, north, up = float(dx), float(dy), float(dz) if me._grid.deep else 0.0
    length = math.sqrt(east * east + north * north + up * up)
    return _trace(me, east, north, up, length, 0.0, manner)


@jitable
def hop(me: Any, way: tuple[int, int, int]) -> None:
    """`move` by so many cells along each axis. One that a line turns back stays where it was."""
    grid, start = me._grid, (me._x, me._y, me._z)
    dx, dy, dz = way[0] * grid.x.side, way[1] * grid.y.side, way[2] * grid.z.side
    if not me._ground.lined:
        move(me, dx, dy, dz)
    elif _straight(me, dx, dy, dz, STAYS)[1] >= 0:
        me._x, me._y, me._z = start


@jitable
def move_toward(me: Any, other: Any, length: float) -> None:
    """Move `length` metres toward another, such as `world.deer[row]`, and stop on reaching it."""
    dx, dy, dz = offset(me, other)
    gap = math.sqrt(dx * dx + dy * dy + dz * dz)
    if gap > 0:
        share = 1.0 if length > gap else length / gap
        move(me, dx * share, dy * share, dz * share)


@jitable
def move_away(me: Any, other: Any, length: float) -> None:
    """Move `length` metres straight away from another. From the very same spot, go any way."""
    dx, dy, dz = offset(me, other)
    gap = math.sqrt(dx * dx + dy * dy + dz * dz)
    if gap == 0:
        angle = 2 * math.pi * uniform(me)
        dx, dy, gap = math.cos(angle), math.sin(angle), 1.0
    share = -length / gap
    move(me, dx * share, dy * share, dz * share)


@jitable
def climb(me: Any, field: Any) -> None:
    """Step to whichever has the most of a field, of my cell and those around. A tie is random."""
    grid = me._grid
    best, ties, east, north, up = -math.inf, 0, 0, 0, 0
    for k in range(27 if grid.deep else 9):
        i, j, layer = k % 3 - 1, k // 3 % 3 - 1, k // 9 - 1 if grid.deep else 0
        cell = beside(me, i, j, layer)
        if cell >= 0 and field[cell] >= best:
            best, ties = field[cell], ties + 1 if field[cell] == best else 1
            if uniform(me) * ties < 1:
                east, north, up = i, j, layer
    hop(me, (east, north, up))


@jitable
def wander(me: Any, dx: float, dy: float, dz: float, variance: float) -> None:
    """`move` to the end of a Brownian path that has this variance along each axis.

    The length of such a path is that of a walk from cell to cell which spreads as fast. Among
    lines it is taken in strides, which end on points of the Brownian bridge.
    """
    if me._ground.lined:
        x, y, z, left = dx * 1.0, dy * 1.0, dz * 1.0, variance * 1.0
        while me._count > 0:
            part = stride_variance(me, left)
            share = part / left if part < left else 1.0
            sd = math.sqrt(part * (1 - share))
            east, north = share * x + sd * normal(me), share * y + sd * normal(me)
            up = share * z + sd * normal(me) if me._grid.deep else 0.0
            _stride(me, east, north, up, part)
            if share == 1:
                break
            x, y, z, left = x - east, y - north, z - up, left - part
    else:
        _stride(me, dx, dy, dz, variance)


@jitable
def _stride(me: Any, dx: float, dy: float, dz: float, variance: float) -> None:
    grid, x, y, z = me._grid, me._x, me._y, me._z
    if me._ground.risky or me._ground.lined:
        steps = 1 / grid.x.side + 1 / grid.y.side + grid.deep / grid.z.side
        _trace(me, dx, dy, dz if grid.deep else 0.0, variance * steps, math.sqrt(variance), RETURNS)
    else:
        move(me, dx, dy, dz)
    _bridge(me, grid.x, x, me._x, variance, 1)
    _bridge(me, grid.y, y, me._y, variance, grid.x.n)
    _bridge(me, grid.z, z, me._z, variance, grid.x.n * grid.y.n)


@jitable
def _bridge(me: Any, axis: Any, start: float, end: float, variance: float, stride: int) -> None:
    """Die if the path touched an absorbing edge between its ends: the Brownian bridge."""
    if axis.edge == ABSORBING and variance > 0:
        for way in (-1, 1):
            edge = axis.length * (way > 0)
            if uniform(me) < math.exp(-2 * (start - edge) * (end - edge) / variance):
                index, cell = along(axis, end) + way, me._cell
                while 0 <= index < axis.n and can_enter(me, cell, cell + way * stride):
                    index, cell = index + way, cell + way * stride
                if not 0 <= index < axis.n:
                    me._count = 0


@jitable
def drift(me: Any, velocity: Any, time: float, is_local: bool, least: float) -> float:
    """Go at this velocity, sliding along barriers. Returns the time taken, which may be less.

    It stops in the next cell if the velocity `is_local`, or if that cell could change anything,
    but not before it has gone `least` cells.
    """
    if me._ground.lined:
        way, most, taken = velocity, time, 0.0
        for _ in range(4):  # up to a line, along it, and round a corner
            more, segment = _carried(me, way, min(most, time - taken), is_local, least)
            taken += more
            if segment < 0:
                return taken
            way, most = sliding(me, segment, velocity)
        is_cornered = taken * (abs(velocity[0]) + abs(velocity[1])) < 100 * SHORT
        return time if is_cornered else taken
    return _carried(me, velocity, time, is_local, least)[0]


@jitable
def _carried(me: Any, velocity: Any, time: float, is_local: bool, least: float) -> Any:
    """Returns the time taken, and the segment of a line that holds me, or else -1."""
    grid, ground, (east, north, up) = me._grid, me._ground, velocity
    pace = abs(east) / grid.x.side + abs(north) / grid.y.side + abs(up) / grid.z.side
    by_cell = is_local or grid.masked or ground.fenced or ground.risky or ground.lined
    x, tx = _stop(me, grid.x, me._x, east, 1, by_cell)
    y, ty = _stop(me, grid.y, me._y, north, grid.x.n, by_cell)
    z, tz = _stop(me, grid.z, me._z, up, grid.x.n * grid.y.n, by_cell)
    if by_cell and 0 < pace < math.inf:
        time = min(time, max(min(tx, ty, tz) + 1e-6 / pace, least / pace))
    dx, dy, dz = _up_to(east * time, x), _up_to(north * time, y), _up_to(up * time, z)
    if me._ground.lined:
        left, segment = _straight(me, dx, dy, dz, IS_HELD)
        return time * (1 - left), segment
    move(me, dx, dy, dz)
    return time, -1


@jitable
def _stop(me: Any, axis: Any, position: float, speed: float, stride: int, by_cell: bool) -> Any:
    """The distance to a barrier along an axis, and the time to another cell. Either may be inf."""
    index = along(axis, position) if by_cell else (axis.n - 1) * (speed > 0)
    ahead = shifted(axis, index + (1 if speed > 0 else -1))
    is_open = ahead >= 0 or axis.edge == ABSORBING
    if by_cell and ahead >= 0:
        is_open = can_enter(me, me._cell, me._cell + (ahead - index) * stride)
    if is_open:
        return math.inf, _to_face(axis, index, position, speed)
    face = (index + (speed > 0)) * axis.side
    return max(0.0, abs(face - position) - _MARGIN * axis.side), math.inf


@jitable
def _up_to(gap: float, most: float) -> float:
    return math.copysign(most, gap) if abs(gap) > most else gap


@jitable
def parameters_here(me: Any, p: Any) -> Any:
    """`p`, read again in the cell that I have moved to."""
    return reload(p, me._row, me._world * me._grid.cells + me._cell)


@jitable
def _within(me: Any, axis: Any, position: float) -> float:
    """Where an edge puts a position. It has no branches, so that a loop of moves vectorises."""
    require(me, abs(position) < math.inf, _BAD_MOVE)
    if axis.edge == ABSORBING and not 0 <= position < axis.length:
        me._count = 0
    period = axis.length if axis.edge == PERIODIC else 2 * axis.length
    folded = position - period * floor(position * (1 / period))
    if axis.edge != PERIODIC:
        folded = period - folded if folded > axis.length else folded
    last = axis.length * (1 - 2.0**-52)
    folded = folded if folded > 0 else 0.0
    return folded if folded < last else last


@jitable
def _to_face(axis: Any, index: int, position: float, speed: float) -> float:
    if speed == 0:
        return math.inf
    return max(0.0, ((index + (speed > 0)) * axis.side - position) / speed)


@jitable
def can_enter(me: Any, cell: int, other: int) -> bool:
    """Whether a cell can be reached from its neighbour. A fence parts cells of unlike value."""
    ground, first = me._ground, me._world * me._grid.cells
    if ground.fenced and ground.fence[first + cell] != ground.fence[first + other]:
        return False
    return is_inside(me._grid, other)


@jitable
def _cross(me: Any, axis: Any, index: int, speed: float, cell: int, stride: int) -> Any:
    """The index, position and speed along an axis after meeting a face of the cell."""
    ahead = shifted(axis, index + (1 if speed > 0 else -1))
    if ahead >= 0 and can_enter(me, cell, cell + (ahead - index) * stride):
        return ahead, (ahead + (speed < 0)) * axis.side, speed
    if ahead < 0 and axis.edge == ABSORBING:
        me._count = 0
    return index, (index + (speed > 0)) * axis.side, -speed


@jitable
def _inside_cell(axis: Any, index: int, position: float) -> float:
    return min(max(position, (index + _MARGIN) * axis.side), (index + 1 - _MARGIN) * axis.side)


@jitable
def _trace(me: Any, dx: float, dy: float, dz: float, length: float, sd: float, manner: int) -> Any:
    """Follow the path from face to face, so that no barrier is jumped however long the step.

    If a line ends it, returns the share that is left and the line's segment, and else 0 and -1.
    """
    grid = me._grid
    is_valid = abs(dx) / grid.x.side + abs(dy) / grid.y.side + abs(dz) / grid.z.side < _LONGEST
    require(me, is_valid, _BAD_MOVE)
    if not is_valid:
        return 0.0, -1
    x, y, z, left, exposure, segment, returns = me._x, me._y, me._z, 1.0, 0.0, -1, 0
    i, j, k = along(grid.x, x), along(grid.y, y), along(grid.z, z)
    while True:
        tx, ty = _to_face(grid.x, i, x, dx), _to_face(grid.y, j, y, dy)
        tz = _to_face(grid.z, k, z, dz)
        t = min(tx, ty, tz, left)
        if me._ground.lined:
            share, segment = turned_back(me, (x, y, t * dx, t * dy), sd, manner)
            t *= share
        x, y, z = x + t * dx, y + t * dy, z + t * dz
        cell = cell_number(grid, i, j, k)
        if me._ground.risky:
            exposure += t * me._ground.risk[me._world * grid.cells + cell]
        left -= t
        if left == 0 or (segment >= 0 and (manner != RETURNS or returns == _MOST_RETURNS)):
            break
        if segment >= 0:
            dx, dy, returns = -dx, -dy, returns + 1
        elif t == tx:
            i, x, dx = _cross(me, grid.x, i, dx, cell, 1)
        elif t == ty:
            j, y, dy = _cross(me, grid.y, j, dy, cell, grid.x.n)
        else:
            k, z, dz = _cross(me, grid.z, k, dz, cell, grid.x.n * grid.y.n)
    me._x, me._y = _inside_cell(grid.x, i, x), _inside_cell(grid.y, j, y)
    if grid.deep:
        me._z = _inside_cell(grid.z, k, z)
    if me._ground.risky:
        die_on_path(me, -math.expm1(-exposure * length), 0)
    return left, segment

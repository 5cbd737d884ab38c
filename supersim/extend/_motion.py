"""Headings, homes and strides, for rules. On a 2-D grid a vector's third component is 0."""

import math
from typing import Any

from supersim.compiler.verbs import PERIODIC, move, normal, shortest, uniform
from supersim.core.model import Trait

Vector = tuple[float, float, float]
HEADING = {"heading": Trait(size=3, doc="direction of travel along x, y and z")}
HOME = {
    "home": Trait("m", size=3, doc="centre of its range, from the grid's corner"),
    "has_home": Trait(kind=bool, doc="whether it has settled"),
}


def gaussian(me: Any) -> Vector:
    """A standard normal draw along each axis of the grid."""
    return normal(me), normal(me), normal(me) if me._grid.deep else 0.0


def unit_vector(x: float, y: float, z: float) -> Vector:
    """Of length 1, or else zero."""
    length = math.sqrt(x * x + y * y + z * z)
    return (x / length, y / length, z / length) if length > 0 else (0.0, 0.0, 0.0)


def heading_of(me: Any) -> Vector:
    """The trait `heading`, as a unit vector. One that has not been set is drawn at random."""
    x, y, z = me.heading[0], me.heading[1], me.heading[2]
    if x == 0 and y == 0 and z == 0:
        x, y, z = gaussian(me)
    return unit_vector(x, y, z)


def advance(me: Any, way: Vector, length: float) -> None:
    """Go this way, and keep it as the heading, turned back along any axis that bounced."""
    grid, x, y, z = me._grid, me.x, me.y, me._z
    move(me, way[0] * length, way[1] * length, way[2] * length)
    me.heading[0] = _after(grid.x, way[0], me.x - x - way[0] * length)
    me.heading[1] = _after(grid.y, way[1], me.y - y - way[1] * length)
    me.heading[2] = _after(grid.z, way[2], me._z - z - way[2] * length)


def _after(axis: Any, component: float, shortfall: float) -> float:
    turns = math.floor(shortfall / axis.length + 0.5) if axis.edge == PERIODIC else 0.0
    has_bounced = abs(shortfall - turns * axis.length) > 1e-7 * axis.side
    return -component if has_bounced else component


def settle(me: Any) -> None:
    """Make this place home, unless there is one. It needs the traits `HOME`."""
    if not me.has_home:
        me.home[0], me.home[1], me.home[2], me.has_home = me.x, me.y, me._z, True


def from_home(me: Any) -> Vector:
    """The shortest way from home to here."""
    return (
        shortest(me._grid.x, me.x - me.home[0]),
        shortest(me._grid.y, me.y - me.home[1]),
        shortest(me._grid.z, me._z - me.home[2]),
    )


def metropolis(me: Any, start: Vector, noise: Vector, before: float, after: float) -> None:
    """By chance undo a stride between unlike diffusivities (Bou-Rabee, Donev and Vanden-Eijnden).

    Without this, the density beside a sharp change is wrong even at very short strides.
    """
    if after > 0 and after != before:
        ratio, squared = before / after, noise[0] ** 2 + noise[1] ** 2 + noise[2] ** 2
        if uniform(me) >= ratio ** (2 + me._grid.deep / 2) * math.exp((1 - ratio) * squared / 2):
            me._x, me._y, me._z = start

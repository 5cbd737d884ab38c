"""The kernels that draw the ground and the sky. All colours and sizes are chosen.

A pixel holds red, green, blue, its nearness, and how much of it is bush. Through an animal's eyes
nearness is 1 over the distance ahead. From above, it is the height over the ground. Each kernel
draws the columns from `first` to `last` of every shot.
"""

import math
from typing import Any

from supersim.compiler import floor, jitable
from supersim.drawing._scene import GREEN, HEIGHT, LIGHT, ROCK, WATER

#: The side of the table of random numbers, from -1 to 1, behind all that is irregular.
TABLE = 256
NEARNESS, COVER, CHANNELS = 3, 4, 5
#: In scene units, and as a share of the picture from its top. The field of view is a right angle.
EYE, HORIZON = 0.62, 0.36
Colour = tuple[float, float, float]


@jitable
def smoothstep(value: float, low: float, high: float) -> float:
    """Smoothly from 0 at `low` to 1 at `high`."""
    share = min(max((value - low) * (1 / (high - low)), 0.0), 1.0)
    return share * share * (3 - 2 * share)


@jitable
def blend(one: Colour, other: Colour, share: float) -> Colour:
    return (
        one[0] + (other[0] - one[0]) * share,
        one[1] + (other[1] - one[1]) * share,
        one[2] + (other[2] - one[2]) * share,
    )


@jitable
def lit(colour: Colour, light: float) -> Colour:
    return colour[0] * light, colour[1] * light, colour[2] * light


@jitable
def table_value(k: Any, w: int, i: int, j: int) -> float:
    column, line = (i + k.shifts[2 * w]) & (TABLE - 1), (j + k.shifts[2 * w + 1]) & (TABLE - 1)
    return k.table[line * TABLE + column]


@jitable
def noise(k: Any, w: int, x: float, y: float) -> float:
    i, j, u, v = int(floor(x)), int(floor(y)), x - floor(x), y - floor(y)
    u, v = u * u * (3 - 2 * u), v * v * (3 - 2 * v)
    a, b, c, d = (
        table_value(k, w, i, j),
        table_value(k, w, i + 1, j),
        table_value(k, w, i, j + 1),
        table_value(k, w, i + 1, j + 1),
    )
    south = a + (b - a) * u
    return south + (c + (d - c) * u - south) * v


@jitable
def grain(k: Any, w: int, x: float, y: float, scale: float, pixel: float) -> float:
    """Noise with `scale` bumps to a unit, which fades before it is finer than a pixel."""
    strength = 1.6 - 1.6 * scale * pixel
    if k.is_plain or strength <= 0:
        return 0.0
    return min(strength, 1.0) * noise(k, w, x * scale + 7 * scale, y * scale)


@jitable
def wrapped(axis: Any, place: float) -> float:
    return place - floor(place * axis.inverse) * axis.length if axis.wraps else place


@jitable
def _neighbours(axis: Any, place: float) -> tuple[int, int, float]:
    """The cells whose centres lie on either side of a wrapped place, and the second's share."""
    cells = min(max(place * axis.density - 0.5, -0.5), axis.n - 0.5)
    low = int(floor(cells))
    if axis.wraps:
        return (low if low >= 0 else axis.n - 1), (low + 1 if low + 1 < axis.n else 0), cells - low
    return max(low, 0), min(low + 1, axis.n - 1), cells - low


@jitable
def corners_at(k: Any, w: int, x: float, y: float) -> tuple[int, int, int, int, float, float]:
    (west, east, u), (south, north, v) = _neighbours(k.x, x), _neighbours(k.y, y)
    south, north = (w * k.y.n + south) * k.x.n, (w * k.y.n + north) * k.x.n
    return 5 * (south + west), 5 * (south + east), 5 * (north + west), 5 * (north + east), u, v


@jitable
def interpolated(k: Any, where: Any, channel: int) -> float:
    a, b, c, d, u, v = where
    first, third = k.ground[a + channel], k.ground[c + channel]
    south = first + (k.ground[b + channel] - first) * u
    return south + (third + (k.ground[d + channel] - third) * u - south) * v


@jitable
def height_at(k: Any, w: int, x: float, y: float) -> float:
    return (
        interpolated(k, corners_at(k, w, wrapped(k.x, x), wrapped(k.y, y)), HEIGHT)
        if k.is_hilly
        else 0.0
    )


@jitable
def is_within(k: Any, x: float, y: float) -> bool:
    return 0 <= x <= k.x.length and 0 <= y <= k.y.length


@jitable
def daylight(k: Any, w: int) -> float:
    return 1 - 0.22 * k.weather[2 * w]


@jitable
def haze(k: Any, w: int) -> Colour:
    return blend((0.87, 0.91, 0.93), (0.68, 0.71, 0.74), k.weather[2 * w])


@jitable
def hazed(k: Any, w: int, colour: Colour, ahead: float) -> Colour:
    clear = max(1 - ahead * (1 / k.far), 0.0)
    return blend(haze(k, w), colour, clear * (clear + (1 - clear) * 0.5 * (1 - k.weather[2 * w])))


@jitable
def _soil(k: Any, w: int, x: float, y: float, pixel: float) -> Colour:
    """The ground's colour, where a pixel is so many units wide."""
    x, y = wrapped(k.x, x), wrapped(k.y, y)
    if not is_within(k, x, y):
        return lit((0.80, 0.80, 0.78), daylight(k, w))
    where = corners_at(k, w, x, y)
    broad, fine = grain(k, w, x, y, 1.5, pixel), grain(k, w, x, y, 4.0, pixel)
    finest = grain(k, w, x, y, 17.0, pixel) + grain(k, w, x, y, 43.0, 1.5 * pixel)
    green = interpolated(k, where, GREEN)
    colour = blend((0.78, 0.73, 0.50), (0.50, 0.66, 0.31), smoothstep(green, 0.0, 0.45))
    # From far away, the ground takes the colour of the bushes that are too small to draw.
    if pixel > 0.2:
        colour = blend(colour, (0.22, 0.46, 0.22), green * smoothstep(pixel, 0.2, 0.5))
    if k.weather[2 * w + 1] > 0:
        colour = blend(colour, (0.95, 0.96, 0.98), 0.9 * k.weather[2 * w + 1])
    # The grain fades toward the edge, where that of a torus would not meet.
    inland = min(3 * min(min(x, k.x.length - x), min(y, k.y.length - y)), 1.0)
    colour = lit(colour, 1 + inland * (0.035 * broad + 0.045 * fine) + 0.035 * finest)
    if k.is_meadow:
        return lit(colour, daylight(k, w))
    colour = lit(colour, interpolated(k, where, LIGHT))
    edge = min(0.02 + pixel / 2, 0.5)
    wet, bare = interpolated(k, where, WATER), interpolated(k, where, ROCK)
    if wet > 0:
        water = blend((0.50, 0.72, 0.76), (0.22, 0.48, 0.68), smoothstep(wet, 0.5, 1.0))
        water = blend(water, (0.20, 0.55, 0.45), 0.6 * green)
        water = lit(water, 1 + 0.04 * fine + 0.03 * finest)
        colour = blend(colour, water, smoothstep(wet + 0.05 * fine, 0.5 - edge, 0.5 + edge))
    if bare > 0:
        rock = lit((0.58, 0.57, 0.56), 1 + 0.09 * fine + 0.06 * finest)
        colour = blend(colour, rock, smoothstep(bare, 0.5 - edge, 0.5 + edge))
    return lit(colour, daylight(k, w))


@jitable
def _sky(k: Any, w: int, east: float, north: float, up: float) -> Colour:
    rain = k.weather[2 * w]
    inverse = 1 / math.sqrt(east * east + north * north)
    up = max(up, 0.0) * inverse
    reach = 0.9 * inverse / (up + 0.16)
    x, y = east * reach + 0.02 * k.time, north * reach
    cloud = noise(k, w, x, y) + 0.35 * noise(k, w, 2.3 * x + 40, 2.3 * y)
    colour = blend(haze(k, w), blend((0.42, 0.64, 0.92), (0.48, 0.52, 0.58), rain), up / (up + 0.2))
    cover = smoothstep(cloud + 0.7 * rain, 0.05, 0.9) * smoothstep(up, 0.0, 0.2)
    return blend(colour, lit((0.98, 0.98, 0.99), 1 - 0.35 * rain), 0.9 * cover)


@jitable
def pixel_at(k: Any, shot: int, row: int, column: int) -> int:
    return ((shot * k.rows + row) * k.columns + column) * CHANNELS


@jitable
def _put(k: Any, at: int, colour: Colour, nearness: float) -> None:
    k.image[at], k.image[at + 1], k.image[at + 2] = colour
    k.image[at + NEARNESS], k.image[at + COVER] = nearness, 0.0


@jitable
def pose(k: Any, shot: int) -> tuple[int, float, float, float, float, float]:
    """Its world, the place of its eye, and the direction that it faces."""
    w, x, y, angle = k.worlds[shot], k.poses[3 * shot], k.poses[3 * shot + 1], k.poses[3 * shot + 2]
    return w, x, y, height_at(k, w, x, y) + EYE, math.cos(angle), math.sin(angle)


def from_above(k: Any, first: int, last: int) -> int:
    for shot in range(k.shots):
        w, x, y, _, _, _ = pose(k, shot)
        for row in range(k.rows):
            north = y - (row + 0.5 - k.rows / 2) * k.pixel
            for column in range(first, last):
                east = x + (column + 0.5 - k.columns / 2) * k.pixel
                _put(k, pixel_at(k, shot, row, column), _soil(k, w, east, north, k.pixel), 0.0)
    return 0


@jitable
def _trace_column(k: Any, shot: int, column: int) -> None:
    """The nearness of a column's pixels, from the bottom up, by marching a ray over the hills."""
    (w, x, y, z, east, north), focus, horizon = pose(k, shot), k.columns / 2, HORIZON * k.rows
    right = (column + 0.5 - focus) / focus
    dx, dy = east + right * north, north - right * east
    row, ahead, line = k.rows - 1, 0.02, horizon + focus * EYE / 0.02
    while row >= 0 and ahead < k.far:
        further = min(ahead * 1.05 + 0.02, k.far)
        height = height_at(k, w, x + dx * further, y + dy * further)
        higher = horizon + focus * (z - height) / further
        while row >= 0 and row + 0.5 > higher:
            share = min(max((line - row - 0.5) / (line - higher), 0.0), 1.0)
            at = pixel_at(k, shot, row, column)
            k.image[at + NEARNESS] = (1 - share) / ahead + share / further
            row -= 1
        ahead, line = further, higher
    for above in range(row + 1):
        k.image[pixel_at(k, shot, above, column) + NEARNESS] = 0


def from_the_eye(k: Any, first: int, last: int) -> int:
    width, horizon = 2 / k.columns, HORIZON * k.rows
    for shot in range(k.shots):
        w, x, y, _, east, north = pose(k, shot)
        for column in range(first, last if k.is_hilly else first):
            _trace_column(k, shot, column)
        for row in range(k.rows):
            up = (horizon - row - 0.5) * width
            nearness = -up / EYE if -up * k.far > EYE else 0.0
            gap = 1 / max(nearness, 1e-9)
            for column in range(first, last):
                at, right = pixel_at(k, shot, row, column), (column + 0.5) * width - 1
                dx, dy = east + right * north, north - right * east
                if k.is_hilly:
                    nearness = float(k.image[at + NEARNESS])
                    gap = 1 / max(nearness, 1e-9)
                if nearness > 0:
                    pixel = gap * width * (1 + min(0.4 * gap, 3.0))
                    colour = hazed(k, w, _soil(k, w, x + dx * gap, y + dy * gap, pixel), gap)
                else:
                    colour = _sky(k, w, dx, dy, up)
                _put(k, at, colour, nearness)
    return 0

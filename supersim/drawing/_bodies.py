"""The kernels that draw bushes, animals and rain over the land. Every body is made of balls."""

import math
from typing import Any

import numpy as np

from supersim.compiler import floor, jitable
from supersim.drawing._land import (
    CHANNELS,
    COVER,
    HORIZON,
    NEARNESS,
    Colour,
    blend,
    corners_at,
    daylight,
    grain,
    hazed,
    height_at,
    interpolated,
    is_within,
    lit,
    pixel_at,
    pose,
    smoothstep,
    table_value,
    wrapped,
)
from supersim.drawing._scene import ANGLE, COLOUR, GREEN, ROCK, SIZE, STOOP, SUN, WATER, X, Y

#: A full-grown bush's radius, and how far one may stand from the middle of its square, in units.
BUSH, STRAY = 0.46, 0.17
#: The lines of the table between the random numbers for a bush's x and its y.
JITTER = 99
_SQUAT, _LOBES, _FURTHEST_BUSH, _NEAREST = 0.55, 5, 14.0, 0.08
#: An animal, from the ground up: ahead, left, up, radius, paleness, and whether it stoops.
WALKER = np.array(
    [
        *([a, side, up, 0.03, -0.45, 0] for a in (-0.1, 0.08) for side in (-0.05, 0.05)
          for up in (0.03, 0.07)),
        [-0.21, 0, 0.21, 0.04, 0.85, 0],
        *([a, 0, 0.17, 0.105, 0, 0] for a in (-0.09, -0.01, 0.07)),
        [0.19, 0, 0.27, 0.072, 0.12, 1],
        [0.26, 0, 0.25, 0.038, 0.8, 1],
        *([0.16, side, 0.345, 0.028, -0.2, 1] for side in (-0.05, 0.05)),
        *([0.235, side, 0.295, 0.014, -0.9, 1] for side in (-0.045, 0.045)),
    ]
)  # fmt: skip
#: In a 3-D world animals swim or fly, and have no legs.
SWIMMER = np.array(
    [
        *([-0.27, side, 0.12, 0.04, 0.5, 0] for side in (-0.045, 0.045)),
        *([0.02, side, 0.11, 0.04, 0.5, 0] for side in (-0.12, 0.12)),
        [-0.2, 0, 0.12, 0.045, 0, 0],
        [-0.12, 0, 0.12, 0.075, 0, 0],
        *([a, 0, 0.12, 0.105, 0, 0] for a in (-0.03, 0.05)),
        [0.14, 0, 0.12, 0.075, 0.12, 0],
        *([0.18, side, 0.15, 0.016, -0.9, 0] for side in (-0.05, 0.05)),
    ]
)
_WIDTH = COLOUR + 3
#: However far away, an animal's body has at least this radius, in pixels.
_LEAST = 1.15
#: What an animal stands in does not hide it, so only what is this many units nearer does.
_CLEARANCE = 0.8


@jitable
def _eye(k: Any, shot: int, first: int, last: int) -> Any:
    """A shot's pose, and the columns that are being drawn."""
    w, x, y, z, east, north = pose(k, shot)
    return w, x, y, z, east, north, first, last


@jitable
def _span(low: float, high: float, first: int, last: int) -> tuple[int, int]:
    return int(min(max(low, first), last)), int(min(max(high + 1, first), last))


@jitable
def _box(k: Any, eye: Any, x: float, y: float, z: float, radius: float, rise: float) -> Any:
    """Rows and columns that hold all of a ball, which reaches `rise` above and below its middle."""
    _, ex, ey, ez, east, north, first, end = eye
    if k.is_above:
        column, row = (x - ex) / k.pixel + k.columns / 2, (ey - y) / k.pixel + k.rows / 2
        reach = radius / k.pixel
        rows = _span(row - reach, row + reach, 0, k.rows)
        return rows, _span(column - reach, column + reach, first, end)
    ahead, right = (x - ex) * east + (y - ey) * north, (x - ex) * north - (y - ey) * east
    if ahead + radius <= _NEAREST:
        return (0, 0), (0, 0)
    focus, horizon = k.columns / 2, HORIZON * k.rows
    near, far = focus / max(ahead - radius, _NEAREST), focus / (ahead + radius)
    top, bottom, left, last = ez - z - rise, ez - z + rise, right - radius, right + radius
    top, bottom = horizon + min(top * near, top * far), horizon + max(bottom * near, bottom * far)
    left, last = focus + min(left * near, left * far), focus + max(last * near, last * far)
    return _span(top, bottom, 0, k.rows), _span(left, last, first, end)


@jitable
def _ray(k: Any, eye: Any, row: int, column: int) -> Any:
    """Where a pixel's line of sight starts, and its direction. From above, on the ground."""
    _, x, y, z, east, north, _, _ = eye
    right = column + 0.5 - k.columns / 2
    if k.is_above:
        return x + right * k.pixel, y - (row + 0.5 - k.rows / 2) * k.pixel, 0.0, 0.0, 0.0, -1.0
    right, up = right * (2 / k.columns), (HORIZON * k.rows - row - 0.5) * (2 / k.columns)
    return x, y, z, east + right * north, north - right * east, up


@jitable
def _chord(k: Any, eye: Any, row: int, place: Any, radius: float, squat: float) -> tuple[int, int]:
    """The columns in which a row can meet a ball. A near ball fills little of its box."""
    _, x, y, z, east, north, first, last = eye
    if k.is_above:
        return first, last
    dx, dy, dz, focus = place[0] - x, place[1] - y, (place[2] - z) / squat, k.columns / 2
    ahead, right = dx * east + dy * north, dx * north - dy * east
    # The row's plane cuts the ball, with a pixel's margin, in a disc.
    up = (HORIZON * k.rows - row - 0.5) / (focus * squat)
    slant = 1 / math.sqrt(1 + up * up)
    along, off = (ahead + dz * up) * slant, (dz - ahead * up) * slant
    disc = (radius + (abs(ahead) + radius) / focus) ** 2 - off * off
    if disc <= 0:
        return 0, 0
    if along <= 0 or along * along <= disc:
        return first, last
    scale = focus / (slant * (along * along - disc))
    half = math.sqrt(disc * (along * along + right * right - disc))
    middle = right * along
    return _span(focus + (middle - half) * scale, focus + (middle + half) * scale, first, last)


@jitable
def _tint(k: Any, at: int, colour: Colour, share: float) -> None:
    old = float(k.image[at]), float(k.image[at + 1]), float(k.image[at + 2])
    k.image[at], k.image[at + 1], k.image[at + 2] = blend(old, colour, share)


@jitable
def _shadow(k: Any, shot: int, eye: Any, x: float, y: float, z: float, radius: float) -> None:
    x, y = x - 0.55 * radius * SUN[0], y - 0.55 * radius * SUN[1]
    rows, columns = _box(k, eye, x, y, z, 1.2 * radius, radius if k.is_hilly else 0.0)
    for row in range(rows[0], rows[1]):
        for column in range(columns[0], columns[1]):
            at, (ox, oy, _, dx, dy, _) = pixel_at(k, shot, row, column), _ray(k, eye, row, column)
            gap = 0.0 if k.is_above else 1 / max(k.image[at + NEARNESS], 1e-6)
            out = ((ox + dx * gap - x) ** 2 + (oy + dy * gap - y) ** 2) / (radius * radius)
            if out < 1.4:
                _tint(k, at, (0.10, 0.16, 0.16), 0.3 * smoothstep(out, 1.4, 0.6))


@jitable
def _ball(k: Any, shot: int, eye: Any, place: Any, radius: float, colour: Colour) -> None:
    """A bush's ball is squat and leafy. Animals keep their nearness apart, in `COVER`."""
    (x, y, z), w, squat = place, eye[0], _SQUAT if k.is_bush else 1.0
    rows, columns = _box(k, eye, x, y, z, radius, radius * squat)
    home, day = (wrapped(k.x, x), wrapped(k.y, y)), daylight(k, w)
    # No part of it is nearer than this, so whatever is nearer needs no test.
    ahead = (x - eye[1]) * eye[4] + (y - eye[2]) * eye[5] - radius - 0.1
    nearest = 1 / ahead if k.is_bush and not k.is_above and ahead > 0 else math.inf
    for row in range(rows[0], rows[1]):
        left, right = _chord(k, eye, row, place, radius, squat)
        for column in range(max(columns[0], left), min(columns[1], right)):
            at = pixel_at(k, shot, row, column)
            if k.image[at + NEARNESS] > nearest:
                continue
            ox, oy, oz, dx, dy, dz = _ray(k, eye, row, column)
            ox, oy, oz, dz = ox - x, oy - y, (oz - z) * (1 / squat), dz * (1 / squat)
            inverse = 1 / (dx * dx + dy * dy + dz * dz)
            closest = -(ox * dx + oy * dy + oz * dz) * inverse
            miss = (ox + dx * closest) ** 2 + (oy + dy * closest) ** 2 + (oz + dz * closest) ** 2
            pixel = k.pixel if k.is_above else closest * (2 / k.columns)
            if pixel <= 0 or miss >= (radius + pixel / 2) ** 2:
                continue
            gap = closest - math.sqrt(max(radius * radius - miss, 0.0) * inverse)
            nearness = -gap if k.is_above else 1 / gap
            if k.is_bush:
                # It is drawn a little into the ground, which would otherwise cut a ragged edge.
                slack = 0.1 if k.image[at + COVER] < 0.5 else 0.0
                ahead = nearness if k.is_above else 1 / max(gap - slack, 1e-3)
                is_hidden = ahead < k.image[at + NEARNESS]
            else:
                is_behind = not k.is_above and k.image[at + NEARNESS] * (gap - _CLEARANCE) > 1.1
                is_hidden = is_behind or nearness < k.image[at + COVER]
            if is_hidden or not (k.is_above or gap > _NEAREST):
                continue
            share = min(0.5 + (radius - math.sqrt(miss)) / pixel, 1.0, 2 * radius / pixel)
            nx, ny, nz = ox + dx * gap, oy + dy * gap, oz + dz * gap
            light = 0.80 + 0.36 * (nx * SUN[0] + ny * SUN[1] + nz * SUN[2]) / radius
            if k.is_bush:
                u, v = home[0] + nx + 0.5 * nz, home[1] + ny + 0.3 * nz
                broad, fine = grain(k, w, u, v, 7.0, pixel), grain(k, w, u, v, 26.0, pixel)
                light += 0.06 * broad + 0.07 * fine
                k.image[at + COVER] += (1 - k.image[at + COVER]) * share
            shown = lit(colour, light * day)
            if not k.is_above:  # an animal keeps more of its colour, to be recognisable
                shown = hazed(k, w, shown, gap if k.is_bush else 0.3 * gap)
            _tint(k, at, shown, share)
            if share > 0.5:
                k.image[at + (NEARNESS if k.is_bush else COVER)] = nearness


@jitable
def _bush(k: Any, shot: int, eye: Any, i: int, j: int, is_shadow: bool) -> None:
    """There is one in each square unit, whose area shows the vegetation there."""
    w, x, y = eye[0], wrapped(k.x, i + 0.5), wrapped(k.y, j + 0.5)
    if not is_within(k, x, y):
        return
    where = corners_at(k, w, x, y)
    green = interpolated(k, where, GREEN)
    if green <= 0 or max(interpolated(k, where, WATER), interpolated(k, where, ROCK)) > 0.5:
        return
    radius, column, line = BUSH * math.sqrt(green), int(x), int(y)
    x = i + 0.5 + STRAY * table_value(k, w, column, line)
    y = j + 0.5 + STRAY * table_value(k, w, column, line + JITTER)
    if not k.is_above:
        ahead = (x - eye[1]) * eye[4] + (y - eye[2]) * eye[5]
        radius *= smoothstep(ahead, _FURTHEST_BUSH, 0.6 * _FURTHEST_BUSH)
    if radius < 0.02:
        return
    z = 0.0 if k.is_above else height_at(k, w, x, y)
    if is_shadow:
        _shadow(k, shot, eye, x, y, z, radius)
        return
    colour = blend((0.27, 0.53, 0.24), (0.80, 0.87, 0.86), 0.55 * k.weather[2 * w + 1])
    for lobe in range(_LOBES, -1, -1):  # the middle first, since it hides most of the others
        angle = 3 * table_value(k, w, column + JITTER, line) + lobe * (2 * math.pi / _LOBES)
        out, size = (0.55 * radius, 0.47 * radius) if lobe < _LOBES else (0.0, 0.9 * radius)
        place = x + out * math.cos(angle), y + out * math.sin(angle), z + 0.26 * radius
        _ball(k, shot, eye, place, size, colour)


def bushes(k: Any, first: int, last: int) -> int:
    """The furthest first, so that soft edges blend with what is behind them."""
    for shot in range(k.shots):
        eye = _eye(k, shot, first, last)
        _, x, y, _, east, north, _, _ = eye
        wide, tall = k.columns * k.pixel / 2 + 1, k.rows * k.pixel / 2 + 1
        if not k.is_above:
            wide = tall = 1.42 * _FURTHEST_BUSH
        across, up = int(wide) + 1, int(tall) + 1
        for layer in range(1 if k.is_plain else 0, 2):
            for m in range(-up, up + 1):
                for n in range(-across, across + 1):
                    dx, dy = -n if east > 0 else n, -m if north > 0 else m
                    if k.is_above or abs(dx * north - dy * east) < dx * east + dy * north + 2.5:
                        _bush(k, shot, eye, int(floor(x)) + dx, int(floor(y)) + dy, layer == 0)
    return 0


@jitable
def _animal(k: Any, shot: int, eye: Any, row: int, x: float, y: float) -> None:
    w, at = eye[0], row * _WIDTH
    ahead = (x - eye[1]) * eye[4] + (y - eye[2]) * eye[5]
    if not (k.is_above or 0 < ahead < k.sight):
        return
    pixel = k.pixel if k.is_above else ahead * (2 / k.columns)
    size = k.animals[at + SIZE]
    size = max(size, _LEAST * size * pixel / 0.105)
    z = 0.0 if k.is_above else height_at(k, w, x, y)
    rows, columns = _box(k, eye, x, y, z, 0.4 * size, 0.4 * size)
    if rows[0] == rows[1] or columns[0] == columns[1]:
        return
    east, north = math.cos(k.animals[at + ANGLE]), math.sin(k.animals[at + ANGLE])
    coat = k.animals[at + COLOUR], k.animals[at + COLOUR + 1], k.animals[at + COLOUR + 2]
    if size > 10 * pixel:
        _shadow(k, shot, eye, x, y, z, 0.15 * size)
    for n in range(0, k.numbers, 6):
        front, left, radius, pale = k.parts[n], k.parts[n + 1], k.parts[n + 3], k.parts[n + 4]
        if radius * size > 0.45 * pixel or radius > 0.1:
            up = k.parts[n + 2] - 0.17 * k.parts[n + 5] * k.animals[at + STOOP]
            place = (
                x + size * (front * east - left * north),
                y + size * (front * north + left * east),
                z + size * up,
            )
            colour = blend(coat, (1.0, 1.0, 1.0), pale) if pale > 0 else lit(coat, 1 + pale)
            _ball(k, shot, eye, place, radius * size, colour)


@jitable
def _copies(axis: Any, gap: float, reach: float) -> Any:
    """The periodic images of something that are within reach, by their number."""
    if not axis.wraps:
        return range(0, 1 if abs(gap) < reach else 0)
    before, after = floor((reach + gap) * axis.inverse), floor((reach - gap) * axis.inverse)
    return range(-int(before), int(after) + 1)


def animals(k: Any, first: int, last: int) -> int:
    for shot in range(k.shots):
        eye = _eye(k, shot, first, last)
        w, margin = eye[0], 1 + 8 * k.pixel
        wide, tall = k.columns * k.pixel / 2 + margin, k.rows * k.pixel / 2 + margin
        if not k.is_above:
            wide = tall = 1.42 * k.sight
        for line in range(k.rows):
            for column in range(first, last):
                k.image[pixel_at(k, shot, line, column) + COVER] = 0
        for row in range(k.starts[w], k.starts[w + 1]):
            if not k.is_above and k.ids[row] == k.viewers[shot]:
                continue
            x, y = k.animals[row * _WIDTH + X], k.animals[row * _WIDTH + Y]
            for m in _copies(k.y, y - eye[2], tall):
                for n in _copies(k.x, x - eye[1], wide):
                    _animal(k, shot, eye, row, x + n * k.x.length, y + m * k.y.length)
    return 0


def rainfall(k: Any, first: int, last: int) -> int:
    """Streaks of rain, or flakes of snow."""
    for shot in range(k.shots):
        w = k.worlds[shot]
        is_snow = k.weather[2 * w + 1] > 0
        length = 1 + k.rows // (170 if is_snow else 28)
        for drop in range(int(k.weather[2 * w] * (k.rows + k.columns) * 0.6)):
            fall = table_value(k, w, drop, drop // 256 + 7) * 5 + k.time * (
                0.13 if is_snow else 0.83
            )
            top = int((fall - floor(fall)) * k.rows)
            left = int((table_value(k, w, drop, drop // 256 + 150) + 1) / 2 * k.columns)
            for row in range(top, min(top + length, k.rows)):
                for column in range(max(left, first), min(left + (length if is_snow else 1), last)):
                    at = pixel_at(k, shot, row, column)
                    _tint(k, at, (0.94, 0.96, 1.0), 0.8 if is_snow else 0.25)
    return 0


def to_bytes(k: Any, first: int, last: int) -> int:
    """The colours, as bytes."""
    for line in range(k.shots * k.rows):
        for at in range(line * k.columns + first, line * k.columns + last):
            for band in range(3):
                level = k.image[at * CHANNELS + band] * 255 + 0.5
                k.colours[3 * at + band] = int(min(level, 255.0)) if level > 0 else 0
    return 0

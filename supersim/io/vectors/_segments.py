"""Compiled loops that lay straight segments on a grid. Each is a row (x0, y0, x1, y1)."""

import math

import numba
import numpy as np

from supersim.compiler import cached

_SMALL_BLOCK = 16  # cells, which are then measured side by side, as vector lanes


@cached
@numba.njit(nogil=True, error_model="numpy")
def share_out(segments: np.ndarray, weights: np.ndarray, is_area: bool, out: np.ndarray) -> None:
    """Add each segment's weight to the cells that it passes, by its share of length in each.

    Coordinates are in cells, and a cell holds its lower and left edges. With `is_area`, a weight
    counts for all that lies to the segment's right, once `out` is summed along its rows. So if the
    weights are the falls in y around anticlockwise rings, that sum is the area within them.
    """
    ny, nx = out.shape
    for k in range(len(segments)):
        x0, y0, x1, y1 = segments[k, 0], segments[k, 1], segments[k, 2], segments[k, 3]
        if y0 > y1:
            x0, y0, x1, y1 = x1, y1, x0, y0
        if y1 < 0 or y0 >= ny:
            continue
        for j in range(int(max(y0, 0.0)), int(min(y1, ny - 1.0)) + 1):
            first, last = 0.0, 1.0
            if y1 > y0:
                first, last = (max(y0, j) - y0) / (y1 - y0), (min(y1, j + 1) - y0) / (y1 - y0)
            a, b = x0 + first * (x1 - x0), x0 + last * (x1 - x0)
            low, high, in_row = min(a, b), max(a, b), weights[k] * (last - first)
            if is_area and low < 0:
                out[j, 0] += in_row * (-low / (high - low) if high > 0 else 1.0)
            if high < 0 or low >= nx:
                continue
            for i in range(int(max(low, 0.0)), int(min(high, nx - 1.0)) + 1):
                left, right = max(low, i), min(high, i + 1)
                part = in_row * (right - left) / (high - low) if high > low else in_row
                beyond = part * ((left + right) / 2 - i) if is_area else 0.0
                out[j, i] += part - beyond
                if is_area and i + 1 < nx:
                    out[j, i + 1] += beyond


@cached
@numba.njit(nogil=True, error_model="numpy")
def winding_steps(segments: np.ndarray, out: np.ndarray) -> None:
    """Summed along its rows, `out` counts the anticlockwise rings around each cell's centre."""
    ny, nx = out.shape
    for k in range(len(segments)):
        x0, y0, x1, y1 = segments[k, 0], segments[k, 1], segments[k, 2], segments[k, 3]
        low, high = max(min(y0, y1) - 0.5, 0.0), min(max(y0, y1) - 0.5, ny)
        for j in range(math.ceil(low), math.ceil(high)):
            x = x0 + (j + 0.5 - y0) / (y1 - y0) * (x1 - x0) - 0.5
            if x <= nx - 1:
                out[j, math.ceil(max(x, 0.0))] += 1 if y1 < y0 else -1


@numba.njit(inline="always")
def _way_to(x: float, y: float, u: float, v: float, scale: float) -> tuple[float, float]:
    """The nearest point to the origin on the segment from (x, y) to (x + u, y + v)."""
    along = min(max(-(x * u + y * v) * scale, 0.0), 1.0)
    return x + along * u, y + along * v


@cached
@numba.njit(nogil=True, error_model="numpy", fastmath={"nnan", "nsz", "contract"})
def nearest(segments: np.ndarray, dy: float, dx: float, out: np.ndarray) -> None:
    """The distance from each cell's centre to the nearest segment, exactly. All is in metres.

    Blocks of cells are quartered until they are small, and each passes on only the segments that
    could be the nearest to one of its own. Those are kept on a stack, above its parent's.
    """
    n = len(segments)
    stack = np.empty((5, 4 * n + 64))  # a start, a step, and one over the step's squared length
    for k in range(n):
        x, y = segments[k, 0], segments[k, 1]
        u, v = segments[k, 2] - x, segments[k, 3] - y
        stack[0, k], stack[1, k], stack[2, k], stack[3, k] = x, y, u, v
        stack[4, k] = 1 / (u * u + v * v + 1e-300)
    to_x, to_y, squares, near = np.empty(n), np.empty(n), np.empty(n), np.empty(n, np.int64)
    cell_x, cell_y, found = np.zeros(_SMALL_BLOCK), np.zeros(_SMALL_BLOCK), np.zeros(_SMALL_BLOCK)
    blocks = [(0, out.shape[0], 0, out.shape[1], 0, n)]
    while blocks:
        south, north, west, east, start, end = blocks.pop()
        x, y, count = (west + east) / 2 * dx, (south + north) / 2 * dy, end - start
        xs, ys, us, vs = stack[0, start:], stack[1, start:], stack[2, start:], stack[3, start:]
        scales = stack[4, start:]
        for k in range(count):
            a, b = _way_to(xs[k] - x, ys[k] - y, us[k], vs[k], scales[k])
            to_x[k], to_y[k], squares[k] = a, b, a * a + b * b
        best, least = 0, squares[0]
        for k in range(count):
            if squares[k] < least:
                best, least = k, squares[k]
        distance = math.sqrt(least)

        if end + count > stack.shape[1]:
            stack = np.concatenate((stack, stack), axis=1)
        half_x, half_y = (east - west - 1) / 2 * dx, (north - south - 1) / 2 * dy
        radius, top = math.hypot(half_x, half_y), end
        reach, number = max((distance + 2 * radius) ** 2, least), 0
        for k in range(count):  # without a branch, which would be mispredicted
            near[number] = k
            number += squares[k] <= reach
        for k in near[:number]:
            if distance > radius and k != best:
                # A distance is convex, so it lies above its tangent plane. The nearest segment's
                # lies at most radius² / (2 distance) above its own.
                own = math.sqrt(squares[k])
                gain = half_x * abs(to_x[k] / own - to_x[best] / distance)
                gain += half_y * abs(to_y[k] / own - to_y[best] / distance)
                if own - gain > distance + radius * radius / (2 * distance):
                    continue
            for row in range(5):
                stack[row, top] = stack[row, start + k]
            top += 1
        size = (north - south) * (east - west)
        if size <= _SMALL_BLOCK:
            for c in range(size):
                j, i = divmod(c, east - west)
                cell_x[c], cell_y[c], found[c] = (
                    (west + i + 0.5) * dx,
                    (south + j + 0.5) * dy,
                    1e300,
                )
            for k in range(end, top):
                x, y, u, v, scale = stack[0, k], stack[1, k], stack[2, k], stack[3, k], stack[4, k]
                for c in range(len(found)):
                    a, b = _way_to(x - cell_x[c], y - cell_y[c], u, v, scale)
                    found[c] = min(found[c], a * a + b * b)
            for c in range(size):
                j, i = divmod(c, east - west)
                out[south + j, west + i] = math.sqrt(found[c])
            continue
        j, i = (south + north) // 2, (west + east) // 2
        for low, high in ((south, j), (j, north)):
            for left, right in ((west, i), (i, east)):
                if high > low and right > left:
                    blocks.append((low, high, left, right, end, top))

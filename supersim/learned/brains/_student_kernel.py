"""A student's network as a kernel, since each call of torch costs more than a small herd's sums.

Animals are taken in tiles, in which each input, hidden unit and output has a line. So vector
instructions run across animals, and no animal's result depends on the others'.
"""

import math
from typing import Any

import numpy as np

from supersim.compiler import Constant, Kernel, bind, jitable
from supersim.engine.state import Batch
from supersim.learned.brains._choosing import BLOCK, slot_of
from supersim.learned.networks._policies import MOST_REMEMBERED, Scaled, Student

# Lines are added eight at a time, and are worked on to a whole number of vector loops.
_TILE, _GROUP, _LANES = 128, 8, 32
_ZERO, _MOST = np.float32(0), np.float32(MOST_REMEMBERED)


def student_kernel(batch: Batch, name: str, policy: Scaled, **buffers: np.ndarray) -> Kernel | None:
    """From `seen` and `memory` to `odds` and the new `memory`, for a block of rows at most.

    None, for any other network, and on a GPU.
    """
    if type(student := policy.network) is not Student or batch.backend.is_fine_grained:
        return None
    first, second = _weights(student.hidden), _weights(student.head)
    inputs, hidden = first.shape[1] - 1, second.shape[1] - 1
    tile = _TILE * (inputs + hidden + len(second) + 1)
    return bind(
        _decide,
        first=first,
        second=second,
        centre=policy.centre.numpy().copy(),
        scale=1 / policy.spread.numpy(),
        senses=Constant(len(policy.centre)),
        size=Constant(policy.memory),
        options=Constant(student.actions),
        inputs=inputs,
        width=len(first),
        hidden=hidden,
        tile=tile,
        work=batch.scratch((name, "tiles"), tile * len(buffers["shifts"]), np.float32),
        **buffers,
    )


def _weights(layer: Any) -> np.ndarray:
    """For each output: its bias, its weights, and zeros up to a whole group."""
    weights, bias = (part.detach().numpy() for part in (layer.weight, layer.bias))
    padding = np.zeros((len(bias), -weights.shape[1] % _GROUP))
    return np.column_stack([bias, weights, padding]).astype(np.float32, order="C")


def _decide(k: Any, first: int, last: int) -> int:
    work, given = k.work, slot_of(k, first) // BLOCK * k.tile
    hidden = given + _TILE * k.inputs
    found = hidden + _TILE * k.hidden
    top = found + _TILE * (k.options + k.size)
    for row in range(first, last, _TILE):
        slot, animals = slot_of(k, row), min(_TILE, last - row)
        lanes = (animals + _LANES - 1) // _LANES * _LANES
        for a in range(animals):
            for n in range(k.senses):
                sensed = k.seen[(slot + a) * k.senses + n]
                work[given + _TILE * n + a] = (sensed - k.centre[n]) * k.scale[n]
            for n in range(k.size):
                work[given + _TILE * (k.senses + n) + a] = k.memory[(slot + a) * k.size + n]
        _layer(work, k.first, given, k.inputs, hidden, k.width, lanes)
        for line in range(hidden, hidden + _TILE * k.width, _TILE):
            for a in range(lanes):  # Unlike `max`, this keeps NaN.
                work[line + a] = _ZERO if work[line + a] < _ZERO else work[line + a]
        _layer(work, k.second, hidden, k.hidden, found, k.options + k.size, lanes)
        for a in range(lanes):
            most = work[found + a]
            for n in range(1, k.options):
                most = max(most, work[found + _TILE * n + a])
            work[top + a] = most
        for a in range(animals):
            for n in range(k.options):
                gap = work[found + _TILE * n + a] - work[top + a]
                k.odds[(slot + a) * k.options + n] = math.exp(gap)
            for n in range(k.size):
                new = work[found + _TILE * (k.options + n) + a]
                new = _MOST if new > _MOST else new
                k.memory[(slot + a) * k.size + n] = -_MOST if new < -_MOST else new
    return 0


@jitable
def _layer(
    work: Any, weights: Any, source: int, inputs: int, target: int, outputs: int, lanes: int
) -> None:
    for output in range(outputs):
        line, own = target + _TILE * output, output * (inputs + 1)
        bias = weights[own]
        for a in range(lanes):
            work[line + a] = bias
        for n in range(0, inputs, _GROUP):
            at, x = own + 1 + n, source + _TILE * n
            w0, w1, w2, w3 = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
            w4, w5, w6, w7 = weights[at + 4], weights[at + 5], weights[at + 6], weights[at + 7]
            for a in range(lanes):
                i = x + a
                work[line + a] += (
                    (w0 * work[i] + w1 * work[i + _TILE])
                    + (w2 * work[i + 2 * _TILE] + w3 * work[i + 3 * _TILE])
                ) + (
                    (w4 * work[i + 4 * _TILE] + w5 * work[i + 5 * _TILE])
                    + (w6 * work[i + 6 * _TILE] + w7 * work[i + 7 * _TILE])
                )

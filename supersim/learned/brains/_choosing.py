"""The kernels on either side of a network: from traits to its memory, and from scores to traits."""

import math
from typing import Any

import numpy as np

from supersim.compiler import jitable
from supersim.compiler.verbs import GOLDEN, fraction, mix, name_key, rows_of, worlds_of

_FACING, _CHOICE = (np.uint64(name_key(word)) for word in ("facing", "choice"))
#: Records that are decided together.
BLOCK = 2048
_LEAN = 1e-6  # given to a heading that is straight up or down, so that some way is ahead


@jitable
def slot_of(k: Any, row: int) -> int:
    """A record's row in the runner's buffers, in which a thread may reuse one block."""
    return row - k.shifts[row // BLOCK]


def recall(k: Any, first: int, last: int) -> int:
    """Copy memories from the table, and give a heading to those who have none.

    A heading that rises or falls is another process's, and so keeps its slope.
    """
    for row in range(first, last):
        east, north = k.east[row], k.north[row]
        squared, is_level = east * east + north * north, k.up[row] == 0 or not k.deep
        if squared == 0:
            angle = 2 * math.pi * fraction(mix(np.uint64(k.id[row]) + _FACING))
            length = 1.0 if is_level else _LEAN
            k.east[row], k.north[row] = length * math.cos(angle), length * math.sin(angle)
        elif is_level and abs(squared - 1) > 1e-9:
            k.east[row], k.north[row] = east / math.sqrt(squared), north / math.sqrt(squared)
        slot = slot_of(k, row)
        for n in range(k.size):
            k.memory[slot * k.size + n] = k.kept[n * k.capacity + row]
    return 0


def draw_uniforms(k: Any, first: int, last: int) -> int:
    salt = mix(k.salt[0] ^ _CHOICE)
    for row in range(first, last):
        stream = mix(np.uint64(k.id[row]) + salt)
        for n in range(k.draws):
            k.uniforms[slot_of(k, row) * k.draws + n] = fraction(
                mix(stream + np.uint64(n) * GOLDEN)
            )
    return 0


def subtract_maximum(k: Any, first: int, last: int) -> int:
    """The first half of a softmax. torch is slow along so short an axis."""
    for slot in range(first, last):
        out, top = slot * k.options, k.scores[slot * k.options]
        for n in range(1, k.options):
            top = max(top, k.scores[out + n])
        for n in range(k.options):
            k.odds[out + n] = k.scores[out + n] - top
    return 0


def choose(k: Any, first: int, last: int) -> int:
    """An action for each animal, with a chance in proportion to its odds, or -1 if they are NaN."""
    salt = mix(k.salt[0] ^ _CHOICE)
    for row in range(first, last):
        slot, total = slot_of(k, row), 0.0
        for n in range(k.options):
            total += k.odds[slot * k.options + n]
        drawn, below, action = fraction(mix(np.uint64(k.id[row]) + salt)) * total, 0.0, 0
        for n in range(k.options - 1):
            below += k.odds[slot * k.options + n]
            action += below <= drawn
        k.actions[slot] = action if 0 < total < math.inf else -1
    return 0


def count_call(k: Any, first: int, last: int) -> int:
    """Flag the first call, and then one in `every`."""
    k.is_due[0] = k.calls[0] % k.every == 0
    k.calls[0] += 1
    return 0


def commit(k: Any, first: int, last: int) -> int:
    """Write each decision in the traits of those who think, and mark worlds where it is NaN."""
    for w in worlds_of(k, first, last):
        for row in rows_of(k, w, first, last):
            if k.failed[w] or (k.has_condition and not k.thinks[row]):
                continue
            slot = slot_of(k, row)
            action = k.actions[slot]
            place = 2 * (slot if k.is_continuous else max(action, 0))
            ahead, left = float(k.steps[place]), float(k.steps[place + 1])
            if action < 0 or not abs(ahead) + abs(left) < math.inf:
                k.wrong[w] = k.wrong[k.worlds] = 1
                continue
            if k.moves:
                k.ahead[row], k.left[row] = ahead, left
            if k.climbs:
                k.up[row] = k.rises[action]
            for n in range(k.acts):
                k.words[k.act_lines[n] + row] = action == k.first_act + n
            for n in range(k.size):
                k.kept[n * k.capacity + row] = k.memory[slot * k.size + n]
    return 0

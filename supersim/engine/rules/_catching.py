"""The kernel that settles requests to `catch`, which reach across cells."""

import math
from typing import Any

import numpy as np

from supersim.compiler import at, jitable
from supersim.compiler.verbs import (
    CROWD,
    GOLDEN,
    count_alive,
    crowd_of,
    draw_within,
    first_bin,
    fraction,
    mix,
    note_death,
    rows_of,
    squared_gap,
    within_or_crowds,
    worlds_of,
)
from supersim.engine.rules._competition import request_salt
from supersim.engine.rules._queues import pop, push


def aim(k: Any, first: int, last: int) -> int:
    """Forget a target that is out of reach, and the request of a hunter who has none in reach."""
    request = k.request
    for w in worlds_of(k, first, last):
        bins = at(k.bins, w, 0)
        for row in rows_of(k, w, first, last):
            if not request.amount[row] > 0:
                continue
            own, target = row - bins.first if k.is_cannibal else -1, request.first[row]
            x, y, z, reach = request.x[row], request.y[row], request.z[row], request.reach[row]
            is_other = 0 <= target < bins.starts[w + 1] - bins.first and target != own
            if not is_other or squared_gap(bins, bins.first + target, x, y, z) > reach * reach:
                amount, request.first[row] = 0.0, -1
                for _ in within_or_crowds(bins, x, y, z, reach, own):
                    amount = request.amount[row]
                    break
                request.amount[row] = amount
    return 0


def catch_in_reach(k: Any, first: int, last: int) -> int:
    """Over worlds. Reaches overlap, so the hunters of one world take their turns one by one."""
    salt = request_salt(k)
    for w in range(first, last):
        bins, heaps = at(k.bins, w, 0), _line_up(k, w, salt)
        if heaps and bins.crowded[0]:
            for b in range(first_bin(bins), first_bin(bins) + bins.nx * bins.ny * bins.nz):
                count_alive(crowd_of(bins, b), k.prey.count, k.alive)
        for heap in range(heaps):
            top = int(np.int64(k.tops[k.starts[w] + heap]))
            while top >= 0:
                if k.count[top] > 0:
                    state = mix(np.uint64(k.id[top]) + salt)
                    k.got[top] += _catch(k, bins, top, state) / k.count[top]
                top = pop(k.queues, top)
    return 0


@jitable
def _line_up(k: Any, w: int, salt: Any) -> int:
    """Sort the hunters into buckets, by time or else by lot, and return the number of those.

    Each is a heap. One heap for all would give the same order, at several times the cost.
    """
    request, start, hunters, earliest, latest = k.request, k.starts[w], 0, math.inf, -math.inf
    for row in range(start, k.starts[w + 1]):
        k.tops[row] = -1
        if request.amount[row] > 0:
            earliest, latest = min(earliest, request.at[row]), max(latest, request.at[row])
            hunters += 1
    heaps, span = (hunters + 1) // 2, latest - earliest
    for row in range(start, k.starts[w + 1] if hunters else start):
        if request.amount[row] > 0:
            lot = fraction(mix(np.uint64(k.id[row]) + salt))
            place = heaps * ((request.at[row] - earliest) / span if span else lot)
            heap = start + (int(place) if 0 <= place < heaps else heaps - 1)
            k.tops[heap] = push(k.queues, int(np.int64(k.tops[heap])), row, lot)
    return heaps


@jitable
def _catch(k: Any, bins: Any, row: int, state: Any) -> int:
    request, start, count, kills = k.request, bins.first, k.prey.count, 0
    own = row if k.is_cannibal else -1
    chosen = start + request.first[row] if request.first[row] >= 0 else -1
    x, y, z, reach = request.x[row], request.y[row], request.z[row], request.reach[row]
    while kills < request.amount[row]:
        victim, seen = chosen, 0
        if victim < 0 or count[victim] <= 0:
            victim = -1
            for found in within_or_crowds(bins, x, y, z, reach, own - start):
                state += GOLDEN
                if found < CROWD:
                    other, animals = start + found, count[start + found]
                else:
                    crowd, query = crowd_of(bins, found - CROWD), (x, y, z, reach * reach)
                    other, animals = draw_within(crowd, query, count, k.alive, own, ~state)
                seen += animals
                if fraction(mix(state)) * seen < animals:  # each animal so far is equally likely
                    victim = other
        if victim < 0:
            break
        count[victim] -= 1
        if bins.crowded[0]:
            note_death(crowd_of(bins, bins.bin[victim]), victim, k.alive)
        kills += 1
    return kills

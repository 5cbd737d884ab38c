"""The kernel that settles requests to `catch`, which reach across cells."""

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
    squared_gap,
    within_or_crowds,
)
from supersim.engine.rules._competition import request_salt
from supersim.engine.rules._queues import pop, push


def catch_in_reach(k: Any, first: int, last: int) -> int:
    """Over worlds. Reaches overlap, so the hunters of one world take their turns one by one."""
    salt, bins = request_salt(k), k.bins
    for w in range(first, last):
        top = -1
        for row in range(k.starts[w], k.starts[w + 1]):
            if k.request.amount[row] > 0:
                top = push(k.queues, top, row, fraction(mix(np.uint64(k.id[row]) + salt)))
        if top >= 0 and bins.crowded[0]:
            own = at(bins, w, 0)
            for b in range(first_bin(own), first_bin(own) + own.nx * own.ny * own.nz):
                count_alive(crowd_of(bins, b), k.prey.count, k.alive)
        while top >= 0:
            if k.count[top] > 0:
                k.got[top] += _catch(k, w, top, mix(np.uint64(k.id[top]) + salt)) / k.count[top]
            top = pop(k.queues, top)
    return 0


@jitable
def _catch(k: Any, w: int, row: int, state: Any) -> int:
    request, bins, start, count = k.request, at(k.bins, w, 0), k.bins.starts[w], k.prey.count
    own, chosen, kills = row if k.is_cannibal else -1, start + request.first[row], 0
    x, y, z, reach = request.x[row], request.y[row], request.z[row], request.reach[row]
    if not (start <= chosen < bins.starts[w + 1] and chosen != own) or (
        squared_gap(bins, chosen, x, y, z) > reach * reach
    ):
        chosen = -1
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

"""Kernels that settle requests, by shares or in random order, so that no row has an advantage.

Each adds to `got` what one animal of the asking record received. Cells are settled apart from one
another: `enqueue` adds those who ask to their cell's queue, and marks the first of each cell in
`leaders`, a bit set with a word for each `block` of rows. A second pass serves the marked cells.

It first sorts a word's cells into a few cases, without a branch, and then takes one case at a time.
So the processor foresees the branches, and has the memory of many cells on its way at once.
"""

import math
from typing import Any

import numpy as np

from supersim.compiler import (
    BITS,
    either,
    iteration,
    jitable,
    lowest_bit,
    positive_bits,
    prefetch,
)
from supersim.compiler.verbs import (
    GOLDEN,
    cell_at,
    fraction,
    mix,
    rows_of,
    worlds_of,
)
from supersim.engine.rules._queues import (
    at_random,
    by_row,
    empty,
    first_at_random,
    head,
    in_order,
    join,
    pop,
    prefetch_head,
    push,
)

_AS_PREY = np.uint64(0xA0761D6478BD642F)  # sets a cannibal's draw as prey apart from that as hunter
_AHEAD = 32  # rows, whose cells are asked of the memory before they are needed


def share(k: Any, first: int, last: int) -> int:
    """Everyone in a cell gets the same share of what they asked for."""
    request, rows, (low, high) = k.request, k.starts[k.worlds], _own_cells(k, first, last)
    for row in range(rows):
        if low <= request.cell[row] < high:
            if k.is_large:
                prefetch(k.demand, request.cell[min(row + _AHEAD, rows - 1)])
            k.demand[request.cell[row]] += request.amount[row] * _is_alive(k, k.count, row)
    for row in range(rows):
        if low <= request.cell[row] < high:
            if k.is_large:
                prefetch(k.stock, request.cell[min(row + _AHEAD, rows - 1)])
            _take_share(k, row, k.demand[request.cell[row]])
    for row in range(rows):
        cell = request.cell[row]
        if low <= cell < high:
            stock, demand = k.stock[cell], k.demand[cell]
            # The floor gives way to a stock below it, of which nothing was asked.
            floor = k.floor if demand > 0 else -math.inf
            k.stock[cell], k.demand[cell] = max(stock - demand / k.measure, floor), 0.0
    return 0


@jitable
def _own_cells(k: Any, first: int, last: int) -> tuple[int, int]:
    """A thread that adds up takes its share of the cells, and every row, so the order is kept."""
    rows = max(k.starts[k.worlds], 1)
    return k.cells * first // rows, k.cells * last // rows


@jitable
def _take_share(k: Any, row: int, demand: float) -> None:
    supply = (k.stock[k.request.cell[row]] - k.floor) * k.measure
    asks = (k.request.amount[row] > 0) & _is_alive(k, k.count, row)
    _give(k, row, either(asks, k.request.amount[row] * min(supply / demand, 1.0), 0.0))


@jitable
def _give(k: Any, row: int, amount: float) -> None:
    k.got[row] += amount / max(k.count[row], 1) if k.is_grouped else amount


def deposit(k: Any, first: int, last: int) -> int:
    """Deposits count even if their maker has died since: a carcass is one."""
    request, rows, (low, high) = k.request, k.starts[k.worlds], _own_cells(k, first, last)
    for begin in range(0, rows, BITS):
        for row in _rows((begin, positive_bits(request.amount, begin, rows))):
            if low <= request.cell[row] < high:
                k.stock[request.cell[row]] += request.amount[row] / k.measure
    return 0


def add_up_by_cell(k: Any, first: int, last: int) -> int:
    """`share` and `deposit` for many threads. It sums in order of rows, so its bits are theirs."""
    queues, amount = k.queues, k.request.amount
    for begin in range(first, last, k.block):
        for leader in _rows((begin, k.leaders[begin // k.block])):
            cell = k.request.cell[leader]
            top, done, demand = by_row(queues, cell), -1, 0.0
            while top >= 0:
                row, top = top, pop(queues, top)
                queues.next[row], done = done, row
                demand += amount[row]
                if k.gives:
                    k.stock[cell] += amount[row] / k.measure
            if not k.gives:
                while done >= 0:
                    _take_share(k, done, demand)
                    done = queues.next[done]
                k.stock[cell] = max(k.floor, k.stock[cell] - demand / k.measure)
    return 0


@jitable
def enqueue(k: Any, first: int, last: int, alone: bool = False) -> int:
    """Sets of rows are bits of a word, which takes no branch and lets many loads be under way."""
    request, floor = k.request, k.queues.floor[0]
    for row in range(first, last if k.clears else first):
        k.got[row] = 0.0
    for begin in range(first, last, k.block):
        asking = leaders = 0
        for row in range(begin + k.block, min(begin + 2 * k.block, last) if k.is_large else 0):
            _prefetch_cell(k, request.cell[row])
        for n in range(min(k.block, last - begin)):
            row = begin + n
            asks = request.amount[row] > 0
            if k.hunts:
                asks &= _is_alive(k, k.count, row) & (head(k.victims, request.cell[row]) >= 0)
            elif not k.gives:
                asks &= _is_alive(k, k.count, row) & (k.stock[request.cell[row]] > k.floor)
            asking |= int(asks) << n
        while asking:
            n, asking = lowest_bit(asking), asking & (asking - 1)
            row = begin + n
            leaders |= int(join(k.queues, request.cell[row], row, floor, alone)) << n
            if k.is_cannibal:
                k.first_count[row] = k.count[row]
        k.leaders[begin // k.block] = leaders
    return 0


@jitable
def _prefetch_cell(k: Any, cell: int) -> None:
    prefetch_head(k.queues, cell)
    if k.hunts:
        prefetch_head(k.victims, cell)
    else:
        prefetch(k.stock, cell)


@jitable
def _prefetch_row(k: Any, row: int) -> None:
    prefetch(k.id, row)
    prefetch(k.got, row)
    prefetch(k.request.amount, row)


@jitable
def _is_alive(k: Any, count: Any, row: int) -> bool:
    return count[row] > 0 if k.has_dead else True


@jitable
def _coming(k: Any, begin: int, last: int) -> int:
    """In a word that is yet to come, if the world is large enough to gain by prefetching."""
    return int(k.leaders[begin // k.block]) if k.is_large and begin < last else 0


@jitable
def _next_row(state: Any) -> Any:
    begin, bits = state
    return begin + lowest_bit(bits) if bits else -1, (begin, bits & (bits - 1))


#: `_rows((begin, bits))` are the rows of a word whose bits are set.
_rows = iteration(_next_row)


@jitable
def serve_in_turn(k: Any, first: int, last: int) -> int:
    cells, salt = k.request.cell, request_salt(k)
    for begin in range(first, last, k.block):
        for row in _rows((begin + k.block, _coming(k, begin + k.block, last))):
            _prefetch_cell(k, cells[row])
            _prefetch_row(k, row)
        leaders, lone = k.leaders[begin // k.block], 0
        for row in _rows((begin, leaders)):
            lone |= int(head(k.queues, cells[row]) == row) << row - begin
        for row in _rows((begin, lone)):
            _serve(k, row, cells[row])
        for leader in _rows((begin, leaders & ~lone)):
            cell = cells[leader]
            if _serve(k, first_at_random(k.queues, cell, k.id, salt), cell):
                row = pop(k.queues, at_random(k.queues, cell, k.id, salt))
                while row >= 0 and _serve(k, row, cell):
                    row = pop(k.queues, row)
    return 0


@jitable
def _serve(k: Any, row: int, cell: int) -> bool:
    """Returns whether anything is left."""
    amount, stock = k.request.amount[row], k.stock[cell]
    _give(k, row, min(amount, (stock - k.floor) * k.measure))
    left = k.stock[cell] = max(k.floor, stock - amount / k.measure)
    return bool(left > k.floor)


@jitable
def list_prey(k: Any, first: int, last: int, alone: bool = False) -> int:
    """Add the prey to the lists of their cells."""
    prey, grid, floor = k.prey, k.prey.grid, k.victims.floor[0]
    for w in worlds_of(prey, first, last):
        for row in rows_of(prey, w, first, last):
            prey.cell[row] = w * grid.cells + cell_at(grid, prey.x[row], prey.y[row], prey.z[row])
    for row in range(first, last):
        if k.is_large:
            prefetch_head(k.victims, prey.cell[min(row + _AHEAD, last - 1)])
        if _is_alive(k, prey.count, row):
            join(k.victims, prey.cell[row], row, floor, alone)
    return 0


@jitable
def hunt_in_cells(k: Any, first: int, last: int) -> int:
    salt = request_salt(k)
    for begin in range(first, last, k.block):
        later = begin + 2 * k.block
        for row in _rows((later, _coming(k, later, last))):
            _prefetch_cell(k, k.request.cell[row])
        for row in _rows((begin + k.block, _coming(k, begin + k.block, last))):
            victim = head(k.victims, k.request.cell[row])
            prefetch(k.victims.next, victim)
            prefetch(k.prey.id, victim)
            prefetch(k.prey.count, victim)
            _prefetch_row(k, row)
        leaders = k.leaders[begin // k.block]
        if not (k.prey.is_grouped or k.is_cannibal):
            leaders &= ~_kill_once(k, begin, leaders, salt)
        for leader in _rows((begin, leaders)):
            if k.prey.is_grouped and not k.is_cannibal:
                _hunt_groups(k, k.request.cell[leader], salt)
            else:
                _hunt(k, k.request.cell[leader], salt)
    return 0


@jitable
def _kill_once(k: Any, begin: int, leaders: int, salt: Any) -> int:
    """As `_hunt`, in the cells with one prey or a request for one. Returns their leaders."""
    cells, victims, one_prey, one_asked = k.request.cell, k.victims, 0, 0
    for row in _rows((begin, leaders)):
        one_prey |= int(victims.next[head(victims, cells[row])] < 0) << row - begin
        is_lone = head(k.queues, cells[row]) == row
        one_asked |= int(is_lone & (k.request.amount[row] == 1)) << row - begin
    for row in _rows((begin, one_asked)):
        _give(k, row, 1.0)
    for row in _rows((begin, one_prey & ~one_asked)):
        _give(k, first_at_random(k.queues, cells[row], k.id, salt), 1.0)
    for row in _rows((begin, one_prey)):
        k.prey.count[head(victims, cells[row])] = 0
    for row in _rows((begin, one_asked & ~one_prey)):
        k.prey.count[first_at_random(victims, cells[row], k.prey.id, salt ^ _AS_PREY)] = 0
    return one_prey | one_asked


@jitable
def _hunt(k: Any, cell: int, salt: Any) -> None:
    """Each prey animal waits a random time, and the soonest is taken next."""
    prey, victims = k.prey, k.victims
    row, victim, now = head(victims, cell), -1, 0.0
    while row >= 0:
        following = victims.next[row]
        victim, row = push(victims, victim, row, _wait(prey, row, salt, 0.0)), following
    row = at_random(k.queues, cell, k.id, salt)
    while row >= 0 and victim >= 0:
        hunters, kills, is_aside = k.count[row] if k.has_dead or k.is_grouped else 1, 0, False
        if k.is_cannibal and prey.cell[row] != cell:  # its own fate is settled in another cell
            hunters = k.first_count[row]
        while hunters > 0 and kills < k.request.amount[row] and victim >= 0:
            taken, now, victim = victim, victims.keys[victim], pop(victims, victim)
            if k.is_cannibal and taken == row:
                is_aside = True
                continue
            kills += 1
            prey.count[taken] -= 1
            if prey.is_grouped and prey.count[taken] > 0:
                victim = push(victims, victim, taken, _wait(prey, taken, salt, now))
        if is_aside:
            victim = push(victims, victim, row, _wait(prey, row, ~salt, now))
        k.got[row] += kills / max(hunters, 1)
        row = pop(k.queues, row)


@jitable
def _hunt_groups(k: Any, cell: int, salt: Any) -> None:
    """Large records see many kills, and who made which does not matter: so count them first."""
    top, animals = in_order(k.victims, cell), 0
    row = top
    while row >= 0:
        animals, row = animals + k.prey.count[row], k.victims.next[row]
    row, left = at_random(k.queues, cell, k.id, salt), animals
    while row >= 0 and left > 0:
        kills = int(min(k.request.amount[row], left))
        k.got[row] += kills / k.count[row]
        left, row = left - kills, pop(k.queues, row)
    state = mix(np.uint64(k.prey.id[top]) + (salt ^ _AS_PREY))
    while animals > left:
        animals -= _kill_drawn(k, top, animals, animals - left, state)
        state = mix(state)


@jitable
def _kill_drawn(k: Any, row: int, animals: int, draws: int, state: Any) -> int:
    """Draw among the list's animals with replacement, and return how many different ones died.

    The greatest of n uniforms is one to the power 1/n, so the draws come in order, for one walk.
    """
    count, place, last, kills = k.prey.count, 1.0, animals, 0
    below = animals - count[row]
    for n in range(draws, 0, -1):
        state += GOLDEN
        place *= math.exp(math.log(1 - fraction(mix(state))) / n)
        animal = min(int(place * animals), animals - 1)
        while animal < below:
            row = k.victims.next[row]
            below -= count[row]
        count[row] -= animal < last
        kills, last = kills + (animal < last), animal
    return kills


@jitable
def _wait(prey: Any, row: int, salt: Any, now: float) -> float:
    """When the next of a record's animals is up, given that none has been until `now`."""
    key = np.uint64(prey.id[row]) + (salt ^ _AS_PREY)
    if not prey.is_grouped:
        return now + (1 - now) * fraction(mix(key))
    uniform = fraction(mix(key + np.uint64(prey.count[row]) * GOLDEN))
    return now - math.log(1 - uniform) / prey.count[row]


def settle_at_once(k: Any, first: int, last: int) -> int:
    """Every pass of a request to seize or to hunt, for one thread."""
    empty_all(k, 0, 1)
    if k.hunts:
        list_prey(k, 0, k.prey_starts[k.worlds], True)
        enqueue(k, 0, last, True)
        return hunt_in_cells(k, 0, last)
    enqueue(k, 0, last, True)
    return serve_in_turn(k, 0, last)


@jitable
def empty_all(k: Any, first: int, last: int) -> int:
    """Over one item."""
    empty(k.queues, k.starts[k.worlds])
    if k.hunts:
        empty(k.victims, k.prey_starts[k.worlds])
    return 0


@jitable
def request_salt(k: Any) -> Any:
    return mix(k.salt[0] ^ np.uint64(k.purpose))

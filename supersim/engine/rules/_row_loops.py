"""The loops that call a rule for each row. They are written so that LLVM can vectorise them.

Numba drops the branches that a loop's settings rule out, before it looks at types.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from supersim.compiler import (
    BITS,
    PLACES,
    Body,
    interleave,
    iteration,
    jitable,
    load,
    lowest_bit,
    positive_bits,
    reload,
    store,
    unchanging,
    with_own_frame,
)
from supersim.compiler.verbs import GOLDEN, fraction, has_strayed, is_never, mix, name_key, world_at

_TURN = np.uint64(name_key("turn"))


class Loop(NamedTuple):
    #: What the function takes after `me` and `p`: "world", "got", or "got and world".
    arguments: str
    #: "individuals", "cells", "lines" of cells, which tells each its indexes, or "worlds".
    over: str
    has_halo: bool
    #: Whether so few rows are chosen that it pays to search for them.
    is_sparse: bool

    def calling(self, function: Any) -> Body:
        return (_over_worlds if self.over == "worlds" else _within_worlds)(self, function)


def _within_worlds(loop: Loop, function: Any) -> Body:
    """The kernel returns whether the rule is sure to read no field beyond the halo's width."""
    takes_got, takes_both = loop.arguments == "got", loop.arguments == "got and world"
    over_cells, by_line, has_halo = loop.over != "individuals", loop.over == "lines", loop.has_halo
    rows = _chosen_rows if loop.is_sparse else _all_rows

    def each_row(view: Any, first: int, last: int) -> int:
        k = with_own_frame(view)
        salt, turn_salt = mix(k.salt[0] ^ np.uint64(k.phase)), mix(k.salt[0] ^ _TURN)
        turn, outside, strays = k.turn[0], 0, False
        # `worlds_of` and `rows_of`, written out, since they would be compiled again for each rule.
        lowest = world_at(k.starts, k.worlds, first)
        for w in range(lowest, world_at(k.starts, k.worlds, last - 1) + 1):
            if k.failed[w]:
                continue
            world_p, whole, fault = load(k.p, w, 0, 0), load(k.world, w, 0, 0), 0
            begin, stop = max(first, k.starts[w]), min(last, k.starts[w + 1])
            while begin < stop:
                end = stop
                if by_line:  # a tile of whole lines, within one layer
                    grid, tile = k.me._grid, k.me._tile
                    line = (begin - k.starts[w]) // grid.x.n
                    edge, layer = (
                        k.starts[w] + line * grid.x.n,
                        line // grid.y.n if grid.deep else 0,
                    )
                    line -= layer * grid.y.n
                    end = min(stop, edge + min(tile.height, grid.y.n - line) * grid.x.n)
                if over_cells:  # `key_of_cell` by additions, since vectors multiply slowly
                    seed = k.keys[w] + np.uint64(begin - k.starts[w]) * GOLDEN
                for row in rows(k.chosen, begin, end):
                    me = load(k.me, w, row, 0)
                    if over_cells:
                        me._key, seed = mix(seed), seed + GOLDEN
                    if by_line:
                        me._i, me._k = unchanging(tile.columns, row - edge), layer
                        me._j = line + unchanging(tile.lines, row - edge)
                    acts = me._acts & (not (k.has_where and not unchanging(k.chosen, row)))
                    if acts and k.turns > 1:
                        acts = int(fraction(mix(me._key + turn_salt)) * k.turns) == turn
                    if acts:
                        me._stream = me._key + salt
                        p = reload(world_p, row, w * k.cells + me._cell)
                        world = reload(whole, row, 0)
                        if takes_got:
                            function(me, p, load(k.got, w, row, 0))
                        elif takes_both:
                            function(me, p, load(k.got, w, row, 0), world)
                        else:
                            function(me, p, world)
                        store(world)
                        fault = max(fault, me._fault)
                        if has_halo:
                            strays |= has_strayed(world)
                    if over_cells or acts:  # many processors are slow to store under a mask
                        outside += acts & (not store(me))
                    interleave(4)
                begin = end
            if fault:  # apart, or another thread's lesser fault could hide it
                k.any_fault[0], k.faults[w + k.worlds * (fault >= PLACES)] = 1, fault
        if outside:
            k.outside[0] = 1
        return is_never(strays) * 1 if has_halo else 0

    return each_row


@jitable
def _all_rows(chosen: Any, begin: int, end: int) -> Any:
    return range(begin, end)


@jitable
def _chosen_rows(chosen: Any, begin: int, end: int) -> Any:
    return _search((chosen, begin - BITS, end, 0 * end))


@jitable
def _next_chosen(state: Any) -> Any:
    chosen, begin, end, bits = state
    while not bits and begin + BITS < end:
        begin += BITS
        bits = positive_bits(chosen, begin, end)
    return begin + lowest_bit(bits) if bits else -1, (chosen, begin, end, bits & (bits - 1))


_search = iteration(_next_chosen)


def _over_worlds(loop: Loop, function: Any) -> Body:
    """`me._fault` is stored as any other value is."""
    takes_got, takes_both = loop.arguments == "got", loop.arguments == "got and world"

    def each_world(view: Any, first: int, last: int) -> int:
        k = with_own_frame(view)
        salt, turn_salt = mix(k.salt[0] ^ np.uint64(k.phase)), mix(k.salt[0] ^ _TURN)
        turn, outside, fault, end = k.turn[0], 0, 0, first - 1
        while end + 1 < last:  # over runs of live worlds, since a branch hinders vectors
            begin = end = end + 1
            while end < last and not k.failed[end]:
                end += 1
            for w in range(begin, end):
                me, p = load(k.me, w, w, 0), load(k.p, w, w, w * k.cells)
                acts, world = (
                    not (k.has_where and not unchanging(k.chosen, w)),
                    load(k.world, w, w, 0),
                )
                if acts and k.turns > 1:
                    acts = int(fraction(mix(me._key + turn_salt)) * k.turns) == turn
                if acts:
                    me._stream = me._key + salt
                    if takes_got:
                        function(me, p, load(k.got, w, w, 0))
                    elif takes_both:
                        function(me, p, load(k.got, w, w, 0), world)
                    else:
                        function(me, p, world)
                    store(world)
                outside, fault = outside + (acts & (not store(me))), fault | me._fault
                interleave(4)
        if outside:
            k.outside[0] = 1
        if fault:
            k.any_fault[0] = 1
        return 0

    return each_world

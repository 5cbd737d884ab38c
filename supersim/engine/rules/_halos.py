"""The copies with a halo from which a rule over cells reads its neighbours: see `verbs/_halo`.

The copies also keep the fields as they were before the rule. A large map is not copied whole if
the rule never looks beyond the halo's width. One thread then sweeps it in bands, and copies each
band just before the rule acts on it, into a window that stays in the cache.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from supersim.compiler import (
    Constant,
    Local,
    Value,
    View,
    bind,
    call_kernel,
    either,
    jitable,
    words_at,
)
from supersim.compiler.verbs import HALO_Y, HALO_Z
from supersim.core.space import Grid
from supersim.engine.backends._operations import Launch, Operation
from supersim.engine.state._batch import Batch

_BAND = 2**15  # cells
_FEWEST_SWEPT = 2**8  # cells of a world, or the calls would cost more than the cache saves
_REACH = 16  # cells along x, up to which an offset is blended, unless a line is shorter
_NAN = int(np.float64(math.nan).view(np.int64))
_tables: WeakKeyDictionary[Grid, tuple[np.ndarray, ...]] = WeakKeyDictionary()


class Halos:
    """Of some fields of one batch, for one function of a rule."""

    def __init__(self, batch: Batch, names: Sequence[str]) -> None:
        self._batch, self.names, grid = batch, names, batch.grid
        if grid not in _tables:
            _tables[grid] = _padded_numbers(grid)
        self._numbers, self._starts, self._runs = _tables[grid]
        batch.hold("halo", self._numbers.size / 2, "The grid's halo")
        width, is_deep = grid.shape[-1], len(grid.shape) == 3
        #: A slab is a line of a flat grid, or a layer of a deep one. These count lines.
        self._per_slab = grid.shape[1] + 2 * HALO_Y if is_deep else 1
        self._margin = self._per_slab * (HALO_Z if is_deep else HALO_Y)
        # A vector that is blended in may lie a line outside.
        size = (batch.size * len(self._starts) + self._margin + 2) * width
        self._copies = [batch.scratch(("halo", k), size)[width:] for k in range(len(names))]
        #: For each world, where in a copy its padded map would begin.
        self._origins = batch.zeros(batch.size, np.int64)
        halo = {"has_halo": Constant(True), "reach": Constant(min(width, _REACH))}
        self.grid = View("grid", batch.grid_view.members | halo | {"numbers": self._numbers})

    def members(self, name: str, is_set: bool) -> dict[str, Any]:
        """For `verbs.read_with_halo`. `is_set` is whether the rule changes the field."""
        return {
            "_data": self._batch.fields[name].reshape(-1),
            "_padded": self._copies[self.names.index(name)],
            "_origin": Value(self._origins, "world"),
            "_grid": self.grid,
            "_is_set": Constant(is_set),
            "_strays": Local("bool"),
        }

    def around(self, rule: Launch) -> Operation:
        """The copying and the launch. The rule's kernel returns whether it never strays."""
        batch, grid = self._batch, self._batch.grid
        pairs = zip((batch.fields[name] for name in self.names), self._copies, strict=True)
        members = {
            "fields": len(self.names),
            "addresses": np.array([array.ctypes.data for pair in pairs for array in pair]),
            "starts": self._starts,
            "runs": self._runs,
            "numbers": self._numbers,
            "origins": self._origins,
            "failed": batch.failed,
            "cells": grid.size,
            "lines": len(self._starts),
            "width": grid.shape[-1],
            "masked": int(grid.mask is not None),
        }
        lines, cost = batch.size * len(self._starts), grid.shape[-1] // 4

        def whole(batch: Batch) -> Operation:
            return [Launch(bind(_copy, **members), lines, cost=cost), rule]

        if grid.size < _FEWEST_SWEPT or batch.size * grid.size <= _BAND:
            return whole(batch)
        slabs = grid.shape[0]
        band = 4 * math.ceil(_BAND / 4 * slabs / grid.size) if rule.kernel(0, 0) else slabs
        sweep = bind(
            _sweep,
            **members,
            function=rule.kernel.function.address,
            frame=rule.kernel.frame_address,
            slabs=slabs,
            band=min(band, slabs),
            per_slab=self._per_slab,
            margin=self._margin,
        )
        shared = partial(batch.run, whole)
        return Launch(sweep, batch.size, cost=grid.size, shared=shared, explain=rule.explain)


def _padded_numbers(grid: Grid) -> tuple[np.ndarray, ...]:
    """The number of the cell at each place of a padded map, which is -1 if there is none.

    Then for each of its lines, the first cell or -1, and how many lines follow on in the grid.
    """
    *outer, width = grid.shape
    lines = np.arange(math.prod(outer), dtype=np.int32).reshape(outer)
    for axis, halo in enumerate((HALO_Z, HALO_Y)[-len(outer) :]):
        index = np.arange(-halo, outer[axis] + halo)
        lines = lines.take(index, axis, mode="wrap")
        if grid.boundary[axis] != "periodic":
            lines.swapaxes(0, axis)[(index < 0) | (index >= outer[axis])] = -1
    lines = np.pad(lines.ravel(), 1, constant_values=-1)  # as the copies have a spare line
    numbers: np.ndarray = lines[:, None] * width + np.arange(width, dtype=np.int32)
    numbers[lines < 0] = -1
    if grid.mask is not None:
        numbers[~grid.mask.ravel()[numbers]] = -1
    lines, places = lines[1:-1], np.arange(len(lines) - 2)
    ends = np.flatnonzero(np.append((np.diff(lines) != 1) | (lines[:-1] < 0), True))
    runs = ends[np.searchsorted(ends, places)] - places + 1
    return numbers.ravel()[width:], np.maximum(lines * width, -1), runs


@jitable
def _copy_lines(k: Any, w: int, first: int, last: int, to_line: int) -> None:
    """Of a world's padded map."""
    for field in range(k.fields):
        cells, copy = k.addresses[2 * field] + 8 * w * k.cells, k.addresses[2 * field + 1]
        line = first
        while line < last:
            start, lines = k.starts[line], min(k.runs[line], last - line)
            source, to = (
                words_at(cells + 8 * start),
                words_at(copy + 8 * k.width * (to_line + line - first)),
            )
            if start < 0:
                for i in range(k.width):
                    to[i] = _NAN
            elif k.masked:
                for i in range(lines * k.width):
                    to[i] = either(k.numbers[line * k.width + i] >= 0, source[i], _NAN)
            else:
                for i in range(lines * k.width):
                    to[i] = source[i]
            line += lines


@jitable
def _move_lines(k: Any, first: int, lines: int, to_line: int) -> None:
    """Within the copies, toward their beginning."""
    for field in range(k.fields):
        copy = words_at(k.addresses[2 * field + 1])
        for i in range(lines * k.width):
            copy[to_line * k.width + i] = copy[first * k.width + i]


def _copy(k: Any, first: int, last: int) -> int:
    w = first // k.lines
    while w * k.lines < last:
        top = w * k.lines
        k.origins[w], begin = top * k.width, max(first, top)
        _copy_lines(k, w, begin - top, min(last - top, k.lines), begin)
        w += 1
    return 0


def _sweep(k: Any, first: int, last: int) -> int:
    # The last margin may repeat the first lines, so it is put aside before those change.
    overlap, last_margin = 2 * k.margin, k.lines - k.margin
    aside, per_slab = k.band * k.per_slab + overlap, k.cells // k.slabs
    for w in range(first, last):
        if k.failed[w]:
            continue
        _copy_lines(k, w, last_margin, k.lines, aside)
        copied = 0
        for slab in range(0, k.slabs, k.band):
            end = min(slab + k.band, k.slabs)
            top, bottom = slab * k.per_slab, end * k.per_slab + overlap
            if slab:
                _move_lines(k, k.band * k.per_slab, overlap, 0)
            inner = max(copied, min(bottom, last_margin))
            _copy_lines(k, w, copied, inner, copied - top)
            _move_lines(k, aside + inner - last_margin, bottom - inner, inner - top)
            k.origins[w], copied, row = -top * k.width, bottom, w * k.cells
            call_kernel(k.function, k.frame, row + slab * per_slab, row + end * per_slab)
    return 0

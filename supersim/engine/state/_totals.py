"""Sums over each world. A field's is taken in blocks, so that threads do not change its bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from supersim.compiler._lowering import jitable
from supersim.engine.state._batch import Batch
from supersim.engine.state._passes import Passes

_BLOCK = 1024
_CHEAP = 8  # cells that are summed in the time that a rule takes over one row


def field_sums(batch: Batch, name: str) -> np.ndarray:
    values = batch.fields[name]
    if values.ndim > 2 or values.shape[1] < _BLOCK:
        return batch.backend.to_numpy(batch.backend.asarray(values).sum(1))
    passes, sums = batch.bound(("sums", name), _bind, name)
    if batch.backend.threads_for(values.size // _CHEAP) > 1:
        passes.over(_add_blocks, batch.size * -(-values.shape[1] // _BLOCK), cost=_BLOCK // _CHEAP)
        passes.over(_add_worlds, batch.size)
    else:
        passes[_add_up](0, batch.size)
    return sums.copy()


def _bind(batch: Batch, name: str) -> tuple[Passes, np.ndarray]:
    values, sums = batch.fields[name], batch.scratch("sums", batch.size)[:-1]
    blocks = -(-values.shape[1] // _BLOCK)
    shape = {"cells": values.shape[1], "blocks": blocks}
    parts = batch.scratch("parts of sums", batch.size * blocks)
    return Passes(batch, "sums", values=values, parts=parts, sums=sums, **shape), sums


def _add_up(k: Any, first: int, last: int) -> int:
    _add_blocks(k, first * k.blocks, last * k.blocks)
    return _add_worlds(k, first, last)


@jitable
def _add_worlds(k: Any, first: int, last: int) -> int:
    for w in range(first, last):
        total = 0.0
        for item in range(w * k.blocks, (w + 1) * k.blocks):
            total += k.parts[item]
        k.sums[w] = total
    return 0


@jitable
def _add_blocks(k: Any, first: int, last: int) -> int:
    values = k.values
    for item in range(first, last):
        w, block = item // k.blocks, item % k.blocks
        begin, n = w * k.cells + block * _BLOCK, min(_BLOCK, k.cells - block * _BLOCK)
        a = b = c = d = e = f = g = h = 0.0  # so that no sum waits for the one before
        for eighth in range(n // 8):
            i = begin + 8 * eighth
            a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
            e, f, g, h = e + values[i + 4], f + values[i + 5], g + values[i + 6], h + values[i + 7]
        for i in range(begin + n // 8 * 8, begin + n):
            a += values[i]
        k.parts[item] = ((a + e) + (c + g)) + ((b + f) + (d + h))
    return 0

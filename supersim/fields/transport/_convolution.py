"""Convolution of maps with a sum of terms, each of which is a product of weights along the axes."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from supersim.compiler import bind, jitable


class Convolution:
    """Each term has, for each axis, the weights of going 0, 1, 2... cells either way."""

    def __init__(
        self,
        shape: Sequence[int],
        edges: Sequence[str],
        terms: Sequence[Sequence[np.ndarray]],
        shares: Sequence[float] | np.ndarray,
    ) -> None:
        # The kernel goes plane by plane and line by line: planes are small, and lines are long.
        *others, longest = np.argsort(shape, kind="stable")
        self._axes = [*others[::-1], longest]
        weights, spans, used, passed = [np.zeros(0)], [], 0, 0
        for axis in self._axes:
            n, edge = shape[axis], edges[axis]
            origin, passed = passed + n, passed + 3 * n + 4
            for term, share in zip(terms, shares, strict=True):
                first, own = folded(term[axis], n, edge)
                weights.append(
                    np.append(own * (share if axis == longest else 1), [0] * (-len(own) % 4))
                )
                spans.append((used, used := used + len(weights[-1]), origin + first))
        self._members = {
            "terms": len(terms),
            "planes": shape[self._axes[0]],
            "lines": shape[others[0]] if len(shape) == 3 else 1,
            "length": shape[longest],
            "last_axis": len(shape) - 1,
            "weights": np.concatenate(weights),
            # For each axis and term: its first and last weights, and where in `cells` they begin.
            "spans": np.array(spans, np.int64).ravel(),
            "cells": _cells(tuple((shape[axis], edges[axis]) for axis in self._axes)),
            "origin": origin,
        }

    def __call__(self, maps: np.ndarray, total: np.ndarray) -> np.ndarray:
        """The convolution of maps of shape (worlds, ...), added to `total`, which it may change."""
        if not self._members["terms"]:
            return total
        order = 0, *(axis + 1 for axis in self._axes)
        maps, total = (np.ascontiguousarray(a.transpose(order)) for a in (maps, total))
        work = {
            "plane": np.empty(math.prod(maps.shape[2:])),
            "line": np.empty(3 * maps.shape[-1] + 4),
        }
        bind(_convolve, maps=maps, total=total, **work, **self._members)(0, len(maps))
        return np.ascontiguousarray(total.transpose(np.argsort(order)))


def folded(one_way: np.ndarray, n: int, edge: str) -> tuple[int, np.ndarray]:
    """The first offset, and the weights from there on, joined where they reach the same cell."""
    first, weights = 1 - len(one_way), np.concatenate([one_way[:0:-1], one_way])
    if edge == "absorbing":
        return first, weights
    if len(weights) > (period := n if edge == "periodic" else 2 * n):
        offsets, first = np.arange(first, 1 - first), -(period // 2)
        weights = np.bincount((offsets - first) % period, weights, period)
    return first, weights / weights.sum()


@lru_cache(maxsize=64)
def _cells(axes: tuple[tuple[int, str], ...]) -> np.ndarray:
    """Along each axis, the cell at each place from -n to 2 n + 4, or -1 where there is none."""
    found = []
    for n, edge in axes:
        cells = np.arange(n)
        if edge == "absorbing":
            found.append(np.pad(cells, (n, n + 4), constant_values=-1))
        else:
            found.append(np.pad(cells, (n, n + 4), "wrap" if edge == "periodic" else "symmetric"))
    return np.concatenate(found)


def _convolve(k: Any, first: int, last: int) -> int:
    n, size = k.length, k.lines * k.length
    for plane in range(first * k.planes, last * k.planes):
        own, place = plane // k.planes * k.planes * size, plane % k.planes
        for term in range(k.terms):
            if k.last_axis == 1:
                _across(k, term, place, k.maps, own, k.line, n, n)
            else:
                _across(k, term, place, k.maps, own, k.plane, 0, size)
            for line in range(k.lines):
                if k.last_axis == 2:
                    _across(k, k.terms + term, line, k.plane, 0, k.line, n, n)
                _along(k, k.last_axis * k.terms + term, plane * size + line * n)
    return 0


@jitable
def _across(
    k: Any, span: int, place: int, source: Any, start: int, target: Any, at: int, n: int
) -> None:
    """Set n numbers to the weighted sum of the lines or planes around one."""
    for i in range(n):
        target[at + i] = 0.0
    begin, end, cell = k.spans[3 * span], k.spans[3 * span + 1], k.spans[3 * span + 2] + place
    for j in range(begin, end, 4):
        a, b, c, d = k.cells[cell], k.cells[cell + 1], k.cells[cell + 2], k.cells[cell + 3]
        cell += 4
        if max(a, b, c, d) >= 0:
            wa, wb = k.weights[j] * (a >= 0), k.weights[j + 1] * (b >= 0)
            wc, wd = k.weights[j + 2] * (c >= 0), k.weights[j + 3] * (d >= 0)
            a, b = start + n * max(a, 0), start + n * max(b, 0)
            c, d = start + n * max(c, 0), start + n * max(d, 0)
            for i in range(n):
                near = wa * source[a + i] + wb * source[b + i]
                target[at + i] += near + (wc * source[c + i] + wd * source[d + i])


@jitable
def _along(k: Any, span: int, at: int) -> None:
    """Add the convolution of the middle third of `line`, once its margins are filled."""
    n, line, total = k.length, k.line, k.total
    begin, end, first = k.spans[3 * span], k.spans[3 * span + 1], k.spans[3 * span + 2] - k.origin
    for margin in range(end - begin - 1):
        place = first + margin + (n if first + margin >= 0 else 0)
        cell = k.cells[k.origin + place]
        line[n + place] = line[n + cell] if cell >= 0 else 0.0
    for j in range(begin, end, 4):
        wa, wb, wc, wd = k.weights[j], k.weights[j + 1], k.weights[j + 2], k.weights[j + 3]
        a = n + first + j - begin
        for i in range(n):
            near = wa * line[a + i] + wb * line[a + i + 1]
            total[at + i] += near + (wc * line[a + i + 2] + wd * line[a + i + 3])

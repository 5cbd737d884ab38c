"""Random terrain and habitat."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import fft
from scipy.special import ndtri

from supersim.core._grid import Grid
from supersim.core._parameter import Parameter
from supersim.core._process import Declaration
from supersim.core._state import State, bounds
from supersim.engine._batch import Batch
from supersim.engine._kernel_stage import KernelProcess, keyed_lots


class Landscape(KernelProcess):
    """Fill a field with a random landscape, which differs in every replicate.

    It is a Gaussian field with Matérn correlation, scaled to have `average` and `spread` exactly,
    and then cut at the field's bounds. A smoothness of 0.5 is rugged, and 3 is rolling. With
    `cover=` it is patches instead: 1 in that share of the cells, and 0 in the rest.

    Args:
        average, spread: Parameters: the mean and sd over the map, in the field's unit.
        cover: A parameter in their place: the share of the map that lies in patches.
    """

    extent = Parameter("m", "distance over which the landscape stays alike", above=0)
    smoothness = Parameter("1", "smoothness of the landscape", value=1, above=0, high=10)
    _usual_time, _is_pulse, _draws = "start", True, True

    def __init__(self, field: str, **keywords: Any) -> None:
        self._extra = {
            "average": Parameter("{u}", "mean over the map"),
            "spread": Parameter("{u.change}", "standard deviation over the map", low=0),
        }
        if "cover" in keywords:
            self._extra = {"cover": Parameter("1", "share of the map in patches", low=0, high=1)}
        super().__init__(field, **keywords)
        self._roles = {"u": field}

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        return self._uses(
            state, grid, (), [self._mapped(state, grid, self.subject).name], per="world"
        )

    def _act(self, batch: Batch) -> None:
        inside = (
            np.ones(batch.grid.size, bool) if batch.grid.mask is None else batch.grid.mask.ravel()
        )
        heights = np.ascontiguousarray(self._heights(batch)[:, inside])
        if "cover" in self._parameters:
            ranks = heights.argsort(axis=1).argsort(axis=1)
            values = 1.0 * (ranks < np.round(self._value(batch, "cover") * inside.sum()))
        else:
            heights -= heights.mean(axis=1, keepdims=True)
            heights /= np.maximum(heights.std(axis=1, keepdims=True), 1e-300)
            values = self._value(batch, "average") + self._value(batch, "spread") * heights
            values = values.clip(*bounds(self._scalar(batch.model.state, self.subject)))
        batch.fields[self.subject][:, inside] = values

    def _heights(self, batch: Batch) -> np.ndarray:
        """Filtered white noise. It is twice as wide where the edges must not match."""
        grid, axes = batch.grid, tuple(range(1, 1 + len(batch.grid.shape)))
        shape = [
            n if edge == "periodic" or n == 1 else 2 * n
            for n, edge in zip(grid.shape, grid.boundary, strict=True)
        ]
        noise = ndtri(keyed_lots(batch.keys, int(batch.salt[0]), math.prod(shape))).reshape(
            -1, *shape
        )
        waves = np.meshgrid(*map(fft.fftfreq, shape, grid.cell), indexing="ij", sparse=True)
        extent, smoothness = (
            np.expand_dims(self._value(batch, k)[:, 0], axes) for k in ("extent", "smoothness")
        )
        squared = sum((2 * np.pi * wave) ** 2 for wave in waves) * extent**2 / (2 * smoothness)
        gain = np.where(squared > 0, (1 + squared) ** -(smoothness / 2 + len(shape) / 4), 0)
        heights = fft.ifftn(fft.fftn(noise, axes=axes) * gain, axes=axes).real
        return heights[(..., *map(slice, grid.shape))].reshape(batch.size, -1)

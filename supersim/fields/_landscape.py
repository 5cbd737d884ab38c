"""Random terrain and habitat."""

import math
from typing import Any

import numpy as np
from scipy import fft
from scipy.special import ndtri

from supersim import Grid, Parameter
from supersim.core.model import Declaration, State, bounds
from supersim.engine.stages import KernelProcess, keyed_uniforms
from supersim.engine.state import Batch, blocks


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
    acts_as, default_when = "pulse", "start"
    _words_per_row = 3.2

    def __init__(self, field: str, **keywords: Any) -> None:
        self.extra_parameters = {
            "average": Parameter("{u}", "mean over the map"),
            "spread": Parameter("{u.change}", "standard deviation over the map", low=0),
        }
        if "cover" in keywords:
            self.extra_parameters = {
                "cover": Parameter("1", "share of the map in patches", low=0, high=1)
            }
        super().__init__(field, **keywords)
        self._roles = {"u": field}

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        names = [self._mapped(state, grid, self.subject).name]
        return self._declaration(state, grid, (), names, per="world", is_random=True)

    def _temporary_words(self, batch: Batch) -> float:
        shape = _padded(batch.grid)
        spectrum = 2 * math.prod(shape[:-1]) * (shape[-1] // 2 + 1)
        lines = 8 * max(shape[-1], math.prod(shape[:-1]))
        return max(super()._temporary_words(batch), batch.size * (spectrum + lines))

    def _act(self, batch: Batch) -> None:
        field, mask = batch.fields[self.subject], batch.grid.mask
        self._fill(batch, field)
        heights = field if mask is None else field.compress(mask.ravel(), axis=1)
        if "cover" in self._parameters:
            order = heights.argsort(axis=1)
            patches = np.round(self._value(batch, "cover") * order.shape[1])
            np.put_along_axis(heights, order, np.arange(order.shape[1]) < patches, axis=1)
        else:
            heights -= heights.mean(axis=1, keepdims=True)
            heights /= np.maximum(heights.std(axis=1, keepdims=True), 1e-300)
            heights *= self._value(batch, "spread")
            heights += self._value(batch, "average")
            heights.clip(*bounds(self._scalar(batch.model.state, self.subject)), out=heights)
        if mask is not None:
            np.place(field, np.broadcast_to(mask.ravel(), field.shape), heights)

    def _fill(self, batch: Batch, field: np.ndarray) -> None:
        """With filtered white noise. Only its spectrum is ever held whole."""
        grid, worlds, shape = batch.grid, batch.size, _padded(batch.grid)
        *others, width = shape
        lines, axes = math.prod(others), tuple(range(1, len(shape)))
        extent, smoothness = (
            np.expand_dims(self._value(batch, k), axes) for k in ("extent", "smoothness")
        )
        spectrum = np.empty((worlds, lines, width // 2 + 1), complex)
        for part in blocks(lines, worlds * width):
            first, n = part.start * width, (part.stop - part.start) * width
            noise = ndtri(keyed_uniforms(batch.keys, int(batch.salt[0]), n, first))
            spectrum[:, part] = fft.rfft(noise.reshape(worlds, -1, width))

        spectrum = spectrum.reshape(worlds, *others, -1)
        across, along = [*map(fft.fftfreq, others, grid.cell)], fft.rfftfreq(width, grid.cell[-1])
        for part in blocks(len(along), worlds * lines):
            waves = np.meshgrid(*across, along[part], indexing="ij", sparse=True)
            squared = sum((2 * np.pi * wave) ** 2 for wave in waves) * extent**2 / (2 * smoothness)
            gain = np.where(squared > 0, (1 + squared) ** -(smoothness / 2 + len(shape) / 4), 0)
            filtered = fft.fftn(spectrum[..., part], axes=axes) * gain
            spectrum[..., part] = fft.ifftn(filtered, axes=axes)

        kept = spectrum[(slice(None), *map(slice, grid.shape[:-1]))]
        maps = field.reshape(worlds, *grid.shape)
        for part in blocks(grid.shape[-2], maps.size // grid.shape[-2]):
            maps[..., part, :] = fft.irfft(kept[..., part, :], width)[..., : grid.shape[-1]]


def _padded(grid: Grid) -> list[int]:
    """The noise is twice as wide where the edges must not match."""
    sides = zip(grid.shape, grid.boundary, strict=True)
    return [n if edge == "periodic" or n == 1 else 2 * n for n, edge in sides]

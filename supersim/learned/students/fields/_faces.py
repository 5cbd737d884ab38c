"""Diffusion and fluxes between the cells of a grid, on tensors. Nothing crosses a barrier.

A stack of maps is a tensor of (channels, worlds, cells).
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_LONGEST_MATRIX = 128  # a longer line is blurred by Fourier transforms, which need no table


class Faces:
    """The faces between the cells of a 2-D or 3-D grid, and the lines that they join."""

    def __init__(self, inside: np.ndarray, boundary: Sequence[str]) -> None:
        self.shape, self.wraps = inside.shape, [edge == "periodic" for edge in boundary]
        self.inside = torch.tensor(inside.ravel(), dtype=torch.float32)
        #: For each axis, 1 where the face after a cell is open.
        self._open: list[Tensor] = []
        marks = []
        for axis, edge in enumerate(boundary):
            place = np.indices(self.shape)[axis]
            is_last = place == self.shape[axis] - 1
            is_open = inside & np.roll(inside, -1, axis) & (~is_last | self.wraps[axis])
            self._open.append(torch.tensor(is_open, dtype=torch.float32))
            leaks = (is_last | (place == 0)) & (edge == "absorbing")
            marks += [~is_open, ~np.roll(is_open, 1, axis), leaks]
        #: For each axis, the cells before a shut face, after one, and at an absorbing edge.
        self.marks = torch.tensor((np.stack(marks) & inside).reshape(-1, inside.size)).float()
        #: With a mask, for each axis: its runs of each length, and each cell's place among them.
        self.runs = [] if inside.all() else [self._cut(inside, a) for a in range(inside.ndim)]

    def inflow(self, potential: Tensor, drift: Tensor, carried: Tensor) -> Tensor:
        """What each cell gains from fluxes through open faces. It sums to zero."""
        potential, drift, carried = (
            maps.unflatten(-1, self.shape) for maps in (potential, drift, carried)
        )
        gain = torch.zeros_like(potential)
        for axis, is_open in enumerate(self._open):
            push = (potential + drift[axis]) - (potential - drift[axis]).roll(-1, 2 + axis)
            flux = push * (carried + carried.roll(-1, 2 + axis)) * (is_open / 2)
            gain = gain + flux.roll(1, 2 + axis) - flux
        return gain.flatten(2)

    def _cut(self, inside: np.ndarray, axis: int) -> tuple[list[tuple[Tensor, bool]], Tensor]:
        numbers = np.moveaxis(np.arange(inside.size).reshape(self.shape), axis, -1)
        is_in, found = inside.ravel(), defaultdict(list)
        for line in numbers.reshape(-1, self.shape[axis]):
            if self.wraps[axis]:  # begin at a hole, so that the edge cuts no run in two
                line = np.roll(line, -is_in[line].argmin())
            is_ring = self.wraps[axis] and bool(is_in[line].all())
            for run in np.split(line, np.flatnonzero(~(is_in[line][1:] & is_in[line][:-1])) + 1):
                found[len(run), is_ring].append(run)
        runs = [(torch.tensor(np.stack(same)), is_ring) for (_, is_ring), same in found.items()]
        return runs, torch.cat([cells.flatten() for cells, _ in runs]).argsort()


class Blur:
    """Diffuses each channel to an sd of `width` cells, one axis at a time, and keeps its sum.

    With `drift`, of shape (axes, channels), it also shifts them by about so many sds.
    """

    def __init__(self, faces: Faces, width: Tensor, drift: Tensor | None = None) -> None:
        self._faces = faces
        drift = torch.zeros(len(faces.shape), 1) if drift is None else drift
        kinds = [[(cells.shape[1], is_ring) for cells, is_ring in runs] for runs, _ in faces.runs]
        kinds = kinds or [[line] for line in zip(faces.shape, faces.wraps, strict=True)]
        self._lines = [
            [_Line(*kind, width, drift[axis]) for kind in own] for axis, own in enumerate(kinds)
        ]

    def __call__(self, maps: Tensor) -> Tensor:
        shape, size = self._faces.shape, maps.shape
        for axis, lines in enumerate(self._lines):
            if self._faces.runs:
                runs, order = self._faces.runs[axis]
                parts = [
                    line(maps[:, :, cells].reshape(size[0], -1, cells.shape[1], 1))
                    for line, (cells, _) in zip(lines, runs, strict=True)
                ]
                maps = torch.cat([part.reshape(*size[:2], -1) for part in parts], 2)[:, :, order]
            else:
                lined = maps.reshape(size[0], -1, shape[axis], math.prod(shape[axis + 1 :]))
                maps = lines[0](lined).reshape(size)
        return maps


class _Line:
    """Diffusion along the third of four axes, solved exactly. Between walls, it is half a ring."""

    def __init__(self, length: int, is_ring: bool, width: Tensor, drift: Tensor) -> None:
        self._length, self._around = length, length if is_ring else 2 * length
        waves = torch.arange(self._around // 2 + 1) * (2 * math.pi / self._around)
        width, drift = width.reshape(-1, 1, 1, 1), drift.reshape(-1, 1, 1, 1)
        gain = (width**2 * (waves.cos() - 1)).clamp(min=-30).exp()  # subnormals would be slow
        self._gain = torch.complex(gain, gain * drift * width * waves.sin())
        self._matrix = None
        if length <= _LONGEST_MATRIX:
            self._matrix = self._transformed(torch.eye(length))[:, 0].contiguous()

    def __call__(self, maps: Tensor) -> Tensor:
        if self._matrix is None:
            return self._transformed(maps.mT).mT
        if maps.shape[3] == 1:
            return (maps[..., 0] @ self._matrix)[..., None]
        return self._matrix.mT[:, None] @ maps

    def _transformed(self, lines: Tensor) -> Tensor:
        ring = lines if self._around == self._length else torch.cat([lines, lines.flip(-1)], -1)
        return torch.fft.irfft(torch.fft.rfft(ring) * self._gain, self._around)[..., : self._length]

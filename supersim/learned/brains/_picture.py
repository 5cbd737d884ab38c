"""Fills the sense `Picture`, through the classical renderer."""

import numpy as np

from supersim import ModelError
from supersim.drawing import Scenery, Shots, picture, scene_of
from supersim.learned.brains._choosing import BLOCK
from supersim.learned.brains._sense import SenseBinder

_FINER = 2  # it is drawn at twice its size, so that a small thing is not missed between pixels


class PictureKernel:
    """It is called with a range of rows, as the compiled kernels of other senses are."""

    def __init__(self, binder: SenseBinder, size: int, scenery: Scenery, unless: str | None):
        self._batch, self._table, self._shifts = binder.batch, binder.table, binder.shifts
        self._size, self._unless = size, unless
        self._seen = binder.seen[:, binder.column : binder.column + 3 * size**2]
        binder.refreshes.append(self._refresh)
        # `lush` may not be guessed from the first picture, or a resumed run would differ.
        self._scenery = scenery._in(binder.batch.model)
        if self._scenery.vegetation and self._scenery.lush is None:
            raise ModelError(
                f"Picture must know how much {self._scenery.vegetation} looks fully grown. Give it "
                "scenery=ss.render.Scenery(lush=...)."
            )

    def _refresh(self) -> None:
        batch = self._batch
        step = batch.model._steps.nominal(batch.clock[0]) / (batch.model._dt or 1)
        self._scene = scene_of([batch], self._scenery, step)

    def __call__(self, first: int, last: int) -> int:
        for begin in range(first, last, BLOCK):
            self._fill(np.arange(begin, min(begin + BLOCK, last)))
        return 0

    def _fill(self, rows: np.ndarray) -> None:
        table, scene, size = self._table, self._scene, self._size
        self._seen[rows - self._shifts[rows // BLOCK]] = 0
        rows = rows if self._unless is None else rows[~table[self._unless][rows]]
        east, north = table["heading"][rows].T[:2]
        places = scene.geometry.scaled(table["x"][rows], table["y"][rows])
        poses, side = np.column_stack([places, np.arctan2(north, east)]), _FINER * size
        worlds = np.searchsorted(table.starts, rows, "right") - 1
        shots = Shots("first-person", side, side, 1.0, worlds, poses, table["id"][rows])
        colours = picture(scene, shots) / np.float32(255)
        colours = colours.reshape(len(rows), size, _FINER, size, _FINER, 3).mean((2, 4))
        self._seen[rows - self._shifts[rows // BLOCK]] = colours.reshape(len(rows), 3 * size**2)

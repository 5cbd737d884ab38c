"""A sample of the animals in a batch of worlds, followed by id for their steps and losses."""

import numpy as np

from supersim.engine.state import Batch
from supersim.inference._space_statistics import turns

_MOST = 500  # records in a world, on average: chosen
_ENDINGS = 2**16


def sampled(batch: Batch, species: str) -> np.ndarray:
    size = batch.tables[species].size
    return np.arange(0, size, max(1, size // (_MOST * batch.size)))


class Cohort:
    """Each summary has the shape (worlds, parts), and is NaN where none of the sample is left."""

    def __init__(self, batch: Batch, species: str) -> None:
        self._batch, self._species = batch, species
        table = batch.tables[species]
        rows = sampled(batch, species)
        rows = rows[np.argsort(table["id"][rows])]
        self._ids, self._worlds = table["id"][rows], table.worlds()[rows]
        self._start, self._steps = self._places(), list[np.ndarray]()

    def note_step(self) -> None:
        """Call it after each of the first two steps."""
        self._steps.append(self._shortest(self._places() - self._start - sum(self._steps)))

    def steps(self) -> np.ndarray:
        """The mean length and its mean square, in metres, and the share that are no move."""
        lengths = np.linalg.norm(self._steps, axis=-1)
        return self._means([lengths, lengths**2, np.where(np.isnan(lengths), np.nan, lengths == 0)])

    def turns(self) -> np.ndarray:
        """The mean cosine and sine of the turn, and the mean cosine of twice the turn."""
        angles = turns(*self._steps)
        return self._means([np.cos(angles), np.sin(angles), np.cos(2 * angles)])

    def headings(self) -> np.ndarray:
        """The mean of the steps' unit vectors, and the mean cosine and sine of twice the angle."""
        steps = np.array(self._steps)
        lengths = np.linalg.norm(steps, axis=-1, keepdims=True)
        ways = np.moveaxis(steps / np.where(lengths > 0, lengths, np.nan), -1, 0)
        return self._means([ways[0] ** 2 - ways[1] ** 2, 2 * ways[0] * ways[1], *ways])

    def displacement(self) -> np.ndarray:
        """The mean distance from the start in metres, and the mean shift along each axis."""
        shifts = self._shortest(self._places() - self._start)
        return self._means([np.linalg.norm(shifts, axis=-1), *shifts.T])

    def loss(self) -> np.ndarray:
        """The share of the sample that is gone."""
        return self._means([np.isnan(self._places()[:, 0]) * 1.0])

    def _places(self) -> np.ndarray:
        table = self._batch.tables[self._species]
        places = np.full((len(self._ids), len(table.axes)), np.nan)
        if len(self._ids):
            # Ids are random, so their last bits rule out most rows at little cost.
            is_possible = np.zeros(_ENDINGS, bool)
            is_possible[self._ids & (_ENDINGS - 1)] = True
            rows = np.flatnonzero(is_possible[table["id"] & (_ENDINGS - 1)])
            at = np.searchsorted(self._ids, table["id"][rows]).clip(max=len(self._ids) - 1)
            is_found = self._ids[at] == table["id"][rows]
            places[at[is_found]] = np.transpose([table[a][rows[is_found]] for a in table.axes])
        return places

    def _shortest(self, shifts: np.ndarray) -> np.ndarray:
        grid = self._batch.grid
        sides = np.multiply(grid.shape, grid.cell)[::-1]
        wraps = np.array(grid.boundary[::-1]) == "periodic"
        shifts = shifts - wraps * sides * np.round(shifts / sides)
        return np.where(abs(shifts) < 1e-12 * sides, 0, shifts)

    def _means(self, parts: list[np.ndarray]) -> np.ndarray:
        found, size = [], self._batch.size
        for values in parts:
            is_known = ~np.isnan(values)
            worlds = np.broadcast_to(self._worlds, values.shape)[is_known]
            counts = np.bincount(worlds, minlength=size)
            sums = np.bincount(worlds, values[is_known], size)
            found.append(sums / np.where(counts > 0, counts, np.nan))
        return np.transpose(found)

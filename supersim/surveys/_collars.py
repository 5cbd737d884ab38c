"""Virtual collars, which follow simulated animals on the schedule of real ones."""

import numpy as np

from supersim.engine.state import Batch


class Collars:
    """Each goes on a random animal at its first fix, and falls silent when that animal dies.

    On a torus a track runs on past the edge, so that its steps and its range keep their size.
    """

    def __init__(self, record: str, fixes: np.ndarray) -> None:
        self._species = record.removesuffix(".tracks")
        self._first = np.isfinite(fixes[:, ::2]).argmax(axis=0)

    def read(self, batch: Batch, k: int) -> np.ndarray:
        """For each world, the x and y of each collar in turn."""
        table, grid, shape = batch.tables[self._species], batch.grid, (batch.size, len(self._first))
        if k == 0:
            self._tags, self._last = np.zeros(shape, np.int64), np.full((*shape, 2), np.nan)
        if not table.size:
            return np.full((batch.size, 2 * shape[1]), np.nan)
        worlds = table.worlds()
        tags = table["id"] ^ (worlds << 1)  # unlike ids, these differ between paired worlds
        if len(new := np.flatnonzero(self._first == k)):
            free = np.flatnonzero(~np.isin(tags, self._tags))
            free = free[np.lexsort((table["id"][free], worlds[free]))]  # ids are random numbers
            nth = np.arange(len(free)) - np.searchsorted(worlds[free], worlds[free])
            rows, nth = free[nth < len(new)], nth[nth < len(new)]
            self._tags[worlds[rows], new[nth]] = tags[rows]
        order = np.argsort(tags)
        rows = order[np.minimum(np.searchsorted(tags[order], self._tags), len(tags) - 1)]
        places = np.stack([table["x"][rows], table["y"][rows]], axis=-1) + grid.origin[:2]
        places[tags[rows] != self._tags] = np.nan
        for axis, dim in enumerate((-1, -2)):
            if grid.boundary[dim] == "periodic":
                side = grid.shape[dim] * grid.cell[dim]
                laps = np.round((self._last[..., axis] - places[..., axis]) / side)
                places[..., axis] += side * np.nan_to_num(laps)
        self._last = places
        return places.reshape(batch.size, -1)

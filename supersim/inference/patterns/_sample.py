"""One series in some surveys, in the forms from which patterns are measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from supersim import Grid
from supersim.inference import _cycles
from supersim.inference._space_statistics import average
from supersim.surveys import Design, Series, over_places

_MOSTLY = 0.9  # the share of fixes that must lie on the grid, since some are blurred. Chosen.


@dataclass(frozen=True)
class Sample:
    """One series in some worlds, at the times when it was counted."""

    series: Series
    grid: Grid | None
    #: In the unit of the data's clock.
    times: np.ndarray
    #: Of shape (worlds, times, places), and for the data whether each place was counted.
    values: np.ndarray
    is_counted: np.ndarray
    #: Whether it can be negative, as a temperature can, and so has no logarithm.
    is_signed: bool

    @cached_property
    def means(self) -> np.ndarray:
        """Over places. A steady total is exactly so, though the sum of its cells is rounded."""
        means = over_places(self.values, self.is_counted)
        with np.errstate(invalid="ignore"):
            is_steady = np.ptp(means, axis=1) < 1e-12 * abs(means[:, 0])
        return np.where(is_steady[:, None], means[:, :1], means)

    @cached_property
    def positive(self) -> np.ndarray:
        """The means, as something that has a logarithm. A zero is half of the least other count."""
        means = self.means
        if self.is_signed:
            centred = means - means.mean(axis=1)[:, None]
            return np.exp(centred / (means.std(axis=1)[:, None] + 1e-300))
        least = np.where(means > 0, means, np.inf).min(axis=1, keepdims=True)
        return np.where(np.isinf(least), np.nan, np.maximum(means, least / 2))

    @cached_property
    def logs(self) -> np.ndarray:
        """Of the means, or the means themselves if they have none."""
        return self.means if self.is_signed else np.log(self.positive)

    @cached_property
    def period(self) -> np.ndarray:
        return _cycles.period(self.positive, self.times)

    @cached_property
    def has_cycle(self) -> np.ndarray:
        return _cycles.has_cycle(self.positive, self.period, self.times)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Each count less the mean at its time, and 0 where there is none."""
        return np.where(self.is_counted, self.values - self.means[..., None], 0)

    @cached_property
    def halves(self) -> np.ndarray:
        """Each place's mean over the earlier and the later times, of shape (worlds, 2, places)."""
        parts = (slice((len(self.times) + 1) // 2), slice(len(self.times) // 2, None))
        means = [over_places(self.values[:, k].mT, self.is_counted[k].T) for k in parts]
        return np.stack(means, axis=1)

    @cached_property
    def located(self) -> tuple[np.ndarray | float, np.ndarray]:
        """Amounts, and their places in metres from the grid's corner, over all the times."""
        if self.series.is_tracks:
            return 1.0, self.fixes_on_grid.reshape(len(self.values), -1, 2)
        assert self.grid is not None and self.series.places is not None
        amounts = np.maximum(average(self.halves.mT), 0)
        return amounts, self.series.places[:, :2] - self.grid.origin[:2]

    @property
    def fixes(self) -> np.ndarray:
        """Of shape (worlds, times, animals, 2)."""
        return self.values.reshape(*self.values.shape[:2], -1, 2)

    @cached_property
    def fixes_on_grid(self) -> np.ndarray:
        """From the grid's corner. A track that runs on past the edge of a torus is brought back."""
        assert self.grid is not None
        within, size = self.fixes - self.grid.origin[:2], extent(self.grid)
        is_torus = [edge == "periodic" for edge in self.grid.boundary[:-3:-1]]
        return np.where(is_torus, within % size, np.clip(within, 0, size))

    @property
    def is_on_grid(self) -> bool:
        """Whether the data's places are in the grid's coordinates, as tracks need not be."""
        if self.grid is None or not self.series.is_tracks:
            return self.series.places is not None
        fixes = self.series.values.reshape(len(self.series.values), -1, 2) - self.grid.origin[:2]
        is_fix = ~np.isnan(fixes[..., 0])
        if "periodic" in self.grid.boundary:
            is_fix &= is_fix.cumsum(axis=0) == 1
        # A track in coordinates of its own often begins at (0, 0), so the edge is not inside.
        is_inside = ((fixes > 1e-6) & (fixes <= extent(self.grid))).all(axis=-1)
        return len(self.grid.shape) == 2 and bool(is_inside[is_fix].mean() >= _MOSTLY)

    @cached_property
    def successive(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each step from a fix to the next: its animal, and the rows of its two ends."""
        animals, rows = np.nonzero(self.is_counted[:, ::2].T)
        is_step = animals[1:] == animals[:-1]
        return animals[1:][is_step], rows[:-1][is_step], rows[1:][is_step]

    @cached_property
    def steps(self) -> np.ndarray:
        """Of shape (worlds, steps, 2)."""
        animals, first, second = self.successive
        return self.fixes[:, second, animals] - self.fixes[:, first, animals]

    @cached_property
    def durations(self) -> np.ndarray:
        """Of the steps."""
        _, first, second = self.successive
        return self.times[second] - self.times[first]


def extent(grid: Grid) -> np.ndarray:
    """Its width and height."""
    return np.multiply(grid.shape, grid.cell)[:-3:-1]


class Surveys(dict[str, Sample]):
    """The sample of each series in some counts of a design, made when it is first asked for."""

    def __init__(self, design: Design, counts: np.ndarray) -> None:
        self.design, self.counts = design, counts

    def __missing__(self, name: str) -> Sample:
        design, series = self.design, self.design.series[name]
        is_counted = ~np.isnan(series.values)
        rows = is_counted.any(axis=1)
        self[name] = Sample(
            series,
            design.model.grid,
            design.times[rows] / design.clock.scale,
            self.counts[:, rows, design.columns[name]],
            is_counted[rows],
            bool((series.values < 0).any()),
        )
        return self[name]

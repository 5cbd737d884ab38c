"""Patterns of sites, maps and tracks. Each gives a number for each world, or NaN if it has none."""

import warnings

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError

from supersim.inference import _cycles, _space_statistics as space
from supersim.inference._space_statistics import average
from supersim.inference.patterns._sample import Sample
from supersim.surveys import Series, nearest

_CORE = 0.95  # the share of an animal's fixes that its home range holds
FEWEST_FIXES = 5
_MOST_COMPARED = 24  # times, and animals, among which neighbours are sought


def spatial_correlation(sample: Sample, over: float | None = None) -> np.ndarray:
    """Moran's I among the places within a distance, pooled over the times."""
    first, second = neighbours(sample.series, over).T
    pairs = (sample.is_counted[:, first] & sample.is_counted[:, second]).sum()
    alike = np.array([(world[:, first] * world[:, second]).sum() for world in sample.gaps])
    return alike / pairs / ((sample.gaps**2).sum(axis=(1, 2)) / sample.is_counted.sum())


def neighbours(series: Series, within: float | None) -> np.ndarray:
    """By default, within the distance that gives nine places in ten a neighbour."""
    tree = KDTree(series.places)
    within = within or np.quantile(tree.query(series.places, 2)[0][:, 1], 0.9)
    return tree.query_pairs(within * (1 + 1e-9), output_type="ndarray")


def persistence(sample: Sample) -> np.ndarray:
    """The correlation over places between one survey and the next, pooled over the times."""
    earlier, later = sample.gaps[:, :-1], sample.gaps[:, 1:]
    pairs = (earlier, later), (earlier, earlier), (later, later)
    both, first, second = (np.einsum("wtp,wtp->w", *pair) for pair in pairs)
    return both / np.sqrt(first * second)


def centre(sample: Sample, *, axis: int) -> np.ndarray:
    return space.centre(*sample.located)[:, axis]


def spread(sample: Sample) -> np.ndarray:
    return space.spread(*sample.located)


def drift(sample: Sample, *, axis: int) -> np.ndarray:
    """The mean velocity of tracks, or that of the centre from the earlier to the later counts."""
    if sample.series.is_tracks:
        return average(sample.steps[..., axis] / sample.durations, sample.durations)
    centres = space.centre(np.maximum(sample.halves, 0), sample.located[1])
    return _rate(centres[..., axis], sample.times)


def expansion(sample: Sample) -> np.ndarray:
    """The rate at which the spread grows, from the earlier to the later counts."""
    return _rate(space.spread(np.maximum(sample.halves, 0), sample.located[1]), sample.times)


def _rate(halves: np.ndarray, times: np.ndarray) -> np.ndarray:
    apart = times[len(times) // 2 :].mean() - times[: (len(times) + 1) // 2].mean()
    return (halves[:, 1] - halves[:, 0]) / apart


def use(sample: Sample, field: Sample) -> np.ndarray:
    """The mean of a field where the animals are."""
    return average(*_field_at(sample, field))


def breadth(sample: Sample, field: Sample) -> np.ndarray:
    """The sd of a field where the animals are, which shows a liking for its middle values."""
    return space.weighted_sd(*_field_at(sample, field))


def _field_at(sample: Sample, field: Sample) -> tuple[np.ndarray, np.ndarray | float]:
    """The field at each count or fix, from its map that is nearest in time, and their weights."""
    grid, worlds = sample.grid, len(field.values)
    assert grid is not None and field.series.cells is not None
    column = np.full(grid.size, -1)
    column[field.series.cells] = np.arange(len(field.series.cells))
    if len(field.times) == 1 and not sample.series.is_tracks:
        return field.values[:, 0, column[sample.series.cells]], sample.located[0]
    rows = nearest(field.times, sample.times)[:, None]
    if not sample.series.is_tracks:
        found = field.values[:, rows, column[sample.series.cells]].reshape(worlds, -1)
        return found, np.maximum(sample.values, 0).reshape(len(sample.values), -1)
    x, y = np.moveaxis(np.nan_to_num(sample.fixes_on_grid), -1, 0)
    cells = column[grid._cells_at({"x": x, "y": y})]
    found = field.values[np.arange(worlds)[:, None, None], rows, cells]
    return np.where(np.isnan(sample.fixes[..., 0]), np.nan, found).reshape(len(x), -1), 1.0


def separation(sample: Sample) -> np.ndarray:
    """The median distance from a tracked animal to the nearest other."""
    fixes = sample.fixes_on_grid[:, :: -(-len(sample.times) // _MOST_COMPARED), :_MOST_COMPARED]
    gaps = [
        np.fmin.reduce(space.lengths(np.delete(fixes, k, axis=2) - fixes[:, :, k, None]), axis=2)
        for k in range(fixes.shape[2])
    ]
    return _median(np.hstack(gaps))


def step_length(sample: Sample) -> np.ndarray:
    return _median(usual_lengths(sample))


def step_variability(sample: Sample) -> np.ndarray:
    """The coefficient of variation of the steps' lengths."""
    lengths = usual_lengths(sample)
    return np.sqrt(average((lengths / average(lengths)[:, None] - 1) ** 2))


def usual_lengths(sample: Sample) -> np.ndarray:
    """The distances in metres between an animal's fixes that are the usual interval apart."""
    gaps = sample.durations
    usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) else 0
    return space.lengths(sample.steps[:, np.isclose(gaps, usual, rtol=0.1, atol=0)])


def turns(sample: Sample) -> np.ndarray:
    animals = sample.successive[0]
    return space.turns(sample.steps[:, :-1], sample.steps[:, 1:])[:, animals[1:] == animals[:-1]]


def straightness(sample: Sample) -> np.ndarray:
    return average(np.cos(turns(sample)))


def displacement(sample: Sample, over: float | None = None) -> np.ndarray:
    """The root mean square distance between fixes so far apart: by default, a fifth of a track."""
    rows = [np.flatnonzero(is_fix) for is_fix in sample.is_counted[:, ::2].T]
    over = over or float(np.median([np.ptp(sample.times[own]) for own in rows])) / 5
    moves = []
    for k, own in enumerate(rows):
        first, second = _cycles.pairs_apart(sample.times[own], over)
        moves.append(sample.fixes[:, own[second], k] - sample.fixes[:, own[first], k])
    return space.displacement(np.hstack(moves))


def home_range(sample: Sample) -> np.ndarray:
    """The median over animals of the 95% minimum convex polygon, in km²."""
    fixes = sample.fixes.swapaxes(1, 2)
    distances = space.lengths(fixes - space.centre(1.0, fixes)[:, :, None])
    number = (~np.isnan(distances)).sum(axis=-1, keepdims=True)
    last = np.maximum(_CORE * (number - 1), 0).astype(int)
    is_core = distances <= np.take_along_axis(np.sort(distances), last, axis=-1)
    areas = np.full(fixes.shape[:2], np.nan)
    for track in map(tuple, np.argwhere(number[..., 0] >= FEWEST_FIXES)):
        try:
            areas[track] = ConvexHull(fixes[track][is_core[track]]).volume / 1e6
        except QhullError:  # they lie on a line
            areas[track] = 0.0
    return _median(areas)


def _median(values: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all animals died
        return np.nanmedian(values, axis=1)

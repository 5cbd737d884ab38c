"""Patterns of counts through time. Each gives a number for each world, or NaN if it has none."""

import numpy as np

from supersim.inference import _cycles
from supersim.inference._space_statistics import average, correlation
from supersim.inference.patterns._sample import Sample


def mean(sample: Sample) -> np.ndarray:
    return sample.means.mean(axis=1)


def final(sample: Sample) -> np.ndarray:
    """The mean over the last tenth of the times."""
    return sample.means[:, -max(1, len(sample.times) // 10) :].mean(axis=1)


def trend(sample: Sample) -> np.ndarray:
    times = sample.times - sample.times.mean()
    return ((sample.logs - sample.logs[:, :1]) * times).sum(axis=1) / (times**2).sum()


def peak_time(sample: Sample) -> np.ndarray:
    """The centre of the part that is in the upper half of the range: steadier than the highest."""
    return average(sample.times, _upper_half(sample))


def has_peak(sample: Sample) -> np.ndarray:
    """Whether the upper half of the range is one stretch of several counts, within the series."""
    is_high = _upper_half(sample) > 0
    first, after = is_high.argmax(axis=1), len(sample.times) - is_high[:, ::-1].argmax(axis=1)
    is_one = is_high.sum(axis=1) >= np.maximum(0.75 * (after - first), 2)
    return is_one & (first > 0) & (after < len(sample.times))


def _upper_half(sample: Sample) -> np.ndarray:
    middle = (sample.means.min(axis=1) + sample.means.max(axis=1)) / 2
    return np.maximum(sample.means - middle[:, None], 0)


def lag(prey: Sample, predator: Sample) -> np.ndarray:
    times, first, second = np.intersect1d(prey.times, predator.times, return_indices=True)
    return _cycles.lag(prey.positive[:, first], predator.positive[:, second], times)


def synchrony(one: Sample, other: Sample) -> np.ndarray:
    """The correlation between the changes of two series."""
    _, first, second = np.intersect1d(one.times, other.times, return_indices=True)
    return correlation(np.diff(one.logs[:, first]), np.diff(other.logs[:, second]))


def amplitude(sample: Sample, over: float = np.inf) -> np.ndarray:
    ratio = _cycles.peak_over_trough(sample.positive, over, sample.times)
    return np.log(ratio) * sample.means.std(axis=1) if sample.is_signed else ratio


def variability(sample: Sample) -> np.ndarray:
    return sample.logs.std(axis=1, ddof=1)


def roughness(sample: Sample) -> np.ndarray:
    """The sd of the changes from one count to the next."""
    return np.diff(sample.logs).std(axis=1, ddof=1)


def autocorrelation(sample: Sample, over: float | None = None) -> np.ndarray:
    apart = over or _cycles.usual_interval(sample.times)
    return _cycles.autocorrelation(sample.positive, apart, sample.times)


def zeros(sample: Sample) -> np.ndarray:
    return (sample.values == 0).sum(axis=(1, 2)) / sample.is_counted.sum()


def has_zeros(sample: Sample) -> np.ndarray:
    return zeros(sample) > 0


def patchiness(sample: Sample) -> np.ndarray:
    """The sd among places at one time, over the mean if the counts have a true zero."""
    size = 1 if sample.is_signed else np.sqrt((sample.means**2).mean(axis=1))
    return np.sqrt((sample.gaps**2).sum(axis=(1, 2)) / sample.is_counted.sum()) / size

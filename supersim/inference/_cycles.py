"""Measures of a population cycle, taken alike from records and from simulated counts.

Each works on the logarithm of counts along their last axis, and is NaN for a series with a count
that is not positive or that never changes. Without `times`, the counts are one unit of time apart.
"""

from typing import Any

import numpy as np

from supersim.surveys import nearest

_SHORTEST = 2.5  # intervals between counts
_MOST_CYCLES = 600  # in a series: the frequencies that are tried would step over a sharper peak
#: Up to so many counts, within this share of the time between visits, are one visit. Both chosen.
_MOST_REPEATS, REPEAT = 8, 0.1
_FEWEST_CYCLES = 1.5  # in a series that is said to have a cycle. Chosen.
_BLOCK = 2000  # series at a time


def period(counts: np.ndarray, times: np.ndarray | None = None) -> Any:
    """That of the sinusoid which fits best by least squares, up to the length of the series."""
    logs, times = _centred_logs(counts), _times(counts, times)
    interval = usual_interval(times)
    length = np.ptp(times) + interval
    size = int(np.clip(6 * length / interval, 100, 2000))
    highest = min(1 / (_SHORTEST * interval), _MOST_CYCLES / length)
    frequencies = np.linspace(1 / length, highest, size)
    waves = _waves(frequencies, times)
    bases = np.linalg.qr(waves.mT)[0].transpose(1, 0, 2).reshape(len(times), -1)
    rows, found = logs.reshape(-1, len(times)), []
    for block in np.array_split(rows, len(rows) // _BLOCK + 1):
        parts = (block @ bases) ** 2
        power = parts[:, ::2] + parts[:, 1::2]
        best = np.clip(power.argmax(axis=1), 1, size - 2)
        a, b, c = (power[np.arange(len(block)), best + k] for k in (-1, 0, 1))
        shift = np.clip((c - a) / np.maximum(2 * (2 * b - a - c), 1e-300), -1, 1)  # to the vertex
        found.append(1 / (frequencies[best] + shift * (frequencies[1] - frequencies[0])))
    return np.concatenate(found).reshape(logs.shape[:-1])[()]


def has_cycle(counts: np.ndarray, length: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Whether a sinusoid of this period recurs, and explains more than it would of red noise.

    That is Fisher's test at 1%, of the share explained over the spectrum of an AR(1) process.
    """
    logs, n = _centred_logs(counts), len(times)
    (fits, products), squares = _regressed(logs[..., None], length, times), (logs**2).sum(axis=-1)
    lag_one = (logs[..., 1:] * logs[..., :-1]).sum(axis=-1) / squares
    turn = np.cos(2 * np.pi * usual_interval(times) / length)
    noise = np.maximum((1 - lag_one**2) / (1 + lag_one**2 - 2 * lag_one * turn), 1)
    left = np.maximum(1 - (fits * products).sum(axis=(-2, -1)) / squares / noise, 0)
    return (n / 2 * left ** ((n - 3) / 2) < 0.01) & (_FEWEST_CYCLES * length <= np.ptp(times))


def lag(prey: np.ndarray, predator: np.ndarray, times: np.ndarray | None = None) -> Any:
    """The time by which the predator follows: the difference of phase at the prey's period."""
    length, times = np.asarray(period(prey, times)), _times(prey, times)
    logs = np.stack([_centred_logs(prey), _centred_logs(predator)], axis=-1)
    fits = _regressed(logs, length, times)[0]
    phases = np.arctan2(fits[..., 1, :], fits[..., 0, :]) / (2 * np.pi)
    return ((phases[..., 1] - phases[..., 0] + 0.5) % 1 - 0.5) * length


def peak_over_trough(
    counts: np.ndarray, window: float = 10, times: np.ndarray | None = None
) -> Any:
    """The median, over every span of `window`, of the highest count over the lowest."""
    counts, times = np.where(np.asarray(counts) > 0, counts, np.nan), _times(counts, times)
    slack = usual_interval(times) / 2
    begins = times[times <= max(times[-1] - window + slack, times[0])]
    spans = [counts[..., (times >= t) & (times <= t + window + slack)] for t in begins]
    with np.errstate(over="ignore"):
        return np.median([span.max(axis=-1) / span.min(axis=-1) for span in spans], axis=0)


def autocorrelation(counts: np.ndarray, apart: float, times: np.ndarray | None = None) -> Any:
    """Over the pairs of counts that are this far apart, to within half of the usual interval.

    It is scaled as the usual estimator of a series without gaps would be.
    """
    logs, times = _centred_logs(counts), _times(counts, times)
    first, second = pairs_apart(times, apart)
    overlap = 1 - apart / (np.ptp(times) + usual_interval(times))
    products = (logs[..., first] * logs[..., second]).sum(axis=-1) / max(len(first), 1)
    return overlap * products / (logs**2).mean(axis=-1)


def pairs_apart(times: np.ndarray, apart: float) -> tuple[np.ndarray, np.ndarray]:
    partner = nearest(times, times + apart)
    is_pair = abs(times[partner] - times - apart) < min(usual_interval(times), apart or np.inf) / 2
    return np.flatnonzero(is_pair), partner[is_pair]


def usual_interval(times: np.ndarray) -> float:
    """From one visit to the next, where a visit may be a few counts in quick succession."""
    if len(times) < 2:
        return 1.0
    gaps = np.diff(times)
    is_long = gaps > REPEAT * np.quantile(gaps, 0.5, weights=gaps, method="inverted_cdf")
    if is_long.sum() >= max(3, len(times) / _MOST_REPEATS - 1):
        gaps = np.diff(times[np.append(True, is_long)])
    return float(np.median(gaps))


def _times(counts: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    return np.arange(np.shape(counts)[-1], dtype=float) if times is None else times


def _centred_logs(counts: np.ndarray) -> np.ndarray:
    counts = np.asarray(counts, float)
    logs = np.log(np.where((counts > 0) & (counts < np.inf), counts, np.nan))
    is_steady = np.ptp(logs, axis=-1, keepdims=True) < 1e-12
    return np.where(is_steady, np.nan, logs - logs.mean(axis=-1, keepdims=True))


def _regressed(logs: np.ndarray, length: np.ndarray, times: np.ndarray) -> tuple[Any, Any]:
    """The coefficients of a cosine and a sine of this period, and their products with the logs."""
    waves = _waves(1 / np.nan_to_num(length, nan=np.ptp(times)), times)
    products = waves @ logs
    return np.linalg.solve(waves @ waves.mT + 1e-12 * np.eye(2), products), products


def _waves(frequencies: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each frequency a cosine and a sine, less their means."""
    angles = 2 * np.pi * frequencies[..., None] * (times - times[0])
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=-2)
    return waves - waves.mean(axis=-1, keepdims=True)

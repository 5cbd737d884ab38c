"""An exact test of many statistics at once, in which the data are ranked as one more survey.

Every array has a row for each survey, with the data's among them, and no function knows which that
is. If the model is true the rows are exchangeable, so the data are as likely to rank anywhere,
however the statistics are related and however roughly their tails are judged.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri
from scipy.stats import rankdata

_MOST_LEAD = 100.0  # also that of a survey that alone has, or lacks, a value
_MOST_WHITENED = 48  # the leading features of a smooth test whose correlations are allowed for


def rarity(values: np.ndarray, is_upper: np.ndarray) -> np.ndarray:
    """For each value, the share of its column that is as far out, or is missing as it is.

    With many columns, many surveys are the outermost of one. Their shares are therefore cut by how
    far they lead. A column that `is_upper` has only its upper tail.
    """
    values = _levelled(values)
    is_missing = np.isnan(values)
    upper, lower = (
        rankdata(np.where(is_missing, np.inf, -side), "max", axis=0) / (1 + _lead(side)) ** 2
        for side in (values, -values)
    )
    lost = is_missing.sum(axis=0)
    found = np.where(is_upper, upper, 2 * np.minimum(upper, lower))
    return np.where(is_missing, lost / (1 + _MOST_LEAD * (lost == 1)) ** 2, found) / len(values)


def p_values(rarities: np.ndarray, is_tested: np.ndarray) -> np.ndarray:
    """For each survey, the share of them whose rarities have as low a harmonic mean.

    That mean is led by the rarest, gains from others that agree, and loses little to the rest.
    """
    scores = (is_tested / rarities).sum(axis=1)
    return rankdata(-scores, "max") / len(scores)


def ranked(values: np.ndarray) -> np.ndarray:
    """Each value's place in its column, between 0 and 1. Missing values come first."""
    return (rankdata(np.nan_to_num(_levelled(values), nan=-np.inf), axis=0) - 0.5) / len(values)


def scores(values: np.ndarray) -> np.ndarray:
    """Normal scores, with the outermost moved further out if it leads by much."""
    levelled = _levelled(values)
    beyond = np.log1p(_lead(levelled) / 4) - np.log1p(_lead(-levelled) / 4)
    return ndtri(ranked(values)) + 1.5 * beyond


def mahalanobis(features: np.ndarray) -> np.ndarray:
    """Each survey's distance from them all, as a root mean square over the features."""
    return np.sqrt((_whitened(features) ** 2).sum(axis=1) / max(features.shape[1], 1))


def smooth_distance(features: np.ndarray) -> np.ndarray:
    """Neyman's smooth test, adaptive: of features that run from the broadest to the finest.

    It is the greatest excess, in sds, of the sum of the first so many squares.
    """
    broad, fine = np.split(features, [_MOST_WHITENED], axis=1)
    sums = np.hstack([_whitened(broad) ** 2, _standardised(fine) ** 2]).cumsum(axis=1)
    n = np.arange(1, sums.shape[1] + 1)
    normal = (np.cbrt(sums / n) - 1 + 2 / (9 * n)) * np.sqrt(4.5 * n)  # by Wilson and Hilferty
    return normal.max(axis=1, initial=0)


def _standardised(features: np.ndarray) -> np.ndarray:
    return (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-6)


def _whitened(features: np.ndarray) -> np.ndarray:
    """Each less what the earlier ones predict. Few surveys shrink the correlations toward none."""
    (n, d), standard = features.shape, _standardised(features)
    shrinkage = 0.01 + 0.5 * d / (n + d)
    correlations = (1 - shrinkage) * standard.T @ standard / n + shrinkage * np.eye(d)
    return solve_triangular(np.linalg.cholesky(correlations), standard.T, lower=True).T


def _levelled(values: np.ndarray) -> np.ndarray:
    """In whole steps from the column's middle, so that values which differ by rounding are tied."""
    is_known = np.isfinite(values)
    middle = np.quantile(np.where(is_known, values, 0), 0.5, axis=0, method="lower")
    with np.errstate(over="ignore"):
        steps = np.round((values - middle) / (1e-6 * abs(middle) + 1e-12))
    return np.where(is_known, np.clip(steps, -1e150, 1e150), np.nan)


def _lead(values: np.ndarray) -> np.ndarray:
    """By how much the highest is above the next, over the mean excess in the top tenth; else 0."""
    top = np.sort(-values, axis=0)[: max(len(values) // 10, 5)]  # NaN sorts last
    if len(top) < 3:
        return np.zeros(values.shape)
    rest = top[1:]
    excess = np.nansum(np.fmax.reduce(rest) - rest, axis=0) / (len(rest) - 1)
    lead = np.nan_to_num((top[1] - top[0]) / (excess + 1e-9), nan=_MOST_LEAD)
    return np.where(-values == top[0], np.minimum(lead, _MOST_LEAD), 0)

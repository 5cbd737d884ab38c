"""Diagnostics of a fit, and the warnings that they give."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri
from scipy.stats import rankdata

from supersim import Model
from supersim.core import listed
from supersim.core.model import vague_priors
from supersim.inference.fitting._optimisation import Optima

# All are chosen. Spreads are in standard deviations of the prior.
MOST_R_HAT, _LEAST_ESS = 1.05, 100
#: The runs of abc also differ by what their regressions have learned, which rounds do not mend.
#: At the first their means are about 0.8 sd apart, and at the second 1.5 sd.
ROUGH_ABC_R_HAT, MOST_ABC_R_HAT = 1.1, 1.3
_SAME_OPTIMUM, _COMPETITIVE, _APART = (
    0.1,
    3,
    4,
)  # two drops in log density, and sds of the posterior
_WIDE, _UNTOUCHED, _FAR = 0.5, 0.9, 3.5
_TIED, _CLOSE, _LOCKED = 0.35, 0.9, 0.985
_MOST_MISSED, _FEWEST_SURVEYS = 1 / 3, 100


def arviz() -> Any:
    """It is slow to import, and on the first import of each day announces its next version."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import arviz

    return arviz


def mixing(runs: np.ndarray) -> xr.Dataset:
    """Of points of shape (independent runs, draws, parameters)."""
    chains = xr.Dataset({"z": (("chain", "draw", "parameter"), runs)})
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=UserWarning):
        return xr.Dataset({"r_hat": arviz().rhat(chains).z, "ess": arviz().ess(chains).z})


def highest_r_hat(runs: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.max([arviz().rhat(own) for own in np.moveaxis(runs, 2, 0)]))


def agree(runs: np.ndarray, limit: float = MOST_R_HAT) -> bool:
    return highest_r_hat(runs) <= limit


def disagreement(found: xr.Dataset, limit: float, remedy: str) -> Iterator[str]:
    if (differs := ~(found["r_hat"].values <= limit)).any():
        yield (
            "The fit has failed: independent runs disagree about "
            f"{listed(found['parameter'].values[differs])}, with R-hat up to "
            f"{found['r_hat'].max():.2f}. Use more {remedy}, or narrower priors."
        )


def rough_estimates(found: xr.Dataset) -> Iterator[str]:
    """Of runs that have not failed."""
    if (differs := found["r_hat"].values > ROUGH_ABC_R_HAT).any():
        yield (
            f"The estimate of {listed(found['parameter'].values[differs])} is rough: independent "
            f"runs overlap but differ, with R-hat up to {found['r_hat'].max():.2f}. The model may "
            "not suit the data, so validate it, or use more simulations."
        )


def few_draws(size: float, remedy: str) -> Iterator[str]:
    if size < _LEAST_ESS:
        yield f"The effective number of draws is as low as {size:.0f}. Use more {remedy}."


def unconfirmed_optimum(
    names: Sequence[str], optima: Optima, covariance: np.ndarray
) -> Iterator[str]:
    """Warns if distant optima are about as good, or if only one start reached the best."""
    is_far = abs(optima.points - optima.points[0]) > _APART * np.sqrt(covariance.diagonal())
    drops = optima.log_densities[0] - optima.log_densities
    if (differs := is_far[drops < _COMPETITIVE].any(axis=0)).any():
        yield (
            "The fit has failed: its starts reached fits that are about as good, at very different "
            f"values of {listed(np.array(names)[differs])}. Use method='smc' to weigh them."
        )
    elif len(drops) > 1 and drops[1] > _SAME_OPTIMUM:
        yield (
            "The fit has failed: only one start reached the best fit, so there may be a better. "
            "Use more starts, or method='smc'."
        )


def rank_covariance(points: np.ndarray) -> np.ndarray:
    """With the correlations of the ranks, which also see a ridge that curves."""
    scores = ndtri(rankdata(points, axis=0) / (len(points) + 1))
    scores *= points.std(axis=0) / (scores.std(axis=0) + 1e-300)
    return np.atleast_2d(np.cov(scores.T))


def unidentified(names: Sequence[str], centre: np.ndarray, covariance: np.ndarray) -> Iterator[str]:
    """Parameters cannot be told apart if the data pin them down together, and not each alone."""
    spread = np.sqrt(covariance.diagonal()) + 1e-150
    correlation = covariance / np.outer(spread, spread)
    precision = np.linalg.inv(correlation + 1e-9 * np.eye(len(names)))
    left = 1 / np.sqrt(precision.diagonal())  # the share of a spread that knowing the others leaves
    partial = abs(precision * np.outer(left, left)) - np.eye(len(names))
    groups: list[set[int]] = []
    for k in range(len(names)):
        group = set(np.flatnonzero(abs(correlation[k]) > _LOCKED).tolist())
        if spread[k] > _WIDE and left[k] < _TIED:
            group |= set(np.flatnonzero(partial[k] >= 0.8 * partial[k].max()).tolist())
        if len(group) > 1:
            group |= set(np.flatnonzero(abs(correlation[k]) > _CLOSE).tolist())
            joined = group.union(*(other for other in groups if other & group))
            groups = [other for other in groups if not other & group] + [joined]
    for group in groups:
        yield (
            f"{listed([names[k] for k in sorted(group)])} cannot be told apart: the data fix only "
            "a combination of them, so each one's estimate rests on the priors. Fix one, or add "
            "data of another kind."
        )
    is_idle = (spread > _UNTOUCHED) & (abs(centre) < 0.3) & (left >= _TIED)
    if is_idle.any():
        idle = listed(np.array(names)[is_idle])
        yield f"The data say little about {idle}: the prior is all but unchanged."
    if (is_far := abs(centre) > _FAR).any():
        yield (
            f"The data push {listed(np.array(names)[is_far])} far into the tail of the prior. "
            "Check the prior, the units of the data, and when the run starts."
        )


def missed_counts(observed: xr.Dataset, predicted: xr.Dataset) -> Iterator[str]:
    """A prior with hard ends that leaves out the truth has no tail in which that would show."""
    for name, counts in observed.items():
        surveys = predicted[name].values.reshape(-1, *counts.shape)
        if "axis" in counts.dims or len(surveys) < _FEWEST_SURVEYS:  # tracks start anywhere
            continue
        lasted, y = np.isfinite(surveys).sum(axis=0), counts.values
        reaching = np.minimum((surveys <= y).sum(axis=0), (surveys >= y).sum(axis=0))
        far, known = int(((reaching < 0.005 * lasted) & ~np.isnan(y)).sum()), int(counts.count())
        if far > max(_MOST_MISSED * known, 1):
            yield (
                f"The fitted model misses {far:,} of the {known:,} counts of {name}: they lie "
                "outside 99% of its surveys. Check the model, and the priors' ranges and units."
            )


def failed_worlds(reasons: Counter[str], worlds: int) -> Iterator[str]:
    if reasons:
        causes = "; ".join(f"{why.rstrip('.')} ({n:,})" for why, n in reasons.most_common(3))
        text = f"{reasons.total():,} of {worlds:,} worlds failed, and were left out: {causes}."
        yield text + " If so many may be right, raise the fit's ceiling." * ("ceiling" in causes)


def assumed_errors(model: Model, series: Iterable[str]) -> Iterator[str]:
    """Of a model that was not fitted, whose observations leave numbers out."""
    unknown = vague_priors({n: o for n, o in model.observations.items() if n in series})
    names = [n for n in unknown if n not in model._changed and not n.endswith(".scale")]
    if names:
        values = listed(f"{name} = {model.parameters[name].value:.3g}" for name in names)
        yield (
            f"The model leaves the error of observation open, so this assumes {values}. Fit the "
            "model first, or set that with with_params."
        )

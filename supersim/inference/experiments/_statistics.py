"""Estimates over replicates, with intervals. A world that failed is left out."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from supersim import ModelError
from supersim.core import suggest


def paired_difference(
    values: xr.DataArray, control: Any, *, along: str = "variant", level: float = 0.95
) -> xr.Dataset:
    """Each treatment less the control, replicate by replicate.

    Args:
        values: One variable of a result, or anything computed from it that keeps `replicate`.
        control: Its label or value on `along`, which is "variant" or a swept name.
        level: The chance with which the interval covers the true difference.

    Returns:
        The mean `difference`, Student's interval from `low` to `high`, and the number of `pairs`.
    """
    _check(values, level, "replicate", along)
    labels = values[along].values.tolist()
    if control not in labels:
        raise ModelError(f"{along} has no {control!r}. {suggest(control, map(str, labels))}")
    values = values.astype(float)
    gaps = values.drop_sel({along: control}) - values.sel({along: control}, drop=True)
    pairs = gaps.count("replicate")
    mean = gaps.sum("replicate") / pairs.where(pairs > 0)
    freedom = (pairs - 1).where(pairs > 1)
    error = (((gaps - mean) ** 2).sum("replicate") / freedom / pairs) ** 0.5
    margin = error * freedom.copy(data=stats.t.ppf((1 + level) / 2, freedom))
    return xr.Dataset(
        {"difference": mean, "low": mean - margin, "high": mean + margin, "pairs": pairs},
        attrs={"level": level},
    )


def quasi_extinction(
    counts: xr.DataArray, threshold: float = 0, *, level: float = 0.95
) -> xr.Dataset:
    """The chance, by each time, of having been at or below a threshold.

    Only recorded times count, so record often enough to catch the lows.

    Args:
        counts: One variable of a result, such as `result["lynx.total"]`.
        level: The chance with which the interval covers the true probability.

    Returns:
        The `probability`, Wilson's interval from `low` to `high`, and the number of `worlds`.
    """
    _check(counts, level, "replicate", "time")
    has_gap = (counts.isnull() & counts.notnull().any("replicate")).any("time")
    is_whole = counts.notnull().any("time") & ~has_gap
    fallen = ((counts <= threshold).cumsum("time") > 0) & is_whole
    worlds, z = is_whole.sum("replicate"), stats.norm.ppf((1 + level) / 2)
    n = worlds.where(worlds > 0)
    share = fallen.sum("replicate").assign_coords(time=counts.time) / n
    centre = (share + z * z / (2 * n)) / (1 + z * z / n)
    margin = z * np.sqrt(share * (1 - share) / n + z * z / (4 * n * n)) / (1 + z * z / n)
    low, high = (centre - margin).clip(0, share), (centre + margin).clip(share, 1)
    return xr.Dataset(
        {"probability": share, "low": low, "high": high, "worlds": worlds},
        attrs={"level": level, "threshold": threshold},
    )


def _check(values: Any, level: float, *dims: str) -> None:
    if not isinstance(values, xr.DataArray):
        raise ModelError("Give one variable of a result, such as result['deer.total'].")
    for dim in set(dims) - set(values.dims):
        raise ModelError(
            f"The values have no dimension {dim!r}. {suggest(dim, map(str, values.dims))}"
        )
    if not 0 < level < 1:
        raise ModelError(f"level must lie between 0 and 1, as 0.95 does, but got {level!r}.")

"""Forecasts of counts that are already known, made without them, and scored."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from supersim import Model, ModelError
from supersim.core import chosen_seed, suggest
from supersim.core.units import seconds
from supersim.engine.loop import Progress, ShowProgress
from supersim.inference._cycles import REPEAT, usual_interval
from supersim.inference._sentences import as_text, wrapped
from supersim.inference.fitting._fit import FitOptions, fit_to
from supersim.inference.fitting._posterior import Fit
from supersim.inference.fitting._problem import free_priors
from supersim.inference.forecasting._baselines import BASELINES
from supersim.inference.forecasting._filter import Filter, filter_warnings, refuse_tracks
from supersim.surveys import (
    Design,
    OnProgress,
    as_data,
    crps,
    matched,
    one_time,
    over_places,
    was_fitted,
)

_FEWEST = 3  # times before the first forecast


@dataclass(frozen=True, repr=False, eq=False)
class Hindcast:
    """Returned by `hindcast`. Print it for its scores, or give it to `ss.viz.report`.

    Attributes:
        name: That of the model.
        forecasts: A row for each series, method, origin and time `ahead` (in `unit`): the
            `observed` count, the forecast's `median` and 90% interval, and its scores.
        unit: That of `ahead`, such as "year".
        fits: The fits that the forecasts were made with, each with its warnings.
        seed: The one that was given, or drawn.
        notes: Why the scores flatter the model, if it came fitted to the counts that it forecasts.
    """

    name: str
    forecasts: pd.DataFrame
    unit: str
    fits: tuple[Fit, ...]
    seed: int
    notes: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """Means over the origins: `crps` of counts, `log_crps` of their logs, and `coverage`."""
        groups = self.forecasts.groupby(["series", "ahead", "method"], sort=False)
        return groups[["crps", "log_crps", "coverage"]].mean()

    def __repr__(self) -> str:
        origins, scores = self.forecasts["origin"].nunique(), self.table["log_crps"]
        title = f"{self.name}, from {origins} origins, by {self.unit}s ahead: "
        title += "CRPS of log counts, where lower is better."
        return f"{wrapped(' '.join([title, *self.notes]))}\n\n{as_text(scores.unstack(sort=False))}"


def hindcast(
    model: Model,
    data: Any,
    *,
    ahead: str,
    since: Any = None,
    refit: str | None = None,
    replicates: int = 4000,
    seed: int | None = None,
    threads: int | None = None,
    progress: ShowProgress = None,
    **fitting: Any,
) -> Hindcast:
    """Forecast from each count in turn, beside persistence, climatology and AR(2).

    Nothing later than a forecast's origin is used, for the parameters or for the state. Sites and
    maps are scored by their mean.

    Args:
        data: As for `fit`, without tracks.
        ahead: How far to forecast, such as "5 year".
        since: The date or number of the first origin. By default, the middle of the data.
        refit: How often to fit again, such as "10 year". By default only at the first origin; the
            filter goes on reweighing that fit's draws.
        replicates: The worlds of the filter.
        seed, threads, progress: As in `ss.run`.
        **fitting: The arguments of `fit` from `priors` to `ceiling`. A model with no priors is not
            fitted.
    """
    design, seed = matched(model, as_data(data, model), needs_errors=True), chosen_seed(seed)
    rng, times, first = np.random.default_rng(seed), design.times, _origin(design, since, 0.5)
    interval = usual_interval(times)
    reach = seconds(ahead, "ahead") + interval / 4
    patience = np.inf if refit is None else seconds(refit, "refit") - interval / 4
    rows: list[dict[str, Any]] = []
    sizes: dict[float, float] = {}
    fits, fitted_at, failed = [], times[first], Counter[str]()
    with Progress(f"Hindcasting {model.name}", len(times) - 1 - first, progress) as bar:
        for k in range(first, len(times) - 1):
            past, gaps = design.rows(slice(k + 1)), times - times[k]
            later = design.rows((gaps > REPEAT * interval) & (gaps <= reach))
            if k == first or times[k] - fitted_at >= patience:
                running = _filter(past, fitting, replicates, rng, threads, lambda share: None)
                fitted_at = times[k]
                fits += [running._fit] if running._fit else []
            sizes |= running._take(past)
            if len(later.times):
                rows += _scored(past, later, running._ahead(later), interval, BASELINES)
            failed += running._runner.failures
            running._runner.failures.clear()
            bar.add(1)
    if not rows:
        raise ModelError(f"No count lies within {ahead} of an earlier one. Look further ahead.")
    if warned := [found for found in fits if found.warnings]:
        text = f"{len(warned)} of {len(fits)} fits have warnings, kept in `fits`. The last: "
        warnings.warn(text + " ".join(warned[-1].warnings), stacklevel=2)
    held_out = design.rows(slice(first + 1, None))
    notes = tuple(_leakage_warnings(fits[0].model if fits else model, held_out))
    worlds = replicates * (len(sizes) + len(times) - 1 - first)
    for text in (*notes, *filter_warnings(design, sizes, failed, worlds)):
        warnings.warn(text, stacklevel=2)
    forecasts = pd.DataFrame(rows)
    forecasts = forecasts.sort_values(["series", "ahead"], kind="stable", ignore_index=True)
    return Hindcast(model.name, forecasts, design.clock.unit, tuple(fits), seed, notes)


def compare(
    models: Mapping[str, Model],
    data: Any,
    *,
    since: Any = None,
    replicates: int = 4000,
    seed: int | None = None,
    threads: int | None = None,
    progress: ShowProgress = None,
    **fitting: Any,
) -> pd.DataFrame:
    """Rank competing models by how they forecast counts that were held out of their fits.

    Args:
        models: The models by name. They are scored on the series that all of them observe.
        since: The date or number of the last count to fit to. By default, a quarter is held out.
        data, replicates, seed, threads, progress, **fitting: As in `hindcast`.

    Returns:
        From best to worst: `rank`; the mean `log_crps`; how far `behind` the best that is, with its
        standard `error`, which takes the times as independent; and the `coverage` of 90% intervals.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ModelError("compare takes a dict of two or more models by name.")
    data, seed, found = as_data(data), chosen_seed(seed), {}
    designs = {name: matched(model, data, needs_errors=True) for name, model in models.items()}
    first = next(iter(designs.values()))
    common = {n: s for n, s in first.series.items() if all(n in d.series for d in designs.values())}
    if not common:
        raise ModelError(
            "The models share no series of the data. Give their series the same names."
        )
    if since is None:  # one time for all, though some may observe more than others
        first = dataclasses.replace(first, series=common)
        first = first.rows(~np.isnan(first.observed).all(axis=1))
        since = first.clock.labels(first.times)[_origin(first, None, 0.75)]
    # Each model's fit counts for one, and so does its forecast.
    with Progress("Comparing", 2 * len(designs), progress) as bar:
        for name, design in designs.items():
            last, rng = _origin(design, since, 0.75), np.random.default_rng(seed)
            past, later = design.rows(slice(last + 1)), design.rows(slice(last + 1, None))
            running = _filter(past, fitting, replicates, rng, threads, bar.add)
            sizes = running._take(past)
            worlds = replicates * (len(sizes) + 1)
            rows = _scored(past, later, running._ahead(later), usual_interval(design.times), {})
            for text in (
                *(running._fit.warnings if running._fit else ()),
                *_leakage_warnings(running.model, later),
                *filter_warnings(design, sizes, running._runner.failures, worlds),
            ):
                warnings.warn(f"{name}: {text}", stacklevel=2)
            found[name] = pd.DataFrame(rows).set_index(["series", "time"])[["log_crps", "coverage"]]
            bar.add(1)
    shared = pd.concat(found, axis=1, join="inner").swaplevel(axis=1)
    if shared.empty:
        raise ModelError("No series that the models share was counted both before and after.")
    scores = shared["log_crps"].groupby("time").mean()
    behind = scores.sub(scores[scores.mean().idxmin()], axis=0)
    columns = {
        "rank": scores.mean().rank(method="min").astype(int),
        "log_crps": scores.mean(),
        "behind": behind.mean(),
        "error": behind.sem(),
        "coverage": shared["coverage"].mean(),
    }
    return pd.DataFrame(columns).sort_values("rank").rename_axis("model")


def _leakage_warnings(model: Model, later: Design) -> Iterator[str]:
    if was_fitted(dataclasses.replace(later, model=model), later.series):
        yield (
            "Some of the model's values were fitted to the counts that it forecasts, so its scores "
            "are no test. Give those parameters priors, so that they are fitted to earlier counts."
        )


def _origin(design: Design, since: Any, share: float) -> int:
    """The row of the last count that the first forecast may use."""
    times, known = design.times, int(share * len(design.times))
    if since is not None:
        known = int(np.searchsorted(times, design.clock.seconds(one_time(since))[0] + 1e-3))
    if not _FEWEST <= known < len(times):
        raise ModelError(
            f"Too few points: {known} of the {len(times)} times lie up to the first forecast, "
            f"which needs {_FEWEST} before it and one after. Add data, or choose another `since`."
        )
    return known - 1


def _filter(
    past: Design,
    fitting: dict[str, Any],
    worlds: int,
    rng: np.random.Generator,
    threads: int | None,
    on_progress: OnProgress,
) -> Filter:
    refuse_tracks(past)
    known = [field.name for field in dataclasses.fields(FitOptions)]
    for key in fitting.keys() - set(known):
        raise ModelError(f"There is no argument {key!r} for the fit. {suggest(key, known)}")
    options, seeds = FitOptions(**fitting), rng.integers(2**48, size=2).tolist()
    subject: Model | Fit = past.model
    if free_priors(past, options.priors):
        subject = fit_to(past, options, seeds[0], threads, on_progress)
    else:
        on_progress(1)
    return Filter(subject, replicates=worlds, seed=seeds[1], threads=threads)


def _scored(
    past: Design, later: Design, counts: np.ndarray, interval: float, baselines: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    clock, now = past.clock, past.times[-1]
    for name, series in later.series.items():
        earlier = over_places(past.series[name].values, ~np.isnan(past.series[name].values))
        if np.isnan(earlier).all():
            continue
        is_counted = ~np.isnan(series.values)
        observed = over_places(series.values, is_counted)
        simulated = over_places(counts[..., later.columns[name]], is_counted)
        scale = _LogScale(earlier)
        places = np.round((past.times - now) / interval).astype(int)
        even = pd.Series(scale.of(earlier)).groupby(places).mean().reindex(range(places[0], 1))
        for k in np.flatnonzero(~np.isnan(observed)):
            steps = max(1, round((later.times[k] - now) / interval))
            if not np.isfinite(simulated[:, k]).any():
                raise ModelError(
                    f"Every world had failed by {clock.show(later.times[k])}. Check the model."
                )
            ensembles = {"model": simulated[np.isfinite(simulated[:, k]), k]}
            for method, forecast in baselines.items():
                ensembles[method] = scale.back(forecast(even.to_numpy(), steps))
            origin, time = clock.labels(np.array([now, later.times[k]]))
            for method, members in ensembles.items():
                low, median, high = np.quantile(members, [0.05, 0.5, 0.95])
                yield {
                    "series": name,
                    "method": method,
                    "origin": origin,
                    "ahead": float(f"{steps * interval / clock.scale:.3g}"),
                    "time": time,
                    "observed": observed[k],
                    "low": low,
                    "median": median,
                    "high": high,
                    "crps": crps(members, observed[k]),
                    "log_crps": crps(scale.of(members), scale.of(observed[k])),
                    "coverage": np.nan if np.isnan(low) else float(low <= observed[k] <= high),
                }


class _LogScale:
    """Logs with a floor, so that a zero has one: half of the least count so far if there was a
    zero, and otherwise a thousandth of it. A series that has been negative is left as it is."""

    def __init__(self, earlier: np.ndarray) -> None:
        self._is_signed, least = (earlier < 0).any(), min(earlier[earlier > 0], default=1.0)
        self._has_zeros = (earlier == 0).any()
        self._floor = least / (2 if self._has_zeros else 1000)

    def of(self, counts: np.ndarray) -> Any:
        return counts if self._is_signed else np.log(np.maximum(counts, self._floor))

    def back(self, logs: np.ndarray) -> np.ndarray:
        """The inverse of `of`. The floor is zero again, and whole numbers are exactly whole."""
        if self._is_signed:
            return logs
        counts = np.exp(np.minimum(logs, 300))
        counts = np.where(abs(counts - counts.round()) < 1e-12 * counts, counts.round(), counts)
        return np.where(self._has_zeros & (counts < self._floor * (1 + 1e-9)), 0, counts)

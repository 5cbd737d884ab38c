"""`Filter`: running worlds that take in counts as they come, and forecast from there."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from supersim import Model, ModelError
from supersim.core import chosen_seed, whole_number
from supersim.core.time import ROUNDING
from supersim.core.units import seconds
from supersim.engine import BatchRunner
from supersim.engine.loop import Progress, ShowProgress
from supersim.inference._cycles import usual_interval
from supersim.inference.fitting._diagnostics import assumed_errors, failed_worlds
from supersim.inference.fitting._particle_filter import BootstrapFilter
from supersim.inference.fitting._posterior import Fit, model_and_fit
from supersim.inference.fitting._problem import is_stochastic
from supersim.inference.fitting._weights import log_mean, resampled, shares
from supersim.inference.forecasting._history import History
from supersim.surveys import (
    CUMULATIVE,
    IRREGULAR,
    Coverage,
    Design,
    OnProgress,
    Series,
    among,
    as_data,
    matched,
)

_FEWEST = 5  # effective worlds, below which an interval means little


class Filter:
    """A particle filter. At each count, worlds that agree with it multiply, and the others go.

    Args:
        model: A model, or a fit, whose draws then each have a group of the worlds. Counts that the
            fit has seen move the worlds, and any others also reweigh the draws.
        replicates: More are needed for precise counts, and for many sites.
        seed, threads: As in `ss.run`.

    Attributes:
        model: The model, which for a fit is the one at its medians.
        seed: The one that was given, or drawn.
        log_likelihood: The log of the chance of the counts so far, less those that a fit has seen.
    """

    def __init__(
        self,
        model: Model | Fit,
        *,
        replicates: int = 4000,
        seed: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.model, self._fit = model_and_fit(model)
        self._worlds, self.seed = whole_number(replicates, "replicates", 2), chosen_seed(seed)
        self._rng, self._runner = np.random.default_rng(self.seed), BatchRunner(self.model, threads)
        self._clock = self._fit._clock if self._fit else None
        # A fit to chosen patterns has taken little from the counts, which then reweigh its draws.
        has_seen = self._fit and not self._fit._about["patterns"]
        spans = self._fit._about["spans"].values() if self._fit and has_seen else ()
        self._fitted_until = max((last for _, last in spans), default=-np.inf)
        self._times: list[float] = []
        self._history = History()
        #: For each series, the time of its last count; and for events, since when they are counted.
        self._taken: dict[str, float] = {}
        self._since: dict[str, float] = {}
        self._is_random, self.log_likelihood = False, 0.0

    def assimilate(self, data: Any, *, progress: ShowProgress = None) -> None:
        """Run on through these counts. Rows up to the last one taken in are passed over.

        Args:
            data: As for `fit`, without tracks. The model must state the error of each series.
            progress: As in `ss.run`.
        """
        data = as_data(data, self.model)
        design = matched(self.model, data, clock=self._clock, follows_fit=True)
        if self._times and design.clock != self._clock:
            raise ModelError("These counts state another start than the earlier ones. Keep one.")
        failed, is_first = self._runner.failures.copy(), not self._times
        with Progress(f"Filtering {self.model.name}", 1, progress) as bar:
            sizes = self._take(design, bar.add)
        failed = self._runner.failures - failed
        texts = [*filter_warnings(design, sizes, failed, self._worlds * len(sizes))]
        if is_first and not self._fit:
            texts += assumed_errors(self.model, design.series)
        if is_first and self._is_random and -np.inf < self._fitted_until < design.times[0]:
            texts.append(
                "The worlds ran blind through the time of the fit, so these counts alone tell them "
                "where they are. For a sharper forecast, give the fitted counts too."
            )
        for text in texts:
            warnings.warn(text, stacklevel=2)

    @property
    def history(self) -> xr.Dataset:
        """Each total as it was known at each count, along `replicate` and `time`.

        It also holds the counts, as `NAME.observed`, and the `effective_worlds` that each left.
        """
        self._check_begun()
        return self._history.dataset()

    def forecast(self, duration: str, *, every: str | None = None) -> xr.Dataset:
        """Each total from the last count on, and as `NAME.counted` what a survey would find.

        Both lie along `replicate` and `time`. The filter itself stays where it is. For events, both
        `NAME.total` and `NAME.counted` are of the interval since the record before.

        Args:
            duration: How far to look ahead, such as "3 year".
            every: The time between records. By default, the counts' usual interval.
        """
        self._check_begun()
        steps = self.model._steps
        length = steps.length(duration, "duration", self._times[-1])
        past = steps.nominal(np.array(self._times))
        usual = usual_interval(past) if len(past) > 1 else length
        for name in self._design.clock.coverage.keys() & self._design.series.keys():
            interval = Coverage(*self._design.clock.coverage[name]).interval
            every = every or (None if interval in (IRREGULAR, CUMULATIVE) else interval)
        usual = usual if every is None else seconds(every, "every")
        count = max(1, round(length / usual))
        if self._design.clock.coverage:  # events are counted over whole intervals
            length = count * usual
        times = steps.true(past[-1] + np.linspace(0, length, count + 1))
        design = _with_totals(self._design.at(times))
        failed = self._runner.failures.copy()
        found = design.dataset(self._ahead(design), "replicate")
        for text in failed_worlds(self._runner.failures - failed, found.sizes["replicate"]):
            warnings.warn(f"{text} They are NaN in the forecast.", stacklevel=2)
        return found.rename({name: f"{name}.counted" for name in self._design.series})

    def __repr__(self) -> str:
        return f"<Filter of {self.model.name!r}: {self._worlds:,} worlds, {len(self._times)} times>"

    def _check_begun(self) -> None:
        if not self._times:
            raise ModelError("The filter has taken in no counts yet. Call assimilate first.")

    def _begin(self, design: Design) -> None:
        draws, groups = {}, 1
        if self._fit:
            self._is_random = is_stochastic(self._runner, design, self._fit._arrays(32))
            groups = round(np.sqrt(self._worlds) / 2 + 0.5) if self._is_random else self._worlds
            draws = self._fit._arrays(groups)
        self._bootstrap = BootstrapFilter(self._runner, draws, self._worlds // groups, self._rng)
        self._weights, self._taken, self._since = np.zeros(groups), {}, {}

    def _untaken(self, design: Design) -> Design:
        """A year's catch ends as the next year's census is taken, and may come in without it."""
        series, now = dict(design.series), max(self._times, default=-1.0)
        for name, own in series.items():
            is_old = design.times <= max(self._taken.get(name, -1.0), now - 2 * ROUNDING) + ROUNDING
            series[name] = replace(own, values=np.where(is_old[:, None], np.nan, own.values))
        return replace(design, series=series)

    def _check_counted(self, design: Design) -> None:
        """Events that the worlds have passed are known only from where their count last began."""
        now = max(self._times, default=0.0)
        for name, series in design.series.items():
            begins = () if series.begins is None else series.begins[~np.isnan(series.values[:, 0])]
            for begin in (time for time in begins if time < now - ROUNDING):
                if abs(begin - self._since.get(name, -np.inf)) > ROUNDING:
                    raise ModelError(
                        f"{name} is counted from {design.clock.show(begin)}, but the worlds have "
                        f"run on to {design.clock.show(now)} without counting it. Give all the "
                        "counts to a new filter."
                    )

    def _take(self, design: Design, on_progress: OnProgress | None = None) -> dict[float, float]:
        """Returns the effective worlds at each new time."""
        refuse_tracks(design)
        for name in design.series:
            if name not in self.model.observations:
                raise ModelError(
                    f"A filter takes counts whose error the model states, and {name} has none. "
                    "Fit the model first, or use model.replace(observations={NAME: 'poisson'})."
                )
        if not self._times:
            self._begin(design)
        self._design, self._clock = design, design.clock
        new, sizes = self._untaken(design), {}
        self._check_counted(new)
        whole, is_new = _with_totals(new), ~np.isnan(new.observed)
        rows = np.flatnonzero(is_new.any(axis=1)).tolist()
        is_seen = np.zeros(design.observed.shape, bool)
        if self._fit and (design.times[rows] <= self._fitted_until).any():
            is_seen = is_new & among(design, self._fit.groups["observed_data"].to_dataset())
        has_seen, has_unseen = is_seen.sum(axis=1), (is_new & ~is_seen).sum(axis=1)
        bootstrap, is_one = self._bootstrap, self._bootstrap.groups == 1
        for k, (states, found) in zip(rows, bootstrap.updates(whole, rows), strict=True):
            time, gains = float(design.times[k]), found.log_means
            if np.isinf(self._weights + gains).all():
                self._times, self._history, self.log_likelihood = [], History(), 0.0
                raise ModelError(
                    f"No world can give the counts at {design.clock.show(time)}: each has none, or "
                    "fewer than were seen, or has failed. Use more worlds or another error."
                )
            if has_seen[k]:  # the fit has already weighted its draws by these counts
                chances = whole.rows([k]).log_likelihoods(states, bootstrap.draws)
                fitted = chances[:, 0, np.flatnonzero(is_seen[k])].sum(axis=1)
                gains = gains - np.nan_to_num(log_mean(fitted.reshape(len(gains), -1)), neginf=0)
            before, self._weights = self._weights, self._weights + gains
            gain, size, parents = gains[0], found.effective_sizes[0], found.parents
            if not is_one:  # the worlds of a group now weigh the same, but the groups do not
                gain = log_mean(self._weights) - log_mean(before)
                size = 1 / (shares(self._weights) ** 2 / found.effective_sizes.clip(1)).sum()
                parents = parents[self._by_weight(self._rng)]
            self.log_likelihood += float(gain) if has_unseen[k] else 0.0
            sizes[time] = float(size)
            self._note(new, k, is_new[k])
            self._history.add(whole, list(design.series), k, states.take(parents, 0), sizes[time])
            if on_progress:
                on_progress(1 / len(rows))
        return sizes

    def _by_weight(self, rng: np.random.Generator) -> np.ndarray:
        """As many worlds as there are, drawn by the weights of their groups."""
        return resampled(self._weights.repeat(self._bootstrap.size), rng).parents

    def _note(self, design: Design, k: int, is_counted: np.ndarray) -> None:
        """That row k has been taken in."""
        time, before = float(design.times[k]), self._times[-1] if self._times else 0.0
        for name, series in design.series.items():
            if is_counted[design.columns[name]].any():
                self._taken[name] = time
            if len(edges := series.edges):  # a count begins again at each that was just passed
                begun = edges[(edges >= before - ROUNDING) & (edges < time - ROUNDING)]
                if len(begun):
                    self._since[name] = float(begun[-1])
        if not self._times or time > before + ROUNDING:
            self._times.append(time)

    def _ahead(self, design: Design) -> np.ndarray:
        """Counts at later times, in worlds of equal weight."""
        rng = np.random.default_rng([self.seed, len(self._times)])  # looking changes nothing later
        bootstrap, seed = self._bootstrap, int(rng.integers(2**48))
        parents = self._by_weight(rng)
        states = bootstrap.particles.look_ahead(parents, seed, design.times, design.reader())
        draws = {name: values[parents] for name, values in bootstrap.draws.items()}
        return design.counts(states, draws, rng, gaps=False)


def refuse_tracks(design: Design) -> None:
    if design.has_tracks:
        raise ModelError("A filter takes counts, and not tracks. Leave the tracks out of the data.")


def filter_warnings(
    design: Design, sizes: dict[float, float], failed: Counter[str], worlds: int
) -> Iterator[str]:
    """Of a filter that was left with these effective worlds at each time."""
    yield from failed_worlds(failed, worlds)
    if thin := [time for time, size in sizes.items() if size < _FEWEST]:
        yield (
            f"At {len(thin)} of {len(sizes)} times, first at {design.clock.show(thin[0])}, fewer "
            f"than {_FEWEST} worlds agreed with the counts. Use more worlds, or more noise."
        )


def _with_totals(design: Design) -> Design:
    """Also reads each total, counted or not."""
    model, blank = design.model, np.full((len(design.times), 1), np.nan)
    names = [*(f"{name}.total" for name in model.state), *model.outputs]
    outputs = {n: model._recordable[n] for n in names if n.endswith(".total")}
    totals = {n: Series(n, n, blank) for n, o in outputs.items() if not (o.dims or o.flows)}
    for name, own in design.series.items():
        if own.begins is not None:
            totals[f"{name}.total"] = replace(own, name=f"{name}.total", values=blank, axes={})
    return replace(design, series={**design.series, **totals})

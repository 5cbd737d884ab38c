"""`fit`: from a model, its priors and data to ArviZ data."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from supersim import Model, ModelError
from supersim.core import chosen_seed, suggest, version, whole_number
from supersim.core.model import observation_parameters
from supersim.engine import spread_over
from supersim.engine.loop import Progress, ShowProgress
from supersim.inference.fitting import _abc, _diagnostics, _smc, _smc_runs
from supersim.inference.fitting._optimisation import laplace, maximise
from supersim.inference.fitting._posterior import FORMAT_VERSION, Fit
from supersim.inference.fitting._priors import log_standard_normal
from supersim.inference.fitting._problem import FitProblem, has_individuals
from supersim.inference.patterns._patterns import (
    Pattern,
    checked_patterns,
    measured,
    outline,
    usual_patterns,
)
from supersim.io.models import code_attribute, described
from supersim.io.results import SEALED
from supersim.surveys import Design, OnProgress, as_data, matched

CHAINS = 4
_MOST_PREDICTED = 2e7  # numbers that are kept in the group `posterior_predictive`


def fit(
    model: Model,
    data: Any,
    *,
    priors: Mapping[str, str | None] | None = None,
    method: str | None = None,
    patterns: Sequence[Pattern] | None = None,
    draws: int | None = None,
    simulations: int = 40_000,
    particles: int = 100,
    starts: int = 16,
    ceiling: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: ShowProgress = None,
) -> Fit:
    """Estimate the parameters that have priors. The others keep their values.

    A draw whose world fails is counted, and has no weight. That, and parameters that cannot be
    told apart, each give a warning, which the result keeps. Independent runs go on until they
    agree. If they never do, the fit says that it has failed, and `converged` is False.

    Args:
        data: A file or a table of counts, maps, or a `Data`.
        priors: Added to the model's own, by dotted name, as text such as "normal(1, 0.5) /year".
            Each is cut at its parameter's bounds. None in place of one fixes that parameter.
        method: By default "smc", but "abc" for patterns, individuals, or chance on a grid.
            "smc": the posterior, by sequential Monte Carlo. With chance in the model a particle
            filter estimates the likelihood, which is exact in the limit, and slow.
            "abc": the posterior given patterns, from simulations alone.
            "gradient": the posterior's highest point, for a model without chance.
        patterns: What "abc" fits to. By default, the counts and every pattern that they can show.
        draws: The size of the posterior. By default 4,000; for "abc" 1,000; with a filter 400.
        simulations: The worlds that "abc" runs, and up to half as many again if its runs disagree.
        particles: The worlds in each draw's filter, for "smc" with chance.
        starts: The starting points from which "gradient" optimises.
        ceiling: The records of a species at which a world counts as failed. By default, 100 times
            the initial number or the largest count.
        seed, threads, scheduler, progress: As in `ss.run`.
    """
    design = matched(model, as_data(data, model), needs_errors=True)
    options = FitOptions(priors, method, patterns, draws, simulations, particles, starts, ceiling)
    with spread_over(scheduler), Progress(f"Fitting {model.name}", 1, progress) as bar:
        found = fit_to(design, options, seed, threads, bar.add)
    for text in found.warnings:
        warnings.warn(text, stacklevel=2)
    return found


@dataclass(frozen=True)
class FitOptions:
    priors: Any = None
    method: str | None = None
    patterns: Any = None
    draws: int | None = None
    simulations: int = 40_000
    particles: int = 100
    starts: int = 16
    ceiling: int | None = None


@dataclass
class _Estimate:
    """What a method found, as points in the priors' standard space."""

    points: np.ndarray
    covariance: np.ndarray
    warnings: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    #: The names of the patterns that it was fitted to, or None for the data themselves.
    patterns: list[str] | None = None
    #: The points of each independent run, before they were pooled.
    runs: np.ndarray | None = None
    #: Where `covariance` is centred, if not at the mean of the points.
    centre: np.ndarray | None = None
    #: Where each optimisation ended.
    starts: xr.Dataset | None = None


def fit_to(
    design: Design,
    options: FitOptions,
    seed: int | None,
    threads: int | None,
    on_progress: OnProgress,
) -> Fit:
    """`on_progress` is told each share of the work as it is done."""
    methods = {"smc": _by_likelihood, "abc": _by_simulation, "gradient": _by_gradients}
    method, seed = options.method, chosen_seed(seed)
    if method is not None and method not in methods:
        raise ModelError(f"There is no method {method!r}. {suggest(method, methods)}")
    needs_patterns = options.patterns is not None or design.has_tracks
    if needs_patterns and method not in (None, "abc"):
        raise ModelError(f"Patterns and tracks are fitted by method='abc', not by {method!r}.")
    rng, is_precise = np.random.default_rng(seed), method == "gradient"
    problem = FitProblem(
        design, options.priors, rng, threads, options.ceiling, is_precise=is_precise
    )
    is_large = design.model.grid is not None or has_individuals(design.model)
    method = method or ("abc" if needs_patterns or (problem.is_stochastic and is_large) else "smc")
    estimate = methods[method](problem, options, on_progress)
    return _result(problem, estimate, {"method": method, "seed": seed})


def _shape(problem: FitProblem, options: FitOptions, usual: int) -> tuple[int, int]:
    d = len(problem.priors)
    draws = usual if options.draws is None else whole_number(options.draws, "draws", 10 * (d + 1))
    return -(-max(draws, 10 * d) // CHAINS) * CHAINS, d


def _by_likelihood(problem: FitProblem, options: FitOptions, on_progress: OnProgress) -> _Estimate:
    particles, is_exact = whole_number(options.particles, "particles", 2), not problem.is_stochastic

    def likelihood(points: np.ndarray, times: int | None) -> np.ndarray:
        if is_exact:
            return problem.log_likelihoods(points, times)
        return problem.filtered(points, particles)

    shape = _shape(problem, options, 4000 if is_exact else 400)
    try:
        found, runs = _smc_runs.sample(
            likelihood, shape, problem.rng, on_progress, is_exact=is_exact
        )
    except _smc.NoSupportError as error:
        at = f" at {problem.design.clock.show(problem.design.times[error.args[0]])}" * is_exact
        raise _no_support(problem, at) from None
    attrs = {"log_evidence": found.log_evidence, "stages": found.stages}
    covariance = _diagnostics.rank_covariance(found.points)
    return _Estimate(found.points, covariance, attrs=attrs, runs=runs)


def _by_simulation(problem: FitProblem, options: FitOptions, on_progress: OnProgress) -> _Estimate:
    design, is_chosen = problem.design, options.patterns is not None
    shape = _shape(problem, options, 1000)
    if is_chosen:
        patterns = checked_patterns(options.patterns, design)
    elif not (patterns := usual_patterns(design, design.series)):
        raise ModelError("Too few points: the data show no pattern to fit to. Add data.")

    def summaries(counts: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # extreme patterns overflow, and then count as missing
            found = measured(patterns, design, counts)
            return found if is_chosen else np.hstack([found, outline(design, counts)])

    def simulate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found, has_lasted = [], []
        for states, draws in problem.states(design, points):
            found.append(summaries(design.counts(states, draws, problem.rng)))
            has_lasted.append(design.has_lasted(states))
        return np.concatenate(found), np.concatenate(has_lasted)

    observed = summaries(design.observed[None])[0]
    simulations = whole_number(options.simulations, "simulations", 100 * (shape[1] + 1))
    runs, below = _abc.sample(simulate, observed, shape[1], simulations, problem.rng, on_progress)
    size = runs[..., 0].size
    points = runs.reshape(size, -1)[np.arange(shape[0]) * size // shape[0]]
    texts = [
        f"Almost no world near the fit shows {pattern.name} = {value:.4g}, so the model or the "
        "priors do not suit the data."
        for pattern, value, share in zip(patterns, observed, below, strict=False)
        if np.isfinite(value) and not 0.002 < share < 0.998
    ]
    names = [pattern._identity for pattern in patterns] if is_chosen else None
    covariance = _diagnostics.rank_covariance(points)
    return _Estimate(points, covariance, texts, {"effective_draws": size}, names, runs)


def _by_gradients(problem: FitProblem, options: FitOptions, on_progress: OnProgress) -> _Estimate:
    priors = problem.priors
    if problem.is_stochastic:
        raise ModelError(
            f"{problem.design.model.name} has individuals or chance, so its fit has no gradient. "
            "Leave out method= to get a posterior."
        )
    for name in (name for name, marginal in priors.marginals.items() if marginal.is_whole):
        raise ModelError(f"{name} is a whole number, so it has no gradient. Use method='smc'.")

    def log_density(points: np.ndarray) -> np.ndarray:
        found = problem.log_likelihoods(points).sum(axis=1)
        return found + np.minimum(priors.log_density(points), 1e300)

    shape = whole_number(options.starts, "starts", 1), len(priors)
    if (optima := maximise(log_density, shape, problem.rng, on_progress)) is None:
        raise _no_support(problem, "")
    ends = priors.draws(optima.points) | {"log_density": optima.log_densities}
    starts = xr.Dataset({name: ("start", values) for name, values in ends.items()})
    # The highest point may lie on a bound, where nothing curves. The standard space has none.
    centre, covariance = laplace(
        lambda z: problem.log_likelihoods(z).sum(axis=1) + log_standard_normal(z), optima.points[0]
    )
    texts = [*_diagnostics.unconfirmed_optimum(list(priors.texts), optima, covariance)]
    attrs = {"converged": int(not texts)}
    return _Estimate(optima.points[:1], covariance, texts, attrs, centre=centre, starts=starts)


def _no_support(problem: FitProblem, at: str) -> ModelError:
    runner = problem.runner
    failed = " ".join(_diagnostics.failed_worlds(runner.failures, runner.worlds_run))
    return ModelError(
        f"No draw from the priors can give the data{at}: the model has none there, or fewer than "
        f"were seen, or has failed. Check the start, the priors and the error. {failed}".strip()
    )


def _result(problem: FitProblem, estimate: _Estimate, attrs: dict[str, Any]) -> Fit:
    design, priors, runner, points = problem.design, problem.priors, problem.runner, estimate.points
    is_point, names = len(points) == 1, list(priors.texts)
    attrs |= {
        "worlds": runner.worlds_run,
        "failed_worlds": runner.failures.total(),
    } | estimate.attrs
    texts = [*_diagnostics.failed_worlds(runner.failures, runner.worlds_run), *estimate.warnings]
    posterior = _labelled(problem, points.reshape(1 if is_point else CHAINS, -1, len(names)))
    centre = points.mean(axis=0) if estimate.centre is None else estimate.centre
    if estimate.runs is None:
        reach = 1.645 * np.sqrt(estimate.covariance.diagonal())
        ends = np.vstack([np.minimum(centre - reach, points), np.maximum(centre + reach, points)])
        low, high = np.transpose([*priors.draws(ends).values()])
        checks = xr.Dataset(
            {"low": ("parameter", low), "high": ("parameter", high)}, {"parameter": names}
        )
    else:
        checks = _diagnostics.mixing(estimate.runs).assign_coords(parameter=names)
        checks["ess"] = checks["ess"].clip(max=attrs.get("effective_draws", len(points)))
        limit, remedy = _diagnostics.MOST_R_HAT, "draws" + " or particles" * problem.is_stochastic
        if attrs["method"] == "abc":
            limit, remedy = _diagnostics.MOST_ABC_R_HAT, "simulations"
        failure = [*_diagnostics.disagreement(checks, limit, remedy)]
        attrs["converged"] = int(not failure)
        size = float(attrs.get("effective_draws", checks["ess"].min()))
        weak = [*_diagnostics.rough_estimates(checks), *_diagnostics.few_draws(size, remedy)]
        texts += failure or weak
    texts += _diagnostics.unidentified(names, centre, estimate.covariance)
    if observation_parameters(design.model.observations).keys() >= set(names):
        texts.append("Only the error of observation was fitted, since nothing else has a prior.")
    groups = {
        "posterior": posterior,
        "prior": _labelled(problem, problem.rng.standard_normal((1, 1000, len(names)))),
        "observed_data": design.dataset(design.observed),
        "diagnostics": checks,
        **_predictions(problem, posterior, attrs["method"] == "abc"),
        **({} if estimate.starts is None else {"starts": estimate.starts}),
    }
    texts += _diagnostics.missed_counts(groups["observed_data"], groups["posterior_predictive"])
    medians = {name: np.quantile(values, 0.5, method="lower") for name, values in posterior.items()}
    model = design.model._with_own({str(name): float(value) for name, value in medians.items()})
    about = {
        "notes": design.notes,
        "warnings": texts,
        "clock": asdict(design.clock),
        "patterns": estimate.patterns,
        "spans": {name: design.span(name) for name in design.series},
    }
    attrs |= {"fit": json.dumps(about), "version": version(), "format_version": FORMAT_VERSION}
    attrs |= code_attribute(model) | SEALED
    found = Fit(model, xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups}))
    found.groups.attrs["model"] = json.dumps(described(found.model))
    return found


def _labelled(problem: FitProblem, points: np.ndarray) -> xr.Dataset:
    model, variables = problem.design.model, {}
    of_observations = observation_parameters(model.observations)
    for name, values in problem.priors.draws(points).items():
        declared = model.parameters[name]
        about = {"long_name": declared.doc or name, "prior": problem.priors.texts[name]}
        about |= {} if declared.unit == "1" else {"units": declared.unit}
        about |= {"role": "observation"} if name in of_observations else {}
        variables[name] = ("chain", "draw"), values, about
    coords = {"chain": np.arange(points.shape[0]), "draw": np.arange(points.shape[1])}
    return xr.Dataset(variables, coords, {"inference_library": "supersim"})


def _predictions(
    problem: FitProblem, posterior: xr.Dataset, is_costly: bool
) -> dict[str, xr.Dataset]:
    """A new world for each draw, or for some of them if that is much to run or to keep."""
    design, (chains, size) = problem.design, posterior.sizes.values()
    affordable = problem.runner.worlds_run / 10 if is_costly else np.inf
    most = min(_MOST_PREDICTED / design.observed.size, affordable)
    kept = posterior.isel(draw=slice(None, None, int(np.ceil(chains * size / max(most, 1)))))
    draws = {str(name): values.values.ravel() for name, values in kept.items()}
    parts = design.states(problem.runner, draws, chains * kept.sizes["draw"], problem.rng)
    states = np.concatenate([states for states, _ in parts])
    found = {"posterior_predictive": design.counts(states, draws, problem.rng)}
    if not problem.is_stochastic:
        found["log_likelihood"] = design.log_likelihoods(states, draws)
    shape = (chains, -1, *design.observed.shape)
    groups = {
        name: design.dataset(values.reshape(shape), "chain", "draw").assign_coords(draw=kept.draw)
        for name, values in found.items()
    }
    # ArviZ would take each gap for a count, so a series with gaps has its counts in one row.
    for name, series in design.series.items() if not problem.is_stochastic else ():
        if not (is_counted := ~np.isnan(series.values)).all():
            chances = found["log_likelihood"].reshape(shape)[..., design.columns[name]]
            dims = "chain", "draw", f"{name}.count"
            groups["log_likelihood"][name] = dims, chances[..., is_counted]
    return groups

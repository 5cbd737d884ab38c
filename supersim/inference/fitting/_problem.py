"""What is to be fitted: which parameters are free, and the likelihood of their values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from supersim import MemoryLimitError, Model, ModelError, Solver, Species
from supersim.core import suggest, whole_number
from supersim.core.model import observation_parameters, restated_prior, vague_priors
from supersim.engine import BatchRunner, reason_of
from supersim.inference.fitting._particle_filter import BootstrapFilter
from supersim.inference.fitting._priors import Priors
from supersim.surveys import Design, Draws

# Far below any error of observation, and several times as fast as the default.
_SAMPLING = Solver(rtol=1e-6)
_HEADROOM, _FEWEST_RECORDS = 100, 50
_PROBES = 32
_MOST_LIVE = 3e8  # bytes of worlds in a filter at once
_WORLDS_IN_PIECE = 10_000


def free_priors(design: Design, changes: Any = None) -> dict[str, str]:
    """The model's priors with the changes, less those of series that the data do not hold."""
    model = design.model
    if not isinstance(changes, Mapping | None):
        raise ModelError("priors is a dict, such as {'hare.growth': 'normal(1, 0.5)'}.")
    for name in (changes or {}).keys() - model.parameters.keys():
        raise ModelError(f"Model has no parameter {name!r}. {suggest(name, model.parameters)}")
    unseen = {name: o for name, o in model.observations.items() if name not in design.series}
    idle = observation_parameters(unseen)
    given = {**model.priors, **(changes or {})}
    for name, text in vague_priors(model.observations).items():
        given.setdefault(name, restated_prior(name, text, model))
    return {name: text for name, text in given.items() if text is not None and name not in idle}


def has_individuals(model: Model) -> bool:
    return any(isinstance(item, Species) for item in model.state.values())


def is_stochastic(runner: BatchRunner, design: Design, draws: Draws) -> bool:
    """Whether two worlds with the same parameters can differ."""
    if has_individuals(runner.model):
        return True
    probes = {name: values[:_PROBES] for name, values in draws.items()}
    ensemble = runner.ensemble(probes, 2 if draws else 2 * _PROBES, 0)
    states = runner.trace(ensemble, design.times, design.reader)
    runner.worlds_run = 0
    runner.failures.clear()
    return not np.allclose(states[::2], states[1::2], rtol=1e-12, atol=0, equal_nan=True)


class FitProblem:
    def __init__(
        self,
        design: Design,
        priors: Any,
        rng: np.random.Generator,
        threads: int | None,
        ceiling: int | None,
        *,
        is_precise: bool,
    ) -> None:
        self.design, self.rng, model = design, rng, design.model
        self.priors = Priors(model, free_priors(design, priors))
        if not len(self.priors):
            example = next(iter(model.parameters), "hare.growth")
            raise ModelError(
                "Nothing is free to be fitted. Give a prior for each parameter to estimate: "
                f"priors={{{example!r}: 'uniform(0, 1)'}}, --prior, or [priors] in a scenario file."
            )
        if (points := int((~np.isnan(design.observed)).sum())) <= max(len(self.priors), 2):
            raise ModelError(
                f"Too few points: the data hold {points}, and a fit of {len(self.priors)} "
                f"parameters needs at least {max(len(self.priors), 2) + 1}. Add data, or fix some "
                "parameters with --set or a prior of None."
            )
        probes = self.priors.draws(rng.standard_normal((_PROBES, len(self.priors))))
        if ceiling is None:
            ceiling = _usual_ceiling(model, design, probes)
        if model.solver == Solver() and not is_precise:
            model = model.replace(solver=_SAMPLING)
        self.runner = BatchRunner(model, threads, ceiling and whole_number(ceiling, "ceiling", 1))
        self.is_stochastic = is_stochastic(self.runner, design, probes)

    def states(self, design: Design, points: np.ndarray) -> Iterator[tuple[np.ndarray, Draws]]:
        """As `Design.states`, with one world for each point."""
        return design.states(self.runner, self.priors.draws(points), len(points), self.rng)

    def log_likelihoods(self, points: np.ndarray, times: int | None = None) -> np.ndarray:
        """Of a model without chance, at each of the first so many times."""
        design = self.design.rows(slice(times))
        parts = self.states(design, points)
        return np.concatenate([design.log_likelihoods(*part).sum(axis=2) for part in parts])

    def filtered(self, points: np.ndarray, particles: int) -> np.ndarray:
        """Estimates of the whole log-likelihood, by a particle filter for each point."""
        world = self.runner.ensemble(self.priors.draws(points), 1, 0).world_bytes
        worlds, row = len(points) * particles, 8 * self.design.observed.shape[1]
        pieces = max(int(worlds * (world + row) / _MOST_LIVE) + 1, worlds // _WORLDS_IN_PIECE)
        parts = np.array_split(points, min(pieces, len(points)))
        # Each piece has random numbers of its own, so that it may be filtered anywhere.
        seeded = [(self.priors.draws(part), int(self.rng.integers(2**48))) for part in parts]
        are_small = worlds * (world + row) < _MOST_LIVE and not has_individuals(self.design.model)
        work = partial(_filtered, self.design, particles)
        found = self.runner.each(work, seeded, are_small=are_small)
        return np.concatenate(found)[:, None]


def _filtered(
    design: Design, particles: int, runner: BatchRunner, piece: tuple[Draws, int]
) -> np.ndarray:
    rng = np.random.default_rng(piece[1])

    def filter_all(draws: Draws) -> np.ndarray:
        """An error in one world stops every filter beside it, so halve them until it is alone."""
        size = len(next(iter(draws.values())))
        try:
            return BootstrapFilter(runner, draws, particles, rng).log_likelihoods(design)
        except (MemoryLimitError, ModelError) as error:
            if size == 1:
                runner.failures[reason_of(error)] += particles
                return np.array([-np.inf])
        halves = np.array_split(np.arange(size), 2)
        return np.concatenate([filter_all({n: v[h] for n, v in draws.items()}) for h in halves])

    return filter_all(piece[0])


def _usual_ceiling(model: Model, design: Design, probes: Draws) -> int | None:
    """A draw whose animals boom without end must not take the whole fit's time and memory."""
    sizes = []
    for name, item in model.state.items():
        if isinstance(item, Species):
            initial = [n for n in model.parameters if _is_initial_number(model, n, name)]
            numbers = [np.max(probes.get(n, model.parameters[n].value)) for n in initial]
            for s in design.series.values():
                if s.record.startswith(f"{name}.") and not s.is_tracks:
                    numbers.append(np.nansum(s.values, axis=1).max() / _share_seen(model, s.name))
            sizes.append(max(_FEWEST_RECORDS, max(numbers) / item.per_record))
    return round(_HEADROOM * max(sizes)) if sizes else None


def _share_seen(model: Model, series: str) -> float:
    about = model.observations.get(series)
    keys = {"detection", "scale"} & set(about._keywords if about else ())
    return min([1.0, *(float(model.parameters[f"{series}.{key}"].value) or 1.0 for key in keys)])


def _is_initial_number(model: Model, parameter: str, species: str) -> bool:
    """Whether it may be the species' initial number, or the number in a release."""
    declared = model.parameters[parameter]
    is_number = not isinstance(declared.value, str) and declared.unit == "1"
    is_field = parameter.removesuffix(".initial") in model.state.keys() - {species}
    return is_number and parameter.endswith((".initial", ".amount")) and not is_field

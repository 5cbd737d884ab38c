"""Fit a model's neural term: to time series, or to the rate laws that it replaces."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from supersim.core._errors import ModelError
from supersim.core.model._model import Model
from supersim.core.model._process import Process
from supersim.core.model._state import Field
from supersim.core.units._units import seconds
from supersim.engine.loop._progress import Shown
from supersim.engine.ode._rates import Rates
from supersim.learned.students.terms._marquardt import LevenbergMarquardt
from supersim.learned.students.terms._neural_term import NeuralTerm
from supersim.learned.students.terms._series import designs_of, series_of
from supersim.learned.students.terms._shooting import Shooting
from supersim.learned.students.terms._training_data import LawTeacher, RateMatching
from supersim.learned.training._trainer import Trainer
from supersim.learned.world_model._roles import check_model
from supersim.surveys._fitted_counts import remembering

_STUDENT_WIDTH = 8  # chosen


def fit_term(
    model: Model,
    data: Any,
    *,
    segment: str | None = None,
    episodes: int = 60,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: Shown = None,
) -> Model:
    """The model with its `NeuralTerm` fitted to time series, by multiple shooting.

    The model is one well-mixed cell of rate laws, whose parameters keep their values. If there is
    one series, and it begins where the run does, the fields' initial values are fitted too.

    Args:
        data: Counts of every field that changes, as `ss.inference.fit` takes them. They may be
            noisy and uneven, and have gaps. For several series give a list, or a Dataset with
            further dimensions, such as a result of `ss.run`.
        segment: The length of the pieces that are solved apart, such as "1 year". It should be
            well under one cycle. By default, a piece holds four times of the data.
        episodes: Iterations of the Levenberg-Marquardt method.
        seed: Sets the weights that it starts from.
        checkpoint: A .safetensors file, saved after each episode. The same call goes on from it.
        progress: As in `ss.run`.
    """
    term = _term_of(model)
    changing = {name for declared in model._declarations.values() for name in declared.writes}
    fields = [name for name in model.state if name in changing]
    designs = designs_of(model.replace({term.name: None}), data)
    series, scales = series_of(designs, fields)
    length = None if segment is None else seconds(segment, "segment")
    counts = [[own.tolist() for own in (one.times, *one.levels)] for one in series]
    identity = [model.to_dict(), model._exact_values, counts]
    options = episodes, seed, checkpoint, progress
    trainer = Trainer("multiple shooting", model.name, identity, *options, segment=segment)
    with trainer.session():
        problem = Shooting(model, term, fields, series, scales, length)
        fitted, x = _fitted(term, problem, trainer)
    if poor := problem.unexplained(x):
        warnings.warn(
            f"{term.name} explains under half of the variance of {' and '.join(poor)}. The data "
            "may be mostly noise, or the term may lack an input. Or try a shorter segment=, more "
            "episodes or another seed.",
            stacklevel=2,
        )
    observed = (design.dataset(design.observed) for design in designs)
    model = remembering(model.replace({term.name: fitted}), observed, [term.name])
    if len(series) > 1 or series[0].times[0] > 0:
        return model
    starts = {f"{name}.initial": value for name, value in problem.first_values(x).items()}
    limits = model.parameters
    return model._with_own(
        {n: float(np.clip(value, limits[n].low, limits[n].high)) for n, value in starts.items()}
    )


def distil_term(
    model: Model,
    processes: Sequence[Process],
    *,
    seed: int,
    checkpoint: str | Path | None,
    progress: Shown,
    episodes: int = 200,
) -> Model:
    """The model with one `NeuralTerm` in place of these rate laws, fitted to its own runs.

    The laws' rates are known at every state, so nothing need be solved while it learns. So the
    model may have a grid, individuals and chance.
    """
    laws = _laws_of(model, processes)
    teacher, identity = LawTeacher(model, laws), [model.to_dict(), model._exact_values]
    trainer = Trainer(
        "distillation", model.name, identity, episodes, seed, checkpoint, progress,
        teacher=[law.name for law in laws],
    )  # fmt: skip
    states = teacher.visited(trainer.seed_of("runs"))
    term = NeuralTerm(
        teacher.changes,
        teacher.inputs,
        per_capita=teacher.per_capita(states),
        width=_STUDENT_WIDTH,
        name=laws[0].name,
        when=laws[0].when,
    )
    with trainer.session():
        fitted, _ = _fitted(term, RateMatching(model, term, states, teacher.rates(states)), trainer)
    return model.replace({law.name: None for law in laws} | {term.name: fitted})


def _fitted(
    term: NeuralTerm, problem: Shooting | RateMatching, trainer: Trainer
) -> tuple[NeuralTerm, Tensor]:
    """The fitted term, and all the unknowns."""
    fit = LevenbergMarquardt(problem)
    for episode in trainer.loop(fit, [], 0.0):
        for name, error in problem.rms_errors(fit.step(episode / trainer.episodes)).items():
            trainer.log(name, error)
    about = trainer.summary(misses={n: trainer.curves[n][-1] for n in sorted(trainer.curves)})
    return term._with(problem.weights.network(fit.x[: problem.weights.size], about)), fit.x


def _term_of(model: Model) -> NeuralTerm:
    check_model(model)
    terms = [p for p in model.processes if isinstance(p, NeuralTerm)]
    terms = [term for term in terms if term._network is None] or terms
    if not terms:
        raise ModelError(
            f"{model.name} has no neural term. Add ss.surrogates.NeuralTerm(FIELDS) to its "
            "processes."
        )
    if len(terms) > 1:
        raise ModelError(
            f"{' and '.join(term.name for term in terms)} cannot be fitted at once. Use one term "
            "that changes all their fields."
        )
    unfit = [n for n, item in model.state.items() if not isinstance(item, Field) or item.size]
    unfit += [p.name for p in model.processes if not isinstance(p, Rates) or p.when]
    if unfit or model.grid is not None:
        raise ModelError(
            "fit_term needs scalar fields and rate laws that always act, with no grid, but "
            f"{model.name} has {repr(unfit[0]) if unfit else 'a grid'}. Fit the term in a model "
            "without it, and then put the term in this one."
        )
    return terms[0]


def _laws_of(model: Model, processes: Sequence[Process]) -> list[Rates]:
    for other in (p for p in processes if not isinstance(p, Rates)):
        raise ModelError(f"{other.name} is no rate law, so a neural term cannot stand in for it.")
    laws = [p for p in processes if isinstance(p, Rates)]
    first, last = (model.processes.index(law) for law in (laws[0], laws[-1]))
    is_apart = not all(isinstance(p, Rates) for p in model.processes[first:last])
    kinds = {(law.when, law._law(model.state, model.grid).is_global) for law in laws}
    if is_apart or len(kinds) > 1:
        raise ModelError(
            f"{' and '.join(law.name for law in laws)} do not act together, so one neural term "
            "cannot stand in for them. Distil each on its own."
        )
    return laws

"""Fit a neural term by multiple shooting: each segment of a series is solved from its own start.

The unknowns are the weights and those starts. The residuals are the errors at the counts, the
gaps between one segment's end and the next one's start, and the weights under their priors. The
gaps are closed as the fit goes on, so that in the end one solution runs through each series.

Each value that is needed is a *shot*: a world of its own, with its own copy of the weights, that
runs from its segment's start to its own time. So one backward pass through torchdiffeq gives every
row of the Jacobian, however uneven the times are.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchdiffeq import odeint

from supersim import Field, Model, ModelError
from supersim.core.model import check_model
from supersim.core.units import parse_unit, seconds
from supersim.engine import System
from supersim.engine.loop import ShowProgress
from supersim.engine.ode import Rates
from supersim.learned.students.terms._marquardt import LeastSquares
from supersim.learned.students.terms._neural_term import NeuralTerm
from supersim.learned.students.terms._series import CountSeries, ErrorScale, designs_of, series_of
from supersim.learned.students.terms._weights import TermWeights, fitted_term
from supersim.learned.training._trainer import Trainer
from supersim.surveys import remembering

# All chosen.
_TIMES, _MOST_SEGMENTS = 4, 60  # times in a segment, unless a series would have more segments
_TOLERANCE, _MOST_STEPS = 1e-6, 200  # of the solver, in one segment
_LEAST_NOISE = 1e-3  # as a share of a series' sd
_LAST_GAP, _CLOSED = 0.03, 0.6  # a gap's sd as a share of the noise, and when in the fit that is
_POOR = 0.7  # an error, as a share of a series' sd, that leaves half of its variance unexplained
_MOST_NUMBERS = 2e7  # in the Jacobian


def fit_term(
    model: Model,
    data: Any,
    *,
    segment: str | None = None,
    episodes: int = 60,
    seed: int | None = None,
    checkpoint: str | Path | None = None,
    progress: ShowProgress = None,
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
        fitted, x = fitted_term(term, problem, problem.weights, trainer)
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


class Shooting(LeastSquares):
    """The groups are each field's noise, then each field's gaps, then the priors."""

    def __init__(
        self,
        model: Model,
        term: NeuralTerm,
        fields: Sequence[str],
        series: Sequence[CountSeries],
        scales: Sequence[ErrorScale],
        segment: float | None,
    ) -> None:
        self._term, self.names, self._scales = term, list(fields), scales
        known = System(model.replace({term.name: None}), {}, 1.0)
        self._known = known.slopes(torch.arange(1))
        self._state = {name: known.initial(name)[0] for name in model.state}
        self._units = {name: parse_unit(model.state[name].unit) for name in model.state}  # type: ignore[union-attr]
        levels = [np.concatenate([s.levels[i] for s in series], None) for i in range(len(fields))]
        levels = [own[~np.isnan(own)] for own in levels]
        self._spread = torch.tensor([own.std() or abs(own.mean()) or 1.0 for own in levels])
        guesses = self._cut(series, segment)

        values = {name: value.numpy() for name, value in self._state.items()}
        for name, scale, own in zip(fields, scales, levels, strict=True):
            values[name] = scale.value(torch.tensor(own)).numpy()
        sizes = [float(np.abs(values[name]).mean()) or 1.0 for name in self._state]
        self._atol = _TOLERANCE * 1e-3 * torch.tensor(sizes, dtype=torch.float64)[:, None]
        in_si = {name: self._units[name].to_si(values[name]) for name in term._roles.values()}
        span = float(self._spans.max())
        speeds = {n: float(in_si[n].std() or abs(in_si[n]).max() or 1) / span for n in term.changes}
        self.weights = weights = TermWeights(model, term, in_si, speeds)

        n, shots = len(fields), len(self._spans)
        self.start = torch.cat([weights.start, (guesses / self._spread).flatten()])
        self.groups = torch.cat([self._field + n * (self._next >= 0), 2 * n + weights.groups])
        self.sd = torch.cat([0.2 * self._spread.repeat(2), weights.sd])
        if (shots + weights.size) * len(self.start) > _MOST_NUMBERS:
            raise ModelError(
                f"{shots:,} counts and ends of segments, for {len(self.start):,} unknowns, are too "
                "many to fit at once. Use fewer series or times, or a longer segment=."
            )
        if not self.residuals(self.start).isfinite().all():
            raise ModelError(
                f"The rate laws beside {term.name} cannot be solved across the segments of the "
                "data: they are stiff, or not finite. Give a shorter segment=, or check the unit "
                "of the data's times."
            )

    def _cut(self, series: Sequence[CountSeries], length: float | None) -> Tensor:
        """List the shots, and return a first guess at the levels that each segment starts from."""
        shots: list[tuple[int, float, float, int, float, int]] = []
        guesses: list[list[float]] = []
        for one in series:
            times, first = one.times, len(guesses)
            if length is None:
                cuts = times[: -1 : max(_TIMES, -(-len(times) // _MOST_SEGMENTS))]
            else:
                periods = (times[:-1] - times[0]) / length + 1e-9
                cuts = times[np.unique(periods // 1, return_index=True)[1]]
            segments, starts = np.searchsorted(cuts, times, "right") - 1, []
            for i, levels in enumerate(one.levels):
                is_counted = ~np.isnan(levels)
                rows = is_counted.any(axis=1)
                starts.append(np.interp(cuts, times[rows], np.nanmean(levels[rows], axis=1)))
                for row, place in np.argwhere(is_counted):
                    k = segments[row]
                    shots.append((first + k, cuts[k], times[row], i, levels[row, place], -1))
                for k in range(len(cuts) - 1):
                    shots.append((first + k, cuts[k], cuts[k + 1], i, 0.0, first + k + 1))
            guesses += np.transpose(starts).tolist()
        columns = (torch.tensor(np.array(column)) for column in zip(*shots, strict=True))
        self._segment, self._began, ends, self._field, self._level, self._next = columns
        self._spans = ends - self._began
        return torch.tensor(guesses, dtype=torch.float64)

    def first_values(self, x: Tensor) -> dict[str, float]:
        """Where the first series starts, in the fields' own units."""
        levels = zip(self.names, self._scales, self._starts(x)[0], strict=True)
        return {name: float(scale.value(level)) for name, scale, level in levels}

    def unexplained(self, x: Tensor) -> list[str]:
        """The fields whose counts vary, and are followed hardly better than by their mean."""
        errors = zip(self.rms_errors(self.residuals(x)).items(), self._spread.tolist(), strict=True)
        return [name for (name, error), spread in errors if error > _POOR * spread]

    def allowed(self, sd: Tensor, progress: float) -> Tensor:
        n = len(self.names)
        noise = sd[:n].maximum(_LEAST_NOISE * self._spread)
        gaps = noise * _LAST_GAP ** min(1, progress / _CLOSED)
        return torch.cat([noise, gaps, self.weights.allowed(sd[2 * n :], progress)])

    def residuals(self, x: Tensor) -> Tensor:
        weights = x[: self.weights.size]
        try:
            reached = self._shoot(weights, self._starts(x)[self._segment])
        except AssertionError:  # how torchdiffeq reports underflow, NaN and too many steps
            reached = torch.full_like(self._level, torch.nan)
        return torch.cat([reached - self._targets(x), weights])

    def linearised(self, x: Tensor) -> tuple[Tensor, Tensor]:
        size, n, shots = self.weights.size, len(self.names), torch.arange(len(self._spans))
        weights = x[:size].repeat(len(shots), 1).requires_grad_()
        starts = self._starts(x)[self._segment].requires_grad_()
        reached = self._shoot(weights, starts)
        by_weights, by_starts = torch.autograd.grad(reached.sum(), (weights, starts))
        jacobian = x.new_zeros(len(shots) + size, len(x))
        jacobian[: len(shots), :size] = by_weights
        jacobian[len(shots) :, :size].fill_diagonal_(1)
        own = size + n * self._segment[:, None] + torch.arange(n)
        jacobian[shots[:, None], own] = by_starts * self._spread
        ends = shots[self._next >= 0]
        fields = self._field[ends]
        jacobian[ends, size + n * self._next[ends] + fields] = -self._spread[fields]
        return torch.cat([reached.detach() - self._targets(x), x[:size]]), jacobian

    def _starts(self, x: Tensor) -> Tensor:
        return x[self.weights.size :].reshape(-1, len(self.names)) * self._spread

    def _targets(self, x: Tensor) -> Tensor:
        return torch.where(self._next >= 0, self._starts(x)[self._next, self._field], self._level)

    def _shoot(self, weights: Tensor, starts: Tensor) -> Tensor:
        """The level that each shot reaches. Its time is scaled to run from 0 to 1."""
        names, spans, changes = list(self._state), self._spans[:, None], self._term.changes
        state = {name: value.expand(len(spans)) for name, value in self._state.items()}
        for name, scale, level in zip(self.names, self._scales, starts.T, strict=True):
            state[name] = scale.value(level)
        units = [self._units[name] for name in names]
        per, offset = torch.tensor([[u.scale, u.offset] for u in units], dtype=torch.float64).T
        changed = torch.tensor([names.index(name) for name in changes])

        def slopes(share: Tensor, y: Tensor) -> Tensor:
            in_si = dict(zip(names, torch.addcmul(offset, y[..., 0], per).unbind(1), strict=True))
            learned = torch.stack(self.weights.rates(weights, in_si), 1) / per[changed]
            known = self._known(self._began[:, None] + share * spans, y)
            return known.index_add(1, changed, learned[..., None]) * spans[..., None]

        y = torch.stack(list(state.values()), 1)[..., None]
        # A first step that torchdiffeq chose would tie the gradients of the shots together.
        options = {"norm": lambda e: e.abs().max(), "max_num_steps": _MOST_STEPS, "first_step": 0.2}
        times = y.new_tensor([0, 1])
        end = odeint(slopes, y, times, rtol=_TOLERANCE, atol=self._atol, options=options)[1, ..., 0]
        ends = zip(self.names, self._scales, strict=True)
        levels = torch.stack([scale.level(end[:, names.index(name)]) for name, scale in ends], 1)
        return levels.gather(1, self._field[:, None])[:, 0]

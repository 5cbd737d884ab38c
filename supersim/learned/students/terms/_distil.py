"""Distil rate laws into a neural term: match their rates at the states that a model visits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from supersim import Model, ModelError, Process, run
from supersim.core.model import bounds
from supersim.core.units import parse_unit, seconds
from supersim.engine.loop import ShowProgress, restated
from supersim.engine.ode import Rates
from supersim.learned.students.terms._marquardt import LeastSquares
from supersim.learned.students.terms._neural_term import START_FACTOR, NeuralTerm
from supersim.learned.students.terms._weights import TermWeights, fitted_term
from supersim.learned.training._trainer import Trainer

# All chosen.
_WORLDS, _RECORDS, _STATES, _STUDENT_WIDTH = 16, 100, 800, 8
_LEAST_NOISE = 1e-4  # as a share of a typical rate
Values = Mapping[str, np.ndarray]


def distil_term(
    model: Model,
    processes: Sequence[Process],
    *,
    seed: int,
    checkpoint: str | Path | None,
    progress: ShowProgress,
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
        problem = RateMatching(model, term, states, teacher.rates(states))
        fitted, _ = fitted_term(term, problem, problem.weights, trainer)
    return model.replace({law.name: None for law in laws} | {term.name: fitted})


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


class LawTeacher:
    """Some rate laws of a model, taken together."""

    def __init__(self, model: Model, processes: Sequence[Rates]) -> None:
        self._model = model
        self._laws = [(p, p._law(model.state, model.grid)) for p in processes]
        used = set()
        for process, law in self._laws:
            if "time" in law.analysis.names(1):
                raise ModelError(
                    f"{process.name} reads the time, and a neural term reads only fields. Put "
                    "what varies in a field, as ss.fields.Seasons does."
                )
            values = (model.parameters[n].value for n in model._keywords[process.name].values())
            used |= {*law.read.values(), *(v for v in values if isinstance(v, str))}
        changed = {name for _, law in self._laws for name in law.changed.values()}
        self.changes = [name for name in model.state if name in changed]
        self.inputs = [name for name in model.state if name in used | changed]

    def rates(self, states: Values) -> dict[str, np.ndarray]:
        """In SI. The laws run as plain Python, one state at a time, so they may have branches."""
        model, size = self._model, len(states[self.inputs[0]])
        found = {name: np.zeros(size) for name in self.changes}
        for process, law in self._laws:
            given = {k: model.parameters[n] for k, n in model._keywords[process.name].items()}
            values = {
                k: states[p.value]
                if isinstance(p.value, str)
                else np.full(size, parse_unit(p.unit).to_si(p.value))
                for k, p in given.items()
            }
            function = getattr(process._function, "py_func", process._function)
            for row in range(size):
                du = SimpleNamespace(**dict.fromkeys(law.changed, 0.0))
                u = SimpleNamespace(**{n: states[real][row] for n, real in law.read.items()})
                with np.errstate(all="ignore"):
                    function(du, u, SimpleNamespace(**{k: v[row] for k, v in values.items()}))
                for name, real in law.changed.items():
                    found[real][row] += getattr(du, name)
        return found

    def per_capita(self, states: Values) -> list[str]:
        """The fields that the laws leave empty if they are empty."""

        def stays_empty(name: str) -> bool:
            return not self.rates({**states, name: 0 * states[name]})[name].any()

        state = self._model.state
        return [n for n in self.changes if bounds(state[n])[0] == 0 and stays_empty(n)]  # type: ignore[arg-type]

    def visited(self, seed: int) -> dict[str, np.ndarray]:
        """States of single cells in SI, from runs that start around the model's own start."""
        model, rng = self._model, np.random.default_rng(seed)
        if model.duration is None:
            raise ModelError(
                "A neural term learns from runs of the model's own duration. Give it one, as in "
                "model.replace(duration='20 year')."
            )
        draws = {}
        for name in self.changes:
            if (start := model.parameters.get(f"{name}.initial")) is not None:
                factors = START_FACTOR ** np.append(0, rng.uniform(-1, 1, _WORLDS - 1))
                draws[f"{name}.initial"] = np.clip(start.value * factors, start.low, start.high)
        every = max(seconds(model.duration, "duration") / _RECORDS, model._dt or 0)
        result = run(
            model,
            every=model._steps.text(every),
            draws=restated(model, draws) or None,
            replicates=1 if draws else _WORLDS,
            seed=seed,
            record=self.inputs,
            progress=False,
        )
        arrays = result[self.inputs].broadcast_like(result[self.inputs])
        order = list(arrays.dims)
        table = np.stack([arrays[name].transpose(*order).values.ravel() for name in self.inputs])
        table = table[:, ~np.isnan(table).any(axis=0)]
        # The extremes are kept, so that the training range is that of the runs.
        chosen = rng.choice(table.shape[1], min(_STATES, table.shape[1]), replace=False)
        table = table[:, np.unique([*chosen, *table.argmin(axis=1), *table.argmax(axis=1)])]
        units = (parse_unit(model.state[name].unit) for name in self.inputs)  # type: ignore[union-attr]
        return {n: u.to_si(row) for n, u, row in zip(self.inputs, units, table, strict=True)}


class RateMatching(LeastSquares):
    """The groups are the relative errors in each field's rate, and then the priors."""

    def __init__(self, model: Model, term: NeuralTerm, states: Values, rates: Values) -> None:
        if not all(np.isfinite(rate).all() for rate in rates.values()):
            raise ModelError("The rate laws are not finite at some states of the model's own runs.")
        speeds = {n: float(np.sqrt(np.mean(rates[n] ** 2))) or 1e-30 for n in term.changes}
        self.weights = weights = TermWeights(model, term, states, speeds)
        self.names, self._states = term.changes, {n: torch.tensor(v) for n, v in states.items()}
        self._rates = torch.tensor(np.array([rates[name] for name in term.changes]))
        # A small population needs its rate as exactly, for its size, as a large one does.
        sizes = torch.ones_like(self._rates)
        for i, name in enumerate(term.changes):
            if name in (term._per_capita or ()) and (mean := self._states[name].mean()):
                sizes[i] = self._states[name] / mean + 1e-3
        typical = (self._rates / sizes).square().mean(1, keepdim=True).sqrt()
        self._sizes = sizes * typical.clamp(min=1e-30)
        n, size = self._rates.shape
        self.start = weights.start
        self.groups = torch.cat([torch.arange(n).repeat_interleave(size), n + weights.groups])
        self.sd = torch.cat([weights.sd.new_full((n,), 0.2), weights.sd])

    def allowed(self, sd: Tensor, progress: float) -> Tensor:
        n = len(self.names)
        return torch.cat([sd[:n].clamp(min=_LEAST_NOISE), self.weights.allowed(sd[n:], progress)])

    def residuals(self, x: Tensor) -> Tensor:
        return torch.cat([self._errors(x).flatten(), x])

    def linearised(self, x: Tensor) -> tuple[Tensor, Tensor]:
        weights = x.repeat(self._rates.shape[1], 1).requires_grad_()
        errors = self._errors(weights)
        rows = [torch.autograd.grad(own.sum(), weights, retain_graph=True)[0] for own in errors]
        jacobian = torch.cat([*rows, torch.eye(len(x), dtype=x.dtype)])
        return torch.cat([errors.detach().flatten(), x]), jacobian

    def _errors(self, weights: Tensor) -> Tensor:
        return (torch.stack(self.weights.rates(weights, self._states)) - self._rates) / self._sizes

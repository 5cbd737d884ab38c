"""`ss.solve`: a model of rate laws through torchdiffeq, with gradients."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torchdiffeq import odeint

from supersim.compiler import Value
from supersim.core import ModelError
from supersim.core.model import Field, Model, bounds, check_model
from supersim.core.units import parse_unit, seconds
from supersim.engine.backends._backend import SERIAL
from supersim.engine.loop._draws import in_declared_unit
from supersim.engine.loop._failed_students import runnable
from supersim.engine.ode._laws import SLACK
from supersim.engine.ode._rates import Rates
from supersim.engine.ode._stops import Stops, Switches
from supersim.engine.ode._tensor_laws import TensorNumber, bare

_MOST_STEPS = 20_000  # between two outputs; a world that needs more is too stiff for this solver


def solve(
    model: Model,
    times: Sequence[float] | np.ndarray | torch.Tensor,
    *,
    unit: str = "year",
    params: Mapping[str, Any] | None = None,
) -> dict[str, torch.Tensor]:
    """Solve a model of rate laws alone, so that the result can be differentiated.

    Args:
        model: Its `solver` sets the tolerances, which hold for each world on its own.
        times: Increasing times since the start, in `unit`.
        unit: The unit of `times`.
        params: Tensors that replace parameters, each in its declared unit or paired with another,
            as in `(rate, "/day")`. One with a dimension holds a value for each world.

    Returns:
        Each field in its own unit, as a float64 tensor of shape (worlds, times, *grid.shape).
        Masked cells are NaN, and so is a world that could not be solved, with a warning.
    """
    check_model(model)
    moments = torch.as_tensor(np.asarray(times, dtype=float))
    is_ordered = moments.ndim == 1 and len(moments) and (moments.diff() > 0).all()
    if not (is_ordered and moments[0] >= 0 and moments.isfinite().all()):
        raise ModelError("times must be a list of increasing numbers, from 0 or later.")
    params, span = params or {}, seconds(f"1 {unit}", "unit")
    system = System(model, params, span)
    varied = {name: system._values[name].detach().numpy().ravel() for name in params}
    if (own := runnable(model, varied, can_hand_over=True)) is not model:
        system = System(own, params, span)
    from_zero = torch.cat([moments.new_zeros(int(moments[0] > 0)), moments])
    solution = system.solution(torch.arange(system.worlds), from_zero)[-len(moments) :]
    if failed := int(solution.isnan().flatten(2).any(2).any(0).sum()):
        warnings.warn(
            f"{failed} of {system.worlds} worlds failed: the solution is stiff, not finite or out "
            "of bounds. They are NaN.",
            RuntimeWarning,
            stacklevel=2,
        )
    system.watch(solution)
    return system.as_fields(solution)


class System:
    """The state is one tensor of (worlds, fields, habitable cells), in the fields' own units."""

    def __init__(self, model: Model, params: Mapping[str, Any], time_unit: float) -> None:
        model._check_runnable()
        self._model, self._time_unit = model, time_unit
        self._fields = {n: f for n, f in model.state.items() if isinstance(f, Field) and not f.size}
        self._laws = [
            (p, p._law(model.state, model.grid))
            for p in model.processes
            if isinstance(p, Rates) and not p.when
        ]
        for name in [*model.state, *(p.name for p in model.processes)]:
            if name not in self._fields and name not in [p.name for p, _ in self._laws]:
                raise ModelError(
                    f"ss.solve takes scalar fields and rate laws that always act, and {name!r} is "
                    "neither. Use ss.run."
                )
        changed = sorted({name for _, law in self._laws for name in law.changed.values()})
        self._switches = Switches(model, self._laws, changed)
        self._units = {name: parse_unit(field.unit) for name, field in self._fields.items()}
        grid = model.grid
        self._inside = np.ones(grid.size if grid else 1, bool)
        if grid and grid.mask is not None:
            self._inside = grid.mask.ravel().copy()

        as_tensor = partial(torch.as_tensor, dtype=torch.float64)
        given = {n: in_declared_unit(model, n, value, as_tensor) for n, value in params.items()}
        for name, value in given.items():
            if value.ndim > 1 or not value.numel():
                raise ModelError(f"{name} needs one number, or one for each world.")
            for extreme in value.detach().aminmax():
                model._checked(name, model._restated(name, float(extreme)))
        sizes = {value.numel() for value in given.values()} - {1}
        if len(sizes) > 1:
            raise ModelError(
                f"params hold values for different numbers of worlds: {sorted(sizes)}."
            )
        self.worlds = max(sizes, default=1)
        self._values: dict[str, Any] = {
            name: p.value
            if isinstance(p.value, str) and name not in given
            else torch.as_tensor(given.get(name, p.value), dtype=torch.float64)
            .reshape(-1, 1)
            .expand(self.worlds, 1)
            for name, p in model.parameters.items()
        }

    def solution(self, worlds: torch.Tensor, times: torch.Tensor) -> torch.Tensor:
        """One world that cannot be solved stops them all, so halve the batch until it is alone."""
        start = torch.stack([self.initial(name)[worlds] for name in self._fields], dim=1)
        solver = self._model.solver
        try:
            path = start[None] if len(times) == 1 else self._integrate(worlds, start, times)
        except AssertionError:  # how torchdiffeq reports underflow, NaN and too many steps
            if len(worlds) == 1:
                return start.new_full((len(times), *start.shape), torch.nan)
            return torch.cat([self.solution(half, times) for half in worlds.chunk(2)], dim=1)
        limits = [
            [self._units[n].from_si(b) if abs(b) < 1e300 else b for b in bounds(f)]
            for n, f in self._fields.items()
        ]
        low, high = torch.tensor(limits, dtype=torch.float64).T[..., None]
        slack = SLACK * (solver.atol + solver.rtol * path.detach().abs().amax(dim=0))
        is_fine = ((path >= low - slack) & (path <= high + slack)).flatten(2).all(2).all(0)
        return torch.where(is_fine[:, None, None], path.clamp(low, high), torch.nan)

    def watch(self, solution: torch.Tensor) -> None:
        for process, _ in self._laws:
            for name in process._watched:
                values = solution.detach()[:, :, list(self._fields).index(name)]
                if (values := values[~values.isnan()]).numel():
                    ends = (self._units[name].to_si(float(end)) for end in values.aminmax())
                    process._watch(name, *ends)

    def as_fields(self, solution: torch.Tensor) -> dict[str, torch.Tensor]:
        found, grid = {}, self._model.grid
        for (name, field), values in zip(
            self._fields.items(), solution.permute(2, 1, 0, 3), strict=True
        ):
            if grid is None or field.per == "world":
                found[name] = values[..., 0]
            else:
                whole = values.new_full((*values.shape[:2], grid.size), torch.nan)
                whole[..., torch.from_numpy(self._inside)] = values
                found[name] = whole.reshape(*values.shape[:2], *grid.shape)
        return found

    def initial(self, name: str) -> torch.Tensor:
        cells = int(self._inside.sum())
        if name not in self._model._maps:
            return self._values[f"{name}.initial"].expand(-1, cells)
        values = self._units[name].from_si(self._model._maps[name][self._inside, 0])
        return torch.from_numpy(values).expand(self.worlds, -1)

    def slopes(self, worlds: torch.Tensor) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
        """The rates of change of a state. The time is one number, or a column with one a world."""
        model = self._model
        numbers = {
            name: value
            if isinstance(value, str)
            else TensorNumber(parse_unit(model.parameters[name].unit).to_si(value[worlds]))
            for name, value in self._values.items()
        }
        scale, offset = torch.tensor(
            [[u.scale, u.offset] for u in self._units.values()], dtype=torch.float64
        ).T[..., None]
        per_unit_time = self._time_unit / scale

        def slopes(time: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            state = dict(
                zip(
                    self._fields,
                    map(TensorNumber, torch.addcmul(offset, y, scale).unbind(1)),
                    strict=True,
                )
            )
            total = dict.fromkeys(self._fields, torch.zeros_like(y[:, 0]))
            now = TensorNumber(time * self._time_unit)
            for process, law in self._laws:
                du = SimpleNamespace(**dict.fromkeys(law.changed, 0.0))
                u = SimpleNamespace(time=now, **{n: state[real] for n, real in law.read.items()})
                values = {k: numbers[name] for k, name in model._keywords[process.name].items()}
                p = SimpleNamespace(
                    **{k: state[v] if isinstance(v, str) else v for k, v in values.items()}
                )
                getattr(process._function, "py_func", process._function)(du, u, p)
                for name, real in law.changed.items():
                    total[real] = total[real] + bare(getattr(du, name))
            return torch.stack(list(total.values()), dim=1) * per_unit_time

        return slopes

    def _integrate(
        self, worlds: torch.Tensor, start: torch.Tensor, times: torch.Tensor
    ) -> torch.Tensor:
        model, solver, slopes = self._model, self._model.solver, self.slopes(worlds)
        if model._dt and solver.substeps:
            step = model._dt / self._time_unit / solver.substeps
            method = "euler" if solver.method == "euler" else "rk4"
            return odeint(slopes, start, times, method=method, options={"step_size": step})
        # The default norm is a mean, in which quiet worlds would hide the error of a lively one.
        options = {"norm": lambda error: error.abs().max(), "max_num_steps": _MOST_STEPS}
        integrate = partial(odeint, rtol=solver.rtol, atol=solver.atol, options=options)
        if not self._switches.in_time.switches:
            return integrate(slopes, start, times)
        path, whole = [start], times.new_tensor([0, 1])
        for spans in self._spans(worlds, times):
            state = path[-1]
            for begin, length in spans:  # each world's own, as a share of which time is counted

                def by_share(share: Any, y: Any, begin: Any = begin, length: Any = length) -> Any:
                    return slopes(begin + share * length, y) * length[:, None]

                state = integrate(by_share, state, whole, options=options | {"step_t": whole[1:]})[
                    1
                ]
            path.append(state)
        return torch.stack(path)

    def _spans(self, worlds: torch.Tensor, times: torch.Tensor) -> Iterator[Any]:
        """Between each two times, the beginnings and lengths of the spans that have no switch."""
        size, cells, parameters = len(worlds), int(self._inside.sum()), self._model.parameters

        def in_si(values: torch.Tensor, unit: str) -> np.ndarray:
            return np.array(parse_unit(unit).to_si(values[worlds].detach().numpy())).ravel()

        def field(name: str) -> Value:
            return Value(in_si(self.initial(name), self._fields[name].unit), "cell")

        names = [name for name, value in self._values.items() if not isinstance(value, str)]
        table = np.array([in_si(self._values[name], parameters[name].unit) for name in names])
        inputs = field, table, {name: row for row, name in enumerate(names)}, size
        clock, none = np.zeros(2), np.zeros(size, np.int64)
        shared = {"clock": clock, "failed": none, "status": none.copy()}
        stops = Stops(self._switches.in_time, inputs, cells, SERIAL, **shared)
        found = [stops.members[key].reshape(size, -1) for key in ("begins", "lengths")]
        for begin, end in pairwise(times.tolist()):
            clock[:] = begin * self._time_unit, (end - begin) * self._time_unit
            spans = stops.spans(SERIAL)
            yield ([torch.from_numpy(values / self._time_unit) for values in found] for _ in spans)

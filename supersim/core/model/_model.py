"""The immutable description of a model, checked whole when it is built."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

from supersim.core._errors import ModelError, suggest
from supersim.core.model._assembly import (
    add_condition,
    declaration_of,
    outputs_of,
    schedule_of,
    unique_parts,
    warn_of_fault,
    with_added_state,
)
from supersim.core.model._condition import Condition
from supersim.core.model._describe import describe
from supersim.core.model._fitted import checked_fits
from supersim.core.model._observation import (
    Observation,
    check_source,
    checked_observations,
    still_valid,
)
from supersim.core.model._odd import odd
from supersim.core.model._parameter import (
    Parameter,
    checked,
    is_bare,
    other_unit,
    refuse_bare,
    spelt,
)
from supersim.core.model._parameter_table import gather_parameters
from supersim.core.model._plain_data import (
    SETTINGS,
    Reader,
    dotted,
    model_to_plain,
    scenario_behind,
)
from supersim.core.model._plain_limits import check_plausible
from supersim.core.model._prior import checked_priors, refuse_bare_prior, restated_prior
from supersim.core.model._process import Process
from supersim.core.model._process_kinds import DelayProcess
from supersim.core.model._solver import SOLVER_STATE, Solver
from supersim.core.model._state import Field, Species, State, field_values, is_map
from supersim.core.space._grid import Grid
from supersim.core.time._calendar import Calendar
from supersim.core.time._steps import Steps
from supersim.core.units._tons import REMEDY, with_short_tons
from supersim.core.units._units import Unit, seconds, split

_STATE = (Field, Species)


class Model:
    """A description of a world and of what changes it. `print(model)` shows it.

    Its arguments are also attributes.

    Args:
        state: Its fields and species.
        processes: What changes them, in the order in which they act within a step.
        grid: Its space. Without one, the world is a single well-mixed cell.
        step: The time step, such as "1 week". A model of rate laws alone needs none.
        discrete: Whether time is discrete, so that each process acts once in a step, in the order
            of the list. Otherwise coupled processes take sub-steps, and events act on their dates.
        start: The date of time zero, such as "2001-01-01". With one, a step of whole months or
            years follows the calendar.
        calendar: "standard", "noleap" or "360_day".
        duration: How long it runs unless told otherwise.
        outputs: Further variables that are always recorded, each as a new name for something
            recordable: `{"infected.total": "host.sick.total"}`.
        observations: How field data come from it, by series: `{"hare": "lognormal"}`.
        priors: What a fit estimates, by name: `{"hare.growth": "normal(1, 0.5)"}`.
        fitted_to: The times of the data that set its values, which a fit adds, so that those data
            are not taken for a test of it. `replace(fitted_to=())` forgets them.
        solver: The accuracy of its rate laws.
        name: What it is called.
        doc: What it is about.

    Attributes:
        state: Fields and species by name, with the fields and traits that processes added.
        processes: A tuple, in order.
        parameters: Every `Parameter` by its dotted name, with its value in its unit.
    """

    grid: Grid | None
    step: str | None
    discrete: bool
    start: Any
    calendar: str
    duration: str | None
    outputs: Mapping[str, str]
    observations: Mapping[str, Observation]
    priors: Mapping[str, str]
    fitted_to: tuple[dict[str, Any], ...] = ()
    solver: Solver
    name: str
    doc: str
    state: State
    processes: tuple[Process, ...]
    parameters: Mapping[str, Parameter]
    _is_stored = False  # such a model is built even with a fault, so that its file opens
    _fault_of_file = ""
    _is_on_trial = False  # in a fidelity report, where a student refuses no world

    def __init__(
        self,
        *,
        state: Iterable[Field | Species],
        processes: Iterable[Process] = (),
        grid: Grid | None = None,
        step: str | None = None,
        start: Any = None,
        calendar: str = "standard",
        duration: str | None = None,
        outputs: Mapping[str, str] | None = None,
        observations: Mapping[str, Observation | str] | None = None,
        priors: Mapping[str, str] | None = None,
        fitted_to: Sequence[Mapping[str, Any]] = (),
        solver: Solver | None = None,
        discrete: bool = False,
        name: str = "model",
        doc: str = "",
    ) -> None:
        if grid is not None and not isinstance(grid, Grid):
            raise ModelError(f"grid must be an ss.Grid, such as ss.Grid((24, 24)), not {grid!r}.")
        if not isinstance(solver, Solver | None):
            raise ModelError(f"solver must be one such as ss.Solver(rtol=1e-6), not {solver!r}.")
        if not isinstance(outputs, Mapping | None):
            raise ModelError("outputs is a dict, such as {'sick.total': 'deer.is_sick.total'}.")
        if not isinstance(discrete, bool):
            raise ModelError(f"discrete is True or False, but got {discrete!r}.")
        self.discrete, self.fitted_to = discrete, checked_fits(fitted_to)
        self.grid, self.step, self.start, self.calendar = grid, step, start, calendar
        self.duration, self.solver, self.name, self.doc = duration, solver or Solver(), name, doc
        self.outputs = MappingProxyType(dict(outputs or {}))
        self.observations = MappingProxyType(checked_observations(observations))
        self._calendar = Calendar(start, calendar)
        self._steps = Steps(step, self._calendar)
        self.processes = tuple(
            p._for_step(self._steps.dt) if isinstance(p, DelayProcess) else p
            for p in unique_parts(processes, (Process,), "processes")
        )
        self._given_state = unique_parts(state, _STATE, "state")
        if not self._given_state:
            raise ModelError("A model needs some state: at least one ss.Field or ss.Species.")
        self.state = MappingProxyType(with_added_state(self))

        #: The usual length of a step. For the time and length of any one, ask `_steps`.
        self._dt = self._steps.dt or None
        self._substeps = self.solver.substeps if self._dt else None
        if duration is not None:
            seconds(duration, "duration")
        self._schedules = {p.name: schedule_of(self, p) for p in self.processes}
        self._declarations = {p.name: declaration_of(self, p) for p in self.processes}
        self._conditions: dict[str, Condition] = {}
        for process in self.processes:
            add_condition(self, process)
        self._maps = {
            f.name: field_values(f, f.initial, grid, f"{f.name}'s initial map")
            for f in self.state.values()
            if isinstance(f, Field) and is_map(f.initial)
        }
        self._memories = {
            f"{p.name}/{name}": form
            for p in self.processes
            for name, form in self._declarations[p.name].memory.items()
        }
        if self._dt is None:  # see `engine/ode/_solver_state`
            laws = (self._declarations[p.name] for p in self.processes if p._is_law)
            words = 3 + len({name for law in laws for name in law.writes})
            for cells in 1, grid.size if grid else 1:
                self._memories[f"{SOLVER_STATE}{cells}"] = (cells, words), "float64"
        table = gather_parameters(self)
        self._written, self._readable, self._keywords, self._units, self._other_units = table
        self.parameters = MappingProxyType(dict(self._written))
        self._recordable = outputs_of(self)
        for series, about in self.observations.items():
            check_source(about.of or series, self._recordable)
        self.priors = MappingProxyType(checked_priors(priors, self))
        for parameter, text in self.priors.items():
            refuse_bare_prior(parameter, text, self)
        self._changed: Mapping[str, Any] = {}
        #: What takes time to derive, and is the same whatever `with_params` sets.
        self._derived: dict[str, Any] = {}
        for process in self.processes:
            process.check_in_model(self, 0.0)
        self._is_built = True

    def with_params(self, values: Mapping[str, Any]) -> Model:
        """The same model with other values for some parameters, given by dotted name.

        A value is a quantity such as "3 km", a bare number in the parameter's declared unit, or
        the name of a field or trait to read. A bare number is refused for a parameter that you
        have written in another unit.
        """
        if not isinstance(values, Mapping):
            raise ModelError("with_params takes a dict, such as {'hare.initial': 100}.")
        new = {name: self._checked(name, value) for name, value in values.items()}
        others = {n: unit for n in new if (unit := other_unit(values[n], self._units[n]))}
        model = self._with(
            parameters=MappingProxyType({**self.parameters, **new}),
            _changed={**self._changed, **{n: _as_given(values[n], p) for n, p in new.items()}},
            _other_units=self._other_units | others,
        )
        return model._with_priors(self.priors, self) if others else model

    def replace(self, parts: Mapping[str, Any] | None = None, **settings: Any) -> Model:
        """A model with some parts swapped. Values set by `with_params` carry over.

        Args:
            parts: For the name of a process, field or species, what takes its place: another,
                a list of several, or None.
            **settings: New values for any argument of `Model`, such as `step`. To add a process,
                give `processes=[*model.processes, another]`, and to add a field or a species,
                `state=[*model.state.values(), another]`.
        """
        if not parts and settings.keys() == {"fitted_to"}:  # nothing need be checked again
            derived = {key: item for key, item in self._derived.items() if key != "plain"}
            return self._with(fitted_to=checked_fits(settings["fitted_to"]), _derived=derived)
        adding = "To add one, use processes=[*model.processes, another]."
        if not isinstance(parts := parts or {}, Mapping):
            raise ModelError(f"replace takes a dict of parts by name. {adding}")
        state = unique_parts(settings.pop("state", self._given_state), _STATE, "state")
        processes = unique_parts(settings.pop("processes", self.processes), (Process,), "processes")
        if set(map(id, self.processes)) <= set(map(id, processes)):
            state = tuple(self._unextended(state))
        known = [item.name for item in (*state, *processes)]
        for name in parts.keys() - known:
            raise ModelError(
                f"Model has no process or state {name!r}. {suggest(name, known)} {adding}"
            )
        for name in settings.keys() - SETTINGS:
            raise ModelError(f"Model has no setting {name!r}. {suggest(name, SETTINGS)}")

        def swapped(items: Iterable[Any]) -> list[Any]:
            new = (parts.get(item.name, item) for item in items)
            groups = (n if isinstance(n, list | tuple) else [n] for n in new if n is not None)
            return [item for group in groups for item in group]

        build = partial(
            Model,
            state=swapped(state),
            processes=swapped(processes),
            **{name: getattr(self, name) for name in SETTINGS} | settings,
        )
        build = partial(build, priors=None)
        observations, priors = still_valid(self, build, settings)
        model = build(observations=observations)
        # A new part brings its own values; the parts that stayed keep the ones set on them.
        replaced = {
            name for name in model.parameters if model._written[name] != self._written.get(name)
        }
        kept = self._changed.keys() & (model.parameters.keys() - replaced)
        added = [p.name for p in model.processes if not any(p is old for old in self.processes)]
        fresh = replaced.union(*(model._keywords[name].values() for name in added))
        stayed = model.parameters.keys() - replaced
        others = {n: unit for n, unit in model._other_units.items() if n in fresh}
        for name in stayed & self._other_units.keys():
            others[name] = others.get(name) or self._other_units[name]
        model = model._with(_other_units=others, _fault_of_file=self._fault_of_file)
        model = model._with_own({name: self._changed[name] for name in kept})
        model = model._with_priors(priors, self)
        for name, text in model.priors.items() - self.priors.items():
            refuse_bare_prior(name, text, model)
        return model

    def _unextended(self, state: Iterable[Field | Species]) -> Iterator[Field | Species]:
        """Without what the processes added, which must leave with them if they are ever swapped."""
        given = {item.name: item for item in self._given_state}
        for item in state:
            if item is not self.state.get(item.name):
                yield item
            elif item.name in given:
                yield given[item.name]

    def odd(self) -> str:
        """A draft ODD protocol (Grimm et al. 2020), in Markdown, from the model's declarations."""
        return odd(self)

    def to_dict(self) -> dict[str, Any]:
        """The whole model as data that JSON can hold. Your own processes stand as their names."""
        return model_to_plain(self) | self._plain_changes

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], processes: Iterable[Process] = ()) -> Model:
        """The model that `to_dict` described. `processes` supplies those that you wrote."""
        return cls._read(data, Reader(processes))

    @classmethod
    def _read(cls, data: Mapping[str, Any], reader: Reader) -> Model:
        if not (isinstance(data, Mapping) and isinstance(data.get("parameters", {}), Mapping)):
            raise ModelError("A model and its `parameters` are each a table of names and values.")
        check_plausible(data)
        plain = with_short_tons(data)
        arguments, values = reader.arguments(plain), dotted(plain.get("parameters", {}))
        priors = arguments.pop("priors")
        model = cls.__new__(cls)
        model._is_stored = True
        cls.__init__(model, **arguments)
        if plain != data:
            model = model._with(_fault_of_file=f"{model.name} has the unit 'ton', but {REMEDY}")
            warn_of_fault(model._fault_of_file)
        if any(model._other_units.values()) and (built_in := scenario_behind(model)):
            written = built_in._written
            same = (n for n in built_in._other_units if model._written.get(n) == written[n])
            model._other_units.update(dict.fromkeys(same))
        for name in (n for n, p in model.parameters.items() if p.unit == "1"):
            if isinstance(values.get(name), str):  # as `exact_text` writes a plain number
                values[name] = model._restated(name, values[name])
        # A prior whose unit is in doubt is refused only by a fit, so that a result always opens.
        return model.with_params(values)._with_priors(priors)

    def _with(self, **attributes: Any) -> Model:
        model = copy.copy(self)
        vars(model).update(attributes)
        return model

    def _with_priors(self, priors: Any, earlier: Model | None = None) -> Model:
        """Those that an `earlier` model had in the declared unit stay in it."""
        found = checked_priors(priors, self)
        for name, text in earlier.priors.items() & found.items() if earlier else ():
            if earlier and not earlier._other_units.get(name):
                found[name] = restated_prior(name, text, self)
        return self._with(priors=MappingProxyType(found))

    def _with_own(self, values: Mapping[str, Any]) -> Model:
        """`with_params`, for bare numbers that are known to be in the declared units."""
        return self.with_params({n: self._restated(n, value) for n, value in values.items()})

    def _restated(self, name: str, value: Any) -> Any:
        """A value that is known to be in the declared unit, saying so if that could be doubted."""
        if name in self._other_units and is_bare(value):
            return f"{float(value)!r} {spelt(self._units[name])}"
        return value

    @property
    def _plain_changes(self) -> dict[str, Any]:
        return {"parameters": dict(self._changed)} if self._changed else {}

    @property
    def _exact_values(self) -> dict[str, str]:
        return {name: exact_text(parameter) for name, parameter in self.parameters.items()}

    def __setattr__(self, name: str, value: Any) -> None:
        if "_is_built" in vars(self):
            raise AttributeError("A Model cannot be changed. Use with_params or replace.")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {k: dict(v) if isinstance(v, MappingProxyType) else v for k, v in vars(self).items()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        public = ("state", "parameters", "outputs", "observations", "priors")
        vars(self).update(saved | {k: MappingProxyType(saved[k]) for k in public})

    def __repr__(self) -> str:
        return describe(self)

    def _with_errors(self, errors: Mapping[str, str]) -> Model:
        """The same model with other errors of observation for some series."""
        found = dict(self.observations)
        for name, error in errors.items():
            old = found.get(name := name.removesuffix(".total"))
            if not old or old.error != error:
                of, lead = (old.of, old.lead) if old else (None, None)
                found[name] = Observation(error, of=of, lead=lead)
        return self if found == self.observations else self.replace(observations=found)

    def _unit(self, name: str) -> Unit:
        if name not in self.parameters:
            raise ModelError(f"Model has no parameter {name!r}. {suggest(name, self.parameters)}")
        return self._units[name]

    def _checked(self, name: str, value: Any) -> Parameter:
        unit, current = self._unit(name), self.parameters[name]
        if (other := self._other_units.get(name)) and is_bare(value, name):
            refuse_bare(name, float(value), unit, other)
        new = checked(current, value, self._readable[name], example=current.value, kept_in=unit)
        return new if new.value == current.value else dataclasses.replace(new, source="")

    def _each_checked(self, name: str, values: Sequence[Any]) -> list[Any]:
        """In the declared unit. A bare number beside one in another unit is ambiguous too."""
        found, unit = [self._checked(name, value).value for value in values], self._unit(name)
        other = next(filter(None, (other_unit(value, unit) for value in values)), None)
        for value in filter(is_bare, values) if other else ():
            refuse_bare(name, float(value), unit, other)
        return found

    def _check_runnable(self) -> None:
        faults = (self._fault_of_file, *(d.fault for d in self._declarations.values()))
        for fault in filter(None, faults):
            raise ModelError(fault)


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise ModelError(f"Expected an ss.Model, but got {model!r:.60}. See ss.scenarios.load.")


def exact_text(parameter: Parameter) -> str:
    if isinstance(parameter.value, str):
        return parameter.value
    return f"{parameter.value!r} {parameter.unit.removeprefix('1')}".strip()


def _as_given(value: Any, parameter: Parameter) -> str:
    has_unit = isinstance(value, str) and value != parameter.value and split(value, "")[1]
    return value if has_unit else exact_text(parameter)

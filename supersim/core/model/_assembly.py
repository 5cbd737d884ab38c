"""Put the state and the processes of a new model together, and check that they fit."""

from __future__ import annotations

import dataclasses
import re
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from supersim.core._errors import ModelError, suggest
from supersim.core.model._condition import parse_condition
from supersim.core.model._declaration import AddedState, Declaration
from supersim.core.model._events import event_outputs
from supersim.core.model._hook_checks import call_hook
from supersim.core.model._outputs import Output, budgets, recordable
from supersim.core.model._process import Process
from supersim.core.model._process_kinds import StudentProcess
from supersim.core.model._state import IS_NEW, NEWNESS, RESERVED, Field, Species
from supersim.core.time._schedule import Schedule, parse_schedule
from supersim.core.units._units import parse_unit

if TYPE_CHECKING:
    from supersim.core.model._model import Model


def declaration_of(model: Model, process: Process) -> Declaration:
    declared = call_hook(process, "declare_use", Declaration, model.state, model.grid)
    for name in sorted(declared.amounts):
        item = model.state.get(name)
        if isinstance(item, Field) and (unit := parse_unit(item.unit)).offset:
            declared = dataclasses.replace(
                declared,
                fault=f"{process.name} treats {name} as an amount, but {item.unit} does not "
                f"start at zero, so it would count from {unit.show(unit.from_si(0))}. Declare "
                f"{name} in {unit.change}, as a departure from a reference, or in K.",
            )
    if declared.fault:
        if not (model._is_stored or (process._is_open and not process._is_law)):
            raise ModelError(declared.fault)
        warn_of_fault(declared.fault)
    return declared


def with_added_state(model: Model) -> dict[str, Field | Species]:
    state = {item.name: item for item in model._given_state}
    for process in model.processes:
        needed = call_hook(process, "declare_state", AddedState, state)
        for field in needed.fields:
            declared = state.setdefault(field.name, field)
            if not (
                isinstance(declared, Field)
                and parse_unit(declared.unit).fits(parse_unit(field.unit))
            ):
                raise ModelError(f"{process.name} needs {field.name} as a field in {field.unit}.")
        added = dict(needed.traits)
        if process.when == "birth":
            _check_individuals(process, state.get(process.subject or ""))
            added[IS_NEW] = NEWNESS
        for name, trait in added.items():
            species = process.find_in_state(state, process.subject or "", Species)
            own = species.traits.get(name, trait)
            if own.kind is not trait.kind or not parse_unit(own.unit).fits(parse_unit(trait.unit)):
                raise ModelError(
                    f"{process.name} needs {species.name}.{name} as a {trait.kind.__name__} in "
                    f"{trait.unit}, but it is a {own.kind.__name__} in {own.unit}."
                )
            traits = {**species.traits, name: own}
            state[species.name] = dataclasses.replace(species, traits=traits)
    return state


def _check_individuals(process: Process, item: Any) -> None:
    if not isinstance(item, Species):
        raise ModelError(f"{process.name} acts at birth, so it must act on individuals.")


def schedule_of(model: Model, process: Process) -> Schedule:
    needs_step = not process._is_law or process.when is not None
    if model._dt is None and needs_step and process.when != "start":
        raise ModelError(f"{process.name} acts step by step. Give the model step='1 day' or so.")
    schedule = parse_schedule(process.when, model._steps, process.name)
    if (schedule.is_pulse and process._is_law) or (
        process.acts_as == "rate" and not schedule.covers_time
    ):
        raise ModelError(
            f"{process.name} is a rate, so it needs a period such as '1 May to 15 Sep', not "
            f"the moment {process.when!r}. For a pulse, see ss.management, or write an ss.rule."
        )
    if process.acts_as == "pulse" and not schedule.is_pulse:
        raise ModelError(
            f"{process.name} is a pulse, so it needs a moment such as when='1 May' or "
            "when='every 1 year'. In every step, its effect would depend on the step."
        )
    return schedule


def add_condition(model: Model, process: Process) -> None:
    name, declared = process.name, model._declarations[process.name]
    rows = declared.rows
    if process.when == "birth":
        _check_individuals(process, model.state.get(rows or ""))
    where = process._area or process.where
    texts = where, declared.condition, IS_NEW * (process.when == "birth")
    for text in filter(None, texts):
        if rows is None:
            raise ModelError(f"{name} acts everywhere, so it takes no `where`.")
        new = parse_condition(
            text, rows, model.state, model.grid, model._steps, f"{name}'s `where`"
        )
        model._conditions[name] = (
            model._conditions[name].both(new) if name in model._conditions else new
        )
        declared = model._declarations[name]
        model._declarations[name] = dataclasses.replace(declared, reads=declared.reads | new.reads)


def outputs_of(model: Model) -> dict[str, Output]:
    found = recordable(model.state, model.grid)
    later = [p for p in model.processes if p.when != "start"]
    writes = {p.name: model._declarations[p.name].writes for p in later}
    lines = {p.name: p._budget_lines() if isinstance(p, StudentProcess) else {} for p in later}
    found |= budgets(found, writes, lines)
    traits = {name.removesuffix(".mean") for name in found if name.endswith(".mean")}
    taken = found.keys() | model.state.keys() | traits
    for name in sorted(taken & model.parameters.keys()):
        raise ModelError(f"{name!r} is both a parameter and a trait or output. Rename one of them.")
    for name in sorted(model.state.keys() & {p.name for p in model.processes}):
        raise ModelError(f"{name!r} is both a process and state. Give the process another name.")
    own = taken | model.parameters.keys() | model.outputs.keys()  # these keep their meanings
    found |= {name: o for name, o in event_outputs(model, found).items() if name not in own}
    for name, source in model.outputs.items():
        if not re.fullmatch(r"\w+(\.\w+)*", str(name)) or name in RESERVED:
            raise ModelError(f"{name!r} cannot name an output. Try one such as 'sick.total'.")
        if name in taken or name in model.parameters:
            raise ModelError(f"The output {name!r} is a name that is in use. Choose another.")
        if source not in found:
            raise ModelError(f"Output {name!r}: cannot record {source!r}. {suggest(source, found)}")
    return found | {name: found[source] for name, source in model.outputs.items()}


def warn_of_fault(fault: str) -> None:
    warnings.warn(f"This model will not run. {fault}", stacklevel=5)


def unique_parts(items: Any, kinds: tuple[type, ...], what: str) -> tuple[Any, ...]:
    items = [items] if isinstance(items, kinds) or not isinstance(items, Iterable) else list(items)
    seen = set()
    for item in items:
        if isinstance(item, type) and issubclass(item, kinds):
            raise ModelError(f"{what} holds a class. Call it, as in {item.__name__}(...).")
        if not issubclass(type(item), kinds):
            remedy = (
                "ss.Field or ss.Species" if what == "state" else "@ss.rule(...) or @ss.rates(...)"
            )
            raise ModelError(f"{what} holds {item!r}. Make each item with {remedy}.")
        if not hasattr(item, "_parameters" if what == "processes" else "name"):
            raise ModelError(f"{type(item).__name__}.__init__ must call super().__init__().")
        if item.name in seen:
            how = " with name=" * (what == "processes")
            raise ModelError(f"{what} holds {item.name!r} twice. Rename one{how}.")
        seen.add(item.name)
    return tuple(items)

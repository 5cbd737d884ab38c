"""Gather the parameters of a model's state, processes and observations under their full names."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from supersim.core._errors import ModelError
from supersim.core.model._observation import observation_parameters, sigma_units
from supersim.core.model._parameter import Parameter, checked, other_unit
from supersim.core.model._process import readable_fields
from supersim.core.model._state import initial_parameters
from supersim.core.units._units import Unit, parse_unit

if TYPE_CHECKING:
    from supersim.core.model._model import Model


class Gathered(NamedTuple):
    parameters: dict[str, Parameter]
    #: For each parameter, the fields and traits that it may name in place of a number.
    readable: dict[str, Mapping[str, Unit]]
    #: For each process, the full name of each of its keywords.
    keywords: dict[str, dict[str, str]]
    #: What the number of each parameter measures.
    units: dict[str, Unit]
    #: The unit that it was written in, if another: None if a built-in scenario wrote it.
    other_units: dict[str, Unit | None]


def gather_parameters(model: Model) -> Gathered:
    table = Gathered({}, {}, {p.name: {} for p in model.processes}, {}, {})
    found, readable_by, keywords, units, other_units = table

    def read(name: str, declared: Parameter, readable: Any, unit: Unit | None) -> Parameter:
        named = dataclasses.replace(declared, name=name)
        new = checked(named, declared.value, readable, kept_in=unit)
        unit = units.setdefault(name, unit or parse_unit(new.unit))
        if other := other_unit(declared.value, unit):
            other_units[name] = other
        return new

    for item in model.state.values():
        for name, declared in initial_parameters(item).items():
            found[name], readable_by[name] = read(name, declared, {}, None), {}

    owners, shared = dict.fromkeys(found, "the state"), set()
    for process in model.processes:
        declaration = model._declarations[process.name]
        for keyword, declared in declaration.parameters.items():
            name = declared.name or f"{process.parameter_owner}.{keyword}"
            readable = declaration.readable
            if keyword in declaration.uniform:
                readable = readable_fields(model.state, "world")
            change = None
            if keyword in declaration.differences:
                change = dataclasses.replace(parse_unit(declared.unit or "K"), is_change=True)
            new = read(name, declared, readable, change)
            if declared.name:
                shared.add(name)
            if name in found:
                _check_shared(found[name], new, name in shared, owners[name], process.name)
                readable = {k: v for k, v in readable.items() if k in readable_by[name]}
            found.setdefault(name, new)
            owners[name], readable_by[name] = process.name, readable
            keywords[process.name][keyword] = name
    of_series = sigma_units(model)
    for name, declared in observation_parameters(model.observations, found).items():
        found[name], readable_by[name] = read(name, declared, {}, of_series.get(name)), {}
    return table


def _check_shared(old: Parameter, new: Parameter, is_meant: bool, first: str, second: str) -> None:
    if not is_meant:
        raise ModelError(
            f"{first} and {second} both have a parameter {new.name!r}. Give one of them name=, "
            f"or share it with ss.Parameter(name={new.name!r}, value=...)."
        )
    old_unit, new_unit = parse_unit(old.unit), parse_unit(new.unit)
    agree = old.value == new.value
    if not isinstance(old.value, str) and not isinstance(new.value, str):
        a, b = old_unit.to_si(old.value), new_unit.to_si(new.value)
        agree = abs(a - b) <= 1e-12 * abs(a)
    if not (agree and old_unit.fits(new_unit)):
        raise ModelError(
            f"{first} and {second} share {new.name!r}, but give it {old} and {new}. "
            "Make them agree."
        )

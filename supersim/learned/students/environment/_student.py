"""`EnvironmentStudent`: a surrogate for each process of a model but its brains."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from torch import nn

from supersim import Field, Model, ModelError, Process, Species
from supersim.core.units import parse_unit
from supersim.io.models import described
from supersim.learned.brains._think import Think
from supersim.learned.students.environment._process_surrogates import FORMS, ProcessSurrogate, Role
from supersim.learned.training._weights import TrainedNetwork


class EnvironmentStudent(TrainedNetwork[nn.ModuleList]):
    """It is tied to the processes, parameter values, step and cell size of its training."""

    _holds, _made_by = "student of an environment", "supersim train foraging-environment"

    @classmethod
    def untrained(cls, model: Model) -> EnvironmentStudent:
        if not (grid := model.grid) or grid.boundary != ("periodic",) * 2 or grid.mask is not None:
            raise ModelError(
                f"Surrogates of {model.name}'s processes need a periodic 2-D grid with no mask."
            )
        roles = {p.name: asdict(_role(model, p)) for p in environment_processes(model)}
        card = {"model": model.name, "roles": roles, "taught": _setting(model)}
        return cls._of(cls._blank(card), card)

    @property
    def surrogates(self) -> dict[str, ProcessSurrogate]:
        """By the name of the process that each stands for."""
        return dict(zip(self._about["roles"], self._network, strict=True))  # type: ignore[arg-type]

    def check(self, model: Model) -> None:
        """Refuse a model in which it would stand for something that it never saw."""
        taught, student = self._about["taught"], f"the student of {self._about['model']}"
        for process in environment_processes(model):
            if process.name not in self.surrogates:
                raise ModelError(f"{student} never learned the process {process.name}.")
        for what, value in _setting(model).items():
            if value != taught.get(what):
                raise ModelError(
                    f"{student} learned with {what} as {taught.get(what)}, and here it is {value}."
                )

    @classmethod
    def _blank(cls, card: Mapping[str, Any]) -> nn.ModuleList:
        roles = (Role(**role) for role in card["roles"].values())
        return nn.ModuleList(FORMS[role.form](role) for role in roles).requires_grad_(False)


def environment_processes(model: Model) -> list[Process]:
    """All that acts after the start, but the brains."""
    return [p for p in model.processes if p.when != "start" and not isinstance(p, Think)]


def _setting(model: Model) -> dict[str, Any]:
    """All on which the surrogates' answers depend, as a card holds it."""
    grid = model.grid
    masked = int((~grid.mask).sum()) if grid and grid.mask is not None else 0
    found: dict[str, Any] = {
        "the step in seconds": model._dt,
        "a cell's sides in metres": grid and grid.cell,
        "the boundary": grid and grid.boundary,
        "the number of masked cells": masked,
        "the state": sorted(model.state),
    }
    for name, item in model.state.items():
        if isinstance(item, Species):
            found[f"{name}.per_record"] = item.per_record
    plain = dict(zip(model.processes, described(model)["processes"], strict=True))
    for process in environment_processes(model):
        # A scenario's options, such as its size, do not change what one of its rules does.
        origin = {key: value for key, value in plain[process].items() if key != "options"}
        limits = {k: v for k in ("when", "where") if (v := getattr(process, k))}
        found[process.name] = origin | limits
        for name in model._keywords[process.name].values():
            value, unit = model.parameters[name].value, model.parameters[name].unit
            found[name] = value if isinstance(value, str) else f"{value:.9g} {unit}"
    return json.loads(json.dumps(found, default=str))


def _role(model: Model, process: Process) -> Role:
    declared, state = model._declarations[process.name], model.state
    rows = declared.rows
    fields, traits, animals = _sorted(model, declared.reads)
    changed, set_traits, moved = _sorted(model, declared.writes)
    others = [name for name in animals if name != rows]
    is_steady = not (process.when or process.where)
    if is_steady and rows == "cells" and len(changed) == 1 and not animals:
        return Role("growth", fields, field=changed[0])
    if is_steady and rows and rows in state and len(others) <= 1:
        own, other = [t for t in traits if t.startswith(f"{rows}.")], "".join(others)
        if moved == [rows] and other and not (changed or set_traits or fields or own):
            return Role("pursuit", traits, rows, other=other)
        if not moved and len(set_traits) == 1 and own == traits:
            trait = set_traits[0]
            if not changed:
                return Role("condition", [*own, *fields], rows, trait=trait, other=other)
            units = (parse_unit(item_of(model, name).unit) for name in (trait, changed[0]))
            if len(changed) == 1 and next(units).fits(next(units)):
                # What it has eaten so far grows without end, so it would leave the range learned.
                inputs = [name for name in (*own, *fields) if name != trait]
                return Role("feeding", inputs, rows, changed[0], trait, other)
    raise ModelError(
        f"No surrogate has the form of {process.name}. One can change a field cell by cell, eat "
        "from a field into a trait, change one trait, or chase one species, in every step."
    )


def item_of(model: Model, name: str) -> Any:
    """A field, a species, or the trait SPECIES.TRAIT."""
    owner, _, trait = name.partition(".")
    item = model.state[owner]
    return item.traits[trait] if trait and isinstance(item, Species) else item


def _sorted(model: Model, names: frozenset[str]) -> Sequence[list[str]]:
    """Into fields, scalar traits and species."""
    items = {name: item_of(model, name) for name in sorted(names)}
    return (
        [name for name, item in items.items() if isinstance(item, Field)],
        [name for name, item in items.items() if "." in name and not item.size],
        [name for name, item in items.items() if isinstance(item, Species)],
    )

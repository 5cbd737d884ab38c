"""`ss.rule`: a process made from a function of one individual, cell or world."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from supersim.compiler import is_users
from supersim.core import ModelError, suggest, whole_number
from supersim.core.model import (
    FENCE,
    LINES,
    PATH_RISK,
    Declaration,
    Field,
    Process,
    Species,
    State,
    extent,
    readable_fields,
)
from supersim.core.space import Grid
from supersim.core.units import parse_unit, per_space
from supersim.engine.rules._rule_units import checked_rule, is_kelvin_change
from supersim.engine.rules._usage import Usage, usage
from supersim.engine.stages._kernel_stage import row_uniforms
from supersim.engine.state._measure import at_rows

Function = Callable[..., Any]
READ_ONCE = "default_when", "action_name", "extra_parameters", "roles"


class Prelude(Protocol):
    """What sets traits for the whole batch just before a rule runs."""

    def __call__(self, chosen: Any, /) -> None: ...

    def rest(self) -> None:
        """Called instead in a step that is out of the rule's season."""


class Rule(Process):
    """A function that is compiled and run once for each row of its subject, as by `ss.rule`.

    Write it as the static method `rule(me, p, world)`, and declare each `Parameter` as a class
    attribute. What it reads and writes is found from its code.

    Args:
        subject: The species that it runs over, or with `over` whatever owns its parameters.
        roles: For names in its code, the fields, species and traits that they stand for.
        **keywords: As for `Process`.

    Attributes:
        rule: The function. If it depends on the arguments, set it before `super().__init__`.
        then: `then(me, p, got)`, run once requests are settled. It may also take `world`.
        over: "cells" or "worlds", if it does not run over its subject.
        turns: The rows are split at random into this many turns, each settled before the next.
    """

    subject: Any
    roles: Mapping[str, str] = {}
    rule: Any = None
    then: Any = None
    over: str | None = None
    turns: int = 1

    _read_once = (*READ_ONCE, "rule", "then", "over", "turns")
    _acts: tuple[str, ...] = ()  # yes-or-no traits that it sets in place of a move

    def __init__(
        self, subject: str | None = None, *, roles: Mapping[str, str] | None = None, **keywords: Any
    ) -> None:
        self._function = plain_function(self, "rule", "me, p, world", (3,))
        has_then = self.then is not None
        self._then = plain_function(self, "then", "me, p, got", (3, 4)) if has_then else None
        self._over, self._turns = self.over or subject or "", whole_number(self.turns, "turns", 1)
        code = self._function, self._then, type(self).rule_for, type(self).rule_at_birth
        self._is_users = self._is_open or any(map(is_users_function, code))
        self._has_prelude = type(self).prelude is not Rule.prelude
        self.roles = self._roles = roles or self.roles
        super().__init__(None if subject in ("cells", "worlds") else subject, **keywords)

    def rule_for(self, state: State) -> Function:
        """Hook: the function to run in place of `rule`, if it depends on what the model holds."""
        return self._function

    def rule_at_birth(self, state: State) -> Function | None:
        """Hook: a function that also runs at birth. It must test the trait `is_new`."""
        return None

    def count_births(self, young: np.ndarray, parameter: Callable[[str], Any], dt: float) -> Any:
        """Hook: each mother's births, if more are born in a step than the `young` that outlive it.

        `parameter(keyword)` gives a value for each mother.
        """
        return young

    def prelude(self, batch: Any) -> Prelude:
        """Hook: what is called just before the rule in each step, on the engine's own batch."""
        raise NotImplementedError

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        """Hook: as read from its code. The units of a user's code are checked too."""
        subject = self._over
        if subject not in ("cells", "worlds") and not isinstance(state.get(subject), Species):
            known = [n for n, s in state.items() if isinstance(s, Species)] + ["cells", "worlds"]
            raise ModelError(
                f"{self.name} runs over {subject!r}, which is not a species of the model, nor "
                f"'cells' or 'worlds'. {suggest(subject, known)}"
            )
        check_not_ignored(self, "rule", self.rule_for(state))
        species = state.get(subject)
        prefix = f"{subject}." if species else ""
        reads, writes = {subject} if species else set(), set()
        first, usages = self._at_birth(state), self._usages(state, grid)
        for used in usages + (first._usages(state, grid) if first else []):
            reads |= {prefix + name for name in used.own.values()} | set(used.seen.values())
            for name in used.seen.values():
                traits = getattr(state[name], "traits", ())
                named = (self._roles.get(attribute, attribute) for attribute in used.attributes)
                reads |= {f"{name}.{trait}" for trait in named if trait in traits}
            writes |= {prefix + used.own[name] for name in used.written}
            writes |= {target for _, target in used.requests}
            writes |= {subject} if used.moves or used.dies or used.breeds else set()
            ground = {subject + ending for ending in (FENCE, PATH_RISK, LINES) if used.moves}
            reads |= state.keys() & ground
            if used.breeds and self.when == "birth":
                raise ModelError(f"{self.name} acts at birth, so it cannot itself give birth.")
            self._check_space(used, state, grid)
        readable = readable_fields(state, "world" if subject == "worlds" and grid else None)
        if isinstance(species, Species):
            readable |= {
                name: parse_unit(trait.unit)
                for name, trait in species.traits.items()
                if trait.kind is float and not trait.size
            }
        declared = replace(
            self._declaration(state, grid, reads, writes, readable=readable, rows=subject),
            moves=any(used.moves for used in usages),
            breeds=any(used.breeds for used in usages),
            is_random=any(used.is_random for used in usages),
            reads_date=any(used.reads_date for used in usages),
        )
        if declared.is_continuous and any(used.requests or used.indexes for used in usages):
            declared = replace(declared, coupling="local")
        return checked_rule(self, declared, state, grid) if self._is_users else declared

    def _at_birth(self, state: State) -> Rule | None:
        """A rule of the same name and parameters."""
        if (function := self.rule_at_birth(state)) is None:
            return None
        first = copy.copy(self)
        vars(first).update(rule_for=lambda state: function, _then=None, _has_prelude=False)
        return first

    def _births(self, batch: Any, species: str) -> Any:
        """In each world, once it has acted and before the young have records of their own."""
        table = batch.tables[species]
        if type(self).count_births is Rule.count_births:
            return table.sums(table["_young"])
        mothers, dt = np.flatnonzero(table["_young"]), batch.clock[1]
        young = table["_young"][mothers]
        born = self.count_births(young, lambda key: self._by_row(batch, key)[mothers], dt)
        total = np.bincount(table.worlds()[mothers], born, batch.size)
        return np.floor(total + row_uniforms(batch, "worlds"))

    def _by_row(self, batch: Any, keyword: str) -> np.ndarray:
        """A parameter in SI for each record. It may be a number, a trait or a field."""
        value = batch.values[batch.model._keywords[self.name][keyword]]
        table = batch.tables[self._over]
        if not isinstance(value, str):
            return value[table.worlds()]
        is_trait = value in table.species.traits
        return table[value] if is_trait else at_rows(batch, batch.fields[value], self._over)

    def _usages(self, state: State, grid: Grid | None) -> list[Usage]:
        """Of the rule, and of its `then` if it has one."""
        return [
            usage(function, self._over, world_argument, self._roles, state, grid)
            for function, world_argument in ((self.rule_for(state), 2), (self._then, 3))
            if function is not None
        ]

    def _check_space(self, used: Usage, state: State, grid: Grid | None) -> None:
        if grid is None and (used.moves or any(kind == "place" for kind, _ in used.indexes)):
            raise ModelError(f"{self.name} uses positions, so the model needs grid=ss.Grid(...).")
        for verb, name in used.requests:
            target = state[name]
            is_local = not isinstance(target, Field) or target.per == "cell"
            if self._over == "worlds" and grid is not None and is_local:
                raise ModelError(
                    f"{self.name} runs over worlds, so it has no cell in which to {verb} {name}. "
                    "Run it over 'cells'."
                )
            if isinstance(target, Field):
                unit = parse_unit(target.unit)
                if target.size:
                    raise ModelError(f"{self.name} cannot {verb} {name}, which is a vector.")
                if per_space(unit)[0] and extent(target, grid)[1] == unit:
                    raise ModelError(
                        f"{self.name} would {verb} an amount of {name}, which is in {unit.text}, "
                        "but its cells have no such size. Give the model a grid that matches, "
                        "such as ss.Grid((1, 1), cell='1 km'), or make the field an amount."
                    )


class FromFunction(Process):
    """A process that takes its name and its doc from a user's function."""

    _is_open = True
    _function: Function

    @property
    def action_name(self) -> str:  # type: ignore[override]
        return self._function.__name__.strip("<>")

    @property
    def doc(self) -> str:
        """What it does: the docstring of its function."""
        return inspect.cleandoc(self._function.__doc__ or "")

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        declared = super().declare_use(state, grid)
        changes = {keyword for keyword, p in self._parameters.items() if is_kelvin_change(p)}
        return replace(declared, differences=changes)


class _FunctionRule(FromFunction, Rule):
    def __init__(self, function: Any, then: Any, turns: int, subject: str, /, **keywords: Any):
        self.rule, self.then, self.turns, self.over = function, then, turns, subject
        super().__init__(subject, **keywords)


def rule(
    subject: str,
    /,
    *,
    then: Function | None = None,
    turns: int = 1,
    name: str | None = None,
    when: str | None = None,
    where: Any = None,
    **parameters: Any,
) -> Callable[[Function], Process]:
    """Make a process of `function(me, p, world)`, which is compiled and run once for each `me`.

    A rule sets only its own traits, and sees others as they were when it began. Whatever touches
    anything else is a request, such as `ss.eat` or `ss.hunt`. All numbers are in SI, and their
    units are checked when the model is built.

    Args:
        subject: A species' name, "cells" or "worlds".
        then: `then(me, p, got)`, run once requests are settled. `got.NAME` is what came of
            asking for NAME. It may take `world` as a fourth argument.
        turns: Split the rows at random into this many turns, each settled before the next.
        name: The process's name, and its parameters' owner. The owner is otherwise the species,
            or for cells and worlds the function's name.
        when: When it acts, such as "start", "every 1 year", "1 May" or "1 May to 15 Sep".
            With "birth", it runs once for each founder, newborn and released animal.
        where: To whom it applies, such as "is_female and age >= 2 year", or the shapes
            within which it does.
        **parameters: What `p` holds: each a number, a quantity such as "150 m", the name of a
            field or trait, or an `ss.Parameter`.
    """
    if not isinstance(subject, str):
        raise ModelError("ss.rule needs a subject: @ss.rule('hare'), or 'cells' or 'worlds'.")
    for reserved in parameters.keys() & {"function", "subject", "roles"}:
        raise ModelError(f"A rule's parameter cannot be called {reserved!r}. Choose another name.")

    keywords = {"name": name, "when": when, "where": where} | parameters
    return lambda function: _FunctionRule(function, then, turns, subject, **keywords)


def plain_function(process: Process, hook: str, arguments: str, counts: tuple[int, ...]) -> Any:
    """A function of a class counts as static, whether or not it is marked so."""
    if (given := getattr(process, hook)) is None:
        raise ModelError(f"{type(process).__name__} has no `{hook}({arguments})`. Write one.")
    is_own_method = inspect.ismethod(given) and isinstance(given.__self__, Process)
    function = given.__func__ if is_own_method else given
    if not inspect.isfunction(getattr(function, "py_func", function)):
        raise ModelError(f"Expected a plain function of ({arguments}), but got {function!r}.")
    has_self = is_own_method and function.__code__.co_varnames[:1] == ("self",)
    if has_self or function.__code__.co_argcount not in counts:
        remedy = ", without `self`: it is a @staticmethod" * has_self
        raise ModelError(f"{function.__name__} must take the arguments ({arguments}){remedy}.")
    return function


def check_not_ignored(process: Process, hook: str, used: Function) -> None:
    """Refuse a subclass's function where a built-in would run one of its own instead."""
    if is_users_function(getattr(type(process), hook)) and not is_users_function(used):
        raise ModelError(
            f"{type(process).__name__}.{hook} would be ignored, since its base class chooses a "
            f"{hook} to suit each use. Copy the source of that class, and edit the copy."
        )


def is_users_function(function: Any) -> bool:
    function = getattr(function, "py_func", function)
    return inspect.isfunction(function) and is_users(function.__globals__)

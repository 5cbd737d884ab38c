"""`ss.rule`: a process made from a function of one individual, cell or world."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Protocol

from supersim.core._errors import ModelError, suggest, whole_number
from supersim.core.model._parameter import Parameter
from supersim.core.model._process import Declaration, Process, readable_fields
from supersim.core.model._state import FENCE, LINES, PATH_RISK, Field, Species, State, extent
from supersim.core.space._grid import Grid
from supersim.core.units._units import parse_unit, per_space
from supersim.engine.rules._rule_units import checked_rule, is_kelvin_change
from supersim.engine.rules._usage import Usage, usage

Function = Callable[..., Any]


class Prelude(Protocol):
    """What sets traits for the whole batch just before a rule runs."""

    def __call__(self, chosen: Any, /) -> None: ...

    def rest(self) -> None:
        """Called instead in a step that is out of the rule's season."""


class Rule(Process):
    """A function that is compiled and run once for each row of its subject. See `rule`."""

    def __init__(
        self,
        function: Function,
        subject: str,
        *,
        then: Function | None = None,
        turns: int = 1,
        roles: dict[str, str] | None = None,
        owner: str | None = None,
        name: str | None = None,
        **values: Any,
    ) -> None:
        check_function(function, "me, p, world", (3,))
        if then is not None:
            check_function(then, "me, p, got", (3, 4))
        self._function, self._then, self._over = function, then, subject
        self._turns = whole_number(turns, "turns", 1)
        owner = owner or (None if subject in ("cells", "worlds") else subject)
        self._roles = roles or {}
        super().__init__(owner, name=name, **values)

    #: A field. The rule runs again, with dt = 0, while that is 1 anywhere. It is then cleared.
    _repeats_while: str | None = None

    #: Yes-or-no traits that it sets in place of a move.
    _acts: tuple[str, ...] = ()

    _has_prelude = False

    def _prelude(self, batch: Any) -> Prelude:
        raise NotImplementedError

    def _at_birth(self, state: State) -> Rule | None:
        """A rule of the same name and parameters that also runs at birth. It must test `is_new`."""
        return None

    def _rows(self, state: State) -> str:
        return self._over

    def _births(self, batch: Any, species: str) -> Any:
        return (table := batch.tables[species]).sums(table["_young"])

    def _is_random(self, state: State, grid: Grid | None) -> bool:
        verbs = {verb for used in self._usages(state, grid) for verb, _ in used.analysis.calls}
        by_lot = {"seize", "hunt", "catch", "die", "give_birth", "climb"}
        return any(v.__module__.endswith("_random") or v.__name__ in by_lot for v in verbs)

    def _moves(self, state: State, grid: Grid | None) -> bool:
        return any(used.moves for used in self._usages(state, grid))

    def _reads_date(self, state: State, grid: Grid | None) -> bool:
        named = (used.analysis.names(2, 3) for used in self._usages(state, grid))
        return self._needs_date or any(names & {"year", "day_of_year"} for names in named)

    def _body(self, state: State) -> Function:
        """The function to run, which a built-in rule may choose by what the model holds."""
        return self._function

    def _usages(self, state: State, grid: Grid | None) -> list[Usage]:
        """Of the rule, and of its `then` if it has one."""
        return [
            usage(function, self._over, world_argument, self._roles, state, grid)
            for function, world_argument in ((self._body(state), 2), (self._then, 3))
            if function is not None
        ]

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        subject = self._over
        if subject not in ("cells", "worlds") and not isinstance(state.get(subject), Species):
            known = [n for n, s in state.items() if isinstance(s, Species)] + ["cells", "worlds"]
            raise ModelError(
                f"{self.name} runs over {subject!r}, which is not a species of the model, nor "
                f"'cells' or 'worlds'. {suggest(subject, known)}"
            )
        species = state.get(subject)
        prefix = f"{subject}." if species else ""
        reads, writes = {subject} if species else set(), set()
        first = self._at_birth(state)
        for used in self._usages(state, grid) + (first._usages(state, grid) if first else []):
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
        return Declaration(
            frozenset(reads), frozenset(writes), self._with_units(state, grid), readable
        )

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


class FromFunction:
    """A process that takes its name and its doc from a user's function."""

    _is_open = True
    _function: Function
    _parameters: dict[str, Parameter]

    @property
    def _action(self) -> str:
        return self._function.__name__.strip("<>")

    def _is_change(self, keyword: str) -> bool:
        return is_kelvin_change(self._parameters[keyword])

    @property
    def doc(self) -> str:
        """What it does: the docstring of its function."""
        return inspect.cleandoc(self._function.__doc__ or "")


class _FunctionRule(FromFunction, Rule):
    _defers_fault = True

    def _declare(self, state: State, grid: Grid | None) -> Declaration:
        return checked_rule(self, super()._declare(state, grid), state, grid)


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
    for reserved in parameters.keys() & {"function", "subject", "roles", "owner"}:
        raise ModelError(f"A rule's parameter cannot be called {reserved!r}. Choose another name.")

    def make(function: Function) -> Process:
        return _FunctionRule(
            function,
            subject,
            then=then,
            turns=turns,
            name=name,
            when=when,
            where=where,
            **parameters,
        )

    return make


def check_function(function: Any, arguments: str, counts: tuple[int, ...]) -> None:
    if isinstance(function, Process) or not inspect.isfunction(
        getattr(function, "py_func", function)
    ):
        raise ModelError(f"Expected a plain function of ({arguments}), but got {function!r}.")
    if function.__code__.co_argcount not in counts:
        raise ModelError(f"{function.__name__} must take the arguments ({arguments}).")

"""`ss.rates`: a process made from the rates of change of fields in one cell."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from supersim.compiler import Analysis, analyse
from supersim.core import ModelError, suggest
from supersim.core.model import (
    Declaration,
    Field,
    Levels,
    Process,
    State,
    TimeScales,
    readable_fields,
)
from supersim.core.space import Grid
from supersim.engine.ode._law_scales import law_scales
from supersim.engine.ode._law_signs import law_signs
from supersim.engine.ode._python_laws import in_python
from supersim.engine.rules._rule import (
    READ_ONCE,
    FromFunction,
    Function,
    check_not_ignored,
    is_users_function,
    plain_function,
)
from supersim.engine.rules._rule_units import checked_law


@dataclass(frozen=True)
class Law:
    """A rate law as read against one model. Mappings lead from its names to the model's."""

    analysis: Analysis
    changed: Mapping[str, str]
    read: Mapping[str, str]
    #: Whether it changes fields that have one value for the whole world.
    is_global: bool


class Rates(Process):
    """Rates of change of fields, written for one cell, as by `ss.rates`.

    Write them as the static method `law(du, u, p)`, and declare each `Parameter` as a class
    attribute. What it reads and writes, and how fast it acts, are found from its code.

    Args:
        subject: The field that owns its parameters.
        roles: For names in its code, the fields that they stand for.
        **keywords: As for `Process`.

    Attributes:
        law: The function. If it depends on the arguments, set it before `super().__init__`.
    """

    roles: Mapping[str, str] = {}
    law: Any = None

    _read_once = (*READ_ONCE, "law")
    _is_law = True
    _has_units = True
    #: The fields whose extremes `_watch` is shown, after each step or solution.
    _watched: Sequence[str] = ()

    def __init__(
        self, subject: str | None = None, *, roles: Mapping[str, str] | None = None, **keywords: Any
    ) -> None:
        self._function = plain_function(self, "law", "du, u, p", (3,))
        check_not_ignored(self, "law", self._function)
        self._is_users = self._is_open or is_users_function(self._function)
        self.roles = self._roles = roles or self.roles
        super().__init__(subject, **keywords)

    def _watch(self, field: str, least: float, most: float) -> None:
        """Warn if the law does not hold for these values, which are in SI."""

    def declare_time_scales(self, levels: Levels) -> TimeScales:
        """Hook: as found by running the law as Python, near the present state."""
        model = levels.model
        if (key := f"law {self.name}") not in model._derived:
            law = self._law(model.state, model.grid)
            uses = dict(law.changed), dict(law.read), "time" in law.analysis.names(1)
            model._derived[key] = law.analysis.fingerprint, uses
        fingerprint, (changed, read, is_timed) = model._derived[key]
        function = in_python(self._function, fingerprint)
        return law_scales(self, function, changed, read, is_timed, levels)

    def _signs(self, model: Any, source: str) -> set[int]:
        """As far as is known, whether it adds to this (1), takes from it (-1), or both."""
        if (key := f"signs {self.name}") not in model._derived:
            law = self._law(model.state, model.grid)
            function = in_python(self._function, law.analysis.fingerprint)
            found = law_signs(function, law.changed, law.read, self._parameters)
            model._derived[key] = {real: found[name] for name, real in law.changed.items()}
        return model._derived[key][source]

    def _law(self, state: State, grid: Grid | None) -> Law:
        found, fields = analyse(self._function), readable_fields(state)
        for name in self._roles.values():
            if list(self._roles.values()).count(name) > 1:
                raise ModelError(f"{self.name} is given {name!r} twice. It needs separate fields.")
        for name in sorted(found.direct.get(0, set()) | found.direct.get(1, set()) - {"time"}):
            if self.find_in_state(state, self._roles.get(name, name), Field).size:
                raise ModelError(f"{self.name}: a rate law cannot use the vector field {name!r}.")
        for name in sorted(found.direct.get(2, set()) - self._parameters.keys()):
            raise ModelError(f"{self.name}: p has no {name!r}. {suggest(name, self._parameters)}")

        def known(names: set[str]) -> dict[str, str]:
            pairs = ((name, self._roles.get(name, name)) for name in sorted(names))
            return {name: real for name, real in pairs if real in fields}

        changed, read = known(found.names(0) & found.stored), known(found.names(1))
        if not changed:
            raise ModelError(f"{self.name} changes nothing. Add to a rate: `du.NAME += ...`.")
        whole = set(readable_fields(state, "world")) if grid and grid.size > 1 else set()
        is_global = bool(whole & set(changed.values()))
        if is_global and (local := sorted({*changed.values(), *read.values()} - whole)):
            raise ModelError(
                f"{self.name} changes a field of the whole world, so it cannot also use "
                f"{local[0]!r}, which differs by cell. Use ss.deposit in a rule over 'cells'."
            )
        return Law(found, changed, read, is_global)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        """Hook: as read from its code, whose units are checked too."""
        law = self._law(state, grid)
        reads, writes = law.read.values(), law.changed.values()
        per = "world" if law.is_global else None
        declaration = self._declaration(state, grid, reads, writes, per=per)
        return checked_law(self, declaration, state, grid) if self._has_units else declaration


class _FunctionRates(FromFunction, Rates):
    def __init__(self, function: Any, /, **keywords: Any) -> None:
        self.law = function
        super().__init__(**keywords)


def rates(
    *_misplaced: Any, name: str | None = None, when: str | None = None, **parameters: Any
) -> Callable[[Function], Process]:
    """Make a process of `function(du, u, p)`, which adds to `du` the rates of change in one cell.

    `u.NAME` is a field's value and `u.time` the time since the start, all in SI. Rate laws that
    stand next to each other in a model add up and are integrated together.

    Args:
        name: The process's name and its parameters' owner. By default, the function's name.
        when: A period to which it is confined, such as "1 May to 15 Sep".
        **parameters: What `p` holds: each a number, a quantity such as "0.5 /year", the name of
            a field, or an `ss.Parameter`.
    """
    if _misplaced:
        raise ModelError(
            "ss.rates takes only keywords: write @ss.rates(rate='1 /year') or @ss.rates()."
        )
    for reserved in parameters.keys() & {"function", "subject", "roles"}:
        raise ModelError(f"A law's parameter cannot be called {reserved!r}. Choose another name.")
    return lambda function: _FunctionRates(function, name=name, when=when, **parameters)

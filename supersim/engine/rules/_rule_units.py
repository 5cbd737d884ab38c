"""Check the units of a user's rule or rate law: what its arguments hold, and what verbs take."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from supersim.compiler import verbs
from supersim.compiler.units import (
    ABSOLUTE,
    COLDEST,
    EITHER,
    LENGTH,
    PLAIN,
    TIME,
    Axis,
    Declared,
    Number,
    Refusal,
    ViewUnits,
    agree,
    built_in,
    check_argument,
    check_id,
    check_row,
    declared,
    first_refusal,
    literal,
    multiply,
)
from supersim.core.model import (
    Declaration,
    Field,
    Parameter,
    Process,
    Species,
    State,
    Trait,
    checked,
    extent,
    initial_parameters,
)
from supersim.core.space import Grid
from supersim.core.units import Unit, combined, parse_unit
from supersim.engine.rules._usage import own_state

#: Each function, with its arguments for a given `p`.
Calls = Callable[[ViewUnits], Sequence[tuple[Any, Sequence[ViewUnits]]]]
_ONE = literal(1.0)
_MOST_TEMPERATURES = 6  # of a rule's keywords, whose every reading is tried


def checked_rule(
    rule: Any, declaration: Declaration, state: State, grid: Grid | None
) -> Declaration:
    views = _Views(state, grid, rule.roles)
    me, world = views.row(rule._over, "me"), ViewUnits(views.of_world)
    rules = list(filter(None, (rule.rule_for(state), rule.rule_at_birth(state))))

    def received(name: str) -> Number | None:
        real = rule.roles.get(name, name)
        return views.amount(real, f"got.{name}") if real in state else None

    def calls(p: ViewUnits) -> list[tuple[Any, Sequence[ViewUnits]]]:
        return [
            *((f, (me, p, world)) for f in rules),
            (rule._then, (me, p, ViewUnits(received), world)),
        ]

    return _checked(rule, declaration, calls)


def checked_law(law: Any, declaration: Declaration, state: State, grid: Grid | None) -> Declaration:
    views = _Views(state, grid, law.roles)
    day = parse_unit("day")

    def level(name: str) -> Any:
        if name == "time":  # which a bare number is seldom meant to give in seconds
            return declared("u.time", day)
        real = law._roles.get(name, name)
        return views.held(state[real], f"u.{name}") if real in state else None

    def rate(name: str) -> Number | None:
        if not isinstance(field := state.get(law._roles.get(name, name)), Field):
            return None
        unit = parse_unit(f"({parse_unit(field.unit).change})/day")
        unit = replace(unit, text=f"{parse_unit(field.unit).change}/day")
        return replace(declared(f"du.{name}", unit), declared=Declared(f"du.{name}", unit))

    du, u = ViewUnits(cache(rate)), ViewUnits(cache(level))
    return _checked(law, declaration, lambda p: [(law._function, (du, u, p))])


def _checked(process: Process, declaration: Declaration, calls: Calls) -> Declaration:
    """The declaration, in which a keyword such as "2 degC" is a change if it can only be that."""
    parameters = {
        keyword: checked(
            replace(given, name=given.name or f"{process.parameter_owner}.{keyword}"),
            given.value,
            declaration.readable,
        )
        for keyword, given in declaration.parameters.items()
    }

    def refusal(changes: Sequence[str]) -> Refusal | None:
        def member(name: str) -> Number | None:
            given = parameters.get(name)
            return None if given is None else _parameter(name, given, name in changes)

        found = (first_refusal(*call, _VERBS) for call in calls(ViewUnits(cache(member))))
        return next(filter(None, found), None)

    if (first := refusal(())) is None:
        return declaration
    ambiguous = [
        keyword
        for keyword, parameter in parameters.items()
        if parse_unit(parameter.unit).offset and not isinstance(parameter.value, str)
    ]
    # Alone, as in `p.k * p.temperature`, one could be meant in kelvin as well as in degrees.
    mixed = set(getattr(first.mismatch, "temperatures", ()))
    is_mixed = len(mixed) > 1 or mixed - {f"p.{keyword}" for keyword in ambiguous}
    if is_mixed and len(ambiguous) <= _MOST_TEMPERATURES:
        ways = (way for n in range(len(ambiguous)) for way in combinations(ambiguous, n + 1))
        if len(sound := [way for way in ways if refusal(way) is None]) == 1:
            for keyword in sound[0]:
                change = parse_unit(parameters[keyword].unit).change
                declaration = declaration.with_unit(keyword, change)
            return declaration
    cause = str(first.mismatch)
    for keyword in ambiguous:
        if f"p.{keyword}" in mixed and refusal([keyword]) is None:
            change = f"{parameters[keyword].value:g} {parse_unit(parameters[keyword].unit).change}"
            cause += f" If {keyword} is a change or a spread, write {keyword}={change!r}."
    fault = "mixes up rows and ids" if re.search(r" an? (row|id)\b", cause) else "mixes units"
    return replace(declaration, fault=f"{process.name} {fault}{first.place}\n{cause}")


def is_kelvin_change(given: Parameter) -> bool:
    """Whether a keyword such as "2 K" is too low to be a temperature."""
    if given.value is None or (isinstance(given.value, str) and given.value.isidentifier()):
        return False
    parameter = checked(given, given.value, {})
    return parameter.unit in ("K", "kelvin") and abs(parameter.value) < COLDEST


def _parameter(keyword: str, parameter: Parameter, is_change: bool) -> Number:
    unit = parse_unit(parameter.unit)
    unit = parse_unit(unit.change) if is_change else unit
    usual = None if isinstance(parameter.value, str) else unit.to_si(parameter.value)
    number = declared(f"p.{keyword}", unit, usual=usual)
    return replace(number, shifted=frozenset({number.name})) if is_change else number


class _Views:
    """The members of `me` and `world`, as `RuleViews` makes them."""

    def __init__(self, state: State, grid: Grid | None, roles: Mapping[str, str]) -> None:
        self._state, self._grid, self._roles = state, grid, roles
        self.of_world = cache(self._of_world)

    def held(self, item: Any, name: str) -> Any:
        """A trait, or a field in one cell."""
        if not isinstance(item, Field | Trait):
            return None
        is_whole = getattr(item, "kind", float) is int
        number = declared(name, parse_unit(item.unit), is_stored=True, is_whole=is_whole)
        if number.weights == EITHER and isinstance(item, Field) and _starts_warm(item):
            number = replace(number, weights=ABSOLUTE)
        return ViewUnits(lambda _: None, number) if item.size else number

    def amount(self, name: str, label: str) -> Number:
        item = self._state[name]
        unit = extent(item, self._grid)[1] if isinstance(item, Field) else parse_unit("1")
        return declared(label, unit)

    def row(self, subject: str, label: str) -> ViewUnits:
        own = own_state(subject, self._state, self._grid)

        def member(name: str) -> Any:
            full = f"{label}.{name}"
            if (real := self._roles.get(name, name)) in own:
                return self.held(own[real], full)
            if name.removeprefix("map_") in ("x", "y", "z"):
                return built_in(full, LENGTH, axis=self._axis(name))
            if name in ("id", "parent", "cell", "count", "per_record"):
                return built_in(full, PLAIN, is_id=name in ("id", "parent"))
            return None

        return ViewUnits(cache(member))

    def _axis(self, name: str) -> Axis | None:
        grid = self._grid
        if grid is None or name not in grid.dims:
            return None
        k = grid.dims.index(name)
        origin = grid.origin[::-1][k]
        return Axis(name, origin, grid.shape[k] * grid.cell[k]) if origin else None

    def _of_world(self, name: str) -> Any:
        label, name = f"world.{name}", self._roles.get(name, name)
        if (item := self._state.get(name)) is not None:
            total = self.amount(name, f"{label}.total")
            is_species = isinstance(item, Species)
            return ViewUnits(
                {"total": replace(total, weights=None) if total.shifted else total}.get,
                self.row(name, f"{label}[...]") if is_species else self.held(item, label),
                name if is_species else "",
                self.amount(name, f"an amount of {name}"),
            )
        if name == "cell_size":
            axes = len(self._grid.shape) if self._grid else 2
            return built_in(label, combined(PLAIN, LENGTH, axes))
        return built_in(label, _WORLD[name]) if name in _WORLD else None


def _starts_warm(field: Field) -> bool:
    """Whether a field in kelvin starts too high to be a difference."""
    unit: Unit = parse_unit(field.unit)
    starts = [checked(p, p.value, {}).value for p in initial_parameters(field).values()]
    return unit.to_si(starts[0] if starts else np.nanmean(field.initial)) >= COLDEST


_WORLD = {
    **dict.fromkeys(("time", "dt"), TIME),
    **dict.fromkeys(("year", "day_of_year"), PLAIN),
    **dict.fromkeys(("dx", "dy", "dz", "width", "height", "depth"), LENGTH),
}


def _need(verb: str, dimension: Any, **arguments: Any) -> None:
    for name, value in arguments.items():
        if isinstance(value, Number):
            check_argument(built_in(f"the {name} of ss.{verb}", dimension), value)


def _draw(verb: str, **arguments: Any) -> Number:
    _need(verb, PLAIN, **arguments)
    is_bare = all(getattr(value, "is_bare", False) for value in arguments.values())
    return Number(is_bare=is_bare, has_literal=is_bare and bool(arguments))


def _gamma(me: Any, shape: Any, scale: Any = _ONE) -> Number:
    return multiply(_draw("gamma", shape=shape), scale)


def _von_mises(me: Any, mean: Any, kappa: Any) -> Number:
    _need("von_mises", PLAIN, mean=mean, kappa=kappa)
    return Number()  # not bare, since an angle is in radians whatever its arguments


def _choice(me: Any, weights: Any) -> Number:
    known = [w for w in weights if isinstance(w, Number)] if isinstance(weights, tuple) else []
    for weight in known[1:]:
        known[0] = agree(known[0], weight, "It weighs {} against {}.")
    return _draw("choice")


def _request(me: Any, field: ViewUnits, amount: Number) -> None:
    if field.amount is not None:
        check_argument(field.amount, amount)


def _catch(
    me: Any, prey: ViewUnits, reach: Any, first: Any = None, number: Any = None, at: Any = None
) -> None:
    _need("catch", LENGTH, reach=reach)
    _need("catch", PLAIN, number=number)
    if isinstance(first, Number):
        check_row(first, prey.species)


def _nearest(me: Any, species: ViewUnits, radius: Any = None) -> Number:
    _need("nearest", LENGTH, radius=radius)
    return Number(row_of=species.species)


def _neighbours(me: Any, species: ViewUnits, radius: Any) -> tuple[Number]:
    _need("neighbours", LENGTH, radius=radius)
    return (Number(row_of=species.species),)


def _find(species: ViewUnits, id: Number) -> Number:
    check_id(id)
    return Number(row_of=species.species)


_GAP = built_in("", LENGTH)
_VERBS: dict[Any, Callable[..., Any]] = {
    verbs.uniform: lambda me: _draw("uniform"),
    verbs.normal: lambda me: _draw("normal"),
    verbs.integer: lambda me, n: _draw("integer", n=n),
    verbs.poisson: lambda me, mean: _draw("poisson", mean=mean),
    verbs.binomial: lambda me, n, chance: _draw("binomial", n=n, chance=chance),
    verbs.negative_binomial: lambda me, mean, dispersion: _draw(
        "negative_binomial", mean=mean, dispersion=dispersion
    ),
    verbs.beta: lambda me, a, b: _draw("beta", a=a, b=b),
    verbs.gamma: _gamma,
    verbs.von_mises: _von_mises,
    verbs.choice: _choice,
    verbs.exponential: lambda me, rate: multiply(Number(is_bare=True), rate, -1),
    verbs.move: lambda me, dx, dy, dz=None: _need("move", LENGTH, dx=dx, dy=dy, dz=dz),
    verbs.move_toward: lambda me, other, length: _need("move_toward", LENGTH, length=length),
    verbs.move_away: lambda me, other, length: _need("move_away", LENGTH, length=length),
    verbs.climb: lambda me, field: None,
    verbs.nearest: _nearest,
    verbs.neighbours: _neighbours,
    verbs.count: lambda me, source: replace(source.amount, name="ss.count(...)"),
    verbs.find: _find,
    verbs.offset: lambda me, other: (_GAP,) * 3,
    verbs.distance: lambda me, other: _GAP,
    verbs.beside: lambda me, east, north, up=None: _draw("beside", east=east, north=north, up=up),
    **dict.fromkeys((verbs.eat, verbs.seize, verbs.deposit), _request),
    verbs.hunt: lambda me, prey, number=None, at=None: _request(me, prey, number or literal(1)),
    verbs.catch: _catch,
    verbs.give_birth: lambda me, young=None: _need("give_birth", PLAIN, young=young),
    verbs.die: lambda me, chance=None: _need("die", PLAIN, chance=chance),
    verbs.ratio: lambda part, whole: multiply(part, whole, -1),
}

"""Follow values through a function and its helpers, on Numba's reading of their bytecode.

A value is a `Number`, a `ViewUnits`, a `Function`, a tuple of values, or any other object.
None is one of which nothing is known. It is taken to fit what it is added to or stands in for.
"""

from __future__ import annotations

import inspect
import linecache
import math
import operator
import types
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from supersim.compiler._numba_internals import python_function, untyped_blocks
from supersim.compiler.units._agreement import check_cell, check_row, check_store, is_negligible
from supersim.compiler.units._functions import (
    FUNCTIONS,
    Signature,
    as_value,
    leaves,
    of_plain_numbers,
)
from supersim.compiler.units._operators import COMPARISONS, beside_unknown, either
from supersim.compiler.units._values import Mismatch, Number, ViewUnits, arbitrary, literal
from supersim.core import ModelError, is_library, look_up

_MOST_SWEEPS = 8
_MOST_DEPTH = 24
_FAILED = object()  # the outcome of a line that was refused, which yields to any other value

Variables = dict[str, Any]


@dataclass(frozen=True)
class Function:
    code: types.CodeType
    scope: Mapping[str, Any] = field(compare=False)
    closure: tuple[Any, ...] = ()
    defaults: tuple[Any, ...] = ()
    keyword_defaults: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Refusal:
    #: Such as ", at model.py, line 3:" and that line.
    place: str
    mismatch: Exception


@dataclass(frozen=True)
class _Clash:
    """A variable that two branches left in different units, which matters only if it is used."""

    cause: str
    temperatures: frozenset[str]


def first_refusal(
    function: Any, arguments: Sequence[Any], verbs: Mapping[Any, Signature]
) -> Refusal | None:
    """`verbs` holds, for SuperSim's own functions, what they make of their arguments."""
    inference = _Inference({**FUNCTIONS, **verbs})
    inference.call(function, list(arguments), {})
    return next(iter(inference.refusals), None)


@lru_cache(maxsize=1024)
def _blocks(code: types.CodeType) -> list[Any]:
    """Globals are left out, to be looked up by name. Unreadable code has no blocks."""
    cells = tuple(types.CellType(None) for _ in code.co_freevars)
    try:
        return untyped_blocks(types.FunctionType(code, {"__name__": ""}, closure=cells))
    except (NumbaError, UnsupportedBytecodeError):  # the compiler reports that, with a remedy
        return []


def _joined(a: Any, b: Any, at_loop: bool = False) -> Any:
    if a is b or b is _FAILED:
        return a
    if a is _FAILED or isinstance(b, _Clash):
        return b
    if isinstance(a, Number) and isinstance(b, Number):
        if a.weights != b.weights and (at_loop or a.is_free or b.is_free):  # a running sum
            a, b = replace(a, weights=None), replace(b, weights=None)
        if a.is_guarded != b.is_guarded and a.dimension != b.dimension:
            return a if a.is_guarded else b  # the other is zero, since the divisor is
        try:
            return either(a, b, "A value here is {} or {}, depending on the branch taken.")
        except Mismatch as mismatch:
            return _Clash(str(mismatch), mismatch.temperatures)
    if (a is None or b is None) and not isinstance(a, _Clash):
        return beside_unknown(b if a is None else a)
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple.__new__(type(a), [_joined(x, y, at_loop) for x, y in zip(a, b, strict=True)])
    return a if isinstance(a, _Clash) or (isinstance(a, Function | str) and a == b) else None


def _sampled(value: Any, name: str) -> Any:
    if isinstance(value, Number) and value.constant is None and not math.isfinite(value.sample):
        return replace(value, sample=arbitrary(name))
    return value


def _item(container: Any, index: Any) -> Any:
    """What indexing gives. With no index, what a loop does."""
    if isinstance(container, ViewUnits):
        if isinstance(index, Number) and container.species:
            check_row(index, container.species)
        elif isinstance(index, Number) and container.amount:
            check_cell(index)
        return container.item
    if not (isinstance(container, tuple) and container):
        return None
    if isinstance(index, Number) and index.constant in range(-len(container), len(container)):
        return container[int(index.sample)]
    if isinstance(index, slice):
        return container[index] or container  # an array is held as one item
    if isinstance(index, tuple):  # of an array
        return reduce(_item, index, container)
    return reduce(_joined, container)


class _Inference:
    def __init__(self, signatures: Mapping[Any, Signature]) -> None:
        self.signatures = signatures
        self.refusals: list[Refusal] = []
        self._callers: list[types.CodeType] = []
        self._outcomes: dict[Any, tuple[Any, list[Refusal]]] = {}
        #: The samples of the values that were compared with zero.
        self._tested: set[float] = set()

    def call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        function = python_function(function)
        if isinstance(function, Function):
            return self._run(function, arguments, keywords)
        if isinstance(function, partial):
            return self.call(function.func, [*function.args, *arguments], keywords)
        if not callable(function):
            return None
        if isinstance(function, Hashable) and function in self.signatures:
            return self._apply(self.signatures[function], arguments, keywords)
        if isinstance(function, type) and issubclass(function, tuple):
            fields = getattr(function, "_fields", ())[len(arguments) :]
            return tuple.__new__(function, [*arguments, *map(keywords.get, fields)])
        if function is enumerate and arguments:
            return ((Number(is_bare=True), _item(arguments[0], None)),)
        if function is zip:
            return (tuple(_item(argument, None) for argument in arguments),)
        if isinstance(function, np.ufunc) or getattr(function, "__module__", "") == "math":
            return self._apply(of_plain_numbers, [function, *arguments], {})
        if not isinstance(function, types.FunctionType) or is_library(function):
            return None
        own = Function(
            function.__code__,
            function.__globals__,
            tuple(as_value(look_up(function, n, True), n) for n in function.__code__.co_freevars),
            as_value(function.__defaults__ or (), "a default"),
            tuple((k, as_value(v, k)) for k, v in (function.__kwdefaults__ or {}).items()),
        )
        return self._run(own, arguments, keywords)

    def _apply(self, signature: Signature, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        for argument in leaves((*arguments, *keywords.values())):
            if argument is _FAILED:
                return _FAILED
            if isinstance(argument, _Clash):
                raise Mismatch(argument.cause, argument.temperatures)
        try:
            return signature(*arguments, **keywords)
        except (AttributeError, TypeError):  # it was given what is unknown, or will not compile
            return None

    def _run(self, function: Function, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """A helper is read once for the same arguments, however many loops surround its call."""
        if len(self._callers) > _MOST_DEPTH or self._callers.count(function.code) > 1:
            return None
        key = function, id(function.scope), tuple(arguments), tuple(keywords.items())
        try:
            outcome = self._outcomes.get(key)
        except TypeError:  # it holds a list or the like
            return self._read(function, arguments, keywords)
        if outcome:
            self.refusals += outcome[1]
        else:
            earlier, returned = len(self.refusals), self._read(function, arguments, keywords)
            outcome = self._outcomes[key] = returned, self.refusals[earlier:]
        return outcome[0]

    def _operate(self, function: Any, operands: list[Any]) -> Any:
        numbers = [x for x in operands if isinstance(x, Number)]
        made = self.call(function, operands, {})
        if function in (operator.add, operator.sub) and None in operands and numbers:
            return beside_unknown(numbers[0])
        if function in COMPARISONS and len(numbers) == 2:
            self._tested |= {a.sample for a, b in (numbers, numbers[::-1]) if is_negligible(b, a)}
        is_quotient = function is operator.truediv and isinstance(made, Number)
        if is_quotient and len(numbers) == 2 and numbers[1].dimension:
            return replace(made, is_guarded=made.is_guarded or numbers[1].sample in self._tested)
        return made

    def _read(self, function: Function, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        code, blocks = function.code, _blocks(function.code)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        positional = names[: code.co_argcount]
        given = dict(zip(positional[::-1], function.defaults[::-1], strict=False))
        given |= dict([*function.keyword_defaults, *zip(positional, arguments, strict=False)])
        if code.co_flags & inspect.CO_VARARGS:
            given[code.co_varnames[len(names)]] = tuple(arguments[len(positional) :])
        given |= keywords

        earlier, returned = len(self.refusals), None
        ends: dict[int, tuple[Variables, list[int]]] = {}
        self._callers.append(code)
        for _ in range(_MOST_SWEEPS):
            del self.refusals[earlier:]
            before, returned, seen, has_loop = dict(ends), _FAILED, set(), False
            for label, statements, sources, live in blocks:
                seen.add(label)
                is_loop = label in sources or not seen.issuperset(sources)
                has_loop |= is_loop
                ways = [ends[s][0] for s in sources if s in ends and label in ends[s][1]]
                if sources and not ways:
                    continue
                variables = _merged(ways, live, label, is_loop)
                for statement in statements[:-1]:
                    self._execute(statement, function, given, variables)
                ends[label] = variables, _targets(statements[-1], variables)
                if isinstance(statements[-1], ir.Return):
                    returned = _joined(returned, variables.get(statements[-1].value.name))
            if not has_loop or ends == before:
                break
        self._callers.pop()
        return returned if blocks and not code.co_flags & inspect.CO_GENERATOR else None

    def _execute(
        self, statement: Any, function: Function, given: Variables, variables: Variables
    ) -> None:
        try:
            if isinstance(statement, ir.Assign):
                value = self._evaluate(statement.value, function, given, variables)
                variables[statement.target.name] = _sampled(value, statement.target.name)
            elif isinstance(statement, ir.SetAttr | ir.SetItem | ir.StaticSetItem):
                self._store(statement, variables)
        except (Mismatch, ModelError) as mismatch:
            file, line = function.code.co_filename, statement.loc.line
            source = linecache.getline(file, line, dict(function.scope)).strip()
            place = f", at {file}, line {line}:\n    {source}".rstrip(": \n")
            self.refusals.append(Refusal(place, mismatch))
            if isinstance(statement, ir.Assign):
                variables[statement.target.name] = _FAILED

    def _store(self, statement: Any, variables: Variables) -> None:
        owner, value = variables.get(statement.target.name), variables.get(statement.value.name)
        if isinstance(owner, ViewUnits):
            is_member = isinstance(statement, ir.SetAttr)
            target = owner.member(statement.attr) if is_member else owner.item
            self._apply(check_store, [target, value], {})
            if is_member and isinstance(target, Number):  # until the rule ends, a row still holds
                kept = value if isinstance(value, Number) else Number()
                variables[target.name] = replace(target, row_of=kept.row_of, is_id=kept.is_id)
        elif isinstance(owner, tuple):  # a list or an array, whose items may now differ in unit
            variables[statement.target.name] = None

    def _evaluate(
        self, source: Any, function: Function, given: Variables, variables: Variables
    ) -> Any:
        def value(variable: Any) -> Any:
            return variables.get(variable.name) if variable is not None else None

        if isinstance(source, ir.Var):
            return value(source)
        if isinstance(source, ir.Arg):
            return given.get(source.name)
        if isinstance(source, ir.FreeVar):
            return _item(function.closure, literal(source.index))
        if isinstance(source, ir.Global) and source.name in function.scope:
            return as_value(function.scope[source.name], source.name)
        if isinstance(source, ir.Const | ir.Global):
            return as_value(source.value, "")
        match getattr(source, "op", None):
            case "binop" | "inplace_binop" | "unary":
                called = source.immutable_fn if source.op == "inplace_binop" else source.fn
                operands = [source.value] if source.op == "unary" else [source.lhs, source.rhs]
                return self._operate(called, [value(operand) for operand in operands])
            case "call":
                rest = value(source.vararg) if source.vararg else ()
                if not isinstance(rest, tuple):
                    return None
                keywords = {name: value(variable) for name, variable in source.kws}
                return self.call(value(source.func), [*map(value, source.args), *rest], keywords)
            case "getattr":
                found = _member(value(source.value), source.attr)
                return variables.get(found.name, found) if isinstance(found, Number) else found
            case "getitem":
                return _item(value(source.value), value(source.index))
            case "static_getitem":
                return _item(value(source.value), as_value(source.index, ""))
            case "build_tuple" | "build_list":
                return tuple(map(value, source.items))
            case "cast" | "getiter" | "iternext" | "exhaust_iter":
                return value(source.value)
            case "pair_first":
                return _item(value(source.value), None)
            case "make_function":
                closure, defaults = value(source.closure), source.defaults
                if isinstance(defaults, ir.Var):
                    defaults = value(defaults)
                else:
                    defaults = tuple(map(value, defaults or ()))
                return Function(source.code, function.scope, closure or (), defaults or ())
        return None


def _member(owner: Any, name: str) -> Any:
    if isinstance(owner, ViewUnits):
        return owner.member(name)
    if isinstance(owner, tuple):
        if name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if name in ("sum", "mean", "max", "min"):
            return partial(getattr(np, name), owner)
        return {"size": Number(is_bare=True), "shape": (Number(is_bare=True),)}.get(name)
    if isinstance(owner, Number):
        return owner if name in ("value", "real") else None
    is_constant = isinstance(owner, types.ModuleType | type)
    return as_value(getattr(owner, name, None), name) if is_constant else None


def _merged(ways: list[Variables], live: set[str], label: int, at_loop: bool) -> Variables:
    """The live variables where these ways meet, and the traits that all of them have set."""
    merged: Variables = {}
    for way in ways:
        for name, value in way.items():
            is_kept = name in live or (name.startswith("me.") and all(name in w for w in ways))
            if is_kept and (old := merged.setdefault(name, value)) is not value:
                merged[name] = _sampled(_joined(old, value, at_loop), f"{label}{name}")
    return merged


def _targets(terminator: Any, variables: Variables) -> list[int]:
    if isinstance(terminator, ir.Branch):
        condition = variables.get(terminator.cond.name)
        if isinstance(condition, Number) and condition.constant is not None:
            return [terminator.truebr if condition.constant else terminator.falsebr]
    return terminator.get_targets()

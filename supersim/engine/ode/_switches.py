"""Where a rate law may switch, found by running it on symbols along each of its branches.

A *switch* is a whole number that the law implies: the outcome of a comparison, the quotient of a
`%`, the sign of what is squared, the quarter of a sine's period. While no switch changes, each
function in the law is smooth and monotonic in its argument, so it cannot hide a short event.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial, reduce
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from supersim.compiler import python_function
from supersim.core import is_library
from supersim.core.units import magnitude, unit
from supersim.engine.ode._python_laws import substituted

#: The first five are inputs.
TIME, STATE, FIELD, PARAMETER, CONSTANT, ADD, TIMES, OVER, POWER, LESS, MOST = range(11)
FLOOR, SINE, EXP, LOG, UNKNOWN = range(11, 16)
_MOST_RUNS, _MOST_BRANCHES = 500, 2000
_STEEP = 4.0  # beyond this argument, either way, an exponential's pulse or front is nearly over
#: The input, as (kind, name), behind each name of `u` or of `p`.
Names = Mapping[str, tuple[int, str]]


class Trace:
    """The values of one law, each as an operation on two earlier ones or as an input."""

    def __init__(
        self, function: Callable[..., None], changed: Iterable[str], read: Names, parameters: Names
    ) -> None:
        self.values: dict[tuple[int, Any, Any], Symbol] = {}
        self.switches: set[Symbol] = set()
        u, p = (
            SimpleNamespace(**{name: self.value(*source) for name, source in inputs.items()})
            for inputs in ({**read, "time": (TIME, "")}, parameters)
        )
        law, self._met = _on_symbols(function, {}), set[Symbol]()
        self._paths: list[dict[Symbol, bool]] = [{}]
        for _ in range(_MOST_RUNS):
            if self._paths:
                self._path, self._branches = self._paths.pop(0), 0
                # A path may be one that no numbers lead to. The solver reports a real mistake.
                with suppress(Exception), np.errstate(all="ignore"):
                    law(SimpleNamespace(**dict.fromkeys(changed, 0.0)), u, p)

    def value(self, kind: int, a: Any, b: Any = None) -> Symbol:
        if kind > CONSTANT:
            a, b = self.symbol(a), self.symbol(a if b is None else b)
        key = (kind, a.place, b.place) if kind > CONSTANT else (kind, a, b)
        if key not in self.values:
            self.values[key] = Symbol(self, len(self.values), kind, a, b)
        return self.values[key]

    def symbol(self, x: Any) -> Symbol:
        return x if isinstance(x, Symbol) else self.value(CONSTANT, float(x))

    def branch(self, test: Symbol) -> bool:
        """True when first met. Another run then takes the other way."""
        self._branches += 1
        if self._branches > _MOST_BRANCHES:
            raise RecursionError
        if test not in self._met:
            self._met.add(test)
            self._paths.append(self._path | {test: False})
        return self._path.setdefault(test, True)


class Symbol:
    """A number of a law, for any inputs.

    Attributes:
        sources: The inputs that change, of those that it depends on: TIME, fields or UNKNOWN.
        turns: The switches at which it may turn back. They count once something sharpens it.
    """

    def __init__(self, trace: Trace, place: int, kind: int, a: Any, b: Any) -> None:
        self.trace, self.place, self.kind, self.a, self.b = trace, place, kind, a, b
        own = {a} if kind == STATE else {kind} & {TIME, UNKNOWN}
        self.sources: set[Any] = own | a.sources | b.sources if kind > CONSTANT else own
        self.turns: set[Symbol] = a.turns | b.turns if kind in (ADD, TIMES, OVER, MOST) else set()
        self.is_signed: bool = kind in (ADD, LOG, SINE) or (
            kind in (TIMES, OVER) and (a.is_signed or (b.is_signed and kind == TIMES))
        )

    def __hash__(self) -> int:
        return self.place

    def __bool__(self) -> bool:
        return self.trace.branch(self)

    def __index__(self) -> int:
        _floor(self)
        return 0

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        if any(np.ndim(x) for x in inputs if not isinstance(x, Symbol)):
            boxed = (np.array(x, object) for x in inputs)
            return np.frompyfunc(partial(_apply, ufunc), len(inputs), 1)(*boxed)
        return _apply(ufunc, *inputs)


def _value(kind: int, a: Any, b: Any = None) -> Any:
    return (a if isinstance(a, Symbol) else b).trace.value(kind, a, b)


def _sharpened(x: Symbol, *switches: Symbol) -> Any:
    x.trace.switches.update(x.a.turns, x.b.turns, switches)
    return x


def _signs(*factors: Symbol) -> set[Symbol]:
    return {_value(LESS, x, 0.0) for x in factors if x.is_signed}


def _times(a: Any, b: Any) -> Any:
    x = _value(TIMES, a, b)
    if x.a.sources & x.b.sources:
        x.turns |= _signs(x.a, x.b)
        x.trace.switches.update(turn for turn in x.turns if turn.sources == {TIME})
    return x


def _over(a: Any, b: Any) -> Any:
    x = _value(OVER, a, b)
    x.trace.switches.update(x.b.turns)
    return x


def _power(a: Any, b: Any) -> Any:
    x = _value(POWER, a, b)
    if x.b.sources and not x.a.sources:
        return _exp(x.b * _value(LOG, x.a))
    x.turns = x.a.turns | _signs(x.a)
    return _sharpened(x, *x.turns, _value(LESS, 1.0, x.a)) if x.sources == {TIME} else x


def _less(a: Any, b: Any) -> Any:
    return _sharpened(x := _value(LESS, a, b), x)


def _most(a: Any, b: Any) -> Any:
    return _sharpened(_value(MOST, a, b), _value(LESS, a, b))


def _greater(a: Any, b: Any) -> Any:
    return _apply(max, a, b)


def _floor(a: Any) -> Any:
    return _sharpened(x := _value(FLOOR, a), x)


def _sine(a: Any) -> Any:
    x = _value(SINE, a)
    x.turns = a.turns | {_value(FLOOR, a * (2 / math.pi))}
    return x


def _exp(a: Any) -> Any:
    levels = (-_STEEP, 0.0, _STEEP) if a.turns or a.is_signed or a.sources == {TIME} else ()
    return _sharpened(_value(EXP, a), *(_value(LESS, level, a) for level in levels))


def _interpolated(x: Any, knots: Any, values: Any) -> Any:
    slopes = np.diff(np.diff(values) / np.diff(knots), prepend=0, append=0)
    return values[0] + sum(s * _most(x - knot, 0.0) for s, knot in zip(slopes, knots, strict=True))


#: By the names that Python, `math` and NumPy give them.
_NAMED: dict[str, Callable[..., Any]] = {
    "add": partial(_value, ADD),
    "sub subtract": lambda a, b: a + -1.0 * b,
    "neg negative": lambda a: a * -1.0,
    "pos positive float": lambda a: a,
    "mul multiply and bitwise_and logical_and": _times,
    "truediv divide": _over,
    "floordiv floor_divide": lambda a, b: _floor(a / b),
    "mod remainder": lambda a, b: a - b * _floor(a / b),
    "fmod": lambda a, b: a - b * _FUNCTIONS["int"](a / b),
    "divmod": lambda a, b: (a // b, a % b),
    "pow power float_power": _power,
    "square": lambda a: a * a,
    "sqrt": lambda a: a**0.5,
    "lt less": _less,
    "gt greater": lambda a, b: _less(b, a),
    "le less_equal": lambda a, b: 1.0 - _less(b, a),
    "ge greater_equal": lambda a, b: 1.0 - _less(a, b),
    "eq equal": lambda a, b: 1.0 - _less(a, b) - _less(b, a),
    "ne not_equal": lambda a, b: _less(a, b) + _less(b, a),
    "invert logical_not": lambda a: 1.0 - a,
    "or bitwise_or logical_or": partial(_value, MOST),
    "max maximum fmax": lambda *xs: _most(*xs) if len(xs) == 2 else reduce(_greater, xs),
    "min minimum fmin": lambda *xs: -_FUNCTIONS["max"](*(-x for x in xs)),
    "abs absolute fabs": lambda a: _most(a, -a),
    "clip": lambda a, low, high: -_most(-_greater(a, low), -high),
    "sign": lambda a: _less(0.0, a) - _less(a, 0.0),
    "heaviside": lambda a, _: _less(0.0, a),
    "where": lambda test, a, b: a if test else b,
    "interp": _interpolated,
    "floor": _floor,
    "ceil": lambda a: -_floor(-a),
    "round rint": lambda a: _floor(a + 0.5),
    "int trunc": lambda a: _floor(abs(a)) * (1.0 - 2.0 * _less(a, 0.0)),
    "sin": _sine,
    "cos": lambda a: _sine(a + math.pi / 2),
    "exp": _exp,
    "expm1": lambda a: _exp(a) - 1.0,
    "cosh": lambda a: (_exp(a) + _exp(-a)) / 2.0,
    "tanh": lambda a: 1.0 - 2.0 / (_exp(2.0 * a) + 1.0),
    "log": lambda a, base=math.e: _sharpened(_value(LOG, a)) / math.log(base),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: function for names, function in _NAMED.items() for name in names.split()
}

for _name in "add sub mul truediv floordiv mod divmod pow and or".split():
    _function = _FUNCTIONS[_name]
    setattr(Symbol, f"__{_name}__", lambda a, b, f=_function: _operated(f, a, b))
    setattr(Symbol, f"__r{_name}__", lambda a, b, f=_function: f(b, a))
for _name in "lt gt le ge eq ne".split():
    setattr(Symbol, f"__{_name}__", lambda a, b, f=_FUNCTIONS[_name]: _operated(f, a, b))
for _name in "neg pos abs invert round".split():
    setattr(Symbol, f"__{_name}__", lambda a, f=_FUNCTIONS[_name]: f(a))


def _operated(function: Callable[..., Any], a: Symbol, b: Any) -> Any:
    return NotImplemented if isinstance(b, np.ndarray) else function(a, b)


def _apply(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """A library's function, of numbers or symbols. An unknown one is taken to turn at 0."""
    symbols = [x for x in arguments if isinstance(x, Symbol)]
    if not symbols:
        return function(*arguments, **keywords)
    if function.__name__ in _FUNCTIONS and not keywords:
        return _FUNCTIONS[function.__name__](*arguments)
    return _sharpened(_value(UNKNOWN, symbols[0], symbols[-1]), *_signs(*symbols))


class _Module:
    def __init__(self, module: ModuleType, copies: dict[Any, Any]) -> None:
        self._module, self._copies = module, copies

    def __getattr__(self, name: str) -> Any:
        return _on_symbols(getattr(self._module, name), self._copies)


def _on_symbols(value: Any, copies: dict[Any, Any]) -> Any:
    """What a law's global stands for in a trace: `math` takes only floats, so it is replaced."""
    value = python_function(value)
    if isinstance(value, ModuleType):
        return _Module(value, copies)
    if not callable(value) or value in (unit, magnitude):
        return value
    if not isinstance(value, FunctionType) or is_library(value):
        is_known = getattr(value, "__name__", "") in _FUNCTIONS
        is_mathematical = is_known or getattr(value, "__module__", "") == "math"
        return partial(_apply, value) if is_mathematical else value
    return substituted(value, _on_symbols, copies)

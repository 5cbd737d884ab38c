"""The units of constants, and those that Python's, `math`'s and NumPy's functions take and give."""

import enum
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np

from supersim.compiler.units import _operators as ops
from supersim.compiler.units._agreement import agree, check_argument, in_si, on_scale
from supersim.compiler.units._values import (
    ABSOLUTE,
    DIFFERENCE,
    EITHER,
    TEMPERATURE,
    Mismatch,
    Number,
    declared,
    literal,
)
from supersim.core.units import Quantity, holds_quantities, magnitude, parse_unit, unit

Signature = Callable[..., Any]


def _quantity(value: Quantity, name: str) -> Number:
    number = float(value)
    return declared(name, value.unit, constant=number, usual=number, sample=number)


def as_value(value: Any, name: str) -> Any:
    """An object of the user's program, as a value."""
    if isinstance(value, Quantity):
        return _quantity(value, name)
    if isinstance(value, enum.Enum):
        return as_value(value.value, name)
    if isinstance(value, float):
        return replace(literal(float(value)), is_float=True)
    if isinstance(value, Real | np.bool_):
        return literal(math.inf if isinstance(value, int) and abs(value) > 1e308 else float(value))
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf" or holds_quantities(value):
            return None
        any_number = Number(is_bare=True, has_literal=True, factor=2.0)
        item: Any = any_number if value.any() else literal(0)
        return reduce(lambda inner, _: (inner,), range(value.ndim), item)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [as_value(item, name) for item in value])
    return value


def _text(text: Any, function: str) -> str:
    if not isinstance(text, str):
        raise Mismatch(f"{function} needs its unit written out, as in 'km'.")
    return text


def _unit(text: Any) -> Number:
    value = unit(_text(text, "ss.unit"))
    return _quantity(value, f"ss.unit({text!r})") if isinstance(value, Quantity) else literal(value)


def _magnitude(value: Any, unit: Any) -> Number:
    named = parse_unit(_text(unit, "ss.magnitude"), "ss.magnitude")
    if isinstance(value, Number):
        is_absolute = named.dimension == TEMPERATURE and "delta_" not in named.text
        if named.offset and value.weights == DIFFERENCE:
            raise Mismatch(f"It is a difference of temperatures, so ask for {named.change!r}.")
        if is_absolute:
            on_scale(value, ABSOLUTE if named.offset else EITHER)
            value = replace(value, weights=DIFFERENCE, shifted=frozenset())
        check_argument(Number(named.dimension, "the value of ss.magnitude"), value)
    return Number(is_bare=True, usual=math.inf)


def leaves(value: Any) -> list[Any]:
    """All that a tuple or an array holds, so that `max(a, b)` and `max((a, b))` are the same."""
    return [x for item in value for x in leaves(item)] if isinstance(value, tuple) else [value]


def _extreme(*values: Any, is_cap: bool = False) -> Number | None:
    numbers = [x for x in leaves(values) if isinstance(x, Number)]
    is_known = len(numbers) == len(leaves(values))
    if is_cap and any(x.scale != 1 for x in numbers):  # min(1, share)
        numbers = [x for x in numbers if not (x.is_bare and x.constant == 1)]
    extreme = reduce(ops.either, numbers) if numbers else None
    return extreme if is_known else ops.beside_unknown(extreme)


def _position(table: Any, value: Any, *_: Any, **side: Any) -> Number:
    _extreme(table, value)
    return _truth()


def _interpolated(value: Any, table: Any, values: Any) -> Number | None:
    _position(table, value)
    return _extreme(values)


def _lengths(function: Signature, *numbers: Number) -> Number:
    like = reduce(partial(agree, action="It combines {} with {}."), numbers)
    return ops.result(function, *numbers, like=replace(on_scale(like, DIFFERENCE), axis=None))


def _angle(y: Number, x: Number) -> Number:
    _lengths(math.hypot, y, x)
    return ops.result(math.atan2, y, x)


def _size(number: Number, *signs: Number) -> Number:
    return ops.as_identifier(ops.result(abs, number, like=on_scale(number, DIFFERENCE)), number)


def _radians(number: Number) -> Number:
    angle = ops.result(math.radians, ops.plain(in_si(number, "converts"), "degrees"))
    return replace(angle, is_bare=False, has_literal=False)


def _degrees(number: Number) -> Number:
    return Number(is_bare=True, has_literal=bool(ops.plain(number, "an angle")))


def _root(n: float) -> Signature:
    return lambda number: ops.power(number, literal(n))


def _truth(*numbers: Any) -> Number:
    return Number(is_bare=True)


def _is_true(value: Any) -> Number:
    return ops.result(bool, value) if value.constant is not None else _truth()


def _sign(number: Number) -> Number:
    return _truth(on_scale(number, DIFFERENCE))


def _is_close(a: Number, b: Number, *tolerances: Any, **named: Any) -> Number:
    if tolerance := named.get("abs_tol") or named.get("atol"):
        agree(a, tolerance, "It compares {} to within {}.")
    return ops.compare(a, b)


def _range(*limits: Number) -> tuple[Number]:
    for limit in limits:
        ops.plain(limit, "a limit of range")
    return (ops.result(lambda *_: math.nan, *limits),)


def _total(numbers: Any, start: Number | None = None) -> Number:
    return reduce(ops.add, leaves(numbers), start or literal(0.0))


def of_plain_numbers(function: Signature, *numbers: Number) -> Number:
    """Any other function of `math` or NumPy, such as `sin`."""
    for number in numbers:
        ops.plain(number, f"the argument of {function.__name__}")
    with np.errstate(all="ignore"):
        return ops.result(function, *numbers)


_UFUNCS: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.negative: operator.neg,
    np.positive: operator.pos,
    **dict.fromkeys((np.mod, np.fmod, math.fmod, math.remainder), operator.mod),
    **dict.fromkeys((np.power, np.float_power, math.pow, pow), operator.pow),
    **dict.fromkeys((np.less, np.less_equal), operator.lt),
    **dict.fromkeys((np.greater, np.greater_equal), operator.gt),
    **dict.fromkeys((np.equal, np.not_equal), operator.eq),
}
_ROUNDINGS = (int, round, math.floor, math.ceil, math.trunc, np.floor, np.ceil, np.trunc, np.rint)
_TESTS = (math.isnan, math.isinf, math.isfinite, np.isnan, np.isinf, np.isfinite, np.bool_)

FUNCTIONS: dict[Any, Signature] = {
    unit: _unit,
    magnitude: _magnitude,
    **ops.OPERATORS,
    **{function: ops.OPERATORS[same] for function, same in _UFUNCS.items()},
    **{f: partial(ops.rounded, f) for f in (*_ROUNDINGS, np.round, np.int64, np.int32)},
    **dict.fromkeys((*_TESTS, np.logical_and, np.logical_or, np.logical_not, len), _truth),
    **dict.fromkeys((float, np.float64, np.float32), lambda number: number),
    **dict.fromkeys((abs, math.fabs, np.abs, np.fabs, math.copysign, np.copysign), _size),
    **dict.fromkeys((max, np.maximum, np.fmax, np.max, np.min, np.mean, np.median), _extreme),
    **dict.fromkeys((min, np.minimum, np.fmin), partial(_extreme, is_cap=True)),
    **dict.fromkeys((math.sqrt, np.sqrt), _root(0.5)),
    **dict.fromkeys((math.cbrt, np.cbrt), _root(1 / 3)),
    **dict.fromkeys((math.exp, np.exp), ops.exp),
    **dict.fromkeys((math.log, np.log), ops.log),
    **dict.fromkeys((math.log10, np.log10), partial(ops.log, base=literal(10))),
    **dict.fromkeys((math.log2, np.log2), partial(ops.log, base=literal(2))),
    **dict.fromkeys((math.hypot, np.hypot), partial(_lengths, math.hypot)),
    **dict.fromkeys((math.atan2, np.arctan2), _angle),
    **dict.fromkeys((math.radians, np.radians, np.deg2rad), _radians),
    **dict.fromkeys((math.degrees, np.degrees, np.rad2deg), _degrees),
    **dict.fromkeys((math.isclose, np.isclose), _is_close),
    **dict.fromkeys((np.sign, np.signbit), _sign),
    **dict.fromkeys((sum, np.sum), _total),
    **dict.fromkeys((np.array, np.asarray), lambda values, *_, **dtype: values),
    np.clip: lambda value, low, high: _extreme(_extreme(value, low), high, is_cap=True),
    np.interp: _interpolated,
    np.searchsorted: _position,
    np.digitize: _position,
    np.linalg.norm: lambda vector: _lengths(math.hypot, *leaves(vector)),
    np.square: _root(2),
    np.reciprocal: _root(-1),
    np.heaviside: lambda number, at_zero: _sign(number),
    np.where: lambda condition, a, b: _extreme(a, b),
    divmod: lambda a, b: (ops.floor_divide(a, b), ops.remainder(a, b)),
    range: _range,
    slice: lambda *ends: slice(*(end and int(end.constant) for end in ends)),
    bool: _is_true,
}

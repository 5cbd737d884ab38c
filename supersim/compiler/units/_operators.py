"""What arithmetic does to what is known of its operands."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from supersim.compiler.units._agreement import (
    agree,
    check_argument,
    check_divisor,
    check_id,
    check_position,
    compared,
    in_si,
    on_scale,
    without_logarithm,
)
from supersim.compiler.units._values import (
    ABSOLUTE,
    DIFFERENCE,
    EITHER,
    PLAIN,
    TEMPERATURE,
    TIME,
    Mismatch,
    Number,
    kelvin_weights,
    literal,
)
from supersim.core.units import DAY, YEAR, Dimension, combined

#: A time that is divided by one of these is being converted by hand.
_SECONDS = {3600.0, DAY, 7 * DAY, 30 * DAY, YEAR / 12, 365 * DAY, YEAR}
#: The dimensions of Boltzmann's constant and the gas constant, which multiply kelvin.
_ENTROPY = frozenset(
    {("[mass]", 1.0), ("[length]", 2.0), ("[time]", -2.0), ("[temperature]", -1.0)}
)
_ENTROPIES = {_ENTROPY, _ENTROPY | {("[substance]", -1.0)}}
_MOST_WEIGHTS = 8


def result(function: Callable[..., Any], *operands: Number, like: Number | None = None) -> Number:
    """The outcome of a function of these, in the unit of `like`, or else a plain number."""
    try:
        sample = float(function(*(operand.sample for operand in operands)))
    except (ArithmeticError, TypeError, ValueError):
        sample = math.nan
    is_constant = all(operand.constant is not None for operand in operands)
    is_bare = all(operand.is_bare for operand in operands)
    if is_constant and is_bare and not math.isnan(sample):
        return literal(sample)
    like = like or Number()
    return replace(
        like,
        subtracted=like.subtracted.union(*(operand.subtracted for operand in operands)),
        in_kelvin=like.in_kelvin.union(*(operand.in_kelvin for operand in operands)),
        name="",
        is_bare=is_bare,
        has_literal=any(operand.has_literal for operand in operands),
        constant=sample if is_constant else None,
        usual=None,
        sample=sample,
        is_id=False,
        row_of="",
        is_stored=False,
        is_float=False,
    )


def as_identifier(made: Number, source: Number) -> Number:
    """A row or an id is still one after `row + 1`, `-id` and the like."""
    facts = ("is_id", "row_of", "is_stored", "is_whole")
    return replace(made, **{fact: getattr(source, fact) for fact in facts})


def plain(number: Number, place: str) -> Number:
    check_argument(Number(name=place), number)
    return number


def add(a: Number, b: Number, sign: int = 1) -> Number:
    function = operator.add if sign > 0 else operator.sub
    if sign < 0:
        check_position(a, b, is_compared=False)
        check_position(b, a, is_compared=False)
    share = next((x for x, one in ((a, b), (b, a)) if x.scale != 1 and _is_one(one)), None)
    if share is not None:  # 1 - loss is a share. `cover + 1` is fit only to be a factor.
        return replace(result(function, a, b), is_bare=sign > 0 or share is a)
    logarithm = combined(a.logarithm, b.logarithm, sign)
    if a.logarithm or b.logarithm:
        for term in (a, b):
            plain(replace(term, logarithm=PLAIN), "a term beside a logarithm")
        like = Number(
            logarithm=logarithm, declared=(a.declared or b.declared) if logarithm else None
        )
        return result(function, a, b, like=like)
    for warm, zero in ((a, b), (b, a)):
        is_zero = zero.is_bare and zero.constant is not None and zero.weights == ABSOLUTE
        if sign > 0 and is_zero and warm.shifted and warm.weights == ABSOLUTE:
            raise Mismatch(
                f"It adds {zero.constant:g} to {warm}, which is already in kelvin. Leave it out."
            )
    like = agree(a, b, "It adds {1} to {0}." if sign > 0 else "It subtracts {1} from {0}.")
    weights = None
    if a.weights is not None and b.weights is not None:
        weights = frozenset(x + sign * y for x, y in product(a.weights, b.weights))
    like = replace(
        _weighted(like, weights, a.shifted | b.shifted),
        factor=like.factor if (a.is_free or b.is_free or a.factor != 1 != b.factor) else 1.0,
        axis=None if a.axis and b.axis else a.axis or (b.axis if sign > 0 else None),
        share=like.share if like.scale != 1 else None,
        subtracted=a.shifted | b.shifted if sign < 0 and b.weights != DIFFERENCE else frozenset(),
    )
    made = result(function, a, b, like=like)
    return as_identifier(made, b if a.is_bare else a) if a.is_bare or b.is_bare else made


def _is_one(number: Number) -> bool:
    return number.is_bare and number.constant == 1


def _weighted(number: Number, weights: frozenset[float] | None, shifted: frozenset[str]) -> Number:
    if weights is not None:
        weights = frozenset(round(weight, 12) + 0.0 for weight in weights)
        if len(weights) > _MOST_WEIGHTS or not all(map(math.isfinite, weights)):
            weights = None
    return replace(
        number, weights=weights, shifted=frozenset() if weights == DIFFERENCE else shifted
    )


def multiply(a: Number, b: Number, power: int = 1) -> Number:
    """a * b ** power, for a power of 1 or -1."""
    function = operator.mul if power > 0 else operator.truediv
    if a.is_free or b.is_free:
        free = a if a.is_free else b
        return literal(0.0 if free.constant == 0 and (power > 0 or free is a) else math.nan)
    if power < 0 and b.is_bare:
        if b.constant in _SECONDS and TIME in (a.dimension, a.built_in):
            b = replace(b, dimension=TIME, factor=1.0, is_bare=False)
        elif b.constant:
            check_divisor(a, b.constant)
    is_spread = b.dimension == TEMPERATURE and b.usual and not b.shifted & a.subtracted
    if power < 0 and is_spread and a.subtracted and not a.in_kelvin and a.dimension == TEMPERATURE:
        on_scale(replace(b, subtracted=a.subtracted), DIFFERENCE)  # (air - best) / width
    if a.dimension or b.dimension or power < 0 or a.logarithm:
        b = without_logarithm(b)
    if b.dimension:
        a = without_logarithm(a)
    logarithm = combined(
        combined(PLAIN, a.logarithm, _power(b.sample, power)), b.logarithm, a.sample
    )
    dimension = combined(a.dimension, b.dimension, power)

    # A parameter in percent is a share of whatever it multiplies.
    scales = [
        1.0 if x.usual is not None and other.scale == 1 and not other.is_bare else x.scale
        for x, other in ((a, b), (b, a))
    ]
    scale = scales[0] * scales[1] ** power
    scale = 1.0 if dimension or a.dimension or math.isclose(scale, 1) else scale
    sources = [
        x.declared
        for x in (a, b)
        if (x.dimension if dimension else x.logarithm or (scale != 1 and x.scale != 1))
    ]
    # A literal beside `ss.unit` is in that unit, and so is no longer bare.
    has_unit = any(x.constant is not None and not x.is_bare for x in (a, b))
    like = Number(
        dimension,
        declared=next(filter(None, sources), None),
        scale=scale,
        share=(a.share or b.share) if power > 0 else None if b.share else a.share,
        built_in=combined(a.built_in, b.built_in, power) if dimension else PLAIN,
        optional=combined(a.optional, b.optional, power),
        factor=1.0 if has_unit else a.factor * _power(b.factor, power),
        logarithm=logarithm,
        is_guarded=a.is_guarded or b.is_guarded,
    )
    made = result(function, a, b, like=_scaled(like, a, b, power))
    for id, other in ((a, b), (b, a)):
        if id.is_id and other.factor == 1 and not other.dimension and power > 0:
            return as_identifier(made, id)
    if made.constant is not None and dimension == TEMPERATURE and not made.shifted:
        return replace(made, weights=kelvin_weights(made.constant))
    return made


def _power(value: float, power: float) -> float:
    return value**power if value else 0.0


def _has_gas_constant(number: Number) -> bool:
    """As the concentration times R of the gas law has."""
    return "R" in number.in_kelvin and ("[temperature]", -1.0) in number.dimension


def _scaled(like: Number, a: Number, b: Number, power: int) -> Number:
    """The weights of a product. To divide by a temperature, as Arrhenius does, means kelvin."""
    has_entropy = any(x.dimension in _ENTROPIES or _has_gas_constant(x) for x in (a, b))
    if (power < 0 and not a.shifted) or has_entropy:
        for factor in (a, b):
            if factor.dimension == TEMPERATURE and factor.factor == 1:
                on_scale(factor, EITHER)
        if b.shifted or has_entropy:
            return replace(
                like, in_kelvin=a.shifted | b.shifted | ({"R"} if has_entropy else set())
            )
    if any(x.shifted & y.in_kelvin and not y.dimension for x, y in ((a, b), (b, a))):
        return like  # the T / T0 that multiplies the exponential of Sharpe and Schoolfield
    if power < 0 and b.weights == EITHER and b.constant != 1 and b.usual:
        return like
    warm, other = (b, a) if power > 0 and (b.shifted or a.weights == DIFFERENCE) else (a, b)
    if warm.weights is None:
        return _weighted(like, None, warm.shifted)
    if not warm.shifted and like.dimension != TEMPERATURE:
        return like
    if other.shifted and power > 0 and warm.weights == ABSOLUTE == other.weights:
        return like  # the T * T0 of Arrhenius
    weights = frozenset(weight * _power(other.sample, power) for weight in warm.weights)
    is_either = not warm.shifted and warm.weights == EITHER
    return _weighted(like, weights | EITHER if is_either else weights, a.shifted | b.shifted)


def power(base: Number, exponent: Number) -> Number:
    if exponent.logarithm and base.is_bare and base.sample > 0:
        return exp(multiply(exponent, literal(math.log(base.sample))))
    plain(exponent, "an exponent")
    base, n = without_logarithm(base), exponent.sample
    if base.is_free:
        return base
    is_kelvin = exponent.constant is not None and (n < 0 or n == 4)  # Arrhenius, or Stefan
    on_scale(base, EITHER if is_kelvin else DIFFERENCE)

    def raised(dimension: Dimension) -> Dimension:
        return combined(PLAIN, dimension, n)

    like = Number(
        raised(base.dimension),
        declared=base.declared if base.dimension else None,
        built_in=raised(base.built_in),
        optional=raised(base.optional),
        factor=base.factor if base.dimension else 1.0,
    )
    return replace(result(math.pow, base, exponent, like=like), has_literal=base.has_literal)


def exp(number: Number) -> Number:
    plain(replace(number, logarithm=PLAIN), "an exponent")
    like = Number(number.logarithm, declared=number.declared if number.logarithm else None)
    return result(math.exp, number, like=like)


def log(number: Number, base: Number | None = None) -> Number:
    number = on_scale(without_logarithm(number), DIFFERENCE)
    like = Number(
        logarithm=number.dimension, declared=number.declared if number.dimension else None
    )
    natural = result(math.log, number, like=like)
    return natural if base is None else multiply(natural, log(plain(base, "a base")), -1)


def rounded(function: Callable[..., Any], number: Number, *_: Any, **digits: Any) -> Number:
    if not number.dimension and number.scale == 1 and (number.is_id or number.is_stored):
        return replace(number, sample=math.nan)
    number = in_si(without_logarithm(number), "rounds")
    made = result(function, number, like=number)
    return replace(made, row_of=number.row_of)


def floor_divide(a: Number, b: Number) -> Number:
    return rounded(math.floor, multiply(a, b, -1))


def remainder(a: Number, b: Number) -> Number:
    like = agree(on_scale(a, DIFFERENCE), b, "It takes the remainder of {} by {}.")
    return result(operator.mod, a, b, like=replace(like, axis=None))


def compare(a: Number, b: Number, sign: int = 0) -> Number:
    """The samples of `a > b`, whose sign is 1, and of `a <= b` add up to 1, as their values do."""
    if a.is_id or b.is_id:
        check_id(replace(b if a.is_id else a, is_stored=False))
    compared(a, b)
    return Number(is_bare=True, sample=0.5 + sign * math.atan(a.sample - b.sample) / 4)


def either(a: Number, b: Number, action: str = "It chooses between {} and {}.") -> Number:
    """One of two values. Which one is not known."""
    if a == b:
        return a
    if a.is_free and b.is_free:
        return literal(math.nan)
    if (a.is_id and b.is_float) or (b.is_id and a.is_float):
        raise Mismatch("It mixes an id with a float, which would round it. Write 0, and not 0.0.")
    made = result(lambda *_: math.nan, a, b, like=compared(a, b, action))
    factor = made.factor if a.is_free or b.is_free or a.factor != 1 != b.factor else 1.0
    is_number = [x.constant is not None and x.is_bare for x in (a, b)]
    return replace(
        made,
        has_literal=any(x.has_literal and not x.is_free for x in (a, b)),
        factor=2.0 if all(is_number) else factor,
        constant=None,
        is_id=a.is_id or b.is_id,
        row_of=a.row_of or b.row_of
        if not any(x.is_stored and not x.row_of for x in (a, b))
        else "",
        is_stored=a.is_stored or b.is_stored,
        is_whole=all(x.is_whole for x in (a, b) if x.is_stored),
        axis=a.axis or b.axis,
    )


def beside_unknown(number: Any) -> Number | None:
    """What is known of a value that is added to this one, or that may stand in its place."""
    if not isinstance(number, Number) or not number.dimension:
        return None
    like = replace(number, constant=None, weights=None, shifted=frozenset())
    return result(lambda _: math.nan, like, like=like)


def negative(number: Number) -> Number:
    return multiply(number, literal(-1.0))


def _bits(*numbers: Number) -> Number:
    for number in numbers:
        plain(number, "a whole number")
    return result(lambda *_: math.nan, *numbers)


def _contains(choices: Any, number: Number) -> Number:
    for choice in choices if isinstance(choices, tuple) else ():
        if isinstance(choice, Number):
            compared(number, choice)
    return Number(is_bare=True)


COMPARISONS: dict[Any, int] = {
    **dict.fromkeys((operator.lt, operator.le), -1),
    **dict.fromkeys((operator.gt, operator.ge), 1),
    **dict.fromkeys((operator.eq, operator.ne), 0),
}
_BITWISE = (operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift)
OPERATORS: dict[Any, Callable[..., Number]] = {
    operator.add: add,
    operator.sub: lambda a, b: add(a, b, -1),
    operator.mul: multiply,
    operator.truediv: lambda a, b: multiply(a, b, -1),
    operator.floordiv: floor_divide,
    operator.mod: remainder,
    operator.pow: power,
    operator.neg: negative,
    operator.pos: lambda a: a,
    operator.not_: lambda a: Number(is_bare=True, sample=1 - getattr(a, "sample", 0.5)),
    operator.contains: _contains,
    **{function: partial(compare, sign=sign) for function, sign in COMPARISONS.items()},
    **dict.fromkeys((*_BITWISE, operator.invert), _bits),
}

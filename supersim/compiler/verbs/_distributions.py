"""Verbs that draw from a named distribution, and their samplers.

Each takes one draw from `me`. A sampler that needs more numbers starts a sequence from that draw.
"""

import math
from typing import Any

from numba.core import cgutils, types

from supersim.compiler._lowering import either, floor, in_place, jitable, outlined
from supersim.compiler._proxy import fault_code, require
from supersim.compiler.verbs._random import GOLDEN, LARGEST_WHOLE, draw, fraction, mix, normal_from

_SMALL_MEAN = 10.0  # Hörmann's methods hold from here on
_LARGEST_MEAN, _SQUARINGS = 2.0**62, 10
_TINY, _HUGE = 1e-300, 1e300  # of a shape, so that its reciprocal and its sums are finite

_BAD_MEAN = fault_code("ss.poisson got a mean that is negative, NaN or enormous.")
_BAD_CHANCE = fault_code("A chance must lie from 0 to 1, and a number of tries from 0 to 9e18.")
_BAD_GAMMA = fault_code("ss.gamma got a shape or a scale that is negative, NaN or enormous.")
_BAD_BETA = fault_code("ss.beta got a shape that is negative, NaN or enormous, or two that are 0.")
_BAD_DISPERSION = fault_code(
    "ss.negative_binomial got a mean or a dispersion that is negative, NaN or enormous."
)
_BAD_ANGLE = fault_code("ss.von_mises needs a finite mean, and a kappa of 0 or more.")
_BAD_WEIGHTS = fault_code(
    "ss.choice needs weights that are finite and not negative, with at least one above 0."
)


@jitable
def poisson(me: Any, mean: float) -> int:
    """A random number of independent events, when `mean` are expected."""
    is_valid, bits = (mean >= 0) & (mean < _LARGEST_MEAN), draw(me)
    require(me, is_valid, _BAD_MEAN)
    return 0 if fraction(bits) < 1 - mean or not is_valid else _poisson(bits, float(mean))


@jitable
def binomial(me: Any, n: int, chance: float) -> int:
    """A random number of successes in n independent tries, each with this chance."""
    is_valid = (n >= 0) & (n <= LARGEST_WHOLE) & (chance >= 0) & (chance <= 1)
    bits = draw(me)
    require(me, is_valid, _BAD_CHANCE)
    u = fraction(bits)
    if n == 1:  # as `binomial_from` would, but a loop with no call in it can be vectorised
        return int(is_valid & ((u >= 1 - chance) if chance <= 0.5 else (u < chance)))
    # The shortcut holds only where `binomial_from` counts successes, and not failures.
    is_none = (u < 1 - n * chance and chance <= 0.5) or not is_valid
    return 0 if is_none else binomial_from(bits, int(n), float(chance))


@jitable
def negative_binomial(me: Any, mean: float, dispersion: float) -> int:
    """A random count of clumped events, with variance mean + dispersion * mean ** 2.

    Args:
        dispersion: 1 / k, where k is R's `size`. At 0 the count is Poisson.
    """
    is_valid, bits = (mean >= 0) & (dispersion >= 0) & (dispersion < _HUGE), draw(me)
    expected = float(mean)
    if is_valid and dispersion > _TINY:
        expected *= dispersion * _gamma(~bits, 1 / dispersion)
    is_valid &= (mean < _LARGEST_MEAN) & (expected < _LARGEST_MEAN)
    require(me, is_valid, _BAD_DISPERSION)
    return _poisson(bits, expected) if is_valid else 0


@jitable
def gamma(me: Any, shape: float, scale: float = 1.0) -> float:
    """A gamma variate, with mean shape * scale and variance shape * scale ** 2.

    Args:
        scale: 1 / rate. The variate has its unit.
    """
    is_valid = (shape >= 0) & (shape < _HUGE) & (scale >= 0) & (scale < math.inf)
    bits = draw(me)
    require(me, is_valid, _BAD_GAMMA)
    return float(scale * _gamma(bits, float(shape))) if is_valid else 0.0


@jitable
def beta(me: Any, a: float, b: float) -> float:
    """A beta variate: a random share from 0 to 1, with mean a / (a + b)."""
    is_valid, bits = (a >= 0) & (b >= 0) & (a + b > 0) & (a + b < _HUGE), draw(me)
    require(me, is_valid, _BAD_BETA)
    return float(_beta(bits, float(a), float(b))) if is_valid else 0.0


@jitable
def von_mises(me: Any, mean: float, kappa: float) -> float:
    """A random angle about `mean`, in radians from -pi to pi.

    Args:
        kappa: The concentration. At 0 all angles are equally likely, and when it is large the
            standard deviation is 1 / sqrt(kappa).
    """
    is_valid, bits = (abs(mean) < math.inf) & (kappa >= 0), draw(me)
    require(me, is_valid, _BAD_ANGLE)
    angle = mean + _von_mises(bits, float(kappa)) if is_valid else 0.0
    return float(angle - 2 * math.pi * floor(angle / (2 * math.pi) + 0.5))


@jitable
def choice(me: Any, weights: Any) -> int:
    """A random index into `weights`, from 0, with chances in proportion to them.

    Args:
        weights: A tuple of numbers, a vector trait, a vector field in one cell, or a constant
            array or one of its rows. They need not add up to 1.
    """
    items, total, is_valid = _indexable(weights), 0.0, True
    for k in range(len(items)):
        total, is_valid = total + items[k], is_valid & (items[k] >= 0)
    require(me, is_valid & (total > 0) & (total < math.inf), _BAD_WEIGHTS)
    target, reached, chosen = fraction(draw(me)) * total, 0.0, 0
    for k in range(len(items) - 1):  # a count, since a search would mispredict its end
        reached += items[k]
        chosen += (reached <= target) & (reached < total)
    return int(chosen)


def _indexable(weights: Any) -> Any:
    """Numba cannot index a tuple such as (1, 0.5) with a variable, so that becomes floats."""
    return weights


def _as_floats(kind: Any) -> Any:
    is_tuple = isinstance(kind, types.BaseTuple)
    if is_tuple and all(isinstance(item, types.Number | types.Boolean) for item in kind):
        return types.UniTuple(types.float64, len(kind))
    return kind


@in_place(_as_floats, _indexable)
def _write_indexable(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    if signature.return_type == signature.args[0]:
        return args[0]
    items = zip(cgutils.unpack_tuple(builder, args[0]), signature.args[0], strict=True)
    floats = [context.cast(builder, item, kind, types.float64) for item, kind in items]
    return context.make_tuple(builder, signature.return_type, floats)


@outlined
def _gamma_from_one(state: Any, shape: float) -> float:
    """For a shape of 1 or more (Marsaglia and Tsang 2000)."""
    d = shape - 1 / 3
    root = math.sqrt(9 * d)
    while True:
        state += GOLDEN
        x = normal_from(mix(state))
        w = 1 + x / root
        v = w * (w * w)
        state += GOLDEN
        u, square = fraction(mix(state)), x * x
        if square * square < 108 * d * min(w, 1.0) * u:  # a squeeze, by the series of log(w)
            return d * v
        if v > 0 and math.log(1 - u) < square / 2 + d * (1 - v + math.log(v)):
            return d * v


@jitable
def _gamma_parts(bits: Any, shape: float) -> tuple[float, float]:
    """x and y of the variate x * exp(y), which itself underflows if the shape is small."""
    y = 0.0 if shape >= 1 else math.log(1 - fraction(mix(bits))) / max(shape, _TINY)
    return _gamma_from_one(bits, shape + (shape < 1)), y


@jitable
def _gamma(bits: Any, shape: float) -> float:
    x, y = _gamma_parts(bits, shape)
    return x if shape >= 1 else x * math.exp(y)


@outlined
def _beta(bits: Any, a: float, b: float) -> float:
    (x, log_x), (y, log_y) = _gamma_parts(bits, a), _gamma_parts(~bits, b)
    if a < 1 or b < 1:
        lesser = math.exp(-abs(log_x - log_y))
        x, y = (x * lesser, y) if log_x < log_y else (x, y * lesser)
    return x / (x + y)


@outlined
def _von_mises(state: Any, kappa: float) -> float:
    """Best and Fisher's (1979) rejection from a wrapped Cauchy, in a form with no cancellation.

    The slope of a point in a disc is Cauchy, and its squared radius is an independent uniform.
    """
    least = 0.5 + 0.25 / (math.sqrt(kappa * kappa + 0.25) + kappa)
    width = math.sqrt(least / (least + 2 * kappa))
    while True:
        state += GOLDEN
        x = 2 * fraction(mix(state)) - 1
        state += GOLDEN
        y = 1 - fraction(mix(state))
        squeezed = (width * x) * (width * x) + y * y
        rest = 1 - least * (x * x + y * y) / squeezed
        if squeezed < least * (1 + rest) or squeezed < least * math.exp(rest):
            return 2 * math.atan(width * x / y)


@jitable
def _stirling(z: float) -> float:
    """What Stirling's formula lacks of lgamma(z)."""
    r = 1 / z
    return r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))


@outlined
def _poisson(bits: Any, mean: float) -> int:
    """By inversion, or by Hörmann's (1993) transformed rejection with a squeeze, PTRS."""
    if mean < _SMALL_MEAN:
        found, left, mass = 0, fraction(bits), math.exp(-mean)
        while left >= mass > 0:
            found += 1
            left, mass = left - mass, mass * (mean / found)
        return found
    b = 0.931 + 2.53 * math.sqrt(mean)
    a, state = 0.02483 * b - 0.059, bits
    while True:
        u, v = fraction(mix(state)) - 0.5, 1 - fraction(mix(state + GOLDEN))
        state, edge = state + GOLDEN + GOLDEN, 0.5 - abs(u)
        # With the 0.43 that is often given for 0.445, the hat is up to 0.6% too low.
        k = floor((2 * a / edge + b) * u + mean + 0.445)
        if (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2)):
            return int(k)
        if k >= 0:  # written about the mean, since lgamma of a large k would cancel to noise
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
            gap = k - mean + 1
            log_mass = gap - (k + 0.5) * math.log1p(gap / mean) - _stirling(k + 1)
            if math.log(height * math.sqrt(2 * math.pi * mean)) <= log_mass:
                return int(k)


@jitable
def _all_miss(n: int, chance: float) -> float:
    """(1 - chance) ** n. Squaring is the faster way, but its error grows with n."""
    if n >> _SQUARINGS:
        return math.exp(n * math.log1p(-chance))
    power, square = 1.0, 1 - chance
    for bit in range(_SQUARINGS):
        power, square = power * either(n >> bit & 1 == 1, square, 1.0), square * square
    return power


@outlined
def binomial_from(bits: Any, n: int, chance: float) -> int:
    """By inversion, or by Hörmann's (1993) BTRS. Either counts the rarer outcome."""
    rare = min(chance, 1 - chance)
    odds = rare / (1 - rare)
    if n * rare < _SMALL_MEAN:
        found, left, mass = 0, fraction(bits), _all_miss(n, rare)
        while left >= mass > 0 and found < n:
            found += 1
            left, mass = left - mass, mass * (odds * (n - found + 1) / found)
        return found if chance <= 0.5 else n - found
    sd = math.sqrt(n * rare * (1 - rare))
    b = 1.15 + 2.53 * sd
    a, state = 0.0248 * b + 0.01 * rare - 0.0873, bits
    while True:
        u, v = fraction(mix(state)) - 0.5, 1 - fraction(mix(state + GOLDEN))
        state, edge = state + GOLDEN + GOLDEN, 0.5 - abs(u)
        k = floor((2 * a / edge + b) * u + n * rare + 0.5)
        if (edge >= 0.07) & (v <= 0.92 - 4.2 / b):
            break
        if 0 <= k <= n:
            height = v * (2.83 + 5.1 / b) * sd / (a / (edge * edge) + b)
            mode = floor((n + 1.0) * rare)
            gap, below, above = k - mode, mode + 1, n - mode + 1
            log_ratio = (  # of the masses at k and at the mode
                gap * math.log(odds * above / below)
                - (k + 0.5) * math.log1p(gap / below)
                - (n - k + 0.5) * math.log1p(-gap / above)
                + (_stirling(below) + _stirling(above) - _stirling(k + 1) - _stirling(n - k + 1))
            )
            if math.log(height) <= log_ratio:
                break
    return int(k) if chance <= 0.5 else n - int(k)

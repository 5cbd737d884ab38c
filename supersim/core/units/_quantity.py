"""`ss.unit` and `ss.magnitude`: between plain numbers and quantities, in and out of rules."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from supersim.core._errors import ModelError
from supersim.core.units._units import Unit, parse_unit, simplified, split

#: The power of each base dimension, such as "[length]".
Dimension = frozenset[tuple[str, float]]

_BASE_UNITS = {
    "[mass]": "kg",
    "[length]": "m",
    "[time]": "s",
    "[temperature]": "K",
    "[substance]": "mol",
    "[current]": "A",
    "[luminosity]": "cd",
}
# An array of floats cannot carry a dimension, so the values that came from `unit` are remembered.
_made: set[float] = set()
_MOST_MADE = 100_000
_MOST_POWER = 12  # chosen: no law has a higher one, and a unit's scale would overflow


def combined(first: Dimension, second: Dimension, power: float = 1.0) -> Dimension:
    """The dimension of `first * second ** power`."""
    powers = dict(first)
    for base, exponent in second:
        powers[base] = powers.get(base, 0.0) + exponent * power
    return frozenset((base, total) for base, total in powers.items() if abs(total) > 1e-9)


def si_text(dimension: Dimension) -> str:
    """Such as "kg/m^2/s"."""
    terms = [
        ("*" if power > 0 else "/") + _BASE_UNITS.get(base, base) + f"^{abs(power):.10g}"
        for base, power in sorted(dimension, key=lambda term: (term[1] < 0, term[0]))
    ]
    return re.sub(r"\^1(?![\d.e])|^1\*", "", "1" + "".join(terms))


class Quantity(float):
    """A number in SI that knows the unit that it was written in, and keeps it in arithmetic."""

    __slots__ = ("unit",)
    unit: Unit

    def __new__(cls, value: float, unit: Unit | None = None) -> Any:
        if unit is None:  # as `statistics.mean` asks, to give the type that it was given
            return float(value)
        quantity = super().__new__(cls, value)
        quantity.unit = unit
        _remember(quantity)
        return quantity

    def __reduce__(self) -> tuple[Any, ...]:
        return Quantity, (float(self), self.unit)

    # By these two, as pint's quantities are, it is read when it is given as a parameter.

    @property
    def magnitude(self) -> float:
        return float(self)

    @property
    def units(self) -> str:
        return si_text(self.unit.dimension).removeprefix("1") or "dimensionless"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if ufunc in _UNITS and method == "__call__" and isinstance(result, np.floating):
            return _UNITS[ufunc](result, *inputs)
        if isinstance(result, np.ndarray) and result.dtype == float:
            _remember(*result.flat[:_MOST_MADE])
        return result

    def __getattr__(self, name: str) -> Any:
        """Such as `round` and `item`, which NumPy's scalars have, and keep in arithmetic."""
        if name.startswith("_") or not callable(getattr(np.float64, name, None)):
            raise AttributeError(f"'float' object has no attribute {name!r}")
        return getattr(np.float64(self), name)

    def __neg__(self) -> Quantity:
        return Quantity(-float(self), self.unit)

    def __abs__(self) -> Quantity:
        return Quantity(abs(float(self)), self.unit)


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Quantity) else value


def _remember(*values: float) -> None:
    if len(_made) < _MOST_MADE:
        _made.update(map(float, values))


def holds_quantities(array: np.ndarray) -> bool:
    """Whether all its values came from `unit`, as in `np.array([2, 5]) * ss.unit("g")`."""
    values = np.unique(array[np.isfinite(array) & (array != 0)]) if array.dtype == float else ()
    return len(values) > 0 and all(value in _made for value in values)


def _product(value: float, first: Any, second: Any, power: float) -> float:
    a, b = (x.unit if isinstance(x, Quantity) else parse_unit("1") for x in (first, second))
    made = _product_of_units(a, b, float(power)) if abs(power) < _MOST_POWER else None
    return value if made is None else Quantity(value, made)


@lru_cache(maxsize=1024)
def _product_of_units(a: Unit, b: Unit, power: float) -> Unit | None:
    dimension, scale = combined(a.dimension, b.dimension, power), a.scale * b.scale**power
    if not dimension and (a.dimension or math.isclose(scale, 1)):
        return None
    if b.text == "1":
        return a if a.offset == 0 else parse_unit("K")
    text = f"({a.change})*({b.change})^{power:.10g}"
    return Unit(
        b.change if (a.text, power) == ("1", 1) else simplified(text), scale, 0.0, dimension
    )


def _sum(value: float, first: Any, second: Any, sign: float) -> float:
    units = [x.unit for x in (first, second) if isinstance(x, Quantity)]
    if not units[0].fits(units[-1]):
        return value  # as in a rule that is being debugged, whose other values are plain floats
    if sign < 0 and len(units) == 2 and units[1].offset:  # a difference of temperatures
        return Quantity(value, parse_unit("K"))
    return Quantity(value, max(units, key=lambda unit: unit.offset))


#: For each operation, its value with the unit that follows from its operands.
_UNITS: dict[Any, Callable[..., float]] = {
    np.add: lambda value, a, b: _sum(value, a, b, 1),
    np.subtract: lambda value, a, b: _sum(value, a, b, -1),
    np.multiply: lambda value, a, b: _product(value, a, b, 1),
    np.true_divide: lambda value, a, b: _product(value, a, b, -1),
    np.power: lambda value, a, b: _product(value, 1.0, a, b),
    np.sqrt: lambda value, a: _product(value, 1.0, a, 0.5),
}


def _define(name: str, ufunc: np.ufunc) -> None:
    function = getattr(operator, name)

    def apply(first: Any, second: Any) -> Any:
        if not (isinstance(first, Real) and isinstance(second, Real)):
            return NotImplemented
        value = function(_plain(first), _plain(second))
        return value if isinstance(value, complex) else _UNITS[ufunc](value, first, second)

    setattr(Quantity, f"__{name}__", apply)
    setattr(Quantity, f"__r{name}__", lambda second, first: apply(first, second))


_define("add", np.add)
_define("sub", np.subtract)
_define("mul", np.multiply)
_define("truediv", np.true_divide)
_define("pow", np.power)


def in_unit(bound: Any, text: str) -> Any:
    """A bound as a plain number in the unit `text`, if it came from `unit` and fits that."""
    if isinstance(bound, Quantity) and bound.unit.fits(named := parse_unit(text)):
        return named.from_si(float(bound))
    return _plain(bound)


def unit(text: str) -> float:
    """A unit or a quantity as a number in SI, which keeps its dimension for the check of units.

    It works inside a rule or a rate law, at no cost, and outside: `me.age > ss.unit("2 year")`,
    or with `GRAM = ss.unit("g")`, `me.mass += 0.1 * GRAM`.

    Args:
        text: A unit, such as "km/day", or a quantity, such as "5 degC".
    """
    if not re.match(r"\s*[-+.\d]", text):
        if parse_unit(text, "ss.unit").offset:
            raise ModelError(
                f"{text} does not start at zero, so it cannot be a factor. For a temperature use "
                f"ss.unit('5 {text}'), and for a difference ss.unit('delta_{text}')."
            )
        text = f"1 {text}"
    number, given = split(text, "ss.unit")
    return number if given is None else Quantity(given.to_si(number), given)


def magnitude(value: Any, unit: str) -> Any:
    """A value of a rule as a plain number in a named unit, for an empirical formula.

    `4.1 * ss.magnitude(me.mass, "g") ** 0.75 * ss.unit("kJ/day")` is an allometry that was fitted
    in grams, and `ss.magnitude(u.air, "degC")` is 10 at 10 °C.

    Args:
        value: In SI, as everything in a rule is.
        unit: Written out, or a constant. It must have the dimension of `value`.
    """
    named = parse_unit(unit, "ss.magnitude")
    return named.from_si(float(value) if isinstance(value, Quantity) else value)

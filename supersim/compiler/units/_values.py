"""What is known of a value in a function, before any number is."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from supersim.core.units import Dimension, Unit, parse_unit, si_text

PLAIN: Dimension = frozenset()
LENGTH: Dimension = frozenset({("[length]", 1.0)})
TIME: Dimension = frozenset({("[time]", 1.0)})
TEMPERATURE: Dimension = frozenset({("[temperature]", 1.0)})

DIFFERENCE, ABSOLUTE, EITHER = frozenset({0.0}), frozenset({1.0}), frozenset({0.0, 1.0})
COLDEST = 100.0  # chosen: fewer kelvin than this are a difference, since nothing lives there


class Mismatch(Exception):
    """A cause and its remedy. `temperatures` names those on a shifted scale that took part."""

    def __init__(self, cause: str, temperatures: frozenset[str] = frozenset()) -> None:
        super().__init__(cause)
        self.temperatures = temperatures


class Declared(NamedTuple):
    name: str
    unit: Unit


class Axis(NamedTuple):
    """An axis on which the map's coordinates do not start at zero."""

    name: str
    origin: float
    length: float


@dataclass(frozen=True)
class Number:
    dimension: Dimension = PLAIN
    #: What the function calls it, if it was just read.
    name: str = ""
    #: A value in it whose unit is not the SI one, so that a bare number beside it would mislead.
    declared: Declared | None = None
    #: The scale of its unit if that has no dimension, as percent and degree have none.
    scale: float = 1.0
    #: A factor of it that is in such a unit.
    share: Declared | None = None

    #: The part of its dimension that came from the grid or the clock, which nobody declared.
    built_in: Dimension = PLAIN
    #: A part that a bare number, read in SI, may have cancelled: the metres of `1 + gap / 100`.
    optional: Dimension = PLAIN
    #: Whether it comes from literals and random draws alone, and whether a literal is in it.
    is_bare: bool = False
    has_literal: bool = False
    #: The product of the literals that it was multiplied by.
    factor: float = 1.0

    #: Its value, if that is fixed; and a parameter's as the model was written.
    constant: float | None = None
    usual: float | None = None
    #: Its value when each input is given an arbitrary one. With that for an exponent, the
    #: dimensions of `x**n / (k**n + x**n)` cancel just when they would for every n.
    sample: float = math.nan
    #: The dimension of what it is the natural logarithm of.
    logarithm: Dimension = PLAIN

    #: What it may gain when all temperatures rise by 1: 1 for a temperature, 0 for a difference,
    #: 2 for the sum of two temperatures. None if that is not known.
    weights: frozenset[float] | None = DIFFERENCE
    #: The temperatures in it that were given on a scale with a shifted zero, such as degC.
    shifted: frozenset[str] = frozenset()
    #: The temperatures in it that were subtracted from one another, and those taken in kelvin.
    subtracted: frozenset[str] = frozenset()
    in_kelvin: frozenset[str] = frozenset()
    #: Whether it was divided by a value that was tested against zero, as in `if d > 0: dx /= d`.
    is_guarded: bool = False

    #: Whether it is an id, and the species in which it is a row, if it is one.
    is_id: bool = False
    row_of: str = ""
    #: Whether it was read from a trait or a field, and so may have been set in another step.
    is_stored: bool = False
    #: Whether it is a trait of whole numbers, which can hold an id.
    is_whole: bool = False
    #: Whether it is a literal with a decimal point.
    is_float: bool = False
    #: The axis on which it is a position, measured from the grid's corner.
    axis: Axis | None = None

    @property
    def is_free(self) -> bool:
        """Whether it is the same in every unit."""
        return self.constant is not None and not 0 < abs(self.constant) < math.inf and self.is_bare

    def __str__(self) -> str:
        if self.is_bare and self.constant is not None:
            return f"the bare number {self.constant:g}"
        if self.name.startswith(("ss.unit", "du.")):
            return self.name
        if self.name and self.shifted == {self.name}:
            return self.name
        if self.name and self.declared:
            return f"{self.name} (in {self.declared.unit.text})"
        return f"{self.name} ({kind(self.dimension)})" if self.name else kind(self.dimension)


@dataclass(frozen=True, eq=False)
class ViewUnits:
    """`me`, `p`, `world` or a part of one. `member` gives None for a name that it lacks."""

    member: Callable[[str], Any]
    #: What indexing it gives, and the species whose rows index it.
    item: Any = None
    species: str = ""
    #: What a request of it is measured in.
    amount: Number | None = None


def kind(dimension: Dimension) -> str:
    text = si_text(dimension)
    if any(abs(power * 12 - round(power * 12)) > 1e-6 for _, power in dimension):
        return "a power of a quantity"
    return parse_unit(text).kind.replace("measured in", "a value in")


def arbitrary(name: str) -> float:
    return 1.1 + zlib.crc32(name.encode()) / 2**33


def literal(value: float) -> Number:
    weights = DIFFERENCE if math.isfinite(value) else None
    return Number(
        is_bare=True,
        has_literal=True,
        factor=abs(value),
        constant=value,
        sample=value,
        weights=ABSOLUTE if 273 <= value <= 273.16 else weights,
    )


def built_in(name: str, dimension: Dimension, **facts: Any) -> Number:
    """A value that SuperSim supplies, such as `world.dt`."""
    return Number(dimension, name, built_in=dimension, sample=arbitrary(name), **facts)


def declared(name: str, unit: Unit, **facts: Any) -> Number:
    """A trait, field, parameter or `ss.unit`."""
    number = Number(
        unit.dimension,
        name,
        None if math.isclose(unit.scale, 1) else Declared(name, unit),
        1.0 if unit.dimension else unit.scale,
        sample=arbitrary(name),
    )
    number = replace(number, share=number.declared if number.scale <= 0.01 else None, **facts)
    if unit.offset:
        return replace(number, weights=ABSOLUTE, shifted=frozenset({name}))
    if unit.dimension != TEMPERATURE or "delta_" in unit.text:
        return number
    return replace(number, weights=kelvin_weights(number.usual))


def kelvin_weights(value: float | None) -> frozenset[float]:
    """A value in kelvin may be a temperature or a difference. 0 K and the unit itself are both."""
    return DIFFERENCE if value not in (None, 0, 1) and abs(value or 0) < COLDEST else EITHER
